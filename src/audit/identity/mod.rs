//! Decides whether code in a file is a certified function.
//!
//! It is if its bytes are those of the fingerprint, or a linker's result of them, and each reference
//! leads to the target that it had in the certified object. A named target is looked up in the
//! symbol table. Any other, such as a jump table, is compared by content, and its own references
//! are checked in turn. So a function is the root of a graph of [`Node`]s, all of which must match.

mod catalog;
mod linked;
mod lookup;
mod relocatable;
mod target;

pub use catalog::Catalog;

use super::fingerprint::{Fragment, Module, ResolvedReference, SectionKind, Symbol};
use super::image::{self, Image, Value};
use super::mismatch::Mismatch;
use super::relocation::{Bases, Comparison, Layout, match_fragment};
use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

/// States that a function or a section of a certified module is at an address of the image.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node {
    Function { module: usize, function: usize, address: u64, size: usize },
    Section { module: usize, section: usize, address: u64 },
}

/// A fragment whose references are being checked.
struct Scope<'a> {
    module_index: usize,
    module: &'a Module,
    section: usize,
    fragment: &'a Fragment,
    address: u64,
    layout: Layout,
    /// The nodes that its references have led to.
    successors: Vec<Node>,
}

/// Compares one file with the modules of a [`Catalog`].
pub struct Checker<'a> {
    image: &'a Image<'a>,
    catalog: &'a Catalog<'a>,
    bases: Bases,
    /// The successors of each node that has been checked.
    results: HashMap<Node, Result<Vec<Node>, Mismatch>>,
    /// The nodes from which only matching nodes are reachable.
    verified: HashSet<Node>,
    /// For each section node that was considered, the further nodes that its names depend on, or
    /// `None` if the section is not at that address.
    placements: HashMap<Node, Option<Vec<Node>>>,
    /// By module, function and address: the layout of a function that has the label of a reference.
    layouts: HashMap<(usize, usize, u64), Option<Layout>>,
    /// By module and section: writable data without a name, at no single address of its own.
    ambiguous_sections: HashSet<(usize, usize)>,
    /// The local symbols of `image` that are not static in the file that they are listed under.
    misattributed: OnceCell<HashSet<*const image::Symbol<'a>>>,
}

impl<'a> Checker<'a> {
    pub fn new(image: &'a Image<'a>, catalog: &'a Catalog<'a>) -> Self {
        let bases = Bases {
            got: image.find_address("_GLOBAL_OFFSET_TABLE_"),
            global_pointer: image.find_address("__global_pointer$"),
        };
        let (results, verified, placements, layouts, ambiguous_sections) = Default::default();
        let misattributed = OnceCell::new();
        Self {
            image,
            catalog,
            bases,
            results,
            verified,
            placements,
            layouts,
            ambiguous_sections,
            misattributed,
        }
    }

    /// Checks that the `size` bytes at `address` are `function` of `module`.
    pub fn check_function(
        &mut self,
        (module, function): (usize, usize),
        address: u64,
        size: usize,
    ) -> Result<(), Mismatch> {
        if self.catalog.modules[module].machine != self.image.machine {
            return Err(Mismatch::Machine);
        }
        let root = Node::Function { module, function, address, size };
        let (mut visited, mut pending) = (HashSet::from([root]), vec![root]);
        while let Some(node) = pending.pop() {
            if !self.results.contains_key(&node) {
                let result = self.check_node(node);
                self.results.insert(node, result);
            }
            match &self.results[&node] {
                Ok(successors) => {
                    let is_new = |it: &&Node| !self.verified.contains(*it) && visited.insert(**it);
                    pending.extend(successors.iter().filter(is_new));
                }
                Err(mismatch) if node == root => return Err(mismatch.clone()),
                Err(mismatch) => {
                    return Err(Mismatch::Dependency(
                        self.describe_node(node),
                        mismatch.clone().into(),
                    ));
                }
            }
        }
        self.verified.extend(visited);
        Ok(())
    }

