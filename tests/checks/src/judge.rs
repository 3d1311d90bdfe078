//! Asks each prover alone, and checks what it says against legality and the interpreter.

use crate::paths;
use regcert_spec::interpreter::{self, Path};
use regcert_spec::{Allocation, Function, Target, legality, text};
use regcert_validator::{Invariants, Provers, Refutation, Validator, Verdict};
use std::time::Duration;

/// Paths of each sort on which the interpreter looks for a wrong read.
const PATHS: u64 = 4;
/// Far more than any case needs, but for a rare wrong mutant whose claims multiply around a loop.
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// What became of a mutant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// It breaks a rule of legality, and neither prover accepts it.
    Illegal,
    /// The interpreter shows a wrong read, and neither prover accepts it.
    WrongRead,
    /// Both provers accept it, and the interpreter finds no fault.
    Proved,
    /// Neither prover accepts it, and the interpreter finds no fault.
    Undecided,
}

/// The kernel alone and Z3 alone.
pub struct Judge {
    provers: [(Provers, Validator); 2],
}

impl Default for Judge {
    fn default() -> Self {
        Self {
            provers: [Provers::Kernel, Provers::Z3]
                .map(|one| (one, Validator::new(one, Some(TIME_LIMIT)))),
        }
    }
}

impl Judge {
    /// Each prover's verdict, on the given invariants or else on inferred ones.
    pub fn verdicts(
        &mut self,
        target: &Target,
        function: &Function,
        allocation: &Allocation,
        invariants: Option<&Invariants>,
    ) -> Result<[(Provers, Verdict); 2], String> {
        let [kernel, z3] = self.provers.each_mut().map(|(prover, validator)| {
            let report = match invariants {
                Some(given) => validator.validate_with(target, function, allocation, given),
                None => validator.validate(target, function, allocation),
            };
            report.map(|report| (*prover, report.verdict)).map_err(|error| error.to_string())
        });
        Ok([kernel?, z3?])
    }

    /// Requires that both provers and the interpreter accept `allocation`. Returns its invariants.
    pub fn prove(
        &mut self,
        target: &Target,
        function: &Function,
        allocation: &Allocation,
        seed: u64,
    ) -> Result<Invariants, String> {
        let fail = |why: String| Err(with_case(target, function, allocation, &why));
        for (prover, verdict) in self.verdicts(target, function, allocation, None)? {
            match verdict {
                Verdict::Proved => {}
                Verdict::Refuted(why) => {
                    return fail(why.render(target, function, allocation, false));
                }
                Verdict::Undecided(why) => return fail(format!("{prover:?} is undecided: {why}")),
            }
        }
        match find_fault(
            target,
            function,
            allocation,
            paths::anywhere(function, allocation, seed, PATHS),
        ) {
            Some(why) => {
                fail(format!("proved, yet {}", why.render(target, function, allocation, false)))
            }
            None => Ok(self.provers[0].1.invariants()),
        }
    }

    /// Requires that neither prover accepts a wrong `allocation` on these `invariants`.
    pub fn withstand(
        &mut self,
        target: &Target,
        function: &Function,
        allocation: &Allocation,
        invariants: &Invariants,
    ) -> Result<(), String> {
        let verdicts = self.verdicts(target, function, allocation, Some(invariants))?;
        verdicts.iter().find(|(_, verdict)| *verdict == Verdict::Proved).map_or(
            Ok(()),
            |(prover, _)| {
                let why = format!("{prover:?} proves a wrong allocation from {invariants:?}");
                Err(with_case(target, function, allocation, &why))
            },
        )
    }

    /// Requires that the provers agree on a mutant of `original`, and that if it is wrong, neither
    /// accepts it, on inferred invariants or on those of the original.
    pub fn try_mutant(
        &mut self,
        target: &Target,
        function: &Function,
        (original, invariants): (&Allocation, &Invariants),
        mutant: &Allocation,
        seed: u64,
    ) -> Result<Outcome, String> {
        let fail = |why: String| Err(with_case(target, function, mutant, &why));
        let [(_, kernel), (_, z3)] = self.verdicts(target, function, mutant, None)?;
        if (kernel == Verdict::Proved) != (z3 == Verdict::Proved) {
            return fail(format!("the kernel says {kernel:?}, and Z3 says {z3:?}"));
        }
        if let Verdict::Undecided(why) = &kernel {
            eprintln!("{}", with_case(target, function, mutant, &format!("; Undecided: {why}")));
        }
        let fault = match &kernel {
            // A refutation is believed only if it can be replayed here.
            Verdict::Refuted(refutation) => {
                let path = match &**refutation {
                    Refutation::WrongRead(read) => Some(read.path.clone()),
                    Refutation::Illegal(_) => None,
                };
                find_fault(target, function, mutant, path.into_iter())
            }
            _ => {
                let (changed, mut random) = (
                    paths::differing_blocks(function, original, mutant),
                    fastrand::Rng::with_seed(seed),
                );
                let aimed = (0..PATHS).filter_map(|_| {
                    Some(paths::through(function, *random.choice(&changed)?, &mut random))
                });
                find_fault(
                    target,
                    function,
                    mutant,
                    aimed.chain(paths::anywhere(function, mutant, seed, PATHS)),
                )
            }
        };
        match (fault, kernel) {
            (Some(why), Verdict::Proved) => {
                fail(format!("proved, yet {}", why.render(target, function, mutant, false)))
            }
            (Some(Refutation::Illegal(_)), _) => {
                self.withstand(target, function, mutant, invariants).map(|()| Outcome::Illegal)
            }
            (Some(Refutation::WrongRead(_)), _) => {
                self.withstand(target, function, mutant, invariants).map(|()| Outcome::WrongRead)
            }
            (None, Verdict::Proved) => Ok(Outcome::Proved),
            (None, Verdict::Undecided(_)) => Ok(Outcome::Undecided),
            (None, Verdict::Refuted(why)) => {
                fail(format!("the refutation does not replay: {why:?}"))
            }
        }
    }
}

fn find_fault(
    target: &Target,
    function: &Function,
    allocation: &Allocation,
    mut paths: impl Iterator<Item = Path>,
) -> Option<Refutation> {
    legality::check(target, function, allocation).err().map(Refutation::Illegal).or_else(|| {
        let wrong =
            paths.find_map(|path| interpreter::run(target, function, allocation, &path).err());
        wrong.map(|read| Refutation::WrongRead(*read))
    })
}

fn with_case(target: &Target, function: &Function, allocation: &Allocation, why: &str) -> String {
    format!("{}\n{why}", text::print_function(target, function, Some(allocation)))
}
