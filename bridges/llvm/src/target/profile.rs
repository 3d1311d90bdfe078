//! What LLVM's tables do not say of an architecture: what its moves and writes do to bits.
//!
//! Sets of registers go by the names of LLVM's classes. `A-B` is the members of `A` that `B` lacks.

use super::{Architecture, aarch64, arm, powerpc, riscv, x86};
use crate::wire::{Fault, RawTarget, Result};
use regcert_spec::Rest;

/// What LLVM makes of a `COPY` between two classes. One that zeroes only carries zeros along.
pub(super) struct CopyRow {
    pub to: String,
    pub from: String,
    pub width: u16,
    pub rest: Rest,
}

/// How a spill lays a register out in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    /// Bit for bit, low bits first.
    Plain,
    /// In a way that only the reload of this row of [`Profile::spills`] undoes.
    Converted(usize),
    /// Bit for bit, in a slot that grows with the vector length.
    Scalable {
        /// The bits that one register is sure to have.
        least: u16,
        /// The bits that the model gives it.
        nominal: u16,
    },
}

/// The opcodes that spill and reload a class.
pub(super) struct SpillRow {
    pub class: String,
    pub store: String,
    pub load: String,
    /// The immediates that follow the slot when the access is to its first byte.
    pub address: &'static str,
    pub width: u16,
    /// What a reload does to the rest of its cell.
    pub rest: Rest,
    /// The alignment in bytes below which the access traps or cannot be encoded.
    pub align: u16,
    pub format: Format,
    /// The bits of the slot that it accesses.
    pub slot_width: u16,
    /// If only some of `class` is reloaded with that `rest`, their class. The others trash.
    pub rest_class: Option<&'static str>,
}

pub(super) struct Profile {
    pub architecture: Architecture,
    /// Each bank's name, and a class that reaches all its cells.
    pub banks: &'static [(&'static str, &'static str)],
    /// Registers that the subtarget lacks. So it does any register that contains one.
    pub absent: Vec<&'static str>,
    /// Registers that read as zero.
    pub zero: &'static [&'static str],
    /// A class of cells whose size in LLVM will not do, and the size that they get.
    pub resized: (&'static str, u16),
    /// Registers that regcert's allocators do not give to a value that fills or contains one.
    pub avoided: &'static str,
    /// The bank whose values a `COPY` to or from another bank converts.
    pub converting_bank: Option<u8>,
    /// Whether a `COPY` of a scalar may move its whole vector register.
    pub widens_copies: bool,
    /// The bank in which a narrow value is valid only if a write of its own width put it there.
    pub boxed: Option<u8>,
    /// A `COPY` takes the first row that has both its registers.
    pub copies: Vec<CopyRow>,
    pub spills: Vec<SpillRow>,
}

impl Profile {
    pub fn of(target: &RawTarget) -> Result<Self> {
        match target.architecture.as_str() {
            "x86_64" => Ok(x86::profile(target)),
            "aarch64" => Ok(aarch64::profile(target)),
            "riscv32" | "riscv64" => Ok(riscv::profile(target)),
            "arm" | "thumb" => Ok(arm::profile(target)),
            "powerpc" => Ok(powerpc::profile()),
            other => Err(Fault::Outside(format!("the architecture `{other}` is not modelled"))),
        }
    }

    pub fn new(architecture: Architecture, banks: &'static [(&'static str, &'static str)]) -> Self {
        Self {
            architecture,
            banks,
            absent: Vec::new(),
            zero: &[],
            resized: ("", 0),
            avoided: "",
            converting_bank: None,
            widens_copies: false,
            boxed: None,
            copies: Vec::new(),
            spills: Vec::new(),
        }
    }

    /// Leaves out `classes` unless the subtarget `has` them.
    pub fn only_if(&mut self, has: bool, classes: &[&'static str]) {
        self.absent.extend(classes.iter().filter(|_| !has));
    }

    pub fn copy(&mut self, to: &str, from: &str, width: u16, rest: Rest) {
        self.copies.push(CopyRow { to: to.into(), from: from.into(), width, rest });
    }

    /// Adds a way to spill `class`, by a store and a load.
    pub fn spill(&mut self, class: &str, opcodes: [&str; 2], access: Access) {
        let Access { address, width, rest, align, format, slot_width, rest_class } = access;
        let [store, load] = opcodes.map(String::from);
        let class = class.into();
        self.spills.push(SpillRow {
            class,
            store,
            load,
            address,
            width,
            rest,
            align,
            format,
            slot_width,
            rest_class,
        });
    }

    /// Says that the spills of `classes` convert what they store.
    pub fn converts(&mut self, classes: &[&str]) {
        for (index, row) in self.spills.iter_mut().enumerate() {
            if classes.contains(&row.class.as_str()) {
                row.format = Format::Converted(index);
            }
        }
    }

    /// Adds a class that is copied and spilled at one width.
    pub fn class(&mut self, class: &str, opcodes: [&str; 2], access: Access) {
        self.copy(class, class, access.width, access.rest);
        self.spill(class, opcodes, access);
    }
}

/// The fields of a [`SpillRow`] that describe its access.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub address: &'static str,
    pub width: u16,
    pub rest: Rest,
    pub align: u16,
    pub format: Format,
    pub slot_width: u16,
    pub rest_class: Option<&'static str>,
}

impl Access {
    /// A plain access that needs no alignment.
    pub fn new(address: &'static str, width: u16, rest: Rest) -> Self {
        Self {
            address,
            width,
            rest,
            align: 1,
            format: Format::Plain,
            slot_width: width,
            rest_class: None,
        }
    }

    pub fn scalable(self, least: u16, nominal: u16) -> Self {
        Self { format: Format::Scalable { least, nominal }, ..self }
    }
}
