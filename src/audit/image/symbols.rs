//! Symbol lookup, and what the symbol of a relocation denotes.

use super::{Image, Relocation, Section};
use crate::audit::machine::Architecture;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// A TrustZone entry function has this alias. A linker gives its plain name to an `SG` veneer.
pub const SECURE_ENTRY_PREFIX: &str = "__acle_se_";

/// The order of the variants is part of the certificate format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Binding {
    #[default]
    Local,
    Global,
    Weak,
}

/// The order of the variants is part of the certificate format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum SymbolType {
    #[default]
    Untyped,
    Function,
    /// `STT_GNU_IFUNC`, whose address is that of its resolver.
    IndirectFunction,
    Data,
    ThreadLocal,
    Section,
    File,
}

#[derive(Clone, Copy, Default)]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    /// From the suffix of `name` or from the version table, or empty.
    pub version: &'a [u8],
    /// The source file of a local symbol, or empty.
    pub file: &'a [u8],
    /// With the Thumb bit.
    pub address: u64,
    pub size: u64,
    /// An index into [`Image::sections`].
    pub section: Option<usize>,
    pub kind: SymbolType,
    pub binding: Binding,
    pub is_defined: bool,
    pub is_hidden: bool,
    /// Whether it is from the dynamic symbol table.
    pub is_dynamic: bool,
    /// Whether it labels code that the linker generated.
    pub is_thunk: bool,
}

/// What a relocation of a relocatable file refers to.
pub enum Target<'a> {
    Absolute(u64),
    /// A symbol that the linker resolves by name.
    Global(&'a Symbol<'a>),
    /// A string or constant that the linker may merge with equal ones, and its address.
    Literal(&'a [u8], u64),
    /// A local symbol, and the index of its section.
    Local(&'a Symbol<'a>, usize),
}

impl Symbol<'_> {
    pub fn is_function(&self) -> bool {
        matches!(self.kind, SymbolType::Function | SymbolType::IndirectFunction)
    }

    /// Whether it names a function or an object, with a name that linkers keep.
    pub fn is_named_definition(&self) -> bool {
        let is_data = matches!(self.kind, SymbolType::Data | SymbolType::ThreadLocal);
        let is_private = self.binding == Binding::Local && self.name.starts_with(b".L");
        (is_data || self.is_function()) && self.section.is_some() && !is_private
    }
}

/// Removes a suffix such as `@GLIBC_2.34` from `name`.
pub fn strip_version(name: &[u8]) -> &[u8] {
    name.split(|byte| *byte == b'@').next().filter(|it| !it.is_empty()).unwrap_or(name)
}

/// The `V1` of `name@V1` or `name@@V1`, or empty.
pub fn get_version(name: &[u8]) -> &[u8] {
    let suffix = &name[strip_version(name).len()..];
    suffix.rsplit(|byte| *byte == b'@').next().unwrap_or_default()
}

/// Whether a reference to `name` may be bound to a symbol that has `version`.
pub fn accepts_version(name: &[u8], version: &[u8]) -> bool {
    let required = get_version(name);
    required.is_empty() || required == version
}

/// Whether lld, GNU ld or mold gives `name` to a thunk, a veneer or an erratum patch.
fn is_thunk_name(name: &[u8]) -> bool {
    let name = String::from_utf8_lossy(name);
    let contains_any = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    name.starts_with("__") && contains_any(&["Thunk_", "_veneer", "_from_thumb", "_from_arm"])
        || ["__CortexA", "e843419@"].iter().any(|prefix| name.starts_with(prefix))
        || contains_any(&["$thunk", ".plt_call32.", ".plt_pic32."])
}

impl<'a> Image<'a> {
    /// Fills the lookup tables, and marks the symbols of code that the linker generated.
    pub(super) fn index_symbols(&mut self) {
        if self.is_linked && self.machine.architecture == Architecture::Riscv {
            self.clamp_function_sizes();
        }
        for (index, symbol) in self.symbols.iter().enumerate() {
            if !matches!(symbol.kind, SymbolType::Section | SymbolType::File) {
                self.by_name.entry(strip_version(symbol.name)).or_default().push(index);
            }
        }
        let has_thunks =
            !matches!(self.machine.architecture, Architecture::X86_64 | Architecture::Riscv);
        for index in 0..self.symbols.len() {
            let symbol = self.symbols[index];
            let Some(section) = symbol.section.map(|it| &self.sections[it]) else { continue };
            let is_local = symbol.binding == Binding::Local;
            let is_thunk = self.is_linked
                && (section.is_plt()
                    || has_thunks && is_local && is_thunk_name(symbol.name)
                    || self.is_secure_gateway(&symbol));
            // Symbols that the linker defines follow those of the last source file.
            let is_synthetic = self.is_linked && symbol.is_hidden && symbol.size == 0;
            if is_thunk || is_synthetic && symbol.kind == SymbolType::Untyped {
                self.symbols[index] = Symbol { file: b"", is_thunk, ..symbol };
            } else if symbol.is_function() {
                let address = self.machine.clear_thumb_bit(symbol.address);
                let size = self.function_sizes.entry(address).or_default();
                *size = symbol.size.max(*size);
            } else if section.is_writable && symbol.is_named_definition() && symbol.size > 0 {
                let end = symbol.address.saturating_add(symbol.size);
                self.variable_ends.insert(symbol.address, end);
            }
        }
    }

