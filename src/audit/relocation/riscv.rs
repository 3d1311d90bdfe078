//! The relocations of RISC-V, whose linkers shorten calls and delete the upper halves of addresses.

use super::{Field, Form, Meaning, Modes, Part, Sequence, Site};
use crate::audit::fingerprint::Relocation;
use crate::audit::machine::{extract_signed, sign_extend};
use object::elf::*;

const U_FIELD: u64 = 0xffff_f000;
const I_FIELD: u64 = 0xfff0_0000;
const S_FIELD: u64 = 0xfe00_0f80;
const CB_FIELD: u64 = 0x1c7c;
const CJ_FIELD: u64 = 0x1ffc;
const CI_FIELD: u64 = 0x107c;
const RESULT_FIELD: u64 = 0x1f << 7;
const BASE_FIELD: u64 = 0x1f << 15;

const ADDI: u64 = 0x13;
pub const AUIPC: u64 = 0x17;
const LUI: u64 = 0x37;
pub const JAL: u64 = 0x6f;

const ZERO: u64 = 0;
const GLOBAL_POINTER: u64 = 3;
const THREAD_POINTER: u64 = 4;
const A0: u64 = 10;

/// The modes of a sequence.
const ORIGINAL: Modes = 1;
/// The upper half is deleted, or is a `nop`.
const DELETED: Modes = 2;
/// The upper half is a `lui` instead of an `auipc`.
const ABSOLUTE: Modes = 4;
/// A GOT load became an `addi`.
const DIRECT: Modes = 8;
/// A TLS descriptor became a GOT load.
const INITIAL_EXEC: Modes = 16;

/// The size of the instruction that starts with `first_byte`.
pub fn get_instruction_size(first_byte: u8) -> usize {
    if first_byte & 3 == 3 { 4 } else { 2 }
}

/// The size of the `nop`s that `code` starts with, up to `limit`.
pub fn measure_nops(code: &[u8], limit: usize) -> usize {
    let mut rest = code.get(..limit).unwrap_or(code);
    let size = rest.len();
    while let Some(after) = rest.strip_prefix(b"\x13\0\0\0").or(rest.strip_prefix(b"\x01\0")) {
        rest = after;
    }
    size - rest.len()
}

/// The distance of a branch `instruction` with the format of relocation type `kind`.
pub fn decode_distance(kind: RelocationType, instruction: u64) -> u64 {
    let ranges: &[(u32, u32)] = match kind {
        R_RISCV_BRANCH => &[(31, 31), (7, 7), (30, 25), (11, 8)],
        R_RISCV_JAL => &[(31, 31), (19, 12), (20, 20), (30, 21)],
        R_RISCV_RVC_BRANCH => &[(12, 12), (6, 5), (2, 2), (11, 10), (4, 3)],
        _ => &[(12, 12), (8, 8), (10, 9), (6, 6), (7, 7), (2, 2), (11, 11), (5, 3)],
    };
    extract_signed(instruction, ranges) << 1
}

pub fn decode_upper_immediate(instruction: u64) -> u64 {
    sign_extend(instruction & U_FIELD, 32)
}

pub fn decode_lower_immediate(instruction: u64) -> u64 {
    extract_signed(instruction, &[(31, 20)])
}

pub(super) fn list_forms(site: &Site) -> Option<Vec<Form>> {
    let mut forms = list_all_forms(site)?;
    forms.retain(|form| form.size == form.end - form.start || allows_deletion(site));
    Some(forms)
}

/// The first relocation of a TLS descriptor allows deletions for the whole sequence.
fn allows_deletion(site: &Site) -> bool {
    site.relocation.is_relaxable
        || match site.get_type() {
            R_RISCV_ALIGN => true,
            R_RISCV_TLSDESC_LOAD_LO12 | R_RISCV_TLSDESC_ADD_LO12 => {
                find_upper(site).is_some_and(|upper| upper.is_relaxable)
            }
            _ => false,
        }
}

