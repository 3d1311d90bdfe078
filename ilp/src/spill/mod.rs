//! The spill model. For each contested value it tracks two things along the code: whether it is in
//! a register, and in how many slots. `papers/model.md` argues that every allocation in the model
//! is a solution of no greater cost.

mod edges;
mod points;
mod pressure;
mod survey;

use crate::budget::{Budget, LimitExceeded};
use crate::problem::{Problem, Sum, Term};
use crate::source::{Moment, Phase, Site, Source};
use pressure::Item;
use regcert_spec::model::ValueId;
use regcert_spec::{EdgeId, InstId};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use survey::{Survey, Traits};

/// A place where a value may come into a register.
pub(crate) struct Gain {
    /// Whether it is in one already.
    pub before: Term,
    pub reload: Term,
    pub recompute: Term,
}

/// A place where a value may be stored.
pub(crate) struct Store {
    pub count: Term,
    /// How many slots have it already.
    pub before: Term,
}

/// An operand that may be in a slot.
pub(crate) struct Fold {
    pub inst: InstId,
    pub position: usize,
    /// Whether it is a use whose slot the instruction also writes.
    pub in_place: bool,
    pub chosen: Term,
}

/// The integer program, and what its columns mean.
#[derive(Default)]
pub(crate) struct Model {
    pub problem: Problem,
    pub gains: BTreeMap<(ValueId, Moment), Gain>,
    pub stores: BTreeMap<(ValueId, Moment), Store>,
    /// Stores on an edge into the slot in which a join arrives.
    pub join_stores: FxHashMap<(EdgeId, ValueId), Term>,
    /// Whether a join arrives in a slot.
    pub join_slots: FxHashMap<ValueId, Term>,
    pub folds: Vec<Fold>,
}

impl Model {
    pub fn new(source: &Source, budget: &Budget) -> Result<Self, LimitExceeded> {
        let survey = Survey::new(source, budget)?;
        let (model, states) = Default::default();
        let mut builder = Builder { source, survey: &survey, budget, model, states };
        if survey.traits.iter().any(|traits| traits.contested) {
            builder.function()?;
        }
        builder.check_budget()?;
        Ok(builder.model)
    }
}

/// Where a value is.
#[derive(Clone, Copy)]
struct State {
    register: Term,
    slots: Term,
    /// Whether `register` already says "and stays there until its next event".
    is_kept: bool,
    /// Whether this block has had a place to store it that is always available.
    was_storable: bool,
}

impl State {
    const NOWHERE: Self = Self::new(Term::Zero, Term::Zero);

    const fn new(register: Term, slots: Term) -> Self {
        Self { register, slots, is_kept: false, was_storable: false }
    }
}

type States = FxHashMap<ValueId, State>;

struct Builder<'a> {
    source: &'a Source<'a>,
    survey: &'a Survey,
    budget: &'a Budget,
    model: Model,
    /// Of the live contested values, at the place that is being modelled.
    states: States,
}

