//! The relocations of Arm and Thumb. The first halfword of a Thumb instruction is the low one.

use super::{Form, Meaning, Part, Site};
use crate::audit::machine::{Machine, extract_signed, sign_extend};
use object::elf::*;

/// Each puts one byte of an address into execute-only Thumb-1 code, from the lowest up.
const THM_ALU_ABS: std::ops::RangeInclusive<RelocationType> =
    RelocationType(132)..=RelocationType(135);

/// What stands for a call of a weak function that is not defined.
const ARM_NOPS: [u64; 2] = [0x0320_f000, 0x01a0_0000];
const THUMB_NOPS: [u64; 2] = [0x8000_f3af, 0xbf00_e000];

/// Tells Thumb's `bl` from `blx`.
pub const THUMB_BL_BIT: u64 = 1 << 28;

/// How an immediate is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Word,
    ArmBranch,
    ArmMove,
    ThumbBranch24,
    ThumbBranch20,
    ThumbBranch11,
    ThumbBranch8,
    ThumbMove,
    ThumbByte,
}

impl Encoding {
    fn from_type(kind: RelocationType) -> Option<Self> {
        Some(match kind {
            R_ARM_ABS32 | R_ARM_REL32 | R_ARM_SBREL32 | R_ARM_TARGET1 | R_ARM_GOT_PREL => {
                Self::Word
            }
            R_ARM_GOTOFF | R_ARM_GOTPC | R_ARM_GOT32 => Self::Word,
            _ if (R_ARM_TLS_GD32..=R_ARM_TLS_LE32).contains(&kind) => Self::Word,
            R_ARM_CALL | R_ARM_PC24 | R_ARM_PLT32 | R_ARM_JUMP24 => Self::ArmBranch,
            _ if (R_ARM_MOVW_ABS_NC..=R_ARM_MOVT_PREL).contains(&kind) => Self::ArmMove,
            R_ARM_MOVW_BREL_NC | R_ARM_MOVT_BREL => Self::ArmMove,
            R_ARM_THM_PC22 | R_ARM_THM_JUMP24 => Self::ThumbBranch24,
            R_ARM_THM_JUMP19 => Self::ThumbBranch20,
            R_ARM_THM_PC11 => Self::ThumbBranch11,
            R_ARM_THM_PC9 => Self::ThumbBranch8,
            _ if (R_ARM_THM_MOVW_ABS_NC..=R_ARM_THM_MOVT_PREL).contains(&kind) => Self::ThumbMove,
            R_ARM_THM_MOVW_BREL_NC | R_ARM_THM_MOVT_BREL => Self::ThumbMove,
            _ if THM_ALU_ABS.contains(&kind) => Self::ThumbByte,
            _ => return None,
        })
    }

    /// The size of the instruction, and of the integers that it is stored as.
    fn get_sizes(self) -> (usize, usize) {
        match self {
            Self::Word | Self::ArmBranch | Self::ArmMove => (4, 4),
            Self::ThumbBranch24 | Self::ThumbBranch20 | Self::ThumbMove => (4, 2),
            Self::ThumbBranch11 | Self::ThumbBranch8 | Self::ThumbByte => (2, 2),
        }
    }

    pub fn get_mask(self) -> u64 {
        match self {
            Self::Word => 0xffff_ffff,
            Self::ArmBranch => 0x00ff_ffff,
            Self::ArmMove => 0x000f_0fff,
            Self::ThumbBranch24 => 0x2fff_07ff,
            Self::ThumbBranch20 => 0x2fff_043f,
            Self::ThumbMove => 0x70ff_040f,
            Self::ThumbBranch11 => 0x07ff,
            Self::ThumbBranch8 | Self::ThumbByte => 0x00ff,
        }
    }

    pub fn read_instruction(self, machine: Machine, bytes: &[u8], offset: usize) -> u64 {
        let (size, unit) = self.get_sizes();
        let read_unit = |index| machine.read_data(bytes, offset.saturating_add(index), unit);
        (0..size).step_by(unit).map(|index| read_unit(index) << (8 * index)).sum()
    }

