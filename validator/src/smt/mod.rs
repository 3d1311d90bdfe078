//! The second prover: the same invariants as obligations over bit-vectors, for an SMT solver.
//!
//! It shares no logic with the kernel or with `regcert_spec::legality`. Each obligation is a formula
//! that must be valid on its own, with only the claims that it needs as hypotheses, so a false
//! claim in one place cannot excuse a fault in another.

mod constraints;
mod machine;
mod matching;
mod points;
mod print;
mod second_returns;
#[cfg(feature = "z3")]
pub(crate) mod solve;
mod storage;
mod terms;

use regcert_kernel::Invariants;
use regcert_spec::{Allocation, BlockId, Function, Malformed, Target, legality};
use std::fmt;
use terms::{Id, Node, Terms};

/// What an obligation protects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The claimed live values cover each use, and are inductive over edges.
    Liveness,
    /// No write destroys a value that is still needed.
    Interference,
    /// The same, where only part of a register, tuple or slot is concerned.
    Aliasing,
    /// Rules L1 to L8.
    Constraint,
}

/// A formula that must be valid.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Obligation {
    kind: Kind,
    block: BlockId,
    formula: Id,
}

impl fmt::Display for Obligation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            Kind::Liveness => "liveness",
            Kind::Interference => "interference",
            Kind::Aliasing => "aliasing",
            Kind::Constraint => "operand-constraints",
        };
        write!(out, "{kind}.block{}", self.block.0)
    }
}

/// A well-formed allocation of a well-formed function.
#[derive(Clone, Copy)]
pub(crate) struct Problem<'a> {
    pub target: &'a Target,
    pub function: &'a Function,
    pub allocation: &'a Allocation,
}

/// The obligations of an allocation as an SMT-LIB 2 script in the logic `QF_UFBV`. A solver answers
/// `unsat` exactly when the invariants prove the allocation. The script holds no text of the input.
pub fn smtlib(
    target: &Target,
    function: &Function,
    allocation: &Allocation,
    invariants: &Invariants,
) -> Result<String, Malformed> {
    function.check(target)?;
    allocation.check(target, function)?;
    let (problem, mut terms) = (Problem { target, function, allocation }, Terms::default());
    let mut obligations = constraints::encode(problem, &mut terms);
    // Values cannot be followed through an illegal allocation, which must fail whatever its
    // constraints say.
    if legality::check(target, function, allocation).is_ok() {
        obligations
            .extend(points::encode(problem, invariants, &mut terms, None).into_iter().flatten());
    } else {
        let [no, yes] = [0, 1].map(|bit| terms.add(Node::Number(bit), 1u32));
        let formula = terms.truth(Node::Equal(no, yes));
        obligations.push(Obligation { kind: Kind::Constraint, block: BlockId(0), formula });
    }
    Ok(print::script(&terms, &obligations))
}
