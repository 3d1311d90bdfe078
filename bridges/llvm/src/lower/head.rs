//! The head of an instruction: all of it that allocation must leave alone.

use crate::target::{Machine, Spill};
use crate::wire::{Fault, Reader, Result};
use regcert_spec::{ClassId, index_type};
use rustc_hash::FxHashMap;
use std::fmt::Write;

index_type!(
    /// A head of one function, the same before and after allocation.
    HeadId(u32) => Head
);

/// The word that stands for a spill slot among a head's immediates.
pub(super) const SLOT: &str = "slot";

/// A register operand, less the register.
#[derive(Clone, Copy)]
pub(super) struct Gap {
    pub class: Option<ClassId>,
    /// For a def: the gap of the use that it is tied to.
    pub tied: Option<u16>,
}

/// The opcodes that are not uninterpreted.
#[derive(Clone, Copy, Default)]
pub(super) enum Meaning {
    #[default]
    Opaque,
    /// A copy into the sub-register with this index, or 0, of its first operand.
    Copy(u16),
    Kill,
    ImplicitDef,
    /// A spill or reload at the start of a slot.
    Spill(Spill),
}

#[derive(Clone, Default)]
pub struct Head {
    pub(super) opcode: String,
    /// Its immediates and symbols, in order.
    pub(super) words: String,
    pub(super) gaps: Vec<Gap>,
    /// The registers that it preserves, if it has a mask.
    pub(super) mask: Option<Box<[u8]>>,
    pub(super) meaning: Meaning,
    /// How many spill slots it names.
    pub(super) slots: usize,
    pub(super) is_terminator: bool,
    pub(super) is_call: bool,
    /// Control never reaches the next instruction.
    pub(super) is_barrier: bool,
    pub(super) is_jump: bool,
    pub(super) is_indirect: bool,
    /// It returns twice, or may.
    pub(super) returns_twice: bool,
    /// It is a call whose callee is unknown, in a function with a returns-twice call.
    pub(super) is_unidentified: bool,
    pub(super) may_load: bool,
}

impl Head {
    pub(super) fn is_inline_asm(&self) -> bool {
        self.opcode.starts_with("INLINEASM")
    }

    /// Whether it is what remains of `__builtin_setjmp`: on Arm, one instruction that is no call.
    pub(super) fn is_builtin_setjmp(&self) -> bool {
        self.opcode.contains("eh_sjlj_setjmp")
    }

    /// Whether it is a move that LLVM keeps apart from copies, because it must zero the upper half.
    pub(super) fn is_extension(&self) -> bool {
        self.opcode == "MOV32rr" && self.gaps.len() == 2
    }

    /// Whether it is the memory form of that move.
    pub(super) fn is_extending_load(&self) -> bool {
        self.opcode == "MOV32rm"
    }

    /// Whether it names an object of the frame that is no spill slot.
    pub(super) fn names_frame_object(&self) -> bool {
        self.words.split(' ').any(|word| word.starts_with("stack.") || word.starts_with("fixed."))
    }

    pub(super) fn text(&self) -> String {
        format!("{} {}", self.opcode, self.words).trim_end().into()
    }

    /// Adds a word, with each character that would end it or hide in it written as `%` and a code.
    fn push_word(&mut self, word: &str) {
        if !self.words.is_empty() {
            self.words.push(' ');
        }
        for character in word.chars() {
            match character {
                '!'..='~' if character != '%' => self.words.push(character),
                _ => write!(self.words, "%{:x};", u32::from(character)).unwrap_or_default(),
            }
        }
        self.words.extend(word.is_empty().then_some('%'));
    }

    fn read(bytes: &[u8], machine: &Machine) -> Result<Self> {
        let reader = &mut Reader::new(bytes);
        let opcode = reader.text()?.into();
        let [
            is_terminator,
            is_call,
            is_barrier,
            is_jump,
            is_indirect,
            returns_twice,
            is_unidentified,
            is_bundled,
            may_load,
        ] = reader.bits()?;
        let mut head = Self {
            opcode,
            is_terminator,
            is_call,
            is_barrier,
            is_jump,
            is_indirect,
            is_unidentified,
            may_load,
            ..Self::default()
        };
        head.returns_twice = returns_twice || is_unidentified || head.is_builtin_setjmp();
        if is_bundled || head.opcode == "PHI" {
            return Err(Fault::Outside(format!("`{}` is bundled or a phi", head.opcode)));
        }
        // By operand: its gap, if it is a register.
        let mut gap_of = Vec::new();
        while !reader.is_empty() {
            let gap = head.gaps.len() as u16;
            head.read_operand(reader, machine)?;
            gap_of.push((head.gaps.len() as u16 != gap).then_some(gap));
        }
        for tied in head.gaps.iter_mut().filter_map(|gap| gap.tied.as_mut()) {
            let gap = gap_of.get(usize::from(*tied)).copied().flatten();
            *tied = gap.ok_or(Fault::Protocol("a def is tied to no register"))?;
        }
        // The jump back restores no register, although Arm's descriptions leave some out of the defs.
        if head.is_builtin_setjmp() {
            head.mask = Some(Box::default());
        }
        head.is_jump &= head.gaps.is_empty();
        head.meaning = head.meaning(machine);
        Ok(head)
    }

