//! Aliasing: which bits of which numbered cells an operand reaches.

use regcert_spec::{CellKind, Function, Location, Operand, Piece, RegId, Target, VarId};
use std::ops::Range;

/// Bits in one cell of the frame.
const WORD: u32 = 64;

/// One of the two programs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Allocated,
    Source,
}

/// A row of bits that an operand is part of.
#[derive(Clone, Copy)]
pub enum Place {
    Register(Side, RegId),
    /// A variable, from this bit on.
    Variable(VarId, u16),
    /// The frame, from this byte on.
    Slot(u32),
    /// It reads as undefined.
    Nowhere,
}

impl From<Operand> for Place {
    #[inline]
    fn from(operand: Operand) -> Self {
        match operand {
            Operand::Var { var, offset, .. } => Self::Variable(var, offset),
            Operand::Reg(register) => Self::Register(Side::Source, register),
            Operand::Undefined => Self::Nowhere,
        }
    }
}

impl From<Location> for Place {
    #[inline]
    fn from(location: Location) -> Self {
        match location {
            Location::Reg(register) => Self::Register(Side::Allocated, register),
            Location::Slot(byte) => Self::Slot(byte),
            Location::Missing => Self::Nowhere,
        }
    }
}

/// Bits `offset..offset + width` of a cell of `size` bits.
#[derive(Clone, Copy)]
pub struct Extent {
    pub cell: u32,
    pub offset: u16,
    pub width: u16,
    pub size: u16,
    pub kind: CellKind,
}

impl Extent {
    /// A piece of a register of the allocation.
    #[inline]
    pub fn of(target: &Target, Piece { cell, offset, width }: Piece) -> Self {
        let (size, kind) = (target.cells[cell].width, target.cells[cell].kind);
        Self { cell: cell.0.into(), offset, width, size, kind }
    }

    /// The same bits of a variable's private copy of the cell.
    #[inline]
    fn private(self, cell: u32) -> Self {
        Self { cell, kind: CellKind::General, ..self }
    }

    /// The rest of the cell above this extent.
    #[inline]
    pub fn above(self) -> Self {
        Self {
            offset: self.offset + self.width,
            width: self.size - self.offset - self.width,
            ..self
        }
    }
}

/// How many low bits of a register or a variable are the low bits of one cell of `size` bits. None
/// are if it starts higher up, or in a zero cell.
#[derive(Clone, Copy)]
struct Low {
    cell: u32,
    width: u16,
    size: u16,
}

impl From<Extent> for Low {
    #[inline]
    fn from(Extent { cell, offset, width, size, kind }: Extent) -> Self {
        Self { cell, width: if offset == 0 && kind != CellKind::Zero { width } else { 0 }, size }
    }
}

/// The numbering of cells that [`crate::invariants`] describes.
#[derive(Default)]
pub struct Layout {
    registers: u32,
    /// By register, in the allocation.
    lows: Vec<Low>,
    /// By variable: its first private cell, its width, and how many cells it has.
    variables: Vec<(Low, u16, u16)>,
    frame: Range<u32>,
}

impl Layout {
    pub fn reset(&mut self, target: &Target, function: &Function, frame_size: u32) {
        self.registers = target.cells.len() as u32;
        let mut next = 2 * self.registers;
        self.lows.clear();
        self.lows
            .extend(target.registers.iter().map(|it| Low::from(Extent::of(target, it.pieces[0]))));
        self.variables.clear();
        self.variables.extend(function.vars.iter().map(|var| {
            let (pieces, cell) = (&target.shape(var.class).pieces, next);
            next += pieces.len() as u32;
            let low = Extent::of(target, pieces[0]).private(cell).into();
            (low, target.classes[var.class].width, pieces.len() as u16)
        }));
        self.frame = next..next + frame_size.div_ceil(WORD / 8);
    }

    pub fn cell_count(&self) -> usize {
        self.frame.end as usize
    }

    pub fn is_frame(&self, cell: u32) -> bool {
        self.frame.contains(&cell)
    }

