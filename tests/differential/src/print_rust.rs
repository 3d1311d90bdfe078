//! Prints programs as Rust for x86-64.

use crate::ast::{
    Assembly, AssemblyKind, Block, Condition, Expression, ExpressionKind, Function, Operator,
    Program, Statement, Type,
};

const PRELUDE: &str = "#![allow(warnings, arithmetic_overflow)]
use runtime::*;
use std::arch::{asm, x86_64::*};
use std::panic::{AssertUnwindSafe, catch_unwind};
type u32x4 = __m128i;
";

/// One crate with all of `programs`.
pub fn print_unit(programs: &[Program]) -> String {
    let (mut text, mut entries) = (PRELUDE.to_owned(), String::new());
    for Program { seed, callee, entry } in programs {
        let declare = |function: &Function, index: usize| {
            format!("mut v{index}: {}", function.variables[index].get_name())
        };
        if let Some((function, result)) = callee {
            let indices = 0..function.variables.len();
            let parameters: Vec<_> = indices.map(|index| declare(function, index)).collect();
            text += &format!(
                "\n#[inline(never)]\nunsafe fn {}({}) -> u32 {{\n{};{}\n}}\n",
                function.name,
                parameters.join(", "),
                print_block(&function.body),
                print_expression(result)
            );
        }
        let get_field = |index| format!("(*state).{}", entry.get_state_field(index));
        text += &format!("\nunsafe fn {}(state: *mut State) {{\n", entry.name);
        for index in 0..entry.variables.len() {
            text += &format!("let {} = {};\n", declare(entry, index), get_field(index));
        }
        text += &print_block(&entry.body);
        for index in 0..entry.variables.len() {
            text += &format!("{} = v{index};\n", get_field(index));
        }
        text += "}\n";
        entries += &format!("(\"{0}\", {seed}, {0}),\n", entry.name);
    }
    text + &format!("\nfn main() {{\nrun_programs(&[\n{entries}]);\n}}\n")
}

fn print_block(block: &Block) -> String {
    let statements: String = block.iter().map(|it| print_statement(it) + "\n").collect();
    format!("{{\n{statements}}}\n")
}

fn print_statement(statement: &Statement) -> String {
    match statement {
        Statement::Assign(variable, value) => format!("v{variable} = {};", print_expression(value)),
        Statement::If(condition, first, second) => {
            format!(
                "if {} {}else {}",
                print_condition(condition),
                print_block(first),
                print_block(second)
            )
        }
        Statement::Loop(iterations, body) => format!(
            "{{ let mut count = ({} & 3) + 2;\nwhile count > 0 {{ count -= 1; {}}} }}",
            print_expression(iterations),
            print_block(body)
        ),
        Statement::ContinueIf(condition) => {
            format!("if {} {{ continue; }}", print_condition(condition))
        }
        Statement::Switch(selector, arms) => {
            let print_arm = |(index, (body, _)): (usize, &(Block, bool))| {
                format!("{index} => {}", print_block(body))
            };
            let arms: String = arms.iter().enumerate().map(print_arm).collect();
            format!("match {} & 7 {{\n{arms}_ => {{}}\n}}", print_expression(selector))
        }
        Statement::Assembly(assembly) => print_assembly(assembly),
        Statement::AssemblyGoto { selector, clobbers, body, .. } => {
            let (overwrites, clobbers) = print_clobbers(clobbers);
            format!(
                "{{ let mut is_even = false;\n\
                 asm!(\"test {{0:e}}, 1{overwrites}; jz {{1}}\", in(reg) {}, label {{ is_even = true; }}{clobbers});\n\
                 if !is_even {}}}",
                print_expression(selector),
                print_block(body)
            )
        }
        Statement::Try { body, handler, .. } => format!(
            "if catch_unwind(AssertUnwindSafe(|| {})).is_err() {}",
            print_block(body),
            print_block(handler)
        ),
        Statement::Guard(value, body) => {
            format!("{{ let guard = Guard({});\n{}}}", print_expression(value), print_block(body))
        }
        Statement::ComputedGoto(..) | Statement::StackArray { .. } | Statement::Setjmp { .. } => {
            unreachable!("the generator makes this statement only for C and C++")
        }
    }
}

