//! The relocations of x86-64.

use super::{Form, Meaning, Modes, Part, Site};
use crate::audit::machine::sign_extend;
use object::elf::*;

/// `mov rax, fs:0`
const LOAD_THREAD_POINTER: &[u8] = b"\x64\x48\x8b\x04\x25\0\0\0\0";
const REX_W: u8 = 0x08;

/// The modes of a TLS descriptor's sequence.
const DESCRIPTOR: Modes = 1;
const RELAXED: Modes = 2;

pub(super) fn list_forms(site: &Site) -> Option<Vec<Form>> {
    let (kind, address, got) = (site.get_type(), site.get_address(), site.comparison.bases.got);
    let match_relative = |meaning| site.match_offset(4, meaning, address);
    let prepend = |form: Form, relaxed: Vec<Form>| [form].into_iter().chain(relaxed).collect();
    let form = match kind {
        R_X86_64_64 => site.match_absolute(8),
        R_X86_64_32 => site.match_absolute(4),
        R_X86_64_32S => site.match_offset(4, Meaning::Address, 0),
        R_X86_64_PC32 | R_X86_64_GOTPC32 => match_relative(Meaning::Address),
        R_X86_64_PC64 | R_X86_64_GOTPC64 => site.match_offset(8, Meaning::Address, address),
        R_X86_64_PLT32 => match_branch(site, site.get_addend().wrapping_add(4)),
        R_X86_64_GOTOFF64 | R_X86_64_PLTOFF64 => site.match_offset(8, Meaning::Address, got?),
        R_X86_64_GOT32 => site.match_offset(4, Meaning::GotEntry, got?),
        R_X86_64_GOT64 => site.match_offset(8, Meaning::GotEntry, got?),
        R_X86_64_GOTPCREL64 => site.match_offset(8, Meaning::GotEntry, address),
        R_X86_64_TPOFF32 => site.match_offset(4, Meaning::TpOffset, 0),
        R_X86_64_TPOFF64 => site.match_offset(8, Meaning::TpOffset, 0),
        R_X86_64_DTPOFF32 => site.match_offset(4, Meaning::DtpOffset, 0),
        R_X86_64_DTPOFF64 => site.match_offset(8, Meaning::DtpOffset, 0),
        R_X86_64_CODE_6_GOTTPOFF => match_relative(Meaning::GotTpOffset),
        R_X86_64_GOTPCREL
        | R_X86_64_GOTPCRELX
        | R_X86_64_REX_GOTPCRELX
        | R_X86_64_CODE_4_GOTPCRELX => {
            return Some(prepend(match_relative(Meaning::GotEntry), relax_got_load(site)));
        }
        R_X86_64_GOTTPOFF | R_X86_64_CODE_4_GOTTPOFF => {
            return Some(prepend(match_relative(Meaning::GotTpOffset), relax_initial_exec(site)));
        }
        R_X86_64_TLSGD => {
            return Some(prepend(
                match_relative(Meaning::GotTlsIndex),
                relax_general_dynamic(site),
            ));
        }
        R_X86_64_TLSLD => {
            let original = match_relative(Meaning::GotModuleIndex);
            return Some(prepend(original, relax_local_dynamic(site)));
        }
        R_X86_64_GOTPC32_TLSDESC | R_X86_64_CODE_4_GOTPC32_TLSDESC | R_X86_64_TLSDESC_CALL => {
            return Some(list_descriptor_forms(site));
        }
        _ => return None,
    };
    Some(vec![form])
}

/// The form of exactly `bytes`.
fn match_bytes(site: &Site, bytes: &[u8]) -> Form {
    let linked = site.comparison.linked.get(site.get_linked_offset()..);
    site.match_any(bytes.len()).with_condition(linked.is_some_and(|it| it.starts_with(bytes)))
}

fn has_original(site: &Site, bytes: &[u8]) -> bool {
    site.comparison.fragment.bytes.get(site.offset..).is_some_and(|it| it.starts_with(bytes))
}

/// The form of `opcode`, followed by what `match_operand` matches.
fn match_opcode(site: &Site, opcode: &[u8], match_operand: impl Fn(&Site) -> Form) -> Form {
    match_bytes(site, opcode).followed_by(match_operand(&site.shift_by(opcode.len() as isize)))
}

fn read_displacement(site: &Site) -> u64 {
    sign_extend(site.read_linked(4), 32)
}

/// The address that a displacement at the end of an instruction refers to.
fn read_destination(site: &Site) -> u64 {
    site.get_address().wrapping_add(4).wrapping_add(read_displacement(site))
}

fn match_value(site: &Site, meaning: Meaning, value: u64) -> Form {
    site.match_any(4).with_field(site.create_field(meaning, Part::from_whole(value, 0)))
}

fn match_branch(site: &Site, addend: u64) -> Form {
    site.match_any(4).with_field(site.create_branch(read_destination(site), addend))
}

