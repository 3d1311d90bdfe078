//! Where one value is in a register, given the room that all others leave: a minimum cut.
//!
//! The nodes are the entries and exits of blocks. Full points are the source, uses are the sink,
//! and a cut edge is a reload, at its frequency. The graph is never built: each use draws flow
//! backwards until it is sated, which is mostly at a call nearby. The nodes from which no more can
//! be drawn are the least set in which the value must stay to be reloaded as rarely as possible.

use super::candidates::{Candidate, Touch};
use super::graph::{Graph, Node};
use super::pressure::Pressure;
use crate::Context;
use crate::analysis::{Pos, Range, RefKind, ones, reset};

/// On a tie, a value is reloaded once at its use, not on several ways there.
const AT_USE: f32 = 0.999;

/// Flow below this share of a use's demand is a rounding error.
const NEGLIGIBLE: f32 = 1e-4;

/// What the cut is given.
#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub cx: &'a Context<'a>,
    pub graph: &'a Graph,
    pub pressure: &'a Pressure,
    pub candidate: &'a Candidate,
    pub touches: &'a [Touch],
}

/// How a value gets to the end of a block.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Passage {
    #[default]
    Unknown,
    /// From its last operand there, for nothing.
    Free,
    /// From the block's entry.
    Open,
    /// Only by a reload.
    Blocked,
    /// Not at all: its terminator leaves no room.
    Barred,
}

/// A search takes a block that is this many steps from its use to be full, which bounds the stack.
const DEPTH: u32 = 600;

/// As the last search to come to a node: the value is in a register there.
const HELD: u32 = u32::MAX;

const ENTRY: usize = 0;
const EXIT: usize = 1;

#[derive(Clone, Copy, Default)]
struct BlockState {
    /// For its entry and its exit: the last search to come.
    search: [u32; 2],
    /// The edge into it to try first. Without that, a big switch would take quadratic time.
    resume: u32,
    /// The position of its last touch by an operand, plus one.
    last_operand: u32,
    /// What has been drawn to its exit.
    flow: f32,
    passage: Passage,
    has_parameter: bool,
    /// Whether anything has been drawn from its exit.
    has_outflow: bool,
}

/// Between problems, all of it is empty.
#[derive(Default)]
pub(super) struct Cut {
    /// By rank.
    blocks: Vec<BlockState>,
    /// A bit for each rank whose state may not be empty.
    ranks: Vec<u64>,
    /// By link.
    flows: Vec<f32>,
    flowing: Vec<u32>,
    /// The nodes of the last search: twice the rank, plus the end.
    visited: Vec<u32>,
}

/// The state of one problem.
struct Search<'a> {
    problem: Problem<'a>,
    blocks: &'a mut [BlockState],
    ranks: &'a mut [u64],
    /// The words of `ranks` in use.
    words: std::ops::Range<usize>,
    flows: &'a mut [f32],
    flowing: &'a mut Vec<u32>,
    visited: &'a mut Vec<u32>,
    number: u32,
    negligible: f32,
}

impl Cut {
    pub fn reset(&mut self, graph: &Graph) {
        reset(&mut self.blocks, graph.nodes.len(), BlockState::default());
        reset(&mut self.ranks, graph.nodes.len().div_ceil(64), 0);
        reset(&mut self.flows, graph.links.len(), 0.0);
    }

    /// Appends to `holds`, which is empty, where the candidate should be in a register.
    pub fn solve(&mut self, problem: &Problem, holds: &mut Vec<Range>) {
        let Self { blocks, ranks, flows, flowing, visited } = self;
        let words = ranks.len()..0;
        let (problem, number, negligible) = (*problem, 0, 0.0);
        let mut search =
            Search { problem, blocks, ranks, words, flows, flowing, visited, number, negligible };
        search.run();
        search.list_holds(holds);
        self.flowing.drain(..).for_each(|link| self.flows[link as usize] = 0.0);
    }
}

