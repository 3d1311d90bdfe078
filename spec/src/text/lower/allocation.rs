//! Allocations. A wrong one is lowered as it stands, for the validator to refute.

use super::Names;
use super::function::Source;
use crate::text::error::{Fault, Result};
use crate::text::name::{Name, label};
use crate::text::{defaults, tree};
use crate::{
    Action, Allocation, Binding, BlockId, Constraint, Flags, Location, MoveId, Op, OpId,
    OperandSpec, Placed, Role, StepId, Variant, VariantId,
};

impl<'a> Source<'a> {
    pub fn allocation(&mut self, tree: &'a tree::Allocation) -> Result<Allocation> {
        let mut allocation = Allocation::default();
        for variant in &tree.variants {
            allocation.variants.push(self.variant(variant)?);
        }
        let mut blocks = vec![None; self.function.blocks.len()];
        let mut names = Names::<&str, BlockId>::new("block");
        for block in &tree.blocks {
            let id = self.blocks.map.get(&*block.name).copied().unwrap_or_else(|| {
                blocks.push(None);
                BlockId::new(blocks.len() - 1)
            });
            names.define(&block.name, id)?;
            blocks[id.index()] = Some(block);
        }
        let mut rules = defaults::Rules::default();
        for (index, block) in blocks.into_iter().enumerate() {
            let id = allocation.add_block(self.successors(index, block, &names)?);
            let Some(block) = block else { continue };
            if let Some(registers) = &block.live_ins {
                allocation.set_live_ins(id, self.scope.names.register_list(registers)?);
            }
            self.add_steps(&mut allocation, id, &block.steps, &mut rules)?;
        }
        allocation.frame_size = tree.frame.unwrap_or_else(|| self.frame_needed(&allocation));
        (allocation.check(&self.scope.target, &self.function))
            .map_err(|error| Fault::on(&tree.allocator, error.message))?;
        Ok(allocation)
    }

    fn successors(
        &self,
        index: usize,
        block: Option<&tree::AllocatedBlock>,
        names: &Names<&str, BlockId>,
    ) -> Result<Vec<BlockId>> {
        let find = |name: &Name| match self.blocks.map.get(&**name) {
            Some(id) => Ok(*id),
            None => names.get(name).copied(),
        };
        match (block, self.function.blocks.get(index)) {
            (Some(tree::AllocatedBlock { successors: Some(stated), .. }), _) => {
                stated.iter().map(find).collect()
            }
            (_, Some(source)) => {
                Ok(self.function.edges[source.edges.range()].iter().map(|edge| edge.to).collect())
            }
            (block, None) => {
                let name = block.map(|block| block.name.clone()).unwrap_or_default();
                let message =
                    format!("the source has no block {name}; an edge block needs `-> successor`");
                Err(Fault::on(&name, message))
            }
        }
    }

    fn add_steps(
        &mut self,
        allocation: &mut Allocation,
        block: BlockId,
        steps: &'a [tree::Step],
        rules: &mut defaults::Rules,
    ) -> Result<()> {
        let mut effects = defaults::effects(&self.function, block).into_iter().peekable();
        let mut operands = Vec::new();
        for step in steps {
            for place in &step.operands {
                operands.push(self.placed(place)?);
            }
            let action = match (step.action, step.variant) {
                (tree::Action::Op, None) => Action::Op(self.op_of(step, effects.peek().copied())?),
                (tree::Action::Op, Some(number)) => variant_of(step, number, allocation)?,
                (tree::Action::Move, None) => Action::Move(self.rule_of(step, &operands, rules)?),
                (tree::Action::Forget, None) if operands.len() == 1 => Action::Forget,
                (tree::Action::Forget, None) => {
                    return Err(Fault::on(&step.opcode, "`forget` takes one register"));
                }
                (_, Some(_)) => return Err(Fault::on(&step.opcode, "only an op has variants")),
            };
            let id = allocation.add_step(action, operands.drain(..));
            if let Some((_, op)) = allocation.form(&self.function, id) {
                let mut places = op.operands.iter().zip(&step.operands);
                if let Some(position) = places.position(|(spec, at)| at.def && !spec.role.is_def())
                {
                    let message = format!("operand {position} of {} is no def", step.opcode);
                    return Err(Fault::on(&step.opcode, message));
                }
                effects.next_if(|_| op.kind.is_effect());
            }
        }
        Ok(())
    }

