//! Decodes what a linker made of each relocation.
//!
//! A linker fills in a field, and may replace a sequence of instructions with a cheaper one. Each
//! such result is a [`Form`]: a pattern that fixes every bit outside the fields, and the [`Field`]s
//! that must then be checked against the relocation's symbol. A relocation type without forms
//! matches nothing.

mod aarch64;
pub mod arm;
mod field;
mod matcher;
mod powerpc;
mod resolved;
pub mod riscv;
mod x86_64;

pub use aarch64::{decode_adr, decode_adrp};
pub use field::{Field, Meaning, Part, solve_parts};
pub use matcher::{Layout, match_fragment};
pub use resolved::find_resolved_references;

use super::fingerprint::{Fragment, Module, Relocation};
use super::machine::{Architecture, Machine, sign_extend};
use object::elf::RelocationType;

/// A certified fragment, and the bytes of a linked image that it is compared with.
pub struct Comparison<'a> {
    pub module: &'a Module,
    /// The index of the section of `fragment`.
    pub section: usize,
    pub fragment: &'a Fragment,
    pub linked: &'a [u8],
    /// The address of `linked`.
    pub address: u64,
    pub bases: Bases,
}

/// The addresses that fields may be relative to, if the image defines them.
#[derive(Clone, Copy)]
pub struct Bases {
    /// `_GLOBAL_OFFSET_TABLE_`
    pub got: Option<u64>,
    /// RISC-V's `__global_pointer$`
    pub global_pointer: Option<u64>,
}

/// One relocation of a [`Comparison`].
#[derive(Clone, Copy)]
struct Site<'a> {
    comparison: &'a Comparison<'a>,
    machine: Machine,
    /// Of the relocation, in the fragment.
    index: usize,
    relocation: Relocation,
    /// Of the relocated bytes, in the fragment.
    offset: usize,
    /// How many bytes the linker has deleted before `offset`.
    deleted_count: usize,
}

/// Identifies the instructions that a linker must relax together, which need not be adjacent: the
/// type of the first relocation, and two numbers that tell sequences of that type apart.
type Sequence = (u32, usize, i64);

/// A set of the alternative relaxations of a [`Sequence`], with one bit for each.
type Modes = u8;

/// One possible result of linking some bytes of a fragment.
struct Form {
    /// Whether the linked bytes fit the pattern.
    is_match: bool,
    /// The range of the fragment that it replaces.
    start: usize,
    end: usize,
    /// In the linked image.
    size: usize,
    /// How many consecutive relocations it accounts for.
    relocation_count: usize,
    /// All forms of one sequence must have a mode in common.
    sequence: Option<(Sequence, Modes)>,
    fields: Vec<Field>,
}

impl Form {
    fn with_field(mut self, field: Field) -> Self {
        self.fields.push(field);
        self
    }

    fn with_modes(self, sequence: Sequence, modes: Modes) -> Self {
        Self { sequence: Some((sequence, modes)), ..self }
    }

    fn with_condition(self, condition: bool) -> Self {
        Self { is_match: self.is_match && condition, ..self }
    }

    /// Makes it account for the next relocation as well.
    fn with_next_relocation(self) -> Self {
        Self { relocation_count: 2, ..self }
    }

    /// Makes it replace `size` bytes of the fragment.
    fn with_original_size(self, size: usize) -> Self {
        Self { end: self.start.saturating_add(size), ..self }
    }

    /// Joins it with the form of the bytes that follow.
    fn followed_by(mut self, next: Self) -> Self {
        self.fields.extend(next.fields);
        let (is_match, size) = (self.is_match && next.is_match, self.size + next.size);
        Self { is_match, size, end: next.end, ..self }
    }
}

