//! The facts of release 0.1.0 that are now known to be false are named where a proof rests on them.

use regcert_llvm::list_false_facts;
use regcert_spec::text;
use regcert_validator::{Provers, Validator, Verdict};

/// Parts of the targets that release 0.1.0 made.
const X86: &str = "target x86_64-linux-gnu {
  bank integer
  register $rax $rcx 64
  register $eax $ecx = $rax[0..32] $rcx[0..32]
  register $al $cl = $rax[0..8] $rcx[0..8]
  bank vector
  register $zmm0 $zmm16 512
  register $xmm0 $xmm16 = $zmm0[0..128] $zmm16[0..128]
  bank other
  class gr64 = $rax $rcx
  class gr32 = $eax $ecx
  class gr8 = $al $cl
  class vr128 = $xmm0 $xmm16
  move COPY.GR32: gr32 = gr32 {zeroes}
  move MOV64mr: mem = gr64
  move MOV64rm: gr64 = mem
  move MOV32mr: mem = gr32
  move MOV32rm: gr32 = mem {zeroes}
  move VMOVUPSZ128mr_NOVLX: mem = vr128
  move VMOVUPSZ128rm_NOVLX: vr128 = mem {zeroes}
}";

const AARCH64: &str = "target aarch64-linux-gnu {
  bank vector
  register $q0 128
  register $h0 = $q0[0..16]
  bank other
  class fpr128 = $q0
  class fpr16 = $h0
  move COPY.FPR16: fpr16 = fpr16 {trashes}
  move STRHui: mem = fpr16
  move LDRHui: fpr16 = mem {zeroes}
  move LDRQui: fpr128 = mem
}";

const POWERPC: &str = "target powerpc-linux-gnu {
  bank integer
  register $r3 32
  bank condition
  register $cr0lt 8
  bank other
  class gprc = $r3
  class crbitrc = $cr0lt
  move COPY.GPRC.CRBITRC: gprc = crbitrc {trashes}
  move SPILL_CRBIT: mem = crbitrc
}";

/// `allocation` rests on no false fact. With `edit` applied it rests on one, which contains `fact`.
fn check_edit(target: &str, source: &str, allocation: &str, edit: [&str; 2], fact: &str) {
    assert!(allocation.contains(edit[0]), "no `{}`", edit[0]);
    let [right, wrong] = [allocation.into(), allocation.replace(edit[0], edit[1])].map(|steps| {
        let bodies =
            format!("function f {{\nentry:;{source}\n}}\nallocation a {{\nentry:;{steps}\n}}");
        let file = format!("regcert 1\n{target}\n{}", bodies.replace(';', "\n"));
        let unit = text::parse(&file).unwrap_or_else(|error| panic!("{error}\n{file}")).remove(0);
        let (target, function, allocation) =
            (&unit.target, &unit.function, &unit.allocations[0].allocation);
        let report =
            Validator::new(Provers::Kernel, None).validate(target, function, allocation).unwrap();
        assert!(!matches!(report.verdict, Verdict::Refuted(_)), "{steps}: {:?}", report.verdict);
        Vec::from_iter(list_false_facts(target, function, allocation))
    });
    assert!(right.is_empty(), "{allocation}: {right:?}");
    assert!(matches!(&wrong[..], [only] if only.contains(fact)), "{edit:?}: {wrong:?}");
}

const NARROW_RELOAD: &str =
    "$eax = MOV32ri; [0] = move MOV64mr, $rcx; [0] = move MOV32mr, $eax; $eax = move MOV32rm, [0]";
const WIDEN_RELOAD: [&str; 2] = ["$eax = move MOV32rm", "$rax = move MOV64rm"];

#[test]
fn zeros_made_by_a_copy_or_a_bit_scan_are_named() {
    let source = "%x:gr32(zeroes) = MOV32ri; RET %x";
    let allocation = format!("{NARROW_RELOAD}; $ecx = move COPY.GR32, $eax; RET $ecx");
    check_edit(X86, source, &allocation, WIDEN_RELOAD, "`COPY` zeroes");
    let source = "%x:gr32(zeroes) = MOV32ri; %x(tied, zeroes) = BSR32rr %x; RET %x";
    let allocation = format!("{NARROW_RELOAD}; $eax = BSR32rr $eax; RET $eax");
    check_edit(X86, source, &allocation, WIDEN_RELOAD, "`BSR32rr` zeroes");
}

#[test]
fn an_ndd_form_that_keeps_is_named() {
    let source = "%x:gr8 = ADD8rr {pure}; %y:gr8 = ADD8rr_ND {pure}; RET";
    check_edit(X86, source, "$al = ADD8rr; RET", ["ADD8rr", "ADD8rr_ND"], "`ADD8rr_ND` keeps");
}

#[test]
fn a_broadcast_that_zeroes_is_named() {
    let allocation =
        "[0] = move VMOVUPSZ128mr_NOVLX, $xmm16; $xmm0 = move VMOVUPSZ128rm_NOVLX, [0]; RET";
    check_edit(X86, "RET", allocation, ["$xmm0", "$xmm16"], "`VMOVUPSZ128rm_NOVLX` zeroes");
}

#[test]
fn a_wide_reload_of_a_half_is_named() {
    let source =
        "%x:fpr16(zeroes) = UADDLVv16i8v; %y[0..16](trashes, fresh) = copy %x; RET %y:fpr128";
    let allocation = "$h0 = UADDLVv16i8v; [0] = move STRHui, $h0; $h0 = move LDRHui, [0]; RET $q0";
    check_edit(
        AARCH64,
        source,
        allocation,
        ["$h0 = move LDRHui", "$q0 = move LDRQui"],
        "`b` or `h`",
    );
}

#[test]
fn the_moves_of_a_condition_bit_are_named() {
    let allocation = "[4] = move SPILL_CRBIT, $cr0lt; BLR";
    check_edit(POWERPC, "BLR", allocation, ["[4]", "[1]"], "writes one byte");
    check_edit(
        POWERPC,
        "BLR",
        allocation,
        ["[4] = move SPILL_CRBIT", "$r3 = move COPY.GPRC.CRBITRC"],
        "only moves bits",
    );
}

#[test]
fn a_lost_nan_box_is_named() {
    let source = "%x:fpr32(trashes) = make; ret %x";
    let allocation =
        "$fa0 = make; [0] = move fpr32.store, $fa0; $fa0 = move fpr32.load, [0]; ret $fa0";
    check_edit("target riscv64", source, allocation, ["fpr32.load", "fpr64.load"], "NaN box");
}