fn list_all_forms(site: &Site) -> Option<Vec<Form>> {
    let (kind, original, address) = (site.get_type(), site.read_original(4), site.get_address());
    let form = match kind {
        R_RISCV_64 => site.match_absolute(8),
        R_RISCV_32 if site.machine.is_64_bit => site.match_offset(4, Meaning::Address, 0),
        R_RISCV_32 => site.match_absolute(4),
        R_RISCV_32_PCREL | R_RISCV_PLT32 => site.match_offset(4, Meaning::Address, address),
        R_RISCV_GOT32_PCREL => site.match_offset(4, Meaning::GotEntry, address),
        R_RISCV_ADD16 => match_difference(site, 2, R_RISCV_SUB16)?,
        R_RISCV_ADD32 => match_difference(site, 4, R_RISCV_SUB32)?,
        R_RISCV_ADD64 => match_difference(site, 8, R_RISCV_SUB64)?,
        R_RISCV_BRANCH | R_RISCV_RVC_BRANCH | R_RISCV_RVC_JUMP => match_branch(
            site,
            kind,
            site.read_original(get_instruction_size(site.read_original(1) as u8)),
        ),
        R_RISCV_JAL => return Some(list_jumps(site, original & RESULT_FIELD, 4)),
        R_RISCV_CALL | R_RISCV_CALL_PLT => return Some(list_calls(site)),
        R_RISCV_ALIGN => return list_paddings(site),
        R_RISCV_HI20 | R_RISCV_LO12_I | R_RISCV_LO12_S => return Some(list_absolute_forms(site)),
        R_RISCV_TPREL_HI20 | R_RISCV_TPREL_ADD | R_RISCV_TPREL_LO12_I | R_RISCV_TPREL_LO12_S => {
            return Some(list_local_exec_forms(site));
        }
        R_RISCV_PCREL_HI20 | R_RISCV_GOT_HI20 | R_RISCV_TLS_GOT_HI20 | R_RISCV_TLS_GD_HI20 => {
            return list_relative_upper_forms(site);
        }
        R_RISCV_PCREL_LO12_I | R_RISCV_PCREL_LO12_S => return list_relative_lower_forms(site),
        _ if (R_RISCV_TLSDESC_HI20..=R_RISCV_TLSDESC_CALL).contains(&kind) => {
            return list_descriptor_forms(site);
        }
        _ => return None,
    };
    Some(vec![form])
}

/// The difference of two labels, as in a jump table.
fn match_difference(site: &Site, size: usize, subtraction: RelocationType) -> Option<Form> {
    let next = site.get_next_relocation(0).filter(|next| next.kind == subtraction.0)?;
    let base = (next.addend as u64).wrapping_sub(site.read_original(size));
    let mut form = site.match_offset(size, Meaning::Address, base);
    form.fields[0].subtrahend = Some(next.symbol);
    Some(form.with_next_relocation())
}

fn match_deleted(site: &Site) -> Form {
    site.match_any(0).with_original_size(4)
}

fn list_paddings(site: &Site) -> Option<Vec<Form>> {
    let original_size = usize::try_from(site.relocation.addend).ok()?;
    let linked = site.comparison.linked.get(site.get_linked_offset()..).unwrap_or_default();
    let sizes = (0..=measure_nops(linked, original_size)).rev();
    let sizes = sizes.filter(|size| measure_nops(linked, *size) == *size);
    Some(sizes.map(|size| site.match_any(size).with_original_size(original_size)).collect())
}

/// The branch `pattern`, with the format of relocation type `kind`.
fn match_branch(site: &Site, kind: RelocationType, pattern: u64) -> Form {
    let (size, mask) = match kind {
        R_RISCV_BRANCH => (4, S_FIELD),
        R_RISCV_JAL => (4, U_FIELD),
        R_RISCV_RVC_BRANCH => (2, CB_FIELD),
        _ => (2, CJ_FIELD),
    };
    let destination =
        site.get_address().wrapping_add(decode_distance(kind, site.read_linked(size)));
    let field = site.create_branch(destination, site.get_addend());
    site.match_instruction(size, pattern, mask).with_field(field)
}

/// `jal`, `c.j` or `c.jal` in place of `original_size` bytes, with `link` as the result field.
fn list_jumps(site: &Site, link: u64, original_size: usize) -> Vec<Form> {
    let compressed = match link >> 7 {
        0 => Some(0xa001),
        // On RV64, this is the encoding of `c.addiw`.
        1 if !site.machine.is_64_bit => Some(0x2001),
        _ => None,
    };
    let compressed = compressed.map(|pattern| match_branch(site, R_RISCV_RVC_JUMP, pattern));
    let forms = [match_branch(site, R_RISCV_JAL, JAL | link)].into_iter().chain(compressed);
    forms.map(|form| form.with_original_size(original_size)).collect()
}

