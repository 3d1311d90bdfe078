//! The op of a source instruction, and which of LLVM's operands fills each of its positions.

use super::head::{Head, HeadId, Meaning};
use super::variables::Variables;
use crate::target::{Architecture, Machine, Part};
use crate::wire::{Fault, RawRegister, Result};
use regcert_spec::{
    CellKind, Constraint, Op, OpId, OpKind, OperandSpec, RegId, Rest, Role, equation, index_type,
};

index_type!(
    /// A form of a function.
    FormId(u32) => Form
);

/// Where an allocated instruction has the operand for one position of its op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// At this index among its registers.
    Index(u16),
    /// Among its implicit operands, which allocation may rearrange.
    Implicit { register: RegId, is_def: bool },
    /// In the slot that it names.
    Slot,
}

/// What an instruction's registers make of its head.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Plan {
    pub operands: Vec<(Place, OperandSpec)>,
    /// Flags and status registers that it writes and nothing reads.
    pub clobbered: Vec<RegId>,
}

/// One op of the source. Instructions with the same head and plan share it.
pub struct Form {
    pub(super) head: HeadId,
    pub(super) plan: Plan,
    pub(super) op: OpId,
}

/// Works out the plan of one source instruction.
pub(super) struct Planner<'a> {
    pub machine: &'a Machine,
    pub variables: &'a Variables<'a>,
    pub head: &'a Head,
    pub registers: &'a [RawRegister],
    /// Whether the instruction may be recomputed, so that even reserved inputs matter.
    pub floats: bool,
}

impl Planner<'_> {
    /// Fills `plan`, and `indices` with the index among the registers of each of its operands.
    pub fn plan(&self, plan: &mut Plan, indices: &mut Vec<usize>) -> Result<()> {
        plan.operands.clear();
        plan.clobbered.clear();
        indices.clear();
        for (index, operand) in self.registers.iter().enumerate() {
            let planned = match operand.is_virtual {
                true => self.virtual_operand(index, operand)?,
                false => self.physical_operand(index, operand, &mut plan.clobbered)?,
            };
            if let Some(planned) = planned {
                plan.operands.push(planned);
                indices.push(index);
            }
        }
        for (position, &index) in indices.iter().enumerate() {
            if let Some(gap) = self.head.gaps.get(index).and_then(|gap| gap.tied) {
                let tied = indices.iter().position(|&other| other == usize::from(gap));
                plan.operands[position].1.tied = tied.map(|position| position as u16);
            }
        }
        Ok(())
    }

    fn virtual_operand(
        &self,
        index: usize,
        operand: &RawRegister,
    ) -> Result<Option<(Place, OperandSpec)>> {
        let (machine, gaps) = (self.machine, &self.head.gaps);
        // An implicit operand beside a part of the same register only describes its liveness.
        let names_it = |other: &RawRegister| other.is_virtual && other.number == operand.number;
        if index >= gaps.len() && self.registers[..gaps.len()].iter().any(names_it) {
            return Ok(None);
        }
        let variable = self.variables.class(operand.number)?;
        let part = machine.variable_part(variable, operand.part)?;
        // PowerPC's `f4rc` has the registers of `f8rc`, and its values are not their low halves.
        let least_width =
            if machine.architecture == Architecture::PowerPc { part.width } else { 0 };
        let stated = gaps.get(index).and_then(|gap| gap.class).filter(|&class| {
            machine.target.in_class(class, part.register)
                && (least_width..=part.width).contains(&machine.target.classes[class].width)
        });
        let mut class = stated.or_else(|| machine.widest_class(part)).ok_or_else(|| {
            Fault::Outside(format!("an operand of `{}` is in no class", self.head.opcode))
        })?;
        // Instruction selection leaves some constraints in the class of the variable alone.
        if self.head.opcode == "PLEA64r" && operand.part == 0 {
            class = variable;
        } else if stated.is_none() || self.head.is_inline_asm() {
            class = machine.restrict_to_variable(class, variable, operand.part);
        }
        let class = machine.restrict_to_allocatable(class, part);
        let width = machine.target.classes[class].width;
        let spec = self.spec(operand, Constraint::Class(class), Part { width, ..part });
        Ok(Some((Place::Index(index as u16), spec)))
    }

    fn physical_operand(
        &self,
        index: usize,
        operand: &RawRegister,
        clobbered: &mut Vec<RegId>,
    ) -> Result<Option<(Place, OperandSpec)>> {
        let machine = self.machine;
        let register = match operand.is_def {
            true => machine.destroyed(operand.number),
            false if index >= self.head.gaps.len() && machine.is_ignored(operand.number) => None,
            false => Some(machine.register(operand.number)?),
        };
        let Some(register) = register else { return Ok(None) };
        let (gap, kind) = (self.head.gaps.get(index), machine.kind(register));
        if operand.is_def && self.is_covered(index, register) {
            return Ok(None);
        }
        if operand.is_def
            && operand.ends
            && kind == CellKind::General
            && !machine.holds_values(register)
        {
            clobbered.extend((!clobbered.contains(&register)).then_some(register));
            return Ok(None);
        }
        // Only effects write a reserved register, and they keep their order.
        if gap.is_none() && !operand.is_def && kind == CellKind::Reserved && !self.floats {
            return Ok(None);
        }
        let class = gap.and_then(|gap| gap.class).filter(|&class| {
            let is_chosen =
                machine.holds_values(register) && !(operand.is_def && kind == CellKind::Reserved);
            is_chosen && machine.target.in_class(class, register)
        });
        let (constraint, width) = match class {
            Some(class) => (Constraint::Class(class), machine.target.classes[class].width),
            None => (Constraint::Fixed(register), machine.width(register)),
        };
        let place = match gap {
            Some(_) => Place::Index(index as u16),
            None => Place::Implicit { register, is_def: operand.is_def },
        };
        Ok(Some((place, self.spec(operand, constraint, Part { offset: 0, width, register }))))
    }

    /// Whether another def of the instruction stands for this one, as `eax` does for `rax` in
    /// `$eax = MOV32ri 1, implicit-def $rax`.
    fn is_covered(&self, index: usize, register: RegId) -> bool {
        let rank = |index: usize, register: RegId| {
            let is_explicit = self
                .head
                .gaps
                .get(index)
                .is_some_and(|gap| gap.tied.is_some() || !self.head.is_inline_asm());
            (is_explicit, self.machine.width(register), std::cmp::Reverse(index))
        };
        self.registers.iter().enumerate().any(|(at, other)| {
            let other = (at != index && other.is_def && !other.is_virtual)
                .then(|| self.machine.destroyed(other.number));
            other.flatten().is_some_and(|other| {
                let is_read_later =
                    !self.registers[index].ends && !self.machine.holds_values(register);
                self.machine.overlap(register, other)
                    && rank(at, other) > rank(index, register)
                    && !(is_read_later && self.registers[at].ends)
            })
        })
    }

    fn spec(&self, operand: &RawRegister, constraint: Constraint, part: Part) -> OperandSpec {
        let role = match (operand.is_def, operand.early) {
            (false, _) => Role::Use,
            (true, false) => Role::Def,
            (true, true) => Role::EarlyDef,
        };
        let is_postponed =
            matches!(constraint, Constraint::Class(_)) && self.machine.is_postponed(part.register);
        let mut spec = OperandSpec::new(
            role,
            if is_postponed { Constraint::Any } else { constraint },
            part.width,
        );
        if operand.is_def {
            let is_unknown_code = self.head.is_call || self.head.is_inline_asm();
            spec.rest = self.machine.rest(
                (!is_unknown_code).then(|| {
                    self.machine.architecture.resolve_opcode(&self.head.opcode, &self.head.words)
                }),
                part.register,
                part.width,
            );
            // A callee may write all of the register around a narrow result, whatever its mask says.
            if self.head.is_call
                && spec.rest == Rest::Keeps
                && !self.machine.fills_cells(part.register, part.width)
            {
                spec.rest = Rest::Trashes;
            }
        }
        spec
    }
}

