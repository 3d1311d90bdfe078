//! The stubs of Arm and Thumb. They come in many variants of a few instructions that compute an
//! address in `ip`, so they are interpreted.

use super::Hop;
use crate::audit::image::Image;
use crate::audit::relocation::arm::Encoding;

/// No stub has more instructions.
const INSTRUCTION_LIMIT: usize = 6;

enum Step {
    /// Gives `ip` this value, and continues after this many bytes.
    Assign(u64, u64),
    Leave(Hop),
}

/// Bit 0 of `address`, and of the result, selects Thumb.
pub(super) fn follow_stub(image: &Image, mut address: u64) -> Option<Hop> {
    let mut ip = None;
    for _ in 0..INSTRUCTION_LIMIT {
        let step = if address & 1 == 0 { step_arm } else { step_thumb };
        match step(image, address & 0xffff_fffe, ip)? {
            Step::Assign(value, size) => {
                (ip, address) = (Some(value & 0xffff_ffff), address + size)
            }
            Step::Leave(hop) => return Some(hop),
        }
    }
    None
}

fn read_literal(image: &Image, address: u64) -> Option<u64> {
    Some(image.machine.read_data(image.read_bytes(address, 4)?, 0, 4))
}

fn step_arm(image: &Image, address: u64, ip: Option<u64>) -> Option<Step> {
    let (word, pc) = (read_literal(image, address)?, address + 8);
    let half = Encoding::ArmMove.decode_immediate(word) & 0xffff;
    let rotated = u64::from((word as u32 & 0xff).rotate_right((word as u32 >> 8 & 0xf) * 2));
    let (assign, offset) = (|value| Step::Assign(value, 4), word & 0xfff);
    Some(match word {
        // `movw ip` and `movt ip`
        _ if word & 0xfff0_f000 == 0xe300_c000 => assign(half),
        _ if word & 0xfff0_f000 == 0xe340_c000 => assign(half << 16 | ip? & 0xffff),
        // `add ip, pc, #n`, `add ip, ip, #n`, and `add ip, ip, pc` in either order
        0xe28f_c000..=0xe28f_cfff => assign(pc + rotated),
        0xe28c_c000..=0xe28c_cfff => assign(ip? + rotated),
        0xe08c_c00f | 0xe08f_c00c => assign(ip? + pc),
        // `ldr ip, [pc, #n]`
        0xe59f_c000..=0xe59f_cfff => assign(read_literal(image, pc + offset)?),
        // `bx ip` and `add pc, pc, ip`
        0xe12f_ff1c => Step::Leave(Hop::Direct(ip?)),
        0xe08f_f00c => Step::Leave(Hop::Direct(ip? + pc)),
        // `ldr pc, [pc, #-4]`, and `ldr pc, [ip, #n]` with or without write-back
        0xe51f_f004 => Step::Leave(Hop::Literal(pc - 4)),
        _ if word & 0xffdf_f000 == 0xe59c_f000 => Step::Leave(Hop::Indirect(ip? + offset)),
        // `b`
        _ if word >> 24 == 0xea => {
            Step::Leave(Hop::Direct(pc.wrapping_add(Encoding::ArmBranch.decode_immediate(word))))
        }
        _ => return None,
    })
}

fn step_thumb(image: &Image, address: u64, ip: Option<u64>) -> Option<Step> {
    let (code, pc) = (image.read_from(address)?, address + 4);
    let halves: [u64; 10] = std::array::from_fn(|it| image.machine.read_data(code, 2 * it, 2));
    let word = halves[1] << 16 | halves[0];
    let half = Encoding::ThumbMove.decode_immediate(word) & 0xffff;
    Some(match halves {
        // `movw ip` and `movt ip`
        _ if word & 0x8f00_fbf0 == 0x0c00_f240 => Step::Assign(half, 4),
        _ if word & 0x8f00_fbf0 == 0x0c00_f2c0 => Step::Assign(half << 16 | ip? & 0xffff, 4),
        // `add ip, pc`
        [0x44fc, ..] => Step::Assign(ip? + pc, 2),
        // `push {r0}; ldr r0, [pc, #8]; mov ip, r0; pop {r0}`
        [0xb401, 0x4802, 0x4684, 0xbc01, ..] => {
            Step::Assign(read_literal(image, ((pc + 2) & !3) + 8)?, 8)
        }
        // `bx ip`, `add pc, ip` and `bx pc`
        [0x4760, ..] => Step::Leave(Hop::Direct(ip?)),
        [0x44e7, ..] => Step::Leave(Hop::Direct((ip? + pc) | 1)),
        [0x4778, ..] => Step::Leave(Hop::Direct(pc)),
        // `ldr.w pc, [pc]` and `ldr.w pc, [ip]`
        [0xf85f | 0xf8df, 0xf000, ..] => Step::Leave(Hop::Literal(pc & !3)),
        [0xf8dc, 0xf000, ..] => Step::Leave(Hop::Indirect(ip?)),
        // `push {r0, r1}; ldr r0, [pc, #4]; str r0, [sp, #4]; pop {r0, pc}`
        [0xb403, 0x4801, 0x9001, 0xbd01, ..] => Step::Leave(Hop::Literal(((pc + 2) & !3) + 4)),
        // The same for execute-only memory, with `movs`, and three times `lsls` and `adds`
        [0xb403, a, 0x0200, b, 0x0200, c, 0x0200, d, 0x9001, 0xbd01]
            if [a, b, c, d].map(|it| it >> 8) == [0x20, 0x30, 0x30, 0x30] =>
        {
            Step::Leave(Hop::Direct([a, b, c, d].iter().fold(0, |sum, it| sum << 8 | it & 0xff)))
        }
        // `b.w`
        _ if word & 0xd000_f800 == 0x9000_f000 => {
            let distance = Encoding::ThumbBranch24.decode_immediate(word);
            Step::Leave(Hop::Direct(pc.wrapping_add(distance) | 1))
        }
        _ => return None,
    })
}
