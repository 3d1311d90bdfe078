//! Points in the function, and ranges of them.

use std::fmt;

/// One of the four points of an instruction. Instructions are numbered in layout order.
///
/// | Point | What happens there |
/// |---|---|
/// | gap | inserted moves run; at the start of a block, parameters are defined |
/// | early | uses are read, early defs written |
/// | clobber | clobbered registers are destroyed |
/// | def | the other defs are written |
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pos(pub u32);

impl Pos {
    /// Later than every point.
    pub const MAX: Self = Self(u32::MAX);

    /// The gap before instruction `inst`.
    #[inline]
    pub fn gap(inst: usize) -> Self {
        Self(inst as u32 * 4)
    }

    /// Where `inst` reads its uses and writes its early defs.
    #[inline]
    pub fn early(inst: usize) -> Self {
        Self(inst as u32 * 4 + 1)
    }

    /// Where `inst` clobbers.
    #[inline]
    pub fn clobber(inst: usize) -> Self {
        Self(inst as u32 * 4 + 2)
    }

    /// Where `inst` writes its defs.
    #[inline]
    pub fn def(inst: usize) -> Self {
        Self(inst as u32 * 4 + 3)
    }

    /// The number of its instruction.
    #[inline]
    pub fn inst(self) -> usize {
        self.0 as usize / 4
    }

    /// Whether it is a gap.
    #[inline]
    pub fn is_gap(self) -> bool {
        self.0.is_multiple_of(4)
    }

    /// The gap of its instruction.
    #[inline]
    pub fn floor(self) -> Self {
        Self(self.0 & !3)
    }

    /// The next point.
    #[inline]
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Debug for Pos {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.inst(), ["g", "e", "c", "d"][self.0 as usize % 4])
    }
}

/// The points from `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Range {
    /// The first point.
    pub start: Pos,
    /// One past the last point.
    pub end: Pos,
}

impl Range {
    /// The points `start..end`.
    #[inline]
    pub fn new(start: Pos, end: Pos) -> Self {
        Self { start, end }
    }

    /// The one point `pos`.
    #[inline]
    pub fn point(pos: Pos) -> Self {
        Self { start: pos, end: pos.next() }
    }

    /// Those of the sorted, disjoint `ranges` that end after `pos`.
    #[inline]
    pub fn after(ranges: &[Range], pos: Pos) -> &[Range] {
        &ranges[ranges.partition_point(|range| range.end <= pos)..]
    }

    /// Like [`Self::after`], and quicker when few ranges are passed, as in a walk along them.
    #[inline]
    pub fn skip(ranges: &[Range], pos: Pos) -> &[Range] {
        let mut bound = 1;
        while bound < ranges.len() && ranges[bound - 1].end <= pos {
            bound *= 4;
        }
        let near = &ranges[..bound.min(ranges.len())];
        &ranges[near.len() - Self::after(near, pos).len()..]
    }

    /// The first point that two lists of sorted, disjoint ranges share.
    pub fn first_shared<'a>(mut first: &'a [Range], mut second: &'a [Range]) -> Option<Pos> {
        loop {
            let start = first.first()?.start;
            second = Self::after(second, start);
            let other = second.first()?.start;
            if other < first[0].end {
                return Some(start.max(other));
            }
            (first, second) = (second, &first[1..]);
        }
    }
}