    /// The immediate of `instruction`, sign-extended but for that of a `ThumbByte`.
    pub fn decode_immediate(self, instruction: u64) -> u64 {
        match self {
            Self::Word => sign_extend(instruction, 32),
            Self::ArmBranch => extract_signed(instruction, &[(23, 0)]) << 2,
            Self::ArmMove => extract_signed(instruction, &[(19, 16), (11, 0)]),
            Self::ThumbBranch24 => {
                // J1 and J2 are inverted unless the sign bit is set.
                let inverted_bits = if instruction & 0x400 == 0 { 0x2800_0000 } else { 0 };
                let ranges = [(10, 10), (29, 29), (27, 27), (9, 0), (26, 16)];
                extract_signed(instruction ^ inverted_bits, &ranges) << 1
            }
            Self::ThumbBranch20 => {
                extract_signed(instruction, &[(10, 10), (27, 27), (29, 29), (5, 0), (26, 16)]) << 1
            }
            Self::ThumbBranch11 => extract_signed(instruction, &[(10, 0)]) << 1,
            Self::ThumbBranch8 => extract_signed(instruction, &[(7, 0)]) << 1,
            Self::ThumbMove => extract_signed(instruction, &[(3, 0), (10, 10), (30, 28), (23, 16)]),
            Self::ThumbByte => instruction & 0xff,
        }
    }
}

/// Returns the addend that a relocation of type `kind` has at `offset` of `data`, and zeroes it
/// there. The addend of an unsupported type stays in `data`, and the result is 0.
pub fn take_implicit_addend(
    machine: Machine,
    kind: RelocationType,
    data: &mut [u8],
    offset: usize,
) -> i64 {
    let Some(encoding) = Encoding::from_type(kind) else { return 0 };
    let addend = encoding.decode_immediate(encoding.read_instruction(machine, data, offset));
    let (size, unit) = encoding.get_sizes();
    for (index, byte) in data.iter_mut().skip(offset).take(size).enumerate() {
        let significance = if machine.is_big_endian { index ^ (unit - 1) } else { index };
        *byte &= !(encoding.get_mask() >> (8 * significance)) as u8;
    }
    addend as i64
}

/// The bytes of a relocation, as the compiler and the linker wrote them.
struct Instruction<'a> {
    site: &'a Site<'a>,
    encoding: Encoding,
    original: u64,
    linked: u64,
    /// Of `linked`.
    immediate: u64,
}

pub(super) fn list_forms(site: &Site) -> Option<Vec<Form>> {
    let (kind, comparison) = (site.get_type(), site.comparison);
    if kind == R_ARM_V4BX {
        return Some(vec![site.match_original(0)]);
    }
    let encoding = Encoding::from_type(kind)?;
    let original = encoding.read_instruction(site.machine, &comparison.fragment.bytes, site.offset);
    let linked = encoding.read_instruction(site.machine, comparison.linked, site.offset);
    let immediate = encoding.decode_immediate(linked);
    let instruction = Instruction { site, encoding, original, linked, immediate };
    let (address, got) = (site.get_address(), comparison.bases.got);
    let match_word = |meaning, base| site.match_offset(4, meaning, base);
    let match_bits = |meaning, shift, width, base| {
        let part = Part::from_bits(immediate, shift, width, site.get_bias(base));
        instruction.match_pattern(original).with_field(site.create_field(meaning, part))
    };
    let form = match kind {
        R_ARM_ABS32 | R_ARM_TARGET1 => site.match_absolute(4),
        R_ARM_REL32 | R_ARM_GOTPC => match_word(Meaning::Address, address),
        R_ARM_SBREL32 => match_word(Meaning::SegmentOffset, 0),
        R_ARM_GOTOFF => match_word(Meaning::Address, got?),
        R_ARM_GOT32 => match_word(Meaning::GotEntry, got?),
        R_ARM_GOT_PREL => match_word(Meaning::GotEntry, address),
        R_ARM_TLS_GD32 => match_word(Meaning::GotTlsIndex, address),
        R_ARM_TLS_LDM32 => match_word(Meaning::GotModuleIndex, address),
        R_ARM_TLS_LDO32 => match_word(Meaning::DtpOffset, 0),
        R_ARM_TLS_IE32 => match_word(Meaning::GotTpOffset, address),
        R_ARM_TLS_LE32 => match_word(Meaning::TpOffset, 0),
        R_ARM_MOVW_ABS_NC | R_ARM_THM_MOVW_ABS_NC => match_bits(Meaning::Address, 0, 16, 0),
        R_ARM_MOVT_ABS | R_ARM_THM_MOVT_ABS => match_bits(Meaning::Address, 16, 16, 0),
        R_ARM_MOVW_PREL_NC | R_ARM_THM_MOVW_PREL_NC => match_bits(Meaning::Address, 0, 16, address),
        R_ARM_MOVT_PREL | R_ARM_THM_MOVT_PREL => match_bits(Meaning::Address, 16, 16, address),
        R_ARM_MOVW_BREL_NC | R_ARM_THM_MOVW_BREL_NC => match_bits(Meaning::SegmentOffset, 0, 16, 0),
        R_ARM_MOVT_BREL | R_ARM_THM_MOVT_BREL => match_bits(Meaning::SegmentOffset, 16, 16, 0),
        _ if encoding == Encoding::ThumbByte => {
            match_bits(Meaning::Address, 8 * (kind.0 - THM_ALU_ABS.start().0), 8, 0)
        }
        _ if encoding == Encoding::ArmBranch => return Some(instruction.list_arm_branches()),
        _ => return Some(instruction.list_thumb_branches()),
    };
    Some(vec![form])
}

