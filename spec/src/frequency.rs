//! Frequencies for a function whose compiler gives none.
//!
//! A block runs ten times as often for each loop around it, up to four loops deep, and an edge as
//! often as the rarer of its ends. A loop is a strongly connected component; its inner loops are
//! the components left once the edges to its entries are removed. So irreducible loops need no
//! special case, and the work is one linear pass per level.

use crate::{BlockId, FrequencySource, Function};

/// By loop depth.
const FREQUENCIES: [f64; 5] = [1.0, 10.0, 100.0, 1000.0, 10_000.0];

/// Replaces the frequencies of `function`, whose edges must lead to its blocks, with estimates.
pub fn estimate(function: &mut Function) {
    Estimator::default().estimate(function);
}

/// The frequency of an edge between blocks of these frequencies, where nothing more is known.
#[inline]
pub fn of_edge(from: f64, to: f64) -> f64 {
    from.min(to)
}

#[derive(Clone, Copy, Debug, Default)]
struct Node {
    depth: u8,
    /// Whether it is an entry of a loop already found. Later passes ignore the edges to it.
    is_entry: bool,
    on_stack: bool,
    /// The root of its component in the previous pass, and in this one.
    outer: u32,
    inner: u32,
    /// Tarjan's numbers, from 1. `order` is 0 until the block is visited.
    order: u32,
    low: u32,
}

/// Estimates frequencies, and reuses its memory from one function to the next.
#[derive(Debug, Default)]
pub struct Estimator {
    nodes: Vec<Node>,
    /// The blocks in the loops that the previous pass found, and that this one finds.
    pending: Vec<u32>,
    looping: Vec<u32>,
    stack: Vec<u32>,
    /// The depth-first path: each block and its next edge.
    path: Vec<(u32, u32)>,
}

impl Estimator {
    /// Does what [`estimate`] does.
    pub fn estimate(&mut self, function: &mut Function) {
        self.find_loops(function);
        for (block, node) in function.blocks.iter_mut().zip(&self.nodes) {
            block.frequency = FREQUENCIES[usize::from(node.depth)];
        }
        for block in &function.blocks {
            for edge in &mut function.edges[block.edges.range()] {
                edge.frequency = of_edge(block.frequency, function.blocks[edge.to].frequency);
            }
        }
        function.frequency_source = FrequencySource::Estimated;
    }

    /// The frequency that [`estimate`] would give each block.
    pub fn of_blocks(&mut self, function: &Function) -> impl Iterator<Item = f64> {
        self.find_loops(function);
        self.nodes.iter().map(|node| FREQUENCIES[usize::from(node.depth)])
    }

    fn find_loops(&mut self, function: &Function) {
        self.nodes.clear();
        self.nodes.resize(function.blocks.len(), Node::default());
        let mut pending = std::mem::take(&mut self.pending);
        pending.clear();
        pending.extend(0..function.blocks.len() as u32);
        for _ in 1..FREQUENCIES.len() {
            let mut visited = 0;
            self.looping.clear();
            for &block in &pending {
                if self.nodes[block as usize].order == 0 {
                    self.search(function, block, &mut visited);
                }
            }
            if self.looping.is_empty() {
                break;
            }
            self.descend(function, &pending);
            // Back in depth-first order, so that the next pass starts each search at an entry.
            self.looping.reverse();
            std::mem::swap(&mut pending, &mut self.looping);
        }
        self.pending = pending;
    }

    /// Whether the edge is inside one loop of the previous pass, and not to an entry of it.
    fn follows(&self, from: u32, to: BlockId) -> bool {
        let (from, to) = (&self.nodes[from as usize], &self.nodes[to.index()]);
        from.outer == to.outer && !to.is_entry
    }

    /// Tarjan's algorithm, without recursion.
    fn search(&mut self, function: &Function, root: u32, visited: &mut u32) {
        self.visit(function, root, visited);
        while let Some((block, next)) = self.path.last_mut() {
            let (block, edge) = (*block, *next);
            if edge == function.blocks[block as usize].edges.end {
                self.leave(function, block);
                continue;
            }
            *next += 1;
            let to = function.edges[edge as usize].to;
            if !self.follows(block, to) {
                continue;
            }
            match self.nodes[to.index()] {
                Node { order: 0, .. } => self.visit(function, to.0, visited),
                Node { on_stack: true, order, .. } => self.lower(block, order),
                _ => {}
            }
        }
    }

