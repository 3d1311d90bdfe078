//! Cargo builds in which no crate is missed.

use crate::support::Scratch;

const REGCERT: &str = "regcert compile --prover kernel";

/// A program with a path dependency, which is in another workspace.
fn create_project() -> Scratch {
    let scratch = Scratch::new();
    scratch.write(
        "Cargo.toml",
        "[package]\nname = 'p'\nedition = '2024'\n[dependencies]\nd.path = 'd'\n\
         [workspace]\nexclude = ['d']\n",
    );
    scratch
        .write("src/main.rs", "fn main() { std::process::exit(d::triple(2)) }\n#[test]\nfn t() {}");
    scratch.write("d/Cargo.toml", "[package]\nname = 'd'\nedition = '2024'\n[workspace]\n");
    scratch.write("d/src/lib.rs", "#[inline(never)]\npub fn triple(x: i32) -> i32 { x * 3 }");
    scratch
}

/// Runs `line` without the settings of the Cargo that runs the tests.
#[track_caller]
fn run_isolated(scratch: &Scratch, status: i32, line: &str) -> String {
    let variables = "CARGO_TARGET_DIR CARGO_INCREMENTAL CARGO_TERM_QUIET RUSTC_WRAPPER";
    scratch.exits(status, &format!("unset {variables}; export CARGO_TERM_COLOR=never; {line}"))
}

/// Runs a build that must succeed, and returns how many crates it compiled.
#[track_caller]
fn count_compiled(scratch: &Scratch, line: &str) -> usize {
    run_isolated(scratch, 0, line).matches("Compiling").count()
}

#[test]
fn only_certified_crates_are_fresh() {
    let wrapper = r#"RUSTC_WRAPPER=regcert REGCERT_OPTIONS="--prover kernel --certificates '$PWD/my proofs'""#;
    for prefix in [&format!("{REGCERT} --certificates 'my proofs'"), wrapper] {
        let (scratch, build) = (create_project(), format!("{prefix} cargo build"));
        run_isolated(&scratch, 0, "cargo build && cp target/debug/p plain");
        assert_eq!(count_compiled(&scratch, &build), 2, "{prefix}");
        assert!(scratch.read("plain") == scratch.read("target/debug/p"), "{prefix}");
        assert_eq!(count_compiled(&scratch, &build), 0, "{prefix}");
        assert_eq!(count_compiled(&scratch, &format!("rm my*/p*.cert && {build}")), 1, "{prefix}");
        assert_eq!(count_compiled(&scratch, &format!("rm -r my* && {build}")), 2, "{prefix}");
        scratch.run("regcert recheck my* --object target/debug/p");
        assert!(
            scratch
                .run("regcert audit target/debug/p my* --accept='*' --json -")
                .contains("triple")
        );
        let stricter = build.replace("--prover kernel", "--prover kernel --time-limit 99");
        assert_eq!(count_compiled(&scratch, &stricter), 2, "{prefix}");
    }
}

#[test]
fn records_and_reports_cover_every_crate_each_time() {
    let scratch = create_project();
    let build = format!("{REGCERT} --json records.jsonl --csv all.csv cargo build --release");
    for _ in 0..2 {
        run_isolated(&scratch, 0, &build);
        let (records, table) = (scratch.take_records(), scratch.run("cat all.csv && rm all.csv"));
        for name in ["triple", "main"] {
            assert!(records.iter().any(|it| it.function.contains(name)) && table.contains(name));
        }
    }
}

#[test]
fn other_cargo_commands_work() {
    let scratch = create_project();
    scratch.write("build.rs", "fn main() {}");
    for command in ["check", "clippy", "test"] {
        run_isolated(&scratch, 0, &format!("{REGCERT} cargo {command}"));
    }
    run_isolated(&scratch, 6, &format!("{REGCERT} cargo run"));
    let clippy = "RUSTC_WRAPPER=regcert REGCERT_OPTIONS=\"--json $PWD/records.jsonl\" cargo clippy";
    run_isolated(&scratch, 0, clippy);
    assert!(scratch.take_records().iter().any(|record| record.function == "main"));
}

#[test]
fn the_status_is_regcerts() {
    let scratch = create_project();
    run_isolated(&scratch, 3, &format!("{REGCERT} --time-limit 0 --reproducers r cargo build"));
    assert!(scratch.has("r") && !scratch.has("target/debug/p"));
    let refused = format!("RUSTFLAGS=-Clinker-plugin-lto {REGCERT} cargo build");
    assert!(run_isolated(&scratch, 2, &refused).contains("-C lto"));
    scratch.write("d/src/lib.rs", "broken");
    run_isolated(&scratch, 101, &format!("{REGCERT} cargo build"));
}

#[test]
fn another_wrapper_is_refused() {
    let scratch = create_project();
    scratch.script("other", r#"exec "$@""#);
    let check = format!("{REGCERT} cargo check");
    for (line, setting) in [
        (format!("RUSTC_WRAPPER=./other {check}"), "RUSTC_WRAPPER is `./other`"),
        (format!("RUSTC_WORKSPACE_WRAPPER=./other {check}"), "RUSTC_WORKSPACE_WRAPPER is"),
        (format!("{check} --config 'build.rustc-wrapper=\"other\"'"), "build.rustc-wrapper is"),
    ] {
        assert!(run_isolated(&scratch, 2, &line).contains(setting), "{line}");
    }
    scratch.write(".cargo/config.toml", "build.rustc-wrapper = './other'");
    assert!(run_isolated(&scratch, 2, &check).contains("build.rustc-wrapper is"));
    run_isolated(&scratch, 0, &format!("RUSTC_WRAPPER= {check}"));
}
