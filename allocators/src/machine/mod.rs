//! Tables derived once per target: register units, names of parts, clobber sets and moves.
//!
//! A *unit* starts wherever some register starts in a cell, so two registers share a unit exactly
//! when they share a bit. On x86-64 `rax` has two units, `al` and `ah` one each.

mod clobbers;
mod routes;

pub use clobbers::{ClobberId, Clobbers};
pub(crate) use routes::{Hop, Keep};

use regcert_spec::{
    CellId, CellKind, ClassId, Constraint, Endpoint, Piece, RegId, Rest, Span, Target, index_type,
};
use std::ops::Range;

index_type!(
    /// The smallest part of a cell that can hold a value by itself.
    Unit(u32)
);

/// A bit for each unit of some registers, modulo the word's size. Registers whose signatures share
/// no bit do not overlap.
pub(crate) type Signature = u64;

struct UnitInfo {
    /// Its lowest bit in its cell.
    offset: u16,
    /// The registers that start here, narrowest first.
    names: Vec<RegId>,
    /// Whether it is in the order of some class.
    is_allocatable: bool,
}

struct RegisterInfo {
    /// In `Machine::unit_pool`: what a write occupies, by [`Rest`].
    footprints: [Span; 3],
    /// Beside `footprints`.
    signatures: [Signature; 3],
    width: u16,
    is_tuple: bool,
}

/// A target, and what allocators derive from it.
pub struct Machine {
    /// The target.
    pub target: Target,
    units: Vec<UnitInfo>,
    /// By cell: its units, which are consecutive.
    cell_units: Vec<Span>,
    registers: Vec<RegisterInfo>,
    unit_pool: Vec<Unit>,
    /// Beside `unit_pool`: the bit of the register at which the unit starts.
    unit_bits: Vec<u16>,
    clobbers: clobbers::Table,
    routes: routes::Cache,
}

impl Machine {
    /// Derives the tables of `target`.
    pub fn new(target: &Target) -> Self {
        let mut machine = Self {
            target: target.clone(),
            units: Vec::new(),
            cell_units: Vec::new(),
            registers: Vec::new(),
            unit_pool: Vec::new(),
            unit_bits: Vec::new(),
            clobbers: clobbers::Table::default(),
            routes: routes::Cache::default(),
        };
        machine.divide_cells(target);
        for (register, least) in target.registers.iter().zip(least_damage(target)) {
            let footprints = [Rest::Keeps, Rest::Zeroes, Rest::Trashes].map(|rest| {
                let rest = if (rest as u8) < least as u8 { least } else { rest };
                machine.add_footprint(&register.pieces, rest)
            });
            let (width, is_tuple) = (register.width() as u16, register.pieces.len() > 1);
            let signatures = footprints.map(|footprint| {
                let units = machine.unit_pool[footprint.range()].iter();
                units.fold(0, |all, unit| all | Signature::rotate_left(1, unit.0))
            });
            machine.registers.push(RegisterInfo { footprints, signatures, width, is_tuple });
        }
        for &register in target.allocatable() {
            for at in machine.registers[register.index()].footprints[0].range() {
                machine.units[machine.unit_pool[at].index()].is_allocatable = true;
            }
        }
        machine.intern_clobbers(&[]);
        machine
    }

    fn divide_cells(&mut self, target: &Target) {
        let mut starts = vec![vec![0]; target.cells.len()];
        for piece in target.registers.iter().flat_map(|register| &register.pieces) {
            starts[piece.cell.index()].push(piece.offset);
        }
        for mut offsets in starts {
            offsets.sort_unstable();
            offsets.dedup();
            let units = offsets.into_iter().map(|offset| UnitInfo {
                offset,
                names: Vec::new(),
                is_allocatable: false,
            });
            self.cell_units.push(Span::append(&mut self.units, units));
        }
        let mut by_width: Vec<RegId> = (0..target.registers.len()).map(RegId::new).collect();
        by_width.sort_by_key(|&register| target.registers[register].width());
        for register in by_width {
            let first = self.unit_range(target.registers[register].pieces[0]).start;
            self.units[first].names.push(register);
        }
    }

    fn add_footprint(&mut self, pieces: &[Piece], rest: Rest) -> Span {
        let (start, mut bit) = (self.unit_pool.len(), 0u16);
        for &piece in pieces {
            for unit in self.unit_range(self.with_rest(piece, rest)) {
                self.unit_pool.push(Unit::new(unit));
                self.unit_bits.push((bit + self.units[unit].offset).wrapping_sub(piece.offset));
            }
            bit += piece.width;
        }
        Span::new(start, self.unit_pool.len())
    }

    #[inline]
    fn unit_range(&self, piece: Piece) -> Range<usize> {
        let all = self.cell_units[piece.cell.index()].range();
        if all.len() == 1 {
            return all;
        }
        let below = |bit| self.units[all.clone()].partition_point(|unit| unit.offset < bit);
        all.start + below(piece.offset + 1) - 1..all.start + below(piece.offset + piece.width)
    }

