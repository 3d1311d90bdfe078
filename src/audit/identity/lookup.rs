//! Finds the symbols of the file that a name in a certified module may denote.

use super::Checker;
use crate::audit::fingerprint::{Definition, Module};
use crate::audit::image::{self, Binding, SECURE_ENTRY_PREFIX, SymbolType, accepts_version};
use crate::audit::mismatch::Mismatch;
use std::collections::HashSet;
use std::ptr;

impl<'a> Checker<'a> {
    /// The symbols that a reference from `module` to the global `name` may be bound to. A linker
    /// makes a global symbol local if it is not exported, so failing a global one, local ones count
    /// that are not known to be static.
    pub(super) fn find_globals(
        &self,
        module: &Module,
        name: &[u8],
        is_defined: bool,
    ) -> Vec<&'a image::Symbol<'a>> {
        let get_rank = |symbol: &image::Symbol<'a>| {
            if symbol.binding != Binding::Local {
                return Some(0);
            } else if !self.image.is_linked {
                return None;
            } else if symbol.is_hidden || symbol.file.is_empty() {
                return Some(1);
            }
            let is_static = self.is_certified_static(symbol)
                || !is_defined
                    && symbol.file == module.file
                    && symbol.is_named_definition()
                    && self.may_be_static(symbol);
            (!is_static).then_some(2)
        };
        let symbols = self.image.find_symbols(name).filter(|it| accepts_version(name, it.version));
        let best_rank = symbols.clone().filter_map(get_rank).min();
        let mut symbols: Vec<_> =
            symbols.filter(|it| best_rank.is_some() && get_rank(it) == best_rank).collect();
        if symbols.iter().any(|symbol| symbol.is_thunk) {
            symbols
                .extend(self.image.find_symbols(&[SECURE_ENTRY_PREFIX.as_bytes(), name].concat()));
        }
        symbols
    }

    /// The symbols that `definition` of `module` may have become.
    pub(super) fn find_definition(
        &self,
        module: &Module,
        definition: &Definition,
    ) -> Vec<&'a image::Symbol<'a>> {
        if definition.binding != Binding::Local {
            return self.find_globals(module, &definition.name, true);
        }
        let symbols = self.image.find_symbols(&definition.name);
        symbols.filter(|it| self.is_static_of(module, it)).collect()
    }

    /// Checks that the symbol `name` at `address` can be the definition of `function` of `module`,
    /// and is not another source file's function of that name.
    pub fn check_source_file(
        &self,
        (module, function): (usize, usize),
        name: &str,
        address: u64,
    ) -> Result<(), Mismatch> {
        let module = self.catalog.modules[module];
        let function = &module.functions[function];
        let definitions = module.find_definitions(function.section, function.code.offset);
        let is_static =
            definitions.iter().any(|it| it.name == name.as_bytes() && it.binding == Binding::Local);
        let mut symbols = (self.image.find_symbols(name.as_bytes()))
            .filter(|it| self.image.machine.clear_thumb_bit(it.address) == address);
        let is_valid = symbols.any(|symbol| match is_static {
            true => self.is_static_of(module, symbol),
            false => symbol.file == module.file || !self.is_certified_static(symbol),
        });
        let file = || String::from_utf8_lossy(&module.file).into_owned();
        if is_valid { Ok(()) } else { Err(Mismatch::SourceFile(file())) }
    }

    /// Whether the symbol table lists `symbol` as a static definition of the source file of
    /// `module`. GNU ld lists the global symbols that it makes local under an empty file name.
    fn is_static_of(&self, module: &Module, symbol: &image::Symbol<'a>) -> bool {
        self.may_be_static(symbol) && (symbol.file == module.file || module.file.is_empty())
    }

    /// Whether a certified module has `symbol` as a static definition.
    fn is_certified_static(&self, symbol: &image::Symbol<'a>) -> bool {
        self.may_be_static(symbol)
            && self.catalog.local_counts.contains_key(&(symbol.file, symbol.name))
    }

    /// Whether `symbol` may be a static definition of the source file that it is listed under.
    fn may_be_static(&self, symbol: &image::Symbol<'a>) -> bool {
        let misattributed = self.misattributed.get_or_init(|| self.list_misattributed_symbols());
        symbol.binding == Binding::Local
            && !symbol.is_hidden
            && !(self.image.is_linked && symbol.file.is_empty())
            && !misattributed.contains(&ptr::from_ref(symbol))
    }

    /// mold lists the static symbols of an object, then the global ones that it makes local, and
    /// then the symbols of any further objects that have no `STT_FILE`. So the first symbol that is
    /// known to have been global ends the static symbols of a source file.
    fn list_misattributed_symbols(&self) -> HashSet<*const image::Symbol<'a>> {
        let (mut symbols, mut is_past_statics) = (HashSet::new(), false);
        if !self.image.is_linked_by_mold() {
            return symbols;
        }
        for symbol in self.image.symbols.iter().filter(|it| it.binding == Binding::Local) {
            let key = (symbol.file, symbol.name);
            let was_global = symbol.is_hidden
                || self.catalog.global_names.contains(&key)
                    && !self.catalog.local_counts.contains_key(&key);
            is_past_statics = symbol.kind != SymbolType::File && (is_past_statics || was_global);
            if is_past_statics {
                symbols.insert(ptr::from_ref(symbol));
            }
        }
        symbols
    }
}
