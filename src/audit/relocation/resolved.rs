//! Finds the PC-relative references that have no relocation because the assembler resolved them,
//! such as a call of a static function in the same section.

use super::arm::{Encoding, THUMB_BL_BIT};
use super::{decode_adr, riscv};
use crate::audit::machine::{Architecture, Machine, extract_signed, sign_extend};
use object::elf::{R_RISCV_BRANCH, R_RISCV_JAL, R_RISCV_RVC_BRANCH, R_RISCV_RVC_JUMP};

/// The offset of each possible reference in `code`, and the distance from there to its target.
/// The result may have more: data is decoded too, and on x86-64 and Arm every alignment is.
pub fn find_resolved_references(machine: Machine, code: &[u8]) -> Vec<(u32, i64)> {
    let (mut references, mut offset) = (Vec::new(), 0);
    while offset < code.len() {
        let word = machine.read_instruction(code, offset, 4);
        let mut add = |distance: Option<u64>| {
            references.extend(distance.map(|distance| (offset as u32, distance as i64)));
        };
        let step = match machine.architecture {
            Architecture::X86_64 => {
                add(decode_x86_64(code, offset, word));
                1
            }
            Architecture::Aarch64 => {
                add(decode_aarch64(word));
                4
            }
            Architecture::Arm => {
                add(decode_arm(word).filter(|_| offset.is_multiple_of(4)));
                add(decode_thumb(machine, code, offset));
                2
            }
            Architecture::Riscv => {
                add(decode_riscv(machine, code, offset));
                riscv::get_instruction_size(code[offset])
            }
            Architecture::PowerPc => {
                add(decode_powerpc(word));
                4
            }
            Architecture::Other(_) => break,
        };
        offset += step;
    }
    references
}

/// Decodes the displacement at `offset`, whose 4 bytes are `word`, by the bytes before it.
fn decode_x86_64(code: &[u8], offset: usize, word: u64) -> Option<u64> {
    let long = (offset + 4 <= code.len()).then(|| sign_extend(word, 32).wrapping_add(4));
    match code[..offset] {
        [.., 0xe8 | 0xe9] | [.., 0x0f, 0x80..=0x8f] => long,
        [.., 0xeb | 0x70..=0x7f] => Some(sign_extend(code[offset].into(), 8).wrapping_add(1)),
        [.., modrm] if modrm & 0xc7 == 0x05 => long,
        _ => None,
    }
}

fn decode_aarch64(word: u64) -> Option<u64> {
    let range = match word {
        _ if word & 0x9f00_0000 == 0x1000_0000 => return Some(decode_adr(word, 0)),
        // `b` and `bl`
        _ if word & 0x7c00_0000 == 0x1400_0000 => (25, 0),
        // `b.cond`, `cbz` and `cbnz`
        _ if word >> 24 == 0x54 || word & 0x7e00_0000 == 0x3400_0000 => (23, 5),
        // `tbz` and `tbnz`
        _ if word & 0x7e00_0000 == 0x3600_0000 => (18, 5),
        _ => return None,
    };
    Some(extract_signed(word, &[range]) << 2)
}

fn decode_arm(word: u64) -> Option<u64> {
    let is_branch = word & 0x0e00_0000 == 0x0a00_0000;
    is_branch.then(|| Encoding::ArmBranch.decode_immediate(word).wrapping_add(8))
}

fn decode_thumb(machine: Machine, code: &[u8], offset: usize) -> Option<u64> {
    let instruction = Encoding::ThumbBranch24.read_instruction(machine, code, offset);
    let encoding = match instruction & 0x8000_f800 {
        0x8000_f000 if instruction & THUMB_BL_BIT != 0 => Encoding::ThumbBranch24,
        0x8000_f000 => Encoding::ThumbBranch20,
        _ if instruction & 0xf800 == 0xe000 => Encoding::ThumbBranch11,
        _ if instruction & 0xf000 == 0xd000 && instruction & 0x0e00 != 0x0e00 => {
            Encoding::ThumbBranch8
        }
        _ => return None,
    };
    Some(encoding.decode_immediate(instruction).wrapping_add(4))
}

fn decode_riscv(machine: Machine, code: &[u8], mut offset: usize) -> Option<u64> {
    let read = |offset: usize| {
        let size = riscv::get_instruction_size(*code.get(offset)?);
        Some((machine.read_instruction(code, offset, size), size))
    };
    let (instruction, mut size) = read(offset)?;
    let kind = match (size, instruction & 0x7f, instruction & 0xe003) {
        (4, 0x63, _) => R_RISCV_BRANCH,
        (4, riscv::JAL, _) => R_RISCV_JAL,
        (2, _, 0xc001 | 0xe001) => R_RISCV_RVC_BRANCH,
        (2, _, 0xa001) => R_RISCV_RVC_JUMP,
        (2, _, 0x2001) if !machine.is_64_bit => R_RISCV_RVC_JUMP,
        // The lower half is in the next `addi` or `jalr` that reads the result.
        (4, riscv::AUIPC, _) => loop {
            offset += size;
            let user;
            (user, size) = read(offset)?;
            if matches!(user & 0x707f, 0x13 | 0x67) && user >> 15 & 0x1f == instruction >> 7 & 0x1f
            {
                let upper = riscv::decode_upper_immediate(instruction);
                return Some(upper.wrapping_add(riscv::decode_lower_immediate(user)));
            }
        },
        _ => return None,
    };
    Some(riscv::decode_distance(kind, instruction))
}

fn decode_powerpc(word: u64) -> Option<u64> {
    let high = match word >> 26 {
        18 => 25,
        16 => 15,
        _ => return None,
    };
    Some(extract_signed(word, &[(high, 2)]) << 2)
}
