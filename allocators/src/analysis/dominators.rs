//! The dominator tree, by the iteration of Cooper, Harvey and Kennedy.

use super::{Cfg, reset};
use regcert_spec::BlockId;

const UNKNOWN: u32 = u32::MAX;

/// Which blocks lie on every path from the entry to which.
#[derive(Default)]
pub struct Dominators {
    /// By rank: the rank of the immediate dominator.
    parents: Vec<u32>,
    /// By rank: the positions of its subtree in a preorder of the tree.
    subtrees: Vec<std::ops::Range<u32>>,
}

impl Dominators {
    /// Analyses `cfg`.
    pub fn compute(&mut self, cfg: &Cfg) {
        reset(&mut self.parents, cfg.reachable, UNKNOWN);
        self.parents[0] = 0;
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for rank in 1..cfg.reachable {
                // From the last predecessor, so that many early exits climb the tree only once.
                let predecessors = cfg.predecessors(cfg.order[rank]).iter().rev();
                let parent = predecessors
                    .map(|incoming| cfg.rank(incoming.from) as u32)
                    .filter(|&from| self.parents.get(from as usize).is_some_and(|&p| p != UNKNOWN))
                    .reduce(|a, b| self.common_ancestor(a, b))
                    .unwrap_or(UNKNOWN);
                changed |= std::mem::replace(&mut self.parents[rank], parent) != parent;
            }
        }
        self.number_subtrees();
    }

    fn common_ancestor(&self, mut first: u32, mut second: u32) -> u32 {
        while first != second {
            let later = if first > second { &mut first } else { &mut second };
            *later = self.parents[*later as usize];
        }
        first
    }

    fn number_subtrees(&mut self) {
        // At first each range is the subtree's offset within its parent's.
        reset(&mut self.subtrees, self.parents.len(), 0..1);
        for rank in (1..self.parents.len()).rev() {
            let (size, parent) = (self.subtrees[rank].end, self.parents[rank] as usize);
            let offset = self.subtrees[parent].end;
            self.subtrees[rank] = offset..offset + size;
            self.subtrees[parent].end += size;
        }
        for rank in 1..self.parents.len() {
            let base = self.subtrees[self.parents[rank] as usize].start;
            self.subtrees[rank].start += base;
            self.subtrees[rank].end += base;
        }
    }

    /// The immediate dominator of `block`. The entry and unreachable blocks have none.
    pub fn parent(&self, cfg: &Cfg, block: BlockId) -> Option<BlockId> {
        let rank = Some(cfg.rank(block)).filter(|&rank| rank > 0)?;
        self.parents.get(rank).map(|&parent| cfg.order[parent as usize])
    }

    /// Whether both blocks are reachable, and every path to `below` passes `above`.
    pub fn dominates(&self, cfg: &Cfg, above: BlockId, below: BlockId) -> bool {
        let [above, below] = [above, below].map(|block| self.subtrees.get(cfg.rank(block)));
        above.zip(below).is_some_and(|(above, below)| above.contains(&below.start))
    }
}
