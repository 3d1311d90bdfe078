//! Where each value is, at the point that emission has reached.
//!
//! Changes are made here first and remembered. The moves follow all at once, so a value that
//! changes its place several times in one gap moves once.

use super::code::Place;
use crate::analysis::{Access, Pos, ValueId, reset};
use crate::machine::{Machine, Unit};
use crate::plan::Stay;
use regcert_spec::RegId;

/// Whether the slot of a value holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stored {
    /// It does, or the value is undefined. Always so for a value in no register.
    Yes,
    /// Only if it did on entry to the block.
    AsOnEntry,
    /// It does not. The value was defined in `register`, and could be stored before step `after`.
    No { after: u32, register: RegId },
}

impl Stored {
    /// As `after`: no code can follow the def.
    pub const NOWHERE: u32 = u32::MAX;
}

/// A value and its register, or nothing, in one word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Seat(u64);

impl Seat {
    pub const EMPTY: Self = Self(u64::MAX);

    #[inline]
    pub fn new(value: ValueId, register: RegId) -> Self {
        Self(u64::from(register.0) << 32 | u64::from(value.0))
    }

    /// [`ValueId::NONE`] if it is empty.
    #[inline]
    pub fn value(self) -> ValueId {
        ValueId(self.0 as u32)
    }

    #[inline]
    pub fn register(self) -> RegId {
        RegId((self.0 >> 32) as u16)
    }

    #[inline]
    pub fn taken(self) -> Option<(ValueId, RegId)> {
        (self != Self::EMPTY).then(|| (self.value(), self.register()))
    }
}

const UNMOVED: u32 = u32::MAX;
const NO_COLUMN: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Home {
    register: Option<RegId>,
    /// The register of its latest stay, and where that ends.
    wanted: RegId,
    wanted_until: Pos,
    stored: Stored,
    /// Its position in `State::moved`.
    moved: u32,
    /// The last instruction seen that consumes its contents.
    dies_at: u32,
}

#[derive(Clone, Copy)]
struct Tenancy {
    owner: ValueId,
    /// The position in `State::row` of the registers that start with this unit.
    column: u32,
}

#[derive(Default)]
pub(crate) struct State {
    /// By value.
    homes: Vec<Home>,
    /// By unit.
    units: Vec<Tenancy>,
    /// The values in registers. A register keeps its column throughout the function, so rows from
    /// two points can be compared in one pass.
    row: Vec<Seat>,
    /// How many seats of `row` are taken.
    population: usize,
    /// The values that have taken a register or been stored since [`Self::take_changes`].
    changed: Vec<ValueId>,
    /// The values that have yet to move, and where they still are. `None` is their slot.
    pub moved: Vec<(ValueId, Option<Place>)>,
}

impl State {
    pub fn reset(&mut self, values: usize, units: usize) {
        let home = Home {
            register: None,
            wanted: RegId(u16::MAX),
            wanted_until: Pos(0),
            stored: Stored::Yes,
            moved: UNMOVED,
            dies_at: u32::MAX,
        };
        reset(&mut self.homes, values, home);
        reset(&mut self.units, units, Tenancy { owner: ValueId::NONE, column: NO_COLUMN });
        self.row.clear();
        self.population = 0;
        self.changed.clear();
        self.moved.clear();
    }

    /// The register that holds `value`, or will after the moves.
    #[inline]
    pub fn register(&self, value: ValueId) -> Option<RegId> {
        self.homes[value.index()].register
    }

    /// The register that holds `value`, if it is that of its latest stay, and so of its class.
    #[inline]
    pub fn planned_register(&self, value: ValueId) -> Option<RegId> {
        let home = &self.homes[value.index()];
        (home.register == Some(home.wanted)).then_some(home.wanted)
    }

    /// Where `value` is before the moves. `None` is its slot.
    #[inline]
    pub fn origin(&self, value: ValueId) -> Option<Place> {
        match &self.homes[value.index()] {
            home if home.moved == UNMOVED => home.register.map(Place::Reg),
            home => self.moved[home.moved as usize].1,
        }
    }

    #[inline]
    pub fn owner(&self, unit: Unit) -> Option<ValueId> {
        Some(self.units[unit.index()].owner).filter(|&value| value != ValueId::NONE)
    }

    #[inline]
    pub fn is_vacant(&self, units: &[Unit]) -> bool {
        units.iter().all(|&unit| self.owner(unit).is_none())
    }

    /// What the registers hold.
    #[inline]
    pub fn row(&self) -> &[Seat] {
        &self.row
    }

    /// How many values are in registers.
    #[inline]
    pub fn population(&self) -> usize {
        self.population
    }

    /// The values that are in registers.
    #[inline]
    pub fn residents(&self) -> impl Iterator<Item = (ValueId, RegId)> {
        self.row.iter().filter_map(|seat| seat.taken())
    }

    /// The register in which the plan has `value` at `pos`, which is not before its latest stay.
    #[inline]
    pub fn wanted(&self, value: ValueId, pos: Pos) -> Option<RegId> {
        let home = &self.homes[value.index()];
        (home.wanted_until > pos).then_some(home.wanted)
    }

