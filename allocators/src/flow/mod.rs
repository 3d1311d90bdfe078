//! `flow`: first decide which values are in registers when, then which registers they are in.
//!
//! The [`Spiller`] looks only at the points where more values are live than fit. It evicts by
//! frequency and next use, after Braun and Hack, and places each value's reloads by a minimum cut.
//! The [`Assigner`] is then told a [`Residency`] that fits everywhere, so at worst it adds moves.
//! The back half places the stores. `docs/flow.md` describes each step.

mod assign;
mod files;
mod residency;
mod spill;

pub use assign::Assigner;
pub use residency::Residency;
pub use spill::Spiller;

use crate::{AllocError, Context, Plan, Planner, Statistics};

/// In a function of more instructions, each step frees its memory for the next.
const LARGE: usize = 4096;

/// The planner of the `flow` allocator.
#[derive(Default)]
pub struct Flow {
    spiller: Spiller,
    residency: Residency,
    assigner: Assigner,
}

impl Planner for Flow {
    fn plan(
        &mut self,
        cx: &Context,
        plan: &mut Plan,
        statistics: &mut Statistics,
    ) -> Result<(), AllocError> {
        let is_large = cx.program.insts.len() > LARGE;
        self.spiller.spill(cx, &mut self.residency, statistics);
        if is_large {
            self.spiller = Spiller::default();
        }
        self.assigner.assign(cx, &self.residency, plan, statistics);
        if is_large {
            *self = Self::default();
        }
        Ok(())
    }
}
