//! Where each labelled value is, for debuggers.
//!
//! An allocation does not say which value is where, so this follows the values through the
//! `Output` with a forward data-flow analysis. A location is reported for an instruction only if
//! it holds the value there on every path.

use regalloc2::{Allocation, Block, Edit, Function, Inst, OperandKind, Output, ProgPoint, VReg};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ops::Range;

/// Pairs of a value and a location that holds it, sorted, so that registers come before slots.
type Facts = Vec<(VReg, Allocation)>;

/// Fills `output.debug_locations` for a well-formed `function` and a legal `output`.
pub(crate) fn locate<F: Function + ?Sized>(function: &F, output: &mut Output) {
    if !function.debug_value_labels().is_empty() {
        let tracker = Tracker::new(function, output);
        output.debug_locations = tracker.ranges(tracker.solve());
    }
}

struct Tracker<'a, F: ?Sized> {
    function: &'a F,
    output: &'a Output,
    /// For each value that is labelled or is passed to one: the last instruction that needs it.
    horizon: FxHashMap<VReg, usize>,
    /// By block: the lowest instruction that can run from there on.
    lowest: Vec<usize>,
}

impl<'a, F: Function + ?Sized> Tracker<'a, F> {
    fn new(function: &'a F, output: &'a Output) -> Self {
        let blocks = || (0..function.num_blocks()).map(Block::new);
        let mut sources: FxHashMap<VReg, Vec<(VReg, usize)>> = FxHashMap::default();
        for block in blocks() {
            let branch = function.block_insns(block).last();
            for (position, &to) in function.block_succs(block).iter().enumerate() {
                let args = function.branch_blockparams(block, branch, position);
                for (&param, &arg) in function.block_params(to).iter().zip(args) {
                    sources.entry(param).or_default().push((arg, branch.index()));
                }
            }
        }
        let labels = function.debug_value_labels();
        let mut pending: Vec<_> =
            labels.iter().map(|&(vreg, _, end, _)| (vreg, end.index())).collect();
        let mut horizon = FxHashMap::default();
        while let Some((vreg, inst)) = pending.pop() {
            let last: &mut usize = horizon.entry(vreg).or_default();
            *last = inst.max(*last);
            pending.extend(sources.remove(&vreg).unwrap_or_default());
        }
        let mut lowest = vec![usize::MAX; function.num_blocks()];
        for start in blocks() {
            let mut reaching = vec![start];
            while let Some(block) = reaching.pop() {
                if lowest[block.index()] == usize::MAX {
                    lowest[block.index()] = function.block_insns(start).first().index();
                    reaching.extend(function.block_preds(block));
                }
            }
        }
        Self { function, output, horizon, lowest }
    }

    /// The facts on entry to each block that can be reached.
    fn solve(&self) -> Vec<Option<Facts>> {
        let function = self.function;
        let mut entries = vec![None; function.num_blocks()];
        entries[function.entry_block().index()] = Some(Facts::new());
        let mut pending = BTreeSet::from([function.entry_block()]);
        while let Some(block) = pending.pop_first() {
            let mut facts = entries[block.index()].clone().unwrap_or_default();
            self.run(block, &mut facts, |_, _| {});
            for (position, &to) in function.block_succs(block).iter().enumerate() {
                let mut arriving = self.cross(block, position, &facts);
                let entry = &mut entries[to.index()];
                if let Some(known) = entry {
                    arriving.retain(|fact| known.binary_search(fact).is_ok());
                }
                if entry.as_ref() != Some(&arriving) {
                    *entry = Some(arriving);
                    pending.insert(to);
                }
            }
        }
        entries
    }

    fn cross(&self, block: Block, position: usize, facts: &Facts) -> Facts {
        let function = self.function;
        let to = function.block_succs(block)[position];
        let params = function.block_params(to);
        let args = function.branch_blockparams(block, function.block_insns(block).last(), position);
        let mut arriving: Facts =
            facts.iter().filter(|fact| !params.contains(&fact.0)).copied().collect();
        for (&param, &arg) in params.iter().zip(args) {
            arriving.extend(holders(facts, arg).map(|place| (param, place)));
        }
        let lowest = self.lowest[to.index()];
        arriving.retain(|(vreg, _)| self.horizon.get(vreg).is_some_and(|&last| lowest <= last));
        arriving.sort_unstable();
        arriving
    }

