//! The active and inactive intervals, kept by register unit.
//!
//! Each unit lists the next range of each of its intervals, the soonest last. That one is active
//! if it has begun, and the rest are inactive. A list is brought up to date only when it is asked,
//! so the cost of a step does not grow with the number of inactive intervals.

use crate::analysis::{Pos, Program, Range, ValueId, reset};
use crate::machine::Unit;
use crate::{Context, Plan};
use regcert_spec::RegId;

/// How many inactive intervals of a unit, and how many ranges of each, are compared with the
/// current interval. The next is taken to meet it, which at worst costs a needless split.
const HORIZON: usize = 8;

/// All of a value from some point on.
pub(super) struct Interval<'a> {
    pub value: ValueId,
    pub start: Pos,
    pub end: Pos,
    /// The first may begin before `start`.
    pub ranges: &'a [Range],
}

impl<'a> Interval<'a> {
    /// `value` must be live at `start`.
    pub fn rest_of(program: &'a Program, value: ValueId, start: Pos) -> Self {
        let ranges = Range::after(program.ranges(value), start);
        Self { value, start, end: ranges[ranges.len() - 1].end, ranges }
    }
}

/// An interval that has a register: the ranges of a value, within `span`.
#[derive(Clone, Copy)]
struct Placed {
    value: ValueId,
    register: RegId,
    span: Range,
    /// The value's interval before this one.
    previous: u32,
}

#[derive(Clone, Copy)]
struct Next {
    range: Range,
    /// In `Occupancy::placed`.
    interval: u32,
}

#[derive(Default)]
pub(super) struct Occupancy {
    /// Active, inactive and handled.
    placed: Vec<Placed>,
    /// By value: its latest interval in `placed`.
    latest: Vec<u32>,
    /// By unit.
    lists: Vec<Vec<Next>>,
}

impl Placed {
    /// Its ranges that end after `pos`.
    fn ranges(self, program: &Program, pos: Pos) -> impl Iterator<Item = Range> {
        let ranges = Range::after(program.ranges(self.value), pos.max(self.span.start)).iter();
        let clip =
            move |r: &Range| Range::new(r.start.max(self.span.start), r.end.min(self.span.end));
        ranges.map(clip).take_while(move |range| range.start.max(pos) < range.end)
    }
}

impl Occupancy {
    pub fn reset(&mut self, cx: &Context) {
        self.placed.clear();
        reset(&mut self.latest, cx.program.values.len(), u32::MAX);
        self.lists.iter_mut().for_each(Vec::clear);
        self.lists.resize_with(self.lists.len().max(cx.machine.unit_count()), Vec::new);
    }

    fn insert(&mut self, unit: Unit, next: Next) {
        let list = &mut self.lists[unit.index()];
        list.insert(list.partition_point(|other| other.range.start > next.range.start), next);
    }

    /// Moves the intervals of `unit` past the ranges that end by `position`.
    #[inline]
    fn advance(&mut self, program: &Program, unit: Unit, position: Pos) {
        while let Some(ended) = self.lists[unit.index()].pop_if(|next| next.range.end <= position) {
            let placed = self.placed[ended.interval as usize];
            if placed.span.end > position
                && let Some(range) = placed.ranges(program, position).next()
            {
                self.insert(unit, Next { range, ..ended });
            }
        }
    }

    /// Gives `register` to the part of `current` before `end`.
    pub fn add(&mut self, cx: &Context, current: &Interval, register: RegId, end: Pos) {
        let interval = self.placed.len() as u32;
        self.placed.push(Placed {
            value: current.value,
            register,
            span: Range::new(current.start, end),
            previous: self.latest[current.value.index()],
        });
        self.latest[current.value.index()] = interval;
        let range = Range::new(current.start, current.ranges[0].end.min(end));
        cx.machine
            .units(register)
            .iter()
            .for_each(|&unit| self.insert(unit, Next { range, interval }));
    }

    /// Whether one of the last few intervals of `value` has it in a register at `pos`.
    pub fn holds(&self, cx: &Context, value: ValueId, pos: Pos) -> bool {
        let latest = self.placed.get(self.latest[value.index()] as usize);
        let all = std::iter::successors(latest, |later| self.placed.get(later.previous as usize));
        all.take(4 * HORIZON)
            .find(|placed| placed.span.start <= pos)
            .is_some_and(|placed| pos < placed.span.end)
            && cx.program.is_live(value, pos)
    }

    /// Ends the latest interval of `value` at `end`, which is before the next range it has listed.
    pub fn cut_short(&mut self, cx: &Context, value: ValueId, end: Pos) {
        let interval = self.latest[value.index()];
        let placed = &mut self.placed[interval as usize];
        placed.span.end = placed.span.end.min(end);
        for unit in cx.machine.units(placed.register) {
            let list = &mut self.lists[unit.index()];
            if let Some(index) = list.iter().rposition(|next| next.interval == interval) {
                list.remove(index);
            }
        }
    }

    /// Where the interval of `next` first meets `current`.
    fn meeting(&self, program: &Program, next: &Next, current: &Interval) -> Option<Pos> {
        let mut own = current.ranges;
        let others = self.placed[next.interval as usize].ranges(program, current.start);
        for (count, range) in others.enumerate() {
            own = Range::skip(own, range.start.max(current.start));
            let start = own.first()?.start.max(range.start).max(current.start);
            if start < range.end || count == HORIZON {
                return Some(start);
            }
        }
        None
    }

    /// Where an interval on an alias of `register` first meets `current`, or [`Pos::MAX`].
    #[inline]
    pub fn free_until(&mut self, cx: &Context, register: RegId, current: &Interval) -> Pos {
        let mut until = Pos::MAX;
        let units = cx.machine.units(register);
        units.iter().for_each(|&unit| self.advance(cx.program, unit, current.start));
        for unit in units {
            for (count, next) in self.lists[unit.index()].iter().rev().enumerate() {
                if next.range.start <= current.start {
                    return current.start;
                } else if next.range.start >= until.min(current.end) {
                    break;
                } else if count == HORIZON {
                    until = next.range.start;
                } else if let Some(meeting) = self.meeting(cx.program, next, current) {
                    until = until.min(meeting);
                }
            }
        }
        until
    }

    /// The values whose intervals on aliases of `register` meet `current` before `limit`, each
    /// with the start of its next range. [`Self::free_until`] must have been asked first.
    pub fn rivals<'a>(
        &'a self,
        cx: &'a Context,
        register: RegId,
        current: &'a Interval,
        limit: Pos,
    ) -> impl Iterator<Item = (ValueId, Pos)> {
        let lists = cx.machine.units(register).iter().map(|unit| &self.lists[unit.index()]);
        let soon = move |next: &&Next| next.range.start < limit.min(current.end);
        lists
            .flat_map(move |list| list.iter().rev().take(HORIZON).take_while(soon))
            .filter(move |next| {
                next.range.start <= current.start
                    || self.meeting(cx.program, next, current).is_some_and(|at| at < limit)
            })
            .map(|next| (self.placed[next.interval as usize].value, next.range.start))
    }

    /// Adds the ranges of every interval to `plan`.
    pub fn write(&self, program: &Program, plan: &mut Plan) {
        for placed in &self.placed {
            placed
                .ranges(program, Pos(0))
                .for_each(|range| plan.stay(placed.value, placed.register, range));
        }
    }
}
