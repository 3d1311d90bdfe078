//! The relocations of 32-bit PowerPC.

use super::{Form, Meaning, Modes, Part, Site};
use crate::audit::machine::{extract_signed, sign_extend};
use object::elf::*;

const ADDI: u64 = 14 << 26;
const LWZ: u64 = 32 << 26;
/// `addis r0, r2, 0`, where r2 is the thread pointer.
const ADDIS_THREAD_POINTER: u64 = 0x3c02_0000;
const ADDI_R3_R3: u64 = 0x3863_0000;
const ADD_R3_R3_R2: u64 = 0x7c63_1214;
const RESULT_FIELD: u64 = 0x1f << 21;
const BASE_FIELD: u64 = 0x1f << 16;

/// The modes of a TLS sequence.
const ORIGINAL: Modes = 1;
const LOCAL_EXEC: Modes = 2;
const INITIAL_EXEC: Modes = 4;

/// Which bits of a number are in a 16-bit immediate.
#[derive(Clone, Copy)]
enum Half {
    Whole,
    Low,
    High,
    /// The high half, adjusted for a low half that is sign-extended.
    HighAdjusted,
}

pub(super) fn list_forms(site: &Site) -> Option<Vec<Form>> {
    let (kind, address, got) = (site.get_type(), site.get_address(), site.comparison.bases.got);
    // A relocation of 16 bits has the offset of the immediate, not of its instruction.
    let instruction = &Site { offset: site.offset & !3, ..*site };
    // Each family has consecutive types for the four halves.
    let match_family = |first: RelocationType, meaning, base| {
        let half = [Half::Whole, Half::Low, Half::High, Half::HighAdjusted];
        let (half, original) = (half[(kind.0 - first.0) as usize], instruction.read_original(4));
        match_half(instruction, original, meaning, half, base)
    };
    let is_between = |first, last| (first..=last).contains(&kind);
    let form = match kind {
        R_PPC_ADDR32 => site.match_absolute(4),
        R_PPC_REL32 => site.match_offset(4, Meaning::Address, address),
        R_PPC_REL24 | R_PPC_LOCAL24PC => match_branch(site, 25, site.get_addend()),
        // This addend tells the PLT stub what r30 points to.
        R_PPC_PLTREL24 => match_branch(site, 25, 0),
        R_PPC_REL14 => match_branch(site, 15, site.get_addend()),
        _ if is_between(R_PPC_ADDR16, R_PPC_ADDR16_HA) => {
            match_family(R_PPC_ADDR16, Meaning::Address, 0)
        }
        _ if is_between(R_PPC_REL16, R_PPC_REL16_HA) => {
            match_family(R_PPC_REL16, Meaning::Address, address)
        }
        _ if is_between(R_PPC_TPREL16, R_PPC_TPREL16_HA) => {
            match_family(R_PPC_TPREL16, Meaning::TpOffset, 0)
        }
        _ if is_between(R_PPC_DTPREL16, R_PPC_DTPREL16_HA) => {
            match_family(R_PPC_DTPREL16, Meaning::DtpOffset, 0)
        }
        _ if site.relocation.addend != 0 => return None,
        _ if is_between(R_PPC_GOT16, R_PPC_GOT16_HA) => {
            match_family(R_PPC_GOT16, Meaning::GotEntry, got?)
        }
        R_PPC_GOT_TPREL16 | R_PPC_GOT_TLSGD16 | R_PPC_GOT_TLSLD16 => {
            return Some(list_tls_entry_forms(instruction, got));
        }
        R_PPC_TLS => return Some(list_initial_exec_uses(instruction)),
        R_PPC_TLSGD | R_PPC_TLSLD => return Some(list_tls_calls(site)),
        _ => return None,
    };
    Some(vec![form])
}

/// `pattern`, with `half` of a number that is relative to `base`.
fn match_half(site: &Site, pattern: u64, meaning: Meaning, half: Half, base: u64) -> Form {
    let (bits, bias) = (site.read_linked(4) & 0xffff, site.get_bias(base));
    let part = match half {
        Half::Whole => Part::from_whole(sign_extend(bits, 16), bias),
        Half::Low => Part::from_bits(bits, 0, 16, bias),
        Half::High => Part::from_bits(bits, 16, 16, bias),
        Half::HighAdjusted => Part::from_bits(bits, 16, 16, bias.wrapping_add(0x8000)),
    };
    site.match_instruction(4, pattern, 0xffff).with_field(site.create_field(meaning, part))
}

