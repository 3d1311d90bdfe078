//! The layout order of blocks, their predecessors, and where code on each edge can go.
//!
//! A third of Cranelift's blocks only jump from one block to another. Such a block is *bypassed*:
//! it is not in the layout, and the edge that leaves it stands for the whole way.

use super::{Pos, Range, accumulate, reset};
use regcert_spec::{BlockId, EdgeId, Function, OpKind, Operand};

/// An edge, seen from the block that it enters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Incoming {
    /// The edge.
    pub edge: EdgeId,
    /// The block that it leaves.
    pub from: BlockId,
    /// The position of that block in layout order.
    pub rank: u32,
}

/// Where the moves of an edge go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    /// At the top of the successor, which has no other way in.
    Top,
    /// Before the terminator, a plain jump.
    Bottom,
    /// In the bypassed block that it leaves.
    Bypassed,
    /// In an edge block.
    Block,
    /// Nowhere: both ends must agree on where every value is.
    Rigid,
}

/// Blocks that rigid edges join, directly or not. On those edges, each value has one place.
#[derive(Clone, Debug, Default)]
pub struct Bundle {
    /// The blocks that its edges leave.
    pub left: Vec<BlockId>,
    /// The blocks that its edges enter.
    pub entered: Vec<BlockId>,
}

/// The control-flow graph.
#[derive(Default)]
pub struct Cfg {
    /// All blocks but the bypassed ones, in layout order: reverse postorder, with the most frequent
    /// successor next, and then the unreachable blocks.
    pub order: Vec<BlockId>,
    /// How many blocks of `order` are reachable.
    pub reachable: usize,
    /// Whether any edge is [`Site::Rigid`].
    pub has_rigid_edges: bool,
    /// Whether the function has block parameters and a returns-twice call. A second return may come
    /// between a jump and the code before it, so that code may not yet write a parameter's slot.
    assigns_after_jumps: bool,
    /// By block: its position in `order`.
    ranks: Vec<u32>,
    /// By rank, and one more: the number of the first instruction.
    starts: Vec<u32>,
    /// By rank, and one more: where its edges start in `incoming`.
    first_incoming: Vec<u32>,
    incoming: Vec<Incoming>,
    /// By edge.
    sites: Vec<Site>,
    /// By edge, unless it enters a bypassed block: the block and the edge that its way starts with.
    origins: Vec<(BlockId, EdgeId)>,
    /// By edge: itself, or the edge that leaves the bypassed block that it enters.
    onward: Vec<EdgeId>,
    /// By block: the number of edges into it, and the last of them.
    arrivals: Vec<(u32, EdgeId)>,
    /// Blocks to visit, or if flagged, to finish.
    stack: Vec<(BlockId, bool)>,
    successors: Vec<EdgeId>,
}

const UNSEEN: u32 = u32::MAX;
const BYPASSED: u32 = u32::MAX - 1;

/// Whether code before the terminator of `block` is as good as code on its edge.
fn ends_in_plain_jump(function: &Function, block: BlockId, assigns_after_jumps: bool) -> bool {
    let [edge] = &function.edges[function.blocks[block].edges.range()] else { return false };
    let terminator = function.terminator(block);
    let op = function.op(terminator);
    let mut operands = op.operands.iter().zip(function.operands(terminator));
    edge.effect.is_none()
        && (edge.args.is_empty() || !assigns_after_jumps)
        && op.kind == OpKind::Effect
        && op.clobbers.is_empty()
        && operands.all(|(spec, at)| !spec.role.is_def() && matches!(at, Operand::Reg(_)))
}

impl Cfg {
    /// Analyses `function`.
    pub fn compute(&mut self, function: &Function) {
        reset(&mut self.ranks, function.blocks.len(), UNSEEN);
        reset(&mut self.sites, function.edges.len(), Site::Top);
        self.assigns_after_jumps = !function.var_lists.is_empty()
            && function.ops.iter().any(|op| op.kind == OpKind::ReturnsTwice);
        self.bypass_jumps(function);
        self.lay_out(function);
        self.find_predecessors(function);
    }

