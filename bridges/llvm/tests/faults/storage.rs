//! Spill code that does not simply move bits, or that needs more of its slot than a size.

use crate::{Case, REFUTED, UNDECIDED, check};

#[test]
fn an_x87_value_is_reloaded_as_it_was_stored() {
    let widened = Case {
        before: "bb.0:; liveins: $rdi; %0:rfp32 = LD_Fp32m $rdi, 1, $noreg, 0, $noreg, implicit-def dead $fpsw, implicit $fpcw;
            %1:rfp80 = COPY %0; ST_FpP80m $rdi, 1, $noreg, 0, $noreg, %1, implicit-def dead $fpsw, implicit $fpcw; RET 0",
        after: "bb.0:; liveins: $rdi; MOV64mr %stack.2, 1, $noreg, 0, $noreg, $rdi; $rdi = MOV64rm %stack.2, 1, $noreg, 0, $noreg;
            $fp0 = LD_Fp32m $rdi, 1, $noreg, 0, $noreg, implicit-def dead $fpsw, implicit $fpcw;
            ST_Fp32m %stack.2, 1, $noreg, 0, $noreg, $fp0, implicit-def dead $fpsw, implicit $fpcw;
            $fp1 = LD_Fp32m %stack.2, 1, $noreg, 0, $noreg, implicit-def dead $fpsw, implicit $fpcw;
            ST_FpP80m $rdi, 1, $noreg, 0, $noreg, $fp1, implicit-def dead $fpsw, implicit $fpcw; RET 0",
        edits: &[("LD_Fp32m %stack", "LD_Fp80m %stack", UNDECIDED), ("ST_Fp32m %stack", "ST_Fp64m %stack", UNDECIDED)],
    };
    check("x86_64-unknown-linux-gnu", "", &[widened]);
}

#[test]
fn a_powerpc_float_is_reloaded_as_it_was_stored() {
    let in_a_later_block = Case {
        before: "bb.0:; liveins: $f1; %0:f4rc = COPY $f1; bb.1:; %1:f4rc = FNEGS %0; $f1 = COPY %1;
            BLR implicit $lr, implicit $rm, implicit $f1",
        after: "bb.0:; liveins: $f1; STFS $f1, 0, %stack.0; bb.1:; $f2 = LFS 0, %stack.0; $f1 = FNEGS $f2;
            BLR implicit $lr, implicit $rm, implicit $f1",
        edits: &[
            ("STFS", "STFD", UNDECIDED),
            ("LFS", "LFD", UNDECIDED),
            ("STFS $f1, 0, %stack.0", "STFD $f1, 0, %stack.0; $r3 = LWZ 0, %stack.0; STW $r3, 0, %stack.0", UNDECIDED),
        ],
    };
    check("powerpc-unknown-linux-gnu", "", &[in_a_later_block]);
}

#[test]
fn a_riscv_float_stays_boxed() {
    let case = Case {
        before: "bb.0:; liveins: $f10_f; %0:fpr32 = COPY $f10_f; $f10_f = COPY %0; PseudoRET implicit $f10_f",
        after: "bb.0:; liveins: $f10_f; FSW $f10_f, %stack.0, 0; $f10_d = FLD %stack.2, 0; $f10_f = FLW %stack.0, 0;
            PseudoRET implicit $f10_f",
        edits: &[
            ("$f10_f = FLW", "$f10_d = FLD", UNDECIDED),
            ("$f10_f = FLW %stack.0, 0", "$x5 = LD %stack.0, 0; $f10_d = COPY $x5", UNDECIDED),
        ],
    };
    check("riscv64-unknown-linux-gnu", "+d", &[case]);
}

#[test]
fn a_riscv_vector_needs_a_scalable_slot_of_its_size() {
    let group = Case {
        before: "bb.0:; liveins: $v8m2; %0:vrm2 = COPY $v8m2; $v10m2 = COPY %0; PseudoRET implicit $v10m2",
        after: "stack: [{ id: 0, type: spill-slot, size: 16, alignment: 8, stack-id: scalable-vector }] |
            bb.0:; liveins: $v8m2; VS2R_V $v8m2, %stack.0; $v10m2 = VL2RE8_V %stack.0; PseudoRET implicit $v10m2",
        edits: &[("size: 16", "size: 8", REFUTED), ("scalable-vector", "default", REFUTED)],
    };
    let single = Case {
        before: "bb.0:; liveins: $v8; %0:vr = COPY $v8; $v9 = COPY %0; PseudoRET implicit $v9",
        after: "stack: [{ id: 0, type: spill-slot, size: 8, alignment: 8, stack-id: scalable-vector }, { id: 1, type: spill-slot, size: 8, alignment: 8, stack-id: scalable-vector }] |
            bb.0:; liveins: $v8; VS1R_V $v8, %stack.0; $v9 = VL1RE8_V %stack.0; PseudoRET implicit $v9",
        edits: &[("$v9 = VL1RE8_V %stack.0", "$x5 = LD %stack.0, 0; SD $x5, %stack.1, 0; $v9 = VL1RE8_V %stack.1", UNDECIDED)],
    };
    check("riscv64-unknown-linux-gnu", "+v", &[group, single]);
}

