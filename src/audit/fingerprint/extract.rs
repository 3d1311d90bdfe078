//! Builds the [`Module`] of a relocatable object.

use super::{
    Definition, Fragment, Function, Module, Relocation, ResolvedReference, Section, SectionKind,
    Symbol,
};
use crate::audit::image::{self, Code, Image, Kind, SymbolType, Target, is_padding};
use crate::audit::machine::Architecture;
use crate::audit::relocation::find_resolved_references;
use indexmap::{IndexMap, IndexSet};
use std::collections::HashSet;
use std::ops::Range;

/// Equal keys denote the same [`Symbol`].
#[derive(PartialEq, Eq, Hash)]
enum SymbolKey {
    /// An index into the symbol table.
    Index(usize),
    /// The address of a literal.
    Literal(u64),
    /// The address of a label or section.
    Label(u64),
    /// The ELF index of a section, and the index of a definition in it.
    Function(usize, usize),
}

struct Extractor<'a> {
    image: &'a Image<'a>,
    /// The named definitions of each ELF section, sorted by address.
    definitions: Vec<Vec<&'a image::Symbol<'a>>>,
    /// The sorted address ranges in sections of code that are neither functions nor padding.
    non_function_ranges: Vec<Range<u64>>,
    /// The addresses of the symbols without a type.
    labels: HashSet<u64>,
    /// The ELF index of each section of the module.
    sections: IndexSet<usize>,
    symbols: IndexMap<SymbolKey, Symbol>,
}

impl Module {
    /// Returns `None` unless `object` is a relocatable ELF file. Each function has all its names.
    pub fn extract(object: &[u8]) -> Option<Self> {
        let image = Image::parse(object).ok().filter(|image| !image.is_linked)?;
        let mut definitions = vec![Vec::new(); image.sections.len()];
        for symbol in image.symbols.iter().filter(|symbol| symbol.is_named_definition()) {
            definitions[symbol.section?].push(symbol);
        }
        definitions.iter_mut().for_each(|list| list.sort_by_key(|symbol| symbol.address));
        let (sections, symbols) = Default::default();
        let (code, other): (Vec<_>, Vec<_>) =
            image.list_code(|_| None).into_iter().partition(|it| it.kind == Kind::Function);
        let non_function_ranges =
            other.iter().map(|it| it.address..it.address + it.bytes.len() as u64).collect();
        let labels = image.symbols.iter().filter(|it| it.kind == SymbolType::Untyped);
        let labels = labels.map(|it| it.address).collect();
        let mut extractor = Extractor {
            image: &image,
            definitions,
            non_function_ranges,
            labels,
            sections,
            symbols,
        };

        let mut functions: Vec<_> =
            code.into_iter().map(|code| extractor.extract_function(code)).collect();
        functions.sort_by_key(|function| (function.section, function.code.offset));
        // The relocations of a section may add further sections.
        let mut sections = Vec::new();
        while let Some(&index) = extractor.sections.get_index(sections.len()) {
            sections.push(extractor.extract_section(index));
        }
        let mut files = image.symbols.iter().filter(|symbol| symbol.kind == SymbolType::File);
        let file = files.next().filter(|first| files.all(|other| other.name == first.name));
        Some(Self {
            machine: image.machine,
            file: file.map_or_else(Vec::new, |symbol| symbol.name.to_vec()),
            functions,
            sections,
            symbols: extractor.symbols.into_values().collect(),
        })
    }
}

