//! A name identifies a target only together with its source file, its version and its binding.

use super::{AUDIT, CC, uncovered};
use crate::support::Scratch;

const LINKERS: [&str; 3] = ["bfd", "lld", "mold"];
const STATIC_HELPER: &str = "__attribute__((noinline)) static int helper(int x)";

/// Asserts whether the audit of `file` proves `function`, whatever the coverage of other code.
#[track_caller]
fn assert_proved(scratch: &Scratch, file: &str, function: &str, expected: bool) {
    let report = scratch.run(&format!("regcert audit --accept '*' {file} proofs"));
    let has_name = |line: &&str| {
        line.split_whitespace().nth(2).is_some_and(|it| it.rsplit(':').next() == Some(function))
    };
    let line = report.lines().find(has_name).expect("the report lists the function");
    assert_eq!(line.starts_with("proved"), expected, "{file}: {line}");
}

#[test]
fn a_hidden_symbol_does_not_replace_a_static_one() {
    let scratch = Scratch::new();
    let users = "int call(int x) { return helper(x); } int load(void) { return level; }";
    let statics = format!("static volatile int level; {STATIC_HELPER} {{ return x + 1; }}");
    scratch.write("a.c", &format!("{statics} {users}"));
    scratch.write("b.c", "volatile int level; int helper(int x) { return x + 2; }");
    let flags = "-O2 -fPIE -fvisibility=hidden -ffunction-sections -fdata-sections -c";
    scratch.run(&format!("{CC} {flags} a.c b.c && mv a.o certified.o"));
    let externals =
        "extern volatile int level __attribute__((visibility(\"hidden\"))); int helper(int);";
    scratch.write("a.c", &format!("{externals} {users}"));
    scratch.run(&format!("clang-22 {flags} a.c"));
    for linker in LINKERS {
        let link = format!("clang-22 -shared -nostdlib -fuse-ld={linker} b.o");
        scratch.run(&format!("{link} certified.o && {AUDIT} a.out proofs && {link} a.o"));
        let report = scratch.exits(1, &format!("{AUDIT} a.out proofs"));
        let names = uncovered(&report).into_iter().map(|it| it.trim_start_matches("a.c:"));
        let mut names: Vec<_> = names.collect();
        names.sort_unstable();
        assert_eq!(names, ["call", "load"], "{linker}");
    }
}

#[test]
fn a_static_function_is_not_proved_by_its_namesake() {
    for (other, binding, expected) in [
        ("b.c", "static", "a.c:helper"),
        ("b.c", "", "a.c:helper"),
        // The symbol table has only base names, so only the caller can tell these two apart.
        ("other/a.c", "static", "f"),
    ] {
        let scratch = Scratch::new();
        let caller = "int f(int x) { return helper(x); }";
        let helper = STATIC_HELPER.replace("static", binding);
        scratch.run("mkdir other");
        scratch.write("a.c", &format!("{STATIC_HELPER} {{ return x + 1; }} {caller}"));
        scratch.write(
            other,
            &format!("{helper} {{ return x + 2; }} int g(int x) {{ return helper(x); }}"),
        );
        scratch.run(&format!("{CC} -O2 -c a.c && {CC} -O2 -c {other} -o b.o"));
        scratch.run("ld.lld-22 -e f a.o b.o && regcert audit a.out proofs");
        scratch.run("sed -i 's/x + 1/x + 2/' a.c && clang-22 -O2 -c a.c && ld.lld-22 -e f a.o b.o");
        for file in ["a.o", "a.out"] {
            let report = scratch.exits(1, &format!("regcert audit {file} proofs"));
            assert_eq!(uncovered(&report), [expected], "{other} {binding} {file}");
        }
    }
}

#[test]
fn another_symbol_version_is_uncovered() {
    let scratch = Scratch::new();
    scratch.write(
        "library.c",
        r#"int get_1(void) { return 1; } int get_2(void) { return 2; }
           __asm__(".symver get_1, get@V1\n.symver get_2, get@@V2");"#,
    );
    scratch.write("library.map", "V1 { global: get; local: *; }; V2 { global: get; } V1;");
    scratch.write(
        "f.c",
        r#"int get(void); __asm__(".symver get, get@" VERSION); int main(void) { return get(); }"#,
    );
    let library = "-shared -Wl,--version-script=library.map library.o";
    scratch.run(&format!(
        "{CC} -O2 -fPIC -c f.c -DVERSION='\"V2\"' && clang-22 -fPIC -c library.c &&
         clang-22 -O2 -fPIC -c f.c -DVERSION='\"V1\"' -o edited.o && clang-22 {library} -o library.so"
    ));
    // mold 1.10 links an explicit reference to a default version into a call that crashes.
    let linkers = ["bfd", "lld"];
    let imports = linkers.map(|linker| format!("{linker} library.so"));
    let definitions = linkers.map(|linker| format!("{linker} -Wl,-Bsymbolic {library}"));
    for link in imports.iter().chain(&definitions) {
        scratch.run(&format!("clang-22 -fuse-ld={link} f.o -o good"));
        scratch.run(&format!("clang-22 -fuse-ld={link} edited.o -o bad"));
        assert_proved(&scratch, "good", "main", true);
        assert_proved(&scratch, "bad", "main", false);
    }
}

