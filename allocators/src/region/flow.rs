//! The control-flow graph, closed into one cycle, and its classes of cycle-equivalent arcs.
//!
//! Two arcs are *cycle equivalent* if every cycle through one passes through the other. Johnson,
//! Pearson and Pingali (1994) show that direction does not matter. So give each arc outside a
//! spanning tree a random label, and each tree arc the exclusive or of the labels of the arcs that
//! bypass it. Equivalent arcs get equal labels, and any other two do with probability 2^-128.

use regcert_spec::{BlockId, EdgeId, Function};

/// An edge of the function, or a way into or out of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Arc {
    pub from: usize,
    pub to: usize,
    pub edge: Option<EdgeId>,
    /// Whether the search first reached `to` by this arc.
    pub in_tree: bool,
}

/// The arcs that a depth-first search crosses, in that order. Nodes are block numbers, and one more
/// for the outside, which leads to the entry and which every reachable block can reach.
pub(super) fn arcs(function: &Function) -> Vec<Arc> {
    let outside = function.blocks.len();
    let exits = exits(function);
    let mut arcs = vec![Arc { from: outside, to: 0, edge: None, in_tree: true }];
    search(function, |event| match event {
        Event::Cross { from, edge, in_tree } => {
            arcs.push(Arc { from, to: function.edges[edge].to.index(), edge: Some(edge), in_tree });
        }
        Event::Leave(from) if exits[from] => {
            arcs.push(Arc { from, to: outside, edge: None, in_tree: false });
        }
        Event::Leave(_) => {}
    });
    arcs
}

/// For each arc, a label that exactly the arcs of its class share.
pub(super) fn class_labels(arcs: &[Arc], nodes: usize) -> Vec<u128> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut labels = vec![0; arcs.len()];
    // By node: the labels of the arcs with just one end in its subtree.
    let mut leaving = vec![0; nodes];
    for (arc, label) in arcs.iter().zip(&mut labels).filter(|(arc, _)| !arc.in_tree) {
        *label = random.u128(..);
        leaving[arc.from] ^= *label;
        leaving[arc.to] ^= *label;
    }
    for (arc, label) in arcs.iter().zip(&mut labels).rev().filter(|(arc, _)| arc.in_tree) {
        *label = leaving[arc.to];
        leaving[arc.from] ^= *label;
    }
    labels
}

enum Event {
    Cross { from: usize, edge: EdgeId, in_tree: bool },
    Leave(usize),
}

fn search(function: &Function, mut report: impl FnMut(Event)) {
    let mut seen = vec![false; function.blocks.len()];
    seen[0] = true;
    let mut stack = vec![(0, function.edge_ids(BlockId(0)))];
    while let Some((from, edges)) = stack.last_mut() {
        let Some(edge) = edges.next() else {
            report(Event::Leave(*from));
            stack.pop();
            continue;
        };
        let to = function.edges[edge].to;
        let in_tree = !std::mem::replace(&mut seen[to.index()], true);
        report(Event::Cross { from: *from, edge, in_tree });
        if in_tree {
            stack.push((to.index(), function.edge_ids(to)));
        }
    }
}

/// By block, whether it leads outside: it has no edges, or stands for an endless loop.
fn exits(function: &Function) -> Vec<bool> {
    let count = function.blocks.len();
    let (mut predecessors, mut postorder) = (vec![Vec::new(); count], Vec::new());
    search(function, |event| match event {
        Event::Cross { from, edge, .. } => predecessors[function.edges[edge].to.index()].push(from),
        Event::Leave(block) => postorder.push(block),
    });
    let (mut exits, mut escapes) = (vec![false; count], vec![false; count]);
    let returns = postorder.iter().filter(|&&block| function.blocks[block].edges.is_empty());
    for &block in returns.chain(&postorder) {
        exits[block] |= !escapes[block];
        let mut pending = vec![block];
        while let Some(block) = pending.pop() {
            if !std::mem::replace(&mut escapes[block], true) {
                pending.extend(&predecessors[block]);
            }
        }
    }
    exits
}
