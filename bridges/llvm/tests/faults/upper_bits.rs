//! Bits that an instruction does not name, and what implicit operands tell later passes of them.
//!
//! `[N]` stands for the x86 address of slot N.

use crate::{Case, REFUTED, UNDECIDED, check};

const PROVED: &str = "proved";
const X86: &str = "x86_64-unknown-linux-gnu";
const AARCH64: &str = "aarch64-unknown-linux-gnu";

type Edit = (&'static str, &'static str, &'static str);

fn expand_addresses(text: &str) -> &'static str {
    let slots = (0..4).map(|slot| (format!("[{slot}]"), format!("%stack.{slot}")));
    let bases = slots.chain([("[$rdi]".into(), "$rdi".into())]);
    let expand = |text: String, (short, base): (String, String)| {
        text.replace(&short, &format!("{base}, 1, $noreg, 0, $noreg"))
    };
    bases.fold(text.to_owned(), expand).leak()
}

fn make_case(before: &str, after: &str, edits: &[Edit]) -> Case {
    let expand =
        |&(from, to, verdict): &Edit| (expand_addresses(from), expand_addresses(to), verdict);
    let edits: Vec<Edit> = edits.iter().map(expand).collect();
    Case { before: expand_addresses(before), after: expand_addresses(after), edits: edits.leak() }
}

#[test]
fn a_bit_scan_only_carries_zeros() {
    let cases = ["BSR32rr", "BSF32rr"].map(|opcode| {
        make_case(
            &format!(
                "bb.0:; liveins: $rdi, $esi; %0:gr32 = MOV32rr $edi; %0:gr32 = {opcode} %0, $esi, implicit-def dead $eflags;
                %1:gr64 = SUBREG_TO_REG 0, %0, %subreg.sub_32bit; $rax = COPY %1; RET 0, $rax"
            ),
            &format!(
                "bb.0:; liveins: $rdi, $esi; $eax = MOV32rr $edi; MOV64mr [0], $rdi; MOV32mr [0], $eax; $eax = MOV32rm [0];
                $eax = {opcode} $eax, $esi, implicit-def dead $eflags, implicit-def $rax; RET 0, $rax"
            ),
            &[("$eax = MOV32rm [0]", "$rax = MOV64rm [0]", UNDECIDED)],
        )
    });
    check(X86, "", &cases);
}

#[test]
fn a_copy_only_carries_zeros() {
    let before = "bb.0:; liveins: $rdi, $esi; undef %0.sub_32bit:gr64_with_sub_8bit = MOV32rm [$rdi]; $rax = COPY %0; RET 0, $rax";
    let after_a_reload = make_case(
        before,
        "bb.0:; $ecx = MOV32rm [$rdi]; MOV64mr [0], $rdi; MOV32mr [0], $ecx; $eax = MOV32rm [0];
        bb.1:; $ecx = COPY $eax; $eax = COPY $ecx, implicit-def $rax; RET 0, $rax",
        &[
            ("$eax = MOV32rm [0]", "$rax = MOV64rm [0]", REFUTED),
            (
                "$eax = MOV32rm [0]",
                "$rax = MOV64rm [0]; MOV64mr [2], $rax; $rax = MOV64rm [2]",
                REFUTED,
            ),
            (
                "$eax = MOV32rm [0]",
                "$rax = MOV64rm [0]; $xmm0 = COPY $eax; $eax = COPY $xmm0",
                REFUTED,
            ),
        ],
    );
    let after_a_reload = Case {
        before: expand_addresses(&before.replace("$rax = COPY", "bb.1:; $rax = COPY")),
        ..after_a_reload
    };
    // The second copy is deleted, so the store does not write the zeros that the reload would read.
    let of_another_value = make_case(
        before,
        "bb.0:; $ecx = MOV32rm [$rdi]; $edx = COPY $esi; $esi = COPY $edx; MOV64mr [0], $rcx;
        MOV32mr [0], $ecx; $rax = MOV64rm [0]; RET 0, $rax",
        &[("MOV64mr [0], $rcx", "MOV64mr [0], $rsi", REFUTED)],
    );
    check(X86, "", &[after_a_reload, of_another_value]);
}

#[test]
fn a_copy_restores_zeros_after_a_call_only_if_it_must_execute() {
    let call = "BL @callee, csr_aarch64_aapcs, implicit-def dead $lr, implicit $sp";
    let case = make_case(
        &format!(
            "bb.0:; liveins: $x0; %0:fpr64 = LDRDui $x0, 0; {call};
            %1:fpr128 = SUBREG_TO_REG 0, %0, %subreg.dsub; $q0 = COPY %1; RET_ReallyLR implicit $q0"
        ),
        &format!("bb.0:; $d8 = LDRDui $x0, 0; {call}; $d0 = COPY $d8; RET_ReallyLR implicit $q0"),
        &[
            ("$d0 = COPY $d8", "$d9 = COPY $d8; $q0 = COPY $q9", REFUTED),
            ("$d0 = COPY $d8", "$q0 = COPY $q8; $d0 = COPY $d8", REFUTED),
        ],
    );
    check(AARCH64, "", &[case]);
}

