//! The induction: claims hold on entry, cover each read, and pass to every successor.

use super::machine::Machine;
use super::matching::Matcher;
use super::second_returns::SecondReturns;
use super::terms::Terms;
use super::{Obligation, Problem};
use regcert_kernel::{Base, Invariants};
use regcert_spec::{BlockId, EdgeId, OpKind};
use std::time::Instant;

/// A straight piece of code: a block, an edge out of it, or both.
pub(super) struct Point {
    block: BlockId,
    runs_block: bool,
    edge: Option<EdgeId>,
    pub successors: Vec<usize>,
}

/// The obligations about values, for an allocation whose constraints hold. `None` if `deadline`
/// passes first.
pub(super) fn encode<'a>(
    problem: Problem<'a>,
    invariants: &'a Invariants,
    terms: &'a mut Terms,
    deadline: Option<Instant>,
) -> Option<Vec<Obligation>> {
    let mut machine =
        Machine { problem, matcher: Matcher::new(problem, invariants, terms), stored: None };
    let points = points(problem);
    if invariants.points.len() != points.len() || !machine.matcher.understands_invariants() {
        machine.matcher.reject();
        return Some(machine.matcher.obligations);
    }
    let claim = |number: &u32| invariants.claims[*number as usize];
    invariants.points[0].iter().for_each(|number| machine.matcher.require_on_entry(claim(number)));
    let reachable = reach([0], points.len(), |point| &points[point].successors);
    let second_returns = SecondReturns::find(&machine, invariants, &points, &reachable);
    let mut made_at = vec![usize::MAX; invariants.claims.len()];
    for (index, point) in points.iter().enumerate().filter(|(index, _)| reachable[*index]) {
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return None;
        }
        machine.matcher.start(point.block, &invariants.points[index]);
        let live_ins = machine.live_ins(point.block).filter(|_| point.runs_block);
        machine.matcher.storage.start(live_ins, machine.matcher.terms);
        machine.stored = second_returns.has_claims().then(Vec::new);
        if point.runs_block {
            let terminator = problem.function.terminator(point.block);
            let op = problem.function.op(terminator);
            let is_plain = !op.kind.is_call() && op.operands.is_empty();
            let jump = point.edge.filter(|_| is_plain).map(|_| terminator);
            machine.block(point.block, |machine, inst| {
                if Some(inst) != jump {
                    second_returns.guard_stores(machine, index);
                }
            });
            if op.kind == OpKind::ReturnsTwice {
                second_returns.guard_call_results(&mut machine);
            }
        }
        if let Some(edge) = point.edge {
            machine.edge(point.block, edge);
        }
        second_returns.guard_stores(&mut machine, index);
        invariants.points[index].iter().for_each(|&number| made_at[number as usize] = index);
        for number in point.successors.iter().flat_map(|&next| &invariants.points[next]) {
            // The one omission: a claim that this point makes too, about cells that it leaves alone.
            let mut touched = false;
            for side in [claim(number).source, claim(number).allocated] {
                cells(invariants, side.0, &mut |cell| {
                    touched |= machine.matcher.storage.is_touched(cell)
                });
            }
            if touched || made_at[*number as usize] != index {
                machine.matcher.require_claim(claim(number));
            }
        }
    }
    Some(machine.matcher.obligations)
}

/// The points, in the order in which invariants list them.
fn points(Problem { function, allocation, .. }: Problem<'_>) -> Vec<Point> {
    let (mut points, mut on_edges) = (Vec::new(), Vec::new());
    for block in function.block_ids() {
        let mut point = Point { block, runs_block: true, edge: None, successors: Vec::new() };
        let is_tail = function.edge_ids(block).len() == 1
            && function.op(function.terminator(block)).kind != OpKind::ReturnsTwice;
        for (id, &first) in function.edge_ids(block).zip(allocation.successors(block)) {
            let edge = &function.edges[id];
            if is_tail {
                point.edge = Some(id);
            } else if first != edge.to || edge.effect.is_some() || !edge.args.is_empty() {
                point.successors.push(function.blocks.len() + on_edges.len());
                on_edges.push(Point {
                    block,
                    runs_block: false,
                    edge: Some(id),
                    successors: vec![edge.to.index()],
                });
                continue;
            }
            point.successors.push(edge.to.index());
        }
        points.push(point);
    }
    points.extend(on_edges);
    points
}

/// Marks `starts` and all that `next` leads to from them.
pub(super) fn reach<'a>(
    starts: impl IntoIterator<Item = usize>,
    count: usize,
    next: impl Fn(usize) -> &'a Vec<usize>,
) -> Vec<bool> {
    let (mut marked, mut stack) = (vec![false; count], Vec::from_iter(starts));
    while let Some(point) = stack.pop() {
        if !marked[point] {
            marked[point] = true;
            stack.extend(next(point));
        }
    }
    marked
}

/// Visits the cells that a claim's term mentions.
pub(super) fn cells(invariants: &Invariants, base: Base, visit: &mut impl FnMut(u32)) {
    match base {
        Base::Cell(cell) | Base::ZerosOf(cell) => visit(cell),
        Base::Applied(number) => invariants.applications[number as usize]
            .inputs
            .iter()
            .for_each(|input| cells(invariants, input.0.0, visit)),
        _ => {}
    }
}