    /// The source's next effect if the text agrees, else the op with that text, else a new effect.
    fn op_of(&mut self, step: &'a tree::Step, next_effect: Option<OpId>) -> Result<OpId> {
        if let Some(effect) = next_effect.filter(|&effect| self.is_op(step, effect)) {
            return Ok(effect);
        }
        match self.find_op(&step.opcode, &step.immediates, Some(step.operands.len())) {
            // An effect out of its place is wrong whichever one it is.
            Some((op, true)) if !self.function.ops[op].kind.is_effect() => {
                Err(ambiguous(&step.opcode))
            }
            Some((op, _)) => Ok(op),
            None => self.intern(&unknown_op(step), &step.opcode, &step.immediates),
        }
    }

    fn rule_of(
        &self,
        step: &tree::Step,
        operands: &[Placed],
        rules: &mut defaults::Rules,
    ) -> Result<MoveId> {
        let [to, from] = operands else {
            return Err(Fault::on(&step.opcode, "a move has one destination and one origin"));
        };
        match &step.rule {
            Some(name) => self.scope.names.moves.get(name).copied(),
            None => (rules.choose(&self.scope.target, [to.location, from.location]))
                .ok_or_else(|| Fault::on(&step.opcode, "the target has no moves")),
        }
    }

    fn placed(&self, place: &tree::Place) -> Result<Placed> {
        let location = match (&place.register, place.slot) {
            (Some(name), None) => Location::Reg(*self.scope.names.registers.get(name)?),
            (None, Some(offset)) => Location::Slot(offset),
            (None, None) => Location::Missing,
            (Some(name), Some(_)) => {
                return Err(Fault::on(name, "a location is a register or a slot, not both"));
            }
        };
        let tree::Place { undef, killed, dead, renamable, .. } = *place;
        Ok(Placed { location, flags: Flags { undef, killed, dead, renamable } })
    }

    fn variant(&mut self, tree: &'a tree::Variant) -> Result<Variant> {
        let op = self.lone_op(&tree.op)?;
        self.store_pieces(&op.clobbers, &tree.op.opcode)?;
        let binding = |binding: &'a tree::Binding| match binding {
            tree::Binding::Operand(position) => Ok(Binding::Operand(*position)),
            tree::Binding::Computed { op, inputs } => {
                Ok(Binding::Computed { op: self.named_op(op)?, inputs: inputs.clone() })
            }
            tree::Binding::Absent => Ok(Binding::Absent),
        };
        let bindings = tree.bindings.iter().map(binding).collect::<Result<_>>()?;
        Ok(Variant { op, base: self.named_op(&tree.base)?, bindings })
    }

    fn named_op(&self, tree::OpName { opcode, immediates }: &'a tree::OpName) -> Result<OpId> {
        match self.find_op(opcode, immediates, None) {
            Some((op, false)) => Ok(op),
            Some((_, true)) => Err(ambiguous(opcode)),
            None => Err(Fault::on(opcode, format!("the source has no op {opcode} with this text"))),
        }
    }

    /// The end of the last slot.
    fn frame_needed(&self, allocation: &Allocation) -> u32 {
        let mut frame = 0;
        for id in (0..allocation.steps.len()).map(StepId::new) {
            for (position, operand) in allocation.operands(id).iter().enumerate() {
                let Location::Slot(offset) = operand.location else { continue };
                let width = match (allocation.steps[id].action, allocation.form(&self.function, id))
                {
                    (Action::Move(rule), _) => self.scope.target.moves[rule].width,
                    (_, form) => form.map_or(0, |(_, op)| op.operands[position].width),
                };
                frame = offset.saturating_add(width.div_ceil(8).into()).max(frame);
            }
        }
        frame
    }
}

fn variant_of(step: &tree::Step, number: u32, allocation: &Allocation) -> Result<Action> {
    let agrees = allocation.variants.get(number as usize).is_some_and(|Variant { op, .. }| {
        (op.opcode.as_str(), op.immediates.as_str(), op.operands.len())
            == (label(&step.opcode), &step.immediates, step.operands.len())
    });
    if !agrees {
        let message = format!("no variant {number} has this text and number of operands");
        return Err(Fault::on(&step.opcode, message));
    }
    Ok(Action::Variant(VariantId(number)))
}

/// An effect that the source does not have, so that rule L2 refutes it.
fn unknown_op(step: &tree::Step) -> Op {
    let spec = |place: &tree::Place| {
        OperandSpec::new(if place.def { Role::Def } else { Role::Use }, Constraint::Any, 8)
    };
    Op {
        opcode: label(&step.opcode).to_owned(),
        immediates: String::from(&*step.immediates),
        operands: step.operands.iter().map(spec).collect(),
        ..Op::default()
    }
}

fn ambiguous(opcode: &Name) -> Fault {
    let advice = "tell them apart with tags such as `#1` and `#2`, there and here";
    Fault::on(opcode, format!("several ops of the source are written {opcode}; {advice}"))
}
