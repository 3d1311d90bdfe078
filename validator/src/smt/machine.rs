//! Rules E2 to E5 and E7: what the instructions of both programs read and write.

use super::Problem;
use super::matching::{Matcher, only_zeros};
use super::storage::{Field, Fields, Value};
use regcert_kernel::Term;
use regcert_spec::{
    Action, Binding, BlockId, CellKind, EdgeId, InstId, Location, Op, OpKind, Operand, OperandSpec,
    Piece, Placed, Rest, StepId, VarId,
};
use smallvec::SmallVec;

/// One value per position of an op; empty where the position has the other role.
type Values = SmallVec<Value, 4>;

pub struct Machine<'a> {
    pub problem: Problem<'a>,
    pub matcher: Matcher<'a>,
    /// The writes to the frame since this was last emptied, if rule E6 needs them.
    pub stored: Option<Vec<(Field, Value)>>,
}

impl Machine<'_> {
    /// The bits that `block` lists as live on entry, if it lists any.
    pub fn live_ins(&self, block: BlockId) -> Option<Fields> {
        let pieces = self
            .problem
            .allocation
            .live_ins(block)?
            .iter()
            .flat_map(|&register| &self.problem.target.registers[register].pieces);
        Some(pieces.map(|&piece| self.matcher.storage.piece(piece, true)).collect())
    }

    /// Runs a block of a legal allocation. `at_effect` runs once each effect has read its uses.
    pub fn block(&mut self, block: BlockId, mut at_effect: impl FnMut(&mut Self, InstId)) {
        let Problem { function, allocation, .. } = self.problem;
        let mut insts = function.inst_ids(block);
        for step in allocation.step_ids(block) {
            let Some((_, form)) =
                allocation.form(function, step).filter(|(_, form)| form.kind.is_effect())
            else {
                self.inserted(step);
                continue;
            };
            let inst = loop {
                match insts.next() {
                    Some(inst) if function.op(inst).kind.is_effect() => break inst,
                    Some(inst) => self.floating(inst),
                    None => return self.matcher.reject(),
                }
            };
            let op = function.op(inst);
            for (position, held) in self.step_reads(step, op, form).into_iter().enumerate() {
                if let Some(term) = held.term {
                    let wanted = self.read_operand(
                        function.operands(inst)[position],
                        self.matcher.terms.width(term) as u16,
                    );
                    self.matcher.require(&wanted.runs, &held);
                }
            }
            at_effect(self, inst);
            let results = self.for_defs(op, |matcher, _, spec| matcher.new_result(spec.width));
            self.source_writes(inst, &results);
            self.step_writes(step, form, &results);
        }
    }

    /// Rule E4.
    pub fn edge(&mut self, from: BlockId, edge: EdgeId) {
        let Problem { target, function, allocation } = self.problem;
        if let Some(effect) = &function.edges[edge].effect {
            self.clobber(&effect.clobbers, false);
            self.clobber(&effect.clobbers, true);
            for &register in &effect.defs {
                let width = target.registers[register].width() as u16;
                let value = self.matcher.new_result(width);
                for in_allocation in [false, true] {
                    self.write(
                        self.matcher.storage.location(
                            Location::Reg(register),
                            width,
                            in_allocation,
                        ),
                        &value,
                        Rest::Trashes,
                    );
                }
            }
        }
        let width = |var: VarId| target.classes[function.vars[var].class].width;
        let args: Vec<Value> = function
            .args(edge)
            .iter()
            .map(|&arg| self.read_operand(Operand::var(arg), width(arg)))
            .collect();
        for (&param, value) in function.params(function.edges[edge].to).iter().zip(args) {
            self.undefine_variable(param);
            self.write(
                self.matcher.storage.operand(Operand::var(param), width(param)),
                &value,
                Rest::Trashes,
            );
        }
        let Some(block) = allocation.edge_block(function, from, edge) else { return };
        if let Some(live_ins) = self.live_ins(block) {
            let kept: Vec<Value> = live_ins.iter().map(|&field| self.read([field])).collect();
            (0..self.matcher.storage.registers())
                .for_each(|cell| self.undefine_general(self.matcher.storage.whole(cell)));
            live_ins
                .into_iter()
                .zip(kept)
                .for_each(|(field, value)| self.write([field], &value, Rest::Keeps));
        }
        allocation.step_ids(block).for_each(|step| self.inserted(step));
    }

    fn for_defs(
        &mut self,
        op: &Op,
        mut result: impl FnMut(&mut Matcher<'_>, u16, &OperandSpec) -> Value,
    ) -> Values {
        let specs = op.operands.iter().zip(0..);
        specs
            .map(|(spec, position)| {
                if spec.role.is_def() {
                    result(&mut self.matcher, position, spec)
                } else {
                    Value::default()
                }
            })
            .collect()
    }

    fn concatenate(&mut self, values: impl IntoIterator<Item = Value>) -> Value {
        let mut whole = Value::default();
        values.into_iter().for_each(|value| whole.append(value, self.matcher.terms));
        whole
    }

    fn read(&mut self, fields: impl IntoIterator<Item = Field>) -> Value {
        let mut whole = Value::default();
        fields.into_iter().for_each(|field| {
            whole.append(self.matcher.storage.read(field, self.matcher.terms), self.matcher.terms)
        });
        whole
    }

    fn write(&mut self, fields: impl IntoIterator<Item = Field>, value: &Value, rest: Rest) {
        let (Matcher { storage, terms, .. }, mut low) = (&mut self.matcher, 0);
        for field in fields {
            let mut part = value.part(low, field.width, terms);
            part.term = part.term.filter(|_| storage.in_allocation(field.cell));
            let is_frame = storage.is_frame(field.cell);
            if let Some(stored) = self.stored.as_mut().filter(|_| is_frame) {
                stored.push((field, part.clone()));
            }
            storage.write(field, part, if is_frame { Rest::Keeps } else { rest }, terms);
            low += field.width;
        }
    }

    fn clobber(&mut self, pieces: &[Piece], in_allocation: bool) {
        let Matcher { storage, terms, .. } = &mut self.matcher;
        pieces
            .iter()
            .for_each(|&piece| storage.undefine(storage.piece(piece, in_allocation), terms));
    }

    fn undefine_variable(&mut self, var: VarId) {
        let Matcher { storage, terms, .. } = &mut self.matcher;
        storage
            .private(var)
            .into_iter()
            .for_each(|field| storage.undefine(storage.whole(field.cell), terms));
    }

    fn read_operand(&mut self, operand: Operand, width: u16) -> Value {
        match operand {
            Operand::Undefined => Value::filled(Term::UNDEFINED, width, false, self.matcher.terms),
            _ => self.read(self.matcher.storage.operand(operand, width)),
        }
    }

    fn source_writes(&mut self, inst: InstId, results: &[Value]) {
        let Problem { target, function, .. } = self.problem;
        let op = function.op(inst);
        let defs = || {
            op.operands
                .iter()
                .zip(function.operands(inst))
                .zip(results)
                .filter(|((spec, _), _)| spec.role.is_def())
        };
        self.clobber(&op.clobbers, false);
        for ((spec, operand), _) in defs() {
            match *operand {
                Operand::Var { var, fresh, .. }
                    if fresh || spec.width == target.classes[function.vars[var].class].width =>
                {
                    self.undefine_variable(var)
                }
                _ => {}
            }
        }
        for ((spec, &operand), value) in defs() {
            let rest = if op.kind == OpKind::Undefine && spec.rest != Rest::Keeps {
                Rest::Trashes
            } else {
                spec.rest
            };
            self.write(self.matcher.storage.operand(operand, spec.width), value, rest);
        }
    }

    /// Runs a source instruction that is no effect.
    fn floating(&mut self, inst: InstId) {
        let function = self.problem.function;
        let (op, operands) = (function.op(inst), function.operands(inst));
        let uses = op.operands.iter().zip(operands).filter(|(spec, _)| !spec.role.is_def());
        let reads: Values =
            uses.map(|(spec, &operand)| self.read_operand(operand, spec.width)).collect();
        let inputs = self.concatenate(reads);
        if op.kind == OpKind::Copy {
            return self.copy(inst, inputs);
        }
        let results = self.for_defs(op, |matcher, position, spec| match op.kind {
            OpKind::Pure => {
                matcher.apply(function.insts[inst].op.0, position, inputs.clone(), false)
            }
            _ => Value::filled(Term::UNDEFINED, spec.width, false, matcher.terms),
        });
        self.source_writes(inst, &results);
    }

    /// Rule E3.
    fn copy(&mut self, inst: InstId, value: Value) {
        let (spec, operands) =
            (self.problem.function.op(inst).operands[0], self.problem.function.operands(inst));
        let storage = &self.matcher.storage;
        let above = |field: Field| Field {
            low: field.low + field.width,
            width: storage.width(field.cell) - field.low - field.width,
            ..field
        };
        let [to, from] = [0, 1].map(|position| {
            storage
                .operand(operands[position], spec.width)
                .into_iter()
                .map(above)
                .collect::<Fields>()
        });
        let mut inherited = self.read(from.last().copied());
        inherited.runs.iter_mut().for_each(|run| *run = only_zeros(*run));
        self.source_writes(inst, &[value]);
        if spec.rest == Rest::Zeroes {
            to.iter().for_each(|&field| self.matcher.storage.undefine(field, self.matcher.terms));
            if let Some((to, from)) = to.last().zip(from.last()) {
                self.write(
                    [Field { width: to.width.min(from.width), ..*to }],
                    &inherited,
                    Rest::Keeps,
                );
            }
        }
    }

    fn is_general_register(&self, field: Field) -> bool {
        field.cell < self.matcher.storage.registers()
            && self.matcher.storage.kind(field.cell) == CellKind::General
    }

    fn undefine_general(&mut self, field: Field) {
        if self.is_general_register(field) {
            self.matcher.storage.undefine(field, self.matcher.terms);
        }
    }

    /// Rule E5.
    fn forget(&mut self, location: Location) {
        if let Location::Reg(register) = location {
            let pieces = &self.problem.target.registers[register].pieces;
            pieces
                .iter()
                .for_each(|&piece| self.undefine_general(self.matcher.storage.piece(piece, true)));
        }
    }

    fn read_placed(&mut self, placed: Placed, width: u16) -> Value {
        let mut whole = Value::default();
        for field in self.matcher.storage.location(placed.location, width, true) {
            let ignored = placed.flags.undef && self.is_general_register(field);
            let part = if ignored {
                Value::filled(Term::UNDEFINED, field.width, true, self.matcher.terms)
            } else {
                self.read([field])
            };
            whole.append(part, self.matcher.terms);
        }
        whole
    }

    fn binding(&self, step: StepId, position: usize) -> Binding {
        match self.problem.allocation.steps[step].action {
            Action::Variant(variant) => {
                self.problem.allocation.variants[variant].bindings[position].clone()
            }
            _ => Binding::Operand(position as u16),
        }
    }

    /// Rule E7: what `step` reads for each position of its base op.
    fn step_reads(&mut self, step: StepId, base: &Op, form: &Op) -> Values {
        let operands = self.problem.allocation.operands(step);
        let read = |machine: &mut Self, own: u16| {
            machine.read_placed(operands[usize::from(own)], form.operands[usize::from(own)].width)
        };
        let reads = base.operands.iter().enumerate().map(|(position, spec)| {
            match self.binding(step, position) {
                Binding::Operand(own) if !spec.role.is_def() => read(self, own),
                Binding::Computed { op, inputs } => {
                    let inputs: Values = inputs.into_iter().map(|own| read(self, own)).collect();
                    let inputs = self.concatenate(inputs);
                    self.matcher.apply(op.0, 0, inputs, true).part(
                        0,
                        spec.width,
                        self.matcher.terms,
                    )
                }
                _ => Value::default(),
            }
        });
        reads.collect()
    }

    /// Writes the results of the base op of `step`.
    fn step_writes(&mut self, step: StepId, form: &Op, results: &[Value]) {
        let mut defs: SmallVec<_, 4> = form.operands.iter().map(|_| None).collect();
        for (position, result) in results.iter().enumerate() {
            if let (Binding::Operand(own), Some(term)) = (self.binding(step, position), result.term)
            {
                let (spec, mut value) = (&form.operands[usize::from(own)], result.clone());
                let zeros = Value::filled(
                    Term::ZERO,
                    spec.width - self.matcher.terms.width(term) as u16,
                    true,
                    self.matcher.terms,
                );
                value.append(zeros, self.matcher.terms);
                defs[usize::from(own)] = Some((value, spec.width, spec.rest));
            }
        }
        self.finish(step, &form.clobbers, &defs);
    }

    /// Rules E2 and E5, after the reads. `defs` has the value, width and rest of each def.
    fn finish(&mut self, step: StepId, clobbers: &[Piece], defs: &[Option<(Value, u16, Rest)>]) {
        let operands = self.problem.allocation.operands(step).iter().zip(defs);
        operands
            .clone()
            .filter(|(placed, def)| placed.flags.killed && def.is_none())
            .for_each(|(placed, _)| self.forget(placed.location));
        self.clobber(clobbers, true);
        for (placed, def) in operands.clone() {
            if let Some((value, width, rest)) = def {
                self.write(
                    self.matcher.storage.location(placed.location, *width, true),
                    value,
                    *rest,
                );
            }
        }
        operands
            .filter(|(placed, def)| placed.flags.dead && def.is_some())
            .for_each(|(placed, _)| self.forget(placed.location));
    }

    /// Runs an allocated instruction that is no effect.
    fn inserted(&mut self, step: StepId) {
        let Problem { target, function, allocation } = self.problem;
        let operands = allocation.operands(step);
        if let Some((base, form)) = allocation.form(function, step) {
            let reads = self.step_reads(step, &function.ops[base], form);
            let inputs = self.concatenate(reads);
            let results = self.for_defs(&function.ops[base], |matcher, position, _| {
                matcher.apply(base.0, position, inputs.clone(), true)
            });
            self.step_writes(step, form, &results);
        } else if let Action::Move(rule) = allocation.steps[step].action {
            let rule = &target.moves[rule];
            let value = self.read_placed(operands[1], rule.width);
            self.finish(step, &rule.clobbers, &[Some((value, rule.width, rule.rest)), None]);
        } else {
            self.forget(operands[0].location);
        }
    }
}
