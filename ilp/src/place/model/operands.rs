//! The rows of an instruction: where its operands are, and which values outlast it.

use super::{ANY, Model, State};
use crate::place::instruction::{Instruction, Kind};
use crate::place::lives::Live;
use crate::place::storage::{Part, Place};
use crate::place::values::{Item, UNDEFINED, ValueId};
use crate::problem::{Sum, Term};
use regcert_spec::model::{positions, tie};
use regcert_spec::{Location, OperandSpec, Rest, Role};

/// An instruction as it was, or with its commuting operands exchanged, and whether that is chosen.
pub(in crate::place) struct Form {
    pub chosen: Term,
    pub is_exchanged: bool,
    pub operands: Vec<Operand>,
}

pub(in crate::place) type Choices = Vec<Form>;

/// A use, a def, or a def with the use that it is tied to.
pub(in crate::place) struct Operand {
    /// A def comes first.
    pub positions: Vec<usize>,
    pub options: Vec<Choice>,
    read: ValueId,
    written: ValueId,
}

pub(in crate::place) struct Choice {
    pub location: Location,
    pub term: Term,
    place: Place,
}

impl Model<'_> {
    /// Takes `state` past `item`, after which `live` is. If it `follows_gap`, a value that it does
    /// not read has already left the places that it overwrites.
    pub(super) fn instruction(
        &mut self,
        site: usize,
        item: &Item,
        state: &mut State,
        live: &Live,
        follows_gap: bool,
    ) -> Choices {
        let instruction = item.instruction;
        if !self.window.touches(instruction) {
            return Choices::new();
        }
        let chosen = match self.may_commute(instruction) {
            true => vec![self.problem.binary(0), self.problem.binary(0)],
            false => vec![Term::One],
        };
        self.problem.limit(Term::One, 1, &chosen);
        self.problem.at_most(chosen.iter().map(|&term| (term, 1)), 1);
        let forms = chosen.into_iter().zip([false, true]);
        let forms: Vec<_> = forms.map(|form| self.form(site, item, form, state)).collect();

        *state = self.outcome(item, &forms, state, live, follows_gap);
        forms
    }

    fn outcome(
        &mut self,
        item: &Item,
        forms: &[Form],
        state: &State,
        live: &Live,
        follows_gap: bool,
    ) -> State {
        let instruction = item.instruction;
        let operands = forms.iter().flat_map(|form| &form.operands);
        let defs = operands.filter(|operand| instruction.is_def(operand.positions[0]));
        let defs: Vec<_> = defs
            .flat_map(|def| def.options.iter().map(|it| (def.written, it.place, it.term)))
            .collect();
        let mut after = State::default();
        for (&(value, place), &term) in
            state.0.iter().filter(|((value, _), _)| live.contains(value))
        {
            let width = self.numbering.values[value].width;
            let is_contested = defs.iter().any(|def| def.1 == place);
            let outlasts = match instruction.clobbers_from(place) {
                Some(bit) if bit < width => Term::Zero,
                _ if is_contested && (!follows_gap || item.reads.contains(&value)) => {
                    self.problem.binary(0)
                }
                _ => term,
            };
            self.problem.limit(outlasts, 1, &[term]);
            after.set(value, place, outlasts);
        }
        let taken: Vec<_> = defs.iter().map(|&(_, place, term)| (place, term)).collect();
        self.share_out(&after, &taken);
        for cell in self.registers.clone() {
            self.note_writes(cell, taken.iter().filter(|it| it.0 == cell).map(|it| it.1));
        }
        for &value in item.writes.iter().filter(|value| live.contains(value)) {
            for &place in self.registers.iter().chain(&self.slots[value]).chain([&ANY]) {
                let is_there =
                    |at: Place| at == place || (place == ANY && !self.storage.is_slot(at));
                let ways: Sum = defs
                    .iter()
                    .filter(|def| def.0 == value && is_there(def.1))
                    .map(|def| def.2)
                    .collect();
                let term = match ways[..] {
                    [] => Term::Zero,
                    [only] => only,
                    _ => self.problem.binary(0),
                };
                self.problem.limit(term, 1, &ways);
                after.set(value, place, term);
            }
        }
        after
    }

    fn is_free(&self, instruction: &Instruction, position: usize) -> bool {
        instruction.accesses[position]
            .place()
            .is_some_and(|place| self.window.places.contains(&place))
    }

    /// Whether its operands can change places, and that makes a difference.
    fn may_commute(&self, instruction: &Instruction) -> bool {
        let op = &instruction.op;
        let Some(pair) = op.commutes.map(|(a, b)| [a, b].map(usize::from)) else { return false };
        matches!(instruction.kind, Kind::Op { .. })
            && pair.iter().all(|&at| {
                self.is_free(instruction, at)
                    && instruction.accesses[at].is_plain()
                    && !instruction.accesses[at].is_pinned
            })
            && (op.operands[pair[0]] != op.operands[pair[1]]
                || pair.iter().any(|&at| tie(op, at).is_some()))
    }

    fn form(
        &mut self,
        site: usize,
        item: &Item,
        (chosen, is_exchanged): (Term, bool),
        state: &State,
    ) -> Form {
        let (instruction, op) = (item.instruction, &item.instruction.op);
        let is_timed =
            op.operands.iter().any(|it| matches!(it.role, Role::EarlyDef | Role::LateUse));
        let origin = |position| {
            if is_exchanged { positions(op, position).last().unwrap_or(position) } else { position }
        };
        let mut operands = Vec::new();
        for (position, spec) in op.operands.iter().enumerate() {
            if !self.is_free(instruction, position)
                || (!spec.role.is_def() && tie(op, position).is_some())
            {
                continue;
            }
            let positions: Vec<_> =
                [position].into_iter().chain(spec.tied.map(usize::from)).collect();
            let read =
                positions.iter().map(|&at| item.reads[origin(at)]).max().unwrap_or(UNDEFINED);
            let mut operand =
                Operand { positions, options: Vec::new(), read, written: item.writes[position] };
            // An exchange would make the result keep the other input's bits.
            if !(is_exchanged && spec.tied.is_some() && instruction.accesses[position].merges) {
                self.offer_places(site, instruction, &mut operand, state, is_timed);
            }
            self.require_one(instruction, &operand, chosen, state);
            operands.push(operand);
        }
        let options = operands.iter().flat_map(|operand| &operand.options);
        let in_slots = options.filter(|it| self.storage.is_slot(it.place)).map(|it| (it.term, 1));
        if let Some(limit) = op.memory_limit {
            let is_in_slot =
                |&at: &usize| matches!(instruction.step.operands[at].location, Location::Slot(_));
            let others = (0..op.operands.len())
                .filter(|&at| !self.is_free(instruction, at) && op.operands[at].tied.is_none());
            let room = i64::from(limit) - others.filter(is_in_slot).count() as i64;
            self.problem.at_most(in_slots.collect::<Vec<_>>(), room);
        }
        if is_timed {
            self.keep_apart(instruction, &operands);
        }
        Form { chosen, is_exchanged, operands }
    }

    fn offer_places(
        &mut self,
        site: usize,
        instruction: &Instruction,
        operand: &mut Operand,
        state: &State,
        is_timed: bool,
    ) {
        let is_def = instruction.is_def(operand.positions[0]);
        let slots =
            &self.slots[if operand.read == UNDEFINED { operand.written } else { operand.read }];
        let own = instruction.accesses[operand.positions[0]]
            .place()
            .filter(|it| self.storage.is_slot(*it) && !slots.contains(it));
        for &place in self.registers.iter().chain(slots).chain(&own) {
            let there =
                if operand.read == UNDEFINED { Term::One } else { state.get(operand.read, place) };
            let Some(location) =
                self.location(instruction, operand, place).filter(|_| there != Term::Zero)
            else {
                continue;
            };
            let is_slot = self.storage.is_slot(place);
            let term = if is_def || is_slot || is_timed { self.problem.binary(0) } else { there };
            for &position in operand.positions.iter().filter(|_| is_slot) {
                self.problem.charge(term, self.access_price(site, instruction.is_def(position)));
            }
            self.problem.limit(term, 1, &[there]);
            operand.options.push(Choice { location, term, place });
        }
    }

    /// How `operand` can be in `place`.
    fn location(
        &self,
        instruction: &Instruction,
        operand: &Operand,
        place: Place,
    ) -> Option<Location> {
        let is_slot = self.storage.is_slot(place);
        let locate = |&position: &usize| {
            let OperandSpec { role, constraint, width, rest, align, .. } =
                instruction.op.operands[position];
            let (access, old) =
                (&instruction.accesses[position], instruction.step.operands[position]);
            let is_clobbered = instruction.clobbers_from(place).is_some();
            let has_its_bits = !role.is_def()
                || (access.need <= self.storage.bits(place)
                    && match access.merges {
                        true => (is_slot || rest == Rest::Keeps) && !is_clobbered,
                        false => !is_slot || access.need <= width.into(),
                    });
            let is_barred = (is_clobbered && matches!(role, Role::EarlyDef | Role::LateUse))
                || (is_slot && (old.flags.undef || instruction.kind == Kind::Forget));
            match access.is_pinned {
                _ if !has_its_bits || is_barred => None,
                true => (access.place() == Some(place)).then_some(old.location),
                false => self.storage.locate_part(
                    Part { place, offset: access.parts[0].offset, width: width.into() },
                    constraint,
                    align,
                ),
            }
        };
        let mut locations = operand.positions.iter().map(locate);
        let first = locations.next()??;
        locations.all(|other| other == Some(first)).then_some(first)
    }

    fn require_one(
        &mut self,
        instruction: &Instruction,
        operand: &Operand,
        chosen: Term,
        state: &State,
    ) {
        let terms: Vec<_> = operand.options.iter().map(|it| it.term).collect();
        self.problem.limit(chosen, 1, &terms);
        if instruction.is_def(operand.positions[0]) {
            self.problem.at_most(terms.iter().map(|&term| (term, 1)).chain([(chosen, -1)]), 0);
        }
        if operand.read != UNDEFINED {
            let slots = operand.options.iter().filter(|it| self.storage.is_slot(it.place));
            let ways: Vec<_> =
                slots.map(|it| it.term).chain([state.get(operand.read, ANY)]).collect();
            self.problem.limit(chosen, 1, &ways);
        }
    }

    /// Rule L6, for early defs and late uses.
    fn keep_apart(&mut self, instruction: &Instruction, operands: &[Operand]) {
        let role = |position: usize| instruction.op.operands[position].role;
        for (index, def) in
            operands.iter().enumerate().filter(|(_, it)| role(it.positions[0]).is_def())
        {
            for (_, other) in operands.iter().enumerate().filter(|(other, _)| *other != index) {
                if role(def.positions[0]) == Role::EarlyDef
                    || other.positions.iter().any(|&at| role(at) == Role::LateUse)
                {
                    for mine in &def.options {
                        let same = other.options.iter().filter(|it| it.place == mine.place);
                        self.problem.at_most(same.chain([mine]).map(|it| (it.term, 1)), 1);
                    }
                }
            }
        }
    }
}
