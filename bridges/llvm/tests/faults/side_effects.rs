//! Inserted instructions that compute the right values, and do harm besides.

use crate::{Case, PROVED, UNDECIDED, check};

const X86: &str = "x86_64-unknown-linux-gnu";

#[test]
fn a_value_passes_only_through_registers_that_the_function_may_use() {
    for (features, vector_verdict) in [("", PROVED), ("-sse", UNDECIDED)] {
        let edits = vec![
            ("$rax = COPY $rdi", "$mm0 = COPY $rdi; $rax = COPY $mm0", UNDECIDED),
            ("$rax = COPY $rdi", "$xmm0 = COPY $rdi; $rax = COPY $xmm0", vector_verdict),
        ];
        let case = Case {
            before: "bb.0:; liveins: $rdi; %0:gr64 = COPY $rdi; $rax = COPY %0; RET 0, $rax",
            after: "bb.0:; $rax = COPY $rdi; RET 0, $rax",
            edits: edits.leak(),
        };
        check(X86, features, &[case]);
    }
}

#[test]
fn an_invariant_load_is_not_repeated_from_an_unchecked_address() {
    let load = |base: &str| {
        format!("MOV64rm {base}, 1, $noreg, 0, $noreg :: (dereferenceable invariant load (s64))")
    };
    let case = Case {
        before: format!(
            "bb.0:; liveins: $rdi; %0:gr64 = COPY $rdi; %1:gr64 = {}; $rax = COPY %1; RET 0, $rax",
            load("%0")
        )
        .leak(),
        after: format!("bb.0:; $rax = {}; RET 0, $rax", load("$rdi")).leak(),
        edits: vec![
            (
                "RET",
                &*format!("$rcx = {}; $cl = COPY $al; $al = COPY $cl; RET", load("$rsi")).leak(),
                UNDECIDED,
            ),
            ("RET", &*format!("$rcx = {}; $rdx = COPY $rcx; RET", load("$rsi")).leak(), UNDECIDED),
        ]
        .leak(),
    };
    check(X86, "", &[case]);
}

/// A far branch in Thumb-1 becomes a `BL`.
#[test]
fn no_value_crosses_a_thumb1_branch_in_the_link_register() {
    let case = Case {
        before: "bb.0:; liveins: $r1; %0:tgpr = COPY $r1; tB %bb.1, 14, $noreg; bb.1:; $r0 = COPY %0; tBX_RET 14, $noreg, implicit $r0",
        after: "bb.0:; $r12 = COPY $r1; tB %bb.1, 14, $noreg; bb.1:; $r0 = COPY $r12; tBX_RET 14, $noreg, implicit $r0",
        edits: &[(
            "$r12 = COPY $r1; tB %bb.1, 14, $noreg; bb.1:; $r0 = COPY $r12",
            "$lr = COPY $r1; tB %bb.1, 14, $noreg; bb.1:; $r0 = COPY $lr",
            UNDECIDED,
        )],
    };
    check("thumbv6m-none-eabi", "", &[case]);
}
