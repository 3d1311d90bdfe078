//! The optimal allocator against an exhaustive search.
//!
//! The bound's model does not name registers, so it does not see that a cycle of moves needs a free
//! one. Its optimum is exactly that of a machine that can exchange registers. The allocation must
//! cost what the real machine's optimum does.

use crate::search::{self, Machine};
use crate::tiny::{Shape, Tiny};
use regcert_ilp::{Objective, Optimal, Options, Solution};
use regcert_spec::{Cost, Weights, text};
use regcert_validator::{Provers, Validator, Verdict};
use std::assert_matches;

/// A proved solution, and its cost by `objective`.
fn solve(source: &str, objective: Objective) -> (Solution, f64) {
    let unit = text::parse(source).expect(source).remove(0);
    let (target, function) = (&unit.target, &unit.function);
    let options = Options { objective, time_limit: None, ..Options::default() };
    let solution = Optimal::new(options).solve(target, function).expect(source);
    let report =
        Validator::new(Provers::Kernel, None).validate(target, function, &solution.allocation);
    assert_matches!(report.expect(source).verdict, Verdict::Proved, "{source}");
    let cost = Cost::of(target, function, &solution.allocation, &Weights::default());
    (solution, objective.of(&cost))
}

fn agree(shape: Shape, registers: usize, cases: u64) {
    let (mut spilling, mut needs_cycle) = (0, 0);
    let equal = |a: f64, b: f64| (a - b).abs() < 1e-6;
    for seed in 0..cases {
        let tiny = Tiny::new(seed, shape, registers);
        let source = tiny.text();
        let search = |machine| search::optimum(&tiny, shape, machine);

        let (solution, cost) = solve(&source, Objective::SpillCost);
        let exchanging = search(Machine::Exchanging);
        let real = if equal(cost, exchanging) { cost } else { search(Machine::FreeMoves) };
        assert!(
            equal(solution.bound.value, exchanging),
            "{:?}, not {exchanging}\n{source}",
            solution.bound
        );
        assert!(equal(cost, real), "spill cost {cost}, not {real}\n{source}");
        assert_eq!(solution.is_optimal, equal(real, exchanging), "{source}");
        assert!(solution.is_best_placed, "{source}");

        let (solution, cost) = solve(&source, Objective::TotalCost);
        let total = search(Machine::PricedMoves);
        assert!(equal(cost, total), "total cost {cost}, not {total}\n{source}");
        assert!(solution.is_best_placed, "{source}");
        spilling += u64::from(real > 0.0);
        needs_cycle += u64::from(!equal(real, exchanging));
    }
    println!("{cases} functions, {spilling} spill, {needs_cycle} cannot meet the bound");
    assert!(spilling > cases / 2, "only {spilling} functions spill");
}

#[test]
fn straight_lines() {
    agree(Shape::Line, 2, 60);
    agree(Shape::Line, 3, 12);
}

#[test]
fn diamonds() {
    agree(Shape::Diamond, 2, 20);
}

#[test]
fn loops() {
    agree(Shape::Loop, 2, 8);
}

/// Too long to be placed whole, and the bound says nothing of moves.
#[test]
fn windows_bring_a_long_line_close_to_its_optimum() {
    let mut long = Tiny::new(0, Shape::Line, 2);
    for seed in 1..10 {
        let mut more = Tiny::new(seed, Shape::Line, 2).blocks.remove(0).code;
        more.iter_mut().for_each(|instruction| instruction.follows_constant = false);
        long.blocks[0].code.append(&mut more);
    }
    let (solution, cost) = solve(&long.text(), Objective::TotalCost);
    let optimum = search::optimum(&long, Shape::Line, Machine::PricedMoves);
    assert!(!solution.is_best_placed);
    assert!((optimum - 1e-6..optimum * 1.002).contains(&cost), "{cost}, not {optimum}");
}
