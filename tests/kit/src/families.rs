//! Functions of one shape and any size, at a register pressure that does not grow with the size.

use crate::machine::{GPR, Machine};
use crate::{Feature, Features};
use regcert_spec::{
    BlockId, Constraint, FrequencySource, Function, Op, OpId, OpKind, Operand, OperandSpec, RegId,
    Role, Target, VarId,
};

const REGISTERS: usize = 14;
const ARGUMENT_REGISTERS: usize = 6;
/// Values live at any point, so that some must be spilled.
const PRESSURE: usize = 20;

/// A shape of function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// One block.
    LongBlock,
    /// Each loop inside the one before, so that the depth grows with the size.
    LoopNest,
    /// A loop around one terminator with an edge to each case.
    Switch,
    /// Calls between computations, each behind a branch.
    Calls,
    /// One value, passed in a different argument register at each call.
    RotatingArgument,
}

impl Family {
    /// Every family.
    pub const ALL: &[Self] =
        &[Self::LongBlock, Self::LoopNest, Self::Switch, Self::Calls, Self::RotatingArgument];

    /// The member with about `instructions` instructions, and its target.
    pub fn build(self, instructions: usize) -> (Target, Function) {
        let machine = Machine::generate(2, Features::NONE.with(Feature::Flags), REGISTERS);
        let mut writer = Writer::new(&machine);
        match self {
            Self::LongBlock => writer.compute(instructions),
            Self::LoopNest => writer.loop_nest(instructions / 10),
            Self::Switch => writer.switch(instructions / 5),
            Self::Calls => (0..instructions / 8).for_each(|_| writer.guarded_call()),
            Self::RotatingArgument => {
                (0..instructions).for_each(|call| writer.call(call, writer.live[0]));
            }
        }
        let function = Function { name: format!("{self:?}"), ..writer.finish() };
        (machine.target, function)
    }
}

/// Writes straight-line code on a pool of live variables, which it redefines as LLVM's code does.
struct Writer {
    function: Function,
    rng: fastrand::Rng,
    live: Vec<VarId>,
    add: OpId,
    constant: OpId,
    branch: OpId,
    /// One for each argument register.
    calls: Vec<OpId>,
}

fn op(opcode: &str, kind: OpKind, roles: &[Role]) -> Op {
    let operands = roles.iter().map(|&role| OperandSpec::new(role, Constraint::Class(GPR), 64));
    Op { opcode: opcode.into(), kind, operands: operands.collect(), ..Op::default() }
}

impl Writer {
    fn new(machine: &Machine) -> Self {
        let mut function =
            Function { frequency_source: FrequencySource::Compiler, ..Function::default() };
        let call = |register| Op {
            operands: vec![OperandSpec::new(
                Role::Use,
                Constraint::Fixed(RegId::new(register)),
                64,
            )],
            clobbers: machine.call_clobbers.clone(),
            ..op(&format!("call{register}"), OpKind::Call, &[])
        };
        let calls =
            (0..ARGUMENT_REGISTERS).map(|register| function.add_op(call(register))).collect();
        let input = function.add_op(op("input", OpKind::Effect, &[Role::Def]));
        function.add_block([], 1.0);
        let live: Vec<VarId> = (0..PRESSURE).map(|_| function.add_var(GPR)).collect();
        live.iter().for_each(|&var| _ = function.add_inst(input, [Operand::var(var)]));
        Self {
            add: function.add_op(op("add", OpKind::Effect, &[Role::Def, Role::Use, Role::Use])),
            constant: function.add_op(op("const", OpKind::Pure, &[Role::Def])),
            branch: function.add_op(op("branch", OpKind::Effect, &[Role::Use])),
            rng: fastrand::Rng::with_seed(0),
            function,
            live,
            calls,
        }
    }

    fn some_live(&mut self) -> VarId {
        self.live[self.rng.usize(..PRESSURE)]
    }

    /// Writes `count` instructions, in pairs: a temporary, then an update of a live variable.
    fn compute(&mut self, count: usize) {
        for _ in 0..count / 2 {
            let [a, b, c] = [(); 3].map(|()| self.some_live());
            let temporary = self.function.add_var(GPR);
            match self.rng.u8(..4) {
                0 => self.function.add_inst(self.constant, [Operand::var(temporary)]),
                _ => self.function.add_inst(self.add, [temporary, a, b].map(Operand::var)),
            };
            self.function.add_inst(self.add, [c, c, temporary].map(Operand::var));
        }
    }

    /// The block that is `distance` after the current one.
    fn ahead(&self, distance: usize) -> usize {
        self.function.blocks.len() - 1 + distance
    }

    /// Ends the current block with edges to `targets`, and starts one that runs `frequency` times.
    fn branch(&mut self, targets: impl ExactSizeIterator<Item = usize>, frequency: f64) {
        let condition = self.some_live();
        self.function.add_inst(self.branch, [Operand::var(condition)]);
        let share = self.function.blocks[self.ahead(0)].frequency / targets.len() as f64;
        targets.for_each(|to| _ = self.function.add_edge(BlockId::new(to), [], share));
        self.function.add_block([], frequency);
    }

    fn call(&mut self, number: usize, argument: VarId) {
        self.function.add_inst(self.calls[number % ARGUMENT_REGISTERS], [Operand::var(argument)]);
    }

    fn guarded_call(&mut self) {
        self.compute(4);
        self.branch([self.ahead(1), self.ahead(2)].into_iter(), 0.5);
        for number in 0..2 {
            let argument = self.some_live();
            self.call(number, argument);
        }
        self.branch([self.ahead(1)].into_iter(), 1.0);
    }

    fn loop_nest(&mut self, depth: usize) {
        let frequency = |level: usize| (1 + level) as f64;
        for level in 1..=depth {
            self.branch([self.ahead(1)].into_iter(), frequency(level));
            self.compute(4);
        }
        for level in (1..=depth).rev() {
            self.compute(4);
            self.branch([level, self.ahead(1)].into_iter(), frequency(level - 1));
        }
    }

    fn switch(&mut self, cases: usize) {
        let dispatch = self.ahead(1);
        self.branch([dispatch].into_iter(), cases as f64);
        self.branch(dispatch + 1..dispatch + cases + 2, 1.0);
        for _ in 0..cases {
            self.compute(4);
            self.branch([dispatch].into_iter(), 1.0);
        }
    }

    /// Reads every live variable, so that each is live throughout, and returns.
    fn finish(mut self) -> Function {
        let output = self.function.add_op(op("output", OpKind::Effect, &[Role::Use]));
        self.live.iter().for_each(|&var| _ = self.function.add_inst(output, [Operand::var(var)]));
        let ret = self.function.add_op(op("ret", OpKind::Effect, &[]));
        self.function.add_inst(ret, []);
        self.function
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_are_well_formed_and_of_the_size_asked_for() {
        for family in Family::ALL {
            let (target, function) = family.build(1000);
            assert_eq!(function.check(&target), Ok(()));
            assert!((1000..1100).contains(&function.insts.len()), "{family:?}");
            assert!((2..REGISTERS - 2).contains(&target.callee_saved.len()));
        }
    }
}
