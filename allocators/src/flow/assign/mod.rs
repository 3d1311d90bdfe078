//! From which values are in registers when, to which registers they are in.
//!
//! Webs take registers one at a time: those of narrow classes first, then those that cross calls,
//! those that want a given register, the long ones, and the rest in order.
//! Each takes the free register that saves the most moves, less the cost of saving
//! a callee-saved one. A web for which no register is free throughout is split by moves.

mod board;
mod repair;
mod sets;
mod split;
mod webs;

use super::Residency;
use super::files::{Choice, Choices, Seats, points};
use crate::analysis::{Range, reset};
use crate::{Context, Counter, Plan, Statistics};
use board::Board;
use regcert_spec::Span;
use sets::Sets;
use split::Splitter;
use webs::{NONE, Webs, position};

/// How far a web trusts that its partners will take their group's favourite register.
const TRUST: f32 = 0.9;

/// Chooses the registers. It adds no spill where the values of a [`Residency`] fit, unless narrow
/// classes or tuples prevent that. It keeps its memory between functions.
#[derive(Default)]
pub struct Assigner {
    webs: Webs,
    /// By file.
    boards: Vec<Board>,
    splitter: Splitter,
    /// The roots of the groups of webs, each below its priority.
    queue: Vec<u64>,
    group: Vec<u32>,
    /// By web: its ranges in `seated`.
    outcomes: Vec<Span>,
    seated: Vec<(Range, Choice)>,
    /// By web.
    displacements: Vec<u8>,
    /// Webs that have lost their registers.
    displaced: Vec<u32>,
}

impl Assigner {
    /// Adds to `plan` a stay for each range of `residency`.
    pub fn assign(
        &mut self,
        cx: &Context,
        residency: &Residency,
        plan: &mut Plan,
        statistics: &mut Statistics,
    ) {
        self.webs.compute(cx, residency);
        let (files, count) = (residency.files.all(), self.webs.webs.len());
        if self.boards.len() < files.len() {
            self.boards.resize_with(files.len(), Board::default);
        }
        self.boards.iter_mut().zip(files).for_each(|(board, file)| board.reset(cx, file));
        reset(&mut self.outcomes, count, Span::default());
        reset(&mut self.displacements, count, 0);
        self.seated.clear();
        self.fill_queue(cx, residency);
        for index in 0..self.queue.len() {
            let root = self.queue[index] as u32;
            if self.place_indifferent(residency, root) {
                statistics[Counter::IntervalsProcessed] += 1;
                statistics[Counter::FreeAllocations] += 1;
            } else {
                self.place_group(cx, residency, root, statistics);
            }
        }
        statistics[Counter::Intervals] += count as u64;
        for (web, outcome) in self.webs.webs.iter().zip(&self.outcomes) {
            for &(range, choice) in &self.seated[outcome.range()] {
                plan.stay(web.value, choice.register, range);
            }
        }
    }

    fn file(&self, web: u32) -> usize {
        self.webs.webs[web as usize].demand.file.map_or(0, usize::from)
    }