/// `auipc` and `jalr`. GNU ld reaches an address near 0 by a `jalr` from the zero register.
fn list_calls(site: &Site) -> Vec<Form> {
    let second = site.shift_by(4);
    let (jalr, addend) = (second.read_original(4), site.get_addend());
    let offset = decode_lower_immediate(second.read_linked(4));
    let page = site.get_address().wrapping_add(decode_upper_immediate(site.read_linked(4)));
    let pair = site.match_original(U_FIELD).followed_by(second.match_original(I_FIELD));
    let match_absolute = |site: &Site| {
        let field = site.create_branch(decode_lower_immediate(site.read_linked(4)), addend);
        site.match_instruction(4, jalr & !BASE_FIELD, I_FIELD).with_field(field)
    };
    let mut forms = vec![
        pair.with_field(site.create_branch(page.wrapping_add(offset), addend)),
        site.match_original(0).followed_by(match_absolute(&second)),
        match_absolute(site).with_original_size(8),
    ];
    forms.extend(list_jumps(site, jalr & RESULT_FIELD, 8));
    forms
}

/// The `lui` or `auipc` `pattern`, with the upper half of a number that is relative to `base`.
fn match_upper(site: &Site, pattern: u64, meaning: Meaning, base: u64) -> Form {
    let value = decode_upper_immediate(site.read_linked(4));
    let part = Part::from_high_bits(value, 12, site.get_bias(base).wrapping_add(0x800));
    site.match_instruction(4, pattern, U_FIELD).with_field(site.create_field(meaning, part))
}

/// What the base register of a lower half holds.
#[derive(Clone, Copy)]
enum Base {
    /// The result of a `lui`.
    Upper,
    /// The result of the `auipc` at this label.
    UpperAt(usize),
    /// The register with this number replaces it, and has this value.
    Register(u64, u64),
}

/// The load, store or `addi` `pattern`, with the lower half of a number.
fn match_lower(site: &Site, pattern: u64, meaning: Meaning, base: Base) -> Form {
    let linked = site.read_linked(4);
    let is_store = matches!(pattern & 0x7f, 0x23 | 0x27);
    let (mask, value) = match is_store {
        true => (S_FIELD, extract_signed(linked, &[(31, 25), (11, 7)])),
        false => (I_FIELD, decode_lower_immediate(linked)),
    };
    let low_bits = site.create_field(meaning, Part::from_bits(value, 0, 12, site.get_addend()));
    let (pattern, field) = match base {
        Base::Upper => (pattern, low_bits),
        Base::UpperAt(label) => (pattern, Field { subtrahend: Some(label), ..low_bits }),
        Base::Register(register, content) => {
            let part = Part::from_whole(value, site.get_bias(content));
            (pattern & !BASE_FIELD | register << 15, Field { part, ..low_bits })
        }
    };
    site.match_instruction(4, pattern, mask).with_field(field)
}

/// The lower half `pattern` of an address, based on the zero register or the global pointer.
fn list_rebased_forms(site: &Site, pattern: u64) -> impl Iterator<Item = Form> {
    let global_pointer = site.comparison.bases.global_pointer;
    let bases = [Some((ZERO, 0)), global_pointer.map(|address| (GLOBAL_POINTER, address))];
    bases.into_iter().flatten().map(move |(register, content)| {
        match_lower(site, pattern, Meaning::Address, Base::Register(register, content))
    })
}

/// No relocation says which `lui` a lower half uses, and its addend may differ from that of the
/// `lui` by up to 2047. So all uses of the symbol whose addends are that close form one sequence.
fn find_absolute_sequence(site: &Site, first: RelocationType) -> Sequence {
    let Relocation { symbol, addend: mut lowest, .. } = site.relocation;
    let relocations = site.comparison.fragment.relocations.iter();
    let addends = relocations.filter(|it| it.symbol == symbol).map(|it| it.addend);
    while let Some(lower) =
        addends.clone().filter(|it| *it < lowest && it.abs_diff(lowest) < 0x800).min()
    {
        lowest = lower;
    }
    (first.0, symbol, lowest)
}

