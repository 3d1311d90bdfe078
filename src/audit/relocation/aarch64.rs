//! The relocations of AArch64.

use super::{Form, Meaning, Modes, Part, Site, find_resolved_references};
use crate::audit::fingerprint::Relocation;
use crate::audit::machine::extract_signed;
use object::elf::*;

const NOP: u64 = 0xd503_201f;
const ADR: u64 = 0x1000_0000;
const ADRP: u64 = 0x9000_0000;
const ADD: u64 = 0x9100_0000;
const BR: u64 = 0xd61f_0000;
const LDR: u64 = 0xf940_0000;
const MOVZ_SHIFTED: u64 = 0xd2a0_0000;
const MOVK: u64 = 0xf280_0000;

const ADR_FIELD: u64 = 0x60ff_ffe0;
const IMM12_FIELD: u64 = 0x003f_fc00;
const IMM16_FIELD: u64 = 0x001f_ffe0;
const IMM19_FIELD: u64 = 0x00ff_ffe0;

/// The modes of a TLS sequence. Of a descriptor's four instructions, linkers rewrite either the
/// first two or the last two, and make `nop`s of the others.
const ORIGINAL: Modes = 1;
const LOCAL_EXEC: Modes = 2;
const INITIAL_EXEC: Modes = 4;
const LATE_LOCAL_EXEC: Modes = 8;
const LATE_INITIAL_EXEC: Modes = 16;

/// The result of the `adr` `instruction` at `address`.
pub fn decode_adr(instruction: u64, address: u64) -> u64 {
    address.wrapping_add(extract_signed(instruction, &[(23, 5), (30, 29)]))
}

/// The result of the `adrp` `instruction` at `address`.
pub fn decode_adrp(instruction: u64, address: u64) -> u64 {
    (address & !0xfff).wrapping_add(decode_adr(instruction, 0) << 12)
}

