//! The values that might be spilled, and where instructions touch them.

use super::graph::tame;
use super::lanes::Laning;
use super::pressure::{Point, Pressure};
use crate::Context;
use crate::analysis::{InstrKind, Pos, Range, Ref, RefKind, ValueId, accumulate, reset};
use crate::flow::files::{Demand, Files};
use regcert_spec::Span;

/// A value that lives across an over-full point.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub value: ValueId,
    pub demand: Demand,
    /// In [`Candidates::touches`].
    pub touches: Span,
    /// What it costs to bring it back to a register, once.
    pub reload: f32,
    /// What it costs to store it, once.
    pub store: f32,
    /// The frequency of its defs.
    pub writes: f32,
    /// What it would cost to reload it for each use.
    pub weight: f32,
    /// Where its life starts.
    pub start: Pos,
    pub lane: Option<u8>,
}

/// A reference to a candidate.
#[derive(Clone, Copy)]
pub(super) struct Touch {
    /// Where it needs its register.
    pub range: Range,
    pub frequency: f32,
    /// Of its block.
    pub rank: u32,
    /// Of its candidate, if that has one.
    pub lane: u8,
    pub kind: RefKind,
    /// Whether it can do without: the slot is folded in, or moved to or from a given register.
    pub is_optional: bool,
}

impl Touch {
    /// Whether an instruction reads the value.
    #[inline]
    pub fn reads(&self) -> bool {
        matches!(self.kind, RefKind::Use | RefKind::Update)
    }

    /// Whether it changes the value.
    #[inline]
    pub fn writes(&self) -> bool {
        matches!(self.kind, RefKind::Parameter | RefKind::Update | RefKind::Def)
    }

    /// Up to where the value needs room to be in a register for this touch. One that is not
    /// optional has its own room in any case.
    #[inline]
    pub fn arrives(&self) -> Pos {
        if self.is_optional { self.range.end } else { self.range.start }
    }

    /// From where the value needs room to stay in a register after this touch.
    #[inline]
    pub fn leaves(&self) -> Pos {
        if self.is_optional { self.range.start } else { self.range.end }
    }

    /// Whether it is an operand, not a parameter or an argument.
    #[inline]
    pub fn is_operand(&self) -> bool {
        !matches!(self.kind, RefKind::Parameter | RefKind::Argument)
    }
}

#[derive(Default)]
pub(super) struct Candidates {
    /// In the order in which their lives start.
    pub all: Vec<Candidate>,
    /// By candidate, then in order.
    pub touches: Vec<Touch>,
    /// How many lanes are in use.
    pub lanes: usize,
    /// By value.
    lane_of: Vec<Option<u8>>,
    /// The positions in `touches` of those with lanes, by *stretch*: each block start and each
    /// over-full point begins a new one. Those of one lane are in order.
    in_order: Vec<u32>,
    /// By stretch, and one more: where its touches start in `in_order`.
    starts: Vec<u32>,
    /// The values, each below the start of its life.
    sorted: Vec<u64>,
    laning: Laning,
}

impl Candidates {
    /// Picks the candidates among `values`.
    pub fn compute(
        &mut self,
        cx: &Context,
        files: &Files,
        values: &[ValueId],
        pressure: &Pressure,
    ) {
        self.all.clear();
        self.touches.clear();
        self.sorted.clear();
        for &value in values {
            let (ranges, demand) = (cx.program.ranges(value), files.demand(cx, value));
            if is_candidate(ranges, files.choices(demand).list.len(), cx, pressure) {
                self.sorted.push(u64::from(ranges[0].start.0) << 32 | u64::from(value.0));
            }
        }
        self.sorted.sort_unstable();
        for index in 0..self.sorted.len() {
            let value = ValueId(self.sorted[index] as u32);
            self.add(cx, value, files.demand(cx, value));
        }
        let mut laning = std::mem::take(&mut self.laning);
        self.lanes = laning.run(cx, self);
        self.laning = laning;
        self.order_touches(cx, pressure);
    }

    fn order_touches(&mut self, cx: &Context, pressure: &Pressure) {
        let stretch = |touch: &Touch| touch.rank as usize + pressure.before(touch.range.start);
        reset(&mut self.starts, cx.program.cfg.order.len() + pressure.points.len() + 1, 0);
        reset(&mut self.lane_of, cx.program.values.len(), None);
        for candidate in &self.all {
            let Some(lane) = candidate.lane else { continue };
            self.lane_of[candidate.value.index()] = Some(lane);
            for touch in &mut self.touches[candidate.touches.range()] {
                touch.lane = lane;
                self.starts[stretch(touch)] += 1;
            }
        }
        self.in_order.resize(accumulate(&mut self.starts) as usize, 0);
        for candidate in self.all.iter().rev().filter(|candidate| candidate.lane.is_some()) {
            for index in candidate.touches.range().rev() {
                let start = &mut self.starts[stretch(&self.touches[index])];
                *start -= 1;
                self.in_order[*start as usize] = index as u32;
            }
        }
    }

