//! A [`Term`] in one machine word, which is how the kernel holds it.

use crate::invariants::{Base, Segment, Term};

/// From high to low: the kind of base, its number in 32 bits, and the offset in 16.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Bits(u64);

/// The first so many of some bits.
#[derive(Clone, Copy)]
pub struct Run(pub Bits, pub u16);

impl Bits {
    pub const UNDEFINED: Self = Self::of(Base::Undefined, 0);
    pub const ZERO: Self = Self::of(Base::Zero, 0);

    #[inline(always)]
    pub const fn of(base: Base, offset: u16) -> Self {
        let (kind, number) = match base {
            Base::Undefined => (0, 0),
            Base::Zero => (1, 0),
            Base::Cell(number) => (2, number),
            Base::ZerosOf(number) => (3, number),
            Base::Result(number) => (4, number),
            Base::Applied(number) => (5, number),
            Base::Joined(number) => (6, number),
        };
        Self(kind << 48 | (number as u64) << 16 | offset as u64)
    }

    #[inline(always)]
    pub fn base(self) -> Base {
        let number = (self.0 >> 16) as u32;
        match self.0 >> 48 {
            0 => Base::Undefined,
            1 => Base::Zero,
            2 => Base::Cell(number),
            3 => Base::ZerosOf(number),
            4 => Base::Result(number),
            5 => Base::Applied(number),
            _ => Base::Joined(number),
        }
    }

    #[inline(always)]
    pub fn offset(self) -> u16 {
        self.0 as u16
    }

    /// These bits without the first `count`.
    #[inline(always)]
    pub fn skip(self, count: u16) -> Self {
        let is_uniform = self.0 <= Self::ZERO.0;
        if is_uniform { self } else { Self(self.0 & !0xffff | u64::from(self.offset() + count)) }
    }

    #[inline(always)]
    pub fn is_join(self) -> bool {
        self.0 >= Self::of(Base::Joined(0), 0).0
    }

    #[inline]
    pub fn term(self) -> Term {
        Term(self.base(), self.offset())
    }
}

impl From<Segment> for Run {
    #[inline]
    fn from(Segment(Term(base, offset), width): Segment) -> Self {
        Self(Bits::of(base, offset), width)
    }
}
