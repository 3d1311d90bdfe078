//! Gathers the parallel move of a gap or an edge: transfers, stores and recomputations.

use super::code::Place;
use super::landing::expected;
use super::parallel::{Mover, Occupant, Surroundings, Transfer};
use super::state::Stored;
use super::stores::{Point, Sink};
use super::{Emitter, Style};
use crate::analysis::{Access, InstrKind, Pos, ValueId};
use crate::machine::Keep;
use crate::{AllocError, Context, Counter};
use regcert_spec::{Action, BlockId, Location, Placed, RegId, Span};

/// Some bits of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Part {
    pub value: ValueId,
    pub offset: u16,
    pub width: u16,
}

impl Part {
    #[inline]
    pub fn whole(cx: &Context, value: ValueId) -> Self {
        Self { value, offset: 0, width: cx.machine.width(cx.program.values[value].class) }
    }

    #[inline]
    pub fn of(access: &Access) -> Self {
        Self { value: access.value, offset: access.offset, width: access.width }
    }
}

/// A part of a value that must come to a place.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fetch {
    pub part: Part,
    pub to: Place,
    pub keep: Keep,
    pub cause: Counter,
}

impl Fetch {
    #[inline]
    pub fn new(part: Part, to: Place, cause: Counter) -> Self {
        Self { part, to, keep: Keep::OtherUnits, cause }
    }
}

#[derive(Default)]
pub(super) struct Moves {
    pub mover: Mover,
    /// Fetches of values that have a recipe and are in no register.
    recomputed: Vec<Fetch>,
    /// The recipes that will run, and the register that each writes.
    recipes: Vec<(usize, RegId)>,
    /// Stores that may turn out to be needless, and the transfer of each.
    tentative: Vec<(Sink, usize)>,
    /// A fetch of bits that no register names.
    unnamed: Option<Fetch>,
}

impl Moves {
    pub fn clear(&mut self) {
        self.mover.transfers.clear();
        self.recomputed.clear();
        self.recipes.clear();
        self.tentative.clear();
        self.unnamed = None;
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.mover.transfers.is_empty() && self.recomputed.is_empty() && self.unnamed.is_none()
    }
}

impl Emitter {
    /// The slot of `value`. If it had none, it gets one in another pass.
    pub(super) fn slot(&mut self, cx: &Context, value: ValueId) -> Place {
        if self.has_no_slot(cx, value) {
            (self.backed[value.index()], self.again) = (true, true);
        }
        Place::Slot(self.code.slots.own(cx, value), 0)
    }

    /// Adds `fetch` to the parallel move. The whole value is at `origin`, or else spilled.
    #[inline]
    pub(super) fn fetch(&mut self, cx: &Context, fetch: Fetch, origin: Option<Place>) {
        let Fetch { part, to, keep, cause } = fetch;
        let value = &cx.program.values[part.value];
        let whole = match origin {
            Some(place) => place,
            None if value.recipe.is_some() && self.style == Style::Thrifty => {
                return self.moves.recomputed.push(fetch);
            }
            None => self.slot(cx, part.value),
        };
        match whole.part(cx.machine, part.offset, part.width) {
            Some(from) => {
                let (width, class) = (part.width, value.class);
                self.moves.mover.transfers.push(Transfer { to, from, width, class, keep, cause });
            }
            None => self.moves.unnamed = Some(fetch),
        }
    }

    /// Makes sure that the slot of `value` holds it after the moves of this gap.
    pub(super) fn store(&mut self, cx: &Context, value: ValueId) {
        let (stored, origin) = (self.state.stored(value), self.state.origin(value));
        self.state.set_stored(value, Stored::Yes);
        let Some(from) = origin.filter(|_| stored != Stored::Yes) else { return };
        let need = match stored {
            Stored::AsOnEntry if from.register().is_some() => {
                let block = self.block;
                let has_landed_in_slot = self.landings.of(block).is_some()
                    && matches!(self.entry_of(block, value), Some(Place::Slot(..)));
                (!has_landed_in_slot)
                    .then(|| (Point::Entry(block), cx.function.blocks[block].frequency))
            }
            _ => None,
        };
        self.store_from(cx, value, from, need);
    }

