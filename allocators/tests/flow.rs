//! What `flow` promises, shown on functions whose best allocation is known. Every result is proved.

use regcert_allocators::{Options, by_name, with_options};
use regcert_spec::{Cost, Unit, Weights, text};
use regcert_testkit::{Features, for_all};
use regcert_validator::{Provers, Validator, Verdict};
use std::assert_matches;

/// Four registers, of which a call keeps two.
const TARGET: &str = "regcert 1
target four {
  register $r0..$r3 32
  class gpr = $r0..$r3
  moves gpr
  callee-saved $r2 $r3
  set @call = $r0 $r1
  set @all = $r0..$r3
}";

/// Checks the reloads, stores, recomputations, moves and callee saves of `body`.
#[track_caller]
fn check(body: &str, expected: [f64; 5]) {
    let file = format!("{TARGET}\nfunction f {{\nentry: {{frequency 1}}\n{body}\n}}");
    let Unit { target, function, .. } = text::parse(&file).unwrap().remove(0);
    let mut flow =
        with_options("flow", Options { verify_each: true, ..Options::default() }).unwrap();
    let allocation = flow.allocate(&target, &function).unwrap();
    let listing = text::print_function(&target, &function, Some(&allocation));
    let report = Validator::new(Provers::Kernel, None).validate(&target, &function, &allocation);
    assert_matches!(report.unwrap().verdict, Verdict::Proved, "{listing}");
    let Cost { reloads, stores, recomputations, moves, callee_saves } =
        Cost::of(&target, &function, &allocation, &Weights::default());
    let found = [reloads, stores, recomputations, moves, callee_saves];
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-9), "{found:?}\n{listing}");
}

#[test]
fn the_value_used_last_is_evicted() {
    let body = "%a = make\n%b = make\n%c = make\ncall {clobbers @call}\nuse %a\nuse %c
        call {clobbers @call}\nuse %a, %c\nret %b";
    check(body, [4.0, 1.0, 0.0, 0.0, 10.0]);
}

#[test]
fn a_constant_is_evicted_before_a_value_used_later() {
    let body = "%k = const {pure, cheap}\n%a = make\n%b = make\ncall {clobbers @call}
        use %k\nuse %a\nret %b";
    check(body, [0.0, 0.0, 0.2, 0.0, 10.0]);
}

#[test]
fn a_rare_call_in_a_loop_pays_for_its_own_spill() {
    let body = "%a = make\njump -> head
        head: {frequency 100}\nuse %a\nbranch -> rare {frequency 0.5}, latch {frequency 99.5}
        rare: {frequency 0.5}\ncall {clobbers @all}\njump -> latch
        latch: {frequency 100}\nbranch -> head {frequency 99}, exit {frequency 1}
        exit: {frequency 1}\nret";
    check(body, [2.0, 0.5, 0.0, 0.0, 0.0]);
}

#[test]
fn a_value_is_reloaded_once_below_a_join() {
    let body = "%a = make\nbranch -> left, right
        left: {frequency 1}\ncall {clobbers @all}\njump -> join
        right: {frequency 1}\ncall {clobbers @all}\njump -> join
        join: {frequency 1}\nret %a";
    check(body, [4.0, 1.0, 0.0, 0.0, 0.0]);
}

#[test]
fn a_use_behind_an_inner_loop_counts() {
    let body = "%a = make\n%b = make\n%k = const {pure, cheap}\njump -> outer
        outer: {frequency 10}\ncall {clobbers @call}\nuse %k, %b\njump -> inner
        inner: {frequency 1000}\nbranch -> inner {frequency 990}, latch {frequency 10}
        latch: {frequency 10}\nuse %a\nbranch -> outer {frequency 9}, exit {frequency 1}
        exit: {frequency 1}\nret";
    check(body, [0.0, 0.0, 2.0, 0.0, 10.0]);
}

/// `%a` is live across a call that runs with the given frequency.
fn slow_path(frequency: f64) -> String {
    format!(
        "%a = copy $r0\nbranch -> slow {{frequency {frequency}}}, fast {{frequency 1}}
        slow: {{frequency {frequency}}}\ncall {{clobbers @call}}\nret %a
        fast: {{frequency 1}}\nret %a"
    )
}

#[test]
fn an_argument_moves_to_a_saved_register_only_on_the_path_that_calls() {
    check(&slow_path(0.25), [0.0, 0.0, 0.0, 0.05, 5.0]);
}

#[test]
fn no_register_is_saved_for_a_call_that_hardly_runs() {
    check(&slow_path(0.01), [0.04, 0.01, 0.0, 0.0, 0.0]);
}

#[test]
fn values_that_fit_are_moved_and_never_spilled() {
    let body = "%a = make\nop {clobbers $r0 $r2 $r3}\nop {clobbers $r1 $r2 $r3}\nret %a";
    check(body, [0.0, 0.0, 0.0, 0.2, 0.0]);
}

#[test]
fn the_result_does_not_depend_on_earlier_functions() {
    let used = std::sync::Mutex::new(by_name("flow").unwrap());
    for_all(300, Features::ALL, move |case| {
        let fresh = by_name("flow").unwrap().allocate(&case.target, &case.function);
        let again = used.lock().unwrap().allocate(&case.target, &case.function);
        if fresh == again { Ok(()) } else { Err("a used allocator differs".to_owned()) }
    });
}
