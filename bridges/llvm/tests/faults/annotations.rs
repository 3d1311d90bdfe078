//! Faults in what later passes believe: memory operands, instruction flags, and the frame's base.

use crate::{Case, PROVED, REFUTED, UNDECIDED, check};

const X86: &str = "x86_64-unknown-linux-gnu";

#[test]
fn the_memory_operand_of_spill_code_names_its_slot() {
    let case = Case {
        before: "bb.0:; liveins: $rdi; %0:gr64 = COPY $rdi; $rax = COPY %0; RET 0, $rax",
        after: "bb.0:; MOV64mr %stack.0, 1, $noreg, 0, $noreg, $rdi :: (store (s64) into %stack.0);
            $rax = MOV64rm %stack.0, 1, $noreg, 0, $noreg :: (load (s64) from %stack.0); RET 0, $rax",
        edits: &[
            (" :: (store (s64) into %stack.0)", "", PROVED),
            ("into %stack.0", "into %stack.2", REFUTED),
            ("from %stack.0", "from %stack.2", REFUTED),
            ("(s64) into %stack.0", "(s64)", REFUTED),
            ("(s64) into", "(s32) into", REFUTED),
            ("into %stack.0", "into %stack.0 + 8", REFUTED),
            ("into %stack.0", "into %stack.0, align 16", REFUTED),
            ("(load", "(dereferenceable invariant load", REFUTED),
        ],
    };
    check(X86, "", &[case]);
}

#[test]
fn an_effect_keeps_its_memory_operands_and_flags() {
    let function =
        "bb.0:; liveins: $rdi; $rax = MOV64rm $rdi, 1, $noreg, 0, $noreg :: (volatile load (s64));
        $rax = ADD64rr $rax, $rdi, implicit-def dead $eflags; RET 0, $rax";
    let edits = &[
        (" :: (volatile load (s64))", "", PROVED),
        ("volatile ", "", UNDECIDED),
        ("(s64)", "(s32)", UNDECIDED),
        ("(s64)", "(s64) from %stack.0", REFUTED),
        ("= ADD64rr", "= nsw ADD64rr", UNDECIDED),
    ];
    check(X86, "", &[Case { before: function, after: function, edits }]);
}

#[test]
fn no_slot_is_accessed_once_the_stack_is_switched() {
    const RELOAD: &str = "$rax = MOV64rm %stack.0, 1, $noreg, 0, $noreg";
    let spill = "bb.0:; MOV64mr %stack.0, 1, $noreg, 0, $noreg, $rsi";
    let jump = Case {
        before: "bb.0:; liveins: $rdi, $rsi; %0:gr64 = COPY $rsi; $rsp = MOV64rm $rdi, 1, $noreg, 0, $noreg; JMP64r %0",
        after: format!("{spill}; {RELOAD}; $rsp = MOV64rm $rdi, 1, $noreg, 0, $noreg; JMP64r $rax")
            .leak(),
        edits: vec![("JMP64r", &*format!("{RELOAD}; JMP64r").leak(), REFUTED)].leak(),
    };
    let assignment = Case {
        before: "bb.0:; liveins: $rdi, $rsi; %0:gr64 = COPY $rsi; $rsp = COPY $rdi; bb.1:; $rax = COPY %0; RET 0, $rax",
        after: format!("{spill}; {RELOAD}; $rsp = COPY $rdi; bb.1:; RET 0, $rax").leak(),
        edits: vec![("RET", &*format!("{RELOAD}; RET").leak(), UNDECIDED)].leak(),
    };
    let restore = Case {
        before: "bb.0:; liveins: $rsi; %0:gr64 = COPY $rsi; %1:gr64 = COPY $rsp; $rsp = COPY %1; $rax = COPY %0; RET 0, $rax",
        after: format!("{spill}; $rcx = COPY $rsp; $rsp = COPY $rcx; {RELOAD}; RET 0, $rax").leak(),
        edits: &[],
    };
    check(X86, "", &[jump, assignment, restore]);
}

#[test]
fn a_stack_argument_is_not_loaded_again_once_the_stack_is_switched() {
    const LOAD: &str =
        "MOV64rm %fixed-stack.0, 1, $noreg, 0, $noreg :: (load (s64) from %fixed-stack.0)";
    let frame =
        "fixedStack: [{ id: 0, size: 8, alignment: 8, isImmutable: true }] | bb.0:; liveins: $rdi";
    let switch = "$rsp = MOV64rm $rdi, 1, $noreg, 0, $noreg";
    let case = Case {
        before: format!("{frame}; %0:gr64 = {LOAD}; {switch}; JMP64r %0").leak(),
        after: format!("{frame}; $rax = {LOAD}; {switch}; JMP64r $rax").leak(),
        edits: vec![("JMP64r", &*format!("$rax = {LOAD}; JMP64r").leak(), REFUTED)].leak(),
    };
    check(X86, "", &[case]);
}

#[test]
fn allocation_leaves_the_prologue_and_the_epilogue_alone() {
    let case = Case {
        before: "bb.0:; liveins: $rdi; %0:gr64 = COPY $rdi; $rax = COPY %0; RET 0, $rax",
        after: "bb.0:; $rbx = COPY $rdi; $rax = COPY $rbx; RET 0, $rax",
        edits: &[
            ("$rax = COPY", "$rax = frame-destroy COPY", UNDECIDED),
            ("bb.0:", "calleeSavedRegisters: [] | bb.0:", UNDECIDED),
            ("bb.0:", "frameInfo: { adjustsStack: true } | bb.0:", UNDECIDED),
        ],
    };
    check(X86, "", &[case]);
}
