//! Allocations.

use super::{BRACES, PARENTHESES, Writer};
use crate::text::tree::{Action, AllocatedBlock, Allocation, Binding, Place, Step, Variant};

impl Writer {
    pub(super) fn allocation(&mut self, allocation: &Allocation) {
        self.put("\nallocation ").name(&allocation.allocator).put(" {\n");
        if let Some(seconds) = allocation.seconds {
            self.put("  seconds ").show(seconds).put("\n");
        }
        if let Some(frame) = allocation.frame {
            self.put("  frame ").show(frame).put("\n");
        }
        for (number, variant) in allocation.variants.iter().enumerate() {
            self.put("  variant ").show(number).variant(variant);
        }
        allocation.blocks.iter().for_each(|block| self.allocated_block(block));
        self.put("}\n");
    }

    fn variant(&mut self, Variant { op, base, bindings }: &Variant) {
        self.put(" (").op_text(&base.opcode, &base.immediates).put(": ");
        self.list(", ", bindings, |this, binding| _ = this.binding(binding));
        self.put(") ").declaration(op);
    }

    fn binding(&mut self, binding: &Binding) -> &mut Self {
        match binding {
            Binding::Operand(position) => self.show(position),
            Binding::Computed { op, inputs } => {
                self.put("(").op_text(&op.opcode, &op.immediates).put(":");
                self.list(",", inputs, |this, input| _ = this.put(" ").show(input)).put(")")
            }
            Binding::Absent => self.put("absent"),
        }
    }

    fn allocated_block(&mut self, block: &AllocatedBlock) {
        self.name(&block.name).put(":");
        if let Some(registers) = &block.live_ins {
            self.put(" {live-ins").registers(registers).put("}");
        }
        block.steps.iter().for_each(|step| self.put("\n  ").step(step));
        if let Some(successors) = &block.successors {
            let ends_with_op = block.steps.last().is_some_and(|step| step.action == Action::Op);
            self.put(if ends_with_op { " ->" } else { "\n  ->" });
            self.list(",", successors, |this, name| _ = this.put(" ").name(name));
        }
        self.put("\n");
    }

    pub fn step(&mut self, step: &Step) {
        let defs = step.operands.iter().take_while(|place| place.def).count();
        let head = |this: &mut Self| {
            match (step.action, &step.rule) {
                (Action::Op, _) => this.op_text(&step.opcode, &step.immediates),
                (Action::Move, Some(rule)) => this.put("move ").name(rule),
                (Action::Move, None) => this.put("move"),
                (Action::Forget, _) => this.put("forget"),
            };
            !step.immediates.is_empty() || step.rule.is_some()
        };
        self.assignment(step.operands.split_at(defs), head, Self::place);
        self.attributes(BRACES, |this| _ = this.value("variant", step.variant));
    }

    pub fn place(&mut self, place: &Place, is_left: bool) {
        match (&place.register, place.slot) {
            (Some(name), _) => self.put("$").name(name),
            (None, Some(offset)) => self.put("[").show(offset).put("]"),
            (None, None) => self.put("?"),
        };
        self.attributes(PARENTHESES, |this| {
            this.flag("def", place.def && !is_left).flag("undef", place.undef);
            this.flag("killed", place.killed).flag("dead", place.dead);
            this.flag("renamable", place.renamable);
        });
    }
}
