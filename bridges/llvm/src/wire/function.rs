//! What `plugin/export.cpp` writes.

use super::{Fault, Reader, Result};
use regcert_spec::{FrequencySource, Span};
use std::borrow::Cow;

/// A register operand.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RawRegister {
    /// A physical register, or the index of a virtual one.
    pub number: u32,
    /// A sub-register index, or 0.
    pub part: u16,
    /// The ordinal of its instruction.
    pub inst: u32,
    /// Its index among that instruction's operands.
    pub index: u16,
    pub is_virtual: bool,
    pub is_def: bool,
    pub undef: bool,
    /// `dead` on a def, `killed` on a use.
    pub ends: bool,
    pub renamable: bool,
    pub early: bool,
}

pub(crate) struct RawInst<'a> {
    /// All that allocation must leave alone, still encoded.
    pub head: &'a [u8],
    /// In [`RawFunction::numbers`]: the blocks or spill slots that it names.
    pub named: Span,
    /// In [`RawFunction::registers`]: those of the head, then the trailing implicit ones.
    pub registers: Span,
    /// LLVM may recompute it, or fold it into its user.
    pub floats: bool,
    pub cheap: bool,
    /// What it defines cannot be spilled.
    pub unspillable: bool,
    pub line: u32,
    /// The file of `line`, or empty if that is the function's.
    pub file: Cow<'a, str>,
    pub annotations: Annotations,
    /// In [`RawFunction::slot_accesses`].
    pub slot_accesses: Span,
}

/// What later passes read of an instruction beside its operands.
#[derive(Clone, Copy)]
pub(crate) struct Annotations {
    /// LLVM's instruction flags, such as `frame-setup` and `nsw`.
    pub flags: u32,
    /// A digest of the memory operands that name no spill slot, or 0 if there are none.
    pub memory_digest: u64,
}

impl Annotations {
    /// The flags `frame-setup` and `frame-destroy`, by which LLVM finds the prologue and the epilogue.
    pub fn get_frame_flags(self) -> u32 {
        self.flags & 0b11
    }
}

/// A memory operand that names a spill slot.
pub(crate) struct SlotAccess {
    /// The frame index.
    pub slot: u32,
    pub offset: i64,
    pub bytes: u32,
    pub align_log2: u8,
    pub is_store: bool,
    pub is_invariant: bool,
}

/// How the frame will be addressed.
pub(crate) struct FrameBase {
    pub stack_pointer: u32,
    /// The frame pointer if there is one, and otherwise the stack pointer.
    pub frame_register: u32,
    /// The stack pointer moves by amounts that are unknown at compile time, so no slot is
    /// addressed from it.
    pub has_dynamic_size: bool,
}

pub(crate) struct Successor {
    pub block: u32,
    pub probability: f64,
    pub splittable: bool,
}

pub(crate) struct RawBlock {
    pub number: u32,
    pub is_pad: bool,
    pub frequency: u64,
    pub successors: Vec<Successor>,
    /// In [`RawFunction::numbers`].
    pub live_ins: Span,
    /// In [`RawFunction::insts`].
    pub insts: Span,
}

/// A frame object. Its size is 0 unless it is a live spill slot.
#[derive(Clone, Copy)]
pub(crate) struct RawSlot {
    pub bytes: u32,
    pub align_log2: u8,
    /// Its size is a multiple of the vector length.
    pub scalable: bool,
}

/// A machine function, with its blocks in layout order.
pub(crate) struct RawFunction<'a> {
    pub name: Cow<'a, str>,
    pub file: Cow<'a, str>,
    pub tracks_liveness: bool,
    pub has_builtin_setjmp: bool,
    pub has_funclets: bool,
    /// Whether copy propagation and the other optional passes run after allocation.
    pub is_optimized: bool,
    /// Whether its IR reads a global register variable.
    pub has_register_variable: bool,
    /// Whether it is compiled at -O3, or comes from a MIR file, which does not say.
    pub may_be_aggressive: bool,
    pub frequency_source: FrequencySource,
    /// The registers that the unwinder preserves, if the function has a landing pad.
    pub pad_mask: &'a [u8],
    pub frame: FrameBase,
    /// After allocation, the registers that are reserved by then.
    pub reserved: &'a [u8],
    /// The subtarget with the frame's other objects, and then each entry of the constant pool.
    pub surroundings: Vec<&'a [u8]>,
    /// The class of each virtual register.
    pub classes: Vec<Option<u16>>,
    pub slots: Vec<RawSlot>,
    /// The blocks of each jump table.
    pub tables: Vec<Vec<u32>>,
    pub blocks: Vec<RawBlock>,
    pub insts: Vec<RawInst<'a>>,
    pub registers: Vec<RawRegister>,
    pub numbers: Vec<u32>,
    pub slot_accesses: Vec<SlotAccess>,
}

