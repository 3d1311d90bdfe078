//! What runs while the compiler does: an allocator, and the proof of each function.

use crate::certificate::Passes;
use crate::run::record::Verdict;
use crate::run::{Error, Optimality, Outcome, Record, Result, Session, Subject, Worker};
use regcert_allocators::Statistics;
use regcert_llvm::{Allocate, Captured, Judge, Peer};
use std::sync::mpsc::Sender;

/// What the threads of a run have to report.
pub(super) enum Event {
    Judged {
        module: usize,
        position: usize,
        outcome: Box<Outcome>,
    },
    AllocatorFailed(Box<Outcome>),
    Counted(Statistics),
    /// By source and function.
    Bounded((String, String), Optimality),
    Failed(Error),
}

pub(super) fn allocator<'s>(
    session: &'s Session,
    name: &'s str,
    events: Sender<Event>,
) -> Allocate<'s> {
    let mut worker = Worker::new(session);
    Box::new(move |source, target, function| {
        let subject = Subject { source, target, function, allocator: name, passes: None };
        let failure = match worker.allocate(subject) {
            Ok(Ok(made)) => {
                _ = made.statistics.map(|it| events.send(Event::Counted(it)).is_ok());
                let name = || (source.to_owned(), function.name.clone());
                _ = made.optimality.map(|it| events.send(Event::Bounded(name(), it)).is_ok());
                return Ok(made.allocation);
            }
            Ok(Err(outcome)) => Event::AllocatorFailed(outcome),
            Err(error) => Event::Failed(error),
        };
        _ = events.send(failure);
        Err(format!("`{name}` failed"))
    })
}

pub(super) fn judge<'s>(
    session: &'s Session,
    own: Option<&'s str>,
    events: Sender<Event>,
) -> Judge<'s> {
    let mut worker = Worker::new(session);
    Box::new(move |captured| {
        let Captured { module, position, .. } = captured;
        let allocator = own.or(captured.peer.map(Peer::name)).unwrap_or("llvm");
        let (accepted, event) = match prove(&mut worker, &captured, allocator) {
            Ok(outcome) => {
                let undecided = outcome.record.verdict == Verdict::Undecided;
                let accepted = outcome.is_proved() || undecided && session.options.allow_undecided;
                (accepted, Event::Judged { module, position, outcome: Box::new(outcome) })
            }
            Err(error) => (false, Event::Failed(error)),
        };
        events.send(event).is_ok() && accepted
    })
}

fn prove(worker: &mut Worker, captured: &Captured, allocator: &str) -> Result<Outcome> {
    let Captured { source, name, passes, .. } = captured;
    match &captured.pair {
        Ok(pair) => {
            let passes = Passes::from(&**passes);
            let (target, function, passes) = (&pair.target, &pair.function, Some(&passes));
            let subject = Subject { source, target, function, allocator, passes };
            worker.prove(subject, &pair.allocation, captured.allocate_seconds)
        }
        Err(outside) => {
            let instructions = outside.instructions;
            let record = Record { instructions, ..Record::new(source, name, allocator) };
            Ok(Outcome::undecided(record, &outside.cause))
        }
    }
}
