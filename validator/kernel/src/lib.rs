//! Decides whether invariants prove an allocation correct, with no search and no solver.
//!
//! An invariant is a set of *claims* at the start of a straight piece of code, a *point*. A claim
//! says that some bits of the allocated program match some bits of the source, in the sense of
//! `spec/README.md`, whose rule numbers the comments here cite.
//!
//! Both programs are run symbolically through each point, in terms of what their cells held at its
//! start. A match that is wanted later, by an effect's read or by a successor's claim, then is
//! true, false, or comes down to claims about the start. The allocation is correct, by induction
//! on the length of a path, if it is legal and:
//!
//! 1. the claims of the entry point hold when the function is entered;
//! 2. at each reachable point, each read comes down to that point's claims;
//! 3. so does each claim of each successor;
//! 4. each write to the frame preserves what the second return of a returns-twice call needs.
#![forbid(unsafe_code)]

mod bits;
mod execute;
mod invariants;
mod layout;
mod matching;
mod returns_twice;
mod state;
mod summary;
mod table;

pub use invariants::{
    APPLICATION_SIZE, Application, Base, Claim, ClaimId, Invariants, Segment, Term,
};
pub use returns_twice::Guard;
pub use summary::{Point, Summary};

use regcert_spec::legality::Violation;
use regcert_spec::{Allocation, BlockId, Function, Malformed, Target, equation};

/// Why the kernel does not accept a proof.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The function or the allocation has no meaning.
    #[error(transparent)]
    Malformed(#[from] Malformed),
    /// The allocation breaks a rule that needs no invariants.
    #[error(transparent)]
    Illegal(#[from] Violation),
    /// The invariants are not about this function, or are outside the language of claims.
    #[error("the invariants are malformed")]
    BadInvariants,
    /// A claim of the entry point is not true of the entry state.
    #[error("the invariants do not hold on entry to the function")]
    Entry,
    /// An effect in this block may read the wrong bits.
    #[error("the invariants do not cover the reads of block {}", .0.0)]
    Read(BlockId),
    /// A successor's claim may not hold after this block or an edge out of it.
    #[error("the invariants are not kept on the way out of block {}", .0.0)]
    Edge(BlockId),
    /// This block may change a slot that a returns-twice call still needs.
    #[error("the invariants do not show that block {} keeps the slots of a returns-twice call", .0.0)]
    SecondReturn(BlockId),
}

/// Checks a proof from scratch, and returns the equations that it assumes.
pub fn check(
    target: &Target,
    function: &Function,
    allocation: &Allocation,
    invariants: &Invariants,
) -> Result<Vec<String>, Failure> {
    let mut summary = Summary::default();
    summary.build(target, function, allocation)?;
    let points = summary.adopt(invariants).ok_or(Failure::BadInvariants)?;
    summary.check(&points)?;
    Ok(assumptions(target, function, allocation))
}

/// The listed equations that a well-formed allocation states, in order and each once.
pub fn assumptions(target: &Target, function: &Function, allocation: &Allocation) -> Vec<String> {
    let mut stated: Vec<String> = allocation
        .variants
        .iter()
        .filter_map(|variant| equation::admit(target, function, variant))
        .collect();
    stated.sort_unstable();
    stated.dedup();
    stated
}

impl Summary {
    /// Checks the four conditions, given for each point its claims, as numbered by this summary.
    pub fn check(&mut self, claims: &[Vec<ClaimId>]) -> Result<(), Failure> {
        let count = self.claim_count();
        if self.points().is_empty()
            || claims.len() != self.points().len()
            || claims.iter().flatten().any(|claim| claim.index() >= count)
        {
            return Err(Failure::BadInvariants);
        }
        if !claims[0].iter().all(|&claim| self.holds_on_entry(claim)) {
            return Err(Failure::Entry);
        }
        // For each claim, the last point that was found to make it.
        let mut made_at = vec![u32::MAX; count];
        let mut needed = Vec::new();
        for point in self.reachable_from(&[0]) {
            claims[point].iter().for_each(|claim| made_at[claim.index()] = point as u32);
            let is_made = |claim: &ClaimId| made_at.get(claim.index()) == Some(&(point as u32));
            let (block, successors) = (self.points()[point].block, self.successors(point).len());
            if !self.points()[point].reads_can_match || !self.needs(point).iter().all(is_made) {
                return Err(Failure::Read(block));
            }
            if successors > 0 {
                self.run(point);
            }
            for position in 0..successors {
                for claim in &claims[self.successors(point)[position] as usize] {
                    let kept = if self.is_untouched(*claim) {
                        is_made(claim)
                    } else {
                        self.pull_back(*claim, &mut needed)
                            && needed.drain(..).all(|claim| is_made(&claim))
                    };
                    if !kept {
                        return Err(Failure::Edge(block));
                    }
                }
            }
        }
        let is_broken = |guard: &Guard| {
            guard
                .needs
                .as_ref()
                .is_none_or(|needs| needs.iter().any(|claim| !claims[guard.point].contains(claim)))
        };
        match self.guards(claims).into_iter().find(is_broken) {
            Some(guard) => Err(Failure::SecondReturn(self.points()[guard.point].block)),
            None => Ok(()),
        }
    }
}
