//! Finds the source instruction that each step of an allocation stands for.

use regcert_spec::{Allocation, BlockId, Function, InstId, OpId, OpKind, StepId};
use rustc_hash::FxHashMap;

/// By step: the source instruction that it is, at its own place. Moves and recomputations have
/// none. The allocation must be legal, so that its effects are the source's.
pub(super) fn counterparts(function: &Function, allocation: &Allocation) -> Vec<Option<InstId>> {
    let mut aligner = Aligner {
        function,
        allocation,
        counterparts: vec![None; allocation.steps.len()],
        surplus: FxHashMap::default(),
    };
    function.block_ids().for_each(|block| aligner.block(block));
    aligner.counterparts
}

struct Aligner<'a> {
    function: &'a Function,
    allocation: &'a Allocation,
    counterparts: Vec<Option<InstId>>,
    /// How many more times each op occurs in the source than in the allocation, between two effects.
    surplus: FxHashMap<OpId, isize>,
}

impl Aligner<'_> {
    fn block(&mut self, block: BlockId) {
        let (function, allocation) = (self.function, self.allocation);
        let kept = |op: OpId| !matches!(function.ops[op].kind, OpKind::Copy | OpKind::Undefine);
        let insts = function.inst_ids(block).map(|inst| (function.insts[inst].op, inst));
        let insts: Vec<_> = insts.filter(|(op, _)| kept(*op)).collect();
        let op_of = |step| Some((allocation.form(function, step)?.0, step));
        let steps: Vec<_> = allocation.step_ids(block).filter_map(op_of).collect();
        let is_effect = |op: OpId| function.ops[op].kind.is_effect();
        let gaps = insts.split_inclusive(|(op, _)| is_effect(*op));
        for (insts, steps) in gaps.zip(steps.split_inclusive(|(op, _)| is_effect(*op))) {
            self.gap(insts, steps);
        }
    }

    /// Pairs pure instructions, and then the effect that follows them, in order. Where some of an
    /// op were dropped or added there is no telling which, so none of them is paired.
    fn gap(&mut self, insts: &[(OpId, InstId)], steps: &[(OpId, StepId)]) {
        if self.surplus.capacity() > 64 {
            self.surplus = FxHashMap::default();
        }
        self.surplus.clear();
        insts.iter().for_each(|(op, _)| *self.surplus.entry(*op).or_default() += 1);
        steps.iter().for_each(|(op, _)| *self.surplus.entry(*op).or_default() -= 1);
        let mut unpaired: Vec<_> = insts.iter().filter(|(op, _)| self.surplus[op] == 0).collect();
        let mut in_order: Vec<_> = steps.iter().filter(|(op, _)| self.surplus[op] == 0).collect();
        // Sorting is stable, so the nth of an op meets the nth.
        unpaired.sort_by_key(|(op, _)| *op);
        in_order.sort_by_key(|(op, _)| *op);
        for ((_, inst), (_, step)) in unpaired.into_iter().zip(in_order) {
            self.counterparts[step.index()] = Some(*inst);
        }
    }
}
