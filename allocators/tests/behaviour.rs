//! What each allocator promises, shown on small functions. Every result is proved.

use regcert_allocators::basic::{Board, Driver, Policy};
use regcert_allocators::intervals::IntervalId;
use regcert_allocators::{
    AllocError, Allocator, Context, Counter, NAMES, Options, Pipeline, Statistics, with_options,
};
use regcert_spec::{Cost, RegId, Unit, Weights, text};
use regcert_testkit::{Features, for_all};
use regcert_validator::{Provers, Validator, Verdict};
use std::assert_matches;

const TARGET: &str = "regcert 1
target tiny {
  register $r0..$r2 32
  register $flags 8
  register $p0 $p1 8
  class gpr = $r0..$r2
  class predicate = $p0 $p1 {unspillable}
  moves gpr
  move pmov: predicate = predicate
}";

fn options() -> Options {
    Options { verify_each: true, ..Options::default() }
}

fn unit(body: &str) -> Unit {
    let file = format!("{TARGET}\nfunction f {{\nentry:\n{body}\n}}");
    text::parse(&file).unwrap_or_else(|error| panic!("{error}")).remove(0)
}

fn run_with(allocator: &mut dyn Allocator, body: &str) -> (Statistics, Cost) {
    let Unit { target, function, .. } = unit(body);
    let allocation = allocator.allocate(&target, &function).unwrap();
    let report = Validator::new(Provers::Kernel, None).validate(&target, &function, &allocation);
    let listing = text::print_function(&target, &function, Some(&allocation));
    assert_matches!(report.unwrap().verdict, Verdict::Proved, "{listing}");
    println!("{listing}");
    (
        allocator.statistics().unwrap().clone(),
        Cost::of(&target, &function, &allocation, &Weights::default()),
    )
}

fn run(name: &str, body: &str) -> (Statistics, Cost) {
    run_with(&mut *with_options(name, options()).unwrap(), body)
}

#[test]
fn the_data_structures_stay_sound_on_generated_functions() {
    for_all(150, Features::ALL, |case| {
        NAMES.iter().try_for_each(|name| {
            let result =
                with_options(name, options()).unwrap().allocate(&case.target, &case.function);
            result.map(drop).map_err(|error| format!("{name}: {error}"))
        })
    });
}

#[test]
fn simple_loads_once_for_each_instruction_and_stores_each_def() {
    let (counts, _) =
        run("simple", "%a = make\n%b(tied) = add %a, %a\nuse %b\nuse %b(or-mem), %a\nret");
    assert_eq!((counts[Counter::Loads], counts[Counter::Stores]), (4, 2));
    assert_eq!(counts[Counter::FoldedAccesses] + counts[Counter::ConstraintMoves], 0);
}

/// Four values in three registers. `%cold` is the lightest, and is live first.
const CROWDED_LOOP: &str = "%cold = make\n%a = make\n%b = make\njump -> body
body:\n%c = op %a, %b\nuse %a, %b, %c\nbranch -> body, exit
exit:\nret %cold";

#[test]
fn the_value_that_a_loop_does_not_use_is_spilled_around_it() {
    for name in ["basic", "linear-scan", "ssa-scan"] {
        assert_eq!(run(name, CROWDED_LOOP).1.total_cost(), 5.0, "{name}");
    }
}

#[test]
fn linear_scan_rolls_back_to_the_start_of_what_it_spills() {
    let (counts, _) = run("linear-scan", CROWDED_LOOP);
    assert_eq!((counts[Counter::Backtracks], counts[Counter::Evictions]), (1, 1));
    assert!(counts.processed_per_interval() > 1.0);
}

#[test]
fn ssa_scan_reloads_once_where_basic_reloads_at_each_use() {
    let body = "%a = make\ncall {clobbers $r0 $r1 $r2}\nuse %a\nop {clobbers $r0}\nuse %a\nop {clobbers $r1}\nuse %a\nret";
    assert_eq!(run("ssa-scan", body).0[Counter::Loads], 1);
    assert_eq!(run("basic", body).0[Counter::Loads], 2);
}

#[test]
fn hints_remove_copies_and_can_be_switched_off() {
    let body = "%a = copy $r2\n%b(tied) = neg %a\n$r2 = copy %b\nret $r2";
    for name in ["basic", "linear-scan", "ssa-scan"] {
        assert_eq!(run(name, body).1.moves, 0.0, "{name}");
        let mut unhinted = with_options(name, Options { hints: false, ..options() }).unwrap();
        assert_eq!(run_with(&mut *unhinted, body).0[Counter::CopyMoves], 2, "{name}");
    }
}

