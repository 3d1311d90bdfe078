//! From the syntax tree to the model: resolves names, fills in defaults and checks the result.

mod allocation;
mod function;
mod ops;
mod target;

pub use target::Scope;

use super::error::{Fault, Result};
use super::name::Name;
use super::{BUILTIN_TARGETS, VERSION, builtin, tree};
use crate::{NamedAllocation, Unit, limits};
use std::borrow::Borrow;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

/// Refuses a version of the format that this release does not know.
pub fn check_version(version: u32) -> Result<()> {
    if (1..=VERSION).contains(&version) {
        return Ok(());
    }
    Err(Fault::new(format!(
        "the file is in version {version} of the format, and this regcert reads up to {VERSION}"
    )))
}

/// The things of one kind, by name.
struct Names<K, T> {
    kind: &'static str,
    map: rustc_hash::FxHashMap<K, T>,
}

impl<K: Borrow<str> + Hash + Eq, T> Names<K, T> {
    fn new(kind: &'static str) -> Self {
        Self { kind, map: HashMap::default() }
    }

    fn define<'n>(&mut self, name: &'n Name, value: T) -> Result<()>
    where
        K: From<&'n str>,
    {
        match self.map.insert(K::from(name), value) {
            None => Ok(()),
            Some(_) => Err(Fault::on(name, format!("the {} {name} is defined twice", self.kind))),
        }
    }

    fn get(&self, name: &Name) -> Result<&T> {
        self.map.get(&**name).ok_or_else(|| {
            let known = self.map.keys().map(Borrow::borrow);
            let hint = match known.filter(|known: &&str| known.eq_ignore_ascii_case(name)).min() {
                Some(similar) => {
                    format!("; letter case matters, and there is {}", Name::from(similar))
                }
                None => String::new(),
            };
            Fault::on(name, format!("there is no {} {name}{hint}", self.kind))
        })
    }
}

/// The targets of a file so far.
#[derive(Default)]
pub struct Lowering {
    targets: HashMap<String, Arc<Scope>>,
    current: Option<Arc<Scope>>,
}

impl Lowering {
    /// Defines a target, and makes it that of the functions to come.
    pub fn target(&mut self, target: &tree::Target) -> Result<()> {
        let scope = Arc::new(Scope::new(target)?);
        self.targets.insert(String::from(&*target.name), scope.clone());
        self.current = Some(scope);
        Ok(())
    }

    /// Makes an earlier or a built-in target that of the functions to come.
    pub fn select(&mut self, name: &Name) -> Result<()> {
        let scope =
            self.targets.get(&**name).or_else(|| builtin::scope(name)).ok_or_else(|| {
                let known = BUILTIN_TARGETS.join(", ");
                Fault::on(
                    name,
                    format!("there is no target {name}; define it, or name one of {known}"),
                )
            })?;
        self.current = Some(scope.clone());
        Ok(())
    }

    pub fn current(&self) -> Result<&Arc<Scope>> {
        self.current.as_ref().ok_or_else(|| Fault::new("the file names no target"))
    }

    pub fn function(&mut self, tree: &tree::Function) -> Result<Unit> {
        if let Some(name) = &tree.target {
            self.select(name)?;
        }
        let scope = self.current.as_ref().ok_or_else(|| {
            Fault::on(&tree.name, "name a target before this function, as in `target x86-64`")
        })?;
        let mut source = function::Source::new(scope, tree)?;
        // An allocation has every block and edge of the source, however few it writes out.
        let implied = source.function.blocks.len() + source.function.edges.len();
        if let Some(extra) = tree.allocations.get(limits::STEPS / implied) {
            let message =
                format!("a function's allocations have at most {} blocks and edges", limits::STEPS);
            return Err(Fault::on(&extra.allocator, message));
        }
        let mut allocations = Vec::new();
        for tree in &tree.allocations {
            if tree.seconds.is_some_and(|seconds| !(0.0..f64::INFINITY).contains(&seconds)) {
                return Err(Fault::on(
                    &tree.allocator,
                    "`seconds` must be finite and not negative",
                ));
            }
            let allocator = String::from(&*tree.allocator);
            let allocation = source.allocation(tree)?;
            allocations.push(NamedAllocation { allocator, seconds: tree.seconds, allocation });
        }
        Ok(Unit { target: scope.target.clone(), function: source.function, allocations })
    }
}
