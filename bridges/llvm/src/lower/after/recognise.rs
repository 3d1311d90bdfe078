//! Says what each allocated instruction is: a move, a source op, a variant of one, or foreign.

use super::Lowering;
use super::copies::is_plain_move;
use crate::lower::choice::Choice;
use crate::lower::code::Item;
use crate::lower::fold;
use crate::lower::form::{FormId, Place};
use crate::lower::head::{Head, HeadId, Meaning};
use crate::target::Spill;
use crate::wire::{Fault, Result};
use regcert_spec::{
    Action, CellKind, Constraint, InstId, Location, Op, OperandSpec, Placed, RegId, Rest, StepId,
    VariantId, equation,
};

fn register_of(placed: Placed) -> Option<RegId> {
    match placed.location {
        Location::Reg(register) => Some(register),
        _ => None,
    }
}

impl Lowering<'_> {
    /// Lowers one instruction of a block's body, which ends at the ordinal `end`.
    pub(super) fn instruction(&mut self, ordinal: usize, end: usize) -> Result<()> {
        let item = self.code.item(ordinal);
        let is_done = match self.vocabulary.heads.all[item.head].meaning {
            Meaning::Copy(index) => self.copy(&item, index)?,
            Meaning::Spill(spill) => self.spill(&item, spill, end)?,
            Meaning::ImplicitDef => self.implicit_def(&item)?,
            // It moves nothing, whatever later passes make of it.
            Meaning::Kill => {
                self.further_claims(&item, self.next_step(), false);
                true
            }
            Meaning::Opaque => {
                self.is_ambiguous_extension(item.head) && self.extension(&item, end)?
            }
        };
        if is_done { Ok(()) } else { self.operation(&item, false) }
    }

    pub(super) fn next_step(&self) -> StepId {
        StepId::new(self.allocation.steps.len())
    }

    /// The source effect that is due.
    pub(super) fn due(&self) -> Option<(InstId, FormId)> {
        self.expected.clone().next().map(|at| self.vocabulary.effects[at])
    }

    pub(super) fn pure_form(&self, head: HeadId) -> Option<FormId> {
        *self.vocabulary.pure.get(head.index())?
    }

    fn copy(&mut self, item: &Item, index: u16) -> Result<bool> {
        let machine = self.machine;
        let (mut to, from) =
            (self.place(item, &item.registers[0])?, self.place(item, &item.registers[1])?);
        // A register that is still virtual goes by the first of its class.
        let like = |at: usize, placed: Placed| match register_of(placed) {
            Some(register) => Ok((register, None)),
            None => self
                .frame
                .of_virtual(machine, self.code.raw, &item.registers[at])
                .map(|(part, _)| (part.register, Some(part.width))),
        };
        let ((mut written, to_width), (read, from_width)) = (like(0, to)?, like(1, from)?);
        if index != 0 {
            written = machine.part(written, index)?.register;
            to.location = register_of(to).map_or(to.location, |_| Location::Reg(written));
        }
        if !machine.can_move(written, read) {
            return Ok(false);
        }
        if to.location == from.location {
            // A copy of a register to itself is deleted, so it does not even zero.
            self.further_claims(item, self.next_step(), false);
            return Ok(true);
        }
        let virtual_width = to_width.into_iter().chain(from_width).min();
        let fits = |width| virtual_width.is_none_or(|wanted| wanted == width);
        let rule = machine
            .find_move([to, from].map(register_of), fits)
            .or_else(|| machine.find_move([Some(written), Some(read)], |_| true));
        let Some(rule) = rule else {
            let [to, from] = [written, read].map(|id| &machine.target.registers[id].name);
            return Err(Fault::Outside(format!("no move from `${from}` to `${to}` is modelled")));
        };
        let step = self.allocation.add_step(Action::Move(rule), [to, from]);
        self.copies.push(step);
        self.further_claims(item, step, false);
        // LLVM may delete such a copy, and then it zeroes nothing.
        if to.flags.dead || from.flags.undef {
            machine.carriers[written.index()].iter().for_each(|&register| self.forget(register));
        }
        Ok(true)
    }

    /// Whether `head` may stand for a copy of the source as well as for an effect.
    pub(super) fn is_ambiguous_extension(&self, head: HeadId) -> bool {
        self.vocabulary.has_needless_extensions && self.vocabulary.heads.all[head].is_extension()
    }

    fn extension(&mut self, item: &Item, end: usize) -> Result<bool> {
        let operands =
            [self.place(item, &item.registers[0])?, self.place(item, &item.registers[1])?];
        let Some(rule) = self.machine.find_move(operands.map(register_of), |width| width == 32)
        else {
            return Ok(false);
        };
        let step = self.allocation.add_step(Action::Move(rule), operands);
        self.consider_folded_move(item, step, end);
        self.further_claims(item, step, false);
        Ok(true)
    }

    fn implicit_def(&mut self, item: &Item) -> Result<bool> {
        let (machine, first) = (self.machine, self.next_step());
        if let Some(register) = register_of(self.place(item, &item.registers[0])?) {
            if machine.kind(register) != CellKind::General {
                return Ok(false);
            }
            let registers = machine.list_redefined_registers(&item.registers, register);
            registers.into_iter().for_each(|register| self.forget(register));
        }
        self.further_claims(item, first, false);
        Ok(true)
    }

    fn spill(&mut self, item: &Item, spill: Spill, end: usize) -> Result<bool> {
        let (machine, first) = (self.machine, self.next_step());
        let (head, format) =
            (&self.vocabulary.heads.all[item.head], machine.formats[spill.rule.index()]);
        let gaps = head.gaps.len();
        // Arm encodes only the first of the registers that such an instruction names.
        let members = item.registers[..gaps].iter().map(|member| machine.present(member.number));
        if gaps > 1
            && !members.collect::<Option<Vec<_>>>().is_some_and(|all| machine.is_tuple(&all))
        {
            return Err(Fault::Outside(format!("the registers of `{}` are no tuple", head.opcode)));
        }
        for index in 0..gaps {
            let placed = self.place(item, &item.registers[index])?;
            let register = register_of(placed);
            let width = register
                .filter(|_| gaps > 1)
                .map_or(machine.target.moves[spill.rule].width, |part| machine.width(part));
            if spill.is_load
                && register.is_some_and(|register| machine.target.is_reserved(register))
            {
                return self.reload_of_reserved(item, width);
            }
            let (offset, slot_width) = match gaps {
                1 => (0, spill.slot_width),
                _ => (index as u32 * u32::from(width / 8), width),
            };
            let slot = self.frame.slot(item.slot, offset, slot_width, format).into();
            let (operands, ends) = if spill.is_load {
                ([placed, slot], [register, None])
            } else {
                ([slot, placed], [None, register])
            };
            // An instruction that spills a tuple may name its members, and is then a move for each.
            let member = (gaps > 1).then(|| machine.find_move(ends, |own| own == width)).flatten();
            let fallback = spill.fallback.filter(|_| !machine.accepts_ends(spill.rule, ends));
            let rule = member.or(fallback).unwrap_or(spill.rule);
            self.allocation.add_step(Action::Move(rule), operands);
        }
        if gaps == 1 {
            self.consider_folded_move(item, first, end);
        }
        self.further_claims(item, first, false);
        Ok(true)
    }

    /// A reload into the stack pointer is the source's copy into it, with its input in a slot.
    fn reload_of_reserved(&mut self, item: &Item, width: u16) -> Result<bool> {
        let Some((_, form)) = self.due() else { return Ok(false) };
        let form = &self.vocabulary.forms[form];
        let is_copy = matches!(self.vocabulary.heads.all[form.head].meaning, Meaning::Copy(0));
        let fits = is_copy && form.plan.operands.iter().map(|(_, spec)| spec.width).eq([width; 2]);
        if fits {
            self.reloads_reserved = true;
            self.emit(
                item,
                Action::Op(form.op),
                [(Place::Index(0), width), (Place::Slot, width)].into_iter(),
            )?;
            self.expected.start += 1;
        }
        Ok(fits)
    }

    /// Lowers an instruction that is no move. `is_last` if it ends its block.
    pub(super) fn operation(&mut self, item: &Item, is_last: bool) -> Result<()> {
        let (due, pure) = (self.due(), self.pure_form(item.head));
        if let Some((inst, form)) = due
            && self.vocabulary.forms[form].head == item.head
            && (pure.is_none() || self.looks_like_effect(item, form))
        {
            let step = self.source_op(item, form, is_last)?;
            self.matched_effect(step, inst, form);
            return Ok(());
        }
        if let Some(form) = pure {
            return self.source_op(item, form, is_last).map(drop);
        }
        let (context, variants) = self.context();
        let of_due: Vec<VariantId> = due
            .into_iter()
            .flat_map(|(_, form)| variants.find(&context, Some(form), item.head))
            .collect();
        if let (Some((inst, _)), Some(&first)) = (due, of_due.first()) {
            let step = self.variant(item, first, is_last)?;
            self.expected.start += 1;
            self.offer(step, inst, of_due.into_iter().map(Action::Variant));
            return Ok(());
        }
        match variants.find(&context, None, item.head).next() {
            Some(variant) => self.variant(item, variant, is_last).map(drop),
            None => self.unknown(item),
        }
    }

    /// A head may be pure in one place, and write live flags or the stack pointer in another.
    fn looks_like_effect(&self, item: &Item, effect: FormId) -> bool {
        let mut specs = self.vocabulary.forms[effect].plan.operands.iter().map(|(_, spec)| spec);
        specs.all(|spec| match spec.constraint {
            Constraint::Fixed(register) => {
                self.physical(item, spec.role.is_def()).any(|(operand, id)| {
                    id == register
                        && !(operand.is_def
                            && operand.ends
                            && self.machine.kind(id) == CellKind::General
                            && !self.machine.holds_values(id))
                })
            }
            _ => true,
        })
    }

    fn source_op(&mut self, item: &Item, form: FormId, is_last: bool) -> Result<StepId> {
        let form = &self.vocabulary.forms[form];
        let places = form.plan.operands.iter().map(|(place, spec)| (*place, spec.width));
        let step = self.emit(item, Action::Op(form.op), places)?;
        if item.registers.len() > form.plan.operands.len() {
            self.further_claims(item, step, is_last);
        } else if is_plain_move(&self.function.ops[form.op]) {
            self.copies.push(step);
        }
        Ok(step)
    }

    fn matched_effect(&mut self, step: StepId, inst: InstId, form: FormId) {
        self.expected.start += 1;
        self.note_unfolded_move(step, form);
        let location =
            |position: u16| self.allocation.operands(step)[usize::from(position)].location;
        let commutes = self.function.op(inst).commutes.filter(|_| self.may_commute);
        if commutes.is_some_and(|(first, second)| location(first) != location(second)) {
            let (context, variants) = self.context();
            let commuted = variants.commuted(&context, form).map(Action::Variant);
            self.offer(
                step,
                inst,
                [self.allocation.steps[step].action].into_iter().chain(commuted),
            );
        }
    }

    fn variant(&mut self, item: &Item, id: VariantId, is_last: bool) -> Result<StepId> {
        let variant = &self.variants.all[id];
        let widths = variant.op.operands.iter().map(|spec| spec.width);
        let places: Vec<(Place, u16)> = fold::places(variant).into_iter().zip(widths).collect();
        let step = self.emit(item, Action::Variant(id), places.into_iter())?;
        self.check_variant_rests(step, id)?;
        self.further_claims(item, step, is_last);
        Ok(step)
    }

    /// A variant has its base op's facts about the rest of each cell, so they must be its own too.
    fn check_variant_rests(&self, step: StepId, id: VariantId) -> Result<()> {
        let op = &self.variants.all[id].op;
        let has_other_rest = |(placed, spec): (&Placed, &OperandSpec)| {
            let rest = |register| self.machine.rest(Some(&op.opcode), register, spec.width);
            spec.role.is_def()
                && spec.rest != Rest::Trashes
                && register_of(*placed).is_some_and(|register| rest(register) != spec.rest)
        };
        match self.allocation.operands(step).iter().zip(&op.operands).any(has_other_rest) {
            false => Ok(()),
            true => Err(Fault::Outside(format!(
                "no checked fact says that `{}` leaves the same bits above its result as the source",
                op.opcode
            ))),
        }
    }

    /// Leaves open which of `actions` makes `step` the source's `inst`.
    fn offer(&mut self, step: StepId, inst: InstId, actions: impl Iterator<Item = Action>) {
        let readings: Vec<_> = actions.map(|action| vec![(step, action, Some(inst))]).collect();
        if readings.len() > 1 {
            self.choices.push(Choice {
                block: self.current_block(),
                readings,
                is_exhaustive: true,
            });
        }
    }

    fn unknown(&mut self, item: &Item) -> Result<()> {
        let head = &self.vocabulary.heads.all[item.head];
        // After one foreign instruction the rest are out of step, and prove nothing either way.
        if !self.has_foreign && self.may_be_unlisted_fold(head) {
            return Err(Fault::Outside(format!(
                "no listed equation accounts for `{}`",
                head.text()
            )));
        }
        self.foreign(Op {
            opcode: head.opcode.clone(),
            immediates: head.words.clone(),
            ..Op::default()
        });
        Ok(())
    }

    fn may_be_unlisted_fold(&self, head: &Head) -> bool {
        // Arm recomputes a position-independent load with a new label and pool entry.
        head.slots > 0
            || head.opcode.ends_with("pci_pic")
            || self.due().is_some_and(|(inst, _)| {
                equation::is_related(&self.function.op(inst).opcode, &head.opcode)
                    || self.vocabulary.may_become_loads.binary_search(&inst).is_ok()
            })
    }
}