pub(super) fn list_forms(site: &Site) -> Option<Vec<Form>> {
    let (kind, original, address) = (site.get_type(), site.read_original(4), site.get_address());
    let form = match kind {
        R_AARCH64_ABS64 => site.match_absolute(8),
        R_AARCH64_ABS32 => site.match_absolute(4),
        R_AARCH64_PREL64 => site.match_offset(8, Meaning::Address, address),
        R_AARCH64_PREL32 | R_AARCH64_PLT32 => site.match_offset(4, Meaning::Address, address),
        R_AARCH64_GOTPCREL32 => site.match_offset(4, Meaning::GotEntry, address),
        R_AARCH64_CALL26 | R_AARCH64_JUMP26 => {
            let removed = site.create_field(Meaning::RemovedCall, Part::from_whole(0, 0));
            return Some(vec![match_branch(site, 25, 0), match_nop(site).with_field(removed)]);
        }
        R_AARCH64_CONDBR19 => match_branch(site, 23, 5),
        R_AARCH64_TSTBR14 => match_branch(site, 18, 5),
        R_AARCH64_LD_PREL_LO19 => match_literal_load(site, Meaning::Address),
        R_AARCH64_ADR_PREL_LO21 => match_adr(site, original),
        R_AARCH64_ADR_PREL_PG_HI21 | R_AARCH64_ADR_PREL_PG_HI21_NC => {
            let pages = match_page(site, original, Meaning::Address);
            return Some(relax_address_pair(site).into_iter().chain(pages).collect());
        }
        R_AARCH64_ADD_ABS_LO12_NC
        | R_AARCH64_LDST8_ABS_LO12_NC
        | R_AARCH64_LDST16_ABS_LO12_NC
        | R_AARCH64_LDST32_ABS_LO12_NC
        | R_AARCH64_LDST64_ABS_LO12_NC
        | R_AARCH64_LDST128_ABS_LO12_NC => match_low_bits(site, original, Meaning::Address),
        _ if (R_AARCH64_MOVW_UABS_G0..=R_AARCH64_MOVW_UABS_G3).contains(&kind) => {
            // For each 16 bits, the type that checks for overflow precedes the one that does not.
            let index = kind.0 - R_AARCH64_MOVW_UABS_G0.0;
            match_move(site, original, Meaning::Address, index.is_multiple_of(2))
        }
        R_AARCH64_TLSLE_MOVW_TPREL_G2
        | R_AARCH64_TLSLE_MOVW_TPREL_G1
        | R_AARCH64_TLSLE_MOVW_TPREL_G0 => match_move(site, original, Meaning::TpOffset, true),
        R_AARCH64_TLSLE_MOVW_TPREL_G1_NC | R_AARCH64_TLSLE_MOVW_TPREL_G0_NC => {
            match_move(site, original, Meaning::TpOffset, false)
        }
        R_AARCH64_TLSLE_ADD_TPREL_HI12 => return Some(match_high_add(site, Meaning::TpOffset)),
        R_AARCH64_TLSLD_ADD_DTPREL_HI12 => return Some(match_high_add(site, Meaning::DtpOffset)),
        R_AARCH64_TLSLE_ADD_TPREL_LO12 => {
            let part = Part::from_whole(site.read_linked(4) >> 10 & 0xfff, site.get_addend());
            site.match_original(IMM12_FIELD).with_field(site.create_field(Meaning::TpOffset, part))
        }
        R_AARCH64_TLSLE_ADD_TPREL_LO12_NC
        | R_AARCH64_TLSLE_LDST8_TPREL_LO12_NC
        | R_AARCH64_TLSLE_LDST16_TPREL_LO12_NC
        | R_AARCH64_TLSLE_LDST32_TPREL_LO12_NC
        | R_AARCH64_TLSLE_LDST64_TPREL_LO12_NC
        | R_AARCH64_TLSLE_LDST128_TPREL_LO12_NC => {
            match_low_bits(site, original, Meaning::TpOffset)
        }
        R_AARCH64_TLSLD_ADD_DTPREL_LO12_NC => match_low_bits(site, original, Meaning::DtpOffset),
        // Linkers disagree on whether an addend applies to a GOT entry or to its content.
        _ if site.relocation.addend != 0 => return None,
        R_AARCH64_GOT_LD_PREL19 => match_literal_load(site, Meaning::GotEntry),
        R_AARCH64_ADR_GOT_PAGE => {
            let pages = match_page(site, original, Meaning::GotEntry);
            return Some(relax_address_pair(site).into_iter().chain(pages).collect());
        }
        R_AARCH64_LD64_GOT_LO12_NC => match_low_bits(site, original, Meaning::GotEntry),
        R_AARCH64_LD64_GOTPAGE_LO15 => {
            let page = site.comparison.bases.got? & !0xfff;
            let offset = (site.read_linked(4) >> 10 & 0xfff) << 3;
            let part = Part::from_whole(offset, page.wrapping_neg());
            site.match_original(IMM12_FIELD).with_field(site.create_field(Meaning::GotEntry, part))
        }
        R_AARCH64_TLSIE_LD_GOTTPREL_PREL19 => match_literal_load(site, Meaning::GotTpOffset),
        R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21 | R_AARCH64_TLSIE_LD64_GOTTPREL_LO12_NC => {
            return Some(list_initial_exec_forms(site));
        }
        R_AARCH64_TLSDESC_ADR_PAGE21
        | R_AARCH64_TLSDESC_LD64_LO12
        | R_AARCH64_TLSDESC_ADD_LO12
        | R_AARCH64_TLSDESC_CALL => return Some(list_descriptor_forms(site)),
        _ => return None,
    };
    Some(vec![form])
}

fn match_nop(site: &Site) -> Form {
    site.match_instruction(4, NOP, 0)
}

/// A branch whose distance is in bits `high` to `low`.
fn match_branch(site: &Site, high: u32, low: u32) -> Form {
    let distance = extract_signed(site.read_linked(4), &[(high, low)]) << 2;
    let field = site.create_branch(site.get_address().wrapping_add(distance), site.get_addend());
    site.match_original((2 << high) - (1 << low)).with_field(field)
}

fn match_literal_load(site: &Site, meaning: Meaning) -> Form {
    let distance = extract_signed(site.read_linked(4), &[(23, 5)]) << 2;
    let part = Part::from_whole(distance, site.get_bias(site.get_address()));
    site.match_original(IMM19_FIELD).with_field(site.create_field(meaning, part))
}

fn match_adr(site: &Site, pattern: u64) -> Form {
    let address = decode_adr(site.read_linked(4), site.get_address());
    let field = site.create_field(Meaning::Address, Part::from_whole(address, site.get_addend()));
    site.match_instruction(4, pattern, ADR_FIELD).with_field(field)
}

