//! Finds locations for the operands of one instruction.
//!
//! Operands become *requests*, each of which needs one register or slot: a use; the defs of one
//! value, with the uses tied to them; or a value that must stay in some register. A request claims
//! units before the instruction runs, after it, or both (`claims`). One greedy pass nearly always
//! serves all of them at little cost. If it does not, a backtracking search follows (`search`).

mod claims;
mod search;

use super::Style;
use super::code::Place;
use super::state::State;
use crate::Context;
use crate::analysis::{Access, InstrKind, Pos, ValueId};
use crate::machine::ClobberId;
use regcert_spec::{Constraint, RegId, Role};

/// An instruction, and where the values are before it.
#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    cx: &'a Context<'a>,
    state: &'a State,
    inst: usize,
    accesses: &'a [Access],
    style: Style,
    /// By value: whether it has a slot in spite of its recipe.
    backed: &'a [bool],
    /// Whether a value of which an operand accesses a part may leave its class for the instruction.
    inflates_classes: bool,
}

impl<'a> Problem<'a> {
    pub fn new(
        cx: &'a Context<'a>,
        state: &'a State,
        inst: usize,
        style: Style,
        backed: &'a [bool],
    ) -> Self {
        Self {
            cx,
            state,
            inst,
            accesses: cx.program.accesses(inst),
            style,
            backed,
            inflates_classes: false,
        }
    }

    /// The alignment that a slot needs at `position` of `inst`.
    pub fn alignment(cx: &Context, inst: usize, position: usize) -> u16 {
        let instr = &cx.program.insts[inst];
        if instr.kind == InstrKind::Op {
            cx.function.op(instr.source).operands[position].align
        } else {
            1
        }
    }

    fn is_whole(&self, access: &Access) -> bool {
        access.has_value()
            && access.width == self.cx.machine.width(self.cx.program.values[access.value].class)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A use that is tied to no value's def.
    Use,
    /// All defs of one value, and the uses tied to them.
    Def,
    /// A value that must be in a register throughout.
    Keep,
    /// A tied use that is moved into a part of its def once the other parts are in place.
    Staging,
}

/// What a request gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Choice {
    /// A register for the whole value, part of which may be the operand.
    Whole(RegId),
    /// A register for just the bits of a use.
    Part(RegId),
    Slot,
}

