//! What must hold on every generated function.

use regcert_allocators::{NAMES, by_name};
use regcert_ilp::{Objective, Optimal, Options};
use regcert_spec::model::in_model;
use regcert_spec::{Allocation, Cost, Weights, text};
use regcert_testkit::{Case, Features, for_all};
use regcert_validator::{Provers, Validator, Verdict};
use std::time::Duration;

/// Generated functions have few registers, and many would use all the time that they are given.
const TIME_LIMIT: Option<Duration> = Some(Duration::from_millis(60));

fn check(case: &Case, objective: Objective, weights: Weights) -> Result<(), String> {
    let (target, function) = (&case.target, &case.function);
    let options = Options { objective, weights, time_limit: TIME_LIMIT };
    let solution =
        Optimal::new(options).solve(target, function).map_err(|error| error.to_string())?;
    let fail = |name: &str, allocation: &Allocation, cause: String| {
        Err(format!(
            "{name}: {cause}\n{}",
            text::print_function(target, function, Some(allocation))
        ))
    };
    let report =
        Validator::new(Provers::Kernel, None).validate(target, function, &solution.allocation);
    match report.map_err(|error| error.to_string())?.verdict {
        Verdict::Proved => {}
        Verdict::Refuted(refutation) => {
            return fail(
                "optimal",
                &solution.allocation,
                refutation.render(target, function, &solution.allocation, false),
            );
        }
        Verdict::Undecided(cause) => return fail("optimal", &solution.allocation, cause),
    }
    let heuristics = NAMES
        .iter()
        .filter_map(|&name| Some((name, by_name(name)?.allocate(target, function).ok()?)));
    for (name, allocation) in heuristics.chain([("optimal", solution.allocation.clone())]) {
        let cost = Cost::of(target, function, &allocation, &weights).spill_cost();
        if solution.bound.exceeds(cost) {
            let membership = in_model(target, function, &allocation);
            return fail(
                name,
                &allocation,
                format!("{cost} is below {:?}; in the model: {membership:?}", solution.bound),
            );
        }
    }
    Ok(())
}

#[test]
fn optimal_is_proved_and_no_allocator_is_below_the_bound() {
    for_all(400, Features::ALL, |case| check(case, Objective::SpillCost, Weights::default()));
}

#[test]
fn the_bound_holds_when_recomputing_and_storing_are_dear() {
    let weights = Weights { reload: 1.0, store: 3.0, recomputation: 2.5, ..Weights::default() };
    for_all(100, Features::ALL, move |case| check(case, Objective::SpillCost, weights));
}

#[test]
fn code_that_is_placed_afresh_is_proved() {
    for_all(200, Features::ALL, |case| check(case, Objective::TotalCost, Weights::default()));
}