/// A `lui` may be deleted only if no lower half keeps its base register.
fn list_absolute_forms(site: &Site) -> Vec<Form> {
    let (original, sequence) = (site.read_original(4), find_absolute_sequence(site, R_RISCV_HI20));
    if site.get_type() != R_RISCV_HI20 {
        let lower = match_lower(site, original, Meaning::Address, Base::Upper);
        let rebased = list_rebased_forms(site, original);
        let rebased = rebased.map(|form| form.with_modes(sequence, ORIGINAL | DELETED));
        return [lower.with_modes(sequence, ORIGINAL)].into_iter().chain(rebased).collect();
    }
    // `c.lui` cannot have the value 0, for which there is `c.li`, or the result x0 or sp.
    let (result, bias) = (original & RESULT_FIELD, site.get_addend().wrapping_add(0x800));
    let value = extract_signed(site.read_linked(2), &[(12, 12), (6, 2)]) << 12;
    let opcode = if value == 0 { 0x4001 } else { 0x6001 };
    let compressed = (site.match_instruction(2, opcode | result, CI_FIELD))
        .with_condition(!matches!(result >> 7, 0 | 2))
        .with_field(site.create_field(Meaning::Address, Part::from_high_bits(value, 12, bias)));
    vec![
        match_upper(site, original, Meaning::Address, 0),
        compressed.with_original_size(4),
        match_deleted(site).with_modes(sequence, DELETED),
    ]
}

/// The `lui` and the `add` of the thread pointer are deleted together.
fn list_local_exec_forms(site: &Site) -> Vec<Form> {
    let sequence = find_absolute_sequence(site, R_RISCV_TPREL_HI20);
    let (original, meaning) = (site.read_original(4), Meaning::TpOffset);
    let (unrelaxed, relaxed, modes) = match site.get_type() {
        R_RISCV_TPREL_HI20 => {
            (match_upper(site, original, meaning, 0), match_deleted(site), DELETED)
        }
        R_RISCV_TPREL_ADD => (site.match_original(0), match_deleted(site), DELETED),
        _ => (
            match_lower(site, original, meaning, Base::Upper),
            match_lower(site, original, meaning, Base::Register(THREAD_POINTER, 0)),
            ORIGINAL | DELETED,
        ),
    };
    vec![unrelaxed.with_modes(sequence, ORIGINAL), relaxed.with_modes(sequence, modes)]
}

/// What the `auipc` with relocation `upper` refers to, and the sequence that it starts.
fn classify_upper(upper: &Relocation) -> Option<(Meaning, Sequence)> {
    let meaning = match RelocationType(upper.kind) {
        R_RISCV_PCREL_HI20 => Meaning::Address,
        _ if upper.addend != 0 => return None,
        R_RISCV_GOT_HI20 => Meaning::GotEntry,
        R_RISCV_TLS_GOT_HI20 => Meaning::GotTpOffset,
        R_RISCV_TLS_GD_HI20 => Meaning::GotTlsIndex,
        R_RISCV_TLSDESC_HI20 => Meaning::GotDescriptor,
        _ => return None,
    };
    Some((meaning, (upper.kind, upper.offset as usize, 0)))
}

/// The relocation of the `auipc` at the label that the relocation of `site` names.
fn find_upper(site: &Site) -> Option<Relocation> {
    let (comparison, lower) = (site.comparison, site.relocation);
    let (section, offset) = comparison.module.locate_symbol(lower.symbol)?;
    let offset = u32::try_from(offset.checked_sub(comparison.fragment.offset)?).ok()?;
    let relocations = &comparison.fragment.relocations;
    let upper = relocations.get(relocations.partition_point(|it| it.offset < offset))?;
    (section == comparison.section && upper.offset == offset && lower.addend == 0).then_some(*upper)
}

/// `site` with the symbol and the addend of `upper`.
fn adopt_target<'a>(site: &Site<'a>, upper: &Relocation) -> Site<'a> {
    let relocation = Relocation { symbol: upper.symbol, addend: upper.addend, ..site.relocation };
    Site { relocation, ..*site }
}

fn list_relative_upper_forms(site: &Site) -> Option<Vec<Form>> {
    let (meaning, sequence) = classify_upper(&site.relocation)?;
    let (original, address) = (site.read_original(4), site.get_address());
    let lui = match_upper(site, LUI | original & RESULT_FIELD, Meaning::Address, 0);
    let direct = match_upper(site, original, Meaning::Address, address);
    let mut forms = vec![(match_upper(site, original, meaning, address), ORIGINAL)];
    match meaning {
        Meaning::Address => forms.extend([(lui, ABSOLUTE), (match_deleted(site), DELETED)]),
        Meaning::GotEntry => forms.extend([(direct, DIRECT), (match_deleted(site), DELETED)]),
        _ => {}
    }
    Some(forms.into_iter().map(|(form, modes)| form.with_modes(sequence, modes)).collect())
}

