//! What a region pass is, and what it is given.

use super::analysis::Cache;
use super::{Analysis, AnalysisId, Code, Node, RegionId, RegionTree};
use std::sync::Arc;

/// What the manager does with a region after a pass has run on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It goes on.
    Done,
    /// It runs the stage on this region again, once the stage's other passes have run.
    Redo,
    /// It merges the region into its parent. No further pass runs on it.
    Delete,
}

/// A rewriting of allocated code, one region at a time.
pub trait RegionPass: Send {
    /// Its name on the command line and in reports.
    fn name(&self) -> &'static str;

    /// The analyses that it may ask for.
    fn needs(&self) -> Vec<AnalysisId> {
        Vec::new()
    }

    /// The analyses that stay valid when it changes the code. All others are dropped.
    fn keeps(&self) -> Vec<AnalysisId> {
        Vec::new()
    }

    /// Called for every region, before its stage runs on any. It must leave the code alone.
    fn initialize(&mut self, _context: &mut Context) {}

    /// Called for every region, innermost first. It may change the region and its two edges.
    fn run(&mut self, context: &mut Context) -> Outcome;

    /// Called once for each function, after its stage has run on all regions.
    fn finalize(&mut self) {}
}

/// The region that a pass is to work on, and all that it may use.
pub struct Context<'a, 'f> {
    /// The whole function's code.
    pub code: &'a mut Code<'f>,
    /// All regions.
    pub tree: &'a RegionTree,
    /// The current region.
    pub region: RegionId,
    pub(super) cache: &'a mut Cache,
    pub(super) needs: &'a [AnalysisId],
}

impl<'a> Context<'a, '_> {
    /// The analysis `A`, computed again if a change has dropped it.
    ///
    /// # Panics
    /// If the pass does not list `A` in [`RegionPass::needs`].
    pub fn analysis<A: Analysis>(&mut self) -> Arc<A> {
        assert!(self.needs.contains(&AnalysisId::of::<A>()), "`{}` is not declared", A::NAME);
        self.cache.get(self.code)
    }

    /// The blocks and edges of the region that are in none of its children.
    pub fn own_nodes(&self) -> impl Iterator<Item = Node> + use<'a> {
        nodes_of(self.tree, self.region)
    }

    /// All blocks and edges inside the region.
    pub fn all_nodes(&self) -> impl Iterator<Item = Node> + use<'a> {
        let tree = self.tree;
        tree.subtree(self.region).flat_map(move |(region, _)| nodes_of(tree, region))
    }
}

fn nodes_of(tree: &RegionTree, region: RegionId) -> impl Iterator<Item = Node> {
    let blocks = tree[region].blocks.iter().copied().map(Node::Block);
    blocks.chain(tree[region].edges.iter().copied().map(Node::Edge))
}
