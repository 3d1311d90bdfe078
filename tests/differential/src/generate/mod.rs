//! From a seed to a program.
//!
//! A function has more variables than the target has registers. Nearly every assignment reads the
//! old value and every variable is read at the end, so most of them are live throughout.

mod expressions;

use crate::ast::{
    Assembly, AssemblyKind, Block, Expression, Function, Language, Operator, Program, Statement,
    Type,
};
use crate::target::Target;
use expressions::{combine, convert};

/// The deepest nesting of statements.
const MAX_DEPTH: usize = 4;

pub fn generate_program(seed: u32, target: &Target) -> Program {
    let mut random = fastrand::Rng::with_seed(seed.into());
    let language = Language::from_seed(seed);
    let callee = (random.u8(..4) == 0).then(|| {
        let mut generator = Generator::new(random.fork(), language, target, 0.5);
        // Exceptions leave it through its destructors.
        generator.scope.may_throw = language != Language::C;
        generator.has_jumps = false;
        let body = generator.generate_block(4);
        let words = (0..generator.variables.len()).map(|it| convert(generator.read(it), Type::U32));
        let result = words.reduce(|all, word| combine(Operator::Xor, all, word));
        let function =
            Function { name: format!("callee_{seed}"), variables: generator.variables, body };
        (function, result.expect("a function has variables"))
    });
    let mut generator = Generator::new(random, language, target, 1.0);
    generator.callee = callee.as_ref().map(|(function, _)| function);
    let mut body = generator.generate_block(1);
    let iterations = generator.generate_leaf(Type::U32);
    generator.scope.is_in_loop = true;
    let statement_count = generator.random.usize(9..=15);
    body.push(Statement::Loop(iterations, generator.generate_block(statement_count)));
    let entry = Function { name: format!("program_{seed}"), variables: generator.variables, body };
    Program { seed, callee, entry }
}

/// What the enclosing statements allow.
#[derive(Clone, Default)]
struct Scope {
    depth: usize,
    /// The variables that may be assigned. A `longjmp` leaves those indeterminate.
    writable: Vec<usize>,
    /// How many `setjmp` bodies enclose it. Each has the jump buffer of its level.
    setjmp_count: usize,
    may_throw: bool,
    is_in_loop: bool,
}

struct Generator<'a> {
    random: fastrand::Rng,
    language: Language,
    target: &'a Target,
    variables: Vec<Type>,
    callee: Option<&'a Function>,
    scope: Scope,
    /// Whether the function may call `setjmp`.
    has_jumps: bool,
    /// Whether most statements are calls, so that values compete for the callee-saved registers.
    is_call_dense: bool,
    /// clang lets any computed goto reach any label, so a second one might enter a VLA's scope.
    has_computed_goto: bool,
}

impl<'a> Generator<'a> {
    /// `scale` multiplies the number of variables.
    fn new(mut random: fastrand::Rng, language: Language, target: &'a Target, scale: f32) -> Self {
        let scale_count = |count: usize| (count as f32 * scale) as usize;
        let integer_count = scale_count(random.usize(target.integer_count.clone()));
        let mut variables = vec![Type::U32];
        variables.extend((1..integer_count).filter_map(|_| random.choice(target.integer_types)));
        let float_count = scale_count([0, 0, 2, 3, 4, 6, 10, 18][random.usize(..8)]);
        for _ in 0..float_count {
            let float_type = random.choice(target.float_register_types).copied();
            variables.extend(float_type.map(|float_type| match float_type {
                Type::F32x4 | Type::U16x4 if language == Language::Rust => Type::U32x4,
                Type::LongDouble if language == Language::Rust || random.u8(..4) > 0 => Type::F64,
                other => other,
            }));
        }
        let scope = Scope { writable: (0..variables.len()).collect(), ..Scope::default() };
        let has_jumps = language == Language::C && random.bool();
        let (callee, has_computed_goto, is_call_dense) = (None, false, random.u8(..3) == 0);
        Self {
            random,
            language,
            target,
            variables,
            callee,
            scope,
            has_jumps,
            is_call_dense,
            has_computed_goto,
        }
    }

    /// Statements that number `count` in all, nested ones included.
    fn generate_block(&mut self, mut count: usize) -> Block {
        let mut block = Vec::new();
        while count > 0 {
            let is_compound = count > 2 && self.scope.depth < MAX_DEPTH && self.random.u8(..4) > 0;
            let size = if is_compound { self.random.usize(2..count) } else { 0 };
            count -= size + 1;
            let outer = self.scope.clone();
            self.scope.depth += 1;
            block.push(if is_compound {
                self.generate_compound(size)
            } else {
                self.generate_simple()
            });
            self.scope = outer;
        }
        block
    }

