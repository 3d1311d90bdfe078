//! The program structure tree of Johnson, Pearson and Pingali (1994), built in linear time.
//!
//! Two edges bound a region if the first dominates the second, the second post-dominates the
//! first, and they are cycle equivalent. The *canonical* regions lie between consecutive edges of
//! one class. Any two of them are disjoint or nested.

use super::flow;
use regcert_spec::{BlockId, EdgeId, Function, index_type};
use rustc_hash::FxHashMap;
use std::fmt::Write;

index_type!(
    /// A region of a tree. It has a higher number than its parent.
    RegionId(u32) => Region
);

/// The blocks between two edges.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Region {
    /// The only edge into it; `None` if it starts the function.
    pub entry: Option<EdgeId>,
    /// The only edge out of it; `None` if no edge leaves it.
    pub exit: Option<EdgeId>,
    /// `None` for the root, and for a region that has been deleted.
    pub parent: Option<RegionId>,
    /// The largest regions inside it.
    pub children: Vec<RegionId>,
    /// The blocks that are in it and in none of its children.
    pub blocks: Vec<BlockId>,
    /// The edges that are inside it and inside none of its children, which they may bound.
    pub edges: Vec<EdgeId>,
    /// The most levels of regions below it, when the tree was built.
    pub height: u32,
}

/// The canonical regions of a function, under a root that is the whole function. Blocks that no
/// path reaches belong to the root, and their edges do not count as entries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegionTree {
    regions: Vec<Region>,
    of_block: Vec<RegionId>,
    of_edge: Vec<RegionId>,
}

impl RegionTree {
    /// The whole function.
    pub const ROOT: RegionId = RegionId(0);

    /// Finds the regions of a well-formed function.
    pub fn new(function: &Function) -> Self {
        let arcs = flow::arcs(function);
        let labels = flow::class_labels(&arcs, function.blocks.len() + 1);
        let last_of_class: FxHashMap<u128, usize> = labels.iter().copied().zip(0..).collect();
        let mut open: FxHashMap<u128, RegionId> = FxHashMap::default();
        let mut regions = vec![Region::default()];
        let mut of_node = vec![Self::ROOT; function.blocks.len() + 1];
        let mut of_edge = vec![Self::ROOT; function.edges.len()];
        // A search crosses the arcs of a class in the order in which they dominate each other.
        for (position, (arc, label)) in arcs.iter().zip(labels).enumerate() {
            let mut around = of_node[arc.from];
            if let Some(closed) = open.remove(&label) {
                regions[closed].exit = arc.edge;
                around = regions[closed].parent.unwrap_or(Self::ROOT);
            }
            if let Some(edge) = arc.edge {
                of_edge[edge.index()] = around;
            }
            if last_of_class[&label] != position {
                regions.push(Region { entry: arc.edge, parent: Some(around), ..Region::default() });
                around = RegionId::new(regions.len() - 1);
                open.insert(label, around);
            }
            if arc.in_tree {
                of_node[arc.to] = around;
            }
        }
        of_node.pop();
        let mut tree = Self { regions, of_block: of_node, of_edge };
        tree.list_contents();
        tree
    }

    fn list_contents(&mut self) {
        for (block, &region) in self.of_block.iter().enumerate() {
            self.regions[region].blocks.push(BlockId::new(block));
        }
        for (edge, &region) in self.of_edge.iter().enumerate() {
            self.regions[region].edges.push(EdgeId::new(edge));
        }
        for id in (0..self.regions.len()).rev().map(RegionId::new) {
            self.regions[id].children.reverse();
            if let Region { parent: Some(parent), height, .. } = self.regions[id] {
                self.regions[parent].children.push(id);
                self.regions[parent].height = self.regions[parent].height.max(height + 1);
            }
        }
    }

    /// Every region, each before its parent.
    pub fn innermost_first(&self) -> impl Iterator<Item = RegionId> {
        let all = (0..self.regions.len()).rev().map(RegionId::new);
        all.filter(|&id| id == Self::ROOT || self.regions[id].parent.is_some())
    }

    /// The smallest region that has `block`.
    pub fn of_block(&self, block: BlockId) -> RegionId {
        self.of_block[block.index()]
    }

    /// The smallest region that has both ends of `edge`, which does not bound it.
    pub fn of_edge(&self, edge: EdgeId) -> RegionId {
        self.of_edge[edge.index()]
    }

    /// Whether `inner` is `outer` or lies inside it.
    pub fn encloses(&self, outer: RegionId, inner: RegionId) -> bool {
        let ancestors = std::iter::successors(Some(inner), |&region| self.regions[region].parent);
        ancestors.take_while(|&region| region >= outer).any(|region| region == outer)
    }

    /// `region` and all inside it, each after its parent, and its depth below `region`.
    pub fn subtree(&self, region: RegionId) -> impl Iterator<Item = (RegionId, usize)> {
        let mut pending = vec![(region, 0)];
        std::iter::from_fn(move || {
            let (next, depth) = pending.pop()?;
            pending
                .extend(self.regions[next].children.iter().rev().map(|&child| (child, depth + 1)));
            Some((next, depth))
        })
    }

    /// Takes `region` out of the tree and gives its contents to its parent. The root stays.
    pub fn delete(&mut self, region: RegionId) {
        let Some(parent) = self.regions[region].parent else { return };
        let Region { children, blocks, edges, .. } = std::mem::take(&mut self.regions[region]);
        children.iter().for_each(|&child| self.regions[child].parent = Some(parent));
        blocks.iter().for_each(|block| self.of_block[block.index()] = parent);
        edges.iter().for_each(|edge| self.of_edge[edge.index()] = parent);
        let heir = &mut self.regions[parent];
        // Passes run from the last child to the first, so the search from the end is short.
        if let Some(position) = heir.children.iter().rposition(|&child| child == region) {
            heir.children.splice(position..=position, children);
        }
        heir.blocks.extend(blocks);
        heir.edges.extend(edges);
    }

    /// The first block of `region` and the block that follows it, as in `loop => done`.
    pub fn name(&self, function: &Function, region: RegionId) -> String {
        let target = |edge: EdgeId| function.block_name(function.edges[edge].to);
        let Region { entry, exit, .. } = self.regions[region];
        match region {
            Self::ROOT => "<function>".to_owned(),
            _ => format!(
                "{} => {}",
                entry.map_or_else(|| function.block_name(BlockId(0)), target),
                exit.map_or_else(|| "<return>".to_owned(), target)
            ),
        }
    }

    /// `region` and all inside it, one a line, each with the blocks that are its own.
    pub fn outline(&self, function: &Function, region: RegionId) -> String {
        let mut text = String::new();
        for (id, depth) in self.subtree(region) {
            _ = write!(text, "{}[{}]", "  ".repeat(depth), self.name(function, id));
            for &block in &self.regions[id].blocks {
                _ = write!(text, " {}", function.block_name(block));
            }
            text.push('\n');
        }
        text
    }
}

impl std::ops::Index<RegionId> for RegionTree {
    type Output = Region;

    fn index(&self, id: RegionId) -> &Region {
        &self.regions[id]
    }
}