fn print_assembly(assembly: &Assembly) -> String {
    let Assembly { kind, variable, input, idle_operands, clobbers } = assembly;
    let (input, variable) = (print_expression(input), format!("v{variable}"));
    // The templates compute in 64 bits. The upper half of a `u32` operand never reaches the lower.
    let (template, operands) = match kind {
        AssemblyKind::ReadWrite => (
            "add {a:r}, {b:r}".to_owned(),
            format!("a = inout(reg) {variable}, b = in(reg) {input}"),
        ),
        AssemblyKind::MatchedInput => (
            "add {a:r}, {b:r}".to_owned(),
            format!("a = inlateout(reg) {input} => {variable}, b = in(reg) {variable}"),
        ),
        AssemblyKind::EarlyClobber => (
            "mov {a:r}, {b:r}; add {a:r}, {c:r}".to_owned(),
            format!("a = out(reg) {variable}, b = in(reg) {input}, c = in(reg) {variable}"),
        ),
        AssemblyKind::FixedRegister(register) => (
            format!("add {register}, {{b:r}}"),
            format!("b = in(reg) {input}, inout(\"{register}\") {variable}"),
        ),
        AssemblyKind::Float => (
            "/* {a} {b} */".to_owned(),
            format!("a = inout(xmm_reg) {variable}, b = in(xmm_reg) {input}"),
        ),
    };
    let (overwrites, clobbers) = print_clobbers(clobbers);
    // Operands that name a register must come last.
    let idle: String =
        idle_operands.iter().map(|it| format!("v{it} = inout(reg) v{it}, ")).collect();
    let comment: String = idle_operands.iter().map(|it| format!(" /* {{v{it}}} */")).collect();
    format!("asm!(\"{template}{overwrites}{comment}\", {idle}{operands}{clobbers});")
}

/// The instructions that overwrite `registers`, and the operands that declare that.
fn print_clobbers(registers: &[&str]) -> (String, String) {
    let overwrite = |register: &&str| match register.starts_with("xmm") {
        true => format!("; pcmpeqd {register}, {register}"),
        false => format!("; mov {register}, 77"),
    };
    let declare = |register| format!(", out(\"{register}\") _");
    (registers.iter().map(overwrite).collect(), registers.iter().map(declare).collect())
}

fn print_condition([first, second]: &Condition) -> String {
    format!("{} < {}", print_expression(first), print_expression(second))
}

fn print_expression(expression: &Expression) -> String {
    let name = expression.result_type.get_name();
    match &expression.kind {
        ExpressionKind::Variable(variable) => format!("v{variable}"),
        ExpressionKind::Constant(value) => format!("{value}{name}"),
        ExpressionKind::TableEntry(index) => {
            format!("TABLE[{} as usize & 15]", print_expression(index))
        }
        ExpressionKind::Cast(value) => format!("({} as {name})", print_expression(value)),
        ExpressionKind::SignExtend(value) => {
            let signed = value.result_type.get_name().replace('u', "i");
            format!("({} as {signed} as {name})", print_expression(value))
        }
        ExpressionKind::Splat(value) => {
            format!("_mm_set1_epi32({} as i32)", print_expression(value))
        }
        ExpressionKind::Lane(vector, index) => {
            format!("std::mem::transmute::<u32x4, [u32; 4]>({})[{index}]", print_expression(vector))
        }
        ExpressionKind::ShiftRight(value, count) => {
            format!("({} >> {count})", print_expression(value))
        }
        ExpressionKind::Binary(operator, operands) => {
            let [first, second] = operands.each_ref().map(print_expression);
            let is_vector = expression.result_type == Type::U32x4;
            let apply = |symbol: &str, intrinsic: &str| match is_vector {
                true => format!("_mm_{intrinsic}({first}, {second})"),
                false => format!("({first} {symbol} {second})"),
            };
            // Overflow checks are off, so these wrap around.
            match operator {
                Operator::Add => apply("+", "add_epi32"),
                Operator::Subtract => apply("-", "sub_epi32"),
                Operator::Multiply => apply("*", "mullo_epi16"),
                Operator::Xor => apply("^", "xor_si128"),
                Operator::And => apply("&", "and_si128"),
                Operator::Divide => format!("({first} / ({second} | 1))"),
                Operator::ShiftLeft => format!("({first} << ({second} & 7))"),
                Operator::Average => format!("(({first} + {second}) * 0.5)"),
                Operator::ScaledProduct => format!("({first} * {second} / 65536.0)"),
                Operator::Shuffle => format!("_mm_unpackhi_epi32({first}, {second})"),
            }
        }
        ExpressionKind::Select(condition, values) => {
            let [first, second] = values.each_ref().map(print_expression);
            format!("(if {} {{ {first} }} else {{ {second} }})", print_condition(condition))
        }
        ExpressionKind::Call(callee, arguments) => {
            let arguments: Vec<_> = arguments.iter().map(print_expression).collect();
            format!("{callee}({})", arguments.join(", "))
        }
    }
}
