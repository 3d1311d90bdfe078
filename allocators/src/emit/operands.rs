//! Carries out the solver's answer: clears the way, and brings each operand to its location.

use super::Emitter;
use super::code::Place;
use super::moves::{Fetch, Part};
use super::slots::Hull;
use super::solver::{Choice, Kind, Problem, Request};
use crate::analysis::{Access, Pos, ValueId};
use crate::machine::Keep;
use crate::{AllocError, Context, Counter};
use regcert_spec::{Flags, Placed, RegId};

/// The locations of the instruction being emitted.
#[derive(Default)]
pub(super) struct Operands {
    /// By position, after the solver has run.
    pub placed: Vec<Placed>,
    pub places: Vec<Place>,
    /// The values that it defines and that are read later, each with its register, if it has one.
    pub results: Vec<(ValueId, Option<RegId>)>,
    /// What must be in registers.
    fills: Vec<Fetch>,
    /// Fills that wait for the others, from whose results they are made.
    late_fills: Vec<Fetch>,
    displaced: Vec<(ValueId, RegId)>,
}

impl Emitter {
    /// Finds a location for each operand of `inst`, and emits the moves of its gap.
    pub(super) fn place_by_solver(
        &mut self,
        cx: &Context,
        inst: usize,
        has_hard_edge: bool,
    ) -> Result<(), AllocError> {
        let accesses = cx.program.accesses(inst);
        self.state.doom_all(accesses, inst);
        self.solver.demands.clear();
        self.solver.edge_clobbers.clear();
        if has_hard_edge {
            self.prepare_departure(cx, inst)?;
        }
        let problem = Problem::new(cx, &self.state, inst, self.style, &self.backed);
        if !self.solver.solve(&problem) {
            if !self.solver.demands.is_empty() && !self.landings.is_cautious {
                (self.landings.is_cautious, self.again) = (true, true);
            }
            let cause = "no choice of registers and slots meets its constraints";
            return Err(AllocError::at_all_operands(cx, inst, cause));
        }
        let named = accesses.iter().map(|access| Place::Reg(access.fixed().unwrap_or_default()));
        self.operands.places.clear();
        self.operands.places.extend(named);
        self.operands.results.clear();
        self.operands.fills.clear();
        self.operands.late_fills.clear();
        for index in 0..self.solver.requests.len() {
            self.locate(cx, inst, self.solver.requests[index]);
        }
        self.clear_the_way(cx, inst);
        self.fill(cx, inst)?;
        self.operands.placed.clear();
        for (position, (access, &place)) in accesses.iter().zip(&self.operands.places).enumerate() {
            let align = match place {
                Place::Reg(_) => 1,
                Place::Slot(..) => Problem::alignment(cx, inst, position),
            };
            let undef = !access.has_value() && !access.is_physical && place.register().is_some();
            let location = self.code.operand(place, access.width, align).location;
            self.operands
                .placed
                .push(Placed { location, flags: Flags { undef, ..Flags::default() } });
        }
        Ok(())
    }

    /// Notes the locations that `request` has chosen, and what must be brought to them.
    fn locate(&mut self, cx: &Context, inst: usize, request: Request) {
        let accesses = cx.program.accesses(inst);
        let fill = |part, to| Fetch::new(part, Place::Reg(to), Counter::ConstraintMoves);
        let position = request.position;
        match (request.kind, request.choice) {
            (Kind::Def, _) => self.locate_def(cx, inst, request),
            (Kind::Staging, Choice::Slot) => {
                self.slot(cx, request.value);
                self.store(cx, request.value);
            }
            (_, Choice::Slot) => {
                self.operands.places[position] = self.slot_for_use(cx, inst, &accesses[position]);
            }
            (_, Choice::Part(register)) => {
                self.operands.places[position] = Place::Reg(register);
                if accesses[position].has_value() {
                    self.operands.fills.push(fill(Part::of(&accesses[position]), register));
                }
            }
            (kind, Choice::Whole(register)) => {
                if kind == Kind::Use {
                    self.operands.places[position] = name(cx, register, &accesses[position]);
                }
                self.operands.fills.push(fill(Part::whole(cx, request.value), register));
            }
        }
    }

    fn slot_for_use(&mut self, cx: &Context, inst: usize, access: &Access) -> Place {
        if access.has_value() && !self.solver.writes_slot(access.value) {
            let slot = self.slot(cx, access.value);
            self.store(cx, access.value);
            return slot.part(cx.machine, access.offset, access.width).unwrap_or(slot);
        }
        let class = access.has_value().then(|| cx.program.values[access.value].class);
        let size = class.and_then(|class| cx.machine.target.classes[class].spill);
        let copy = Place::Slot(self.code.slots.add(size, Hull::at(inst)), 0);
        if access.has_value() {
            let fetch = Fetch::new(Part::of(access), copy, Counter::ConstraintMoves);
            self.fetch(cx, fetch, self.state.origin(access.value));
        }
        copy
    }