    /// mold 1.10 deletes bytes from RISC-V functions and leaves their sizes as they were. So each
    /// function is cut off at the next one, or at the end of its section.
    fn clamp_function_sizes(&mut self) {
        let functions = self.symbols.iter().filter(|it| it.is_function() && it.is_defined);
        let starts: BTreeSet<_> = functions.map(|it| (it.section, it.address)).collect();
        for symbol in self.symbols.iter_mut().filter(|it| it.is_function()) {
            let Some(section) = symbol.section.map(|it| &self.sections[it]) else { continue };
            let later = (symbol.section, symbol.address)..=(symbol.section, u64::MAX);
            let section_end = section.address.saturating_add(section.size);
            let end = starts.range(later).nth(1).map_or(section_end, |(_, address)| *address);
            symbol.size = symbol.size.min(end.saturating_sub(symbol.address));
        }
    }

    fn is_secure_gateway(&self, symbol: &Symbol) -> bool {
        self.machine.architecture == Architecture::Arm
            && self
                .find_symbols(&[SECURE_ENTRY_PREFIX.as_bytes(), symbol.name].concat())
                .any(|entry| entry.is_defined && entry.address != symbol.address)
            && symbol.binding != Binding::Local
    }

    /// All symbols called `name`, of any version, defined or not.
    pub fn find_symbols<'s>(
        &'s self,
        name: &[u8],
    ) -> impl Iterator<Item = &'s Symbol<'a>> + Clone + use<'s, 'a> {
        let indices = self.by_name.get(strip_version(name)).map_or(&[][..], Vec::as_slice);
        indices.iter().map(|index| &self.symbols[*index])
    }

    /// The address of a symbol that the linker defines.
    pub fn find_address(&self, name: &str) -> Option<u64> {
        self.find_symbols(name.as_bytes()).find(|it| it.is_defined).map(|it| it.address)
    }

    /// The size of the function that starts at `address`, unless the linker generated it.
    pub fn get_function_size(&self, address: u64) -> Option<u64> {
        self.function_sizes.get(&self.machine.clear_thumb_bit(address)).copied()
    }

    /// Whether any of the `size` bytes at `address` belongs to a named, writable object.
    pub fn overlaps_variable(&self, address: u64, size: u64) -> bool {
        let last = self.variable_ends.range(..address.saturating_add(size)).next_back();
        size > 0 && last.is_some_and(|(_, end)| *end > address)
    }

    /// The target of `relocation`, and the addend from there.
    pub fn get_target(&self, relocation: &Relocation) -> (Target<'_>, i64) {
        let addend = relocation.addend;
        let symbol = self.symbols.get(relocation.symbol).unwrap_or(&self.symbols[0]);
        if symbol.binding != Binding::Local {
            return (Target::Global(symbol), addend);
        }
        let Some(index) = symbol.section else { return (Target::Absolute(symbol.address), addend) };
        let section = &self.sections[index];
        // The addend selects the literal only if the symbol is that of the section.
        let address = symbol.address.wrapping_add_signed(addend);
        let selector = if symbol.kind == SymbolType::Section { address } else { symbol.address };
        match section.find_literal(selector.wrapping_sub(section.address) as usize) {
            Some((offset, bytes)) => {
                let start = section.address + offset as u64;
                (Target::Literal(bytes, start), address.wrapping_sub(start) as i64)
            }
            None => (Target::Local(symbol, index), addend),
        }
    }
}

impl Section<'_> {
    /// The offset and the content of the mergeable string or constant that contains `offset`.
    fn find_literal(&self, offset: usize) -> Option<(usize, &[u8])> {
        let size = self.merge_size;
        if size == 0 || self.is_writable || !self.relocations.is_empty() {
            return None;
        }
        let (before, after) = self.data.split_at_checked(offset - offset % size)?;
        let is_last = |unit: &[u8]| !self.has_strings || unit.iter().all(|byte| *byte == 0);
        let start = before.chunks(size).rposition(is_last).map_or(0, |index| (index + 1) * size);
        let end = before.len() + (after.chunks_exact(size).position(is_last)? + 1) * size;
        Some((start, &self.data[start..end]))
    }
}
