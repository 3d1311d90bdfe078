//! How one region uses slots and registers.

use crate::passes::storage::{
    Access, Bits, Transfer, cell_of, cells_of, of_slot, written_on_entry,
};
use crate::region::{Code, Node};
use regcert_spec::{ListedStep, Location, RegId, Rest, Target};
use std::collections::BTreeMap;

/// A slot's offset, and the bits accessed there.
pub(super) type Slot = (u32, u16);

/// A store or a reload.
#[derive(Clone, Copy)]
pub(super) struct Traffic {
    pub slot: Slot,
    pub register: RegId,
    pub is_store: bool,
    pub rest: Rest,
}

impl Traffic {
    pub fn of(target: &Target, step: &ListedStep) -> Option<Self> {
        let Transfer { rule, to, from } = Transfer::of(target, step)?;
        let (offset, register, is_store) = match (to, from) {
            (Location::Slot(offset), Location::Reg(register)) => (offset, register, true),
            (Location::Reg(register), Location::Slot(offset)) => (offset, register, false),
            _ => return None,
        };
        let traffic = Self { slot: (offset, rule.width), register, is_store, rest: rule.rest };
        rule.clobbers.is_empty().then_some(traffic)
    }
}

/// What the region does with one cell.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum CellUse {
    #[default]
    Untouched,
    OnlyRead,
    /// Each write is a reload of the slot into the register, or is stored there from it at once.
    Follows(Slot, RegId),
    Other,
}

pub(super) struct Survey {
    /// For each slot that is accessed only whole, and only by stores and reloads: those, each with
    /// its frequency.
    pub slots: BTreeMap<Slot, Vec<(Traffic, f64)>>,
    /// By cell.
    cells: Vec<CellUse>,
}

impl Survey {
    /// Looks at `nodes`, and at the effect of the edge `exit`, which precedes any code there.
    pub fn new(code: &Code, access: &mut Access, nodes: &[Node], exit: Option<Node>) -> Self {
        let cells = vec![CellUse::Untouched; code.target.cells.len()];
        let mut survey = Self { slots: BTreeMap::new(), cells };
        let mut other_frame_accesses: Vec<Bits> = Vec::new();
        for &node in nodes.iter().chain(&exit) {
            written_on_entry(code, node).for_each(|bits| survey.write(&bits, CellUse::Other));
        }
        for &node in nodes {
            let steps = code.steps(node);
            for (position, step) in steps.iter().enumerate() {
                let traffic = Traffic::of(code.target, step);
                let Access { reads, writes, .. } = access.of_step(code, step);
                match traffic {
                    Some(traffic) => survey
                        .slots
                        .entry(traffic.slot)
                        .or_default()
                        .push((traffic, code.frequency(node))),
                    None => other_frame_accesses.extend(
                        reads.iter().chain(writes).filter(|bits| cell_of(bits).is_none()).cloned(),
                    ),
                }
                for cell in reads.iter().filter_map(cell_of) {
                    if survey.cells[cell.index()] == CellUse::Untouched {
                        survey.cells[cell.index()] = CellUse::OnlyRead;
                    }
                }
                let stored = || {
                    Traffic::of(code.target, steps.get(position + 1)?).filter(|next| next.is_store)
                };
                let partner = traffic.filter(|own| !own.is_store).or_else(stored);
                let usage = partner
                    .map_or(CellUse::Other, |with| CellUse::Follows(with.slot, with.register));
                writes.iter().for_each(|bits| survey.write(bits, usage));
            }
        }
        survey.drop_shared_slots(other_frame_accesses);
        survey
    }

    fn write(&mut self, bits: &Bits, usage: CellUse) {
        if let Some(cell) = cell_of(bits) {
            let known = &mut self.cells[cell.index()];
            let agrees = [CellUse::Untouched, CellUse::OnlyRead, usage].contains(known);
            *known = if agrees { usage } else { CellUse::Other };
        }
    }

    /// Forgets the slots that overlap another, or one of `others`.
    fn drop_shared_slots(&mut self, others: Vec<Bits>) {
        let own = self.slots.keys().map(|&slot| (of_slot(slot.0, slot.1), Some(slot)));
        let mut all: Vec<_> = own.chain(others.into_iter().map(|bits| (bits, None))).collect();
        all.sort_by_key(|(bits, _)| bits.start);
        let mut reached = 0;
        for (position, (bits, slot)) in all.iter().enumerate() {
            let meets_next = all.get(position + 1).is_some_and(|(next, _)| next.start < bits.end);
            if let Some(slot) = slot.filter(|_| reached > bits.start || meets_next) {
                self.slots.remove(&slot);
            }
            reached = reached.max(bits.end);
        }
    }

    /// Whether the region uses each cell of `register` in one of the `allowed` ways.
    pub fn uses_only(&self, target: &Target, register: RegId, allowed: &[CellUse]) -> bool {
        let mut pieces = target.registers[register].pieces.iter();
        pieces.all(|piece| allowed.contains(&self.cells[piece.cell.index()]))
    }

    /// Rules `register` out for any further slot.
    pub fn take(&mut self, target: &Target, register: RegId) {
        cells_of(target, register).iter().for_each(|bits| self.write(bits, CellUse::Other));
    }
}
