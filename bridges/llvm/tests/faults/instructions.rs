//! Changed instructions, operands, flags and branches.

use crate::{Case, REFUTED, UNDECIDED, check};

const ZERO_UPPER_HALF: Case = Case {
    before: "bb.0:; liveins: $rdi; %0:gr32 = MOV32rm $rdi, 1, $noreg, 0, $noreg;
        undef %1.sub_32bit:gr64_with_sub_8bit = COPY %0; $rax = COPY %1; RET 0, $rax",
    after: "bb.0:; liveins: $rdi; $ecx = MOV32rm $rdi, 1, $noreg, 0, $noreg;
        MOV32mr %stack.0, 1, $noreg, 0, $noreg, $ecx;
        $eax = MOV32rm %stack.0, 1, $noreg, 0, $noreg, implicit-def $rax; RET 0, $rax",
    edits: &[
        ("$eax = MOV32rm %stack", "$rax = MOV64rm %stack", REFUTED),
        ("MOV32rm $rdi, 1, $noreg, 0", "MOV32rm $rdi, 1, $noreg, 4", REFUTED),
        ("MOV32rm $rdi", "MOV32rm undef $rdi", REFUTED),
        ("$ecx = ", "dead $ecx = ", REFUTED),
        ("MOV32mr %stack.0", "MOV32mr %stack.1", REFUTED),
        ("MOV32mr %stack.0, 1, $noreg, 0", "MOV32mr %stack.0, 1, $noreg, 4", UNDECIDED),
    ],
};

const ACROSS_A_CALL: Case = Case {
    before: "bb.0:; liveins: $rdi, $rsi; %0:gr64 = COPY $rdi; %1:gr64 = COPY $rsi;
        CALL64pcrel32 @callee, csr_64, implicit $rsp, implicit $ssp;
        %0:gr64 = SUB64rr %0, %1, implicit-def dead $eflags; $rax = COPY %0; RET 0, $rax",
    after:
        "bb.0:; liveins: $rdi, $rsi; $rbx = COPY $rdi; MOV64mr %stack.0, 1, $noreg, 0, $noreg, $rsi;
        CALL64pcrel32 @callee, csr_64, implicit $rsp, implicit $ssp; $rax = COPY $rbx;
        $rax = SUB64rm $rax, %stack.0, 1, $noreg, 0, $noreg, implicit-def dead $eflags; RET 0, $rax",
    edits: &[
        ("$rax = COPY $rbx", "$rax = COPY $rdi", REFUTED),
        ("$rax = COPY $rbx", "$eax = COPY $ebx, implicit-def $rax", REFUTED),
        ("csr_64", "csr_64_allregs", REFUTED),
        ("implicit $ssp", "implicit $ssp, implicit-def dead $rbx", REFUTED),
        ("SUB64rm", "ADD64rm", UNDECIDED),
        (
            "MOV64mr %stack.0, 1, $noreg, 0, $noreg, $rsi",
            "MOV32mr %stack.0, 1, $noreg, 0, $noreg, $esi",
            REFUTED,
        ),
    ],
};

const FLAGS_AND_BRANCHES: Case = Case {
    before: "bb.0:; successors: %bb.1, %bb.2; liveins: $edi; %0:gr32 = MOV32r0 implicit-def dead $eflags;
        CMP32ri $edi, 5, implicit-def $eflags; JCC_1 %bb.2, 4, implicit $eflags; JMP_1 %bb.1;
        bb.1:; TRAP; bb.2:; $eax = COPY %0; RET 0, $eax",
    after: "bb.0:; successors: %bb.1, %bb.2; liveins: $edi; CMP32ri $edi, 5, implicit-def $eflags;
        $eax = MOV32ri 0; JCC_1 %bb.2, 4, implicit $eflags; bb.1:; TRAP; bb.2:; liveins: $eax; RET 0, $eax",
    edits: &[
        ("MOV32ri 0", "MOV32r0 implicit-def dead $eflags", REFUTED),
        ("MOV32ri 0", "MOV32ri 1", REFUTED),
        ("%bb.2, 4", "%bb.2, 5", REFUTED),
        ("%bb.2, 4, implicit $eflags", "%bb.1, 4, implicit $eflags; JMP_1 %bb.2", REFUTED),
        ("TRAP;", "TRAP; TRAP;", REFUTED),
        ("$eax = MOV32ri 0", "$eax = IMPLICIT_DEF", REFUTED),
    ],
};

const JUMP_TABLE: Case = Case {
    before: "jumpTable: { kind: block-address, entries: [{ id: 0, blocks: ['%bb.1', '%bb.2', '%bb.1'] }] } |
        bb.0:; successors: %bb.1, %bb.2; liveins: $rdi; %0:gr64_nosp = COPY $rdi;
        JMP64m $noreg, 8, %0, %jump-table.0, $noreg; bb.1:; TRAP; bb.2:; RET 0",
    after: "jumpTable: { kind: block-address, entries: [{ id: 0, blocks: ['%bb.1', '%bb.2', '%bb.1'] }] } |
        bb.0:; successors: %bb.1, %bb.2; liveins: $rdi;
        JMP64m $noreg, 8, $rdi, %jump-table.0, $noreg; bb.1:; TRAP; bb.2:; RET 0",
    edits: &[("'%bb.2', '%bb.1'", "'%bb.2', '%bb.2'", REFUTED)],
};

