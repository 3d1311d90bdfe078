//! Targets.

use super::{BRACES, CLASS_KEYWORDS, Writer};
use crate::text::name::Name;
use crate::text::parse::CELL_KINDS;
use crate::text::tree::{Class, Move, Target};

impl Writer {
    pub(super) fn target(&mut self, target: &Target) {
        self.put("\ntarget ").name(&target.name).put(" {\n");
        let mut bank = target.banks.last();
        for name in &target.banks {
            self.put("  bank ").name(name).put("\n");
        }
        for cell in &target.cells {
            if let Some(name) = cell.bank.as_ref().filter(|&name| Some(name) != bank) {
                self.put("  bank ").name(bank.insert(name)).put("\n");
            }
            self.put("  cell ").name(&cell.name).put(" ").show(cell.width);
            self.attributes([" ", ""], |this| _ = this.choice(&CELL_KINDS, cell.kind)).put("\n");
        }
        for register in &target.registers {
            self.put("  register $").name(&register.name);
            self.put(" =").storage(&register.pieces).put("\n");
        }
        target.classes.iter().for_each(|class| self.class(class));
        target.moves.iter().for_each(|rule| self.rule(rule));
        if !target.callee_saved.is_empty() {
            self.put("  callee-saved").registers(&target.callee_saved).put("\n");
        }
        self.put("}\n");
    }

    fn class(&mut self, class: &Class) {
        self.put("  class ").name(&class.name).put(" =").registers(&class.members);
        self.attributes(BRACES, |this| {
            this.value("bits", class.width).flag("unspillable", class.unspillable);
            this.value("spill", class.spill_bytes).value("align", class.spill_align);
            if let Some(order) = &class.order {
                this.key("order").registers(order);
            }
        });
        self.put("\n");
    }

    fn rule(&mut self, rule: &Move) {
        self.put("  move ").name(&rule.name).put(": ");
        self.endpoint(&rule.to).put(" = ").endpoint(&rule.from);
        self.attributes(BRACES, |this| {
            this.value("bits", rule.width).rest(rule.rest).value("align", rule.align);
            this.clobbers(&rule.clobbers);
        });
        self.put("\n");
    }

    fn endpoint(&mut self, class: &Option<Name>) -> &mut Self {
        match class {
            Some(class) => self.name_but(class, CLASS_KEYWORDS),
            None => self.put("mem"),
        }
    }
}
