//! The rules of one instruction: whether a choice agrees with those made before it.

use super::{Choice, Kind, Problem, Request, Solver};
use crate::analysis::{Access, InstrKind, Pos, ValueId};
use crate::machine::{ClobberId, Machine, Unit};
use regcert_spec::{Constraint, RegId, Rest, Role};

/// What a unit holds. Two requests may share a unit if they want the same bits in it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Nothing,
    /// A value, from this bit up.
    Bits(ValueId, u16),
    /// A result.
    Written,
}

#[derive(Clone, Copy)]
enum Time {
    Before,
    After,
}

/// A state of the claims to which they can return.
#[derive(Clone, Copy, Default)]
pub(super) struct Mark {
    trail: usize,
    in_memory: usize,
    slots_written: usize,
}

#[derive(Default)]
pub(super) struct Claims {
    /// By unit and time.
    contents: Vec<[Content; 2]>,
    /// What was claimed, in order.
    trail: Vec<(Unit, Time)>,
    /// Operands in slots.
    in_memory: usize,
    pub slots_written: Vec<ValueId>,
}

impl Claims {
    pub fn reset(&mut self, units: usize) {
        self.undo(Mark::default());
        self.contents.resize(units, [Content::Nothing; 2]);
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        let (trail, slots_written) = (self.trail.len(), self.slots_written.len());
        Mark { trail, in_memory: self.in_memory, slots_written }
    }

    #[inline]
    pub fn undo(&mut self, mark: Mark) {
        for (unit, time) in self.trail.drain(mark.trail..) {
            self.contents[unit.index()][time as usize] = Content::Nothing;
        }
        self.in_memory = mark.in_memory;
        self.slots_written.truncate(mark.slots_written);
    }

    /// Whether no claim is in the way of `value` being in `register` throughout.
    #[inline]
    pub fn allow(&self, machine: &Machine, value: ValueId, register: RegId) -> bool {
        machine.unit_bits(register).all(|(unit, bit)| {
            let agrees =
                |&known: &Content| known == Content::Nothing || known == Content::Bits(value, bit);
            self.contents[unit.index()].iter().all(agrees)
        })
    }

    #[inline]
    fn take(&mut self, problem: &Problem, unit: Unit, time: Time, content: Content) -> bool {
        let known = &mut self.contents[unit.index()][time as usize];
        if *known != Content::Nothing {
            return *known == content && content != Content::Written;
        }
        *known = content;
        self.trail.push((unit, time));
        !problem.is_physical(unit, time)
    }

    /// Claims `register` for the bits of `value` from `offset` up.
    #[inline]
    fn hold(
        &mut self,
        problem: &Problem,
        register: RegId,
        time: Time,
        value: ValueId,
        offset: u16,
    ) -> bool {
        problem.cx.machine.unit_bits(register).all(|(unit, bit)| {
            self.take(problem, unit, time, Content::Bits(value, bit.wrapping_add(offset)))
        })
    }

    #[inline]
    fn write(&mut self, problem: &Problem, units: &[Unit], time: Time) -> bool {
        units.iter().all(|&unit| self.take(problem, unit, time, Content::Written))
    }

    /// Whether no def writes `register` at `time`.
    fn is_unwritten(&self, problem: &Problem, register: RegId, time: Time) -> bool {
        problem.cx.machine.units(register).iter().all(|&unit| {
            self.contents[unit.index()][time as usize] != Content::Written
                && !problem.is_physical(unit, time)
        })
    }
}

impl Problem<'_> {
    #[inline]
    fn is_physical(&self, unit: Unit, time: Time) -> bool {
        let pos = match time {
            Time::Before => Pos::early(self.inst),
            Time::After => Pos::def(self.inst),
        };
        self.cx.program.physical.is_live(unit, pos)
    }

    #[inline]
    fn is_clobbered(&self, register: RegId) -> bool {
        self.cx.machine.clobbers(self.cx.program.insts[self.inst].clobbers).hits(register)
    }

    #[inline]
    fn name(&self, whole: RegId, offset: u16, access: &Access) -> Option<RegId> {
        self.cx.machine.name(whole, offset, access.width, access.constraint)
    }

    /// Whether an edge that needs `value`, a result of its terminator, destroys `register`.
    fn is_lost_on_edge(&self, value: ValueId, register: RegId) -> bool {
        let (function, program) = (self.cx.function, self.cx.program);
        program.cfg.edges(function, program.insts[self.inst].block).any(|edge| {
            let set = program.edge_clobbers[edge.index()];
            set != ClobberId::NONE
                && self.cx.machine.clobbers(set).hits(register)
                && program.crosses(function, edge, value)
        })
    }

    /// Whether a slot for the def `request` would hold another value, its tied input, while a second
    /// return could read it, although a register would do.
    fn exposes_tied_input(&self, request: &Request) -> bool {
        let (program, def) = (self.cx.program, &self.accesses[request.position]);
        let is_other = |input: &Access| input.has_value() && input.value != def.value;
        let is_live_across = |&call: &u32| program.is_live(def.value, Pos::def(call as usize));
        def.tied.is_some_and(|tied| is_other(&self.accesses[usize::from(tied)]))
            && program.returns_twice.iter().any(is_live_across)
            && request.forced.is_none()
            && self.guide(request).is_some_and(|guide| guide.constraint != Constraint::Memory)
    }

    /// Whether the operand at `position` may be in a slot.
    fn fits_slot(&self, position: usize) -> bool {
        let access = &self.accesses[position];
        let align = Self::alignment(self.cx, self.inst, position);
        let is_spillable = !access.has_value() || self.cx.program.values[access.value].spillable;
        access.accepts_memory()
            && (is_spillable || access.constraint == Constraint::Memory)
            && access.width.is_multiple_of(8)
            && access.offset.is_multiple_of(8)
            && (access.offset / 8).is_multiple_of(align)
    }
}

