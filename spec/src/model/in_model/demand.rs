//! A demand says that one bit of a value must be in one place. One bit stands for the whole value.

use crate::model::{ValueId, Values};
use crate::{CellId, InstId, Location, Target};

/// One bit of a cell or of the frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    /// `None` for the frame.
    pub cell: Option<CellId>,
    pub bit: u64,
}

impl Place {
    /// Bit `bit` of `location`.
    pub fn of(target: &Target, location: Location, mut bit: u64) -> Option<Self> {
        match location {
            Location::Slot(offset) => Some(Self { cell: None, bit: u64::from(offset) * 8 + bit }),
            Location::Reg(register) => target.registers[register].pieces.iter().find_map(|piece| {
                let inside = bit < piece.width.into();
                let place = Self { cell: Some(piece.cell), bit: u64::from(piece.offset) + bit };
                bit = bit.saturating_sub(piece.width.into());
                inside.then_some(place)
            }),
            Location::Missing => None,
        }
    }

    /// Which of the low `width` bits of `location` this is.
    pub fn within(self, target: &Target, location: Location, width: u16) -> Option<u64> {
        let bit = match (location, self.cell) {
            (Location::Slot(offset), None) => self.bit.checked_sub(u64::from(offset) * 8)?,
            (Location::Reg(register), Some(cell)) => {
                let pieces = &target.registers[register].pieces;
                let index = pieces.iter().position(|piece| piece.cell == cell)?;
                let bit = self
                    .bit
                    .checked_sub(pieces[index].offset.into())
                    .filter(|&bit| bit < pieces[index].width.into())?;
                bit + pieces[..index].iter().map(|piece| u64::from(piece.width)).sum::<u64>()
            }
            _ => return None,
        };
        (bit < width.into()).then_some(bit)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Demand {
    pub place: Place,
    pub value: ValueId,
    /// Which bit of the value it is.
    pub offset: u16,
    /// Whether a move has read it from this place since the last point.
    pub is_new: bool,
}

impl Demand {
    pub fn cell(&self) -> Option<CellId> {
        self.place.cell
    }

    /// The bit of the frame at which the value starts, if it is in a slot.
    pub fn slot(&self) -> Option<u64> {
        self.place.cell.is_none().then(|| self.place.bit.wrapping_sub(self.offset.into()))
    }

    /// Becomes the demand for the input of the copy `inst`. False if that is not tracked.
    pub fn transfer(&mut self, values: &Values, inst: InstId) -> bool {
        let Some(input) = values.accesses(inst).get(1) else { return false };
        (self.value, self.offset) = (input.value, self.offset + input.offset);
        input.value != ValueId::UNDEFINED
    }
}