    fn locate_def(&mut self, cx: &Context, inst: usize, request: Request) {
        let (accesses, value) = (cx.program.accesses(inst), request.value);
        let register = request.choice.register();
        let whole = register.map_or_else(|| self.slot(cx, value), Place::Reg);
        if request.updates {
            match register {
                Some(_) => {
                    let old = Fetch::new(Part::whole(cx, value), whole, Counter::ConstraintMoves);
                    self.operands.fills.push(old);
                }
                None => self.store(cx, value),
            }
        }
        for (position, def) in request.defs(accesses) {
            let place = match whole {
                Place::Reg(whole) => name(cx, whole, def),
                slot => slot.part(cx.machine, def.offset, def.width).unwrap_or(slot),
            };
            self.operands.places[position] = place;
            let Some(tied) = def.tied.map(usize::from) else { continue };
            self.operands.places[tied] = place;
            let input = &accesses[tied];
            let in_place = (input.value, input.offset) == (value, def.offset);
            let fetch = Fetch::new(Part::of(input), place, Counter::ConstraintMoves);
            match register {
                _ if !input.has_value() || in_place && request.updates => {}
                _ if request.updates => {
                    self.operands.late_fills.push(Fetch { keep: Keep::OtherBits, ..fetch });
                }
                Some(_) => self.operands.fills.push(fetch),
                None if in_place => self.store(cx, value),
                None => self.fetch(cx, fetch, self.state.origin(input.value)),
            }
        }
        if !accesses[request.position].last {
            self.operands.results.push((value, register));
        }
    }

    /// Takes values out of the registers that the instruction needs or destroys. Each goes where a
    /// copy of it will be anyway, or to a free register if the plan has it in one, or to its slot.
    fn clear_the_way(&mut self, cx: &Context, inst: usize) {
        let Context { machine, program, .. } = *cx;
        let Self { state, solver, operands, .. } = self;
        operands.displaced.clear();
        operands.displaced.extend(state.residents().filter(|&(value, register)| {
            state.dies(value, inst) || !solver.spares(cx, inst, value, register)
        }));
        operands.displaced.iter().for_each(|&(value, _)| state.relocate(machine, value, None));
        for fill in &operands.fills {
            let value = fill.part.value;
            if let Place::Reg(register) = fill.to
                && state.register(value).is_none()
                && !state.dies(value, inst)
                && fill.part == Part::whole(cx, value)
                && state.is_vacant(machine.units(register))
                && solver.spares(cx, inst, value, register)
            {
                state.relocate(machine, value, Some(register));
            }
        }
        for &(value, _) in &operands.displaced {
            if state.dies(value, inst) || state.wanted(value, Pos::def(inst)).is_none() {
                continue;
            }
            self.strays.push(value);
            if state.register(value).is_none() {
                let refuge = machine.order(program.values[value].class).iter().find(|&&other| {
                    state.is_vacant(machine.units(other))
                        && solver.spares(cx, inst, ValueId::NONE, other)
                });
                state.relocate(machine, value, refuge.copied());
            }
        }
    }

    /// Emits the moves of the gap. A value that is needed twice is loaded once, and then copied.
    fn fill(&mut self, cx: &Context, inst: usize) -> Result<(), AllocError> {
        let machine = cx.machine;
        let mut fills = std::mem::take(&mut self.operands.fills);
        fills.sort_by_key(|fill| std::cmp::Reverse(fill.part.width));
        let mut kept = 0;
        for index in 0..fills.len() {
            let (fill, value) = (fills[index], fills[index].part.value);
            let units = fill.to.register().map_or(&[][..], |to| machine.units(to));
            let covers =
                |holder: RegId| units.iter().all(|unit| machine.units(holder).contains(unit));
            let earlier = fills[..kept].iter().chain(&self.operands.late_fills);
            let copies = earlier.filter(|other| other.part.value == value);
            let mut holders = copies.filter_map(|other| other.to.register());
            if self.state.register(value).is_some_and(covers) || holders.any(covers) {
                continue;
            }
            let origin = self.state.origin(value);
            if origin.is_none() && self.whole_copy(cx, &fills[..kept], value).is_some() {
                self.operands.late_fills.push(fill);
            } else {
                self.fetch(cx, fill, origin);
                fills[kept] = fill;
                kept += 1;
            }
        }
        fills.truncate(kept);
        self.flush(cx, inst)?;
        if !self.operands.late_fills.is_empty() {
            self.fill_late(cx, &fills);
            self.run_moves(cx, Pos::gap(inst), inst, None)?;
        }
        self.operands.fills = fills;
        Ok(())
    }

    fn fill_late(&mut self, cx: &Context, done: &[Fetch]) {
        for index in 0..self.operands.late_fills.len() {
            let fill = self.operands.late_fills[index];
            self.fetch(cx, fill, self.whole_copy(cx, done, fill.part.value));
        }
        for fill in done {
            let held = Part { offset: 0, ..fill.part };
            self.fetch(cx, Fetch { part: held, ..*fill }, Some(fill.to));
        }
    }

    /// A register that has all of `value` once `fills` are done.
    fn whole_copy(&self, cx: &Context, fills: &[Fetch], value: ValueId) -> Option<Place> {
        let filled = || fills.iter().find(|fill| fill.part == Part::whole(cx, value));
        self.state.register(value).map(Place::Reg).or_else(|| Some(filled()?.to))
    }
}

/// The register that names `access` of a value in `whole`. The solver has found that there is one.
fn name(cx: &Context, whole: RegId, access: &Access) -> Place {
    Place::Reg(
        cx.machine.name(whole, access.offset, access.width, access.constraint).unwrap_or(whole),
    )
}
