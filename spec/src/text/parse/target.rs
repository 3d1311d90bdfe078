//! The body of a target.

use super::{BRACES, CELL_KINDS, Parser, RESTS};
use crate::Rest;
use crate::text::error::{Fault, Result};
use crate::text::name::Name;
use crate::text::tree::{Cell, Class, Move, Register, Storage, Target};

const LINES: &str = "`bank`, `cell`, `register`, `class`, `move`, `moves`, `set` or `callee-saved`";

impl<'a> Parser<'a> {
    pub(super) fn target(&mut self, name: Name<'a>) -> Result<Target<'a>> {
        let mut target = Target { name, ..Target::default() };
        let mut bank = None;
        self.body(|this| {
            if this.keyword("bank") {
                let name = this.name("the bank's name")?;
                // Past 256 banks the target is refused, so later ones need not be found.
                if !target.banks.iter().take(256).any(|known| *known == name) {
                    target.banks.push(name.clone());
                }
                bank = Some(name);
            } else if this.keyword("cell") {
                let name = this.name("the cell's name")?;
                target.cells.push(Cell { name, bank: bank.clone(), ..this.cell()? });
            } else if this.keyword("register") {
                this.register_line(&mut target, &bank)?;
            } else if this.keyword("class") {
                target.classes.push(this.class()?);
            } else if this.keyword("move") {
                target.moves.push(this.rule()?);
            } else if this.keyword("moves") {
                target.moves.extend(this.usual_rules()?);
            } else if this.keyword("set") {
                target.sets.push(this.set()?);
            } else if this.keyword("callee-saved") {
                target.callee_saved.extend(this.registers()?);
            } else {
                return Err(this.expected(LINES));
            }
            Ok(())
        })?;
        Ok(target)
    }

    fn cell(&mut self) -> Result<Cell<'a>> {
        let width = self.number("a width in bits")?;
        Ok(Cell { width, kind: self.one_of(&CELL_KINDS), ..Cell::default() })
    }

    /// Registers with a cell each, or registers that are dealt the listed pieces in turn.
    fn register_line(&mut self, target: &mut Target<'a>, bank: &Option<Name<'a>>) -> Result<()> {
        let names = self.registers()?;
        let first = names.first().ok_or_else(|| self.expected("a register such as `$r0`"))?;
        let pieces = if self.eat("=") {
            self.storage()?
        } else {
            let cell = Cell { bank: bank.clone(), ..self.cell()? };
            target
                .cells
                .extend(names.iter().map(|name| Cell { name: name.clone(), ..cell.clone() }));
            names
                .iter()
                .map(|name| Storage { cell: Some(name.clone()), ..<_>::default() })
                .collect()
        };
        let count = names.len();
        if pieces.len() % count != 0 {
            let message = format!("{count} registers cannot share {} pieces evenly", pieces.len());
            return Err(Fault::on(first, message));
        }
        target.registers.extend(names.into_iter().enumerate().map(|(index, name)| Register {
            name,
            pieces: pieces.iter().skip(index).step_by(count).cloned().collect(),
        }));
        Ok(())
    }

    fn class(&mut self) -> Result<Class<'a>> {
        let mut class = Class { name: self.name("the class's name")?, ..Class::default() };
        self.expect("=")?;
        class.members = self.registers()?;
        self.group(BRACES, |this| {
            if this.keyword("bits") {
                class.width = Some(this.number("a width in bits")?);
            } else if this.keyword("order") {
                class.order = Some(this.registers()?);
            } else if this.keyword("spill") {
                class.spill_bytes = Some(this.number("a size in bytes")?);
            } else if this.keyword("align") {
                class.spill_align = Some(this.number("an alignment in bytes")?);
            } else if this.keyword("unspillable") {
                class.unspillable = true;
            } else {
                return Err(
                    this.expected("`bits`, `order`, `spill`, `align`, `unspillable` or `}`")
                );
            }
            Ok(())
        })?;
        Ok(class)
    }

    fn endpoint(&mut self) -> Result<Option<Name<'a>>> {
        if self.keyword("mem") { Ok(None) } else { self.name("a class or `mem`").map(Some) }
    }

    fn rule(&mut self) -> Result<Move<'a>> {
        let name = self.name("the move's name")?;
        self.expect(":")?;
        let to = self.endpoint()?;
        self.expect("=")?;
        let from = self.endpoint()?;
        Ok(Move { name, to, from, ..self.rule_attributes()? })
    }

    /// The move, the reload and the spill of one class.
    fn usual_rules(&mut self) -> Result<[Move<'a>; 3]> {
        let class = self.name("a class")?;
        let attributes = self.rule_attributes()?;
        let rule = |verb: &str, to: bool, from: bool| Move {
            name: Name::made(format!("{}.{verb}", &*class), class.address()),
            to: to.then(|| class.clone()),
            from: from.then(|| class.clone()),
            rest: if to { attributes.rest } else { Rest::Keeps },
            ..attributes.clone()
        };
        Ok([rule("move", true, true), rule("load", true, false), rule("store", false, true)])
    }

    fn rule_attributes(&mut self) -> Result<Move<'a>> {
        let mut rule = Move::default();
        self.group(BRACES, |this| {
            if this.keyword("bits") {
                rule.width = Some(this.number("a width in bits")?);
            } else if this.keyword("align") {
                rule.align = Some(this.number("an alignment in bytes")?);
            } else if this.keyword("clobbers") {
                rule.clobbers.extend(this.storage()?);
            } else {
                let known = "`bits`, `zeroes`, `trashes`, `align`, `clobbers` or `}`";
                rule.rest = this.one_of(&RESTS).ok_or_else(|| this.expected(known))?;
            }
            Ok(())
        })?;
        Ok(rule)
    }
}