impl Search<'_> {
    fn run(&mut self) {
        let problem = self.problem;
        for (touch, number) in problem.touches.iter().zip(1..) {
            self.note(touch.rank as usize);
            let state = &mut self.blocks[touch.rank as usize];
            match touch.kind {
                RefKind::Parameter => state.has_parameter = true,
                RefKind::Argument => {}
                _ => state.last_operand = number,
            }
        }
        let mut previous = None;
        for touch in problem.touches.iter().filter(|touch| touch.kind != RefKind::Parameter) {
            let start = problem.graph.nodes[touch.rank as usize].range.start;
            if touch.kind == RefKind::Argument {
                self.sate(touch, EXIT);
            } else if previous.replace(touch.rank) != Some(touch.rank)
                && touch.reads()
                && !problem.blocks(Range::new(start, touch.arrives()))
            {
                self.sate(touch, ENTRY);
            }
        }
    }

    #[inline(always)]
    fn note(&mut self, rank: usize) {
        self.ranks[rank / 64] |= 1 << (rank % 64);
        self.words = self.words.start.min(rank / 64)..self.words.end.max(rank / 64 + 1);
    }

    /// Draws as much flow as `touch` can take to one end of its block. Each round is a depth-first
    /// search, which visits no node twice and draws along many paths.
    fn sate(&mut self, touch: &Touch, end: usize) {
        let (mut wanted, rank) = (touch.frequency * AT_USE, touch.rank as usize);
        self.negligible = wanted * NEGLIGIBLE;
        while wanted > self.negligible {
            self.number += 1;
            self.visited.clear();
            let drawn = match end {
                ENTRY => self.draw_to_entry(rank, wanted, 0),
                _ => self.draw_to_exit(rank, wanted, 0),
            };
            wanted -= drawn;
            if drawn == 0.0 {
                for &node in self.visited.iter() {
                    self.blocks[node as usize / 2].search[node as usize % 2] = HELD;
                }
                return;
            }
        }
    }

    /// Whether the search should enter a node: it is new, and may still lead to the source.
    #[inline(always)]
    fn visit(&mut self, rank: usize, end: usize) -> bool {
        let last = &mut self.blocks[rank].search[end];
        if *last >= self.number {
            return false;
        }
        *last = self.number;
        self.visited.push((rank * 2 + end) as u32);
        true
    }

    /// Draws along the edges into a block, and then takes back what has passed through it.
    #[inline(always)]
    fn draw_to_entry(&mut self, rank: usize, wanted: f32, depth: u32) -> f32 {
        if !self.visit(rank, ENTRY) {
            return 0.0;
        }
        let (Problem { cx, graph, candidate, .. }, state) = (self.problem, self.blocks[rank]);
        let links = graph.nodes[rank].incoming;
        let (mut index, mut drawn) = (links.start + state.resume, 0.0);
        for _ in links.range() {
            let link = &graph.links[index as usize];
            let spare = link.toll - self.flows[index as usize];
            let is_assigned = state.has_parameter
                && cx.program.assigns_to(cx.function, link.edge, candidate.value);
            if spare > self.negligible && !is_assigned {
                let more =
                    self.draw_to_exit(link.from as usize, least(spare, wanted - drawn), depth + 1);
                if more > 0.0 {
                    self.flows[index as usize] += more;
                    self.flowing.push(index);
                    self.blocks[link.from as usize].has_outflow = true;
                    self.blocks[rank].resume = index - links.start;
                    drawn += more;
                    if wanted - drawn <= self.negligible {
                        return drawn;
                    }
                }
            }
            index = if index + 1 == links.end { links.start } else { index + 1 };
        }
        let BlockState { passage, flow, .. } = self.blocks[rank];
        if passage == Passage::Open && flow > self.negligible {
            let more = self.draw_to_exit(rank, least(flow, wanted - drawn), depth + 1);
            self.blocks[rank].flow -= more;
            drawn += more;
        }
        drawn
    }

    /// Draws through a block, and then takes back what has left it.
    fn draw_to_exit(&mut self, rank: usize, wanted: f32, depth: u32) -> f32 {
        if !self.visit(rank, EXIT) {
            return 0.0;
        }
        let node = &self.problem.graph.nodes[rank];
        if self.blocks[rank].passage == Passage::Unknown {
            self.note(rank);
            self.blocks[rank].passage = self.problem.passage(node, self.blocks[rank].last_operand);
        }
        let spare = least(node.frequency - self.blocks[rank].flow, wanted);
        let mut drawn = match self.blocks[rank].passage {
            _ if depth > DEPTH => wanted,
            Passage::Barred => wanted,
            _ if spare <= self.negligible => 0.0,
            Passage::Open => self.draw_to_entry(rank, spare, depth),
            Passage::Blocked => spare,
            Passage::Free | Passage::Unknown => 0.0,
        };
        self.blocks[rank].flow += drawn;
        if self.blocks[rank].has_outflow && wanted - drawn > self.negligible {
            drawn += self.take_back(node, wanted - drawn, depth);
        }
        drawn
    }

    #[inline(never)]
    fn take_back(&mut self, node: &Node, wanted: f32, depth: u32) -> f32 {
        let (graph, mut drawn) = (self.problem.graph, 0.0);
        for &index in &graph.outgoing[node.outgoing.range()] {
            let flow = self.flows[index as usize];
            if flow > self.negligible {
                let to = graph.links[index as usize].to as usize;
                let more = self.draw_to_entry(to, least(flow, wanted - drawn), depth + 1);
                self.flows[index as usize] -= more;
                drawn += more;
                if wanted - drawn <= self.negligible {
                    break;
                }
            }
        }
        drawn
    }

    /// Also empties the states.
    fn list_holds(&mut self, holds: &mut Vec<Range>) {
        let problem = self.problem;
        let mut touches = problem.touches;
        for word in self.words.clone() {
            for rank in ones(std::mem::take(&mut self.ranks[word])).map(|bit| word * 64 + bit) {
                let (node, state) =
                    (&problem.graph.nodes[rank], std::mem::take(&mut self.blocks[rank]));
                let own = touches.iter().take_while(|touch| touch.rank as usize == rank).count();
                let is_held = state.search.map(|search| search == HELD);
                if own > 0 || is_held[EXIT] {
                    problem.add_holds(node, is_held, state.passage, &touches[..own], holds);
                    touches = &touches[own..];
                }
            }
        }
    }
}

