//! Live intervals that get one register for life or are spilled, as `basic` and `linear-scan`
//! have them.

mod queue;
mod unions;

pub use queue::Queue;
pub use unions::Unions;

use crate::analysis::{Hint, InstrKind, Pos, Program, Range, Ref, RefKind, ValueId};
use crate::{Context, Counter, Plan, Statistics};
use regcert_spec::{RegId, index_type};
use smallvec::SmallVec;

index_type!(
    /// An interval. That of a whole value has the value's number.
    IntervalId(u32) => Interval
);

/// The life of a value, or the moment at which one instruction needs a spilled value.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    /// The value.
    pub value: ValueId,
    /// What spilling it would cost, per instruction of its length. A short one's is infinite.
    pub weight: f32,
    /// Its register, if it has one.
    pub register: Option<RegId>,
    /// For a short one: its range, and the position of a reference among the value's.
    short: Option<(Range, u32)>,
}

impl Interval {
    /// Whether spilling it can help. It cannot for what spilling has left.
    #[inline]
    pub fn is_spillable(&self) -> bool {
        self.short.is_none()
    }

    /// Its first point.
    #[inline]
    pub fn start(&self, program: &Program) -> Pos {
        self.ranges(program)[0].start
    }

    /// Where it is live.
    #[inline]
    pub fn ranges<'a>(&'a self, program: &'a Program) -> &'a [Range] {
        match &self.short {
            Some((range, _)) => std::slice::from_ref(range),
            None => program.ranges(self.value),
        }
    }
}

/// Registers that would save moves, the most valuable first.
pub type Hints = SmallVec<(RegId, f32), 4>;

/// Sums the frequencies of `refs` by the register that each hints at. `locate` says where another
/// value is, if that is decided.
#[inline]
pub fn gather_hints(
    cx: &Context,
    value: ValueId,
    refs: &[Ref],
    locate: impl Fn(ValueId, Pos) -> Option<RegId>,
) -> Hints {
    let mut hints = Hints::new();
    for reference in refs.iter().filter(|_| cx.options.hints) {
        let register = match cx.program.hint(cx.function, reference) {
            Some(Hint::Register(register)) => Some(register),
            Some(Hint::Value(other, pos)) => locate(other, pos),
            None => continue,
        };
        let class = cx.program.values[value].class;
        let Some(register) = register.and_then(|r| cx.machine.alias_in(class, r)) else { continue };
        match hints.iter_mut().find(|hint| hint.0 == register) {
            Some(hint) => hint.1 += reference.frequency,
            None => hints.push((register, reference.frequency)),
        }
    }
    hints.sort_by(|a, b| b.1.total_cmp(&a.1));
    hints
}

/// Counts whether `register` is the best of `hints`, if there are any.
#[inline]
pub fn count_hint(statistics: &mut Statistics, hints: &Hints, register: RegId) {
    if let Some(&(best, _)) = hints.first() {
        statistics[if best == register { Counter::HintsFollowed } else { Counter::HintsMissed }] +=
            1;
    }
}

/// What it costs to bring `value` back to a register, once.
#[inline]
pub fn reload_price(cx: &Context, value: ValueId) -> f32 {
    let weights = &cx.options.weights;
    let recipe = cx.program.values[value].recipe.map(|inst| &cx.program.insts[inst as usize]);
    (match recipe {
        None => weights.reload,
        Some(copy) if copy.kind == InstrKind::Copy => weights.register_move,
        Some(op) if cx.function.op(op.source).cheap => weights.cheap_recomputation,
        Some(_) => weights.recomputation,
    }) as f32
}

