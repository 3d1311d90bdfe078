//! Follows the code that a linker puts between a call and its callee: PLT entries, range extension
//! thunks and interworking veneers. Each recognised stub writes only the registers that the ABI
//! reserves for such code.

mod arm;

use super::image::Image;
use super::machine::{Architecture, extract_signed, sign_extend};
use super::relocation::{decode_adr, decode_adrp, riscv};

/// Where a stub continues.
pub enum Hop {
    /// At this address.
    Direct(u64),
    /// At the pointer in the GOT or PLT slot at this address.
    Indirect(u64),
    /// At the pointer at this address, which is part of the stub.
    Literal(u64),
}

/// Decodes the stub at `address`. `pic_base` is what the caller has in PowerPC's r30.
pub fn follow_stub(image: &Image, address: u64, pic_base: Option<u64>) -> Option<Hop> {
    let code = image.read_from(image.machine.clear_thumb_bit(address))?;
    let words = std::array::from_fn(|index| image.machine.read_instruction(code, 4 * index, 4));
    let hop = match image.machine.architecture {
        Architecture::X86_64 => follow_x86_64(code, address),
        Architecture::Aarch64 => follow_aarch64(image, words, address),
        Architecture::Arm => arm::follow_stub(image, address),
        Architecture::Riscv => follow_riscv(image, words, address),
        Architecture::PowerPc => follow_powerpc(words, address, pic_base),
        Architecture::Other(_) => None,
    };
    let mask = image.machine.get_address_mask();
    Some(match hop? {
        Hop::Direct(address) => Hop::Direct(address & mask),
        Hop::Indirect(address) => Hop::Indirect(address & mask),
        Hop::Literal(address) => Hop::Literal(address & mask),
    })
}

/// An optional `endbr64`, mold's `mov r11d, index`, an optional `bnd`, and `jmp [rip + entry]`.
fn follow_x86_64(code: &[u8], address: u64) -> Option<Hop> {
    let rest = code.strip_prefix(b"\xf3\x0f\x1e\xfa").unwrap_or(code);
    let rest = if rest.starts_with(b"\x41\xbb") { rest.get(6..)? } else { rest };
    let rest = rest.strip_prefix(b"\xf2").unwrap_or(rest).strip_prefix(b"\xff\x25")?;
    let (displacement, rest) = rest.split_first_chunk()?;
    let end = address.wrapping_add((code.len() - rest.len()) as u64);
    Some(Hop::Indirect(end.wrapping_add_signed(i32::from_le_bytes(*displacement).into())))
}

fn follow_aarch64(image: &Image, words: [u64; 8], address: u64) -> Option<Hop> {
    const BTI_C: u64 = 0xd503_245f;
    const AUTIA1716: u64 = 0xd503_219f;
    const BR_X16: u64 = 0xd61f_0200;
    const BR_X17: u64 = 0xd61f_0220;
    let skipped_count = usize::from(words[0] == BTI_C);
    let address = address.wrapping_add(4 * skipped_count as u64);
    let is_adrp_x16 = |word: u64| word & 0x9f00_001f == 0x9000_0010;
    let is_add_x16 = |word: u64| word & 0xffc0_03ff == 0x9100_0210;
    let get_immediate = |word: u64| word >> 10 & 0xfff;
    match words[skipped_count..] {
        [branch, ..] if branch >> 26 == 0x05 => {
            Some(Hop::Direct(address.wrapping_add(extract_signed(branch, &[(25, 0)]) << 2)))
        }
        [adrp, add, BR_X16, ..] if is_adrp_x16(adrp) && is_add_x16(add) => {
            Some(Hop::Direct(decode_adrp(adrp, address).wrapping_add(get_immediate(add))))
        }
        // `ldr x17, [x16, entry]`
        [adrp, load, ref rest @ ..] if is_adrp_x16(adrp) && load & 0xffc0_03ff == 0xf940_0211 => {
            let rest = &rest[usize::from(is_add_x16(rest[0]))..];
            let entry = decode_adrp(adrp, address).wrapping_add(get_immediate(load) << 3);
            matches!(rest, [BR_X17, ..] | [AUTIA1716, BR_X17, ..]).then_some(Hop::Indirect(entry))
        }
        // `ldr x16, .+8`
        [0x5800_0050, BR_X16, ..] => Some(Hop::Literal(address.wrapping_add(8))),
        // `ldr x16, .+16; adr x17, .; add x16, x16, x17`
        [0x5800_0090, adr @ 0x1000_0011, 0x8b11_0210, BR_X16, ..] => {
            let literal = image.read_bytes(address.wrapping_add(16), 8)?;
            let base = decode_adr(adr, address.wrapping_add(4));
            Some(Hop::Direct(base.wrapping_add(image.machine.read_data(literal, 0, 8))))
        }
        // `movz x16` and three `movk x16`
        [a, b, c, d, BR_X16, ..] => {
            let patterns = [0xd280_0010, 0xf2a0_0010, 0xf2c0_0010, 0xf2e0_0010];
            let target =
                [d, c, b, a].iter().fold(0, |value, word| value << 16 | word >> 5 & 0xffff);
            ([a, b, c, d].map(|word| word & !0x001f_ffe0) == patterns)
                .then_some(Hop::Direct(target))
        }
        // A landing pad may fall through to its function.
        _ => (skipped_count == 1).then_some(Hop::Direct(address)),
    }
}

