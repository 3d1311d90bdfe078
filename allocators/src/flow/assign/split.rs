//! Divides a web among several registers, with the moves between them where they are rare.
//!
//! The web is cut into fragments: one per block, or more where no register is free throughout it.
//! As in Kruskal's algorithm, the most frequent joints are then closed first, each if a register is
//! still free for all that it would join. A wish is a joint to one register.

use super::Sets;
use super::board::Board;
use super::webs::{Webs, position};
use crate::Context;
use crate::analysis::{Pos, Range, Site};
use crate::flow::files::{Choice, Choices, HALVED, Seats};

/// A move that needs an edge block brings a jump with it.
const EDGE_BLOCK_FACTOR: f32 = 1.5;

#[derive(Clone, Copy)]
struct Fragment {
    range: Range,
    /// For the root of a set, those of all its members.
    busy: Seats,
    /// The rank of its block.
    rank: u32,
    /// For the root of a set, once it is chosen.
    choice: Option<Choice>,
}

#[derive(Clone, Copy)]
enum Joint {
    Fragments(u32, u32),
    Wish(u32, Seats),
}

#[derive(Default)]
pub(super) struct Splitter {
    fragments: Vec<Fragment>,
    /// With the cost of leaving each open.
    joints: Vec<(f32, Joint)>,
    joined: Sets,
    /// By rank: the fragment that reaches the end of the block, if it is of that block.
    last_of_rank: Vec<u32>,
    /// Whether the last cut found no register for some instruction.
    pub has_hole: bool,
}

impl Splitter {
    /// Cuts `ranges` into fragments that avoid the seats `barred`. Where no register is free for a
    /// whole instruction, `make_room` may name a register to take all the same.
    pub fn cut(
        &mut self,
        cx: &Context,
        board: &Board,
        (ranges, choices): (&[Range], Choices),
        barred: Seats,
        mut make_room: impl FnMut(Range) -> Option<Choice>,
    ) {
        self.fragments.clear();
        self.has_hole = false;
        let cfg = &cx.program.cfg;
        self.last_of_rank.resize(cfg.order.len(), 0);
        for &range in ranges {
            let (mut start, mut rank) = (range.start, cx.program.insts[range.start.inst()].rank);
            while start < range.end {
                let part = Range::new(start, cfg.start_of_rank(rank as usize + 1).min(range.end));
                let fragment =
                    Fragment { range: part, busy: board.busy(part) | barred, rank, choice: None };
                if choices.any_free(fragment.busy) {
                    self.fragments.push(fragment);
                } else {
                    self.cut_within_block(board, choices, fragment, barred, &mut make_room);
                }
                self.last_of_rank[rank as usize] = (self.fragments.len() as u32).wrapping_sub(1);
                (start, rank) = (part.end, rank + 1);
            }
        }
    }

    fn cut_within_block(
        &mut self,
        board: &Board,
        choices: Choices,
        whole: Fragment,
        barred: Seats,
        make_room: &mut impl FnMut(Range) -> Option<Choice>,
    ) {
        let (first, part) = (self.fragments.len(), whole.range);
        for inst in part.start.inst()..=Pos(part.end.0 - 1).inst() {
            let range =
                Range::new(Pos::gap(inst).max(part.start), Pos::gap(inst + 1).min(part.end));
            let mut busy = board.busy(range) | barred;
            if !choices.any_free(busy) {
                let Some(choice) = make_room(range) else {
                    self.has_hole = true;
                    continue;
                };
                busy = !choice.needs;
            }
            match self.fragments[first..].last_mut() {
                Some(last)
                    if last.range.end == range.start && choices.any_free(last.busy | busy) =>
                {
                    last.range.end = range.end;
                    last.busy |= busy;
                }
                _ => self.fragments.push(Fragment { range, busy, ..whole }),
            }
        }
    }

    /// Joins the fragments of `web`, and returns the cost of the moves that are left.
    pub fn join(&mut self, cx: &Context, webs: &Webs, web: u32, choices: Choices) -> f32 {
        self.list_joints(cx);
        for wish in webs.wishes(web).filter(|wish| wish.gain > 0.0 && wish.seats != 0) {
            if let Some(index) = self.fragment_at(wish.pos) {
                // On a tie the move stays at the operand, where it may need no register.
                self.joints.push((wish.gain * 0.99, Joint::Wish(index, wish.seats)));
            }
        }
        self.joints.sort_by(|a, b| b.0.total_cmp(&a.0));
        self.joined.reset(self.fragments.len());
        let mut cost = 0.0;
        for &(price, joint) in &self.joints {
            let (first, second, barred) = match joint {
                Joint::Fragments(first, second) => (first, second, 0),
                Joint::Wish(index, seats) => {
                    let wished = choices.list.iter().find(|choice| choice.seats & seats != 0);
                    (index, index, wished.map_or(0, |choice| !choice.seats & !HALVED))
                }
            };
            let [first, second] = [first, second].map(|index| self.joined.find(index));
            let busy = |root: u32| self.fragments[root as usize].busy;
            let busy = busy(first) | busy(second) | barred;
            if choices.any_free(busy) {
                self.fragments[self.joined.unite(first, second) as usize].busy = busy;
            } else {
                cost += price;
            }
        }
        cost
    }

    fn fragment_at(&self, pos: Pos) -> Option<u32> {
        position(&self.fragments, pos, |fragment| fragment.range).map(|index| index as u32)
    }

    fn list_joints(&mut self, cx: &Context) {
        let Context { function, program, .. } = *cx;
        let price = |frequency: f64| (frequency * cx.options.weights.register_move) as f32;
        self.joints.clear();
        for index in 0..self.fragments.len() as u32 {
            let Fragment { range: Range { start, .. }, rank, .. } = self.fragments[index as usize];
            if start != program.cfg.start_of_rank(rank as usize) {
                let block = program.cfg.order[rank as usize];
                if index > 0 && self.fragments[index as usize - 1].range.end == start {
                    let joint = Joint::Fragments(index - 1, index);
                    self.joints.push((price(function.blocks[block].frequency), joint));
                }
                continue;
            }
            for incoming in program.cfg.predecessors_of_rank(rank as usize) {
                let (other, end) = (
                    self.last_of_rank[incoming.rank as usize],
                    program.cfg.start_of_rank(incoming.rank as usize + 1),
                );
                if self.fragments.get(other as usize).is_none_or(|last| last.range.end != end) {
                    continue;
                }
                let price = price(function.edges[incoming.edge].frequency);
                let price = match program.cfg.site(incoming.edge) {
                    Site::Top | Site::Bottom | Site::Bypassed => price,
                    Site::Block => price * EDGE_BLOCK_FACTOR,
                    Site::Rigid => f32::MAX,
                };
                self.joints.push((price, Joint::Fragments(other, index)));
            }
        }
    }

    /// Gives each set of joined fragments a register, and appends the ranges in order.
    pub fn finish(&mut self, board: &Board, choices: Choices, seated: &mut Vec<(Range, Choice)>) {
        let first = seated.len();
        for index in 0..self.fragments.len() {
            let root = self.joined.find(index as u32) as usize;
            let Fragment { busy, choice, .. } = &mut self.fragments[root];
            *choice = choice.or_else(|| board.first_free(choices, *busy));
            let Some(choice) = *choice else { continue };
            let range = self.fragments[index].range;
            match seated[first..].last_mut() {
                Some((last, same))
                    if last.end == range.start && same.register == choice.register =>
                {
                    last.end = range.end;
                }
                _ => seated.push((range, choice)),
            }
        }
    }
}
