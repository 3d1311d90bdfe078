//! Why a compiler could not be run under regcert.

use std::fmt::Display;
use std::io;

/// A failure of the run as a whole. What becomes of each function is reported apart.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The compiler or its LLVM is missing, or is not one that regcert works with.
    #[error("{0}")]
    Toolchain(String),
    /// The command would make, or has made, machine code that the plugin does not see.
    #[error("{0}")]
    Unseen(String),
    /// A file that LLVM was to read is bad.
    #[error("{0}")]
    Input(String),
    /// A function could not be allocated, or its allocation could not be applied.
    #[error("cannot allocate `{function}`: {cause}")]
    Allocation {
        /// Its name.
        function: String,
        /// What went wrong.
        cause: String,
    },
    /// The plugin sent something that it should not.
    #[error("bad message from the compiler plugin: {0}")]
    Protocol(String),
    /// A file, process or socket failed.
    #[error("{context}: {error}")]
    Io {
        /// What was being used.
        context: String,
        /// How it failed.
        error: io::Error,
    },
}

impl Error {
    pub(crate) fn io(context: impl Display, error: io::Error) -> Self {
        Self::Io { context: context.to_string(), error }
    }
}
