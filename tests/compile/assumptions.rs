//! What `docs/llvm-model.md` and `papers/soundness.md` assume of LLVM, checked against LLVM.

use crate::support::{Scratch, TARGETS};
use std::fs;
use std::process::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn the_liveness_flags_of_the_source_pass_llvms_verifier() {
    let scratch = Scratch::new();
    for (target, _) in TARGETS {
        let verify = "-mllvm -stop-before=greedy -mllvm -verify-machineinstrs";
        scratch.run(&format!("clang-22 {target} -w -O2 {verify} -S constructs.c -o before.mir"));
        let functions = String::from_utf8(scratch.read("before.mir")).unwrap();
        assert!(functions.contains(" dead ") && !functions.contains("tracksRegLiveness: false"));
    }
}

#[test]
fn a_spill_slot_overlaps_no_other_object_of_the_frame() {
    let scratch = Scratch::new();
    for (target, _) in TARGETS {
        let layout = "-mllvm -stop-after=prologepilog -S constructs.c -o frames.mir";
        scratch.run(&format!("clang-22 {target} -w -O2 {layout}"));
        let (functions, mut slot_count) =
            (String::from_utf8(scratch.read("frames.mir")).unwrap(), 0);
        for function in functions.split("\nname:") {
            let mut objects: Vec<(i64, i64)> = Vec::new();
            for object in function.split("- { id:").skip(1).filter_map(|it| it.split('}').next()) {
                let get_field = |key: &str| -> Option<i64> {
                    object.split(key).nth(1)?.split(',').next()?.trim().parse().ok()
                };
                objects.extend(get_field("offset:").zip(get_field("size:")));
                slot_count += usize::from(object.contains("spill-slot"));
            }
            objects.sort_unstable();
            let is_disjoint = objects.array_windows().all(|[low, high]| low.0 + low.1 <= high.0);
            assert!(is_disjoint, "{target}: {objects:?}");
        }
        assert!(slot_count > 10, "{target}");
    }
}

#[test]
fn llvm_cannot_encode_a_high_byte_beside_a_rex_prefix() {
    let scratch = Scratch::new();
    for (register, status) in [("ecx", 0), ("r8d", 1)] {
        let body = format!("bb.0:\n    ${register} = MOVZX32rr8 undef $ah\n    RET 0");
        scratch.write("byte.mir", &format!("---\nname: f\nbody: |\n  {body}\n...\n"));
        let llc =
            "llc-22 -mtriple=x86_64-linux-gnu -start-after=prologepilog -filetype=obj byte.mir";
        let output = scratch.exits(status, &format!("{llc} 2>&1 || exit 1"));
        assert_eq!(output.contains("REX"), status == 1, "{output}");
    }
}

#[test]
fn an_x87_spill_keeps_a_signalling_nan_and_raises_no_exception() {
    let scratch = Scratch::new();
    scratch.write(
        "x87.c",
        "#include <fenv.h>\n#include <string.h>\n\
         volatile long double input = __builtin_nansl(\"1\"), output;\n\
         int main(void) { long double value = input; feclearexcept(FE_ALL_EXCEPT); output = value;\n\
         return fetestexcept(FE_ALL_EXCEPT) || memcmp((void *)&input, (void *)&output, 10); }\n",
    );
    let assembly = scratch.run("regcert compile clang-22 -O2 -S x87.c -o -");
    assert!(assembly.contains("10-byte Folded Spill"), "{assembly}");
    scratch.run("regcert compile clang-22 -O2 x87.c -lm && ./a.out");
}

#[test]
fn clang_marks_each_library_function_that_returns_twice() {
    let scratch = Scratch::new();
    for call in ["setjmp(buffer)", "sigsetjmp(buffer, 1)", "vfork()", "getcontext(&context)"] {
        let headers = "#include <setjmp.h>\n#include <ucontext.h>\n#include <unistd.h>\n";
        let body = format!("int f(void) {{ if ({call}) return 1; return 0; }}\n");
        scratch.write("f.c", &format!("{headers}sigjmp_buf buffer; ucontext_t context;\n{body}"));
        scratch.run("regcert compile --time-limit 0 --allow-undecided --reproducers saved clang-22 -O2 -c f.c");
        scratch.run("grep -r returns-twice saved && rm -r saved");
    }
}

