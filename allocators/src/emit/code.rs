//! Emitted instructions, before their blocks are ordered and their slots have addresses.

use super::slots::{SlotId, Slots};
use crate::machine::{Hop, Machine};
use crate::{Counter, Statistics};
use regcert_spec::{Action, Location, Placed, RegId, Span, Step};

/// A register, or a byte offset in a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Reg(RegId),
    Slot(SlotId, u16),
}

impl Place {
    #[inline]
    pub fn register(self) -> Option<RegId> {
        if let Self::Reg(register) = self { Some(register) } else { None }
    }

    /// Where `width` of its bits are, from bit `offset` up, if that has a name.
    pub fn part(self, machine: &Machine, offset: u16, width: u16) -> Option<Self> {
        match self {
            Self::Reg(whole) if offset == 0 && machine.register_width(whole) == width => Some(self),
            Self::Reg(whole) => {
                let name = machine.find_name(whole, offset, width, |_| true);
                name.or((offset == 0).then_some(whole)).map(Self::Reg)
            }
            Self::Slot(slot, at) => {
                offset.is_multiple_of(8).then(|| Self::Slot(slot, at + offset / 8))
            }
        }
    }
}

/// Steps in the order of their emission. A [`Location::Slot`] here is a [`SlotId`].
#[derive(Default)]
pub(crate) struct Code {
    pub steps: Vec<Step>,
    pub operands: Vec<Placed>,
    pub slots: Slots,
    pub statistics: Statistics,
}

impl Code {
    pub fn reset(&mut self, values: usize) {
        self.steps.clear();
        self.operands.clear();
        self.slots.reset(values);
        self.statistics = Statistics::default();
    }

    #[inline]
    pub fn push(&mut self, action: Action, operands: impl IntoIterator<Item = Placed>) {
        let operands = Span::append(&mut self.operands, operands);
        self.steps.push(Step { action, operands });
    }

    /// `place` as an operand that accesses `width` bits. A slot grows to suit.
    #[inline]
    pub fn operand(&mut self, place: Place, width: u16, align: u16) -> Placed {
        Placed::from(match place {
            Place::Reg(register) => Location::Reg(register),
            Place::Slot(slot, at) => {
                Location::Slot(self.slots.access(slot, at, width / 8, align).0)
            }
        })
    }

    /// Emits `hop`. If it is between registers, it counts under `cause`.
    #[inline]
    pub fn push_hop(
        &mut self,
        machine: &Machine,
        hop: Hop,
        to: Place,
        from: Place,
        cause: Counter,
    ) {
        let rule = &machine.target.moves[hop.rule];
        let ends = [hop.to.map_or(to, Place::Reg), hop.from.map_or(from, Place::Reg)];
        let operands = ends.map(|place| self.operand(place, rule.width, rule.align));
        self.statistics[cause] += u64::from(hop.to.is_some() && hop.from.is_some());
        self.statistics[Counter::Stores] += u64::from(hop.to.is_none());
        self.statistics[Counter::Loads] += u64::from(hop.from.is_none());
        self.push(Action::Move(hop.rule), operands);
    }

    /// Takes the memory accesses of the move `step` off the counts.
    pub fn discount(&mut self, step: usize) {
        let operands = &self.operands[self.steps[step].operands.range()];
        for (operand, counter) in operands.iter().zip([Counter::Stores, Counter::Loads]) {
            self.statistics[counter] -= u64::from(matches!(operand.location, Location::Slot(_)));
        }
    }
}
