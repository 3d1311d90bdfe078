//! The kernel alone, with the plainest possible inference, so that `cargo mutants` is quick.

use regcert_kernel::{
    Application, Base, Claim, ClaimId, Failure, Invariants, Segment, Summary, Term, check,
};
use regcert_spec::{Allocation, Function, Target, Unit, text};
use regcert_testkit::Probe;
use std::assert_matches;

/// Adds whatever the kernel could ask for, until there is nothing to add.
fn infer(summary: &mut Summary) -> Vec<Vec<ClaimId>> {
    let mut claims: Vec<Vec<ClaimId>> = vec![Vec::new(); summary.points().len()];
    for _ in 0..40 {
        let before = claims.clone();
        let mut asked: Vec<_> = summary
            .guards(&claims)
            .into_iter()
            .map(|guard| (guard.point, guard.needs.unwrap_or_default()))
            .collect();
        for point in summary.reachable_from(&[0]) {
            let mut needs = summary.needs(point).to_vec();
            summary.run(point);
            for next in summary.successors(point).to_vec() {
                claims[next as usize]
                    .iter()
                    .for_each(|&claim| _ = summary.pull_back(claim, &mut needs));
            }
            asked.push((point, needs));
        }
        for (point, needs) in asked {
            claims[point].extend(needs);
            claims[point].sort();
            claims[point].dedup();
        }
        if claims == before {
            break;
        }
    }
    claims
}

fn export(summary: &Summary, term: Term, applications: &mut Vec<Application>) -> Term {
    let Base::Applied(number) = term.0 else { return term };
    let mut application = summary.application(number).clone();
    application
        .inputs
        .iter_mut()
        .for_each(|input| input.0 = export(summary, input.0, applications));
    applications.push(application);
    Term(Base::Applied(applications.len() as u32 - 1), term.1)
}

/// The weakest invariants, with each point's claims listed apart.
fn weakest(
    summary: &mut Summary,
    target: &Target,
    function: &Function,
    allocation: &Allocation,
) -> Invariants {
    let mut invariants = Invariants::default();
    if summary.build(target, function, allocation).is_ok() {
        for point in infer(summary) {
            let first = invariants.claims.len() as u32;
            for claim in point.into_iter().map(|id| summary.claim(id)) {
                let [source, allocated] = [claim.source, claim.allocated]
                    .map(|term| export(summary, term, &mut invariants.applications));
                invariants.claims.push(Claim { source, allocated, ..claim });
            }
            invariants.points.push((first..invariants.claims.len() as u32).collect());
        }
    }
    invariants
}

/// Checks a right allocation, which must need every one of its weakest invariants.
fn assert_proved(
    invariants: &Invariants,
    target: &Target,
    function: &Function,
    allocation: &Allocation,
    name: &str,
) {
    let assumptions = check(target, function, allocation, invariants)
        .unwrap_or_else(|failure| panic!("{name}: {failure}"));
    assert_eq!(assumptions.is_empty(), allocation.variants.is_empty(), "{name}");
    assert!(assumptions.iter().all(|assumption| assumption.contains('`')), "{name}");
    for (point, claims) in invariants.points.iter().enumerate() {
        for position in 0..claims.len() {
            let mut weaker = invariants.clone();
            weaker.points[point].remove(position);
            assert!(
                check(target, function, allocation, &weaker).is_err(),
                "{name} without claim {position} of point {point}"
            );
        }
    }
}

fn read(path: &std::path::Path) -> Vec<Unit> {
    text::parse(&std::fs::read_to_string(path).unwrap())
        .unwrap_or_else(|error| panic!("{path:?}: {error}"))
}

#[test]
fn faults_are_rejected_and_their_twins_accepted() {
    let (mut summary, mut files) = (Summary::default(), 0);
    for file in
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/faults")).unwrap()
    {
        for Unit { target, function, allocations } in read(&file.unwrap().path()) {
            for named in allocations {
                let invariants = weakest(&mut summary, &target, &function, &named.allocation);
                if named.allocator == "corrected" {
                    assert_proved(
                        &invariants,
                        &target,
                        &function,
                        &named.allocation,
                        &function.name,
                    );
                } else {
                    assert!(
                        check(&target, &function, &named.allocation, &invariants).is_err(),
                        "{}",
                        function.name
                    );
                }
            }
        }
        files += 1;
    }
    assert!(files >= 40);
}

