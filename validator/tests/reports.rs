//! What the validator says: the wording of refutations, time limits, and the SMT-LIB export.

use regcert_spec::{Unit, text};
use regcert_validator::{Provers, Validator, Verdict, smtlib};
use std::assert_matches;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

const LOOP: &str = "regcert 1
target riscv64
function sum {
entry:
  %n = load
  jump -> head
head:
  use %n
  %t = load
  branch %t -> head, done
done:
  ret
}
allocation wrong {
entry:
  $a0 = load
  jump
head:
  use $a0
  $a0 = load
  branch $a0
done:
  ret
}
allocation right {
entry:
  $a0 = load
  jump
head:
  use $a0
  $a1 = load
  branch $a1
done:
  ret
}
";

fn example() -> Unit {
    text::parse(LOOP).unwrap().remove(0)
}

#[test]
fn a_refutation_names_the_read_the_value_the_write_and_the_path() {
    let Unit { target, function, allocations } = example();
    let wrong = &allocations[0].allocation;
    let report = Validator::new(Provers::Kernel, None).validate(&target, &function, wrong).unwrap();
    let Verdict::Refuted(refutation) = report.verdict else { panic!("{report:?}") };
    let expected = "\
error: `use` reads the wrong value for `n`
 --> sum, block head:1:1
  |
1 | use $a0
  | ^^^^^^^ `$a0` should hold `n`
2 | $a0 = load
  | ---------- this writes `$a0`
3 | branch $a0
  |
  = note: the source instruction is `use %n`
  = note: expected operand 0 of `%n = load`
  = note:    found operand 0 of `%t = load`
  = note: on the path entry -> head -> head";
    assert_eq!(refutation.render(&target, &function, wrong, false), expected);
}

/// The message for `allocation`, with `body` between the def of `%n` and its use.
fn render_refutation(body: &str, allocation: &str) -> String {
    let file = format!(
        "regcert 1\ntarget x86-64\nfunction f {{\nentry:\n{body}\nret %n($rax)\n}}
        allocation wrong {{\nentry:\n{allocation}\nret $rax\n}}"
    );
    let padding = "work\n".repeat(6);
    let Unit { target, function, allocations } =
        text::parse(&file.replace("; ", &format!("\n{padding}"))).unwrap().remove(0);
    let wrong = &allocations[0].allocation;
    let report = Validator::new(Provers::Kernel, None).validate(&target, &function, wrong).unwrap();
    let Verdict::Refuted(refutation) = report.verdict else { panic!("{report:?}") };
    refutation.render(&target, &function, wrong, false)
}

/// Asserts that `message` has `label` just under the instruction `step`.
#[track_caller]
fn assert_labelled(message: &str, step: &str, label: &str) {
    let lines: Vec<_> = message.lines().collect();
    let is_labelled = |pair: &[&str]| pair[0].ends_with(step) && pair[1].ends_with(label);
    assert!(lines.windows(2).any(is_labelled), "{message}");
}

#[test]
fn a_refutation_shows_the_write_that_destroyed_the_expected_value() {
    let body = "%n = copy $rdi\n%x = load; next; next; next";
    let in_slot = "this overwrites the expected value in `[0]`";
    for (allocation, step, label) in [
        // The store is between the def of the wrong value and its reload.
        (
            "[0] = $rdi\n$rcx = load; next\n[0] = $rcx; next; next\n$rax = [0]",
            "store, $rcx",
            in_slot,
        ),
        // A later store hides it.
        (
            "[0] = $rdi\n$rcx = load; next\n[0] = $rcx; next\n[0] = $rdx; next\n$rax = [0]",
            "store, $rcx",
            in_slot,
        ),
        // More moves follow the reload.
        (
            "[0] = $rdi\n$rcx = load; next\n[0] = $rcx; next\n$rbx = [0]\n[8] = $rbx; next\n$rax = [8]",
            "store, $rcx",
            in_slot,
        ),
        // The last copy is lost in a register from which nothing is moved.
        (
            "$rdi = load; next; next; next\n$rax = [0]",
            "$rdi = load",
            "this overwrites the expected value in `rdi`",
        ),
        // The slot never held the value.
        (
            "$rcx = load; next\n[0] = $rcx; next; next\n$rax = [0]",
            "store, $rcx",
            "this moves the wrong value",
        ),
    ] {
        assert_labelled(&render_refutation(body, allocation), step, label);
    }
}