#[test]
fn a_move_that_copy_propagation_would_delete_does_not_zero() {
    let case = make_case(
        "bb.0:; liveins: $w0; %0:gpr32 = COPY $w0; undef %1.sub_32:gpr64 = ORRWrs $wzr, %0, 0;
        $x0 = COPY %1; RET_ReallyLR implicit $x0",
        "bb.0:; $w1 = COPY $w0; $w2 = COPY $w1; $w0 = ORRWrs $wzr, $w2, 0, implicit-def $x0; RET_ReallyLR implicit $x0",
        &[
            (", implicit-def $x0", "", UNDECIDED),
            ("$w2, 0, implicit-def $x0", "$w0, 0", PROVED),
            (
                "$w0 = ORRWrs $wzr, $w2, 0, implicit-def $x0",
                "$w0 = COPY $w3; $w0 = ORRWrs $wzr, $w2, 0",
                PROVED,
            ),
        ],
    );
    check(AARCH64, "", &[case]);
}

#[test]
fn the_zeros_above_a_byte_or_a_half_are_preserved() {
    let cases = [("UADDLVv16i8v", 16, 'h', 'H'), ("ADDVv16i8v", 8, 'b', 'B')].map(|(opcode, width, name, size)| {
        let reload = format!("${name}0 = LDR{size}ui").leak();
        make_case(
            &format!(
                "bb.0:; liveins: $q0; %0:fpr128 = COPY $q0; %1:fpr{width} = {opcode} %0;
                %2:fpr128 = SUBREG_TO_REG 0, %1, %subreg.{name}sub; %3:fpr32 = COPY %2.ssub; $w0 = COPY %3; RET_ReallyLR implicit $w0"
            ),
            &format!(
                "bb.0:; STRQui $q0, %stack.2, 0; ${name}0 = {opcode} $q0; STR{size}ui ${name}0, %stack.2, 0;
                {reload} %stack.2, 0; ${name}1 = COPY ${name}0; $w0 = COPY $s1; RET_ReallyLR implicit $w0"
            ),
            &[(reload, "$q0 = LDRQui", REFUTED), (reload, "$s0 = LDRSui", REFUTED)],
        )
    });
    check(AARCH64, "", &cases);
}

#[test]
fn the_zeros_above_a_mask_are_preserved() {
    let case = make_case(
        "bb.0:; liveins: $zmm0, $rdi; %0:vk16 = VPTESTMDZrr $zmm0, $zmm0; %1:vk64 = COPY %0; $rax = KMOVQrk %1; RET 0, $rax",
        "bb.0:; $k0 = VPTESTMDZrr $zmm0, $zmm0; MOV64mr [0], $rdi; KMOVWmk [0], $k0; $k1 = KMOVWkm [0];
        $k2 = COPY $k1; $rax = KMOVQrk $k2; RET 0, $rax",
        &[("KMOVWkm", "KMOVQkm", REFUTED), ("KMOVWkm", "KMOVDkm", REFUTED)],
    );
    let truncated = make_case(
        "bb.0:; liveins: $k1, $rdi; %0:vk64 = COPY $k1; undef %1.sub_32bit:gr64_with_sub_8bit = COPY %0; $rax = COPY %1; RET 0, $rax",
        "bb.0:; KMOVQmk [0], $k1; $k1 = KMOVQkm [0]; $ecx = COPY $k1; MOV32mr [0], $ecx; $eax = MOV32rm [0]; RET 0, $rax",
        &[
            ("$eax = MOV32rm", "$rax = MOV64rm", REFUTED),
            ("$ecx = COPY $k1", "$rcx = COPY $k1", REFUTED),
            ("$k1 = KMOVQkm [0]", "$rcx = MOV64rm [0]; $k1 = COPY $ecx", UNDECIDED),
        ],
    );
    let narrow = make_case(
        "bb.0:; liveins: $zmm0, $rdi; %0:vk16 = VPTESTMDZrr $zmm0, $zmm0; $eax = COPY %0; RET 0, $eax",
        "bb.0:; $k0 = VPTESTMDZrr $zmm0, $zmm0; MOV64mr [0], $rdi; KMOVWmk [0], $k0; $k1 = KMOVWkm [0]; $eax = COPY $k1; RET 0, $eax",
        &[("KMOVWkm", "KMOVDkm", UNDECIDED)],
    );
    check(X86, "+avx512bw", &[case, truncated, narrow]);
}

