//! What a register allocation means. `README.md` in this crate is the definition in prose.
#![forbid(unsafe_code)]

mod allocation;
mod cost;
pub mod dataflow;
pub mod equation;
pub mod frequency;
mod function;
mod index;
pub mod interpreter;
pub mod json;
pub mod legality;
pub mod limits;
mod listing;
pub mod model;
pub mod nan_boxing;
mod op;
mod target;
pub mod text;
mod unit;
mod wellformed;

pub use allocation::*;
pub use cost::{Cost, Weights};
pub use equation::{Binding, Variant, VariantId};
pub use function::*;
pub use index::Span;
pub use listing::{ListedBlock, ListedStep, Listing};
pub use op::*;
pub use target::*;
pub use unit::{NamedAllocation, Unit};
pub use wellformed::Malformed;
