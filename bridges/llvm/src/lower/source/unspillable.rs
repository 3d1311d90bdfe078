//! Keeps values in registers from a stack switch to the end of a block that leaves the function.
//!
//! No slot can be reached there. Each virtual register that is named after the switch gets an
//! unspillable variable of its own, copied just before the switch.

use super::Lowering;
use crate::lower::code::Item;
use crate::wire::{RawBlock, Result};
use regcert_spec::{Operand, Rest};

impl Lowering<'_> {
    /// Renames the registers of `item`, an instruction of `block`, if it follows a stack switch.
    pub(super) fn rename_after_stack_switch(
        &mut self,
        block: &RawBlock,
        item: &mut Item,
    ) -> Result<()> {
        let switches = &self.vocabulary.stack_switches;
        let first = switches.iter().find(|ordinal| block.insts.range().contains(ordinal));
        let Some(&first) = first.filter(|_| block.successors.is_empty()) else { return Ok(()) };
        if item.insts.start == first {
            self.copy_before_stack_switch(item, block.insts.range().end)?;
        } else if item.insts.start > first {
            for operand in item.registers.to_mut().iter_mut().filter(|it| it.is_virtual) {
                operand.number = *self.renamed.get(&operand.number).unwrap_or(&operand.number);
            }
        }
        Ok(())
    }

    /// `end` is the ordinal at which the block of `switch` ends.
    fn copy_before_stack_switch(&mut self, switch: &Item, end: usize) -> Result<()> {
        self.renamed.clear();
        let (raw, start) = (self.code.raw, switch.insts.start);
        let position = Item { insts: start..start, registers: (&[][..]).into(), ..*switch };
        let later = (start + 1..end).flat_map(|ordinal| raw.registers(ordinal));
        for operand in later.filter(|operand| operand.is_virtual) {
            let class = self.variables.class(operand.number)?;
            let part = self.machine.variable_part(class, 0)?;
            let cell = self.machine.pieces(part.register)[0].cell;
            let is_defined_by_switch = (switch.registers.iter())
                .any(|own| own.is_def && own.is_virtual && own.number == operand.number);
            // A copy of a narrower variable would lose the bits above it.
            if self.renamed.contains_key(&operand.number)
                || is_defined_by_switch
                || part.width != self.machine.target.cells[cell].width
            {
                continue;
            }
            let number = self.variables.add(class);
            self.renamed.insert(operand.number, number);
            let original = self.variables.register(&mut self.function, operand.number)?;
            let copy = self.variables.register(&mut self.function, number)?;
            self.function.vars[copy].spillable = false;
            let [to, from] = [copy, original].map(Operand::var);
            self.push_copy(&position, part.width, Rest::Keeps, to, Some(from));
        }
        Ok(())
    }
}
