//! Allocates registers, and proves each allocation right with an independent validator.
//!
//! ```
//! let source = "regcert 1
//!     target riscv64
//!     function square {
//!     entry:
//!       %x = copy $a0
//!       %y = mul %x, %x
//!       ret %y($a0)
//!     }";
//! let unit = regcert::spec::text::parse(source)?.remove(0);
//! let allocation = regcert::allocate(&unit.target, &unit.function)?;
//! assert_eq!(allocation.frame_size, 0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The functions here each set up and do one job. An [`Engine`] keeps its memory for the next.

pub mod audit;
pub mod certificate;
pub mod commands;
mod engine;
pub mod reduce;
pub mod report;
pub mod run;

pub use engine::{DEFAULT_PROVERS, Engine, Error, default_allocator};
pub use regcert_allocators as allocators;
pub use regcert_spec as spec;
pub use regcert_validator as validator;

use spec::{Allocation, Function, Target};

/// Allocates `function` with the best heuristic allocator, and proves the result.
pub fn allocate(target: &Target, function: &Function) -> Result<Allocation, Error> {
    Engine::default().allocate(target, function)
}

/// Allocates `function` as [`allocate`] does, but does not prove the result.
pub fn allocate_unproved(target: &Target, function: &Function) -> Result<Allocation, Error> {
    Engine::default().allocate_unproved(target, function)
}

/// Proves an allocation that was made elsewhere.
pub fn validate(
    target: &Target,
    function: &Function,
    allocation: &Allocation,
) -> Result<(), Error> {
    Engine::default().validate(target, function, allocation)
}
