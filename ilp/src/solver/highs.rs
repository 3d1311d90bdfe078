//! HiGHS, as a linear solver that resumes from its last basis and as an integer solver.

use super::Effort;
use crate::deadline::Deadline;
use crate::problem::Problem;
use good_lp::{Expression, ProblemVariables, SolverModel, variable};
use highs_sys::{self as sys, HighsCallbackDataIn, HighsCallbackDataOut, HighsInt};
use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

/// Costs reach HiGHS divided by this, which keeps them in its comfortable range, and still leaves
/// one unit far above its tolerances.
const COST_DIVISOR: f64 = 65536.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Optimal,
    Infeasible,
    /// By the deadline or another limit.
    Stopped,
}

/// Where a run of the solver ended.
pub(super) struct Point {
    pub status: Status,
    /// By column.
    pub values: Vec<f64>,
    /// By row, if the program is linear.
    pub multipliers: Vec<f64>,
}

/// A problem inside HiGHS.
pub(super) struct Highs {
    model: highs::Model,
    columns: usize,
    rows: usize,
}

impl Highs {
    /// The linear relaxation of `problem`.
    pub fn linear(problem: &Problem) -> Result<Self, String> {
        let mut highs = Self::new(problem, false)?;
        // Presolve finds little that the model's own reductions have not, and would leave an
        // interrupted run with no multipliers. Devex pricing is twice as fast here as the default.
        highs.model.set_option("presolve", "off");
        highs.model.set_option("simplex_dual_edge_weight_strategy", 1);
        highs.model.set_option("simplex_scale_strategy", 0);
        Ok(highs)
    }

    /// `problem` itself.
    pub fn integer(problem: &Problem, effort: Effort, deadline: &Deadline) -> Result<Self, String> {
        let mut highs = Self::new(problem, true)?;
        let model = &mut highs.model;
        model.set_option("presolve", if effort.presolves { "on" } else { "off" });
        if let Some(left) = deadline.remaining() {
            // A backstop in wall time, for the phases that never ask whether to stop.
            model.set_option("time_limit", 2.0 * left.as_secs_f64());
        }
        model.set_option("mip_rel_gap", 0.0);
        model.set_option("mip_abs_gap", effort.tolerance as f64 / 2.0 / COST_DIVISOR);
        model.set_option("mip_max_nodes", effort.nodes);
        let cutoff = effort.cutoff.saturating_sub(problem.offset) as f64 / COST_DIVISOR;
        match effort.start.map(|start| Vec::from_iter(start.iter().map(|&value| value as f64))) {
            Some(start) => model.set_solution(Some(&start), None, None, None),
            None => model.set_option("objective_bound", cutoff),
        }
        // The relaxations are nearly tight, so these take longer than the search that they would shorten.
        for option in [
            "mip_heuristic_run_feasibility_jump",
            "mip_heuristic_run_rins",
            "mip_heuristic_run_rens",
            "mip_heuristic_run_root_reduced_cost",
            "mip_detect_symmetry",
        ] {
            model.set_option(option, false);
        }
        Ok(highs)
    }

    fn new(problem: &Problem, integral: bool) -> Result<Self, String> {
        let mut variables = ProblemVariables::new();
        let column = |&upper: &i64| {
            let definition = variable().min(0).max(upper as f64);
            variables.add(if integral { definition.integer() } else { definition })
        };
        let columns: Vec<_> = problem.upper.iter().map(column).collect();
        let linear = |terms: &mut dyn ExactSizeIterator<Item = (usize, f64)>| {
            let mut sum = Expression::with_capacity(terms.len());
            terms.for_each(|(column, factor)| sum.add_mul(factor, columns[column]));
            sum
        };
        let objective =
            linear(&mut problem.costs.iter().map(|&cost| cost as f64 / COST_DIVISOR).enumerate());
        let mut model = variables.minimise(objective).using(good_lp::highs);
        for (row, &bound) in problem.bounds.iter().enumerate() {
            let mut terms =
                problem.row(row).iter().map(|&(column, factor)| (column as usize, factor as f64));
            model.add_constraint(linear(&mut terms).leq(bound as f64));
        }
        // `good_lp`'s own `solve` would discard the basis and the bound.
        let mut model = model.try_into_inner().map_err(|error| error.to_string())?;
        model.set_option("threads", 1);
        Ok(Self { model, columns: problem.columns(), rows: problem.rows() })
    }

