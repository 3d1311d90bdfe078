//! The allocated function: the same program on registers and slots.

use crate::{
    BlockId, EdgeId, Function, MoveId, Op, OpId, RegId, Span, Variant, VariantId, index_type,
};
use serde::{Deserialize, Serialize};

index_type!(
    /// An instruction of an allocation.
    #[derive(Serialize, Deserialize)]
    StepId(u32) => Step
);

/// Where an operand is. It accesses the location's low bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Location {
    /// A register.
    Reg(RegId),
    /// The frame, from this byte on.
    Slot(u32),
    /// Nowhere, which is always wrong. It lets a faulty allocation be stated and refuted.
    Missing,
}

/// What later passes will believe of a register operand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Flags {
    /// On a use: the instruction may as well read undefined bits.
    pub undef: bool,
    /// On a use: the register is undefined once the uses are read.
    pub killed: bool,
    /// On a def: the register is undefined after the instruction.
    pub dead: bool,
    /// Nothing requires this register in particular.
    pub renamable: bool,
}

/// An operand of an allocated instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Placed {
    /// Where it is.
    pub location: Location,
    /// What later passes will believe of it.
    pub flags: Flags,
}

impl From<Location> for Placed {
    #[inline]
    fn from(location: Location) -> Self {
        Self { location, flags: Flags::default() }
    }
}

/// What an allocated instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Action {
    /// An effectful or pure op of the source function.
    Op(OpId),
    /// Another form of such an op, by a listed equation.
    Variant(VariantId),
    /// A move, spill or reload. Operand 0 is written and operand 1 is read.
    Move(MoveId),
    /// Its one operand, a register, becomes undefined. It stands for no machine instruction.
    Forget,
}

/// An allocated instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Step {
    /// What it does.
    pub action: Action,
    /// In [`Allocation::operands`].
    pub operands: Span,
}

/// An allocated block: the counterpart of a source block, or an edge block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AllocatedBlock {
    /// In [`Allocation::steps`]. An edge block has no effects, and so no terminator.
    pub steps: Span,
    /// In [`Allocation::successors`]: one per source edge, or one for an edge block.
    pub successors: Span,
    /// In [`Allocation::live_ins`]. If given, all other bits of general cells are undefined on entry.
    pub live_ins: Option<Span>,
}

/// An allocated function. Its first blocks stand for the source's, in order; the rest are edge
/// blocks, each on one edge.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    /// Bytes of spill space. Byte 0 is aligned for every access.
    pub frame_size: u32,
    /// Its blocks.
    pub blocks: Vec<AllocatedBlock>,
    /// The instructions of all blocks.
    pub steps: Vec<Step>,
    /// The operands of all instructions.
    pub operands: Vec<Placed>,
    /// The successors of all blocks.
    pub successors: Vec<BlockId>,
    /// The live-in registers of all blocks.
    pub live_ins: Vec<RegId>,
    /// The folded and commuted forms that it uses.
    pub variants: Vec<Variant>,
}

impl Allocation {
    /// Empties the allocation and keeps its memory.
    pub fn clear(&mut self) {
        self.frame_size = 0;
        self.blocks.clear();
        self.steps.clear();
        self.operands.clear();
        self.successors.clear();
        self.live_ins.clear();
        self.variants.clear();
    }

    /// Starts the next block, with no claim about live-ins.
    #[inline]
    pub fn add_block(&mut self, successors: impl IntoIterator<Item = BlockId>) -> BlockId {
        self.blocks.push(AllocatedBlock {
            steps: Span::new(self.steps.len(), self.steps.len()),
            successors: Span::append(&mut self.successors, successors),
            live_ins: None,
        });
        BlockId::new(self.blocks.len() - 1)
    }

    /// Appends an instruction to the last block.
    #[inline]
    pub fn add_step(
        &mut self,
        action: Action,
        operands: impl IntoIterator<Item = impl Into<Placed>>,
    ) -> StepId {
        let operands = Span::append(&mut self.operands, operands.into_iter().map(Into::into));
        self.steps.push(Step { action, operands });
        if let Some(block) = self.blocks.last_mut() {
            block.steps.end += 1;
        }
        StepId::new(self.steps.len() - 1)
    }

    /// Claims that only `registers` hold anything on entry to `block`.
    pub fn set_live_ins(&mut self, block: BlockId, registers: impl IntoIterator<Item = RegId>) {
        self.blocks[block.index()].live_ins = Some(Span::append(&mut self.live_ins, registers));
    }

    /// All blocks, in order.
    #[inline]
    pub fn block_ids(
        &self,
    ) -> impl DoubleEndedIterator<Item = BlockId> + ExactSizeIterator + use<> {
        (0..self.blocks.len() as u32).map(BlockId)
    }

    /// The instructions of `block`, in order.
    #[inline]
    pub fn step_ids(
        &self,
        block: BlockId,
    ) -> impl DoubleEndedIterator<Item = StepId> + ExactSizeIterator + use<> {
        let steps = self.blocks[block.index()].steps;
        (steps.start..steps.end).map(StepId)
    }

    /// The operands of `step`.
    #[inline]
    pub fn operands(&self, step: StepId) -> &[Placed] {
        &self.operands[self.steps[step].operands.range()]
    }

    /// The successors of `block`.
    #[inline]
    pub fn successors(&self, block: BlockId) -> &[BlockId] {
        &self.successors[self.blocks[block.index()].successors.range()]
    }

    /// The live-in registers of `block`, if it claims any.
    #[inline]
    pub fn live_ins(&self, block: BlockId) -> Option<&[RegId]> {
        self.blocks[block.index()].live_ins.map(|span| &self.live_ins[span.range()])
    }

    /// The edge block on `edge`, which leaves the source block `from`.
    #[inline]
    pub fn edge_block(&self, function: &Function, from: BlockId, edge: EdgeId) -> Option<BlockId> {
        let position = (edge.0 - function.blocks[from].edges.start) as usize;
        self.successors(from)
            .get(position)
            .copied()
            .filter(|to| to.index() >= function.blocks.len())
    }

    /// For an op or a variant: the source op that `step` stands for, and the form that it has.
    #[inline]
    pub fn form<'a>(&'a self, function: &'a Function, step: StepId) -> Option<(OpId, &'a Op)> {
        match self.steps[step].action {
            Action::Op(op) => Some((op, &function.ops[op])),
            Action::Variant(variant) => {
                Some((self.variants[variant].base, &self.variants[variant].op))
            }
            Action::Move(_) | Action::Forget => None,
        }
    }
}
