//! `simple`: every value lives in its slot, and no register holds one between instructions.
//!
//! The plan is therefore empty, and all the work falls to the back half, which is told not to
//! improve on it. It reloads before each use and stores after each def. It loads a value once if an
//! instruction reads it twice, gives a tied def the register of its input, and avoids the registers
//! that the instruction names or clobbers.

use crate::{AllocError, Context, Plan, Planner, Statistics, Style};

/// The planner of `simple`.
#[derive(Default)]
pub struct Simple;

impl Planner for Simple {
    const STYLE: Style = Style::Literal;

    fn plan(&mut self, _: &Context, _: &mut Plan, _: &mut Statistics) -> Result<(), AllocError> {
        Ok(())
    }
}
