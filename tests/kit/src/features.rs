//! Switches for the parts of the model that a generated case may use.

use std::fmt;

macro_rules! features {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// One part of the model.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Feature {
            $($(#[$doc])* $name,)*
        }

        impl Feature {
            /// Every feature.
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

features! {
    /// Registers that name the low bits of a cell.
    SubRegisters,
    /// Sub-registers above bit 0, so that a cell holds two values.
    HighParts,
    /// Narrow writes, moves and reloads that zero the rest of their cell.
    Zeroing,
    /// Narrow writes, moves and reloads that trash the rest of their cell.
    Trashing,
    /// Registers of several cells, aligned or overlapping.
    Tuples,
    /// A vector bank, and moves between the banks.
    Banks,
    /// Classes with only some of the registers.
    Subclasses,
    /// A flags register that instructions define, read and clobber.
    Flags,
    /// A register move that clobbers the flags, beside one that does not.
    MoveClobbers,
    /// A move from slot to slot.
    MemoryMoves,
    /// A stack pointer.
    Reserved,
    /// A register that reads as zero.
    ZeroRegister,
    /// Edges back to a dominator.
    Loops,
    /// Edges to any block.
    Irreducible,
    /// Blocks that no path reaches.
    Unreachable,
    /// A layout in which a block may precede its dominator.
    ShuffledBlocks,
    /// Block parameters.
    BlockParams,
    /// Variables with many definitions.
    ManyDefs,
    /// Uses and defs of part of a variable.
    Parts,
    /// Physical registers as operands, live over a few instructions or an edge.
    Physical,
    /// Variables in fixed registers.
    Fixed,
    /// Operands that accept or need a slot.
    MemoryOperands,
    /// Defs tied to uses.
    Ties,
    /// Early defs.
    EarlyDefs,
    /// Late uses.
    LateUses,
    /// Clobbers on instructions other than calls.
    Clobbers,
    /// Uses that may change places.
    Commutes,
    /// Pure ops, with and without inputs.
    Pure,
    /// Copies between variables.
    Copies,
    /// Undefined operands, undefines, and variables that only some paths define.
    Undefined,
    /// Short-lived variables that may not be spilled.
    Unspillable,
    /// Calls, which may preserve only part of a register.
    Calls,
    /// Calls that return twice.
    ReturnsTwice,
    /// Terminators that define values.
    TerminatorDefs,
    /// Edges that clobber and define registers.
    EdgeEffects,
    /// Edges that cannot be split.
    Unsplittable,
}

/// A set of features.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Features(u64);

impl Features {
    /// Effects on whole SSA variables of one class, in a graph without cycles.
    pub const NONE: Self = Self(0);
    /// The whole model.
    pub const ALL: Self = Self((1 << Feature::ALL.len()) - 1);

    /// The set of `features`.
    pub fn of(features: &[Feature]) -> Self {
        features.iter().fold(Self::NONE, |set, &feature| set.with(feature))
    }

    /// This set and `feature`.
    pub const fn with(self, feature: Feature) -> Self {
        Self(self.0 | 1 << feature as u32)
    }

    /// This set but for `feature`.
    pub const fn without(self, feature: Feature) -> Self {
        Self(self.0 & !(1 << feature as u32))
    }

    /// Whether `feature` is in the set.
    pub const fn has(self, feature: Feature) -> bool {
        self.0 >> feature as u32 & 1 == 1
    }

    /// The members.
    pub fn iter(self) -> impl Iterator<Item = Feature> {
        Feature::ALL.iter().copied().filter(move |&feature| self.has(feature))
    }
}

impl fmt::Debug for Features {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.iter()).finish()
    }
}
