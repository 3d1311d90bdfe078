//! What each cell holds, in terms of the start of the current point, and a log to replay it.

use crate::bits::{Bits, Run};
use crate::invariants::Base;
use crate::layout::Extent;
use regcert_spec::{CellKind, Rest};
use std::ops::Range;

#[derive(Default)]
pub struct State {
    /// Counts the points started, so that starting one need not visit the cells.
    now: u32,
    /// By cell: when it last changed, and what it holds if that was `now`.
    cells: Vec<(u32, Bits)>,
    /// What [`Base::Joined`] numbers: some low bits, and the bits above them.
    joins: Vec<(Run, Bits)>,
    /// The new contents of each cell written, in all points.
    pub log: Vec<(u32, Bits)>,
}

/// A cell that holds what it did at the start, as a live-in does, counts as unchanged.
#[inline(always)]
fn dated(now: u32, cell: u32, term: Bits) -> (u32, Bits) {
    (if term == Bits::of(Base::Cell(cell), 0) { 0 } else { now }, term)
}

impl State {
    pub fn reset(&mut self, cells: usize) {
        self.cells.resize(cells.max(self.cells.len()), (0, Bits::UNDEFINED));
        self.joins.clear();
        self.log.clear();
    }

    /// Starts a point. The cells in `undefined` are so, with no entry in the log.
    #[inline]
    pub fn start(&mut self, undefined: &[Range<usize>]) {
        if self.now == u32::MAX {
            self.cells.fill((0, Bits::UNDEFINED));
            self.now = 0;
        }
        self.now += 1;
        for cells in undefined {
            self.cells[cells.clone()].fill((self.now, Bits::UNDEFINED));
        }
    }

    #[inline]
    pub fn replay(&mut self, changes: Range<usize>) {
        let (cells, now) = (&mut self.cells[..], self.now);
        self.log[changes]
            .iter()
            .for_each(|&(cell, term)| cells[cell as usize] = dated(now, cell, term));
    }

    #[inline]
    pub fn change(&mut self, cell: u32, term: Bits) {
        self.log.push((cell, term));
        self.cells[cell as usize] = (self.now, term);
    }

    #[inline]
    pub fn is_changed(&self, cell: u32) -> bool {
        self.cells[cell as usize].0 == self.now
    }

    /// `width` bits of `low`, and then `high`.
    #[inline]
    pub fn join(&mut self, low: Bits, width: u16, high: Bits) -> Bits {
        if width == 0 {
            return high;
        }
        if low.skip(width) == high {
            return low;
        }
        self.joins.push((Run(low, width), high));
        Bits::of(Base::Joined(self.joins.len() as u32 - 1), 0)
    }

    /// Steps into joins for as long as `enough` bits stay on one side. `width` bits are wanted, and
    /// the result says how many of them its term gives.
    #[inline]
    fn descend(&self, mut term: Bits, mut width: u16, enough: u16) -> Run {
        while let (Base::Joined(join), offset) = (term.base(), term.offset()) {
            let (Run(low, split), high) = self.joins[join as usize];
            (term, width) = match offset.checked_sub(split) {
                Some(above) => (high.skip(above), width),
                None if offset + enough <= split => (low.skip(offset), width.min(split - offset)),
                None => break,
            };
        }
        Run(term, width)
    }

    /// As many of the first `width` bits of `term` as come from one base that is no join.
    #[inline]
    pub fn first(&self, term: Bits, width: u16) -> Run {
        self.descend(term, width, 1)
    }

    /// The first `width` bits of `term`, base by base.
    pub fn runs(&self, mut term: Bits, mut width: u16) -> impl Iterator<Item = Run> {
        std::iter::from_fn(move || {
            let first = (width > 0).then(|| self.first(term, width))?;
            (term, width) = (term.skip(first.1), width - first.1);
            Some(first)
        })
    }

    /// Rule E3: zero where the first `width` bits of a source term are, and undefined elsewhere.
    pub fn zeros_of(&mut self, term: Bits, width: u16) -> Bits {
        let runs: Vec<Run> = self.runs(term, width).collect();
        runs.into_iter().rfold(Bits::UNDEFINED, |high, Run(low, width)| match low.base() {
            Base::Zero => self.join(Bits::ZERO, width, high),
            Base::Cell(cell) | Base::ZerosOf(cell) => {
                self.join(Bits::of(Base::ZerosOf(cell), low.offset()), width, high)
            }
            _ => self.join(Bits::UNDEFINED, width, high),
        })
    }

    #[inline(always)]
    pub fn read_cell(&self, cell: u32, offset: u16, width: u16) -> Bits {
        match self.cells[cell as usize] {
            (time, _) if time != self.now => Bits::of(Base::Cell(cell), offset),
            (_, term) if term.is_join() => self.descend(term.skip(offset), width, width).0,
            (_, term) => term.skip(offset),
        }
    }

    #[inline(always)]
    pub fn read(&self, extent: Extent) -> Bits {
        if extent.kind == CellKind::Zero {
            Bits::ZERO
        } else {
            self.read_cell(extent.cell, extent.offset, extent.width)
        }
    }

    #[inline(always)]
    pub fn write(&mut self, extent: Extent, value: Bits, rest: Rest) {
        if extent.kind != CellKind::Zero {
            let value = if extent.width == extent.size {
                value
            } else {
                self.surround(extent, value, rest)
            };
            self.change(extent.cell, value);
        }
    }

    #[inline(always)]
    pub fn undefine(&mut self, extent: Extent) {
        if self.cells[extent.cell as usize] != (self.now, Bits::UNDEFINED) {
            self.write(extent, Bits::UNDEFINED, Rest::Keeps);
        }
    }

    /// The whole of a cell once `value` is written to a part of it.
    #[inline(never)]
    fn surround(&mut self, extent: Extent, value: Bits, rest: Rest) -> Bits {
        let above = match rest {
            Rest::Keeps => self.read(extent.above()),
            Rest::Zeroes => Bits::ZERO,
            Rest::Trashes => Bits::UNDEFINED,
        };
        let below = if rest == Rest::Trashes {
            Bits::UNDEFINED
        } else {
            self.read_cell(extent.cell, 0, extent.offset)
        };
        let value = self.join(value, extent.width, above);
        self.join(below, extent.offset, value)
    }
}
