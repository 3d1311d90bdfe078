//! Gives registers to the unspillable values, before any allocator runs.
//!
//! Each takes one register for life if some is free. Otherwise only its register on entry to each
//! block is chosen here, and the back half moves it out of harm's way within blocks.

use super::{Blocked, Program, Range, Timelines, ValueId};
use crate::AllocError;
use crate::machine::Machine;
use crate::plan::Stay;
use regcert_spec::{Function, RegId, VarId};

#[derive(Default)]
pub(super) struct Pins {
    values: Vec<ValueId>,
    blocked: Blocked,
    /// By unit.
    taken: Timelines,
    stays: Vec<Stay>,
}

impl Pins {
    pub fn run(
        &mut self,
        machine: &Machine,
        function: &Function,
        program: &mut Program,
    ) -> Result<(), AllocError> {
        program.pinned.clear();
        let values = program.values.iter().enumerate();
        let unspillable = values.filter(|(_, value)| !value.spillable && !value.ranges.is_empty());
        self.values.clear();
        self.values.extend(unspillable.map(|(id, _)| ValueId::new(id)));
        program.has_unspillable = !self.values.is_empty();
        if self.values.is_empty() {
            return Ok(());
        }
        self.values.sort_by_key(|&value| program.ranges(value)[0].start);
        self.blocked.compute(machine, function, program);
        self.taken.reset(machine.unit_count(), program.insts.len());
        self.stays.clear();
        for index in 0..self.values.len() {
            let value = self.values[index];
            let ranges = program.ranges(value);
            if !self.try_pin(machine, program, value, ranges) {
                self.pin_at_entries(machine, function, program, value)?;
            }
        }
        std::mem::swap(&mut program.pinned, &mut self.stays);
        Ok(())
    }

    fn try_pin(
        &mut self,
        machine: &Machine,
        program: &Program,
        value: ValueId,
        ranges: &[Range],
    ) -> bool {
        let is_free = |&register: &RegId| {
            let is_taken = |range: &Range| {
                machine.units(register).iter().any(|unit| self.taken.meets(unit.index(), *range))
            };
            self.blocked.is_free(register, ranges) && !ranges.iter().any(is_taken)
        };
        let order = machine.order(program.values[value].class);
        let Some(register) = order.iter().copied().find(is_free) else { return false };
        for &range in ranges {
            machine.units(register).iter().for_each(|unit| self.taken.mark(unit.index(), range));
            self.stays.push(Stay { value, register, range });
        }
        true
    }

    fn pin_at_entries(
        &mut self,
        machine: &Machine,
        function: &Function,
        program: &Program,
        value: ValueId,
    ) -> Result<(), AllocError> {
        for start in program.ranges(value).iter().flat_map(|&range| program.block_starts(range)) {
            if !self.try_pin(machine, program, value, &[Range::point(start)]) {
                let name = function.var_name(VarId(value.0));
                let cause = format!("`{name}` cannot be spilled, and no register is left for it");
                let inst = program.insts[start.inst()].source;
                return Err(AllocError::at_operands(machine, function, inst, &[], &cause));
            }
        }
        Ok(())
    }
}
