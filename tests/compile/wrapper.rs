//! `regcert compile` stands in for the compiler in real builds.

use crate::support::{Scratch, TARGETS};

const CC: &str = "regcert compile --json records.jsonl clang-22";

fn proved(scratch: &Scratch) -> Vec<String> {
    let records = scratch.take_records();
    assert!(records.iter().all(|record| record.verdict.name() == "proved"));
    let mut names: Vec<_> = records.into_iter().map(|record| record.function).collect();
    names.sort();
    names
}

#[test]
fn objects_are_byte_identical() {
    let scratch = Scratch::new();
    for (target, _) in TARGETS {
        for (source, level, allocator) in
            [("constructs.c", "-O2", "llvm-greedy"), ("exceptions.cpp", "-O0", "llvm-fast")]
        {
            let flags = format!("{target} {level} -g -c {source}");
            assert_eq!(
                scratch.run(&format!("clang-22 {flags} -o plain.o && {CC} {flags} -o ours.o")),
                ""
            );
            assert!(scratch.read("plain.o") == scratch.read("ours.o"), "{flags}");
            assert!(scratch.take_records().iter().all(|record| record.allocator == allocator));
        }
    }
}

#[test]
fn llc_and_each_of_its_allocators() {
    let scratch = Scratch::new();
    scratch.run("clang-22 -O2 -emit-llvm -c cycle.c");
    for name in ["greedy", "basic", "pbqp", "fast"] {
        scratch.run(&format!("llc-22 -regalloc={name} cycle.bc -o plain.s"));
        scratch
            .run(&format!("regcert compile -a llvm-{name} --json records.jsonl llc-22 cycle.bc"));
        assert!(scratch.read("plain.s") == scratch.read("cycle.s"), "{name}");
        let records = scratch.take_records();
        assert_eq!(records.len(), 2);
        assert!(
            records
                .iter()
                .all(|it| it.allocator == format!("llvm-{name}") && it.seconds.allocate > 0.0)
        );
    }
}

#[test]
fn every_way_to_generate_code_is_seen() {
    let scratch = Scratch::new();
    scratch.write("flags", "-O1 -c\n\"twice.c\" main.c\n");
    for how in [
        "main.c twice.c",
        "-c main.c twice.c",
        "-S main.c twice.c",
        "@flags",
        "-fno-integrated-cc1 -fno-integrated-as -MD -c main.c twice.c",
        "-save-temps -Werror -O2 -mllvm -enable-misched=0 main.c twice.c",
        "-flto -fuse-ld=lld -O2 -fno-inline -Wl,-u,twice main.c twice.c",
        "-flto=thin -fuse-ld=lld -O2 -fno-inline -Wl,-u,twice main.c twice.c",
    ] {
        assert_eq!(scratch.run(&format!("{CC} {how}")), "", "{how}");
        assert_eq!(proved(&scratch), ["main", "twice"], "{how}");
    }
    assert!(scratch.has("main.d"));
    assert!(scratch.run(&format!("{CC} -x c -S -o - - < twice.c")).contains("twice:"));
    assert_eq!(proved(&scratch), ["twice"]);
    // lld generates code for bitcode even without -flto.
    scratch.run(&format!(
        "{CC} -flto -c main.c && clang-22 -c twice.c && {CC} -fuse-ld=lld main.o twice.o"
    ));
    assert_eq!(proved(&scratch), ["main"]);
}

#[test]
fn calls_that_generate_no_code_pass_through() {
    let scratch = Scratch::new();
    scratch.run("clang-22 -c main.c twice.c && clang-22 -S twice.c");
    for how in [
        "-E main.c",
        "-MM main.c",
        "-fsyntax-only main.c",
        "--version",
        "-v",
        "-dumpmachine",
        "-print-search-dirs",
        "-Werror main.o twice.o",
        "-Werror -c twice.s",
    ] {
        assert_eq!(scratch.run(&format!("{CC} {how}")), scratch.run(&format!("clang-22 {how}")));
        assert_eq!(proved(&scratch), [""; 0]);
    }
}

#[test]
fn a_compilers_failure_passes_through_and_leaves_no_object() {
    let scratch = Scratch::new();
    scratch.write("broken.c", "int f(void) { return missing; }");
    for how in ["-c twice.c broken.c", "-c absent.c", "--no-such-option main.c"] {
        let expected = scratch.exits(1, &format!("clang-22 {how}"));
        assert_eq!(scratch.exits(1, &format!("{CC} {how}")), expected);
        assert!(how != "-c twice.c broken.c" || !scratch.has("twice.o"));
    }
}

