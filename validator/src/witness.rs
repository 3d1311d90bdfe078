//! Looks for a path on which the reference interpreter sees a wrong read. Only such a path refutes.

use crate::infer::{Cause, Trail};
use regcert_kernel::Summary;
use regcert_spec::interpreter::{self, Move, Path, WrongRead};
use regcert_spec::{Allocation, EdgeId, Function, Location, StepId, Target};
use std::collections::VecDeque;

/// Dead ends of inference to follow, and random walks to try after them.
const ATTEMPTS: usize = 32;
/// Instructions to interpret before giving up, once one attempt has been made.
const BUDGET: usize = 2_000_000;

pub(crate) fn find(
    target: &Target,
    function: &Function,
    allocation: &Allocation,
    summary: &Summary,
    trail: &Trail,
) -> Option<Box<WrongRead>> {
    let finder = Finder { function, allocation, summary, trail };
    // Inference meets late blocks first, and the earliest fault makes the clearest report.
    let followed = trail
        .dead_ends
        .iter()
        .rev()
        .take(ATTEMPTS)
        .flat_map(|&(point, cause)| finder.paths(point, cause));
    let random = (0..ATTEMPTS)
        .map(|seed| interpreter::random_path(function, allocation, seed as u64, 8 * (seed + 1)));
    let mut spent = 0;
    let affordable = followed.chain(random).take_while(|path| {
        let has_budget = spent < BUDGET;
        spent += path.blocks(function).map(|block| allocation.step_ids(block).len()).sum::<usize>();
        has_budget
    });
    affordable
        .into_iter()
        .find_map(|path| interpreter::run(target, function, allocation, &path).err())
}

struct Finder<'a> {
    function: &'a Function,
    allocation: &'a Allocation,
    summary: &'a Summary,
    trail: &'a Trail,
}