/// Neither is NaN, which `f32::min` would take time to allow for.
#[inline(always)]
fn least(first: f32, second: f32) -> f32 {
    if first < second { first } else { second }
}

impl Problem<'_> {
    #[inline]
    fn blocks(&self, range: Range) -> bool {
        self.pressure.blocks(range, self.candidate.demand)
    }

    #[inline(always)]
    fn passage(&self, node: &Node, last_operand: u32) -> Passage {
        let last = self.touches.get((last_operand as usize).wrapping_sub(1));
        if !self.blocks(Range::new(last.map_or(node.range.start, Touch::leaves), node.range.end)) {
            if last.is_some() { Passage::Free } else { Passage::Open }
        } else if self.blocks(node.terminator()) {
            Passage::Barred
        } else {
            Passage::Blocked
        }
    }

    /// Adds the holds in one block, given at which of its ends the value is in a register.
    #[inline(always)]
    fn add_holds(
        &self,
        node: &Node,
        is_held: [bool; 2],
        passage: Passage,
        touches: &[Touch],
        holds: &mut Vec<Range>,
    ) {
        // A hold from the block's very start would be reloaded on each edge.
        let top = if is_held[ENTRY] { node.range.start } else { node.range.start.next() };
        let mut hold = |start: Pos, end: Pos| match holds.last_mut() {
            Some(Range { end: last, .. }) if *last >= start.max(top) => *last = end.max(*last),
            _ => holds.push(Range::new(start.max(top), end)),
        };
        // Where a hold would start, and from where it needs room.
        let mut from = is_held[ENTRY].then_some((node.range.start, node.range.start));
        for touch in touches.iter().filter(|touch| touch.is_operand()) {
            let is_clear = |&(_, leaves): &_| !self.blocks(Range::new(leaves, touch.arrives()));
            if let Some((start, _)) = from.filter(|from| touch.reads() && is_clear(from)) {
                hold(start, touch.range.end);
            } else if !touch.is_optional {
                hold(touch.range.start, touch.range.end);
            }
            from = Some((touch.range.start, touch.leaves()));
        }
        if is_held[EXIT] {
            let clear = from.filter(|_| passage != Passage::Blocked);
            hold(clear.map_or(node.terminator().start, |(start, _)| start), node.range.end);
        }
    }
}