    /// The bits that a write to `piece` changes.
    #[inline]
    pub fn with_rest(&self, piece: Piece, rest: Rest) -> Piece {
        let width = self.target.cells[piece.cell].width;
        match rest {
            Rest::Keeps => piece,
            Rest::Zeroes => Piece { width: width - piece.offset, ..piece },
            Rest::Trashes => Piece { offset: 0, width, ..piece },
        }
    }

    /// The number of units.
    #[inline]
    pub fn unit_count(&self) -> usize {
        self.units.len()
    }

    /// The units that a value in `register` occupies: its own, and any that moves to it destroy.
    #[inline]
    pub fn units(&self, register: RegId) -> &[Unit] {
        self.damage(register, Rest::Keeps)
    }

    /// The units that a write to `register` changes.
    #[inline]
    pub fn damage(&self, register: RegId, rest: Rest) -> &[Unit] {
        &self.unit_pool[self.registers[register.index()].footprints[rest as usize].range()]
    }

    /// The signature of [`Self::units`].
    #[inline]
    pub(crate) fn signature(&self, register: RegId) -> Signature {
        self.registers[register.index()].signatures[0]
    }

    /// [`Self::damage`], and its signature.
    #[inline]
    pub(crate) fn damage_and_signature(&self, register: RegId, rest: Rest) -> (&[Unit], Signature) {
        (self.damage(register, rest), self.registers[register.index()].signatures[rest as usize])
    }

    /// Each unit of `register`, and the bit of the register at which it starts.
    #[inline]
    pub(crate) fn unit_bits(&self, register: RegId) -> impl Iterator<Item = (Unit, u16)> {
        let range = self.registers[register.index()].footprints[0].range();
        self.unit_pool[range.clone()].iter().copied().zip(self.unit_bits[range].iter().copied())
    }

    /// The units that hold bits of `piece`.
    #[inline]
    pub fn units_of(&self, piece: Piece) -> impl Iterator<Item = Unit> + use<> {
        self.unit_range(piece).map(Unit::new)
    }

    /// Whether values in the two registers would interfere.
    #[inline]
    pub fn overlap(&self, first: RegId, second: RegId) -> bool {
        self.signature(first) & self.signature(second) != 0
            && self.units(first).iter().any(|unit| self.units(second).contains(unit))
    }

    /// The registers that allocators may choose for `class`, best first.
    #[inline]
    pub fn order(&self, class: ClassId) -> &[RegId] {
        &self.target.classes[class].order
    }

    /// The spillable class of the same width and bank that has the most registers, among them all
    /// those of `class`. A value may be in any of them where its operands allow that.
    pub(crate) fn inflate_class(&self, class: ClassId) -> ClassId {
        let (target, order) = (&self.target, self.order(class));
        let bank = order.first().map(|&register| target.bank(register));
        let is_superclass = |&other: &ClassId| {
            self.order(other).len() > order.len()
                && self.width(other) == self.width(class)
                && target.classes[other].spill.is_some()
                && order.iter().all(|&register| target.in_class(other, register))
                && self.order(other).iter().all(|&register| Some(target.bank(register)) == bank)
        };
        let superclasses = (0..target.classes.len()).map(ClassId::new).filter(is_superclass);
        superclasses.max_by_key(|&other| self.order(other).len()).unwrap_or(class)
    }

    /// Whether `unit` belongs to a register that allocators may choose.
    #[inline]
    pub fn is_allocatable(&self, unit: Unit) -> bool {
        self.units[unit.index()].is_allocatable
    }

    /// The bits in `register`.
    #[inline]
    pub fn register_width(&self, register: RegId) -> u16 {
        self.registers[register.index()].width
    }

    /// The bits in a value of `class`.
    #[inline]
    pub fn width(&self, class: ClassId) -> u16 {
        self.target.classes[class].width
    }

    /// Whether an allocation may keep values in `cell`.
    #[inline]
    pub fn is_general(&self, cell: CellId) -> bool {
        self.target.cells[cell].kind == CellKind::General
    }

    /// Where `width` bits of `register` are, from bit `offset` up.
    #[inline]
    pub fn bits(&self, register: RegId, offset: u16, width: u16) -> impl Iterator<Item = Piece> {
        let mut base = 0;
        self.target.registers[register].pieces.iter().filter_map(move |piece| {
            let (low, high) = (offset.max(base), (offset + width).min(base + piece.width));
            let start = piece.offset + low - base;
            base += piece.width;
            (low < high).then(|| Piece { cell: piece.cell, offset: start, width: high - low })
        })
    }

