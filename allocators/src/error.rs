//! Why an allocator gave no allocation.

use crate::Context;
use crate::machine::Machine;
use regcert_spec::{BlockId, Constraint, Function, InstId, Operand, Role};

/// Why an allocator gave no allocation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AllocError {
    /// The function asks for more than the target's registers and moves can give.
    #[error("{message}")]
    Unsatisfiable {
        /// The place, the operands and the cause.
        message: String,
        /// The instruction at fault; for an edge, the terminator that it leaves.
        inst: InstId,
    },
    /// The allocator found a fault in itself.
    #[error("internal error in the allocator: {0}")]
    Internal(String),
}

impl AllocError {
    /// Says that instruction number `inst` cannot be allocated, and describes its operands.
    #[cold]
    pub fn at_all_operands(cx: &Context, inst: usize, cause: &str) -> Self {
        const SHOWN: usize = 40;
        let source = cx.program.insts[inst].source;
        let positions: Vec<usize> = (0..cx.function.operands(source).len().min(SHOWN)).collect();
        Self::at_operands(cx.machine, cx.function, source, &positions, cause)
    }

    /// Says that `inst` cannot be allocated, and describes its operands at `positions`.
    #[cold]
    pub fn at_operands(
        machine: &Machine,
        function: &Function,
        inst: InstId,
        positions: &[usize],
        cause: &str,
    ) -> Self {
        let block =
            BlockId::new(function.blocks.partition_point(|block| block.insts.end <= inst.0));
        let mut message = format!(
            "cannot allocate `{}`: block `{}`, instruction {} (`{}`): {cause}",
            function.name,
            function.block_name(block),
            inst.0 - function.blocks[block].insts.start,
            function.op(inst).text(),
        );
        for &position in positions {
            message +=
                &format!("\n  operand {position}: {}", describe(machine, function, inst, position));
        }
        Self::Unsatisfiable { message, inst }
    }
}

fn describe(machine: &Machine, function: &Function, inst: InstId, position: usize) -> String {
    let (target, spec) = (&machine.target, &function.op(inst).operands[position]);
    let role = match spec.role {
        Role::Use => "use",
        Role::LateUse => "late use",
        Role::Def => "def",
        Role::EarlyDef => "early def",
    };
    let what = match function.operands(inst)[position] {
        Operand::Var { var, .. } => format!("`{}`", function.var_name(var)),
        Operand::Reg(register) => format!("register `{}`", target.registers[register].name),
        Operand::Undefined => "nothing".into(),
    };
    let place = match spec.constraint {
        Constraint::Class(class) => format!("in class `{}`", target.classes[class].name),
        Constraint::Fixed(register) => format!("in `{}`", target.registers[register].name),
        Constraint::ClassOrMemory(class) => {
            format!("in class `{}` or memory", target.classes[class].name)
        }
        Constraint::Memory => "in memory".into(),
        Constraint::Any => "anywhere".into(),
    };
    let tie = spec.tied.map(|tied| format!(", tied to operand {tied}")).unwrap_or_default();
    format!("{role} of {what} {place}{tie}")
}
