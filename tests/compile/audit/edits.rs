//! Code that differs from the certified code only at its relocations is uncovered.

use super::{CC, uncovered};
use crate::support::Scratch;

/// What the edited programs refer to.
const REFERENTS: &str = "int g, h, array[8]; __thread int t, u;
    int ext(int x) { return x; } int other(int x) { return -x; } void _start(void) {}
    int forward(int x) { return ext(x); }
    void *__tls_get_addr(void *p) { return p; } void *__aeabi_read_tp(void) { return 0; }";

const DECLARATIONS: &str = "#define KEPT __attribute__((noinline, used))
    extern int g, h, array[]; extern __thread int t, u; int ext(int), other(int), forward(int);
    int absent(int) __attribute__((weak));
    KEPT static int up(int x) { return x + 1; } KEPT static int down(int x) { return x - 1; }
    __attribute__((used)) static volatile int a = 3, b = 2, y, z;
    __attribute__((used)) static __thread volatile int v, w;";

/// The name of a function, an expression that it returns, and another in its place.
const EXPRESSIONS: [(&str, &str, &str); 14] = [
    ("global", "g", "h"),
    ("addend", "array[1]", "array[2]"),
    ("callee", "ext(x) + 1", "other(x) + 1"),
    ("forwarded", "ext(x) + 2", "forward(x) + 2"),
    ("weak", "ext(x) + 3", "absent(x) + 3"),
    ("initialised", "a - b", "b - a"),
    ("zeroed", "y - z", "z - y"),
    ("static_callee", "up(x) * x", "down(x) * x"),
    ("address", "ext((long)up)", "ext((long)down)"),
    ("string", "ext((long)\"left\")", "ext((long)\"lift\")"),
    ("table", "(const int[]){5, 9, 2, 6, 1}[x]", "(const int[]){5, 9, 2, 7, 1}[x]"),
    (
        "strings",
        "(long)(const char *const[]){\"p\", \"q\"}[x]",
        "(long)(const char *const[]){\"q\", \"p\"}[x]",
    ),
    ("external_tls", "t", "u"),
    ("static_tls", "v - w", "w - v"),
];

fn create_scratch(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("referents.c", REFERENTS);
    scratch.run(&format!("{CC} {flags} -w -O2 -c referents.c"));
    scratch
}

/// The audits of `f.o`, of an archive of a static image and, with `-fPIC`, of a shared one.
fn audit_all_files(scratch: &Scratch, flags: &str, status: i32) -> Vec<String> {
    scratch.run("rm -f f.a && ar rc f.a f.o && ld.lld-22 -static f.o referents.o -o static");
    let mut files = vec!["f.o", "f.a", "static"];
    if flags.contains("-fPIC") {
        scratch.run("ld.lld-22 -shared f.o referents.o -o shared");
        files.push("shared");
    }
    let options = "--accept '(thunk)' --accept '.plt*' --accept '*:.text' --accept .glink";
    let audit =
        |file| scratch.exits(status, &format!("regcert audit {file} proofs {options} # {flags}"));
    files.into_iter().map(audit).collect()
}

#[test]
fn another_target_of_any_kind_is_uncovered() {
    for flags in [
        "--target=x86_64-linux-gnu -fPIC",
        "--target=x86_64-linux-gnu -fno-pic -ffunction-sections -fdata-sections",
        "--target=aarch64-linux-gnu -fPIC",
        "--target=riscv64-linux-gnu -fPIC",
        "--target=riscv32-none-elf -ffunction-sections -fdata-sections",
        "--target=thumbv7em-none-eabi -ffunction-sections -fdata-sections",
        "--target=powerpc-none-eabi -ffunction-sections -fdata-sections",
    ] {
        let scratch = create_scratch(flags);
        let build = |compiler: &str, is_edited: bool| {
            let functions = EXPRESSIONS.map(|(name, certified, edited)| {
                format!(
                    "int {name}(int x) {{ return {}; }}\n",
                    if is_edited { edited } else { certified }
                )
            });
            scratch.write("f.c", &format!("{DECLARATIONS}\n{}", functions.concat()));
            scratch.run(&format!("{compiler} {flags} -w -O2 -c f.c"));
        };
        build(CC, false);
        audit_all_files(&scratch, flags, 0);
        build("clang-22", true);
        for report in audit_all_files(&scratch, flags, 1) {
            let names = uncovered(&report).into_iter().map(|it| it.trim_start_matches("f.o:"));
            assert!(names.eq(EXPRESSIONS.map(|it| it.0)), "{flags}\n{report}");
        }
    }
}

/// Certifies `source`, and then assembles its code after the sed script `edit`.
fn build_edited(flags: &str, source: &str, edit: &str) -> Scratch {
    let scratch = create_scratch(flags);
    scratch.write("f.c", source);
    scratch.write("edit.sed", edit);
    scratch.run(&format!(
        "{CC} {flags} -w -O2 -c f.c && clang-22 {flags} -w -O2 -S f.c &&
         sed -E -f edit.sed f.s > edited.s && ! cmp -s f.s edited.s &&
         clang-22 {flags} -w -c edited.s -o f.o"
    ));
    scratch
}

