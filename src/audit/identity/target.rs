//! Decides whether an address in the file is that of a certified module's symbol.

use super::{Checker, Node, Scope};
use crate::audit::fingerprint::{Definition, SectionKind, Symbol};
use crate::audit::image::{self, Binding, SymbolType, Value, accepts_version, strip_version};
use crate::audit::machine::Architecture;
use crate::audit::mismatch::Mismatch;
use crate::audit::relocation::Layout;

impl<'a> Checker<'a> {
    /// Whether `value` is the address of `symbol`, provided that the successors that this adds to
    /// `scope` match.
    pub(super) fn is_target(&mut self, scope: &mut Scope<'a>, symbol: usize, value: Value) -> bool {
        let (image, module) = (self.image, scope.module);
        let successor = match (&module.symbols[symbol], value) {
            (Symbol::Absolute(expected), _) => return value == Value::Address(*expected),
            (Symbol::Global { name, .. }, Value::Imported { name: actual, version, addend }) => {
                return strip_version(name) == strip_version(actual)
                    && accepts_version(name, version)
                    && addend == 0;
            }
            (Symbol::Global { name, is_defined, .. }, _) => {
                if self
                    .find_globals(module, name, *is_defined)
                    .iter()
                    .any(|it| has_value(it, value))
                    || value == Value::Address(0) && self.is_undefined(scope, symbol)
                {
                    return true;
                }
                let mut definitions =
                    self.catalog.global_functions.get(&name[..]).into_iter().flatten();
                let is_listed =
                    self.find_globals(module, name, *is_defined).iter().any(|it| it.is_defined);
                definitions.find_map(|it| self.match_code(*it, value).filter(|_| !is_listed))
            }
            (Symbol::Literal(bytes), Value::Address(address)) => {
                return image.read_bytes(address, bytes.len()) == Some(bytes)
                    && !image.overlaps_variable(address, bytes.len() as u64)
                    && image.list_dynamic_relocations(address, bytes.len()).next().is_none();
            }
            (&Symbol::Function { section, definition }, _) => {
                let definition = &module.sections[section].definitions[definition];
                let result = self.match_definition(scope.module_index, section, definition, value);
                scope.successors.extend(result.flatten());
                return result.is_some();
            }
            // The distances within a section of RISC-V code change when it is linked.
            (&Symbol::Offset { section, offset }, Value::Address(address))
                if image.machine.architecture == Architecture::Riscv
                    && module.sections[section].kind == SectionKind::Code =>
            {
                return self.locate_label(scope, section, offset).contains(&address);
            }
            (&Symbol::Offset { section, offset }, Value::Address(address)) => {
                self.place_section(scope.module_index, section, address.wrapping_sub(offset))
            }
            _ => None,
        };
        scope.successors.extend(successor);
        successor.is_some()
    }

    /// Whether the link left `symbol` without a definition, so that its address is 0.
    pub(super) fn is_undefined(&self, scope: &Scope, symbol: usize) -> bool {
        let Symbol::Global { name, is_defined: false, is_weak } = &scope.module.symbols[symbol]
        else {
            return false;
        };
        let symbols = self.find_globals(scope.module, name, false);
        let is_unresolved = !symbols.is_empty() && symbols.iter().all(|it| !it.is_dynamic);
        (*is_weak || is_unresolved) && symbols.iter().all(|it| !it.is_defined)
    }

    /// Whether the dynamic symbol table has `symbol` as undefined.
    pub(super) fn is_imported(&self, scope: &Scope, symbol: usize) -> bool {
        matches!(&scope.module.symbols[symbol], Symbol::Global { name, .. }
            if self.image.find_symbols(name).any(|it| it.is_dynamic && !it.is_defined))
    }

    /// Whether neither the link nor the loader defines `symbol`.
    pub(super) fn is_never_defined(&self, scope: &Scope, symbol: usize) -> bool {
        self.is_undefined(scope, symbol) && !self.is_imported(scope, symbol)
    }