    /// Runs a block, and shows `visit` the facts as each instruction starts.
    fn run(&self, block: Block, facts: &mut Facts, mut visit: impl FnMut(Inst, &Facts)) {
        let insts = self.function.block_insns(block);
        let first = self.output.edits.partition_point(|(at, _)| at.inst() < insts.first());
        let mut edits = self.output.edits[first..].iter().peekable();
        for inst in insts.iter() {
            while let Some(&(_, Edit::Move { from, to })) =
                edits.next_if(|(at, _)| *at <= ProgPoint::before(inst))
            {
                let moved: Vec<VReg> =
                    facts.iter().filter(|fact| fact.1 == from).map(|fact| fact.0).collect();
                let class = from.as_reg().or(to.as_reg()).map(|register| register.class());
                if let Some(class) = class {
                    self.write(
                        facts,
                        to,
                        class,
                        moved.into_iter().filter(|vreg| vreg.class() == class),
                    );
                }
            }
            visit(inst, facts);
            let clobbers = self.function.inst_clobbers(inst);
            facts
                .retain(|fact| fact.1.as_reg().is_none_or(|register| !clobbers.contains(register)));
            let operands =
                self.function.inst_operands(inst).iter().zip(self.output.inst_allocs(inst));
            for (operand, &place) in
                operands.filter(|(operand, _)| operand.kind() == OperandKind::Def)
            {
                let vreg = operand.vreg();
                facts.retain(|fact| fact.0 != vreg);
                self.write(
                    facts,
                    place,
                    vreg.class(),
                    Some(vreg).filter(|v| self.horizon.contains_key(v)),
                );
            }
        }
    }

    fn write(
        &self,
        facts: &mut Facts,
        place: Allocation,
        class: regalloc2::RegClass,
        values: impl IntoIterator<Item = VReg>,
    ) {
        let written = self.slots(place, class);
        facts.retain(|&(vreg, other)| {
            let overlaps =
                |held: Range<usize>| held.start < written.end && written.start < held.end;
            other != place && !(place.is_stack() && overlaps(self.slots(other, vreg.class())))
        });
        for vreg in values {
            let position = facts.partition_point(|&fact| fact < (vreg, place));
            facts.insert(position, (vreg, place));
        }
    }

    /// The slots that a value of `class` covers at `place`; none for a register.
    fn slots(&self, place: Allocation, class: regalloc2::RegClass) -> Range<usize> {
        let Some(slot) = place.as_stack() else { return 0..0 };
        let size = self.function.spillslot_size(class);
        let by_last = self.function.multi_spillslot_named_by_last_slot();
        let first = if by_last { slot.index() + 1 - size } else { slot.index() };
        first..first + size
    }

    /// Sorted by label and position, and disjoint for each label.
    fn ranges(&self, entries: Vec<Option<Facts>>) -> Vec<(u32, ProgPoint, ProgPoint, Allocation)> {
        let mut waiting = self.function.debug_value_labels().to_vec();
        waiting.sort_unstable_by_key(|&(_, start, ..)| std::cmp::Reverse(start));
        let mut active = Vec::new();
        let mut ranges: Vec<(u32, ProgPoint, ProgPoint, Allocation)> = Vec::new();
        let mut latest: FxHashMap<u32, usize> = FxHashMap::default();
        for (block, facts) in entries.into_iter().enumerate() {
            self.run(Block::new(block), &mut facts.unwrap_or_default(), |inst, facts| {
                while let Some(request) = waiting.pop_if(|&mut (_, start, ..)| start <= inst) {
                    active.push(request);
                }
                active.retain(|&(_, _, end, _)| inst < end);
                let (here, after) = (ProgPoint::before(inst), ProgPoint::after(inst));
                for &(vreg, _, _, label) in &active {
                    let Some(best) = holders(facts, vreg).next() else { continue };
                    match latest.get(&label).map(|&index| &mut ranges[index]) {
                        Some((_, _, end, _)) if *end == after => {}
                        Some((_, _, end, place)) if end.next() == here && *place == best => {
                            *end = after
                        }
                        _ => {
                            latest.insert(label, ranges.len());
                            ranges.push((label, here, after, best));
                        }
                    }
                }
            });
        }
        ranges.sort_unstable();
        ranges
    }
}

fn holders(facts: &Facts, vreg: VReg) -> impl Iterator<Item = Allocation> {
    let first = facts.partition_point(|fact| fact.0 < vreg);
    facts[first..].iter().take_while(move |fact| fact.0 == vreg).map(|fact| fact.1)
}
