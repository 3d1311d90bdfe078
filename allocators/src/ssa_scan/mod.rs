//! `ssa-scan`: linear scan with interval splitting, after Wimmer and Franz, "Linear Scan Register
//! Allocation on SSA Form" (2010).
//!
//! Intervals are taken in order of their start. For each register, the *free-until* position is
//! where an active, inactive or fixed interval next meets the current one. A hinted register that is
//! free for all of the interval is best, then any that is, and then the one that is free longest,
//! with a split before it is taken. If none is free, the register whose intervals are next used
//! furthest away is taken from them, and they are split; unless the current interval's own use is
//! further still, in which case it waits in its slot.
//!
//! `splits` chooses where to split. The shared back half resolves each edge and its parameters.

mod occupancy;
mod splits;

use crate::analysis::{Blocked, Loops, Pos, Range, ValueId, reset};
use crate::intervals::{Hints, Queue, count_hint, gather_hints};
use crate::{AllocError, Context, Counter, Plan, Planner, Statistics};
use occupancy::{Interval, Occupancy};
use regcert_spec::RegId;
use splits::Splits;

/// The planner of `ssa-scan`.
#[derive(Default)]
pub struct SsaScan {
    /// Values, by where the part of each that has no place yet starts.
    unhandled: Queue,
    /// By value: that start. Other entries in `unhandled` are out of date.
    starts: Vec<Pos>,
    /// By value: the last register that it was given.
    registers: Vec<Option<RegId>>,
    occupancy: Occupancy,
    fixed: Blocked,
    loops: Loops,
    statistics: Statistics,
}

impl Planner for SsaScan {
    fn plan(
        &mut self,
        cx: &Context,
        plan: &mut Plan,
        statistics: &mut Statistics,
    ) -> Result<(), AllocError> {
        let program = cx.program;
        self.fixed.compute(cx.machine, cx.function, program);
        self.loops.compute(&program.cfg);
        self.occupancy.reset(cx);
        self.statistics = Statistics::default();
        self.unhandled.clear();
        reset(&mut self.starts, program.values.len(), Pos::MAX);
        reset(&mut self.registers, program.values.len(), None);
        program.allocatable().for_each(|value| self.enqueue(cx, value, Some(Pos(0))));

        while let Some((start, value)) = self.unhandled.pop() {
            let (start, value) = (Pos(start), ValueId(value));
            if self.starts[value.index()] != start {
                continue;
            }
            self.starts[value.index()] = Pos::MAX;
            self.statistics[Counter::IntervalsProcessed] += 1;
            let current = Interval::rest_of(program, value, start);
            if self.try_allocate_free(cx, &current) {
                self.statistics[Counter::FreeAllocations] += 1;
            } else {
                self.statistics[Counter::BlockedAllocations] += 1;
                self.allocate_blocked(cx, &current);
            }
            if cx.options.verify_each {
                let mut so_far = Plan { stays: program.pinned.clone() };
                self.occupancy.write(program, &mut so_far);
                so_far.verify(cx.machine, program)?;
            }
        }
        self.occupancy.write(program, plan);
        *statistics += &self.statistics;
        Ok(())
    }
}

impl SsaScan {
    fn splits<'a>(&'a self, cx: &'a Context) -> Splits<'a> {
        Splits { cx, loops: &self.loops, fixed: &self.fixed, occupancy: &self.occupancy }
    }

    /// Makes all of `value` from `from` on one unhandled interval. With `None` it stays spilled.
    fn enqueue(&mut self, cx: &Context, value: ValueId, from: Option<Pos>) {
        let start = from.and_then(|from| {
            Range::after(cx.program.ranges(value), from).first().map(|range| range.start.max(from))
        });
        self.starts[value.index()] = start.unwrap_or(Pos::MAX);
        if let Some(start) = start {
            self.statistics[Counter::Intervals] += 1;
            self.unhandled.push(start.0, value.0);
        }
    }

    /// The registers of copies and fixed operands near the start, and the value's own last one.
    fn hints(&self, cx: &Context, current: &Interval) -> Hints {
        const NEAR: usize = 6;
        let refs = self.splits(cx).refs_from(current.value, current.start);
        let locate = |other: ValueId, _| self.registers[other.index()];
        let mut hints = gather_hints(cx, current.value, &refs[..refs.len().min(NEAR)], locate);
        if let Some(previous) = self.registers[current.value.index()].filter(|_| cx.options.hints) {
            hints.insert(0, (previous, 0.0));
        }
        hints
    }