#[test]
fn a_refutation_follows_a_pure_result_and_a_part_of_a_slot() {
    let body = "%n = add 1, $rdi {pure}\n%x = load; next; next";
    let allocation =
        "$rbx = add 1, $rdi\n[0] = $rbx\n$rcx = load; next\n[4] = $ecx; next\n$rax = [0]";
    let message = render_refutation(body, allocation);
    assert_labelled(&message, "$ecx", "this overwrites the expected value in `[4]`");
    assert!(message.contains("the expected value is still in `rbx`"), "{message}");
}

#[test]
fn running_out_of_time_proves_nothing() {
    let Unit { target, function, allocations } = example();
    for provers in [Provers::Kernel, Provers::Z3, Provers::Both] {
        let mut validator = Validator::new(provers, Some(Duration::ZERO));
        let verdict =
            validator.validate(&target, &function, &allocations[1].allocation).unwrap().verdict;
        assert!(
            matches!(&verdict, Verdict::Undecided(why) if why.contains("time limit")),
            "{verdict:?}"
        );
    }
}

/// Each trip around the loop could wrap the claim about `%x` in any of six ops.
#[test]
fn a_wrong_value_that_a_loop_of_pure_ops_rewrites_is_refuted() {
    let arms = |body: &dyn Fn(u32) -> String| {
        (0..6).map(|arm| format!("arm{arm}:\n{}\n", body(arm))).collect::<String>()
    };
    let source = arms(&|arm| format!("%i = add {arm} %i {{pure}}\njump -> head"));
    let allocated = arms(&|arm| format!("$a0 = add {arm} $a0\njump"));
    let file = format!(
        "regcert 1\ntarget riscv64\nfunction f {{\nentry:\n%x, %i = make\njump -> head
        head:\nswitch %x -> arm0, arm1, arm2, arm3, arm4, arm5\n{source}}}
        allocation wrong {{\nentry:\n$a0, $a1 = make\njump\nhead:\nswitch $a0\n{allocated}}}"
    );
    let Unit { target, function, allocations } = text::parse(&file).unwrap().remove(0);
    let report =
        Validator::default().validate(&target, &function, &allocations[0].allocation).unwrap();
    assert_matches!(report.verdict, Verdict::Refuted(_));
}

fn cvc5(script: &str) -> String {
    let mut command = Command::new("cvc5");
    command
        .args(["--lang", "smt2", "--strict-parsing"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut solver = command.spawn().expect("cvc5 is installed by `make test`");
    solver.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    String::from_utf8(solver.wait_with_output().unwrap().stdout).unwrap()
}

#[test]
fn cvc5_answers_the_exported_obligations_of_every_fault_as_z3_does() {
    let (mut validator, mut answers, mut names) =
        (Validator::new(Provers::Z3, None), [0, 0], String::new());
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/faults")).unwrap()
    {
        let file = file.unwrap().path();
        for Unit { target, function, allocations } in
            text::parse(&std::fs::read_to_string(&file).unwrap()).unwrap()
        {
            for named in allocations {
                let verdict =
                    validator.validate(&target, &function, &named.allocation).unwrap().verdict;
                let script =
                    smtlib(&target, &function, &named.allocation, &validator.invariants()).unwrap();
                let proved = verdict == Verdict::Proved;
                assert_eq!(
                    cvc5(&script).trim(),
                    if proved { "unsat" } else { "sat" },
                    "{file:?}: {}",
                    named.allocator
                );
                answers[usize::from(proved)] += 1;
                names += &script;
            }
        }
    }
    assert!(answers.iter().all(|&count| count >= 40), "{answers:?}");
    for kind in ["liveness.", "interference.", "aliasing.", "operand-constraints."] {
        assert!(names.contains(kind), "no obligation is named {kind}");
    }
}
