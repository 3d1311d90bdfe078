//! An op is everything about an instruction but where its operands are.
//!
//! A function and its allocations share one table of ops, so an allocation cannot misstate a
//! width, a constraint or a clobber.

use crate::{ClassId, Piece, RegId, Rest, index_type};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

index_type!(
    /// An op of a function. Ops with different indices are unrelated functions of their inputs.
    #[derive(Serialize, Deserialize)]
    OpId(u32) => Arc<Op>
);

/// What an allocation may do with an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OpKind {
    /// Runs exactly once, in order. Every terminator is one.
    #[default]
    Effect,
    /// An effect that calls a function.
    Call,
    /// A call like `setjmp`. It ends its block, and returns along the block's first edge.
    ReturnsTwice,
    /// Its results depend only on the defined bits of its inputs: it may be dropped or recomputed.
    Pure,
    /// Operand 0, a def, takes the bits of operand 1, a use. Allocations use moves instead.
    Copy,
    /// Its defs become undefined. Allocations drop it.
    Undefine,
}

impl OpKind {
    /// Whether an allocation must keep the instruction, in order.
    #[inline]
    pub fn is_effect(self) -> bool {
        matches!(self, Self::Effect | Self::Call | Self::ReturnsTwice)
    }

    /// Whether the instruction calls a function.
    #[inline]
    pub fn is_call(self) -> bool {
        matches!(self, Self::Call | Self::ReturnsTwice)
    }
}

/// How an instruction accesses an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Read before anything but early defs is written.
    Use,
    /// Read at any time, so it shares no bits with a def or a clobber.
    LateUse,
    /// Written after the uses are read and the clobbers done.
    Def,
    /// Written at any time, so it shares no bits with a clobber or with a use but its tied one.
    EarlyDef,
}

impl Role {
    /// Whether the operand is written.
    #[inline]
    pub fn is_def(self) -> bool {
        matches!(self, Self::Def | Self::EarlyDef)
    }
}

/// The locations that an operand accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Constraint {
    /// A member of the class.
    Class(ClassId),
    /// This register.
    Fixed(RegId),
    /// A member of the class, or a slot.
    ClassOrMemory(ClassId),
    /// A slot.
    Memory,
    /// Any register that is wide enough, or a slot.
    Any,
}

/// One operand position of an op.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OperandSpec {
    /// Read or written, and when.
    pub role: Role,
    /// Where it may be. For part of a variable, this constrains the register that names the part.
    pub constraint: Constraint,
    /// Bits accessed: the low bits of the location.
    pub width: u16,
    /// For a def in a register, what becomes of the rest of its cell.
    pub rest: Rest,
    /// For a def, the position of a use that must have the same location.
    pub tied: Option<u16>,
    /// Alignment in bytes that a slot needs here.
    pub align: u16,
}

impl OperandSpec {
    /// An untied operand that keeps the rest of its cell and accepts slots of any alignment.
    pub fn new(role: Role, constraint: Constraint, width: u16) -> Self {
        Self { role, constraint, width, rest: Rest::Keeps, tied: None, align: 1 }
    }
}

/// An uninterpreted operation and its operand positions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Op {
    /// Its name, such as `ADD32ri`.
    pub opcode: String,
    /// Everything else that tells it from other ops, as words separated by one space.
    pub immediates: String,
    /// What an allocation may do with it.
    pub kind: OpKind,
    /// Its operand positions.
    pub operands: Vec<OperandSpec>,
    /// Bits that become undefined before the defs are written.
    pub clobbers: Vec<Piece>,
    /// How many operands may be in slots at once, a tied pair counting as one. `None` is no limit.
    pub memory_limit: Option<u8>,
    /// Two uses that may change places.
    pub commutes: Option<(u16, u16)>,
    /// Whether recomputing it is as cheap as a move.
    pub cheap: bool,
}

impl Op {
    /// The opcode and its immediates.
    pub fn text(&self) -> String {
        match self.immediates.as_str() {
            "" => self.opcode.clone(),
            immediates => format!("{} {immediates}", self.opcode),
        }
    }
}
