//! Runs LLVM with a plugin that exports each function before and after register allocation, and
//! that can apply an allocation made elsewhere.
//!
//! [`Invocation`] runs a compiler, and [`read_module`] and [`read_mir`] read LLVM's files. This
//! crate neither allocates nor proves: its callers do, through [`Callbacks`].

mod apply;
mod error;
mod file_kind;
mod lower;
mod read;
mod retracted;
mod session;
mod target;
mod toolchain;
mod transcript;
mod upper_bits;
mod wire;

pub use error::Error;
pub use lower::{Before, ImportError, Importer, Origin, Source};
pub use read::{read_mir, read_module};
pub use retracted::list_false_facts;
pub use session::{Allocate, Callbacks, Captured, Judge, Outcome, Outside, Pair, Passes, Show};
pub use toolchain::{Invocation, Peer, RustcOptions, RustcSetup};
pub use transcript::read_transcript;
