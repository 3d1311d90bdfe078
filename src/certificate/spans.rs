//! Stores each span as its distance from the one before and its length. Offsets would not compress,
//! and would be half of a certificate.

use super::Body;
use regcert_spec::Span;

/// Makes the spans of `body` relative.
pub(super) fn pack(body: &mut Body) {
    rewrite(body, |span, previous_end| {
        let start = span.start.wrapping_sub(previous_end);
        (Span { start, end: span.end.wrapping_sub(span.start) }, span.end)
    });
}

/// Undoes [`pack`]. The kernel checks whatever comes out.
pub(super) fn unpack(body: &mut Body) {
    rewrite(body, |packed, previous_end| {
        let start = packed.start.wrapping_add(previous_end);
        let end = packed.end.wrapping_add(start);
        (Span { start, end }, end)
    });
}

/// Given a span and the true end of the one before, gives the new span and its true end.
type Change = fn(Span, u32) -> (Span, u32);

fn rewrite(Body { function, allocation, .. }: &mut Body, change: Change) {
    chain(function.insts.iter_mut().map(|inst| &mut inst.operands), change);
    chain(function.blocks.iter_mut().map(|block| &mut block.insts), change);
    chain(function.blocks.iter_mut().map(|block| &mut block.edges), change);
    chain(allocation.steps.iter_mut().map(|step| &mut step.operands), change);
    chain(allocation.blocks.iter_mut().map(|block| &mut block.steps), change);
    chain(allocation.blocks.iter_mut().map(|block| &mut block.successors), change);
}

fn chain<'a>(spans: impl Iterator<Item = &'a mut Span>, change: Change) {
    let mut end = 0;
    for span in spans {
        (*span, end) = change(*span, end);
    }
}
