//! Removes reloads and stores of bits that are already there, and reads a register in place of a
//! slot that it equals.

use super::Available;
use super::available::Facts;
use super::storage::{Access, MoveFinder, Transfer};
use crate::region::{AnalysisId, Code, Context, Outcome, RegionPass};
use regcert_spec::{Action, Constraint, ListedStep, Location, Op, Role};

pub(super) const NAME: &str = "redundant";

#[derive(Default)]
pub(super) struct Redundant {
    access: Access,
    moves: MoveFinder,
}

impl RegionPass for Redundant {
    fn name(&self) -> &'static str {
        NAME
    }

    fn needs(&self) -> Vec<AnalysisId> {
        vec![AnalysisId::of::<Available>()]
    }

    /// Every location holds what it held before.
    fn keeps(&self) -> Vec<AnalysisId> {
        self.needs()
    }

    fn run(&mut self, context: &mut Context) -> Outcome {
        let available = context.analysis::<Available>();
        for node in context.own_nodes() {
            let code = &*context.code;
            let Some(mut facts) = available.on_entry(code, node).cloned() else { continue };
            let mut steps = Vec::with_capacity(code.steps(node).len());
            for step in code.steps(node) {
                let transfer = Transfer::of(code.target, step);
                if !transfer.is_some_and(|transfer| facts.makes_idle(transfer)) {
                    let step = self.cheaper(code, &facts, step).unwrap_or_else(|| step.clone());
                    facts.advance(code, &mut self.access, &step);
                    steps.push(step);
                }
            }
            if steps != code.steps(node) {
                *context.code.steps_mut(node) = steps;
            }
        }
        Outcome::Done
    }

    fn finalize(&mut self) {
        *self = Self::default();
    }
}

impl Redundant {
    fn cheaper(&mut self, code: &Code, facts: &Facts, step: &ListedStep) -> Option<ListedStep> {
        let target = code.target;
        if let Action::Op(op) = step.action {
            return unfold(code, facts, &code.function.ops[op], step);
        }
        let Transfer { rule, to: to @ Location::Reg(register), from: Location::Slot(slot) } =
            Transfer::of(target, step)?
        else {
            return None;
        };
        // A move from another bank is priced as a reload.
        let mut holders =
            facts.holders(slot, rule.width).filter(|&r| target.bank(r) == target.bank(register));
        holders.find_map(|from| {
            self.moves.find(target, (to, Location::Reg(from)), rule.width, rule.rest)
        })
    }
}

/// `step`, with a register for one use that it reads from a slot.
fn unfold(code: &Code, facts: &Facts, op: &Op, step: &ListedStep) -> Option<ListedStep> {
    let (position, register) = op.operands.iter().enumerate().find_map(|(position, spec)| {
        let (Location::Slot(slot), Constraint::ClassOrMemory(class), Role::Use) =
            (step.operands[position].location, spec.constraint, spec.role)
        else {
            return None;
        };
        let mut others = op.operands.iter();
        let is_free =
            others.all(|other| other.role != Role::EarlyDef && other.tied != Some(position as u16));
        let holder =
            facts.holders(slot, spec.width).find(|&register| code.target.in_class(class, register));
        Some((position, holder.filter(|_| is_free)?))
    })?;
    let mut step = step.clone();
    step.operands[position] = Location::Reg(register).into();
    Some(step)
}
