//! Register allocators and the analyses that they share.
//!
//! Nothing here is trusted: the validator proves each result against the original function.

pub mod analysis;
pub mod basic;
mod emit;
mod error;
pub mod flow;
pub mod intervals;
pub mod linear_scan;
pub mod machine;
pub mod passes;
mod pipeline;
mod plan;
pub mod region;
pub mod simple;
pub mod ssa_scan;
mod statistics;

pub use emit::Style;
pub use error::AllocError;
pub use pipeline::{Context, Pipeline, Planner};
pub use plan::{Plan, Stay};
pub use statistics::{Counter, Statistics};

use regcert_spec::{Allocation, Function, Target, Weights};

/// A register allocator. It keeps its memory between functions, so make one per thread.
pub trait Allocator: Send {
    /// Allocates `function`, which has passed [`Function::check`], and overwrites `allocation`.
    fn allocate_into(
        &mut self,
        target: &Target,
        function: &Function,
        allocation: &mut Allocation,
    ) -> Result<(), AllocError>;

    /// Allocates `function`, which has passed [`Function::check`].
    fn allocate(&mut self, target: &Target, function: &Function) -> Result<Allocation, AllocError> {
        let mut allocation = Allocation::default();
        self.allocate_into(target, function, &mut allocation)?;
        Ok(allocation)
    }

    /// What the last call did, if the allocator keeps count.
    fn statistics(&self) -> Option<&Statistics> {
        None
    }
}

/// Settings that all allocators understand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options {
    /// Whether to prefer registers that make copies vanish.
    pub hints: bool,
    /// Whether to check the allocator's data structures after each decision, which is slow.
    pub verify_each: bool,
    /// Whether to record the time of each phase in [`Statistics::phases`].
    pub time_passes: bool,
    /// Whether to list the registers that are live into each block, which LLVM needs.
    pub live_ins: bool,
    /// The prices that decisions are based on.
    pub weights: Weights,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            hints: true,
            verify_each: false,
            time_passes: false,
            live_ins: true,
            weights: Weights::default(),
        }
    }
}

type Constructor = fn(Options) -> Box<dyn Allocator>;

fn planned<P: Planner + Default + 'static>(options: Options) -> Box<dyn Allocator> {
    Box::new(Pipeline::new(P::default(), options))
}

/// Every allocator of this crate, from the simplest to the best.
const ALLOCATORS: &[(&str, Constructor)] = &[
    ("simple", planned::<simple::Simple>),
    ("basic", planned::<basic::Basic>),
    ("linear-scan", planned::<linear_scan::LinearScan>),
    ("ssa-scan", planned::<ssa_scan::SsaScan>),
    ("flow", |options| Box::new(Pipeline::new(flow::Flow::default(), options).dividing_switches())),
];

/// The names that [`by_name`] knows, from the simplest allocator to the best.
pub const NAMES: &[&str] = &{
    let mut names = [""; ALLOCATORS.len()];
    let mut index = 0;
    while index < names.len() {
        names[index] = ALLOCATORS[index].0;
        index += 1;
    }
    names
};

/// The allocator called `name`, with default options.
pub fn by_name(name: &str) -> Option<Box<dyn Allocator>> {
    with_options(name, Options::default())
}

/// The allocator called `name`.
pub fn with_options(name: &str, options: Options) -> Option<Box<dyn Allocator>> {
    ALLOCATORS.iter().find(|(known, _)| *known == name).map(|(_, construct)| construct(options))
}