impl Choice {
    pub fn register(self) -> Option<RegId> {
        match self {
            Self::Whole(register) | Self::Part(register) => Some(register),
            Self::Slot => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Request {
    pub kind: Kind,
    /// [`ValueId::NONE`] for an undefined use.
    pub value: ValueId,
    /// Of its first operand, if it has any.
    pub position: usize,
    /// For a def: of its last.
    last_position: usize,
    /// For a def: whether the old value's other bits live on.
    pub updates: bool,
    /// The only choice that will do.
    forced: Option<Choice>,
    /// Requests are served from the lowest rank up.
    rank: u32,
    pub choice: Choice,
}

impl Request {
    fn new(kind: Kind, value: ValueId, position: usize) -> Self {
        let (updates, forced, rank, choice) = (false, None, 0, Choice::Slot);
        Self { kind, value, position, last_position: position, updates, forced, rank, choice }
    }

    /// For a def: its operands, with their positions.
    pub fn defs(self, accesses: &[Access]) -> impl Iterator<Item = (usize, &Access)> + Clone {
        let all = (self.position..self.last_position + 1).map(|at| (at, &accesses[at]));
        all.filter(move |(_, access)| access.role.is_def() && access.value == self.value)
    }
}

#[derive(Default)]
pub(super) struct Solver {
    /// Input: values that must be in certain places after the instruction.
    pub demands: Vec<(ValueId, Place)>,
    /// Input: what the edges of a terminator destroy.
    pub edge_clobbers: Vec<ClobberId>,
    /// Output.
    pub requests: Vec<Request>,
    claims: claims::Claims,
    /// Choices tried, which bounds the search.
    effort: u32,
}

impl Solver {
    /// Serves every request, if that can be done.
    pub fn solve(&mut self, problem: &Problem) -> bool {
        self.claims.reset(problem.cx.machine.unit_count());
        self.list_requests(problem)
            && (self.serve_greedily(problem)
                || self.search(problem)
                || self.search(&Problem { inflates_classes: true, ..*problem }))
    }

    /// Whether the instruction writes the slot of `value`.
    pub fn writes_slot(&self, value: ValueId) -> bool {
        self.claims.slots_written.contains(&value)
    }

    /// Whether `value` could be in `register` from before `inst` until after it.
    #[inline]
    pub fn spares(&self, cx: &Context, inst: usize, value: ValueId, register: RegId) -> bool {
        let (machine, program) = (cx.machine, cx.program);
        let units = machine.units(register);
        !machine.clobbers(program.insts[inst].clobbers).hits(register)
            && self.claims.allow(machine, value, register)
            && !self.dies_on_edge(cx, register)
            && !program.physical.any_live(units, Pos::early(inst))
            && !program.physical.any_live(units, Pos::def(inst))
    }

    #[inline]
    fn dies_on_edge(&self, cx: &Context, register: RegId) -> bool {
        self.edge_clobbers.iter().any(|&set| cx.machine.clobbers(set).hits(register))
    }

    /// Fails if the operands contradict each other whatever is chosen.
    fn list_requests(&mut self, problem: &Problem) -> bool {
        let Problem { cx, state, inst, accesses, .. } = *problem;
        self.requests.clear();
        for (position, access) in accesses.iter().enumerate() {
            let partner = access.tied.map(|tied| &accesses[usize::from(tied)]);
            if access.is_physical {
                if partner.is_some_and(|other| other.fixed() != access.fixed()) {
                    return false;
                }
            } else if access.role.is_def() {
                if !self.list_def(problem, position) {
                    return false;
                }
            } else if partner.is_none_or(|def| def.is_physical) {
                self.requests.push(Request::new(Kind::Use, access.value, position));
            } else if partner.is_some_and(|def| {
                def.updates
                    && access.has_value()
                    && (def.value, def.offset) != (access.value, access.offset)
            }) {
                self.requests.push(Request::new(Kind::Staging, access.value, position));
            }
        }
        if cx.program.has_unspillable {
            let values = state.residents().map(|resident| resident.0);
            let homeless =
                state.moved.iter().map(|moved| moved.0).filter(|&v| state.register(v).is_none());
            let kept = values
                .chain(homeless)
                .filter(|&value| !cx.program.values[value].spillable && !state.dies(value, inst));
            self.requests.extend(kept.map(|value| Request::new(Kind::Keep, value, 0)));
        }
        (0..self.demands.len()).all(|index| self.list_demand(self.demands[index]))
    }

    fn list_def(&mut self, problem: &Problem, position: usize) -> bool {
        let def = &problem.accesses[position];
        let earlier =
            self.requests.iter_mut().find(|r| r.kind == Kind::Def && r.value == def.value);
        let Some(request) = earlier else {
            let updates = def.updates;
            self.requests.push(Request { updates, ..Request::new(Kind::Def, def.value, position) });
            return true;
        };
        let is_apart = |(_, other): (usize, &Access)| {
            other.offset + other.width <= def.offset || def.offset + def.width <= other.offset
        };
        let are_apart = request.defs(problem.accesses).all(is_apart);
        request.last_position = position;
        request.updates &= def.updates;
        are_apart
    }

    fn list_demand(&mut self, (value, place): (ValueId, Place)) -> bool {
        let forced = Some(place.register().map_or(Choice::Slot, Choice::Whole));
        match self.requests.iter_mut().find(|r| r.kind == Kind::Def && r.value == value) {
            Some(def) => std::mem::replace(&mut def.forced, forced).is_none(),
            None => {
                self.requests.push(Request { forced, ..Request::new(Kind::Keep, value, 0) });
                true
            }
        }
    }
}

impl Problem<'_> {
    /// The operand whose constraint decides which registers are tried for `request`.
    fn guide(&self, request: &Request) -> Option<&Access> {
        if !matches!(request.kind, Kind::Use | Kind::Def) {
            return None;
        }
        let own = &self.accesses[request.position];
        let tied = own.tied.map(|tied| &self.accesses[usize::from(tied)]);
        let is_stricter = |other: &&Access| {
            other.fixed().is_some() && self.is_whole(own) || other.constraint == Constraint::Memory
        };
        Some(tied.filter(is_stricter).unwrap_or(own))
    }

    /// The registers that `access` accepts and that may be chosen.
    fn accepted<'a>(&'a self, access: &'a Access) -> &'a [RegId] {
        let machine = self.cx.machine;
        match &access.constraint {
            Constraint::Fixed(register) => std::slice::from_ref(register),
            Constraint::Class(class) | Constraint::ClassOrMemory(class) => machine.order(*class),
            Constraint::Any if access.has_value() => {
                machine.order(self.cx.program.values[access.value].class)
            }
            Constraint::Any | Constraint::Memory => &[],
        }
    }

    /// The registers to try for the whole value, and those to try for only the operand's bits.
    fn candidates<'a>(&'a self, request: &Request) -> (&'a [RegId], &'a [RegId]) {
        let own = || self.cx.machine.order(self.cx.program.values[request.value].class);
        match self.guide(request) {
            None => (own(), &[]),
            Some(guide) if request.value == ValueId::NONE => (&[], self.accepted(guide)),
            Some(guide) if guide.constraint == Constraint::Memory => (&[], &[]),
            Some(guide) if self.is_whole(&self.accesses[request.position]) => {
                (self.accepted(guide), &[])
            }
            Some(guide) => {
                let class = self.cx.program.values[request.value].class;
                let class = if self.inflates_classes {
                    self.cx.machine.inflate_class(class)
                } else {
                    class
                };
                (
                    self.cx.machine.order(class),
                    if request.kind == Kind::Use { self.accepted(guide) } else { &[] },
                )
            }
        }
    }

    /// Whether `request` needs its register both before the instruction and after it.
    fn spans(&self, request: &Request) -> bool {
        match request.kind {
            Kind::Keep => true,
            Kind::Staging => false,
            Kind::Use => self.accesses[request.position].role == Role::LateUse,
            Kind::Def => {
                let mut defs = request.defs(self.accesses);
                request.updates
                    || defs.any(|(_, def)| def.tied.is_some() || def.role == Role::EarlyDef)
            }
        }
    }
}
