//! The fixed intervals: where each register is of no use to a value that stays in it.

use super::{Pos, Program, Range, Timelines};
use crate::machine::{ClobberId, Machine};
use regcert_spec::{Function, RegId};

/// For each register in the order of a class that the function uses: the points where it is
/// physical, pinned or clobbered. A register that an operand is fixed to counts as clobbered, so a
/// value may die in it or be born in it, but not live through.
#[derive(Default)]
pub struct Blocked {
    /// By register.
    registers: Timelines,
    /// Beside the words of `registers`: the first blocked point in a later word.
    later: Vec<Pos>,
    /// By unit: fixed and pinned.
    units: Timelines,
    /// By clobber set.
    clobbers: Timelines,
}

impl Blocked {
    /// Analyses `program`.
    pub fn compute(&mut self, machine: &Machine, function: &Function, program: &Program) {
        self.mark_causes(machine, function, program);
        self.registers.reset(machine.target.registers.len(), program.insts.len());
        self.later.clear();
        for &register in program.classes.iter().flat_map(|&class| machine.order(class)) {
            if self.registers.base(register.index()).is_some() {
                continue;
            }
            let row = self.registers.row_mut(register.index());
            let mut add = |other: &[u64]| row.iter_mut().zip(other).for_each(|(a, b)| *a |= b);
            for unit in machine.units(register) {
                add(self.units.row(unit.index()));
                add(program.physical.timelines.row(unit.index()));
            }
            let sets = program.clobber_sets.iter();
            sets.filter(|&&set| machine.clobbers(set).hits(register))
                .for_each(|set| add(self.clobbers.row(set.index())));
            let base = self.later.len();
            self.later.resize(base + row.len(), Pos::MAX);
            for word in (1..row.len()).rev() {
                self.later[base + word - 1] = match row[word] {
                    0 => self.later[base + word],
                    bits => Pos(word as u32 * 64 + bits.trailing_zeros()),
                };
            }
        }
    }

    fn mark_causes(&mut self, machine: &Machine, function: &Function, program: &Program) {
        self.units.reset(machine.unit_count(), program.insts.len());
        self.clobbers.reset(machine.clobber_count(), program.insts.len());
        let mut mark = |register, range| {
            machine.units(register).iter().for_each(|unit| self.units.mark(unit.index(), range));
        };
        program.pinned.iter().for_each(|stay| mark(stay.register, stay.range));
        for (inst, instr) in program.insts.iter().enumerate() {
            let point = Range::point(Pos::clobber(inst));
            if instr.clobbers != ClobberId::NONE {
                self.clobbers.mark(instr.clobbers.index(), point);
            }
            if instr.has_fixed {
                let operands = program.accesses(inst).iter().filter(|access| !access.is_physical);
                operands.filter_map(|access| access.fixed()).for_each(|fixed| mark(fixed, point));
            }
        }
        for &block in program.cfg.order.iter().filter(|_| program.has_hard_edges) {
            for &set in &program.edge_clobbers[function.blocks[block].edges.range()] {
                if set != ClobberId::NONE {
                    let terminator = program.cfg.insts(block).end - 1;
                    self.clobbers.mark(set.index(), Range::point(Pos::clobber(terminator)));
                }
            }
        }
    }

    /// The first point from `pos` on at which `register` is blocked, or [`Pos::MAX`].
    #[inline]
    pub fn next(&self, register: RegId, pos: Pos) -> Pos {
        let Some(base) = self.registers.base(register.index()) else { return pos };
        let word = base + pos.0 as usize / 64;
        match self.registers.words()[word] >> (pos.0 % 64) {
            0 => self.later[word],
            bits => Pos(pos.0 + bits.trailing_zeros()),
        }
    }

    /// The first point of the sorted `ranges`, from `pos` on, at which `register` is blocked.
    #[inline]
    pub fn first_in(&self, register: RegId, mut ranges: &[Range], pos: Pos) -> Option<Pos> {
        loop {
            let range = ranges.first()?;
            let blocked = self.next(register, range.start.max(pos));
            if blocked < range.end {
                return Some(blocked);
            } else if blocked == Pos::MAX {
                return None;
            }
            ranges = Range::skip(&ranges[1..], blocked);
        }
    }

    /// Whether `register` is blocked nowhere in the sorted `ranges`.
    #[inline]
    pub fn is_free(&self, register: RegId, ranges: &[Range]) -> bool {
        self.first_in(register, ranges, Pos(0)).is_none()
    }
}