    /// Equal content does not identify writable data. So each such section without a name must have
    /// been found at one address only, and apart from the others of its module. If any was not,
    /// this forgets all results, so that checking again rejects its users, and returns `true`.
    pub fn reject_ambiguous_sections(&mut self) -> bool {
        let mut by_module = HashMap::<_, Vec<_>>::new();
        for node in &self.verified {
            let Node::Section { module, section: index, address } = *node else { continue };
            let section = &self.catalog.modules[module].sections[index];
            if section.kind == SectionKind::Variable && section.definitions.is_empty() {
                by_module.entry(module).or_default().push((index, address, section.size));
            }
        }
        for (module, sections) in by_module {
            for &(index, address, size) in &sections {
                let conflicts = |&(other, other_address, other_size): &(usize, u64, u64)| {
                    let overlaps = address.wrapping_sub(other_address) < other_size
                        || other_address.wrapping_sub(address) < size;
                    if other == index { other_address != address } else { overlaps }
                };
                if sections.iter().any(conflicts) {
                    self.ambiguous_sections.insert((module, index));
                }
            }
        }
        (self.results, self.verified, self.placements) = Default::default();
        !self.ambiguous_sections.is_empty()
    }

    fn describe_node(&self, node: Node) -> String {
        match node {
            Node::Function { address, .. } => format!("the function at {address:#x}"),
            Node::Section { module, section, .. } => {
                format!("section `{}`", self.catalog.modules[module].sections[section].name)
            }
        }
    }

    /// Checks the content of `node`, and returns its successors.
    fn check_node(&mut self, node: Node) -> Result<Vec<Node>, Mismatch> {
        let catalog = self.catalog;
        match node {
            Node::Function { module, function, address, size } => {
                let function = &catalog.modules[module].functions[function];
                let mut scope =
                    self.check_fragment(module, function.section, &function.code, address, size)?;
                for reference in &function.resolved_references {
                    if !self.check_resolved_reference(&mut scope, reference) {
                        return Err(self.explain_target(
                            &scope,
                            reference.offset as usize,
                            reference.symbol,
                        ));
                    }
                }
                Ok(scope.successors)
            }
            Node::Section { module, section, address } => {
                let mut successors =
                    self.placements.get(&node).cloned().flatten().unwrap_or_default();
                for fragment in &catalog.modules[module].sections[section].fragments {
                    let (address, size) =
                        (address.wrapping_add(fragment.offset), fragment.bytes.len());
                    let scope = self.check_fragment(module, section, fragment, address, size)?;
                    successors.extend(scope.successors);
                }
                Ok(successors)
            }
        }
    }

    fn check_resolved_reference(
        &mut self,
        scope: &mut Scope<'a>,
        reference: &ResolvedReference,
    ) -> bool {
        let offset = scope.layout.convert_offset(reference.offset.into());
        let target = scope.address.wrapping_add(offset).wrapping_add_signed(reference.distance);
        let Symbol::Offset { section, offset } = scope.module.symbols[reference.symbol] else {
            return self.is_target(scope, reference.symbol, Value::Address(target));
        };
        let successor =
            self.place_section(scope.module_index, section, target.wrapping_sub(offset));
        scope.successors.extend(successor);
        successor.is_some()
    }

    fn check_fragment(
        &mut self,
        module_index: usize,
        section: usize,
        fragment: &'a Fragment,
        address: u64,
        size: usize,
    ) -> Result<Scope<'a>, Mismatch> {
        let module = self.catalog.modules[module_index];
        let (layout, successors) = Default::default();
        let mut scope =
            Scope { module_index, module, section, fragment, address, layout, successors };
        let comparison = self.compare(module, section, fragment, address, size)?;
        if self.image.is_linked {
            let result = match_fragment(&comparison)?;
            scope.layout = result.layout;
            self.check_fields(&mut scope, result.fields, size)?;
        } else {
            self.check_relocations(&mut scope, comparison.linked)?;
        }
        Ok(scope)
    }

    fn compare(
        &self,
        module: &'a Module,
        section: usize,
        fragment: &'a Fragment,
        address: u64,
        size: usize,
    ) -> Result<Comparison<'a>, Mismatch> {
        let linked = self.image.read_bytes(address, size).ok_or(Mismatch::Bytes(0))?;
        Ok(Comparison { module, section, fragment, linked, address, bases: self.bases })
    }

    /// The layout of `fragment` at `address`, if its bytes match. Its references are not checked.
    fn match_bytes(
        &self,
        module: &'a Module,
        section: usize,
        fragment: &'a Fragment,
        address: u64,
        size: usize,
    ) -> Option<Layout> {
        let comparison = self.compare(module, section, fragment, address, size).ok()?;
        match self.image.is_linked {
            true => Some(match_fragment(&comparison).ok()?.layout),
            false => (comparison.linked == fragment.bytes).then(Layout::default),
        }
    }
}
