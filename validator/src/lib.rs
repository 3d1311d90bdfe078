//! Translation validation of register allocations, by a small kernel and by Z3.
//!
//! ```text
//! source + allocation --> infer --> invariants --+--> kernel --+--> verdict
//!                                                +--> Z3 ------+
//! ```
//!
//! Only the provers can say *proved*. Only a broken rule of legality, or a path that the reference
//! interpreter replays to a wrong read, can say *refuted*. All else is *undecided*.
#![forbid(unsafe_code)]

mod infer;
mod refutation;
mod smt;
mod witness;

pub use refutation::{DIAGNOSTIC_OPCODE, Refutation};
pub use regcert_kernel::Invariants;
pub use smt::smtlib;

use cpu_time::ThreadTime;
use infer::Inference;
use regcert_kernel::{Failure, Summary};
use regcert_spec::{Allocation, Function, Malformed, Target, nan_boxing};
use smt::Problem;
use std::time::{Duration, Instant};

/// Which provers must accept an allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Provers {
    /// The kernel alone.
    Kernel,
    /// Z3 alone. Without the `z3` feature, nothing is proved.
    Z3,
    /// Both. Without the `z3` feature, nothing is proved.
    #[default]
    Both,
}

/// What is known of an allocation.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// It is correct, given the report's assumptions.
    Proved,
    /// It is wrong.
    Refuted(Box<Refutation>),
    /// Neither is known, for this reason.
    Undecided(String),
}

/// CPU time spent on one allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Seconds {
    /// On inference and the kernel.
    pub kernel: f64,
    /// On encoding and Z3.
    pub z3: f64,
}

/// The outcome of one validation.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// What is known.
    pub verdict: Verdict,
    /// What it cost.
    pub seconds: Seconds,
    /// The listed equations that the allocation rests on.
    pub assumptions: Vec<String>,
}

/// What one prover says.
enum Answer {
    Accepts,
    Rejects(String),
    Unknown(String),
}

/// Validates allocations, reusing its memory. Keep one per thread.
#[derive(Default)]
pub struct Validator {
    provers: Provers,
    time_limit: Option<Duration>,
    untimed: bool,
    summary: Summary,
    inference: Inference,
    #[cfg(feature = "z3")]
    z3: smt::solve::Prover,
}

impl Validator {
    /// A validator that gives up on a function after `time_limit`.
    pub fn new(provers: Provers, time_limit: Option<Duration>) -> Self {
        Self { provers, time_limit, ..Self::default() }
    }

    /// Leaves [`Report::seconds`] zero, which saves two system calls per function.
    pub fn untimed(self) -> Self {
        Self { untimed: true, ..self }
    }

    /// Infers invariants for an allocation and has them checked.
    pub fn validate(
        &mut self,
        target: &Target,
        function: &Function,
        allocation: &Allocation,
    ) -> Result<Report, Malformed> {
        self.run(Problem { target, function, allocation }, None)
    }

    /// Has the given invariants checked. If they fail, a refutation is still looked for.
    pub fn validate_with(
        &mut self,
        target: &Target,
        function: &Function,
        allocation: &Allocation,
        invariants: &Invariants,
    ) -> Result<Report, Malformed> {
        self.run(Problem { target, function, allocation }, Some(invariants))
    }

    /// The invariants that the last call of [`Self::validate`] inferred.
    pub fn invariants(&self) -> Invariants {
        self.inference.export(&self.summary)
    }

