//! The instruction set, address size and byte order of an ELF file.

use serde::{Deserialize, Serialize};

/// An instruction set. The order of the variants is part of the certificate format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Architecture {
    /// The `e_machine` of an architecture whose relocation types the audit cannot decode.
    Other(u16),
    X86_64,
    Aarch64,
    Arm,
    Riscv,
    PowerPc,
}

/// The processor that a file is for. The fields are part of the certificate format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Machine {
    pub architecture: Architecture,
    pub is_64_bit: bool,
    pub is_big_endian: bool,
}

impl Machine {
    pub fn get_pointer_size(self) -> usize {
        if self.is_64_bit { 8 } else { 4 }
    }

    /// The bits that an address has.
    pub fn get_address_mask(self) -> u64 {
        if self.is_64_bit { u64::MAX } else { u32::MAX.into() }
    }

    /// Removes bit 0, which marks Thumb code, from the `address` of a function.
    pub fn clear_thumb_bit(self, address: u64) -> u64 {
        address & !u64::from(self.architecture == Architecture::Arm)
    }

    /// Reads the integer of `size` bytes, at most 8, at `offset`. Out of bounds, it is 0.
    pub fn read_data(self, bytes: &[u8], offset: usize, size: usize) -> u64 {
        let bytes = bytes.get(offset..offset.saturating_add(size)).unwrap_or_default();
        let append = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
        match self.is_big_endian {
            true => bytes.iter().fold(0, append),
            false => bytes.iter().rev().fold(0, append),
        }
    }

    /// Like [`Self::read_data`] for an instruction, which on most architectures is little-endian
    /// whatever the byte order of data.
    pub fn read_instruction(self, bytes: &[u8], offset: usize, size: usize) -> u64 {
        let is_big_endian = self.is_big_endian
            && matches!(self.architecture, Architecture::Arm | Architecture::PowerPc);
        Self { is_big_endian, ..self }.read_data(bytes, offset, size)
    }
}

/// Sign-extends the low `width` bits of `value`.
pub fn sign_extend(value: u64, width: u32) -> u64 {
    ((value << (64 - width)) as i64 >> (64 - width)) as u64
}

/// Concatenates the inclusive bit ranges `(high, low)` of `instruction`, most significant first,
/// and sign-extends the result.
pub fn extract_signed(instruction: u64, ranges: &[(u32, u32)]) -> u64 {
    let (value, width) = ranges.iter().fold((0, 0), |(value, width), &(high, low)| {
        let count = high - low + 1;
        (value << count | instruction >> low & ((1 << count) - 1), width + count)
    });
    sign_extend(value, width)
}
