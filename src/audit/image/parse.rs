//! Builds an [`Image`] from the headers and tables of an ELF file.

use super::loader::{DynamicRelocation, locate_thread_pointer};
use super::symbols::get_version;
use super::{
    Binding, Image, Relocation, SECTION_SHIFT, Section, Symbol, SymbolType, TLS_BASE, Unreadable,
};
use crate::audit::machine::{Architecture, Machine};
use crate::audit::relocation::arm::take_implicit_addend;
use object::read::elf::{
    Crel, ElfFile, ElfSection, ElfSymbol, FileHeader, ProgramHeader, SectionHeader, Sym,
};
use object::{
    Endianness, FileKind, Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationFlags,
    RelocationTarget, elf,
};
use std::collections::HashSet;

impl<'a> Image<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Unreadable> {
        match FileKind::parse(bytes) {
            Ok(FileKind::Elf32) => parse_elf::<elf::FileHeader32<Endianness>>(bytes),
            Ok(FileKind::Elf64) => parse_elf::<elf::FileHeader64<Endianness>>(bytes),
            _ => Err(Unreadable::NotElf),
        }
    }
}

fn parse_elf<Elf: FileHeader>(bytes: &[u8]) -> Result<Image<'_>, Unreadable> {
    let file = ElfFile::<Elf>::parse(bytes)?;
    let is_linked = file.kind() != ObjectKind::Relocatable;
    if is_linked && file.symbol_table().is_none() {
        return Err(Unreadable::Stripped);
    }
    let mut image = Image {
        machine: get_machine(&file),
        is_linked,
        sections: vec![Section::default()],
        symbols: vec![Symbol::default()],
        by_name: Default::default(),
        function_sizes: Default::default(),
        variable_ends: Default::default(),
        dynamic_relocations: Default::default(),
        thread_pointer: None,
        writable_segments: Vec::new(),
    };
    for section in file.sections() {
        image.sections.push(parse_section(&image, &section)?);
    }
    let mut source_file: &[u8] = b"";
    for symbol in file.symbols() {
        let mut symbol = parse_symbol(&image, &symbol)?;
        if symbol.kind == SymbolType::File {
            source_file = symbol.name;
        } else if symbol.binding == Binding::Local {
            symbol.file = source_file;
        }
        image.symbols.push(symbol);
    }
    // Both iterators skip the null symbol.
    let dynamic_base = image.symbols.len() - 1;
    let versions = file.elf_section_table().versions(file.endian(), bytes)?.unwrap_or_default();
    for symbol in file.dynamic_symbols() {
        let index = versions.version_index(file.endian(), symbol.index()).index();
        let version = versions.version(index)?.map_or(&[][..], |version| version.name());
        image.symbols.push(Symbol { is_dynamic: true, version, ..parse_symbol(&image, &symbol)? });
    }
    image.index_symbols();
    if is_linked {
        parse_segments(&mut image, &file);
        parse_dynamic_relocations(&mut image, &file, dynamic_base)?;
    }
    Ok(image)
}

fn get_machine<Elf: FileHeader>(file: &ElfFile<Elf>) -> Machine {
    let architecture = match file.architecture() {
        object::Architecture::X86_64 => Architecture::X86_64,
        object::Architecture::Aarch64 => Architecture::Aarch64,
        object::Architecture::Arm => Architecture::Arm,
        object::Architecture::Riscv32 | object::Architecture::Riscv64 => Architecture::Riscv,
        object::Architecture::PowerPc => Architecture::PowerPc,
        _ => Architecture::Other(file.elf_header().e_machine(file.endian()).0),
    };
    Machine { architecture, is_64_bit: file.is_64(), is_big_endian: !file.is_little_endian() }
}

