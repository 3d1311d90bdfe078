//! Each instruction before allocation, as a copy, an undefine, a pure op or an effect.

use super::Lowering;
use crate::lower::Vocabulary;
use crate::lower::code::{Item, Segment};
use crate::lower::form::{Form, FormId, Planner};
use crate::lower::head::Meaning;
use crate::target::{Part, Spill, Undefined};
use crate::upper_bits::source::find_unchecked_read;
use crate::wire::{Fault, RawBlock, RawRegister, Result};
use regcert_spec::{
    CellKind, Constraint, InstId, Op, OpId, OpKind, Operand, OperandSpec, Rest, Role, Span,
};
use std::iter::once;

impl Lowering<'_> {
    pub(super) fn segment(&mut self, block: &RawBlock, segment: &Segment) -> Result<()> {
        if !segment.strays.is_empty() {
            return Err(Fault::Outside("an instruction follows a terminator".into()));
        }
        for ordinal in segment.body.clone() {
            let mut item = self.code.item(ordinal);
            self.rename_after_stack_switch(block, &mut item)?;
            if self.facts[item.head.index()].floats {
                self.mark_unread_flags(block, &mut item);
            }
            let first = self.function.insts.len();
            let is_done = match self.vocabulary.heads.all[item.head].meaning {
                Meaning::Copy(index) => self.copy(&item, index)?,
                Meaning::Spill(spill) => self.earlier_spill(&item, spill)?,
                Meaning::ImplicitDef => self.undefine(&item)?,
                Meaning::Kill => Self::kill(&item)?,
                Meaning::Opaque => self.needless_extension(&item)?,
            };
            if !is_done {
                self.operation_in_body(item)?;
            }
            self.undefine_unwritten_bits(ordinal, first);
        }
        let terminator = &segment.terminator;
        let mut item = Item {
            insts: terminator.insts.clone(),
            registers: (&*terminator.registers).into(),
            ..*terminator
        };
        self.rename_after_stack_switch(block, &mut item)?;
        self.operation(item)
    }

    /// Undefines the bits of physical registers that the instruction at `ordinal` defines in name
    /// only, as the allocation's copy of it will. `first` is the first instruction made of it.
    fn undefine_unwritten_bits(&mut self, ordinal: usize, first: usize) {
        let (machine, item) = (self.machine, self.code.item(ordinal));
        let head = &self.vocabulary.heads.all[item.head];
        let is_value = |operand: &RawRegister| {
            let register = machine.present(operand.number).filter(|_| !operand.is_virtual);
            operand.is_def && register.is_some_and(|register| machine.holds_variables(register))
        };
        if !item.registers.iter().any(is_value) {
            return;
        }
        let mut changed = Vec::new();
        for inst in (first..self.function.insts.len()).map(InstId::new) {
            let op = self.function.op(inst);
            changed.extend(&op.clobbers);
            for (operand, spec) in self.function.operands(inst).iter().zip(&op.operands) {
                if let (Operand::Reg(register), true) = (*operand, spec.role.is_def()) {
                    changed.extend(machine.list_changed_pieces(register, spec.rest));
                }
            }
        }
        let explicit_count =
            if matches!(head.meaning, Meaning::Kill) { 0 } else { head.gaps.len() };
        let is_replaceable =
            |index: usize| index < explicit_count && item.registers[index].renamable;
        let unwritten = machine.find_unwritten_bits(&item.registers, is_replaceable, changed);
        let after = Item { insts: ordinal + 1..ordinal + 1, ..item };
        for bits in unwritten {
            let (register, rest, is_copy) = match bits {
                Undefined::Register(register) => (register, Rest::Keeps, false),
                Undefined::RestOfCell(register, _) => (register, Rest::Trashes, true),
            };
            if machine.holds_variables(register) {
                let (width, operand) = (machine.width(register), Operand::Reg(register));
                self.push_copy(&after, width, rest, operand, is_copy.then_some(operand));
            }
        }
    }

    /// Fails if the function may rely on bits for which the target has no checked fact.
    pub(super) fn check_upper_bits(&self) -> Result<()> {
        let is_assertion = |inst: InstId| {
            self.origin.instructions(inst).any(|ordinal| {
                let head = &self.vocabulary.heads.all[self.code.heads[ordinal as usize]];
                matches!(head.meaning, Meaning::Copy(1..))
            })
        };
        let (machine, function) = (self.machine, &self.function);
        match find_unchecked_read(machine.architecture, &machine.target, function, is_assertion) {
            None => Ok(()),
            Some(insts) => {
                let [writer, reader] = insts.map(|inst| &function.op(inst).opcode);
                Err(Fault::Outside(format!(
                    "`{reader}` reads bits beside the result of `{writer}`, and no checked fact gives their value"
                )))
            }
        }
    }

    /// Without optimisation LLVM leaves it to the allocator to mark unread flags `dead`, and only
    /// an instruction whose flags are dead can be pure.
    fn mark_unread_flags(&self, block: &RawBlock, item: &mut Item) {
        for index in 0..item.registers.len() {
            if let Some(flags) = self.machine.live_flags(&item.registers[index])
                && !self.code.is_read_after(self.machine, block, item.insts.start, flags)
            {
                item.registers.to_mut()[index].ends = true;
            }
        }
    }

    /// The bits that a register operand names, and the operand of the model.
    #[inline]
    fn operand(&mut self, raw: &RawRegister) -> Result<(Part, Operand)> {
        let (part, operand) = if raw.is_virtual {
            let var = self.variables.register(&mut self.function, raw.number)?;
            let part = self.machine.variable_part(self.function.vars[var].class, raw.part)?;
            self.function.vars[var].spillable &=
                !(raw.is_def && self.code.raw.insts[raw.inst as usize].unspillable);
            (
                part,
                Operand::Var {
                    var,
                    offset: part.offset,
                    fresh: raw.is_def && (raw.undef || raw.part == 0),
                },
            )
        } else {
            let destroyed = raw.is_def.then(|| self.machine.destroyed(raw.number)).flatten();
            let register = destroyed.map_or_else(|| self.machine.register(raw.number), Ok)?;
            let (banks, bank) =
                (&mut self.vocabulary.allocated_banks, self.machine.target.bank(register));
            banks.extend((raw.renamable && !banks.contains(&bank)).then_some(bank));
            (
                Part { offset: 0, width: self.machine.width(register), register },
                Operand::Reg(register),
            )
        };
        Ok((part, if raw.undef && !raw.is_def { Operand::Undefined } else { operand }))
    }

    fn push(
        &mut self,
        item: &Item,
        op: OpId,
        operands: impl IntoIterator<Item = Operand>,
    ) -> InstId {
        let inst = self.function.add_inst(op, operands);
        self.origin.operands.resize(self.function.operands.len(), (item.insts.start as u32, 0));
        self.origin.insts.push(Span::new(item.insts.start, item.insts.end));
        let first = item.insts.clone().next().map(|first| &self.code.raw.insts[first]);
        self.function.labels.lines.push(first.map_or(0, |raw| raw.line));
        self.function.labels.set_inst_file(inst, first.map_or("", |raw| &raw.file));
        inst
    }

    /// Adds a copy of `input`, or with no input an undefine.
    pub(super) fn push_copy(
        &mut self,
        item: &Item,
        width: u16,
        rest: Rest,
        mut def: Operand,
        input: Option<Operand>,
    ) {
        let (kind, opcode) =
            if input.is_some() { (OpKind::Copy, "copy") } else { (OpKind::Undefine, "undefine") };
        let op = *self.pseudo_ops.entry((kind, width, rest)).or_insert_with(|| {
            let spec = |role| OperandSpec::new(role, Constraint::Any, width);
            let def = OperandSpec { rest, ..spec(Role::Def) };
            let operands = once(def).chain(input.map(|_| spec(Role::Use))).collect();
            self.function.add_op(Op { opcode: opcode.into(), kind, operands, ..Op::default() })
        });
        self.simplify(&mut def, width);
        self.push(item, op, once(def).chain(input));
    }

    /// A def of a whole variable is fresh without saying so.
    fn simplify(&self, operand: &mut Operand, width: u16) {
        if let Operand::Var { var, fresh, .. } = operand {
            *fresh &= width < self.machine.target.classes[self.function.vars[*var].class].width;
        }
    }

    /// A copy that allocation may delete or turn into a move. Any other is an effect.
    fn copy(&mut self, item: &Item, index: u16) -> Result<bool> {
        let (mut to, mut def) = self.operand(&item.registers[0])?;
        let (from, input) = self.operand(&item.registers[1])?;
        if index != 0 {
            to = self.machine.part(to.register, index)?;
            match &mut def {
                Operand::Var { offset, .. } => *offset += to.offset,
                _ => def = Operand::Reg(to.register),
            }
        }
        if !self.machine.can_move(to.register, from.register) {
            return Ok(false);
        }
        let width = to.width.min(from.width);
        let rest = self.machine.rest_of_copy(to.register, from.register, width);
        match input {
            Operand::Undefined => self.push_copy(item, to.width, Rest::Keeps, def, None),
            _ => self.push_copy(item, width, rest, def, Some(input)),
        }
        Ok(true)
    }

    /// What defines the input of `item`, if it has one def and one use, of a virtual register.
    fn input_of(&self, item: &Item) -> Option<super::Definitions> {
        let [_, input] = &item.registers[..] else { return None };
        self.definitions
            .get(input.number as usize)
            .copied()
            .filter(|_| input.is_virtual && !input.is_def)
    }

    /// The spiller may fold an invariant load into its extension, and then recompute that as the
    /// load that it is. The input's upper half is zero already, so a copy says the same.
    fn needless_extension(&mut self, item: &Item) -> Result<bool> {
        let is_needless = self.vocabulary.heads.all[item.head].is_extension()
            && self.input_of(item).is_some_and(|input| input.any_floats && !input.any_other);
        self.vocabulary.has_needless_extensions |= is_needless;
        Ok(is_needless && self.copy(item, 0)?)
    }

    /// Spill code from an earlier run of the allocator is a copy to or from the slot's variable.
    fn earlier_spill(&mut self, item: &Item, spill: Spill) -> Result<bool> {
        let (Some(index), 1) = (item.slot, self.vocabulary.heads.all[item.head].gaps.len()) else {
            return Ok(false);
        };
        let slot = Operand::var(self.variables.slot(&mut self.function, index, spill.class));
        let register = self.operand(&item.registers[0])?.1;
        let width = self.machine.target.moves[spill.rule].width;
        let [def, input] = if spill.is_load { [register, slot] } else { [slot, register] };
        self.push_copy(item, width, Rest::Trashes, def, Some(input));
        Ok(true)
    }

    fn undefine(&mut self, item: &Item) -> Result<bool> {
        let (part, def) = self.operand(&item.registers[0])?;
        let is_general = self.machine.kind(part.register) == CellKind::General;
        if is_general {
            // The def of a physical register ends the liveness of all that it stands for.
            let operands = match def {
                Operand::Reg(register) => {
                    let carriers = self.machine.list_redefined_registers(&item.registers, register);
                    carriers
                        .into_iter()
                        .map(|id| (self.machine.width(id), Operand::Reg(id)))
                        .collect()
                }
                _ => vec![(part.width, def)],
            };
            for (width, operand) in operands {
                self.push_copy(item, width, Rest::Keeps, operand, None);
            }
        }
        Ok(is_general)
    }

    /// Left by an earlier pass or allocator run. It stands for no machine instruction.
    fn kill(item: &Item) -> Result<bool> {
        match item.registers.iter().any(|operand| operand.is_virtual && operand.is_def) {
            true => Err(Fault::Outside("a `KILL` defines a virtual register".into())),
            false => Ok(true),
        }
    }

    pub(super) fn operation(&mut self, mut item: Item) -> Result<()> {
        let (own, machine) = (item.head, self.machine);
        let head = &self.vocabulary.heads.all[own];
        if head.slots > 0 {
            return Err(Fault::Outside(format!(
                "`{}` accesses a slot of an earlier allocator run",
                head.opcode
            )));
        }

        if let Some(plain) = self.facts[own.index()].same_as
            && self.vocabulary.heads.all[plain].gaps.len() == head.gaps.len()
            && item.registers.iter().all(|raw| machine.live_flags(raw).is_none())
        {
            item.registers.to_mut().truncate(head.gaps.len());
            item.head = plain;
        }
        let form = self.form(&item)?;
        let op = self.vocabulary.forms[form].op;
        let inst = self.push(&item, op, []);
        for position in 0..self.indices.len() {
            let raw = &item.registers[self.indices[position]];
            let mut operand = self.operand(raw)?.1;
            self.simplify(&mut operand, self.plan.operands[position].1.width);
            self.function.operands.push(operand);
            self.origin.operands.push((raw.inst, raw.index.into()));
        }
        self.function.insts[inst].operands.end = self.function.operands.len() as u32;
        if self.function.ops[op].kind.is_effect() {
            self.vocabulary.effects.push((inst, form));
            if self.input_of(&item).is_some_and(|input| input.any_floats) {
                self.vocabulary.may_become_loads.push(inst);
            }
        } else if item.head == own {
            self.origin.instances.entry(op).or_insert(inst);
        }
        Ok(())
    }

    /// Finds or adds the form of `item`, and leaves its plan in `self.plan` and `self.indices`.
    fn form(&mut self, item: &Item) -> Result<FormId> {
        let Vocabulary { heads, forms, pure, .. } = &mut self.vocabulary;
        let (head, facts) = (&heads.all[item.head], &mut self.facts[item.head.index()]);
        let planner = Planner {
            machine: self.machine,
            variables: &self.variables,
            head,
            registers: &item.registers,
            floats: facts.floats,
        };
        planner.plan(&mut self.plan, &mut self.indices)?;
        if let Some(&known) = facts.forms.iter().rev().find(|&&form| forms[form].plan == self.plan)
        {
            return Ok(known);
        }
        let id = FormId::new(forms.len());
        let is_first_pure = facts.floats && pure[item.head.index()].is_none();
        let kind = if head.returns_twice {
            OpKind::ReturnsTwice
        } else if head.is_call {
            OpKind::Call
        } else if is_first_pure
            && matches!(head.meaning, Meaning::Opaque)
            && self.plan.can_float(self.machine)
        {
            pure[item.head.index()] = Some(id);
            OpKind::Pure
        } else {
            OpKind::Effect
        };
        let op = self.plan.op(self.machine, head, kind, facts.cheap && kind == OpKind::Pure);
        forms.push(Form { head: item.head, plan: self.plan.clone(), op: self.function.add_op(op) });
        facts.forms.push(id);
        Ok(id)
    }
}