    fn bypass_jumps(&mut self, function: &Function) {
        reset(&mut self.arrivals, function.blocks.len(), (0, EdgeId(0)));
        self.onward.clear();
        self.onward.extend(function.edges.iter().zip(0..).map(|(edge, id)| {
            let arrivals = &mut self.arrivals[edge.to.index()];
            *arrivals = (arrivals.0 + 1, EdgeId(id));
            EdgeId(id)
        }));
        for (block, id) in function.blocks.iter().zip(function.block_ids()) {
            let ((ways_in, way_in), way_out) =
                (self.arrivals[id.index()], EdgeId(block.edges.start));
            let is_bypassed = block.insts.len() == 1
                && ways_in == 1
                && block.params.is_empty()
                && function.operands(function.terminator(id)).is_empty()
                && ends_in_plain_jump(function, id, self.assigns_after_jumps)
                && function.edges[way_in].effect.is_none()
                // Of two neighbours only one is, so that each way has one such block.
                && way_in != way_out
                && self.sites[way_in.index()] != Site::Bypassed
                && self.onward[way_out.index()] == way_out;
            if is_bypassed {
                self.ranks[id.index()] = BYPASSED;
                self.onward[way_in.index()] = way_out;
                self.sites[way_out.index()] = Site::Bypassed;
            }
        }
    }

    fn lay_out(&mut self, function: &Function) {
        self.order.clear();
        self.stack.push((BlockId(0), false));
        while let Some((block, finished)) = self.stack.pop() {
            if finished {
                self.order.push(block);
            } else if std::mem::replace(&mut self.ranks[block.index()], 0) == UNSEEN {
                self.stack.push((block, true));
                // The successor that is visited last comes first in reverse postorder.
                let mut edges = &self.onward[function.blocks[block].edges.range()];
                let frequency = |edge: &EdgeId| function.edges[*edge].frequency;
                if !edges.is_sorted_by(|a, b| frequency(a) >= frequency(b)) {
                    edges.clone_into(&mut self.successors);
                    self.successors.sort_by(|a, b| frequency(b).total_cmp(&frequency(a)));
                    edges = &self.successors;
                }
                for to in edges.iter().map(|&edge| function.edges[edge].to) {
                    if self.ranks[to.index()] == UNSEEN {
                        self.stack.push((to, false));
                    }
                }
            }
        }
        self.order.reverse();
        self.reachable = self.order.len();
        self.order.extend(function.block_ids().filter(|block| self.ranks[block.index()] == UNSEEN));
        reset(&mut self.starts, 1, 0);
        let mut start = 0;
        self.starts.extend(self.order.iter().zip(0..).map(|(&block, rank)| {
            self.ranks[block.index()] = rank;
            start += function.blocks[block].insts.len() as u32;
            start
        }));
    }

    /// Also chooses the sites.
    fn find_predecessors(&mut self, function: &Function) {
        self.first_incoming.clear();
        self.first_incoming.extend(self.order.iter().map(|block| self.arrivals[block.index()].0));
        self.first_incoming.push(0);
        self.incoming.resize(accumulate(&mut self.first_incoming) as usize, Incoming::default());
        self.origins.resize(function.edges.len(), Default::default());
        self.has_rigid_edges = false;
        for (rank, &from) in self.order.iter().enumerate().rev() {
            for first in function.edge_ids(from).rev() {
                let id = self.onward[first.index()];
                let (edge, site) = (&function.edges[id], &mut self.sites[id.index()]);
                let next = &mut self.first_incoming[self.ranks[edge.to.index()] as usize];
                *next -= 1;
                self.incoming[*next as usize] = Incoming { edge: id, from, rank: rank as u32 };
                self.origins[id.index()] = (from, first);
                *site = match *site {
                    Site::Bypassed => Site::Bypassed,
                    _ if self.arrivals[edge.to.index()].0 == 1 => Site::Top,
                    _ if ends_in_plain_jump(function, from, self.assigns_after_jumps) => {
                        Site::Bottom
                    }
                    _ if edge.splittable => Site::Block,
                    _ => Site::Rigid,
                };
                self.has_rigid_edges |= *site == Site::Rigid;
            }
        }
    }

