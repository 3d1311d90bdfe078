//! `regcert compile` and `regcert audit`, with real compilers.

mod allocators;
mod assumptions;
mod audit;
mod cargo;
mod differential;
mod firmware;
mod jumps;
mod links;
mod outputs;
mod partial_writes;
mod rustc;
mod support;
mod toolchain;
mod wrapper;
