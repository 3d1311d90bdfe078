//! The optimal allocator: a heuristic first, then the model, then the solution made real, and
//! last new places for what still costs too much.

use crate::budget::Budget;
use crate::deadline::Deadline;
use crate::problem::Term;
use crate::realise::{self, Cause, Draft};
use crate::solver::{Solved, Solver};
use crate::source::Source;
use crate::spill::Model;
use crate::{Bound, Objective, Options, cuts, place};
use regcert_allocators::{AllocError, Allocator, Pipeline, flow::Flow};
use regcert_spec::{Allocation, Cost, Function, Target};
use std::collections::BTreeSet;
use std::time::Duration;

/// How often the model is solved again with more rows.
const ROUNDS: usize = 8;
/// Registers are assigned to one solution until this many instructions have been gone through.
const EFFORT: usize = 20_000;
const CLASH: &str = "joins cannot have the slots that the model gave them";

/// An allocation, and how good it is.
#[derive(Clone, Debug)]
pub struct Solution {
    /// The best allocation found. It is not proved yet.
    pub allocation: Allocation,
    /// The best lower bound found.
    pub bound: Bound,
    /// Whether the allocation's cost, by the objective, meets the bound.
    pub is_optimal: bool,
    /// Whether it does, or the solver finds that no other registers, slots, moves and spill code for
    /// the same instructions cost less. That is tried only on small functions.
    pub is_best_placed: bool,
    /// If it does not meet the bound, why.
    pub shortfall: Option<String>,
}

/// Minimises the [`Objective`]. Make one per thread.
pub struct Optimal {
    options: Options,
    /// One that only assigns registers, and `flow`, which also gives the first allocation.
    assigners: [Box<dyn Allocator>; 2],
}

/// The best allocation so far, with its cost in the model's integers.
#[derive(Clone)]
struct Incumbent {
    allocation: Allocation,
    cost: Cost,
    /// Slots below this byte are for spill code that the model did not ask for.
    excess_frame: u32,
}

impl Incumbent {
    fn new(source: &Source, allocation: Allocation) -> Self {
        Self {
            cost: source.prices.cost(source.target, source.function, &allocation),
            allocation,
            excess_frame: 0,
        }
    }

    fn offer(&mut self, other: &Self, objective: Objective) {
        if objective.rank(&other.cost) < objective.rank(&self.cost) {
            self.clone_from(other);
        }
    }

    fn meets(&self, bound: i128) -> bool {
        Objective::SpillCost.meets(&self.cost, bound)
    }
}

impl Optimal {
    /// An allocator with these options.
    pub fn new(options: Options) -> Self {
        let shared = regcert_allocators::Options { weights: options.weights, ..Default::default() };
        Self {
            options,
            assigners: [
                realise::assigner(shared),
                Box::new(Pipeline::new(Flow::default(), shared)),
            ],
        }
    }

    /// Allocates a well-formed function, and bounds its spill cost.
    pub fn solve(&mut self, target: &Target, function: &Function) -> Result<Solution, AllocError> {
        let start = cpu_time::ThreadTime::now();
        let allocation = self.assigners[1].allocate(target, function)?;
        self.solve_from(target, function, allocation, start.elapsed())
    }

