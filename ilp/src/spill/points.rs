//! The model of one instruction. Within a block a reload never gains by coming early, nor a store by
//! coming late, so the only places for them are the events of their value.

use super::survey::needs_slot;
use super::{Builder, Fold, State, without_zeros};
use crate::problem::{Sum, Term};
use crate::source::{Phase, Site};
use regcert_spec::InstId;
use regcert_spec::model::{ValueId, accepts_slot, positions, tie};
use std::collections::BTreeMap;

/// Why a value has an event at a point.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Wish {
    /// It may be useful to have it in a register from here.
    Chance,
    /// It is read, but perhaps from a slot, or by an instruction that does not run.
    Read,
    Required,
}

/// By the position of a def: the choices that put it in a slot.
type FoldedDefs = BTreeMap<usize, Sum>;

impl Builder<'_> {
    pub(super) fn point(&mut self, inst: InstId) {
        let source = self.source;
        let is_contested = |value: ValueId| self.traits(value).contested;
        let is_optional = self.survey.is_optional(source, inst)
            && source.defs(inst).any(|def| is_contested(def.value));
        let runs = if is_optional { self.model.problem.binary(0) } else { Term::One };
        self.events(inst, runs);
        let folded = self.folds(inst, runs);
        self.limits(Site::Inst(inst), |position| {
            (runs, folded.get(&position).cloned().unwrap_or_default())
        });
        for value in &source.values.notes(inst).dying {
            self.states.remove(value);
        }
        for def in source.defs(inst) {
            if self.traits(def.value).contested {
                self.result(
                    inst,
                    def.value,
                    runs,
                    folded.get(&def.position).map_or(&[][..], |sum| sum),
                );
            }
        }
    }

    fn may_fold(&self, inst: InstId, position: usize, bank: u8) -> bool {
        let function = self.source.function;
        self.source.values.treatments[inst.index()] != regcert_spec::model::Treatment::Transfer
            && positions(function.op(inst), position).any(|at| accepts_slot(function, inst, at))
            && self.survey.is_tight(self.source, inst, bank)
    }

    fn wishes(&self, inst: InstId, runs: Term) -> BTreeMap<ValueId, Wish> {
        let (source, notes) = (self.source, self.source.values.notes(inst));
        let mut wishes = BTreeMap::new();
        let mut wish = |value: ValueId, wish: Wish| {
            if self.traits(value).contested {
                wishes
                    .entry(value)
                    .and_modify(|other: &mut Wish| *other = wish.max(*other))
                    .or_insert(wish);
            }
        };
        for (position, value) in source.reads(inst) {
            let is_certain = runs == Term::One
                && !self.may_fold(inst, position, source.values.values[value].bank);
            wish(value, if is_certain { Wish::Required } else { Wish::Read });
        }
        let inputs = notes
            .recomputable
            .iter()
            .filter_map(|&value| source.def(value))
            .flat_map(|def| source.reads(def));
        inputs
            .map(|(_, input)| input)
            .chain(notes.offered.iter().chain(&notes.recomputable).copied())
            .for_each(|value| wish(value, Wish::Chance));
        let block = source.block_of(inst);
        if source.is_terminator(inst)
            && !self.edges_stand_in(source.function.edge_ids(block), block)
        {
            let leaving = source
                .function
                .edge_ids(block)
                .flat_map(|edge| source.carried(edge))
                .map(|(before, _)| before);
            let exists =
                |value: &ValueId| self.states.contains_key(value) || source.birth(*value).is_none();
            leaving.filter(exists).for_each(|value| wish(value, Wish::Chance));
        }
        wishes
    }

    fn events(&mut self, inst: InstId, runs: Term) {
        let (source, notes, site) = (self.source, self.source.values.notes(inst), Site::Inst(inst));
        let wishes = self.wishes(inst, runs);
        let mut supplies = BTreeMap::new();
        for (&value, &wish) in &wishes {
            let recomputation =
                match source.def(value).filter(|_| notes.recomputable.contains(&value)) {
                    Some(def) => Some(source.prices.recomputation(source.function.op(def))),
                    None if notes.offered.contains(&value) => Some(0),
                    None => self.recipe_weight(value),
                };
            supplies.insert(value, self.supply(value, site, recomputation, wish == Wish::Required));
        }
        for &value in &notes.recomputable {
            let Some(gain) = self.model.gains.get(&(value, site.at(Phase::Gain))) else { continue };
            for (_, input) in source.def(value).into_iter().flat_map(|def| source.reads(def)) {
                self.model.problem.limit(gain.recompute, 1, &supplies[&input]);
            }
        }
        for (value, held) in supplies {
            if !self.is_plain(value) && !self.state(value).was_storable {
                self.store_here(value, site.at(Phase::Store), &held);
            }
            let state = self.state(value);
            if wishes[&value] == Wish::Read || held[..] != [state.register] {
                let register = self.at_most_all(&[held], 1, wishes[&value] != Wish::Read);
                self.set(value, State { register, is_kept: false, ..state });
            } else {
                self.states.insert(value, State { is_kept: false, ..state });
            }
        }
    }

    fn fold(&mut self, inst: InstId, position: usize, in_place: bool, weight: i64) -> Term {
        let chosen = self.model.problem.binary(self.source.frequency(Site::Inst(inst)) * weight);
        self.model.folds.push(Fold { inst, position, in_place, chosen });
        chosen
    }

    /// Requires each use to be in a register or a slot, and offers slots to the defs.
    fn folds(&mut self, inst: InstId, runs: Term) -> FoldedDefs {
        let (source, function, prices) = (self.source, self.source.function, &self.source.prices);
        let (op, first) = (function.op(inst), self.model.folds.len());
        let mut folded = FoldedDefs::new();
        for (position, value) in source.reads(inst) {
            if !self.traits(value).contested {
                continue;
            }
            let (state, mut ways) = (self.state(value), Sum::new());
            let may_fold = self.may_fold(inst, position, source.values.values[value].bank);
            for at in
                positions(op, position).filter(|&at| may_fold && accepts_slot(function, inst, at))
            {
                let merges = op.operands[at].role.is_def();
                let def = if merges { Some(at) } else { tie(op, at) };
                let weight =
                    if merges { 0 } else { prices.reload } + def.map_or(0, |_| prices.store);
                let chosen = self.fold(inst, position, def.is_some(), weight);
                def.into_iter().for_each(|def| folded.entry(def).or_default().push(chosen));
                ways.push(chosen);
            }
            self.model
                .problem
                .at_most(ways.iter().map(|&way| (way, 1)).chain([(state.slots, -1)]), 0);
            ways.extend(
                (!may_fold || !needs_slot(source, inst, position)).then_some(state.register),
            );
            self.model.problem.limit(runs, 1, &ways);
        }
        for def in source.defs(inst) {
            if !self.may_fold(inst, def.position, def.bank) {
                continue;
            }
            let is_defined = |at: usize| source.reads(inst).any(|(read, _)| read == at);
            let tied = op.operands[def.position].tied.map(usize::from);
            let may_start_afresh =
                tied.map_or(!is_defined(def.position), |tied| !positions(op, tied).all(is_defined));
            let chosen =
                may_start_afresh.then(|| self.fold(inst, def.position, false, prices.store));
            let ways = folded.entry(def.position).or_default();
            ways.extend(chosen);
            self.model.problem.at_most(ways.iter().map(|&way| (way, 1)), 1);
            if needs_slot(source, inst, def.position) {
                self.model.problem.limit(Term::One, 1, ways);
            }
        }
        if let Some(limit) = op.memory_limit {
            self.model.problem.at_most(
                self.model.folds[first..].iter().map(|fold| (fold.chosen, 1)),
                limit.into(),
            );
        }
        folded
    }

    fn result(&mut self, inst: InstId, value: ValueId, runs: Term, folds: &[Term]) {
        let slots = self.at_most_all(&[without_zeros(folds.iter().copied())], 1, true);
        let mut register = runs;
        if !folds.is_empty() {
            register = self.model.problem.binary(0);
            self.model.problem.at_most(folds.iter().chain([&register]).map(|&term| (term, 1)), 1);
        }
        self.set(value, State::new(register, slots));
        if !self.source.is_terminator(inst) {
            let held = Sum::from([register]);
            self.store_here(value, Site::Inst(inst).at(Phase::ResultStore), &held);
        }
    }
}
