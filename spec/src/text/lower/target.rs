//! Targets, and the names that they bring into scope.

use super::Names;
use crate::text::error::{Fault, Result};
use crate::text::name::{Name, label};
use crate::text::tree;
use crate::{
    Cell, CellId, CellKind, Class, ClassId, Endpoint, MoveId, MoveRule, Piece, RegId, Register,
    SpillSize, Target, TargetData, limits,
};
use std::sync::Arc;

pub(super) type Sets = Names<String, Vec<Piece>>;

/// A target and its names.
pub struct Scope {
    pub target: Arc<Target>,
    pub(super) names: TargetNames,
}

pub(super) struct TargetNames {
    cells: Names<String, CellId>,
    pub registers: Names<String, RegId>,
    pub classes: Names<String, ClassId>,
    pub moves: Names<String, MoveId>,
    sets: Sets,
}

impl Scope {
    pub(super) fn new(tree: &tree::Target) -> Result<Self> {
        let counts = [tree.cells.len(), tree.registers.len(), tree.classes.len(), tree.moves.len()];
        if counts.iter().any(|&count| count > limits::TARGET_ITEMS) || tree.banks.len() > 256 {
            let limit = limits::TARGET_ITEMS;
            let message =
                format!("the limit is 256 banks, and {limit} cells, registers, classes or moves");
            return Err(Fault::on(&tree.name, message));
        }
        let mut names = TargetNames {
            cells: Names::new("cell"),
            registers: Names::new("register"),
            classes: Names::new("class"),
            moves: Names::new("move"),
            sets: Names::new("set"),
        };
        let mut data = TargetData { name: label(&tree.name).to_owned(), ..TargetData::default() };
        names.add_storage(tree, &mut data)?;
        for class in &tree.classes {
            names.classes.define(&class.name, ClassId::new(data.classes.len()))?;
            data.classes.push(names.class(class, &data)?);
        }
        names.sets = names.sets(&tree.sets, &data)?;
        for rule in &tree.moves {
            names.moves.define(&rule.name, MoveId::new(data.moves.len()))?;
            data.moves.push(names.rule(rule, &data)?);
        }
        data.callee_saved = names.register_list(&tree.callee_saved)?;
        let target = Target::new(data).map_err(|error| Fault::on(&tree.name, error.message))?;
        Ok(Self { target: Arc::new(target), names })
    }
}

impl TargetNames {
    fn add_storage(&mut self, tree: &tree::Target, data: &mut TargetData) -> Result<()> {
        let mut banks = Names::<&str, u8>::new("bank");
        for bank in &tree.banks {
            banks.define(bank, data.banks.len() as u8)?;
            data.banks.push(label(bank).to_owned());
        }
        if data.banks.is_empty() {
            data.banks.push("general".to_owned());
        }
        for cell in &tree.cells {
            self.cells.define(&cell.name, CellId::new(data.cells.len()))?;
            data.cells.push(Cell {
                name: String::from(&*cell.name),
                width: cell.width,
                kind: cell.kind.unwrap_or(CellKind::General),
                bank: *cell.bank.as_ref().map_or(Ok(&0), |bank| banks.get(bank))?,
            });
        }
        for register in &tree.registers {
            let pieces = self.pieces(&register.pieces, data, None)?;
            if !(1..=limits::PIECES).contains(&pieces.len()) {
                let message = format!("a register has 1 to {} pieces", limits::PIECES);
                return Err(Fault::on(&register.name, message));
            }
            self.registers.define(&register.name, RegId::new(data.registers.len()))?;
            data.registers.push(Register { name: String::from(&*register.name), pieces });
        }
        Ok(())
    }

    fn class(&self, tree: &tree::Class, data: &TargetData) -> Result<Class> {
        let members = self.register_list(&tree.members)?;
        let first =
            members.first().ok_or_else(|| Fault::on(&tree.name, "a class needs a member"))?;
        let width = tree.width.unwrap_or(data.registers[*first].width() as u16);
        let is_general = |member: &RegId| {
            let pieces = &data.registers[*member].pieces;
            pieces.iter().all(|piece| data.cells[piece.cell].kind == CellKind::General)
        };
        let order = match &tree.order {
            Some(order) => self.register_list(order)?,
            None => members.iter().copied().filter(is_general).collect(),
        };
        let bytes = tree.spill_bytes.unwrap_or(width.div_ceil(8));
        let align = tree.spill_align.or(bytes.checked_next_power_of_two()).unwrap_or(1);
        let spill = (!tree.unspillable).then_some(SpillSize { bytes, align });
        Ok(Class { name: String::from(&*tree.name), width, members, order, spill })
    }