impl Solver {
    /// Gives `choice` to the request at `index`, unless that breaks a rule.
    #[inline]
    pub(super) fn claim(&mut self, problem: &Problem, index: usize, choice: Choice) -> bool {
        let (request, mark) = (self.requests[index], self.claims.mark());
        self.effort += 1;
        let is_legal = match (request.kind, choice) {
            (_, Choice::Slot) => self.claim_slot(problem, &request),
            (Kind::Use, Choice::Whole(register)) => {
                self.claim_use(problem, &request, register, true)
            }
            (Kind::Use, Choice::Part(register)) => {
                self.claim_use(problem, &request, register, false)
            }
            (Kind::Def, Choice::Whole(register)) => self.claim_def(problem, &request, register),
            (kind, Choice::Whole(register)) => {
                self.claims.hold(problem, register, Time::Before, request.value, 0)
                    && (kind == Kind::Staging
                        || !problem.is_clobbered(register)
                            && (request.forced.is_some()
                                || !self.dies_on_edge(problem.cx, register))
                            && self.claims.hold(problem, register, Time::After, request.value, 0))
            }
            (_, Choice::Part(_)) => false,
        };
        if is_legal {
            self.requests[index].choice = choice;
        } else {
            self.claims.undo(mark);
        }
        is_legal
    }

    #[inline]
    fn claim_use(
        &mut self,
        problem: &Problem,
        request: &Request,
        register: RegId,
        is_whole: bool,
    ) -> bool {
        let access = &problem.accesses[request.position];
        let (is_named, offset) = match is_whole {
            true => (problem.name(register, access.offset, access).is_some(), 0),
            false => (problem.name(register, 0, access) == Some(register), access.offset),
        };
        let claims = &mut self.claims;
        let mut take = |time| match access.has_value() {
            true => claims.hold(problem, register, time, access.value, offset),
            false => claims.is_unwritten(problem, register, time),
        };
        is_named
            && take(Time::Before)
            && (access.role == Role::Use || !problem.is_clobbered(register) && take(Time::After))
    }

    fn claim_def(&mut self, problem: &Problem, request: &Request, whole: RegId) -> bool {
        let (machine, defs) = (problem.cx.machine, request.defs(problem.accesses));
        let rest = defs.clone().map(|(_, def)| def.rest).max_by_key(|&rest| rest as u8);
        let damage = machine.damage(whole, rest.unwrap_or_default());
        let is_early = defs.clone().any(|(_, def)| def.role == Role::EarlyDef);
        let mut is_private = is_early;
        for (_, def) in defs {
            let Some(name) = problem.name(whole, def.offset, def) else { return false };
            let Some(input) = def.tied.map(|tied| &problem.accesses[usize::from(tied)]) else {
                continue;
            };
            if problem.name(name, 0, input) != Some(name) {
                return false;
            }
            if request.updates {
                is_private |=
                    input.has_value() && (input.value, input.offset) != (def.value, def.offset);
            } else if input.has_value()
                && !is_early
                && !self.claims.hold(problem, name, Time::Before, input.value, input.offset)
            {
                return false;
            }
        }
        let is_ready = match is_private {
            true => self.claims.write(problem, damage, Time::Before),
            false => {
                !request.updates || self.claims.hold(problem, whole, Time::Before, request.value, 0)
            }
        };
        is_ready
            && !((is_early || request.updates) && problem.is_clobbered(whole))
            && self.claims.write(problem, damage, Time::After)
            && (self.edge_clobbers.is_empty() || !problem.is_lost_on_edge(request.value, whole))
    }

    fn claim_slot(&mut self, problem: &Problem, request: &Request) -> bool {
        let instr = &problem.cx.program.insts[problem.inst];
        let fits = match request.kind {
            Kind::Keep => false,
            Kind::Staging => return problem.cx.program.values[request.value].spillable,
            Kind::Use => problem.fits_slot(request.position),
            Kind::Def => {
                let def = &problem.accesses[request.position];
                // A slot cannot zero the bits above a part, so a part goes there only if it must.
                let must = def.constraint == Constraint::Memory && def.rest != Rest::Zeroes;
                self.claims.slots_written.push(request.value);
                request.position == request.last_position
                    && (problem.is_whole(def) || must || instr.kind == InstrKind::Undefine)
                    && problem.fits_slot(request.position)
                    && def.tied.is_none_or(|tied| problem.fits_slot(tied.into()))
                    && !problem.exposes_tied_input(request)
            }
        };
        self.claims.in_memory += 1;
        let limit = problem
            .cx
            .function
            .op(instr.source)
            .memory_limit
            .filter(|_| instr.kind == InstrKind::Op);
        fits && limit.is_none_or(|limit| self.claims.in_memory <= limit.into())
    }
}
