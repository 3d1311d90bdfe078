//! A version-1 certificate does not record the targets of relocations.

use super::uncovered;
use crate::support::Scratch;

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/compile/audit/version-1");

#[test]
fn only_the_object_itself_and_functions_without_references_are_proved() {
    for architecture in ["x86_64", "riscv64"] {
        let scratch = Scratch::new();
        scratch
            .run(&format!("cp {STORED}/{architecture}.o f.o && cp {STORED}/{architecture}.cert ."));
        scratch.run("regcert recheck *.cert --object f.o && ar rc f.a f.o");
        for file in ["f.o", "f.a"] {
            assert!(scratch.run(&format!("regcert audit {file} .")).contains("4 proved"));
        }
        scratch.run("ld.lld-22 -e subtract f.o -o image");
        scratch.run(
            "llvm-objcopy-22 --redefine-sym first=second --redefine-sym second=first f.o swapped.o",
        );
        for file in ["image", "swapped.o"] {
            let report = scratch.exits(1, &format!("regcert audit {file} ."));
            assert_eq!(uncovered(&report), ["call_static", "subtract"], "{report}");
            assert_eq!(report.matches("rebuild the object").count(), 2, "{report}");
            assert!(report.contains("2 proved"), "{report}");
        }
    }
}
