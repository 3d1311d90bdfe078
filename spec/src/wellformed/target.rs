//! What makes a target well formed.

use super::{Checked, Malformed, all_general, check_count, check_pieces, check_registers};
use crate::{Class, Endpoint, MoveRule, RegId, Register, TargetData, limits};
use rustc_hash::FxHashSet;

pub(crate) fn check_target(target: &TargetData) -> Checked {
    check_names("cells", target.cells.iter().map(|cell| &cell.name))?;
    check_names("registers", target.registers.iter().map(|register| &register.name))?;
    check_names("classes", target.classes.iter().map(|class| &class.name))?;
    check_names("moves", target.moves.iter().map(|rule| &rule.name))?;
    for cell in &target.cells {
        require!(
            (1..=limits::WIDTH).contains(&cell.width),
            "cell `{}` must have 1 to {} bits",
            cell.name,
            limits::WIDTH
        );
        require!(usize::from(cell.bank) < target.banks.len(), "cell `{}` is in no bank", cell.name);
    }
    target.registers.iter().try_for_each(|register| check_register(target, register))?;
    target.classes.iter().try_for_each(|class| check_class(target, class))?;
    target.moves.iter().try_for_each(|rule| check_move(target, rule))?;
    check_registers(target, &target.callee_saved)
}

fn check_register(target: &TargetData, register: &Register) -> Checked {
    let (name, pieces) = (&register.name, &register.pieces);
    require!(
        (1..=limits::PIECES).contains(&pieces.len()),
        "register `{name}` must have 1 to {} pieces",
        limits::PIECES
    );
    check_pieces(target, pieces).map_err(|error| error.within(format!("register `{name}`")))?;
    require!(
        register.width() <= limits::WIDTH.into(),
        "register `{name}` has more than {} bits",
        limits::WIDTH
    );
    let distinct =
        pieces.iter().enumerate().all(|(i, a)| pieces[..i].iter().all(|b| a.cell != b.cell));
    require!(distinct, "register `{name}` has two pieces in one cell");
    Ok(())
}

fn check_class(target: &TargetData, class: &Class) -> Checked {
    let name = &class.name;
    require!(
        class.width > 0 && !class.members.is_empty(),
        "class `{name}` needs a width and a member"
    );
    check_registers(target, &class.members)?;
    check_registers(target, &class.order)?;
    for &member in &class.members {
        let register = &target.registers[member];
        require!(
            register.width() >= class.width.into(),
            "`{}` is narrower than its class `{name}`",
            register.name
        );
    }
    let mut unordered: FxHashSet<RegId> = class.members.iter().copied().collect();
    for &choice in &class.order {
        let register = &target.registers[choice];
        require!(
            unordered.remove(&choice) && all_general(target, &register.pieces),
            "`{}` is in the order of class `{name}`, but is reserved, repeated or no member",
            register.name
        );
    }
    if let Some(spill) = class.spill {
        require!(
            u32::from(spill.bytes) * 8 >= class.width.into(),
            "class `{name}` is wider than its spill size"
        );
        require!(
            spill.align.is_power_of_two(),
            "the alignment of class `{name}` is no power of two"
        );
    }
    Ok(())
}

fn check_move(target: &TargetData, rule: &MoveRule) -> Checked {
    let name = &rule.name;
    require!(
        (1..=limits::WIDTH).contains(&rule.width),
        "move `{name}` must have 1 to {} bits",
        limits::WIDTH
    );
    require!(rule.align.is_power_of_two(), "the alignment of move `{name}` is no power of two");
    check_pieces(target, &rule.clobbers).map_err(|error| error.within(format!("move `{name}`")))?;
    require!(all_general(target, &rule.clobbers), "move `{name}` clobbers a reserved register");
    for end in [rule.to, rule.from] {
        if let Endpoint::Class(class) = end {
            require!(class.index() < target.classes.len(), "move `{name}` names no class");
        }
    }
    Ok(())
}

fn check_names<'a>(what: &str, names: impl ExactSizeIterator<Item = &'a String>) -> Checked {
    check_count(what, names.len(), limits::TARGET_ITEMS)?;
    let mut seen = FxHashSet::default();
    for name in names {
        require!(seen.insert(name), "two {what} are named `{name}`");
    }
    Ok(())
}
