//! LLVM's description of a target, as a [`Target`] and the way between the two numberings.

mod aarch64;
mod arm;
mod build;
mod constraints;
mod layout;
mod liveness;
mod powerpc;
mod profile;
mod riscv;
mod writes;
mod x86;

pub(crate) use liveness::Undefined;
pub(crate) use profile::Format;
pub(crate) use writes::{Architecture, UpperBits, Write};

use crate::wire::{Fault, RawRegister, RawTarget, Result};
use regcert_spec::{CellKind, ClassId, Endpoint, MoveId, Piece, RegId, Rest, Target};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// An opcode that spills or reloads.
#[derive(Clone, Copy)]
pub(crate) struct Spill {
    pub rule: MoveId,
    /// The rule for the members of `class` that `rule` does not accept.
    pub fallback: Option<MoveId>,
    pub class: ClassId,
    pub is_load: bool,
    /// The immediates that follow the slot when the access is to its first byte.
    pub address: &'static str,
    /// The bits of the slot that it accesses.
    pub slot_width: u16,
}

/// Bits of a variable or of a register.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    pub offset: u16,
    pub width: u16,
    /// The register that names those bits. For a variable, in the first member of its class.
    pub register: RegId,
}

/// One subtarget with one set of reserved and callee-saved registers.
pub(crate) struct Machine {
    pub(crate) target: Arc<Target>,
    raw: RawTarget,
    pub(crate) architecture: Architecture,
    /// The bank whose values a `COPY` to or from another bank converts.
    converting_bank: Option<u8>,
    /// Whether a `COPY` of a scalar may move its whole vector register.
    pub(crate) widens_copies: bool,
    /// By move: for a `COPY` that keeps or zeroes the rest of its cell, the one that trashes it.
    pub(crate) trashing_copies: Vec<Option<MoveId>>,
    /// The bank in which a narrow value is valid only if a write of its own width put it there.
    pub(crate) boxed: Option<u8>,
    /// By LLVM register.
    registers: Vec<Option<RegId>>,
    llvm_registers: Vec<u16>,
    /// By LLVM class.
    classes: Vec<Option<ClassId>>,
    pub(crate) llvm_classes: Vec<u32>,
    /// By class: the class without the members that LLVM never allocates.
    allocatable_classes: Vec<ClassId>,
    /// By move.
    pub(crate) spill_classes: Vec<Option<u32>>,
    /// By move.
    pub(crate) formats: Vec<Format>,
    /// By opcode.
    pub(crate) spills: FxHashMap<String, Spill>,
    /// By cell.
    allocatable: Vec<bool>,
    /// By register.
    pub(crate) carriers: Vec<Vec<RegId>>,
}

pub(crate) fn overlap(a: &Piece, b: &Piece) -> bool {
    a.cell == b.cell && a.offset < b.offset + b.width && b.offset < a.offset + a.width
}

/// Whether a set of LLVM's, such as a register mask, has the register with this number.
pub(crate) fn is_in(set: &[u8], number: u32) -> bool {
    set.get(number as usize / 8).is_some_and(|byte| byte >> (number % 8) & 1 == 1)
}

impl Machine {
    pub(crate) fn new(description: &[u8]) -> Result<Self> {
        build::machine(RawTarget::read(description)?)
    }

    /// The register that LLVM numbers so, unless the subtarget lacks it.
    #[inline]
    pub(crate) fn present(&self, number: u32) -> Option<RegId> {
        *self.registers.get(number as usize)?
    }

    #[inline]
    pub(crate) fn register(&self, number: u32) -> Result<RegId> {
        self.present(number).ok_or_else(|| match self.raw.registers.get(number as usize) {
            Some(register) => Fault::Outside(format!("`${}` is not modelled", register.name)),
            None => Fault::Protocol("a register is out of range"),
        })
    }

    /// Whether the register is reserved, and left out of the model.
    pub(crate) fn is_ignored(&self, number: u32) -> bool {
        self.present(number).is_none()
            && self.raw.registers.get(number as usize).is_some_and(|register| register.reserved)
    }

    /// Whether the register is reserved, holds values, and may change.
    pub(crate) fn is_reserved_variable(&self, number: u32) -> bool {
        self.present(number).is_some_and(|register| {
            self.target.is_reserved(register)
                && self.holds_values(register)
                && !self.raw.registers[number as usize].constant
        })
    }

    /// Whether a move can name `members` as one tuple, in this order.
    pub(crate) fn is_tuple(&self, members: &[RegId]) -> bool {
        let pieces = || members.iter().flat_map(|&member| self.pieces(member));
        (0..self.target.registers.len()).map(RegId::new).any(|tuple| {
            pieces().eq(self.pieces(tuple)) && self.find_move([Some(tuple); 2], |_| true).is_some()
        })
    }

