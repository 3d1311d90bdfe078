//! A run of a compiler: its functions arrive one by one, and are judged while it goes on.

mod channel;
mod observer;
mod pipeline;
mod provenance;
mod server;
mod socket;
mod workers;

pub(crate) use channel::{Message, cut_short, out_of_order};
pub use pipeline::Passes;
pub use server::Outcome;
pub(crate) use server::{Ending, Module, serve};

use crate::{Error, ImportError, Importer, Invocation, Peer, Source, apply};
use cpu_time::ThreadTime;
use regcert_spec::{Allocation, Function, Target};
use std::sync::{Arc, mpsc};
use std::thread;
use workers::Workers;

/// A function and what LLVM holds for it after allocation.
#[derive(Debug)]
pub struct Pair {
    /// Its target. Reserved registers vary from function to function.
    pub target: Arc<Target>,
    /// The function just before the allocator.
    pub function: Function,
    /// The function just after it.
    pub allocation: Allocation,
}

/// Why a function has no [`Pair`]: it uses something that the model lacks.
#[derive(Clone, Debug)]
pub struct Outside {
    /// What that is.
    pub cause: String,
    /// The function's size.
    pub instructions: usize,
}

/// One function through one run of the allocator.
#[derive(Debug)]
pub struct Captured {
    /// The function's symbol.
    pub name: String,
    /// The source file of its module.
    pub source: String,
    /// How many modules of this compiler run came before its own.
    pub module: usize,
    /// How many pairs of its module came before it.
    pub position: usize,
    /// Which of LLVM's allocators ran, if one did and it is known.
    pub peer: Option<Peer>,
    /// The CPU time of the allocator alone.
    pub allocate_seconds: f64,
    /// The passes that a proof of the pair covers.
    pub passes: Arc<Passes>,
    /// What is to be proved.
    pub pair: Result<Pair, Outside>,
}

/// Allocates in place of LLVM. It is told the source file too.
pub type Allocate<'a> =
    Box<dyn FnMut(&str, &Arc<Target>, &Function) -> Result<Allocation, String> + 'a>;

/// Says whether a function may be part of the compiler's output.
pub type Judge<'a> = Box<dyn FnMut(Captured) -> bool + 'a>;

/// Is shown the number of a module and its ELF object, as it is before any link.
pub type Show<'a> = &'a (dyn Fn(usize, &[u8]) + Sync);

/// What to do with a compiler's functions. Each thread makes its own allocator or judge.
pub struct Callbacks<'a> {
    /// `None` leaves allocation to LLVM.
    pub allocator: Option<&'a (dyn Fn() -> Allocate<'a> + Sync)>,
    /// It is given what LLVM really holds, whoever allocated.
    pub judge: &'a (dyn Fn() -> Judge<'a> + Sync),
    /// It is not called for a module that ends as assembly, or whose object is not to be had.
    pub object: Option<Show<'a>>,
    /// How many functions may be judged at once.
    pub jobs: usize,
}

impl Invocation {
    /// Runs the compiler. Unless the outcome is `Accepted`, none of its machine code is left.
    pub fn run(&mut self, callbacks: &Callbacks) -> Result<Outcome, Error> {
        match callbacks.allocator {
            Some(_) => self.command.env("REGCERT_REPLACE", "1"),
            None => self.command.env_remove("REGCERT_REPLACE"),
        };
        let outcome = serve(self, &|module| converse(module, callbacks));
        if !matches!(outcome, Ok(Outcome::Accepted)) {
            self.remove_outputs()?;
            // After its own failure, the compiler might never have replaced the files.
            if !matches!(outcome, Ok(Outcome::Failed(_))) {
                self.outputs.iter().try_for_each(|output| self.remove_stale_output(output))?;
            }
        } else if let Some(show) = callbacks.object {
            // An object that was only a step on the way to a link is gone.
            for (module, path) in &self.assembled {
                std::fs::read(path).iter().for_each(|object| show(*module, object));
            }
        }
        outcome
    }
}

/// Starts a thread with as much stack as a main thread, since callbacks may run a solver on it.
fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope thread::Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> thread::ScopedJoinHandle<'scope, T> {
    let thread = thread::Builder::new().stack_size(8 << 20);
    thread.spawn_scoped(scope, work).expect("the system can start a thread")
}

/// A function whose second export is still to be converted.
pub(crate) struct Exports {
    pub source: Result<Source, ImportError>,
    pub after: Vec<u8>,
}

