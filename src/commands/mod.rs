//! The command line: one module per command.

mod allocate;
mod audit;
pub mod capture;
pub mod compare;
mod compile;
mod manual;
mod recheck;
mod reduce;
mod report;
pub mod validate;

use crate::run::{Result, Status};
use clap::{Parser, Subcommand};
use std::ffi::OsString;

/// The last line of `--help`.
pub const EXIT_STATUSES: &str = "Exit status: 0 all proved, 1 something refuted, 2 bad usage or input, \
                             3 something undecided.";

/// Allocates registers, proves each allocation right, and measures it against the optimum
#[derive(Debug, clap::Parser)]
#[command(name = "regcert", version, after_help = EXIT_STATUSES)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Run clang, llc, rustc or cargo, and prove every function
    Compile(compile::Args),
    /// Allocate, prove and print
    Allocate(allocate::Args),
    /// Prove allocations that were made elsewhere
    Validate(validate::Args),
    /// Set allocators side by side, against the optimum
    Compare(compare::Args),
    /// Replay certificates with the kernel alone
    Recheck(recheck::Args),
    /// Say which functions of a linked image are proved
    Audit(audit::Args),
    /// Save a compiler's functions in the text format
    Capture(capture::Args),
    /// Make tables, plots, a page or CI reports from saved records
    Report(report::Args),
    /// Shrink a failing function to a few instructions with the same fault
    Reduce(reduce::Args),
    /// Print a script that completes regcert's commands in a shell
    Completions(manual::CompletionsArgs),
    /// Print the man page
    Man(manual::ManArgs),
}

impl Cli {
    /// Parses `words`, which start with the program's name, and exits on a usage error. The command
    /// line that Cargo gives its `RUSTC_WRAPPER` is one for `compile`, with `REGCERT_OPTIONS`.
    pub fn parse_words(mut words: Vec<OsString>) -> Result<Self> {
        let first = words.get(1).and_then(|word| word.to_str()).unwrap_or_default();
        let is_command = first == "help" || Command::has_subcommand(first);
        let is_wrapper =
            !is_command && compile::is_wrapper_call(words.get(1..).unwrap_or_default());
        if is_wrapper {
            let options = compile::read_wrapper_options()?;
            words.splice(1..1, ["compile".into()].into_iter().chain(options));
        }
        let mut cli = Self::parse_from(&words);
        if let Command::Compile(args) = &mut cli.command {
            (args.words, args.is_rustc_wrapper) = (words.split_off(2), is_wrapper);
        }
        Ok(cli)
    }

    /// Runs the command.
    pub fn run(self) -> Result<Status> {
        match self.command {
            Command::Compile(args) => compile::run(args),
            Command::Allocate(args) => allocate::run(args),
            Command::Validate(args) => validate::run(args),
            Command::Compare(args) => compare::run(args),
            Command::Recheck(args) => recheck::run(args),
            Command::Audit(args) => audit::run(args),
            Command::Capture(args) => capture::run(args),
            Command::Report(args) => report::run(args),
            Command::Completions(args) => manual::completions(args),
            Command::Man(args) => manual::man(args),
            Command::Reduce(args) => reduce::run(args),
        }
    }
}
