//! A limit on the CPU time of this thread, so that a busy machine gives the same answers.

use cpu_time::ThreadTime;
use std::time::Duration;

#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    /// On the thread's clock.
    end: Option<Duration>,
}

fn now() -> Duration {
    ThreadTime::now().as_duration()
}

impl Deadline {
    pub fn after(limit: Option<Duration>) -> Self {
        Self { end: limit.map(|limit| now().saturating_add(limit)) }
    }

    pub fn remaining(&self) -> Option<Duration> {
        self.end.map(|end| end.saturating_sub(now()))
    }

    pub fn has_passed(&self) -> bool {
        self.remaining().is_some_and(|left| left.is_zero())
    }

    /// The deadline for a step that may take this `share` of the time that is left.
    pub fn share(&self, share: f64) -> Self {
        Self::after(self.remaining().map(|left| left.mul_f64(share)))
    }
}