#[test]
fn spills_fold_into_operands_that_accept_memory() {
    let (counts, _) = run("linear-scan", "%a = make\ncall {clobbers $r0 $r1 $r2}\nret %a(or-mem)");
    assert_eq!((counts[Counter::Loads], counts[Counter::FoldedAccesses]), (0, 1));
}

#[test]
fn a_constant_is_recomputed_unless_that_would_clobber_live_flags() {
    let start = "%zero = xor {pure, cheap, clobbers $flags}\ncall {clobbers $r0 $r1 $r2}";
    let (counts, _) = run("basic", &format!("{start}\nret %zero"));
    assert_eq!((counts[Counter::Recomputations], counts[Counter::Stores]), (1, 0));
    let (counts, _) = run("basic", &format!("{start}\n$flags = cmp\nret $flags, %zero"));
    assert_eq!((counts[Counter::Recomputations], counts[Counter::Loads]), (0, 1));
}

#[test]
fn a_value_is_stored_on_the_rare_path_that_needs_it() {
    let body = "%a = make\nbranch -> hot, rare
hot: {frequency 0.75}\nret %a
rare: {frequency 0.25}\ncall {clobbers $r0 $r1 $r2}\nret %a";
    assert_eq!(run("ssa-scan", body).1.stores, 0.25);
}

#[test]
fn slots_are_shared_but_not_after_a_call_that_returns_twice() {
    let frame = |kind: &str| {
        let body =
            format!("%a = make\nsetjmp {{{kind}}} -> next\nnext:\nuse %a\n%b = make\ncall\nret %b");
        run("simple", &body);
        let Unit { target, function, .. } = unit(&body);
        with_options("simple", options()).unwrap().allocate(&target, &function).unwrap().frame_size
    };
    assert_eq!((frame("call"), frame("returns-twice")), (4, 8));
}

#[test]
fn a_slot_that_a_second_return_reads_never_holds_another_value() {
    let setjmp = "setjmp {returns-twice, clobbers $r0 $r1 $r2} -> next\nnext:\nuse %p";
    let call = "call {clobbers $r0 $r1 $r2}";
    let parameter =
        format!("%a = make\njump -> loop(%a)\nloop(%p):\n{setjmp}\n%b = make\njump -> loop(%b)");
    let tied_def = format!(
        "%p = make\n{setjmp}\n%b = make\n%p(or-mem, tied) = step %b(or-mem)\n{call}\nret %p"
    );
    for name in NAMES {
        run(name, &parameter);
        run(name, &tied_def);
    }
}

/// The result `%x` of a terminator goes to `join` as itself and as `%q`, and to `top` as `%p`.
fn result_on_unsplittable_edges(second_argument: &str) -> String {
    format!(
        "%a = make\njump -> top(%a)
top(%p):\n%x = goto %p
 -> join(%x) {{unsplittable}}
 -> top(%x) {{unsplittable}}
 -> other {{unsplittable}}
other:\n%x = make\njump -> join({second_argument})
join(%q):\nret %q, %x, %p"
    )
}

#[test]
fn results_and_arguments_cross_unsplittable_edges() {
    NAMES.iter().for_each(|name| drop(run(name, &result_on_unsplittable_edges("%x"))));
}

#[test]
fn values_that_must_land_in_one_register_cannot_differ_on_another_edge() {
    let Unit { target, function, .. } = unit(&result_on_unsplittable_edges("%p"));
    for name in NAMES {
        let error =
            with_options(name, options()).unwrap().allocate(&target, &function).unwrap_err();
        assert!(error.to_string().contains("block `join` takes two values"), "{error}");
    }
}

#[test]
fn an_unspillable_value_dodges_clobbers_or_is_refused() {
    let body =
        "%p:predicate = test\nop {clobbers $p0}\njump -> next\nnext:\nop {clobbers $p1}\nret %p";
    let Unit { target, function, .. } =
        unit("%p:predicate = test\ncall {clobbers $p0 $p1}\nret %p");
    for name in NAMES {
        assert_eq!(run(name, body).0[Counter::Stores], 0);
        let error = with_options(name, options()).unwrap().allocate(&target, &function);
        assert_matches!(error, Err(AllocError::Unsatisfiable { inst, .. }) if inst.0 == 1);
    }
}

#[test]
fn another_policy_plugs_into_the_queue_of_basic() {
    struct SpillEverything;
    impl Policy for SpillEverything {
        fn select_or_split(
            &mut self,
            cx: &Context,
            board: &mut Board,
            id: IntervalId,
        ) -> Option<RegId> {
            if board.intervals[id].is_spillable() {
                board.spill(cx, id);
            }
            None
        }
    }
    let (_, cost) =
        run_with(&mut Pipeline::new(Driver::new(SpillEverything), options()), CROWDED_LOOP);
    assert!(cost.spill_cost() > 50.0);
}
