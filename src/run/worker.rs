//! Proves one allocation, and prepares all that is reported of it.

use super::allocate::Allocators;
use super::record::{Record, Seconds, Verdict};
use super::{Error, Result, Session, files};
use crate::DEFAULT_PROVERS;
use crate::certificate::{Passes, Proof};
use crate::report::View;
use regcert_allocators::Statistics;
use regcert_allocators::region::RegionTree;
use regcert_spec::{Allocation, Cost, Function, NamedAllocation, Target, Unit, text};
use regcert_validator::{Refutation, Validator};
use std::path::Path;
use std::sync::Arc;

/// A function and its allocator, as records and certificates name them.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    /// The file that the function came from.
    pub source: &'a str,
    /// Its target.
    pub target: &'a Arc<Target>,
    /// The function.
    pub function: &'a Function,
    /// The allocator's name.
    pub allocator: &'a str,
    /// The compiler passes between the function and its allocation, if a compiler made it.
    pub passes: Option<&'a Passes>,
}

/// All that the [`Ledger`](super::Ledger) needs of one function and one allocator.
#[derive(Debug, Default)]
pub struct Outcome {
    /// The record. Commands may add to it.
    pub record: Record,
    /// What the allocator did.
    pub statistics: Option<Statistics>,
    /// The record's message as the terminal shows it, where that differs.
    pub(super) shown: Option<String>,
    /// The text of a `.ra` file that fails in the same way.
    pub(super) reproducer: Option<String>,
    pub(super) proof: Option<Proof>,
    pub(super) view: Option<View>,
    /// What the options ask to see of the function.
    pub(super) notes: Vec<String>,
}

impl Outcome {
    /// A function that could not be put to the provers, for `cause`.
    pub fn undecided(record: Record, cause: impl ToString) -> Self {
        let message = Some(cause.to_string());
        Self {
            record: Record { verdict: Verdict::Undecided, message, ..record },
            ..Self::default()
        }
    }

    /// The same outcome of a function outside the model, for `allocator`.
    pub fn by(&self, allocator: &str) -> Self {
        let record = Record { allocator: allocator.to_owned(), ..self.record.clone() };
        Self { record, ..Self::default() }
    }

    /// Whether the allocation is proved.
    pub fn is_proved(&self) -> bool {
        self.record.verdict == Verdict::Proved
    }
}

impl Subject<'_> {
    /// A record that is undecided so far.
    pub fn record(&self) -> Record {
        Record::of(self.source, self.target, self.function, self.allocator)
    }

    /// Bad input in this function.
    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::input(format_args!("{}: function `{}`: {cause}", self.source, self.function.name))
    }

    pub(super) fn reproducer(&self, allocation: Option<&Allocation>) -> String {
        let allocations = allocation.map(|allocation| NamedAllocation {
            allocator: self.allocator.to_owned(),
            seconds: None,
            allocation: allocation.clone(),
        });
        let (target, function) = (self.target.clone(), self.function.clone());
        text::print([&Unit { target, function, allocations: Vec::from_iter(allocations) }])
    }
}

/// One thread's validator and allocators. It makes each when it is first needed.
pub struct Worker<'s> {
    /// The command's settings.
    pub session: &'s Session,
    validator: Option<Validator>,
    pub(super) allocators: Allocators,
}

impl<'s> Worker<'s> {
    /// A worker for this thread.
    pub fn new(session: &'s Session) -> Self {
        Self { session, validator: None, allocators: Allocators::default() }
    }

    pub(crate) fn validator(&mut self) -> &mut Validator {
        let options = &self.session.options;
        self.validator.get_or_insert_with(|| {
            let provers = options.prover.unwrap_or(DEFAULT_PROVERS);
            #[cfg(all(feature = "z3", target_env = "gnu"))]
            if provers != regcert_validator::Provers::Kernel {
                super::heap::prepare_for_z3();
            }
            Validator::new(provers, options.time_limit)
        })
    }

    /// Proves `allocation`, which took `seconds` to make. Only malformed input is an error.
    pub fn prove(
        &mut self,
        subject: Subject,
        allocation: &Allocation,
        seconds: f64,
    ) -> Result<Outcome> {
        let (Subject { target, function, .. }, options) = (subject, &self.session.options);
        let report = self.validator().validate(target, function, allocation);
        let report = report.map_err(|error| subject.error(error))?;
        let record = Record {
            seconds: Seconds {
                allocate: seconds,
                kernel: report.seconds.kernel,
                z3: report.seconds.z3,
            },
            assumptions: report.assumptions,
            weights: options.weights,
            ..subject.record()
        };
        let (mut outcome, refutation) = match report.verdict {
            regcert_validator::Verdict::Proved => (self.proved(subject, allocation, record), None),
            regcert_validator::Verdict::Refuted(why) => {
                (self.refuted(subject, allocation, record, &why), Some(why))
            }
            regcert_validator::Verdict::Undecided(cause) => {
                (Outcome::undecided(record, cause), None)
            }
        };
        outcome.reproducer = (!outcome.is_proved()).then(|| subject.reproducer(Some(allocation)));
        if options.reports.html.is_some() {
            outcome.view = Some(View::new(target, function, allocation, refutation.as_deref()));
        }
        if self.session.allocators.print_regions {
            let outline = RegionTree::new(function).outline(function, RegionTree::ROOT);
            outcome.notes.push(format!("Regions of `{}`\n{outline}", function.name));
        }
        if let Some(folder) = &options.smtlib {
            self.export_obligations(subject, allocation, folder)?;
        }
        Ok(outcome)
    }

    fn proved(&mut self, subject: Subject, allocation: &Allocation, record: Record) -> Outcome {
        let weights = record.weights.unwrap_or_default();
        let cost = Cost::of(subject.target, subject.function, allocation, &weights);
        let proof = self.session.options.certificates.is_some().then(|| {
            Proof::new(subject, allocation, self.validator().invariants(), &record.assumptions)
        });
        let record = Record {
            verdict: Verdict::Proved,
            spill_cost: Some(cost.spill_cost()),
            total_cost: Some(cost.total_cost()),
            cost: Some(cost),
            ..record
        };
        Outcome { record, proof, ..Outcome::default() }
    }

    fn refuted(
        &self,
        subject: Subject,
        allocation: &Allocation,
        record: Record,
        why: &Refutation,
    ) -> Outcome {
        let function = subject.function;
        let render = |color| why.render(subject.target, function, allocation, color);
        let mut record =
            Record { verdict: Verdict::Refuted, message: Some(render(false)), ..record };
        if let Some(inst) = why.inst(function, allocation) {
            record.set_source_line(function, inst);
        }
        Outcome { record, shown: self.session.color.then(|| render(true)), ..Outcome::default() }
    }

    fn export_obligations(
        &mut self,
        subject: Subject,
        allocation: &Allocation,
        folder: &Path,
    ) -> Result<()> {
        let Subject { source, target, function, allocator, .. } = subject;
        let script =
            regcert_validator::smtlib(target, function, allocation, &self.validator().invariants());
        let script = script.map_err(|error| subject.error(error))?;
        let identity = [source, &function.name, allocator, &script].join("\0");
        files::write(&folder.join(files::safe_name(&function.name, identity, "smt2")), script)
    }
}
