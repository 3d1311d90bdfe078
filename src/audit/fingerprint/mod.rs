//! What a certificate records of an object, so that an audit can identify its functions: their
//! bytes, their relocations, and the target of each relocation.
//!
//! Like an object's hash, this identifies code and proves nothing about it. Every type here is part
//! of the certificate format. They hold only what the object says; what a linker may make of that
//! is decided when auditing.

mod extract;
mod version_1;

pub use version_1::Version1Fingerprint;

use super::image::{Binding, SymbolType};
use super::machine::Machine;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The code of a certificate's functions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprints {
    pub(super) modules: Vec<Module>,
    /// What a certificate of version 1 has instead of `modules`.
    #[serde(skip)]
    pub(crate) version_1: Vec<Version1Fingerprint>,
}

/// One relocatable object, as the compiler wrote it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Module {
    pub machine: Machine,
    /// The name of its source file in the symbol table, or empty.
    pub file: Vec<u8>,
    /// Sorted by section and offset.
    pub functions: Vec<Function>,
    /// The sections that hold a function, or that one refers to, directly or not.
    pub sections: Vec<Section>,
    /// The targets of all relocations.
    pub symbols: Vec<Symbol>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Function {
    /// Those of its symbols that name a proof.
    pub names: Vec<String>,
    /// An index into [`Module::sections`].
    pub section: usize,
    pub code: Fragment,
    /// Its references to the rest of its section, which have no relocation.
    pub resolved_references: Vec<ResolvedReference>,
}

/// A PC-relative reference that the assembler resolved.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ResolvedReference {
    /// Of the instruction, in the function.
    pub offset: u32,
    /// From the instruction to `symbol`.
    pub distance: i64,
    /// An index into [`Module::symbols`].
    pub symbol: usize,
}

/// A range of a section, with its relocations.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fragment {
    /// In the section.
    pub offset: u64,
    /// With zeros for implicit addends.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// Sorted by offset.
    pub relocations: Vec<Relocation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Relocation {
    /// In the fragment.
    pub offset: u32,
    /// Its ELF type.
    pub kind: u32,
    /// An index into [`Module::symbols`].
    pub symbol: usize,
    pub addend: i64,
    /// Whether it is paired with an `R_RISCV_RELAX`, which lets a linker delete bytes.
    pub is_relaxable: bool,
}

/// The target of a relocation. `section` is an index into [`Module::sections`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Symbol {
    Absolute(u64),
    /// Identified by its name.
    Global {
        name: Vec<u8>,
        is_defined: bool,
        is_weak: bool,
    },
    /// A mergeable string or constant, identified by its content.
    Literal(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The function `definition` of `section`, identified by its name.
    Function {
        section: usize,
        definition: usize,
    },
    /// A label, or a local object. An addend may lead from it to any part of the section, so the
    /// section is identified as a whole.
    Offset {
        section: usize,
        offset: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum SectionKind {
    Code,
    Constant,
    Variable,
    ThreadLocal,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Section {
    pub name: String,
    pub kind: SectionKind,
    pub size: u64,
    /// Sorted by offset.
    pub definitions: Vec<Definition>,
    /// The content that no name identifies, such as jump tables, and tables of label addresses.
    pub fragments: Vec<Fragment>,
}

/// A named function or object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Definition {
    /// In its section, with the Thumb bit.
    pub offset: u64,
    pub name: Vec<u8>,
    pub kind: SymbolType,
    pub binding: Binding,
}

impl Fingerprints {
    /// Whether every index is valid and every relocation is within its fragment, as the audit
    /// requires.
    pub(crate) fn is_well_formed(&self) -> bool {
        self.modules.iter().all(Module::is_well_formed)
    }
}

impl From<Vec<Version1Fingerprint>> for Fingerprints {
    fn from(version_1: Vec<Version1Fingerprint>) -> Self {
        Self { modules: Vec::new(), version_1 }
    }
}

impl Fragment {
    /// Whether a relocation starts at an offset in `range`.
    pub fn has_relocation(&self, range: Range<u32>) -> bool {
        let index = self.relocations.partition_point(|it| it.offset < range.start);
        self.relocations.get(index).is_some_and(|it| it.offset < range.end)
    }
}

impl Module {
    fn is_well_formed(&self) -> bool {
        let is_valid_fragment = |Fragment { bytes, relocations, .. }: &Fragment| {
            let is_valid = |it: &Relocation| {
                it.symbol < self.symbols.len() && (it.offset as usize) < bytes.len()
            };
            relocations.is_sorted_by_key(|it| it.offset) && relocations.iter().all(is_valid)
        };
        let is_valid_function = |function: &Function| {
            function.section < self.sections.len()
                && is_valid_fragment(&function.code)
                && function.resolved_references.iter().all(|it| it.symbol < self.symbols.len())
        };
        let is_valid_symbol = |symbol: &Symbol| match *symbol {
            Symbol::Function { section, definition } => {
                self.sections.get(section).is_some_and(|it| definition < it.definitions.len())
            }
            Symbol::Offset { section, .. } => section < self.sections.len(),
            _ => true,
        };
        self.functions.iter().all(is_valid_function)
            && self.symbols.iter().all(is_valid_symbol)
            && self.sections.iter().flat_map(|it| &it.fragments).all(is_valid_fragment)
    }

    /// The section of a local `symbol`, and its offset there.
    pub fn locate_symbol(&self, symbol: usize) -> Option<(usize, u64)> {
        match self.symbols[symbol] {
            Symbol::Function { section, definition } => {
                Some((section, self.sections[section].definitions[definition].offset))
            }
            Symbol::Offset { section, offset } => Some((section, offset)),
            _ => None,
        }
    }

    /// The indices of the functions of `section` that contain `offset`, or end there.
    pub fn find_functions(&self, section: usize, offset: u64) -> impl Iterator<Item = usize> {
        let end = (self.functions)
            .partition_point(|it| (it.section, it.code.offset) <= (section, offset));
        (0..end).rev().take_while(move |index| {
            let Function { section: own_section, code, .. } = &self.functions[*index];
            *own_section == section && offset.wrapping_sub(code.offset) <= code.bytes.len() as u64
        })
    }

    /// The definitions that start at `offset` of `section`.
    pub fn find_definitions(&self, section: usize, offset: u64) -> &[Definition] {
        let definitions = &self.sections[section].definitions;
        let get_start = |it: &Definition| self.machine.clear_thumb_bit(it.offset);
        let rest = &definitions[definitions.partition_point(|it| get_start(it) < offset)..];
        &rest[..rest.partition_point(|it| get_start(it) == offset)]
    }

    /// Names `symbol` in a message.
    pub fn describe_symbol(&self, symbol: usize) -> String {
        let quote = |name: &[u8]| format!("`{}`", String::from_utf8_lossy(name));
        match &self.symbols[symbol] {
            Symbol::Absolute(address) => format!("address {address:#x}"),
            Symbol::Global { name, .. } => quote(name),
            Symbol::Literal(bytes) => {
                let ellipsis = if bytes.len() > 32 { "..." } else { "" };
                format!("the literal \"{}{ellipsis}\"", bytes[..bytes.len().min(32)].escape_ascii())
            }
            &Symbol::Function { section, definition } => {
                quote(&self.sections[section].definitions[definition].name)
            }
            &Symbol::Offset { section, offset } => {
                format!("the certified section `{}`+{offset:#x}", self.sections[section].name)
            }
        }
    }
}
