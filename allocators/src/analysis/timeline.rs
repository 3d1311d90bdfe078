//! Sets of points as bitmaps: one word covers sixteen instructions.

use super::{Pos, Range, reset};

const UNUSED: u32 = u32::MAX;

/// A set of points for each of some keys, such as units. A key takes space once it is marked.
#[derive(Default)]
pub struct Timelines {
    /// Words in a row.
    stride: usize,
    /// By key: its row.
    rows: Vec<u32>,
    words: Vec<u64>,
}

/// The words that `range` touches, and its bits in each.
#[inline]
pub(crate) fn masks(range: Range) -> impl Iterator<Item = (usize, u64)> {
    let (start, last) = (range.start.0 as usize, range.end.0 as usize - 1);
    (start / 64..last / 64 + 1).map(move |word| {
        let low = if word == start / 64 { u64::MAX << (start % 64) } else { u64::MAX };
        let high = if word == last / 64 { u64::MAX >> (63 - last % 64) } else { u64::MAX };
        (word, low & high)
    })
}

impl Timelines {
    /// Makes an empty set for each of `keys` keys, for a function of `insts` instructions.
    pub fn reset(&mut self, keys: usize, insts: usize) {
        self.stride = insts / 16 + 1;
        reset(&mut self.rows, keys, UNUSED);
        self.words.clear();
    }

    /// Where the row of `key` starts among all words, if it has one.
    #[inline]
    pub(crate) fn base(&self, key: usize) -> Option<usize> {
        Some(self.rows[key]).filter(|&row| row != UNUSED).map(|row| row as usize * self.stride)
    }

    /// The words of all rows.
    #[inline]
    pub(crate) fn words(&self) -> &[u64] {
        &self.words
    }

    /// The words of `key`; none if it was never marked.
    #[inline]
    pub fn row(&self, key: usize) -> &[u64] {
        self.base(key).map_or(&[], |base| &self.words[base..base + self.stride])
    }

    /// The words of `key`, for writing.
    #[inline]
    pub fn row_mut(&mut self, key: usize) -> &mut [u64] {
        let base = self.base(key).unwrap_or_else(|| {
            let base = self.words.len();
            self.rows[key] = (base / self.stride) as u32;
            self.words.resize(base + self.stride, 0);
            base
        });
        &mut self.words[base..base + self.stride]
    }

    /// Adds `range`, which is not empty, to the set of `key`.
    #[inline]
    pub fn mark(&mut self, key: usize, range: Range) {
        let (row, Range { start: Pos(start), end: Pos(end) }) = (self.row_mut(key), range);
        if start / 64 == end / 64 {
            return row[start as usize / 64] |= (1 << (end % 64)) - (1 << (start % 64));
        }
        masks(range).for_each(|(word, mask)| row[word] |= mask);
    }

    /// Removes `range`, which is not empty, from the set of `key`.
    #[inline]
    pub fn unmark(&mut self, key: usize, range: Range) {
        let row = self.row_mut(key);
        masks(range).for_each(|(word, mask)| row[word] &= !mask);
    }

    /// Whether the set of `key` has `pos`.
    #[inline]
    pub fn contains(&self, key: usize, pos: Pos) -> bool {
        let bit = pos.0 as usize;
        self.base(key).is_some_and(|base| self.words[base + bit / 64] >> (bit % 64) & 1 == 1)
    }

    /// Whether the set of `key` has a point of `range`, which is not empty.
    #[inline]
    pub fn meets(&self, key: usize, range: Range) -> bool {
        self.base(key).is_some_and(|base| {
            masks(range).any(|(word, mask)| self.words[base + word] & mask != 0)
        })
    }
}
