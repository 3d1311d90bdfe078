//! The locations of an allocated instruction's operands, and what it claims of them.

use super::Lowering;
use crate::lower::code::Item;
use crate::lower::form::Place;
use crate::lower::head::Meaning;
use crate::target::{Architecture, Format, Undefined};
use crate::wire::{RawRegister, Result};
use regcert_spec::{Action, CellKind, Flags, Location, Piece, Placed, RegId, Rest, StepId};

impl Lowering<'_> {
    /// Where a register operand of `item` is, with its flags.
    #[inline]
    pub(super) fn place(&self, item: &Item, operand: &RawRegister) -> Result<Placed> {
        let machine = self.machine;
        if operand.is_virtual {
            return Ok(self.frame.of_virtual(machine, self.code.raw, operand)?.1.into());
        }
        let destroyed = operand.is_def.then(|| machine.destroyed(operand.number)).flatten();
        let mut register = destroyed.map_or_else(|| machine.register(operand.number), Ok)?;
        if operand.part != 0 {
            register = machine.part(register, operand.part)?.register;
        }
        // `dead $eax = ..., implicit-def $rax` says only that nothing reads it under that name.
        let is_dead = || {
            self.physical(item, true)
                .all(|(other, id)| other.ends || !machine.overlap(id, register))
        };
        // With a def of the same register, `killed` ends only the bits that the instruction writes.
        // `further_claims` accounts for the others.
        let is_redefined =
            || self.physical(item, true).any(|(def, id)| id == register && !def.ends);
        let flags = Flags {
            undef: !operand.is_def && operand.undef,
            killed: !operand.is_def
                && operand.ends
                && !(self.has_implicit_operands(item) && is_redefined()),
            dead: operand.is_def && operand.ends && is_dead(),
            renamable: operand.renamable
                && !self.vocabulary.allocated_banks.contains(&machine.target.bank(register)),
        };
        Ok(Placed { location: Location::Reg(register), flags })
    }

    /// The physical defs of `item`, or its physical uses.
    pub(super) fn physical<'i>(
        &self,
        item: &'i Item,
        defs: bool,
    ) -> impl Iterator<Item = (&'i RawRegister, RegId)> {
        let operands = item
            .registers
            .iter()
            .filter(move |operand| operand.is_def == defs && !operand.is_virtual);
        operands.filter_map(|operand| Some((operand, self.machine.destroyed(operand.number)?)))
    }

    /// Adds a step whose operands, of the given widths, `item` has at `places`.
    pub(super) fn emit(
        &mut self,
        item: &Item,
        action: Action,
        places: impl Iterator<Item = (Place, u16)>,
    ) -> Result<StepId> {
        self.placed.clear();
        for (place, width) in places {
            let placed = match place {
                Place::Index(index) => match item.registers.get(usize::from(index)) {
                    Some(operand) => self.place(item, operand)?,
                    None => Location::Missing.into(),
                },
                Place::Implicit { register, is_def } => self.implicit(item, register, is_def)?,
                Place::Slot => self.frame.slot(item.slot, 0, width, Format::Plain).into(),
            };
            self.placed.push(placed);
        }
        Ok(self.allocation.add_step(action, self.placed.iter().copied()))
    }

    /// LLVM drops an implicit operand when it adds one for a register around it.
    fn implicit(&self, item: &Item, register: RegId, is_def: bool) -> Result<Placed> {
        let (machine, gaps) = (self.machine, self.vocabulary.heads.all[item.head].gaps.len());
        let number = machine.llvm_register(register);
        let is_it = |operand: &&RawRegister| {
            operand.number == number && operand.is_def == is_def && !operand.is_virtual
        };
        if let Some(operand) = item.registers[gaps..].iter().find(is_it) {
            return self.place(item, operand);
        }
        let covers = |(operand, other): (&RawRegister, RegId)| {
            !operand.undef
                && machine.overlap(other, register)
                && machine.width(other) >= machine.width(register)
        };
        let is_covered = self.physical(item, is_def).any(covers);
        Ok(if is_covered { Location::Reg(register) } else { Location::Missing }.into())
    }

    /// States what the operands of `item` beyond those of its steps, from `first` on, tell later
    /// passes: that further bits are defined, or that a larger register is killed or dead.
    pub(super) fn further_claims(&mut self, item: &Item, first: StepId, is_last: bool) {
        let (machine, allocation) = (self.machine, &self.allocation);
        let steps = (first.index()..allocation.steps.len()).map(StepId::new);
        let stated = || steps.clone().flat_map(|step| allocation.operands(step));
        let head = &self.vocabulary.heads.all[item.head];
        let is_plain = matches!(head.meaning, Meaning::Opaque | Meaning::Copy(0));
        if is_plain && stated().count() == item.registers.len() && item.slot.is_none() {
            return;
        }
        let changed: Vec<Piece> = steps.clone().flat_map(|step| self.list_changed(step)).collect();
        // Copy propagation leaves the operands of an instruction that emits no code alone.
        let is_empty = first == self.next_step();
        let explicit_count = if is_empty { 0 } else { head.gaps.len() };
        // It may replace a `renamable` use. x86's widening of narrow moves looks at no explicit use.
        let is_widened = machine.architecture == Architecture::X86
            && ["COPY", "MOV8r", "MOV16r", "MOVSX16r", "MOVZX16r"]
                .iter()
                .any(|it| head.opcode.starts_with(it));
        let is_ignored = |index: usize| {
            index < explicit_count && (is_widened || item.registers[index].renamable)
        };
        let mut undefined =
            machine.find_unwritten_bits(&item.registers, is_ignored, changed.clone());
        if !undefined.is_empty()
            && machine.architecture == Architecture::X86
            && head.is_inline_asm()
        {
            match self.may_forward_copy(item, explicit_count) {
                true => self.assumes_forwarding = true,
                false => {
                    undefined = machine.find_unwritten_bits(&item.registers, |_| false, changed)
                }
            }
        }

        let live_defs = self.physical(item, true).filter(|(operand, _)| !operand.ends);
        let live: Vec<Piece> =
            live_defs.flat_map(|(_, id)| machine.list_carried_pieces(id)).collect();
        for (operand, id) in self.physical(item, true).chain(self.physical(item, false)) {
            let has_flag = |placed: &Placed| {
                placed.location == Location::Reg(id)
                    && if operand.is_def { placed.flags.dead } else { placed.flags.killed }
            };
            if operand.ends && !is_last && machine.holds_variables(id) && !stated().any(has_flag) {
                undefined.extend(machine.subtract_pieces(id, &live));
            }
        }
        undefined.dedup();
        for bits in undefined {
            match bits {
                Undefined::Register(id) if is_empty && machine.kind(id) != CellKind::General => {}
                Undefined::Register(id) => self.forget(id),
                Undefined::RestOfCell(id, rule) => {
                    self.allocation.add_step(Action::Move(rule), [Location::Reg(id); 2]);
                }
            }
        }
    }

    fn has_implicit_operands(&self, item: &Item) -> bool {
        item.registers.len() > self.vocabulary.heads.all[item.head].gaps.len()
    }

    /// Whether copy propagation could replace one of the first `explicit_count` operands of `item`
    /// that is a use of a register which `item` also defines implicitly.
    fn may_forward_copy(&self, item: &Item, explicit_count: usize) -> bool {
        let (machine, heads) = (self.machine, &self.vocabulary.heads);
        let uses = item.registers[..explicit_count].iter().filter(|it| !it.is_def && it.renamable);
        uses.filter_map(|operand| machine.present(operand.number)).any(|register| {
            let implicit_defs = item.registers[explicit_count..].iter().filter(|it| it.is_def);
            (implicit_defs.filter_map(|def| machine.destroyed(def.number)))
                .any(|def| machine.overlap(def, register))
                && self.code.is_reached_by_copy(machine, heads, item.insts.start, register)
        })
    }

    /// The bits of registers that `step` writes or clobbers.
    fn list_changed(&self, step: StepId) -> Vec<Piece> {
        let (machine, operands) = (self.machine, self.allocation.operands(step));
        let form = match self.allocation.steps[step].action {
            Action::Op(op) => Some(&*self.function.ops[op]),
            Action::Variant(variant) => Some(&self.variants.all[variant].op),
            Action::Move(_) | Action::Forget => None,
        };
        let get_rest = |position: usize| match (form, self.allocation.steps[step].action) {
            (Some(op), _) => {
                Some(op.operands[position]).filter(|it| it.role.is_def()).map(|it| it.rest)
            }
            (None, _) if position > 0 => None,
            (None, Action::Move(rule)) => Some(machine.target.moves[rule].rest),
            (None, _) => Some(Rest::Keeps),
        };
        let mut changed = form.map_or(Vec::new(), |op| op.clobbers.clone());
        for (position, placed) in operands.iter().enumerate() {
            if let (Location::Reg(register), Some(rest)) = (placed.location, get_rest(position)) {
                changed.extend(machine.list_changed_pieces(register, rest));
            }
        }
        changed
    }

    pub(super) fn forget(&mut self, register: RegId) {
        self.allocation.add_step(Action::Forget, [Location::Reg(register)]);
    }
}
