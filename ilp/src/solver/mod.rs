//! Solves a [`Problem`] part by part: first by [`branch`], whose bounds are checked exactly, and then
//! by HiGHS's own search.

mod branch;
mod highs;

use crate::deadline::Deadline;
use crate::problem::Problem;
use highs::{Highs, Status};
use rustc_hash::FxHashMap;

/// What is known of a problem's optimum.
#[derive(Clone, Default)]
pub(crate) struct Solved {
    /// The best solution found.
    pub solution: Option<Vec<i64>>,
    /// The best lower bound.
    pub bound: i128,
    /// The best lower bound that [`Problem::proved_bound`] confirms.
    pub proved: i128,
}

/// Solves one problem again and again, as it gains rows.
#[derive(Default)]
pub(crate) struct Solver {
    /// By the first column and the number of rows of a part.
    known: FxHashMap<(usize, usize), Solved>,
}

impl Solver {
    /// Solves `problem`, or gives the best that is known at the deadline.
    pub fn solve(&mut self, problem: &Problem, deadline: &Deadline) -> Result<Solved, String> {
        const INFEASIBLE: &str = "the model has no solution";
        if problem.has_empty_row() {
            return Err(INFEASIBLE.to_owned());
        }
        let (offset, solution) = (problem.offset, Some(vec![0; problem.columns()]));
        let mut whole = Solved { solution, bound: offset, proved: offset };
        let mut columns_left = problem.columns();
        for part in problem.parts() {
            let key = (part.columns[0], part.problem.rows());
            // The parts come smallest first, and mostly take far less than their share.
            let share = (part.columns.len() as f64 / columns_left as f64).max(0.1);
            columns_left -= part.columns.len();
            let solved = match self.known.get(&key) {
                Some(solved) => solved.clone(),
                None => solve_part(&part.problem, &deadline.share(share))?,
            };
            if solved.bound == i128::MAX {
                return Err(INFEASIBLE.to_owned());
            }
            whole.bound += solved.bound;
            whole.proved += solved.proved;
            whole.solution =
                whole.solution.zip(solved.solution.as_ref()).map(|(mut all, values)| {
                    part.columns
                        .iter()
                        .zip(values)
                        .for_each(|(&column, &value)| all[column] = value);
                    all
                });
            self.known.insert(key, solved);
        }
        Ok(whole)
    }
}

fn solve_part(problem: &Problem, deadline: &Deadline) -> Result<Solved, String> {
    let cheapest = |ties: i64| -> Vec<_> {
        let columns = problem.costs.iter().zip(&problem.upper);
        columns.map(|(&cost, &upper)| if cost < ties { upper } else { 0 }).collect()
    };
    let solution = [1, 0].into_iter().map(cheapest).find(|solution| problem.is_feasible(solution));
    if solution.is_some() || deadline.has_passed() {
        let proved = problem.proved_bound(&[], &[]);
        return Ok(Solved { solution, bound: proved, proved });
    }
    let mut solved = branch::solve(problem, deadline)?;
    let cutoff = solved.solution.as_ref().map_or(i128::MAX, |best| problem.objective(best));
    if solved.bound < cutoff && !deadline.has_passed() {
        let searched = improve(
            problem,
            Effort {
                cutoff,
                start: solved.solution.as_deref(),
                tolerance: 0,
                nodes: i32::MAX,
                presolves: true,
            },
            deadline,
        )?;
        solved.bound = solved.bound.max(searched.bound);
        solved.solution = searched.solution.or(solved.solution);
    }
    Ok(solved)
}

/// How far a search goes.
#[derive(Clone, Copy)]
pub(crate) struct Effort<'a> {
    /// Only solutions that cost less are of interest.
    pub cutoff: i128,
    /// A solution that costs just that, if one is known.
    pub start: Option<&'a [i64]>,
    /// A solution that is less than this above the optimum will do.
    pub tolerance: i128,
    pub nodes: i32,
    /// On a small problem, presolve takes ten times as long as the search.
    pub presolves: bool,
}

/// What HiGHS's own search has found.
pub(crate) struct Searched {
    pub solution: Option<Vec<i64>>,
    /// Whether it has shown that nothing else is of interest.
    pub is_complete: bool,
    /// Its word that nothing costs less.
    bound: i128,
}

pub(crate) fn improve(
    problem: &Problem,
    effort: Effort,
    deadline: &Deadline,
) -> Result<Searched, String> {
    let is_cheaper = |solution: &Vec<i64>| problem.objective(solution) < effort.cutoff;
    let (solution, is_complete, bound) = if problem.has_empty_row() || problem.columns() == 0 {
        ((!problem.has_empty_row()).then(Vec::new), true, i128::MAX)
    } else if deadline.has_passed() {
        (None, false, i128::MIN)
    } else {
        let mut highs = Highs::integer(problem, effort, deadline)?;
        let point = highs.run(deadline);
        let solution = point.rounded(problem);
        match point.status {
            Status::Infeasible => (None, true, i128::MAX),
            Status::Optimal if solution.is_some() => (solution, true, i128::MAX),
            _ => (solution, false, highs.dual_bound().saturating_add(problem.offset)),
        }
    };
    let solution = solution.filter(is_cheaper);
    let best = solution.as_ref().map_or(effort.cutoff, |best| problem.objective(best));
    Ok(Searched { solution, is_complete, bound: bound.min(best) })
}
