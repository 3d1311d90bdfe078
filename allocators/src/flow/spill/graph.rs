//! The control-flow graph in the compact form that the spiller walks many times.

use crate::Context;
use crate::analysis::{Pos, Range, Site, reset};

use regcert_spec::{EdgeId, Span};

/// A reload that needs an edge block brings a jump with it.
const EDGE_BLOCK_FACTOR: f32 = 1.02;

/// So that every block weighs something.
const LEAST_FREQUENCY: f32 = 1e-12;
const GREATEST_FREQUENCY: f32 = 1e24;

/// A block.
#[derive(Clone, Copy)]
pub(super) struct Node {
    pub range: Range,
    pub frequency: f32,
    /// In [`Graph::links`].
    pub incoming: Span,
    /// In [`Graph::outgoing`].
    pub outgoing: Span,
    /// The share of its entries that come back from a later block, and the last rank of those.
    pub cyclic: f32,
    pub latch: u32,
    /// How many loops are around it, where a loop is all ranks from a block to its `latch`.
    pub depth: u32,
}

/// An edge between the blocks of two ranks.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub from: u32,
    pub to: u32,
    pub edge: EdgeId,
    /// How often a reload on it would run; infinite if none can be put there.
    pub toll: f32,
    /// Its share of the entries to `to`.
    pub arrivals: f32,
    /// Its share of the exits from `from`.
    pub departures: f32,
}

#[derive(Default)]
pub(super) struct Graph {
    /// By rank.
    pub nodes: Vec<Node>,
    /// In the order of their successors.
    pub links: Vec<Link>,
    /// Positions in `links`, by edge.
    pub outgoing: Vec<u32>,
    /// The greatest depth.
    pub depth: u32,
    /// The last ranks of the loops around the block at hand.
    latches: Vec<u32>,
}

/// A frequency that is safe to divide by, and to add to others.
#[inline]
pub(super) fn tame(frequency: f32) -> f32 {
    frequency.clamp(LEAST_FREQUENCY, GREATEST_FREQUENCY)
}

impl Graph {
    pub fn compute(&mut self, cx: &Context) {
        let (function, cfg) = (cx.function, &cx.program.cfg);
        let frequency = |edge: EdgeId| tame(function.edges[edge].frequency as f32);
        self.nodes.clear();
        self.links.clear();
        reset(&mut self.outgoing, function.edges.len(), 0);
        self.depth = 0;
        self.latches.clear();
        for (rank, &block) in cfg.order.iter().enumerate() {
            let own = tame(function.blocks[block].frequency as f32);
            let predecessors = cfg.predecessors_of_rank(rank);
            let entries: f32 = predecessors.iter().map(|i| frequency(i.edge)).sum();
            let (first, mut cyclic, mut latch) = (self.links.len(), 0.0, None);
            for incoming in predecessors {
                let (edge, from) = (incoming.edge, incoming.rank as usize);
                let toll = match cfg.site(edge) {
                    Site::Top => own,
                    Site::Bottom | Site::Bypassed => frequency(edge),
                    Site::Block => frequency(edge) * EDGE_BLOCK_FACTOR,
                    Site::Rigid => f32::INFINITY,
                };
                let arrivals = frequency(edge) / entries;
                let departures = (arrivals * own
                    / tame(function.blocks[incoming.from].frequency as f32))
                .min(1.0);
                if from >= rank {
                    (cyclic, latch) = (cyclic + arrivals, Some(from as u32));
                }
                self.outgoing[cfg.origin(edge).1.index()] = self.links.len() as u32;
                let (from, to) = (from as u32, rank as u32);
                self.links.push(Link { from, to, edge, toll, arrivals, departures });
            }
            while self.latches.pop_if(|last| *last < rank as u32).is_some() {}
            self.latches.extend(latch);
            self.depth = self.depth.max(self.latches.len() as u32);
            self.nodes.push(Node {
                cyclic,
                latch: latch.unwrap_or(0),
                depth: self.latches.len() as u32,
                range: Range::new(cfg.start_of_rank(rank), cfg.start_of_rank(rank + 1)),
                frequency: own,
                incoming: Span::new(first, self.links.len()),
                outgoing: function.blocks[block].edges,
            });
        }
    }

    /// The edges into the block of `rank`.
    #[inline]
    pub fn incoming(&self, rank: usize) -> &[Link] {
        &self.links[self.nodes[rank].incoming.range()]
    }

    /// The edges out of the block of `rank`.
    #[inline]
    pub fn outgoing(&self, rank: usize) -> impl Iterator<Item = &Link> {
        let positions = self.outgoing[self.nodes[rank].outgoing.range()].iter();
        positions.map(|&position| &self.links[position as usize])
    }
}

impl Node {
    /// The points of its terminator.
    #[inline]
    pub fn terminator(&self) -> Range {
        Range::new(Pos(self.range.end.0 - 4), self.range.end)
    }
}