/// An instruction with a register, and a RIP-relative operand that is its last 4 bytes.
struct Instruction<'a> {
    /// At its first byte.
    site: Site<'a>,
    /// None, REX, or the two bytes of REX2.
    prefix: Vec<u8>,
    opcode: u8,
    /// The low 3 bits of its number. The others are in the prefix.
    register: u8,
}

impl<'a> Instruction<'a> {
    fn decode(site: &Site<'a>) -> Option<Self> {
        let prefix_size = match site.get_type() {
            R_X86_64_GOTPCREL | R_X86_64_GOTPCRELX => 0,
            R_X86_64_REX_GOTPCRELX | R_X86_64_GOTTPOFF | R_X86_64_GOTPC32_TLSDESC => 1,
            _ => 2,
        };
        let start = site.offset.checked_sub(prefix_size + 2)?;
        let [prefix @ .., opcode, modrm] = &site.comparison.fragment.bytes[start..site.offset]
        else {
            return None;
        };
        let is_valid = matches!(prefix, [] | [0x40..=0x4f] | [0xd5, 0..0x80])
            && modrm & 0xc7 == 0x05
            && site.relocation.addend == -4;
        let (site, prefix) = (Site { offset: start, ..*site }, prefix.to_vec());
        is_valid.then_some(Self { site, prefix, opcode: *opcode, register: modrm >> 3 & 7 })
    }

    fn is_64_bit(&self) -> bool {
        self.prefix.last().is_some_and(|rex| rex & REX_W != 0)
    }

    /// The same operands with another `opcode`.
    fn match_relative(&self, opcode: u8, meaning: Meaning) -> Form {
        let bytes = [&self.prefix[..], &[opcode, self.register << 3 | 5]].concat();
        match_opcode(&self.site, &bytes, |site| match_value(site, meaning, read_destination(site)))
    }

    /// The prefix with the register's high bits moved from the `reg` field to the `r/m` field, or
    /// with `is_copy` in both.
    fn convert_prefix(&self, is_copy: bool) -> Vec<u8> {
        let mut prefix = self.prefix.clone();
        let reg_bits = if prefix.len() == 2 { 0x44 } else { 0x04 };
        if let Some(rex) = prefix.last_mut() {
            let cleared_bits = reg_bits >> 2 | if is_copy { 0 } else { reg_bits };
            *rex = *rex & !cleared_bits | (*rex & reg_bits) >> 2;
        }
        prefix
    }

    /// The register with an immediate. `operation` is the `reg` field, which extends `opcode`.
    fn match_immediate(&self, opcode: u8, operation: u8, meaning: Meaning, is_wide: bool) -> Form {
        let mut bytes = self.convert_prefix(false);
        if let Some(rex) = bytes.last_mut().filter(|_| !is_wide) {
            *rex &= !REX_W;
        }
        bytes.extend([opcode, 0xc0 | operation << 3 | self.register]);
        match_opcode(&self.site, &bytes, |site| {
            let value = if is_wide { read_displacement(site) } else { site.read_linked(4) };
            match_value(site, meaning, value)
        })
    }
}

fn relax_got_load(site: &Site) -> Vec<Form> {
    let Some(instruction) = Instruction::decode(site) else { return Vec::new() };
    let match_immediate = |opcode, operation, is_wide| {
        instruction.match_immediate(opcode, operation, Meaning::Address, is_wide)
    };
    let (opcode, is_wide) = (instruction.opcode, instruction.is_64_bit());
    let match_lea = || instruction.match_relative(0x8d, Meaning::Address);
    match (site.get_type(), opcode) {
        // This type does not tell whether there is a REX prefix, so the register cannot move.
        (R_X86_64_GOTPCREL, 0x8b) => vec![match_lea()],
        (R_X86_64_GOTPCREL, _) => Vec::new(),
        // `mov`, which may become a zero-extending one
        (_, 0x8b) => {
            vec![match_lea(), match_immediate(0xc7, 0, is_wide), match_immediate(0xc7, 0, false)]
        }
        // `test`
        (_, 0x85) => vec![match_immediate(0xf7, 0, is_wide)],
        // `add`, `or`, `adc`, `sbb`, `and`, `sub`, `xor` and `cmp`
        _ if opcode & 0xc7 == 0x03 => vec![match_immediate(0x81, opcode >> 3, is_wide)],
        // An indirect `call` or `jmp` becomes a direct one, and a byte of padding.
        (R_X86_64_GOTPCRELX, 0xff) if matches!(instruction.register, 2 | 4) => {
            let opcode = if instruction.register == 2 { 0xe8 } else { 0xe9 };
            let start = &instruction.site;
            let match_direct = |bytes: &[u8]| match_opcode(start, bytes, |it| match_branch(it, 0));
            let mut forms = Vec::from([0x67, 0x90, 0x40].map(|it| match_direct(&[it, opcode])));
            let nop = match_bytes(&start.shift_by(5), b"\x90");
            forms.push(match_direct(&[opcode]).followed_by(nop));
            forms
        }
        _ => Vec::new(),
    }
}

