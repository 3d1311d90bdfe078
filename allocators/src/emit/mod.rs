//! The back half that all allocators share: from a [`Plan`] to an [`Allocation`].
//!
//! It walks the blocks in layout order and tracks where each value is (`state`). In the gap before
//! each instruction it makes one parallel move (`moves`, `parallel`), which serves the plan and the
//! instruction's constraints together (`direct`, `solver`, `copy`). A value whose stay is over
//! keeps its register until something else needs it. Then it joins the blocks (`edges`, and
//! `landing` for edges that can take no code), places the stores (`stores`), gives the slots
//! addresses (`slots`) and writes the result (`assemble`).
//!
//! [`Allocation`]: regcert_spec::Allocation

mod assemble;
mod boundaries;
mod code;
mod copy;
mod cut;
mod direct;
mod edges;
mod instruction;
mod landing;
mod moves;
mod operands;
mod parallel;
mod slots;
mod solver;
mod state;
mod stores;

use crate::analysis::{InstrKind, Pos, ValueId, reset};
use crate::plan::Stay;
use crate::{AllocError, Context, Plan};
use code::{Code, Place};
use landing::Entry;
use regcert_spec::{Action, BlockId, Location, Placed, Span};
use slots::SlotId;
use state::{State, Stored};

/// How much the back half may improve on a plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    /// It recomputes, folds slots into operands, and reuses what registers still hold.
    #[default]
    Thrifty,
    /// It reloads before each use and stores after each def of a value with no stay.
    Literal,
}

/// The code of a block or an edge.
#[derive(Clone, Copy, Default)]
struct Segment {
    /// In `Code::steps`.
    steps: Span,
    /// In `Stores::insertions`.
    insertions: Span,
}

/// Stays by their start: two lists for each instruction, for its gap and for its defs.
#[derive(Default)]
struct Schedule {
    /// By instruction: the first stay of each list.
    firsts: Vec<[u32; 2]>,
    /// By stay: the next of its list.
    next: Vec<u32>,
}

impl Schedule {
    const END: u32 = u32::MAX;

    fn sort(&mut self, plan: &Plan, insts: usize) {
        reset(&mut self.firsts, insts, [Self::END; 2]);
        self.next.clear();
        self.next.extend(plan.stays.iter().enumerate().map(|(index, stay)| {
            let start = stay.range.start;
            let first = &mut self.firsts[start.inst()][usize::from(!start.is_gap())];
            std::mem::replace(first, index as u32)
        }));
    }

    /// The stays of the list of `pos`.
    #[inline]
    fn at<'a>(&'a self, plan: &'a Plan, pos: Pos) -> impl Iterator<Item = &'a Stay> {
        let mut index = self.firsts[pos.inst()][usize::from(!pos.is_gap())] as usize;
        std::iter::from_fn(move || {
            let stay = plan.stays.get(index)?;
            index = self.next[index] as usize;
            Some(stay)
        })
    }
}

/// Turns plans into allocations, and keeps its memory between them.
#[derive(Default)]
pub(crate) struct Emitter {
    style: Style,
    schedule: Schedule,
    /// Stays that reach the start of the next block, and some that have ended.
    active: Vec<Stay>,
    /// Values that the last instruction left elsewhere than the plan has them.
    strays: Vec<ValueId>,
    state: State,
    code: Code,
    moves: moves::Moves,
    direct: direct::Direct,
    solver: solver::Solver,
    operands: operands::Operands,
    landings: landing::Landings,
    edges: edges::Edges,
    stores: stores::Stores,
    boundaries: boundaries::Boundaries,
    /// The block being emitted.
    block: BlockId,
    /// By block, and then by edge.
    segments: Vec<Segment>,
    /// By value: whether it has a recipe but needs its slot all the same.
    backed: Vec<bool>,
    /// Whether this pass found a reason to do better in another.
    again: bool,
}