impl Exports {
    pub fn convert(self) -> Result<Result<Pair, Outside>, Error> {
        let pair = self.source.and_then(|mut source| {
            let allocation = source.after(&self.after)?;
            Ok(Pair { target: source.target, function: source.function, allocation })
        });
        match pair {
            Ok(pair) => Ok(Ok(pair)),
            Err(ImportError::Outside { cause, instructions, .. }) => {
                Ok(Err(Outside { cause, instructions }))
            }
            Err(ImportError::Protocol(cause)) => Err(Error::Protocol(cause)),
        }
    }
}

type Task = Box<dyn FnOnce() -> Result<Captured, Error> + Send>;

/// Hears one module out. The compiler may keep its output only if every function is accepted.
fn converse(mut module: Module, callbacks: &Callbacks) -> Result<Ending, Error> {
    let (verdicts, received) = mpsc::channel();
    let ended = thread::scope(|scope| {
        let mut workers = Workers::new(scope, callbacks.jobs, || {
            let (mut judge, verdicts) = ((callbacks.judge)(), verdicts.clone());
            move |task: Task| drop(verdicts.send(task().map(&mut judge)))
        });
        read_functions(&mut module, callbacks, |task| workers.give(task))
    })?;
    if !received.try_iter().try_fold(true, |all, accepted| accepted.map(|it| all & it))? {
        return Ok(Ending::Rejected);
    }
    if !ended {
        return Ok(Ending::Interrupted);
    }
    module.channel.reply(&[]);
    Ok(Ending::Accepted)
}

/// Gives a task for each function, and says whether the module came to its end.
fn read_functions(
    module: &mut Module,
    callbacks: &Callbacks,
    mut give: impl FnMut(Task),
) -> Result<bool, Error> {
    let runs = Passes::of_runs(&module.pipeline)?;
    let mut importer = Importer::default();
    let mut allocator = callbacks.allocator.map(|make| make());
    for position in 0.. {
        let (run, vectors_only, mut source) = match module.channel.receive()? {
            Some(Message::Before { run, vectors_only, export }) => {
                (run, vectors_only, importer.before(&export))
            }
            Some(Message::End { object }) => {
                if let Some(show) = callbacks.object.filter(|_| !object.is_empty()) {
                    show(module.number, &object);
                }
                return Ok(true);
            }
            Some(_) => return Err(out_of_order()),
            None => break,
        };
        let mut passes = runs.get(run).ok_or_else(out_of_order)?.clone();
        let (mut next, mut own_seconds) = (module.channel.receive()?, None);
        if let (Some(Message::Debug(debug)), Some(allocate)) = (&next, &mut allocator) {
            let (script, seconds) =
                replace(&module.source, &mut source, vectors_only, debug, allocate)?;
            module.channel.reply(&script);
            passes = Arc::new(Passes { covered: vec!["regcert".into()], between: Vec::new() });
            (next, own_seconds) = (module.channel.receive()?, Some(seconds));
        }
        let Some(next) = next else { break };
        let Message::After { name, seconds, export: after } = next else {
            return Err(out_of_order());
        };
        let (file, number) = (module.source.clone(), module.number);
        give(Box::new(move || {
            Ok(Captured {
                name,
                source: file,
                module: number,
                position,
                peer: passes.peer(),
                allocate_seconds: own_seconds.unwrap_or(seconds),
                passes,
                pair: Exports { source, after }.convert()?,
            })
        }));
    }
    Ok(false)
}

/// Allocates a function. Returns the script that applies the result, and the allocator's CPU time.
fn replace(
    file: &str,
    source: &mut Result<Source, ImportError>,
    vectors_only: bool,
    debug: &[u32],
    allocate: &mut Allocate,
) -> Result<(Vec<u32>, f64), Error> {
    let refuse = |function: &str, cause: &str| Error::Allocation {
        function: function.to_owned(),
        cause: cause.to_owned(),
    };
    let source = source.as_mut().map_err(|error| match error {
        ImportError::Outside { function, cause, .. } => refuse(function, cause),
        ImportError::Protocol(cause) => Error::Protocol(cause.clone()),
    })?;
    source.may_commute = true;
    let name = &source.function.name;
    if vectors_only {
        return Err(refuse(
            name,
            "only LLVM's allocators handle RISC-V vector registers: drop --allocator, or compile \
             without the V extension",
        ));
    }
    let start = ThreadTime::now();
    let allocation =
        allocate(file, &source.target, &source.function).map_err(|it| refuse(name, &it))?;
    let seconds = start.elapsed().as_secs_f64();
    let debug = apply::DebugInstruction::parse_all(debug)?;
    let script = apply::script(source, &allocation, &debug).map_err(|it| refuse(name, &it))?;
    Ok((script, seconds))
}
