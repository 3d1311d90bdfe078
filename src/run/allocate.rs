//! Allocators by name: regcert's own, and other people's programs.

use super::exec::Program;
use super::optimal::{self, INITIAL_ALLOCATOR, OPTIMAL, Optimality};
use super::timeout::{run_with_timeout, select_timeout};
use super::{Outcome, Result, Subject, Worker};
use cpu_time::ThreadTime;
use regcert_allocators::{AllocError, Allocator, NAMES, Statistics};
use regcert_spec::{Allocation, Function, NamedAllocation, Target};
use std::borrow::Cow;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

/// The allocators of other compilers. regcert reads their results and does not run them itself.
pub const PEERS: [&str; 6] =
    ["llvm-greedy", "llvm-basic", "llvm-pbqp", "llvm-fast", "ion", "fastalloc"];

/// Whether `name` is one of [`PEERS`].
pub fn is_peer(name: &str) -> bool {
    PEERS.contains(&name)
}

/// Whether regcert runs the allocator `name` itself.
pub fn is_runnable(name: &str) -> bool {
    let is_program = name.strip_prefix("exec:").is_some_and(|program| !program.is_empty());
    NAMES.contains(&name) || name == OPTIMAL || is_program
}

/// Checks a value of `--allocator`.
pub fn allocator_name(name: &str) -> std::result::Result<String, String> {
    if name == OPTIMAL && !cfg!(feature = "ilp") {
        return Err(optimal::ABSENT.to_owned());
    }
    if is_runnable(name) || is_peer(name) {
        return Ok(name.to_owned());
    }
    let (own, peers) = (NAMES.join(", "), PEERS.join(", "));
    Err(format!("expected one of {own}, {OPTIMAL}, {peers}, or exec:PROGRAM"))
}

/// An allocation that is not proved yet.
pub struct Allocated<'f> {
    /// The source function. It has further ops if another program's allocation invented some.
    pub function: Cow<'f, Function>,
    /// The allocation.
    pub allocation: Allocation,
    /// The CPU time that it took.
    pub seconds: f64,
    /// What the allocator did, if `--stats` or `--time-passes` asks.
    pub statistics: Option<Statistics>,
    /// How it stands to the lower bound, if the allocator knows one.
    pub optimality: Option<Optimality>,
}

/// The allocators that one thread has used so far.
#[derive(Default)]
pub(super) struct Allocators {
    own: HashMap<String, Box<dyn Allocator>>,
    programs: HashMap<String, Program>,
}

