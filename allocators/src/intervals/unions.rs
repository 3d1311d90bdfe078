//! For each register unit, the union of the intervals that are assigned to it.

use super::{IntervalId, Intervals};
use crate::analysis::{Blocked, Range, Timelines, masks, reset};
use crate::{AllocError, Context};
use regcert_spec::RegId;

const END: u32 = u32::MAX;

/// A range of an interval that was assigned once, in the list of one word that it touches.
struct Link {
    interval: IntervalId,
    /// Its points in that word.
    mask: u64,
    next: u32,
}

/// The unions are bitmaps, so that testing, adding and removing an interval take one step for
/// every sixteen of its instructions. Lists beside them say who is there, which only eviction asks.
#[derive(Default)]
pub struct Unions {
    /// The fixed intervals.
    pub fixed: Blocked,
    /// By unit.
    taken: Timelines,
    /// By word: its first link.
    heads: Vec<u32>,
    links: Vec<Link>,
    /// By interval: whether it has its links.
    is_linked: Vec<bool>,
}

impl Unions {
    /// Leaves only the fixed intervals of the function.
    pub fn reset(&mut self, cx: &Context) {
        let insts = cx.program.insts.len();
        self.fixed.compute(cx.machine, cx.function, cx.program);
        self.taken.reset(cx.machine.unit_count(), insts);
        reset(&mut self.heads, insts / 16 + 1, END);
        self.links.clear();
        self.is_linked.clear();
    }

    /// Whether no interval, fixed or assigned, has a point of `ranges` on any alias of `register`.
    #[inline]
    pub fn is_free(&self, cx: &Context, register: RegId, ranges: &[Range]) -> bool {
        let units = cx.machine.units(register);
        let is_taken =
            |&range: &Range| units.iter().any(|unit| self.taken.meets(unit.index(), range));
        !is_taken(&ranges[0])
            && self.fixed.is_free(register, ranges)
            && !ranges[1..].iter().any(is_taken)
    }

    /// Gives `register`, which is free, to `id`.
    #[inline]
    pub fn assign(
        &mut self,
        cx: &Context,
        intervals: &mut Intervals,
        id: IntervalId,
        register: RegId,
    ) {
        intervals.list[id].register = Some(register);
        self.is_linked.resize(intervals.count(), false);
        let is_new = !std::mem::replace(&mut self.is_linked[id.index()], true);
        for &range in intervals[id].ranges(cx.program) {
            cx.machine.units(register).iter().for_each(|unit| self.taken.mark(unit.index(), range));
            for (word, mask) in masks(range).filter(|_| is_new) {
                let next = std::mem::replace(&mut self.heads[word], self.links.len() as u32);
                self.links.push(Link { interval: id, mask, next });
            }
        }
    }

    /// Takes the register of `id` away, if it has one, and returns it.
    pub fn unassign(
        &mut self,
        cx: &Context,
        intervals: &mut Intervals,
        id: IntervalId,
    ) -> Option<RegId> {
        let register = intervals.list[id].register.take()?;
        for &range in intervals[id].ranges(cx.program) {
            cx.machine
                .units(register)
                .iter()
                .for_each(|unit| self.taken.unmark(unit.index(), range));
        }
        Some(register)
    }

    /// Lists in `found` the assigned intervals that share a point with `ranges` on an alias of
    /// `register`. Gives up, with `false`, as soon as `accept` rejects one.
    pub fn interfering(
        &self,
        cx: &Context,
        intervals: &Intervals,
        (register, ranges): (RegId, &[Range]),
        found: &mut Vec<IntervalId>,
        mut accept: impl FnMut(IntervalId) -> bool,
    ) -> bool {
        found.clear();
        let mut seen = rustc_hash::FxHashSet::default();
        for (word, mask) in ranges.iter().flat_map(|&range| masks(range)) {
            let rows = cx.machine.units(register).iter().map(|unit| self.taken.row(unit.index()));
            if rows.filter_map(|row| row.get(word)).all(|bits| bits & mask == 0) {
                continue;
            }
            let mut index = self.heads[word];
            while let Some(link) = self.links.get(index as usize) {
                index = link.next;
                let id = link.interval;
                let is_alias = || {
                    intervals[id].register.is_some_and(|other| cx.machine.overlap(register, other))
                };
                let mut is_new = || {
                    !found.iter().take(16).any(|&known| known == id)
                        && (found.len() < 16 || seen.insert(id))
                };
                if link.mask & mask != 0 && is_alias() && is_new() {
                    found.push(id);
                    if !accept(id) {
                        return false;
                    }
                }
            }
        }
        true
    }

    /// Checks that each union is exactly the disjoint intervals assigned to its unit.
    pub fn verify(&self, cx: &Context, intervals: &Intervals) -> Result<(), AllocError> {
        let mut expected = Timelines::default();
        expected.reset(cx.machine.unit_count(), cx.program.insts.len());
        for interval in &intervals.list {
            let Some(register) = interval.register else { continue };
            let ranges = interval.ranges(cx.program);
            let mut is_apart = self.fixed.is_free(register, ranges);
            for unit in cx.machine.units(register) {
                is_apart &= !ranges.iter().any(|&range| expected.meets(unit.index(), range));
                ranges.iter().for_each(|&range| expected.mark(unit.index(), range));
            }
            if !is_apart {
                return Err(AllocError::Internal(format!(
                    "{interval:?} overlaps another in its union"
                )));
            }
        }
        let differs = |&unit: &usize| {
            let (actual, expected) = (self.taken.row(unit), expected.row(unit));
            actual != expected && actual.iter().chain(expected).any(|&word| word != 0)
        };
        match (0..cx.machine.unit_count()).find(differs) {
            Some(unit) => Err(AllocError::Internal(format!(
                "the union of unit {unit} is not that of its intervals"
            ))),
            None => Ok(()),
        }
    }
}
