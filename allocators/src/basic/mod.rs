//! `basic`: LLVM's basic allocator.
//!
//! Intervals leave a priority queue by spill weight, the heaviest first. Each takes the first
//! register that is free on every alias. Otherwise it spills the intervals that hold some register,
//! if all are lighter and spillable. Otherwise it is spilled itself. Spilling leaves a short,
//! unspillable interval at each instruction that needs a register, and these are queued in turn.
//!
//! The queue ([`Driver`]) knows nothing of this policy ([`SpillLighter`]); another [`Policy`] can
//! take its place.

mod driver;

pub use driver::{Board, Driver, Policy};

use crate::intervals::{IntervalId, count_hint};
use crate::{Context, Counter};
use regcert_spec::RegId;

/// The planner of `basic`.
pub type Basic = Driver<SpillLighter>;

/// The policy of `basic`.
#[derive(Default)]
pub struct SpillLighter {
    interfering: Vec<IntervalId>,
    victims: Vec<IntervalId>,
}

impl Policy for SpillLighter {
    fn select_or_split(
        &mut self,
        cx: &Context,
        board: &mut Board,
        current: IntervalId,
    ) -> Option<RegId> {
        let interval = board.intervals[current];
        let hints = board.intervals.hints(cx, current);
        let order = cx.machine.order(cx.program.values[interval.value].class);
        let mut order = hints.iter().map(|hint| hint.0).chain(order.iter().copied());

        let ranges = interval.ranges(cx.program);
        if let Some(free) =
            order.clone().find(|&register| board.unions.is_free(cx, register, ranges))
        {
            board.statistics[Counter::FreeAllocations] += 1;
            count_hint(&mut board.statistics, &hints, free);
            return Some(free);
        }

        board.statistics[Counter::BlockedAllocations] += 1;
        if let Some(register) = self.lightest_register(cx, board, current, &mut order) {
            board.statistics[Counter::Evictions] += self.victims.len() as u64;
            self.victims.iter().for_each(|&victim| board.spill(cx, victim));
            count_hint(&mut board.statistics, &hints, register);
            return Some(register);
        }

        if interval.is_spillable() {
            board.spill(cx, current);
        }
        None
    }
}

impl SpillLighter {
    /// Of the registers whose intervals are all spillable and lighter than `current`, the one where
    /// they weigh least. Leaves those intervals in `victims`.
    fn lightest_register(
        &mut self,
        cx: &Context,
        board: &Board,
        current: IntervalId,
        order: impl Iterator<Item = RegId>,
    ) -> Option<RegId> {
        let (intervals, unions) = (&board.intervals, &board.unions);
        let ranges = intervals[current].ranges(cx.program);
        let (mut best, mut least) = (None, f32::INFINITY);
        for register in order.filter(|&register| unions.fixed.is_free(register, ranges)) {
            let mut total = 0.0;
            let can_spill = |id: IntervalId| {
                total += intervals[id].weight;
                intervals[id].is_spillable()
                    && intervals[id].weight < intervals[current].weight
                    && total < least
            };
            if unions.interfering(
                cx,
                intervals,
                (register, ranges),
                &mut self.interfering,
                can_spill,
            ) {
                (best, least) = (Some(register), total);
                std::mem::swap(&mut self.victims, &mut self.interfering);
            }
        }
        best
    }
}
