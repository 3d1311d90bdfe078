//! All that an allocator decides: which value is in which register, and when.

use crate::AllocError;
use crate::analysis::{Program, Range, Timelines, ValueId};
use crate::machine::Machine;
use regcert_spec::RegId;

/// A value's time in one register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stay {
    /// The value.
    pub value: ValueId,
    /// The register, from the order of the value's class.
    pub register: RegId,
    /// Starts at a def of the value, or at a gap, where the value is brought to the register.
    /// At the start of a block that happens on the edges, unless it starts at the early point.
    pub range: Range,
}

/// Stays, in any order. A live value with no stay is in its slot, or is recomputed.
///
/// A stay lies within one range of its value, and shares no unit at any point with another stay or
/// with a live physical register. All else affects only the cost: the back half meets operand
/// constraints and avoids clobbers whatever the plan says, and it places the stores.
#[derive(Default)]
pub struct Plan {
    /// The stays.
    pub stays: Vec<Stay>,
}

impl Plan {
    /// Keeps `value` in `register` during `range`, which is not empty.
    #[inline]
    pub fn stay(&mut self, value: ValueId, register: RegId, range: Range) {
        self.stays.push(Stay { value, register, range });
    }

    /// Checks the rules above.
    pub fn verify(&self, machine: &Machine, program: &Program) -> Result<(), AllocError> {
        let mut taken = Timelines::default();
        taken.reset(machine.unit_count(), program.insts.len());
        for stay in &self.stays {
            let Stay { value, register, range } = *stay;
            let fault = |what| Err(AllocError::Internal(format!("{stay:?} {what}")));
            let around = Range::after(program.ranges(value), range.start).first();
            let inside = |live: &Range| live.start <= range.start && range.end <= live.end;
            if range.start >= range.end || !around.is_some_and(inside) {
                return fault("is not within the life of its value");
            }
            for &unit in machine.units(register) {
                if taken.meets(unit.index(), range) || program.physical.meets(unit, range) {
                    return fault("overlaps another stay or a physical register");
                }
                taken.mark(unit.index(), range);
            }
        }
        Ok(())
    }
}
