//! What a spiller decides and the assigner is told: which values are in registers when.

use super::files::Files;
use crate::Context;
use crate::analysis::{Program, Range, ValueId, reset};
use regcert_spec::Span;

/// For each value, the ranges in which it is in some register.
#[derive(Default)]
pub struct Residency {
    pub(super) files: Files,
    /// By value: its ranges in `holds`, or `None` if it is in a register for life.
    restricted: Vec<Option<Span>>,
    holds: Vec<Range>,
    /// By file, if the spiller knows: how many callee-saved seats the values need.
    pub(super) opened: Vec<u32>,
}

impl Residency {
    /// Puts every value of the function in a register wherever it is live.
    pub fn reset(&mut self, cx: &Context) {
        self.files.compute(cx);
        reset(&mut self.restricted, cx.program.values.len(), None);
        self.holds.clear();
        self.opened.clear();
    }

    /// Keeps `value` in a register only during `ranges`. They are sorted, disjoint, not empty and
    /// within its life, and each starts at a gap or at a def of the value. One that starts a block
    /// is reloaded on the edges; to reload at the top instead, start it at the early point.
    pub fn restrict(&mut self, value: ValueId, ranges: impl IntoIterator<Item = Range>) {
        self.restricted[value.index()] = Some(Span::append(&mut self.holds, ranges));
    }

    /// Whether [`Self::restrict`] was called for `value`.
    #[inline]
    pub fn is_restricted(&self, value: ValueId) -> bool {
        self.restricted[value.index()].is_some()
    }

    /// Where `value` is in a register.
    #[inline]
    pub fn ranges<'a>(&'a self, program: &'a Program, value: ValueId) -> &'a [Range] {
        match self.restricted[value.index()] {
            Some(span) => &self.holds[span.range()],
            None => program.ranges(value),
        }
    }
}
