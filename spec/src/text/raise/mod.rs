//! From the model to the syntax tree: gives everything a name that leads back to it.

mod allocation;
mod function;
mod ops;
mod target;

pub use allocation::{lone_step, place};
pub use function::lone_inst;

use super::name::{Name, tagged};
use super::{builtin_target, tree};
use crate::{Allocation, Function, Target, Unit};
use rustc_hash::FxHashMap;

/// How much the tree spells out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// For people: leaves out what the reader would assume.
    Brief,
    /// For programs: states every role, constraint, width, frequency and target.
    Explicit,
}

impl Style {
    /// `value`, unless it is `implied` and may be left out.
    fn unless<T: PartialEq>(self, value: T, implied: Option<T>) -> Option<T> {
        (self == Self::Explicit || implied.as_ref() != Some(&value)).then_some(value)
    }
}

/// Who made an allocation, in how many seconds, and the allocation.
type Made<'a> = (&'a str, Option<f64>, &'a Allocation);

/// The targets of a file so far.
pub struct Raising<'a> {
    style: Style,
    targets: Vec<(Name<'a>, target::Indexed<'a>)>,
}

impl<'a> Raising<'a> {
    pub fn new(style: Style) -> Self {
        Self { style, targets: Vec::new() }
    }

    /// The function, and its target if the file has yet to define it.
    pub fn unit(&mut self, unit: &'a Unit) -> (Option<tree::Target<'a>>, tree::Function<'a>) {
        let made = unit.allocations.iter();
        let made = made.map(|made| (made.allocator.as_str(), made.seconds, &made.allocation));
        self.function(&unit.target, &unit.function, made.collect())
    }

    /// Does what [`Self::unit`] does, given the parts.
    pub fn function(
        &mut self,
        target: &'a Target,
        function: &'a Function,
        allocations: Vec<Made<'a>>,
    ) -> (Option<tree::Target<'a>>, tree::Function<'a>) {
        let is_same = |known: &Target| std::ptr::eq(known, target) || known == target;
        let known = self.targets.iter().rposition(|(_, known)| is_same(known.target));
        let definition = if known.is_none() { self.add_target(target) } else { None };
        let (name, indexed) = &self.targets[known.unwrap_or(self.targets.len() - 1)];
        let tree =
            function::Namer::new(self.style, indexed, function, &allocations).tree(&allocations);
        (definition, tree::Function { target: Some(name.clone()), ..tree })
    }

    fn add_target(&mut self, target: &'a Target) -> Option<tree::Target<'a>> {
        let builtin = builtin_target(&target.name);
        let is_builtin = builtin.as_deref() == Some(target);
        let namesakes = self.targets.iter().filter(|(_, known)| known.target.name == target.name);
        let number = namesakes.count() + 1;
        let name = tagged(&target.name, number, !is_builtin && (number > 1 || builtin.is_some()));
        let indexed = target::Indexed::new(target, self.style);
        let definition =
            (self.style == Style::Explicit || !is_builtin).then(|| indexed.tree(name.clone()));
        self.targets.push((name, indexed));
        definition
    }
}

/// Makes labels distinct, by tagging the second and later uses of each.
#[derive(Default)]
struct Distinct(FxHashMap<String, usize>);

impl Distinct {
    fn name(&mut self, label: String) -> String {
        let count = self.0.entry(label.clone()).or_default();
        *count += 1;
        String::from(&*tagged(&label, *count, *count > 1))
    }

    /// A name for `label` that differs from all those given so far.
    fn unused(&self, label: String) -> String {
        match self.0.get(&label) {
            Some(count) => format!("{label}#{}", count + 1),
            None => label,
        }
    }
}
