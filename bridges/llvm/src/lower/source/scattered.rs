//! Operands whose bits are not consecutive in their variable, as are the low halves of a tuple.
//!
//! The instruction gets a variable of its own for each. Copies gather a use into it beforehand, and
//! scatter a def from it afterwards, so an allocation need do nothing for them.

use super::Lowering;
use crate::lower::code::Item;
use crate::wire::{Fault, Result};
use regcert_spec::{Operand, Rest};

/// One run of bits to copy.
struct Run {
    to: Operand,
    from: Operand,
    width: u16,
    rest: Rest,
}

impl Lowering<'_> {
    /// Lowers an instruction of a block's body that is no copy.
    pub(super) fn operation_in_body(&mut self, mut item: Item) -> Result<()> {
        let (mut gathers, mut scatters) = (Vec::new(), Vec::new());
        for index in 0..item.registers.len() {
            let raw = item.registers[index];
            if !raw.is_virtual || raw.part == 0 {
                continue;
            }
            let class = self.variables.class(raw.number)?;
            let Some((part, runs)) = self.machine.scattered_part(class, raw.part) else { continue };
            let own_class = self.machine.widest_class(part);
            let number =
                self.variables
                    .add(own_class.ok_or_else(|| {
                        Fault::Outside("a part of a tuple is in no class".into())
                    })?);
            let whole = self.variables.register(&mut self.function, raw.number)?;
            let own = self.variables.register(&mut self.function, number)?;
            let opcode = Some(&self.vocabulary.heads.all[item.head])
                .filter(|head| !head.is_call && !head.is_inline_asm());
            let rest = self.machine.rest(
                opcode.map(|head| head.opcode.as_str()),
                part.register,
                part.width,
            );
            let mut below = 0;
            for (offset, width) in runs {
                let in_whole = Operand::Var {
                    var: whole,
                    offset,
                    fresh: raw.is_def && raw.undef && below == 0,
                };
                let in_own =
                    Operand::Var { var: own, offset: below, fresh: !raw.is_def && below == 0 };
                if raw.is_def {
                    scatters.push(Run { to: in_whole, from: in_own, width, rest });
                } else if !raw.undef {
                    gathers.push(Run { to: in_own, from: in_whole, width, rest: Rest::Keeps });
                }
                below += width;
            }
            let renamed = &mut item.registers.to_mut()[index];
            (renamed.number, renamed.part) = (number, 0);
        }
        let nothing = |at: usize| Item { insts: at..at, registers: (&[][..]).into(), ..item };
        let (before, after) = (nothing(item.insts.start), nothing(item.insts.end));
        gathers
            .into_iter()
            .for_each(|run| self.push_copy(&before, run.width, run.rest, run.to, Some(run.from)));
        self.operation(item)?;
        scatters
            .into_iter()
            .for_each(|run| self.push_copy(&after, run.width, run.rest, run.to, Some(run.from)));
        Ok(())
    }
}