#[test]
fn probes_are_accepted_when_the_interpreter_finds_no_fault() {
    // These are right, but meet the limits that `docs/validator.md` lists.
    let undecided = [523, 759, 1089, 1242, 1254, 1451, 1920, 2227];
    let mut summary = Summary::default();
    let mut right_but_rejected = Vec::new();
    for seed in 0..3000 {
        let probe = Probe::new(seed);
        let Probe { target, function, allocation } = &probe;
        let invariants = weakest(&mut summary, target, function, allocation);
        let accepted = check(target, function, allocation, &invariants).is_ok();
        let is_wrong = probe.is_wrong();
        assert!(!(accepted && is_wrong), "seed {seed}");
        right_but_rejected.extend((!accepted && !is_wrong).then_some(seed));
    }
    assert_eq!(right_but_rejected, undecided);
}

#[test]
fn skipping_moves_along_a_value_and_leaves_uniform_bits_alone() {
    assert_eq!(Term(Base::Cell(1), 8).skip(16), Term(Base::Cell(1), 24));
    assert_eq!([Term::ZERO, Term::UNDEFINED].map(|it| it.skip(16)), [Term::ZERO, Term::UNDEFINED]);
}

/// Block `dead` cannot be reached, so its claims need only be in the language.
const WITH_DEAD_BLOCK: &str = "regcert 1
target tiny {
  register $r0 $r1 64
  class gpr = $r0 $r1
}
function f {
entry:
  %x = op
  ret
dead:
  ret
}
allocation right {
  frame 8
entry:
  $r0 = op
  ret
dead:
  ret
}";

#[test]
fn claims_outside_the_language_are_rejected() {
    let Unit { target, function, allocations } = text::parse(WITH_DEAD_BLOCK).unwrap().remove(0);
    let cell = |number| Term(Base::Cell(number), 0);
    let (register, source_register, variable, slot) = (cell(1), cell(2), cell(4), cell(5));
    let applied = |inputs: Vec<Term>| Application {
        op: 0,
        result: 0,
        inputs: inputs.into_iter().map(|term| Segment(term, 1)).collect(),
    };
    let understood = |application: Application, source: Term, allocated: Term, width: u16| {
        let claims = vec![Claim { source, allocated, width }];
        let invariants =
            Invariants { applications: vec![application], claims, points: vec![vec![], vec![0]] };
        let checked = check(&target, &function, &allocations[0].allocation, &invariants);
        assert_matches!(checked, Ok(_) | Err(Failure::BadInvariants));
        checked.is_ok()
    };
    let (call, zeros) = (Term(Base::Applied(0), 0), |number| Term(Base::ZerosOf(number), 0));
    for (source, allocated, width, expected) in [
        (variable, register, 64, true),
        (source_register, slot, 64, true),
        (zeros(4), Term::UNDEFINED, 1, true),
        (variable, Term::ZERO, 1, true),
        (variable, call, 1, true),
        (call, register, 1, true),
        (Term::ZERO, register, 1, true),
        (variable, register, 0, false),
        (variable, register, u16::MAX, false),
        (register, register, 1, false),
        (slot, register, 1, false),
        (variable, variable, 1, false),
        (variable, cell(6), 1, false),
        (zeros(1), register, 1, false),
        (variable, zeros(1), 1, false),
        (variable, zeros(4), 1, false),
        (variable, Term(Base::Zero, 1), 1, false),
        (variable, Term(Base::Result(0), 0), 1, false),
        (variable, Term(Base::Joined(0), 0), 1, false),
        (variable, Term(Base::Applied(1), 0), 1, false),
        (Term::UNDEFINED, register, 1, false),
        (Term::ZERO, Term::UNDEFINED, 1, false),
        (call, Term::ZERO, 1, false),
    ] {
        assert_eq!(
            understood(applied(Vec::new()), source, allocated, width),
            expected,
            "{source:?} in {allocated:?}"
        );
    }
    assert!(understood(applied(vec![register; 63]), variable, call, 1));
    assert!(!understood(applied(vec![register; 64]), variable, call, 1));
    assert!(!understood(applied(vec![variable]), variable, call, 1));
    assert!(!understood(applied(vec![register]), call, register, 1));

    let mut summary = Summary::default();
    assert_eq!(summary.check(&[]), Err(Failure::BadInvariants));
    summary.build(&target, &function, &allocations[0].allocation).unwrap();
    assert_eq!(summary.check(&[vec![], vec![]]), Ok(()));
    assert_eq!(summary.check(&[vec![]]), Err(Failure::BadInvariants));
    assert_eq!(summary.check(&[vec![], vec![ClaimId(0)]]), Err(Failure::BadInvariants));
}
