//! Webs, the parts of a value's time in registers that control flow joins, and their wishes.

use super::Sets;
use crate::Context;
use crate::analysis::{Access, InstrKind, Pos, Range, ValueId, reset};
use crate::flow::Residency;
use crate::flow::files::{Demand, Seats};
use regcert_spec::Span;

/// Stands for no web, and ends a list of wishes.
pub(super) const NONE: u32 = u32::MAX;

/// Ranges of one value that need no move between them if they have one register.
#[derive(Clone, Copy)]
pub(super) struct Web {
    pub value: ValueId,
    pub demand: Demand,
    /// In `Webs::ranges`.
    ranges: Span,
    first_wish: u32,
    /// Whether some wish is for a register that the source or a constraint names.
    pub has_fixed_wish: bool,
}

/// What a web gains by being in some seats at one point.
#[derive(Clone, Copy)]
pub(super) struct Wish {
    pub pos: Pos,
    /// Negative where another operand needs the seats.
    pub gain: f32,
    /// Empty while the partner has no register.
    pub seats: Seats,
    /// The web at the other end of a copy, tie or edge. Its wish has this index with bit 0 flipped.
    pub partner: u32,
    next: u32,
}

#[derive(Default)]
pub(super) struct Webs {
    pub webs: Vec<Web>,
    pub wishes: Vec<Wish>,
    /// Webs that would best share a register.
    pub groups: Sets,
    ranges: Vec<Range>,
    /// By value: its web, or if it is restricted, where the webs of its ranges start in `owners`.
    first: Vec<u32>,
    owners: Vec<u32>,
    /// The ranges of one value that edges join, and each range after the root of its set.
    joined: Sets,
    by_root: Vec<(u32, u32)>,
}

impl Webs {
    pub fn compute(&mut self, cx: &Context, residency: &Residency) {
        self.webs.clear();
        self.wishes.clear();
        self.ranges.clear();
        self.owners.clear();
        reset(&mut self.first, cx.program.values.len(), NONE);
        for value in cx.program.allocatable() {
            let demand = residency.files.demand(cx, value);
            let ranges = residency.ranges(cx.program, value);
            let web = Web {
                value,
                demand,
                ranges: Span::default(),
                first_wish: NONE,
                has_fixed_wish: false,
            };
            if demand.file.is_some() && residency.is_restricted(value) {
                self.add_restricted(cx, web, ranges);
            } else if demand.file.is_some() {
                self.first[value.index()] = self.webs.len() as u32;
                let ranges = Span::append(&mut self.ranges, ranges.iter().copied());
                self.webs.push(Web { ranges, ..web });
            }
        }
        self.groups.reset(self.webs.len());
        if cx.options.hints {
            self.find_wishes(cx, residency);
        }
    }

    /// Where `web` is, in order.
    #[inline]
    pub fn ranges(&self, web: u32) -> &[Range] {
        &self.ranges[self.webs[web as usize].ranges.range()]
    }

    /// The wishes of `web`.
    #[inline]
    pub fn wishes(&self, web: u32) -> impl Iterator<Item = &Wish> + Clone {
        let first = self.wishes.get(self.webs[web as usize].first_wish as usize);
        std::iter::successors(first, |wish| self.wishes.get(wish.next as usize))
    }

    /// Tells the partners of `web` which seats it has at each point.
    #[inline]
    pub fn announce(&mut self, web: u32, seats_at: impl Fn(Pos) -> Seats) {
        let mut index = self.webs[web as usize].first_wish as usize;
        while let Some(&wish) = self.wishes.get(index) {
            if wish.partner != NONE {
                self.wishes[index ^ 1].seats = seats_at(wish.pos);
            }
            index = wish.next as usize;
        }
    }

    /// The web of `value` at `pos`, where it is live, if it is in a register there.
    #[inline]
    pub fn at(&self, cx: &Context, residency: &Residency, value: ValueId, pos: Pos) -> Option<u32> {
        let first = self.first.get(value.index()).copied().filter(|&first| first != NONE)?;
        if !residency.is_restricted(value) {
            return Some(first);
        }
        let index = position(residency.ranges(cx.program, value), pos, |&range| range)?;
        Some(self.owners[first as usize + index])
    }

