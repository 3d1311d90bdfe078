//! What the reader assumes where a file says nothing, and so what the printer leaves out.

use crate::{
    BlockId, Constraint, Endpoint, Function, Location, MoveId, OpId, OpKind, Operand, Target,
};
use rustc_hash::FxHashMap;

/// The kind of an op that states none.
pub fn kind(opcode: &str) -> OpKind {
    [("call", OpKind::Call), ("copy", OpKind::Copy), ("undefine", OpKind::Undefine)]
        .into_iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(opcode))
        .map_or(OpKind::Effect, |(_, kind)| kind)
}

/// The constraint of an operand that states none.
pub fn constraint(function: &Function, operand: Operand) -> Option<Constraint> {
    match operand {
        Operand::Var { var, .. } => Some(Constraint::Class(function.vars[var].class)),
        Operand::Reg(register) => Some(Constraint::Fixed(register)),
        Operand::Undefined => None,
    }
}

/// The width of an operand that has the constraint `stated`, and states no width.
pub fn width(
    target: &Target,
    function: &Function,
    operand: Operand,
    stated: Constraint,
) -> Option<u16> {
    match constraint(function, operand).unwrap_or(stated) {
        Constraint::Class(class) | Constraint::ClassOrMemory(class) => {
            Some(target.classes[class].width)
        }
        Constraint::Fixed(register) => Some(target.registers[register].width() as u16),
        Constraint::Memory | Constraint::Any => None,
    }
}

/// The effects that an allocated block is expected to have, in order. An edge block has none.
pub fn effects(function: &Function, block: BlockId) -> Vec<OpId> {
    let insts = function.blocks.get(block.index()).map(|block| block.insts).unwrap_or_default();
    let ops = function.insts[insts.range()].iter().map(|inst| inst.op);
    ops.filter(|&op| function.ops[op].kind.is_effect()).collect()
}

/// Chooses the rule of a move that names none, and remembers its choices.
#[derive(Default)]
pub struct Rules(FxHashMap<[Location; 2], Option<MoveId>>);

impl Rules {
    /// The widest rule that fits both ends, and the first of those. If none fits, the nearest:
    /// such a move is for the validator to refute.
    pub fn choose(&mut self, target: &Target, ends: [Location; 2]) -> Option<MoveId> {
        let ends =
            ends.map(|end| if let Location::Slot(_) = end { Location::Slot(0) } else { end });
        *self.0.entry(ends).or_insert_with(|| {
            (0..target.moves.len()).rev().map(MoveId::new).max_by_key(|&id| {
                let rule = &target.moves[id];
                let fit = |end, location| fit(target, end, location, rule.width);
                (fit(rule.to, ends[0]) + fit(rule.from, ends[1]), rule.width)
            })
        })
    }
}

/// 2 if `location` may be that end of a move, 1 if it is at least a register, else 0.
fn fit(target: &Target, end: Endpoint, location: Location, width: u16) -> u8 {
    match (end, location) {
        (Endpoint::Memory, Location::Slot(_)) => 2,
        (Endpoint::Class(class), Location::Reg(register)) => {
            let is_wide = target.registers[register].width() >= width.into();
            1 + u8::from(is_wide && target.in_class(class, register))
        }
        _ => 0,
    }
}