impl Plan {
    /// Whether an instruction with this plan can be anywhere, given one that LLVM recomputes.
    pub fn can_float(&self, machine: &Machine) -> bool {
        let specs = || self.operands.iter().map(|(_, spec)| spec);
        specs().any(|spec| spec.role.is_def())
            && specs().all(|spec| match spec.constraint {
                Constraint::Fixed(register) => {
                    !spec.role.is_def() && machine.target.is_reserved(register)
                }
                _ => true,
            })
    }

    pub fn op(&self, machine: &Machine, head: &Head, kind: OpKind, cheap: bool) -> Op {
        let mut op = Op {
            opcode: head.opcode.clone(),
            immediates: head.words.clone(),
            kind,
            operands: self.operands.iter().map(|(_, spec)| *spec).collect(),
            clobbers: head.mask.as_ref().map_or(Vec::new(), |mask| machine.clobbers(mask)),
            cheap,
            ..Op::default()
        };
        op.clobbers.extend(self.clobbered.iter().flat_map(|&register| machine.pieces(register)));
        // A patchpoint's scratch register is an early def, and its mask clobbers it as well.
        for spec in op.operands.iter().filter(|spec| spec.role == Role::EarlyDef) {
            if let Constraint::Fixed(register) = spec.constraint {
                op.clobbers.retain(|piece| !machine.pieces(register).contains(piece));
            }
        }
        if let (Meaning::Copy(_), [to, from]) = (head.meaning, &mut op.operands[..]) {
            // The spiller turns a copy into the stack pointer into a reload of it.
            if let (Constraint::Fixed(register), Constraint::Class(class)) =
                (to.constraint, from.constraint)
                && machine.target.is_reserved(register)
                && machine.find_move([Some(register), None], |width| width == from.width).is_some()
            {
                from.constraint = Constraint::ClassOrMemory(class);
            }
        }
        equation::offer_choices(&mut op);
        op
    }
}
