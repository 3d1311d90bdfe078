//! Prints programs as C or C++.

use crate::ast::{
    Assembly, AssemblyKind, Block, Condition, Expression, ExpressionKind, Function, Operator,
    Program, Statement, Type,
};
use crate::target::{Target, fill_template};

/// `runtime/prelude.h`, after the lists of the types that `target` has.
pub fn print_prelude(target: &Target) -> String {
    let list_types = |is_float: bool| -> String {
        let mut types = [target.integer_types, target.float_register_types].concat();
        types.dedup();
        types.retain(|it| it.is_float() == is_float);
        types.iter().map(|it| format!(" X({})", it.get_name())).collect()
    };
    let (integers, floats) = (list_types(false), list_types(true));
    let prelude = include_str!("../runtime/prelude.h");
    format!("#define INTEGER_TYPES(X){integers}\n#define FLOAT_TYPES(X){floats}\n{prelude}")
}

/// One translation unit with all of `programs`.
pub fn print_unit(programs: &[Program], target: &Target) -> String {
    let (mut text, mut entries) = (print_prelude(target), String::new());
    for Program { seed, callee, entry } in programs {
        let declare = |function: &Function, index: usize| {
            format!("{} v{index}", function.variables[index].get_name())
        };
        if let Some((function, result)) = callee {
            let indices = 0..function.variables.len();
            let parameters: Vec<_> = indices.map(|index| declare(function, index)).collect();
            text += &format!(
                "\n__attribute__((noinline)) u32 {}({}) {{\n{}return {};\n}}\n",
                function.name,
                parameters.join(", "),
                print_body(function, target),
                print_expression(result)
            );
        }
        text += &format!("\nvoid {}(volatile State *state) {{\n", entry.name);
        for index in 0..entry.variables.len() {
            text +=
                &format!("{} = state->{};\n", declare(entry, index), entry.get_state_field(index));
        }
        text += &print_body(entry, target);
        for index in 0..entry.variables.len() {
            text += &format!("state->{} = v{index};\n", entry.get_state_field(index));
        }
        text += "}\n";
        entries += &format!("{{\"{0}\", {seed}, {0}}},\n", entry.name);
    }
    text + &format!("\nconst Program programs[] = {{\n{entries}{{0, 0, 0}}}};\n")
}

fn print_body(function: &Function, target: &Target) -> String {
    Printer { function, target, name_count: 0 }.print_block(&function.body)
}

struct Printer<'a> {
    function: &'a Function,
    target: &'a Target,
    /// Makes the names of labels and local variables unique.
    name_count: usize,
}