fn parse_section<'a, Elf: FileHeader>(
    image: &Image,
    section: &ElfSection<'a, '_, Elf>,
) -> object::Result<Section<'a>> {
    let (header, endian) = (section.elf_section_header(), section.elf_file().endian());
    let flags = header.sh_flags(endian);
    let entry_size: u64 = header.sh_entsize(endian).into();
    let mut parsed = Section {
        name: String::from_utf8_lossy(section.name_bytes()?).into_owned(),
        address: match image.is_linked {
            true => section.address(),
            false => (section.index().0 as u64) << SECTION_SHIFT,
        },
        size: section.size(),
        data: section.data()?.into(),
        is_allocated: flags.contains(elf::SHF_ALLOC),
        is_executable: flags.contains(elf::SHF_EXECINSTR),
        is_writable: flags.contains(elf::SHF_WRITE),
        is_thread_local: flags.contains(elf::SHF_TLS),
        merge_size: if flags.contains(elf::SHF_MERGE) { entry_size as usize } else { 0 },
        has_strings: flags.contains(elf::SHF_STRINGS),
        relocations: Vec::new(),
    };
    if image.is_linked || parsed.name.starts_with(".debug_") && !parsed.is_allocated {
        return Ok(parsed);
    }
    let architecture = image.machine.architecture;
    let mut relaxable_offsets = HashSet::new();
    for (offset, relocation) in section.relocations() {
        let RelocationFlags::Elf { r_type } = relocation.flags() else { continue };
        // Type 0 is `R_*_NONE`.
        if r_type.0 == 0 {
            continue;
        }
        if (architecture, r_type) == (Architecture::Riscv, elf::R_RISCV_RELAX) {
            relaxable_offsets.insert(offset);
            continue;
        }
        let symbol = match relocation.target() {
            RelocationTarget::Symbol(index) => index.0,
            _ => 0,
        };
        let addend = if relocation.has_implicit_addend() && architecture == Architecture::Arm {
            take_implicit_addend(image.machine, r_type, parsed.data.to_mut(), offset as usize)
        } else {
            relocation.addend()
        };
        parsed.relocations.push(Relocation {
            offset,
            kind: r_type.0,
            symbol,
            addend,
            is_relaxable: false,
        });
    }
    for relocation in &mut parsed.relocations {
        relocation.is_relaxable = relaxable_offsets.contains(&relocation.offset);
    }
    parsed.relocations.sort_by_key(|relocation| relocation.offset);
    Ok(parsed)
}

fn parse_symbol<'a, Elf: FileHeader>(
    image: &Image,
    symbol: &ElfSymbol<'a, '_, Elf>,
) -> object::Result<Symbol<'a>> {
    let raw = symbol.elf_symbol();
    let kind = match raw.st_type() {
        elf::STT_FUNC => SymbolType::Function,
        elf::STT_GNU_IFUNC => SymbolType::IndirectFunction,
        elf::STT_OBJECT | elf::STT_COMMON => SymbolType::Data,
        elf::STT_TLS => SymbolType::ThreadLocal,
        elf::STT_SECTION => SymbolType::Section,
        elf::STT_FILE => SymbolType::File,
        _ => SymbolType::Untyped,
    };
    let section = symbol.section_index().map(|it| it.0).filter(|it| *it < image.sections.len());
    let base = match section {
        Some(index) if !image.is_linked => image.sections[index].address,
        _ if kind == SymbolType::ThreadLocal => TLS_BASE,
        _ => 0,
    };
    Ok(Symbol {
        name: symbol.name_bytes()?,
        version: get_version(symbol.name_bytes()?),
        file: b"",
        address: base.wrapping_add(symbol.address()),
        size: symbol.size(),
        section,
        kind,
        binding: match raw.st_bind() {
            elf::STB_LOCAL => Binding::Local,
            elf::STB_GLOBAL => Binding::Global,
            _ => Binding::Weak,
        },
        is_defined: !symbol.is_undefined(),
        is_hidden: raw.st_visibility() != elf::STV_DEFAULT,
        is_dynamic: false,
        is_thunk: false,
    })
}

fn parse_segments<Elf: FileHeader>(image: &mut Image, file: &ElfFile<Elf>) {
    let endian = file.endian();
    for segment in file.elf_program_headers() {
        let (address, size): (u64, u64) =
            (segment.p_vaddr(endian).into(), segment.p_memsz(endian).into());
        match segment.p_type(endian) {
            elf::PT_TLS => {
                let alignment = segment.p_align(endian).into();
                image.thread_pointer =
                    Some(locate_thread_pointer(image.machine, address, size, alignment));
            }
            elf::PT_LOAD if segment.p_flags(endian).contains(elf::PF_W) => {
                image.writable_segments.push(address..address.saturating_add(size));
            }
            _ => {}
        }
    }
}

/// A static image has no dynamic symbol table, and still has relocations for indirect functions.
fn parse_dynamic_relocations<Elf: FileHeader>(
    image: &mut Image,
    file: &ElfFile<Elf>,
    dynamic_base: usize,
) -> object::Result<()> {
    let (endian, data) = (file.endian(), file.data());
    let mut add = |entry: Crel, addend| {
        let symbol = entry.symbol().map(|index| dynamic_base + index.0);
        if entry.r_type.0 != 0 {
            let relocation = DynamicRelocation::new(image.machine, entry.r_type, symbol, addend);
            // The combined effect of two relocations of one address is not modelled.
            let stored = image.dynamic_relocations.entry(entry.r_offset);
            stored.and_modify(DynamicRelocation::invalidate).or_insert(relocation);
        }
    };
    let headers = file.elf_section_table().iter();
    for header in headers.filter(|it| it.sh_flags(endian).contains(elf::SHF_ALLOC)) {
        for entry in header.rel(endian, data)?.map_or(&[][..], |it| it.0) {
            add(Crel::from_rel(entry, endian), None);
        }
        for entry in header.rela(endian, data)?.map_or(&[][..], |it| it.0) {
            let entry = Crel::from_rela(entry, endian, false);
            add(entry, Some(entry.r_addend));
        }
    }
    Ok(())
}
