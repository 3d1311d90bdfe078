//! The over-full points of one file, and the room that is left at each.

use crate::Context;
use crate::analysis::{Pos, Range, RefKind, ValueId, reset};
use crate::flow::files::{Demand, File, Files, HALVED, Seats};

/// How often calls must need a callee-saved register, per call of the function, for it to be used.
/// By the cost function it would be 1. But LLVM saves such registers only on the paths that write
/// them, and its estimates tell little more than which calls are rare.
const BREAK_EVEN: f32 = 0.1;

/// What a recomputation after a call costs, as a share of a store and a reload.
const RECOMPUTED_SHARE: f32 = 0.1;

/// A point at which more values are live than fit.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub pos: Pos,
    /// Whether it destroys all wide values.
    pub halves: bool,
    /// Whether it is a call that destroys much of the file.
    pub is_call: bool,
    /// How many seats the live values take.
    pub load: u32,
    /// How many seats they may take.
    pub capacity: u32,
}

#[derive(Default)]
pub(super) struct Pressure {
    /// In order.
    pub points: Vec<Point>,
    /// Beside `points`: the seats that no value has.
    pub room: Vec<i32>,
    /// By position, and one more: how many of `points` are before it.
    before: Vec<u32>,
    /// By position: how many seats the live values take.
    loads: Vec<i32>,
    /// In order: where the load of the values that can be recomputed changes, and by how much.
    constants: Vec<(Pos, i32)>,
    /// By over-full point: how a change of room differs from that at the last one.
    steps: Vec<i32>,
}

impl Pressure {
    /// Finds the over-full points of `file`, which `values` are in. All of those have their seats,
    /// so there is less than no room. Returns how many callee-saved seats are worth saving.
    pub fn compute(&mut self, cx: &Context, files: &Files, file: usize, values: &[ValueId]) -> u32 {
        let own = &files.all()[file];
        let (has_wide, peak) = self.add_up(cx, files, own, values);
        let opened = self.worth_opening(cx, own, peak);
        let (size, saved) = (own.counted.count_ones(), own.counted & own.callee_saved);
        self.points.clear();
        self.before.resize(own.reserved.len() + 1, 0);
        let (loads, reserved) = (self.loads.as_chunks::<4>().0, own.reserved.as_chunks::<4>().0);
        let insts = loads.iter().zip(reserved).zip(self.before.as_chunks_mut::<4>().0);
        for (inst, ((loads, reserved), before)) in insts.enumerate() {
            *before = [self.points.len() as u32; 4];
            // What fits at the early point fits at the gap, and where nothing is clobbered.
            if reserved[2] == 0 && loads[1].max(loads[3]) as u32 <= size {
                continue;
            }
            for step in 1..4 {
                before[step] = self.points.len() as u32;
                let (load, reserved) = (loads[step] as u32, reserved[step]);
                if load == 0 || reserved == 0 && (load <= size || step == 2) {
                    continue;
                }
                let pos = Pos(Pos::gap(inst).0 + step as u32);
                let (free, is_call) =
                    (own.counted & !reserved, step == 2 && own.calls(Range::point(pos)) > 0.0);
                let closed =
                    if is_call { (free & saved).count_ones().saturating_sub(opened) } else { 0 };
                let capacity = if reserved == 0 { size } else { free.count_ones() - closed };
                let halves = has_wide && reserved & HALVED != 0;
                if load > capacity || halves {
                    self.points.push(Point { pos, halves, is_call, load, capacity });
                }
            }
        }
        self.before[own.reserved.len()] = self.points.len() as u32;
        self.room.clear();
        self.room.extend(self.points.iter().map(|point| point.capacity as i32 - point.load as i32));
        opened
    }

    /// Fills `loads`, and returns whether any of `values` is wide, and the greatest load.
    fn add_up(
        &mut self,
        cx: &Context,
        files: &Files,
        own: &File,
        values: &[ValueId],
    ) -> (bool, i32) {
        reset(&mut self.loads, own.reserved.len() + 1, 0);
        self.constants.clear();
        let mut has_wide = false;
        for &value in values {
            let demand = files.demand(cx, value);
            let mut add = |range: Range| {
                self.loads[range.start.0 as usize] += i32::from(demand.size);
                self.loads[range.end.0 as usize] -= i32::from(demand.size);
            };
            cx.program.ranges(value).iter().for_each(|&range| add(range));
            copy_for_tie(cx, value).into_iter().for_each(add);
            if cx.program.values[value].recipe.is_some() {
                let ends =
                    cx.program.ranges(value).iter().flat_map(|r| [(r.start, 1), (r.end, -1)]);
                self.constants.extend(ends.map(|(pos, step)| (pos, step * i32::from(demand.size))));
            }
            has_wide |= demand.is_wide;
        }
        self.constants.sort_unstable();
        let (mut load, mut peak) = (0, 0);
        for inst in self.loads.as_chunks_mut::<4>().0 {
            for step in inst.iter_mut() {
                load += *step;
                *step = load;
            }
            peak = peak.max(inst[1]).max(inst[3]);
        }
        (has_wide, peak)
    }