#[test]
fn a_jump_through_a_variable_is_no_stub() {
    let scratch = Scratch::new();
    scratch.write("f.c", "int get(void); int _start(void) { return get(); }");
    scratch.write("get.c", "int get(void) { return 1; }");
    scratch.run(&format!("{CC} -O2 -c f.c get.c"));
    for attributes in ["", ".type hook, @object; .size hook, 8"] {
        scratch.write(
            "hook.s",
            &format!(
                ".globl __wrap_get; __wrap_get: jmp *hook(%rip)
                 .data; .balign 8; hook: .quad __real_get; {attributes}\n"
            ),
        );
        scratch.run("clang-22 -c hook.s && ld.lld-22 --wrap=get f.o get.o hook.o");
        assert_proved(&scratch, "a.out", "_start", false);
    }
}

#[test]
fn a_resolved_call_of_an_untyped_label_is_checked() {
    for (target, instruction) in [("x86_64", "movl $N, %eax"), ("aarch64", "mov w0, N")] {
        for label in ["callee", ".Lcallee"] {
            let scratch = Scratch::new();
            let build = |compiler: &str, number: &str| {
                let instruction = instruction.replace('N', number);
                scratch.write(
                    "f.c",
                    &format!(
                        r#"__asm__(".text\n{label}: {instruction}\nret");
                           int callee(void) __asm__("{label}"); int _start(void) {{ return callee(); }}"#
                    ),
                );
                scratch.run(&format!(
                    "{compiler} --target={target}-linux-gnu -O2 -fno-pic -c f.c && ld.lld-22 f.o"
                ));
            };
            for (compiler, number, expected) in [(CC, "1", true), ("clang-22", "2", false)] {
                build(compiler, number);
                assert_proved(&scratch, "f.o", "_start", expected);
                assert_proved(&scratch, "a.out", "_start", expected);
            }
        }
    }
}

#[test]
fn a_riscv_call_is_shortened_only_if_it_is_relaxable() {
    // The first body has a branch without a relocation over the call.
    for body in ["if (__builtin_expect(x, 1)) g();", "g();"] {
        let (scratch, flags) = (Scratch::new(), "--target=riscv64-linux-gnu -O2 -mno-relax");
        scratch.write("f.c", &format!("void g(void); void f(int x, int *p) {{ {body} *p = 7; }}"));
        scratch.write("g.c", "void g(void) {}");
        let link = "ld.lld-22 -e f f.o g.o";
        scratch.run(&format!("{CC} {flags} -c f.c g.c && {link} && regcert audit a.out proofs"));
        scratch.run(&format!(
            r"clang-22 {flags} -S f.c && sed -i 's/^\tcall\tg$/1: call g; .reloc 1b, R_RISCV_RELAX/' f.s &&
              clang-22 {flags} -w -c f.s && {link}"
        ));
        assert_proved(&scratch, "f.o", "f", false);
        assert_proved(&scratch, "a.out", "f", false);
    }
}

#[test]
fn a_relaxed_got_load_is_no_branch_target() {
    for branch in ["b 2f", "adr x9, 2f - 4; add x9, x9, 4; br x9"] {
        let (scratch, flags) = (Scratch::new(), "--target=aarch64-linux-gnu -O2");
        let write_source = |pair: &str| {
            scratch.write(
                "f.c",
                &format!(
                    r#"int v; void *f(long x) {{ void *p;
                       __asm__("cbz %1, 1f; adrp %0, :got:v; {branch}; 1: {pair}" : "=&r"(p) : "r"(x) : "x9");
                       return p; }}"#
                ),
            );
        };
        let link = "ld.lld-22 --no-relax -e f f.o";
        write_source("adrp %0, :got:v; 2: ldr %0, [%0, :got_lo12:v]");
        scratch.run(&format!("{CC} {flags} -c f.c && {link} && regcert audit a.out proofs"));
        write_source("adrp %0, v; 2: add %0, %0, :lo12:v");
        scratch.run(&format!("clang-22 {flags} -c f.c && {link}"));
        assert_proved(&scratch, "a.out", "f", false);
    }
}

#[test]
fn static_links_with_libc_are_proved() {
    let scratch = Scratch::new();
    scratch.write(
        "f.c",
        "int puts(const char *); int absent(void) __attribute__((weak));
         int main(void) { puts(\"x\"); return absent ? absent() : 0; }",
    );
    scratch.run(&format!("{CC} -O2 -fPIC -c f.c"));
    for linker in LINKERS {
        for mode in ["static", "static-pie"] {
            scratch.run(&format!("clang-22 -fuse-ld={linker} -{mode} f.o -o {linker}-{mode}"));
            assert_proved(&scratch, &format!("{linker}-{mode}"), "main", true);
        }
    }
}

#[test]
fn mold_does_not_bind_a_global_reference_to_a_static_function() {
    let scratch = Scratch::new();
    let caller = "int _start(int x) { return helper(x); }";
    scratch.write("f.c", &format!("int helper(int); {caller}"));
    scratch.run(&format!("{CC} -O2 -ffunction-sections -c f.c"));
    scratch.write("f.c", &format!("{STATIC_HELPER} {{ return -x; }} {caller}"));
    scratch.run("clang-22 -O2 -ffunction-sections -fuse-ld=mold -static -nostdlib f.c");
    assert_proved(&scratch, "a.out", "_start", false);
}
