//! From the syntax tree to text.

mod allocation;
mod function;
mod target;

use super::VERSION;
use super::name::Name;
use super::parse::word_length;
use super::tree::{Function, Set, Storage, Target};
use std::fmt::{Display, Write};

/// Words that would mean something else if they stood bare for an opcode or an immediate.
const OP_KEYWORDS: &[&str] = &["_", "move", "forget"];
/// Likewise for a class.
const CLASS_KEYWORDS: &[&str] = &[
    "def", "early", "late", "keeps", "zeroes", "trashes", "tied", "fresh", "bits", "align", "mem",
    "or-mem", "any",
];

/// Text being written.
#[derive(Default)]
pub struct Writer {
    text: String,
    /// The target of the last function.
    target: Option<String>,
}

impl Writer {
    /// Starts a file.
    pub fn file() -> Self {
        Self { text: format!("regcert {VERSION}\n"), target: None }
    }

    /// What `write` writes.
    pub fn line(write: impl FnOnce(&mut Self)) -> String {
        let mut writer = Self::default();
        write(&mut writer);
        writer.text
    }

    pub fn finish(self) -> String {
        self.text
    }

    /// Writes a function, after the definition or the name of its target if that is needed.
    pub fn unit(&mut self, definition: Option<&Target>, function: &Function) {
        match (definition, function.target.as_deref()) {
            (Some(target), _) => self.target(target),
            (None, Some(name)) if self.target.as_deref() != Some(name) => {
                self.put("\ntarget ").name(name).put("\n");
            }
            _ => {}
        }
        self.target = function.target.as_deref().map(str::to_owned);
        self.function(function);
        function.allocations.iter().for_each(|allocation| self.allocation(allocation));
    }

    fn put(&mut self, text: &str) -> &mut Self {
        self.text.push_str(text);
        self
    }

    fn show(&mut self, value: impl Display) -> &mut Self {
        write!(self.text, "{value}").expect("a string accepts all text");
        self
    }

    fn name(&mut self, name: &str) -> &mut Self {
        self.name_but(name, &[])
    }

    /// Writes `name`, quoted unless it is one word and none of `keywords`.
    fn name_but(&mut self, name: &str, keywords: &[&str]) -> &mut Self {
        let is_word = !name.is_empty() && word_length(name) == name.len();
        if is_word && !keywords.iter().any(|keyword| keyword.eq_ignore_ascii_case(name)) {
            self.put(name)
        } else {
            self.show(serde_json::Value::from(name))
        }
    }

    fn list<T>(
        &mut self,
        separator: &str,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) -> &mut Self {
        for (index, item) in items.into_iter().enumerate() {
            write(self.put(if index == 0 { "" } else { separator }), item);
        }
        self
    }

    /// Puts the attributes that `write` writes between `open` and `close`, if there are any.
    fn attributes(&mut self, [open, close]: [&str; 2], write: impl FnOnce(&mut Self)) -> &mut Self {
        let start = self.text.len();
        write(self);
        if self.text.len() > start {
            self.text.replace_range(start..start + ", ".len(), open);
            self.put(close);
        }
        self
    }

    /// Starts an attribute.
    fn key(&mut self, keyword: &str) -> &mut Self {
        self.put(", ").put(keyword)
    }

    fn flag(&mut self, keyword: &str, is_set: bool) -> &mut Self {
        if is_set { self.key(keyword) } else { self }
    }

    fn value(&mut self, keyword: &str, value: Option<impl Display>) -> &mut Self {
        match value {
            Some(value) => self.key(keyword).put(" ").show(value),
            None => self,
        }
    }

    /// The attribute that `table` has for `value`, if it has one.
    fn choice<T: PartialEq>(&mut self, table: &[(&str, T)], value: Option<T>) -> &mut Self {
        match table.iter().find(|(_, known)| Some(known) == value.as_ref()) {
            Some((keyword, _)) => self.key(keyword),
            None => self,
        }
    }

    fn rest(&mut self, rest: crate::Rest) -> &mut Self {
        self.choice(&super::parse::RESTS[1..], Some(rest))
    }

    fn registers(&mut self, names: &[Name]) -> &mut Self {
        for name in names {
            self.put(" $").name(name);
        }
        self
    }

    fn storage(&mut self, list: &[Storage]) -> &mut Self {
        for Storage { cell, register, set, bits } in list {
            for (sigil, name) in [(" ", cell), (" $", register), (" @", set)] {
                if let Some(name) = name {
                    self.put(sigil).name(name);
                }
            }
            if let Some((low, high)) = bits {
                self.show(format_args!("[{low}..{high}]"));
            }
        }
        self
    }

    fn clobbers(&mut self, list: &[Storage]) -> &mut Self {
        self.flag("clobbers", !list.is_empty()).storage(list)
    }

    fn sets(&mut self, sets: &[Set]) {
        for set in sets {
            self.put("  set @").name(&set.name).put(" =").storage(&set.members).put("\n");
        }
    }

    fn op_text(&mut self, opcode: &str, immediates: &str) -> &mut Self {
        self.name_but(opcode, OP_KEYWORDS);
        for word in immediates.split(' ').filter(|_| !immediates.is_empty()) {
            self.put(" ").name_but(word, &["_"]);
        }
        self
    }

    /// `defs = head operands`. The `operand` writer is told whether it is left of the `=`, and
    /// `head` says whether it ended with an immediate.
    fn assignment<T>(
        &mut self,
        (defs, others): (&[T], &[T]),
        head: impl FnOnce(&mut Self) -> bool,
        mut operand: impl FnMut(&mut Self, &T, bool),
    ) {
        self.list(", ", defs, |this, def| operand(this, def, true));
        let has_immediates = head(self.put(if defs.is_empty() { "" } else { " = " }));
        if !others.is_empty() {
            self.put(if has_immediates { ", " } else { " " });
        }
        self.list(", ", others, |this, other| operand(this, other, false));
    }
}

const BRACES: [&str; 2] = [" {", "}"];
const PARENTHESES: [&str; 2] = ["(", ")"];
