//! Targets, and the names of their bits.

use super::{Distinct, Style};
use crate::text::name::Name;
use crate::text::tree;
use crate::{CellKind, Class, Endpoint, MoveRule, Piece, RegId, Target};
use rustc_hash::FxHashMap;

/// A target whose registers can be found by their bits.
pub(super) struct Indexed<'a> {
    pub target: &'a Target,
    style: Style,
    registers: FxHashMap<Piece, &'a str>,
}

impl<'a> Indexed<'a> {
    pub fn new(target: &'a Target, style: Style) -> Self {
        let single =
            target.registers.iter().rev().filter_map(|register| match register.pieces[..] {
                [piece] if style == Style::Brief => Some((piece, register.name.as_str())),
                _ => None,
            });
        Self { target, style, registers: single.collect() }
    }

    pub fn tree(&self, name: Name<'a>) -> tree::Target<'a> {
        let (target, mut distinct) = (self.target, Distinct::default());
        let banks: Vec<Name> =
            target.banks.iter().map(|bank| distinct.name(bank.clone()).into()).collect();
        let cells = target.cells.iter().map(|cell| tree::Cell {
            name: Name::from(&cell.name),
            width: cell.width,
            kind: self.style.unless(cell.kind, Some(CellKind::General)),
            bank: Some(banks[usize::from(cell.bank)].clone()),
        });
        let registers = target.registers.iter().map(|register| tree::Register {
            name: Name::from(&register.name),
            pieces: register.pieces.iter().map(|&piece| self.bits_of_cell(piece)).collect(),
        });
        tree::Target {
            name,
            cells: cells.collect(),
            registers: registers.collect(),
            classes: target.classes.iter().map(|class| self.class(class)).collect(),
            moves: target.moves.iter().map(|rule| self.rule(rule)).collect(),
            callee_saved: self.register_list(&target.callee_saved),
            sets: Vec::new(),
            banks,
        }
    }

    fn class(&self, class: &'a Class) -> tree::Class<'a> {
        let first = self.target.registers[class.members[0]].width() as u16;
        let order = self.style.unless(&class.order, Some(&class.members));
        tree::Class {
            name: Name::from(&class.name),
            width: self.style.unless(class.width, Some(first)),
            members: self.register_list(&class.members),
            order: order.map(|order| self.register_list(order)),
            spill_bytes: class.spill.map(|spill| spill.bytes),
            spill_align: class.spill.map(|spill| spill.align),
            unspillable: class.spill.is_none(),
        }
    }

    fn rule(&self, rule: &'a MoveRule) -> tree::Move<'a> {
        let class = |end| match end {
            Endpoint::Class(class) => Some(Name::from(&self.target.classes[class].name)),
            Endpoint::Memory => None,
        };
        tree::Move {
            name: Name::from(&rule.name),
            to: class(rule.to),
            from: class(rule.from),
            width: Some(rule.width),
            rest: rule.rest,
            align: (rule.align != 1).then_some(rule.align),
            clobbers: self.storage(&rule.clobbers),
        }
    }

    pub fn register_list(&self, registers: &[RegId]) -> Vec<Name<'a>> {
        registers.iter().map(|&id| Name::from(&self.target.registers[id].name)).collect()
    }

    pub fn storage(&self, pieces: &[Piece]) -> Vec<tree::Storage<'a>> {
        let name = |piece| match self.registers.get(piece) {
            Some(&name) => tree::Storage { register: Some(name.into()), ..<_>::default() },
            None => self.bits_of_cell(*piece),
        };
        pieces.iter().map(name).collect()
    }

    fn bits_of_cell(&self, Piece { cell, offset, width }: Piece) -> tree::Storage<'a> {
        let cell = Some(Name::from(&self.target.cells[cell].name));
        tree::Storage { cell, bits: Some((offset, offset + width)), ..<_>::default() }
    }
}
