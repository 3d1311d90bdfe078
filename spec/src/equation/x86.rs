//! x86-64: an op may be rewritten once in registers, and then have one operand folded.

use super::draft::{Access, Draft};
use super::table::{Facts, Fold};
use crate::{CellId, Constraint, Function, Op, OpId, Piece, Target};

/// Ways to make a constant that clobber the flags, each with the immediate of the `MOV32ri` that
/// does not.
const SHORT_CONSTANTS: [(&str, &str); 3] = [("MOV32r0", "0"), ("MOV32r1", "1"), ("MOV32r_1", "-1")];

const SELF_TESTS: [(&str, &str); 4] = [
    ("TEST8rr", "CMP8ri"),
    ("TEST16rr", "CMP16ri"),
    ("TEST32rr", "CMP32ri"),
    ("TEST64rr", "CMP64ri32"),
];

/// Vector constants made without memory, each with the constant-pool entry that has its value.
const POOLED: [(&str, &str); 17] = [
    ("AVX1_SETALLONES", "ones.256"),
    ("AVX2_SETALLONES", "ones.256"),
    ("AVX512_128_SET0", "zeros.128"),
    ("AVX512_128_SETALLONES", "ones.128"),
    ("AVX512_256_SET0", "zeros.256"),
    ("AVX512_256_SETALLONES", "ones.256"),
    ("AVX512_512_SET0", "zeros.512"),
    ("AVX512_512_SETALLONES", "ones.512"),
    ("AVX512_FsFLD0F128", "zeros.128"),
    ("AVX512_FsFLD0SD", "zeros.64"),
    ("AVX512_FsFLD0SS", "zeros.32"),
    ("AVX_SET0", "zeros.256"),
    ("FsFLD0F128", "zeros.128"),
    ("FsFLD0SD", "zeros.64"),
    ("FsFLD0SS", "zeros.32"),
    ("V_SET0", "zeros.128"),
    ("V_SETALLONES", "ones.128"),
];

/// Loads that fill a register with copies of so many bits.
const BROADCASTS: [(&str, u16); 6] = [
    ("VBROADCASTSD", 64),
    ("VBROADCASTSS", 32),
    ("VMOVDDUPZ128", 64),
    ("VPBROADCASTD", 32),
    ("VPBROADCASTQ", 64),
    ("VPBROADCASTW", 16),
];

/// Shuffles that read half of operand 2, with a memory form that loads that half alone, and the
/// byte at which it starts.
const HALF_LOADS: [(&str, &str, u16); 4] = [
    ("MOVHLPSrr", "MOVLPSrm", 8),
    ("UNPCKLPDrr", "MOVHPDrm", 0),
    ("VMOVHLPSZrr", "VMOVLPSZ128rm", 8),
    ("VMOVHLPSrr", "VMOVLPSrm", 8),
];

/// LLVM refuses to fold into these on some processors, since that would stall or split them.
const FOLDED_AT_A_PRICE: [&str; 20] = [
    "CALL", "CVT", "FCMULC", "FMULC", "GETEXP", "GETMANT", "JMP", "LZCNT", "PERM", "PMULLQ",
    "POPCNT", "PUSH", "RANGE", "RCP", "RNDSCALE", "ROUND", "RSQRT", "SQRT", "TCRETURN", "TZCNT",
];

/// Whether `opcode` is the unmasked load `stem`, at any of AVX-512's sizes.
fn is_sized(opcode: &str, stem: &str) -> bool {
    matches!(opcode.strip_prefix(stem), Some("Z128rm" | "Z256rm" | "Zrm" | "rm"))
}