    /// How many callee-saved seats to use. One more is worth its save and restore if some point
    /// needs it, or if the calls that need it would cost as much in spills.
    fn worth_opening(&self, cx: &Context, own: &File, peak: i32) -> u32 {
        let saved = (own.counted & own.callee_saved).count_ones() as i32;
        let unsaved = own.counted & !own.callee_saved;
        let peak = peak - unsaved.count_ones() as i32;
        if peak >= saved {
            return saved as u32;
        }
        // By the number of seats needed: how the gain differs from that of one seat more.
        let mut gains = [0.0; Seats::BITS as usize];
        let (mut steps, mut constants) = (self.constants.iter().peekable(), 0);
        for pos in own.calls.iter().map(|&inst| Pos::clobber(inst as usize)) {
            let frequency = own.calls(Range::point(pos)) as f32;
            if frequency > 0.0 {
                while let Some((_, step)) = steps.next_if(|step| step.0 <= pos) {
                    constants += step;
                }
                let spared = (unsaved & !own.reserved[pos.0 as usize]).count_ones() as i32;
                let needed = self.loads[pos.0 as usize] - spared;
                gains[needed.clamp(0, saved) as usize] += frequency * RECOMPUTED_SHARE;
                gains[(needed - constants).clamp(0, saved) as usize] +=
                    frequency * (1.0 - RECOMPUTED_SHARE);
            }
        }
        let (price, mut gain) = (cx.function.blocks[0].frequency as f32 * BREAK_EVEN, 0.0);
        let opened = (0..=saved).rev().find(|&seats| {
            gain += gains[seats as usize];
            gain > price
        });
        opened.unwrap_or(0).max(peak) as u32
    }

    /// How many over-full points are before `pos`.
    #[inline]
    pub fn before(&self, pos: Pos) -> usize {
        self.before[pos.0 as usize] as usize
    }

    /// Which over-full points are in `range`. It may end before it starts.
    #[inline]
    pub fn within(&self, range: Range) -> std::ops::Range<usize> {
        let start = self.before(range.start);
        start..self.before(range.end).max(start)
    }

    /// Whether some point of `range` has no room for a value.
    #[inline(always)]
    pub fn blocks(&self, range: Range, demand: Demand) -> bool {
        let within = self.before(range.start)..self.before(range.end);
        if within.is_empty() {
            return false;
        }
        self.room[within.clone()].iter().any(|&room| room < demand.size.into())
            || demand.is_wide && self.points[within].iter().any(|point| point.halves)
    }

    /// Adds `seats` to the room throughout `range`.
    #[inline]
    pub fn add_room(&mut self, range: Range, seats: i32) {
        let within = self.within(range);
        self.room[within].iter_mut().for_each(|room| *room += seats);
    }

    /// Adds `seats` to the room at those points of `hull` that lie between the first and the second
    /// of `changes`, the third and the fourth, and so on.
    #[inline]
    pub fn give_back(&mut self, hull: Range, changes: &[u32], seats: i32) {
        let (within, runs) = (self.within(hull), changes.as_chunks().0);
        let runs = &runs[runs.partition_point(|&[_, end]| end as usize <= within.start)..];
        for &[start, end] in runs.iter().take_while(|run| (run[0] as usize) < within.end) {
            let run = within.start.max(start as usize)..within.end.min(end as usize);
            self.room[run].iter_mut().for_each(|room| *room += seats);
        }
    }

    /// Like [`Self::add_room`], in time that does not depend on the length of the ranges.
    pub fn add_room_in_bulk(&mut self, changes: impl Iterator<Item = (Range, i32)>) {
        reset(&mut self.steps, self.points.len() + 1, 0);
        changes.for_each(|(range, seats)| {
            self.steps[self.before[range.start.0 as usize] as usize] += seats;
            self.steps[self.before[range.end.0 as usize] as usize] -= seats;
        });
        let mut seats = 0;
        for (room, step) in self.room.iter_mut().zip(&self.steps) {
            seats += step;
            *room += seats;
        }
    }
}

/// Where `value` takes a register before its def, because that is tied to an input that lives on.
/// Unless another input dies there, the def point is no less full.
#[inline]
fn copy_for_tie(cx: &Context, value: ValueId) -> Option<Range> {
    let def = cx.program.refs(value).first().filter(|first| first.kind == RefKind::Def)?;
    let tied = cx.program.access(def).tied?;
    let accesses = cx.program.accesses(def.pos.inst());
    let another_dies = || accesses.iter().any(|other| other.last && !other.role.is_def());
    (!accesses[usize::from(tied)].last && another_dies())
        .then(|| Range::point(Pos::early(def.pos.inst())))
}
