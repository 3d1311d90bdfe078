//! `regcert-wasm`: regcert's commands on the functions that Wasmtime compiles.

mod benchmark;
mod input;
mod module;
mod run;
mod wasi;

use clap::{CommandFactory, FromArgMatches};
use input::Reader;
use module::Isa;
use regcert::commands::{EXIT_STATUSES, capture, compare, validate};
use regcert::run::{Result, Status};
use std::process::ExitCode;

/// Proves, replaces and compares the register allocation of Wasmtime
#[derive(clap::Parser)]
#[command(version, after_help = EXIT_STATUSES)]
struct Cli {
    /// The machine to compile for [default: this one]
    #[arg(long, global = true)]
    target: Option<Isa>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Prove the allocations that Wasmtime makes
    Validate(validate::Args),
    /// Set allocators side by side, against the optimum
    Compare(compare::Args),
    /// Save the functions and their allocations in regcert's text format
    Capture(capture::Args),
    /// Compile with one allocator, prove every function, and then run the module
    Run(run::Args),
    /// Save the functions as input for the benchmark
    Snapshot(benchmark::Args),
}

/// The shared commands, with help that speaks of modules.
fn parse() -> Cli {
    let describe = |command: clap::Command, allocators: &'static str| {
        command
            .mut_arg("inputs", |arg| {
                arg.value_name("MODULE").help(".wasm or .wat files, or folders of them")
            })
            .mut_arg("allocator", |arg| arg.help(allocators))
    };
    let command = Cli::command()
        .mut_subcommand("validate", |it| {
            describe(it, "Prove what these allocators make [default: ion]")
        })
        .mut_subcommand("compare", |it| describe(it, "The allocators to compare [default: ion, fastalloc, the best heuristic and optimal]"))
        .mut_subcommand("capture", |it| {
            describe(it, "Keep what these allocators make [default: ion,fastalloc]")
        });
    Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
}

fn dispatch(Cli { target, command }: Cli) -> Result<Status> {
    match command {
        Command::Validate(args) => {
            Reader { target, default: &["ion"], runs_ours: true }.install();
            validate::run(args)
        }
        Command::Compare(args) => {
            Reader { target, default: &["ion", "fastalloc"], runs_ours: false }.install();
            compare::run(args)
        }
        Command::Capture(args) => {
            Reader { target, default: &["ion", "fastalloc"], runs_ours: true }.install();
            capture::run(args)
        }
        Command::Run(args) => run::run(args, target),
        Command::Snapshot(args) => benchmark::run(args, target),
    }
}

fn main() -> ExitCode {
    regcert::run::exit_code(dispatch(parse()))
}
