use super::table::Facts;
use super::*;
use crate::{
    Cell, CellId, CellKind, Class, OpKind, OperandSpec, Piece, RegId, Register, Rest, Role,
    TargetData,
};

const ALL: ClassId = ClassId(0);
const FIRST: ClassId = ClassId(1);
const FLAGS: Piece = Piece { cell: CellId(2), offset: 0, width: 128 };

fn target() -> Target {
    let names = ["a", "b", "eflags"];
    let cell =
        |name: &str| Cell { name: name.into(), width: 128, kind: CellKind::General, bank: 0 };
    let register = |at: usize| Register {
        name: names[at].into(),
        pieces: vec![Piece { cell: CellId::new(at), ..FLAGS }],
    };
    let class = |name: &str, count: u16| {
        let members: Vec<RegId> = (0..count).map(RegId).collect();
        Class { name: name.into(), width: 128, order: members.clone(), members, spill: None }
    };
    let data = TargetData {
        banks: vec!["all".into()],
        cells: names.map(cell).into(),
        registers: (0..3).map(register).collect(),
        classes: vec![class("all", 2), class("first", 1)],
        ..TargetData::default()
    };
    Target::new(data).unwrap()
}

/// `roles` has a letter for each operand: a def, a def tied to operand 1, a use, or a use or def in
/// memory, in capitals.
fn op(text: &str, roles: &str, width: u16) -> Op {
    let (opcode, immediates) = text.split_once(' ').unwrap_or((text, ""));
    let spec = |letter: char| {
        let role = if letter.eq_ignore_ascii_case(&'u') { Role::Use } else { Role::Def };
        let constraint =
            if letter.is_uppercase() { Constraint::Memory } else { Constraint::Class(ALL) };
        OperandSpec {
            tied: letter.eq_ignore_ascii_case(&'t').then_some(1),
            ..OperandSpec::new(role, constraint, width)
        }
    };
    Op {
        opcode: opcode.into(),
        immediates: immediates.into(),
        operands: roles.chars().map(spec).collect(),
        ..Op::default()
    }
}

fn pure(op: Op) -> Op {
    Op { kind: OpKind::Pure, ..op }
}

fn with(mut op: Op, change: impl FnOnce(&mut Op)) -> Op {
    change(&mut op);
    op
}

/// Looks up the claim that `form` is `ops[0]`.
fn claim(ops: &[Op], form: Op, bindings: Vec<Binding>) -> Option<String> {
    let function =
        Function { ops: ops.iter().cloned().map(Into::into).collect(), ..Function::default() };
    admit(&target(), &function, &Variant { op: form, base: OpId(0), bindings })
}

fn is_listed(base: Op, form: Op, positions: &[u16]) -> bool {
    claim(&[base], form, positions.iter().copied().map(Binding::Operand).collect()).is_some()
}

#[test]
fn a_fold_is_listed_only_as_it_is_derived() {
    let (add, fold) = (|| op("ADD32rr", "tuu", 32), || op("ADD32rm", "tuU", 32));
    let words = claim(&[add()], fold(), (0..3).map(Binding::Operand).collect());
    assert_eq!(words.unwrap(), "`ADD32rm` is `ADD32rr` reading 32 bits of memory as operand 2");
    assert!(is_listed(add(), op("ADD32mr", "TUu", 32), &[0, 1, 2]));

    let changes: [fn(&mut Op); 9] = [
        |op| op.opcode = "SUB32rm".into(),
        |op| op.opcode = "ADD64rm".into(),
        |op| op.immediates = "1".into(),
        |op| op.operands[2].width = 16,
        |op| op.operands[0].tied = None,
        |op| op.operands[0].rest = Rest::Zeroes,
        |op| op.operands[2].constraint = Constraint::Any,
        |op| op.clobbers.push(FLAGS),
        |op| op.commutes = Some((1, 2)),
    ];
    for (index, change) in changes.into_iter().enumerate() {
        assert!(!is_listed(add(), with(fold(), change), &[0, 1, 2]), "change {index}");
    }
    assert!(!is_listed(with(add(), |op| op.clobbers.push(FLAGS)), fold(), &[0, 1, 2]));
}

#[test]
fn a_variant_may_accept_fewer_registers_but_not_more() {
    let narrowed = |op| with(op, |op| op.operands[1].constraint = Constraint::Class(FIRST));
    let (base, fold) = (op("CMP32rr", "uu", 32), op("CMP32mr", "Uu", 32));
    assert!(is_listed(base.clone(), narrowed(fold.clone()), &[0, 1]));
    assert!(!is_listed(narrowed(base), fold, &[0, 1]));
}

#[test]
fn a_packed_fold_needs_its_alignment() {
    let (base, fold) = (op("ANDPSrr", "tuu", 128), op("ANDPSrm", "tuU", 128));
    assert!(!is_listed(base.clone(), fold.clone(), &[0, 1, 2]));
    assert!(is_listed(base, with(fold, |op| op.operands[2].align = 16), &[0, 1, 2]));
}

