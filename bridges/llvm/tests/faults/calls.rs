//! Faults around calls: landing pads, second returns and reserved registers.

use crate::{Case, PROVED, REFUTED, UNDECIDED, check};

const X86: &str = "x86_64-unknown-linux-gnu";
const CALL: &str = "csr_64, implicit $rsp, implicit-def $rsp";

fn expand(text: &str) -> &'static str {
    text.replace("ABI", CALL).leak()
}

/// Copy propagation takes the pad's `$rbx` to come from the end of the block.
#[test]
fn a_live_in_of_a_landing_pad_is_not_written_after_the_call() {
    let invoke = Case {
        before: expand("bb.0:; successors: %bb.1, %bb.2; liveins: $rdi; %0:gr64 = COPY $rdi;
            CALL64pcrel32 @callee, ABI; JMP_1 %bb.1; bb.1:; RET 0;
            bb.2 (landing-pad):; liveins: $rax, $rdx; EH_LABEL <mcsymbol >; $rax = COPY %0; RET 0, $rax"),
        after: expand("bb.0:; successors: %bb.1, %bb.2; $rbx = COPY $rdi; $r12 = COPY $rdi;
            CALL64pcrel32 @callee, ABI; JMP_1 %bb.1; bb.1:; RET 0;
            bb.2 (landing-pad):; EH_LABEL <mcsymbol >; $rax = COPY $rbx; RET 0, $rax"),
        edits: &[
            ("JMP_1", "$rax = COPY $rbx; JMP_1", PROVED),
            ("JMP_1", "$rbx = COPY $r12; JMP_1", REFUTED),
            ("JMP_1", "$bl = COPY $r12b; JMP_1", REFUTED),
            ("JMP_1", "$rax = COPY killed $rbx; JMP_1", REFUTED),
        ],
    };
    let assembly = Case {
        before: "bb.0:; successors: %bb.1, %bb.2; liveins: $rdi; %0:gr64 = COPY $rdi;
            INLINEASM_BR &\"\", 1, 13, %bb.2; JMP_1 %bb.1; bb.1:; RET 0;
            bb.2 (inlineasm-br-indirect-target):; $rax = COPY %0; RET 0, $rax",
        after: "bb.0:; successors: %bb.1, %bb.2; $rax = COPY $rdi;
            INLINEASM_BR &\"\", 1, 13, %bb.2; JMP_1 %bb.1; bb.1:; RET 0;
            bb.2 (inlineasm-br-indirect-target):; RET 0, $rax",
        edits: &[("JMP_1", "$rax = COPY $rsi; JMP_1", REFUTED)],
    };
    check(X86, "", &[invoke, assembly]);
}

/// A library call may follow the invoke's call, inside its labels or outside.
#[test]
fn an_invoke_unwinds_from_the_call_between_its_labels() {
    let cases = ["CALL64pcrel32 &convert, ABI; EH_LABEL <mcsymbol >", "EH_LABEL <mcsymbol >; CALL64pcrel32 @callee, ABI"]
        .map(|rest| {
            let invoke = format!("EH_LABEL <mcsymbol >; CALL64pcrel32 @callee, ABI ; {rest}");
            let pad = "JMP_1 %bb.1; bb.1:; RET 0; bb.2 (landing-pad):; EH_LABEL <mcsymbol >";
            let spill = "MOV64mr %stack.0, 1, $noreg, 0, $noreg, $rbx";
            let late_spill = expand(&format!("EH_LABEL <mcsymbol >; CALL64pcrel32 @callee, ABI ; {spill}"));
            Case {
                before: expand(&format!(
                    "bb.0:; successors: %bb.1, %bb.2; liveins: $rdi; %0:gr64 = COPY $rdi; {invoke}; {pad}; $rax = COPY %0; RET 0, $rax"
                )),
                after: expand(&format!(
                    "bb.0:; successors: %bb.1, %bb.2; $rbx = COPY $rdi; {spill}; {invoke}; {pad};
                    $rax = MOV64rm %stack.0, 1, $noreg, 0, $noreg; RET 0, $rax"
                )),
                edits: vec![(expand(&format!("{spill}; EH_LABEL <mcsymbol >; CALL64pcrel32 @callee, ABI ")), late_spill, REFUTED)].leak(),
            }
        });
    check(X86, "", &cases);
}

#[test]
fn a_call_with_an_unknown_callee_may_return_twice() {
    let cases = [("CALL64pcrel32 @setjmp", REFUTED), ("CALL64r $rsi", UNDECIDED)].map(|(call, verdict)| Case {
        before: expand(&format!(
            "exposesReturnsTwice: true | bb.0:; liveins: $rdi, $rsi; %0:gr64 = COPY $rdi; {call}, ABI;
            %1:gr64 = MOV64rm %0, 1, $noreg, 0, $noreg; $rax = COPY %1; RET 0, $rax"
        )),
        after: expand(&format!(
            "exposesReturnsTwice: true | bb.0:; MOV64mr %stack.0, 1, $noreg, 0, $noreg, $rdi; {call}, ABI;
            $rax = MOV64rm %stack.0, 1, $noreg, 0, $noreg; $rax = MOV64rm $rax, 1, $noreg, 0, $noreg; RET 0, $rax"
        )),
        edits: vec![("RET", "MOV64mr %stack.0, 1, $noreg, 0, $noreg, $rax; RET", verdict)].leak(),
    });
    check(X86, "", &cases);
}

/// The mask of the call preserves `x20`, and inline assembly need not list it.
#[test]
fn a_call_or_inline_assembly_may_change_a_global_register_variable() {
    let changes = [
        "BL @callee, csr_aarch64_aapcs, implicit-def dead $lr, implicit $sp",
        "INLINEASM &\"\", 1",
    ];
    let cases = changes.map(|change| Case {
        before: format!(
            "bb.0:; %0:gpr64 = COPY $x20; {change}; $x0 = COPY %0; RET_ReallyLR implicit $x0"
        )
        .leak(),
        after: format!(
            "bb.0:; $x19 = COPY $x20; {change}; $x0 = COPY $x19; RET_ReallyLR implicit $x0"
        )
        .leak(),
        edits: &[("$x0 = COPY $x19", "$x0 = COPY $x20", REFUTED)],
    });
    check("aarch64-unknown-linux-gnu", "+reserve-x20", &cases);
}

/// The mask of an `ms_abi` call preserves `rsi`, and the unwinder does not.
#[test]
fn the_unwinder_restores_only_the_registers_of_the_platforms_convention() {
    let invoke = "CALL64pcrel32 @callee, csr_win64, implicit $rsp, implicit-def $rsp; JMP_1 %bb.1; bb.1:; RET 0;
        bb.2 (landing-pad):; EH_LABEL <mcsymbol >";
    let start = "bb.0:; successors: %bb.1, %bb.2; liveins: $rsi";
    let case = Case {
        before: format!("{start}; %0:gr64 = COPY $rsi; {invoke}; $rax = COPY %0; RET 0, $rax")
            .leak(),
        after: format!("{start}; $rbx = COPY $rsi; {invoke}; $rax = COPY $rbx; RET 0, $rax").leak(),
        edits: &[("COPY $rbx", "COPY $rsi", REFUTED)],
    };
    check(X86, "", &[case]);
}

/// The mask of a `preserve_most` call leaves out only `al`, and the callee writes all of `rax`.
#[test]
fn a_narrow_result_of_a_call_preserves_nothing_around_it() {
    let call = "CALL64pcrel32 @callee, CustomRegMask($rdi,$rax,$eax,$ax,$ah), implicit $rsp, implicit-def $al";
    let case = Case {
        before: format!(
            "bb.0:; liveins: $rdi; %0:gr64 = COPY $rdi; {call}; $rax = COPY %0; RET 0, $rax"
        )
        .leak(),
        after: format!("bb.0:; $rax = COPY $rdi; {call}; $rax = COPY $rdi; RET 0, $rax").leak(),
        edits: &[("$rax = COPY $rdi; RET", "$al = COPY $dil; RET", REFUTED)],
    };
    check(X86, "", &[case]);
}
