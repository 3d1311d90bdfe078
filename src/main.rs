//! The `regcert` command.

use regcert::commands::Cli;
use std::process::ExitCode;

fn main() -> ExitCode {
    regcert::run::exit_code(Cli::parse_words(std::env::args_os().collect()).and_then(Cli::run))
}