    /// The addresses that the symbol table gives for `symbol`.
    pub(super) fn list_named_addresses(&self, scope: &Scope, symbol: usize) -> Vec<u64> {
        let module = scope.module;
        if let Symbol::Global { name, is_defined, .. } = &module.symbols[symbol] {
            let symbols = self.find_globals(module, name, *is_defined);
            return symbols.iter().map(|it| it.address).chain([0]).collect();
        }
        let Some((section, offset)) = module.locate_symbol(symbol) else { return Vec::new() };
        let anchors = module.sections[section].definitions.iter().flat_map(|definition| {
            let symbols = self.find_definition(module, definition).into_iter();
            symbols.map(|it| it.address.wrapping_sub(definition.offset).wrapping_add(offset))
        });
        anchors.collect()
    }

    /// The error for a reference at `offset` that does not lead to `symbol`.
    pub(super) fn explain_target(&self, scope: &Scope, offset: usize, symbol: usize) -> Mismatch {
        let module = scope.module;
        let definitions = match module.symbols[symbol] {
            Symbol::Function { section, definition } => {
                &module.sections[section].definitions[definition..=definition]
            }
            Symbol::Offset { section, .. } => &module.sections[section].definitions[..],
            _ => &[],
        };
        let mut names = definitions.iter().map(|definition| &definition.name);
        match names.find(|name| self.image.find_symbols(name).next().is_none()) {
            Some(name) => {
                Mismatch::MissingSymbol { offset, name: String::from_utf8_lossy(name).into_owned() }
            }
            None => Mismatch::Target { offset, target: module.describe_symbol(symbol) },
        }
    }

    /// `Some` if `definition` has `value`, with the node that must then match, if any.
    fn match_definition(
        &self,
        module_index: usize,
        section: usize,
        definition: &Definition,
        value: Value,
    ) -> Option<Option<Node>> {
        let module = self.catalog.modules[module_index];
        let symbols = self.find_definition(module, definition);
        if !symbols.is_empty() && !symbols.iter().any(|symbol| has_value(symbol, value)) {
            return None;
        }
        let offset = module.machine.clear_thumb_bit(definition.offset);
        let mut functions = module.find_functions(section, offset);
        let function = (functions.find(|it| module.functions[*it].code.offset == offset))
            .filter(|_| definition.kind == SymbolType::Function);
        // The symbol table has only the base name of a source file, which several may share.
        let local_count = self.catalog.local_counts.get(&(&module.file[..], &definition.name[..]));
        let is_ambiguous = definition.binding == Binding::Local
            && (symbols.len() > 1 || local_count > Some(&1) || module.file.is_empty());
        match function {
            Some(function) if symbols.is_empty() || is_ambiguous => {
                self.match_code((module_index, function), value).map(Some)
            }
            _ => (!symbols.is_empty()).then_some(None),
        }
    }

    /// Identifies a function by the code at `value`, where its name is ambiguous or missing. mold
    /// drops the name of a function that it folds into an identical one.
    fn match_code(&self, (module, function): (usize, usize), value: Value) -> Option<Node> {
        let Value::Address(address) = value else { return None };
        let certified = self.catalog.modules[module];
        let size = self.image.get_function_size(address)? as usize;
        let (address, code) =
            (self.image.machine.clear_thumb_bit(address), &certified.functions[function]);
        self.match_bytes(certified, code.section, &code.code, address, size)?;
        (certified.machine == self.image.machine).then_some(Node::Function {
            module,
            function,
            address,
            size,
        })
    }

