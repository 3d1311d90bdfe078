//! Explains a wrong read: which moves delivered the wrong bit, and which writes destroyed the
//! expected one. No verdict depends on this module.

use super::storage::{Stored, Write};
use super::value::Bit;
use super::{Machine, WrongRead};
use crate::{Allocation, Binding, CellId, Function, StepId, Target};
use rustc_hash::FxHashSet;

/// The part of the allocated program's storage that holds a bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    /// A register cell.
    Cell(CellId),
    /// The byte at this offset of the frame.
    Byte(u32),
}

/// A write that replaced the expected bit with another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overwrite {
    /// The write.
    pub write: Write,
    /// Where the expected bit was.
    pub holder: Holder,
}

/// What happened to the first wrong bit of a [`WrongRead`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    /// The moves that carried the wrong bit to the read, the latest first.
    pub moves: Vec<StepId>,
    /// The writes that destroyed the expected bit in a location that the read or one of `moves`
    /// reads, and the one that destroyed its last copy.
    pub overwrites: Vec<Overwrite>,
    /// Where the expected bit still is at the read.
    pub holders: Vec<Holder>,
}

/// What a [`Tracker`] knows of one stored bit. Each field is 0, or 1 plus an index in its lists.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Provenance {
    /// The last overwrite of the expected bit here, unless that bit is back.
    overwrite: u32,
    /// The move that put the present bit here.
    transfer: u32,
}

/// Follows the expected bit through a replay.
#[derive(Clone, Default)]
pub(super) struct Tracker {
    /// The bits that match the source's.
    expected: FxHashSet<Bit>,
    overwrites: Vec<Overwrite>,
    /// Each move, with the provenance of the bit that it read.
    transfers: Vec<(StepId, Provenance)>,
}

impl Tracker {
    /// The provenance of `new`, which `write` puts over `old` in `holder`.
    pub fn record_write(
        &mut self,
        old: &Stored,
        new: Bit,
        write: Write,
        holder: Holder,
    ) -> Provenance {
        let overwrite = if self.expected.contains(&new) {
            0
        } else if self.expected.contains(&old.bit) {
            push_unless_last(&mut self.overwrites, Overwrite { write, holder })
        } else {
            old.provenance.overwrite
        };
        Provenance { overwrite, transfer: 0 }
    }

    /// Notes that `stored` has just been written by a move that read `source`.
    pub fn record_move(&mut self, stored: &mut Stored, source: &Stored) {
        if let Write::Def(step) = stored.write {
            stored.provenance.transfer =
                push_unless_last(&mut self.transfers, (step, source.provenance));
        }
    }
}

/// Returns 1 plus the index of `item`. The bits of one write mostly share one item.
fn push_unless_last<T: PartialEq>(items: &mut Vec<T>, item: T) -> u32 {
    if items.last() != Some(&item) {
        items.push(item);
    }
    items.len() as u32
}

impl WrongRead {
    /// Replays the path of this read, which [`run`](super::run) returned for these arguments.
    pub fn trace_history(
        &self,
        target: &Target,
        function: &Function,
        allocation: &Allocation,
    ) -> History {
        // Values are numbered alike in each replay, so the first tells the second what to follow.
        let mut machine = Machine::new(target, function, allocation);
        _ = machine.run_path(&self.path);
        let index = usize::from(self.bits.start);
        let source_bit = machine.source_reads(self.inst)[self.operand][index];
        let expected = machine.values.find_matching_bits(source_bit);
        let mut machine = Machine::new(target, function, allocation);
        machine.allocated.tracker = Some(Tracker { expected, ..Tracker::default() });
        _ = machine.run_path(&self.path);
        let mut provenance = Provenance::default();
        if let Binding::Operand(position) = machine.bindings(self.step)[self.operand] {
            let operand = allocation.operands(self.step)[usize::from(position)];
            provenance = machine.read_placed(self.step, operand, self.bits.end)[index].provenance;
        }
        let tracker = machine.allocated.tracker.take().unwrap_or_default();
        let mut history = History::default();
        let mut overwrite_numbers = vec![provenance.overwrite];
        while let Some(transfer) = provenance.transfer.checked_sub(1) {
            let step;
            (step, provenance) = tracker.transfers[transfer as usize];
            history.moves.push(step);
            overwrite_numbers.push(provenance.overwrite);
        }
        // One zero is no copy of another.
        if source_bit != Bit::Zero {
            for (holder, stored) in machine.allocated.list_bits() {
                history.holders.extend(tracker.expected.contains(&stored.bit).then_some(holder));
            }
            history.holders.sort_unstable();
            history.holders.dedup();
            if history.holders.is_empty() {
                overwrite_numbers.push(tracker.overwrites.len() as u32);
            }
        }
        overwrite_numbers.sort_unstable();
        overwrite_numbers.dedup();
        let indices = overwrite_numbers.into_iter().filter_map(|number| number.checked_sub(1));
        history.overwrites = indices.map(|index| tracker.overwrites[index as usize]).collect();
        history
    }
}
