//! The unhandled, active, inactive and handled intervals, and the record that lets a scan go back.

use crate::Context;
use crate::analysis::{Pos, Range, reset};
use crate::intervals::{IntervalId, Intervals, Queue, Unions};
use regcert_spec::RegId;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Set {
    /// Unhandled, handled or spilled.
    Neither,
    Active,
    /// Until this point.
    Inactive(Pos),
}

#[derive(Default)]
pub(super) struct Sets {
    unhandled: Queue,
    /// With the end of the range that each is in.
    active: Vec<(Pos, IntervalId)>,
    /// With the end of the hole that each is in. An entry counts only if `sets` agrees.
    inactive: BinaryHeap<Reverse<(Pos, IntervalId)>>,
    /// By interval.
    sets: Vec<Set>,
    /// By unit: how many active intervals have it, and how many inactive ones.
    users: Vec<[u32; 2]>,
    /// Each interval that changed its set, and where the scan was. The handled ones are here.
    history: Vec<(Pos, IntervalId)>,
    undone: Vec<IntervalId>,
}

impl Sets {
    pub fn reset(&mut self, cx: &Context) {
        self.unhandled.clear();
        self.active.clear();
        self.inactive.clear();
        self.sets.clear();
        self.history.clear();
        reset(&mut self.users, cx.machine.unit_count(), [0; 2]);
    }

    pub fn add_unhandled(&mut self, id: IntervalId, start: Pos) {
        self.unhandled.push(start.0, id.0);
    }

    /// The unhandled interval that starts first, and its start.
    pub fn next_unhandled(&mut self) -> Option<(Pos, IntervalId)> {
        self.unhandled.pop().map(|(start, id)| (Pos(start), IntervalId(id)))
    }

    /// Whether an active interval has an alias of `register`.
    #[inline]
    pub fn is_active(&self, cx: &Context, register: RegId) -> bool {
        cx.machine.units(register).iter().any(|unit| self.users[unit.index()][0] > 0)
    }

    /// How many inactive intervals use `register`.
    #[inline]
    pub fn inactive_on(&self, cx: &Context, register: RegId) -> u32 {
        self.users[cx.machine.units(register)[0].index()][1]
    }

    /// Moves the scan on to `position`.
    pub fn advance(&mut self, cx: &Context, intervals: &Intervals, position: Pos) {
        for index in (0..self.active.len()).rev() {
            let (end, id) = self.active[index];
            if end <= position {
                self.classify(cx, intervals, id, position);
            }
        }
        while let Some(&Reverse((resumes, id))) = self.inactive.peek()
            && resumes <= position
        {
            self.inactive.pop();
            if self.sets[id.index()] == Set::Inactive(resumes) {
                self.classify(cx, intervals, id, position);
            }
        }
    }

    /// Puts `id`, which has a register, in the set where it belongs at `position`.
    pub fn classify(&mut self, cx: &Context, intervals: &Intervals, id: IntervalId, position: Pos) {
        self.remove(cx, intervals, id);
        self.history.push((position, id));
        self.sets[id.index()] =
            match Range::after(intervals[id].ranges(cx.program), position).first() {
                None => return,
                Some(range) if range.start <= position => {
                    self.active.push((range.end, id));
                    Set::Active
                }
                Some(range) => {
                    self.inactive.push(Reverse((range.start, id)));
                    Set::Inactive(range.start)
                }
            };
        self.count(cx, intervals, id, 1);
    }

    /// Takes `id` out of the active or inactive set. It must still have its register.
    pub fn remove(&mut self, cx: &Context, intervals: &Intervals, id: IntervalId) {
        self.sets.resize(intervals.count(), Set::Neither);
        self.count(cx, intervals, id, -1);
        if std::mem::replace(&mut self.sets[id.index()], Set::Neither) == Set::Active
            && let Some(index) = self.active.iter().position(|entry| entry.1 == id)
        {
            self.active.swap_remove(index);
        }
    }

    fn count(&mut self, cx: &Context, intervals: &Intervals, id: IntervalId, change: i32) {
        let set = self.sets[id.index()];
        let Some(register) = intervals[id].register.filter(|_| set != Set::Neither) else { return };
        for unit in cx.machine.units(register) {
            let users = &mut self.users[unit.index()][usize::from(set != Set::Active)];
            *users = users.wrapping_add_signed(change);
        }
    }

    /// How many changes [`Self::roll_back`] would undo.
    pub fn steps_since(&self, position: Pos) -> usize {
        self.history.len() - self.history.partition_point(|step| step.0 < position)
    }

    /// Returns the scan to `position`. Intervals that start there or later are unhandled again.
    pub fn roll_back(
        &mut self,
        cx: &Context,
        intervals: &mut Intervals,
        unions: &mut Unions,
        position: Pos,
    ) {
        let first = self.history.len() - self.steps_since(position);
        self.undone.extend(self.history.drain(first..).map(|step| step.1));
        self.undone.sort_unstable();
        self.undone.dedup();
        while let Some(id) = self.undone.pop() {
            let start = intervals[id].start(cx.program);
            if intervals[id].register.is_none() {
                continue;
            }
            if start < position {
                self.classify(cx, intervals, id, position);
            } else {
                self.remove(cx, intervals, id);
                unions.unassign(cx, intervals, id);
                self.add_unhandled(id, start);
            }
        }
    }
}
