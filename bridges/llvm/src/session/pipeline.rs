//! Which of LLVM's passes a proof covers.

use crate::{Error, Peer};
use std::sync::Arc;

/// The passes around one run of the allocator, by LLVM's names for them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Passes {
    /// Those between the two exports.
    pub covered: Vec<String>,
    /// Those between this run and the module's other runs. No proof covers them.
    pub between: Vec<String>,
}

impl Passes {
    /// Reads the plugin's list: a pass on each line, and each run in brackets.
    pub(super) fn of_runs(pipeline: &str) -> Result<Vec<Arc<Self>>, Error> {
        let (mut runs, mut between, mut pending) = (Vec::new(), Vec::new(), Vec::new());
        let mut open = false;
        for line in pipeline.lines() {
            match line {
                "(" => between.append(&mut pending),
                ")" => runs.push(std::mem::take(&mut pending)),
                "machineverifier" => continue,
                pass => {
                    pending.push(pass.to_owned());
                    continue;
                }
            }
            open = line == "(";
        }
        if open || runs.is_empty() {
            return Err(Error::Unseen(
                "the compiler's passes include no whole register allocation, so there is nothing \
                 to prove. Choose a target with registers, and drop any -start-* or -stop-* option"
                    .into(),
            ));
        }
        let passes = |covered| Arc::new(Self { covered, between: between.clone() });
        Ok(runs.into_iter().map(passes).collect())
    }

    /// The last of LLVM's allocators among the covered passes.
    pub(super) fn peer(&self) -> Option<Peer> {
        let named = |pass: &String| format!("llvm-{}", pass.trim_start_matches("regalloc"));
        self.covered.iter().rev().find_map(|pass| Peer::by_name(&named(pass)))
    }
}