fn look_up(rows: &[(&str, &'static str)], opcode: &str) -> Option<&'static str> {
    rows.iter().find(|row| row.0 == opcode).map(|row| row.1)
}

/// The opcode and immediates of the plain way to make the constant that `opcode` makes.
pub fn plain_constant(opcode: &str) -> Option<(&'static str, &'static str)> {
    Some(("MOV32ri", look_up(&SHORT_CONSTANTS, opcode)?))
}

/// Declares on `op` the slots and the exchange of operands that LLVM is sure to be able to apply.
pub fn offer_choices(op: &mut Op) {
    let facts = Facts::of(&op.opcode);
    let spec = |position: u16| op.operands.get(usize::from(position)).copied();
    let is_like = |(first, second)| {
        spec(first).zip(spec(second)).is_some_and(|(a, b)| a == b && !a.role.is_def())
    };
    op.commutes = facts
        .commutes()
        .find(|commute| commute.opcode.is_none() && is_like(commute.positions))
        .map(|commute| commute.positions);

    let stem = op.opcode.strip_prefix('V').unwrap_or(&op.opcode);
    let is_priced = || FOLDED_AT_A_PRICE.iter().any(|prefix| stem.starts_with(prefix));
    for fold in facts.folds().filter(|fold| !fold.is_broadcast && !is_priced()) {
        let is_tied = |at: usize| op.operands.iter().any(|spec| spec.tied == Some(at as u16));
        let positions = match fold.position.map(usize::from) {
            Some(at)
                if !is_tied(at) && op.operands.get(at).is_some_and(|spec| spec.tied.is_none()) =>
            {
                at..at + 1
            }
            None if op.operands.first().is_some_and(|def| def.tied == Some(1)) => 0..2,
            _ => continue,
        };
        for spec in op.operands[positions].iter_mut().filter(|spec| spec.width == fold.access.width)
        {
            if let Constraint::Class(class) = spec.constraint {
                (spec.constraint, spec.align) =
                    (Constraint::ClassOrMemory(class), fold.access.align);
                op.memory_limit = Some(1);
            }
        }
    }
}

pub(super) fn is_related(base: &str, opcode: &str) -> bool {
    let others = Facts::of(base).commutes().filter_map(|commute| commute.opcode);
    let mut forms = others.chain(look_up(&SELF_TESTS, base)).chain([base]);
    let is_memory_form = |fold: Fold| fold.opcode == opcode;
    base != opcode
        && forms.any(|form| form == opcode || Facts::of(form).folds().any(is_memory_form))
}

pub(super) fn drafts(
    target: &Target,
    function: &Function,
    start: &Draft,
    opcode: &str,
    folded: Option<OpId>,
) -> Vec<Draft> {
    let mut found = Vec::new();
    for draft in rewritten(target, start) {
        for fold in Facts::of(&draft.op().opcode).folds().filter(|fold| fold.opcode == opcode) {
            let draft = draft.clone().named(opcode);
            match (fold.position, folded) {
                (Some(position), Some(load)) => {
                    found.extend(with_load(function, &draft, position, fold, load))
                }
                (_, None) if fold.is_broadcast => {}
                (Some(position), None) => {
                    found.extend(exactly_in_slot(draft, position, fold.access))
                }
                (None, None) => found.extend(draft.updating_slot(fold.access)),
                (None, Some(_)) => {}
            }
        }
        if folded.is_none() {
            found.extend(special_fold(&draft, opcode));
            found.extend(
                (draft.op().opcode == opcode && !draft.changes.is_empty()).then_some(draft),
            );
        }
    }
    found
}

/// LLVM's table does not say that a wider store has zeros above the def.
fn exactly_in_slot(draft: Draft, position: u16, access: Access) -> Option<Draft> {
    let width = draft.op().operands.get(usize::from(position))?.width;
    draft.in_slot(position, access).filter(|_| access.width <= width)
}

/// The op itself, and each other form of it in registers.
fn rewritten(target: &Target, start: &Draft) -> Vec<Draft> {
    let (op, mut drafts) = (start.op(), vec![start.clone()]);
    for commute in Facts::of(&op.opcode).commutes() {
        let opcode = commute.opcode.unwrap_or(&op.opcode);
        let exchanged =
            start.clone().named(opcode).exchange(commute.positions.0, commute.positions.1);
        for immediates in commute.immediates(&op.immediates) {
            drafts.extend(exchanged.clone().map(|draft| match immediates == op.immediates {
                true => draft,
                false => {
                    draft.noting(format!("with immediate {immediates}")).with_immediates(immediates)
                }
            }));
        }
    }
    if let Some(compare) = look_up(&SELF_TESTS, &op.opcode).filter(|_| op.immediates.is_empty()) {
        let draft = start.clone().named(compare).with_immediates("0").read_once();
        drafts.extend(
            draft.map(|draft| draft.noting("of a value with itself, as a comparison with 0")),
        );
    }
    drafts.extend(other_constant(target, start));
    drafts
}

/// `MOV32r0` for `MOV32ri 0`, or the reverse.
fn other_constant(target: &Target, start: &Draft) -> Option<Draft> {
    let op = Some(start.op()).filter(|op| op.operands.len() == 1)?;
    let (opcode, immediates, clobbers) = match look_up(&SHORT_CONSTANTS, &op.opcode) {
        Some(value) if op.immediates.is_empty() => ("MOV32ri", value, Vec::new()),
        _ => {
            let row = SHORT_CONSTANTS
                .iter()
                .find(|row| op.opcode == "MOV32ri" && op.immediates == row.1)?;
            let flags = target.cells.iter().position(|cell| cell.name == "eflags")?;
            (
                row.0,
                "",
                vec![Piece {
                    cell: CellId::new(flags),
                    offset: 0,
                    width: target.cells[flags].width,
                }],
            )
        }
    };
    let mut draft = start.clone().named(opcode).with_immediates(immediates);
    draft.variant.op.clobbers = clobbers;
    Some(draft.noting("making the same constant"))
}

/// The folds into a slot that LLVM has in code, not in its table.
fn special_fold(draft: &Draft, opcode: &str) -> Option<Draft> {
    let op = draft.op();
    let access = |width| Access { width, align: 1 };
    // The slot is read from a later byte, but all of the operand must be there.
    let from_byte = |byte: u16, bits: u16, immediates: String| {
        let (offset, width) =
            if byte == 0 { (String::new(), bits) } else { (format!("byte.{byte} "), 128) };
        draft
            .clone()
            .named(opcode)
            .with_immediates((offset + &immediates).trim_end())
            .in_slot(2, access(width))
    };
    if (&*op.opcode, &*op.immediates, opcode) == ("MOV32ri", "0", "MOV64mi32") {
        return draft.clone().named(opcode).in_slot(0, access(64));
    }
    if let Some(row) = HALF_LOADS.iter().find(|row| (row.0, row.1) == (&op.opcode, opcode)) {
        return from_byte(row.2, 64, op.immediates.clone());
    }
    let stem = op
        .opcode
        .strip_suffix("rri")
        .filter(|stem| ["INSERTPS", "VINSERTPS", "VINSERTPSZ"].contains(stem))?;
    // The top two bits of the immediate choose the element of operand 2.
    let control =
        op.immediates.parse::<i16>().ok().filter(|_| opcode.strip_suffix("rmi") == Some(stem))?
            as u8;
    from_byte(u16::from(control >> 6) * 4, 32, (control & 0x3f).to_string())
}

/// The memory form reading what the pure op `load` would have put in the operand's register.
fn with_load(
    function: &Function,
    draft: &Draft,
    position: u16,
    fold: Fold,
    load: OpId,
) -> Vec<Draft> {
    let op = &function.ops[load];
    let (bits, addresses) = match look_up(&POOLED, &op.opcode) {
        Some(entry) if op.immediates.is_empty() => {
            let addresses = ["$rip", "noreg"].map(|base| format!("{base} 1 noreg {entry} noreg"));
            (entry.split_once('.').and_then(|(_, bits)| bits.parse().ok()), addresses.into())
        }
        _ => (Facts::of(&op.opcode).load(), vec![op.immediates.clone()]),
    };
    let is_inside = match fold.is_broadcast {
        true => {
            BROADCASTS.iter().any(|row| row.1 == fold.access.width && is_sized(&op.opcode, row.0))
        }
        false => bits.is_some_and(|bits: u16| fold.access.width <= bits),
    };
    // The memory form traps on an unaligned address, which only a load that would too rules out.
    let is_aligned = fold.access.align == 1
        || look_up(&POOLED, &op.opcode).is_some()
        || ["MOVAP", "MOVDQA"].iter().any(|stem| op.opcode.contains(stem));
    let computed =
        draft.clone().computing(position, function, load).filter(|_| is_inside && is_aligned);
    let at = |address: String| {
        let immediates = format!("{address} {}", draft.op().immediates);
        Some(computed.clone()?.with_immediates(immediates.trim_end()))
    };
    addresses.into_iter().filter_map(at).collect()
}
