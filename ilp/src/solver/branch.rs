//! Branch and bound on linear programs that resume from one another's bases.
//!
//! The spill model is large and its relaxation nearly tight, so a few branches mostly settle it. HiGHS's
//! own search spends seconds at the root before it branches, and gives no multipliers to check.

use super::highs::{Highs, Point, Status};
use super::{Effort, Searched, Solved};
use crate::deadline::Deadline;
use crate::problem::Problem;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// How many untried columns a node branches on for trial, before it chooses.
const TRIALS: usize = 4;
/// The nodes that the search for a solution near a fractional one may take.
const NEARBY_NODES: i32 = 50;
/// The search gives up after so many nodes, or at a node with so many fractional columns.
const VISITS: usize = 16;
const FRACTIONS: usize = 1000;

/// A column, with its least and greatest value.
type Limit = (usize, i64, i64);

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Node {
    /// No solution within `limits` costs less.
    bound: i128,
    /// The same, in exact arithmetic.
    proved: i128,
    limits: Vec<Limit>,
}

struct Tree<'a> {
    problem: &'a Problem,
    deadline: &'a Deadline,
    highs: Highs,
    /// What HiGHS has been told.
    limits: Vec<Limit>,
    best: Option<Vec<i64>>,
    /// Only what costs less is of interest.
    cutoff: i128,
    open: BinaryHeap<Reverse<Node>>,
    /// The least proved bound of the nodes that are done with.
    proved: i128,
    /// By column: how far branching down and up last raised the bound.
    rises: FxHashMap<usize, [f64; 2]>,
}

/// Solves `problem`, or gives the best that is known when it gives up.
pub(super) fn solve(problem: &Problem, deadline: &Deadline) -> Result<Solved, String> {
    Tree::new(problem, deadline).map(Tree::search)
}

impl<'a> Tree<'a> {
    fn new(problem: &'a Problem, deadline: &'a Deadline) -> Result<Self, String> {
        let proved = problem.proved_bound(&[], &[]);
        Ok(Self {
            problem,
            deadline,
            highs: Highs::linear(problem)?,
            limits: Vec::new(),
            best: None,
            cutoff: i128::MAX,
            open: [Reverse(Node { bound: proved, proved, limits: Vec::new() })].into(),
            proved: i128::MAX,
            rises: FxHashMap::default(),
        })
    }

    /// Always takes the node with the lowest bound.
    fn search(mut self) -> Solved {
        let mut visits = 0usize;
        while !self.deadline.has_passed() && visits < VISITS {
            let Some(Reverse(mut node)) = self.open.pop() else { break };
            let point = (node.bound < self.cutoff).then(|| self.evaluate(&mut node));
            if point.as_ref().is_some_and(|point| point.status == Status::Stopped) {
                self.open.push(Reverse(node));
                break;
            }
            visits += 1;
            if let Some(point) =
                point.as_ref().filter(|_| node.bound < self.cutoff && visits.is_power_of_two())
            {
                self.search_near(point);
            }
            match point.filter(|_| node.bound < self.cutoff) {
                Some(point) if point.fractional().len() > FRACTIONS => {
                    self.open.push(Reverse(node));
                    break;
                }
                Some(point) => {
                    let children = self.branch(&node, &point);
                    self.open.extend(children.map(Reverse));
                }
                None => self.proved = self.proved.min(node.proved),
            }
        }
        let open = || self.open.iter().map(|node| &node.0);
        let bound = open().map(|node| node.bound).fold(self.cutoff, i128::min);
        let proved = open().map(|node| node.proved).fold(self.proved.min(bound), i128::min);
        Solved { solution: self.best, bound, proved }
    }