/// The `adrp` `pattern`, or the `adr` of the same page by which GNU ld avoids erratum 843419.
fn match_page(site: &Site, pattern: u64, meaning: Meaning) -> [Form; 2] {
    let (linked, address) = (site.read_linked(4), site.get_address());
    let pages = [
        (pattern, decode_adrp(linked, address)),
        (pattern & !(ADRP ^ ADR), decode_adr(linked, address)),
    ];
    pages.map(|(pattern, page)| {
        let field = site.create_field(meaning, Part::from_high_bits(page, 12, site.get_addend()));
        let form = site.match_instruction(4, pattern, ADR_FIELD);
        form.with_condition(page & 0xfff == 0).with_field(field)
    })
}

/// The `add`, load or store `pattern`, with an offset within a page.
fn match_low_bits(site: &Site, pattern: u64, meaning: Meaning) -> Form {
    let is_access = pattern & 0x3b00_0000 == 0x3900_0000;
    let scale = match is_access {
        true if pattern & 0x0480_0000 == 0x0480_0000 => 4,
        true => pattern >> 30,
        false => 0,
    };
    let offset = (site.read_linked(4) >> 10 & 0xfff) << scale;
    let field = site.create_field(meaning, Part::from_bits(offset, 0, 12, site.get_addend()));
    site.match_instruction(4, pattern, IMM12_FIELD)
        .with_condition(offset < 0x1000)
        .with_field(field)
}

/// The `movz` or `movk` `pattern`. With `is_highest`, all bits above its 16 are zeros.
fn match_move(site: &Site, pattern: u64, meaning: Meaning, is_highest: bool) -> Form {
    let (bits, shift) = (site.read_linked(4) >> 5 & 0xffff, (pattern >> 21 & 3) as u32 * 16);
    let part = match is_highest {
        true => Part::from_high_bits(bits << shift, shift, site.get_addend()),
        false => Part::from_bits(bits, shift, 16, site.get_addend()),
    };
    site.match_instruction(4, pattern, IMM16_FIELD).with_field(site.create_field(meaning, part))
}

fn is_in_place(instruction: u64) -> bool {
    instruction & 0x1f == instruction >> 5 & 0x1f
}

/// The `add` of bits 12 to 23, or a `nop` if it would add 0 to its own result register.
fn match_high_add(site: &Site, meaning: Meaning) -> Vec<Form> {
    let create_field = |bits: u64| {
        site.create_field(meaning, Part::from_high_bits(bits << 12, 12, site.get_addend()))
    };
    let nop = match_nop(site).with_condition(is_in_place(site.read_original(4)));
    let add = site.match_original(IMM12_FIELD);
    vec![
        add.with_field(create_field(site.read_linked(4) >> 10 & 0xfff)),
        nop.with_field(create_field(0)),
    ]
}

/// An `adrp` and the adjacent `add` or GOT load, all of one register, may become `nop` and `adr`.
/// The GOT load may also become an `add`, if no other `adrp` of the GOT's page can reach it.
fn relax_address_pair(site: &Site) -> Vec<Form> {
    let (second, register) = (site.shift_by(4), site.read_original(4) & 0x1f);
    let is_got_load = site.get_type() == R_AARCH64_ADR_GOT_PAGE;
    let (kind, opcode) = match is_got_load {
        true => (R_AARCH64_LD64_GOT_LO12_NC, LDR),
        false => (R_AARCH64_ADD_ABS_LO12_NC, ADD),
    };
    let (first, registers) = (site.relocation, register << 5 | register);
    let is_pair = second.read_original(4) & !IMM12_FIELD == opcode | registers
        && site.get_next_relocation(4).is_some_and(|next| {
            (next.kind, next.symbol, next.addend) == (kind.0, first.symbol, first.addend)
        });
    if !is_pair {
        return Vec::new();
    }
    let mut forms = vec![match_nop(site).followed_by(match_adr(&second, ADR | register))];
    if is_got_load {
        forms.extend(match_page(site, ADRP | register, Meaning::Address).map(|page| {
            let form = page.followed_by(match_low_bits(&second, ADD | registers, Meaning::Address));
            let is_match = form.is_match && !may_be_branch_target(&second);
            form.with_condition(is_match)
        }));
    }
    forms.into_iter().map(Form::with_next_relocation).collect()
}

