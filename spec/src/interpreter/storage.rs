//! One program's storage, bit by bit, with the last write to each bit.

use super::history::{Holder, Provenance, Tracker};
use super::value::Bit;
use crate::{
    BlockId, CellId, CellKind, EdgeId, Function, Location, Operand, Piece, Rest, StepId, Target,
    VarId,
};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The last thing that changed a bit of the allocated program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    /// Nothing since the function was entered.
    None,
    /// A def of this instruction, or the rest of its cell.
    Def(StepId),
    /// A clobber of this instruction.
    Clobber(StepId),
    /// An `undef`, `killed` or `dead` flag on this instruction.
    Flag(StepId),
    /// The effect of this edge.
    Edge(EdgeId),
    /// The entry to this block, whose live-ins leave it out.
    NotLiveIn(BlockId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Unit {
    Cell(CellId),
    /// A variable's private copy of a cell.
    Private(VarId, CellId),
    Byte(u32),
}

impl Unit {
    fn to_holder(self) -> Holder {
        match self {
            Self::Cell(cell) | Self::Private(_, cell) => Holder::Cell(cell),
            Self::Byte(offset) => Holder::Byte(offset),
        }
    }
}

/// Bits of one unit of storage.
#[derive(Clone, Debug)]
pub(super) struct Extent {
    unit: Unit,
    bits: Range<usize>,
}

impl From<Piece> for Extent {
    fn from(piece: Piece) -> Self {
        Self {
            unit: Unit::Cell(piece.cell),
            bits: piece.offset.into()..usize::from(piece.offset + piece.width),
        }
    }
}

/// Bits `offset..offset + width` of the pieces laid end to end.
fn slice(pieces: &[Piece], unit: impl Fn(CellId) -> Unit, offset: u16, width: u16) -> Vec<Extent> {
    let (mut extents, mut start) = (Vec::new(), 0);
    for piece in pieces {
        let (low, high) = (offset.max(start), (offset + width).min(start + piece.width));
        if low < high {
            let bits = usize::from(piece.offset + (low - start))
                ..usize::from(piece.offset + (high - start));
            extents.push(Extent { unit: unit(piece.cell), bits });
        }
        start += piece.width;
    }
    extents
}

pub(super) fn of_location(target: &Target, location: Location, width: u16) -> Vec<Extent> {
    match location {
        Location::Reg(register) => slice(&target.registers[register].pieces, Unit::Cell, 0, width),
        Location::Slot(start) => (0..u32::from(width / 8))
            .map(|byte| Extent { unit: Unit::Byte(start + byte), bits: 0..8 })
            .collect(),
        Location::Missing => Vec::new(),
    }
}

pub(super) fn of_operand(
    target: &Target,
    function: &Function,
    operand: Operand,
    width: u16,
) -> Vec<Extent> {
    match operand {
        Operand::Var { var, offset, .. } => slice(
            &target.shape(function.vars[var].class).pieces,
            |cell| Unit::Private(var, cell),
            offset,
            width,
        ),
        Operand::Reg(register) => of_location(target, Location::Reg(register), width),
        Operand::Undefined => Vec::new(),
    }
}

#[derive(Clone, Copy)]
pub(super) struct Stored {
    pub bit: Bit,
    pub write: Write,
    /// The write that made the bit what it is, before any moves carried it here.
    pub first_write: Write,
    pub provenance: Provenance,
    /// When it was last written, on the clock of [`Storage::time`]; 0 if never.
    time: u32,
}

#[derive(Clone)]
pub(super) struct Storage<'a> {
    target: &'a Target,
    units: FxHashMap<Unit, Vec<Stored>>,
    /// Starts at 1, and advances at each first return of a returns-twice call.
    pub time: u32,
    /// Present only in a replay that explains a wrong read.
    pub tracker: Option<Tracker>,
}

impl<'a> Storage<'a> {
    pub fn new(target: &'a Target) -> Self {
        Self { target, units: FxHashMap::default(), time: 1, tracker: None }
    }

    fn kind(&self, unit: Unit) -> CellKind {
        if let Unit::Cell(cell) = unit { self.target.cells[cell].kind } else { CellKind::General }
    }

    /// Rule E1. The value that a cell holds on entry has the cell's own number.
    fn unit(&mut self, unit: Unit) -> &mut [Stored] {
        let (kind, cells) = (self.kind(unit), &self.target.cells);
        self.units.entry(unit).or_insert_with(|| {
            let width = if let Unit::Cell(cell) | Unit::Private(_, cell) = unit {
                cells[cell].width
            } else {
                8
            };
            let on_entry = |index| match unit {
                Unit::Cell(_) if kind == CellKind::Zero => Bit::Zero,
                Unit::Cell(cell) => Bit::Of { value: cell.0.into(), index },
                _ => Bit::Undefined,
            };
            (0..width)
                .map(|index| Stored {
                    bit: on_entry(index),
                    write: Write::None,
                    first_write: Write::None,
                    provenance: Provenance::default(),
                    time: 0,
                })
                .collect()
        })
    }

    pub fn read(&mut self, extents: &[Extent]) -> Vec<Stored> {
        let mut bits = Vec::new();
        extents.iter().for_each(|extent| {
            bits.extend_from_slice(&self.unit(extent.unit)[extent.bits.clone()])
        });
        bits
    }

