//! Faults against constraints that an instruction's description leaves out.

use crate::{Case, PROVED, REFUTED, check};

#[test]
fn a_byte_variable_is_never_in_a_high_byte() {
    let case = Case {
        before: "bb.0:; liveins: $al; %0:gr8 = COPY $al; %1:gr32 = MOVZX32rr8 %0; $eax = COPY %1; RET 0, $eax",
        after: "bb.0:; $ch = COPY $al; $cl = COPY $al; $eax = MOVZX32rr8 $cl; RET 0, $eax",
        edits: &[
            ("MOVZX32rr8 $cl", "MOVZX32rr8 $al", PROVED),
            ("MOVZX32rr8 $cl", "MOVZX32rr8 $ch", REFUTED),
        ],
    };
    check("x86_64-unknown-linux-gnu", "", &[case]);
}

/// `MEMCPY` becomes `LDM` and `STM`, which name only low registers in Thumb-1.
#[test]
fn an_operand_without_a_description_keeps_the_class_of_its_variable() {
    let case = Case {
        before: "bb.0:; liveins: $r0, $r1; %1:tgpr = COPY $r0; %2:tgpr = COPY $r1;
            %1:tgpr, %2:tgpr = MEMCPY %1, %2, 1, def dead %0:tgpr; tBX_RET 14, $noreg",
        after: "bb.0:; $r0, $r1 = MEMCPY $r0, $r1, 1, def dead $r2; tBX_RET 14, $noreg",
        edits: &[("$r2", "$r5", PROVED), ("$r2", "$r12", REFUTED)],
    };
    check("thumbv6m-none-eabi", "", &[case]);
}

/// As a base register, `r0` means zero. 262158 is the flag word of an `m` operand.
#[test]
fn an_address_in_inline_assembly_is_never_r0_on_powerpc() {
    let case = Case {
        before: "bb.0:; liveins: $r3; %0:gprc_nor0 = COPY $r3; INLINEASM &\"lwz 3, $0\", 1, 262158, %0; BLR implicit $lr, implicit $rm",
        after: "bb.0:; $r0 = COPY $r3; INLINEASM &\"lwz 3, $0\", 1, 262158, $r3; BLR implicit $lr, implicit $rm",
        edits: &[("262158, $r3", "262158, $r0", REFUTED)],
    };
    check("powerpc-unknown-linux-gnu", "", &[case]);
}
