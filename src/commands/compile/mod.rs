//! `regcert compile`

mod callbacks;
mod cargo;
mod compiler_cache;
mod results;
mod rustc_wrapper;

pub(super) use rustc_wrapper::{is_wrapper_call, read_wrapper_options};

use crate::audit::Generated;
use crate::certificate::{self, Certificate};
use crate::run::{
    AllocatorOptions, Error, Ledger, Options, Result, Session, Status, allocator_name, files,
    is_peer,
};
use callbacks::{allocator, judge};
use regcert_llvm::{Callbacks, Invocation, Peer};
use results::{Compilation, Run};
use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::{Mutex, mpsc};

#[derive(Debug, clap::Args)]
#[command(mut_arg("function", |arg| arg.hide(true)))]
pub struct Args {
    /// Allocate with this one [default: certify the compiler's own allocator]
    #[arg(long, short, value_name = "NAME", value_parser = allocator_name)]
    allocator: Option<String>,
    /// Print the summary even where standard error is not a terminal
    #[arg(long, conflicts_with = "quiet")]
    summary: bool,
    /// clang, clang++, llc, rustc or cargo, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMPILER")]
    command: Vec<OsString>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    allocators: AllocatorOptions,
    /// The whole command line after `compile`.
    #[arg(skip)]
    pub(super) words: Vec<OsString>,
    /// Whether regcert was called as Cargo's `RUSTC_WRAPPER`.
    #[arg(skip)]
    pub(super) is_rustc_wrapper: bool,
}

impl Args {
    fn get_peer(&self) -> Option<Peer> {
        self.allocator.as_deref().and_then(Peer::by_name)
    }

    /// The name of an allocator that is none of LLVM's.
    fn get_own_allocator(&self) -> Option<&str> {
        self.allocator.as_deref().filter(|_| self.get_peer().is_none())
    }
}

pub fn run(mut args: Args) -> Result<Status> {
    if !args.options.function.is_empty() {
        return Err(Error::input(
            "`compile` proves every function of an object, so it takes no --function; \
             `regcert validate` does",
        ));
    }
    if let Some(name) = args.get_own_allocator().filter(|name| is_peer(name)) {
        return Err(Error::input(format_args!("`{name}` is Cranelift's; regcert-wasm runs it")));
    }
    compiler_cache::check_no_compiler_cache(&args.options)?;
    // A configure script takes any message from the compiler as a failure.
    args.options.quiet |= !args.summary && !std::io::stderr().is_terminal();
    if args.is_rustc_wrapper {
        return rustc_wrapper::run_wrapper(args);
    }
    let (compiler, arguments) = (Path::new(&args.command[0]), &args.command[1..]);
    if compiler.ends_with("cargo") {
        let option_words = &args.words[..args.words.len().saturating_sub(args.command.len())];
        let session = Session::new(args.options, args.allocators);
        return cargo::run_cargo(&session, option_words, &args.command);
    }
    let invocation = Invocation::new(compiler, arguments, args.get_peer()).map_err(Error::input)?;
    check_files(&invocation, &args.options)?;
    Ok(compile(args, invocation)?.status)
}

/// Fails if an output of the compiler or of regcert is also an input, or another output.
fn check_files(invocation: &Invocation, options: &Options) -> Result<()> {
    let outputs = invocation.outputs().iter().chain(invocation.side_outputs());
    let accesses = options.list_file_accesses().add_inputs(invocation.inputs());
    accesses.add_outputs("the compiler's output", outputs).check_conflicts()
}

/// Runs the compiler, and proves its functions.
fn compile(args: Args, mut invocation: Invocation) -> Result<Compilation> {
    let session = Session::new(args.options.clone(), args.allocators.clone());
    let ledger = Ledger::new(&session)?;
    let (name, own) = (args.allocator.as_deref(), args.get_own_allocator());
    let (sender, events) = mpsc::channel();
    let make_allocator = || allocator(&session, own.unwrap_or_default(), sender.clone());
    let certifies = session.options.certificates.is_some();
    let generated = Mutex::new(Generated::default());
    let add_object = |module, object: &[u8]| {
        _ = generated.lock().map(|mut generated| generated.add_object(module, object));
    };
    let ended = invocation.run(&Callbacks {
        allocator: own.and(Some(&make_allocator)),
        judge: &|| judge(&session, own, sender.clone()),
        object: certifies.then_some(&add_object),
        jobs: session.jobs(),
    });
    let generated = generated.into_inner().unwrap_or_default();
    let run = Run { invocation: &invocation, command: &args.command, allocator: name, certifies };
    let compilation = run.report(ledger, generated, events.try_iter(), ended);
    if !compilation.as_ref().is_ok_and(|it| it.status == Status::Proved) {
        discard(&invocation, &session.options)?;
    }
    compilation
}

/// Removes the machine code, and certificates of earlier builds that would pass for this one's. A
/// file with its certificate's SHA-256 is certainly an earlier build's product, so it goes too.
fn discard(invocation: &Invocation, options: &Options) -> Result<()> {
    invocation.remove_outputs().map_err(Error::input)?;
    let Some(directory) = &options.certificates else { return Ok(()) };
    for output in invocation.outputs() {
        let stale = certificate::choose_path(directory, output);
        if stale.is_file() {
            if matches_certificate(output, &stale) {
                invocation.remove_stale_output(output).map_err(Error::input)?;
            }
            std::fs::remove_file(&stale).map_err(|error| Error::file(&stale, error))?;
        }
    }
    Ok(())
}

/// Whether the certificate at `certificate_path` has the SHA-256 of the file `output`.
fn matches_certificate(output: &Path, certificate_path: &Path) -> bool {
    let bytes = std::fs::read(certificate_path).unwrap_or_default();
    let object = Certificate::from_bytes(&bytes).ok().and_then(|it| it.origin.object);
    // Reading a pipe would block.
    let content = output.is_file().then(|| std::fs::read(output).ok()).flatten();
    object.zip(content).is_some_and(|(object, content)| object.sha256 == files::sha256(&content))
}

/// The status that passes a child's failure through, as a shell reports it.
fn convert_exit_status(exit_status: ExitStatus) -> Status {
    let code = exit_status.code().or(exit_status.signal().map(|signal| 128 + signal));
    Status::Compiler(code.unwrap_or(1) as u8)
}
