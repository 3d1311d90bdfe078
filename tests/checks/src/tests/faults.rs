//! The files of `tests/faults`. Each has an allocation named `corrected`, and wrong ones that are
//! named for why they are wrong: a rule of legality, or `wrong read by` an opcode.

use super::forgery::forgeries;
use super::with_judge;
use crate::Judge;
use regcert_spec::{Allocation, Function, Unit, text};
use regcert_validator::{Provers, Refutation, Validator, Verdict};
use std::fs;

/// Calls `test` with each wrong allocation, its reason and its corrected twin.
fn for_each_fault(test: impl Fn(&mut Judge, &Unit, &str, [&Allocation; 2]) -> Result<(), String>) {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../faults");
    let (mut files, mut failures) = (0, String::new());
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let units = text::parse(&fs::read_to_string(&path).unwrap());
        let unit = &units.unwrap_or_else(|error| panic!("{}: {error}", path.display()))[0];
        let (twin, faults) = unit.allocations.split_last().unwrap();
        assert!(twin.allocator == "corrected" && !faults.is_empty(), "{}", path.display());
        for fault in faults {
            let pair = [&fault.allocation, &twin.allocation];
            if let Err(why) = with_judge(|judge| test(judge, unit, &fault.allocator, pair)) {
                failures += &format!("{}: {why}\n", path.display());
            }
        }
        files += 1;
    }
    assert!(files >= 40 && failures.is_empty(), "{failures}");
}

fn reason(function: &Function, verdict: &Verdict) -> String {
    match verdict {
        Verdict::Refuted(refutation) => match &**refutation {
            Refutation::Illegal(violation) => violation.rule.to_owned(),
            Refutation::WrongRead(read) => {
                format!("wrong read by {}", function.op(read.inst).opcode)
            }
        },
        other => format!("{other:?}"),
    }
}

#[test]
fn each_prover_refutes_each_fault_for_its_reason() {
    for_each_fault(|judge, Unit { target, function, .. }, expected, [wrong, _]| {
        let verdicts = judge.verdicts(target, function, wrong, None)?;
        let stray = verdicts.iter().find(|(_, verdict)| reason(function, verdict) != expected);
        stray.map_or(Ok(()), |stray| Err(format!("expected {expected}, got {stray:?}")))
    });
}

#[test]
fn each_prover_proves_each_corrected_twin() {
    for_each_fault(|judge, Unit { target, function, .. }, _, [_, twin]| {
        let invariants = judge.prove(target, function, twin, 0)?;
        let replayed = judge.verdicts(target, function, twin, Some(&invariants))?;
        assert!(replayed.iter().all(|(_, verdict)| *verdict == Verdict::Proved), "{replayed:?}");
        Ok(())
    });
}

#[test]
fn no_false_invariants_prove_a_fault() {
    for_each_fault(|judge, Unit { target, function, .. }, _, [wrong, twin]| {
        let of_twin = judge.prove(target, function, twin, 0)?;
        // What inference found for the wrong allocation is what it would need to be true.
        let mut inference = Validator::new(Provers::Kernel, None);
        inference.validate(target, function, wrong).map_err(|error| error.to_string())?;
        let wished = inference.invariants();
        let forged = [forgeries(&of_twin, 0, 6), forgeries(&wished, 0, 6), vec![of_twin, wished]];
        forged
            .iter()
            .flatten()
            .try_for_each(|forged| judge.withstand(target, function, wrong, forged))
    });
}
