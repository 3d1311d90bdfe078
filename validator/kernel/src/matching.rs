//! Brings "these allocated bits match those source bits" down to claims about the point's start.

use crate::bits::{Bits, Run};
use crate::invariants::{APPLICATION_SIZE, Application, Base, ClaimId, Segment};
use crate::state::State;
use crate::table::{Table, Triple};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

/// Numbers claims and applications, so that equal ones have equal numbers.
#[derive(Default)]
pub struct Matcher {
    pub claims: Table,
    /// Each with its size, which is over the limit if it mentions a result.
    pub applications: IndexMap<Application, u32, FxBuildHasher>,
    /// Pairs of applications whose inputs this point has already been asked to match.
    compared: FxHashSet<(u32, u32)>,
    pending: Vec<(u32, u32)>,
}

impl Matcher {
    /// Forgets what the last point was asked.
    #[inline]
    pub fn start(&mut self) {
        if !self.compared.is_empty() {
            self.compared = FxHashSet::default();
        }
    }

    pub fn application(&self, number: u32) -> &Application {
        self.applications.get_index(number as usize).expect("numbered by this table").0
    }

    #[inline]
    pub fn size(&self, base: Base) -> u32 {
        match base {
            Base::Applied(number) => self.applications[number as usize],
            Base::Result(_) => u32::MAX,
            _ => 1,
        }
    }

    /// One result of a pure op on `operands`, which may be joins.
    pub fn apply(&mut self, state: &State, op: u32, result: u16, operands: &[Run]) -> Bits {
        let runs = operands.iter().flat_map(|operand| state.runs(operand.0, operand.1));
        let inputs: Vec<Segment> = runs.map(|run| Segment(run.0.term(), run.1)).collect();
        let size =
            inputs.iter().fold(1u32, |size, input| size.saturating_add(self.size(input.0.0)));
        let number = self.applications.insert_full(Application { op, result, inputs }, size).0;
        Bits::of(Base::Applied(number as u32), 0)
    }

    fn inputs(&self, number: u32) -> Vec<Run> {
        self.application(number).inputs.iter().map(|&input| input.into()).collect()
    }

    /// What `width` bits of a claim's term mean now, in terms of the start of the point.
    #[inline(always)]
    pub fn evaluate(&mut self, state: &mut State, term: Bits, width: u16) -> Bits {
        match term.base() {
            Base::Cell(cell) => state.read_cell(cell, term.offset(), width),
            _ => self.evaluate_other(state, term, width),
        }
    }

    fn evaluate_other(&mut self, state: &mut State, term: Bits, width: u16) -> Bits {
        match term.base() {
            Base::ZerosOf(cell) => {
                state.zeros_of(state.read_cell(cell, term.offset(), width), width)
            }
            Base::Applied(number) if self.size(term.base()) > 1 => {
                let mut inputs = self.inputs(number);
                inputs
                    .iter_mut()
                    .for_each(|input| input.0 = self.evaluate(state, input.0, input.1));
                let Application { op, result, .. } = *self.application(number);
                self.apply(state, op, result, &inputs).skip(term.offset())
            }
            _ => term,
        }
    }

    /// Appends to `needs` claims that make `allocated` match `source`; false if there are none.
    #[inline(always)]
    pub fn require(
        &mut self,
        state: &State,
        source: Bits,
        allocated: Bits,
        width: u16,
        needs: &mut Vec<ClaimId>,
    ) -> bool {
        // The two usual cases, which `require_runs` would decide alike.
        if matches!(source.base(), Base::Result(_)) && source == allocated {
            return true;
        }
        if matches!(source.base(), Base::Cell(_)) && matches!(allocated.base(), Base::Cell(_)) {
            needs.push(self.claims.number(Triple { source, allocated, width }));
            return true;
        }
        self.require_runs(state, source, allocated, width, needs)
    }

    fn require_runs(
        &mut self,
        state: &State,
        mut source: Bits,
        mut allocated: Bits,
        mut left: u16,
        needs: &mut Vec<ClaimId>,
    ) -> bool {
        let mut possible = true;
        while left > 0 {
            let wanted = state.first(source, left);
            let Run(held, width) = state.first(allocated, wanted.1);
            possible &= self.require_term(wanted.0, held, width, needs);
            (source, allocated, left) = (source.skip(width), allocated.skip(width), left - width);
        }
        if self.pending.is_empty() { possible } else { self.require_inputs(needs) && possible }
    }

    /// Matches the inputs of the pending applications, cut wherever either list is cut.
    fn require_inputs(&mut self, needs: &mut Vec<ClaimId>) -> bool {
        let mut possible = true;
        while let Some((source, allocated)) = self.pending.pop() {
            let (mut allocated, mut held) =
                (self.inputs(allocated).into_iter(), Run(Bits::UNDEFINED, 0));
            for Run(mut wanted, mut left) in self.inputs(source) {
                while left > 0 {
                    if held.1 == 0 {
                        held = allocated.next().unwrap_or(Run(Bits::UNDEFINED, left));
                    }
                    let width = left.min(held.1);
                    possible &= self.require_term(wanted, held.0, width, needs);
                    (wanted, left) = (wanted.skip(width), left - width);
                    held = Run(held.0.skip(width), held.1 - width);
                }
            }
        }
        possible
    }

    #[inline]
    fn require_term(
        &mut self,
        source: Bits,
        allocated: Bits,
        width: u16,
        needs: &mut Vec<ClaimId>,
    ) -> bool {
        let allocated = match (source.base(), allocated.base()) {
            (Base::Result(_), _) => return source == allocated,
            (Base::Undefined, _) | (Base::Zero | Base::ZerosOf(_), Base::Zero) => return true,
            (Base::Applied(wanted), Base::Applied(held)) => {
                let (a, b) = (self.application(wanted), self.application(held));
                let alike =
                    (a.op, a.result, source.offset()) == (b.op, b.result, allocated.offset());
                if alike && wanted != held && self.compared.insert((wanted, held)) {
                    self.pending.push((wanted, held));
                }
                return alike;
            }
            (wanted @ (Base::Zero | Base::Applied(_)), Base::Cell(_)) if self.size(wanted) == 1 => {
                allocated
            }
            (Base::Zero | Base::Applied(_) | Base::Joined(_), _) => return false,
            // No claim can name these allocated bits, so they match only if the source's are undefined.
            (_, held) if self.size(held) > APPLICATION_SIZE => Bits::UNDEFINED,
            _ => allocated,
        };
        needs.push(self.claims.number(Triple { source, allocated, width }));
        true
    }
}
