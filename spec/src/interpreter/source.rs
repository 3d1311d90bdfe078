//! Rules E2 and E3: the instructions of the source function.

use super::storage::{Extent, Write, of_operand};
use super::value::Bit;
use super::{Machine, OperandBits, bits};
use crate::{InstId, OpKind, Operand, Rest};

impl Machine<'_> {
    fn source_extents(&self, inst: InstId, position: usize) -> Vec<Extent> {
        let width = self.function.op(inst).operands[position].width;
        of_operand(self.target, self.function, self.function.operands(inst)[position], width)
    }

    pub(super) fn source_reads(&mut self, inst: InstId) -> OperandBits {
        let specs = self.function.op(inst).operands.iter().enumerate();
        let read = |(position, spec): (usize, &crate::OperandSpec)| {
            let mut read = bits(&self.source.read(&self.source_extents(inst, position)));
            read.resize(if spec.role.is_def() { 0 } else { spec.width.into() }, Bit::Undefined);
            read
        };
        specs.map(read).collect()
    }

    /// Rule E2, after the reads, in the source.
    pub(super) fn source_writes(&mut self, inst: InstId, results: &OperandBits) {
        let (function, op) = (self.function, self.function.op(inst));
        op.clobbers.iter().for_each(|&piece| self.source.undefine(&piece.into(), Write::None));
        let defs = || op.operands.iter().enumerate().filter(|(_, spec)| spec.role.is_def());
        for (position, spec) in defs() {
            if let Operand::Var { var, fresh, .. } = function.operands(inst)[position]
                && (fresh || spec.width == self.target.classes[function.vars[var].class].width)
            {
                self.source.undefine_variable(function, var);
            }
        }
        for (position, spec) in defs() {
            let rest = if op.kind == OpKind::Undefine && spec.rest == Rest::Zeroes {
                Rest::Trashes
            } else {
                spec.rest
            };
            self.source.write(
                &self.source_extents(inst, position),
                &results[position],
                rest,
                Write::None,
            );
        }
    }

    /// Runs a source instruction that is no effect.
    pub(super) fn source_inst(&mut self, inst: InstId) {
        let (op, reads) = (self.function.op(inst), self.source_reads(inst));
        if op.kind == OpKind::Copy {
            let above = self.source_extents(inst, 1).last().map(|input| self.source.above(input));
            let above = self.source.read(above.as_slice());
            self.source_writes(inst, &vec![reads[1].clone()]);
            if op.operands[0].rest == Rest::Zeroes {
                self.source.inherit_zeros(&self.source_extents(inst, 0), &above);
            }
        } else if op.kind == OpKind::Pure {
            let results = self.apply(self.function.insts[inst].op, &reads.concat());
            self.source_writes(inst, &results);
        } else {
            self.source_writes(
                inst,
                &op.operands.iter().map(|spec| vec![Bit::Undefined; spec.width.into()]).collect(),
            );
        }
    }
}
