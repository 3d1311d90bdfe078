//! Divides the code of a file into functions and what lies between them.

use super::{Image, SECURE_ENTRY_PREFIX, Section, Symbol, SymbolType, is_padding};
use crate::audit::machine::Machine;
use std::collections::BTreeMap;
use std::ops::Range;

/// What a symbol says that it names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Function,
    /// A thunk or veneer that the linker generated.
    Thunk,
    Unknown,
    Data,
}

/// A symbol that may start a piece of code.
struct Label {
    address: u64,
    size: u64,
    name: String,
    file: String,
    kind: Kind,
}

/// A function, or any other run of bytes in a section of code.
pub struct Code<'a> {
    /// The symbols for the whole of it, which are aliases; without any, its section's name.
    pub names: Vec<String>,
    /// For a local symbol its source file, or else empty.
    pub file: String,
    /// The index of its section.
    pub section: usize,
    /// Its address in the [`Image`].
    pub address: u64,
    /// Its contents.
    pub bytes: &'a [u8],
    /// Not a function or data unless a symbol gives its size.
    pub kind: Kind,
}

/// A section that holds code.
struct CodeSection<'a> {
    machine: Machine,
    index: usize,
    section: &'a Section<'a>,
}

impl Image<'_> {
    /// All the code, in order. The symbol of a TrustZone entry function has no size once it is
    /// linked, so `get_entry_size` gives it from the function's name.
    pub fn list_code(&self, get_entry_size: impl Fn(&str) -> Option<u64>) -> Vec<Code<'_>> {
        // The flag tells whether a symbol marks instructions.
        let mut by_section = BTreeMap::<usize, (Vec<Label>, bool)>::new();
        for symbol in self.symbols.iter().filter(|symbol| !symbol.is_dynamic) {
            let Some(index) = symbol.section else { continue };
            let (labels, marks_code) = by_section.entry(index).or_default();
            let is_mapping_symbol = symbol.kind == SymbolType::Untyped
                && [b"$a", b"$t", b"$x"].iter().any(|prefix| symbol.name.starts_with(*prefix));
            *marks_code |= is_mapping_symbol || symbol.is_function();
            labels.extend(self.create_label(symbol, &get_entry_size));
        }
        let mut listing = Vec::new();
        for (index, section) in self.sections.iter().enumerate() {
            let (labels, marks_code) = by_section.remove(&index).unwrap_or_default();
            // Without memory protection, code runs whatever the flags of its section say.
            if section.is_executable || marks_code {
                CodeSection { machine: self.machine, index, section }.divide(labels, &mut listing);
            }
        }
        listing
    }

    fn create_label(
        &self,
        symbol: &Symbol,
        get_entry_size: impl Fn(&str) -> Option<u64>,
    ) -> Option<Label> {
        let name = String::from_utf8_lossy(symbol.name).into_owned();
        let kind = match symbol.kind {
            SymbolType::Section | SymbolType::File => return None,
            // These mark changes of instruction set, and targets of relocations.
            SymbolType::Untyped
                if name.is_empty() || name.starts_with('$') || name.starts_with(".L") =>
            {
                return None;
            }
            // mold labels each PLT entry. With every linker, the PLT goes by its section's name.
            _ if symbol.is_thunk && name.contains("$plt") => return None,
            _ if symbol.is_thunk => Kind::Thunk,
            SymbolType::Function | SymbolType::IndirectFunction => Kind::Function,
            SymbolType::Data => Kind::Data,
            SymbolType::Untyped | SymbolType::ThreadLocal => Kind::Unknown,
        };
        let entry_name = name.strip_prefix(SECURE_ENTRY_PREFIX).filter(|_| symbol.size == 0);
        Some(Label {
            address: match symbol.is_function() {
                true => self.machine.clear_thumb_bit(symbol.address),
                false => symbol.address,
            },
            size: (entry_name.filter(|_| self.is_linked).and_then(get_entry_size))
                .unwrap_or(symbol.size),
            file: String::from_utf8_lossy(symbol.file).into_owned(),
            name,
            kind,
        })
    }
}

impl<'a> CodeSection<'a> {
    /// Accounts for every byte: it is in a function, is padding, or is listed as unclaimed.
    fn divide(&self, mut labels: Vec<Label>, all: &mut Vec<Code<'a>>) {
        let (base, data) = (self.section.address, &*self.section.data);
        labels.sort_by_key(|label| (label.address, label.kind));
        let offset = |address: u64| address.saturating_sub(base).min(data.len() as u64) as usize;
        let mut groups = labels.chunk_by(|a, b| a.address == b.address).peekable();
        let mut done = 0;
        while let Some(group) = groups.next() {
            let (address, start) = (group[0].address, offset(group[0].address));
            let next_start = groups.peek().map_or(data.len(), |next| offset(next[0].address));
            if start < done && group[0].kind > Kind::Thunk {
                // Unsized code may start within the size of a function, which mold 1.10 overstates.
                let is_unsized = group[0].size == 0;
                if is_unsized
                    && done < next_start
                    && !is_padding(self.machine, &data[done..next_start])
                {
                    let names = vec![group[0].name.clone()];
                    all.push(Code { names, ..self.nameless(done..next_start) });
                    done = next_start;
                }
                continue;
            }
            self.unclaimed(done..start, all);
            // An empty function, or a linker script's symbol, shares its address with what follows
            // and must not lend that its name.
            let size = group.iter().map(|label| label.size).max().unwrap_or(0);
            let mut aliases: Vec<_> = group.iter().filter(|label| label.size == size).collect();
            if aliases.iter().any(|label| label.kind == Kind::Thunk) {
                aliases.retain(|label| label.kind == Kind::Thunk);
            }
            // Assembly often gives no size.
            let end = match size {
                0 => next_start,
                _ => offset(address.saturating_add(size)),
            };
            if size > 0 || !is_padding(self.machine, &data[start..end]) {
                let kind = aliases[0].kind;
                all.push(Code {
                    names: aliases.iter().map(|label| label.name.clone()).collect(),
                    file: aliases[0].file.clone(),
                    kind: if size > 0 || kind == Kind::Thunk { kind } else { Kind::Unknown },
                    ..self.nameless(start..end)
                });
            }
            done = done.max(end);
        }
        self.unclaimed(done..data.len(), all);
    }

    fn unclaimed(&self, range: Range<usize>, all: &mut Vec<Code<'a>>) {
        if range.start < range.end && !is_padding(self.machine, &self.section.data[range.clone()]) {
            all.push(self.nameless(range));
        }
    }

    fn nameless(&self, range: Range<usize>) -> Code<'a> {
        Code {
            names: vec![self.section.name.clone()],
            file: String::new(),
            section: self.index,
            address: self.section.address.wrapping_add(range.start as u64),
            bytes: &self.section.data[range],
            kind: Kind::Unknown,
        }
    }
}