/// What spilling `value` everywhere would cost, divided by its length. The length is padded, so
/// that short lives are ranked by their cost alone.
pub fn spill_weight(cx: &Context, value: ValueId) -> f32 {
    const PADDING: u32 = 25 * 4;
    let is_stored = cx.program.values[value].recipe.is_none();
    let (read, write) =
        (reload_price(cx, value), f32::from(is_stored) * cx.options.weights.store as f32);
    let price =
        |r: &Ref| r.frequency * (f32::from(r.reads()) * read + f32::from(r.writes()) * write);
    let cost: f32 = cx.program.refs(value).iter().map(price).sum();
    let length: u32 =
        cx.program.ranges(value).iter().map(|range| range.end.0 - range.start.0).sum();
    (cost / (length + PADDING) as f32).clamp(0.0, f32::MAX)
}

/// All intervals of a function.
#[derive(Default)]
pub struct Intervals {
    list: Vec<Interval>,
}

impl std::ops::Index<IntervalId> for Intervals {
    type Output = Interval;

    #[inline]
    fn index(&self, id: IntervalId) -> &Interval {
        &self.list[id]
    }
}

impl Intervals {
    /// Makes an interval for each value, and calls `found` for those that need a register.
    pub fn build(&mut self, cx: &Context, mut found: impl FnMut(IntervalId, &Interval)) {
        let values = (0..cx.program.values.len()).map(ValueId::new);
        self.list.clear();
        self.list.extend(values.map(|value| Interval {
            value,
            weight: 0.0,
            register: None,
            short: None,
        }));
        for value in cx.program.allocatable() {
            let interval = &mut self.list[value.index()];
            interval.weight = spill_weight(cx, value);
            found(IntervalId(value.0), interval);
        }
    }

    /// The number of intervals, with those of values that need no register.
    pub fn count(&self) -> usize {
        self.list.len()
    }

    /// The registers that would save `id` moves.
    #[inline]
    pub fn hints(&self, cx: &Context, id: IntervalId) -> Hints {
        let Interval { value, short, .. } = self[id];
        let refs = cx.program.refs(value);
        let refs = short.map_or(refs, |(_, at)| &refs[at as usize..=at as usize]);
        gather_hints(cx, value, refs, |other, _| self.list[other.index()].register)
    }

    /// Spills `id`, which has no register. Each instruction that needs the value in a register of
    /// our choosing gets a short interval, and these are returned. The others use the slot itself.
    pub fn spill(
        &mut self,
        cx: &Context,
        id: IntervalId,
    ) -> impl Iterator<Item = IntervalId> + use<> {
        let (program, value, first) = (cx.program, self[id].value, self.list.len());
        let is_recomputed = program.values[value].recipe.is_some();
        tracing::trace!(?value, weight = self[id].weight, "spill");
        for (reference, at) in program.refs(value).iter().zip(0..).filter(|(r, _)| !r.is_on_edge())
        {
            let (inst, access) = (reference.pos.inst(), program.access(reference));
            let needs_register = match is_recomputed {
                true => reference.kind == RefKind::Use && program.insts[inst].kind == InstrKind::Op,
                false => reference.needs_register && access.fixed().is_none(),
            };
            if !needs_register {
                continue;
            }
            let range = access.range(inst);
            let earlier = self.list[first..].last_mut().and_then(|last| last.short.as_mut());
            match earlier {
                Some((earlier, _))
                    if earlier.start.inst() == inst
                        && (range.start < earlier.end
                            || access.tied.is_some() && program.is_live(value, earlier.end)) =>
                {
                    *earlier =
                        Range::new(earlier.start.min(range.start), earlier.end.max(range.end));
                }
                _ => {
                    let short = Some((range, at));
                    self.list.push(Interval {
                        value,
                        weight: f32::INFINITY,
                        register: None,
                        short,
                    });
                }
            }
        }
        (first..self.list.len()).map(IntervalId::new)
    }

    /// Adds the ranges of every interval that has a register to `plan`.
    pub fn write(&self, program: &Program, plan: &mut Plan) {
        for interval in &self.list {
            if let Some(register) = interval.register {
                interval
                    .ranges(program)
                    .iter()
                    .for_each(|&range| plan.stay(interval.value, register, range));
            }
        }
    }
}
