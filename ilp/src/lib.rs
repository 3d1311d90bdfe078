//! Optimal register allocation, and lower bounds on spill cost, by integer programming.
//!
//! [`lower_bound`] gives a cost that no allocation in [the model](regcert_spec::model::in_model)
//! goes below. [`Optimal`] also turns the solution into an allocation. Nothing here is trusted for
//! correctness: the validator proves that allocation like any other.

mod budget;
mod cuts;
mod deadline;
mod export;
mod optimal;
mod place;
mod prices;
mod problem;
mod realise;
mod sets;
mod solver;
mod source;
mod spill;

pub use budget::LimitExceeded;
pub use optimal::{Optimal, Solution};
pub use problem::Problem;

use budget::Budget;
use regcert_allocators::AllocError;
use regcert_spec::{Cost, Function, Target, Weights};
use solver::{Solved, Solver};
use source::Source;
use spill::Model;
use std::time::Duration;

/// The time limit unless another is given.
pub const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(10);

/// The cost that [`Optimal`] minimises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Objective {
    /// [`Cost::spill_cost`].
    #[default]
    SpillCost,
    /// [`Cost::total_cost`], which adds moves and callee saves.
    TotalCost,
}

impl Objective {
    /// That part of `cost`.
    pub fn of(self, cost: &Cost) -> f64 {
        self.rank(cost).0
    }

    /// The other cost breaks ties.
    fn rank(self, cost: &Cost) -> (f64, f64) {
        match self {
            Self::SpillCost => (cost.spill_cost(), cost.total_cost()),
            Self::TotalCost => (cost.total_cost(), cost.spill_cost()),
        }
    }

    /// For a cost in the model's integers. Sums past 2^53 are rounded, hence the allowance.
    fn meets(self, cost: &Cost, bound: i128) -> bool {
        self.of(cost) <= bound.max(0) as f64 * (1.0 + 1e-13)
    }
}

/// What is minimised, and for how long.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options {
    /// Which cost.
    pub objective: Objective,
    /// The prices of the cost function.
    pub weights: Weights,
    /// CPU time for one function. After it, the best allocation and bound so far are returned.
    /// It also sets the size of the largest model that is built.
    pub time_limit: Option<Duration>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            objective: Objective::default(),
            weights: Weights::default(),
            time_limit: Some(DEFAULT_TIME_LIMIT),
        }
    }
}

/// A spill cost that no allocation in the model goes below.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bound {
    /// The cost.
    pub value: f64,
    /// Whether it was derived again in exact arithmetic. If not, it is the solver's word.
    pub is_exact: bool,
    /// The size of the integer program. It is 0 if the function needed no solver, or if the
    /// program was not built.
    pub columns: usize,
    /// Why the integer program was not built, if it was not. The cost is then 0.
    pub limit_exceeded: Option<LimitExceeded>,
}

impl Bound {
    fn new(source: &Source, model: &Model, solved: &Solved) -> Self {
        Self {
            value: solved.bound.max(0) as f64 * source.prices.unit,
            is_exact: solved.bound <= solved.proved.max(0),
            columns: model.problem.columns(),
            limit_exceeded: None,
        }
    }

    /// The bound that holds without a model.
    fn zero(limit_exceeded: Option<LimitExceeded>) -> Self {
        Self { value: 0.0, is_exact: true, columns: 0, limit_exceeded }
    }

    /// Whether `cost` is below the bound by more than the rounding of floating-point sums.
    pub fn exceeds(&self, cost: f64) -> bool {
        cost < self.value * (1.0 - 1e-9)
    }
}

/// A lower bound on the spill cost of a well-formed function.
pub fn lower_bound(
    target: &Target,
    function: &Function,
    options: &Options,
) -> Result<Bound, AllocError> {
    let budget = Budget::new(options.time_limit, Duration::ZERO);
    let (source, model) = match build_model(target, function, &options.weights, &budget) {
        Ok(built) => built,
        Err(cause) => return Ok(Bound::zero(Some(cause))),
    };
    let solved =
        Solver::default().solve(&model.problem, &budget.deadline).map_err(AllocError::Internal)?;
    Ok(Bound::new(&source, &model, &solved))
}

/// The integer program whose optimum is the lower bound, however large it is.
pub fn problem(target: &Target, function: &Function, weights: &Weights) -> Problem {
    let options = Options { weights: *weights, time_limit: None, ..Options::default() };
    build_problem(target, function, &options).expect("there is no limit")
}

/// The same program, if it can be built within the time limit of `options`.
pub fn build_problem(
    target: &Target,
    function: &Function,
    options: &Options,
) -> Result<Problem, LimitExceeded> {
    let budget = Budget::new(options.time_limit, Duration::ZERO);
    let (source, Model { mut problem, .. }) =
        build_model(target, function, &options.weights, &budget)?;
    problem.unit = source.prices.unit;
    Ok(problem)
}

/// Fails if `function` is too large for [`in_model`](regcert_spec::model::in_model), and for any
/// model, under `time_limit`.
pub fn check_size(function: &Function, time_limit: Duration) -> Result<(), LimitExceeded> {
    Budget::new(Some(time_limit), Duration::ZERO).check_live_ranges(function)
}

fn build_model<'a>(
    target: &'a Target,
    function: &'a Function,
    weights: &Weights,
    budget: &Budget,
) -> Result<(Source<'a>, Model), LimitExceeded> {
    let source = Source::new(target, function, weights, budget)?;
    let model = Model::new(&source, budget)?;
    Ok((source, model))
}