    pub fn limit(&mut self, column: usize, lower: i64, upper: i64) {
        let highs = self.model.as_mut_ptr();
        // SAFETY: the model is live, and HiGHS checks the index.
        unsafe {
            sys::Highs_changeColBounds(highs, column as HighsInt, lower as f64, upper as f64)
        };
    }

    /// After a search: no solution costs less than this and the problem's offset.
    pub fn dual_bound(&mut self) -> i128 {
        let (highs, mut bound) = (self.model.as_mut_ptr(), f64::NEG_INFINITY);
        // SAFETY: the model is live, and the name is a C string.
        unsafe { sys::Highs_getDoubleInfoValue(highs, c"mip_dual_bound".as_ptr(), &mut bound) };
        // HiGHS leaves 0 where it was stopped before it had any.
        if bound == 0.0 { i128::MIN } else { (bound * COST_DIVISOR - 1.0) as i128 }
    }

    pub fn run(&mut self, deadline: &Deadline) -> Point {
        let (mut values, mut duals) = (vec![0.0; self.columns], vec![0.0; self.rows]);
        let highs = self.model.as_mut_ptr();
        // SAFETY: the model is live, and the arrays have its sizes. It calls back only during
        // `Highs_run`, on this thread, and is given a new `deadline` before each run.
        let status = unsafe {
            let deadline = std::ptr::from_ref(deadline).cast_mut().cast();
            sys::Highs_setCallback(highs, Some(interrupt), deadline);
            sys::Highs_startCallback(highs, sys::kHighsCallbackSimplexInterrupt);
            sys::Highs_startCallback(highs, sys::kHighsCallbackMipInterrupt);
            sys::Highs_run(highs);
            let (values, duals) = (values.as_mut_ptr(), duals.as_mut_ptr());
            sys::Highs_getSolution(highs, values, null_mut(), null_mut(), duals);
            sys::Highs_getModelStatus(highs)
        };
        let status = match status {
            sys::MODEL_STATUS_OPTIMAL => Status::Optimal,
            sys::MODEL_STATUS_INFEASIBLE => Status::Infeasible,
            _ => Status::Stopped,
        };
        let multipliers = duals.into_iter().map(|dual| -dual * COST_DIVISOR).collect();
        Point { status, values, multipliers }
    }
}

impl Point {
    /// The values as integers, if those satisfy every row exactly.
    pub fn rounded(&self, problem: &Problem) -> Option<Vec<i64>> {
        let values: Vec<_> = self.values.iter().map(|value| value.round() as i64).collect();
        problem.is_feasible(&values).then_some(values)
    }

    pub fn fractional(&self) -> Vec<usize> {
        let is_fractional = |value: f64| (value - value.round()).abs() > 1e-6;
        (0..self.values.len()).filter(|&column| is_fractional(self.values[column])).collect()
    }
}

unsafe extern "C" fn interrupt(
    _kind: c_int,
    _message: *const c_char,
    _progress: *const HighsCallbackDataOut,
    reply: *mut HighsCallbackDataIn,
    deadline: *mut c_void,
) {
    // SAFETY: `deadline` is the one that `run` registered, and `reply` is HiGHS's own, or null.
    unsafe {
        if let Some(reply) = reply.as_mut() {
            reply.user_interrupt = (*deadline.cast::<Deadline>()).has_passed().into();
        }
    }
}