impl Worker<'_> {
    /// Runs the subject's allocator on its well-formed function, and proves the result. There is
    /// no allocation if the allocator failed.
    pub fn allocate_and_prove<'f>(
        &mut self,
        subject: Subject<'f>,
    ) -> Result<(Outcome, Option<Allocated<'f>>)> {
        let made = self.allocate(subject)?;
        self.prove_made(subject, made)
    }

    /// Does what [`Self::allocate_and_prove`] does, where the allocator has run already.
    pub fn improve_and_prove<'f>(
        &mut self,
        subject: Subject<'f>,
        stored: &NamedAllocation,
    ) -> Result<(Outcome, Option<Allocated<'f>>)> {
        let made = Allocated {
            function: Cow::Borrowed(subject.function),
            allocation: stored.allocation.clone(),
            seconds: stored.seconds.unwrap_or_default(),
            statistics: None,
            optimality: None,
        };
        let made = self.improve(subject, Ok(made))?;
        self.prove_made(subject, made)
    }

    fn prove_made<'f>(
        &mut self,
        subject: Subject<'f>,
        made: std::result::Result<Allocated<'f>, Box<Outcome>>,
    ) -> Result<(Outcome, Option<Allocated<'f>>)> {
        let (mut outcome, made) = match made {
            Ok(mut made) => {
                let subject = Subject { function: &made.function, ..subject };
                let mut outcome = self.prove(subject, &made.allocation, made.seconds)?;
                made.optimality.iter().for_each(|it| it.enter(&mut outcome.record));
                (Outcome { statistics: made.statistics.take(), ..outcome }, Some(made))
            }
            Err(failure) => (*failure, None),
        };
        outcome.record.passes.clone_from(&self.session.allocators.passes);
        Ok((outcome, made))
    }

    /// Runs the subject's allocator on its well-formed function. Constraints that cannot be met are
    /// bad input, and a fault of the allocator leaves the function undecided.
    pub fn allocate<'f>(
        &mut self,
        subject: Subject<'f>,
    ) -> Result<std::result::Result<Allocated<'f>, Box<Outcome>>> {
        let made = match subject.allocator.strip_prefix("exec:") {
            Some(command) => self.run_program(command, subject)?,
            None => self.run_own(subject)?,
        };
        self.improve(subject, made)
    }

    /// Runs `--passes`. A failure before or in them becomes an outcome.
    fn improve<'f>(
        &mut self,
        subject: Subject<'f>,
        made: std::result::Result<Allocated<'f>, String>,
    ) -> Result<std::result::Result<Allocated<'f>, Box<Outcome>>> {
        let made = match made {
            Ok(mut made) => self.run_passes(subject, &mut made)?.map(|()| made),
            failure => failure,
        };
        Ok(made.map_err(|cause| {
            let reproducer = Some(subject.reproducer(None));
            Box::new(Outcome { reproducer, ..Outcome::undecided(subject.record(), cause) })
        }))
    }

    fn run_program<'f>(
        &mut self,
        command: &str,
        subject: Subject<'f>,
    ) -> Result<std::result::Result<Allocated<'f>, String>> {
        let programs = &mut self.allocators.programs;
        let mut program = programs.remove(command).map_or_else(|| Program::start(command), Ok)?;
        let made = program.allocate(subject, self.session.options.time_limit);
        // After a failure it is started afresh, so that one function cannot affect the next.
        if made.is_ok() {
            programs.insert(command.to_owned(), program);
        }
        Ok(made)
    }

    fn run_own<'f>(
        &mut self,
        subject: Subject<'f>,
    ) -> Result<std::result::Result<Allocated<'f>, String>> {
        let Subject { allocator: name, function, .. } = subject;
        let allocator =
            self.allocators.own.remove(name).map_or_else(|| self.construct(subject), Ok)?;
        let _span = tracing::trace_span!("allocate", function = function.name).entered();
        let run = AssertUnwindSafe(|| self.run_allocator(subject, allocator));
        match catch_unwind(run) {
            Ok(Ok(Ok(made))) => Ok(Ok(made)),
            Ok(Ok(Err(error @ AllocError::Unsatisfiable { .. }))) => Err(subject.error(error)),
            Ok(Ok(Err(error))) => Ok(Err(error.to_string())),
            Ok(Err(timeout)) => Ok(Err(timeout)),
            Err(_) => Ok(Err("the allocator crashed, which is a bug in regcert".to_owned())),
        }
    }

    /// Runs the heuristic `allocator` and, for `optimal`, the solver. The outer error is a timeout.
    fn run_allocator<'f>(
        &mut self,
        subject: Subject<'f>,
        mut allocator: Box<dyn Allocator>,
    ) -> std::result::Result<std::result::Result<Allocated<'f>, AllocError>, String> {
        let (session, Subject { allocator: name, target, function, .. }) = (self.session, subject);
        let run = move |target: &Target, function: &Function| {
            let start = ThreadTime::now();
            let result = allocator.allocate(target, function);
            (result, start.elapsed(), allocator)
        };
        let (result, mut elapsed, allocator): (_, Duration, _) =
            match select_timeout(function, session.options.time_limit) {
                None => run(target, function),
                Some(timeout) => {
                    let (target, function) = (target.clone(), function.clone());
                    run_with_timeout("the allocator", timeout, move || run(&target, &function))?
                }
            };
        let is_asked = session.allocators.stats || session.allocators.time_passes;
        let statistics = allocator.statistics().filter(|_| is_asked && name != OPTIMAL).cloned();
        self.allocators.own.insert(name.to_owned(), allocator);
        Ok(result.and_then(|mut allocation| {
            let mut optimality = None;
            if name == OPTIMAL {
                let start = ThreadTime::now();
                let solved = optimal::solve(subject, session, allocation, elapsed)?;
                (allocation, optimality) = (solved.0, Some(solved.1));
                elapsed += start.elapsed();
            }
            let (function, seconds) = (Cow::Borrowed(function), elapsed.as_secs_f64());
            Ok(Allocated { function, allocation, seconds, statistics, optimality })
        }))
    }

    fn construct(&self, subject: Subject) -> Result<Box<dyn Allocator>> {
        let (name, flags) = (subject.allocator, &self.session.allocators);
        let options = regcert_allocators::Options {
            hints: !flags.no_hints || name == OPTIMAL,
            verify_each: flags.verify_each,
            time_passes: flags.time_passes,
            weights: self.session.options.weights.unwrap_or_default(),
            ..Default::default()
        };
        let name = if name == OPTIMAL { INITIAL_ALLOCATOR } else { name };
        regcert_allocators::with_options(name, options)
            .ok_or_else(|| subject.error(format_args!("regcert cannot run `{name}` on this input")))
    }
}