    fn add_restricted(&mut self, cx: &Context, web: Web, ranges: &[Range]) {
        let program = cx.program;
        self.joined.reset(ranges.len());
        for (index, &range) in ranges.iter().enumerate().filter(|_| ranges.len() > 1) {
            if index > 0 && ranges[index - 1].end == range.start {
                self.joined.unite(index as u32 - 1, index as u32);
            }
            let own = program.insts[range.start.inst()].rank as usize;
            let mut rank = own + usize::from(program.cfg.start_of_rank(own) < range.start);
            while program.cfg.start_of_rank(rank) < range.end {
                for incoming in program.cfg.predecessors_of_rank(rank) {
                    let end = program.cfg.end_of_rank(incoming.rank as usize);
                    if (end < range.start || end >= range.end)
                        && let Some(other) = position(ranges, end, |&range| range)
                    {
                        self.joined.unite(other as u32, index as u32);
                    }
                }
                rank += 1;
            }
        }
        self.by_root.clear();
        self.by_root.extend((0..ranges.len() as u32).map(|index| (self.joined.find(index), index)));
        self.by_root.sort_unstable();
        let first = self.owners.len();
        self.first[web.value.index()] = first as u32;
        self.owners.resize(first + ranges.len(), NONE);
        for members in self.by_root.chunk_by(|a, b| a.0 == b.0) {
            let indices = members.iter().map(|&(_, index)| index as usize);
            indices.clone().for_each(|index| self.owners[first + index] = self.webs.len() as u32);
            let ranges = Span::append(&mut self.ranges, indices.map(|index| ranges[index]));
            self.webs.push(Web { ranges, ..web });
        }
    }

    fn find_wishes(&mut self, cx: &Context, residency: &Residency) {
        let Context { function, program, .. } = *cx;
        let price = |frequency: f64| (frequency * cx.options.weights.register_move) as f32;
        for &block in &program.cfg.order {
            let (insts, gain) = (program.cfg.insts(block), price(function.blocks[block].frequency));
            for (instr, inst) in program.insts[insts.clone()].iter().zip(insts.start..) {
                if instr.has_ties || instr.has_fixed || instr.kind == InstrKind::Copy {
                    self.instruction(cx, residency, inst, gain);
                }
            }
            for id in program.cfg.edges(function, block).filter(|&id| program.assigns(id)) {
                let edge = &function.edges[id];
                for (param, arg) in program.assignments(function, id) {
                    let start = program.cfg.range(edge.to).start;
                    let ends = [(param, start), (arg, Pos::def(insts.end - 1))];
                    if !program.is_live(arg, start) {
                        self.pair(cx, residency, ends, price(edge.frequency));
                    }
                }
            }
        }
    }

    #[inline]
    fn instruction(&mut self, cx: &Context, residency: &Residency, inst: usize, gain: f32) {
        let (instr, accesses) = (&cx.program.insts[inst], cx.program.accesses(inst));
        if let (InstrKind::Copy, [to, from]) = (instr.kind, accesses) {
            return self.copy(cx, residency, inst, [to, from], gain);
        }
        for access in accesses {
            if let Some(tied) = access.tied.filter(|_| access.role.is_def()) {
                self.copy(cx, residency, inst, [access, &accesses[usize::from(tied)]], gain);
            }
        }
        if !instr.has_fixed {
            return;
        }
        for access in accesses {
            let pos = point_of(access, inst);
            let Some(web) = self.at(cx, residency, access.value, pos) else { continue };
            if access.fixed().is_some() {
                self.wish_for_fixed(cx, residency, web, pos, access, gain);
                continue;
            }
            let is_rival = |other: &&Access| other.role.is_def() == access.role.is_def();
            for rival in accesses.iter().filter(is_rival).filter(|r| r.value != access.value) {
                self.wish_for_fixed(cx, residency, web, pos, rival, -gain);
            }
        }
    }

