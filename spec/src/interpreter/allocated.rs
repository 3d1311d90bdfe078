//! Rules E2, E5 and E7: the instructions of the allocation.

use super::storage::{Stored, Write, of_location};
use super::value::Bit;
use super::{Machine, OperandBits, bits};
use crate::{Action, Binding, Location, Op, OpId, Placed, Rest, StepId};

impl Machine<'_> {
    pub(super) fn read_placed(&mut self, step: StepId, placed: Placed, width: u16) -> Vec<Stored> {
        let mut read = Vec::new();
        for extent in of_location(self.target, placed.location, width) {
            let mut part = self.allocated.read(std::slice::from_ref(&extent));
            if placed.flags.undef && self.allocated.honours_flags(&extent) {
                for stored in &mut part {
                    (stored.bit, stored.write, stored.first_write) =
                        (Bit::Undefined, Write::Flag(step), Write::Flag(step));
                }
            }
            read.extend(part);
        }
        read
    }

    /// Rule E7: what `step` has for each operand of its base op.
    pub(super) fn bindings(&self, step: StepId) -> Vec<Binding> {
        match self.allocation.steps[step].action {
            Action::Variant(variant) => self.allocation.variants[variant].bindings.clone(),
            _ => (0..self.allocation.operands(step).len() as u16).map(Binding::Operand).collect(),
        }
    }

    /// What an op or a variant reads for each position of its base op.
    pub(super) fn allocated_reads(&mut self, step: StepId, base: OpId, form: &Op) -> OperandBits {
        let operands = self.allocation.operands(step);
        let read = |machine: &mut Self, at: u16| {
            bits(&machine.read_placed(
                step,
                operands[usize::from(at)],
                form.operands[usize::from(at)].width,
            ))
        };
        let positions = self.bindings(step).into_iter().zip(&self.function.ops[base].operands);
        let reads = positions.map(|(binding, spec)| match binding {
            Binding::Operand(at) if !spec.role.is_def() => read(self, at),
            Binding::Computed { op, inputs } => {
                let inputs: Vec<Bit> = inputs.iter().flat_map(|&at| read(self, at)).collect();
                self.apply(op, &inputs)[0][..spec.width.into()].to_vec()
            }
            _ => Vec::new(),
        });
        reads.collect()
    }

    fn undefine_register(&mut self, location: Location, write: Write) {
        let Location::Reg(register) = location else { return };
        for &piece in &self.target.registers[register].pieces {
            if self.allocated.honours_flags(&piece.into()) {
                self.allocated.undefine(&piece.into(), write);
            }
        }
    }

    /// Rules E2 and E5, after the reads: `defs` has the bits and the rest of each operand written.
    fn finish_step(
        &mut self,
        step: StepId,
        clobbers: &[crate::Piece],
        defs: &[Option<(Vec<Bit>, Rest)>],
    ) {
        let operands = || self.allocation.operands(step).iter().zip(defs);
        let killed: Vec<Location> = operands()
            .filter(|(placed, def)| placed.flags.killed && def.is_none())
            .map(|(placed, _)| placed.location)
            .collect();
        let written: Vec<_> =
            operands().filter_map(|(placed, def)| Some((*placed, def.as_ref()?))).collect();
        killed.into_iter().for_each(|location| self.undefine_register(location, Write::Flag(step)));
        clobbers
            .iter()
            .for_each(|&piece| self.allocated.undefine(&piece.into(), Write::Clobber(step)));
        for (placed, (value, rest)) in &written {
            let rest =
                if matches!(placed.location, Location::Slot(_)) { Rest::Keeps } else { *rest };
            self.allocated.write(
                &of_location(self.target, placed.location, value.len() as u16),
                value,
                rest,
                Write::Def(step),
            );
        }
        written
            .iter()
            .filter(|(placed, _)| placed.flags.dead)
            .for_each(|(placed, _)| self.undefine_register(placed.location, Write::Flag(step)));
    }

    /// Writes the `results` of the base op of an op or a variant.
    pub(super) fn allocated_writes(&mut self, step: StepId, results: &OperandBits) {
        let Some((_, form)) = self.allocation.form(self.function, step) else { return };
        let mut defs = vec![None; form.operands.len()];
        for (binding, result) in
            self.bindings(step).into_iter().zip(results).filter(|(_, result)| !result.is_empty())
        {
            if let Binding::Operand(at) = binding {
                let (mut value, spec) = (result.clone(), &form.operands[usize::from(at)]);
                value.resize(spec.width.into(), Bit::Zero);
                defs[usize::from(at)] = Some((value, spec.rest));
            }
        }
        self.finish_step(step, &form.clobbers, &defs);
    }

    /// Runs `step` and returns true, unless it is an effect.
    pub(super) fn run_unless_effect(&mut self, step: StepId) -> bool {
        let operands = self.allocation.operands(step);
        match (self.allocation.steps[step].action, self.allocation.form(self.function, step)) {
            (_, Some((_, form))) if form.kind.is_effect() => return false,
            (_, Some((base, form))) => {
                let inputs = self.allocated_reads(step, base, form).concat();
                let results = self.apply(base, &inputs);
                self.allocated_writes(step, &results);
            }
            (Action::Move(rule), _) => {
                let rule = &self.target.moves[rule];
                let moved = self.read_placed(step, operands[1], rule.width);
                self.finish_step(step, &rule.clobbers, &[Some((bits(&moved), rule.rest)), None]);
                if !operands[0].flags.dead {
                    self.allocated.inherit_history(
                        &of_location(self.target, operands[0].location, rule.width),
                        &moved,
                    );
                }
            }
            _ => self.undefine_register(operands[0].location, Write::Def(step)),
        }
        true
    }
}
