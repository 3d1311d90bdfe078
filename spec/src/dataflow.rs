//! Forward data-flow analysis of an allocation, for facts about storage that the model cannot state.

use crate::{Allocation, BlockId, CellId, Function, Location, OpKind, StepId};
use std::collections::{BTreeMap, BTreeSet};

/// A fact about one unit of storage, in a lattice of finite height.
pub trait Lattice: Copy + Eq {
    /// The fact that is true of storage that holds no value.
    const TOP: Self;

    /// The strongest fact that both `self` and `other` imply.
    #[must_use]
    fn meet(self, other: Self) -> Self;
}

/// A unit of storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Storage {
    /// A register cell.
    Cell(CellId),
    /// The slot that starts at this byte of the frame.
    Slot(u32),
}

/// The facts at one program point. Only those below [`Lattice::TOP`] are stored.
#[derive(Clone)]
pub struct State<F>(BTreeMap<Storage, F>);

impl<F> Default for State<F> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<F: Lattice> State<F> {
    /// The fact about `storage`.
    pub fn get(&self, storage: Storage) -> F {
        self.0.get(&storage).copied().unwrap_or(F::TOP)
    }

    /// Replaces the fact about `storage`.
    pub fn set(&mut self, storage: Storage, fact: F) {
        if fact == F::TOP {
            self.0.remove(&storage);
        } else {
            self.0.insert(storage, fact);
        }
    }

    /// Meets `self` with `facts`, and returns whether that changed it.
    fn merge<'a>(&mut self, facts: impl Iterator<Item = (&'a Storage, &'a F)>) -> bool
    where
        F: 'a,
    {
        let mut has_changed = false;
        for (&storage, &fact) in facts {
            let old = self.0.entry(storage).or_insert(F::TOP);
            let new = old.meet(fact);
            has_changed |= std::mem::replace(old, new) != new;
        }
        has_changed
    }
}

/// Applies the monotone function `transfer` to each reachable step until nothing changes.
///
/// States only descend, so what `transfer` finds wrong in any visit is wrong at the fixed point. A
/// returns-twice call may return with the slots of any other point (rule E6).
pub fn solve_forward<F: Lattice>(
    function: &Function,
    allocation: &Allocation,
    entry: State<F>,
    mut transfer: impl FnMut(StepId, &mut State<F>),
) {
    let returns_twice = |block: &BlockId| {
        let last = allocation.step_ids(*block).next_back();
        let form = last.and_then(|step| allocation.form(function, step));
        form.is_some_and(|(_, op)| op.kind == OpKind::ReturnsTwice)
    };
    let returning_twice: BTreeSet<BlockId> = allocation.block_ids().filter(returns_twice).collect();
    let mut slots_anywhere = State::<F>::default();
    let mut states = vec![None; allocation.blocks.len()];
    let Some(first) = states.first_mut() else { return };
    *first = Some(entry);

    // Blocks are visited in passes over their indices, so that a join waits for its predecessors.
    let (mut pending, mut cursor) = (BTreeSet::from([BlockId(0)]), BlockId(0));
    while let Some(&block) = pending.range(cursor..).next().or(pending.first()) {
        pending.remove(&block);
        cursor = block;
        let Some(mut state) = states[block.index()].clone() else { continue };
        for step in allocation.step_ids(block) {
            transfer(step, &mut state);
            for placed in allocation.operands(step).iter().filter(|_| !returning_twice.is_empty()) {
                if let Location::Slot(byte) = placed.location
                    && slots_anywhere.merge(state.0.range(Storage::Slot(byte)..))
                {
                    pending.extend(&returning_twice);
                }
            }
        }
        if returning_twice.contains(&block) {
            state.merge(slots_anywhere.0.iter());
        }
        for &successor in allocation.successors(block) {
            let has_changed = match &mut states[successor.index()] {
                Some(known) => known.merge(state.0.iter()),
                unvisited => unvisited.replace(state.clone()).is_none(),
            };
            pending.extend(has_changed.then_some(successor));
        }
    }
}