    /// What a def of this register destroys, even if the subtarget has only a part of it or none.
    pub(crate) fn destroyed(&self, number: u32) -> Option<RegId> {
        self.present(number).or_else(|| {
            let parts = self.raw.registers.get(number as usize)?.parts.iter();
            parts
                .filter_map(|&(_, part)| self.present(part.into()))
                .max_by_key(|&id| self.width(id))
        })
    }

    pub(crate) fn llvm_register(&self, register: RegId) -> u32 {
        self.llvm_registers[register.index()].into()
    }

    #[inline]
    pub(crate) fn class(&self, number: u16) -> Option<ClassId> {
        *self.classes.get(usize::from(number))?
    }

    #[inline]
    pub(crate) fn pieces(&self, register: RegId) -> &[Piece] {
        &self.target.registers[register].pieces
    }

    #[inline]
    pub(crate) fn width(&self, register: RegId) -> u16 {
        self.target.registers[register].width() as u16
    }

    #[inline]
    pub(crate) fn touches(&self, register: RegId, pieces: &[Piece]) -> bool {
        self.pieces(register).iter().any(|a| pieces.iter().any(|b| overlap(a, b)))
    }

    #[inline]
    pub(crate) fn overlap(&self, a: RegId, b: RegId) -> bool {
        self.touches(a, self.pieces(b))
    }

    #[inline]
    pub(crate) fn kind(&self, register: RegId) -> CellKind {
        match self.target.is_reserved(register) {
            true => CellKind::Reserved,
            false => self.target.cells[self.pieces(register)[0].cell].kind,
        }
    }

    /// Whether `register` is of a kind that holds variables, unlike flags.
    #[inline]
    pub(crate) fn holds_values(&self, register: RegId) -> bool {
        self.allocatable[self.pieces(register)[0].cell.index()]
    }

    /// The flags that `operand` writes, unless it marks them dead.
    pub(crate) fn live_flags(&self, operand: &RawRegister) -> Option<RegId> {
        let register = self
            .present(operand.number)
            .filter(|_| operand.is_def && !operand.is_virtual && !operand.ends)?;
        (!self.holds_values(register) && self.kind(register) == CellKind::General)
            .then_some(register)
    }

    /// Whether this run of the allocator leaves some registers virtual.
    pub(crate) fn postpones(&self) -> bool {
        self.raw.vectors_only
    }

    /// Whether this run of the allocator leaves registers like `register` virtual.
    #[inline]
    pub(crate) fn is_postponed(&self, register: RegId) -> bool {
        self.raw.vectors_only && self.get_bank_name(register) != "vector"
    }

    /// The sub-register of `register` with LLVM's `index`, if its bits are consecutive there.
    pub(crate) fn part(&self, register: RegId, index: u16) -> Result<Part> {
        let find = || {
            let parts = &self.raw.registers[self.llvm_register(register) as usize].parts;
            let part = self.present(parts.iter().find(|part| part.0 == index)?.1.into())?;
            let (outer, inner) = (self.pieces(register), self.pieces(part));
            let first = outer.iter().position(|piece| piece.cell == inner[0].cell)?;
            let below: u16 = outer[..first].iter().map(|piece| piece.width).sum();
            let offset = below + inner[0].offset.checked_sub(outer[first].offset)?;
            let is_consecutive = inner.len() == 1 || outer[first..].starts_with(inner);
            is_consecutive.then(|| Part { offset, width: self.width(part), register: part })
        };
        find().ok_or_else(|| {
            let name = &self.target.registers[register].name;
            Fault::Outside(format!("sub-register {index} of `${name}` is no run of its bits"))
        })
    }

    /// For a sub-register that is no run of a variable's bits: the whole of it, and the offset and
    /// width in the variable of each of its pieces.
    pub(crate) fn scattered_part(
        &self,
        class: ClassId,
        index: u16,
    ) -> Option<(Part, Vec<(u16, u16)>)> {
        let whole = self.target.classes[class].members[0];
        self.part(whole, index).err()?;
        let parts = &self.raw.registers[self.llvm_register(whole) as usize].parts;
        let register = self.present(parts.iter().find(|part| part.0 == index)?.1.into())?;
        let outer = self.pieces(whole);
        let runs = self.pieces(register).iter().map(|inner| {
            let at = outer.iter().position(|piece| piece.cell == inner.cell)?;
            let below: u16 = outer[..at].iter().map(|piece| piece.width).sum();
            Some((below + inner.offset.checked_sub(outer[at].offset)?, inner.width))
        });
        Some((
            Part { offset: 0, width: self.width(register), register },
            runs.collect::<Option<_>>()?,
        ))
    }

    /// The bits that an operand with the sub-register `index`, or 0, names in a variable.
    #[inline]
    pub(crate) fn variable_part(&self, class: ClassId, index: u16) -> Result<Part> {
        let class = &self.target.classes[class];
        match index {
            0 => Ok(Part { offset: 0, width: class.width, register: class.members[0] }),
            _ => self.part(class.members[0], index),
        }
    }

