//! Statements: single instructions, and short runs that pass values in physical registers.

use super::draft::Draft;
use super::operands::View;
use super::{Builder, Held};
use crate::Feature;
use crate::machine::GPR;
use regcert_spec::{ClassId, Constraint, OpKind, RegId, Rest, Role, VarId};

impl<'a> Builder<'a> {
    pub(super) fn statement(&mut self) {
        match self.dice.between(0..=19) {
            0 | 1 if self.dice.has(Feature::Calls) => {
                let (draft, results) = self.call("call", OpKind::Call, true);
                self.emit(draft);
                self.receive(results);
            }
            2 | 3 => self.physical_run(),
            4 => self.special(),
            _ => self.plain_statement(),
        }
    }

    /// A statement that leaves the held registers alone.
    fn plain_statement(&mut self) {
        match self.dice.between(0..=19) {
            0..=1 if self.dice.has(Feature::Pure) => self.arithmetic(0),
            2..=4 if self.dice.has(Feature::Pure) => {
                let inputs = self.dice.between(1..=2);
                self.arithmetic(inputs);
            }
            5 if self.dice.has(Feature::Pure) => self.general(self.draft("calc", OpKind::Pure)),
            6..=9 if self.dice.has(Feature::Copies) => self.copy(),
            10 if self.dice.has(Feature::Undefined) => self.undefine(),
            11 if self.dice.has(Feature::Unspillable) => self.short_lived(),
            _ => self.general(self.draft("op", OpKind::Effect)),
        }
    }

    fn general(&mut self, mut draft: Draft) {
        self.add_operands(&mut draft, true, true);
        self.emit(draft);
    }

    /// Adds clobbers, uses and, if `defs`, defs, which may write old variables if `again`.
    pub(super) fn add_operands(&mut self, draft: &mut Draft, defs: bool, again: bool) {
        self.clobber_flags(draft);
        let class = self.some_class();
        let victim = self.dice.pick(self.machine.order(class));
        if let Some(victim) = victim.filter(|_| self.dice.maybe(Feature::Clobbers, 15)) {
            draft.clobber(self.machine.pieces(victim));
        }
        for _ in 0..self.dice.pick(&[0, 1, 1, 2, 2, 2, 3, 6]).unwrap_or(0) {
            self.add_use(draft);
        }
        for _ in 0..self.dice.pick(&[0, 1, 1, 1, 2, 3]).filter(|_| defs).unwrap_or(0) {
            self.add_def(draft, again);
        }
        let specs = &draft.op.operands;
        let in_slots = specs.iter().filter(|spec| spec.constraint == Constraint::Memory).count();
        if self.dice.maybe(Feature::MemoryOperands, 30) {
            draft.op.memory_limit = Some(in_slots.max(1) as u8);
        }
        self.declare_commuting(draft);
    }

    fn declare_commuting(&mut self, draft: &mut Draft) {
        let alike = matches!(&draft.op.operands[..], [a, b, ..] if a == b && a.role == Role::Use);
        if self.dice.maybe(Feature::Commutes, 50) && alike {
            draft.op.commutes = Some((0, 1));
        }
    }

    fn clobber_flags(&mut self, draft: &mut Draft) {
        if let Some(flags) = self.machine.flags.filter(|_| self.dice.chance(30)) {
            draft.clobber(self.machine.pieces(flags));
        }
    }

    /// A pure op from so small a set that one op often runs twice, on equal or different inputs.
    fn arithmetic(&mut self, inputs: usize) {
        let mut draft = self.draft(["const", "neg", "add"][inputs], OpKind::Pure);
        draft.op.cheap = inputs == 0 && self.dice.chance(70);
        if inputs == 0 {
            draft.op.immediates = self.dice.between(0..=2).to_string();
            self.clobber_flags(&mut draft);
        }
        let (result, fresh) = self.destination(&draft, true);
        for _ in 0..inputs {
            if let Some(var) = self.some_var(|class| class == result.class) {
                self.add_plain(&mut draft, Role::Use, self.whole(var), false);
            }
        }
        self.declare_commuting(&mut draft);
        if self.add_plain(&mut draft, Role::Def, result, fresh) {
            self.emit(draft);
        }
    }

