//! Stands in for `regalloc2` through `[patch.crates-io]`. It is the real crate, except that
//! [`run_with_ctx`], which is how Cranelift allocates, calls a hook if one is set.
//!
//! It depends on nothing of regcert, so that Cranelift is not rebuilt when regcert changes.

use std::sync::{Arc, PoisonError, RwLock};

pub use upstream::*;

/// One call of [`run_with_ctx`].
pub struct Request<'a> {
    /// The function to allocate.
    pub function: &'a dyn Function,
    /// Its registers.
    pub env: &'a MachineEnv,
    /// What the caller asked of regalloc2.
    pub options: &'a RegallocOptions,
    /// Where the caller expects the result, in `ctx.output`.
    pub ctx: &'a mut Ctx,
    /// Runs the real regalloc2 on the function.
    pub upstream: &'a dyn Fn(&RegallocOptions, &mut Ctx) -> Result<(), RegAllocError>,
}

/// Answers requests in place of regalloc2.
pub type Hook = Arc<dyn Fn(Request<'_>) -> Result<(), RegAllocError> + Send + Sync>;

static HOOK: RwLock<Option<Hook>> = RwLock::new(None);

/// Sets or removes the hook of this process, and returns the one before.
pub fn replace_hook(hook: Option<Hook>) -> Option<Hook> {
    let mut current = HOOK.write().unwrap_or_else(PoisonError::into_inner);
    std::mem::replace(&mut current, hook)
}

/// Calls the hook, or the real `run_with_ctx` if there is none.
pub fn run_with_ctx<'a, F: Function>(
    function: &F,
    env: &MachineEnv,
    options: &RegallocOptions,
    ctx: &'a mut Ctx,
) -> Result<&'a Output, RegAllocError> {
    let upstream = |options: &RegallocOptions, ctx: &mut Ctx| {
        upstream::run_with_ctx(function, env, options, ctx).map(drop)
    };
    let hook = HOOK.read().unwrap_or_else(PoisonError::into_inner).clone();
    match hook {
        Some(hook) => hook(Request { function, env, options, ctx, upstream: &upstream })?,
        None => upstream(options, ctx)?,
    }
    Ok(&ctx.output)
}