    pub fn side(&self, cell: u32) -> Option<Side> {
        let is_source = (self.registers..self.frame.start).contains(&cell);
        (cell < self.frame.end).then_some(if is_source { Side::Source } else { Side::Allocated })
    }

    /// For a register cell of the source, the same cell in the allocation.
    pub fn counterpart(&self, cell: u32) -> Option<u32> {
        cell.checked_sub(self.registers).filter(|&cell| cell < self.registers)
    }

    /// Rule E2: the private cells that become undefined for a def of `width` bits of `var`. A def of
    /// the whole is fresh without saying so, and one that fills the only cell leaves nothing to undo.
    #[inline]
    pub fn freshened(&self, var: VarId, width: u16, fresh: bool) -> Range<u32> {
        let (first, whole, cells) = self.variables[var.index()];
        let is_filled = cells == 1 && width == first.size;
        let count = if (fresh || width == whole) && !is_filled { cells } else { 0 };
        first.cell..first.cell + u32::from(count)
    }

    #[inline]
    pub fn width(&self, var: VarId) -> u16 {
        self.variables[var.index()].1
    }

    /// The number of the first of the target's cells on this side.
    #[inline]
    fn first_cell(&self, side: Side) -> u32 {
        if side == Side::Source { self.registers } else { 0 }
    }

    #[inline]
    pub fn piece(&self, target: &Target, side: Side, piece: Piece) -> Extent {
        let extent = Extent::of(target, piece);
        Extent { cell: self.first_cell(side) + extent.cell, ..extent }
    }

    /// A short cut for [`Self::extent`] where `width` bits of `place` are the low bits of one cell.
    /// It takes a reserved cell for a general one, since both are read and written alike.
    #[inline(always)]
    pub fn low(&self, place: Place, width: u16) -> Option<Extent> {
        let (first, low) = match place {
            Place::Register(side, id) => (self.first_cell(side), self.lows[id.index()]),
            Place::Variable(var, 0) => (0, self.variables[var.index()].0),
            Place::Slot(byte) if (8 * byte).is_multiple_of(WORD) => {
                (0, self.word(8 * byte).0.into())
            }
            _ => return None,
        };
        let (cell, size, kind) = (first + low.cell, low.size, CellKind::General);
        (width <= low.width).then_some(Extent { cell, offset: 0, width, size, kind })
    }

    /// As many of the `bits` of `place` as lie in one cell, from the lowest on.
    pub fn extent(
        &self,
        target: &Target,
        function: &Function,
        place: Place,
        bits: Range<u16>,
    ) -> Option<Extent> {
        let (whole, skip) = match place {
            Place::Register(side, register) => {
                let (_, piece, skip) = find(&target.registers[register].pieces, bits.start)?;
                (self.piece(target, side, piece), skip)
            }
            Place::Variable(var, offset) => {
                let pieces = &target.shape(function.vars[var].class).pieces;
                let (index, piece, skip) = find(pieces, offset + bits.start)?;
                (
                    Extent::of(target, piece).private(self.variables[var.index()].0.cell + index),
                    skip,
                )
            }
            Place::Slot(byte) => self.word(8 * byte + u32::from(bits.start)),
            Place::Nowhere => return None,
        };
        Some(Extent {
            offset: whole.offset + skip,
            width: (whole.width - skip).min(bits.end - bits.start),
            ..whole
        })
    }

    /// The word that holds this bit of the frame, and the bit's position in it.
    #[inline]
    fn word(&self, bit: u32) -> (Extent, u16) {
        let (cell, size) = (self.frame.start + bit / WORD, WORD as u16);
        (
            Extent { cell, offset: 0, width: size, size, kind: CellKind::General },
            (bit % WORD) as u16,
        )
    }
}

/// The piece that holds `bit`: its position, itself, and the bit's position in it.
fn find(pieces: &[Piece], mut bit: u16) -> Option<(u32, Piece, u16)> {
    for (&piece, index) in pieces.iter().zip(0..) {
        if bit < piece.width {
            return Some((index, piece, bit));
        }
        bit -= piece.width;
    }
    None
}
