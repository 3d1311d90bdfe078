//! Register cells and spill slots in one numbering, and the moves between them.

use regcert_allocators::region::Code;
use regcert_spec::{
    Action, Constraint, Endpoint, ListedStep, Location, MoveId, MoveRule, Piece, RegId, Target,
};
use smallvec::SmallVec;
use std::ops::Range;

/// Holds one value at a time: a cell of the target or, numbered after those, a slot.
pub(super) type Place = usize;

/// Bits of a place.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub place: Place,
    pub offset: u32,
    pub width: u32,
}

impl From<Piece> for Part {
    fn from(piece: Piece) -> Self {
        Self { place: piece.cell.index(), offset: piece.offset.into(), width: piece.width.into() }
    }
}

#[derive(Clone)]
pub(super) struct Storage<'a> {
    pub target: &'a Target,
    /// The bytes of each slot, in order. Accesses that overlap are to one slot.
    slots: Vec<Range<u32>>,
}

impl<'a> Storage<'a> {
    pub fn new(code: &Code<'a>) -> Self {
        let mut slots = Vec::new();
        for step in code.nodes().flat_map(|node| code.steps(node)) {
            for (position, placed) in step.operands.iter().enumerate() {
                let Location::Slot(start) = placed.location else { continue };
                let width = match step.action {
                    Action::Move(rule) => code.target.moves[rule].width,
                    _ => code.form(step).map_or(0, |op| op.operands[position].width),
                };
                slots.push(start..start + u32::from(width / 8));
            }
        }
        slots.sort_unstable_by_key(|slot| slot.start);
        slots.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            kept.end = kept.end.max(if overlaps { next.end } else { 0 });
            overlaps
        });
        Self { target: code.target, slots }
    }

    pub fn is_slot(&self, place: Place) -> bool {
        place >= self.target.cells.len()
    }

    pub fn slots(&self) -> Range<Place> {
        self.target.cells.len()..self.target.cells.len() + self.slots.len()
    }

    pub fn bytes(&self, slot: Place) -> Range<u32> {
        self.slots[slot - self.target.cells.len()].clone()
    }

    pub fn bits(&self, place: Place) -> u32 {
        match self.is_slot(place) {
            true => self.bytes(place).len() as u32 * 8,
            false => self.target.cells[place].width.into(),
        }
    }

    /// A new slot past all the others.
    pub fn add_slot(&mut self, bits: u32) -> Place {
        let bytes = bits.div_ceil(8);
        let end = self.slots.last().map_or(0, |last| last.end);
        let start = end.next_multiple_of(bytes.next_power_of_two());
        self.slots.push(start..start + bytes);
        self.slots().end - 1
    }

    /// The low `width` bits of `location`.
    pub fn parts(&self, location: Location, width: u16) -> SmallVec<Part, 1> {
        match location {
            Location::Reg(register) => {
                let mut left = width;
                let reached = |&piece: &Piece| {
                    let width = piece.width.min(left);
                    left -= width;
                    Part::from(Piece { width, ..piece })
                };
                self.target.registers[register].pieces.iter().map(reached).collect()
            }
            Location::Slot(start) => {
                let index = self.slots.partition_point(|slot| slot.end <= start);
                let offset = (start - self.slots[index].start) * 8;
                SmallVec::from([Part {
                    place: self.slots().start + index,
                    offset,
                    width: width.into(),
                }])
            }
            Location::Missing => SmallVec::new(),
        }
    }

    /// A location for the low `width` bits of `place` that meets `constraint`.
    pub fn locate(
        &self,
        place: Place,
        constraint: Constraint,
        width: u16,
        align: u16,
    ) -> Option<Location> {
        self.locate_part(Part { place, offset: 0, width: width.into() }, constraint, align)
    }

    pub fn locate_part(&self, part: Part, constraint: Constraint, align: u16) -> Option<Location> {
        let (place, width) = (part.place, part.width as u16);
        if self.is_slot(place) {
            let start = self.bytes(place).start;
            let fits =
                part.offset == 0 && part.width <= self.bits(place) && width.is_multiple_of(8);
            let accepts = !matches!(constraint, Constraint::Class(_) | Constraint::Fixed(_));
            return (accepts && fits && start.is_multiple_of(align.into()))
                .then_some(Location::Slot(start));
        }
        let suits = |&register: &RegId| {
            matches!(self.target.registers[register].pieces[..],
                [Piece { cell, offset, .. }] if cell.index() == place && u32::from(offset) == part.offset)
                && self.target.fits(register, width)
        };
        let register = match constraint {
            Constraint::Class(class) | Constraint::ClassOrMemory(class) => {
                self.target.classes[class].members.iter().copied().find(suits)
            }
            Constraint::Fixed(register) => Some(register).filter(suits),
            Constraint::Any => (0..self.target.registers.len())
                .map(RegId::new)
                .filter(suits)
                .min_by_key(|&register| self.target.registers[register].width()),
            Constraint::Memory => None,
        };
        register.map(Location::Reg)
    }

    /// The narrowest move that takes `bits` from one place to another and disturbs no third.
    pub fn transfer(&self, to: Place, from: Place, bits: u32) -> Option<ListedStep> {
        let step = |(index, rule): (usize, &MoveRule)| {
            if u32::from(rule.width) < bits || !rule.clobbers.is_empty() {
                return None;
            }
            let locate = |place, end| self.locate(place, constraint(end), rule.width, rule.align);
            let ends = [locate(to, rule.to)?, locate(from, rule.from)?];
            Some((rule.width, ListedStep::new(Action::Move(MoveId::new(index)), ends)))
        };
        let steps = self.target.moves.iter().enumerate().filter_map(step);
        steps.min_by_key(|(width, _)| *width).map(|(_, step)| step)
    }

    /// The width of the narrowest store of `bits` from `cell`.
    pub fn spill_width(&self, cell: Place, bits: u32) -> Option<u32> {
        let stores = self.target.moves.iter().filter(|rule| {
            rule.to == Endpoint::Memory
                && self.locate(cell, constraint(rule.from), rule.width, 1).is_some()
        });
        stores.map(|rule| rule.width.into()).filter(|&width| width >= bits).min()
    }

    /// Stores as much of a value of `bits` as `slot` has room for.
    pub fn store(&self, slot: Place, cell: Place, bits: u32) -> Option<ListedStep> {
        self.transfer(slot, cell, bits.min(self.bits(slot)))
    }
}

pub(super) fn constraint(end: Endpoint) -> Constraint {
    match end {
        Endpoint::Class(class) => Constraint::Class(class),
        Endpoint::Memory => Constraint::Memory,
    }
}

/// Closes the holes that slots no longer used have left in the frame.
pub(super) fn compact(code: &mut Code) {
    let storage = Storage::new(code);
    let mut end = 0u32;
    let lower = |slot: &Range<u32>| {
        let align =
            (slot.len() as u32).next_power_of_two().min(1 << slot.start.trailing_zeros().min(30));
        let start = end.next_multiple_of(align);
        end = start + slot.len() as u32;
        slot.start - start
    };
    let drops: Vec<_> = storage.slots.iter().map(lower).collect();
    for node in code.nodes().collect::<Vec<_>>() {
        for placed in code.steps_mut(node).iter_mut().flat_map(|step| &mut step.operands) {
            if let Location::Slot(start) = &mut placed.location {
                *start -= drops[storage.slots.partition_point(|slot| slot.end <= *start)];
            }
        }
    }
    code.set_frame_size(end);
}