impl<'a> RawFunction<'a> {
    /// Reads the rest of a message.
    pub fn read(reader: &mut Reader<'a>) -> Result<Self> {
        let (name, file) = (reader.text()?, reader.text()?);
        let [
            tracks_liveness,
            has_builtin_setjmp,
            has_funclets,
            is_optimized,
            has_register_variable,
            may_be_aggressive,
        ] = reader.bits()?;
        let mut function = Self {
            name,
            file,
            tracks_liveness,
            has_builtin_setjmp,
            has_funclets,
            is_optimized,
            has_register_variable,
            may_be_aggressive,
            frequency_source: match (reader.wide()?, reader.wide()?) {
                (0, _) => FrequencySource::Estimated,
                (1, _) => FrequencySource::Compiler,
                (_, entry_count) => FrequencySource::Profile { entry_count },
            },
            pad_mask: reader.bytes()?,
            frame: FrameBase {
                stack_pointer: reader.number()?,
                frame_register: reader.number()?,
                has_dynamic_size: reader.bits::<1>()?[0],
            },
            reserved: reader.bytes()?,
            surroundings: reader.list(Reader::bytes)?,
            classes: reader.list(Reader::optional)?,
            slots: reader.list(|reader| {
                let (bytes, align_log2) = (reader.number()?, reader.number()?);
                Ok(RawSlot { bytes, align_log2, scalable: reader.bits::<1>()?[0] })
            })?,
            tables: reader.list(|reader| reader.list(Reader::number))?,
            blocks: Vec::new(),
            insts: Vec::new(),
            registers: Vec::new(),
            numbers: Vec::new(),
            slot_accesses: Vec::new(),
        };
        function.blocks = reader.list(|reader| function.read_block(reader))?;
        reader.is_empty().then_some(function).ok_or(Fault::Protocol("it goes on after its end"))
    }

    pub fn registers(&self, inst: usize) -> &[RawRegister] {
        &self.registers[self.insts[inst].registers.range()]
    }

    pub fn named(&self, inst: usize) -> &[u32] {
        &self.numbers[self.insts[inst].named.range()]
    }

    pub fn live_ins(&self, block: &RawBlock) -> &[u32] {
        &self.numbers[block.live_ins.range()]
    }

    fn read_block(&mut self, reader: &mut Reader<'a>) -> Result<RawBlock> {
        let (number, [is_pad], frequency) = (reader.number()?, reader.bits()?, reader.wide()?);
        let successors = reader.list(|reader| {
            Ok(Successor {
                block: reader.number()?,
                probability: (f64::from(reader.number::<u32>()?) / f64::from(1u32 << 31)).min(1.0),
                splittable: reader.bits::<1>()?[0],
            })
        })?;
        let live_ins = self.read_numbers(reader)?;
        let start = self.insts.len();
        for _ in 0..reader.count()? {
            self.read_inst(reader)?;
        }
        let insts = Span::new(start, self.insts.len());
        Ok(RawBlock { number, is_pad, frequency, successors, live_ins, insts })
    }

    fn read_inst(&mut self, reader: &mut Reader<'a>) -> Result<()> {
        let (head, named) = (reader.bytes()?, self.read_numbers(reader)?);
        let ([floats, cheap, unspillable], line) = (reader.bits()?, reader.number()?);
        let file = reader.text()?;
        let (flags, slot_accesses) = (reader.number()?, self.read_slot_accesses(reader)?);
        let annotations = Annotations { flags, memory_digest: reader.wide()? };
        let start = self.registers.len();
        for _ in 0..reader.count()? {
            let [is_virtual, is_def, undef, ends, renamable, early] = reader.bits()?;
            self.registers.push(RawRegister {
                number: reader.number()?,
                part: reader.number()?,
                inst: self.insts.len() as u32,
                index: reader.number()?,
                is_virtual,
                is_def,
                undef,
                ends,
                renamable,
                early,
            });
        }
        let registers = Span::new(start, self.registers.len());
        self.insts.push(RawInst {
            head,
            named,
            registers,
            floats,
            cheap,
            unspillable,
            line,
            file,
            annotations,
            slot_accesses,
        });
        Ok(())
    }

    fn read_slot_accesses(&mut self, reader: &mut Reader) -> Result<Span> {
        let start = self.slot_accesses.len();
        for _ in 0..reader.count()? {
            let (slot, offset) = (reader.number()?, reader.wide()?.cast_signed());
            let (bytes, align_log2) = (reader.number()?, reader.number()?);
            let [is_store, is_invariant] = reader.bits()?;
            let access = SlotAccess { slot, offset, bytes, align_log2, is_store, is_invariant };
            self.slot_accesses.push(access);
        }
        Ok(Span::new(start, self.slot_accesses.len()))
    }

    fn read_numbers(&mut self, reader: &mut Reader) -> Result<Span> {
        let start = self.numbers.len();
        for _ in 0..reader.count()? {
            self.numbers.push(reader.number()?);
        }
        Ok(Span::new(start, self.numbers.len()))
    }
}