impl Printer<'_> {
    fn print_block(&mut self, block: &Block) -> String {
        let statements: String = block.iter().map(|it| self.print_statement(it) + "\n").collect();
        format!("{{\n{statements}}}\n")
    }

    fn print_statement(&mut self, statement: &Statement) -> String {
        self.name_count += 1;
        let id = self.name_count;
        match statement {
            Statement::Assign(variable, value) => {
                format!("v{variable} = {};", print_expression(value))
            }
            Statement::If(condition, first, second) => format!(
                "if ({}) {}else {}",
                print_condition(condition),
                self.print_block(first),
                self.print_block(second)
            ),
            Statement::Loop(iterations, body) => format!(
                "for (u32 count{id} = ({} & 3) + 2; count{id} > 0; count{id}--) {}",
                print_expression(iterations),
                self.print_block(body)
            ),
            Statement::ContinueIf(condition) => {
                format!("if ({}) continue;", print_condition(condition))
            }
            Statement::Switch(selector, arms) => {
                let print_arm = |(index, (body, falls_through)): (usize, &(Block, bool))| {
                    let end = if *falls_through { "" } else { "break;\n" };
                    format!("case {index}: {}{end}", self.print_block(body))
                };
                let arms: String = arms.iter().enumerate().map(print_arm).collect();
                format!("switch ({} & 7) {{\n{arms}}}", print_expression(selector))
            }
            Statement::ComputedGoto(selector, arms) => {
                let print_arm =
                    |(index, body)| format!("arm{index}: {}goto join;\n", self.print_block(body));
                let arms: String = arms.iter().enumerate().map(print_arm).collect();
                format!(
                    "{{ static void *const arms[] = {{&&arm0, &&arm1, &&arm2, &&arm3}};\n\
                     goto *arms[{} & 3];\n{arms}join:; }}",
                    print_expression(selector)
                )
            }
            Statement::Assembly(assembly) => self.print_assembly(assembly),
            Statement::AssemblyGoto { selector, output, clobbers, body } => {
                let syntax = &self.target.assembly;
                let [mut template, mut outputs, mut before, mut after] =
                    [const { String::new() }; 4];
                if let Some(variable) = *output {
                    let operand = self.print_operand("output", self.function.variables[variable]);
                    template = fill_template(syntax.increment, &operand, "", "");
                    outputs = "[output] \"+&r\"(output)".to_owned();
                    before = format!("__auto_type output = v{variable}; ");
                    after = format!("v{variable} = output;\n");
                }
                let (overwrites, clobbers) = self.print_clobbers(clobbers);
                template += &overwrites;
                template += &fill_template(
                    syntax.branch_if_zero,
                    "",
                    "%[selector]",
                    &format!("%l[skip{id}]"),
                );
                format!(
                    "{{ {before}__asm__ goto(\"{template}\" : {outputs} : [selector] \"r\"(({})({} & 1)) : {clobbers} : skip{id});\n\
                     {after}{}skip{id}:; }}",
                    self.target.get_word_type().get_name(),
                    print_expression(selector),
                    self.print_block(body)
                )
            }
            Statement::StackArray { condition, size, variable, body } => {
                let declaration = match condition {
                    Some(condition) => format!(
                        "u8 *array{id} = {} ? (u8 *)__builtin_alloca(size{id} + 1) : scratch;",
                        print_condition(condition)
                    ),
                    None => format!("u8 array{id}[size{id} + 1];"),
                };
                let variable_type = self.function.variables[*variable];
                // Averaging keeps a float within its range.
                let scale = if variable_type.is_float() { " * 0.5f" } else { "" };
                format!(
                    "{{ u32 size{id} = {} & 15;\n{declaration}\nfill_bytes(array{id}, size{id} + 1, size{id});\n\
                     {}v{variable} = (v{variable} + array{id}[size{id}]){scale}; }}",
                    print_expression(size),
                    self.print_block(body)
                )
            }
            Statement::Setjmp { buffer_index, body, handler } => format!(
                "if (_setjmp(&jump_buffers[{buffer_index}]) == 0) {}else {}",
                self.print_block(body),
                self.print_block(handler)
            ),
            Statement::Try { body, handler, catches_all } => format!(
                "try {}catch (u32 code) {{ record_cleanup(code); {}}}{}",
                self.print_block(body),
                self.print_block(handler),
                if *catches_all { " catch (...) {}" } else { "" }
            ),
            Statement::Guard(value, body) => {
                format!(
                    "{{ Guard guard{{{}}};\n{}}}",
                    print_expression(value),
                    self.print_block(body)
                )
            }
        }
    }

    fn print_operand(&self, name: &str, operand_type: Type) -> String {
        let modifier =
            if operand_type == Type::U32 { self.target.assembly.u32_modifier } else { "" };
        format!("%{modifier}[{name}]")
    }

    /// The instructions that overwrite the integer registers among `registers`, and the clobber list.
    fn print_clobbers(&self, registers: &[&str]) -> (String, String) {
        let syntax = &self.target.assembly;
        let integers = registers.iter().filter(|it| syntax.integer_registers.contains(it));
        let list: Vec<_> =
            syntax.flags.iter().chain(registers).map(|it| format!("\"{it}\"")).collect();
        (integers.map(|it| fill_template(syntax.overwrite, it, "", "")).collect(), list.join(", "))
    }

    fn print_assembly(&self, assembly: &Assembly) -> String {
        let Assembly { kind, variable, input, idle_operands, clobbers } = assembly;
        let (syntax, operand_type) = (&self.target.assembly, input.result_type);
        let [output, old, addend] =
            ["output", "old", "input"].map(|it| self.print_operand(it, operand_type));
        let add = |source| fill_template(syntax.add, &output, source, "");
        let (variable, type_name) = (format!("v{variable}"), operand_type.get_name());
        let (float, mut declaration) = (syntax.float_constraint, String::new());
        let (template, outputs, inputs) = match kind {
            AssemblyKind::ReadWrite => (add(&addend), format!("\"+r\"({variable})"), String::new()),
            AssemblyKind::MatchedInput => {
                (add(&addend), format!("\"=r\"({variable})"), format!(", \"0\"({variable})"))
            }
            AssemblyKind::EarlyClobber => (
                fill_template(syntax.copy, &output, &addend, "") + &add(&old),
                format!("\"=&r\"({variable})"),
                format!(", [old] \"r\"({variable})"),
            ),
            AssemblyKind::FixedRegister(register) => {
                declaration =
                    format!("register {type_name} fixed __asm__(\"{register}\") = {variable}; ");
                (add(&addend), "\"+r\"(fixed)".to_owned(), String::new())
            }
            AssemblyKind::Float => {
                (String::new(), format!("\"+{float}\"({variable})"), String::new())
            }
        };
        let (overwrites, clobbers) = self.print_clobbers(clobbers);
        let idle: String = idle_operands.iter().map(|it| format!(", \"+r\"(v{it})")).collect();
        let constraint = if *kind == AssemblyKind::Float { float } else { "r" };
        let result =
            if declaration.is_empty() { String::new() } else { format!(" {variable} = fixed;") };
        format!(
            "{{ {type_name} input = {}; {declaration}__asm__ volatile(\"{template}{overwrites}\" : [output] {outputs}{idle} \
             : [input] \"{constraint}\"(input){inputs} : {clobbers});{result} }}",
            print_expression(input)
        )
    }
}

