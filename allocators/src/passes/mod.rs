//! Region passes that improve the spill code of any allocator. They follow locations, not values,
//! so they need to know nothing of how the allocation was made.

mod available;
mod dead;
mod hoist;
mod liveness;
mod redundant;
mod storage;
#[cfg(test)]
mod tests;

pub use available::Available;
pub use liveness::Liveness;

use crate::region::{PassManager, RegionPass};
use regcert_spec::Weights;

type Constructor = fn(&Weights) -> Box<dyn RegionPass>;

const PASSES: [(&str, Constructor); 3] = [
    (redundant::NAME, |_| Box::new(redundant::Redundant::default())),
    (dead::NAME, |_| Box::new(dead::Dead::default())),
    (hoist::NAME, |weights| Box::new(hoist::Hoist::new(*weights))),
];

/// The pipeline that the name `all` stands for.
const ALL: [&str; 5] = [redundant::NAME, dead::NAME, hoist::NAME, redundant::NAME, dead::NAME];

/// A name that is no pass.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no pass `{0}`; choose from {names} or all", names = PASSES.map(|pass| pass.0).join(", "))]
pub struct UnknownPass(pub String);

/// A manager for the passes called `names`, in order.
pub fn pipeline(names: &[impl AsRef<str>], weights: &Weights) -> Result<PassManager, UnknownPass> {
    let mut manager = PassManager::default();
    for name in names.iter().map(AsRef::as_ref) {
        for &name in if name == "all" { &ALL[..] } else { std::slice::from_ref(&name) } {
            let found = PASSES.iter().find(|pass| pass.0 == name);
            manager.add(found.ok_or_else(|| UnknownPass(name.to_owned()))?.1(weights));
        }
    }
    Ok(manager)
}
