//! The instructions of the new function.

use super::{Meaning, Writer};
use crate::realise::decisions::{Form, Gain};
use crate::source::{Moment, Phase, Site};
use regcert_spec::model::{ValueId, tie};
use regcert_spec::{Constraint, Endpoint, InstId, MoveId, Op, OpKind, Operand, OperandSpec, Role};
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

fn all_at(moment: Moment) -> RangeInclusive<(Moment, ValueId)> {
    (moment, ValueId(0))..=(moment, ValueId(u32::MAX))
}

impl Writer<'_> {
    pub(super) fn part(&mut self, value: ValueId, offset: u16, fresh: bool) -> Operand {
        Operand::Var { var: self.variable(value), offset, fresh }
    }

    pub(super) fn emit(&mut self, meaning: Meaning, operands: impl IntoIterator<Item = Operand>) {
        let op = self.ops.get(&meaning).copied().unwrap_or_else(|| {
            let op = self.function.add_op(self.op(&meaning));
            self.ops.insert(meaning.clone(), op);
            self.meanings.push(meaning);
            op
        });
        self.function.add_inst(op, operands);
    }

    fn op(&self, meaning: &Meaning) -> Op {
        let named = |opcode: &str, kind, operands| Op {
            opcode: opcode.to_owned(),
            kind,
            operands,
            ..Op::default()
        };
        let register_end = |rule: MoveId, role| {
            let rule = &self.source.target.moves[rule];
            let constraint = match (rule.to, rule.from) {
                (Endpoint::Class(class), _) | (_, Endpoint::Class(class)) => {
                    Constraint::Class(class)
                }
                _ => unreachable!("a carrier's moves have a register end"),
            };
            let spec = OperandSpec::new(role, constraint, rule.width);
            vec![if role == Role::Def { OperandSpec { rest: rule.rest, ..spec } } else { spec }]
        };
        match *meaning {
            Meaning::Jump => named("jump", OpKind::Effect, Vec::new()),
            Meaning::Reload(rule, _) => {
                named("reload", OpKind::Effect, register_end(rule, Role::Def))
            }
            Meaning::Store(rule, _) => {
                named("store", OpKind::Effect, register_end(rule, Role::Use))
            }
            Meaning::Undefine(width) => named(
                "undefine",
                OpKind::Undefine,
                vec![OperandSpec::new(Role::Def, Constraint::Any, width)],
            ),
            Meaning::Copy(width) => named(
                "copy",
                OpKind::Copy,
                [Role::Def, Role::Use]
                    .map(|role| OperandSpec::new(role, Constraint::Any, width))
                    .into(),
            ),
            Meaning::Op { op, ref slots, ref fixed, .. } => {
                let mut op = Op { commutes: None, ..Op::clone(&self.source.function.ops[op]) };
                op.kind = if op.kind == OpKind::Pure { OpKind::Effect } else { op.kind };
                fixed.iter().for_each(|&(position, register)| {
                    op.operands[position].constraint = Constraint::Fixed(register)
                });
                let used = slots.iter().filter(|slot| op.operands[slot.0].tied.is_none()).count();
                op.memory_limit = op.memory_limit.map(|limit| limit - used as u8);
                for &(position, _) in slots.iter().rev() {
                    op.operands.remove(position);
                    let later = op.operands.iter_mut().filter_map(|spec| spec.tied.as_mut());
                    later.filter(|tied| usize::from(**tied) > position).for_each(|tied| *tied -= 1);
                }
                op
            }
        }
    }

    pub(super) fn has_code(&self, site: Site) -> bool {
        self.script.gains.range(all_at(site.at(Phase::Gain))).next().is_some()
            || !self.stored(site.at(Phase::Store)).is_empty()
    }

    pub(super) fn gains(&self, moment: Moment) -> Vec<(ValueId, Gain)> {
        self.script
            .gains
            .range(all_at(moment))
            .map(|(&(_, value), served)| (value, served.how))
            .collect()
    }

    /// The values stored at `moment`, each with the offset of a slot.
    fn stored(&self, moment: Moment) -> BTreeSet<(ValueId, u32)> {
        let stores = self.script.stores.range(all_at(moment));
        stores
            .flat_map(|(&(_, value), owners)| {
                owners.iter().map(move |owner| (value, self.frame.offsets[owner]))
            })
            .collect()
    }

    pub(super) fn stores(&mut self, moment: Moment) {
        self.stored(moment).into_iter().for_each(|store| self.store(store));
    }

    fn store(&mut self, (value, offset): (ValueId, u32)) {
        let operand = self.part(value, 0, false);
        self.emit(Meaning::Store(self.carriers.of(value).store, offset), [operand]);
    }

    pub(super) fn gain(&mut self, value: ValueId, how: Gain) {
        match how {
            Gain::Run(recipe) => self.run(recipe, &Form::default(), Some(value)),
            Gain::Reload => {
                let operand = self.part(value, 0, true);
                self.emit(
                    Meaning::Reload(self.carriers.of(value).reload, self.frame.offsets[&value]),
                    [operand],
                );
            }
        }
    }

    /// The code before an instruction or on an edge. Whatever frees a register comes as early as
    /// it can: a store, once no reload needs its slot, and a recomputation that uses inputs up.
    pub(super) fn gap(&mut self, site: Site) {
        let source = self.source;
        let (mut gains, mut stores) =
            (self.gains(site.at(Phase::Gain)), self.stored(site.at(Phase::Store)));
        let inputs_of = |how: Gain| {
            if let Gain::Run(recipe) = how {
                source.reads(recipe).map(|read| read.1).collect()
            } else {
                Vec::new()
            }
        };
        let inputs: Vec<_> = gains.iter().flat_map(|&(_, how)| inputs_of(how)).collect();
        gains.sort_by_key(|&(value, how)| match () {
            _ if !inputs_of(how).is_empty() => (
                1,
                source.def(value).map(|def| {
                    source.values.order.iter().position(|&block| block == source.block_of(def))
                }),
                value,
            ),
            _ if inputs.contains(&value) || stores.iter().any(|store| store.0 == value) => {
                (0, None, value)
            }
            _ => (2, None, value),
        });
        for done in 0..=gains.len() {
            let waits = |&(value, offset): &(ValueId, u32)| {
                gains[done..].iter().any(|&(gained, how)| {
                    gained == value
                        || (how == Gain::Reload && self.frame.offsets[&gained] == offset)
                })
            };
            let (later, now): (BTreeSet<_>, _) = stores.into_iter().partition(waits);
            stores = later;
            now.into_iter().for_each(|store| self.store(store));
            if let Some(&(value, how)) = gains.get(done) {
                self.gain(value, how);
            }
        }
    }

    /// Emits the source's `inst`. A recomputation defines `result` instead of its own.
    pub(super) fn run(&mut self, inst: InstId, form: &Form, result: Option<ValueId>) {
        let (source, old) = (self.source, self.source.function);
        let (op, mut operands) = (old.op(inst), old.operands(inst).to_vec());
        let (mut slots, mut fixed) = (Vec::new(), Vec::new());
        for access in source.values.accesses(inst) {
            let (at, is_def) = (form.place(op, access.position), source.is_def(inst, access));
            let value = result
                .filter(|_| is_def && access.value != ValueId::UNDEFINED)
                .unwrap_or(access.value);
            let named = old.operands(inst)[access.position];
            if form.is_folded(op, access.position) {
                let written = tie(op, at)
                    .filter(|_| !is_def)
                    .and_then(|def| source.defs(inst).find(|access| access.position == def));
                slots.push((at, self.frame.offsets[&written.map_or(value, |def| def.value)]));
            } else if let (Operand::Reg(register), true) = (named, op.kind.is_effect()) {
                fixed.push((at, register));
            }
            operands[at] = match named {
                _ if form.is_folded(op, access.position) => Operand::Undefined,
                _ if value != ValueId::UNDEFINED => {
                    self.part(value, access.offset, is_def && access.merged == ValueId::UNDEFINED)
                }
                _ if !is_def => Operand::Undefined,
                Operand::Var { var, offset, .. } => Operand::Var { var, offset, fresh: true },
                _ => named,
            };
        }
        for def in source.defs(inst).filter(|def| def.merged != ValueId::UNDEFINED) {
            let pair = [self.part(def.value, 0, true), self.part(def.merged, 0, false)];
            self.emit(Meaning::Copy(self.carriers.of(def.value).width), pair);
            if let Some(tied) = tie(op, def.position) {
                operands[tied] = self.part(def.value, 0, false);
            }
        }
        slots.sort_unstable();
        slots.iter().rev().for_each(|slot| _ = operands.remove(slot.0));
        self.emit(
            Meaning::Op { op: old.insts[inst].op, swapped: form.swapped, slots, fixed },
            operands,
        );
    }
}