    /// Whether the low `width` bits of the two registers are the same bits.
    #[inline]
    pub fn same_bits(&self, first: RegId, second: RegId, width: u16) -> bool {
        first == second
            || self.overlap(first, second)
                && self.bits(first, 0, width).eq(self.bits(second, 0, width))
    }

    /// The registers that start at bit `offset` of `register`, narrowest first.
    fn starting_at(&self, register: RegId, offset: u16) -> &[RegId] {
        let Some(bit) = self.bits(register, offset, 1).next() else { return &[] };
        let unit = &self.units[self.unit_range(bit).start];
        if unit.offset == bit.offset { &unit.names } else { &[] }
    }

    /// Whether an operand of `width` bits may be in `register`: it must reach the last piece.
    fn fits(&self, register: RegId, width: u16) -> bool {
        let info = &self.registers[register.index()];
        let last = || self.target.registers[register].pieces.last().map_or(0, |piece| piece.width);
        width == info.width || width < info.width && (!info.is_tuple || width > info.width - last())
    }

    /// Whether `constraint` accepts `register`.
    #[inline]
    pub fn accepts(&self, constraint: Constraint, register: RegId) -> bool {
        match constraint {
            Constraint::Class(class) | Constraint::ClassOrMemory(class) => {
                self.target.in_class(class, register)
            }
            Constraint::Fixed(fixed) => fixed == register,
            Constraint::Memory => false,
            Constraint::Any => true,
        }
    }

    /// A register that meets `constraint` and names `width` bits of `whole`, from bit `offset` up.
    #[inline]
    pub fn name(
        &self,
        whole: RegId,
        offset: u16,
        width: u16,
        constraint: Constraint,
    ) -> Option<RegId> {
        if offset == 0 && self.accepts(constraint, whole) && self.fits(whole, width) {
            return Some(whole);
        }
        self.find_name(whole, offset, width, |name| self.accepts(constraint, name))
    }

    /// The narrowest accepted register that names `width` bits of `whole`, from bit `offset` up.
    pub fn find_name(
        &self,
        whole: RegId,
        offset: u16,
        width: u16,
        accept: impl Fn(RegId) -> bool,
    ) -> Option<RegId> {
        self.starting_at(whole, offset).iter().copied().find(|&name| {
            accept(name)
                && self.fits(name, width)
                && self.bits(name, 0, width).eq(self.bits(whole, offset, width))
        })
    }

    /// The register in the order of `class` that starts where `register` does: `eax` for `rax`.
    #[inline]
    pub fn alias_in(&self, class: ClassId, register: RegId) -> Option<RegId> {
        let order = self.order(class);
        if order.contains(&register) {
            return Some(register);
        }
        let mut names = self.starting_at(register, 0).iter().copied();
        names.find(|&name| self.target.in_class(class, name) && order.contains(&name))
    }

    /// The narrowest register of one piece that has all bits of `piece`.
    pub(crate) fn cover(&self, piece: Piece) -> Option<RegId> {
        let units =
            self.cell_units[piece.cell.index()].start as usize..=self.unit_range(piece).start;
        self.units[units].iter().rev().flat_map(|unit| &unit.names).copied().find(|&name| {
            matches!(self.target.registers[name].pieces[..],
                [own] if own.offset + own.width >= piece.offset + piece.width)
        })
    }
}

/// By register: the least that the target's moves to it do to the rest of its cells.
fn least_damage(target: &Target) -> Vec<Rest> {
    let mut least = vec![[None::<Rest>; 2]; target.registers.len()];
    for rule in &target.moves {
        let Endpoint::Class(class) = rule.to else { continue };
        for member in &target.classes[class].members {
            let known = &mut least[member.index()][usize::from(rule.from == Endpoint::Memory)];
            *known = known.filter(|&known| (known as u8) < rule.rest as u8).or(Some(rule.rest));
        }
    }
    let worse = |rests: [Option<Rest>; 2]| rests.into_iter().flatten().max_by_key(|&r| r as u8);
    least.into_iter().map(|rests| worse(rests).unwrap_or_default()).collect()
}

/// The machines of the targets seen last. A compiler's target may vary a little by function.
#[derive(Default)]
pub struct Machines {
    /// Most recently used first.
    recent: Vec<Machine>,
}

impl Machines {
    const KEPT: usize = 8;

    /// The machine of `target`.
    pub fn get(&mut self, target: &Target) -> &mut Machine {
        let cloned = self.recent.iter().position(|known| known.target.is_clone_of(target));
        let position = cloned.unwrap_or_else(|| {
            if let Some(equal) = self.recent.iter().position(|known| known.target == *target) {
                self.recent[equal].target = target.clone();
                return equal;
            }
            self.recent.truncate(Self::KEPT - 1);
            self.recent.push(Machine::new(target));
            self.recent.len() - 1
        });
        self.recent[..=position].rotate_right(1);
        &mut self.recent[0]
    }
}
