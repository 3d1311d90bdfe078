//! The bits that an instruction's operands tell later passes to regard as holding nothing.
//!
//! A def of a register ends the liveness of all that it stands for. If the instruction neither
//! writes some of those bits nor reads them, a later pass may delete the write that put them there.

use super::{Machine, overlap};
use crate::wire::RawRegister;
use regcert_spec::{CellKind, MoveId, Piece, RegId, Rest};

/// Bits that become undefined after an instruction.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Undefined {
    /// Those of this register.
    Register(RegId),
    /// The rest of this register's cell. The move, from the register to itself, says so.
    RestOfCell(RegId, MoveId),
}

impl Machine {
    /// The bits that a write of `register` changes, if it has this `rest`.
    pub(crate) fn list_changed_pieces(
        &self,
        register: RegId,
        rest: Rest,
    ) -> impl Iterator<Item = Piece> {
        self.pieces(register).iter().map(move |&piece| {
            let cell_width = self.target.cells[piece.cell].width;
            match rest {
                Rest::Keeps => piece,
                Rest::Zeroes => Piece { width: cell_width - piece.offset, ..piece },
                Rest::Trashes => Piece { offset: 0, width: cell_width, ..piece },
            }
        })
    }

    /// The bits that LLVM's liveness of `register` stands for.
    pub(crate) fn list_carried_pieces(&self, register: RegId) -> impl Iterator<Item = Piece> {
        self.carriers[register.index()].iter().flat_map(|&carrier| self.pieces(carrier)).copied()
    }

    /// What the physical defs among `operands` name beyond the bits that are `changed` or read.
    /// A use does not count if `is_ignored` holds for its index.
    pub(crate) fn find_unwritten_bits(
        &self,
        operands: &[RawRegister],
        is_ignored: impl Fn(usize) -> bool,
        mut changed: Vec<Piece>,
    ) -> Vec<Undefined> {
        let physical = || {
            let operands = operands.iter().enumerate().filter(|(_, operand)| !operand.is_virtual);
            operands.filter_map(|(index, it)| Some((index, it, self.destroyed(it.number)?)))
        };
        for (index, operand, register) in physical() {
            if !operand.is_def
                && !operand.undef
                && !is_ignored(index)
                && self.holds_variables(register)
            {
                changed.extend(self.list_carried_pieces(register));
            }
        }
        let defs = physical().filter(|(_, operand, _)| operand.is_def);
        defs.flat_map(|(_, _, register)| self.subtract_pieces(register, &changed)).collect()
    }

    /// The registers that an `IMPLICIT_DEF` of `register` with these `operands` undefines.
    pub(crate) fn list_redefined_registers(
        &self,
        operands: &[RawRegister],
        register: RegId,
    ) -> Vec<RegId> {
        let carriers = &self.carriers[register.index()];
        let reads_it = |operand: &RawRegister| {
            let other = self.present(operand.number).filter(|_| !operand.is_virtual);
            !operand.is_def
                && !operand.undef
                && other.is_some_and(|other| self.overlap(other, register))
        };
        match carriers.is_empty() || operands.iter().any(reads_it) {
            true => vec![register],
            false => carriers.clone(),
        }
    }

    /// Whether an allocation may keep a variable in `register`.
    pub(crate) fn holds_variables(&self, register: RegId) -> bool {
        self.kind(register) == CellKind::General && self.holds_values(register)
    }

    /// At least the bits that `register` stands for and that are not in `retained`.
    pub(crate) fn subtract_pieces(&self, register: RegId, retained: &[Piece]) -> Vec<Undefined> {
        let carriers = &self.carriers[register.index()];
        // LLVM does not say which bits of a status register its other names have.
        if !self.holds_variables(register) || carriers.is_empty() {
            let is_retained = self.touches(register, retained);
            return (!is_retained).then_some(Undefined::Register(register)).into_iter().collect();
        }
        let subtract_from = |&carrier: &RegId| {
            let piece = self.pieces(carrier)[0];
            let mut parts: Vec<&Piece> = retained.iter().filter(|it| overlap(it, &piece)).collect();
            parts.sort_unstable();
            let Some(first) = parts.first() else { return Some(Undefined::Register(carrier)) };
            let extend_run = |end: u16, part: &&Piece| match part.offset <= end {
                true => end.max(part.offset + part.width),
                false => end,
            };
            let end = parts.iter().fold(first.offset, extend_run);
            if first.offset <= piece.offset && end >= piece.offset + piece.width {
                return None;
            }
            let run = [Piece { width: end - first.offset, ..**first }];
            let inner = self.target.registers.iter().position(|other| other.pieces == run);
            let rest_of_cell = inner.map(RegId::new).and_then(|inner| {
                let copy = self.find_move([Some(inner); 2], |width| width == run[0].width)?;
                Some(Undefined::RestOfCell(inner, self.trashing_copies[copy.index()]?))
            });
            rest_of_cell.or(Some(Undefined::Register(carrier)))
        };
        carriers.iter().filter_map(subtract_from).collect()
    }
}