/// `auipc t3`, the load of t3, and `jalr t1, t3`.
fn follow_riscv(image: &Image, [auipc, load, jump, ..]: [u64; 8], address: u64) -> Option<Hop> {
    let load_pattern = if image.machine.is_64_bit { 0xe_3e03 } else { 0xe_2e03 };
    let page = address.wrapping_add(riscv::decode_upper_immediate(auipc));
    ((auipc & 0xfff, load & 0xf_ffff, jump) == (0xe17, load_pattern, 0xe_0367))
        .then_some(Hop::Indirect(page.wrapping_add(riscv::decode_lower_immediate(load))))
}

fn follow_powerpc(words: [u64; 8], address: u64, pic_base: Option<u64>) -> Option<Hop> {
    const MTCTR_R11: u64 = 0x7d69_03a6;
    const MTCTR_R12: u64 = 0x7d89_03a6;
    const BCTR: u64 = 0x4e80_0420;
    let add_halves = |base: u64, high: u64, low: u64| {
        base.wrapping_add(high << 16).wrapping_add(sign_extend(low, 16))
    };
    match words {
        [branch, ..] if branch & 0xfc00_0003 == 0x4800_0000 => {
            Some(Hop::Direct(address.wrapping_add(extract_signed(branch, &[(25, 2)]) << 2)))
        }
        // `lwz r11, entry(r30)`
        [load, MTCTR_R11, BCTR, ..] if load >> 16 == 0x817e => {
            Some(Hop::Indirect(add_halves(pic_base?, 0, load)))
        }
        // `lis r11` or `addis r11, r30`, and `lwz r11, entry(r11)`
        [high, load, MTCTR_R11, BCTR, ..] if load >> 16 == 0x816b => match high >> 16 {
            0x3d60 => Some(Hop::Indirect(add_halves(0, high, load))),
            0x3d7e => Some(Hop::Indirect(add_halves(pic_base?, high, load))),
            _ => None,
        },
        // `lis r12; addi r12, r12`
        [high, low, MTCTR_R12, BCTR, ..] if (high >> 16, low >> 16) == (0x3d80, 0x398c) => {
            Some(Hop::Direct(add_halves(0, high, low)))
        }
        // `mflr r0; bcl 20, 31, .+4; mflr r12; addis r12, r12; addi r12, r12; mtlr r0`
        [0x7c08_02a6, 0x429f_0005, 0x7d88_02a6, high, low, 0x7c08_03a6, MTCTR_R12, BCTR]
            if (high >> 16, low >> 16) == (0x3d8c, 0x398c) =>
        {
            Some(Hop::Direct(add_halves(address.wrapping_add(8), high, low)))
        }
        _ => None,
    }
}