    /// Notes that a move vanishes if the two operands of `inst`, a def and a use, are in one place.
    fn copy(
        &mut self,
        cx: &Context,
        residency: &Residency,
        inst: usize,
        operands: [&Access; 2],
        gain: f32,
    ) {
        let [to, from] = operands;
        if to.offset != 0 || from.offset != 0 {
            return;
        }
        let ends = operands.map(|access| (access.value, point_of(access, inst)));
        for ((value, pos), other) in ends.into_iter().zip([from, to]) {
            if other.fixed().is_some()
                && let Some(web) = self.at(cx, residency, value, pos)
            {
                self.wish_for_fixed(cx, residency, web, pos, other, gain);
            }
        }
        if from.last || self.at(cx, residency, from.value, Pos::def(inst)).is_none() {
            self.pair(cx, residency, ends, gain);
        } else if to.tied.is_some()
            && let Some(web) = self.at(cx, residency, to.value, Pos::def(inst))
        {
            // The input lives on, so its copy must be beside the other uses.
            let uses = cx.program.accesses(inst).iter().filter(|other| !other.role.is_def());
            for rival in uses.filter(|other| other.value != from.value) {
                if let Some(rival) = self.at(cx, residency, rival.value, Pos::early(inst)) {
                    self.link([(web, Pos::def(inst)), (rival, Pos::early(inst))], -gain);
                }
            }
        }
    }

    fn pair(&mut self, cx: &Context, residency: &Residency, ends: [(ValueId, Pos); 2], gain: f32) {
        let ends = ends.map(|(value, pos)| Some((self.at(cx, residency, value, pos)?, pos)));
        if let [Some(first), Some(second)] = ends
            && self.link([first, second], gain)
        {
            self.groups.unite(first.0, second.0);
        }
    }

    /// Gives two webs a wish for each other's seats, if they are different webs of one file.
    fn link(&mut self, ends: [(u32, Pos); 2], gain: f32) -> bool {
        let [first, second] = ends.map(|(web, _)| web);
        let file = |web: u32| self.webs[web as usize].demand.file;
        if first == second || file(first) != file(second) {
            return false;
        }
        if self.wishes.len() % 2 == 1 {
            self.wishes.push(self.wishes[0]);
        }
        for ((web, pos), partner) in ends.into_iter().zip([second, first]) {
            self.add_wish(web, Wish { pos, gain, seats: 0, partner, next: NONE });
        }
        true
    }

    fn wish_for_fixed(
        &mut self,
        cx: &Context,
        residency: &Residency,
        web: u32,
        pos: Pos,
        operand: &Access,
        gain: f32,
    ) {
        let own = &mut self.webs[web as usize];
        if let (Some(register), Some(file)) = (operand.fixed(), own.demand.file) {
            let seats = residency.files.seats(cx.machine, file.into(), register);
            own.has_fixed_wish |= gain > 0.0 && seats != 0;
            self.add_wish(web, Wish { pos, gain, seats, partner: NONE, next: NONE });
        }
    }

    fn add_wish(&mut self, web: u32, wish: Wish) {
        let first = &mut self.webs[web as usize].first_wish;
        let next = std::mem::replace(first, self.wishes.len() as u32);
        self.wishes.push(Wish { next, ..wish });
    }
}

/// A point of `inst` at which the value of `access` is live.
#[inline]
pub(super) fn point_of(access: &Access, inst: usize) -> Pos {
    if access.role.is_def() { Pos::def(inst) } else { Pos::early(inst) }
}

/// Which of `items`, whose ranges are sorted and disjoint, has `pos`.
#[inline]
pub(super) fn position<T>(items: &[T], pos: Pos, range: impl Fn(&T) -> Range) -> Option<usize> {
    let index = items.partition_point(|item| range(item).end <= pos);
    items.get(index).filter(|item| range(item).start <= pos).map(|_| index)
}