    fn put(&mut self, extent: &Extent, bits: impl Iterator<Item = Bit>, write: Write) {
        let time = self.time;
        if self.kind(extent.unit) != CellKind::Zero {
            let (mut tracker, holder) = (self.tracker.take(), extent.unit.to_holder());
            let place = &mut self.unit(extent.unit)[extent.bits.clone()];
            place.iter_mut().zip(bits).for_each(|(stored, bit)| {
                let record =
                    |tracker: &mut Tracker| tracker.record_write(stored, bit, write, holder);
                let provenance = tracker.as_mut().map(record).unwrap_or_default();
                *stored = Stored { bit, write, first_write: write, provenance, time }
            });
            self.tracker = tracker;
        }
    }

    /// Every bit that has been read or written.
    pub fn list_bits(&self) -> impl Iterator<Item = (Holder, &Stored)> {
        self.units.iter().flat_map(|(unit, bits)| bits.iter().map(|bit| (unit.to_holder(), bit)))
    }

    pub fn undefine(&mut self, extent: &Extent, write: Write) {
        self.put(extent, std::iter::repeat(Bit::Undefined), write);
    }

    pub fn undefine_variable(&mut self, function: &Function, var: VarId) {
        for piece in &self.target.shape(function.vars[var].class).pieces {
            let bits = 0..self.target.cells[piece.cell].width.into();
            self.undefine(&Extent { unit: Unit::Private(var, piece.cell), bits }, Write::None);
        }
    }

    /// The bits of `extent`'s unit that lie above it.
    pub fn above(&mut self, extent: &Extent) -> Extent {
        Extent { unit: extent.unit, bits: extent.bits.end..self.unit(extent.unit).len() }
    }

    pub fn write(&mut self, extents: &[Extent], bits: &[Bit], rest: Rest, write: Write) {
        let mut bits = bits.iter().copied();
        for extent in extents {
            let above = self.above(extent);
            match rest {
                Rest::Keeps => {}
                Rest::Zeroes => self.put(&above, std::iter::repeat(Bit::Zero), write),
                Rest::Trashes => self.undefine(&Extent { bits: 0..above.bits.end, ..above }, write),
            }
            let own: Vec<Bit> = bits.by_ref().take(extent.bits.len()).collect();
            self.put(extent, own.into_iter(), write);
        }
    }

    /// After a move of `moved` to `extents`, remembers what first wrote each bit.
    pub fn inherit_history(&mut self, extents: &[Extent], moved: &[Stored]) {
        let (mut moved, mut tracker) = (moved.iter(), self.tracker.take());
        for extent in extents {
            let place = &mut self.unit(extent.unit)[extent.bits.clone()];
            for (stored, from) in place.iter_mut().zip(moved.by_ref()) {
                stored.first_write = from.first_write;
                tracker.iter_mut().for_each(|tracker| tracker.record_move(stored, from));
            }
        }
        self.tracker = tracker;
    }

    /// Rule E3: after a zeroing copy, keeps only those zeros that its input had, as `above_input`.
    pub fn inherit_zeros(&mut self, def: &[Extent], above_input: &[Stored]) {
        for (position, extent) in def.iter().enumerate() {
            let inherited = above_input.iter().filter(|_| position + 1 == def.len());
            let zeros = inherited
                .map(|stored| if stored.bit == Bit::Zero { Bit::Zero } else { Bit::Undefined });
            let above = self.above(extent);
            self.put(&above, zeros.chain(std::iter::repeat(Bit::Undefined)), Write::None);
        }
    }

    /// Rule E5: flags reach only the general cells of registers.
    pub fn honours_flags(&self, extent: &Extent) -> bool {
        matches!(extent.unit, Unit::Cell(_)) && self.kind(extent.unit) == CellKind::General
    }

    /// Rule E5: undefines every bit of a general cell that `live` leaves out.
    pub fn keep_only(&mut self, live: &[Extent], write: Write) {
        let kept = self.read(live);
        for (index, cell) in
            self.target.cells.iter().enumerate().filter(|(_, cell)| cell.kind == CellKind::General)
        {
            self.undefine(
                &Piece { cell: CellId::new(index), offset: 0, width: cell.width }.into(),
                write,
            );
        }
        let mut kept = kept.into_iter();
        for extent in live {
            self.unit(extent.unit)[extent.bits.clone()]
                .iter_mut()
                .zip(kept.by_ref())
                .for_each(|(stored, old)| *stored = old);
        }
    }

    /// Rule E6, for the allocation: the registers of `earlier` and the frame of now.
    pub fn restore_registers(&mut self, earlier: &Self) {
        self.units.retain(|unit, _| matches!(unit, Unit::Byte(_)));
        let registers = earlier.units.iter().filter(|(unit, _)| matches!(unit, Unit::Cell(_)));
        self.units.extend(registers.map(|(unit, bits)| (*unit, bits.clone())));
    }

    /// Rule E6, for the source: the bits of `earlier`, except that those written since are
    /// undefined. That counts as a write of each such bit, unless its first def came after `earlier`.
    pub fn restore_unwritten(&mut self, earlier: &Self) {
        let mut earlier = earlier.clone();
        for (&unit, bits) in &mut self.units {
            let earlier_time = earlier.time;
            for (stored, old) in bits.iter_mut().zip(earlier.unit(unit)) {
                if stored.time <= earlier_time {
                    stored.bit = old.bit;
                    continue;
                }
                stored.bit = Bit::Undefined;
                if old.time > 0 || matches!(unit, Unit::Cell(_)) {
                    stored.time = self.time;
                }
            }
        }
    }
}