    /// A statement around `count` others. It may change `self.scope`.
    fn generate_compound(&mut self, count: usize) -> Statement {
        let (is_c, is_rust) = (self.language == Language::C, self.language == Language::Rust);
        match self.random.u8(..if self.is_call_dense { 10 } else { 20 }) {
            0..10 if !is_c && (!self.scope.may_throw || self.random.u8(..4) == 0) => {
                let handler = self.generate_block(1 + count / 4);
                self.scope.may_throw = true;
                // In Rust the body is a closure.
                self.scope.is_in_loop &= !is_rust;
                let mut body = self.generate_block(count - 1);
                body.push(self.generate_call());
                Statement::Try { body, handler, catches_all: self.random.u8(..3) > 0 }
            }
            0..10 if !is_c => {
                let value = self.generate_expression(Type::U32, 1);
                let mut body = self.generate_block(count - 1);
                body.push(self.generate_call());
                Statement::Guard(value, body)
            }
            0..10 if self.has_jumps => self.generate_setjmp(count),
            0..2 | 10..12 if !is_rust => Statement::StackArray {
                condition: self.random.bool().then(|| self.generate_condition()),
                size: self.generate_leaf(Type::U32),
                variable: self.choose_writable(),
                body: self.generate_block(count),
            },
            2..4 | 12 if is_c && !self.has_computed_goto => {
                self.has_computed_goto = true;
                let selector = self.generate_leaf(Type::U32);
                Statement::ComputedGoto(selector, [(); 4].map(|()| self.generate_arm()))
            }
            4..6 | 13..16 => {
                let selector = self.generate_leaf(Type::U32);
                let arm_count = self.random.usize(4..=8);
                let arms = (0..arm_count).map(|_| (self.generate_arm(), self.random.u8(..4) == 0));
                Statement::Switch(selector, arms.collect())
            }
            6 | 16 => Statement::AssemblyGoto {
                selector: self.generate_leaf(Type::U32),
                // Rust's `asm!` takes no label together with an output.
                output: self.choose_word_variable().filter(|_| !is_rust && self.random.bool()),
                clobbers: {
                    let (registers, clobber_count) = self.choose_clobbers();
                    registers[..clobber_count].to_vec()
                },
                body: self.generate_block(count),
            },
            7 | 17 => {
                let iterations = self.generate_leaf(Type::U32);
                self.scope.is_in_loop = true;
                Statement::Loop(iterations, self.generate_block(count))
            }
            _ => {
                let (condition, first) = (self.generate_condition(), self.random.usize(1..=count));
                Statement::If(
                    condition,
                    self.generate_block(first),
                    self.generate_block(count - first),
                )
            }
        }
    }

    /// An arm may be empty, which makes its edge critical.
    fn generate_arm(&mut self) -> Block {
        match self.random.u8(..8) {
            0 => Vec::new(),
            1 | 2 => vec![self.generate_simple()],
            _ => {
                let variable = self.choose_writable();
                let operand = self.generate_leaf(self.variables[variable]);
                vec![self.update_variable(variable, operand)]
            }
        }
    }

    fn generate_setjmp(&mut self, count: usize) -> Statement {
        let outer = self.scope.writable.clone();
        self.random.shuffle(&mut self.scope.writable);
        self.scope.writable.truncate(3);
        let modified = self.scope.writable.clone();
        let buffer_index = self.scope.setjmp_count;
        self.scope.setjmp_count += 1;
        let mut body = self.generate_block(count - 1);
        body.push(self.generate_call());
        (self.scope.setjmp_count, self.scope.writable) = (buffer_index, outer);
        let restore = |&variable: &usize| {
            let intact = (0..self.variables.len()).filter(|other| !modified.contains(other));
            let value = match self.random.choice(intact.collect::<Vec<_>>()) {
                Some(intact) => self.read(intact),
                None => self.generate_constant(Type::U32),
            };
            Statement::Assign(variable, convert(value, self.variables[variable]))
        };
        let mut handler: Block = modified.iter().map(restore).collect();
        handler.extend(self.random.bool().then(|| self.generate_simple()));
        Statement::Setjmp { buffer_index, body, handler }
    }

    fn generate_simple(&mut self) -> Statement {
        match self.random.u8(..20) {
            0..6 => self.generate_call(),
            6..12 if self.is_call_dense => self.generate_call(),
            6..9 => self.generate_assembly().unwrap_or_else(|| self.generate_call()),
            9 if self.scope.is_in_loop => Statement::ContinueIf(self.generate_condition()),
            _ => {
                let variable = self.choose_writable();
                let depth = if self.is_call_dense { 0 } else { 2 };
                let operand = self.generate_expression(self.variables[variable], depth);
                self.update_variable(variable, operand)
            }
        }
    }

