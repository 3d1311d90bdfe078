//! The fillers that assemblers and linkers put between functions.

use crate::audit::machine::{Architecture, Machine};

const X86_64: &[&[u8]] = &[
    b"\x90",
    b"\x66",
    b"\x2e",
    b"\xcc",
    b"\x0f\x1f\x00",
    b"\x0f\x1f\x40\x00",
    b"\x0f\x1f\x44\x00\x00",
    b"\x0f\x1f\x80\x00\x00\x00\x00",
    b"\x0f\x1f\x84\x00\x00\x00\x00\x00",
    b"\x00",
];

/// Whether `bytes` are only `nop`s, traps, zeros or erased flash.
pub fn is_padding(machine: Machine, mut bytes: &[u8]) -> bool {
    let fillers: &[&[u8]] = match (machine.architecture, machine.is_big_endian) {
        (Architecture::X86_64, _) => X86_64,
        (Architecture::Aarch64, _) => &[b"\x1f\x20\x03\xd5", b"\xd4\xd4\xd4\xd4", b"\0\0\0\0"],
        (Architecture::Arm, false) => {
            &[b"\0\xf0\x20\xe3", b"\0\0\xa0\xe1", b"\0\xbf", b"\xc0\x46", b"\xd4\xd4", b"\0\0"]
        }
        (Architecture::Arm, true) => {
            &[b"\xe3\x20\xf0\0", b"\xe1\xa0\0\0", b"\xbf\0", b"\x46\xc0", b"\xd4\xd4", b"\0\0"]
        }
        (Architecture::Riscv, _) => &[b"\x13\0\0\0", b"\x01\0", b"\0\0"],
        (Architecture::PowerPc, true) => &[b"\x60\0\0\0", b"\x7f\xe0\0\x08", b"\0\0\0\0"],
        _ => &[],
    };
    while let Some(rest) = fillers.iter().find_map(|filler| bytes.strip_prefix(*filler)) {
        bytes = rest;
    }
    // After data, a fill need not be a whole number of instructions.
    let fills: &[u8] =
        if machine.architecture == Architecture::Arm { b"\0\xff\xd4" } else { b"\0\xff" };
    fills.iter().any(|fill| bytes.iter().all(|byte| byte == fill))
}
