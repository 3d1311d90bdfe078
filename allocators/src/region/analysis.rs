//! Facts about the code that passes share, computed when first asked for.

use super::Code;
use std::any::{Any, TypeId};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Facts about a whole function's code.
pub trait Analysis: Any + Send + Sync {
    /// Its name in reports.
    const NAME: &'static str;

    /// Finds the facts.
    fn compute(code: &Code) -> Self;

    /// Whether these facts, found earlier, are still safe to use, given `fresh` ones.
    fn still_holds(&self, fresh: &Self) -> bool;
}

/// Names an [`Analysis`] in a pass's declarations.
#[derive(Clone, Copy)]
pub struct AnalysisId {
    pub(super) name: &'static str,
    key: TypeId,
    still_holds: fn(&dyn Any, &Code) -> bool,
}

impl AnalysisId {
    /// The name of `A`.
    pub fn of<A: Analysis>() -> Self {
        let still_holds = |cached: &dyn Any, code: &Code| {
            cached.downcast_ref::<A>().is_some_and(|cached| cached.still_holds(&A::compute(code)))
        };
        Self { name: A::NAME, key: TypeId::of::<A>(), still_holds }
    }
}

impl PartialEq for AnalysisId {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

/// The analyses that are valid now.
#[derive(Default)]
pub(super) struct Cache {
    valid: Vec<(AnalysisId, Arc<dyn Any + Send + Sync>)>,
    /// Computations that the manager has not yet accounted for.
    pub computed: Vec<(&'static str, Duration)>,
}

impl Cache {
    pub fn get<A: Analysis>(&mut self, code: &Code) -> Arc<A> {
        let cached = self.valid.iter().find_map(|(_, facts)| facts.clone().downcast().ok());
        cached.unwrap_or_else(|| {
            let start = Instant::now();
            let facts = Arc::new(A::compute(code));
            self.computed.push((A::NAME, start.elapsed()));
            self.valid.push((AnalysisId::of::<A>(), facts.clone()));
            facts
        })
    }

    pub fn keep_only(&mut self, kept: &[AnalysisId]) {
        self.valid.retain(|(id, _)| kept.contains(id));
    }

    /// An analysis that is held to be valid and is not.
    pub fn find_stale(&self, code: &Code) -> Option<&'static str> {
        self.valid
            .iter()
            .find(|(id, facts)| !(id.still_holds)(&**facts, code))
            .map(|(id, _)| id.name)
    }
}