impl Emitter {
    /// Emits the code of all blocks and edges.
    pub fn follow(&mut self, cx: &Context, plan: &Plan, style: Style) -> Result<(), AllocError> {
        self.style = style;
        self.schedule.sort(plan, cx.program.insts.len());
        reset(&mut self.backed, cx.program.values.len(), false);
        self.landings.is_cautious = false;
        // A pass is repeated only after it has set one of these flags, and none is ever cleared.
        loop {
            let result = self.pass(cx, plan);
            if !self.again {
                return result;
            }
            tracing::trace!("emitting again");
        }
    }

    fn pass(&mut self, cx: &Context, plan: &Plan) -> Result<(), AllocError> {
        let (blocks, values) = (cx.function.blocks.len(), cx.program.values.len());
        self.again = false;
        self.state.reset(values, cx.machine.unit_count());
        self.code.reset(values);
        self.code.steps.reserve(cx.function.insts.len() * 5 / 4);
        self.code.operands.reserve(cx.function.operands.len() + cx.function.insts.len() / 2);
        self.moves.clear();
        self.stores.reset(values);
        self.active.clear();
        self.strays.clear();
        self.boundaries.reset(blocks);
        reset(&mut self.segments, blocks + cx.function.edges.len(), Segment::default());
        self.landings.choose(cx, plan, &mut self.code.slots);
        for &block in &cx.program.cfg.order {
            self.block(cx, plan, block)?;
        }
        self.resolve_edges(cx)
    }

    fn block(&mut self, cx: &Context, plan: &Plan, block: BlockId) -> Result<(), AllocError> {
        let (insts, first_step) = (cx.program.cfg.insts(block), self.code.steps.len());
        let end = Pos::gap(insts.end);
        self.block = block;
        self.enter(cx, plan, Pos::gap(insts.start));
        for inst in insts.clone() {
            if self.style == Style::Literal {
                self.spill_all(cx, inst)?;
            }
            if inst != insts.start {
                self.begin_stays(plan, Pos::gap(inst), end);
            } else {
                self.reload_at_top(cx, plan, inst);
            }
            if !self.strays.is_empty() {
                self.follow_plan(cx, inst);
            }
            self.begin_stays(plan, Pos::def(inst), end);
            match cx.program.insts[inst].kind {
                _ if self.is_omitted(cx, inst) => self.flush(cx, inst)?,
                InstrKind::Op => self.instruction(cx, inst, inst + 1 == insts.end)?,
                InstrKind::Copy => self.copy(cx, inst)?,
                InstrKind::Undefine => self.undefine(cx, inst)?,
            }
        }
        self.boundaries.record_exit(block, &mut self.state);
        self.strays.clear();
        self.segments[block.index()].steps = Span::new(first_step, self.code.steps.len());
        Ok(())
    }

    /// Begins the stays in the list of `pos`. Those of a gap need a move.
    #[inline(always)]
    fn begin_stays(&mut self, plan: &Plan, pos: Pos, block_end: Pos) {
        for stay in self.schedule.at(plan, pos) {
            self.state.begin_stay(stay);
            if stay.range.end > block_end {
                self.active.push(*stay);
            }
            if pos.is_gap() {
                self.strays.push(stay.value);
            }
        }
    }

    /// Begins the stays that start at the early point of `inst`, the first of its block, with a value
    /// that is live on entry. They are reloaded there, not on the edges.
    #[inline]
    fn reload_at_top(&mut self, cx: &Context, plan: &Plan, inst: usize) {
        for stay in self.schedule.at(plan, Pos::early(inst)) {
            if stay.range.start == Pos::early(inst)
                && cx.program.is_live(stay.value, Pos::gap(inst))
            {
                self.state.begin_stay(stay);
                self.strays.push(stay.value);
            }
        }
    }

