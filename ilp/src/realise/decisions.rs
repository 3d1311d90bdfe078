//! What a solution decides, adjusted to what the target's instructions allow.

use super::Refusal;
use super::carriers::Carriers;
use super::hazards::Hazards;
use super::slots::Frame;
use super::trace::{Cause, Script, Stretch};
use crate::source::{Moment, Phase, Site, Source};
use crate::spill::Model;
use regcert_spec::model::{Treatment, ValueId, accepts_slot, fixed_register, positions, tie};
use regcert_spec::{EdgeId, InstId, OpKind};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// How a value comes into a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Gain {
    Reload,
    /// By running this instruction again.
    Run(InstId),
}

#[derive(Clone, Copy)]
pub(super) struct Stores {
    pub count: i64,
    /// Whether a slot has the value already.
    pub is_repeat: bool,
}

/// The form that an instruction takes.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Form {
    /// Whether its two commutable uses change places.
    pub swapped: bool,
    /// The source positions of the operands in slots, and whether each is a use that is written too.
    pub folds: Vec<(usize, bool)>,
}

impl Form {
    /// Where the source's operand at `position` of `op` ends up.
    pub fn place(&self, op: &regcert_spec::Op, position: usize) -> usize {
        positions(op, position).take(1 + usize::from(self.swapped)).last().unwrap_or(position)
    }

    /// The source position of the use whose slot the def at `position` overwrites.
    pub fn overwritten(&self, op: &regcert_spec::Op, position: usize) -> Option<usize> {
        let is_tied = |&&(at, in_place): &&(usize, bool)| {
            in_place && tie(op, self.place(op, at)) == Some(position)
        };
        self.folds.iter().find(is_tied).map(|fold| fold.0)
    }

    pub fn is_folded(&self, op: &regcert_spec::Op, position: usize) -> bool {
        self.folds.iter().any(|fold| fold.0 == position) || self.overwritten(op, position).is_some()
    }
}

pub(super) struct Decisions<'a> {
    source: &'a Source<'a>,
    carriers: &'a Carriers,
    pub gains: BTreeMap<(ValueId, Moment), Gain>,
    pub stores: BTreeMap<(ValueId, Moment), Stores>,
    /// The joins whose slots are filled on the edge itself.
    pub join_stores: FxHashSet<(EdgeId, ValueId)>,
    /// Constants that must run in their place for the sake of another result.
    pub pinned: Vec<(ValueId, InstId)>,
    forms: FxHashMap<InstId, Form>,
    /// The places where a value is in no register, and how it could get into one.
    absences: FxHashMap<(ValueId, Moment), Gain>,
}

impl<'a> Decisions<'a> {
    pub fn new(
        source: &'a Source<'a>,
        carriers: &'a Carriers,
        model: &Model,
        solution: &[i64],
    ) -> Self {
        let stores = model.stores.iter().map(|(&key, store)| {
            (
                key,
                Stores {
                    count: store.count.value(solution),
                    is_repeat: store.before.value(solution) > 0,
                },
            )
        });
        let mut decisions = Self {
            source,
            carriers,
            gains: BTreeMap::new(),
            stores: stores.filter(|(_, stores)| stores.count > 0).collect(),
            join_stores: model
                .join_stores
                .iter()
                .filter(|(_, count)| count.value(solution) > 0)
                .map(|(&key, _)| key)
                .collect(),
            pinned: Vec::new(),
            forms: FxHashMap::default(),
            absences: FxHashMap::default(),
        };
        decisions.read_gains(model, solution);
        let chosen: Vec<_> =
            model.folds.iter().filter(|fold| fold.chosen.value(solution) > 0).collect();
        for folds in chosen.chunk_by(|a, b| a.inst == b.inst) {
            let inst = folds[0].inst;
            if !decisions
                .try_folds(inst, folds.iter().map(|fold| (fold.position, fold.in_place)).collect())
            {
                decisions.unfold(inst);
            }
        }
        decisions
    }