#[test]
fn a_certificate_names_only_the_passes_that_its_proof_covers() {
    let scratch = Scratch::new();
    scratch.run("regcert compile --certificates proofs clang-22 -O2 -c twice.c");
    let report = scratch.run("regcert recheck --verbose proofs");
    let covered: Vec<&str> =
        report.lines().filter_map(|line| line.trim().strip_prefix("covered: ")).collect();
    assert_eq!([covered[0], covered[covered.len() - 1]], ["greedy", "stack-slot-coloring"]);
    let pipeline = scratch.run("clang-22 -O2 -c twice.c -mllvm -debug-pass=Arguments");
    let passes =
        pipeline.split_once(" -greedy ").unwrap().1.split_once(" -stack-slot-coloring ").unwrap();
    assert!(passes.1.starts_with("-machine-cp"), "{pipeline}");
    assert!(covered[1..covered.len() - 1].iter().all(|pass| passes.0.contains(pass)), "{report}");
}

/// Each row of the two tables names tests that exist, or says why no default build reaches it.
#[test]
fn each_assumption_names_its_tests() {
    for (page, heading) in [
        ("docs/llvm-model.md", "## What is assumed"),
        ("papers/soundness.md", "## What is not covered"),
    ] {
        let text = fs::read_to_string(format!("{ROOT}/{page}")).unwrap();
        let section = text.split_once(heading).unwrap().1.split("\n## ").next().unwrap();
        let rows: Vec<&str> =
            section.lines().filter(|line| line.starts_with("| ")).skip(1).collect();
        assert!(rows.len() > 5 && !section.contains("\n- "), "{page}");
        for evidence in rows.iter().filter_map(|row| row.rsplit('|').nth(1)) {
            let names = evidence.split('`').skip(1).step_by(2).filter(|name| name.contains('_'));
            let found = names.inspect(|name| {
                let pattern = format!("fn {name}()");
                let mut grep = Command::new("grep");
                grep.args([
                    "-rqF",
                    "--include=*.rs",
                    &pattern,
                    "tests",
                    "spec/src",
                    "bridges/llvm/tests",
                ]);
                assert!(grep.current_dir(ROOT).status().unwrap().success(), "{page}: {name}");
            });
            assert!(found.count() > 0 || evidence.contains("Unreachable:"), "{page}: {evidence}");
        }
    }
}

#[test]
fn a_small_constant_under_minsize_is_zero_extended() {
    let scratch = Scratch::new();
    for (name, body) in [
        ("before", "undef %0.sub_32bit:gr64_with_sub_8bit = MOV32ImmSExti8 5\n    $rax = COPY %0"),
        ("after", "$eax = MOV32ImmSExti8 5, implicit-def $rax"),
    ] {
        let module = "--- |\n  target triple = \"x86_64-linux-gnu\"\n  define void @f() minsize nounwind { ret void }";
        let body = format!(
            "bb.0:\n    $rax = MOV64ri -1\n    INLINEASM &\"\", 1, 9, $rax\n    {body}\n    RET 0, $rax"
        );
        let text = format!(
            "{module}\n...\n---\nname: f\ntracksRegLiveness: true\nbody: |\n  {body}\n...\n"
        );
        scratch.write(&format!("{name}.mir"), &text);
    }
    scratch.write("main.c", "long f(void);\nint main(void) { return f() != 5; }\n");
    scratch.run("regcert validate before.mir after.mir");
    scratch.run("llc-22 -start-after=virtregrewriter -filetype=obj after.mir && clang-22 main.c after.o && ./a.out");
}