#[test]
fn only_true_commutes_are_listed() {
    let exchanged = |base, form| is_listed(op(base, "duu", 128), op(form, "duU", 128), &[0, 2, 1]);
    assert!(exchanged("VADDPSrr", "VADDPSrm"));
    assert!(!exchanged("VSUBPSrr", "VSUBPSrm"));
    // Less than becomes greater than.
    assert!(exchanged("VCMPPSZ128rri 1", "VCMPPSZ128rmi 14"));
    assert!(!exchanged("VCMPPSZ128rri 1", "VCMPPSZ128rmi 1"));

    let subtract = op("SUB32rr", "tuu", 32);
    assert!(!is_listed(subtract.clone(), subtract, &[0, 2, 1]));
    let fused =
        |form| is_listed(op("VFMADD213PSr", "tuuu", 128), op(form, "tuuU", 128), &[0, 1, 3, 2]);
    assert!(fused("VFMADD132PSm") && !fused("VFMADD213PSm"));
}

#[test]
fn a_test_of_one_value_is_a_comparison_with_zero() {
    let compared = |form| is_listed(op("TEST32rr", "uu", 32), op(form, "U", 32), &[0, 0]);
    assert!(compared("CMP32mi 0") && !compared("CMP32mi 1"));
}

#[test]
fn a_short_constant_clobbers_the_flags() {
    let short = || pure(op("MOV32r0", "d", 32));
    let clobbering = || with(short(), |op| op.clobbers.push(FLAGS));
    assert!(is_listed(pure(op("MOV32ri 0", "d", 32)), clobbering(), &[0]));
    assert!(!is_listed(pure(op("MOV32ri 0", "d", 32)), short(), &[0]));
    assert!(!is_listed(pure(op("MOV32ri 1", "d", 32)), clobbering(), &[0]));
    assert!(is_listed(clobbering(), pure(op("MOV32ri 0", "d", 32)), &[0]));
}

#[test]
fn a_folded_load_has_the_same_address_and_enough_bits() {
    let folded = |load: Op, form: &str| {
        let computed = Binding::Computed { op: OpId(1), inputs: Vec::new() };
        let bindings = vec![Binding::Operand(0), Binding::Operand(1), computed];
        claim(&[op("VADDPDrr", "duu", 128), load], op(form, "du", 128), bindings).is_some()
    };
    let load = |opcode: &str| pure(op(&format!("{opcode} $rip 1 noreg const.0 noreg"), "d", 128));
    assert!(folded(load("VMOVAPSrm"), "VADDPDrm $rip 1 noreg const.0 noreg"));
    assert!(!folded(load("VMOVAPSrm"), "VADDPDrm $rip 1 noreg const.1 noreg"));
    assert!(!folded(load("VMOVSDrm"), "VADDPDrm $rip 1 noreg const.0 noreg"));
    assert!(!folded(load("VBROADCASTSSrm"), "VADDPDrm $rip 1 noreg const.0 noreg"));
    assert!(folded(pure(op("V_SET0", "d", 128)), "VADDPDrm $rip 1 noreg zeros.128 noreg"));
    assert!(!folded(pure(op("V_SET0", "d", 128)), "VADDPDrm $rip 1 noreg ones.128 noreg"));
}

#[test]
fn only_an_aligned_load_folds_into_a_form_that_needs_alignment() {
    let folds = |load: &str| {
        let load = pure(op(&format!("{load} $rip 1 noreg const.0 noreg"), "d", 128));
        let computed = Binding::Computed { op: OpId(1), inputs: Vec::new() };
        let bindings = vec![Binding::Operand(0), Binding::Operand(1), computed];
        let form = op("SUBPDrm $rip 1 noreg const.0 noreg", "tu", 128);
        claim(&[op("SUBPDrr", "tuu", 128), load], form, bindings).is_some()
    };
    assert_eq!(["MOVAPSrm", "MOVDQArm", "MOVUPSrm"].map(folds), [true, true, false]);
}

#[test]
fn a_narrowing_load_extends_as_its_base_does() {
    let loaded = |base, load, bits| {
        is_listed(
            op(base, "du", 64),
            with(op(load, "dU", 64), |op| op.operands[1].width = bits),
            &[0, 1],
        )
    };
    assert!(loaded("ADDIW 0", "LW", 32) && loaded("ANDI 255", "LBU", 8));
    assert!(!loaded("ADDIW 0", "LWU", 32) && !loaded("ADDIW 1", "LW", 32));
    assert!(!loaded("ANDI 255", "LB", 8) && !loaded("ANDI 255", "LBU", 16));
}

#[test]
fn allocators_are_offered_only_what_is_listed() {
    let add = with(op("ADD32rr", "tuu", 32), offer_choices);
    assert!(add.operands.iter().all(|spec| spec.constraint == Constraint::ClassOrMemory(ALL)));
    assert_eq!((add.memory_limit, add.commutes), (Some(1), Some((1, 2))));
    assert_eq!(with(op("SUB32rr", "tuu", 32), offer_choices).commutes, None);
    assert_eq!(with(op("BT32rr", "uu", 32), offer_choices), op("BT32rr", "uu", 32));
}

#[test]
fn every_fact_of_the_table_is_found() {
    for line in include_str!("x86.txt").lines().filter(|line| !line.starts_with('~')) {
        let words: Vec<&str> = line.split(' ').collect();
        let facts = Facts::of(words[0]);
        let found =
            facts.folds().count() + facts.commutes().count() + usize::from(facts.load().is_some());
        assert_eq!(found, words.len() - 1, "{line}");
    }
}
