//! Decides who is in a register at each over-full point, in one forward pass after Braun and Hack.
//!
//! The value that leaves is the one that is worth least: its chance of being used, less its *debt*,
//! plus its store. The debt is the share of paths on which it is not in a register yet, so a join
//! keeps every value that some predecessor has, and leaves the choice to the next over-full point.
//! Sets of values are sets of lanes. A dead value keeps its bit until it is in the way.

use super::candidates::Touch;
use super::lanes::{Lanes, each};
use super::worth::{Survey, Worth, fading};
use crate::analysis::{Pos, RefKind, reset};
use regcert_spec::Span;

/// A join keeps a value whose debt is below its chance times `PATIENCE`, plus `SLACK`.
const PATIENCE: f32 = 2.0;
const SLACK: f32 = 0.05;

/// How much of a store, and of a debt, is charged to one eviction. Others may share them.
const STORE_SHARE: f32 = 0.25;
const DEBT_SHARE: f32 = 0.5;

/// A chance too small to bring a value into a loop for.
const NEGLIGIBLE: f32 = 0.004;

/// Where the lanes' values are at one point.
#[derive(Clone, Copy, Default)]
struct Sets {
    /// In a register, on some path at least.
    held: Lanes,
    /// Held, with a debt.
    owing: Lanes,
    /// Not stored, on some path at least.
    dirty: Lanes,
}

/// What the sweep knows of a lane and its candidate.
#[derive(Clone, Copy, Default)]
struct Lane {
    candidate: u32,
    size: i32,
    reload: f32,
    store: f32,
    /// The frequency of the stores that spilling it would still add.
    unstored: f32,
    /// If it is owing.
    debt: f32,
    /// If this block has touched it: the last touch, its end, and the cost of leaving before that.
    touch: u32,
    until: Pos,
    need: f32,
}

#[derive(Default)]
pub(super) struct Sweep {
    /// The result, by lane: the over-full points from which it is in a register, and out of it.
    pub changes: Vec<Vec<u32>>,
    /// The result: the candidates that have a lane and are out of a register at some such point.
    pub spilled: Vec<u32>,
    lanes: Vec<Lane>,
    /// By over-full point: the lanes whose liveness differs from that at the point before.
    toggles: Vec<Lanes>,
    /// The next candidate to take up its lane.
    next: usize,
    sets: Sets,
    /// By the block at hand.
    touched: Lanes,
    /// Those whose candidates take several seats, are wide, and are spilled.
    large: Lanes,
    wide: Lanes,
    lost: Lanes,
    /// By rank: the sets after the block, and in `debts`, the lanes that owe.
    exits: Vec<(Sets, Span)>,
    debts: Vec<(u8, f32)>,
    /// The lanes that could be evicted, each below its cost.
    costs: Vec<u64>,
}

impl Sweep {
    /// Fits the candidates into `room`, which the other values leave, and takes their seats off it.
    pub fn run(&mut self, survey: &Survey, worth: &Worth, room: &mut [i32]) {
        let Survey { graph, pressure, candidates, .. } = *survey;
        self.start(survey);
        let (mut live, mut residents) = (0, 0);
        for (rank, node) in graph.nodes.iter().enumerate() {
            self.enter(survey, worth, rank);
            let points = pressure.within(node.range);
            for point in points.clone() {
                self.touch_all(survey, candidates.between(rank, point, point));
                self.take_lanes(survey, pressure.points[point].pos);
                live ^= self.toggles[point];
                self.sets.held &= live;
                room[point] -= self.load();
                if room[point] < 0 || pressure.points[point].halves {
                    self.limit(survey, worth, (rank, point), &mut room[point]);
                }
                let changed = std::mem::replace(&mut residents, self.sets.held) ^ self.sets.held;
                each(changed).for_each(|lane| self.changes[lane].push(point as u32));
                self.lost |= live & !self.sets.held;
            }
            self.touch_all(survey, candidates.between(rank, points.end, points.end));
            self.sets.owing &= self.sets.held;
            let debts = each(self.sets.owing).map(|lane| (lane as u8, self.lanes[lane].debt));
            self.exits.push((self.sets, Span::append(&mut self.debts, debts)));
        }
        each(residents).for_each(|lane| self.changes[lane].push(pressure.points.len() as u32));
        self.spilled.extend(each(self.lost).map(|lane| self.lanes[lane].candidate));
    }