    /// The numbers are those of `OperandKind` in `plugin/wire.h`.
    fn read_operand(&mut self, reader: &mut Reader, machine: &Machine) -> Result<()> {
        match reader.wide()? {
            0 => self.push_word("noreg"),
            1 => {
                let (_role, tied, class) = (reader.wide()?, reader.optional()?, reader.optional()?);
                self.gaps.push(Gap { tied, class: class.and_then(|class| machine.class(class)) });
            }
            2 => {
                let gap = if self.words.is_empty() { "" } else { " " };
                write!(self.words, "{gap}{}", reader.wide()?.cast_signed()).unwrap_or_default();
            }
            3 => self.push_word(&reader.text()?),
            // Blocks are written as successor positions once the whole terminator is known.
            4 => {}
            5 => {
                self.slots += 1;
                self.push_word(SLOT);
            }
            6 if self.mask.is_none() => self.mask = Some(reader.bytes()?.into()),
            _ => return Err(Fault::Protocol("an operand is of no known kind")),
        }
        Ok(())
    }

    fn meaning(&self, machine: &Machine) -> Meaning {
        match (self.opcode.as_str(), self.gaps.len()) {
            ("COPY", 2) => Meaning::Copy(0),
            ("SUBREG_TO_REG", 2) => {
                let index = self.words.rsplit(' ').next().and_then(|word| word.parse().ok());
                index.map_or(Meaning::Opaque, Meaning::Copy)
            }
            ("KILL", _) => Meaning::Kill,
            ("IMPLICIT_DEF", 1) => Meaning::ImplicitDef,
            (opcode, 1..) if self.slots == 1 => {
                let address = self.words.replacen(SLOT, "", 1);
                let spill =
                    machine.spills.get(opcode).filter(|spill| address.trim() == spill.address);
                spill.map_or(Meaning::Opaque, |spill| Meaning::Spill(*spill))
            }
            _ => Meaning::Opaque,
        }
    }

    fn append(&mut self, part: &Self) {
        if !self.opcode.is_empty() {
            self.opcode.push('.');
        }
        self.opcode.push_str(&part.opcode);
        self.words = format!("{} {}", self.words, part.words).trim().into();
        let shift = self.gaps.len() as u16;
        let shifted = |gap: &Gap| Gap { tied: gap.tied.map(|to| to.wrapping_add(shift)), ..*gap };
        self.gaps.extend(part.gaps.iter().map(shifted));
        self.mask = self.mask.take().or_else(|| part.mask.clone());
        self.slots += part.slots;
        self.is_call |= part.is_call;
        self.is_indirect |= part.is_indirect;
    }
}

/// A block that a terminator names, as a position among its edges. `None` is no successor.
pub(super) type Destination = Option<u32>;

/// The distinct heads of a function.
#[derive(Default)]
pub(super) struct Heads {
    pub all: Vec<Head>,
    by_bytes: FxHashMap<Box<[u8]>, HeadId>,
    merged: FxHashMap<(Vec<HeadId>, Vec<Destination>), HeadId>,
    builtin_setjmp: Option<HeadId>,
}

impl Heads {
    pub fn intern(&mut self, bytes: &[u8], machine: &Machine) -> Result<HeadId> {
        if let Some(&id) = self.by_bytes.get(bytes) {
            return Ok(id);
        }
        self.all.push(Head::read(bytes, machine)?);
        let id = HeadId::new(self.all.len() - 1);
        self.by_bytes.insert(bytes.into(), id);
        Ok(id)
    }

    /// The head of an op that LLVM does not have: it marks where `__builtin_setjmp` returns again,
    /// with no register preserved.
    pub fn intern_builtin_setjmp(&mut self) -> HeadId {
        *self.builtin_setjmp.get_or_insert_with(|| {
            let (opcode, mask) = ("eh_sjlj_setjmp".into(), Some(Box::default()));
            self.all.push(Head { opcode, mask, returns_twice: true, ..Head::default() });
            HeadId::new(self.all.len() - 1)
        })
    }

    /// The head of a run of terminators, less any plain jump, that may go to `destinations`.
    pub fn merge(&mut self, parts: Vec<HeadId>, destinations: Vec<Destination>) -> HeadId {
        let all = &mut self.all;
        *self.merged.entry((parts, destinations)).or_insert_with_key(|(parts, destinations)| {
            let mut head = Head { is_terminator: true, ..Head::default() };
            parts.iter().for_each(|&part| head.append(&all[part]));
            if parts.is_empty() {
                head.opcode = "jump".into();
            }
            for destination in destinations {
                head.push_word(
                    &destination.map_or("nowhere".into(), |edge| format!("edge.{edge}")),
                );
            }
            all.push(head);
            HeadId::new(all.len() - 1)
        })
    }
}
