//! Random operands: every role and constraint, on whole variables and on parts.

use super::Builder;
use super::draft::Draft;
use crate::Feature;
use regcert_spec::{ClassId, Constraint, Operand, OperandSpec, RegId, Rest, Role, VarId};

/// The bits of a variable that an operand accesses.
#[derive(Clone, Copy)]
pub(super) struct View {
    pub var: VarId,
    pub offset: u16,
    /// The class of the register that names those bits.
    pub class: ClassId,
}

impl View {
    pub fn operand(self, fresh: bool) -> Operand {
        Operand::Var { var: self.var, offset: self.offset, fresh }
    }
}

impl Builder<'_> {
    pub(super) fn whole(&self, var: VarId) -> View {
        View { var, offset: 0, class: self.class_of(var) }
    }

    pub(super) fn is_part(&self, view: View) -> bool {
        view.class != self.class_of(view.var)
    }

    /// All of `var`, or sometimes a part.
    pub(super) fn some_view(&mut self, var: VarId) -> View {
        let part = self.dice.pick(&self.machine.traits(self.class_of(var)).parts);
        match part.filter(|_| self.dice.maybe(Feature::Parts, 30)) {
            Some((offset, class)) => View { var, offset, class },
            None => self.whole(var),
        }
    }

    /// Adds `view` under the constraint of its own class.
    pub(super) fn add_plain(&self, draft: &mut Draft, role: Role, view: View, fresh: bool) -> bool {
        let spec = draft.spec(role, Constraint::Class(view.class), view.class);
        draft.add(spec, view.operand(fresh), self.machine.order(self.class_of(view.var)))
    }

    /// A constraint for `view`, and the registers that an allocator may need for the variable.
    fn some_constraint(&mut self, view: View, role: Role) -> (Constraint, Vec<RegId>) {
        let (machine, class) = (self.machine, view.class);
        let own = machine.order(self.class_of(view.var)).to_vec();
        let parent = machine.traits(class).parent;
        let kin: Vec<ClassId> =
            machine.classes().filter(|&other| machine.traits(other).parent == parent).collect();
        let (relative, register) = (self.dice.pick(&kin), self.dice.pick(machine.order(parent)));
        let (fixed, memory) =
            (self.dice.maybe(Feature::Fixed, 15), self.dice.maybe(Feature::MemoryOperands, 25));
        let in_memory = [Constraint::ClassOrMemory(class), Constraint::Any, Constraint::Memory];
        let in_memory = self.dice.pick(&in_memory).filter(|_| memory);
        let relative = relative.filter(|_| self.dice.chance(20));
        if self.is_part(view) {
            // A slot cannot zero or trash the other parts, as the def may have to.
            let folds = memory && !role.is_def();
            (if folds { Constraint::ClassOrMemory(class) } else { Constraint::Class(class) }, own)
        } else if let Some(register) = register.filter(|_| fixed) {
            (Constraint::Fixed(register), vec![register])
        } else if let Some(constraint) = in_memory {
            (constraint, own)
        } else {
            let class = relative.unwrap_or(class);
            let shared = own.into_iter().filter(|r| machine.order(class).contains(r)).collect();
            (Constraint::Class(class), shared)
        }
    }

    pub(super) fn add_use(&mut self, draft: &mut Draft) {
        let role = if self.dice.maybe(Feature::LateUses, 15) { Role::LateUse } else { Role::Use };
        let special = self.dice.pick(&[self.machine.stack_pointer, self.machine.zero]).flatten();
        if let Some(register) = special.filter(|_| self.dice.chance(8)) {
            draft.physical(Role::Use, register, Rest::Keeps);
        } else if self.dice.maybe(Feature::Undefined, 6) {
            let class = self.some_class();
            let spec = draft.spec(role, Constraint::Class(class), class);
            draft.add(spec, Operand::Undefined, self.machine.order(class));
        } else if let Some(var) = self.some_var(|_| true) {
            let view = self.some_view(var);
            let (constraint, registers) = self.some_constraint(view, role);
            let spec = self.aligned(draft.spec(role, constraint, view.class), view);
            draft.add(spec, view.operand(false), &registers);
        }
    }

    /// Sometimes asks for the alignment that the variable's own slot has.
    fn aligned(&mut self, spec: OperandSpec, view: View) -> OperandSpec {
        let in_register = matches!(spec.constraint, Constraint::Class(_) | Constraint::Fixed(_));
        let spill = self.machine.target.classes[view.class].spill;
        let strict = self.dice.chance(50) && !in_register;
        OperandSpec { align: spill.filter(|_| strict).map_or(1, |spill| spill.align), ..spec }
    }

    /// Where a def goes, and whether it is fresh: a new variable or, if `again`, maybe an old one.
    pub(super) fn destination(&mut self, draft: &Draft, again: bool) -> (View, bool) {
        let old = self.some_var(|_| true).filter(|&var| !defines(draft, var));
        let old = old.filter(|_| self.dice.maybe(Feature::ManyDefs, 35) && again);
        let class = self.some_class();
        let var = old.unwrap_or_else(|| self.new_var(class));
        let view = self.some_view(var);
        (view, (self.dice.chance(20) || old.is_none()) && self.is_part(view))
    }

    /// Adds a def. If `again`, it may write a variable that already has a definition.
    pub(super) fn add_def(&mut self, draft: &mut Draft, again: bool) {
        let role = if self.dice.maybe(Feature::EarlyDefs, 15) { Role::EarlyDef } else { Role::Def };
        if self.dice.maybe(Feature::Ties, 30) && self.add_tied_def(draft, role, again) {
            return;
        }
        if self.dice.maybe(Feature::Unspillable, 6) {
            let class = self.some_class();
            let scratch = self.new_var(class);
            self.function.vars[scratch].spillable = false;
            self.add_plain(draft, role, self.whole(scratch), false);
            return;
        }
        let (view, fresh) = self.destination(draft, again);
        let (constraint, registers) = self.some_constraint(view, role);
        let spec = self.aligned(draft.spec(role, constraint, view.class), view);
        draft.add(spec, view.operand(fresh), &registers);
    }

    fn add_tied_def(&mut self, draft: &mut Draft, role: Role, again: bool) -> bool {
        let specs = &draft.op.operands;
        let is_free = |&position: &u16| {
            let spec = specs[usize::from(position)];
            spec.role == Role::Use
                && spec.constraint != Constraint::Memory
                && specs.iter().all(|other| other.tied != Some(position))
        };
        let free: Vec<u16> = (0..specs.len() as u16).filter(is_free).collect();
        let Some(position) = self.dice.pick(&free) else { return false };
        let input = specs[usize::from(position)];
        let in_place = self.dice.maybe(Feature::ManyDefs, 50) && again;
        let (class, operand) = match (draft.operands[usize::from(position)], input.constraint) {
            (operand @ Operand::Var { var, .. }, constraint) => {
                let whole = self.class_of(var);
                let is_part = self.machine.width(whole) > input.width;
                let in_place = in_place && !defines(draft, var) && self.scope.contains(&var);
                match constraint {
                    Constraint::Class(_) if is_part && in_place => (whole, operand),
                    _ if is_part => return false,
                    _ if in_place => (whole, operand),
                    _ => (whole, Operand::var(self.new_var(whole))),
                }
            }
            (Operand::Undefined, Constraint::Class(class)) => {
                (class, Operand::var(self.new_var(class)))
            }
            _ => return false,
        };
        let named = if let Constraint::Class(named) = input.constraint { named } else { class };
        let rest = self.machine.traits(named).rest;
        let spec = OperandSpec { role, rest, tied: Some(position), ..input };
        draft.add(spec, operand, self.machine.order(class))
    }
}

fn defines(draft: &Draft, wanted: VarId) -> bool {
    draft.op.operands.iter().zip(&draft.operands).any(|(spec, operand)| {
        spec.role.is_def() && matches!(operand, Operand::Var { var, .. } if *var == wanted)
    })
}
