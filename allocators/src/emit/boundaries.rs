//! What the registers hold at both ends of each block.
//!
//! Blocks are short and mostly change nothing that outlives them, so a boundary is a copy of the
//! state's row, shared with the last if it is the same, and a list of what the block changed.

use super::state::{Seat, State, Stored};
use crate::analysis::{ValueId, reset};
use regcert_spec::{BlockId, RegId, Span};

#[derive(Clone, Copy, Default)]
struct Boundary {
    /// In `Boundaries::seats`.
    entry: Span,
    exit: Span,
    /// In `Boundaries::changes`.
    changes: Span,
}

#[derive(Default)]
pub(super) struct Boundaries {
    /// By block.
    blocks: Vec<Boundary>,
    seats: Vec<Seat>,
    last: Span,
    changes: Vec<(ValueId, Stored)>,
}

/// The register of `value` in `row`.
#[inline]
pub(super) fn find(row: &[Seat], value: ValueId) -> Option<RegId> {
    row.iter().find(|seat| seat.value() == value).map(|seat| seat.register())
}

impl Boundaries {
    pub fn reset(&mut self, blocks: usize) {
        reset(&mut self.blocks, blocks, Boundary::default());
        self.seats.clear();
        self.last = Span::default();
        self.changes.clear();
    }

    #[inline]
    fn record(&mut self, row: &[Seat]) -> Span {
        if self.seats[self.last.range()] != *row {
            self.last = Span::new(self.seats.len(), self.seats.len() + row.len());
            self.seats.extend_from_slice(row);
        }
        self.last
    }

    #[inline]
    pub fn record_entry(&mut self, block: BlockId, state: &State) {
        self.blocks[block.index()].entry = self.record(state.row());
    }

    #[inline]
    pub fn record_exit(&mut self, block: BlockId, state: &mut State) {
        let (exit, first) = (self.record(state.row()), self.changes.len());
        state.take_changes(|value, stored| self.changes.push((value, stored)));
        let boundary = &mut self.blocks[block.index()];
        (boundary.exit, boundary.changes) = (exit, Span::new(first, self.changes.len()));
    }

    /// The registers on entry to `block`, unless it has a landing. Later rows may be longer.
    #[inline]
    pub fn entry(&self, block: BlockId) -> &[Seat] {
        &self.seats[self.blocks[block.index()].entry.range()]
    }

    /// The registers after the terminator of `block`.
    #[inline]
    pub fn exit(&self, block: BlockId) -> &[Seat] {
        &self.seats[self.blocks[block.index()].exit.range()]
    }

    /// Whether `from` is known to leave the registers as `to` expects them.
    #[inline]
    pub fn are_shared(&self, from: BlockId, to: BlockId) -> bool {
        self.blocks[from.index()].exit == self.blocks[to.index()].entry
    }

    /// The state of the slot of `value`, which is in a register after `block`.
    #[inline]
    pub fn stored(&self, block: BlockId, value: ValueId) -> Stored {
        let mut changes = self.changes[self.blocks[block.index()].changes.range()].iter();
        changes.find(|change| change.0 == value).map_or(Stored::AsOnEntry, |change| change.1)
    }
}