fn print_condition([first, second]: &Condition) -> String {
    format!("{} < {}", print_expression(first), print_expression(second))
}

fn print_expression(expression: &Expression) -> String {
    let name = expression.result_type.get_name();
    match &expression.kind {
        ExpressionKind::Variable(variable) => format!("v{variable}"),
        ExpressionKind::Constant(value) => format!("(({name}){value}u)"),
        ExpressionKind::TableEntry(index) => format!("table[{} & 15]", print_expression(index)),
        ExpressionKind::Cast(value) => format!("(({name}){})", print_expression(value)),
        ExpressionKind::SignExtend(value) => {
            let signed = value.result_type.get_name().replace('u', "i");
            format!("(({name})({signed}){})", print_expression(value))
        }
        ExpressionKind::Splat(value) => format!("(({name}){{0}} + {})", print_expression(value)),
        ExpressionKind::Lane(vector, index) => format!("{}[{index}]", print_expression(vector)),
        ExpressionKind::ShiftRight(value, count) => {
            format!("(({name})({} >> {count}))", print_expression(value))
        }
        ExpressionKind::Binary(operator, operands) => {
            let [mut first, second] = operands.each_ref().map(print_expression);
            // Promotion to `int` could overflow.
            if matches!(expression.result_type, Type::U8 | Type::U16) {
                first.insert_str(0, "(u32)");
            }
            let result = match operator {
                Operator::Add => format!("{first} + {second}"),
                Operator::Subtract => format!("{first} - {second}"),
                Operator::Multiply => format!("{first} * {second}"),
                Operator::Xor => format!("{first} ^ {second}"),
                Operator::And => format!("{first} & {second}"),
                Operator::Divide => format!("{first} / ({second} | 1)"),
                Operator::ShiftLeft => format!("{first} << ({second} & 7)"),
                Operator::Average => format!("({first} + {second}) * 0.5f"),
                Operator::ScaledProduct => format!("{first} * {second} * 0x1p-16f"),
                Operator::Shuffle => {
                    format!("__builtin_shufflevector({first}, {second}, 1, 4, 3, 6)")
                }
            };
            format!("(({name})({result}))")
        }
        ExpressionKind::Select(condition, values) => {
            let [first, second] = values.each_ref().map(print_expression);
            format!("(({name})({} ? {first} : {second}))", print_condition(condition))
        }
        ExpressionKind::Call(callee, arguments) => {
            let arguments: Vec<_> = arguments.iter().map(print_expression).collect();
            format!("{callee}({})", arguments.join(", "))
        }
    }
}