    /// The touches of `candidate`, in order.
    #[inline]
    pub fn of(&self, candidate: &Candidate) -> &[Touch] {
        &self.touches[candidate.touches.range()]
    }

    /// The lane of `value`, if it has one.
    #[inline]
    pub fn lane_of(&self, value: ValueId) -> Option<usize> {
        self.lane_of[value.index()].map(usize::from)
    }

    /// The positions in `touches` of those with lanes in the block of `rank` that have from `first`
    /// to `last` over-full points before them.
    #[inline]
    pub fn between(&self, rank: usize, first: usize, last: usize) -> &[u32] {
        &self.in_order[self.starts[rank + first] as usize..self.starts[rank + last + 1] as usize]
    }

    fn add(&mut self, cx: &Context, value: ValueId, demand: Demand) {
        let (program, weights) = (cx.program, &cx.options.weights);
        let recipe = program.values[value].recipe.map(|inst| &program.insts[inst as usize]);
        let (reload, store) = match recipe {
            None => (weights.reload, weights.store),
            Some(copy) if copy.kind == InstrKind::Copy => (weights.register_move, 0.0),
            Some(op) if cx.function.op(op.source).cheap => (weights.cheap_recomputation, 0.0),
            Some(_) => (weights.recomputation, 0.0),
        };
        let (first, mut writes, mut uses) = (self.touches.len(), 0.0, 0.0);
        for reference in program.refs(value) {
            let (range, is_optional) = needs(cx, reference, recipe.is_some());
            let rank = program.insts[reference.pos.inst()].rank;
            let (kind, frequency) = (reference.kind, tame(reference.frequency));
            let touch = Touch { range, frequency, rank, lane: 0, kind, is_optional };
            *(if touch.writes() { &mut writes } else { &mut uses }) += frequency;
            match self.touches[first..].last_mut() {
                Some(last) if last.is_operand() && touch.is_operand() && last.overlaps(&touch) => {
                    last.range.end = last.range.end.max(range.end);
                    last.is_optional &= is_optional && kind == RefKind::Use;
                    if kind != RefKind::Use && last.reads() {
                        last.kind = RefKind::Update;
                    }
                }
                Some(last) if last.is_tied_to(cx, reference) => {
                    (last.range.end, last.kind) = (range.end, RefKind::Update);
                    last.is_optional = false;
                }
                _ => self.touches.push(touch),
            }
        }
        let touches = Span::new(first, self.touches.len());
        self.all.push(Candidate {
            value,
            demand,
            touches,
            reload: reload as f32,
            store: store as f32,
            writes,
            weight: uses * reload as f32,
            start: program.ranges(value)[0].start,
            lane: None,
        });
    }
}

impl Touch {
    fn overlaps(&self, later: &Self) -> bool {
        later.range.start < self.range.end
    }

    /// Whether `def` writes the register that this reads.
    fn is_tied_to(&self, cx: &Context, def: &Ref) -> bool {
        def.kind == RefKind::Def
            && self.kind == RefKind::Use
            && self.range.start.inst() == def.pos.inst()
            && cx.program.access(def).tied.is_some()
            && cx.program.is_live(cx.program.access(def).value, self.range.end)
    }
}

/// Whether spilling a value that lives in `ranges` could help. So few values are both local and
/// short at one time that others can always go instead.
#[inline]
fn is_candidate(ranges: &[Range], registers: usize, cx: &Context, pressure: &Pressure) -> bool {
    if let [range] = *ranges {
        let (first, last) = (range.start.inst(), Pos(range.end.0 - 1).inst());
        if last - first <= registers / 3
            && cx.program.insts[first].block == cx.program.insts[last].block
        {
            let is_scarce =
                |point: &Point| point.halves || (point.capacity as usize) < registers * 3 / 4;
            return pressure.points[pressure.within(range)].iter().any(is_scarce);
        }
    }
    ranges.iter().any(|&range| !pressure.within(range).is_empty())
}

/// Where `reference` takes a register, and whether it can do without.
#[inline]
fn needs(cx: &Context, reference: &Ref, has_recipe: bool) -> (Range, bool) {
    if reference.is_on_edge() {
        return (Range::point(reference.pos), true);
    }
    let (access, inst) = (cx.program.access(reference), reference.pos.inst());
    let is_whole = access.offset == 0 && !access.updates;
    let is_copied = access.tied.is_some() && reference.kind == RefKind::Use && !access.last;
    let is_optional = match has_recipe {
        _ if is_whole && (access.fixed().is_some() || is_copied) => true,
        true => reference.writes() || cx.program.insts[inst].kind == InstrKind::Copy && is_whole,
        false => !reference.needs_register && access.tied.is_none() && is_whole,
    };
    (access.range(inst), is_optional)
}