    fn rule(&self, tree: &tree::Move, data: &TargetData) -> Result<MoveRule> {
        let class =
            |end: &Option<Name>| end.as_ref().map(|name| self.classes.get(name)).transpose();
        let ends = [class(&tree.to)?, class(&tree.from)?];
        let narrower = ends.iter().flatten().map(|&&class| data.classes[class].width).min();
        let [to, from] = ends.map(|end| end.map_or(Endpoint::Memory, |&id| Endpoint::Class(id)));
        Ok(MoveRule {
            name: String::from(&*tree.name),
            to,
            from,
            width: (tree.width.or(narrower))
                .ok_or_else(|| Fault::on(&tree.name, "a move between slots needs `bits`"))?,
            rest: tree.rest,
            align: tree.align.unwrap_or(1),
            clobbers: self.pieces(&tree.clobbers, data, None)?,
        })
    }

    pub fn register_list(&self, names: &[Name]) -> Result<Vec<RegId>> {
        names.iter().map(|name| self.registers.get(name).copied()).collect()
    }

    /// Sets list no sets, so they cannot grow exponentially.
    pub fn sets(&self, trees: &[tree::Set], data: &TargetData) -> Result<Sets> {
        let mut sets = Sets::new("set");
        for set in trees {
            if let Some(inner) = set.members.iter().find_map(|member| member.set.as_ref()) {
                return Err(Fault::on(inner, "a set cannot list another set"));
            }
            sets.define(&set.name, self.pieces(&set.members, data, None)?)?;
        }
        Ok(sets)
    }

    /// The bits that `list` names. A function's own sets hide those of the target.
    pub fn pieces(
        &self,
        list: &[tree::Storage],
        data: &TargetData,
        own_sets: Option<&Sets>,
    ) -> Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        for storage in list {
            let whole_cell;
            let (name, whole): (_, &[Piece]) =
                match (&storage.cell, &storage.register, &storage.set) {
                    (Some(name), None, None) => {
                        let cell = *self.cells.get(name)?;
                        whole_cell = [Piece { cell, offset: 0, width: data.cells[cell].width }];
                        (name, &whole_cell)
                    }
                    (None, Some(name), None) => {
                        (name, &data.registers[*self.registers.get(name)?].pieces)
                    }
                    (None, None, Some(name)) => {
                        let own = own_sets.and_then(|sets| sets.map.get(&**name));
                        (name, own.map_or_else(|| self.sets.get(name), Ok)?)
                    }
                    _ => return Err(Fault::new("storage is one of `cell`, `register` and `set`")),
                };
            match storage.bits {
                Some(bits) => slice(name, whole, bits, &mut pieces)?,
                None => pieces.extend(whole),
            }
            if pieces.len() > limits::TARGET_ITEMS {
                let message = format!("a list has at most {} pieces", limits::TARGET_ITEMS);
                return Err(Fault::on(name, message));
            }
        }
        Ok(pieces)
    }
}

/// Appends the bits `low..high` of `whole` to `pieces`.
fn slice(name: &Name, whole: &[Piece], bits: (u16, u16), pieces: &mut Vec<Piece>) -> Result<()> {
    let (low, high, mut start) = (u32::from(bits.0), u32::from(bits.1), 0);
    for piece in whole {
        let end = start + u32::from(piece.width);
        let (from, to) = (low.max(start), high.min(end));
        if from < to {
            let offset = piece.offset + (from - start) as u16;
            pieces.push(Piece { cell: piece.cell, offset, width: (to - from) as u16 });
        }
        start = end;
    }
    if low >= high || high > start {
        return Err(Fault::on(
            name,
            format!("bits {low}..{high} are not in the {start}-bit {name}"),
        ));
    }
    Ok(())
}