    #[inline]
    pub fn begin_stay(&mut self, stay: &Stay) {
        let home = &mut self.homes[stay.value.index()];
        (home.wanted, home.wanted_until) = (stay.register, stay.range.end);
    }

    #[inline]
    pub fn stored(&self, value: ValueId) -> Stored {
        self.homes[value.index()].stored
    }

    #[inline]
    pub fn set_stored(&mut self, value: ValueId, stored: Stored) {
        self.homes[value.index()].stored = stored;
        self.changed.push(value);
    }

    /// Shows `note` the residents whose slots are not as on entry to the block, and starts afresh.
    #[inline]
    pub fn take_changes(&mut self, mut note: impl FnMut(ValueId, Stored)) {
        for &value in &self.changed {
            let home = &mut self.homes[value.index()];
            if home.register.is_some() && home.stored != Stored::AsOnEntry {
                note(value, std::mem::replace(&mut home.stored, Stored::AsOnEntry));
            }
        }
        self.changed.clear();
    }

    /// Notes that nothing after `inst` reads what `value` holds now.
    #[inline]
    pub fn doom(&mut self, value: ValueId, inst: usize) {
        self.homes[value.index()].dies_at = inst as u32;
    }

    /// Dooms all that the operands of `inst` consume.
    #[inline]
    pub fn doom_all(&mut self, accesses: &[Access], inst: usize) {
        let consumed = accesses.iter().filter(|access| access.consumes());
        consumed.for_each(|access| self.doom(access.value, inst));
    }

    #[inline]
    pub fn dies(&self, value: ValueId, inst: usize) -> bool {
        self.homes[value.index()].dies_at == inst as u32
    }

    /// Notes that `value`, which was in no register, is in the vacant `register`.
    #[inline(always)]
    pub fn arrive(&mut self, machine: &Machine, value: ValueId, register: RegId, stored: Stored) {
        self.occupy(machine, value, register);
        self.homes[value.index()].stored = stored;
        if stored != Stored::AsOnEntry {
            self.changed.push(value);
        }
    }

    #[inline(always)]
    fn occupy(&mut self, machine: &Machine, value: ValueId, register: RegId) {
        debug_assert!(self.is_vacant(machine.units(register)) && self.register(value).is_none());
        let first = self.set_owner(machine, register, value);
        if self.units[first].column == NO_COLUMN {
            self.units[first].column = self.row.len() as u32;
            self.row.push(Seat::EMPTY);
        }
        self.row[self.units[first].column as usize] = Seat::new(value, register);
        self.population += 1;
        self.homes[value.index()].register = Some(register);
    }

    #[inline(always)]
    fn vacate(&mut self, machine: &Machine, value: ValueId) {
        if let Some(register) = self.homes[value.index()].register.take() {
            let first = self.set_owner(machine, register, ValueId::NONE);
            self.row[self.units[first].column as usize] = Seat::EMPTY;
            self.population -= 1;
        }
    }

    /// Returns the first unit of `register`.
    #[inline(always)]
    fn set_owner(&mut self, machine: &Machine, register: RegId, owner: ValueId) -> usize {
        let units = machine.units(register);
        self.units[units[0].index()].owner = owner;
        units[1..].iter().for_each(|unit| self.units[unit.index()].owner = owner);
        units[0].index()
    }

    /// Forgets what `value` holds.
    #[inline(always)]
    pub fn release(&mut self, machine: &Machine, value: ValueId) {
        self.homes[value.index()].stored = Stored::Yes;
        self.vacate(machine, value);
    }

    /// Forgets the values that are not where the plan has them at `pos`.
    #[inline]
    pub fn release_unplanned(&mut self, machine: &Machine, pos: Pos) {
        for column in 0..self.row.len() {
            if let Some((value, register)) = self.row[column].taken()
                && self.wanted(value, pos) != Some(register)
            {
                self.release(machine, value);
            }
        }
    }

    /// Notes that `value`, which is in no register of its own, has yet to move from `origin`.
    #[inline]
    pub fn set_origin(&mut self, value: ValueId, origin: Option<Place>) {
        self.homes[value.index()].moved = self.moved.len() as u32;
        self.moved.push((value, origin));
    }

    /// Decides that `value` goes to a vacant register, or to its slot.
    #[inline]
    pub fn relocate(&mut self, machine: &Machine, value: ValueId, to: Option<RegId>) {
        if self.homes[value.index()].moved == UNMOVED {
            self.set_origin(value, self.register(value).map(Place::Reg));
        }
        self.vacate(machine, value);
        if let Some(register) = to {
            self.occupy(machine, value, register);
            self.changed.push(value);
        }
    }

    /// Notes that the moves are done.
    #[inline]
    pub fn settle(&mut self) {
        for &(value, _) in &self.moved {
            let home = &mut self.homes[value.index()];
            home.moved = UNMOVED;
            if home.register.is_none() {
                home.stored = Stored::Yes;
            }
        }
        self.moved.clear();
    }
}
