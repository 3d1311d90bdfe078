//! Numbers claims, so that equal ones have equal numbers.

use crate::bits::Bits;
use crate::invariants::{Base, ClaimId};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

/// A [`Claim`](crate::Claim), as the kernel holds it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Triple {
    pub source: Bits,
    pub allocated: Bits,
    pub width: u16,
}

/// Stands for no claim.
const NONE: u32 = u32::MAX;

/// A hash table with chains. Unlike the library's, it is as cheap to empty as its function is small.
#[derive(Default)]
pub struct Table {
    /// Each claim, with the one before it in its chain.
    pub entries: Vec<(Triple, u32)>,
    /// By claim: its two cells, if it has one on each side.
    pub cells: Vec<Option<[u32; 2]>>,
    /// The last claim of each chain. Their number is a power of two.
    chains: Vec<u32>,
}

impl Table {
    pub fn reset(&mut self, expected: usize) {
        self.entries.clear();
        self.cells.clear();
        self.chains.clear();
        self.chains.resize(expected.next_power_of_two(), NONE);
    }

    #[inline]
    pub fn number(&mut self, claim: Triple) -> ClaimId {
        let chain = FxBuildHasher.hash_one(claim) as usize & (self.chains.len() - 1);
        let mut number = self.chains[chain];
        while let Some(&(known, before)) = self.entries.get(number as usize) {
            if known == claim {
                return ClaimId(number);
            }
            number = before;
        }
        self.add(claim, chain)
    }

    fn add(&mut self, claim: Triple, chain: usize) -> ClaimId {
        let number = ClaimId::new(self.entries.len());
        self.cells.push(match (claim.source.base(), claim.allocated.base()) {
            (Base::Cell(source) | Base::ZerosOf(source), Base::Cell(allocated)) => {
                Some([source, allocated])
            }
            _ => None,
        });
        self.entries.push((claim, std::mem::replace(&mut self.chains[chain], number.0)));
        number
    }
}
