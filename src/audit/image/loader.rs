//! The values that the dynamic loader stores in a linked image: pointers, and the GOT entries of
//! thread-local variables.

use super::{Binding, Image, Section, SymbolType};
use crate::audit::machine::{Architecture, Machine};
use object::elf::*;

/// The address given to the first byte of the TLS segment, apart from all other addresses.
pub const TLS_BASE: u64 = 1 << 62;

/// An address, as far as it is known before the image is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Address(u64),
    /// The result of the resolver function at this address.
    Resolved(u64),
    /// A dynamic symbol, plus `addend`. `version` may be empty.
    Imported {
        name: &'a [u8],
        version: &'a [u8],
        addend: u64,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum DynamicType {
    Relative,
    Indirect,
    Symbolic,
    /// A GOT or PLT entry, whose content is not an implicit addend.
    Entry,
    Module,
    DtpOffset,
    TpOffset,
    Descriptor,
    Unknown,
}

#[derive(Clone, Copy)]
pub(super) struct DynamicRelocation {
    kind: DynamicType,
    /// An index into [`Image::symbols`].
    symbol: Option<usize>,
    /// `None` if the addend is stored at the relocated address.
    addend: Option<i64>,
}

impl DynamicRelocation {
    pub(super) fn new(
        machine: Machine,
        kind: RelocationType,
        symbol: Option<usize>,
        addend: Option<i64>,
    ) -> Self {
        use Architecture::{Aarch64, Arm, PowerPc, Riscv, X86_64};
        let kind = match (machine.architecture, kind) {
            (X86_64, R_X86_64_RELATIVE)
            | (Aarch64, R_AARCH64_RELATIVE)
            | (Arm, R_ARM_RELATIVE)
            | (Riscv, R_RISCV_RELATIVE)
            | (PowerPc, R_PPC_RELATIVE) => DynamicType::Relative,
            (X86_64, R_X86_64_IRELATIVE)
            | (Aarch64, R_AARCH64_IRELATIVE)
            | (Arm, R_ARM_IRELATIVE)
            | (Riscv, R_RISCV_IRELATIVE)
            | (PowerPc, R_PPC_IRELATIVE) => DynamicType::Indirect,
            (X86_64, R_X86_64_64)
            | (Aarch64, R_AARCH64_ABS64)
            | (Arm, R_ARM_ABS32)
            | (PowerPc, R_PPC_ADDR32) => DynamicType::Symbolic,
            (Riscv, R_RISCV_32 | R_RISCV_64) if (kind == R_RISCV_64) == machine.is_64_bit => {
                DynamicType::Symbolic
            }
            (X86_64, R_X86_64_GLOB_DAT | R_X86_64_JUMP_SLOT)
            | (Aarch64, R_AARCH64_GLOB_DAT | R_AARCH64_JUMP_SLOT)
            | (Arm, R_ARM_GLOB_DAT | R_ARM_JUMP_SLOT)
            | (Riscv, R_RISCV_JUMP_SLOT)
            | (PowerPc, R_PPC_GLOB_DAT | R_PPC_JMP_SLOT) => DynamicType::Entry,
            (X86_64, R_X86_64_DTPMOD64)
            | (Aarch64, R_AARCH64_TLS_DTPMOD)
            | (Arm, R_ARM_TLS_DTPMOD32)
            | (Riscv, R_RISCV_TLS_DTPMOD32 | R_RISCV_TLS_DTPMOD64)
            | (PowerPc, R_PPC_DTPMOD32) => DynamicType::Module,
            (X86_64, R_X86_64_DTPOFF64)
            | (Aarch64, R_AARCH64_TLS_DTPREL)
            | (Arm, R_ARM_TLS_DTPOFF32)
            | (Riscv, R_RISCV_TLS_DTPREL32 | R_RISCV_TLS_DTPREL64)
            | (PowerPc, R_PPC_DTPREL32) => DynamicType::DtpOffset,
            (X86_64, R_X86_64_TPOFF64)
            | (Aarch64, R_AARCH64_TLS_TPREL)
            | (Arm, R_ARM_TLS_TPOFF32)
            | (Riscv, R_RISCV_TLS_TPREL32 | R_RISCV_TLS_TPREL64)
            | (PowerPc, R_PPC_TPREL32) => DynamicType::TpOffset,
            (X86_64, R_X86_64_TLSDESC)
            | (Aarch64, R_AARCH64_TLSDESC)
            | (Riscv, R_RISCV_TLSDESC) => DynamicType::Descriptor,
            _ => DynamicType::Unknown,
        };
        Self { kind, symbol, addend }
    }

    pub(super) fn invalidate(&mut self) {
        self.kind = DynamicType::Unknown;
    }
}

/// The thread pointer of an executable whose TLS segment has `address`, `size` and `alignment`,
/// relative to [`TLS_BASE`].
pub(super) fn locate_thread_pointer(
    machine: Machine,
    address: u64,
    size: u64,
    alignment: u64,
) -> u64 {
    let mask = alignment.max(1) - 1;
    let offset = match machine.architecture {
        // The segment ends at the thread pointer.
        Architecture::X86_64 => size.wrapping_add(address.wrapping_add(size).wrapping_neg() & mask),
        // The segment follows a thread control block of two pointers.
        Architecture::Aarch64 | Architecture::Arm => {
            let block_size = 2 * machine.get_pointer_size() as u64;
            block_size.wrapping_add(address.wrapping_sub(block_size) & mask).wrapping_neg()
        }
        Architecture::PowerPc => 0x7000u64.wrapping_sub(address & mask),
        _ => (address & mask).wrapping_neg(),
    };
    TLS_BASE.wrapping_add(offset)
}

impl<'a> Image<'a> {
    /// The addresses among the `size` bytes at `address` at which a dynamic relocation starts.
    pub fn list_dynamic_relocations(&self, address: u64, size: usize) -> impl Iterator<Item = u64> {
        let range = address..address.saturating_add(size as u64);
        self.dynamic_relocations.range(range).map(|(address, _)| *address)
    }

    /// Whether `address` can be that of a GOT entry, rather than of other data with the same
    /// content. A linker script may put the GOT into a section of another name.
    pub fn is_got_entry(&self, address: u64) -> bool {
        let size = self.machine.get_pointer_size() as u64;
        let is_got = |section: &Section| matches!(&*section.name, ".got" | ".got.plt");
        let has_got = || self.sections.iter().any(|section| section.name == ".got");
        address.is_multiple_of(size)
            && !self.overlaps_variable(address, size)
            && (self.find_section(address))
                .is_some_and(|section| is_got(section) || section.is_writable && !has_got())
    }

    /// The pointer in the GOT or PLT slot at `slot`, through which the stub at `stub` jumps, or
    /// `None` if `slot` is other data, which the program may overwrite.
    pub fn load_slot(&self, stub: u64, slot: u64) -> Option<Value<'a>> {
        let size = self.machine.get_pointer_size() as u64;
        let is_plt_entry = self.find_section(stub)?.is_plt();
        // For an undefined weak symbol in a static PIE, GNU ld sets bit 0 of the slot's address.
        // That jump faults, as does a jump to 0.
        if self.machine.architecture == Architecture::X86_64 && is_plt_entry && slot % size == 1 {
            return self.load_slot(stub, slot - 1).filter(|value| *value == Value::Address(0));
        }
        let section = self.find_section(slot)?;
        let is_table = section.is_plt() || matches!(&*section.name, ".got" | ".got.plt");
        // A linker script may put the slots of the PLT into a section of another name.
        let is_slot = (is_table || is_plt_entry)
            && slot.is_multiple_of(size)
            && !self.overlaps_variable(slot, size);
        self.load_pointer(slot).filter(|_| is_slot)
    }

    /// The pointer in the literal of a thunk at `address`, unless it is a named variable.
    pub fn load_literal(&self, address: u64) -> Option<Value<'a>> {
        let size = self.machine.get_pointer_size() as u64;
        self.load_pointer(address).filter(|_| !self.overlaps_variable(address, size))
    }

    /// Adds `offset` to the thread-local address `base`, in the width of an address.
    pub fn add_tls_offset(&self, base: u64, offset: u64) -> u64 {
        let offset = base.wrapping_sub(TLS_BASE).wrapping_add(offset);
        TLS_BASE.wrapping_add(offset & self.machine.get_address_mask())
    }

    /// The thread-local address at `offset` from the thread pointer.
    pub fn convert_tp_offset(&self, offset: u64) -> Option<u64> {
        Some(self.add_tls_offset(self.thread_pointer?, offset))
    }

    /// The pointer that is at `address` once the image is loaded.
    pub fn load_pointer(&self, address: u64) -> Option<Value<'a>> {
        let Some(relocation) = self.dynamic_relocations.get(&address) else {
            return self.read_word(address).map(Value::Address);
        };
        match (relocation.kind, self.evaluate_relocation(address, 0)?) {
            (DynamicType::Relative, value @ Value::Address(_)) => Some(value),
            (DynamicType::Indirect, Value::Address(resolver)) => Some(Value::Resolved(resolver)),
            (DynamicType::Symbolic | DynamicType::Entry, value) => Some(value),
            _ => None,
        }
    }

    /// The variable whose offset from the thread pointer is in the GOT entry at `address`.
    pub fn load_tp_offset(&self, address: u64) -> Option<Value<'a>> {
        match self.get_dynamic_type(address) {
            None => self.convert_tp_offset(self.read_word(address)?).map(Value::Address),
            Some(DynamicType::TpOffset) => self.evaluate_relocation(address, TLS_BASE),
            _ => None,
        }
    }

    /// The variable of the TLS descriptor at `address`.
    pub fn load_descriptor(&self, address: u64) -> Option<Value<'a>> {
        let relocation = self.dynamic_relocations.get(&address)?;
        (relocation.kind == DynamicType::Descriptor && relocation.addend.is_some())
            .then(|| self.evaluate_relocation(address, TLS_BASE))?
    }

    /// What `__tls_get_addr` returns for the module and the offset at `address`.
    pub fn load_tls_index(&self, address: u64) -> Option<Value<'a>> {
        let module_symbol = match self.dynamic_relocations.get(&address) {
            // The executable is module 1.
            None if self.read_word(address)? == 1 => None,
            Some(relocation) if relocation.kind == DynamicType::Module => relocation.symbol,
            _ => return None,
        };
        let offset_address = address.wrapping_add(self.machine.get_pointer_size() as u64);
        let Some(relocation) = self.dynamic_relocations.get(&offset_address) else {
            let bias = match self.machine.architecture {
                Architecture::Riscv => 0x800,
                Architecture::PowerPc => 0x8000,
                _ => 0,
            };
            let variable = self.add_tls_offset(TLS_BASE + bias, self.read_word(offset_address)?);
            let is_own_module = match module_symbol {
                Some(index) => self.symbols.get(index)?.is_defined,
                None => true,
            };
            return is_own_module.then_some(Value::Address(variable));
        };
        (relocation.kind == DynamicType::DtpOffset && relocation.symbol == module_symbol)
            .then(|| self.evaluate_relocation(offset_address, TLS_BASE))?
    }

    fn get_dynamic_type(&self, address: u64) -> Option<DynamicType> {
        self.dynamic_relocations.get(&address).map(|relocation| relocation.kind)
    }

    fn read_word(&self, address: u64) -> Option<u64> {
        let size = self.machine.get_pointer_size();
        Some(self.machine.read_data(self.read_bytes(address, size)?, 0, size))
    }

    /// The symbol of the dynamic relocation at `address`, or else `base`, plus its addend.
    fn evaluate_relocation(&self, address: u64, base: u64) -> Option<Value<'a>> {
        let relocation = self.dynamic_relocations.get(&address)?;
        let addend = match relocation.addend {
            Some(addend) => addend as u64,
            None if relocation.kind == DynamicType::Entry => 0,
            None => self.read_word(address)?,
        } & self.machine.get_address_mask();
        let Some(index) = relocation.symbol else {
            return Some(Value::Address(base.wrapping_add(addend)));
        };
        match self.symbols.get(index)? {
            symbol if symbol.binding != Binding::Local => {
                Some(Value::Imported { name: symbol.name, version: symbol.version, addend })
            }
            symbol if symbol.kind == SymbolType::IndirectFunction => None,
            symbol => Some(Value::Address(symbol.address.wrapping_add(addend))),
        }
    }
}