    /// Stores `value`. With a `need`, the store may be dropped for one on the way to that point.
    pub(super) fn store_from(
        &mut self,
        cx: &Context,
        value: ValueId,
        from: Place,
        need: Option<(Point, f64)>,
    ) {
        if self.stores.is_settled(value) || self.has_no_slot(cx, value) {
            return;
        }
        if let Some((point, frequency)) = need {
            if self.store_at_def(cx, value, point, frequency) {
                return;
            }
            let sink = Sink { value, point, frequency, steps: Span::default() };
            self.moves.tentative.push((sink, self.moves.mover.transfers.len()));
        }
        let to = self.slot(cx, value);
        self.fetch(cx, Fetch::new(Part::whole(cx, value), to, Counter::SplitMoves), Some(from));
    }

    /// Emits the moves of the gap before `inst`: what the state has changed, and what was fetched.
    #[inline]
    pub(super) fn flush(&mut self, cx: &Context, inst: usize) -> Result<(), AllocError> {
        if self.state.moved.is_empty() && self.moves.is_empty() {
            return Ok(());
        }
        self.flush_moves(cx, inst)
    }

    fn flush_moves(&mut self, cx: &Context, inst: usize) -> Result<(), AllocError> {
        for index in 0..self.state.moved.len() {
            let (value, origin) = self.state.moved[index];
            match self.state.register(value) {
                Some(register) if origin != Some(Place::Reg(register)) => {
                    let is_planned = self.state.wanted(value, Pos::gap(inst)) == Some(register);
                    let cause =
                        if is_planned { Counter::SplitMoves } else { Counter::ConstraintMoves };
                    let fetch = Fetch::new(Part::whole(cx, value), Place::Reg(register), cause);
                    let is_recomputed = self.is_better_recomputed(cx, value, (origin, register));
                    self.fetch(cx, fetch, origin.filter(|_| !is_recomputed));
                }
                None if !self.state.dies(value, inst) => self.store(cx, value),
                _ => {}
            }
        }
        self.state.settle();
        self.run_moves(cx, Pos::gap(inst), inst, None)
    }

    /// Whether `value` has a recipe and trades registers with another. That would take a third
    /// register, or else a slot.
    fn is_better_recomputed(
        &self,
        cx: &Context,
        value: ValueId,
        (from, to): (Option<Place>, RegId),
    ) -> bool {
        let overlap = |a: Option<RegId>, b: Option<RegId>| {
            a.zip(b).is_some_and(|(a, b)| cx.machine.units(a)[0] == cx.machine.units(b)[0])
        };
        let trades = |&(other, origin): &(ValueId, Option<Place>)| {
            other != value
                && overlap(origin.and_then(Place::register), Some(to))
                && overlap(self.state.register(other), from.and_then(Place::register))
        };
        self.has_no_slot(cx, value) && self.state.moved.iter().any(trades)
    }

