//! `regcert-wasm`, run as a user runs it.

use serde_json::Value;
use std::path::Path;
use std::process::Command;

const MODULE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pressure.wat");

/// The exit status, the standard output and the standard error.
fn run(folder: &Path, line: &str) -> (i32, String, String) {
    let arguments = line.split(' ').map(|word| if word == "MODULE" { MODULE } else { word });
    let mut command = Command::new(env!("CARGO_BIN_EXE_regcert-wasm"));
    let output =
        command.args(arguments).current_dir(folder).env("XDG_CACHE_HOME", folder).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[track_caller]
fn succeed(folder: &Path, line: &str) -> String {
    let (status, stdout, stderr) = run(folder, line);
    assert_eq!(status, 0, "{stderr}");
    stdout
}

fn records(path: &Path) -> Vec<Value> {
    let text = std::fs::read_to_string(path).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn allocators() -> Vec<&'static str> {
    [&["ion", "fastalloc"], regcert_cranelift::ALLOCATORS].concat()
}

#[test]
fn validate_proves_every_allocator_on_every_target() {
    let folder = tempfile::tempdir().unwrap();
    for target in ["x86_64", "aarch64", "riscv64"] {
        let all = allocators().join(",");
        succeed(
            folder.path(),
            &format!("validate --target {target} -a {all} --json {target} MODULE"),
        );
        let records = records(&folder.path().join(target));
        assert!(records.iter().all(|record| record["verdict"] == "proved"));
        let of_mix =
            records.iter().filter(|record| record["function"] == "wasm[0]::function[3]::mix");
        let names: Vec<_> = of_mix.map(|record| record["allocator"].as_str().unwrap()).collect();
        assert_eq!(names, allocators());
    }
}

#[test]
fn compare_prices_each_allocator_once_for_each_function() {
    let folder = tempfile::tempdir().unwrap();
    let table = succeed(folder.path(), "compare -a ion,simple --json records MODULE");
    assert!(table.contains("ion") && table.contains("simple"), "{table}");
    let records = records(&folder.path().join("records"));
    let costs = |allocator: &str| -> Vec<f64> {
        let own = records.iter().filter(|record| record["allocator"] == allocator);
        own.map(|record| record["spill_cost"].as_f64().unwrap()).collect()
    };
    let (ion, simple) = (costs("ion"), costs("simple"));
    assert_eq!([ion.len(), simple.len()], [records.len() / 2; 2]);
    assert!(ion.iter().sum::<f64>() < simple.iter().sum());
}

#[test]
fn capture_keeps_the_peers_allocations() {
    let folder = tempfile::tempdir().unwrap();
    succeed(folder.path(), "capture --target aarch64 MODULE -o out.ra");
    for unit in regcert::run::input::read_units(&folder.path().join("out.ra")).unwrap() {
        assert_eq!(unit.target.name, "cranelift_aarch64");
        assert_eq!(
            Vec::from_iter(unit.allocations.iter().map(|made| &made.allocator)),
            ["ion", "fastalloc"]
        );
        for made in &unit.allocations {
            regcert::validate(&unit.target, &unit.function, &made.allocation).unwrap();
        }
    }
}

#[test]
fn run_computes_the_right_results_with_every_allocator() {
    let mut terms = vec![0i64; 11];
    terms.push(1);
    (0..100).for_each(|n| terms.push(terms[n] + terms[n + 11]));
    let folder = tempfile::tempdir().unwrap();
    for allocator in allocators() {
        let printed =
            succeed(folder.path(), &format!("run -a {allocator} --invoke mix MODULE 100"));
        assert_eq!(printed, format!("{}\n50\n400\n", terms[111]), "{allocator}");
        let steps =
            succeed(folder.path(), &format!("run -a {allocator} --invoke collatz MODULE 27"));
        assert_eq!(steps, "111\n", "{allocator}");
    }
}

#[test]
fn run_uses_the_allocator_that_is_asked_for() {
    let folder = tempfile::tempdir().unwrap();
    let code = |allocator: &str| {
        succeed(folder.path(), &format!("run -a {allocator} --save {allocator} MODULE"));
        std::fs::read(folder.path().join(allocator)).unwrap()
    };
    assert!(code("simple") != code("ion"));
    assert_eq!(run(folder.path(), "run --precompiled simple").1, "hello\n");
}

#[test]
fn run_passes_on_the_programs_status() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(run(folder.path(), "run -q MODULE"), (7, "hello\n".to_owned(), String::new()));
    assert_eq!(run(folder.path(), "run --invoke trap MODULE").0, 134);
}

#[test]
fn run_runs_nothing_that_is_not_proved() {
    let folder = tempfile::tempdir().unwrap();
    let (status, stdout, _) = run(folder.path(), "run -a exec:true --allow-undecided MODULE");
    assert_eq!((status, stdout.as_str()), (3, ""));
}

#[test]
fn bad_input_is_named() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("cut.wasm"), b"\0asm\x01\0\0\0\x01").unwrap();
    for (line, cause) in [
        ("validate absent.wasm", "absent.wasm"),
        ("validate cut.wasm", "end-of-file"),
        ("validate -a llvm-greedy MODULE", "choose from ion"),
        ("validate --function absent MODULE", "no function `absent`"),
        ("run --invoke absent MODULE", "exports no function"),
        ("run --invoke mix MODULE", "takes 1"),
        ("run --invoke mix MODULE ten", "`ten` is no i32"),
    ] {
        let (status, _, stderr) = run(folder.path(), line);
        assert!(status == 2 && stderr.contains(cause), "{line}: {status}, {stderr}");
    }
}