impl Finder<'_> {
    /// Paths from the entry, through a dead end, to the read that asked for it.
    fn paths(&self, dead_end: usize, cause: Cause) -> Vec<Path> {
        let (onward, last) = self.follow(dead_end, cause);
        let from_entry = |to: usize| self.shortest(0, |point| point == to);
        let Cause::SecondReturn(protected) = last else {
            return from_entry(dead_end)
                .map(|start| Path { moves: self.moves(&[start, onward[1..].to_vec()].concat()) })
                .into_iter()
                .collect();
        };
        let returns_to = protected.0;
        let is_call = |point: usize| {
            self.summary.points()[point].returns_twice
                && self.summary.successors(point).first() == Some(&(returns_to as u32))
        };
        let Some(to_call) = self.shortest(0, is_call) else { return Vec::new() };
        let call = to_call[to_call.len() - 1];
        let block = self.summary.points()[call].block;
        let writer = onward[onward.len() - 1];
        // The store may be wrong for what happens after the call, before it, or on any path at all.
        let via = |start: Option<Vec<usize>>| Some([start?, onward[1..].to_vec()].concat());
        let find_path = |from: usize, to: usize| self.shortest(from, |point| point == to);
        let after_call = via(find_path(returns_to, dead_end));
        let direct =
            [after_call.map(|rest| [to_call.clone(), rest].concat()), via(from_entry(dead_end))];
        let mut prefixes: Vec<Vec<Move>> =
            direct.iter().flatten().map(|points| self.moves(points)).collect();
        // The store may also be reached only by a jump to an earlier returns-twice call.
        let earlier_calls = to_call
            .iter()
            .filter(|&&point| point != call && self.summary.points()[point].returns_twice);
        for &earlier in earlier_calls.rev().take(ATTEMPTS) {
            let Some(&resumed) = self.summary.successors(earlier).first() else { continue };
            let Some(rest) = find_path(resumed as usize, writer) else { continue };
            let first_return = self.moves(&[&to_call[..], &[returns_to]].concat());
            let current = first_return[first_return.len() - 1].edge(self.function);
            let before = self.allocation.step_ids(self.function.edges[current].to).next();
            let block = self.summary.points()[earlier].block;
            let jump = before.map(|before| Move::ReturnAgain { before, block });
            prefixes
                .extend(jump.map(|jump| [first_return, vec![jump], self.moves(&rest)].concat()));
        }
        let afterwards = self.moves(&self.follow(returns_to, self.trail.causes[&protected]).0);
        let mut paths = Vec::new();
        for prefix in prefixes {
            for (moves, before) in self.find_steps_after_stores(prefix, writer) {
                let jump = vec![Move::ReturnAgain { before, block }];
                paths.push(Path { moves: [moves, jump, afterwards.clone()].concat() });
            }
        }
        paths
    }

    /// The points from `point` to the one where its cause began, and that first cause.
    fn follow(&self, point: usize, mut cause: Cause) -> (Vec<usize>, Cause) {
        let mut points = vec![point];
        while let Cause::Successor(demand) = cause {
            points.push(demand.0);
            cause = self.trail.causes[&demand];
        }
        (points, cause)
    }

    /// The steps that follow an access to a slot in `point`, each with the moves that reach its
    /// block. `moves` leads to `point`. Calls come first, since they make the clearest report.
    fn find_steps_after_stores(
        &self,
        mut moves: Vec<Move>,
        point: usize,
    ) -> Vec<(Vec<Move>, StepId)> {
        let (function, allocation) = (self.function, self.allocation);
        let point = self.summary.points()[point];
        // The path to an edge's point has already taken that edge.
        moves.pop_if(|last| point.edge.is_some_and(|edge| *last == Move::Edge(edge)));
        let accesses_slot = |step: StepId| {
            let mut operands = allocation.operands(step).iter();
            operands.any(|operand| matches!(operand.location, Location::Slot(_)))
        };
        let steps = interpreter::list_steps(function, allocation, point.block);
        let is_call =
            |step: StepId| allocation.form(function, step).is_some_and(|(_, op)| op.kind.is_call());
        let calls = steps.iter().copied().filter(|&step| is_call(step)).take(ATTEMPTS);
        let after_accesses = steps.array_windows().filter(|[step, _]| accesses_slot(*step));
        let own = calls.chain(after_accesses.map(|[_, next]| *next).take(ATTEMPTS));
        let mut found: Vec<_> = own.map(|step| (moves.clone(), step)).collect();
        let edges =
            function.edge_ids(point.block).filter(|&edge| point.edge.is_none_or(|own| own == edge));
        for edge in edges.take(ATTEMPTS) {
            let first = allocation.step_ids(function.edges[edge].to).next();
            found.extend(first.map(|step| ([&moves[..], &[Move::Edge(edge)]].concat(), step)));
        }
        found
    }

    /// The fewest points from `start` to one that `is_goal`, both included.
    fn shortest(&self, start: usize, is_goal: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
        let (mut came_from, mut queue) =
            (vec![None; self.summary.points().len()], VecDeque::from([start]));
        while let Some(point) = queue.pop_front() {
            if is_goal(point) {
                let mut points: Vec<usize> =
                    std::iter::successors(Some(point), |&point| came_from[point]).collect();
                points.reverse();
                return Some(points);
            }
            for next in self.summary.successors(point).iter().map(|&next| next as usize) {
                if next != start && came_from[next].is_none() {
                    came_from[next] = Some(point);
                    queue.push_back(next);
                }
            }
        }
        None
    }

    /// The edges taken along consecutive points.
    fn moves(&self, points: &[usize]) -> Vec<Move> {
        let edge = |pair: &[usize]| {
            let from = Some(self.summary.points()[pair[0]]).filter(|point| point.edge.is_none())?;
            let position = self
                .summary
                .successors(pair[0])
                .iter()
                .position(|&next| next as usize == pair[1])?;
            Some(Move::Edge(EdgeId(self.function.blocks[from.block].edges.start + position as u32)))
        };
        points.windows(2).filter_map(edge).collect()
    }
}
