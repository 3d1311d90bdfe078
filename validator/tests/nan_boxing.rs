//! On the built-in `riscv64`, a single-precision value must keep its NaN box.

use regcert_spec::text;
use regcert_validator::{Provers, Validator, Verdict};

/// The verdict on an allocation that runs `spill` before a call and `reload` after it.
fn validate_spill(spill: &str, reload: &str, uses: [&str; 2]) -> Verdict {
    let [source_use, allocated_use] = uses;
    let file = format!(
        "regcert 1\ntarget riscv64\nfunction f {{\nentry:\n%x:fpr32(trashes) = make\n\
         call g {{clobbers @caller-saved}}\njump -> exit\nexit:\n{source_use}\n}}\n\
         allocation test {{\nentry:\n$fa0 = make\n{spill}\ncall g\njump\nexit:\n{reload}\n{allocated_use}\n}}"
    );
    let unit = text::parse(&file).unwrap().remove(0);
    let allocation = &unit.allocations[0].allocation;
    let mut validator = Validator::new(Provers::Kernel, None);
    validator.validate(&unit.target, &unit.function, allocation).unwrap().verdict
}

const USES: [[&str; 2]; 2] =
    [["ret %x", "ret $fa0"], ["$fa0(bits 32, trashes) = copy %x\nret $fa0", "ret $fa0"]];

#[test]
fn moves_that_keep_the_box_are_proved() {
    let spills = [
        ("[0] = move fpr32.store, $fa0", "$fa0 = move fpr32.load, [0]"),
        ("[0] = $fa0", "$fa0 = [0]"),
        ("[0] = $fa0", "$fa0 = move fpr32.load, [0]"),
        ("$s1 = $fa0", "$fa0 = $s1"),
        ("$s1 = move fmv.x.w, $fa0", "$fa0 = move fmv.w.x, $s1"),
        ("[0] = $fa0\n[0] = move fpr32.store, $fa0", "$fa0 = [0]"),
        ("[0] = move fpr32.store, $fa0", "$ft0 = [0]\n[8] = $ft0\n$fa0 = move fpr32.load, [8]"),
    ];
    for ((spill, reload), uses) in spills.into_iter().flat_map(|it| USES.map(|uses| (it, uses))) {
        assert_eq!(validate_spill(spill, reload, uses), Verdict::Proved, "{spill}; {reload}");
    }
}

#[test]
fn moves_that_lose_the_box_are_undecided() {
    let spills = [
        ("[0] = move fpr32.store, $fa0", "$fa0 = [0]"),
        ("[0] = move fpr32.store, $fa0", "$a0 = [0]\n$fa0 = $a0"),
        ("[0] = move fpr32.store, $fa0", "$ft0 = [0]\n$fa0 = move fpr32.move, $ft0"),
        ("[0] = move fpr32.store, $fa0", "$ft0 = [0]\n[8] = $ft0\n$fa0 = [8]"),
        ("[0] = $fa0\n[4] = move fpr32.store, $fa0", "$fa0 = [0]"),
        ("$s1 = move fmv.x.w, $fa0", "$fa0 = $s1"),
    ];
    for ((spill, reload), uses) in spills.into_iter().flat_map(|it| USES.map(|uses| (it, uses))) {
        let verdict = validate_spill(spill, reload, uses);
        let is_unboxed = matches!(&verdict, Verdict::Undecided(cause) if cause.contains("NaN box"));
        assert!(is_unboxed, "{spill}; {reload}; {}: {verdict:?}", uses[0]);
    }
}
