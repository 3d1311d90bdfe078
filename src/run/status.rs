//! How a command ends.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

/// How a command that ran to its end went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// Everything was proved: exit status 0.
    Proved,
    /// Nothing was refuted, but something was undecided: 3.
    Undecided,
    /// Something was refuted, or another check failed: 1.
    Refuted,
    /// A compiler failed with this exit status, which passes through.
    Compiler(u8),
}

/// Why a command stopped early.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Bad usage or input, or a file that could not be read or written: exit status 2.
    #[error("{0}")]
    Input(String),
    /// Nobody reads standard output any more. The exit is quiet, with the status of `SIGPIPE`.
    #[error("standard output is closed")]
    ClosedPipe,
}

/// What can stop a command.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Bad usage or input.
    pub fn input(message: impl Display) -> Self {
        Self::Input(message.to_string())
    }

    /// A failed write to `path`, which may be a pipe.
    pub fn writing(path: &Path, error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::file(path, error),
        }
    }

    /// A problem with the file `path`.
    pub fn file(path: &Path, cause: impl Display) -> Self {
        Self::Input(format!("{}: {cause}", path.display()))
    }
}

/// Prints the error, if there is one, and gives the exit status.
pub fn exit_code(result: Result<Status>) -> ExitCode {
    ExitCode::from(match result {
        Ok(Status::Proved) => 0,
        Ok(Status::Refuted) => 1,
        Ok(Status::Undecided) => 3,
        Ok(Status::Compiler(code)) => code,
        Err(Error::Input(message)) => {
            note(format_args!("regcert: error: {message}"));
            2
        }
        Err(Error::ClosedPipe) => 128 + 13,
    })
}

/// Prints a message on standard error, in one write so that parallel builds do not garble it.
pub fn note(message: impl Display) {
    // A closed standard error must not change a verdict.
    _ = std::io::stderr().write_all(format!("{message}\n").as_bytes());
}
