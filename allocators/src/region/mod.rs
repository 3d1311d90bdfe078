//! Single-entry single-exit regions, and a manager for passes that rewrite an allocation region by
//! region. `docs/regions.md` is the manual.
//!
//! ```
//! use regcert_allocators::region::{Context, Outcome, PassManager, RegionPass};
//! use regcert_spec::{Action, ListedStep, text};
//!
//! /// Removes the steps that only declare a register undefined.
//! struct Remember;
//!
//! impl RegionPass for Remember {
//!     fn name(&self) -> &'static str {
//!         "remember"
//!     }
//!
//!     fn run(&mut self, context: &mut Context) -> Outcome {
//!         let forgets = |step: &ListedStep| step.action == Action::Forget;
//!         for node in context.own_nodes() {
//!             if context.code.steps(node).iter().any(forgets) {
//!                 context.code.steps_mut(node).retain(|step| !forgets(step));
//!             }
//!         }
//!         Outcome::Done
//!     }
//! }
//!
//! let file = "regcert 1\ntarget riscv64\nfunction f {\nentry:\nret\n}
//!             allocation mine {\nentry:\n$a0 = forget\nret\n}";
//! let mut unit = text::parse(file)?.remove(0);
//! let allocation = &mut unit.allocations[0].allocation;
//! let mut manager = PassManager::default();
//! manager.add(Box::new(Remember));
//! manager.run(&unit.target, &unit.function, allocation, None)?;
//! assert_eq!(allocation.steps.len(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod analysis;
mod code;
mod flow;
mod manager;
mod pass;
#[cfg(test)]
mod tests;
mod tree;

pub use analysis::{Analysis, AnalysisId};
pub use code::{Code, Node};
pub use manager::{PassError, PassManager, Prove};
pub use pass::{Context, Outcome, RegionPass};
pub use tree::{Region, RegionId, RegionTree};