    /// The largest class that could hold `part`: all that an unconstrained operand may be given.
    pub(crate) fn widest_class(&self, part: Part) -> Option<ClassId> {
        let classes = &self.target.classes;
        (0..classes.len())
            .map(ClassId::new)
            .filter(|&id| {
                classes[id].width == part.width && self.target.in_class(id, part.register)
            })
            .max_by_key(|&id| (classes[id].order.len(), classes[id].members.len()))
    }

    /// What an instruction does to the rest of a cell when it writes `width` bits of a register
    /// like `register`. A call or inline assembly has no `opcode` that could tell.
    pub(crate) fn rest(&self, opcode: Option<&str>, register: RegId, width: u16) -> Rest {
        if self.fills_cells(register, width) {
            return Rest::Keeps;
        }
        let write = Write {
            opcode,
            bank: self.get_bank_name(register),
            width: width.min(self.pieces(register)[0].width),
            is_whole: width == self.width(register),
        };
        self.architecture.classify_write(write).to_rest()
    }

    pub(crate) fn fills_cells(&self, register: RegId, width: u16) -> bool {
        let cells = self.pieces(register).iter().map(|piece| self.target.cells[piece.cell].width);
        cells.map(u32::from).sum::<u32>() == u32::from(width)
    }

    fn get_bank_name(&self, register: RegId) -> &str {
        &self.target.banks[usize::from(self.target.bank(register))]
    }

    /// The same for a source copy of `width` bits: what the move that it may become is sure to do.
    pub(crate) fn rest_of_copy(&self, to: RegId, from: RegId, width: u16) -> Rest {
        if self.fills_cells(to, width) {
            return Rest::Keeps;
        }
        // Every move of a mask carries the zeros above it, whatever the width of its class.
        if [to, from].iter().any(|&register| self.get_bank_name(register) == "mask") {
            return Rest::Zeroes;
        }
        let is_whole = self.pieces(to).len() == 1 && width == self.width(to);
        let rule = is_whole.then(|| self.find_move([Some(to); 2], |_| true)).flatten();
        rule.map_or(Rest::Trashes, |rule| self.target.moves[rule].rest)
    }

    /// Whether a `COPY` between registers like these is a move. Any other is an effect.
    #[inline]
    pub(crate) fn can_move(&self, to: RegId, from: RegId) -> bool {
        let converts = |register| Some(self.target.bank(register)) == self.converting_bank;
        self.holds_values(to)
            && self.holds_values(from)
            && self.kind(to) == CellKind::General
            && converts(to) == converts(from)
            && !self.is_mask_extension(to, from)
    }

    /// Whether a `COPY` between registers like these is a `kmovd`, on whose zeros LLVM counts even
    /// if the mask has 64 bits. Rule E3 would only carry zeros, so it is an effect.
    pub(crate) fn is_mask_extension(&self, to: RegId, from: RegId) -> bool {
        self.width(to) == 32 && self.get_bank_name(from) == "mask" && self.raw.has("avx512bw")
    }

    /// The first move with these ends, `None` being memory, whose width `fits`.
    pub(crate) fn find_move(
        &self,
        ends: [Option<RegId>; 2],
        fits: impl Fn(u16) -> bool,
    ) -> Option<MoveId> {
        let mut rules = (0..self.target.moves.len()).map(MoveId::new);
        rules.find(|&rule| self.accepts_ends(rule, ends) && fits(self.target.moves[rule].width))
    }

    /// Whether `rule` can write the first of `ends` and read the second, `None` being memory.
    #[inline]
    pub(crate) fn accepts_ends(&self, rule: MoveId, ends: [Option<RegId>; 2]) -> bool {
        let accepts = |end: Endpoint, register: Option<RegId>| match (end, register) {
            (Endpoint::Class(class), Some(register)) => self.target.in_class(class, register),
            (end, register) => end == Endpoint::Memory && register.is_none(),
        };
        let rule = &self.target.moves[rule];
        accepts(rule.to, ends[0]) && accepts(rule.from, ends[1])
    }

    /// The bits of general cells that are in no register that LLVM's `mask` preserves.
    pub(crate) fn clobbers(&self, mask: &[u8]) -> Vec<Piece> {
        let mut kept: Vec<Piece> = Vec::new();
        for (register, &number) in self.target.registers.iter().zip(&self.llvm_registers) {
            kept.extend(register.pieces.iter().filter(|_| is_in(mask, number.into())));
        }
        kept.sort_unstable();
        let (mut kept, mut clobbers) = (kept.into_iter().peekable(), Vec::new());
        for (index, cell) in self.target.cells.iter().enumerate() {
            let id = regcert_spec::CellId::new(index);
            let mut offset = 0;
            let preserved = std::iter::from_fn(|| kept.next_if(|piece| piece.cell == id));
            for next in preserved.chain([Piece { cell: id, offset: cell.width, width: 0 }]) {
                if next.offset > offset && cell.kind == CellKind::General {
                    clobbers.push(Piece { cell: id, offset, width: next.offset - offset });
                }
                offset = offset.max(next.offset + next.width);
            }
        }
        clobbers
    }
}
