//! Which bits an instruction reads and writes, in one address space for cells and the frame.

use crate::region::{Code, Node};
use regcert_spec::{
    Action, CellId, CellKind, Endpoint, ListedStep, Location, MoveId, MoveRule, Piece, RegId, Rest,
    Target,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;

/// A run of bits.
pub(super) type Bits = Range<u64>;
pub(super) type Footprint = SmallVec<Bits, 2>;

/// The address of the frame, above every cell.
pub(super) const FRAME: u64 = 1 << 32;

pub(super) fn meet(a: &Bits, b: &Bits) -> bool {
    a.start < b.end && b.start < a.end
}

pub(super) fn of_piece(piece: Piece) -> Bits {
    let start = (u64::from(piece.cell.0) << 16) + u64::from(piece.offset);
    start..start + u64::from(piece.width)
}

/// The cell that has `bits`, unless they are in the frame.
pub(super) fn cell_of(bits: &Bits) -> Option<CellId> {
    (bits.start < FRAME).then_some(CellId((bits.start >> 16) as u16))
}

pub(super) fn of_slot(offset: u32, width: u16) -> Bits {
    let start = FRAME + u64::from(offset) * 8;
    start..start + u64::from(width)
}

/// The low `width` bits of `register`, and the others that a write with `rest` changes.
pub(super) fn of_register(target: &Target, register: RegId, width: u16, rest: Rest) -> Footprint {
    let mut left = width;
    let reached = |&piece: &Piece| {
        let (cell, width) = (target.cells[piece.cell].width, piece.width.min(left));
        left -= width;
        of_piece(match rest {
            Rest::Keeps => Piece { width, ..piece },
            Rest::Zeroes => Piece { width: cell - piece.offset, ..piece },
            Rest::Trashes => Piece { offset: 0, width: cell, ..piece },
        })
    };
    target.registers[register].pieces.iter().map(reached).collect()
}

/// Every bit of every cell of `register`.
pub(super) fn cells_of(target: &Target, register: RegId) -> Footprint {
    of_register(target, register, 0, Rest::Trashes)
}

pub(super) fn is_general(target: &Target, register: RegId) -> bool {
    let mut pieces = target.registers[register].pieces.iter();
    pieces.all(|piece| target.cells[piece.cell].kind == CellKind::General)
}

fn of_location(target: &Target, location: Location, width: u16, rest: Rest) -> Footprint {
    match location {
        Location::Reg(register) => of_register(target, register, width, rest),
        Location::Slot(offset) => std::iter::once(of_slot(offset, width)).collect(),
        Location::Missing => Footprint::new(),
    }
}

/// What one instruction reads, and what it then writes or leaves undefined.
#[derive(Default)]
pub(super) struct Access {
    pub reads: Vec<Bits>,
    pub writes: Vec<Bits>,
}

impl Access {
    pub fn of_step(&mut self, code: &Code, step: &ListedStep) -> &Self {
        self.reads.clear();
        self.writes.clear();
        let at = |position: usize, width, rest| {
            of_location(code.target, step.operands[position].location, width, rest)
        };
        if let Some(op) = code.form(step) {
            for (position, spec) in op.operands.iter().enumerate() {
                match spec.role.is_def() {
                    true => self.writes.extend(at(position, spec.width, spec.rest)),
                    false => self.reads.extend(at(position, spec.width, Rest::Keeps)),
                }
            }
            self.writes.extend(op.clobbers.iter().copied().map(of_piece));
        } else if let Some(Transfer { rule, .. }) = Transfer::of(code.target, step) {
            self.writes.extend(at(0, rule.width, rule.rest));
            self.writes.extend(rule.clobbers.iter().copied().map(of_piece));
            self.reads.extend(at(1, rule.width, Rest::Keeps));
        } else if let Location::Reg(register) = step.operands[0].location {
            self.writes.extend(of_register(code.target, register, u16::MAX, Rest::Keeps));
        }
        self
    }
}

/// The bits that change on arrival at `node`, before its code runs.
pub(super) fn written_on_entry<'a>(
    code: &Code<'a>,
    node: Node,
) -> impl Iterator<Item = Bits> + use<'a> {
    let (target, function) = (code.target, code.function);
    let effect =
        if let Node::Edge(edge) = node { function.edges[edge].effect.as_deref() } else { None };
    effect.into_iter().flat_map(move |effect| {
        let defs = effect.defs.iter().flat_map(move |&register| cells_of(target, register));
        effect.clobbers.iter().copied().map(of_piece).chain(defs)
    })
}

/// A move, spill or reload.
#[derive(Clone, Copy)]
pub(super) struct Transfer<'a> {
    pub rule: &'a MoveRule,
    pub to: Location,
    pub from: Location,
}

impl<'a> Transfer<'a> {
    pub fn of(target: &'a Target, step: &ListedStep) -> Option<Self> {
        let Action::Move(rule) = step.action else { return None };
        let [to, from] = [0, 1].map(|position| step.operands[position].location);
        Some(Self { rule: &target.moves[rule], to, from })
    }
}

/// Finds moves of one target, and remembers them.
#[derive(Default)]
pub(super) struct MoveFinder(FxHashMap<(Location, Location, u16, Rest), Option<MoveId>>);

impl MoveFinder {
    /// A move of `width` bits that clobbers nothing, and changes no more of a destination register
    /// than `rest` says. It zeroes if `rest` does.
    pub fn find(
        &mut self,
        target: &Target,
        (to, from): (Location, Location),
        width: u16,
        rest: Rest,
    ) -> Option<ListedStep> {
        let accepts = |rule: &MoveRule, end, location| match (end, location) {
            (Endpoint::Class(class), Location::Reg(register)) => {
                let pieces = &target.registers[register].pieces;
                let all = target.registers[register].width();
                let lower = all - u32::from(pieces[pieces.len() - 1].width);
                target.in_class(class, register) && (lower + 1..=all).contains(&width.into())
            }
            (Endpoint::Memory, Location::Slot(offset)) => offset % u32::from(rule.align) == 0,
            _ => false,
        };
        let suits = |rule: &MoveRule| {
            let rest_suits =
                rule.rest == rest || rest == Rest::Trashes || matches!(to, Location::Slot(_));
            rule.width == width
                && rest_suits
                && rule.clobbers.is_empty()
                && accepts(rule, rule.to, to)
                && accepts(rule, rule.from, from)
        };
        let search = || target.moves.iter().position(suits).map(MoveId::new);
        let rule = (*self.0.entry((to, from, width, rest)).or_insert_with(search))?;
        Some(ListedStep::new(Action::Move(rule), [to, from]))
    }
}