impl Builder<'_> {
    fn check_budget(&self) -> Result<(), LimitExceeded> {
        self.budget.check(self.survey.byte_count + self.model.problem.estimate_bytes())
    }

    fn traits(&self, value: ValueId) -> Traits {
        self.survey.traits[value.index()]
    }

    fn state(&self, value: ValueId) -> State {
        self.states.get(&value).copied().unwrap_or(State::NOWHERE)
    }

    /// A plain value needs one slot at most, and is in it whenever it is in no register.
    fn is_plain(&self, value: ValueId) -> bool {
        !self.traits(value).recomputable && !self.traits(value).feeds
    }

    /// The weight of recomputing a value that needs no inputs.
    fn recipe_weight(&self, value: ValueId) -> Option<i64> {
        let recipe = self.source.values.values[value].recipe?;
        Some(self.source.prices.recomputation(self.source.function.op(recipe)))
    }

    fn is_worth_reloading(&self, value: ValueId) -> bool {
        self.recipe_weight(value).is_none_or(|weight| weight > self.source.prices.reload)
    }

    fn is_worth_storing(&self, value: ValueId) -> bool {
        self.is_worth_reloading(value) || self.traits(value).feeds || self.traits(value).foldable
    }

    /// Records where `value` is. Unless it can be recomputed, it must be somewhere.
    fn set(&mut self, value: ValueId, state: State) {
        if !self.traits(value).recomputable {
            self.model.problem.limit(Term::One, 1, &[state.register, state.slots]);
        }
        self.states.insert(value, state);
    }

    /// A term that is at most each of `sums`, and at most `upper`.
    fn at_most_all(&mut self, sums: &[Sum], upper: i64, may_alias: bool) -> Term {
        match sums {
            [first, ..] if may_alias && first.len() == 1 && sums.iter().all(|sum| sum == first) => {
                first[0]
            }
            _ => {
                let term = self.model.problem.integer(0, upper);
                sums.iter().for_each(|sum| self.model.problem.limit(term, 1, sum));
                term
            }
        }
    }

    /// Whether `value` stays in its register from its last event to its next.
    fn keep(&mut self, value: ValueId) -> Term {
        let state = self.state(value);
        if state.is_kept || state.register == Term::Zero {
            return state.register;
        }
        let register = self.at_most_all(&[Sum::from([state.register])], 1, false);
        self.set(value, State { register, is_kept: true, ..state });
        register
    }

    /// Adds the limits of `site`. `written` gives the terms that say a def is *not* in a register.
    fn limits(&mut self, site: Site, written: impl Fn(usize) -> (Term, Sum)) {
        let limits = self.survey.limits.get(&site).map_or(&[][..], Vec::as_slice);
        let is_read = |item: &&Item| matches!(item, Item::Read(_));
        let read: Vec<_> = limits
            .iter()
            .flat_map(|limit| limit.items.iter().filter(is_read))
            .map(|item| match *item {
                Item::Read(value) | Item::Kept(value) => self.state(value).register,
                Item::Written(_) => Term::Zero,
            })
            .collect();
        let mut read = read.into_iter();
        for limit in limits {
            let mut terms = Vec::with_capacity(limit.items.len());
            for &item in &limit.items {
                match item {
                    Item::Kept(value) => terms.push((self.keep(value), 1)),
                    Item::Read(_) => terms.extend(read.next().map(|term| (term, 1))),
                    Item::Written(position) => {
                        let (runs, folds) = written(position);
                        terms.extend(folds.into_iter().map(|fold| (fold, -1)).chain([(runs, 1)]));
                    }
                }
            }
            self.model.problem.at_most(terms, limit.cells as i64);
        }
    }

    /// Offers to reload or recompute `value` at `site`, and returns what puts it in a register.
    /// `recomputation` is the weight of doing so here, if it can be done.
    fn supply(
        &mut self,
        value: ValueId,
        site: Site,
        recomputation: Option<i64>,
        is_required: bool,
    ) -> Sum {
        let State { register, slots, .. } = self.state(value);
        let (frequency, prices) = (self.source.frequency(site), &self.source.prices);
        let can_vanish = self.traits(value).recomputable;
        let may_reload = slots != Term::Zero && self.is_worth_reloading(value);
        let has_no_inputs = self.recipe_weight(value).is_some();
        let problem = &mut self.model.problem;
        let mut gain = Gain { before: register, reload: Term::Zero, recompute: Term::Zero };
        let mut sum = Sum::from([Term::One]);
        // Where there is one way to meet a requirement, it is paid for unless the value is there.
        let mut pay = |weight: i64| {
            problem.charge(Term::One, frequency * weight);
            problem.charge(register, -frequency * weight);
            Term::One
        };
        match recomputation {
            _ if register == Term::One => return sum,
            Some(0) if has_no_inputs => gain.recompute = Term::One,
            Some(weight) if is_required && has_no_inputs && !may_reload => {
                gain.recompute = pay(weight)
            }
            None if is_required && !can_vanish => gain.reload = pay(prices.reload),
            _ => {
                if may_reload {
                    gain.reload = problem.binary(frequency * prices.reload);
                    problem.limit(if can_vanish { gain.reload } else { Term::Zero }, 1, &[slots]);
                }
                gain.recompute =
                    recomputation.map_or(Term::Zero, |weight| problem.binary(frequency * weight));
                sum = without_zeros([register, gain.reload, gain.recompute]);
                if is_required {
                    problem.limit(
                        Term::One,
                        1,
                        &std::mem::replace(&mut sum, Sum::from([Term::One])),
                    );
                }
            }
        }
        self.model.gains.insert((value, site.at(Phase::Gain)), gain);
        sum
    }

    /// A column that counts stores of `value` at `site`, where `held` says it is in a register.
    fn stores(&mut self, value: ValueId, site: Site, held: &[Term], most: i64) -> Term {
        if !self.is_worth_storing(value) || held == [Term::Zero] {
            return Term::Zero;
        }
        let count = self
            .model
            .problem
            .integer(self.source.frequency(site) * self.source.prices.store, most);
        if !self.is_plain(value) {
            self.model.problem.limit(count, most, held);
        }
        count
    }

    /// Offers to store `value` into a slot of its own at `moment`, and returns the count.
    fn offer_store(&mut self, value: ValueId, moment: Moment, held: &[Term], before: Term) -> Term {
        let count = self.stores(value, moment.site, held, self.traits(value).copies);
        if count != Term::Zero {
            self.model.stores.insert((value, moment), Store { count, before });
        }
        count
    }

    /// Offers a store inside a block, and counts it among the value's slots.
    fn store_here(&mut self, value: ValueId, moment: Moment, held: &[Term]) {
        let state = self.state(value);
        let count = self.offer_store(value, moment, held, state.slots);
        let slots = self.at_most_all(
            &[without_zeros([state.slots, count])],
            self.traits(value).copies,
            true,
        );
        let was_storable = state.was_storable || held == [Term::One];
        self.states.insert(value, State { slots, was_storable, ..state });
    }
}

fn without_zeros(terms: impl IntoIterator<Item = Term>) -> Sum {
    let sum: Sum = terms.into_iter().filter(|&term| term != Term::Zero).collect();
    if sum.is_empty() { Sum::from([Term::Zero]) } else { sum }
}