    /// Turns the state after the last block into that on entry to this one: the plan's, unless the
    /// block has a landing. Most values are in the same register in both, and are not touched.
    fn enter(&mut self, cx: &Context, plan: &Plan, start: Pos) {
        let Self { state, active, strays, block, .. } = self;
        for stay in self.schedule.at(plan, start) {
            state.begin_stay(stay);
            active.push(*stay);
        }
        let (mut index, mut in_place) = (0, 0);
        while let Some(stay) = active.get(index) {
            if stay.range.end <= start {
                active.swap_remove(index);
            } else if state.register(stay.value) == Some(stay.register) {
                (index, in_place) = (index + 1, in_place + 1);
            } else {
                strays.push(stay.value);
                index += 1;
            }
        }
        if self.landings.of(*block).is_some() {
            return self.land(cx);
        }
        if in_place < state.population() {
            state.release_unplanned(cx.machine, start);
        }
        for &value in strays.iter() {
            let Some(register) = state.wanted(value, start) else { continue };
            state.arrive(cx.machine, value, register, Stored::AsOnEntry);
            if *block == BlockId(0) {
                self.code.push(Action::Forget, [Placed::from(Location::Reg(register))]);
            }
        }
        strays.clear();
        self.boundaries.record_entry(*block, state);
    }

    /// Puts the values where the landing of the block has them, bound for where the plan has them.
    fn land(&mut self, cx: &Context) {
        let Self { state, strays, .. } = self;
        state.release_unplanned(cx.machine, Pos::MAX);
        strays.clear();
        strays.extend(self.active.iter().map(|stay| stay.value));
        for &Entry { value, place } in self.landings.of(self.block).unwrap_or_default() {
            match place {
                Place::Reg(register) if state.is_vacant(cx.machine.units(register)) => {
                    state.arrive(cx.machine, value, register, Stored::AsOnEntry);
                }
                _ => {
                    state.set_stored(value, Stored::AsOnEntry);
                    state.set_origin(value, Some(place));
                }
            }
        }
    }

    /// Sends the strays to the registers that the plan has for them, and evicts what is there.
    fn follow_plan(&mut self, cx: &Context, inst: usize) {
        let Context { machine, program, .. } = *cx;
        let mut kept = 0;
        for index in 0..self.strays.len() {
            let value = self.strays[index];
            let wanted = self.state.wanted(value, Pos::gap(inst));
            let Some(register) = wanted.filter(|_| wanted != self.state.register(value)) else {
                continue;
            };
            let units = machine.units(register);
            let mut owners = units.iter().filter_map(|&unit| self.state.owner(unit));
            if owners.any(|other| other != value && !program.values[other].spillable) {
                // It tries again at the next gap, unless its life ends first.
                if !program.accesses(inst).iter().any(|access| access.value == value) {
                    self.strays[kept] = value;
                    kept += 1;
                }
                continue;
            }
            for &unit in units {
                if let Some(other) = self.state.owner(unit) {
                    self.state.relocate(machine, other, None);
                }
            }
            self.state.relocate(machine, value, Some(register));
        }
        self.strays.truncate(kept);
    }

    /// Empties the registers of all values that have no stay.
    fn spill_all(&mut self, cx: &Context, inst: usize) -> Result<(), AllocError> {
        let is_spilled = |state: &State, value: ValueId| {
            cx.program.values[value].spillable && state.wanted(value, Pos::gap(inst)).is_none()
        };
        loop {
            let found = self.state.residents().find(|resident| is_spilled(&self.state, resident.0));
            let Some((value, _)) = found else { break };
            self.state.relocate(cx.machine, value, None);
        }
        // An unspillable value that has just landed beside another has no register yet.
        if self.state.moved.iter().all(|&(value, _)| cx.program.values[value].spillable) {
            self.flush(cx, inst)?;
        }
        Ok(())
    }

    /// Whether `inst` is the def of a value that will be recomputed wherever it is needed.
    #[inline]
    fn is_omitted(&self, cx: &Context, inst: usize) -> bool {
        cx.program.insts[inst].is_recipe && {
            let value = cx.program.accesses(inst)[0].value;
            self.has_no_slot(cx, value) && self.state.wanted(value, Pos::def(inst)).is_none()
        }
    }

    /// Whether `value` is never stored, because it is recomputed instead.
    #[inline]
    fn has_no_slot(&self, cx: &Context, value: ValueId) -> bool {
        cx.program.values[value].recipe.is_some()
            && self.style == Style::Thrifty
            && !self.backed[value.index()]
    }
}
