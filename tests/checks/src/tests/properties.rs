//! Properties of generated cases. `REGCERT_CASES` makes a run longer.

use super::forgery::forgeries;
use super::with_judge;
use crate::Outcome;
use regcert_allocators::{NAMES, Options, by_name, passes, with_options};
use regcert_spec::{Allocation, Cost, NamedAllocation, Unit, Weights, json, text};
use regcert_testkit::{Case, Features, Mutation, for_all};
use regcert_validator::{Provers, Validator, Verdict};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

/// The allocation by an allocator that the case itself chooses.
fn some_allocation(case: &Case) -> Result<Allocation, String> {
    let name = NAMES[case.seed() as usize % NAMES.len()];
    let allocation = by_name(name).unwrap().allocate(&case.target, &case.function);
    allocation.map_err(|error| format!("{name}: {error}"))
}

#[test]
fn every_allocator_is_proved_and_agrees_with_the_interpreter() {
    assert!(!NAMES.is_empty());
    for_all(300, Features::ALL, |case| {
        let Case { target, function, .. } = case;
        let options =
            Options { hints: case.seed() % 4 != 0, verify_each: true, ..Options::default() };
        for name in NAMES {
            let allocated = with_options(name, options).unwrap().allocate(target, function);
            allocated
                .map_err(|error| error.to_string())
                .and_then(|allocation| {
                    with_judge(|judge| judge.prove(target, function, &allocation, case.seed()))
                })
                .map_err(|why| format!("{why}\nThe allocator is `{name}`."))?;
        }
        Ok(())
    });
}

#[test]
fn an_allocator_gives_the_same_result_whatever_it_allocated_before() {
    let used = RefCell::new(Vec::from_iter(NAMES.iter().map(|name| by_name(name).unwrap())));
    for_all(200, Features::ALL, move |Case { target, function, .. }| {
        for (name, used) in NAMES.iter().zip(used.borrow_mut().iter_mut()) {
            if used.allocate(target, function) != by_name(name).unwrap().allocate(target, function)
            {
                return Err(format!("`{name}` keeps state from one function to the next"));
            }
        }
        Ok(())
    });
}

#[test]
fn the_provers_agree_and_accept_no_wrong_mutant() {
    let caught = Rc::new(RefCell::new(BTreeSet::new()));
    let record = caught.clone();
    for_all(80, Features::ALL, move |case| {
        let (Case { target, function, .. }, original, seed) =
            (case, some_allocation(case)?, case.seed());
        let invariants = with_judge(|judge| judge.prove(target, function, &original, seed))?;
        for (&mutation, seed) in Mutation::ALL.iter().zip(seed / 2..) {
            let Some(mutant) = mutation.apply(target, function, &original, seed) else { continue };
            let outcome = with_judge(|judge| {
                judge.try_mutant(target, function, (&original, &invariants), &mutant, seed)
            });
            if matches!(outcome?, Outcome::Illegal | Outcome::WrongRead) {
                record.borrow_mut().insert(mutation);
            }
        }
        Ok(())
    });
    // Only LLVM's allocations have variants to alter; the campaign has those.
    let idle: Vec<_> =
        Mutation::ALL.iter().filter(|kind| !caught.borrow().contains(kind)).collect();
    assert!(
        idle.iter().all(|&&kind| kind == Mutation::AlterVariant),
        "no wrong mutant from {idle:?}"
    );
}

#[test]
fn no_false_invariants_prove_a_wrong_mutant() {
    for_all(100, Features::ALL, |case| {
        let (Case { target, function, .. }, original, seed) =
            (case, some_allocation(case)?, case.seed());
        let honest = with_judge(|judge| judge.prove(target, function, &original, seed))?;
        let mut inference = Validator::new(Provers::Kernel, None);
        let kinds = [
            Mutation::OtherRegister,
            Mutation::ShareSlot,
            Mutation::DropStep,
            Mutation::OtherMoveRule,
        ];
        let kinds = kinds.iter().cycle().skip(seed as usize % kinds.len()).take(kinds.len());
        let mut mutants = kinds.filter_map(|kind| kind.apply(target, function, &original, seed));
        let Some(wrong) = mutants.find(|mutant| {
            let report = inference.validate(target, function, mutant);
            report.is_ok_and(|report| matches!(report.verdict, Verdict::Refuted(_)))
        }) else {
            return Ok(());
        };
        let forged = [forgeries(&honest, seed, 2), forgeries(&inference.invariants(), seed, 2)];
        with_judge(|judge| {
            forged
                .iter()
                .flatten()
                .try_for_each(|forged| judge.withstand(target, function, &wrong, forged))
        })
    });
}

#[test]
fn text_and_json_round_trip() {
    for_all(300, Features::ALL, |case| {
        let (target, function, original) = (&case.target, &case.function, some_allocation(case)?);
        let mutation = Mutation::ALL[case.seed() as usize / 8 % Mutation::ALL.len()];
        let mutant = mutation.apply(target, function, &original, case.seed());
        let named =
            |allocation| NamedAllocation { allocator: "some".into(), seconds: None, allocation };
        let allocations = [Some(original), mutant].into_iter().flatten().map(named).collect();
        let units =
            [Unit { target: target.clone().into(), function: function.clone(), allocations }];
        let (as_text, as_json) = (text::print(&units), json::print(&units));
        for read in [text::parse(&as_text), json::parse(&as_json)] {
            let read = &read.map_err(|error| format!("{as_text}\n{error}"))?[0];
            let unlabelled =
                regcert_spec::Function { labels: Default::default(), ..read.function.clone() };
            let listings = |unit: &Unit| -> Vec<regcert_spec::Listing> {
                unit.allocations.iter().map(|named| (&named.allocation).into()).collect()
            };
            if *read.target != *target
                || unlabelled != *function
                || listings(read) != listings(&units[0])
            {
                return Err(format!("{as_text}\ncomes back as\n{}", text::print([read])));
            }
        }
        Ok(())
    });
}

#[test]
fn passes_keep_every_allocation_correct_and_add_no_cost() {
    for_all(300, Features::ALL, |case| {
        let (Case { target, function, .. }, original) = (case, some_allocation(case)?);
        let (weights, mut validator) = (Weights::default(), Validator::new(Provers::Kernel, None));
        let mut prove =
            |allocation: &Allocation| match validator.validate(target, function, allocation) {
                Ok(report) if report.verdict == Verdict::Proved => Ok(()),
                other => Err(format!(
                    "{}\n{other:?}",
                    text::print_function(target, function, Some(allocation))
                )),
            };
        for names in [&["all"][..], &["hoist", "dead", "hoist"]] {
            let mut improved = original.clone();
            let mut manager = passes::pipeline(names, &weights).unwrap();
            let result = manager.run(target, function, &mut improved, Some(&mut prove));
            let before = || text::print_function(target, function, Some(&original));
            result.map_err(|error| format!("{}\n{error}", before()))?;
            prove(&improved)?;
            let [old, new] =
                [&original, &improved].map(|it| Cost::of(target, function, it, &weights));
            if new.total_cost() > old.total_cost() + 1e-6 {
                return Err(format!(
                    "{}\n{names:?} raise the cost from {old:?} to {new:?}",
                    before()
                ));
            }
        }
        Ok(())
    });
}
