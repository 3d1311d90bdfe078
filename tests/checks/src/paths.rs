//! Paths for the interpreter that reach the place where two allocations differ.

use regcert_spec::interpreter::{Move, Path, random_path};
use regcert_spec::{Allocation, BlockId, EdgeId, Function, Listing};
use std::collections::VecDeque;

const LONGEST_WALK: usize = 30;

/// `count` random walks from the entry.
pub fn anywhere(
    function: &Function,
    allocation: &Allocation,
    seed: u64,
    count: u64,
) -> impl Iterator<Item = Path> {
    (0..count)
        .map(move |walk| random_path(function, allocation, seed.wrapping_add(walk), LONGEST_WALK))
}

/// The source blocks whose code, or whose edges' code, is not the same in `a` and `b`.
pub fn differing_blocks(function: &Function, a: &Allocation, b: &Allocation) -> Vec<BlockId> {
    let (old, new) = (Listing::from(a), Listing::from(b));
    let differs = |block: BlockId| old.blocks.get(block.index()) != new.blocks.get(block.index());
    let on_edges =
        |block| function.edge_ids(block).filter_map(move |e| a.edge_block(function, block, e));
    function.block_ids().filter(|&block| differs(block) || on_edges(block).any(differs)).collect()
}

/// A path that reaches `goal` by a random shortest way, and then walks on at random.
pub fn through(function: &Function, goal: BlockId, random: &mut fastrand::Rng) -> Path {
    let mut way_in: Vec<Option<(BlockId, EdgeId)>> = vec![None; function.blocks.len()];
    let mut pending = VecDeque::from([BlockId(0)]);
    while let Some(from) = pending.pop_front() {
        let mut edges: Vec<EdgeId> = function.edge_ids(from).collect();
        random.shuffle(&mut edges);
        for edge in edges {
            let to = function.edges[edge].to;
            if way_in[to.index()].is_none() {
                way_in[to.index()] = Some((from, edge));
                pending.push_back(to);
            }
        }
    }
    let backwards = std::iter::successors(way_in[goal.index()], |(from, _)| way_in[from.index()]);
    let mut edges: Vec<EdgeId> = backwards.map(|(_, edge)| edge).collect();
    edges.reverse();
    for _ in 0..LONGEST_WALK {
        let here = edges.last().map_or(BlockId(0), |&edge| function.edges[edge].to);
        edges.extend(random.choice(function.edge_ids(here)));
    }
    Path { moves: edges.into_iter().map(Move::Edge).collect() }
}
