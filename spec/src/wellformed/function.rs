//! What makes a source function well formed.

use super::{Checked, Malformed, check_count, check_op, check_pieces, check_registers, inside};
use crate::{Function, InstId, Op, OpKind, Operand, OperandSpec, Span, Target, limits};
use rustc_hash::FxHashSet;

#[inline]
fn check_operand(
    target: &Target,
    function: &Function,
    op: &Op,
    spec: &OperandSpec,
    operand: Operand,
) -> Checked {
    match operand {
        Operand::Var { var, offset, .. } => {
            require!(var.index() < function.vars.len(), "there is no variable {}", var.0);
            let width = target.classes[function.vars[var].class].width;
            let end = u32::from(offset) + u32::from(spec.width);
            require!(
                end <= width.into(),
                "bits {offset}..{end} are not in the {width}-bit `{}`",
                function.var_name(var)
            );
        }
        Operand::Reg(id) => {
            check_registers(target, &[id])?;
            let register = &target.registers[id];
            require!(
                register.width() >= spec.width.into(),
                "`{}` has fewer than {} bits",
                register.name,
                spec.width
            );
            let floats = spec.role.is_def() && !op.kind.is_effect();
            require!(
                !(floats && target.is_reserved(id)),
                "only an effect may write the reserved `{}`",
                register.name
            );
        }
        Operand::Undefined => {
            require!(!spec.role.is_def(), "a def needs a variable or a register");
        }
    }
    Ok(())
}

impl Function {
    /// Checks that the function has a meaning on `target`. Everything else assumes that it does.
    pub fn check(&self, target: &Target) -> Result<(), Malformed> {
        check_count("instructions", self.insts.len(), limits::INSTRUCTIONS)?;
        check_count("variables", self.vars.len(), limits::VARIABLES)?;
        check_count("operands", self.operands.len() + self.var_lists.len(), limits::OPERANDS)?;
        check_count("edges", self.edges.len(), limits::EDGES)?;
        require!(
            self.blocks.first().is_some_and(|entry| entry.params.is_empty()),
            "a function starts with a block that has no parameters"
        );
        require!(
            self.vars.iter().all(|var| var.class.index() < target.classes.len()),
            "a variable has no class"
        );
        require!(
            self.var_lists.iter().all(|var| var.index() < self.vars.len()),
            "a parameter or argument is no variable"
        );
        for op in &self.ops {
            check_op(target, op).map_err(|error| error.within(format!("`{}`", op.text())))?;
        }
        let (mut insts, mut edges) = (0, 0);
        for block in &self.blocks {
            let follows = block.insts.start == insts && block.edges.start == edges;
            let fits = inside(block.insts, &self.insts) && inside(block.edges, &self.edges);
            require!(
                follows && fits && inside(block.params, &self.var_lists),
                "the blocks do not tile the function"
            );
            (insts, edges) = (block.insts.end, block.edges.end);
        }
        require!(
            insts as usize == self.insts.len() && edges as usize == self.edges.len(),
            "the blocks do not tile the function"
        );
        for block in self.block_ids() {
            let place = || format!("block `{}`", self.block_name(block));
            let Span { start, end } = self.blocks[block].insts;
            for inst in self.inst_ids(block) {
                self.check_inst(target, inst, inst.0 + 1 == end).map_err(|error| Malformed {
                    inst: Some(inst),
                    ..error.within(format!("{}, instruction {}", place(), inst.0 - start))
                })?;
            }
            self.check_block(target, block).map_err(|error| Malformed {
                inst: self.inst_ids(block).next_back(),
                ..error.within(place())
            })?;
        }
        Ok(())
    }

    #[inline]
    fn check_inst(&self, target: &Target, id: InstId, is_last: bool) -> Checked {
        let inst = self.insts[id];
        require!(
            inst.op.index() < self.ops.len() && inside(inst.operands, &self.operands),
            "an index is out of range"
        );
        let op = self.op(id);
        require!(
            inst.operands.len() == op.operands.len(),
            "`{}` takes {} operands",
            op.text(),
            op.operands.len()
        );
        require!(!is_last || op.kind.is_effect(), "a block must end with an effectful instruction");
        require!(
            is_last || op.kind != OpKind::ReturnsTwice,
            "a returns-twice call must end its block"
        );
        op.operands
            .iter()
            .zip(self.operands(id))
            .try_for_each(|(spec, &operand)| check_operand(target, self, op, spec, operand))
    }

    fn check_block(&self, target: &Target, block: crate::BlockId) -> Checked {
        let is_frequency = |value: f64| (0.0..=limits::FREQUENCY).contains(&value);
        require!(
            !self.blocks[block].insts.is_empty(),
            "a block must end with an effectful instruction"
        );
        require!(
            is_frequency(self.blocks[block].frequency),
            "a frequency must be from 0 to {:e}",
            limits::FREQUENCY
        );
        let params = self.params(block);
        let repeated = match params.len() {
            0..=16 => params.iter().enumerate().any(|(i, param)| params[..i].contains(param)),
            _ => params.iter().collect::<FxHashSet<_>>().len() < params.len(),
        };
        require!(!repeated, "a parameter is repeated");
        let width = |var: &crate::VarId| target.classes[self.vars[*var].class].width;
        for id in self.edge_ids(block) {
            let edge = &self.edges[id];
            require!(
                edge.to.index() < self.blocks.len() && inside(edge.args, &self.var_lists),
                "an index is out of range"
            );
            require!(edge.to.0 != 0, "no edge may lead to the entry block; add a block before it");
            require!(
                is_frequency(edge.frequency),
                "a frequency must be from 0 to {:e}",
                limits::FREQUENCY
            );
            let (args, params) = (self.args(id), self.params(edge.to));
            require!(
                args.len() == params.len()
                    && args.iter().zip(params).all(|(arg, param)| width(arg) == width(param)),
                "the arguments do not match the parameters of `{}` in number and width",
                self.block_name(edge.to)
            );
            if let Some(effect) = &edge.effect {
                check_pieces(target, &effect.clobbers)?;
                check_registers(target, &effect.defs)?;
            }
        }
        Ok(())
    }
}