const FOLDED_EXTENSION: Case = Case {
    before: "bb.0:; liveins: $edi, $esi; %0:gr32 = COPY $edi; %1:gr32 = COPY $esi;
        undef %2.sub_32bit:gr64_with_sub_8bit = MOV32rr %0; $rax = COPY %2; $edx = COPY %1; RET 0, $rax, $edx",
    after: "bb.0:; liveins: $edi, $esi; MOV32mr %stack.0, 1, $noreg, 0, $noreg, $edi;
        MOV32mr %stack.1, 1, $noreg, 0, $noreg, $esi; $edx = MOV32rm %stack.1, 1, $noreg, 0, $noreg, implicit-def $rdx;
        $eax = MOV32rm %stack.0, 1, $noreg, 0, $noreg, implicit-def $rax; RET 0, $rax, $edx",
    edits: &[("$eax = MOV32rm %stack.0", "$eax = MOV32rm %stack.1", REFUTED)],
};

const RECOMPUTED_EXTENSION: Case = Case {
    before: "bb.0:; liveins: $edi; %0:gr32 = MOV32rm $rip, 1, $noreg, @callee, $noreg :: (dereferenceable invariant load (s32));
        %1:gr32 = COPY $edi; undef %2.sub_32bit:gr64_with_sub_8bit = MOV32rr %0;
        undef %3.sub_32bit:gr64_with_sub_8bit = MOV32rr %0; undef %4.sub_32bit:gr64_with_sub_8bit = MOV32rr %1;
        $rax = COPY %2; $rcx = COPY %3; $rdx = COPY %4; RET 0, $rax, $rcx, $rdx",
    after: "bb.0:; liveins: $edi; $esi = MOV32rm $rip, 1, $noreg, @callee, $noreg :: (dereferenceable invariant load (s32));
        $ecx = MOV32rr $esi, implicit-def $rcx; $edx = MOV32rr $edi, implicit-def $rdx;
        $eax = MOV32rm $rip, 1, $noreg, @callee, $noreg, implicit-def $rax :: (dereferenceable invariant load (s32));
        RET 0, $rax, $rcx, $rdx",
    edits: &[("MOV32rr $edi", "MOV32rr $esi", REFUTED), ("$edx = MOV32rr $edi, implicit-def $rdx", "$rdx = COPY $rdi", REFUTED)],
};

const PACKED_FOLD: Case = Case {
    before: "bb.0:; liveins: $xmm0, $xmm1; %0:vr128 = COPY $xmm0; %1:vr128 = COPY $xmm1;
        %0:vr128 = PSUBDrr %0, %1; $xmm0 = COPY %0; RET 0, $xmm0",
    after: "bb.0:; liveins: $xmm0, $xmm1; MOVUPSmr %stack.2, 1, $noreg, 0, $noreg, $xmm1;
        MOVUPSmr %stack.3, 1, $noreg, 0, $noreg, $xmm1;
        $xmm0 = PSUBDrm $xmm0, %stack.2, 1, $noreg, 0, $noreg; RET 0, $xmm0",
    edits: &[
        ("$xmm0, %stack.2", "$xmm0, %stack.3", REFUTED),
        ("MOVUPSmr %stack.2", "MOVSDmr %stack.2", REFUTED),
        ("MOVUPSmr %stack.3", "MOVUPSmr %stack.0", REFUTED),
    ],
};

#[test]
fn x86_64() {
    let cases = [
        ZERO_UPPER_HALF,
        ACROSS_A_CALL,
        FLAGS_AND_BRANCHES,
        JUMP_TABLE,
        FOLDED_EXTENSION,
        RECOMPUTED_EXTENSION,
        PACKED_FOLD,
    ];
    check("x86_64-unknown-linux-gnu", "", &cases);
}

#[test]
fn aarch64_calls_preserve_half_of_a_vector() {
    let case = Case {
        before: "bb.0:; liveins: $q0, $d1; %0:fpr128 = COPY $q0; %1:fpr64 = COPY $d1;
            BL @callee, csr_aarch64_aapcs, implicit-def dead $lr, implicit $sp;
            $q0 = COPY %0; $d1 = COPY %1; RET_ReallyLR implicit $q0, implicit $d1",
        after: "bb.0:; liveins: $q0, $d1; STRQui $q0, %stack.2, 0; $q8 = COPY $q0; $d9 = COPY $d1;
            BL @callee, csr_aarch64_aapcs, implicit-def dead $lr, implicit $sp;
            $q0 = LDRQui %stack.2, 0; $d1 = COPY $d9; RET_ReallyLR implicit $q0, implicit $d1",
        edits: &[("LDRQui %stack.2, 0", "COPY $q8", REFUTED), (", implicit $d1", "", REFUTED)],
    };
    check("aarch64-unknown-linux-gnu", "", &[case]);
}

#[test]
fn riscv_reloads_go_by_their_opcodes() {
    let case = Case {
        before: "bb.0:; liveins: $x10; %0:gpr = COPY $x10; %1:gpr = ADDIW %0, 0;
            $x10 = COPY %0; $x11 = COPY %1; PseudoRET implicit $x10, implicit $x11",
        after: "bb.0:; liveins: $x10; SD $x10, %stack.0, 0; $x11 = LW %stack.0, 0;
            $x10 = LD %stack.0, 0 :: (load (s64) from %stack.0); PseudoRET implicit $x10, implicit $x11",
        edits: &[("LD %stack", "LW %stack", UNDECIDED), ("LW %stack", "LWU %stack", UNDECIDED), ("SD $x10", "SD $x0", REFUTED)],
    };
    check("riscv64-unknown-linux-gnu", "", &[case]);
}
