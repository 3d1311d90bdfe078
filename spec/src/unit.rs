//! What a file holds for each function.

use crate::{Allocation, Function, Target};
use std::sync::Arc;

/// A function, its target, and any number of allocations of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    /// The target, which other functions may share.
    pub target: Arc<Target>,
    /// The source function.
    pub function: Function,
    /// Its allocations, right or wrong.
    pub allocations: Vec<NamedAllocation>,
}

/// An allocation and who made it.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedAllocation {
    /// The allocator's name, such as `llvm-greedy`.
    pub allocator: String,
    /// The CPU time that the allocator took, if known.
    pub seconds: Option<f64>,
    /// What it made.
    pub allocation: Allocation,
}
