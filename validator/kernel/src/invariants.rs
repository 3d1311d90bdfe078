//! The language of invariants.
//!
//! **Cells** of both programs are numbered in one row: the target's cells in the allocation, the
//! same cells in the source, each variable's private cells, and the frame in words of 64 bits.
//!
//! **Points** are the source's blocks in order, and then, in order, the edges that do something
//! (an effect, arguments or an edge block) and that are not run as the end of their block. An edge
//! is run so when it is its block's only one and does not follow a returns-twice call.

use regcert_spec::index_type;
use serde::{Deserialize, Serialize};

/// The most segments and nested applications in an application that a claim mentions. It bounds
/// the work of substitution, and so how deep a recomputation may nest across blocks.
pub const APPLICATION_SIZE: u32 = 64;

index_type!(
    /// A claim in the table of a [`Summary`](crate::Summary).
    ClaimId(u32)
);

/// A source of bits, within one point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Base {
    /// Undefined bits.
    #[serde(rename = "u")]
    Undefined,
    /// Zeros.
    #[serde(rename = "z")]
    Zero,
    /// What this cell held at the start of the point.
    #[serde(rename = "c")]
    Cell(u32),
    /// Zero where this source cell was zero at the start, and undefined elsewhere (rule E3).
    #[serde(rename = "zc")]
    ZerosOf(u32),
    /// A result of an effect or an edge in this point. No claim mentions one.
    #[serde(rename = "r")]
    Result(u32),
    /// The application with this number.
    #[serde(rename = "a")]
    Applied(u32),
    /// Some bits of one term and then another, in the kernel's state. No claim mentions one.
    #[serde(rename = "j")]
    Joined(u32),
}

/// The bits of a base from an offset on. The offset of undefined bits and zeros is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Term(pub Base, pub u16);

impl Term {
    /// Undefined bits.
    pub const UNDEFINED: Self = Self(Base::Undefined, 0);
    /// Zeros.
    pub const ZERO: Self = Self(Base::Zero, 0);

    /// The term without its first `bits`.
    #[inline]
    pub fn skip(self, bits: u16) -> Self {
        if matches!(self.0, Base::Undefined | Base::Zero) {
            self
        } else {
            Self(self.0, self.1 + bits)
        }
    }
}

/// The first so many bits of a term.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Segment(pub Term, pub u16);

/// One result of a pure op.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Application {
    /// The op's number in the function.
    pub op: u32,
    /// The def's position.
    pub result: u16,
    /// All its uses, end to end. They mention only earlier applications.
    pub inputs: Vec<Segment>,
}

/// Says that `width` bits of the allocated program match those of the source.
///
/// The source term is a cell or its zeros, and then the allocated one is a cell, zero, an
/// application to such terms, or undefined, which says that the source's bits are undefined too.
/// Or the source term is zero or an application to nothing, and the allocated one is a cell. So
/// claims cannot contradict each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Claim {
    /// The source's bits.
    #[serde(rename = "s")]
    pub source: Term,
    /// The allocation's bits.
    #[serde(rename = "a")]
    pub allocated: Term,
    /// How many.
    #[serde(rename = "w")]
    pub width: u16,
}

/// What holds at the start of each point. Nothing trusts where it came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invariants {
    /// The applications that claims mention.
    pub applications: Vec<Application>,
    /// The claims of all points, each once.
    pub claims: Vec<Claim>,
    /// For each point, positions in `claims`.
    pub points: Vec<Vec<u32>>,
}
