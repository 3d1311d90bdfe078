//! RISC-V: a reload that is only extended becomes a narrower load.

use super::draft::{Access, Draft};

/// The opcode and immediates of an extension, then the load that does the same, and its bits.
const NARROWING_LOADS: &[(&str, &str, &str, u16)] = &[
    ("ADDIW", "0", "LW", 32),
    ("ADD_UW", "$x0", "LWU", 32),
    ("ANDI", "255", "LBU", 8),
    ("SEXT_B", "", "LB", 8),
    ("SEXT_H", "", "LH", 16),
    ("ZEXT_H_RV32", "", "LHU", 16),
    ("ZEXT_H_RV64", "", "LHU", 16),
    // The first element of a vector. The immediate is the logarithm of its size.
    ("PseudoVMV_X_S", "3", "LB", 8),
    ("PseudoVMV_X_S", "4", "LH", 16),
    ("PseudoVMV_X_S", "5", "LW", 32),
    ("PseudoVMV_X_S", "6", "LD", 64),
    ("PseudoVFMV_FPR16_S", "4", "FLH", 16),
    ("PseudoVFMV_FPR32_S", "5", "FLW", 32),
    ("PseudoVFMV_FPR64_S", "6", "FLD", 64),
];

pub(super) fn narrowing_load(start: &Draft, opcode: &str) -> Option<Draft> {
    let op = start.op();
    let is_it = |row: &&(&str, &str, &str, u16)| {
        (row.0, row.1, row.2) == (&op.opcode, &op.immediates, opcode)
    };
    let width = NARROWING_LOADS.iter().find(is_it).filter(|_| op.operands.len() == 2)?.3;
    start.clone().named(opcode).with_immediates("").in_slot(1, Access { width, align: 1 })
}
