//! What is left to do once the compiler has ended: records, certificates and the exit status.

use super::callbacks::Event;
use super::convert_exit_status;
use crate::audit::Generated;
use crate::certificate::{Object, Origin};
use crate::run::{Error, Ledger, Record, Result, Status, files};
use regcert_allocators::Statistics;
use regcert_llvm::Invocation;
use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// A compiler that has run.
pub(super) struct Run<'a> {
    pub invocation: &'a Invocation,
    pub command: &'a [OsString],
    pub allocator: Option<&'a str>,
    pub certifies: bool,
}

/// What a run of a compiler has produced.
pub(super) struct Compilation {
    pub status: Status,
    pub records: Vec<Record>,
    /// The paths of the certificates that were written.
    pub certificates: Vec<PathBuf>,
}

impl Run<'_> {
    /// Enters the outcomes in an order that does not depend on threads, with a certificate for each
    /// file that was made.
    pub fn report(
        &self,
        mut ledger: Ledger,
        mut generated: Generated,
        events: impl Iterator<Item = Event>,
        ended: std::result::Result<regcert_llvm::Outcome, regcert_llvm::Error>,
    ) -> Result<Compilation> {
        let invocation = self.invocation;
        let named = (0..invocation.named_modules()).map(|it| invocation.list_outputs_of(it));
        let mut by_outputs: BTreeMap<_, _> =
            named.filter(|paths| !paths.is_empty()).map(|paths| (paths, Vec::new())).collect();
        let (mut statistics, mut error) = (None::<Statistics>, None);
        // A function that is allocated in two runs has two bounds, in the order of its records.
        let mut bounds = BTreeMap::<_, VecDeque<_>>::new();
        let (mut all_records, mut certificates) = (Vec::new(), Vec::new());
        for event in events {
            match event {
                Event::Judged { module, position, outcome } => {
                    generated.add_verdict(module, &outcome.record.function, outcome.is_proved());
                    by_outputs
                        .entry(invocation.list_outputs_of(module))
                        .or_default()
                        .push((position, outcome));
                }
                Event::AllocatorFailed(outcome) => all_records.push(ledger.add(*outcome)?),
                Event::Counted(more) => *statistics.get_or_insert_default() += &more,
                Event::Bounded(name, bound) => bounds.entry(name).or_default().push_back(bound),
                Event::Failed(cause) => error = error.or(Some(cause)),
            }
        }
        for (outputs, mut outcomes) in by_outputs {
            outcomes.sort_by_cached_key(|(position, it)| {
                (it.record.source.clone(), *position, it.record.function.clone())
            });
            let mut records = Vec::new();
            for (_, mut outcome) in outcomes {
                outcome.statistics = statistics.take();
                let name = (outcome.record.source.clone(), outcome.record.function.clone());
                if let Some(bound) = bounds.get_mut(&name).and_then(VecDeque::pop_front) {
                    bound.enter(&mut outcome.record);
                }
                records.push(ledger.add(*outcome)?);
            }
            if self.certifies && matches!(ended, Ok(regcert_llvm::Outcome::Accepted)) {
                let unknown = outputs.is_empty().then_some(None);
                let outputs = outputs.into_iter().map(Some).chain(unknown);
                let origins = outputs.map(|output| self.origin(&records, &generated, output));
                certificates.extend(ledger.write_certificates(origins.collect::<Result<_>>()?)?);
            }
            all_records.append(&mut records);
        }
        let status = ledger.finish()?;
        let status = match (error, ended) {
            (Some(error), _) => Err(error),
            (None, _) if status != Status::Proved => Ok(status),
            (None, Err(error)) => Err(Error::input(error)),
            (None, Ok(regcert_llvm::Outcome::Accepted)) => Ok(status),
            (None, Ok(regcert_llvm::Outcome::Rejected)) => Ok(Status::Undecided),
            (None, Ok(regcert_llvm::Outcome::Failed(exit))) => Ok(convert_exit_status(exit)),
        }?;
        Ok(Compilation { status, records: all_records, certificates })
    }

    fn origin(
        &self,
        records: &[Record],
        generated: &Generated,
        output: Option<&Path>,
    ) -> Result<Origin> {
        let mut origin = Origin::new(records.first().map_or("no function", |first| &first.source));
        if let Some(path) = output {
            origin.code =
                generated.proved(|module| self.invocation.list_outputs_of(module).contains(&path));
            origin.object = Some(Object::new(path, &files::read(path)?));
        }
        origin.tools.push(self.invocation.compiler_version.clone());
        origin.options.extend(self.command.iter().map(|word| word.to_string_lossy().into_owned()));
        origin.options.extend(self.allocator.map(|name| format!("--allocator={name}")));
        Ok(origin)
    }
}