#[test]
fn an_sve_vector_needs_a_scalable_slot_of_its_size() {
    let scalable = Case {
        before: "bb.0:; liveins: $z1; %0:zpr = COPY $z1; $z0 = COPY %0; RET_ReallyLR implicit $z0",
        after: "stack: [{ id: 0, type: spill-slot, alignment: 16, size: 16, stack-id: scalable-vector }] |
            bb.0:; liveins: $z1; STR_ZXI $z1, %stack.0, 0; $z0 = LDR_ZXI %stack.0, 0; RET_ReallyLR implicit $z0",
        edits: &[("size: 16, stack-id: scalable-vector", "size: 32", REFUTED), ("size: 16", "size: 8", REFUTED)],
    };
    let fixed = Case {
        before: "bb.0:; liveins: $q2_q3; %0:qq = COPY $q2_q3; $q0_q1 = COPY %0; RET_ReallyLR implicit $q0_q1",
        after:
            "stack: [{ id: 0, type: spill-slot, alignment: 16, size: 32 }] | bb.0:; liveins: $q2_q3;
            ST1Twov2d $q2_q3, %stack.0; $q0_q1 = LD1Twov2d %stack.0; RET_ReallyLR implicit $q0_q1",
        edits: &[
            ("size: 32", "size: 16, stack-id: scalable-vector", REFUTED),
            ("size: 32", "size: 32, stack-id: noalloc", REFUTED),
        ],
    };
    check("aarch64-unknown-linux-gnu", "+sve", &[scalable, fixed]);
}

/// The instruction encodes only its first register.
#[test]
fn an_arm_pair_is_two_neighbours() {
    let case = Case {
        before: "bb.0:; liveins: $r0, $r1; %0:gpr = COPY $r0; %1:gpr = COPY $r1; $r2 = COPY %0; $r3 = COPY %1;
            BX_RET 14, $noreg, implicit $r2, implicit $r3",
        after: "bb.0:; liveins: $r0, $r1; STRD $r0, $r1, %stack.0, $noreg, 0, 14, $noreg;
            $r2, $r3 = LDRD %stack.0, $noreg, 0, 14, $noreg; BX_RET 14, $noreg, implicit $r2, implicit $r3",
        edits: &[("STRD $r0, $r1", "$r12 = COPY $r1; $r1 = COPY $r0; STRD $r0, $r12", UNDECIDED)],
    };
    check("armv7-unknown-linux-gnueabihf", "", &[case]);
}

#[test]
fn a_folded_load_keeps_its_alignment() {
    let load = |opcode| {
        let text = format!(
            "bb.0:; liveins: $xmm0, $rdi; %0:vr128 = COPY $xmm0;
            %1:vr128 = {opcode} $rdi, 1, $noreg, 0, $noreg :: (dereferenceable invariant load (s128));
            %0:vr128 = PSUBDrr %0, %1; $xmm0 = COPY %0; RET 0, $xmm0"
        );
        &*text.leak()
    };
    let aligned = Case {
        before: load("MOVAPSrm"),
        after: "bb.0:; liveins: $xmm0, $rdi; $xmm0 = PSUBDrm $xmm0, $rdi, 1, $noreg, 0, $noreg; RET 0, $xmm0",
        edits: &[],
    };
    let unaligned = Case {
        before: load("MOVUPSrm"),
        after: "bb.0:; liveins: $xmm0, $rdi; $xmm1 = MOVUPSrm $rdi, 1, $noreg, 0, $noreg :: (dereferenceable invariant load (s128));
            $xmm0 = PSUBDrr $xmm0, $xmm1; RET 0, $xmm0",
        edits: &[("PSUBDrr $xmm0, $xmm1", "PSUBDrm $xmm0, $rdi, 1, $noreg, 0, $noreg", UNDECIDED)],
    };
    let pooled = Case {
        before: "bb.0:; liveins: $xmm0; %0:vr128 = COPY $xmm0; %1:vr128 = V_SET0;
            %0:vr128 = PCMPEQBrr %0, %1; $xmm0 = COPY %0; RET 0, $xmm0",
        after: "constants: [{ id: 0, value: '<4 x i32> zeroinitializer', alignment: 16 }] |
            bb.0:; liveins: $xmm0; $xmm0 = PCMPEQBrm $xmm0, $rip, 1, $noreg, %const.0, $noreg; RET 0, $xmm0",
        edits: &[("alignment: 16", "alignment: 4", UNDECIDED)],
    };
    check("x86_64-unknown-linux-gnu", "", &[aligned, unaligned, pooled]);
}

/// LLVM deletes a copy of `undef`.
#[test]
fn a_copy_of_nothing_zeroes_nothing() {
    let case = Case {
        before:
            "bb.0:; undef %0.sub_32bit:gr64_with_sub_8bit = MOV32ri 1; %0.sub_32bit = IMPLICIT_DEF;
            $rax = COPY %0; RET 0, $rax",
        after: "bb.0:; $eax = MOV32ri 1, implicit-def $rax; RET 0, $rax",
        edits: &[("MOV32ri 1", "COPY undef $ecx", REFUTED)],
    };
    check("x86_64-unknown-linux-gnu", "", &[case]);
}
