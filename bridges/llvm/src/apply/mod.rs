//! Turns an allocation into a script for the plugin. Nothing here is trusted: LLVM's function is
//! exported again afterwards, and that is what gets proved.

mod align;
mod debug;
mod frame;
mod liveness;
mod script;
mod side_exits;
mod values;

pub(crate) use debug::DebugInstruction;

use crate::Source;
use liveness::Code;
use regcert_spec::{Allocation, legality};

/// The words that make the plugin rebuild `source` as `allocation` says.
pub(crate) fn script(
    source: &Source,
    allocation: &Allocation,
    debug: &[DebugInstruction],
) -> Result<Vec<u32>, String> {
    let Source { target, function, .. } = source;
    // LLVM may crash on an illegal instruction before the proof can refute it.
    allocation.check(target, function).map_err(|fault| format!("malformed allocation: {fault}"))?;
    legality::check(target, function, allocation)
        .map_err(|violation| format!("illegal allocation: {violation}"))?;
    let mut counterparts = align::counterparts(function, allocation);
    let mut code = Code::new(source, allocation, &counterparts);
    let protected = side_exits::protect_live_ins(source, &code)?;
    if let Some(allocation) = &protected {
        counterparts = align::counterparts(function, allocation);
        code = Code::new(source, allocation, &counterparts);
    }
    let shown = debug::place(source, code.allocation, &counterparts, debug);
    script::write(source, code, &counterparts, &shown)
}
