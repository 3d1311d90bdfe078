//! Ops: built from the source's instructions, and found again by their text.

use super::function::Source;
use crate::text::error::{Fault, Result};
use crate::text::name::{Name, label, split_tag};
use crate::text::{defaults, tree};
use crate::{Constraint, Op, OpId, Operand, OperandSpec, Role, wellformed};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The ops of a function. Instructions share one if they agree in all of it and in their tags.
#[derive(Default)]
pub(super) struct OpTable<'a> {
    by_tag: FxHashMap<&'a str, FxHashMap<Arc<Op>, OpId>>,
    /// By tagged opcode, immediates and number of operands: the first op, and whether there are
    /// others. A name with no number matches any.
    by_text: FxHashMap<(&'a str, &'a str, Option<usize>), (OpId, bool)>,
    /// By op: its tagged opcode.
    opcodes: Vec<&'a str>,
    /// The op and the operands being built, kept for their memory.
    scratch: (Op, Vec<Operand>),
}

impl<'a> Source<'a> {
    pub fn add_inst(&mut self, inst: &'a tree::Inst) -> Result<()> {
        let (mut op, mut operands) = std::mem::take(&mut self.ops.scratch);
        self.build_op(inst, &mut op, &mut operands)?;
        let id = self.intern(&op, &inst.opcode, &inst.immediates)?;
        self.function.add_inst(id, operands.drain(..));
        self.ops.scratch = (op, operands);
        Ok(())
    }

    pub fn declare_op(&mut self, inst: &'a tree::Inst) -> Result<()> {
        self.intern(&self.lone_op(inst)?, &inst.opcode, &inst.immediates).map(drop)
    }

    /// The op that `inst` declares.
    pub fn lone_op(&self, inst: &tree::Inst) -> Result<Op> {
        let mut op = Op::default();
        self.build_op(inst, &mut op, &mut Vec::new())?;
        Ok(op)
    }

    pub fn intern(&mut self, op: &Op, opcode: &'a Name, immediates: &'a str) -> Result<OpId> {
        let tag = split_tag(opcode).1;
        if let Some(&id) = self.ops.by_tag.get(tag).and_then(|ops| ops.get(op)) {
            return Ok(id);
        }
        wellformed::check_op(&self.scope.target, op)
            .map_err(|error| Fault::on(opcode, error.message))?;
        self.store_pieces(&op.clobbers, opcode)?;
        let id = self.function.add_op(op.clone());
        self.ops.by_tag.entry(tag).or_default().insert(self.function.ops[id].clone(), id);
        self.ops.opcodes.push(opcode);
        for count in [None, Some(op.operands.len())] {
            let entry = self.ops.by_text.entry((opcode, immediates, count));
            entry.and_modify(|(_, is_shared)| *is_shared = true).or_insert((id, false));
        }
        Ok(id)
    }

    /// Whether `step` can be the op `id`. A step with no tag matches any.
    pub fn is_op(&self, step: &tree::Step, id: OpId) -> bool {
        let (op, tag) = (&self.function.ops[id], split_tag(&step.opcode).1);
        let opcode = if tag.is_empty() { &op.opcode } else { self.ops.opcodes[id.index()] };
        *opcode == *step.opcode
            && op.immediates == *step.immediates
            && op.operands.len() == step.operands.len()
    }

    /// The op with this text and, if `count` is given, that many operands.
    pub fn find_op(
        &self,
        opcode: &'a Name,
        immediates: &'a str,
        count: Option<usize>,
    ) -> Option<(OpId, bool)> {
        self.ops.by_text.get(&(&**opcode, immediates, count)).copied()
    }

    fn build_op(&self, inst: &tree::Inst, op: &mut Op, operands: &mut Vec<Operand>) -> Result<()> {
        label(&inst.opcode).clone_into(&mut op.opcode);
        str::clone_into(&inst.immediates, &mut op.immediates);
        op.kind = inst.kind.unwrap_or_else(|| defaults::kind(&op.opcode));
        op.clobbers = self.clobbers(&inst.clobbers)?;
        (op.memory_limit, op.commutes, op.cheap) = (inst.memory_limit, inst.commutes, inst.cheap);
        op.operands.clear();
        for (position, tree) in inst.operands.iter().enumerate() {
            let lacks = |what| Fault::on(&inst.opcode, format!("operand {position} needs {what}"));
            let operand = self.operand(tree)?;
            let constraint = self.constraint(tree, operand)?.ok_or_else(|| lacks("a class"))?;
            let implied =
                || defaults::width(&self.scope.target, &self.function, operand, constraint);
            op.operands.push(OperandSpec {
                role: tree.role.unwrap_or(Role::Use),
                constraint,
                width: tree
                    .width
                    .or_else(implied)
                    .ok_or_else(|| lacks("a width, as in `bits 32`"))?,
                rest: tree.rest,
                tied: tree.tied,
                align: tree.align.unwrap_or(1),
            });
            operands.push(operand);
        }
        Ok(())
    }

    fn operand(&self, tree: &tree::Operand) -> Result<Operand> {
        let (offset, fresh) = (tree.offset, tree.fresh);
        match (&tree.var, &tree.register) {
            (Some(name), None) => Ok(Operand::Var { var: *self.vars.get(name)?, offset, fresh }),
            (None, Some(name)) if offset != 0 || fresh => {
                Err(Fault::on(name, "only a variable can be fresh or have an offset"))
            }
            (None, Some(name)) => Ok(Operand::Reg(*self.scope.names.registers.get(name)?)),
            (None, None) => Ok(Operand::Undefined),
            (Some(name), Some(_)) => {
                Err(Fault::on(name, "an operand has a variable or a register, not both"))
            }
        }
    }

    fn constraint(&self, tree: &tree::Operand, operand: Operand) -> Result<Option<Constraint>> {
        let (names, implied) = (&self.scope.names, defaults::constraint(&self.function, operand));
        let Some(stated) = &tree.constraint else { return Ok(implied) };
        Ok(Some(match stated {
            tree::Constraint::Class(name) => Constraint::Class(*names.classes.get(name)?),
            tree::Constraint::Fixed(name) => Constraint::Fixed(*names.registers.get(name)?),
            tree::Constraint::ClassOrMemory(Some(name)) => {
                Constraint::ClassOrMemory(*names.classes.get(name)?)
            }
            tree::Constraint::ClassOrMemory(None) => match implied {
                Some(Constraint::Class(class)) => Constraint::ClassOrMemory(class),
                _ => return Ok(None),
            },
            tree::Constraint::Memory => Constraint::Memory,
            tree::Constraint::Any => Constraint::Any,
        }))
    }
}
