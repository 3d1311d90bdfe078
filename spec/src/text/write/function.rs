//! Source functions.

use super::{BRACES, CLASS_KEYWORDS, PARENTHESES, Writer};
use crate::text::name::Name;
use crate::text::parse::OP_KINDS;
use crate::text::tree::{Block, Constraint, Edge, Function, Inst, Operand, Var};
use crate::{FrequencySource, Role};

/// The declarations yet to be written, each at the next mention of its variable.
type Pending<'p, 'a> = &'p [Var<'a>];

/// Variables that a `var` line declares.
const VARS_PER_LINE: usize = 6;

/// Takes the next declaration if it is that of `name`.
fn take<'p, 'a>(pending: &mut Pending<'p, 'a>, name: &Name) -> Option<&'p Var<'a>> {
    pending.first().filter(|var| var.name == *name)?;
    pending.split_off_first()
}

/// Whether declaring variables where they are mentioned declares them all, in order.
fn can_declare_in_place(function: &Function) -> bool {
    let mut pending = &function.vars[..];
    for block in &function.blocks {
        let operands = block.insts.iter().flat_map(|inst| &inst.operands);
        let args = block.edges.iter().flat_map(|edge| &edge.args);
        for name in block.params.iter().chain(operands.flat_map(|it| &it.var)).chain(args) {
            take(&mut pending, name);
        }
    }
    pending.is_empty()
}

/// Rust's shortest exact form, with an exponent where that is shorter.
fn real(value: Option<f64>) -> Option<String> {
    value.map(|value| format!("{value:?}").trim_end_matches(".0").to_owned())
}

impl Writer {
    pub(super) fn function(&mut self, function: &Function) {
        self.put("\nfunction ").name(&function.name).put(" {\n");
        if !function.file.is_empty() {
            self.put("  file ").name(&function.file).put("\n");
        }
        if let Some(source) = function.frequencies {
            match source {
                FrequencySource::Estimated => self.put("  frequencies estimated"),
                FrequencySource::Compiler => self.put("  frequencies compiler"),
                FrequencySource::Profile { entry_count } => {
                    self.put("  frequencies profile ").show(entry_count)
                }
            };
            self.put("\n");
        }
        self.sets(&function.sets);
        let mut pending = &function.vars[..];
        if !can_declare_in_place(function) {
            for vars in function.vars.chunks(VARS_PER_LINE) {
                self.put("  var ").list(", ", vars, |this, var| this.var(&var.name, &mut pending));
                self.put("\n");
            }
        }
        for (keyword, ops) in [("  op ", &function.ops), ("  extra-op ", &function.extra_ops)] {
            ops.iter().for_each(|op| self.put(keyword).declaration(op));
        }
        function.blocks.iter().for_each(|block| self.block(block, &mut pending));
        self.put("}\n");
    }

    pub(super) fn declaration(&mut self, op: &Inst) {
        self.operation(op);
        self.inst_attributes(op).put("\n");
    }

    fn var(&mut self, name: &Name, pending: &mut Pending) {
        self.put("%").name(name);
        if let Some(var) = take(pending, name) {
            self.put(":").name(&var.class).put(if var.unspillable { ":unspillable" } else { "" });
        }
    }

    fn var_list(&mut self, names: &[Name], pending: &mut Pending) -> &mut Self {
        if !names.is_empty() {
            self.put("(").list(", ", names, |this, name| this.var(name, pending)).put(")");
        }
        self
    }

    fn block(&mut self, block: &Block, pending: &mut Pending) {
        self.name(&block.name).var_list(&block.params, pending).put(":");
        self.attributes(BRACES, |this| _ = this.value("frequency", real(block.frequency)));
        for inst in &block.insts {
            self.put("\n  ").declaring_operation(inst, pending);
            self.inst_attributes(inst);
        }
        for (index, edge) in block.edges.iter().enumerate() {
            let before = match (block.edges.len(), index) {
                (1 | 2, 0) => " -> ",
                (2, _) => ", ",
                _ => "\n    -> ",
            };
            self.put(before).edge(edge, pending);
        }
        self.put("\n");
    }

    fn edge(&mut self, edge: &Edge, pending: &mut Pending) {
        self.name(&edge.to).var_list(&edge.args, pending).attributes(BRACES, |this| {
            this.value("frequency", real(edge.frequency)).flag("unsplittable", edge.unsplittable);
            if let Some(clobbers) = &edge.clobbers {
                this.key("clobbers").storage(clobbers);
            }
            if let Some(defs) = &edge.defs {
                this.key("defs").registers(defs);
            }
        });
    }

    /// An instruction without its attributes.
    pub fn operation(&mut self, inst: &Inst) {
        self.declaring_operation(inst, &mut Pending::default());
    }

    fn declaring_operation(&mut self, inst: &Inst, pending: &mut Pending) {
        let defs = inst.operands.iter().take_while(|it| it.role.is_some_and(Role::is_def)).count();
        let head = |this: &mut Self| {
            this.op_text(&inst.opcode, &inst.immediates);
            !inst.immediates.is_empty()
        };
        self.assignment(inst.operands.split_at(defs), head, |this, operand, is_left| {
            this.operand(operand, is_left, pending);
        });
    }

    fn inst_attributes(&mut self, inst: &Inst) -> &mut Self {
        self.attributes(BRACES, |this| {
            this.choice(&OP_KINDS, inst.kind).flag("cheap", inst.cheap);
            this.value("commutes", inst.commutes.map(|(a, b)| format!("{a} {b}")));
            this.value("memory-limit", inst.memory_limit).clobbers(&inst.clobbers);
            this.value("line", (inst.line != 0).then_some(inst.line));
            this.value(
                "file",
                (!inst.file.is_empty()).then(|| serde_json::Value::from(&*inst.file)),
            );
        })
    }

    fn operand(&mut self, operand: &Operand, is_left: bool, pending: &mut Pending) {
        let mut width = operand.width;
        match (&operand.var, &operand.register) {
            (Some(name), _) => {
                self.var(name, pending);
                if let Some(width) = width.take() {
                    self.show(format_args!("[{}..{}]", operand.offset, operand.offset + width));
                }
            }
            (None, Some(name)) => _ = self.put("$").name(name),
            (None, None) => _ = self.put("_"),
        }
        self.attributes(PARENTHESES, |this| {
            this.flag("def", operand.role == Some(Role::Def) && !is_left);
            this.flag("early", operand.role == Some(Role::EarlyDef));
            this.flag("late", operand.role == Some(Role::LateUse));
            if let Some(constraint) = &operand.constraint {
                this.constraint(constraint);
            }
            this.value("bits", width).value("tied", operand.tied).rest(operand.rest);
            this.flag("fresh", operand.fresh).value("align", operand.align);
        });
    }

    fn constraint(&mut self, constraint: &Constraint) -> &mut Self {
        match constraint {
            Constraint::Class(class) => self.key("").name_but(class, CLASS_KEYWORDS),
            Constraint::Fixed(register) => self.key("$").name(register),
            Constraint::ClassOrMemory(Some(class)) => {
                self.key("").name_but(class, CLASS_KEYWORDS).put(" or-mem")
            }
            Constraint::ClassOrMemory(None) => self.key("or-mem"),
            Constraint::Memory => self.key("mem"),
            Constraint::Any => self.key("any"),
        }
    }
}
