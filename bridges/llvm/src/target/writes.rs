//! What an instruction does to the bits above a register that it defines.
//!
//! `spec/tools/partial_writes/generate.py` makes the tables from decoders' tables and by running
//! code. A line is an opcode and its facts, such as `MUL32r integer:32:zeroes`.

use regcert_spec::{Op, Rest};
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

type Table = LazyLock<FxHashMap<&'static str, &'static str>>;

static X86_64: Table = LazyLock::new(|| index_table(include_str!("x86_64.txt")));
static AARCH64: Table = LazyLock::new(|| index_table(include_str!("aarch64.txt")));

fn index_table(text: &str) -> FxHashMap<&str, &str> {
    text.lines().filter_map(|line| line.split_once(' ')).collect()
}

/// A family of targets that have the same opcodes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Architecture {
    X86,
    AArch64,
    RiscV,
    Arm,
    PowerPc,
}

/// A write to part of a cell.
#[derive(Clone, Copy)]
pub(crate) struct Write<'a> {
    /// `None` for a call or inline assembly.
    pub opcode: Option<&'a str>,
    pub bank: &'a str,
    /// The bits written in each cell.
    pub width: u16,
    /// Whether it fills the register that it names.
    pub is_whole: bool,
}

/// What is known of the bits above a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UpperBits {
    /// Checked: they become zero.
    Zeroed,
    /// Checked: they keep their contents.
    Kept,
    /// Checked: they become zero or keep their contents, so they are zero if the tied input's were.
    Inherited,
    /// Known not to be zero every time. Only a source that asserts zeros relies on them.
    Unreliable,
    /// No part of the value, by the calling convention or by the size of its class.
    Unspecified,
    /// Nothing is known, so the source may rely on anything.
    Unchecked,
}

impl UpperBits {
    /// The model's closest statement. `upper_bits` checks what it leaves out.
    pub fn to_rest(self) -> Rest {
        match self {
            Self::Zeroed | Self::Inherited => Rest::Zeroes,
            Self::Kept => Rest::Keeps,
            Self::Unreliable | Self::Unspecified | Self::Unchecked => Rest::Trashes,
        }
    }
}

impl Architecture {
    /// From the first part of an LLVM triple, or from LLVM's name for its architecture.
    pub fn from_triple(triple: &str) -> Option<Self> {
        let name = triple.split('-').next()?;
        let prefixes = [
            ("x86_64", Self::X86),
            ("aarch64", Self::AArch64),
            ("arm64", Self::AArch64),
            ("riscv", Self::RiscV),
            ("arm", Self::Arm),
            ("thumb", Self::Arm),
            ("powerpc", Self::PowerPc),
        ];
        prefixes.into_iter().find(|row| name.starts_with(row.0)).map(|row| row.1)
    }

    fn find_fact(self, opcode: &str, write: Write) -> Option<&'static str> {
        let table = match self {
            Self::X86 => &X86_64,
            Self::AArch64 => &AARCH64,
            Self::RiscV | Self::Arm | Self::PowerPc => return None,
        };
        table.get(opcode)?.split(' ').find_map(|entry| {
            let (width, fact) =
                entry.strip_prefix(write.bank)?.strip_prefix(':')?.split_once(':')?;
            (width.parse() == Ok(write.width)).then_some(fact)
        })
    }

    pub fn classify_write(self, write: Write) -> UpperBits {
        // Such an output of inline assembly is the whole contract: the other bits are preserved.
        if write.opcode.is_none() && self.has_own_liveness(write.bank, write.width) {
            return UpperBits::Kept;
        }
        // LLVM widens a mask by a plain `COPY`, and counts on the zeros above its class.
        let Some(opcode) = write.opcode.filter(|_| write.is_whole || write.bank == "mask") else {
            return UpperBits::Unspecified;
        };
        // The one `COPY` into a 32-bit register that is an effect is from a mask.
        let opcode = if (self, opcode) == (Self::X86, "COPY") { "KMOVDrk" } else { opcode };
        match self.find_fact(opcode, write) {
            Some("zeroes") => UpperBits::Zeroed,
            Some("keeps") if self.has_own_liveness(write.bank, write.width) => UpperBits::Kept,
            // The processor keeps them, but later passes may delete the write that put them there.
            Some("keeps") => UpperBits::Unreliable,
            Some(_)
                if write.width == 32 && ["BSF", "BSR"].iter().any(|it| opcode.starts_with(it)) =>
            {
                UpperBits::Inherited
            }
            Some(_) => UpperBits::Unreliable,
            // Zfinx extends the sign of a result.
            None if self == Self::RiscV && write.bank == "integer" => UpperBits::Unreliable,
            // A negative immediate is extended in either way, as `resolve_opcode` says.
            None if opcode == "MOV32ImmSExti8" => UpperBits::Unreliable,
            None => UpperBits::Unchecked,
        }
    }

    /// The opcode whose facts hold for an instruction. `MOV32ImmSExti8` becomes `MOV32ri`, or a push and
    /// a pop of 64 bits, and the two agree unless the immediate is negative.
    pub fn resolve_opcode<'a>(self, opcode: &'a str, immediates: &str) -> &'a str {
        match (self, opcode) {
            (Self::X86, "MOV32ImmSExti8") if immediates.parse::<u8>().is_ok_and(|it| it < 128) => {
                "MOV32ri"
            }
            _ => opcode,
        }
    }

    /// Whether LLVM tracks the liveness of a register apart from that of the bits above it.
    pub fn has_own_liveness(self, bank: &str, width: u16) -> bool {
        self == Self::X86 && bank == "integer" && width < 32
    }

    /// The low bits of its inputs on which the result of `op` depends, if they are not all.
    pub fn find_read_width(self, op: &Op) -> Option<u16> {
        match (self, op.opcode.as_str()) {
            (Self::X86, "LEA64_32r") => Some(32),
            // The last immediate is the highest bit of the field.
            (Self::AArch64, "SBFMXri" | "UBFMXri") => {
                op.immediates.rsplit(' ').next()?.parse::<u16>().ok()?.checked_add(1)
            }
            _ => None,
        }
    }
}
