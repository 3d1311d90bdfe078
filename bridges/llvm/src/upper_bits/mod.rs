//! Checks of the bits above a value that the model's three kinds of write cannot express.
//!
//! Each reads only a target, a function and an allocation, so it applies to a certificate too.
//! `docs/llvm-targets.md` has the rules.

pub(crate) mod allocation;
mod retracted;
pub(crate) mod source;

pub use retracted::list_false_facts;

use crate::target::{Architecture, UpperBits, Write};
use regcert_spec::{Constraint, Op, OperandSpec, Target};

/// What is known of the bits above the def `spec` of `op`, which is in `bank` and writes `width`
/// bits of each cell.
fn classify_def(
    architecture: Architecture,
    target: &Target,
    (op, spec): (&Op, &OperandSpec),
    (bank, width): (u8, u16),
) -> UpperBits {
    let register = match spec.constraint {
        Constraint::Class(class) | Constraint::ClassOrMemory(class) => Some(target.shape(class)),
        Constraint::Fixed(register) => Some(&target.registers[register]),
        Constraint::Memory | Constraint::Any => None,
    };
    let is_unknown_code = op.kind.is_call() || op.opcode.starts_with("INLINEASM");
    architecture.classify_write(Write {
        opcode: (!is_unknown_code).then(|| architecture.resolve_opcode(&op.opcode, &op.immediates)),
        bank: &target.banks[usize::from(bank)],
        width,
        is_whole: register.is_none_or(|register| register.width() == u32::from(spec.width)),
    })
}
