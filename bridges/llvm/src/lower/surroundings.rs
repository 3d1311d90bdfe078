//! What allocation must leave alone, although no instruction of the model states it.

use super::code::{Code, Dispatch};
use super::head::{HeadId, Heads};
use crate::target::{Machine, is_in};
use crate::wire::{Fault, RawBlock, Result};
use regcert_spec::CellKind;

#[derive(Default)]
pub(super) struct Surroundings {
    /// As the plugin writes them. The spiller may add constants.
    texts: Vec<Vec<u8>>,
    /// The number of each landing pad, and its label.
    pads: Vec<(u32, Option<HeadId>)>,
    /// The jump tables through which no block is known to branch, after their numbers.
    idle_tables: Vec<(usize, Vec<u32>)>,
}

fn pads(code: &Code, heads: &Heads) -> Vec<(u32, Option<HeadId>)> {
    let label = |pad: &RawBlock| {
        let before_start = pad.insts.range().start..code.start(pad, heads);
        (pad.number, before_start.last().map(|label| code.heads[label]))
    };
    code.raw.blocks.iter().filter(|block| block.is_pad).map(label).collect()
}

impl Surroundings {
    pub fn of(before: &Code, heads: &Heads, dispatch: &Dispatch) -> Self {
        let mut is_idle = vec![true; before.raw.tables.len()];
        dispatch.values().flatten().for_each(|&table| is_idle[table] = false);
        let idle = before.raw.tables.iter().enumerate().filter(|&(table, _)| is_idle[table]);
        Self {
            texts: before.raw.surroundings.iter().map(|text| text.to_vec()).collect(),
            pads: pads(before, heads),
            idle_tables: idle.map(|(table, entries)| (table, entries.clone())).collect(),
        }
    }

    pub fn check(&self, after: &Code, heads: &Heads, machine: &Machine) -> Result<()> {
        let (raw, outside) = (after.raw, |cause: &str| Err(Fault::Outside(cause.into())));
        if !raw.surroundings.iter().take(self.texts.len()).eq(&self.texts) {
            return outside("its subtarget, its frame or a constant has changed");
        }
        if pads(after, heads) != self.pads {
            return outside("a landing pad has changed");
        }
        if self.idle_tables.iter().any(|(table, entries)| raw.tables.get(*table) != Some(entries)) {
            return outside("a jump table has changed, and its branch is unknown");
        }
        // A slot that is more aligned than the stack calls for a frame pointer, for one.
        let mut reserved = (raw.registers.iter())
            .filter(|operand| !operand.is_virtual && is_in(raw.reserved, operand.number))
            .filter_map(|operand| machine.present(operand.number));
        match reserved.find(|&register| {
            machine.kind(register) == CellKind::General && machine.holds_values(register)
        }) {
            Some(register) => outside(&format!(
                "it uses `${}`, which its frame now makes reserved",
                machine.target.registers[register].name
            )),
            None => Ok(()),
        }
    }
}