    fn read_gains(&mut self, model: &Model, solution: &[i64]) {
        let (source, mut hazards) = (self.source, Hazards::new(self.source));
        for (&(value, moment), gain) in
            model.gains.iter().filter(|(_, gain)| gain.before.value(solution) == 0)
        {
            let is_recomputed = gain.recompute.value(solution) > 0;
            let recipe = source.recipe(value).filter(|_| {
                is_recomputed || (gain.reload.value(solution) == 0 && source.def(value).is_none())
            });
            let mut sites = earlier_sites(source, moment.site)
                .take(if source.def(value).is_none() { usize::MAX } else { 1 });
            let site = recipe.map_or(Some(moment.site), |recipe| {
                sites.find(|&site| !hazards.forbid(recipe, site))
            });
            let (Some(site), how) = (site, recipe.map_or(Gain::Reload, Gain::Run)) else {
                continue;
            };
            if is_recomputed || gain.reload.value(solution) > 0 {
                self.gains.insert((value, site.at(Phase::Gain)), how);
            } else if site == moment.site {
                self.absences.insert((value, moment), how);
            }
        }
        for inst in (0..source.function.insts.len()).map(InstId::new) {
            let mut results = source.defs(inst).map(|def| def.value);
            if source.values.treatments[inst.index()] == Treatment::Absorbed
                && source.function.op(inst).kind != OpKind::Undefine
            {
                let constant = results.find(|&value| value != ValueId::UNDEFINED);
                self.gains
                    .extend(constant.map(|value| {
                        ((value, Site::Inst(inst).at(Phase::Write)), Gain::Run(inst))
                    }));
                if !source.values.accesses(inst).is_empty() && hazards.is_needed(inst) {
                    self.pinned.push((constant.unwrap_or(ValueId::UNDEFINED), inst));
                }
            }
        }
    }

    /// The form of `inst`. Without folds, it ties its result to a dying input if it can.
    pub fn form(&self, inst: InstId) -> Form {
        self.forms
            .get(&inst)
            .cloned()
            .unwrap_or_else(|| Form { swapped: self.prefers_swap(inst), folds: Vec::new() })
    }

    fn value_at(&self, inst: InstId, position: usize) -> Option<ValueId> {
        self.source
            .values
            .accesses(inst)
            .iter()
            .find(|access| access.position == position)
            .map(|access| access.value)
    }

    fn may_swap(&self, inst: InstId) -> bool {
        let (function, op) = (self.source.function, self.source.function.op(inst));
        let is_free = |position: u16| {
            let mut accesses = self.source.values.accesses(inst).iter();
            accesses.any(|access| access.position == usize::from(position) && access.offset == 0)
                && fixed_register(function, inst, position.into()).is_none()
        };
        self.source.defs(inst).all(|def| def.merged == ValueId::UNDEFINED)
            && op.commutes.is_some_and(|(first, second)| {
                let [a, b] = [first, second].map(|position| op.operands[usize::from(position)]);
                let bank = |position: u16| {
                    self.value_at(inst, position.into())
                        .map(|value| self.source.values.values[value].bank)
                };
                (a.width, a.role) == (b.width, b.role)
                    && is_free(first)
                    && is_free(second)
                    && bank(first) == bank(second)
            })
    }

    fn prefers_swap(&self, inst: InstId) -> bool {
        let op = self.source.function.op(inst);
        let Some((first, second)) = op.commutes.filter(|_| self.may_swap(inst)) else {
            return false;
        };
        let dies = |position: usize| {
            self.value_at(inst, position)
                .is_some_and(|value| self.source.values.notes(inst).dying.contains(&value))
        };
        let gains = |tied: u16, other: u16| {
            tie(op, tied.into()).is_some()
                && tie(op, other.into()).is_none()
                && !dies(tied.into())
                && dies(other.into())
        };
        gains(first, second) || gains(second, first)
    }

    /// Gives `inst` these folds, if some order of its operands allows them.
    fn try_folds(&mut self, inst: InstId, folds: Vec<(usize, bool)>) -> bool {
        let mut form = Form { swapped: false, folds };
        let limit = self.source.function.op(inst).memory_limit.map_or(usize::MAX, usize::from);
        let allows = |form: &Form| {
            form.folds.len() <= limit
                && form
                    .folds
                    .iter()
                    .all(|&(position, in_place)| self.allows_fold(inst, form, position, in_place))
        };
        if !allows(&form) {
            form.swapped = true;
        }
        let is_allowed = (!form.swapped || self.may_swap(inst)) && allows(&form);
        self.forms.extend(is_allowed.then_some((inst, form)));
        is_allowed
    }