    /// Does what [`Self::solve`] does, where `flow` has already made `allocation` in the time
    /// `elapsed`, which counts towards the time limit.
    pub fn solve_from(
        &mut self,
        target: &Target,
        function: &Function,
        allocation: Allocation,
        elapsed: Duration,
    ) -> Result<Solution, AllocError> {
        let Options { objective, weights, time_limit } = self.options;
        let budget = Budget::new(time_limit, elapsed);
        let deadline = budget.deadline;
        let cost = Cost::of(target, function, &allocation, &weights);
        let source =
            (objective.of(&cost) > 0.0).then(|| Source::new(target, function, &weights, &budget));
        let source = match source.transpose() {
            Ok(Some(source)) => source,
            unsolved => {
                let cause = unsolved.err();
                return Ok(Solution {
                    allocation,
                    bound: Bound::zero(cause.filter(|_| cost.spill_cost() > 0.0)),
                    is_optimal: cause.is_none(),
                    is_best_placed: cause.is_none(),
                    shortfall: cause.map(|cause| cause.to_string()),
                });
            }
        };
        let mut best = Incumbent::new(&source, allocation);
        let (mut bound, mut floor) = (Bound::zero(None), 0);
        let (mut shortfall, mut settled) = (String::new(), None);
        match (cost.spill_cost() > 0.0).then(|| Model::new(&source, &budget)) {
            None => {}
            Some(Err(cause)) => (bound, shortfall) = (Bound::zero(Some(cause)), cause.to_string()),
            Some(Ok(model)) => {
                let is_all = objective == Objective::SpillCost;
                let mut search = Search {
                    source: &source,
                    model,
                    best: best.clone(),
                    realised: None,
                    deadline: deadline.share(if is_all { 1.0 } else { 0.5 }),
                    assigners: &mut self.assigners,
                };
                let solved;
                (solved, shortfall) = search.run().map_err(AllocError::Internal)?;
                (bound, floor) = (Bound::new(&source, &search.model, &solved), solved.bound);
                settled = search.repair(floor)?.filter(|_| is_all);
                best.offer(&search.best, objective);
            }
        }
        let is_settled = match settled {
            Some(is_settled) => is_settled,
            None if objective.meets(&best.cost, floor) => true,
            None => place_afresh(&source, &mut best, (objective, floor), &deadline)?,
        };
        if objective == Objective::TotalCost && bound.limit_exceeded.is_none() {
            shortfall = "the bound leaves out moves and callee saves".to_owned();
        }
        let is_optimal = objective.meets(&best.cost, floor);
        Ok(Solution {
            allocation: best.allocation,
            bound,
            is_optimal,
            is_best_placed: is_optimal || is_settled,
            shortfall: (!is_optimal).then_some(shortfall),
        })
    }
}

/// Says whether no other placing of the instructions of `best` is cheaper.
fn place_afresh(
    source: &Source,
    best: &mut Incumbent,
    goal @ (objective, floor): (Objective, i128),
    deadline: &Deadline,
) -> Result<bool, AllocError> {
    if deadline.has_passed() {
        return Ok(false);
    }
    let (allocation, is_settled) =
        place::improve(source, (&best.allocation, best.excess_frame), goal, deadline)
            .map_err(AllocError::Internal)?;
    let placed = Incumbent::new(source, allocation);
    // Placing can merge values that the model keeps apart, and so get past the bound.
    if placed.cost.spill_cost() < floor as f64 * (1.0 - 1e-13)
        && source.values.admit(source.target, source.function, &placed.allocation).is_err()
    {
        return Ok(false);
    }
    best.offer(&placed, objective);
    Ok(is_settled)
}

struct Search<'a> {
    source: &'a Source<'a>,
    model: Model,
    best: Incumbent,
    /// The best that was made from a solution. It may cost more than `best`, but only in a few spots.
    realised: Option<Incumbent>,
    deadline: Deadline,
    assigners: &'a mut [Box<dyn Allocator>; 2],
}