#[test]
fn an_undecided_function_removes_even_a_stale_object() {
    let scratch = Scratch::new();
    let line = "--time-limit 0 --reproducers . --certificates proofs clang-22 -O2 -c cycle.c";
    scratch.write("cycle.o", "stale");
    assert!(scratch.exits(3, &format!("regcert compile {line}")).contains("`rotate`"));
    assert_eq!(scratch.run("find . -name 'cycle*.o*' -o -name '*.cert'"), "");
    assert!(scratch.run(&format!("regcert compile --allow-undecided {line}")).contains("`rotate`"));
    assert!(scratch.has("cycle.o"));
}

#[test]
fn code_that_the_plugin_cannot_see_is_refused() {
    let scratch = Scratch::new();
    scratch.refuses(&format!("{CC} -flto main.c twice.c"), "-fuse-ld=lld");
    let cached = "-flto=thin -fuse-ld=lld -Wl,--thinlto-cache-dir=cache";
    scratch.refuses(&format!("{CC} {cached} main.c twice.c"), "thinlto-cache-dir");
    scratch.refuses(&format!("{CC} --target=wasm32 -c twice.c"), "no whole register allocation");
    // As a cache does on a hit, this makes the object without running the compiler.
    scratch.script("clang", r#"[ "$1" = '-###' ] && exec clang-22 "$@"; touch twice.o"#);
    scratch.refuses("regcert compile ./clang -c twice.c", "nothing is proved");
    assert!(!scratch.has("twice.o") && !scratch.has("a.out"));
}

#[test]
fn an_interrupted_or_killed_run_leaves_no_object() {
    let scratch = Scratch::new();
    // The allocator is regcert's child, and runs in the middle of code generation. Ctrl-C reaches a
    // whole process group, which `setsid` makes here. `cat` waits for clang.
    for signal in ["kill -INT 0", "kill -KILL $PPID"] {
        scratch.script("allocator", &format!("touch signalled; {signal}"));
        scratch.run("setsid -w regcert compile -a exec:./allocator clang-22 -c twice.c 2>&1 | cat");
        assert_eq!(scratch.run("rm signalled && find . -name 'twice*.o*'"), "");
    }
}

#[test]
fn riscv_vector_and_scalar_runs_are_proved_apart() {
    let scratch = Scratch::new();
    scratch
        .write("sum.c", "int sum(int *p, int n) { int s = 0; while (n--) s += *p++; return s; }");
    scratch.run(
        "regcert compile --certificates proofs --json records.jsonl \
         clang-22 -O2 --target=riscv64-linux-gnu -march=rv64gcv -c sum.c twice.c",
    );
    assert_eq!(proved(&scratch), ["sum", "sum", "twice"]);
    assert!(scratch.run("regcert recheck -v proofs").contains("not covered: riscv-insert-vsetvli"));
}

#[test]
fn make_and_cmake_builds_are_certified() {
    let scratch = Scratch::new();
    scratch.write("Makefile", "main: main.o twice.o\n");
    scratch
        .run("make -j2 CC='regcert compile --certificates proofs --json records.jsonl clang-22'");
    assert_eq!(proved(&scratch), ["main", "twice"]);
    scratch.run("./main && regcert recheck proofs --object main.o --object twice.o");
    scratch.run("cp -r proofs first && rm *.o && make CC='regcert compile --certificates proofs --json records.jsonl clang-22'");
    assert_eq!(scratch.run("diff -r first proofs && rm records.jsonl"), "");

    let project =
        "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_executable(p main.c twice.c)";
    scratch.write("CMakeLists.txt", project);
    scratch.run(
        "cmake -B build -DCMAKE_C_COMPILER=clang-22 \
         \"-DCMAKE_C_COMPILER_LAUNCHER=regcert;compile;--json;$PWD/records.jsonl\" && cmake --build build",
    );
    assert_eq!(proved(&scratch), ["main", "twice"]);
}

#[test]
fn mir_files_are_validated_as_a_pair() {
    let scratch = Scratch::new();
    scratch.run(
        "clang-22 -O2 -emit-llvm -c cycle.c && llc-22 cycle.bc -stop-before=greedy -o before.mir \
         && llc-22 cycle.bc -stop-after=virtregrewriter -o after.mir",
    );
    scratch.run("regcert validate before.mir after.mir --json records.jsonl");
    assert_eq!(proved(&scratch), ["main", "rotate"]);
    scratch.run(r"sed '/IMUL64/{s/\$rdi/$rsi/;t;s/\$rsi/$rdi/}' after.mir > wrong.mir");
    scratch.exits(1, "regcert validate --reproducers . before.mir wrong.mir");
}

#[test]
fn llvms_allocators_run_without_optimisation() {
    let scratch = Scratch::new();
    for (target, runner) in TARGETS {
        for name in ["llvm-greedy", "llvm-basic", "llvm-pbqp"] {
            scratch.run(&format!(
                "regcert compile -a {name} --json records.jsonl clang-22 {target} -O0 main.c twice.c \
                 && {runner} ./a.out"
            ));
            let records = scratch.take_records();
            assert!(records.len() == 2 && records.iter().all(|it| it.allocator == name), "{name}");
        }
    }
}

#[test]
fn code_with_embedded_bitcode_is_proved_and_identical() {
    let scratch = Scratch::new();
    for option in ["-fembed-bitcode", "-fembed-bitcode=marker", "-flto -ffat-lto-objects"] {
        let flags = format!("-O2 {option} -c twice.c");
        scratch.run(&format!("clang-22 {flags} && mv twice.o plain.o && {CC} {flags}"));
        assert_eq!(proved(&scratch), ["twice"], "{option}");
        assert!(scratch.read("plain.o") == scratch.read("twice.o"), "{option}");
    }
}

#[test]
fn a_value_that_looks_like_an_option_hides_no_code() {
    let scratch = Scratch::new();
    scratch.run("clang-22 -emit-llvm -c twice.c");
    for command in
        ["clang-22 -c twice.c -MD -MT -E", "clang-22 -c twice.c -o '-###'", "llc-22 twice.bc -o -h"]
    {
        scratch.run(&format!("regcert compile --json records.jsonl {command}"));
        assert_eq!(proved(&scratch), ["twice"], "{command}");
    }
    for redirection in ["2>/dev/null", "2>&1"] {
        scratch.script("clang", &format!(r#"exec clang-22 "$@" {redirection}"#));
        scratch.refuses("regcert compile ./clang -c main.c", "prints no jobs");
    }
}

#[test]
fn ccache_in_front_never_loses_a_certificate() {
    let scratch = Scratch::new();
    let command = "CCACHE_DIR=$PWD/cache ccache regcert compile --certificates proofs \
                   --json records.jsonl clang-22 -MD -c twice.c -o twice.o";
    for _ in 0..2 {
        scratch
            .run(&format!("{command} && regcert recheck proofs --object twice.o && rm -r proofs"));
        assert_eq!(proved(&scratch), ["twice"]);
    }
    // In depend mode ccache has no preprocessor run after which to fall back.
    scratch.refuses(&format!("CCACHE_DEPEND=1 {command}"), "remove ccache");
}

#[test]
fn help_lists_no_option_that_is_refused() {
    assert!(!Scratch::new().run("regcert compile --help").contains("--function"));
}

#[test]
fn an_action_in_a_frontend_response_file_is_proved() {
    let scratch = Scratch::new();
    scratch.write("action", "-emit-obj");
    for options in ["-emit-llvm -c -Xclang=@action", "-flto -c -Wp,@action", "-E -Wp,@action"] {
        scratch.run(&format!("{CC} {options} twice.c -o twice.o"));
        assert_eq!(proved(&scratch), ["twice"], "{options}");
    }
    let piped = format!("cat action | {CC} -E -Wp,@/dev/stdin twice.c");
    scratch.refuses(&piped, "response file");
}

#[test]
fn machine_code_that_no_job_announces_is_deleted() {
    let scratch = Scratch::new();
    scratch
        .script("clang", r#"[ "$1" = '-###' ] && exec clang-22 "$@"; exec clang-22 "$@" -fno-lto"#);
    scratch.refuses("regcert compile ./clang -flto -c twice.c", "holds machine code");
    scratch.write("flags", "-cc1 -emit-obj twice.c");
    for arguments in ["-cc1 -emit-obj twice.c -o twice.o", "@flags"] {
        scratch.refuses(&format!("{CC} {arguments}"), "bypasses clang's driver");
    }
    scratch.script("clang", r#"[ "$1" = '-###' ] && set -- "$@" absent.c; exec clang-22 "$@""#);
    scratch.refuses("regcert compile ./clang -c twice.c", "nothing is proved");
    assert!(!scratch.has("twice.o"));
    // This precompiled header is an ELF object without instructions.
    scratch.run(&format!("{CC} -gmodules -x c-header twice.c -o twice.pch"));
}
