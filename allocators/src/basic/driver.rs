//! The queue that hands intervals to a policy, the heaviest first.

use crate::intervals::{Interval, IntervalId, Intervals, Queue, Unions};
use crate::{AllocError, Context, Counter, Plan, Planner, Statistics};
use regcert_spec::RegId;

/// Decides the fate of one interval at a time. Put it in a [`Driver`] for a [`Planner`].
pub trait Policy: Send {
    /// Returns a register that is free for `current`, perhaps after spilling others. Otherwise it
    /// spills `current`; or leaves it, and the back half finds a register at each instruction.
    fn select_or_split(
        &mut self,
        cx: &Context,
        board: &mut Board,
        current: IntervalId,
    ) -> Option<RegId>;
}

/// What a [`Policy`] sees and changes.
#[derive(Default)]
pub struct Board {
    /// All intervals.
    pub intervals: Intervals,
    /// Which of them have which registers.
    pub unions: Unions,
    /// The counts of this function.
    pub statistics: Statistics,
    queue: Queue,
}

impl Board {
    /// Takes the register of `id` away, spills it, and queues the short intervals that are left.
    pub fn spill(&mut self, cx: &Context, id: IntervalId) {
        self.unions.unassign(cx, &mut self.intervals, id);
        for short in self.intervals.spill(cx, id) {
            self.statistics[Counter::Intervals] += 1;
            self.queue.push(priority(&self.intervals[short]), short.0);
        }
    }
}

/// The heaviest leaves the queue first. Floats that are not negative order as their bits do.
fn priority(interval: &Interval) -> u32 {
    !interval.weight.to_bits()
}

/// Asks a policy about each interval, in order of spill weight, until none is left.
#[derive(Default)]
pub struct Driver<P> {
    /// What decides.
    pub policy: P,
    board: Board,
}

impl<P> Driver<P> {
    /// A planner that follows `policy`.
    pub fn new(policy: P) -> Self {
        Self { policy, board: Board::default() }
    }
}

impl<P: Policy> Planner for Driver<P> {
    fn plan(
        &mut self,
        cx: &Context,
        plan: &mut Plan,
        statistics: &mut Statistics,
    ) -> Result<(), AllocError> {
        let Self { policy, board } = self;
        board.statistics = Statistics::default();
        board.unions.reset(cx);
        board.queue.clear();
        board.intervals.build(cx, |id, interval| {
            board.statistics[Counter::Intervals] += 1;
            board.queue.push(priority(interval), id.0);
        });

        while let Some(current) = board.queue.pop().map(|(_, id)| IntervalId(id)) {
            board.statistics[Counter::IntervalsProcessed] += 1;
            if let Some(register) = policy.select_or_split(cx, board, current) {
                tracing::trace!(
                    value = ?board.intervals[current].value,
                    register = cx.machine.target.registers[register].name,
                    "assign"
                );
                board.unions.assign(cx, &mut board.intervals, current, register);
            }
            if cx.options.verify_each {
                board.unions.verify(cx, &board.intervals)?;
            }
        }
        board.intervals.write(cx.program, plan);
        *statistics += &board.statistics;
        Ok(())
    }
}
