//! From text to the syntax tree, by recursive descent.

mod allocation;
mod function;
mod scanner;
mod target;

pub use scanner::{Parser, word_length};

use super::error::Result;
use super::name::Name;
use super::tree::{Function, Set, Storage, Target};
use crate::{CellKind, OpKind, Rest};
use std::rc::Rc;

const BRACES: [&str; 2] = ["{", "}"];
const PARENTHESES: [&str; 2] = ["(", ")"];

pub const RESTS: [(&str, Rest); 3] =
    [("keeps", Rest::Keeps), ("zeroes", Rest::Zeroes), ("trashes", Rest::Trashes)];
pub const CELL_KINDS: [(&str, CellKind); 2] =
    [("reserved", CellKind::Reserved), ("zero", CellKind::Zero)];
pub const OP_KINDS: [(&str, OpKind); 6] = [
    ("effect", OpKind::Effect),
    ("call", OpKind::Call),
    ("returns-twice", OpKind::ReturnsTwice),
    ("pure", OpKind::Pure),
    ("copy", OpKind::Copy),
    ("undefine", OpKind::Undefine),
];

/// What a file lists.
pub enum Item<'a> {
    Target(Target<'a>),
    TargetName(Name<'a>),
    Function(Function<'a>),
}

impl<'a> Parser<'a> {
    /// The first line of a file.
    pub fn version(&mut self) -> Result<u32> {
        if !self.keyword("regcert") {
            return Err(self.expected("`regcert 1`, the format's name and version"));
        }
        let version = self.number("the format's version")?;
        self.end_line()?;
        Ok(version)
    }

    /// The next target, or the next function with its allocations.
    pub fn item(&mut self) -> Result<Option<Item<'a>>> {
        if self.rest.is_empty() {
            Ok(None)
        } else if self.keyword("function") {
            let mut function = self.function()?;
            while self.keyword("allocation") {
                function.allocations.push(self.allocation()?);
            }
            Ok(Some(Item::Function(function)))
        } else if self.keyword("target") {
            let name = self.name("the target's name")?;
            if self.peek() == Some(b'{') {
                return Ok(Some(Item::Target(self.target(name)?)));
            }
            self.end_line()?;
            Ok(Some(Item::TargetName(name)))
        } else {
            Err(self.expected("`target` or `function`"))
        }
    }

    /// Any number of `$register`, `$register[0..8]`, `cell[0..8]` and `@set`.
    fn storage(&mut self) -> Result<Vec<Storage<'a>>> {
        let (mut list, mut names) = (Vec::new(), Vec::new());
        loop {
            let mut ahead = *self;
            if self.range('$', &mut names)? {
                let bits = self.bits()?;
                let registers = names.drain(..).map(Some);
                list.extend(registers.map(|register| Storage { register, bits, ..<_>::default() }));
            } else if let set @ Some(_) = self.after('@')? {
                list.push(Storage { set, ..<_>::default() });
            } else if self.at_name() && ahead.name("a cell").is_ok() && ahead.eat("[") {
                let cell = Some(self.name("a cell")?);
                list.push(Storage { cell, bits: self.bits()?, ..<_>::default() });
            } else {
                return Ok(list);
            }
        }
    }

    fn set(&mut self) -> Result<Set<'a>> {
        let name = self.after('@')?.ok_or_else(|| self.expected("a name such as `@scratch`"))?;
        self.expect("=")?;
        Ok(Set { name, members: self.storage()? })
    }

    /// Whether a block's label is next.
    fn at_label(&self) -> bool {
        let mut ahead = *self;
        self.at_name() && ahead.name("a label").is_ok() && matches!(ahead.peek(), Some(b':' | b'('))
    }

    /// Adds the next word to the immediates of an op.
    fn immediate(&mut self, immediates: &mut Option<Name<'a>>) -> Result<()> {
        let word = self.name("an operand or an immediate")?;
        *immediates = Some(match immediates.take() {
            None => word,
            Some(Name::Owned(mut before)) => {
                Rc::make_mut(&mut before).0.extend([" ", &word]);
                Name::Owned(before)
            }
            Some(first) => Name::made([&first, " ", &word].concat(), first.address()),
        });
        Ok(())
    }

    /// Whether the operands of an instruction end here.
    fn at_end_of_operands(&self) -> bool {
        matches!(self.peek(), None | Some(b'\n' | b'\r' | b'{' | b'}'))
            || self.rest.starts_with("->")
    }
}
