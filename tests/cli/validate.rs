use crate::Folder;
use std::process::Stdio;

#[test]
fn each_verdict_has_its_exit_status_and_its_record() {
    let folder = Folder::new();
    folder.says(0, "regcert validate examples/sum.ra --json r", "1 of 1 function proved");
    folder.says(1, "regcert validate examples/clobbered.ra --json r", "this clobbers");
    let hurried = "regcert validate examples/sum.ra --time-limit 0";
    folder.says(3, &format!("{hurried} --json r"), "is undecided");
    folder.says(0, &format!("{hurried} --allow-undecided"), "is undecided");
    folder.run(1, "regcert validate examples --allow-undecided");
    let records = folder.records("r");
    let verdicts: Vec<_> = records.iter().map(|record| &record["verdict"]).collect();
    assert_eq!(verdicts, ["proved", "refuted", "undecided"]);
    let sum = &records[0];
    assert_eq!(
        [&sum["source"], &sum["function"], &sum["allocator"]],
        ["examples/sum.ra", "sum", "by-hand"]
    );
    // Three moves, and three callee-saved registers at 5 each.
    assert_eq!((&sum["instructions"], &sum["spill_cost"]), (&13.into(), &0.0.into()));
    assert!((sum["total_cost"].as_f64().unwrap() - 15.6).abs() < 1e-9);
    assert!(["allocate", "kernel", "z3"].iter().all(|phase| sum["seconds"][phase].is_f64()));
    assert!(records[1]["spill_cost"].is_null());
    folder.says(0, "regcert validate examples/sum.ra --json - | regcert report -", "allocator");
    folder.run(0, "regcert validate examples/sum.ra --json new/folder/r");
}

#[test]
fn bad_usage_and_input_say_what_to_do() {
    let folder = Folder::new();
    folder.write("typo.ra", folder.read("examples/sum.ra").replace("dec %left", "dec %lft"));
    folder.write("bare.ra", "regcert 1\ntarget riscv64\nfunction f {\na: ret\n}");
    folder.write("empty.ra", "regcert 1\n");
    folder.write("latin.ra", b"regcert 1 ; \xe9\n");
    folder.run(0, "truncate --size 4G huge.ra");
    for (arguments, expected) in [
        ("typo.ra", "typo.ra:17:36: there is no variable `lft`"),
        ("bare.ra", "`regcert allocate` makes one"),
        ("empty.ra", "has no function"),
        ("latin.ra", "UTF-8"),
        ("huge.ra", "past the limit of 4 GiB"),
        ("absent.ra", "absent.ra: No such file"),
        ("a.c", "regcert compile"),
        ("a.mir", "BEFORE.mir AFTER.mir"),
        ("examples --function nope --allocator ion", "no function `nope`"),
        ("examples/sum.ra --allocator ion", "no allocation by `ion`"),
        ("examples --time-limit=-1", "number of seconds"),
        ("examples --jobs 0", "--jobs"),
        ("examples --weights load=1", "`load` is none of"),
        ("examples --json bare.ra/r", "bare.ra/r"),
    ] {
        folder.says(2, &format!("regcert validate {arguments}"), expected);
    }
    folder.says(2, "mkdir none && regcert validate none", "this folder has no");
}

#[test]
fn text_and_json_are_read_from_files_and_standard_input() {
    let folder = Folder::new();
    folder.run(0, "regcert capture examples -o all.json && regcert capture all.json -o all.ra");
    assert_eq!(folder.run(0, "regcert capture examples").stdout, folder.read("all.ra"));
    for input in ["all.json", "- < all.json", "- < all.ra"] {
        folder.says(0, &format!("regcert validate --function sum {input}"), "1 of 1 function");
    }
}

#[test]
fn prices_can_be_set() {
    let folder = Folder::new();
    folder.says(0, "regcert validate examples/pairs.ra", "spill cost 5.0");
    folder.says(0, "regcert validate examples/pairs.ra --weights reload=10", "spill cost 11.0");
}

#[test]
fn a_failure_names_a_file_that_reproduces_it() {
    let folder = Folder::new();
    folder.write_hostile();
    let first = folder.run(1, "regcert validate hostile.ra --json r").stderr;
    let reproducer = folder.records("r")[0]["reproducer"].as_str().unwrap().to_owned();
    assert!(first.contains(&reproducer));
    assert_eq!(folder.list("reproducers"), [folder.path(&reproducer)]);
    let again = folder.run(1, &format!("regcert validate {reproducer}")).stderr;
    assert_eq!(again.replacen(&reproducer, "hostile.ra", 1), first);
}

#[test]
fn processes_append_whole_records_at_once() {
    let folder = Folder::new();
    folder.write(
        "many.ra",
        folder.run(0, "regcert capture $(yes examples/sum.ra | head -50)").stdout,
    );
    folder.run(0, "seq 8 | xargs -P8 -I{} regcert validate many.ra --prover kernel --json r");
    assert_eq!(folder.records("r").len(), 400);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let folder = Folder::new();
    let mut command = folder.shell("regcert capture examples");
    let output = command.stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(141), &b""[..]));
}

#[test]
fn colour_needs_a_terminal_and_obeys_no_color() {
    let folder = Folder::new();
    let command = "regcert validate examples/clobbered.ra";
    let on_terminal = |setting| format!("NO_COLOR={setting} script -qec '{command}' /dev/null");
    assert!(folder.run(1, &on_terminal("")).stdout.contains('\x1b'));
    assert!(!folder.run(1, &on_terminal("1")).stdout.contains('\x1b'));
    assert!(!folder.run(1, command).stderr.contains('\x1b'));
}

#[test]
fn another_solver_answers_the_exported_obligations_as_z3_does() {
    let folder = Folder::new();
    folder.write_hostile();
    let answers = |status, input: &str| {
        folder.run(status, &format!("rm -rf smt; regcert validate {input} --smtlib smt"));
        folder.run(0, "cvc5 --incremental smt/*.smt2").stdout
    };
    let has_counterexample = |answers: &str| answers.lines().any(|line| line == "sat");
    let right = answers(0, "examples/pairs.ra");
    assert!(right.contains("unsat") && !has_counterexample(&right), "{right}");
    assert!(has_counterexample(&answers(1, "hostile.ra")));
}

#[test]
fn completions_and_man_pages_know_the_options() {
    let folder = Folder::new();
    folder.says(0, "regcert completions bash > c && bash -n c && cat c", "--certificates");
    folder.says(0, "regcert man", "regcert\\-recheck");
    folder.says(0, "regcert man -o man && cat man/regcert-recheck.1", "\\-\\-digest");
}
