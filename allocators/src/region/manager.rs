//! Runs region passes, after LLVM's `RGPassManager`.
//!
//! Passes are grouped into *stages*. A stage runs all its passes on one region before the next
//! region. A pass starts a new stage if sharing one would drop an analysis that is needed there,
//! which would then be computed again for every region.

use super::analysis::Cache;
use super::{AnalysisId, Code, Context, Node, Outcome, RegionId, RegionPass, RegionTree};
use regcert_spec::{Allocation, Function, Target};
use std::fmt;
use std::time::{Duration, Instant};

/// How often a stage may be run again on one region.
const MOST_REDOS: usize = 1000;

/// Proves an allocation, or says why it could not.
pub type Prove<'a> = dyn FnMut(&Allocation) -> Result<(), String> + 'a;

/// A pass broke the code or its own promises.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("after pass `{pass}` on region [{region}]: {message}")]
pub struct PassError {
    /// The pass.
    pub pass: &'static str,
    /// The name of the region.
    pub region: String,
    /// What is wrong.
    pub message: String,
}

struct Scheduled {
    pass: Box<dyn RegionPass>,
    needs: Vec<AnalysisId>,
    keeps: Vec<AnalysisId>,
}

impl Scheduled {
    fn spares(&self, other: &Self) -> bool {
        other.needs.iter().all(|needed| self.keeps.contains(needed))
    }
}

/// A pipeline of region passes. It displays as its structure.
#[derive(Default)]
pub struct PassManager {
    stages: Vec<Vec<Scheduled>>,
    times: Vec<(&'static str, Duration)>,
}

impl PassManager {
    /// Appends a pass.
    pub fn add(&mut self, pass: Box<dyn RegionPass>) {
        let new = Scheduled { needs: pass.needs(), keeps: pass.keeps(), pass };
        match self.stages.last_mut() {
            Some(stage) if stage.iter().all(|old| old.spares(&new) && new.spares(old)) => {
                stage.push(new)
            }
            _ => self.stages.push(vec![new]),
        }
    }

    /// The time that each pass and analysis took in the last run.
    pub fn times(&self) -> &[(&'static str, Duration)] {
        &self.times
    }

    /// Rewrites a legal `allocation`, or leaves it alone on an error.
    ///
    /// The region is verified after each pass. With `prove`, each change is also followed by a
    /// check of the analyses that the pass claims to keep, and by a proof of the whole function.
    pub fn run(
        &mut self,
        target: &Target,
        function: &Function,
        allocation: &mut Allocation,
        prove: Option<&mut Prove>,
    ) -> Result<(), PassError> {
        self.times.clear();
        if self.stages.is_empty() {
            return Ok(());
        }
        let mut run = Run {
            code: Code::new(target, function, allocation),
            tree: RegionTree::new(function),
            cache: Cache::default(),
            times: &mut self.times,
            prove,
        };
        self.stages.iter_mut().try_for_each(|stage| run.stage(stage))?;
        *allocation = run.code.allocation();
        Ok(())
    }
}

impl fmt::Display for PassManager {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |ids: &[AnalysisId]| match ids {
            [] => "nothing".to_owned(),
            _ => ids.iter().map(|id| id.name).collect::<Vec<_>>().join(", "),
        };
        for stage in &self.stages {
            writeln!(formatter, "for each region, innermost first")?;
            for Scheduled { pass, needs, keeps } in stage {
                writeln!(
                    formatter,
                    "  {}: needs {}; keeps {}",
                    pass.name(),
                    list(needs),
                    list(keeps)
                )?;
            }
        }
        Ok(())
    }
}

/// The state of one run on one function.
struct Run<'a, 'p, 'q> {
    code: Code<'a>,
    tree: RegionTree,
    cache: Cache,
    times: &'a mut Vec<(&'static str, Duration)>,
    prove: Option<&'p mut Prove<'q>>,
}