/// Whether a branch of the fragment may go to the GOT load at `load`. The targets of a `br` are
/// unknown, so it counts if an `adrp` of the same symbol and register lacks an adjacent load.
fn may_be_branch_target(load: &Site) -> bool {
    let (comparison, fragment) = (load.comparison, load.comparison.fragment);
    let read = |offset| load.machine.read_instruction(&fragment.bytes, offset, 4);
    let is_resolved_branch = |(offset, distance): (u32, i64)| {
        i64::from(offset) + distance == load.offset as i64
            && !fragment.has_relocation(offset..offset + 1)
    };
    let is_relocated_branch = |relocation: &Relocation| {
        let offset = fragment.offset.wrapping_add(load.offset as u64);
        let label = (comparison.section, offset.wrapping_sub(relocation.addend as u64));
        comparison.module.locate_symbol(relocation.symbol) == Some(label)
    };
    let is_unpaired_page = |relocation: &Relocation| {
        let offset = relocation.offset as usize;
        (relocation.kind, relocation.symbol) == (R_AARCH64_ADR_GOT_PAGE.0, load.relocation.symbol)
            && read(offset) & 0x1f == load.read_original(4) & 0x1f
            && read(offset + 4) != load.read_original(4)
    };
    let is_indirect_branch = |offset| read(offset) & 0xffff_fc1f == BR;
    find_resolved_references(load.machine, &fragment.bytes).into_iter().any(is_resolved_branch)
        || fragment.relocations.iter().any(is_relocated_branch)
        || fragment.relocations.iter().any(is_unpaired_page)
            && (0..fragment.bytes.len()).step_by(4).any(is_indirect_branch)
}

/// `adrp` and `ldr` may become `movz` and `movk`, if the load is from its own result register.
fn list_initial_exec_forms(site: &Site) -> Vec<Form> {
    let sequence = site.get_sequence(R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21);
    let (original, meaning) = (site.read_original(4), Meaning::GotTpOffset);
    let register = original & 0x1f;
    let (unrelaxed, relaxed) = if site.get_type() == R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21 {
        let movz = match_move(site, MOVZ_SHIFTED | register, Meaning::TpOffset, true);
        (match_page(site, original, meaning).into(), movz)
    } else {
        let movk = match_move(site, MOVK | register, Meaning::TpOffset, false);
        (vec![match_low_bits(site, original, meaning)], movk.with_condition(is_in_place(original)))
    };
    let unrelaxed = unrelaxed.into_iter().map(|form: Form| form.with_modes(sequence, ORIGINAL));
    unrelaxed.chain([relaxed.with_modes(sequence, LOCAL_EXEC)]).collect()
}

/// The ABI fixes the result of the four instructions in x0.
fn list_descriptor_forms(site: &Site) -> Vec<Form> {
    let (kind, original) = (site.get_type(), site.read_original(4));
    let unrelaxed = match kind {
        R_AARCH64_TLSDESC_ADR_PAGE21 => match_page(site, original, Meaning::GotDescriptor).into(),
        R_AARCH64_TLSDESC_CALL => vec![site.match_original(0)],
        _ => vec![match_low_bits(site, original, Meaning::GotDescriptor)],
    };
    let (local_exec, initial_exec) = match kind {
        R_AARCH64_TLSDESC_ADR_PAGE21 | R_AARCH64_TLSDESC_ADD_LO12 => (
            match_move(site, MOVZ_SHIFTED, Meaning::TpOffset, true),
            match_page(site, ADRP, Meaning::GotTpOffset).into(),
        ),
        _ => (
            match_move(site, MOVK, Meaning::TpOffset, false),
            vec![match_low_bits(site, LDR, Meaning::GotTpOffset)],
        ),
    };
    let (early, late) = ([LOCAL_EXEC, INITIAL_EXEC], [LATE_LOCAL_EXEC, LATE_INITIAL_EXEC]);
    let (rewritten, removed) = match kind {
        R_AARCH64_TLSDESC_ADR_PAGE21 | R_AARCH64_TLSDESC_LD64_LO12 => (early, late),
        _ => (late, early),
    };
    let sequence = site.get_sequence(R_AARCH64_TLSDESC_ADR_PAGE21);
    let alternatives: [(Vec<Form>, Modes); 4] = [
        (unrelaxed, ORIGINAL),
        (vec![local_exec], rewritten[0]),
        (initial_exec, rewritten[1]),
        (vec![match_nop(site)], removed[0] | removed[1]),
    ];
    let assign_modes = |(forms, modes): (Vec<Form>, Modes)| {
        forms.into_iter().map(move |form| form.with_modes(sequence, modes))
    };
    alternatives.into_iter().flat_map(assign_modes).collect()
}
