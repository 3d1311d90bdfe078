//! The targets that a file may name without defining them.

use super::lower::Scope;
use crate::Target;
use std::sync::{Arc, OnceLock};

/// The names of the built-in targets.
pub const BUILTIN_TARGETS: [&str; 3] = ["x86-64", "aarch64", "riscv64"];

const SOURCES: [&str; 3] = [
    include_str!("../../targets/x86-64.ra"),
    include_str!("../../targets/aarch64.ra"),
    include_str!("../../targets/riscv64.ra"),
];

/// The built-in target of that name.
pub fn builtin_target(name: &str) -> Option<Arc<Target>> {
    scope(name).map(|scope| scope.target.clone())
}

pub(super) fn scope(name: &str) -> Option<&'static Arc<Scope>> {
    static SCOPES: [OnceLock<Arc<Scope>>; 3] = [const { OnceLock::new() }; 3];
    let index = BUILTIN_TARGETS.iter().position(|known| known.eq_ignore_ascii_case(name))?;
    Some(SCOPES[index].get_or_init(|| {
        let (lowering, _) = super::read(SOURCES[index]).expect("built-in targets are well-formed");
        lowering.current().expect("each file defines a target").clone()
    }))
}
