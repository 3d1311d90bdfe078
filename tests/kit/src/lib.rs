//! Seeded generators of targets and functions, and mutators, for the tests of every other crate.
//!
//! ```
//! use regcert_testkit::{Feature, Features, for_all};
//!
//! for_all(20, Features::ALL.without(Feature::Tuples), |case| {
//!     case.function.check(&case.target).map_err(|error| error.to_string())
//! });
//! ```

mod case;
mod dice;
mod families;
mod features;
mod function;
mod machine;
mod mutate;
mod probe;

pub use case::{Case, Size, for_all};
pub use families::Family;
pub use features::{Feature, Features};
pub use mutate::{Mutation, mutate_json};
pub use probe::Probe;
