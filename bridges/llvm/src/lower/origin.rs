//! The way back from the model to LLVM.

use crate::target::Machine;
use crate::upper_bits::allocation::{Options, find_created_zeros};
use regcert_spec::{
    Action, Allocation, BlockId, ClassId, Function, InstId, MoveId, OpId, RegId, Span, StepId,
    VarId,
};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

/// What each part of a source function is in LLVM, for applying an allocation of it.
///
/// An *ordinal* numbers a function's instructions in layout order, less its debug instructions.
pub struct Origin {
    pub(super) machine: Arc<Machine>,
    /// By block.
    pub(super) blocks: Vec<u32>,
    /// By instruction.
    pub(super) insts: Vec<Span>,
    /// Parallel to [`Function::operands`].
    pub(super) operands: Vec<(u32, u32)>,
    /// By variable.
    pub(super) variables: Vec<Option<u32>>,
    pub(super) instances: FxHashMap<OpId, InstId>,
}

impl Origin {
    pub(super) fn new(machine: Arc<Machine>) -> Self {
        let (blocks, insts, operands, variables, instances) = Default::default();
        Self { machine, blocks, insts, operands, variables, instances }
    }

    /// The number of the LLVM block. Consecutive blocks share one that is left in the middle.
    pub fn block(&self, block: BlockId) -> u32 {
        self.blocks[block.index()]
    }

    /// The ordinals of `inst`: one, or a run of terminators, or none for a fallthrough.
    pub fn instructions(&self, inst: InstId) -> Range<u32> {
        self.insts[inst.index()].start..self.insts[inst.index()].end
    }

    /// The ordinal and LLVM's operand index of a position of `inst`, an effect or a pure op.
    pub fn operand(&self, function: &Function, inst: InstId, position: usize) -> (u32, u32) {
        self.operands[function.insts[inst].operands.range().start + position]
    }

    /// An instruction to clone where the pure `op` is recomputed.
    pub fn instance(&self, op: OpId) -> Option<InstId> {
        self.instances.get(&op).copied()
    }

    /// LLVM's number for `register`.
    pub fn register(&self, register: RegId) -> u32 {
        self.machine.llvm_register(register)
    }

    /// The number of an LLVM class that has all the members of `class`.
    pub fn class(&self, class: ClassId) -> u32 {
        self.machine.llvm_classes[class.index()]
    }

    /// The index of the virtual register, unless `var` is a slot of an earlier allocator run.
    pub fn virtual_register(&self, var: VarId) -> Option<u32> {
        self.variables[var.index()]
    }

    /// The moves of `allocation` that, as `COPY`s, would not zero the bits above their result, in order.
    pub(crate) fn list_zero_creating_copies(
        &self,
        function: &Function,
        allocation: &Allocation,
    ) -> Vec<StepId> {
        let is_copy = |&step: &StepId| matches!(allocation.steps[step].action, Action::Move(rule) if self.spill_class(rule).is_none());
        let copies: Vec<StepId> =
            (0..allocation.steps.len()).map(StepId::new).filter(is_copy).collect();
        find_created_zeros(
            &self.machine.target,
            function,
            allocation,
            &Options::new(&self.machine, &copies),
        )
    }

    /// The LLVM class by which to spill or reload for `rule`, or `None` if it is a `COPY`.
    pub fn spill_class(&self, rule: MoveId) -> Option<u32> {
        self.machine.spill_classes[rule.index()]
    }
}
