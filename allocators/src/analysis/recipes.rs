//! Finds the values that can be recomputed instead of reloaded.

use super::{InstrKind, Pos, Program, RefKind, ValueId};
use crate::machine::Machine;
use regcert_spec::{Constraint, Function, OpKind};

/// A value has a recipe if its only def is pure and reads only registers that never change.
pub(super) fn find(machine: &Machine, function: &Function, program: &mut Program) {
    for inst in 0..if program.has_pure { program.insts.len() } else { 0 } {
        if let Some(value) = constant_result(machine, function, program, inst) {
            let mut writes = program.refs(value).iter().filter(|reference| reference.writes());
            let first = writes.next().filter(|def| def.kind == RefKind::Def);
            if first.is_some_and(|def| def.pos.inst() == inst) && writes.next().is_none() {
                program.values[value].recipe = Some(inst as u32);
                program.insts[inst].is_recipe = true;
            }
        }
    }
}

/// The value that `inst` defines, if that is all that it does and it does the same anywhere.
#[inline]
fn constant_result(
    machine: &Machine,
    function: &Function,
    program: &Program,
    inst: usize,
) -> Option<ValueId> {
    let instr = &program.insts[inst];
    let accesses = program.accesses(inst);
    let (result, others) = accesses.split_first()?;
    let is_whole = || result.width == machine.width(program.values[result.value].class);
    let is_candidate = result.role.is_def()
        && result.has_value()
        && others.iter().all(|other| other.is_physical)
        && result.tied.is_none()
        && !matches!(result.constraint, Constraint::Fixed(_) | Constraint::Memory)
        && match instr.kind {
            InstrKind::Op => function.op(instr.source).kind == OpKind::Pure,
            InstrKind::Copy => is_whole(),
            InstrKind::Undefine => false,
        };
    let is_harmless = |(is_def, register)| match is_def {
        true => !program.physical.any_live(machine.units(register), Pos::gap(inst + 1)),
        false => program.physical.is_constant(machine, register),
    };
    let mut named =
        others.iter().filter_map(|other| Some((other.role.is_def(), other.physical()?)));
    (is_candidate && program.values[result.value].spillable && named.all(is_harmless))
        .then_some(result.value)
}