    fn visit(&mut self, function: &Function, block: u32, visited: &mut u32) {
        *visited += 1;
        let node = &mut self.nodes[block as usize];
        (node.order, node.low, node.on_stack) = (*visited, *visited, true);
        self.stack.push(block);
        self.path.push((block, function.blocks[block as usize].edges.start));
    }

    fn lower(&mut self, block: u32, low: u32) {
        let node = &mut self.nodes[block as usize];
        node.low = node.low.min(low);
    }

    fn leave(&mut self, function: &Function, block: u32) {
        self.path.pop();
        let Node { order, low, .. } = self.nodes[block as usize];
        if let Some(&(parent, _)) = self.path.last() {
            self.lower(parent, low);
        }
        if low != order {
            return;
        }
        let edges = &function.edges[function.blocks[block as usize].edges.range()];
        let is_loop = self.stack.last() != Some(&block)
            || edges.iter().any(|edge| edge.to.0 == block && self.follows(block, edge.to));
        while let Some(member) = self.stack.pop() {
            let node = &mut self.nodes[member as usize];
            (node.on_stack, node.inner) = (false, block);
            if is_loop {
                node.depth += 1;
                self.looping.push(member);
            }
            if member == block {
                break;
            }
        }
    }

    /// Marks the entries of the loops just found, and makes those loops the next pass's outer ones.
    fn descend(&mut self, function: &Function, pending: &[u32]) {
        for &block in pending {
            let node = &mut self.nodes[block as usize];
            (node.outer, node.order) = (node.inner, 0);
            // The root counts too, so that an unreachable loop has an entry.
            node.is_entry |= node.inner == block;
            let component = node.inner;
            for edge in &function.edges[function.blocks[block as usize].edges.range()] {
                let to = &mut self.nodes[edge.to.index()];
                to.is_entry |= to.inner != component;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn estimated(successors: &[&[u32]]) -> Function {
        let mut function = Function::default();
        for edges in successors {
            function.add_block([], 0.0);
            for &to in *edges {
                function.add_edge(BlockId(to), [], 0.0);
            }
        }
        estimate(&mut function);
        function
    }

    fn depths(successors: &[&[u32]]) -> Vec<f64> {
        estimated(successors).blocks.iter().map(|block| block.frequency.log10().round()).collect()
    }

    #[test]
    fn each_loop_multiplies_by_ten() {
        assert_eq!(depths(&[&[1, 2], &[2], &[]]), [0.0, 0.0, 0.0]);
        assert_eq!(depths(&[&[1], &[2], &[2, 3], &[1, 4], &[]]), [0.0, 1.0, 2.0, 1.0, 0.0]);
    }

    #[test]
    fn irreducible_and_unreachable_loops_count_once() {
        let all_to_all: &[&[u32]] = &[&[1, 2, 3], &[1, 2, 3], &[1, 2, 3], &[1, 2, 3]];
        assert_eq!(depths(all_to_all), [0.0, 1.0, 1.0, 1.0]);
        assert_eq!(depths(&[&[], &[2], &[1]]), [0.0, 1.0, 1.0]);
    }

    #[test]
    fn depth_is_capped() {
        let nest: &[&[u32]] = &[&[1], &[2], &[3], &[4], &[5], &[6], &[1, 2, 3, 4, 5, 6]];
        assert_eq!(depths(nest), [0.0, 1.0, 2.0, 3.0, 4.0, 4.0, 4.0]);
    }

    #[test]
    fn an_edge_is_as_frequent_as_its_rarer_end() {
        let function = estimated(&[&[1], &[1, 2], &[]]);
        let frequencies: Vec<f64> = function.edges.iter().map(|edge| edge.frequency).collect();
        assert_eq!(frequencies, [1.0, 10.0, 1.0]);
    }
}
