//! The differential test of regcert's allocators.
//!
//! Each seed gives a deterministic program with no undefined behaviour and high register pressure
//! (`generate`), in C or C++ (`print_c`) or in Rust (`print_rust`). Programs that share a language,
//! a target and compiler options form a batch, which is one translation unit. A batch is built
//! plainly and then under `regcert compile` with each allocator, and every build must be proved and
//! must print the plain build's checksums (`batch`). [`run_campaign`] does that for a range of seeds.

mod ast;
mod batch;
mod campaign;
mod generate;
mod print_c;
mod print_rust;
mod target;

pub use campaign::{Failure, Options, Report, run_campaign};
