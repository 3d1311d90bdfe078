//! The loop forest.

use super::{Cfg, Range, reset};
use regcert_spec::{BlockId, index_type};

index_type!(
    /// A loop. An inner loop has a lower number than the loops around it.
    LoopId(u32) => Loop
);

/// A header, and the later blocks that lead back to it.
#[derive(Clone, Copy, Debug)]
pub struct Loop {
    /// Its first block in layout order. An irreducible loop has other ways in as well.
    pub header: BlockId,
    /// The loop around it.
    pub parent: Option<LoopId>,
    /// From the start of its header to the end of its last block, in layout order.
    pub range: Range,
    /// The outermost loop around it that is known so far, or itself.
    root: LoopId,
}

/// The loops of a function, found from the inside out in near-linear time.
#[derive(Default)]
pub struct Loops {
    /// All loops.
    pub loops: Vec<Loop>,
    /// By rank.
    innermost: Vec<Option<LoopId>>,
    work: Vec<BlockId>,
}

impl Loops {
    /// Analyses `cfg`. Unreachable blocks are in no loop.
    pub fn compute(&mut self, cfg: &Cfg) {
        self.loops.clear();
        reset(&mut self.innermost, cfg.order.len(), None);
        for &header in cfg.order[..cfg.reachable].iter().rev() {
            let inside = cfg.rank(header)..cfg.reachable;
            let predecessors = |block| {
                let all = cfg.predecessors(block).iter().map(|incoming| incoming.from);
                all.filter(|&from| inside.contains(&cfg.rank(from)))
            };
            self.work.extend(predecessors(header));
            if self.work.is_empty() {
                continue;
            }
            let id = LoopId::new(self.loops.len());
            self.loops.push(Loop { header, parent: None, range: cfg.range(header), root: id });
            self.innermost[cfg.rank(header)] = Some(id);
            while let Some(block) = self.work.pop() {
                let (entry, end) =
                    match self.innermost[cfg.rank(block)].map(|inner| self.root(inner)) {
                        Some(known) if known == id => continue,
                        Some(inner) => {
                            let inner = &mut self.loops[inner];
                            (inner.parent, inner.root) = (Some(id), id);
                            (inner.header, inner.range.end)
                        }
                        None => {
                            self.innermost[cfg.rank(block)] = Some(id);
                            (block, cfg.range(block).end)
                        }
                    };
                self.loops[id].range.end = self.loops[id].range.end.max(end);
                self.work.extend(predecessors(entry));
            }
        }
    }

    fn root(&mut self, mut id: LoopId) -> LoopId {
        while self.loops[id].root != id {
            let above = self.loops[self.loops[id].root].root;
            self.loops[id].root = above;
            id = above;
        }
        id
    }

    /// The loops around `block`, from the innermost out.
    #[inline]
    pub fn around(&self, cfg: &Cfg, block: BlockId) -> impl Iterator<Item = &Loop> + use<'_> {
        let innermost = self.innermost[cfg.rank(block)].map(|id| &self.loops[id]);
        std::iter::successors(innermost, |inner| inner.parent.map(|id| &self.loops[id]))
    }
}