#[test]
fn a_reload_of_an_extended_register_without_vl_is_a_broadcast() {
    let case = make_case(
        "bb.0:; liveins: $rdi; %0:vr128 = VMOVUPSrm [$rdi]; %1:vr512 = SUBREG_TO_REG 0, %0, %subreg.sub_xmm;
        $zmm0 = COPY %1; RET 0, $zmm0",
        "bb.0:; $xmm1 = VMOVUPSrm [$rdi]; VMOVAPSZ128mr_NOVLX [2], $xmm1;
        $xmm2 = VMOVAPSZ128rm_NOVLX [2]; $xmm17 = COPY $xmm2; $zmm0 = COPY $zmm17; RET 0, $zmm0",
        &[
            ("$xmm2 = VMOVAPSZ128rm_NOVLX [2]; $xmm17 = COPY $xmm2", "$xmm17 = VMOVAPSZ128rm_NOVLX [2]", REFUTED),
            ("$xmm2 = VMOVAPSZ128rm_NOVLX [2]", "$xmm16 = VMOVAPSZ128rm_NOVLX [2]; $xmm2 = COPY $xmm16", REFUTED),
        ],
    );
    check(X86, "+avx512f", &[case]);
}

#[test]
fn a_narrow_ndd_form_does_not_keep_the_upper_bits() {
    let case = make_case(
        "bb.0:; liveins: $rdi, $edx, $ecx; %0:gr64 = COPY $rdi; %1:gr8 = COPY $dl; %2:gr8 = COPY $cl;
        %3:gr8 = ADD8rr_ND %1, %2, implicit-def dead $eflags; MOV8mr [$rdi], %3; $rax = COPY %0; RET 0, $rax",
        "bb.0:; $rax = COPY $rdi; $bl = ADD8rr_ND $dl, $cl, implicit-def dead $eflags; MOV8mr [$rdi], $bl; RET 0, $rax",
        &[(
            "$bl = ADD8rr_ND $dl, $cl, implicit-def dead $eflags; MOV8mr [$rdi], $bl",
            "$al = ADD8rr_ND $dl, $cl, implicit-def dead $eflags; MOV8mr [$rdi], $al; $al = COPY $dil",
            REFUTED,
        )],
    );
    let zero_upper = make_case(
        "bb.0:; liveins: $rdi, $eflags; undef %0.sub_8bit:gr32 = SETZUCCr 4, implicit $eflags; $eax = COPY %0; RET 0, $eax",
        "bb.0:; $al = SETZUCCr 4, implicit $eflags, implicit-def $eax; MOV64mr [0], $rdi; MOV32mr [0], $eax; $eax = MOV32rm [0]; RET 0, $eax",
        &[("MOV32mr [0], $eax", "MOV8mr [0], $al", REFUTED)],
    );
    check(X86, "+ndd,+zu,+egpr", &[case, zero_upper]);
}

#[test]
fn a_def_of_a_larger_register_ends_the_bits_that_it_does_not_read() {
    let case = make_case(
        "bb.0:; liveins: $rdi, $esi; %0:gr64_with_sub_8bit = COPY $rdi; %1:gr32 = COPY $esi;
        %0.sub_8bit = COPY %1.sub_8bit; $rax = COPY %0; RET 0, $rax",
        "bb.0:; $rax = COPY $rdi; $al = COPY $sil, implicit killed $rax, implicit-def $rax; RET 0, $rax",
        &[
            (", implicit killed $rax, implicit-def $rax", "", PROVED),
            ("implicit killed $rax, ", "", REFUTED),
            ("implicit killed $rax", "implicit undef $rax", REFUTED),
            (", implicit-def $rax", "", REFUTED),
            ("implicit-def $rax", "implicit-def dead $rax", REFUTED),
            (
                "$al = COPY $sil, implicit killed $rax",
                "MOV8mr [0], $sil; $al = MOV8rm [0]",
                REFUTED,
            ),
            ("RET", "$al = KILL $al, implicit killed $rax, implicit-def $rax; RET", PROVED),
            ("RET", "$al = KILL $al, implicit-def $rax; RET", REFUTED),
            ("RET", "$eax = KILL $al; RET", REFUTED),
            ("RET", "$al = COPY $al, implicit-def $rax; RET", REFUTED),
            ("RET", "$rcx = KILL $rdi, implicit-def $rax; RET", REFUTED),
            ("RET", "$rcx = KILL $rdi, implicit killed $rax; RET", REFUTED),
            ("RET", "$rcx = IMPLICIT_DEF implicit-def $rax; RET", REFUTED),
            ("$al = COPY", "$al = IMPLICIT_DEF implicit-def $rax; $al = COPY", REFUTED),
        ],
    );
    check(X86, "", &[case]);
}

