//! `linear-scan`: the backtracking linear scan that LLVM had until version 3.0.
//!
//! Intervals are taken in order of their start. Each is *unhandled* until then; *active* where it
//! covers the scan's position; *inactive* in its holes; and *handled* after its end. The *fixed*
//! intervals are those of physical registers and clobbers.
//!
//! Of the free registers, the current interval takes the one that most inactive intervals use,
//! which keeps other registers free for long. If none is free, it is weighed against the intervals
//! that overlap it on each register and its aliases. The lightest side is spilled. When that is not
//! the current interval, the scan rolls back to the earliest start among the spilled, so that what
//! they leave is allocated in order, and the intervals since then may use the freed register.

mod sets;

use crate::analysis::Pos;
use crate::intervals::{IntervalId, Intervals, Unions, count_hint};
use crate::{AllocError, Context, Counter, Plan, Planner, Statistics};
use regcert_spec::RegId;
use sets::Sets;

/// The steps of the scan that may be undone at the start, and for each further interval. Without
/// a bound, every long interval that is spilled late would repeat the scan of the whole function.
const CREDIT: (usize, usize) = (1024, 6);

/// The planner of `linear-scan`.
#[derive(Default)]
pub struct LinearScan {
    intervals: Intervals,
    /// Answers which active, inactive and fixed intervals overlap another.
    unions: Unions,
    sets: Sets,
    /// The steps that may still be undone.
    credit: usize,
    overlapping: Vec<IntervalId>,
    victims: Vec<IntervalId>,
}

impl Planner for LinearScan {
    fn plan(
        &mut self,
        cx: &Context,
        plan: &mut Plan,
        statistics: &mut Statistics,
    ) -> Result<(), AllocError> {
        self.unions.reset(cx);
        self.sets.reset(cx);
        self.intervals.build(cx, |id, interval| {
            statistics[Counter::Intervals] += 1;
            self.sets.add_unhandled(id, interval.start(cx.program));
        });
        self.credit = CREDIT.0;
        let mut furthest = (Pos(0), IntervalId(0));

        while let Some((position, current)) = self.sets.next_unhandled() {
            statistics[Counter::IntervalsProcessed] += 1;
            if (position, current) > furthest {
                furthest = (position, current);
                self.credit += CREDIT.1;
            }
            self.sets.advance(cx, &self.intervals, position);
            if let Some(register) = self.free_register(cx, current, statistics) {
                statistics[Counter::FreeAllocations] += 1;
                self.assign(cx, current, register, position);
            } else {
                statistics[Counter::BlockedAllocations] += 1;
                self.spill_lightest(cx, current, position, statistics);
            }
            if cx.options.verify_each {
                self.unions.verify(cx, &self.intervals)?;
            }
        }
        self.intervals.write(cx.program, plan);
        Ok(())
    }
}

impl LinearScan {
    fn assign(&mut self, cx: &Context, id: IntervalId, register: RegId, position: Pos) {
        let name = &cx.machine.target.registers[register].name;
        tracing::trace!(value = ?self.intervals[id].value, register = name, "assign");
        self.unions.assign(cx, &mut self.intervals, id, register);
        self.sets.classify(cx, &self.intervals, id, position);
    }

    /// A hinted register that is free, or else the free one that most inactive intervals use.
    fn free_register(
        &self,
        cx: &Context,
        current: IntervalId,
        statistics: &mut Statistics,
    ) -> Option<RegId> {
        let interval = &self.intervals[current];
        let is_free = |register| {
            !self.sets.is_active(cx, register)
                && self.unions.is_free(cx, register, interval.ranges(cx.program))
        };
        let hints = self.intervals.hints(cx, current);
        let register =
            hints.iter().map(|hint| hint.0).find(|&hint| is_free(hint)).or_else(|| {
                let mut best: Option<(u32, RegId)> = None;
                for &register in cx.machine.order(cx.program.values[interval.value].class) {
                    let inactive = self.sets.inactive_on(cx, register);
                    if best.is_none_or(|best| inactive > best.0) && is_free(register) {
                        best = Some((inactive, register));
                    }
                }
                best.map(|best| best.1)
            })?;
        count_hint(statistics, &hints, register);
        Some(register)
    }

    /// The register whose overlapping intervals weigh least in sum, if that is less than `current`
    /// weighs. Leaves them in `victims`.
    fn cheapest_register(&mut self, cx: &Context, current: IntervalId) -> Option<RegId> {
        let Self { intervals, unions, overlapping, victims, .. } = self;
        let ranges = intervals[current].ranges(cx.program);
        let order = cx.machine.order(cx.program.values[intervals[current].value].class);
        let (mut cheapest, mut least) = (None, intervals[current].weight);
        for &register in order.iter().filter(|&&register| unions.fixed.is_free(register, ranges)) {
            let mut sum = 0.0;
            let is_lighter = |id: IntervalId| {
                sum += intervals[id].weight;
                sum < least
            };
            if unions.interfering(cx, intervals, (register, ranges), overlapping, is_lighter) {
                (cheapest, least) = (Some(register), sum);
                std::mem::swap(victims, overlapping);
            }
        }
        cheapest
    }

    fn spill_lightest(
        &mut self,
        cx: &Context,
        current: IntervalId,
        position: Pos,
        statistics: &mut Statistics,
    ) {
        let Some(register) = self.cheapest_register(cx, current) else {
            // A short interval with no register is left to the back half's solver.
            if self.intervals[current].is_spillable() {
                self.spill(cx, current, position, statistics);
            }
            return;
        };
        statistics[Counter::Evictions] += self.victims.len() as u64;
        let starts = self.victims.iter().map(|&victim| self.intervals[victim].start(cx.program));
        let earliest = starts.min().unwrap_or(position);
        let credit = self.credit.checked_sub(self.sets.steps_since(earliest));
        let resume = if credit.is_some() { earliest } else { position };
        for index in 0..self.victims.len() {
            self.spill(cx, self.victims[index], resume, statistics);
        }
        if let Some(credit) = credit {
            tracing::trace!(from = ?position, to = ?earliest, "backtrack");
            statistics[Counter::Backtracks] += 1;
            self.credit = credit;
            self.sets.add_unhandled(current, position);
            self.sets.roll_back(cx, &mut self.intervals, &mut self.unions, earliest);
        } else {
            self.assign(cx, current, register, position);
        }
    }

    /// Spills `id`. The scan will resume at `resume`, so the short intervals that start before that
    /// keep the register which `id` had.
    fn spill(&mut self, cx: &Context, id: IntervalId, resume: Pos, statistics: &mut Statistics) {
        self.sets.remove(cx, &self.intervals, id);
        let register = self.unions.unassign(cx, &mut self.intervals, id);
        for short in self.intervals.spill(cx, id) {
            statistics[Counter::Intervals] += 1;
            let range = self.intervals[short].ranges(cx.program)[0];
            match register {
                _ if range.start >= resume => self.sets.add_unhandled(short, range.start),
                Some(register) if range.end <= resume => self.assign(cx, short, register, resume),
                _ => {}
            }
        }
    }
}
