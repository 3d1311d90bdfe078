//! Rule E6. A second return restores the registers but not the frame, and it may happen at any
//! time. So a claim about a slot that holds after a returns-twice call is *protected*: each later
//! write to the slot must store the claim's source bits, unless the source has given those a new
//! value, which makes them undefined on the second return.

use crate::bits::{Bits, Run};
use crate::invariants::{Base, ClaimId};
use crate::summary::Summary;
use crate::table::Triple;
use rustc_hash::{FxHashMap, FxHashSet};
use std::iter::once;

/// What one point must claim so that one write to the frame preserves one protected claim.
pub struct Guard {
    /// A point that a returns-twice call returns to.
    pub returns_to: usize,
    /// The claim of `returns_to` that mentions the slot.
    pub protected: ClaimId,
    /// The point that writes the slot.
    pub point: usize,
    /// The claims that it must make; `None` if none would do.
    pub needs: Option<Vec<ClaimId>>,
}

impl Summary {
    /// All guards, given each point's claims.
    pub fn guards(&mut self, claims: &[Vec<ClaimId>]) -> Vec<Guard> {
        let mut guards = Vec::new();
        if !self.points().iter().any(|point| point.returns_twice) {
            return guards;
        }
        let mut calls = self.reachable_from(&[0]);
        calls.retain(|&point| self.points()[point].returns_twice);
        let return_points: Vec<usize> = calls
            .iter()
            .filter_map(|&call| Some(*self.successors(call).first()? as usize))
            .collect();
        let protected_claims = self.find_protected_claims(&return_points, claims);
        // A jump to an earlier call can lead to any of these points after a later call has returned.
        let later_points = self.reachable_from(&return_points);
        // Such a jump also returns to before a variable's first def, where every claim about the
        // variable is true. The claims that a guard then needs lead back to the entry.
        let has_later_call = later_points.iter().any(|&point| self.points()[point].returns_twice);
        let unwritten_cells: FxHashSet<Base> = (claims[0].iter())
            .map(|&claim| self.claim(claim).source.0)
            .filter(
                |base| matches!(base, Base::Cell(cell) if self.layout.counterpart(*cell).is_none()),
            )
            .filter(|_| has_later_call)
            .collect();

        for point in later_points {
            let (changes, effects) = (self.points()[point].changes, self.points()[point].effects);
            let ends: Vec<u32> =
                self.effects[effects.range()].iter().copied().chain([changes.end]).collect();
            self.start(point);
            for (start, &end) in once(changes.start).chain(ends.iter().copied()).zip(&ends) {
                self.state.replay(start as usize..end as usize);
                for index in start as usize..end as usize {
                    let (cell, contents) = self.state.log[index];
                    for &(returns_to, protected) in
                        protected_claims.get(&cell).into_iter().flatten()
                    {
                        let needs = self.find_preconditions(protected, contents);
                        let is_unwritten =
                            |&need: &ClaimId| unwritten_cells.contains(&self.claim(need).source.0);
                        let needs = needs.filter(|needs| !needs.iter().any(is_unwritten));
                        guards.push(Guard { returns_to, protected, point, needs });
                    }
                }
            }
        }
        // A second return writes the call's results again, perhaps after a later call has returned.
        for point in calls.into_iter().filter(|_| has_later_call) {
            let (changes, effects) = (self.points()[point].changes, self.points()[point].effects);
            self.run(point);
            for index in self.effects[effects.range().end - 1] as usize..changes.range().end {
                let cell = self.state.log[index].0;
                for &(returns_to, protected) in protected_claims.get(&cell).into_iter().flatten() {
                    if self.holds_other_result(protected) {
                        guards.push(Guard { returns_to, protected, point, needs: None });
                    }
                }
            }
        }
        guards
    }

    /// Whether the slot of `protected` now holds a result of an effect that its source bits do not.
    fn holds_other_result(&mut self, protected: ClaimId) -> bool {
        let Triple { source, allocated, width } = self.matcher.claims.entries[protected.index()].0;
        let [expected, actual] =
            [source, allocated].map(|term| self.matcher.evaluate(&mut self.state, term, width));
        let differs = |bit: u16| {
            let [expected, actual] =
                [expected, actual].map(|it| self.state.first(it.skip(bit), 1).0);
            matches!(actual.base(), Base::Result(_)) && actual != expected
        };
        !matches!(allocated.base(), Base::Cell(_)) || (0..width).any(differs)
    }

    /// By cell of the frame: the claims of `return_points` that mention it, each with one such point.
    fn find_protected_claims(
        &self,
        return_points: &[usize],
        claims: &[Vec<ClaimId>],
    ) -> FxHashMap<u32, Vec<(usize, ClaimId)>> {
        let (mut by_cell, mut seen) = (FxHashMap::<_, Vec<_>>::default(), FxHashSet::default());
        for &point in return_points {
            for &claim in claims[point].iter().filter(|&&claim| seen.insert(claim)) {
                self.visit_frame_cells(self.claim(claim).allocated.0, &mut |cell| {
                    by_cell.entry(cell).or_default().push((point, claim))
                });
            }
        }
        by_cell
    }

    fn visit_frame_cells(&self, base: Base, visit: &mut impl FnMut(u32)) {
        match base {
            Base::Cell(cell) if self.layout.is_frame(cell) => visit(cell),
            Base::Applied(number) => (self.application(number).inputs.iter())
                .for_each(|input| self.visit_frame_cells(input.0.0, visit)),
            _ => {}
        }
    }

    /// The claims about the start of the current point under which the slot of `protected` may get
    /// `contents`, with the source in its present state.
    fn find_preconditions(&mut self, protected: ClaimId, contents: Bits) -> Option<Vec<ClaimId>> {
        let Triple { source, allocated, width } = self.matcher.claims.entries[protected.index()].0;
        // An application's registers would go back in time while its slots did not.
        let Base::Cell(_) = allocated.base() else { return None };
        // A claim about zeros alone might not lead back to the entry.
        let source = match source.base() {
            Base::ZerosOf(cell) => Bits::of(Base::Cell(cell), source.offset()),
            _ => source,
        };
        let current = self.matcher.evaluate(&mut self.state, source, width);
        let (stored, mut needs, mut done) = (contents.skip(allocated.offset()), Vec::new(), 0);
        while done < width {
            let expected = self.state.first(current.skip(done), width - done);
            let Run(actual, count) = self.state.first(stored.skip(done), expected.1);
            // A copy may bring back the value that the variable had, as a loop's parameters do.
            let is_source_rewritten = matches!(source.base(), Base::Cell(_))
                && !matches!(expected.0.base(), Base::Cell(_) | Base::ZerosOf(_));
            let is_slot_unchanged = actual == allocated.skip(done);
            if !is_source_rewritten && !is_slot_unchanged {
                let state = &self.state;
                self.matcher.require(state, expected.0, actual, count, &mut needs).then_some(())?;
            }
            done += count;
        }
        Some(needs)
    }
}
