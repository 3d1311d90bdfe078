//! LLVM's files as inputs.

use crate::{Folder, ROOT};

fn with_module() -> Folder {
    let folder = Folder::new();
    let source = format!("{ROOT}/tests/cli/spills.c");
    folder.run(
        0,
        &format!("clang-22 --target=x86_64-linux-gnu -O2 -S -emit-llvm '{source}' -o m.ll"),
    );
    folder
}

#[test]
fn a_capture_keeps_several_peers_and_needs_no_llvm() {
    let folder = with_module();
    folder.run(0, "regcert validate m.ll -a llvm-basic,llvm-greedy --json direct");
    folder.run(0, "regcert capture m.ll -a llvm-basic,llvm-greedy -o m.ra");
    folder.run(0, "regcert validate m.ra --json captured");
    let results = |name| -> Vec<_> {
        let fields = ["function", "allocator", "total_cost"];
        folder.records(name).iter().map(|it| fields.map(|field| it[field].clone())).collect()
    };
    assert_eq!((results("direct").len(), results("direct")), (4, results("captured")));
    assert!(folder.records("captured")[0]["seconds"]["allocate"].as_f64() > Some(0.0));
    folder.says(0, "regcert allocate m.ll --function mix", "1 of 1 function proved");
    folder.says(2, "echo nonsense > bad.ll; regcert validate bad.ll", "bad.ll");
}

#[test]
fn a_pair_of_mir_files_is_proved_or_refuted() {
    let folder = with_module();
    folder.run(0, "llc-22 -O2 m.ll -stop-before=greedy,1 -o before.mir");
    folder.run(0, "llc-22 -O2 m.ll -stop-after=virtregrewriter -o after.mir");
    folder.says(0, "regcert validate before.mir after.mir", "2 of 2 functions proved");
    let wrong = folder.read("after.mir").replacen("MOV64mr %stack.0", "MOV64mr %stack.1", 1);
    // A memory operand that still named the old slot would be a fault of its own.
    folder.write("wrong.mir", wrong.replacen("into %stack.0", "into %stack.1", 1));
    folder.says(1, "regcert validate before.mir wrong.mir", "wrong value");
}

#[test]
fn an_audit_is_a_page_to_file() {
    let folder = with_module();
    let build = "clang-22 -O2 -c m.ll";
    folder.run(0, &format!("regcert compile --certificates c {build}"));
    folder.says(0, "regcert recheck c --object m.o", "object m.o, SHA-256");
    folder.says(0, "regcert audit m.o c --html a && cat a", "Passed: 2 proved");
    folder.run(1, &format!("{build} -mllvm -regalloc=fast -O0 && regcert audit m.o c --html a"));
    assert!(folder.read("a").contains("Failed: "));
}