impl Instruction<'_> {
    /// `pattern`, with any immediate.
    fn match_pattern(&self, pattern: u64) -> Form {
        let is_match = (self.linked ^ pattern) & !self.encoding.get_mask() == 0;
        self.site.match_any(self.encoding.get_sizes().0).with_condition(is_match)
    }

    /// A branch to `base` plus the immediate. Bit 0 of `base` selects the instruction set, which
    /// must be that of the symbol. The processor reads the PC `pc_offset` bytes ahead.
    fn match_branch(&self, pattern: u64, base: u64, pc_offset: u64) -> Form {
        let destination = base.wrapping_add(pc_offset).wrapping_add(self.immediate);
        let addend = self.site.get_addend().wrapping_add(pc_offset);
        let source = self.site.shift_by((self.encoding != Encoding::ArmBranch).into());
        self.match_pattern(pattern).with_field(source.create_branch(destination, addend))
    }

    fn match_removed_call(&self, nop: u64) -> Form {
        let field = self.site.create_field(Meaning::RemovedCall, Part::from_whole(0, 0));
        self.site.match_any(4).with_condition(self.linked == nop).with_field(field)
    }

    fn list_arm_branches(&self) -> Vec<Form> {
        let address = self.site.get_address();
        let is_blx = self.original >> 25 == 0x7d;
        let pattern = if is_blx { 0xeb00_0000 } else { self.original };
        let mut forms = vec![self.match_branch(pattern, address, 8)];
        // Only an unconditional `bl` may become `blx`, whose bit 24 is bit 1 of the distance.
        if pattern >> 24 == 0xeb {
            forms.push(self.match_branch(0xfa00_0000, address | 1, 8));
            forms.push(self.match_branch(0xfb00_0000, address | 3, 8));
        }
        forms.extend(ARM_NOPS.map(|nop| self.match_removed_call(pattern & 0xf000_0000 | nop)));
        forms
    }

    fn list_thumb_branches(&self) -> Vec<Form> {
        let address = self.site.get_address();
        let mut forms = if self.site.get_type() == R_ARM_THM_PC22 {
            let blx = self.match_branch(self.original & !THUMB_BL_BIT, address & !3, 4);
            let bl = self.match_branch(self.original | THUMB_BL_BIT, address | 1, 4);
            vec![bl, blx.with_condition(self.immediate & 2 == 0)]
        } else {
            vec![self.match_branch(self.original, address | 1, 4)]
        };
        if self.encoding == Encoding::ThumbBranch24 {
            forms.extend(THUMB_NOPS.map(|nop| self.match_removed_call(nop)));
        }
        forms
    }
}
