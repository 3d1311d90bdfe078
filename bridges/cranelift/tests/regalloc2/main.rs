//! The library, used as a client of regalloc2 would use it.

mod debug;
mod faults;
mod generated;
mod malformed;
mod program;

use regcert_cranelift::{Provers, Session, Settings};

/// A session for each prover alone.
fn provers() -> Vec<Session> {
    let built =
        if cfg!(feature = "z3") { &[Provers::Kernel, Provers::Z3][..] } else { &[Provers::Kernel] };
    built
        .iter()
        .map(|&provers| Session::new(&Settings { provers, ..Settings::default() }))
        .collect()
}

/// A session for each allocator, with the kernel.
fn allocators() -> Vec<(&'static str, Session)> {
    let session = |name: &str| {
        let settings =
            Settings { allocator: name.to_owned(), provers: Provers::Kernel, time_limit: None };
        Session::new(&settings)
    };
    regcert_cranelift::ALLOCATORS.iter().map(|&name| (name, session(name))).collect()
}
