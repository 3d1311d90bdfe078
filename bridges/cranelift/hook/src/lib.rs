//! Makes an unmodified Cranelift or Wasmtime prove each allocation, or use regcert's allocators.
//! It needs the `[patch]` that `docs/cranelift.md` shows.
//!
//! Cranelift has no way to report an allocator's error but a panic, so an allocation that is not
//! proved panics in the compiling thread, with the reason, before any code is emitted for it.
#![forbid(unsafe_code)]

use regalloc2::Request;
use regcert_cranelift::{Error, Session};
pub use regcert_cranelift::{Provers, Settings};
use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Counts what the installed hook has proved. Dropping it leaves the hook in place.
#[must_use = "call `assert_ran` after compiling: another version of regalloc2 bypasses the hook"]
pub struct Hook {
    proved: Arc<AtomicUsize>,
}

impl Hook {
    /// The number of allocations proved so far.
    pub fn proved(&self) -> usize {
        self.proved.load(Ordering::Relaxed)
    }

    /// Panics unless an allocation has been proved.
    #[track_caller]
    pub fn assert_ran(&self) {
        assert!(
            self.proved() > 0,
            "regcert has proved no allocation: nothing was compiled, or Cranelift uses a version \
             of regalloc2 that the patch does not replace (see `cargo tree -i regalloc2`)"
        );
    }
}

/// From now on, in every thread, regalloc2 allocates and regcert proves the result.
pub fn prove(settings: Settings) -> Hook {
    install(settings, |session, request| {
        (request.upstream)(request.options, request.ctx)?;
        Ok(session.validate(request.function, request.env, &request.ctx.output))
    })
}

/// From now on, in every thread, regcert allocates in regalloc2's place and proves the result.
pub fn replace(settings: Settings) -> Hook {
    install(settings, |session, request| {
        Ok(session.run(request.function, request.env, &mut request.ctx.output))
    })
}

/// regalloc2's own errors go back to its caller; ours have no way there.
type Answer = Result<Result<(), Error>, regalloc2::RegAllocError>;

thread_local! {
    static SESSION: RefCell<Option<(Settings, Session)>> = const { RefCell::new(None) };
}

fn install(settings: Settings, answer: fn(&mut Session, Request) -> Answer) -> Hook {
    let proved = Arc::new(AtomicUsize::new(0));
    let count = proved.clone();
    regalloc2::replace_hook(Some(Arc::new(move |request| {
        let kept = SESSION.take().filter(|(made_for, _)| *made_for == settings);
        let (made_for, mut session) =
            kept.unwrap_or_else(|| (settings.clone(), Session::new(&settings)));
        if let Err(error) = answer(&mut session, request)? {
            panic!("regcert: {error}");
        }
        SESSION.set(Some((made_for, session)));
        count.fetch_add(1, Ordering::Relaxed);
        Ok(())
    })));
    Hook { proved }
}