fn list_relative_lower_forms(site: &Site) -> Option<Vec<Form>> {
    let (upper, base) = (find_upper(site)?, Base::UpperAt(site.relocation.symbol));
    let (meaning, sequence) = classify_upper(&upper)?;
    let (site, original) = (&adopt_target(site, &upper), site.read_original(4));
    let mut forms = vec![(match_lower(site, original, meaning, base), ORIGINAL)];
    if meaning == Meaning::Address {
        forms.push((match_lower(site, original, meaning, Base::Upper), ABSOLUTE));
        let modes = ORIGINAL | ABSOLUTE | DELETED;
        forms.extend(list_rebased_forms(site, original).map(|form| (form, modes)));
    } else if meaning == Meaning::GotEntry && original & 0x707f == get_pointer_load(site) {
        let addi = ADDI | original & (RESULT_FIELD | BASE_FIELD);
        forms.push((match_lower(site, addi, Meaning::Address, base), DIRECT));
        forms.extend(list_rebased_forms(site, addi).map(|form| (form, DELETED)));
    }
    Some(forms.into_iter().map(|(form, modes)| form.with_modes(sequence, modes)).collect())
}

/// The opcode of `ld` or `lw`.
fn get_pointer_load(site: &Site) -> u64 {
    if site.machine.is_64_bit { 0x3003 } else { 0x2003 }
}

/// `auipc`, the load of the resolver, `addi a0` and the call. Relaxed, the last two compute the
/// offset in a0, or the last one alone does.
fn list_descriptor_forms(site: &Site) -> Option<Vec<Form>> {
    let (kind, original) = (site.get_type(), site.read_original(4));
    let upper = if kind == R_RISCV_TLSDESC_HI20 { site.relocation } else { find_upper(site)? };
    let (meaning, sequence) = classify_upper(&upper)?;
    let (base, site) = (Base::UpperAt(site.relocation.symbol), &adopt_target(site, &upper));
    let unrelaxed = match kind {
        R_RISCV_TLSDESC_HI20 => match_upper(site, original, meaning, site.get_address()),
        R_RISCV_TLSDESC_CALL => site.match_original(0),
        _ => match_lower(site, original, meaning, base),
    };
    let mut forms = vec![(unrelaxed, ORIGINAL)];
    let list_removed =
        |modes| [(site.match_instruction(4, ADDI, 0), modes), (match_deleted(site), modes)];
    let (result, in_place) = (A0 << 7, A0 << 15 | A0 << 7);
    match kind {
        R_RISCV_TLSDESC_ADD_LO12 => {
            let auipc = match_upper(site, AUIPC | result, Meaning::GotTpOffset, site.get_address());
            forms.push((match_upper(site, LUI | result, Meaning::TpOffset, 0), ABSOLUTE));
            forms.push((auipc, INITIAL_EXEC));
            forms.extend(list_removed(DELETED));
        }
        R_RISCV_TLSDESC_CALL => {
            let match_addi = |base| match_lower(site, ADDI | in_place, Meaning::TpOffset, base);
            forms.push((match_addi(Base::Upper), ABSOLUTE));
            forms.push((match_addi(Base::Register(ZERO, 0)), DELETED));
            // The load is relative to the `auipc` that replaced the `addi`.
            let previous = site.comparison.fragment.relocations[..site.index].last()?;
            let distance = site.offset - previous.offset as usize;
            let pattern = get_pointer_load(site) | in_place;
            let mut load = match_lower(site, pattern, Meaning::GotTpOffset, Base::Upper);
            load.fields[0].part.bias = (distance as u64).wrapping_sub(site.get_address());
            let follows_addi = previous.kind == R_RISCV_TLSDESC_ADD_LO12.0;
            forms.push((load.with_condition(follows_addi), INITIAL_EXEC));
        }
        _ => forms.extend(list_removed(ABSOLUTE | DELETED | INITIAL_EXEC)),
    }
    Some(forms.into_iter().map(|(form, modes)| form.with_modes(sequence, modes)).collect())
}
