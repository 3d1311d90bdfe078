//! Faults in what lies around the instructions: reserved registers, the frame, constants and blocks.

use crate::{Case, REFUTED, UNDECIDED, check};

#[test]
fn a_call_may_change_a_reserved_register() {
    let case = Case {
        before: "bb.0:; %0:gpr64 = COPY $x18;
            BL @callee, csr_aarch64_aapcs, implicit-def dead $lr, implicit $sp, implicit-def $sp;
            %1:gpr64 = COPY $x18; $x0 = COPY %0; $x1 = COPY %1; RET_ReallyLR implicit $x0, implicit $x1",
        after: "bb.0:; $x19 = COPY $x18;
            BL @callee, csr_aarch64_aapcs, implicit-def dead $lr, implicit $sp, implicit-def $sp;
            $x0 = COPY $x19; $x1 = COPY $x18; RET_ReallyLR implicit $x0, implicit $x1",
        edits: &[("$x0 = COPY $x19", "$x0 = COPY $x18", REFUTED), ("$x1 = COPY $x18", "$x1 = COPY $x19", REFUTED)],
    };
    check("aarch64-unknown-linux-gnu", "+reserve-x18", &[case]);
}

/// A slot that is more aligned than the stack makes `rbp` the frame pointer.
#[test]
fn a_slot_may_reserve_a_register() {
    let case = Case {
        before: "bb.0:; liveins: $rdi, $ymm0; %0:gr64 = COPY $rdi; %1:vr256 = COPY $ymm0;
            $rax = COPY %0; $ymm1 = COPY %1; RET 0, $rax, $ymm1",
        after: "stack: [{ id: 0, type: spill-slot, size: 32, alignment: 32 }] | bb.0:; liveins: $rdi, $ymm0;
            VMOVAPSYmr %stack.0, 1, $noreg, 0, $noreg, $ymm0; $rcx = COPY $rdi;
            $ymm1 = VMOVAPSYrm %stack.0, 1, $noreg, 0, $noreg; $rax = COPY $rdi; RET 0, $rax, $ymm1",
        edits: &[("$rcx = COPY $rdi", "$ebp = COPY $edi", UNDECIDED)],
    };
    check("x86_64-unknown-linux-gnu", "+avx", &[case]);
}

#[test]
fn constants_and_variables_in_the_frame_stay_as_they_were() {
    let function = "stack: [{ id: 0, size: 64, alignment: 8 }]; fixedStack: [{ id: 0, offset: 8, size: 8 }];
        constants: [{ id: 0, value: 'double 1.5', alignment: 8 }] | bb.0:;
        $rax = LEA64r %stack.0, 1, $noreg, 0, $noreg; $rdx = MOV64rm %fixed-stack.0, 1, $noreg, 0, $noreg;
        $xmm0 = MOVSDrm_alt $rip, 1, $noreg, %const.0, $noreg; RET 0, $rax, $rdx, $xmm0";
    let edits = &[
        ("size: 64", "size: 32", UNDECIDED),
        ("offset: 8", "offset: 16", UNDECIDED),
        ("double 1.5", "double 2.5", UNDECIDED),
    ];
    check("x86_64-unknown-linux-gnu", "", &[Case { before: function, after: function, edits }]);
}

/// The code in front of a landing pad's label does not run, unless the block is no landing pad.
#[test]
fn landing_pads_stay_as_they_were() {
    let function = "bb.0:; liveins: $rax; bb.1:; liveins: $rax; RET 0, $rax";
    let edits = &[(
        "bb.1:; liveins: $rax;",
        "bb.1 (landing-pad):; liveins: $rax; $rax = MOV64ri 1; EH_LABEL <mcsymbol .La>;",
        UNDECIDED,
    )];
    check("x86_64-unknown-linux-gnu", "", &[Case { before: function, after: function, edits }]);
}

/// `__builtin_setjmp` is no call, and LLVM does not mark its function.
#[test]
fn the_builtin_setjmp_of_arm_returns_twice() {
    let case = Case {
        before: "bb.0:; liveins: $r0, $r1; %0:gpr = COPY $r0; %1:gpr = COPY $r1; Int_eh_sjlj_setjmp_nofp %1, %1, CLOBBERS;
            %2:gpr = ADDri %0, 1, 14, $noreg, $noreg; STRi12 %2, %2, 0, 14, $noreg;
            BL @callee, csr_aapcs, implicit-def dead $lr, implicit $sp; $r0 = COPY %2; BX_RET 14, $noreg, implicit $r0"
            .replace("CLOBBERS", SETJMP_CLOBBERS)
            .leak(),
        after: "stack: [{ id: 0, type: spill-slot, size: 4, alignment: 4 }] | bb.0:; STRi12 $r0, %stack.0, 0, 14, $noreg; Int_eh_sjlj_setjmp_nofp $r1, $r1, CLOBBERS;
            $r0 = LDRi12 %stack.0, 0, 14, $noreg; $r4 = ADDri $r0, 1, 14, $noreg, $noreg; STRi12 $r4, $r4, 0, 14, $noreg;
            BL @callee, csr_aapcs, implicit-def dead $lr, implicit $sp; $r0 = COPY $r4; BX_RET 14, $noreg, implicit $r0"
            .replace("CLOBBERS", SETJMP_CLOBBERS)
            .leak(),
        edits: &[("BL @callee", "STRi12 $r4, %stack.0, 0, 14, $noreg; BL @callee", REFUTED)],
    };
    check("armv7-unknown-linux-gnueabihf", "", &[case]);
}

const SETJMP_CLOBBERS: &str = "implicit-def $r0, implicit-def $r1, implicit-def $r2, implicit-def $r3, \
    implicit-def $r4, implicit-def $r5, implicit-def $r6, implicit-def $r7, implicit-def $r8, implicit-def $r9, \
    implicit-def $r10, implicit-def $r11, implicit-def $r12, implicit-def $lr, implicit-def $cpsr";