    /// Solves the linear program of `node`, raises its bounds, and keeps any solution.
    fn evaluate(&mut self, node: &mut Node) -> Point {
        for (column, ..) in std::mem::replace(&mut self.limits, node.limits.clone()) {
            self.highs.limit(column, 0, self.problem.upper[column]);
        }
        node.limits.iter().for_each(|&(column, low, high)| self.highs.limit(column, low, high));
        let point = self.highs.run(self.deadline);
        node.proved = node.proved.max(self.problem.proved_bound(&point.multipliers, &node.limits));
        node.bound = node.bound.max(node.proved);
        match point.status {
            Status::Infeasible => node.bound = i128::MAX,
            Status::Optimal if point.fractional().is_empty() => {
                let Some(solution) = point.rounded(self.problem) else {
                    return Point { status: Status::Stopped, ..point };
                };
                node.bound = self.problem.objective(&solution);
                self.offer(solution);
            }
            Status::Optimal => {
                let products = self.problem.costs.iter().zip(&point.values);
                let value: f64 = products.map(|(&cost, value)| cost as f64 * value).sum();
                // Rounding may leave the proof just short of a solution that costs the same.
                let shortfall = (self.cutoff.saturating_sub(self.problem.offset)) as f64 - value;
                if shortfall <= value.abs() * 1e-13 {
                    node.bound = node.bound.max(self.cutoff);
                }
            }
            Status::Stopped => {}
        }
        point
    }

    fn offer(&mut self, solution: Vec<i64>) {
        let cost = self.problem.objective(&solution);
        if cost < self.cutoff {
            (self.best, self.cutoff) = (Some(solution), cost);
        }
    }

    /// Solves for the columns that `point` leaves fractional or has otherwise than the best solution.
    fn search_near(&mut self, point: &Point) {
        let mut solution: Vec<_> = point.values.iter().map(|value| value.round() as i64).collect();
        let mut free = self.problem.neighbourhood(&point.fractional());
        for (column, best) in self.best.iter().flatten().enumerate() {
            free[column] |= solution[column] != *best;
        }
        let part = self.problem.restrict(&free, &solution);
        let effort = Effort {
            cutoff: self.cutoff,
            start: None,
            tolerance: 1,
            nodes: NEARBY_NODES,
            presolves: true,
        };
        let searched = super::improve(&part.problem, effort, &self.deadline.share(0.4));
        if let Ok(Searched { solution: Some(found), .. }) = searched {
            part.columns.iter().zip(found).for_each(|(&column, value)| solution[column] = value);
            self.offer(solution);
        }
    }

    /// The fractional columns, those with most at stake first: their cost, and that of the
    /// registers that they take.
    fn candidates(&self, point: &Point) -> Vec<usize> {
        let mut stakes: Vec<_> = self.problem.costs.iter().map(|cost| cost.abs() as f64).collect();
        for row in (0..self.problem.rows()).filter(|&row| self.problem.is_shared(row)) {
            let price = point.multipliers[row].abs() * 4.0;
            self.problem.row(row).iter().for_each(|entry| stakes[entry.0 as usize] += price + 1.0);
        }
        let score = |&column: &usize| {
            let part = point.values[column].fract();
            (stakes[column] + 1.0) * part * (1.0 - part)
        };
        let mut columns = point.fractional();
        columns.sort_by(|a, b| score(b).total_cmp(&score(a)));
        columns
    }

    /// Divides `node` at the column that raises the bounds of both halves most.
    fn branch(&mut self, node: &Node, point: &Point) -> [Node; 2] {
        let mut trials = TRIALS;
        let mut best: Option<(f64, [Node; 2])> = None;
        for column in self.candidates(point) {
            let mut children = self.halves(node, column, point.values[column] as i64);
            if !self.rises.contains_key(&column) && trials > 0 {
                trials -= 1;
                children.iter_mut().for_each(|child| _ = self.evaluate(child));
                let rise = |child: &Node| child.bound.min(self.cutoff) as f64 - node.bound as f64;
                self.rises.insert(column, children.each_ref().map(rise));
                if children.iter().any(|child| child.bound >= self.cutoff) {
                    return children;
                }
            }
            let [down, up] = self.rises.get(&column).copied().unwrap_or_default();
            let floor = 1.0 + down.max(up) * 1e-3;
            let score = down.max(floor) * up.max(floor);
            if best.as_ref().is_none_or(|best| score > best.0) {
                best = Some((score, children));
            }
        }
        best.expect("a node is divided only if it is fractional").1
    }

    fn halves(&self, node: &Node, column: usize, floor: i64) -> [Node; 2] {
        let known = node.limits.iter().find(|limit| limit.0 == column);
        let (_, low, high) = known.copied().unwrap_or((column, 0, self.problem.upper[column]));
        let others = node.limits.iter().copied().filter(|limit| limit.0 != column);
        [(column, low, floor), (column, floor + 1, high)]
            .map(|limit| Node { limits: others.clone().chain([limit]).collect(), ..*node })
    }
}