    /// Emits the parallel move. Physical registers are as at `pos`, and faults are blamed on `inst`.
    /// On an edge, it leads to the block `entered`.
    pub(super) fn run_moves(
        &mut self,
        cx: &Context,
        pos: Pos,
        inst: usize,
        entered: Option<BlockId>,
    ) -> Result<(), AllocError> {
        let Context { machine, program, .. } = *cx;
        for index in 0..self.moves.recomputed.len() {
            self.choose_recipe(cx, self.moves.recomputed[index], pos);
        }
        let (state, landings, boundaries) = (&self.state, &self.landings, &self.boundaries);
        let resident = |unit| match entered {
            None => state.owner(unit).and_then(|value| Some((value, state.register(value)?))),
            Some(block) => expected(landings, boundaries, block)
                .find(|&(_, register)| machine.units(register).contains(&unit)),
        };
        let occupant = |unit| match resident(unit) {
            _ if program.physical.is_live(unit, pos) => Occupant::Physical,
            Some((value, register)) => Occupant::Value(register, Part::whole(cx, value).width),
            None => Occupant::Nothing,
        };
        let mut around = Surroundings { machine, code: &mut self.code, inst, occupant: &occupant };
        let stuck =
            self.moves.mover.resolve(&mut around).err().map(|stuck| (stuck.width, stuck.class));
        let unnamed =
            self.moves.unnamed.map(|f| (f.part.width, program.values[f.part.value].class));
        if let Some((width, class)) = stuck.or(unnamed) {
            let class = &machine.target.classes[class].name;
            let cause = format!(
                "the target has no move, or no free register, to bring {width} bits of class \
                 `{class}` to where they are needed"
            );
            return Err(AllocError::at_all_operands(cx, inst, &cause));
        }
        for &(sink, transfer) in &self.moves.tentative {
            let steps = self.moves.mover.steps[transfer].unwrap_or_default();
            self.stores.add(Sink { steps, ..sink });
        }
        for &(recipe, register) in &self.moves.recipes {
            let named = program.accesses(recipe).iter().map(|a| a.physical().unwrap_or(register));
            let op = program.insts[recipe].op;
            self.code.push(Action::Op(op), named.map(|name| Placed::from(Location::Reg(name))));
            self.code.statistics[Counter::Recomputations] += 1;
        }
        self.moves.clear();
        Ok(())
    }

    /// Serves `fetch` by the value's recipe if that can run here, and from its slot otherwise.
    fn choose_recipe(&mut self, cx: &Context, fetch: Fetch, pos: Pos) {
        let value = fetch.part.value;
        let Some(recipe) = cx.program.values[value].recipe.map(|inst| inst as usize) else {
            return;
        };
        let origin = if cx.program.insts[recipe].kind == InstrKind::Copy {
            let constant = cx.program.accesses(recipe)[1].physical().map(Place::Reg);
            let Part { offset, width, .. } = fetch.part;
            // A part of a reserved register may be in no class, and so have no move.
            constant.filter(|_| (offset, width) == (0, Part::whole(cx, value).width))
        } else if let Some(register) = self.recipe_result(cx, recipe, fetch, pos) {
            return self.moves.recipes.push((recipe, register));
        } else {
            None
        };
        let origin = origin.unwrap_or_else(|| self.slot(cx, value));
        self.fetch(cx, fetch, Some(origin));
    }

    /// The register that `recipe` must write to serve `fetch`, if it would destroy nothing.
    fn recipe_result(&self, cx: &Context, recipe: usize, fetch: Fetch, pos: Pos) -> Option<RegId> {
        let Context { machine, program, .. } = *cx;
        let to = fetch.to.register().filter(|_| fetch.part.offset == 0)?;
        let (result, others) = program.accesses(recipe).split_first()?;
        let whole = machine.alias_in(program.values[result.value].class, to).unwrap_or(to);
        let name = machine.name(whole, result.offset, result.width, result.constraint)?;
        let fits = machine.same_bits(whole, to, fetch.part.width)
            && machine
                .damage(name, result.rest)
                .iter()
                .all(|unit| machine.units(to).contains(unit));
        let written = others.iter().filter(|other| other.role.is_def());
        let mut destroyed = (written
            .flat_map(|def| Some(machine.damage(def.physical()?, def.rest))))
        .flatten()
        .chain(&machine.clobbers(program.insts[recipe].clobbers).units);
        let is_idle = |&unit| {
            let mut targets = self.moves.mover.transfers.iter().filter_map(|t| t.to.register());
            !machine.is_allocatable(unit)
                && !program.physical.is_live(unit, pos)
                && !targets.any(|target| machine.units(target).contains(&unit))
        };
        (fits && fetch.keep == Keep::OtherUnits && destroyed.all(is_idle)).then_some(name)
    }
}
