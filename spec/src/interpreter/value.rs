//! Symbolic bits. Values are free terms, so what holds of them holds for every meaning of the ops.

use crate::{CellId, EdgeId, InstId, OpId, RegId};
use rustc_hash::FxHashSet;

/// Where a value came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// It was in this cell on entry to the function.
    Entry(CellId),
    /// One execution of an effect defined it.
    Effect {
        /// The source instruction.
        inst: InstId,
        /// The def's position.
        operand: usize,
    },
    /// One passage along an edge defined it.
    Edge {
        /// The edge.
        edge: EdgeId,
        /// The register that the edge defines.
        register: RegId,
    },
    /// A pure op computed it.
    Pure {
        /// The op.
        op: OpId,
        /// The def's position.
        operand: usize,
    },
}

/// One bit of state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Bit {
    Undefined,
    Zero,
    Of { value: u32, index: u16 },
}

/// All values made on a path, each with the inputs that a pure op read to make it.
#[derive(Default)]
pub(super) struct Values {
    made: Vec<(Origin, Vec<Bit>)>,
    /// Pairs of pure results, source then allocated, whose inputs are known to match.
    matched: FxHashSet<(u32, u32)>,
}

impl Values {
    /// The bits of a new value.
    pub fn make(&mut self, origin: Origin, inputs: &[Bit], width: u16) -> Vec<Bit> {
        let value = self.made.len() as u32;
        self.made.push((origin, inputs.to_vec()));
        (0..width).map(|index| Bit::Of { value, index }).collect()
    }

    pub fn origin(&self, value: u32) -> Origin {
        self.made[value as usize].0
    }

    /// The bits made so far that match the defined bit `source`. To stay linear in a long chain of
    /// pure ops, it compares a deep term only with those of the same depth.
    pub fn find_matching_bits(&mut self, source: Bit) -> FxHashSet<Bit> {
        const SHALLOW_DEPTH: u32 = 8;
        let Bit::Of { value, index } = source else { return FxHashSet::from_iter([source]) };
        let mut depths: Vec<u32> = Vec::with_capacity(self.made.len());
        for (_, inputs) in &self.made {
            let get_depth = |input: &Bit| match *input {
                Bit::Of { value, .. } => depths[value as usize] + 1,
                Bit::Undefined | Bit::Zero => 1,
            };
            depths.push(inputs.iter().map(get_depth).max().unwrap_or(0));
        }
        let source_depth = depths[value as usize];
        (0..)
            .zip(depths)
            .filter(|&(_, depth)| source_depth <= SHALLOW_DEPTH || depth == source_depth)
            .map(|(value, _)| Bit::Of { value, index })
            .filter(|&candidate| self.matches(source, candidate))
            .collect()
    }

    /// Whether the allocation's bit is good enough for the source's.
    pub fn matches(&mut self, source: Bit, allocated: Bit) -> bool {
        if source == Bit::Undefined || source == allocated {
            return true;
        }
        let (mut pending, mut assumed) = (vec![(source, allocated)], Vec::new());
        while let Some((source, allocated)) = pending.pop() {
            match (source, allocated) {
                _ if source == Bit::Undefined || source == allocated => {}
                (Bit::Of { value: a, index }, Bit::Of { value: b, index: other })
                    if index == other
                        && self.origin(a) == self.origin(b)
                        && matches!(self.origin(a), Origin::Pure { .. }) =>
                {
                    if self.matched.insert((a, b)) {
                        assumed.push((a, b));
                        let inputs = |value: u32| self.made[value as usize].1.iter().copied();
                        pending.extend(inputs(a).zip(inputs(b)));
                    }
                }
                _ => {
                    assumed.iter().for_each(|pair| _ = self.matched.remove(pair));
                    return false;
                }
            }
        }
        true
    }
}
