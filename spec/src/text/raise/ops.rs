//! Ops as instructions, and the tags that they need.

use super::{Made, Style};
use crate::text::name::{Name, tagged};
use crate::text::{defaults, tree};
use crate::{
    Action, Allocation, Binding, Constraint, Function, Op, OpId, Operand, OperandSpec, Role,
    Target, VarId,
};
use rustc_hash::FxHashMap;

/// By op, its opcode. It has a tag if an equal op comes before it, or if it shares its text and an
/// allocation has to find it by that text.
pub(super) fn opcodes<'a>(style: Style, function: &'a Function, made: &[Made]) -> Vec<Name<'a>> {
    let is_sought = |op: &Op| style == Style::Explicit && !op.kind.is_effect();
    let mut sought: Vec<bool> = function.ops.iter().map(|op| is_sought(op)).collect();
    for (_, _, allocation) in made {
        mark_sought(function, allocation, &mut sought);
    }
    let text = |op: &'a Op| (op.opcode.as_str(), op.immediates.as_str());
    let mut by_text = FxHashMap::<_, (usize, usize)>::default();
    for op in &function.ops {
        by_text.entry(text(op)).or_default().0 += 1;
    }
    let mut untagged = rustc_hash::FxHashSet::<&Op>::default();
    let name = |(op, sought): (&'a std::sync::Arc<Op>, bool)| {
        let (count, number) = by_text.entry(text(op)).or_default();
        *number += 1;
        tagged(&op.opcode, *number, *count > 1 && (sought || !untagged.insert(op)))
    };
    function.ops.iter().zip(sought).map(name).collect()
}

/// Marks the ops that `allocation` uses other than as the source's next effect.
fn mark_sought(function: &Function, allocation: &Allocation, sought: &mut [bool]) {
    let mut mark = |op: OpId| sought[op.index()] = true;
    for variant in &allocation.variants {
        mark(variant.base);
        for binding in &variant.bindings {
            if let Binding::Computed { op, .. } = binding {
                mark(*op);
            }
        }
    }
    for block in allocation.block_ids() {
        let mut effects = defaults::effects(function, block).into_iter();
        for step in allocation.step_ids(block) {
            let Some((_, op)) = allocation.form(function, step) else { continue };
            let expected = if op.kind.is_effect() { effects.next() } else { None };
            match allocation.steps[step].action {
                Action::Op(op) if Some(op) != expected => mark(op),
                _ => {}
            }
        }
    }
}

/// Turns ops into instructions.
#[derive(Clone, Copy)]
pub(super) struct Ops<'a> {
    pub style: Style,
    pub target: &'a Target,
    pub function: &'a Function,
}

impl<'a> Ops<'a> {
    /// `op` on `operands`, or on placeholders where those run out. The clobbers are left empty.
    pub fn inst(
        self,
        opcode: Name<'a>,
        op: &'a Op,
        operands: &[Operand],
        var_name: impl Fn(VarId) -> Name<'a>,
    ) -> tree::Inst<'a> {
        let operands = operands.iter().copied().chain(std::iter::repeat(Operand::Undefined));
        let operands = op.operands.iter().zip(operands);
        tree::Inst {
            opcode,
            immediates: Name::from(&op.immediates),
            kind: self.style.unless(op.kind, Some(defaults::kind(&op.opcode))),
            operands: operands.map(|(spec, value)| self.operand(spec, value, &var_name)).collect(),
            memory_limit: op.memory_limit,
            commutes: op.commutes,
            cheap: op.cheap,
            ..tree::Inst::default()
        }
    }

    fn operand(
        self,
        spec: &OperandSpec,
        value: Operand,
        var_name: impl Fn(VarId) -> Name<'a>,
    ) -> tree::Operand<'a> {
        let Self { style, target, function } = self;
        let implied = defaults::constraint(function, value);
        let mut operand = tree::Operand {
            role: style.unless(spec.role, Some(Role::Use)),
            constraint: style
                .unless(spec.constraint, implied)
                .map(|it| self.constraint(it, implied)),
            width: style
                .unless(spec.width, defaults::width(target, function, value, spec.constraint)),
            rest: spec.rest,
            tied: spec.tied,
            align: (spec.align != 1).then_some(spec.align),
            ..tree::Operand::default()
        };
        match value {
            Operand::Var { var, offset, fresh } => {
                (operand.var, operand.offset, operand.fresh) = (Some(var_name(var)), offset, fresh);
            }
            Operand::Reg(id) => operand.register = Some(Name::from(&target.registers[id].name)),
            Operand::Undefined => {}
        }
        operand
    }

    fn constraint(self, stated: Constraint, implied: Option<Constraint>) -> tree::Constraint<'a> {
        let name = |class| Name::from(&self.target.classes[class as crate::ClassId].name);
        match stated {
            Constraint::Class(class) => tree::Constraint::Class(name(class)),
            Constraint::Fixed(id) => {
                tree::Constraint::Fixed(Name::from(&self.target.registers[id].name))
            }
            Constraint::ClassOrMemory(class) => {
                let stated = self.style.unless(Constraint::Class(class), implied);
                tree::Constraint::ClassOrMemory(stated.map(|_| name(class)))
            }
            Constraint::Memory => tree::Constraint::Memory,
            Constraint::Any => tree::Constraint::Any,
        }
    }
}
