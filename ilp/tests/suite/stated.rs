//! Bounds and memberships of functions whose answers can be worked out on paper.

use regcert_ilp::{Options, lower_bound, problem};
use regcert_spec::model::in_model;
use regcert_spec::{Unit, Weights, text};

const TARGET: &str = "regcert 1
    target small {
      bank integer
      register $r0..$r2 32
      class r = $r0..$r2
      moves r
      bank vector
      register $f0 32
      class f = $f0
      moves f
      move out: f = r
      move back: r = f
    }\n";

fn unit(source: &str) -> Unit {
    text::parse(&format!("{TARGET}{source}")).expect(source).remove(0)
}

fn bound(body: &str) -> f64 {
    let unit = unit(&format!("function f {{\nentry:\n{body}\n}}"));
    let bound = lower_bound(&unit.target, &unit.function, &Options::default()).expect(body);
    assert!(bound.is_exact, "{body}");
    (bound.value * 1e6).round() / 1e6
}

const CALL: &str = "call {clobbers $r0 $r1}";

#[test]
fn one_register_survives_a_call() {
    assert_eq!(bound(&format!("%a = op\n{CALL}\nret %a")), 0.0);
    assert_eq!(bound(&format!("%a = op\n%b = op\n{CALL}\nret %a, %b")), 5.0);
}

#[test]
fn copies_share_a_register() {
    assert_eq!(bound(&format!("%a = op\n%b = copy %a\n{CALL}\nret %a, %b")), 0.0);
}

#[test]
fn one_store_serves_two_reloads() {
    assert_eq!(bound(&format!("%a = op\n%b = op\n{CALL}\nop %a, %b\n{CALL}\nret %a, %b")), 9.0);
}

#[test]
fn dead_code_needs_no_register() {
    assert_eq!(bound(&format!("%a = op\n%b = op\n{CALL}\n%c = neg %b {{pure}}\nret %a")), 0.0);
}

#[test]
fn values_are_recomputed_with_and_without_inputs() {
    assert_eq!(bound(&format!("%a = op\n%b = const {{pure, cheap}}\n{CALL}\nret %a, %b")), 0.2);
    assert_eq!(bound(&format!("%a = op\n%b = neg %a {{pure}}\n{CALL}\nret %a, %b")), 1.0);
}

#[test]
fn a_join_of_a_stored_value_needs_a_slot_of_its_own() {
    let all = "call {clobbers $r0 $r1 $r2}";
    let arms = "left: {frequency 1}\njump -> join(%a) {frequency 1}\nright: {frequency 0}\n%b = op\njump -> join(%b) {frequency 0}";
    let body = format!(
        "%a = op\nbr -> left {{frequency 1}}, right {{frequency 0}}\n{arms}\njoin(%x): {{frequency 1}}\n{all}\nret %a, %x"
    );
    assert_eq!(bound(&body), 10.0);
}

#[test]
fn parking_in_another_bank_is_outside_the_model() {
    let function = format!("function f {{\nentry:\n%a = op\n%b = op\n{CALL}\nret %a, %b\n}}\n");
    let membership = |place: &str| {
        let unit = unit(&format!(
            "{function}allocation x {{\nentry:\n$r2 = op\n$r0 = op\n{place} = $r0\ncall\n$r0 = {place}\nret $r2, $r0\n}}"
        ));
        in_model(&unit.target, &unit.function, &unit.allocations[0].allocation)
    };
    assert_eq!(membership("[0]"), Ok(()));
    assert!(membership("$f0").is_err_and(|outside| outside.cause.contains("outside its pool")));
}

#[test]
fn exported_models_have_the_same_optimum() {
    let unit = unit(&format!(
        "function f {{\nentry:\n%a = op\n%b = op\n{CALL}\nop %a, %b\n{CALL}\nret %a, %b\n}}"
    ));
    let problem = problem(&unit.target, &unit.function, &Weights::default());
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("f.lp", problem.to_lp()), ("f.mps", problem.to_mps())] {
        let path = folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        let path = std::ffi::CString::new(path.to_str().unwrap()).unwrap();
        let mut model = highs::ColProblem::new().optimise(highs::Sense::Minimise);
        // SAFETY: the model is live and the path is a C string.
        assert_eq!(
            unsafe { highs_sys::Highs_readModel(model.as_mut_ptr(), path.as_ptr()) },
            0,
            "{name}"
        );
        assert!((model.solve().objective_value() - 9.0).abs() < 1e-6, "{name}");
    }
}