    fn run(
        &mut self,
        problem: Problem<'_>,
        given: Option<&Invariants>,
    ) -> Result<Report, Malformed> {
        let Problem { target, function, allocation } = problem;
        let clock = (!self.untimed).then(ThreadTime::now);
        let elapsed = || clock.map_or(0.0, |clock| clock.elapsed().as_secs_f64());
        let deadline = self.time_limit.and_then(|limit| Instant::now().checked_add(limit));
        self.inference.clear();
        let violation = match self.summary.build(target, function, allocation) {
            Err(Failure::Malformed(malformed)) => return Err(malformed),
            Err(Failure::Illegal(violation)) => Some(violation),
            _ => None,
        };
        if violation.is_none()
            && given.is_none()
            && let Err(exhausted) = self.inference.infer(&mut self.summary, deadline)
        {
            let (verdict, seconds) =
                (Verdict::Undecided(exhausted.to_string()), Seconds { kernel: elapsed(), z3: 0.0 });
            return Ok(Report { verdict, seconds, assumptions: Vec::new() });
        }
        let kernel = (self.provers != Provers::Z3).then(|| self.ask_kernel(given));
        let mut seconds = Seconds { kernel: elapsed(), z3: 0.0 };
        let z3 = (self.provers != Provers::Kernel).then(|| {
            let answer = self.ask_z3(problem, given, deadline);
            seconds.z3 = elapsed() - seconds.kernel;
            answer
        });
        let verdict = match (kernel, z3) {
            (Some(Answer::Accepts), Some(Answer::Accepts) | None)
            | (None, Some(Answer::Accepts)) => {
                match nan_boxing::find_unboxed_read(target, function, allocation) {
                    None => Verdict::Proved,
                    Some(step) => Verdict::Undecided(format!(
                        "step {} may read a single-precision value without its NaN box",
                        step.0 + 1
                    )),
                }
            }
            (Some(Answer::Accepts), Some(Answer::Rejects(why)))
            | (Some(Answer::Rejects(why)), Some(Answer::Accepts)) => Verdict::Undecided(format!(
                "the provers disagree, which is a bug in regcert unless the invariants were edited: {why}"
            )),
            (Some(Answer::Rejects(why)), _) | (_, Some(Answer::Rejects(why))) => {
                let refutation = violation.map(Refutation::Illegal).or_else(|| {
                    let trail = self.inference.trace(&mut self.summary, deadline);
                    witness::find(target, function, allocation, &self.summary, &trail)
                        .map(|read| Refutation::WrongRead(*read))
                });
                let why = format!("{why}, yet no path was found that shows a wrong read");
                refutation.map_or(Verdict::Undecided(why), |refutation| {
                    Verdict::Refuted(Box::new(refutation))
                })
            }
            (Some(Answer::Unknown(why)), _) | (_, Some(Answer::Unknown(why))) => {
                Verdict::Undecided(why)
            }
            (None, None) => Verdict::Undecided("no prover ran".to_owned()),
        };
        Ok(Report {
            verdict,
            seconds,
            assumptions: regcert_kernel::assumptions(target, function, allocation),
        })
    }

    /// A summary that could not be built has no points, and the kernel accepts nothing of it.
    fn ask_kernel(&mut self, given: Option<&Invariants>) -> Answer {
        let checked = match given {
            Some(invariants) => self
                .summary
                .adopt(invariants)
                .ok_or(Failure::BadInvariants)
                .and_then(|claims| self.summary.check(&claims)),
            None => self.summary.check(self.inference.claims()),
        };
        checked.map_or_else(
            |failure| Answer::Rejects(format!("the kernel finds that {failure}")),
            |()| Answer::Accepts,
        )
    }

    #[cfg(feature = "z3")]
    fn ask_z3(
        &mut self,
        problem: Problem<'_>,
        given: Option<&Invariants>,
        deadline: Option<Instant>,
    ) -> Answer {
        use smt::solve::Unproved;
        let inferred = if given.is_none() { self.invariants() } else { Invariants::default() };
        match self.z3.prove(problem, given.unwrap_or(&inferred), deadline) {
            Ok(()) => Answer::Accepts,
            Err(Unproved::Failed(obligation)) => {
                Answer::Rejects(format!("Z3 finds that the obligation {obligation} fails"))
            }
            Err(Unproved::Unknown(why)) => Answer::Unknown(format!("Z3 gave no answer: {why}")),
        }
    }

    #[cfg(not(feature = "z3"))]
    fn ask_z3(&mut self, _: Problem<'_>, _: Option<&Invariants>, _: Option<Instant>) -> Answer {
        Answer::Unknown(
            "this build has no Z3; ask for the kernel alone, or build with the `z3` feature"
                .to_owned(),
        )
    }
}
