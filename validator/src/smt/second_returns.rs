//! Rule E6: what a write to the frame must preserve once a returns-twice call has returned.

use super::machine::Machine;
use super::points::{Point, cells, reach};
use super::storage::{Field, Value};
use regcert_kernel::{Base, Claim, Invariants, Segment, Term};
use regcert_spec::OpKind;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub(super) struct SecondReturns {
    /// By word of the frame: the claims about it at the points that returns-twice calls return to.
    claims: FxHashMap<u32, Vec<Claim>>,
    /// By point: whether it can run after a returns-twice call. Empty if no claim is about the frame.
    is_later: Vec<bool>,
    /// Whether one returns-twice call can follow another.
    has_later_call: bool,
    /// If so, the cells of variables that the entry point makes claims about. A jump to the earlier call may return to before their first def.
    unwritten_cells: FxHashSet<u32>,
}

impl SecondReturns {
    pub fn find(
        machine: &Machine<'_>,
        invariants: &Invariants,
        points: &[Point],
        reachable: &[bool],
    ) -> Self {
        let (function, storage) = (machine.problem.function, &machine.matcher.storage);
        let calls: Vec<usize> = (function.block_ids())
            .filter(|&block| function.op(function.terminator(block)).kind == OpKind::ReturnsTwice)
            .map(|block| block.index())
            .filter(|&point| reachable[point])
            .collect();
        let return_points =
            calls.iter().filter_map(|&call| points[call].successors.first().copied());
        let (mut found, mut seen) = (Self::default(), FxHashSet::default());
        let numbers = return_points.clone().flat_map(|point| &invariants.points[point]);
        for &number in numbers.filter(|&&number| seen.insert(number)) {
            let claim = invariants.claims[number as usize];
            cells(invariants, claim.allocated.0, &mut |cell| {
                if storage.is_frame(cell) {
                    found.claims.entry(cell).or_default().push(claim);
                }
            });
        }
        if found.claims.is_empty() {
            return found;
        }
        found.is_later = reach(return_points, points.len(), |point| &points[point].successors);
        found.has_later_call = calls.iter().any(|&call| found.is_later[call]);
        if found.has_later_call {
            for &number in &invariants.points[0] {
                if let Base::Cell(cell) = invariants.claims[number as usize].source.0
                    && cell >= 2 * storage.registers()
                {
                    found.unwritten_cells.insert(cell);
                }
            }
        }
        found
    }

    /// Whether any second return reads the frame.
    pub fn has_claims(&self) -> bool {
        !self.claims.is_empty()
    }

    /// Adds the obligations of the writes to the frame that `point` has made since this was last
    /// called.
    pub fn guard_stores(&self, machine: &mut Machine<'_>, point: usize) {
        let stores = machine.stored.as_mut().map(std::mem::take).into_iter().flatten();
        for (field, value) in stores.filter(|_| self.is_later[point]) {
            for &claim in self.claims.get(&field.cell).into_iter().flatten() {
                self.guard_store(machine, claim, field, &value);
            }
        }
    }

    /// A second return writes the call's results again. So one that has just gone to a slot must be
    /// the very source bits that another call needs there.
    pub fn guard_call_results(&self, machine: &mut Machine<'_>) {
        let matcher = &mut machine.matcher;
        for (field, value) in machine.stored.iter().flatten().filter(|_| self.has_later_call) {
            for claim in self.claims.get(&field.cell).into_iter().flatten() {
                let Term(Base::Cell(_), offset) = claim.allocated else { return matcher.reject() };
                let Some(bits) = intersect(*field, offset, claim.width) else { continue };
                let source =
                    matcher.read_source(Segment(claim.source.skip(bits.low - offset), bits.width));
                if !source.iter().all(|run| matches!(run.0.0, Base::Result(_))) {
                    return matcher.reject();
                }
                let stored = value.part(bits.low - field.low, bits.width, matcher.terms);
                matcher.require(&source, &stored);
            }
        }
    }

    /// Obliges `value`, written to `field`, to match those source bits of `claim` that the point
    /// has not given a new value.
    fn guard_store(&self, machine: &mut Machine<'_>, claim: Claim, field: Field, value: &Value) {
        let matcher = &mut machine.matcher;
        // An application's registers would go back in time while its slots did not.
        let Term(Base::Cell(_), offset) = claim.allocated else { return matcher.reject() };
        let Some(Field { low, width: total, .. }) = intersect(field, offset, claim.width) else {
            return;
        };
        let source = match claim.source.skip(low - offset) {
            Term(Base::ZerosOf(cell), bit) => Term(Base::Cell(cell), bit),
            other => other,
        };
        let mut run_start = low;
        for Segment(term, width) in matcher.read_source(Segment(source, total)) {
            let is_rewritten = matches!(source.0, Base::Cell(_))
                && !matches!(term.0, Base::Cell(_) | Base::ZerosOf(_));
            let stored = value.part(run_start - field.low, width, matcher.terms);
            let mut done = 0;
            for hint in stored.runs.iter().filter(|_| !is_rewritten) {
                let part = stored.part(done, hint.1, matcher.terms);
                let bits = Field { cell: field.cell, low: run_start + done, width: hint.1 };
                match term.0 {
                    _ if hint.0 == Term(Base::Cell(bits.cell), bits.low) => {
                        matcher.require_unchanged(bits, &part)
                    }
                    Base::Cell(cell) if self.unwritten_cells.contains(&cell) => matcher.reject(),
                    _ => matcher.require(&[Segment(term.skip(done), hint.1)], &part),
                }
                done += hint.1;
            }
            if !is_rewritten && done != width {
                matcher.reject();
            }
            run_start += width;
        }
    }
}

/// The bits of `field` among the `width` bits of its cell from `offset` on.
fn intersect(field: Field, offset: u16, width: u16) -> Option<Field> {
    let (low, end) = (offset.max(field.low), (offset + width).min(field.low + field.width));
    (low < end).then(|| Field { cell: field.cell, low, width: end - low })
}
