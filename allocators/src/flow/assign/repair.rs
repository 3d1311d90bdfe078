//! When a web takes several registers, and how it makes room where none is free.

use super::Assigner;
use super::webs::{point_of, position};
use crate::Context;
use crate::analysis::{Pos, Range};
use crate::flow::Residency;
use crate::flow::files::{Choice, Seats, points};

/// How often one web may lose its registers to another. Beyond that, the other is spilled there.
const MAX_DISPLACEMENTS: u8 = 4;

/// A web that fits one register is split all the same if that leaves this share of its moves.
const WORTH_SPLITTING: f32 = 0.9;
/// That is tried only if the web's calls run less than this many times as often as a missed move.
const CALL_RATIO: f32 = 2.0;

impl Assigner {
    /// Splits `web` if `whole` is one callee-saved register more than the values need, and moves cost
    /// less than saving it.
    #[inline]
    pub(super) fn split_to_keep_closed(
        &mut self,
        cx: &Context,
        residency: &Residency,
        web: u32,
        whole: Choice,
    ) -> bool {
        let file = self.file(web);
        let (own, board) = (&residency.files.all()[file], &self.boards[file]);
        let opened = || (own.callee_saved & own.counted & !board.unopened).count_ones();
        whole.seats & board.unopened != 0
            && residency.opened.get(file).is_some_and(|&needed| opened() >= needed)
            && self.split_below(cx, residency, web, board.unopened, board.opening_cost)
    }

    /// Splits `web` among the seats not `barred`, if its moves then cost less than `limit`.
    fn split_below(
        &mut self,
        cx: &Context,
        residency: &Residency,
        web: u32,
        barred: Seats,
        limit: f32,
    ) -> bool {
        let (board, choices) = (&self.boards[self.file(web)], self.choices(residency, web));
        self.splitter.cut(cx, board, (self.webs.ranges(web), choices), barred, |_| None);
        let is_cheap =
            !self.splitter.has_hole && self.splitter.join(cx, &self.webs, web, choices) < limit;
        if is_cheap {
            self.splitter.finish(board, choices, &mut self.seated);
        }
        is_cheap
    }

    /// Splits `web` if that saves moves over `whole`, as for an argument that only rare paths carry
    /// across a call. Those paths alone then need callee-saved registers.
    #[inline]
    pub(super) fn split_for_wishes(
        &mut self,
        cx: &Context,
        residency: &Residency,
        web: u32,
        whole: Choice,
    ) -> bool {
        if !self.webs.webs[web as usize].has_fixed_wish {
            return false;
        }
        let (file, ranges) = (self.file(web), self.webs.ranges(web));
        let missed = self
            .webs
            .wishes(web)
            .filter(|wish| wish.gain > 0.0 && wish.seats != 0 && wish.seats & whole.seats == 0);
        let (missed, most) =
            missed.fold((0.0, 0.0f32), |(sum, most), wish| (sum + wish.gain, most.max(wish.gain)));
        let calls =
            || ranges.iter().map(|&range| residency.files.all()[file].calls(range)).sum::<f64>();
        let block = |pos: Pos| cx.program.insts[pos.inst()].block;
        if missed == 0.0
            || block(ranges[0].start) == block(Pos(ranges[ranges.len() - 1].end.0 - 1))
            || (calls() * cx.options.weights.register_move) as f32 >= most * CALL_RATIO
        {
            return false;
        }
        let barred = self.boards[file].unopened & !whole.seats;
        self.split_below(cx, residency, web, barred, missed * WORTH_SPLITTING)
    }

    /// Splits `web`, for which no register is free throughout.
    pub(super) fn split(&mut self, cx: &Context, residency: &Residency, web: u32) {
        let (file, choices) = (self.file(web), self.choices(residency, web));
        let mut splitter = std::mem::take(&mut self.splitter);
        let mut displaced = std::mem::take(&mut self.displaced);
        let earlier = displaced.len();
        let make_room = |range| self.make_room(cx, residency, web, range, &mut displaced);
        splitter.cut(cx, &self.boards[file], (self.webs.ranges(web), choices), 0, make_room);
        for &other in &displaced[earlier..] {
            self.displacements[other as usize] += 1;
            let seated = &self.seated[std::mem::take(&mut self.outcomes[other as usize]).range()];
            seated
                .iter()
                .for_each(|&(range, choice)| self.boards[file].toggle(range, choice.seats));
        }
        // If both webs changed registers in one gap, they might swap with none to spare. One
        // that was displaced itself takes no more than it must, or the two would take turns.
        if displaced.len() > earlier && self.displacements[web as usize] == 0 {
            splitter.cut(cx, &self.boards[file], (self.webs.ranges(web), choices), 0, |_| None);
        }
        splitter.join(cx, &self.webs, web, choices);
        splitter.finish(&self.boards[file], choices, &mut self.seated);
        (self.splitter, self.displaced) = (splitter, displaced);
    }

    /// A register for `web` during `range`, which is within one instruction, that only operands
    /// which die or are born there stand in the way of. Those are added to `displaced`.
    fn make_room(
        &self,
        cx: &Context,
        residency: &Residency,
        web: u32,
        range: Range,
        displaced: &mut Vec<u32>,
    ) -> Option<Choice> {
        let (inst, file) = (range.start.inst(), self.file(web));
        let operands = cx.program.accesses(inst).iter().filter_map(|access| {
            let pos = point_of(access, inst);
            let other = self.webs.at(cx, residency, access.value, pos)?;
            let seated = &self.seated[self.outcomes[other as usize].range()];
            let (part, choice) = seated[position(seated, pos, |part| part.0)?];
            let covers = part.start <= range.start && range.end <= part.end;
            let may_move = self.displacements[other as usize] < MAX_DISPLACEMENTS;
            (self.file(other) == file && !covers && may_move).then_some((other, part, choice.seats))
        });
        let immovable = points(range).fold(0, |all, point| {
            let pos = Pos(point as u32);
            let here = operands.clone().filter(|(_, part, _)| part.start <= pos && pos < part.end);
            let movable = here.fold(0, |all, (_, _, seats)| all | seats);
            all | self.boards[file].busy(Range::point(pos)) & !movable
        });
        let in_the_way = |seats: Seats| operands.clone().filter(move |other| other.2 & seats != 0);
        let free = self.choices(residency, web).list.iter().filter(|c| c.needs & immovable == 0);
        let choice = *free.min_by_key(|choice| in_the_way(choice.seats).count())?;
        for (other, ..) in in_the_way(choice.seats) {
            if !displaced.contains(&other) {
                displaced.push(other);
            }
        }
        Some(choice)
    }
}
