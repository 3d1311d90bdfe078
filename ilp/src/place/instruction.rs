//! One form for all that reads and writes places: ops, moves, forgets and the effects of edges.

use super::storage::{Part, Place, Storage, constraint};
use crate::source::commuted;
use regcert_allocators::region::Code;
use regcert_spec::model::positions;
use regcert_spec::{
    Action, Constraint, EdgeEffect, InstId, ListedStep, Location, Op, OpId, OpKind, Operand,
    OperandSpec, RegId, Rest, Role, Variant,
};
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::sync::Arc;

/// By place: how many of its low bits may still be read.
pub(super) type Needs = BTreeMap<Place, u32>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// The source's op, with its commuting operands exchanged or not.
    Op {
        base: OpId,
        is_swapped: bool,
    },
    /// Any other variant. It is left as it is.
    Variant(OpId),
    Move,
    Forget,
    /// What an edge does before its code runs.
    Arrival,
}

#[derive(Clone)]
pub(super) struct Access {
    pub parts: SmallVec<Part, 1>,
    /// Whether it must keep its location.
    pub is_pinned: bool,
    /// The low bits of its place that a use needs, or that are needed after a def.
    pub need: u32,
    /// Whether a def leaves bits in its place that are still needed.
    pub merges: bool,
}

impl Access {
    /// Its place, if it has bits of just one.
    pub fn place(&self) -> Option<Place> {
        match self.parts[..] {
            [Part { place, .. }] => Some(place),
            _ => None,
        }
    }

    /// Whether it has the low bits of just one place.
    pub fn is_plain(&self) -> bool {
        matches!(self.parts[..], [Part { offset: 0, .. }])
    }
}

pub(super) struct Instruction {
    pub kind: Kind,
    pub op: Arc<Op>,
    pub step: ListedStep,
    /// By operand.
    pub accesses: SmallVec<Access, 3>,
    /// How many effects come before it in its block.
    pub segment: usize,
    /// The places that it uses in a way that no one value describes, such as a tuple's.
    pub tangles: Vec<Place>,
}

impl Instruction {
    /// If `step` is an effect, it stands for `effect`.
    pub fn new(code: &Code, storage: &Storage, step: &ListedStep, effect: Option<InstId>) -> Self {
        let (target, function) = (code.target, code.function);
        let (kind, op) = match step.action {
            Action::Op(base) => (Kind::Op { base, is_swapped: false }, function.ops[base].clone()),
            Action::Variant(id) => match code.variant(id) {
                it @ &Variant { base, .. } if *it == commuted(&function.ops[base], base) => {
                    (Kind::Op { base, is_swapped: true }, function.ops[base].clone())
                }
                other => (Kind::Variant(other.base), Arc::new(other.op.clone())),
            },
            Action::Move(rule) => {
                let rule = &target.moves[rule];
                let end = |role, end| OperandSpec {
                    align: rule.align,
                    rest: rule.rest,
                    ..OperandSpec::new(role, constraint(end), rule.width)
                };
                let operands = vec![end(Role::Def, rule.to), end(Role::Use, rule.from)];
                (Kind::Move, auxiliary(operands, &rule.clobbers))
            }
            Action::Forget => {
                let bits = storage.parts(step.operands[0].location, u16::MAX);
                let width = bits.iter().map(|part| part.width as u16).sum();
                let def = OperandSpec::new(Role::Def, Constraint::Any, width);
                (Kind::Forget, auxiliary(vec![def], &[]))
            }
        };
        let mut instruction = Self::of(storage, kind, op, step.clone());
        let source = effect.filter(|_| instruction.op.kind.is_effect());
        for (position, access) in instruction.accesses.iter_mut().enumerate() {
            let is_named = |inst| {
                let mut operands = positions(&instruction.op, position);
                operands.any(|at| matches!(function.operands(inst)[at], Operand::Reg(_)))
            };
            access.is_pinned = matches!(kind, Kind::Variant(_)) || source.is_some_and(is_named);
        }
        instruction
    }

    pub fn arrival(storage: &Storage, effect: &EdgeEffect) -> Self {
        let def = |&register: &RegId| {
            let width = storage.target.registers[register].width() as u16;
            let spec = OperandSpec::new(Role::Def, Constraint::Fixed(register), width);
            OperandSpec { rest: Rest::Trashes, ..spec }
        };
        let op = auxiliary(effect.defs.iter().map(def).collect(), &effect.clobbers);
        let step = ListedStep::new(Action::Forget, effect.defs.iter().copied().map(Location::Reg));
        Self::of(storage, Kind::Arrival, op, step)
    }