    fn start(&mut self, survey: &Survey) {
        let Survey { cx, pressure, candidates, .. } = *survey;
        reset(&mut self.toggles, pressure.points.len() + 1, 0);
        for candidate in &candidates.all {
            let Some(lane) = candidate.lane else { continue };
            for &range in cx.program.ranges(candidate.value) {
                self.toggles[pressure.before(range.start)] ^= 1 << lane;
                self.toggles[pressure.before(range.end)] ^= 1 << lane;
            }
        }
        self.lanes.resize(candidates.lanes, Lane::default());
        self.changes.resize_with(self.changes.len().max(candidates.lanes), Vec::new);
        self.changes[..candidates.lanes].iter_mut().for_each(Vec::clear);
        self.spilled.clear();
        self.exits.clear();
        self.debts.clear();
        (self.next, self.large, self.wide, self.lost) = (0, 0, 0, 0);
    }

    /// Gives the lanes to the candidates whose lives have begun by `pos`.
    #[inline]
    fn take_lanes(&mut self, survey: &Survey, pos: Pos) {
        while let Some(candidate) = survey.candidates.all.get(self.next).filter(|c| c.start <= pos)
        {
            self.next += 1;
            let Some(index) = candidate.lane else { continue };
            let (lane, bit) = (&mut self.lanes[usize::from(index)], 1 << index);
            self.spilled.extend((self.lost & bit != 0).then_some(lane.candidate));
            (lane.candidate, lane.size) = (self.next as u32 - 1, candidate.demand.size.into());
            (lane.reload, lane.store) = (candidate.reload, candidate.store * STORE_SHARE);
            lane.unstored = candidate.writes;
            self.lost &= !bit;
            self.large = self.large & !bit | if lane.size > 1 { bit } else { 0 };
            self.wide = self.wide & !bit | if candidate.demand.is_wide { bit } else { 0 };
        }
    }

    /// The seats that the residents take.
    #[inline]
    fn load(&self) -> i32 {
        let more = each(self.sets.held & self.large).map(|lane| self.lanes[lane].size - 1);
        self.sets.held.count_ones() as i32 + more.sum::<i32>()
    }

    /// Chooses the residents on entry to the block of `rank`.
    #[inline]
    fn enter(&mut self, survey: &Survey, worth: &Worth, rank: usize) {
        let (links, chance) = (survey.graph.incoming(rank), worth.on_entry(rank));
        let earlier =
            links.iter().filter_map(|link| Some((link, self.exits.get(link.from as usize)?)));
        let (mut some, mut all, mut dirty) = (0, Lanes::MAX, 0);
        for (_, (exit, _)) in earlier.clone() {
            (some, all, dirty) =
                (some | exit.held, all & exit.held & !exit.owing, dirty | exit.dirty);
        }
        // The edges that lead back are trusted to bring what the block chooses.
        if survey.graph.nodes[rank].cyclic > 0.0 {
            let used = (0..survey.candidates.lanes).filter(|&lane| chance(lane) > NEGLIGIBLE);
            (some, dirty) = (used.fold(some, |set, lane| set | 1 << lane), Lanes::MAX);
        }
        let doubtful = some & !all;
        (self.sets, self.touched) = (Sets { held: some, owing: doubtful, dirty }, 0);
        if doubtful == 0 {
            return;
        }
        each(doubtful).for_each(|lane| self.lanes[lane].debt = 0.0);
        for (link, (exit, debts)) in earlier {
            each(doubtful & !exit.held).for_each(|lane| self.lanes[lane].debt += link.arrivals);
            for &(lane, debt) in &self.debts[debts.range()] {
                self.lanes[usize::from(lane)].debt += debt * link.arrivals;
            }
        }
        for lane in each(doubtful) {
            if self.lanes[lane].debt >= (chance(lane) * PATIENCE + SLACK).min(0.99) {
                self.sets.held &= !(1 << lane);
            }
        }
    }

