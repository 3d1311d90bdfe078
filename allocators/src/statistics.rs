//! What an allocator did, and how long each phase took.

use std::fmt;
use std::ops::{AddAssign, Index, IndexMut};
use std::time::Duration;

macro_rules! counters {
    ($($name:ident => $text:literal,)*) => {
        /// Something that allocators count.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Counter {
            $(#[doc = $text] $name,)*
        }

        impl Counter {
            /// Every counter, in the order of reports.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// What it counts, in words.
            pub fn description(self) -> &'static str {
                match self {
                    $(Self::$name => $text,)*
                }
            }
        }
    };
}

counters! {
    Loads => "loads",
    Stores => "stores",
    FoldedAccesses => "slots folded into instructions",
    Recomputations => "recomputations",
    CopyMoves => "moves for source copies",
    ConstraintMoves => "moves for operand constraints",
    SplitMoves => "moves at splits",
    EdgeMoves => "moves on edges",
    EdgeBlocks => "edge blocks",
    HintsFollowed => "hints followed",
    HintsMissed => "hints missed",
    FreeAllocations => "free allocations",
    BlockedAllocations => "blocked allocations",
    Evictions => "evictions",
    Splits => "splits",
    Backtracks => "backtracks",
    Intervals => "intervals",
    IntervalsProcessed => "intervals processed",
}

/// Counts and times. Index it by [`Counter`]; add with `+=`; print it for a table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Statistics {
    counts: [u64; Counter::ALL.len()],
    /// The time of each phase, in order. Empty unless [`crate::Options::time_passes`] is set.
    pub phases: Vec<(&'static str, Duration)>,
}

impl Statistics {
    /// Adds `time` to the phase called `name`.
    pub fn add_phase(&mut self, name: &'static str, time: Duration) {
        match self.phases.iter_mut().find(|(known, _)| *known == name) {
            Some((_, total)) => *total += time,
            None => self.phases.push((name, time)),
        }
    }

    /// How often the average interval was taken from the allocator's queue.
    pub fn processed_per_interval(&self) -> f64 {
        self[Counter::IntervalsProcessed] as f64 / self[Counter::Intervals].max(1) as f64
    }
}

impl Index<Counter> for Statistics {
    type Output = u64;

    #[inline]
    fn index(&self, counter: Counter) -> &u64 {
        &self.counts[counter as usize]
    }
}

impl IndexMut<Counter> for Statistics {
    #[inline]
    fn index_mut(&mut self, counter: Counter) -> &mut u64 {
        &mut self.counts[counter as usize]
    }
}

impl AddAssign<&Statistics> for Statistics {
    fn add_assign(&mut self, other: &Statistics) {
        Counter::ALL.iter().for_each(|&counter| self[counter] += other[counter]);
        other.phases.iter().for_each(|&(name, time)| self.add_phase(name, time));
    }
}

/// One line per counter. The phases are not printed.
impl fmt::Display for Statistics {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for &counter in Counter::ALL {
            writeln!(out, "{:>10}  {}", self[counter], counter.description())?;
        }
        writeln!(out, "{:>10.2}  intervals processed per interval", self.processed_per_interval())
    }
}
