//! Each prover against the interpreter, on tiny functions whose short paths can all be tried.

use regcert_spec::text;
use regcert_testkit::Probe;
use regcert_validator::{Provers, Validator, Verdict};

#[test]
fn each_prover_agrees_with_the_interpreter_on_probes() {
    let cases = std::env::var("REGCERT_CASES").map_or(2000, |cases| cases.parse().unwrap());
    let (mut validators, mut counts) =
        ([Provers::Kernel, Provers::Z3].map(|one| Validator::new(one, None)), [0; 3]);
    for seed in 0..cases {
        let probe = Probe::new(seed);
        let Probe { target, function, allocation } = &probe;
        let [kernel, z3] = validators
            .each_mut()
            .map(|one| one.validate(target, function, allocation).unwrap().verdict);
        let case = || {
            format!(
                "seed {seed}: {kernel:?}, {z3:?}\n{}",
                text::print_function(target, function, Some(allocation))
            )
        };
        assert_eq!(kernel == Verdict::Proved, z3 == Verdict::Proved, "{}", case());
        match kernel {
            Verdict::Proved => assert!(!probe.is_wrong(), "{}", case()),
            Verdict::Refuted(_) => {}
            Verdict::Undecided(_) => assert!(!probe.is_wrong(), "{}", case()),
        }
        counts[usize::from(kernel != Verdict::Proved)
            + usize::from(matches!(kernel, Verdict::Undecided(_)))] += 1;
    }
    println!("proved, refuted, undecided: {counts:?}");
    assert!(
        counts[0] > cases / 4 && counts[1] > cases / 4 && counts[2] < cases / 100,
        "{counts:?}"
    );
}
