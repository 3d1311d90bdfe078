//! A target is data: storage cells, the registers that name their bits, classes and legal moves.

use crate::{Malformed, index_type, wellformed};
use serde::{Deserialize, Serialize};
use std::ops::{Deref, Range};
use std::sync::Arc;

index_type!(
    /// A storage cell of a target.
    #[derive(Serialize, Deserialize)]
    CellId(u16) => Cell
);
index_type!(
    /// A register of a target.
    #[derive(Serialize, Deserialize)]
    RegId(u16) => Register
);
index_type!(
    /// A register class of a target.
    #[derive(Serialize, Deserialize)]
    ClassId(u16) => Class
);
index_type!(
    /// A legal move of a target.
    #[derive(Serialize, Deserialize)]
    MoveId(u16) => MoveRule
);

/// Who may write a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CellKind {
    /// An allocation may keep values here.
    General,
    /// Only effectful instructions that name it in the source write it, like a stack pointer.
    Reserved,
    /// Reads as zero and ignores writes.
    Zero,
}

/// A run of storage bits that overlaps no other cell.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Cell {
    /// Unique among the target's cells.
    pub name: String,
    /// Size in bits.
    pub width: u16,
    /// Who may write it.
    pub kind: CellKind,
    /// Position in [`TargetData::banks`].
    pub bank: u8,
}

/// A bit range of one cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Piece {
    /// The cell.
    pub cell: CellId,
    /// The lowest bit.
    pub offset: u16,
    /// Size in bits.
    pub width: u16,
}

/// A name for bits of one or more cells.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Register {
    /// Unique among the target's registers.
    pub name: String,
    /// From the register's lowest bits to its highest, each in a different cell.
    pub pieces: Vec<Piece>,
}

impl Register {
    /// Size in bits.
    #[inline]
    pub fn width(&self) -> u32 {
        self.pieces.iter().map(|piece| u32::from(piece.width)).sum()
    }
}

/// The frame space that one spilled value takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SpillSize {
    /// Size in bytes.
    pub bytes: u16,
    /// Alignment in bytes, a power of two.
    pub align: u16,
}

/// A set of interchangeable registers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Class {
    /// Unique among the target's classes.
    pub name: String,
    /// Bits in a value of the class. It occupies the low bits of a member, which may be wider.
    pub width: u16,
    /// Every register that satisfies the class. The first gives variables their shape.
    pub members: Vec<RegId>,
    /// The members that allocators may choose, best first. All their cells are general.
    pub order: Vec<RegId>,
    /// `None` where values of the class cannot be spilled.
    pub spill: Option<SpillSize>,
}

/// What a write does to the other bits of each register cell that it writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rest {
    /// They keep their contents.
    #[default]
    Keeps,
    /// Those above the written bits become zero; those below keep their contents.
    Zeroes,
    /// They become undefined.
    Trashes,
}

/// One end of a move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Endpoint {
    /// Any member of the class.
    Class(ClassId),
    /// Any aligned slot.
    Memory,
}

/// A register move, spill, reload or slot-to-slot move that the target can do.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MoveRule {
    /// Unique among the target's moves.
    pub name: String,
    /// Where it writes.
    pub to: Endpoint,
    /// Where it reads.
    pub from: Endpoint,
    /// Bits moved: the low bits of both ends.
    pub width: u16,
    /// What becomes of the rest of a destination register's cell.
    pub rest: Rest,
    /// Alignment in bytes of a memory end.
    pub align: u16,
    /// Bits that become undefined, such as flags.
    pub clobbers: Vec<Piece>,
}

/// The description of a target, before it is checked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TargetData {
    /// The target's name.
    pub name: String,
    /// Names of the register files, such as integer and vector. Only the cost function reads them.
    pub banks: Vec<String>,
    /// All register storage.
    pub cells: Vec<Cell>,
    /// All registers.
    pub registers: Vec<Register>,
    /// All classes.
    pub classes: Vec<Class>,
    /// All legal moves.
    pub moves: Vec<MoveRule>,
    /// Registers that cost a save and a restore when a function writes them.
    pub callee_saved: Vec<RegId>,
}

/// A well-formed target. It dereferences to its description.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    data: TargetData,
    /// One row of bits per class, one bit per register.
    membership: Arc<[u64]>,
    /// The words in one such row.
    row: usize,
    /// By register: the operand widths that fit it, and whether it is reserved.
    facts: Vec<(Range<u16>, bool)>,
}

impl Target {
    /// Checks a description.
    pub fn new(data: TargetData) -> Result<Self, Malformed> {
        wellformed::check_target(&data)?;
        let row = data.registers.len().div_ceil(64);
        let mut membership = vec![0; row * data.classes.len()];
        for (index, class) in data.classes.iter().enumerate() {
            for member in &class.members {
                membership[index * row + member.index() / 64] |= 1 << (member.index() % 64);
            }
        }
        let facts = data.registers.iter().map(|register| {
            let (width, last) =
                (register.width() as u16, register.pieces[register.pieces.len() - 1].width);
            (
                width - last + 1..width + 1,
                register
                    .pieces
                    .iter()
                    .any(|piece| data.cells[piece.cell].kind == CellKind::Reserved),
            )
        });
        Ok(Self { facts: facts.collect(), data, membership: membership.into(), row })
    }

    /// Whether `other` is this target or a clone of it. Caches try this before comparing.
    #[inline]
    pub fn is_clone_of(&self, other: &Target) -> bool {
        Arc::ptr_eq(&self.membership, &other.membership)
    }

    /// The registers that allocators may choose, once for each class that offers them.
    pub fn allocatable(&self) -> impl Iterator<Item = &RegId> + Clone {
        self.classes.iter().flat_map(|class| &class.order)
    }

    /// Whether `register` is a member of `class`.
    #[inline]
    pub fn in_class(&self, class: ClassId, register: RegId) -> bool {
        let word = self.membership[class.index() * self.row + register.index() / 64];
        word >> (register.index() % 64) & 1 == 1
    }

    /// The register whose cells a variable of `class` has a private copy of.
    #[inline]
    pub fn shape(&self, class: ClassId) -> &Register {
        &self.data.registers[self.data.classes[class].members[0]]
    }

    /// Whether any cell of `register` is reserved.
    #[inline]
    pub fn is_reserved(&self, register: RegId) -> bool {
        self.facts[register.index()].1
    }

    /// Whether an operand of `width` bits reaches `register`'s last piece and goes no further.
    #[inline]
    pub fn fits(&self, register: RegId, width: u16) -> bool {
        self.facts[register.index()].0.contains(&width)
    }

    /// The bank of `register`'s first cell.
    pub fn bank(&self, register: RegId) -> u8 {
        self.data.cells[self.data.registers[register].pieces[0].cell].bank
    }
}

impl Deref for Target {
    type Target = TargetData;

    #[inline]
    fn deref(&self) -> &TargetData {
        &self.data
    }
}