    /// Inside a `try` or a `setjmp`, most calls may leave it.
    fn generate_call(&mut self) -> Statement {
        use Type::{F32, U8, U16, U32, U64};
        let Scope { may_throw, setjmp_count, .. } = self.scope;
        let mut arguments = Vec::new();
        let (name, parameters): (&str, &[Type]) = match (self.random.u8(..12), self.callee) {
            (0..3, Some(callee)) if may_throw || self.language == Language::C => {
                (&callee.name, &callee.variables)
            }
            (0..10, _) if may_throw => ("throw_sometimes", &[U32]),
            (0..10, _) if setjmp_count > 0 => {
                arguments
                    .push(Expression::new_constant(U32, self.random.u64(..setjmp_count as u64)));
                ("jump_sometimes", &[U32])
            }
            (10, _) => ("record_arguments", &[U32, U8, U64, U16, U32, U32, U64, U32, U8, U32]),
            (11, _) if self.variables.contains(&F32) => ("average_floats", &[F32, F32]),
            (index @ 3..7, _) if self.language != Language::Rust => {
                let names =
                    ["record_indirectly", "copy_words", "update_atomically", "deinterleave_words"];
                (names[usize::from(index) - 3], &[U32])
            }
            _ => ("record_value", &[U32]),
        };
        let depth = usize::from(parameters.len() == 1);
        arguments.extend(parameters.iter().map(|&it| self.generate_expression(it, depth)));
        let result_type = if name == "average_floats" { F32 } else { U32 };
        let (variable, call) =
            (self.choose_writable(), Expression::new_call(result_type, name, arguments));
        self.update_variable(variable, convert(call, self.variables[variable]))
    }

    /// `None` if no writable variable fits a register.
    fn generate_assembly(&mut self) -> Option<Statement> {
        let syntax = &self.target.assembly;
        let (registers, clobber_count) = self.choose_clobbers();
        let mut clobbers = registers[..clobber_count].to_vec();
        clobbers
            .extend(&syntax.float_registers[..self.random.usize(..=syntax.float_registers.len())]);
        let mut variable = self.choose_writable();
        let kind = if matches!(self.variables[variable], Type::F32 | Type::F64 | Type::U32x4) {
            AssemblyKind::Float
        } else {
            variable = self.choose_word_variable()?;
            let fixed = AssemblyKind::FixedRegister(registers[clobber_count]);
            [AssemblyKind::ReadWrite, AssemblyKind::MatchedInput, AssemblyKind::EarlyClobber, fixed]
                [self.random.usize(..4)]
        };
        let input = self.generate_leaf(self.variables[variable]);
        // Rust's `reg` class takes no byte.
        let bit_counts = Some(if self.language == Language::Rust { 16 } else { 8 })
            ..=self.target.get_word_type().get_bit_count();
        let mut idle_operands = self.scope.writable.clone();
        idle_operands.retain(|&it| {
            it != variable && bit_counts.contains(&self.variables[it].get_bit_count())
        });
        self.random.shuffle(&mut idle_operands);
        idle_operands.truncate(self.random.usize(..=syntax.max_clobber_count - clobber_count));
        Some(Statement::Assembly(Assembly { kind, variable, input, idle_operands, clobbers }))
    }

    /// The integer registers in some order, and how many of the first to clobber.
    fn choose_clobbers(&mut self) -> (Vec<&'static str>, usize) {
        let syntax = &self.target.assembly;
        let mut registers = syntax.integer_registers.to_vec();
        // LLVM reserves rbx in Rust's `asm!`.
        registers.retain(|&register| self.language != Language::Rust || register != "rbx");
        // Without a shuffle, the clobbers cover whole register classes.
        if self.random.bool() {
            self.random.shuffle(&mut registers);
        }
        let clobber_count = self.random.usize(..=syntax.max_clobber_count);
        (registers, clobber_count)
    }

    fn choose_writable(&mut self) -> usize {
        self.scope.writable[self.random.usize(..self.scope.writable.len())]
    }

    /// A writable integer that fills a register or its low 32 bits.
    fn choose_word_variable(&mut self) -> Option<usize> {
        let types = [Type::U32, self.target.get_word_type()];
        let words = self.scope.writable.iter().filter(|&&it| types.contains(&self.variables[it]));
        self.random.choice(words.copied().collect::<Vec<_>>())
    }

    /// Mostly by an operator that loses no information, so that a wrong value reaches the checksum.
    fn update_variable(&mut self, variable: usize, operand: Expression) -> Statement {
        // Beside `setjmp`, LLVM may merge a dead variable with one that the jump leaves indeterminate.
        if !self.has_jumps && self.random.u8(..8) == 0 {
            return Statement::Assign(variable, operand);
        }
        let operator = match self.variables[variable].is_float() {
            true => Operator::Average,
            false => [Operator::Add, Operator::Subtract, Operator::Xor][self.random.usize(..3)],
        };
        Statement::Assign(variable, combine(operator, self.read(variable), operand))
    }
}