    fn copy(&mut self) {
        let mut draft = self.draft("copy", OpKind::Copy);
        let (to, fresh) = self.destination(&draft, true);
        let Some(from) = self.view_that_moves_to(to.class) else { return };
        if self.add_plain(&mut draft, Role::Def, to, fresh)
            && self.add_plain(&mut draft, Role::Use, from, false)
        {
            self.emit(draft);
        }
    }

    /// A variable in scope, or a part of one, that one move takes to class `to`.
    fn view_that_moves_to(&mut self, to: ClassId) -> Option<View> {
        let machine = self.machine;
        let parts = self.dice.maybe(Feature::Parts, 40);
        let views = |class: ClassId| -> Vec<(u16, ClassId)> {
            let parts = machine.traits(class).parts.iter().copied().filter(|_| parts);
            parts.chain([(0, class)]).filter(|view| machine.can_move(to, view.1)).collect()
        };
        let var = self.some_var(|class| !views(class).is_empty())?;
        let (offset, class) = self.dice.pick(&views(self.class_of(var)))?;
        Some(View { var, offset, class })
    }

    fn undefine(&mut self) {
        let mut draft = self.draft("undefine", OpKind::Undefine);
        let (view, _) = self.destination(&draft, true);
        if self.dice.chance(40) {
            // In scope with no definition at all, until a later statement writes it.
            self.scope.extend(Some(view.var).filter(|var| !self.scope.contains(var)));
        } else if self.add_plain(&mut draft, Role::Def, self.whole(view.var), false) {
            self.emit(draft);
        }
    }

    /// An unspillable variable that the next instruction reads.
    fn short_lived(&mut self) {
        let class = self.some_class();
        let var = self.new_var(class);
        self.function.vars[var].spillable = false;
        let [mut first, mut second] = ["op", "op"].map(|name| self.draft(name, OpKind::Effect));
        if self.add_plain(&mut first, Role::Def, self.whole(var), false)
            && self.add_plain(&mut second, Role::Use, self.whole(var), false)
        {
            self.emit(first);
            self.general(second);
        }
    }

    /// Writes the stack pointer or the zero register, or copies from it.
    fn special(&mut self) {
        let register = self.dice.pick(&[self.machine.stack_pointer, self.machine.zero]).flatten();
        let Some(register) = register else { return self.plain_statement() };
        if self.dice.chance(50) {
            self.copy_out(register, GPR);
        } else {
            let mut draft = self.draft("adjust", OpKind::Effect);
            draft.physical(Role::Use, register, Rest::Keeps);
            draft.physical(Role::Def, register, Rest::Keeps);
            self.general(draft);
        }
    }

    /// Up to `most` registers that do not overlap, and leave one of every class free.
    pub(super) fn some_registers(&mut self, most: usize) -> Vec<Held> {
        let mut chosen: Vec<Held> = Vec::new();
        for _ in 0..self.dice.between(0..=most) {
            let class = self.some_class();
            let class = self.machine.traits(class).parent;
            let Some(register) = self.dice.pick(self.machine.order(class)) else { continue };
            let held: Vec<RegId> = chosen.iter().map(|held| held.0).chain([register]).collect();
            let leaves_room = |class: ClassId| {
                let mut probe = Draft::new(self.machine, "", OpKind::Effect, &held);
                let spec = probe.spec(Role::Use, Constraint::Class(class), class);
                probe.add(spec, regcert_spec::Operand::Undefined, self.machine.order(class))
            };
            if self.dice.has(Feature::Physical) && self.machine.classes().all(leaves_room) {
                chosen.push((register, Some(class)));
            }
        }
        chosen
    }

