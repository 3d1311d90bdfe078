//! Finds cells, and each register's bits in them, in LLVM's graph of sub-registers.
//!
//! Register units are too coarse for this: `rax` and `eax` have the same ones. A register with
//! several largest parts is a tuple. A cell is a register that is no tuple and is inside none but
//! tuples.

use super::profile::Profile;
use crate::wire::{RawTarget, TargetRegister};
use regcert_spec::{Cell, CellId, CellKind, Piece, limits};

/// The size of a register that is in no class.
const UNKNOWN_WIDTH: u32 = 64;

pub(super) struct Layout {
    pub cells: Vec<Cell>,
    /// By LLVM register. Empty if the register is artificial or absent.
    pub pieces: Vec<Vec<Piece>>,
    /// By LLVM register: whether it is, or is a tuple of, registers that the profile resizes.
    pub resized: Vec<bool>,
}

/// The registers that a profile means by `set`.
pub(super) fn members(target: &RawTarget, set: &str) -> Vec<u16> {
    let class = |name: &str| {
        let found = target.classes.iter().find(|class| class.name == name);
        found.map_or(&[][..], |class| &class.members)
    };
    let (all, except) = set.split_once('-').unwrap_or((set, ""));
    let except = class(except);
    class(all).iter().copied().filter(|member| !except.contains(member)).collect()
}

fn parts(register: &TargetRegister) -> impl Iterator<Item = usize> {
    register.parts.iter().map(|&(_, part)| part.into())
}

/// Marks the registers that are in one of `sets` or contain one that is.
pub(super) fn containing(target: &RawTarget, sets: &[&str]) -> Vec<bool> {
    let mut named = vec![false; target.registers.len()];
    for member in sets.iter().flat_map(|set| members(target, set)) {
        named[usize::from(member)] = true;
    }
    let registers = target.registers.iter().zip(&named);
    registers.map(|(register, &is)| is || parts(register).any(|part| named[part])).collect()
}

/// The sub-registers of `register` that are `wanted` and inside no other that is, low bits first.
fn largest_parts(target: &RawTarget, register: usize, wanted: &[bool]) -> Vec<usize> {
    let mut found = target.registers[register].parts.clone();
    found.retain(|&(_, part)| wanted[usize::from(part)]);
    let mut inner: Vec<usize> =
        found.iter().flat_map(|&(_, part)| parts(&target.registers[usize::from(part)])).collect();
    inner.sort_unstable();
    found.retain(|&(_, part)| inner.binary_search(&part.into()).is_err());
    // LLVM gives some members of tuples offset 0; their indices are then in order.
    found.sort_by_key(|&(index, _)| (target.indices[usize::from(index) - 1].0, index));
    found.into_iter().map(|(_, part)| part.into()).collect()
}

impl Layout {
    pub fn new(target: &RawTarget, profile: &Profile) -> Self {
        let count = target.registers.len();
        let absent = containing(target, &profile.absent);
        let present: Vec<bool> =
            (0..count).map(|at| !absent[at] && !target.registers[at].artificial).collect();
        let resized = containing(target, &[profile.resized.0]);
        let mut layout = Self { cells: Vec::new(), pieces: vec![Vec::new(); count], resized };
        let widths = widths(target);
        for root in roots(target, &present) {
            let width = if layout.resized[root] { profile.resized.1.into() } else { widths[root] };
            layout.add_cell(
                target,
                profile,
                root,
                width.min(limits::WIDTH.into()) as u16,
                &present,
            );
        }
        let in_one_cell: Vec<bool> =
            layout.pieces.iter().map(|pieces| !pieces.is_empty()).collect();
        for tuple in (0..count).filter(|&at| present[at] && !in_one_cell[at]) {
            let members = largest_parts(target, tuple, &in_one_cell);
            let pieces: Vec<Piece> = members.iter().map(|&part| layout.pieces[part][0]).collect();
            let apart = |at: usize| pieces[..at].iter().all(|other| other.cell != pieces[at].cell);
            if pieces.len() <= limits::PIECES && (0..pieces.len()).all(apart) {
                layout.pieces[tuple] = pieces;
            }
        }
        for (bank, (_, class)) in profile.banks.iter().enumerate() {
            for member in members(target, class) {
                for piece in &layout.pieces[usize::from(member)] {
                    layout.cells[piece.cell].bank = bank as u8;
                }
            }
        }
        layout
    }

    fn add_cell(
        &mut self,
        target: &RawTarget,
        profile: &Profile,
        root: usize,
        width: u16,
        present: &[bool],
    ) {
        let register = &target.registers[root];
        let aliased = (0..root).find(|&other| {
            let units = &target.registers[other].units;
            !self.pieces[other].is_empty() && units.iter().any(|unit| register.units.contains(unit))
        });
        // LLVM may declare two registers to overlap without saying how: they then share a cell.
        let cell =
            aliased.map_or(CellId::new(self.cells.len()), |other| self.pieces[other][0].cell);
        if aliased.is_none() {
            let kind = match () {
                () if profile.zero.contains(&register.name.as_str()) => CellKind::Zero,
                () if register.reserved || register.constant => CellKind::Reserved,
                () => CellKind::General,
            };
            let bank = profile.banks.len() as u8;
            self.cells.push(Cell { name: register.name.clone(), width, kind, bank });
        }
        let whole = Piece { cell, offset: 0, width: self.cells[cell].width };
        self.pieces[root] = vec![whole];
        for &(index, part) in register.parts.iter().filter(|(_, part)| present[usize::from(*part)])
        {
            let (offset, width) = target.indices[usize::from(index) - 1];
            let is_known = width > 0 && offset.saturating_add(width) <= whole.width.into();
            let piece = Piece { cell, offset: offset as u16, width: width as u16 };
            self.pieces[usize::from(part)] = vec![if is_known { piece } else { whole }];
        }
    }
}

/// The registers that are cells.
fn roots(target: &RawTarget, present: &[bool]) -> Vec<usize> {
    let mut roots: Vec<usize> = (0..present.len()).filter(|&at| present[at]).collect();
    roots.retain(|&at| largest_parts(target, at, present).len() <= 1);
    let mut inner = vec![false; present.len()];
    for part in roots.iter().flat_map(|&root| parts(&target.registers[root])) {
        inner[part] = true;
    }
    roots.retain(|&at| !inner[at]);
    roots
}

/// By register: the size of the widest class that has it.
fn widths(target: &RawTarget) -> Vec<u32> {
    let mut widths = vec![0; target.registers.len()];
    for class in &target.classes {
        for &member in &class.members {
            let width = &mut widths[usize::from(member)];
            *width = class.width.min(limits::WIDTH.into()).max(*width);
        }
    }
    widths.into_iter().map(|width| if width == 0 { UNKNOWN_WIDTH } else { width }).collect()
}
