//! How far away a value's next use is, and where best to split its interval.

use super::occupancy::{Interval, Occupancy};
use crate::Context;
use crate::analysis::{Blocked, Loop, Loops, Pos, Range, Ref, RefKind, ValueId};
use crate::intervals::reload_price;
use regcert_spec::{BlockId, RegId};

/// How many loops around a point, and how many blocks after it, are looked at.
const REACH: usize = 12;

/// The factor by which one frequency must be below another to count as rarer.
const MARGIN: f64 = 1.02;

pub(super) struct Splits<'a> {
    pub cx: &'a Context<'a>,
    pub loops: &'a Loops,
    pub fixed: &'a Blocked,
    pub occupancy: &'a Occupancy,
}

/// A point at which a value should be in a register.
#[derive(Clone, Copy)]
struct Need {
    pos: Pos,
    frequency: f64,
    /// Whether the value must be brought there.
    reads: bool,
}

impl<'a> Splits<'a> {
    fn block(&self, pos: Pos) -> BlockId {
        self.cx.program.insts[pos.inst()].block
    }

    fn frequency(&self, pos: Pos) -> f64 {
        self.cx.function.blocks[self.block(pos)].frequency
    }

    fn loops(&self, pos: Pos) -> impl Iterator<Item = &Loop> {
        self.loops.around(&self.cx.program.cfg, self.block(pos)).take(REACH)
    }

    /// The references to `value` before `pos`, and those from there on.
    #[inline]
    fn refs_around(&self, value: ValueId, pos: Pos) -> (&'a [Ref], &'a [Ref]) {
        let refs = self.cx.program.refs(value);
        refs.split_at(refs.partition_point(|reference| reference.pos < pos))
    }

