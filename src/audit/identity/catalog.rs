//! The modules of all certificates, with an index of their definitions.

use crate::audit::fingerprint::Module;
use crate::audit::image::Binding;
use std::collections::{HashMap, HashSet};

pub struct Catalog<'a> {
    pub modules: Vec<&'a Module>,
    /// The number of local definitions, by source file and name.
    pub(super) local_counts: HashMap<(&'a [u8], &'a [u8]), usize>,
    /// The source file and the name of each global definition.
    pub(super) global_names: HashSet<(&'a [u8], &'a [u8])>,
    /// The indices of the module and the function of each global function, by name.
    pub(super) global_functions: HashMap<&'a [u8], Vec<(usize, usize)>>,
}

impl<'a> Catalog<'a> {
    pub fn new(modules: Vec<&'a Module>) -> Self {
        let (mut local_counts, mut global_names) = (HashMap::new(), HashSet::new());
        let mut global_functions = HashMap::<_, Vec<_>>::new();
        for (module_index, module) in modules.iter().enumerate() {
            for definition in module.sections.iter().flat_map(|section| &section.definitions) {
                let key = (&module.file[..], &definition.name[..]);
                if definition.binding == Binding::Local {
                    *local_counts.entry(key).or_default() += 1;
                } else {
                    global_names.insert(key);
                }
            }
            for (index, function) in module.functions.iter().enumerate() {
                let aliases = module.find_definitions(function.section, function.code.offset);
                for alias in aliases.iter().filter(|it| it.binding != Binding::Local) {
                    global_functions
                        .entry(&alias.name[..])
                        .or_default()
                        .push((module_index, index));
                }
            }
        }
        Self { modules, local_counts, global_names, global_functions }
    }
}