/// A branch whose distance is in bits `high` to 2.
fn match_branch(site: &Site, high: u32, addend: u64) -> Form {
    let distance = extract_signed(site.read_linked(4), &[(high, 2)]) << 2;
    let field = site.create_branch(site.get_address().wrapping_add(distance), addend);
    site.match_original((2 << high) - 4).with_field(field)
}

/// The first instruction of a TLS sequence, which refers to a GOT entry unless it is relaxed.
fn list_tls_entry_forms(site: &Site, got: Option<u64>) -> Vec<Form> {
    let (kind, original) = (site.get_type(), site.read_original(4));
    let (entry, offset) = match kind {
        R_PPC_GOT_TPREL16 => (Meaning::GotTpOffset, Meaning::TpOffset),
        R_PPC_GOT_TLSGD16 => (Meaning::GotTlsIndex, Meaning::TpOffset),
        _ => (Meaning::GotModuleIndex, Meaning::ModuleTpOffset),
    };
    let sequence = site.get_sequence(kind);
    let addis = ADDIS_THREAD_POINTER | original & RESULT_FIELD;
    let addis = match_half(site, addis, offset, Half::HighAdjusted, 0);
    let mut forms = vec![addis.with_modes(sequence, LOCAL_EXEC)];
    if let Some(got) = got {
        let load = LWZ | original & (RESULT_FIELD | BASE_FIELD);
        let load = match_half(site, load, Meaning::GotTpOffset, Half::Whole, got);
        forms.extend([
            match_half(site, original, entry, Half::Whole, got).with_modes(sequence, ORIGINAL),
            load.with_condition(kind == R_PPC_GOT_TLSGD16).with_modes(sequence, INITIAL_EXEC),
        ]);
    }
    forms
}

/// The instruction that is indexed by the thread pointer may get a displacement instead.
fn list_initial_exec_uses(site: &Site) -> Vec<Form> {
    let (original, sequence) = (site.read_original(4), site.get_sequence(R_PPC_GOT_TPREL16));
    let opcode = match original >> 1 & 0x3ff {
        266 => Some(ADDI),
        // From `lwzx` to `stfdx`, the extended opcode grows by 32 as the primary one grows by 1.
        extended @ (23 | 87 | 151 | 215 | 279 | 343 | 407 | 535 | 599 | 663 | 727) => {
            Some(LWZ + (extended >> 5 << 26))
        }
        _ => None,
    };
    // With a displacement, r0 as the base would mean the constant 0.
    let is_relaxable = original & 0xfc00_f801 == 0x7c00_1000 && original & BASE_FIELD != 0;
    let relaxed = opcode.filter(|_| is_relaxable).map(|opcode| {
        let pattern = opcode | original & (RESULT_FIELD | BASE_FIELD);
        match_half(site, pattern, Meaning::TpOffset, Half::Low, 0).with_modes(sequence, LOCAL_EXEC)
    });
    [site.match_original(0).with_modes(sequence, ORIGINAL)].into_iter().chain(relaxed).collect()
}

/// The marker on the call of `__tls_get_addr`, whose own relocation is the next one.
fn list_tls_calls(site: &Site) -> Vec<Form> {
    let (first, offset) = match site.get_type() {
        R_PPC_TLSGD => (R_PPC_GOT_TLSGD16, Meaning::TpOffset),
        _ => (R_PPC_GOT_TLSLD16, Meaning::ModuleTpOffset),
    };
    let sequence = site.get_sequence(first);
    let replace_call = |form: Form, modes| {
        let form = form.with_condition(site.get_next_relocation(0).is_some());
        form.with_next_relocation().with_modes(sequence, modes)
    };
    vec![
        replace_call(match_half(site, ADDI_R3_R3, offset, Half::Low, 0), LOCAL_EXEC),
        replace_call(site.match_instruction(4, ADD_R3_R3_R2, 0), INITIAL_EXEC),
        site.match_any(0).with_modes(sequence, ORIGINAL),
    ]
}