    /// Whether `block` only jumps, and is left out. It has no rank and no points.
    #[inline]
    pub fn is_bypassed(&self, block: BlockId) -> bool {
        self.ranks[block.index()] == BYPASSED
    }

    /// The edges from `block`. In place of one to a bypassed block is the one that leaves that.
    #[inline]
    pub fn edges<'a>(
        &'a self,
        function: &Function,
        block: BlockId,
    ) -> impl ExactSizeIterator<Item = EdgeId> + use<'a> {
        self.onward[function.blocks[block].edges.range()].iter().copied()
    }

    /// The position of `block` in layout order.
    #[inline]
    pub fn rank(&self, block: BlockId) -> usize {
        self.ranks[block.index()] as usize
    }

    /// The numbers of the instructions of `block`.
    #[inline]
    pub fn insts(&self, block: BlockId) -> std::ops::Range<usize> {
        let rank = self.rank(block);
        self.starts[rank] as usize..self.starts[rank + 1] as usize
    }

    /// The points of `block`.
    #[inline]
    pub fn range(&self, block: BlockId) -> Range {
        let insts = self.insts(block);
        Range::new(Pos::gap(insts.start), Pos::gap(insts.end))
    }

    /// Where the block of `rank` starts; for one past the last rank, where the function ends.
    #[inline]
    pub fn start_of_rank(&self, rank: usize) -> Pos {
        Pos::gap(self.starts[rank] as usize)
    }

    /// The edges into `block`, in the layout order of their origins.
    #[inline]
    pub fn predecessors(&self, block: BlockId) -> &[Incoming] {
        self.predecessors_of_rank(self.rank(block))
    }

    /// The edges into the block of `rank`, in the layout order of their origins.
    #[inline]
    pub fn predecessors_of_rank(&self, rank: usize) -> &[Incoming] {
        &self.incoming[self.first_incoming[rank] as usize..self.first_incoming[rank + 1] as usize]
    }

    /// The last point of the block of `rank`.
    #[inline]
    pub fn end_of_rank(&self, rank: usize) -> Pos {
        Pos::def(self.starts[rank + 1] as usize - 1)
    }

    /// The bundles of all rigid edges.
    pub fn bundles(&self, function: &Function) -> Vec<Bundle> {
        let is_rigid = |edge: &EdgeId| self.site(*edge) == Site::Rigid;
        let mut is_left = vec![false; function.blocks.len()];
        let mut is_entered = is_left.clone();
        let mut bundles = Vec::new();
        for &first in &self.order {
            let mut bundle = Bundle::default();
            let mut leave = |block: BlockId| !std::mem::replace(&mut is_left[block.index()], true);
            if function.edge_ids(first).any(|edge| is_rigid(&edge)) && leave(first) {
                bundle.left.push(first);
            }
            let mut next = 0;
            while let Some(&from) = bundle.left.get(next) {
                next += 1;
                for to in
                    function.edge_ids(from).filter(is_rigid).map(|edge| function.edges[edge].to)
                {
                    if !std::mem::replace(&mut is_entered[to.index()], true) {
                        bundle.entered.push(to);
                        let rigid =
                            self.predecessors(to).iter().filter(|other| is_rigid(&other.edge));
                        bundle
                            .left
                            .extend(rigid.map(|other| other.from).filter(|&other| leave(other)));
                    }
                }
            }
            bundles.extend((next > 0).then_some(bundle));
        }
        bundles
    }

    /// The block whose [`Self::edges`] include `edge`, and its own edge that `edge` stands for.
    #[inline]
    pub fn origin(&self, edge: EdgeId) -> (BlockId, EdgeId) {
        self.origins[edge.index()]
    }

    /// Where the moves of `edge` go.
    #[inline]
    pub fn site(&self, edge: EdgeId) -> Site {
        self.sites[edge.index()]
    }
}