impl Site<'_> {
    /// The forms in order of preference, or `None` if the relocation is not supported.
    fn list_forms(&self) -> Option<Vec<Form>> {
        match self.machine.architecture {
            Architecture::X86_64 => x86_64::list_forms(self),
            Architecture::Aarch64 => aarch64::list_forms(self),
            Architecture::Arm => arm::list_forms(self),
            Architecture::Riscv => riscv::list_forms(self),
            Architecture::PowerPc => powerpc::list_forms(self),
            Architecture::Other(_) => None,
        }
    }

    fn get_type(&self) -> RelocationType {
        RelocationType(self.relocation.kind)
    }

    fn get_addend(&self) -> u64 {
        self.relocation.addend as u64
    }

    /// The linked address of `offset`.
    fn get_address(&self) -> u64 {
        self.comparison.address.wrapping_add(self.get_linked_offset() as u64)
    }

    /// The addend minus `base`: what a field that is relative to `base` adds to its symbol.
    fn get_bias(&self, base: u64) -> u64 {
        self.get_addend().wrapping_sub(base)
    }

    fn get_linked_offset(&self) -> usize {
        self.offset.wrapping_sub(self.deleted_count)
    }

    /// The next relocation, if it is `distance` bytes after this one.
    fn get_next_relocation(&self, distance: u32) -> Option<&Relocation> {
        let next = self.comparison.fragment.relocations.get(self.index + 1)?;
        (next.offset - self.relocation.offset == distance).then_some(next)
    }

    /// The sequence of type `first` for the symbol of this relocation.
    fn get_sequence(&self, first: RelocationType) -> Sequence {
        (first.0, self.relocation.symbol, 0)
    }

    /// The same relocation, for the bytes at `distance` from `offset`.
    fn shift_by(&self, distance: isize) -> Self {
        Self { offset: self.offset.wrapping_add_signed(distance), ..*self }
    }

    /// The instruction of `size` bytes that the compiler wrote.
    fn read_original(&self, size: usize) -> u64 {
        self.machine.read_instruction(&self.comparison.fragment.bytes, self.offset, size)
    }

    /// The instruction of `size` bytes that the linker wrote.
    fn read_linked(&self, size: usize) -> u64 {
        self.machine.read_instruction(self.comparison.linked, self.get_linked_offset(), size)
    }

    /// The data of `size` bytes that the linker wrote.
    fn read_linked_data(&self, size: usize) -> u64 {
        self.machine.read_data(self.comparison.linked, self.get_linked_offset(), size)
    }

    /// The form of any `size` bytes.
    fn match_any(&self, size: usize) -> Form {
        let (start, end) = (self.offset, self.offset.saturating_add(size));
        let (sequence, fields) = (None, Vec::new());
        Form { is_match: true, start, end, size, relocation_count: 1, sequence, fields }
    }

    /// The form of an instruction of `size` bytes that equals `pattern` outside `field_mask`.
    fn match_instruction(&self, size: usize, pattern: u64, field_mask: u64) -> Form {
        self.match_any(size).with_condition((self.read_linked(size) ^ pattern) & !field_mask == 0)
    }

    /// The form of the original instruction of 4 bytes, with any value in `field_mask`.
    fn match_original(&self, field_mask: u64) -> Form {
        self.match_instruction(4, self.read_original(4), field_mask)
    }

    fn create_field(&self, meaning: Meaning, part: Part) -> Field {
        let Relocation { offset, symbol, .. } = self.relocation;
        Field { offset: offset as usize, symbol, meaning, part, subtrahend: None }
    }

    /// The field of a branch to `destination`, which is `addend` bytes from the symbol.
    fn create_branch(&self, destination: u64, addend: u64) -> Field {
        let meaning = Meaning::Branch { addend, source: self.get_address() };
        self.create_field(meaning, Part::from_whole(destination, 0))
    }

    /// The form of `size` bytes of signed data: `meaning` plus the addend, minus `base`.
    fn match_offset(&self, size: usize, meaning: Meaning, base: u64) -> Form {
        let value = sign_extend(self.read_linked_data(size), 8 * size as u32);
        let part = Part::from_whole(value, self.get_bias(base));
        self.match_any(size).with_field(self.create_field(meaning, part))
    }

    /// The form of an absolute address in `size` bytes of data. One of pointer size may have a
    /// dynamic relocation.
    fn match_absolute(&self, size: usize) -> Form {
        let (meaning, value, bias) = match size == self.machine.get_pointer_size() {
            true => (Meaning::Pointer { addend: self.get_addend() }, self.get_address(), 0),
            false => (Meaning::Address, self.read_linked_data(size), self.get_addend()),
        };
        self.match_any(size).with_field(self.create_field(meaning, Part::from_whole(value, bias)))
    }
}