    /// The possible addresses of the label at `offset` of `section`, which is in or at the end of
    /// the fragment of `scope` or a function.
    pub(super) fn locate_label(
        &mut self,
        scope: &Scope<'a>,
        section: usize,
        offset: u64,
    ) -> Vec<u64> {
        let (module, own) = (scope.module, scope.fragment);
        let own_offset = offset.wrapping_sub(own.offset);
        let starts = module.find_definitions(section, offset);
        let is_own_end = own_offset == own.bytes.len() as u64
            && starts.iter().all(|it| it.binding == Binding::Weak);
        // A jump table is in a section of data, whose distances do not change.
        if section == scope.section
            && (own_offset < own.bytes.len() as u64
                || is_own_end
                || module.sections[section].kind != SectionKind::Code)
        {
            return vec![scope.address.wrapping_add(scope.layout.convert_offset(own_offset))];
        }
        let mut addresses = Vec::new();
        for index in module.find_functions(section, offset) {
            let code = &module.functions[index].code;
            let aliases = module.find_definitions(section, code.offset);
            let symbols = aliases.iter().flat_map(|alias| self.find_definition(module, alias));
            let symbols: Vec<_> = symbols.filter(|it| it.is_defined).collect();
            for &image::Symbol { address, size, .. } in symbols {
                if offset == code.offset {
                    addresses.push(address);
                    continue;
                }
                let key = (scope.module_index, index, address);
                if !self.layouts.contains_key(&key) {
                    let layout = self.match_bytes(module, section, code, address, size as usize);
                    self.layouts.insert(key, layout);
                }
                let convert = |layout: &Layout| layout.convert_offset(offset - code.offset);
                addresses
                    .extend(self.layouts[&key].iter().map(|it| address.wrapping_add(convert(it))));
            }
        }
        addresses
    }

    /// The node of `section` at `address`, if its names are there and its other bytes match.
    pub(super) fn place_section(
        &mut self,
        module: usize,
        section: usize,
        address: u64,
    ) -> Option<Node> {
        let node = Node::Section { module, section, address };
        if !self.placements.contains_key(&node) {
            let placement = self.check_placement(module, section, address);
            self.placements.insert(node, placement);
        }
        self.placements[&node].as_ref().map(|_| node)
    }

    /// Returns the functions that must match by their code for the placement to hold.
    fn check_placement(
        &self,
        module_index: usize,
        index: usize,
        address: u64,
    ) -> Option<Vec<Node>> {
        let module = self.catalog.modules[module_index];
        let section = &module.sections[index];
        let (mut functions, mut is_named) = (Vec::new(), false);
        // A linker may move the symbol of an indirect function to the PLT.
        for definition in
            section.definitions.iter().filter(|it| it.kind != SymbolType::IndirectFunction)
        {
            let value = Value::Address(address.wrapping_add(definition.offset));
            match self.match_definition(module_index, index, definition, value) {
                Some(node) => {
                    is_named = true;
                    functions.extend(node);
                }
                // Another object may override it.
                None if definition.binding == Binding::Weak => {}
                None => return None,
            }
        }
        let is_identified = is_named
            || match section.kind {
                SectionKind::Code | SectionKind::ThreadLocal => false,
                SectionKind::Constant => !self.image.overlaps_variable(address, section.size),
                SectionKind::Variable => {
                    section.definitions.is_empty()
                        && !self.ambiguous_sections.contains(&(module_index, index))
                        && self.image.is_writable(address, section.size)
                        && !self.image.overlaps_variable(address, section.size)
                }
            };
        let has_content = || {
            section.fragments.iter().all(|fragment| {
                let (address, size) = (address.wrapping_add(fragment.offset), fragment.bytes.len());
                self.match_bytes(module, index, fragment, address, size).is_some()
            })
        };
        (is_identified && (is_named || has_content())).then_some(functions)
    }
}

fn has_value(symbol: &image::Symbol, value: Value) -> bool {
    let expected = match symbol.kind {
        SymbolType::IndirectFunction => Value::Resolved(symbol.address),
        _ => Value::Address(symbol.address),
    };
    symbol.is_defined && value == expected
}