    #[inline]
    fn touch_all(&mut self, survey: &Survey, touches: &[u32]) {
        for &index in touches {
            let touch = &survey.candidates.touches[index as usize];
            if touch.kind != RefKind::Argument {
                self.touch(touch, index);
            }
        }
    }

    #[inline]
    fn touch(&mut self, touch: &Touch, index: u32) {
        let (lane, bit) = (&mut self.lanes[usize::from(touch.lane)], 1 << touch.lane);
        lane.need = match touch.is_optional {
            false => f32::INFINITY,
            true if !touch.reads() || self.sets.held & bit == 0 => 0.0,
            true if self.sets.owing & bit == 0 => 1.0,
            true => 1.0 - lane.debt,
        };
        (lane.touch, lane.until) = (index, touch.range.end);
        if touch.writes() {
            self.sets.dirty |= bit;
            lane.unstored = lane.unstored.max(touch.frequency);
        } else if self.sets.held & bit == 0 {
            self.sets.dirty &= !bit;
        }
        self.sets.held |= bit;
        self.sets.owing &= !bit;
        self.touched |= bit;
    }

    /// Evicts residents until `room` is not negative at an over-full point of a block.
    fn limit(&mut self, survey: &Survey, worth: &Worth, at: (usize, usize), room: &mut i32) {
        let (node, point) = (&survey.graph.nodes[at.0], &survey.pressure.points[at.1]);
        let (now, on_entry) = (worth.clock[at.1], worth.on_entry(at.0));
        let growth = 1.0 / fading(now - worth.clock[survey.pressure.before(node.range.start)]);
        let (rarity, halved) = (1.0 / node.frequency, if point.halves { self.wide } else { 0 });
        self.costs.clear();
        for index in each(self.sets.held) {
            let (lane, bit) = (&self.lanes[index], 1 << index);
            let worth = if self.touched & bit == 0 {
                let debt = if self.sets.owing & bit == 0 { 0.0 } else { lane.debt };
                (on_entry(index) * growth).min(1.0) - debt * DEBT_SHARE
            } else {
                let need = if point.pos < lane.until { lane.need } else { 0.0 };
                need + worth.after[lane.touch as usize].at(now)
            };
            let stores = if self.sets.dirty & bit == 0 { 0.0 } else { lane.unstored * rarity };
            if worth.is_finite() {
                let cost = worth * lane.reload + stores.min(1.0) * lane.store;
                let key = if halved & bit == 0 { ordered(cost) } else { 0 };
                self.costs.push(u64::from(key) << 32 | index as u64);
            }
        }
        while *room < 0 || self.sets.held & halved != 0 {
            let Some((at, &least)) = self.costs.iter().enumerate().min_by_key(|cost| *cost.1)
            else {
                return;
            };
            if *room >= 0 && least >> 32 != 0 {
                return;
            }
            let index = self.costs.swap_remove(at) as u32 as usize;
            let lane = &mut self.lanes[index];
            if self.sets.dirty >> index & 1 == 1 {
                lane.unstored = (lane.unstored - node.frequency).max(0.0);
            }
            self.sets.held &= !(1 << index);
            *room += lane.size;
        }
    }
}

/// An integer above zero that orders as `number` does.
#[inline]
fn ordered(number: f32) -> u32 {
    let bits = number.to_bits();
    bits ^ ((bits.cast_signed() >> 31).cast_unsigned() | 1 << 31)
}