impl Extractor<'_> {
    fn extract_function(&mut self, code: Code) -> Function {
        let offset = code.address - self.image.sections[code.section].address;
        let section = self.sections.insert_full(code.section).0;
        let fragment =
            self.extract_fragment(code.section, offset..offset + code.bytes.len() as u64);
        let resolved_references = self.extract_resolved_references(&code, &fragment);
        Function { names: code.names, section, code: fragment, resolved_references }
    }

    fn extract_resolved_references(
        &mut self,
        code: &Code,
        fragment: &Fragment,
    ) -> Vec<ResolvedReference> {
        let machine = self.image.machine;
        if !matches!(
            machine.architecture,
            Architecture::X86_64 | Architecture::Aarch64 | Architecture::Riscv
        ) {
            // Here a distance may also be in a literal pool, or be split over instructions. The
            // function is taken to refer to the whole of its section.
            let symbol = self.add_label(code.section, code.address - fragment.offset);
            let distance = (fragment.offset as i64).wrapping_neg();
            return vec![ResolvedReference { offset: 0, distance, symbol }];
        }
        let mut references = Vec::new();
        for (offset, distance) in find_resolved_references(machine, code.bytes) {
            let target = (code.address + u64::from(offset)).wrapping_add_signed(distance);
            let is_internal = target.wrapping_sub(code.address) < code.bytes.len() as u64;
            if is_internal || fragment.has_relocation(offset..offset + 1) {
                continue;
            }
            let definitions = &self.definitions[code.section];
            let index = definitions.partition_point(|symbol| symbol.address < target);
            if definitions.get(index).is_some_and(|symbol| symbol.address == target) {
                // Of several aliases, a weak one may be overridden.
                let aliases = definitions[index..].iter().take_while(|it| it.address == target);
                let rank = |it: &image::Symbol| (it.size == 0, it.binding, it.kind);
                let best = aliases.enumerate().min_by_key(|(_, it)| rank(it)).map_or(0, |it| it.0);
                let symbol = self.add_function(code.section, index + best);
                references.push(ResolvedReference { offset, distance, symbol });
            } else if self.is_label_reference(code, fragment, offset, target) {
                let symbol = self.add_label(code.section, target);
                references.push(ResolvedReference { offset, distance, symbol });
            }
        }
        references
    }

    /// Whether the possible reference at `offset` of `code` is taken as one to a label at `target`,
    /// where no definition starts. An error on the side of `true` only makes the function depend on
    /// the rest of its section.
    fn is_label_reference(
        &self,
        code: &Code,
        fragment: &Fragment,
        offset: u32,
        target: u64,
    ) -> bool {
        let section = &self.image.sections[code.section];
        if target.wrapping_sub(section.address) >= section.size {
            return false;
        }
        // On x86-64, an immediate of up to 4 bytes may follow the displacement.
        let index = self.non_function_ranges.partition_point(|range| range.end <= target);
        if self.non_function_ranges.get(index).is_some_and(|range| range.start <= target + 4)
            || self.labels.contains(&target)
        {
            return true;
        }
        // Most byte patterns of x86-64 that seem to refer into another function are no references.
        let is_plausible = self.image.machine.architecture != Architecture::X86_64
            || matches!(code.bytes[..offset as usize], [.., 0xe8 | 0xe9] | [.., 0x0f, 0x80..=0x8f])
                && !fragment.has_relocation(offset..offset + 4);
        is_plausible && target != code.address + code.bytes.len() as u64
    }

    fn extract_section(&mut self, index: usize) -> Section {
        let section = &self.image.sections[index];
        // The loader writes these two, and the program does not.
        let is_relocated_constant = section.name.contains("data.rel.ro") || section.name == ".got2";
        let kind = if section.is_executable {
            SectionKind::Code
        } else if section.is_thread_local {
            SectionKind::ThreadLocal
        } else if section.is_writable && !is_relocated_constant {
            SectionKind::Variable
        } else {
            SectionKind::Constant
        };
        let convert = |symbol: &&image::Symbol| Definition {
            offset: symbol.address.wrapping_sub(section.address),
            name: symbol.name.to_vec(),
            kind: symbol.kind,
            binding: symbol.binding,
        };
        let definitions = self.definitions[index].iter().map(convert).collect();
        let ranges = match kind {
            SectionKind::ThreadLocal => Vec::new(),
            _ => self.select_content(index),
        };
        let fragments = ranges.into_iter().map(|it| self.extract_fragment(index, it)).collect();
        Section { name: section.name.clone(), kind, size: section.size, definitions, fragments }
    }

    /// The ranges of section `index` that have no name, or that hold the addresses of labels.
    fn select_content(&self, index: usize) -> Vec<Range<u64>> {
        let (machine, section) = (self.image.machine, &self.image.sections[index]);
        let size = section.data.len() as u64;
        let (mut ranges, mut named_end) = (Vec::new(), 0);
        for symbol in &self.definitions[index] {
            let offset = symbol.address.wrapping_sub(section.address);
            let start = if symbol.is_function() { machine.clear_thumb_bit(offset) } else { offset };
            let range = start.min(size)..start.saturating_add(symbol.size).min(size);
            ranges.push(named_end..range.start);
            named_end = named_end.max(range.end);
            let mut relocations = section.get_relocations(range.clone()).iter();
            if !symbol.is_function() && relocations.any(|it| self.refers_to_label(it)) {
                ranges.push(range);
            }
        }
        ranges.push(named_end..size);
        ranges.retain(|range| {
            let bytes = section.data.get(range.start as usize..range.end as usize);
            let has_relocations = !section.get_relocations(range.clone()).is_empty();
            bytes.is_some_and(|bytes| {
                let is_filler = section.is_executable && is_padding(machine, bytes);
                !bytes.is_empty() && (has_relocations || !is_filler)
            })
        });
        ranges
    }

    /// Whether `relocation` refers to code other than the start of a function.
    fn refers_to_label(&self, relocation: &image::Relocation) -> bool {
        let (Target::Local(symbol, section), addend) = self.image.get_target(relocation) else {
            return false;
        };
        self.image.sections[section].is_executable
            && self.image.get_function_size(symbol.address.wrapping_add_signed(addend)).is_none()
    }

    fn extract_fragment(&mut self, index: usize, range: Range<u64>) -> Fragment {
        let section = &self.image.sections[index];
        let convert = |relocation: &image::Relocation| {
            let (symbol, addend) = self.add_target(relocation);
            let offset = (relocation.offset - range.start) as u32;
            Relocation {
                offset,
                kind: relocation.kind,
                symbol,
                addend,
                is_relaxable: relocation.is_relaxable,
            }
        };
        Fragment {
            offset: range.start,
            bytes: section.data[range.start as usize..range.end as usize].to_vec(),
            relocations: section.get_relocations(range.clone()).iter().map(convert).collect(),
        }
    }

    /// Returns the index of the symbol of `relocation`, and its addend.
    fn add_target(&mut self, relocation: &image::Relocation) -> (usize, i64) {
        let (target, addend) = self.image.get_target(relocation);
        let key = SymbolKey::Index(relocation.symbol);
        let index = match target {
            Target::Absolute(address) => self.add_symbol(key, || Symbol::Absolute(address)),
            Target::Global(symbol) => self.add_symbol(key, || Symbol::Global {
                name: symbol.name.to_vec(),
                is_defined: symbol.is_defined,
                is_weak: symbol.binding == image::Binding::Weak,
            }),
            Target::Literal(bytes, address) => {
                self.add_symbol(SymbolKey::Literal(address), || Symbol::Literal(bytes.to_vec()))
            }
            // Labels of RISC-V code move apart, so an offset in the section must be its own label.
            Target::Local(symbol, section)
                if symbol.kind == SymbolType::Section
                    && self.image.machine.architecture == Architecture::Riscv
                    && self.image.sections[section].is_executable =>
            {
                return (self.add_label(section, symbol.address.wrapping_add_signed(addend)), 0);
            }
            Target::Local(symbol, section) => {
                let definitions = &self.definitions[section];
                let first = definitions.partition_point(|it| it.address < symbol.address);
                let aliases = definitions[first..].iter();
                let alias = (aliases.take_while(|it| it.address == symbol.address))
                    .position(|it| it.is_function() && it.name == symbol.name);
                match alias {
                    Some(alias) => self.add_function(section, first + alias),
                    None => self.add_label(section, symbol.address),
                }
            }
        };
        (index, addend)
    }

    fn add_function(&mut self, elf_index: usize, definition: usize) -> usize {
        let section = self.sections.insert_full(elf_index).0;
        let key = SymbolKey::Function(elf_index, definition);
        self.add_symbol(key, || Symbol::Function { section, definition })
    }

    fn add_label(&mut self, elf_index: usize, address: u64) -> usize {
        let section = self.sections.insert_full(elf_index).0;
        let offset = address.wrapping_sub(self.image.sections[elf_index].address);
        self.add_symbol(SymbolKey::Label(address), || Symbol::Offset { section, offset })
    }

    fn add_symbol(&mut self, key: SymbolKey, create: impl FnOnce() -> Symbol) -> usize {
        let entry = self.symbols.entry(key);
        let index = entry.index();
        entry.or_insert_with(create);
        index
    }
}