impl Search<'_> {
    /// Places the realised allocation afresh, unless the best meets `floor`. If that gives the best,
    /// says whether it is settled.
    fn repair(&mut self, floor: i128) -> Result<Option<bool>, AllocError> {
        let Some(mut realised) = self.realised.take().filter(|_| !self.best.meets(floor)) else {
            return Ok(None);
        };
        let goal = (Objective::SpillCost, floor);
        // A gap this small is seldom closed, and then soon.
        let share = if self.best.cost.spill_cost() < floor as f64 * 1.01 { 0.25 } else { 0.9 };
        let is_settled =
            place_afresh(self.source, &mut realised, goal, &self.deadline.share(share))?;
        self.best.offer(&realised, Objective::SpillCost);
        Ok((self.best.cost == realised.cost).then_some(is_settled))
    }

    /// Returns the bounds, and why the best allocation may be above them.
    fn run(&mut self) -> Result<(Solved, String), String> {
        let mut bounds = Solved { solution: None, bound: 0, proved: 0 };
        let mut shortfall = "the time limit passed".to_owned();
        // Once rows that are not valid for all allocations are added, only the solutions count.
        let mut is_relaxation = true;
        let mut solver = Solver::default();
        for _ in 0..ROUNDS {
            let solved = match solver.solve(&self.model.problem, &self.deadline.share(0.8)) {
                Err(_) if !is_relaxation => break,
                solved => solved?,
            };
            if is_relaxation {
                (bounds.bound, bounds.proved) =
                    (bounds.bound.max(solved.bound), bounds.proved.max(solved.proved));
            }
            let Some(solution) = solved.solution else { break };
            if self.best.meets(self.model.problem.objective(&solution)) {
                break;
            }
            let clashes;
            (clashes, shortfall) =
                self.realise(&solution).unwrap_or_else(|refusal| (Vec::new(), refusal));
            if self.best.meets(solved.bound) || clashes.is_empty() || self.deadline.has_passed() {
                break;
            }
            let cut_count = self.cut(&solution, &clashes);
            if self.deadline.has_passed() {
                break;
            }
            if cut_count == 0 {
                is_relaxation = false;
                clashes.into_iter().for_each(|clash| self.forbid(clash));
            }
        }
        if self.deadline.has_passed() {
            shortfall = "the time limit passed".to_owned();
        } else if !is_relaxation {
            shortfall = CLASH.to_owned();
        }
        Ok((bounds, shortfall))
    }

    /// Offers allocations with the solution's spill code. Returns what was given up on the way, and
    /// what may keep them from the solution's cost.
    fn realise(&mut self, solution: &[i64]) -> Result<(Vec<Cause>, String), String> {
        let mut draft = Draft::new(self.source, &self.model, solution, &self.deadline)?;
        let mut shortfall = "the registers cannot be assigned without more spill code";
        let attempts = (EFFORT / self.source.function.insts.len()).clamp(16, 128);
        for attempt in 0..if draft.clashes.is_empty() { attempts } else { 3 } {
            let (allocation, excess_frame) =
                draft.allocate(self.source, self.assigners[usize::from(attempt == 2)].as_mut())?;
            let (made, fits) = (
                Incumbent { excess_frame, ..Incumbent::new(self.source, allocation) },
                excess_frame == 0,
            );
            self.best.offer(&made, Objective::SpillCost);
            self.realised.get_or_insert_with(|| made.clone()).offer(&made, Objective::SpillCost);
            if fits {
                shortfall = if draft.clashes.is_empty() {
                    "the spill code costs more than the model's"
                } else {
                    CLASH
                };
            }
            if fits || self.deadline.has_passed() {
                break;
            }
        }
        Ok((draft.clashes, shortfall.to_owned()))
    }

    fn cut(&mut self, solution: &[i64], clashes: &[Cause]) -> usize {
        let function = self.source.function;
        let join = |clash: &Cause| {
            if let Cause::Join(edge, join) = *clash {
                Some((join, function.edges[edge].to))
            } else {
                None
            }
        };
        let joins: BTreeSet<_> = clashes.iter().filter_map(join).collect();
        joins
            .into_iter()
            .take_while(|_| !self.deadline.has_passed())
            .map(|(join, block)| {
                cuts::separate(self.source, &mut self.model, solution, join, block)
            })
            .sum()
    }

    fn forbid(&mut self, clash: Cause) {
        let model = &mut self.model;
        match clash {
            Cause::Join(edge, join) => {
                let (arrives, stored) =
                    (model.join_slots.get(&join), model.join_stores.get(&(edge, join)));
                model.problem.limit(*arrives.unwrap_or(&Term::Zero), 1, stored.copied().as_slice());
            }
            Cause::Fold(inst) => {
                let folds = model.folds.iter().filter(|fold| fold.inst == inst && fold.in_place);
                model.problem.at_most(folds.map(|fold| (fold.chosen, 1)), 0);
            }
            Cause::Own => {}
        }
    }
}

impl Allocator for Optimal {
    fn allocate_into(
        &mut self,
        target: &Target,
        function: &Function,
        allocation: &mut Allocation,
    ) -> Result<(), AllocError> {
        *allocation = self.solve(target, function)?.allocation;
        Ok(())
    }
}
