//! `regcert audit` accounts for the code of a linked image.

mod bindings;
mod edits;
mod links;
mod version_1;

use crate::support::{Scratch, TARGETS};

const CC: &str = "regcert compile --certificates proofs clang-22";
const AUDIT: &str = concat!(
    "regcert audit --accept-file ",
    env!("CARGO_MANIFEST_DIR"),
    "/examples/linux-start-up.txt"
);

/// Two files, each with a static function called `helper`.
fn namesakes() -> Scratch {
    let scratch = Scratch::new();
    let helper = "extern volatile int seen; __attribute__((noinline)) static int helper(int x)";
    scratch.write(
        "one.c",
        &format!("{helper} {{ return x * seen; }} int twice(int x) {{ return helper(x); }}"),
    );
    scratch.write(
        "two.c",
        &format!(
            "{helper} {{ return x - seen; }} volatile int seen; int twice(int); \
             int main(int n, char **v) {{ return twice(helper(n)); }}"
        ),
    );
    scratch
}

pub fn uncovered(report: &str) -> Vec<&str> {
    let lines = report.lines().filter(|line| line.starts_with("uncovered"));
    lines.filter_map(|line| line.split_whitespace().nth(2)).collect()
}

#[test]
fn a_rebuilt_object_is_found_among_namesakes_on_each_target() {
    for (target, _) in TARGETS {
        let scratch = namesakes();
        let link = format!("clang-22 {target} one.o two.o");
        scratch.run(&format!("{CC} {target} -O2 -c one.c two.c && {link}"));
        assert!(scratch.run(&format!("{AUDIT} a.out proofs")).contains("a.out: 4 proved"));
        assert!(uncovered(&scratch.exits(1, "regcert audit a.out proofs")).contains(&"_start"));

        scratch.run(&format!("clang-22 {target} -O0 -c one.c && {link}"));
        let report = scratch.exits(1, &format!("{AUDIT} a.out proofs"));
        assert_eq!(uncovered(&report), ["twice", "one.c:helper"]);
        assert!(report.contains("\nstale "), "{report}");
        scratch.run(&format!("{AUDIT} --accept 'one.c:help*' --accept twice a.out proofs"));
    }
}

#[test]
fn lto_covers_only_what_the_linker_generated() {
    let scratch = namesakes();
    let link = format!("{CC} -O2 -flto -fuse-ld=lld one.o two.o");
    scratch.run(&format!("{CC} -O2 -flto -c one.c two.c && {link} && {AUDIT} a.out proofs"));
    scratch.run(&format!("clang-22 -O2 -c one.c && {link}"));
    let report = scratch.exits(1, &format!("{AUDIT} a.out proofs"));
    assert!(["one.c:helper", "twice"].iter().all(|it| uncovered(&report).contains(it)), "{report}");
}

#[test]
fn archives_assembly_and_unnamed_code() {
    let scratch = Scratch::new();
    scratch.write("bare.s", "ret\n.globl bare\nbare: ret\n");
    scratch.run(&format!("{CC} -c twice.c bare.s && ar rc all.a twice.o bare.o"));
    let report = scratch.exits(1, "regcert audit all.a proofs");
    assert_eq!(uncovered(&report), ["bare.o:.text", "bare.o:bare"]);
    scratch.run("regcert audit twice.o proofs && regcert audit all.a proofs --accept 'bare.o:*'");
    scratch.refuses("regcert audit twice.c proofs", "not an ELF");
    scratch.refuses("clang-22 -s main.c twice.o && regcert audit a.out proofs", "before stripping");
    scratch.exits(1, "truncate -s -1 proofs/*.cert && regcert audit twice.o proofs");
}

/// A program whose `main` calls `hook`, with `ours` in one file and `theirs` in a foreign object.
fn audit_one_call(ours: &str, theirs: &str, flags: &str) -> String {
    let scratch = Scratch::new();
    scratch
        .write("ours.c", &format!("int hook(int); {ours} int main(int n) {{ return hook(n); }}"));
    scratch.write("theirs.c", theirs);
    scratch.run(&format!(
        "clang-22 -O1 -c theirs.c && {CC} -w -O1 -fuse-ld=lld -ffunction-sections \
         -Wl,--gc-sections {flags} ours.c theirs.o"
    ));
    let report = scratch.exits(1, &format!("{AUDIT} a.out proofs"));
    assert!(report.contains("a.out: 1 proved"), "{report}");
    report
}

#[test]
fn a_linker_cannot_give_a_proved_name_to_foreign_code() {
    let hook = "int hook(int x) { return x * x; }";
    let weak = "__attribute__((weak)) int hook(int x) { return x; }";
    for flags in ["", "-save-temps"] {
        assert_eq!(uncovered(&audit_one_call(weak, hook, flags)), ["hook"]);
    }

    // Our `helper` is proved and then dropped, so the one in the image is theirs.
    let helper = "__attribute__((used, noinline)) static int helper(int x)";
    let ours = format!("{helper} {{ return -x; }}");
    let theirs =
        format!("{helper} {{ return x * x; }} int hook(int x) {{ return helper(x) + 1; }}");
    for flags in ["", "-flto"] {
        let report = audit_one_call(&ours, &theirs, flags);
        assert_eq!(uncovered(&report), ["theirs.c:helper", "hook"]);
    }
}

#[test]
fn an_empty_function_does_not_cover_what_follows() {
    let scratch = Scratch::new();
    scratch.write("empty.c", "void empty(void) { __builtin_unreachable(); }");
    scratch.run(&format!(
        "clang-22 -c main.c twice.c && {CC} -O2 -fuse-ld=lld empty.c twice.o main.o"
    ));
    let report = scratch.exits(1, &format!("{AUDIT} --accept empty a.out proofs"));
    assert_eq!(uncovered(&report), ["twice", "main"]);
}