#[test]
fn a_def_of_a_tuple_ends_the_members_that_it_does_not_read() {
    let case = make_case(
        "bb.0:; liveins: $q2, $q3; undef %0.qsub0:qq = COPY $q2; %0.qsub1 = COPY $q3; $q0_q1 = COPY %0; RET_ReallyLR implicit $q0_q1",
        "bb.0:; $q0 = COPY $q2, implicit-def $q0_q1; $q1 = COPY $q3, implicit killed $q0_q1, implicit-def $q0_q1;
        RET_ReallyLR implicit $q0_q1",
        &[("implicit killed $q0_q1, ", "", REFUTED), ("RET", "$q0_q1 = KILL $q1; RET", REFUTED)],
    );
    check(AARCH64, "", &[case]);
}

#[test]
fn a_condition_bit_needs_a_slot_of_a_word() {
    let case = make_case(
        "bb.0:; liveins: $cr0lt; %0:crbitrc = COPY $cr0lt; $cr1gt = COPY %0; BLR implicit $lr, implicit $rm, implicit $cr1gt",
        "stack: [{ id: 0, type: spill-slot, size: 4, alignment: 4 }] | bb.0:; SPILL_CRBIT $cr0lt, 0, %stack.0;
        $cr1gt = RESTORE_CRBIT 0, %stack.0; BLR implicit $lr, implicit $rm, implicit $cr1gt",
        &[("size: 4", "size: 1", REFUTED)],
    );
    let conversion = make_case(
        "bb.0:; liveins: $cr0; %0:crbitrc = COPY $cr0lt; %1:gprc = COPY %0; $r3 = COPY %1; BLR implicit $lr, implicit $rm, implicit $r3",
        "bb.0:; $r3 = COPY $cr0lt; BLR implicit $lr, implicit $rm, implicit $r3",
        &[("COPY $cr0lt", "COPY $cr0", REFUTED)],
    );
    check("powerpc-unknown-linux-gnu", "+crbits", &[case, conversion]);
}

/// Each source reads bits that the model has undefined, and that no checked fact describes.
#[test]
fn a_source_that_relies_on_unchecked_bits_is_undecided() {
    let sources = [
        // The upper half is that of `rdi` if `esi` is 0.
        "%0:gr32 = COPY $edi; %0:gr32 = BSR32rr %0, $esi, implicit-def dead $eflags; undef %1.sub_32bit:gr64 = COPY %0",
        // Neither decoder has this opcode.
        "undef %1.sub_32bit:gr64_with_sub_8bit = MOVRS32rm [$rdi]",
        "%0:gr32 = MOVRS32rm [$rdi]; %2:gr32 = COPY %0; %1:gr64 = SUBREG_TO_REG 0, %2, %subreg.sub_32bit",
        // It zeroes `eax` only if the comparison fails.
        "$eax = COPY $esi; LCMPXCHG32 [$rdi], $esi, implicit-def $eax, implicit-def dead $eflags, implicit $eax;
        %0:gr32 = COPY $eax; %1:gr64 = SUBREG_TO_REG 0, %0, %subreg.sub_32bit",
        // Neither preserves the other bits of the variable.
        "%1:gr64_with_sub_8bit = COPY $rdi; %1.sub_8bit = ADD8rr_ND $sil, $sil, implicit-def dead $eflags",
        // A copy of 16 bits drops the zeros.
        "%0:gr16 = IMULZU16rri $si, 300, implicit-def dead $eflags; %1:gr64 = SUBREG_TO_REG 0, %0, %subreg.sub_16bit",
        // `movd` makes the zeros.
        "%2:fr32 = COPY $xmm1; %0:gr32 = COPY %2; %1:gr64 = SUBREG_TO_REG 0, %0, %subreg.sub_32bit",
    ];
    let bodies = sources.map(|source| {
        expand_addresses(&format!(
            "bb.0:; liveins: $rdi, $esi, $xmm1; {source}; $rax = COPY %1; RET 0, $rax"
        ))
        .to_owned()
    });
    let directory = tempfile::tempdir().unwrap();
    let [before, after] = ["before.mir", "after.mir"].map(|name| directory.path().join(name));
    let features = "+avx512bw,+ndd,+zu,+movrs";
    let returns = bodies.clone().map(|_| "bb.0:; RET 0".to_owned());
    std::fs::write(&before, crate::module(X86, features, &bodies, "tracksRegLiveness: true"))
        .unwrap();
    std::fs::write(&after, crate::module(X86, features, &returns, "")).unwrap();
    let functions = regcert_llvm::read_mir(&before, &after).unwrap();
    assert_eq!(functions.len(), sources.len());
    for (function, source) in functions.into_iter().zip(sources) {
        let cause = function.pair.err().map(|outside| outside.cause).unwrap_or_default();
        assert!(cause.contains("no checked fact"), "{source}: {cause}");
    }
}