    fn rest_of(&self, class: Option<ClassId>) -> Rest {
        class.map_or(Rest::Keeps, |class| self.machine.traits(class).rest)
    }

    fn copy_out(&mut self, register: RegId, class: ClassId) {
        let mut draft = self.draft("copy", OpKind::Copy);
        let var = self.new_var(class);
        if self.add_plain(&mut draft, Role::Def, self.whole(var), false)
            && draft.physical(Role::Use, register, Rest::Keeps)
        {
            self.emit(draft);
        }
    }

    /// Reads each of `registers`, which are live, in turn.
    pub(super) fn receive(&mut self, registers: Vec<Held>) {
        self.held = registers.iter().map(|held| held.0).collect();
        for (register, class) in registers {
            self.held.remove(0);
            match class.filter(|_| self.dice.chance(80)) {
                Some(class) => self.copy_out(register, class),
                None => {
                    let mut draft = self.draft("op", OpKind::Effect);
                    draft.physical(Role::Use, register, Rest::Keeps);
                    self.general(draft);
                }
            }
        }
    }

    /// Writes a physical register, which is then held.
    pub(super) fn send(&mut self, (register, class): Held) {
        let from = class.and_then(|class| self.view_that_moves_to(class));
        let mut copy = self.draft("copy", OpKind::Copy);
        copy.physical(Role::Def, register, self.rest_of(class));
        if from.is_some_and(|from| self.add_plain(&mut copy, Role::Use, from, false)) {
            self.emit(copy);
        } else {
            let kind =
                if self.dice.maybe(Feature::Pure, 50) { OpKind::Pure } else { OpKind::Effect };
            let mut draft = self.draft("set", kind);
            draft.physical(Role::Def, register, self.rest_of(class));
            self.add_use(&mut draft);
            self.emit(draft);
        }
        self.held.push(register);
    }

    /// Holds the flags or a few registers over other statements.
    fn physical_run(&mut self) {
        let mut registers = self.some_registers(2);
        registers.extend(self.machine.flags.filter(|_| self.dice.chance(60)).map(|r| (r, None)));
        registers.iter().for_each(|&held| self.send(held));
        (0..self.dice.between(0..=2)).for_each(|_| self.plain_statement());
        self.receive(registers);
    }

    /// A call, not yet emitted, and the physical registers that it returns in. Its arguments are in
    /// physical registers, as LLVM has them, or are fixed operands, as Cranelift has them.
    pub(super) fn call(
        &mut self,
        opcode: &str,
        kind: OpKind,
        defs: bool,
    ) -> (Draft<'a>, Vec<Held>) {
        let arguments = self.some_registers(4);
        arguments.iter().for_each(|&held| self.send(held));
        self.held.clear();
        let mut draft = self.draft(opcode, kind);
        draft.clobber(&self.machine.call_clobbers);
        for &(register, _) in &arguments {
            draft.physical(Role::Use, register, Rest::Keeps);
        }
        let mut results = if defs { self.some_registers(2) } else { Vec::new() };
        results
            .retain(|&(register, class)| draft.physical(Role::Def, register, self.rest_of(class)));
        for _ in 0..self.dice.between(0..=3) {
            match self.some_var(|_| true) {
                Some(var) if self.dice.has(Feature::Fixed) => {
                    self.add_fixed(&mut draft, Role::Use, var)
                }
                _ => self.add_use(&mut draft),
            }
        }
        if self.dice.maybe(Feature::Fixed, 60) && defs {
            let class = self.some_class();
            let var = self.new_var(class);
            self.add_fixed(&mut draft, Role::Def, var);
        }
        (draft, results)
    }

    fn add_fixed(&mut self, draft: &mut Draft, role: Role, var: VarId) {
        let view = self.whole(var);
        if let Some(register) = self.dice.pick(self.machine.order(view.class)) {
            let spec = draft.spec(role, Constraint::Fixed(register), view.class);
            draft.add(spec, view.operand(false), &[register]);
        }
    }
}
