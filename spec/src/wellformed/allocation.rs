//! What makes an allocation well formed, whether or not it is right.

use super::{Checked, Malformed, check_count, check_op, check_registers, inside};
use crate::{
    Action, Allocation, Binding, Function, Location, OpKind, Rest, Role, Target, Variant, limits,
};

fn check_variant(target: &Target, function: &Function, variant: &Variant) -> Checked {
    check_op(target, &variant.op)?;
    require!(variant.base.index() < function.ops.len(), "there is no op {}", variant.base.0);
    let (base, own) = (&function.ops[variant.base], &variant.op.operands);
    require!(variant.op.kind == base.kind, "it is not of the same kind as `{}`", base.text());
    require!(
        variant.bindings.len() == base.operands.len(),
        "it needs one binding per operand of `{}`",
        base.text()
    );
    let own_use = |position: u16| own.get(usize::from(position)).filter(|spec| !spec.role.is_def());
    let mut bound_defs = Vec::new();
    for (position, (binding, spec)) in variant.bindings.iter().zip(&base.operands).enumerate() {
        let fits = match (binding, spec.role.is_def()) {
            (Binding::Operand(to), false) => own_use(*to).is_some_and(|to| {
                to.width == spec.width || to.width < spec.width && base.kind.is_effect()
            }),
            (Binding::Operand(to), true) => {
                bound_defs.push(usize::from(*to));
                own.get(usize::from(*to)).is_some_and(|to| {
                    to.width == spec.width || to.width > spec.width && spec.rest == Rest::Zeroes
                })
            }
            (Binding::Computed { op, inputs }, false) => {
                function.ops.get(op.index()).is_some_and(|op| {
                    let uses = op
                        .operands
                        .iter()
                        .filter(|spec| !spec.role.is_def())
                        .map(|spec| Some(spec.width));
                    op.kind == OpKind::Pure
                        && op.operands.first().is_some_and(|result| {
                            result.role == Role::Def && result.width >= spec.width
                        })
                        && uses
                            .eq(inputs.iter().map(|&input| own_use(input).map(|spec| spec.width)))
                })
            }
            (Binding::Absent, is_def) => is_def,
            (Binding::Computed { .. }, true) => false,
        };
        require!(fits, "the binding of operand {position} has the wrong role or width");
    }
    bound_defs.sort_unstable();
    let own_defs = (0..own.len()).filter(|&position| own[position].role.is_def());
    require!(
        own_defs.eq(bound_defs),
        "each of its defs must stand for one def of `{}`",
        base.text()
    );
    Ok(())
}

impl Allocation {
    /// Checks that the allocation can be read at all, given a well-formed `function`. Whether it is
    /// right is for the validator to say.
    pub fn check(&self, target: &Target, function: &Function) -> Result<(), Malformed> {
        check_count("allocated instructions", self.steps.len(), limits::STEPS)?;
        check_count("bytes of frame", self.frame_size as usize, limits::FRAME_BYTES)?;
        require!(
            self.blocks.len() >= function.blocks.len(),
            "the allocation lacks a block of the source"
        );
        require!(
            self.successors.iter().all(|to| to.index() < self.blocks.len()),
            "a successor is no block"
        );
        check_registers(target, &self.live_ins)?;
        for variant in &self.variants {
            check_variant(target, function, variant)
                .map_err(|error| error.within(format!("variant `{}`", variant.op.text())))?;
        }
        let mut steps = 0;
        for block in &self.blocks {
            let listed = inside(block.successors, &self.successors)
                && inside(block.live_ins.unwrap_or_default(), &self.live_ins);
            require!(
                listed && block.steps.start == steps && inside(block.steps, &self.steps),
                "the blocks do not tile the allocation"
            );
            steps = block.steps.end;
        }
        require!(steps as usize == self.steps.len(), "the blocks do not tile the allocation");
        for (index, step) in self.steps.iter().enumerate() {
            let count = match step.action {
                Action::Op(op) => function.ops.get(op.index()).map(|op| op.operands.len()),
                Action::Variant(variant) => {
                    self.variants.get(variant.index()).map(|variant| variant.op.operands.len())
                }
                Action::Move(rule) => target.moves.get(rule.index()).map(|_| 2),
                Action::Forget => Some(1),
            };
            require!(
                inside(step.operands, &self.operands) && count == Some(step.operands.len()),
                "allocated instruction {index} is unknown or has the wrong number of operands"
            );
        }
        for operand in &self.operands {
            if let Location::Reg(register) = operand.location {
                check_registers(target, &[register])?;
            }
        }
        Ok(())
    }
}
