//! Reads an ELF image, object or archive: its sections, symbols and relocations.

mod listing;
mod loader;
mod padding;
mod parse;
mod symbols;

pub use listing::{Code, Kind};
pub use loader::{TLS_BASE, Value};
pub use padding::is_padding;
pub use symbols::{
    Binding, SECURE_ENTRY_PREFIX, Symbol, SymbolType, Target, accepts_version, strip_version,
};

use super::machine::Machine;
use object::FileKind;
use object::read::archive::ArchiveFile;
use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

/// Why a file cannot be listed.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    /// It is of some other kind.
    #[error("this is not an ELF image, object or archive")]
    NotElf,
    /// It names none of its functions.
    #[error("it has no symbol table; audit the file as it is before stripping")]
    Stripped,
    /// Its members are other files.
    #[error("this is a thin archive; audit its members")]
    Thin,
    /// It is damaged.
    #[error(transparent)]
    Damaged(#[from] object::Error),
}

/// The name and the content of each member of the archive `bytes`, or `None` if it is no archive.
pub fn read_members(bytes: &[u8]) -> Result<Option<Vec<Member<'_>>>, Unreadable> {
    if FileKind::parse(bytes) != Ok(FileKind::Archive) {
        return Ok(None);
    }
    let (archive, mut members) = (ArchiveFile::parse(bytes)?, Vec::new());
    if archive.is_thin() {
        return Err(Unreadable::Thin);
    }
    for member in archive.members() {
        let member = member?;
        members.push((String::from_utf8_lossy(member.name()).into_owned(), member.data(bytes)?));
    }
    Ok(Some(members))
}

/// The name and the content of an archive member.
pub type Member<'a> = (String, &'a [u8]);

/// One ELF file, linked or relocatable.
///
/// Everything in it has an address. Each section of a relocatable file starts at its index shifted
/// by [`SECTION_SHIFT`], and the thread-local symbols of a linked image are at [`TLS_BASE`].
pub struct Image<'a> {
    pub machine: Machine,
    pub is_linked: bool,
    /// By ELF section index.
    pub sections: Vec<Section<'a>>,
    /// The symbol table by index, followed by the dynamic symbol table.
    pub symbols: Vec<Symbol<'a>>,
    /// Indices into `symbols`, by name without version.
    by_name: HashMap<&'a [u8], Vec<usize>>,
    /// The size of each function that is not a linker's thunk, by address without the Thumb bit.
    function_sizes: HashMap<u64, u64>,
    /// The end of each named object in a writable section, by address.
    variable_ends: BTreeMap<u64, u64>,
    /// By the address that they modify.
    dynamic_relocations: BTreeMap<u64, loader::DynamicRelocation>,
    /// The address of the thread pointer, among the thread-local addresses.
    thread_pointer: Option<u64>,
    /// The address ranges of the writable segments.
    pub writable_segments: Vec<Range<u64>>,
}

const SECTION_SHIFT: u32 = 32;

#[derive(Default)]
pub struct Section<'a> {
    pub name: String,
    pub address: u64,
    pub size: u64,
    /// Empty for `SHT_NOBITS`. Implicit addends have been moved from here into `relocations`.
    pub data: Cow<'a, [u8]>,
    pub is_allocated: bool,
    pub is_executable: bool,
    pub is_writable: bool,
    pub is_thread_local: bool,
    /// The size of a constant or character that a linker may merge with equal ones, or 0.
    merge_size: usize,
    has_strings: bool,
    /// Sorted by offset, and empty in a linked image.
    pub relocations: Vec<Relocation>,
}

/// A relocation in a relocatable file.
#[derive(Clone, Copy)]
pub struct Relocation {
    /// In its section.
    pub offset: u64,
    /// Its ELF type.
    pub kind: u32,
    /// An index into [`Image::symbols`].
    pub symbol: usize,
    pub addend: i64,
    /// Whether it is paired with an `R_RISCV_RELAX`.
    pub is_relaxable: bool,
}

impl Section<'_> {
    /// The relocations whose offsets are in `range`.
    pub fn get_relocations(&self, range: Range<u64>) -> &[Relocation] {
        let find_index = |offset| self.relocations.partition_point(|it| it.offset < offset);
        self.relocations.get(find_index(range.start)..find_index(range.end)).unwrap_or_default()
    }

    /// Whether it holds the procedure linkage table.
    pub fn is_plt(&self) -> bool {
        matches!(&*self.name, ".plt" | ".plt.got" | ".plt.sec" | ".plt.bnd" | ".iplt" | ".glink")
    }
}

impl<'a> Image<'a> {
    /// Whether mold has signed the `.comment` section.
    pub fn is_linked_by_mold(&self) -> bool {
        let comments = self.sections.iter().filter(|section| section.name == ".comment");
        let mut strings = comments.flat_map(|section| section.data.split(|byte| *byte == 0));
        self.is_linked && strings.any(|string| string.starts_with(b"mold "))
    }

    /// The section that has content at `address`.
    pub fn find_section(&self, address: u64) -> Option<&Section<'a>> {
        if !self.is_linked {
            return self.sections.get((address >> SECTION_SHIFT) as usize);
        }
        let has_address = |it: &Section| address.wrapping_sub(it.address) < it.data.len() as u64;
        self.sections.iter().find(|it| it.is_allocated && has_address(it))
    }

    /// Whether the `size` bytes at `address` are within one writable section.
    pub fn is_writable(&self, address: u64, size: u64) -> bool {
        let mut sections = self.sections.iter().filter(|section| section.is_writable);
        sections.any(|it| address.wrapping_sub(it.address).saturating_add(size) <= it.size)
    }

    /// The content from `address` to the end of its section.
    pub fn read_from(&self, address: u64) -> Option<&[u8]> {
        let section = self.find_section(address)?;
        section.data.get(address.wrapping_sub(section.address) as usize..)
    }

    /// The `size` bytes at `address`.
    pub fn read_bytes(&self, address: u64, size: usize) -> Option<&[u8]> {
        self.read_from(address)?.get(..size)
    }

    /// The relocations of the `size` bytes at `address`, with their offsets from there.
    pub fn get_relocations(&self, address: u64, size: usize) -> Vec<Relocation> {
        let Some(section) = self.find_section(address) else { return Vec::new() };
        let start = address.wrapping_sub(section.address);
        let relocations = section.get_relocations(start..start.saturating_add(size as u64));
        relocations.iter().map(|it| Relocation { offset: it.offset - start, ..*it }).collect()
    }
}