    fn allows_fold(&self, inst: InstId, form: &Form, position: usize, in_place: bool) -> bool {
        let (source, op) = (self.source, self.source.function.op(inst));
        let at = form.place(op, position);
        let fits = |position: usize, at: usize, holder: ValueId| {
            let Some(access) =
                source.values.accesses(inst).iter().find(|access| access.position == position)
            else {
                return false;
            };
            let (spec, carrier) = (op.operands[at], self.carriers.of(holder));
            let is_whole = access.value == ValueId::UNDEFINED
                || (spec.width >= self.carriers.extent(access.value)
                    && self.carriers.of(access.value) == carrier);
            access.offset == 0
                && access.merged == ValueId::UNDEFINED
                && spec.width % 8 == 0
                && spec.width <= carrier.width
                && spec.align <= carrier.align
                && (is_whole || !spec.role.is_def())
        };
        let Some(holder) =
            self.value_at(inst, position).filter(|&value| value != ValueId::UNDEFINED)
        else {
            return false;
        };
        let is_defined = |position| {
            self.value_at(inst, position).is_some_and(|value| value != ValueId::UNDEFINED)
        };
        accepts_slot(source.function, inst, at)
            && fits(position, at, holder)
            && match tie(op, at) {
                Some(def) => {
                    in_place
                        && !op.operands[at].role.is_def()
                        && is_defined(def)
                        && fits(def, def, holder)
                }
                None => !in_place,
            }
    }

    /// Brings `value` into a register at `site`, if the solution left it out.
    fn gain_after_all(&mut self, value: ValueId, site: Site) {
        let key = (value, site.at(Phase::Gain));
        self.gains.extend(self.absences.remove(&key).map(|gain| (key, gain)));
    }

    fn unfold(&mut self, inst: InstId) {
        self.forms.remove(&inst);
        self.source.reads(inst).for_each(|(_, value)| self.gain_after_all(value, Site::Inst(inst)));
    }

    /// Folds each reload that serves one operand only. Returns whether there was any.
    pub fn fold_single_reloads(&mut self, script: &Script) -> bool {
        let mut has_changed = false;
        for (&(moment, value), _) in
            script.gains.iter().filter(|(_, gain)| (gain.how, gain.users) == (Gain::Reload, 1))
        {
            let Site::Inst(inst) = moment.site else { continue };
            let position = self.source.reads(inst).find(|read| read.1 == value).map(|read| read.0);
            let is_run = self.source.values.treatments[inst.index()] == Treatment::Effect;
            if let Some(position) = position.filter(|_| is_run && !self.forms.contains_key(&inst)) {
                // The fold fixes the order of the operands, which must not tie a value that lives on.
                let (op, dying) =
                    (self.source.function.op(inst), &self.source.values.notes(inst).dying);
                let is_safe = op.commutes.is_none()
                    || self
                        .source
                        .reads(inst)
                        .all(|(_, read)| read == value || dying.contains(&read));
                has_changed |= is_safe && self.try_folds(inst, vec![(position, false)]);
            }
        }
        has_changed
    }

    /// The joins that counted on sharing a store, and got one of their own.
    pub fn extra_stores(&self, script: &Script, frame: &Frame) -> Vec<Cause> {
        let is_extra = |stretch: &&Stretch| {
            let Some(owners) = script.stores.get(&(stretch.from, stretch.value)) else {
                return false;
            };
            let slots: FxHashSet<_> = owners.iter().map(|owner| frame.offsets[owner]).collect();
            let counted = self.stores.get(&(stretch.value, stretch.from));
            counted.is_some_and(|stores| slots.len() as i64 > stores.count)
        };
        let mut seen = FxHashSet::default();
        let joins = script.stretches.iter().filter(|stretch| stretch.cause != Cause::Own);
        let extra =
            joins.filter(is_extra).filter(|stretch| seen.insert((stretch.from, stretch.value)));
        extra.map(|stretch| stretch.cause).collect()
    }

    /// Gives up the shortcut that led to `clash`.
    pub fn resolve(&mut self, clash: Cause) -> Result<(), Refusal> {
        let source = self.source;
        match clash {
            Cause::Join(edge, join) if source.function.edges[edge].splittable => {
                self.join_stores.insert((edge, join));
                self.gain_after_all(
                    source.values.before_edge(source.function, edge, join),
                    Site::Edge(edge),
                );
            }
            Cause::Join(edge, join) => {
                let entry = source.first(source.function.edges[edge].to).at(Phase::EntryStore);
                self.stores.insert((join, entry), Stores { count: i64::MAX, is_repeat: false });
            }
            Cause::Fold(inst) => self.unfold(inst),
            Cause::Own => return Err("a value clashes with itself".into()),
        }
        Ok(())
    }
}

/// `site`, then the instructions before it in its block.
fn earlier_sites(source: &Source, site: Site) -> impl Iterator<Item = Site> {
    let before = match site {
        Site::Inst(inst) => source.function.blocks[source.block_of(inst)].insts.start..inst.0,
        Site::Edge(_) => 0..0,
    };
    [site].into_iter().chain(before.rev().map(|inst| Site::Inst(InstId(inst))))
}
