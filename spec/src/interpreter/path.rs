//! Paths through a function. Opcodes have no meaning, so a terminator may take any of its edges.

use crate::{Allocation, BlockId, EdgeId, Function, OpKind, StepId};

/// How a path leaves the block that it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    /// It runs to the end and takes this edge.
    Edge(EdgeId),
    /// It runs up to the step `before`, and then the call that ends `block` returns again.
    ReturnAgain {
        /// A step of the current block, or of an edge block that follows it.
        before: StepId,
        /// A block that ends with a returns-twice call, which has returned on this path.
        block: BlockId,
    },
}

/// A path from the entry block. It ends by running the last block that it reaches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path {
    /// Its moves, in order.
    pub moves: Vec<Move>,
}

impl Path {
    /// The blocks that it runs, from the entry on.
    pub fn blocks<'a>(&'a self, function: &'a Function) -> impl Iterator<Item = BlockId> + 'a {
        std::iter::once(BlockId(0))
            .chain(self.moves.iter().map(|step| function.edges[step.edge(function)].to))
    }
}

impl Move {
    /// The edge along which the next block is entered.
    pub fn edge(self, function: &Function) -> EdgeId {
        match self {
            Self::Edge(edge) => edge,
            Self::ReturnAgain { block, .. } => EdgeId(function.blocks[block].edges.start),
        }
    }
}

/// Whether taking `edge` out of `block` is the return of a returns-twice call.
pub(super) fn is_first_return(function: &Function, block: BlockId, edge: EdgeId) -> bool {
    function.op(function.terminator(block)).kind == OpKind::ReturnsTwice
        && edge.0 == function.blocks[block].edges.start
}

/// The steps of `block` and of the edge blocks that follow it: those that a second return can
/// precede while a path is in `block`.
pub fn list_steps(function: &Function, allocation: &Allocation, block: BlockId) -> Vec<StepId> {
    let edge_blocks =
        function.edge_ids(block).filter_map(|edge| allocation.edge_block(function, block, edge));
    [block].into_iter().chain(edge_blocks).flat_map(|own| allocation.step_ids(own)).collect()
}

/// A random walk of at most `max_moves` moves. The same seed gives the same walk.
pub fn random_path(
    function: &Function,
    allocation: &Allocation,
    seed: u64,
    max_moves: usize,
) -> Path {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut path, mut block, mut returned) = (Path::default(), BlockId(0), Vec::new());
    while path.moves.len() < max_moves {
        let mut next = None;
        if !returned.is_empty() && random.u8(..4) == 0 {
            let call = returned[random.usize(..returned.len())];
            let before = random.choice(list_steps(function, allocation, block));
            next = before.map(|before| Move::ReturnAgain { before, block: call });
        }
        let Some(next) = next.or_else(|| random.choice(function.edge_ids(block)).map(Move::Edge))
        else {
            break;
        };
        if matches!(next, Move::Edge(edge) if is_first_return(function, block, edge)) {
            returned.push(block);
        }
        block = function.edges[next.edge(function)].to;
        path.moves.push(next);
    }
    path
}