impl Run<'_, '_, '_> {
    fn stage(&mut self, stage: &mut [Scheduled]) -> Result<(), PassError> {
        let regions: Vec<RegionId> = self.tree.innermost_first().collect();
        let result = regions
            .iter()
            .try_for_each(|&region| {
                let mut passes = stage.iter_mut();
                passes.try_for_each(|pass| self.call(pass, region, |pass, at| pass.initialize(at)))
            })
            .and_then(|()| regions.iter().try_for_each(|&region| self.region(stage, region)));
        // Even after an error, so that the passes are fit for the next function.
        stage.iter_mut().for_each(|scheduled| scheduled.pass.finalize());
        result
    }

    fn region(&mut self, stage: &mut [Scheduled], region: RegionId) -> Result<(), PassError> {
        let mut asked_by = "";
        for _ in 0..=MOST_REDOS {
            let mut redo = false;
            for scheduled in stage.iter_mut() {
                match self.call(scheduled, region, |pass, context| pass.run(context))? {
                    Outcome::Done => {}
                    Outcome::Redo => (redo, asked_by) = (true, scheduled.pass.name()),
                    Outcome::Delete => {
                        self.tree.delete(region);
                        return Ok(());
                    }
                }
            }
            if !redo {
                return Ok(());
            }
        }
        Err(self.error(asked_by, region, format!("it still asks for a redo after {MOST_REDOS}")))
    }

    /// Calls one method of a pass, times it, and verifies what it did.
    fn call<T>(
        &mut self,
        scheduled: &mut Scheduled,
        region: RegionId,
        method: impl FnOnce(&mut dyn RegionPass, &mut Context) -> T,
    ) -> Result<T, PassError> {
        let (name, start) = (scheduled.pass.name(), Instant::now());
        let (code, tree, cache) = (&mut self.code, &self.tree, &mut self.cache);
        let mut context = Context { code, tree, region, cache, needs: &scheduled.needs };
        let result = method(&mut *scheduled.pass, &mut context);
        let mut own_time = start.elapsed();
        for (analysis, time) in std::mem::take(&mut self.cache.computed) {
            own_time = own_time.saturating_sub(time);
            self.charge(analysis, time);
        }
        self.charge(name, own_time);
        if !self.code.touched.is_empty() {
            self.cache.keep_only(&scheduled.keeps);
            self.verify(region).map_err(|message| self.error(name, region, message))?;
        }
        Ok(result)
    }

    fn charge(&mut self, name: &'static str, time: Duration) {
        match self.times.iter_mut().find(|(known, _)| *known == name) {
            Some((_, total)) => *total += time,
            None => self.times.push((name, time)),
        }
    }

    fn verify(&mut self, region: RegionId) -> Result<(), String> {
        let mut touched = std::mem::take(&mut self.code.touched);
        touched.sort_unstable();
        touched.dedup();
        let (function, tree) = (self.code.function, &self.tree);
        for node in touched {
            let (owner, bounds) = match node {
                Node::Block(block) => (tree.of_block(block), false),
                Node::Edge(edge) => (
                    tree.of_edge(edge),
                    [tree[region].entry, tree[region].exit].contains(&Some(edge)),
                ),
            };
            let place = || match node {
                Node::Block(block) => format!("block `{}`", function.block_name(block)),
                Node::Edge(edge) => {
                    format!("an edge to `{}`", function.block_name(function.edges[edge].to))
                }
            };
            if !(bounds || tree.encloses(region, owner)) {
                return Err(format!("it changed {}, outside the region", place()));
            }
            if !self.code.keeps_effects(node) {
                return Err(format!(
                    "{} has other effects than the source, or misplaced code",
                    place()
                ));
            }
        }
        let Some(prove) = &mut self.prove else { return Ok(()) };
        match self.cache.find_stale(&self.code) {
            Some(analysis) => Err(format!("it claims to keep `{analysis}`, and does not")),
            None => prove(&self.code.allocation()),
        }
    }

    fn error(&self, pass: &'static str, region: RegionId, message: String) -> PassError {
        PassError { pass, region: self.tree.name(self.code.function, region), message }
    }
}