    fn of(storage: &Storage, kind: Kind, op: Arc<Op>, step: ListedStep) -> Self {
        let access = |(spec, placed): (&OperandSpec, &regcert_spec::Placed)| Access {
            parts: storage.parts(placed.location, spec.width),
            is_pinned: false,
            need: 0,
            merges: false,
        };
        let accesses = op.operands.iter().zip(&step.operands).map(access).collect();
        Self { kind, op, step, accesses, segment: 0, tangles: Vec::new() }
    }

    pub fn base(&self) -> Option<OpId> {
        match self.kind {
            Kind::Op { base, .. } | Kind::Variant(base) => Some(base),
            _ => None,
        }
    }

    pub fn is_def(&self, position: usize) -> bool {
        self.op.operands[position].role.is_def()
    }

    pub fn defs(&self) -> impl Iterator<Item = (usize, &Access)> {
        self.accesses.iter().enumerate().filter(|&(position, _)| self.is_def(position))
    }

    /// The places of its operands and clobbers.
    pub fn places(&self) -> impl Iterator<Item = Place> {
        let named = self.accesses.iter().flat_map(|access| &access.parts).map(|part| part.place);
        named.chain(self.op.clobbers.iter().map(|piece| piece.cell.index()))
    }

    /// Whether it is a move that carries all that is needed of its destination.
    pub fn is_copy(&self) -> bool {
        self.kind == Kind::Move
            && self.op.clobbers.is_empty()
            && self.accesses.iter().all(Access::is_plain)
            && self.accesses[0].need <= self.op.operands[0].width.into()
    }

    /// The lowest bit of `place` that it clobbers.
    pub fn clobbers_from(&self, place: Place) -> Option<u32> {
        let own = self.op.clobbers.iter().filter(|piece| piece.cell.index() == place);
        own.map(|piece| piece.offset.into()).min()
    }

    /// Turns the `needs` after it into those before it, and returns what that showed of its operands.
    pub fn go_back(
        &self,
        storage: &Storage,
        needs: &mut Needs,
    ) -> (SmallVec<Access, 3>, Vec<Place>) {
        let (mut accesses, mut tangles) = (self.accesses.clone(), Vec::new());
        let mut written = SmallVec::<Place, 4>::new();
        for (spec, access) in self.op.operands.iter().zip(&mut accesses) {
            let reads_register =
                !spec.role.is_def() && access.place().is_some_and(|it| !storage.is_slot(it));
            if !access.is_plain() && !reads_register {
                tangles.extend(access.parts.iter().map(|part| part.place));
            }
            for part in access.parts.iter().filter(|_| spec.role.is_def()) {
                access.need = needs.get(&part.place).copied().unwrap_or(0);
                let rest = if storage.is_slot(part.place) { Rest::Keeps } else { spec.rest };
                access.merges = match rest {
                    Rest::Keeps => part.offset > 0 || access.need > part.width,
                    Rest::Zeroes => part.offset > 0,
                    Rest::Trashes => false,
                };
                let is_clobbered = access.merges && self.clobbers_from(part.place).is_some();
                tangles
                    .extend((is_clobbered || written.contains(&part.place)).then_some(part.place));
                written.push(part.place);
                if !access.merges {
                    needs.remove(&part.place);
                }
            }
        }
        for part in self.op.clobbers.iter().copied().map(Part::from) {
            match needs.get(&part.place) {
                Some(&need) if part.offset == 0 && need <= part.width => {
                    _ = needs.remove(&part.place)
                }
                Some(&need) if part.offset < need => tangles.push(part.place),
                _ => {}
            }
        }
        let is_plain_move = self.kind == Kind::Move && accesses.iter().all(Access::is_plain);
        let carried = if is_plain_move { accesses[0].need } else { u32::MAX };
        for (position, access) in accesses.iter_mut().enumerate() {
            let is_read = !self.is_def(position) && !self.step.operands[position].flags.undef;
            for part in access.parts.iter().filter(|_| is_read && carried > 0) {
                access.need = carried.min(part.offset + part.width);
                let need = needs.entry(part.place).or_default();
                *need = access.need.max(*need);
            }
        }
        (accesses, tangles)
    }
}

fn auxiliary(operands: Vec<OperandSpec>, clobbers: &[regcert_spec::Piece]) -> Arc<Op> {
    Arc::new(Op { kind: OpKind::Copy, operands, clobbers: clobbers.to_vec(), ..Op::default() })
}