    fn choices<'a>(&self, residency: &'a Residency, web: u32) -> Choices<'a> {
        residency.files.choices(self.webs.webs[web as usize].demand)
    }

    fn fill_queue(&mut self, cx: &Context, residency: &Residency) {
        const LOW: u64 = (1 << 30) - 1;
        let webs = &self.webs;
        self.queue.clear();
        for root in (0..webs.webs.len() as u32).filter(|&web| webs.groups.is_root(web)) {
            let file = &residency.files.all()[self.file(root)];
            let (mut start, mut end, mut length, mut has_fixed_wish) = (u32::MAX, 0, 0, false);
            let (mut crosses_call, mut is_narrow) = (false, false);
            for web in webs.groups.members(root) {
                has_fixed_wish |= webs.webs[web as usize].has_fixed_wish;
                is_narrow |= webs.webs[web as usize].demand.is_narrow;
                for &range in webs.ranges(web) {
                    (start, end) = (start.min(range.start.0), end.max(range.end.0));
                    length += points(range).len() as u64;
                    crosses_call |= file.calls(range) > 0.0;
                }
            }
            let block = |point: u32| cx.program.insts[point as usize / 4].block;
            let (tier, rank) = match () {
                () if is_narrow => (0, 0),
                () if crosses_call => (0, LOW - length.min(LOW)),
                () if has_fixed_wish => (1, u64::from(start).min(LOW)),
                () if block(start) != block(end - 1) => (2, LOW - length.min(LOW)),
                () => (3, u64::from(start).min(LOW)),
            };
            self.queue.push(tier << 62 | rank << 32 | u64::from(root));
        }
        self.queue.sort_unstable();
    }

    /// Places `web` if it has one range and no wish, as most have, and needs nothing saved.
    #[inline]
    fn place_indifferent(&mut self, residency: &Residency, web: u32) -> bool {
        let (&[range], None) = (self.webs.ranges(web), self.webs.wishes(web).next()) else {
            return false;
        };
        let (choices, file) = (self.choices(residency, web), self.file(web));
        let board = &mut self.boards[file];
        let Some(choice) = board.first_free(choices, board.busy(range) | board.unopened) else {
            return false;
        };
        board.toggle(range, choice.seats);
        self.outcomes[web as usize] = Span::new(self.seated.len(), self.seated.len() + 1);
        self.seated.push((range, choice));
        true
    }

    fn place_group(
        &mut self,
        cx: &Context,
        residency: &Residency,
        root: u32,
        statistics: &mut Statistics,
    ) {
        self.group.clear();
        self.webs.groups.members(root).for_each(|web| self.group.push(web));
        let mut favourite = 0;
        if self.group.len() > 1 {
            let (webs, board) = (&self.webs, &self.boards[self.file(root)]);
            let members = self.group.iter();
            let busy = members.clone().fold(0, |all, &web| all | board.busy_in(webs.ranges(web)));
            let wishes = members.flat_map(|&web| webs.wishes(web)).map(|w| (w.seats, w.gain));
            let choice = board.choose(self.choices(residency, root), busy, wishes);
            favourite = choice.map_or(0, |choice| choice.seats);
        }
        for index in 0..self.group.len() {
            self.place(cx, residency, self.group[index], favourite, statistics);
            while let Some(web) = self.displaced.pop() {
                statistics[Counter::Evictions] += 1;
                self.place(cx, residency, web, 0, statistics);
            }
        }
    }

    fn place(
        &mut self,
        cx: &Context,
        residency: &Residency,
        web: u32,
        favourite: Seats,
        statistics: &mut Statistics,
    ) {
        statistics[Counter::IntervalsProcessed] += 1;
        let (file, choices) = (self.file(web), self.choices(residency, web));
        let (board, ranges) = (&self.boards[file], self.webs.ranges(web));
        let wishes = self.webs.wishes(web).map(|wish| match wish.seats {
            0 if wish.partner != NONE && wish.gain > 0.0 => (favourite, wish.gain * TRUST),
            seats => (seats, wish.gain),
        });
        let (first, mut whole) = (self.seated.len(), None);
        if let Some(choice) = board.choose(choices, board.busy_in(ranges), wishes) {
            statistics[Counter::FreeAllocations] += 1;
            if !self.split_to_keep_closed(cx, residency, web, choice)
                && !self.split_for_wishes(cx, residency, web, choice)
            {
                whole = Some(choice);
                self.seated.extend(self.webs.ranges(web).iter().map(|&range| (range, choice)));
            }
        } else {
            statistics[Counter::BlockedAllocations] += 1;
            self.split(cx, residency, web);
            statistics[Counter::Splits] += (self.seated.len() - first).saturating_sub(1) as u64;
        }
        let seated = &self.seated[first..];
        tracing::trace!(value = self.webs.webs[web as usize].value.0, parts = seated.len(), "seat");
        seated.iter().for_each(|&(range, choice)| self.boards[file].toggle(range, choice.seats));
        self.outcomes[web as usize] = Span::new(first, self.seated.len());
        self.webs.announce(web, |pos| match whole {
            Some(choice) => choice.seats,
            None => position(seated, pos, |part| part.0).map_or(0, |index| seated[index].1.seats),
        });
    }
}
