//! What every command shares: options, parallel proofs, records, messages and exit statuses.
//!
//! A command makes a [`Session`] of its [`Options`], and a [`Ledger`]. [`Session::each`] hands each
//! function to a [`Worker`] on some thread, and the [`Outcome`]s come back in order for the ledger.

mod allocate;
mod exec;
pub mod files;
#[cfg(all(feature = "z3", target_env = "gnu"))]
mod heap;
pub mod input;
mod ledger;
mod llvm;
mod optimal;
mod options;
mod passes;
pub mod record;
mod session;
mod status;
mod supervisor;
pub(crate) mod timeout;
mod worker;

pub use allocate::{Allocated, PEERS, allocator_name, is_peer, is_runnable};
pub use ledger::Ledger;
pub use optimal::{OPTIMAL, Optimality};
pub use options::{AllocatorOptions, Options};
pub use record::Record;
pub use session::Session;
pub use status::{Error, Result, Status, exit_code, note};
pub use worker::{Outcome, Subject, Worker};
