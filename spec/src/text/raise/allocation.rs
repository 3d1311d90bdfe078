//! Allocations.

use super::function::Namer;
use super::{Made, Style};
use crate::text::name::{Name, tagged};
use crate::text::{defaults, tree};
use crate::{
    Action, Allocation, Binding, BlockId, Flags, Function, Location, OpId, Placed, StepId, Target,
    Variant,
};

/// One operand of a step.
pub fn place(target: &Target, placed: Placed, def: bool) -> tree::Place<'_> {
    let Flags { undef, killed, dead, renamable } = placed.flags;
    let (register, slot) = match placed.location {
        Location::Reg(id) => (Some(Name::from(&target.registers[id].name)), None),
        Location::Slot(offset) => (None, Some(offset)),
        Location::Missing => (None, None),
    };
    tree::Place { register, slot, def, undef, killed, dead, renamable }
}

/// One step, with no tag, and with the name of its rule if it is a move.
pub fn lone_step<'a>(
    target: &'a Target,
    function: &'a Function,
    allocation: &'a Allocation,
    id: StepId,
) -> tree::Step<'a> {
    let op = allocation.form(function, id).map(|(_, op)| op);
    let is_def =
        |position: usize| op.map_or(position == 0, |op| op.operands[position].role.is_def());
    let operands = allocation.operands(id).iter().enumerate();
    let mut step = tree::Step {
        operands: operands.map(|(at, &placed)| place(target, placed, is_def(at))).collect(),
        ..tree::Step::default()
    };
    if let Some(op) = op {
        (step.opcode, step.immediates) = (Name::from(&op.opcode), Name::from(&op.immediates));
    }
    match allocation.steps[id].action {
        Action::Move(rule) => {
            step.action = tree::Action::Move;
            step.rule = Some(Name::from(&target.moves[rule].name));
        }
        Action::Forget => step.action = tree::Action::Forget,
        Action::Op(_) | Action::Variant(_) => {}
    }
    step
}

impl<'a> Namer<'_, 'a> {
    pub fn allocation(&mut self, made: &Made<'a>) -> tree::Allocation<'a> {
        let (allocator, seconds, allocation) = *made;
        let mut names = self.blocks.clone();
        for index in names.len()..allocation.blocks.len() {
            names.push(self.block_labels.unused(format!("edge{index}")).into());
        }
        let mut rules = defaults::Rules::default();
        let blocks = allocation.block_ids().map(|block| tree::AllocatedBlock {
            name: names[block.index()].clone(),
            live_ins: allocation.live_ins(block).map(|list| self.indexed.register_list(list)),
            steps: allocation
                .step_ids(block)
                .map(|id| self.step(allocation, id, &mut rules))
                .collect(),
            successors: self.states_successors(allocation, block).then(|| {
                allocation.successors(block).iter().map(|to| names[to.index()].clone()).collect()
            }),
        });
        let is_slot = |operand: &Placed| matches!(operand.location, Location::Slot(_));
        let has_frame = allocation.frame_size > 0 || allocation.operands.iter().any(is_slot);
        tree::Allocation {
            blocks: blocks.collect(),
            allocator: allocator.into(),
            seconds,
            frame: has_frame.then_some(allocation.frame_size),
            variants: allocation.variants.iter().map(|variant| self.variant(variant)).collect(),
        }
    }

    /// All blocks do but those that return, as they do in the source.
    fn states_successors(&self, allocation: &Allocation, block: BlockId) -> bool {
        let source = self.function.blocks.get(block.index());
        !allocation.successors(block).is_empty() || source.is_none_or(|it| !it.edges.is_empty())
    }

    fn step(
        &self,
        allocation: &'a Allocation,
        id: StepId,
        rules: &mut defaults::Rules,
    ) -> tree::Step<'a> {
        let target = self.indexed.target;
        let mut step = lone_step(target, self.function, allocation, id);
        match allocation.steps[id].action {
            Action::Op(op) => step.opcode = self.opcodes[op.index()].clone(),
            Action::Variant(variant) => {
                step.opcode = tagged(&allocation.variants[variant].op.opcode, 1, false);
                step.variant = Some(variant.0);
            }
            Action::Move(rule) => {
                let ends = [0, 1].map(|position| allocation.operands(id)[position].location);
                if self.style == Style::Brief && rules.choose(target, ends) == Some(rule) {
                    step.rule = None;
                }
            }
            Action::Forget => {}
        }
        step
    }

    fn op_name(&self, op: OpId) -> tree::OpName<'a> {
        let immediates = Name::from(&self.function.ops[op].immediates);
        tree::OpName { opcode: self.opcodes[op.index()].clone(), immediates }
    }

    fn variant(&mut self, variant: &'a Variant) -> tree::Variant<'a> {
        let bindings = variant.bindings.iter().map(|binding| match binding {
            Binding::Operand(position) => tree::Binding::Operand(*position),
            Binding::Computed { op, inputs } => {
                tree::Binding::Computed { op: self.op_name(*op), inputs: inputs.clone() }
            }
            Binding::Absent => tree::Binding::Absent,
        });
        tree::Variant {
            bindings: bindings.collect(),
            base: self.op_name(variant.base),
            op: self.inst(tagged(&variant.op.opcode, 1, false), &variant.op, &[]),
        }
    }
}
