//! Replays a certificate with the kernel alone, and collects what its proofs take on trust.

use super::false_facts::{FIRST_CORRECTED_VERSION, list_false_facts};
use super::{Body, Certificate, Damage, Passes, container};
use crate::run::files::sha256;
use crate::run::record::Verdict;
use regcert_spec::equation::EQUATIONS_VERSION;
use regcert_spec::{Function, Malformed, OpKind, Target};
use std::collections::{BTreeMap, BTreeSet};

/// Why a certificate proves nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    /// It cannot be read.
    #[error(transparent)]
    Damaged(#[from] Damage),
    /// It rests on a list of equations that this release does not have.
    #[error("it uses version {0} of the equations, and this regcert has 1 to {EQUATIONS_VERSION}")]
    Equations(u32),
    /// A target has no meaning.
    #[error("a target is malformed: {0}")]
    Target(#[from] Malformed),
    /// The kernel does not accept this function's proof.
    #[error("the proof of `{0}` fails: {1}")]
    Proof(String, regcert_kernel::Failure),
    /// This function's proof assumes other equations than it lists.
    #[error("the proof of `{0}` does not list the assumptions that it makes")]
    Assumptions(String),
    /// Its list of functions without a proof has one whose verdict is `proved`.
    #[error("it calls a function proved, and has no proof of it")]
    Unfounded,
}

/// What a certificate says of targets and of ops, which no prover can check.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts(pub BTreeSet<String>);

impl Facts {
    /// The SHA-256 of the facts, sorted, each on a line. Users pin it.
    pub fn digest(&self) -> String {
        sha256(self.0.iter().flat_map(|fact| [fact, "\n"]).collect::<String>())
    }

    fn add_target(&mut self, target: &Target) {
        let hash = sha256(container::serialize(&**target));
        self.0.insert(format!("target {:?} is {hash}", target.name));
    }

    /// The kinds that let an allocation drop, move or repeat an instruction.
    fn add_ops(&mut self, function: &Function) {
        for op in &function.ops {
            let kind = match op.kind {
                OpKind::Pure => "is pure",
                OpKind::Copy => "is a copy",
                OpKind::Undefine => "leaves its defs undefined",
                OpKind::Effect | OpKind::Call | OpKind::ReturnsTwice => continue,
            };
            self.0.insert(format!("{:?} {kind}", op.opcode));
        }
    }
}

/// What the kernel accepted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Replayed {
    /// The name of each proof's function.
    pub functions: Vec<String>,
    /// By function that is left out of `functions`: the false facts on which its proof may rest.
    pub false_facts: BTreeMap<String, BTreeSet<String>>,
    /// The allocators and passes that the proofs cover.
    pub passes: BTreeSet<(String, Passes)>,
    /// The equations that they assume.
    pub assumptions: BTreeSet<String>,
    /// What else they take on trust.
    pub facts: Facts,
}

impl Certificate {
    /// Has the kernel check every proof.
    pub fn replay(&self) -> Result<Replayed, Rejection> {
        if !(1..=EQUATIONS_VERSION).contains(&self.equations) {
            return Err(Rejection::Equations(self.equations));
        }
        if self.unproved.iter().any(|it| it.verdict == Verdict::Proved) {
            return Err(Rejection::Unfounded);
        }
        let targets: Vec<Target> =
            self.targets.iter().cloned().map(Target::new).collect::<Result<_, _>>()?;
        let mut replayed = Replayed::default();
        targets.iter().for_each(|target| replayed.facts.add_target(target));
        for entry in &self.entries {
            let target = targets.get(entry.target).ok_or(Damage::Encoding)?;
            let Body { allocator, passes, assumptions, function, allocation, invariants } =
                entry.body()?;
            let mut checked = regcert_kernel::check(target, &function, &allocation, &invariants);
            if self.version < FIRST_CORRECTED_VERSION {
                let facts = list_false_facts(target, &function, &allocation, &mut checked);
                if !facts.is_empty() {
                    replayed.false_facts.entry(function.name.clone()).or_default().extend(facts);
                }
            }
            match checked {
                Ok(made) if made == assumptions => {}
                Ok(_) => return Err(Rejection::Assumptions(function.name)),
                Err(failure) => return Err(Rejection::Proof(function.name, failure)),
            }
            replayed.facts.add_ops(&function);
            replayed.functions.push(function.name);
            replayed.passes.insert((allocator, passes));
            replayed.assumptions.extend(assumptions);
        }
        replayed.functions.retain(|name| !replayed.false_facts.contains_key(name));
        Ok(replayed)
    }
}