#[test]
fn edited_assembly_is_uncovered() {
    let (load, tls) =
        ("extern int g; int f() { return g; }", "extern __thread int t; int f() { return t; }");
    let call = "int ext(int); int f(int x) { return ext(x) + 1; }";
    let address = "extern int g; void f() { register int *p asm(\"r9\") = &g; asm volatile(\"\" ::\"r\"(p)); }";
    let switch = "int ext(int); int f(int x) { switch (x) { case 0: return ext(7); case 1: return x * ext(1);
        case 2: return ext(x) + 2; case 3: return -ext(9); case 4: return ext(3) / 3; } return 0; }";
    let labels = "int ext(int); int f(int x) { static void *const to[] = {&&a, &&b}; goto *to[x];
        a: return ext(1); b: return ext(2) + x; }";
    let statics = "#define KEPT __attribute__((noinline, used))
        KEPT static int up(int x) { return x + 1; } KEPT static int down(int x) { return x - 1; }
        int f(int x) { return up(x) * x; }";
    let (aarch64, riscv) = ("--target=aarch64-linux-gnu", "--target=riscv64-linux-gnu");
    let cases = [
        // Half of a relaxation
        (format!("{aarch64} -fno-pic -fdirect-access-external-data"), load, "s/adrp.*/nop/"),
        (format!("{aarch64} -fpic"), tls, "/tlsdesccall/d"),
        (format!("{riscv} -fno-pic"), load, "/lui/d"),
        (format!("{riscv} -fno-pic -ftls-model=local-exec -mno-relax"), tls, "/tprel_add/d"),
        ("-fpic -mtls-dialect=gnu2".into(), tls, r"s/callq.*/.byte 0xff, 0x10/"),
        // On RV64, the encoding of `c.jal` is `c.addiw`.
        (riscv.into(), call, r"s/call\s+ext.*/c.addiw s1, 5/"),
        // The REX prefix selects another register.
        (
            "-fPIC -Wa,-mrelax-relocations=no".into(),
            address,
            r"s/movq\s+g@GOTPCREL.*/.byte 0x4c, 0xc7, 0xc1; .long 0/",
        ),
        // Jump tables
        ("-fPIC".into(), switch, r"s/(\.long\s+\.LBB0_)2-/\13-/"),
        (riscv.into(), switch, r"s/(\.word\s+\.LBB0_)2-/\13-/"),
        ("-fPIC".into(), labels, r"s/(\.quad\s+\.Ltmp)0/\11/"),
        // The caller's bytes are the same, and the assembler resolves the call.
        (String::new(), statics, r"s/\bup\b/was_up/g; s/\bdown\b/up/g"),
        ("--target=thumbv7em-none-eabi".into(), statics, r"s/\bup\b/was_up/g; s/\bdown\b/up/g"),
        // A static variable in place of the global one
        ("-fno-pic -fdirect-access-external-data".into(), load, "$a.local g; .comm g, 4"),
    ];
    for (flags, source, edit) in cases {
        let scratch = build_edited(&flags, source, edit);
        for report in audit_all_files(&scratch, &flags, 1) {
            let is_edited = |name: &&str| name.trim_start_matches("f.o:") == "f";
            assert!(uncovered(&report).iter().any(is_edited), "{flags} {edit}\n{report}");
        }
    }
}

#[test]
fn writable_data_without_a_name_must_not_be_shared() {
    let scratch = Scratch::new();
    let write_module = |second: &str| {
        scratch.write(
            "f.ll",
            &format!(
                "@a = private global i32 0\n@b = private global i32 0
             define ptr @get_a() {{ ret ptr @a }}\ndefine ptr @get_b() {{ ret ptr {second} }}"
            ),
        );
    };
    let (flags, link) = ("-w -fdata-sections -c f.ll", "ld.lld-22 -e get_a f.o");
    write_module("@b");
    scratch.run(&format!("{CC} {flags} && {link} && regcert audit a.out proofs"));
    write_module("@a");
    let report =
        scratch.exits(1, &format!("clang-22 {flags} && {link} && regcert audit a.out proofs"));
    assert_eq!(uncovered(&report), ["get_a", "get_b"]);
}

#[test]
fn what_cannot_be_checked_is_uncovered_with_the_reason() {
    let scratch = create_scratch("");
    scratch.write(
        "f.c",
        "static volatile int hidden; int load(void) { return hidden; }
         void measure(void) { asm volatile(\".long g@SIZE\"); }",
    );
    scratch.run(&format!("{CC} -O2 -c f.c && regcert audit f.o proofs"));
    scratch.run("ld.lld-22 --discard-all f.o referents.o");
    let report = scratch.exits(1, "regcert audit a.out proofs --json audit.json --html audit.html");
    assert_eq!(uncovered(&report), ["load", "measure"]);
    assert!(report.contains("the symbol table has no `hidden`"), "{report}");
    let reason = "relocation type 32 at offset 0x0 cannot be checked";
    for text in [report, scratch.run("cat audit.json"), scratch.run("cat audit.html")] {
        assert!(text.contains(reason), "{text}");
    }
}