    /// The references to `value` from `pos` on.
    #[inline]
    pub fn refs_from(&self, value: ValueId, pos: Pos) -> &'a [Ref] {
        self.refs_around(value, pos).1
    }

    /// How far from `pos` the next use of `value` is.
    pub fn distance(&self, value: ValueId, pos: Pos) -> f64 {
        let (before, after) = self.refs_around(value, pos.floor());
        self.distance_among(value, pos, before, after)
    }

    /// How far `current` is from needing a register. Its slot can serve a copy or a memory operand.
    pub fn distance_to_need(&self, current: &Interval) -> f64 {
        let (before, after) = self.refs_around(current.value, current.start);
        let is_now = |reference: &&Ref| reference.pos.inst() == current.start.inst();
        let is_recomputed = self.cx.program.values[current.value].recipe.is_some();
        let is_served = |reference: &&Ref| {
            !reference.needs_register
                || is_recomputed && reference.writes()
                || self.cx.program.access(reference).fixed().is_some()
        };
        let served = after.iter().take_while(is_now).take_while(is_served).count();
        self.distance_among(current.value, current.start, before, &after[served..])
    }

    /// The distance is that in the layout, stretched for a use that is rarely reached, that is
    /// outside the loop, or that is cheap to serve. A use earlier in the loop comes after its end.
    fn distance_among(&self, value: ValueId, pos: Pos, before: &[Ref], after: &[Ref]) -> f64 {
        const NEAR: usize = 4;
        const PADDING: u32 = 50 * 4;
        const OUTSIDE: f64 = 16.0;
        if after.first().is_some_and(|next| next.pos.inst() == pos.inst()) {
            return 0.0;
        }
        let around = self.loops(pos).next().map(|around| around.range);
        let usual = self.frequency(around.map_or(Pos(0), |around| around.start));
        let stretch = |reached: Pos, reference: &Ref| {
            let share = f64::from(reference.frequency).min(usual).max(f64::MIN_POSITIVE.sqrt());
            f64::from(reached.0 - pos.floor().0 + PADDING) / share
        };
        let is_inside =
            |r: &Ref| around.is_none_or(|loop_| loop_.start <= r.pos && r.pos < loop_.end);
        let later = after
            .iter()
            .take(NEAR)
            .map(|r| stretch(r.pos, r) * if is_inside(r) { 1.0 } else { OUTSIDE });
        let again = self.loops(pos).take(2).zip([1.0, OUTSIDE]).flat_map(|(around, factor)| {
            let earlier =
                before.iter().rev().take(NEAR).take_while(|r| r.pos >= around.range.start);
            earlier.map(move |reference| stretch(around.range.end, reference) * factor)
        });
        later.chain(again).fold(f64::MAX, f64::min)
            / f64::from(reload_price(self.cx, value)).max(1e-3)
    }

    /// The next point from `pos` on at which `value` should be in a register: its next reference, or
    /// the end of the loop if the loop's header has it in one.
    fn next_need(&self, value: ValueId, pos: Pos, from: Pos) -> Option<Need> {
        let mut later = self.refs_from(value, from).iter();
        let next = later.find(|reference| reference.kind != RefKind::Argument);
        let next =
            next.map(|r| Need { pos: r.pos, frequency: r.frequency.into(), reads: r.reads() });
        let around = self
            .loops(pos)
            .take_while(|around| next.is_none_or(|next| next.pos >= around.range.end));
        let mut latches =
            around.map(|around| (around.range.start, Pos::early(around.range.end.inst() - 1)));
        let latch = latches
            .find(|&(header, end)| end >= from && self.occupancy.holds(self.cx, value, header));
        latch
            .map(|(header, pos)| Need { pos, frequency: self.frequency(header), reads: true })
            .or(next)
    }

    /// Whether `register`, which is taken from `limit` on, does `current` any good: it serves a
    /// need first, or it is lost only on a path rarer than the next need.
    pub fn is_worth_holding(&self, current: &Interval, register: RegId, limit: Pos) -> bool {
        if limit >= current.end || limit <= current.start {
            return limit > current.start;
        }
        let limit = self.split_position(current, register, limit);
        let Some(next) = self.next_need(current.value, current.start, current.start) else {
            return limit.floor() > current.start;
        };
        next.pos < if next.reads { limit.floor() } else { limit }
            || limit.floor() > current.start && MARGIN * self.frequency(limit) < next.frequency
    }

    /// Where `current` should leave `register`, which is taken from `limit` on.
    pub fn split_position(&self, current: &Interval, register: RegId, limit: Pos) -> Pos {
        let later_losses = |around: &Loop| -> f64 {
            let next = |&pos: &Pos| {
                Some(self.cx.program.cfg.range(self.block(pos)).end)
                    .map(|end| self.fixed.next(register, end))
                    .filter(|&pos| pos < around.range.end)
            };
            std::iter::successors(Some(limit), next)
                .take(REACH)
                .map(|pos| self.frequency(pos))
                .sum()
        };
        self.hoist(current.value, limit, current.start, later_losses)
    }

    /// Where `value` should leave its register, to be out of it at `pos`.
    pub fn spill_position(&self, value: ValueId, pos: Pos) -> Pos {
        self.hoist(value, pos, Pos(0), |_| self.frequency(pos))
    }

    /// `pos`, or the start of a loop around it, from `earliest` on, in which `value` is used less
    /// often than it loses its register. The back edge would reload it after each loss.
    fn hoist(&self, value: ValueId, pos: Pos, earliest: Pos, losses: impl Fn(&Loop) -> f64) -> Pos {
        let is_better_outside = |around: &&Loop| {
            let Range { start, end } = around.range;
            start >= earliest && self.cx.program.is_live(value, start) && {
                let refs = self.refs_from(value, start).iter().take_while(|r| r.pos < end);
                let uses: f64 = refs.clone().take(4 * REACH).map(|r| f64::from(r.frequency)).sum();
                refs.clone().nth(4 * REACH).is_none()
                    && MARGIN * uses <= losses(around).min(self.frequency(start))
            }
        };
        self.loops(pos).take_while(is_better_outside).last().map_or(pos, |outer| outer.range.start)
    }

    /// Where `value`, which is in its slot at `pos`, should next have a register: at its next need
    /// in a later instruction, or at the start of a block where the reload is rarer.
    pub fn reload_position(&self, value: ValueId, pos: Pos) -> Option<Pos> {
        let program = self.cx.program;
        let next = self.next_need(value, pos, Pos::gap(pos.inst() + 1))?;
        if !next.reads {
            return Some(next.pos);
        }
        let mut best = (next.frequency, next.pos.floor());
        let mut consider = |frequency: f64, start: Pos| {
            if frequency < best.0 / MARGIN && program.is_live(value, start) {
                best = (frequency, start);
            }
        };
        for around in self.loops(next.pos).take_while(|around| around.range.start > pos) {
            let start = around.range.start;
            let incoming = program.cfg.predecessors(around.header).iter();
            let entries = incoming.take_while(|edge| program.cfg.range(edge.from).start < start);
            consider(
                entries.map(|entry| self.cx.function.edges[entry.edge].frequency).sum(),
                start,
            );
        }
        self.for_joins(value, Range::new(pos, next.pos), consider);
        Some(best.1)
    }

    /// Calls `consider` for the first few block starts in `span`, with how often control reaches
    /// that or a later block of the span with `value` in its slot. The other paths skip the spill.
    fn for_joins(&self, value: ValueId, span: Range, mut consider: impl FnMut(f64, Pos)) {
        let (function, cfg) = (self.cx.function, &self.cx.program.cfg);
        let (first, last) = (cfg.rank(self.block(span.start)), cfg.rank(self.block(span.end)));
        let mut arriving = [0.0; REACH + 2];
        let near = first + 1..last.min(first + REACH + 1);
        for rank in near.chain((last > first).then_some(last)) {
            let incoming = cfg.predecessors(cfg.order[rank]).iter().take(REACH);
            for edge in incoming.take_while(|edge| cfg.rank(edge.from) < first) {
                let end = Pos::def(cfg.insts(edge.from).end - 1);
                if self.cx.program.is_live(value, cfg.start_of_rank(rank))
                    && !self.occupancy.holds(self.cx, value, end)
                {
                    arriving[(rank - first).min(REACH + 1)] += function.edges[edge.edge].frequency;
                }
            }
        }
        for rank in first..last.min(first + REACH) {
            let edges = cfg.edges(function, cfg.order[rank]).map(|edge| &function.edges[edge]);
            if edges.len() > REACH {
                return;
            }
            for edge in edges.filter(|edge| (rank + 1..=last).contains(&cfg.rank(edge.to))) {
                arriving[(cfg.rank(edge.to) - first).min(REACH + 1)] += edge.frequency;
            }
            consider(arriving[rank + 1 - first..].iter().sum(), cfg.start_of_rank(rank + 1));
        }
    }
}
