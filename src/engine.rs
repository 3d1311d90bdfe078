//! An allocator and a validator, joined so that an unproved allocation is never returned by chance.

use regcert_allocators::{AllocError, Allocator, NAMES};
use regcert_spec::{Allocation, Function, Malformed, Target};
use regcert_validator::{Provers, Refutation, Validator, Verdict};

/// Every prover of this build.
#[cfg(feature = "z3")]
pub const DEFAULT_PROVERS: Provers = Provers::Both;
/// Every prover of this build.
#[cfg(not(feature = "z3"))]
pub const DEFAULT_PROVERS: Provers = Provers::Kernel;

/// The name of the best heuristic allocator.
pub fn default_allocator() -> &'static str {
    NAMES.last().copied().unwrap_or_default()
}

/// Why there is no proved allocation.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The function or the allocation has no meaning.
    #[error(transparent)]
    Malformed(#[from] Malformed),
    /// The allocator gave no allocation.
    #[error(transparent)]
    Allocator(#[from] AllocError),
    /// The allocation is wrong.
    #[error("{explanation}")]
    Refuted {
        /// The broken rule, or the path to the wrong read.
        refutation: Box<Refutation>,
        /// The same for people.
        explanation: String,
    },
    /// The allocation could be neither proved nor refuted, for this cause.
    #[error("the allocation could not be proved: {0}")]
    Undecided(String),
}

/// Allocates and proves one function after another. Make one per thread.
pub struct Engine {
    allocator: Box<dyn Allocator>,
    validator: Validator,
}

impl Default for Engine {
    fn default() -> Self {
        let allocator = regcert_allocators::by_name(default_allocator()).expect("it is listed");
        Self::new(allocator, Validator::new(DEFAULT_PROVERS, None))
    }
}

impl Engine {
    /// An engine with any allocator, which is not trusted, and a choice of provers.
    pub fn new(allocator: Box<dyn Allocator>, validator: Validator) -> Self {
        Self { allocator, validator }
    }

    /// Allocates `function`, and proves the result.
    pub fn allocate(&mut self, target: &Target, function: &Function) -> Result<Allocation, Error> {
        let allocation = self.allocate_unproved(target, function)?;
        self.validate(target, function, &allocation)?;
        Ok(allocation)
    }

    /// Allocates `function`, and does not prove the result.
    pub fn allocate_unproved(
        &mut self,
        target: &Target,
        function: &Function,
    ) -> Result<Allocation, Error> {
        function.check(target)?;
        Ok(self.allocator.allocate(target, function)?)
    }

    /// Proves `allocation`, whoever made it.
    pub fn validate(
        &mut self,
        target: &Target,
        function: &Function,
        allocation: &Allocation,
    ) -> Result<(), Error> {
        match self.validator.validate(target, function, allocation)?.verdict {
            Verdict::Proved => Ok(()),
            Verdict::Refuted(refutation) => {
                let explanation = refutation.render(target, function, allocation, false);
                Err(Error::Refuted { refutation, explanation })
            }
            Verdict::Undecided(cause) => Err(Error::Undecided(cause)),
        }
    }
}
