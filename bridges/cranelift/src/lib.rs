//! Proves regalloc2's allocations, and allocates in its place, on regalloc2's own types.
//!
//! [`validate`] and [`run`] use the default [`Settings`] and keep their memory for each thread.
//! A [`Session`] does the same with other settings. `docs/cranelift.md` is the guide.
#![forbid(unsafe_code)]

mod convert;
mod debug;
mod session;
mod snapshot;

pub use convert::Converter;
pub use regcert_allocators::NAMES as ALLOCATORS;
pub use regcert_validator::Provers;
pub use session::{Error, Session, Settings};
pub use snapshot::snapshot;

use regalloc2::{Function, MachineEnv, Output};
use std::cell::Cell;

thread_local! {
    static SESSION: Cell<Option<Box<Session>>> = const { Cell::new(None) };
}

fn with_session<T>(job: impl FnOnce(&mut Session) -> Result<T, Error>) -> Result<T, Error> {
    let mut session =
        SESSION.take().unwrap_or_else(|| Box::new(Session::new(&Settings::default())));
    let result = job(&mut session);
    SESSION.set(Some(session));
    result
}

/// Succeeds only if `output` is proved right for `function` and `env`.
pub fn validate<F>(function: &F, env: &MachineEnv, output: &Output) -> Result<(), Error>
where
    F: Function + ?Sized,
{
    with_session(|session| session.validate(function, env, output))
}

/// Like `regalloc2::run`, with our best allocator. What it returns is proved.
pub fn run<F: Function + ?Sized>(function: &F, env: &MachineEnv) -> Result<Output, Error> {
    let mut output = Output::default();
    with_session(|session| session.run(function, env, &mut output))?;
    Ok(output)
}