fn relax_initial_exec(site: &Site) -> Vec<Form> {
    let Some(instruction) = Instruction::decode(site).filter(Instruction::is_64_bit) else {
        return Vec::new();
    };
    match instruction.opcode {
        // `mov`
        0x8b => vec![instruction.match_immediate(0xc7, 0, Meaning::TpOffset, true)],
        // `add`, which may become `lea` unless the register needs a SIB byte
        0x03 => {
            let mut lea = instruction.convert_prefix(true);
            lea.extend([0x8d, 0x80 | instruction.register << 3 | instruction.register]);
            let lea = match_opcode(&instruction.site, &lea, match_tp_offset);
            let add = instruction.match_immediate(0x81, 0, Meaning::TpOffset, true);
            vec![add, lea.with_condition(instruction.register != 4)]
        }
        _ => Vec::new(),
    }
}

fn match_tp_offset(site: &Site) -> Form {
    match_value(site, Meaning::TpOffset, read_displacement(site))
}

/// Replaces `lea rdi` and the call of `__tls_get_addr`, both padded with prefixes.
fn relax_general_dynamic(site: &Site) -> Vec<Form> {
    let (start, call) = (site.shift_by(-4), site.shift_by(4));
    let is_sequence = has_original(&start, b"\x66\x48\x8d\x3d")
        && (has_original(&call, b"\x66\x66\x48\xe8") || has_original(&call, b"\x66\x48\xff\x15"))
        && site.get_next_relocation(8).is_some()
        && site.relocation.addend == -4;
    let match_entry = |site: &Site| match_value(site, Meaning::GotTpOffset, read_destination(site));
    let append = |opcode: &[u8]| [LOAD_THREAD_POINTER, opcode].concat();
    let forms = [
        // `lea rax, [rax + offset]`, `add rax, offset` and `add rax, [rip + entry]`
        match_opcode(&start, &append(b"\x48\x8d\x80"), match_tp_offset),
        match_opcode(&start, &append(b"\x48\x81\xc0"), match_tp_offset),
        match_opcode(&start, &append(b"\x48\x03\x05"), match_entry),
    ];
    forms.map(|form| form.with_condition(is_sequence).with_next_relocation()).into()
}

/// Replaces `lea rdi` and the direct or indirect call of `__tls_get_addr`.
fn relax_local_dynamic(site: &Site) -> Vec<Form> {
    let (start, call) = (site.shift_by(-3), site.shift_by(4));
    let is_indirect = has_original(&call, b"\xff\x15");
    let extra_size = usize::from(is_indirect);
    let is_sequence = has_original(&start, b"\x48\x8d\x3d")
        && (is_indirect || has_original(&call, b"\xe8"))
        && site.get_next_relocation(5 + extra_size as u32).is_some();
    let padded = [&[0x66; 4][..3 + extra_size], LOAD_THREAD_POINTER].concat();
    let base = site.create_field(Meaning::ModuleTpOffset, Part::from_whole(0, 0));
    // mold writes `xor eax, eax; mov rax, fs:[rax]; sub rax, size`.
    let match_subtraction = |prefix: &[u8]| {
        let opcode = [prefix, b"\x31\xc0\x64\x48\x8b\x00\x48\x2d"].concat();
        match_opcode(&start, &opcode, |site| {
            match_value(site, Meaning::ModuleTpOffset, read_displacement(site).wrapping_neg())
        })
    };
    let nop = match_bytes(&start.shift_by(12), &b"\x90"[..extra_size]);
    let forms = [
        match_bytes(&start, &padded).with_field(base),
        match_subtraction(b"").followed_by(nop),
        match_subtraction(&b"\x48"[..extra_size]),
    ];
    forms.map(|form| form.with_condition(is_sequence).with_next_relocation()).into()
}

/// The `lea` of the descriptor becomes a `mov` of the offset exactly if the call becomes a `nop`.
fn list_descriptor_forms(site: &Site) -> Vec<Form> {
    let sequence = site.get_sequence(R_X86_64_GOTPC32_TLSDESC);
    let (original, relaxed) = if site.get_type() == R_X86_64_TLSDESC_CALL {
        (site.match_instruction(2, site.read_original(2), 0), vec![match_bytes(site, b"\x66\x90")])
    } else {
        let lea = Instruction::decode(site).filter(|it| it.opcode == 0x8d && it.is_64_bit());
        let relaxed = lea.map_or_else(Vec::new, |lea| {
            let immediate = lea.match_immediate(0xc7, 0, Meaning::TpOffset, true);
            vec![immediate, lea.match_relative(0x8b, Meaning::GotTpOffset)]
        });
        (site.match_offset(4, Meaning::GotDescriptor, site.get_address()), relaxed)
    };
    let relaxed = relaxed.into_iter().map(|form| form.with_modes(sequence, RELAXED));
    [original.with_modes(sequence, DESCRIPTOR)].into_iter().chain(relaxed).collect()
}
