//! No output overwrites an input or another output, and a replaced file keeps its mode.

use crate::Folder;

/// A directory with the function `in/f.ra` and the records `in/r.jsonl`.
fn create_inputs() -> Folder {
    let directory = Folder::new();
    directory.run(0, "mkdir in && cp examples/sum.ra in/f.ra");
    directory.run(0, "regcert validate in/f.ra --prover kernel --json in/r.jsonl");
    directory
}

/// Asserts that `script` exits with status 2, and neither creates nor changes a file.
#[track_caller]
fn assert_refused(directory: &Folder, script: &str) {
    let list_files = || directory.run(0, "find . -printf '%p %i %s %T@\\n' | sort").stdout;
    let before = list_files();
    directory.says(2, script, "would overwrite");
    assert_eq!(list_files(), before, "{script}");
}

#[test]
fn every_output_option_refuses_an_input() {
    let directory = create_inputs();
    let reports = ["--html", "--svg", "--csv", "--junit", "--sarif"];
    let results = ["--json", "--certificates", "--smtlib", "--reproducers"];
    for command in ["validate", "allocate", "compare"] {
        for option in reports.iter().chain(&results) {
            assert_refused(&directory, &format!("regcert {command} in/f.ra {option} in/f.ra"));
        }
    }
    for command in ["allocate -o", "capture -o", "reduce -o", "compare --lp", "compare --mps"] {
        assert_refused(&directory, &format!("regcert {command} in/f.ra in"));
    }
    for option in reports {
        assert_refused(&directory, &format!("regcert report in {option} in/r.jsonl"));
        let baseline = format!("--json new --baseline in/r.jsonl {option} in/r.jsonl");
        assert_refused(&directory, &format!("regcert validate in/f.ra {baseline}"));
    }
    let program = "examples/spill_all.py";
    assert_refused(&directory, &format!("regcert allocate in -a 'exec:sh {program}' -o {program}"));
}

#[test]
fn an_audit_refuses_each_of_its_inputs() {
    let directory = create_inputs();
    directory.run(0, "regcert validate in --certificates proofs && touch image accepted");
    let audit = "regcert audit image proofs --accept-file accepted";
    for option in ["--json", "--html"] {
        for input in ["image", "proofs/*.cert", "accepted"] {
            assert_refused(&directory, &format!("{audit} {option} {input}"));
        }
    }
    assert_refused(&directory, &format!("{audit} --json new --html new"));
}

#[test]
fn an_input_is_recognised_under_any_name() {
    let directory = create_inputs();
    directory.run(0, "ln -s in/f.ra symbolic && ln in/f.ra hard && ln -s in alias");
    for name in ["symbolic", "hard", "alias/f.ra", "./in//f.ra", "$PWD/in/f.ra", "new/../in/f.ra"] {
        assert_refused(&directory, &format!("regcert allocate in/f.ra -o {name}"));
    }
    for input in ["symbolic", "hard", "alias", "- < in/f.ra", "/dev/stdin < hard"] {
        assert_refused(&directory, &format!("regcert validate --json in/f.ra {input}"));
    }
    assert_refused(&directory, "regcert allocate in/f.ra >> hard");
    assert_refused(&directory, "regcert report in >> in/r.jsonl");
    directory.run(0, "ln -s in/r.jsonl gaps.svg && ln -s in/f.ra sum-0123456789ab.smt2");
    assert_refused(&directory, "regcert report in --svg .");
    assert_refused(&directory, "regcert validate in --smtlib .");
}

#[test]
fn two_outputs_cannot_be_one_file() {
    let directory = create_inputs();
    directory.run(0, "ln -s new dangling && touch old && ln old hard");
    for outputs in [
        "--csv new --junit new",
        "--json new -o ./new",
        "--csv dangling --sarif new",
        "--csv old --html hard",
        "--csv new --certificates new",
        "--csv new --html new/index.html",
        "--svg new --html new/gaps.svg",
        "--csv old >> hard",
    ] {
        assert_refused(&directory, &format!("regcert allocate in/f.ra {outputs}"));
    }
}

#[test]
fn harmless_sharing_is_allowed() {
    let directory = create_inputs();
    directory.run(0, "regcert validate in/f.ra --json in/r.jsonl --baseline in/r.jsonl");
    assert_eq!(directory.records("in/r.jsonl").len(), 2);
    directory.run(0, "regcert report in/r.jsonl --baseline in/r.jsonl --svg in --csv in/r.csv");
    directory
        .run(0, "regcert allocate in -o /dev/null --csv /dev/null --smtlib p --certificates p");
    directory.run(0, "regcert allocate in -o in/new.ra --json in/new.json");
    directory.says(0, "regcert allocate in/f.ra -o /dev/stdout | cat", "allocation flow");
    directory.run(0, "(echo first; regcert allocate in/f.ra --json - -o /dev/stdout) > all");
    let all = directory.read("all");
    assert!(all.starts_with("first\n{\"version\"") && all.contains("}\nregcert 1\n"), "{all}");
}

#[test]
fn an_edited_reproducer_is_not_replaced() {
    let directory = Folder::new();
    directory.run(1, "regcert validate examples/clobbered.ra");
    directory.run(0, "cp -r reproducers original && echo '; a comment' >> reproducers/*.ra");
    for _ in 0..2 {
        directory.run(1, "regcert validate reproducers");
    }
    assert_eq!(directory.list("reproducers").len(), 2);
    directory.run(0, "grep 'a comment' reproducers/$(ls original)");
}

#[test]
fn a_replaced_file_keeps_its_mode_and_its_symbolic_links() {
    let directory = create_inputs();
    directory.run(0, "ln -s target link && umask 027 && regcert capture in -o link");
    assert_eq!(directory.run(0, "stat -c %a target").stdout, "640\n");
    for mode in ["600", "755", "444", "666"] {
        directory
            .run(0, &format!("chmod {mode} target && umask 022 && regcert allocate in -o link"));
        assert_eq!(directory.run(0, "stat -c %a target").stdout.trim(), mode);
    }
    assert!(directory.path("link").is_symlink());
    assert!(directory.read("target").contains("allocation flow"));
}
