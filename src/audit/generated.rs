//! Ties a compiler's proofs to the code that it generated for them.
//!
//! A name in a linked image may be anyone's: a linker prefers one definition to another, and drops
//! unused ones. So fingerprints come from each module's own object, as it was before any link.

use super::fingerprint::{self, Fingerprints};
use std::collections::{BTreeMap, HashMap};

/// What is known of the modules of one run of a compiler, by their numbers.
#[derive(Debug, Default)]
pub struct Generated(BTreeMap<usize, Module>);

#[derive(Debug, Default)]
struct Module {
    code: Option<fingerprint::Module>,
    is_proved: HashMap<String, bool>,
}

impl Generated {
    /// Notes the object of `module`.
    pub fn add_object(&mut self, module: usize, object: &[u8]) {
        self.0.entry(module).or_default().code = fingerprint::Module::extract(object);
    }

    /// Notes a verdict. Two runs of the allocator give a function two, and both must be proofs.
    pub fn add_verdict(&mut self, module: usize, function: &str, is_proved: bool) {
        let verdicts = &mut self.0.entry(module).or_default().is_proved;
        *verdicts.entry(symbol(function).to_owned()).or_insert(true) &= is_proved;
    }

    /// The proved functions of the modules that satisfy `is_selected`, in a deterministic order.
    pub fn proved(&self, is_selected: impl Fn(usize) -> bool) -> Fingerprints {
        let modules = self.0.iter().filter(|(number, _)| is_selected(**number));
        let mut modules: Vec<_> = modules.filter_map(|(_, module)| module.proved()).collect();
        modules.sort();
        modules.dedup();
        Fingerprints { modules, version_1: Vec::new() }
    }
}

impl Module {
    /// Its code, in which only proved functions have names, if there are any.
    fn proved(&self) -> Option<fingerprint::Module> {
        let mut code = self.code.clone()?;
        for function in &mut code.functions {
            function.names.retain(|name| self.is_proved.get(name) == Some(&true));
        }
        code.functions.iter().any(|function| !function.names.is_empty()).then_some(code)
    }
}

/// The symbol of a function. A leading byte 1 tells LLVM not to decorate its name.
pub(super) fn symbol(function: &str) -> &str {
    function.trim_start_matches('\u{1}')
}