    fn try_allocate_free(&mut self, cx: &Context, current: &Interval) -> bool {
        let hints = self.hints(cx, current);
        let order = cx.machine.order(cx.program.values[current.value].class);
        let mut best = (current.start, RegId(0));
        for register in hints.iter().map(|hint| hint.0).chain(order.iter().copied()) {
            let mut free_until = self.occupancy.free_until(cx, register, current);
            if free_until > best.0 {
                free_until = free_until.min(self.blocked_from(register, current));
            }
            if free_until > best.0 {
                best = (free_until, register);
                if free_until >= current.end {
                    break;
                }
            }
        }
        let (free_until, register) = best;
        if !self.splits(cx).is_worth_holding(current, register, free_until) {
            return false;
        }
        count_hint(&mut self.statistics, &hints, register);
        self.assign(cx, current, register, free_until);
        true
    }

    /// Where a fixed interval of `register` first meets `current`.
    fn blocked_from(&self, register: RegId, current: &Interval) -> Pos {
        self.fixed.first_in(register, current.ranges, current.start).unwrap_or(Pos::MAX)
    }

    fn allocate_blocked(&mut self, cx: &Context, current: &Interval) {
        let splits = self.splits(cx);
        let mut best = (splits.distance_to_need(current), None);
        for &register in cx.machine.order(cx.program.values[current.value].class) {
            let block_pos = self.blocked_from(register, current);
            if splits.is_worth_holding(current, register, block_pos) {
                let rivals = self.occupancy.rivals(cx, register, current, block_pos);
                let distances = rivals.map(|(value, _)| splits.distance(value, current.start));
                let next_use = distances.fold(f64::INFINITY, f64::min);
                if next_use > best.0 {
                    best = (next_use, Some((register, block_pos)));
                }
            }
        }
        let Some((register, block_pos)) = best.1 else {
            tracing::trace!(value = ?current.value, at = ?current.start, "spill");
            let resume = splits.reload_position(current.value, current.start);
            self.statistics[Counter::Splits] += u64::from(resume.is_some());
            return self.enqueue(cx, current.value, resume);
        };
        loop {
            let rival = self.occupancy.rivals(cx, register, current, block_pos).next();
            let Some((value, resumes)) = rival else { break };
            self.evict(cx, value, resumes, current.start);
        }
        let free_until = self.occupancy.free_until(cx, register, current);
        self.assign(cx, current, register, block_pos.min(free_until));
    }

    /// Splits an active interval before `position` and spills it until its next use; or splits an
    /// inactive one at the end of its hole, where it `resumes`.
    fn evict(&mut self, cx: &Context, value: ValueId, resumes: Pos, position: Pos) {
        tracing::trace!(?value, at = ?position, "evict");
        self.statistics[Counter::Evictions] += 1;
        self.statistics[Counter::Splits] += 1;
        let is_active = resumes <= position;
        let end = if is_active { self.splits(cx).spill_position(value, position) } else { resumes };
        self.occupancy.cut_short(cx, value, end);
        let rest =
            if is_active { self.splits(cx).reload_position(value, position) } else { Some(end) };
        self.enqueue(cx, value, rest);
    }

    /// Gives `register` to `current`, and splits it if the register is taken from `free_until` on.
    fn assign(&mut self, cx: &Context, current: &Interval, register: RegId, free_until: Pos) {
        let name = &cx.machine.target.registers[register].name;
        tracing::trace!(value = ?current.value, at = ?current.start, register = name, ?free_until, "assign");
        let mut end = current.end;
        if free_until < end {
            let hoisted = self.splits(cx).split_position(current, register, free_until).floor();
            end = if hoisted > current.start { hoisted } else { free_until.floor() };
            self.statistics[Counter::Splits] += 1;
            if end > current.start {
                self.enqueue(cx, current.value, Some(end));
            } else {
                end = free_until;
                let resume = self.splits(cx).reload_position(current.value, current.start);
                self.enqueue(cx, current.value, resume);
            }
        }
        self.registers[current.value.index()] = Some(register);
        self.occupancy.add(cx, current, register, end);
    }
}
