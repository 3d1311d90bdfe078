//! What makes an op well formed.

use super::{Checked, Malformed, all_general, check_count, check_pieces, check_registers};
use crate::{Constraint, Op, OpKind, Target, limits};

pub(crate) fn check_op(target: &Target, op: &Op) -> Checked {
    check_count("operands", op.operands.len(), limits::OPERANDS_PER_INST)?;
    check_pieces(target, &op.clobbers)?;
    require!(
        op.kind.is_effect() || all_general(target, &op.clobbers),
        "only an effect may clobber a reserved register"
    );
    let is_use = |position: u16| {
        op.operands.get(usize::from(position)).is_some_and(|spec| !spec.role.is_def())
    };
    for (position, spec) in op.operands.iter().enumerate() {
        require!(
            (1..=limits::WIDTH).contains(&spec.width),
            "operand {position} must have 1 to {} bits",
            limits::WIDTH
        );
        require!(
            spec.align.is_power_of_two(),
            "the alignment of operand {position} is no power of two"
        );
        match spec.constraint {
            Constraint::Class(class) | Constraint::ClassOrMemory(class) => {
                require!(class.index() < target.classes.len(), "operand {position} names no class");
            }
            Constraint::Fixed(register) => check_registers(target, &[register])?,
            Constraint::Memory | Constraint::Any => {}
        }
        if let Some(tied) = spec.tied {
            require!(
                spec.role.is_def() && is_use(tied),
                "operand {position} must be a def that is tied to a use"
            );
        }
    }
    if let Some((first, second)) = op.commutes {
        require!(
            first != second && is_use(first) && is_use(second),
            "only two different uses can commute"
        );
    }
    match (op.kind, op.operands.as_slice()) {
        (OpKind::Copy, operands) => {
            let shaped = matches!(operands, [to, from] if to.role.is_def() && is_use(1) && to.width == from.width);
            require!(
                shaped && op.clobbers.is_empty(),
                "a copy has one def, one use of the same width, and no clobbers"
            );
        }
        (OpKind::Undefine, operands) => {
            require!(operands.iter().all(|spec| spec.role.is_def()), "an undefine has only defs");
        }
        _ => {}
    }
    Ok(())
}
