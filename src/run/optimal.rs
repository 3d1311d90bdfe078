//! Runs the optimal allocator, and enters what it knows of the optimum in a record.

use super::options::Objective;
use super::{Record, Session, Subject};
use regcert_allocators::AllocError;
use regcert_spec::Allocation;
use std::time::Duration;

/// The name of the optimal allocator.
pub const OPTIMAL: &str = "optimal";
/// The heuristic whose allocation it starts from.
pub(super) const INITIAL_ALLOCATOR: &str = "flow";

/// How an allocation stands to the lower bound on its function's spill cost.
#[derive(Clone, Debug)]
pub struct Optimality {
    objective: Objective,
    bound: f64,
    is_exact: bool,
    needs_solver: bool,
    /// Whether a limit kept the integer program from being built.
    is_model_skipped: bool,
    /// By the objective.
    cost: f64,
    is_best_placed: bool,
    /// Why that is above the bound, if it is.
    shortfall: Option<String>,
}

impl Optimality {
    /// Adds the bound to the record of the allocation. Only a proved allocation is optimal.
    pub fn enter(&self, record: &mut Record) {
        let cost = match self.objective {
            Objective::SpillCost => record.spill_cost,
            Objective::TotalCost => record.total_cost,
        };
        // The proof is of what a compiler or a pass made of the allocation, which may cost more.
        let is_as_made = cost.is_some_and(|cost| cost <= self.cost * (1.0 + 1e-9));
        let is_optimal = is_as_made && self.shortfall.is_none();
        record.lower_bound = Some(self.bound);
        let flags = [
            ("optimal", is_optimal),
            ("best_placed", is_as_made && self.is_best_placed),
            ("exact_bound", self.is_exact),
            ("needs_solver", self.needs_solver),
        ];
        record.extra.extend(flags.map(|(field, flag)| (field.into(), flag.into())));
        record.extra.extend(self.is_model_skipped.then(|| ("model_skipped".into(), true.into())));
        if self.objective == Objective::TotalCost {
            record.extra.insert("objective".into(), "total_cost".into());
        }
        if let Some(cost) = cost.filter(|_| !is_optimal) {
            let cause = self.shortfall.as_deref().unwrap_or("later steps added to the cost");
            record.extra.extend([
                ("gap".into(), (cost - self.bound).into()),
                ("shortfall".into(), cause.into()),
            ]);
        }
    }
}

#[cfg(feature = "ilp")]
impl Session {
    /// The options of `optimal`, which always has a time limit.
    pub(crate) fn get_ilp_options(&self) -> regcert_ilp::Options {
        regcert_ilp::Options {
            objective: match self.allocators.objective {
                Objective::SpillCost => regcert_ilp::Objective::SpillCost,
                Objective::TotalCost => regcert_ilp::Objective::TotalCost,
            },
            weights: self.options.weights.unwrap_or_default(),
            time_limit: self.options.time_limit.or(Some(regcert_ilp::DEFAULT_TIME_LIMIT)),
        }
    }
}

/// Improves the allocation `initial`, which [`INITIAL_ALLOCATOR`] has made in the time `elapsed`.
#[cfg(feature = "ilp")]
pub(super) fn solve(
    subject: Subject,
    session: &Session,
    initial: Allocation,
    elapsed: Duration,
) -> Result<(Allocation, Optimality), AllocError> {
    let (objective, options) = (session.allocators.objective, session.get_ilp_options());
    let regcert_ilp::Solution { allocation, bound, is_best_placed, shortfall, .. } =
        regcert_ilp::Optimal::new(options).solve_from(
            subject.target,
            subject.function,
            initial,
            elapsed,
        )?;
    let cost =
        regcert_spec::Cost::of(subject.target, subject.function, &allocation, &options.weights);
    let optimality = Optimality {
        objective,
        bound: bound.value,
        is_exact: bound.is_exact,
        needs_solver: bound.columns > 0 || bound.limit_exceeded.is_some(),
        is_model_skipped: bound.limit_exceeded.is_some(),
        cost: options.objective.of(&cost),
        is_best_placed,
        shortfall,
    };
    Ok((allocation, optimality))
}

#[cfg(not(feature = "ilp"))]
pub(super) fn solve(
    _: Subject,
    _: &Session,
    _: Allocation,
    _: Duration,
) -> Result<(Allocation, Optimality), AllocError> {
    Err(AllocError::Internal(ABSENT.to_owned()))
}

/// Why a build without the solver refuses the name.
pub(super) const ABSENT: &str = "`optimal` needs a build with the `ilp` feature";
