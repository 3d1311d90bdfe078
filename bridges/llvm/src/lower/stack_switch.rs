//! Finds the instructions that change the register from which spill slots are addressed.
//!
//! `__builtin_longjmp` loads the frame pointer and the stack pointer of another function. From then
//! on, the address of a slot is inside that function's frame.

use super::code::Code;
use super::head::{Heads, Meaning};
use crate::target::Machine;
use crate::wire::RawRegister;

/// The ordinals of those instructions, in order.
///
/// Calls, their brackets and inline assembly define these registers too, but LLVM accounts for
/// that when it lays the frame out.
pub(super) fn find_stack_switches(code: &Code, heads: &Heads, machine: &Machine) -> Vec<usize> {
    let frame = &code.raw.frame;
    let names = |operand: &RawRegister, base: u32| {
        let registers = machine.present(operand.number).zip(machine.present(base));
        !operand.is_virtual && registers.is_some_and(|(own, base)| machine.overlap(own, base))
    };
    let get_copied = |ordinal: usize| {
        let is_copy = matches!(heads.all[code.heads[ordinal]].meaning, Meaning::Copy(0));
        is_copy.then(|| &code.raw.registers(ordinal)[1])
    };
    // What remains of an array of variable length once that length is known.
    let restores_stack_pointer = |ordinal: usize| {
        get_copied(ordinal).is_some_and(|input| {
            let mut defs = (code.raw.registers.iter())
                .filter(|other| other.is_def && other.is_virtual && other.number == input.number);
            let saves = |def: &RawRegister| {
                get_copied(def.inst as usize).is_some_and(|saved| names(saved, frame.stack_pointer))
            };
            input.is_virtual && defs.all(saves)
        })
    };
    let is_switch = |def: &&RawRegister| {
        let ordinal = def.inst as usize;
        let head = &heads.all[code.heads[ordinal]];
        let is_base = match names(def, frame.stack_pointer) {
            true => !frame.has_dynamic_size,
            false => names(def, frame.frame_register),
        };
        is_base
            && !head.is_inline_asm()
            && code.raw.registers(ordinal)[..head.gaps.len()].iter().any(|it| it.index == def.index)
            && !(names(def, frame.stack_pointer) && restores_stack_pointer(ordinal))
    };
    let defs = code.raw.registers.iter().filter(|operand| operand.is_def && !operand.is_virtual);
    let mut ordinals: Vec<usize> = defs.filter(is_switch).map(|def| def.inst as usize).collect();
    ordinals.dedup();
    ordinals
}
