//! The reduction: finds the over-full places, and the values that they involve. All other values
//! stay in registers at no cost.

use super::pressure::{Item, Limit, Pressure};
use crate::budget::{Budget, LimitExceeded};
use crate::sets::Sets;
use crate::source::{Site, Source};
use regcert_spec::model::{Treatment, ValueId, accepts_slot, tie};
use regcert_spec::{BlockId, Constraint, InstId};
use rustc_hash::FxHashMap;

/// What the model must say of one value.
#[derive(Clone, Copy, Default)]
pub(super) struct Traits {
    /// It, or a value that it is joined with or computed from, crosses an over-full place.
    pub contested: bool,
    /// It may be recomputed somewhere, so it need not be anywhere in between.
    pub recomputable: bool,
    /// It is an argument of a join.
    pub feeds: bool,
    /// An operand may read it from a slot where that saves a register.
    pub foldable: bool,
    /// The most slots that it can usefully be in at once.
    pub copies: i64,
}

pub(super) struct Survey {
    pub limits: FxHashMap<Site, Vec<Limit>>,
    /// By value.
    pub traits: Vec<Traits>,
    /// The size of the items in `limits`.
    pub byte_count: usize,
}

impl Survey {
    pub fn new(source: &Source, budget: &Budget) -> Result<Self, LimitExceeded> {
        let values = &source.values;
        let traits = values.values.iter().map(|value| Traits {
            recomputable: value.recipe.is_some(),
            copies: 1,
            ..Traits::default()
        });
        let mut survey =
            Self { limits: FxHashMap::default(), traits: traits.collect(), byte_count: 0 };
        let points = || values.order.iter().flat_map(|&block| source.points(block));
        for value in points().flat_map(|inst| &values.notes(inst).recomputable) {
            survey.traits[value.index()].recomputable = true;
        }
        values.order.iter().try_for_each(|&block| survey.block(source, block, budget))?;
        for inst in points() {
            budget.check(survey.byte_count)?;
            survey.mark_operands(source, inst);
        }
        for item in survey.limits.values().flatten().flat_map(|limit| &limit.items) {
            if let Item::Kept(value) = item {
                survey.traits[value.index()].contested = true;
            }
        }
        survey.spread(source);
        survey.count_copies(source);
        Ok(survey)
    }

    /// Whether `inst` is a pure instruction that need not run in its place.
    pub fn is_optional(&self, source: &Source, inst: InstId) -> bool {
        source.values.treatments[inst.index()] == Treatment::Pure
            && source.defs(inst).any(|def| self.traits[def.value.index()].recomputable)
    }

    /// Whether the operands of `inst` in `bank` are short of registers, or must be in slots.
    pub fn is_tight(&self, source: &Source, inst: InstId, bank: u8) -> bool {
        let limits = self.limits.get(&Site::Inst(inst)).into_iter().flatten();
        let mut items = limits.filter(|limit| limit.bank == bank).flat_map(|limit| &limit.items);
        items.any(|item| !matches!(item, Item::Kept(_)))
            || source
                .values
                .accesses(inst)
                .iter()
                .any(|access| needs_slot(source, inst, access.position))
    }

    fn block(
        &mut self,
        source: &Source,
        block: BlockId,
        budget: &Budget,
    ) -> Result<(), LimitExceeded> {
        let values = &source.values;
        let bank_of = |value: ValueId| usize::from(values.values[value].bank);
        let mut live = vec![Vec::new(); source.target.banks.len().max(1)];
        values.live_in[block.index()].iter().for_each(|&value| live[bank_of(value)].push(value));
        for inst in source.points(block) {
            budget.check(self.byte_count)?;
            let notes = values.notes(inst);
            // A constant starts to be live where it is first had.
            for value in notes.offered.iter().copied().chain(source.reads(inst).map(|read| read.1))
            {
                if values.values[value].recipe.is_some() && !live[bank_of(value)].contains(&value) {
                    live[bank_of(value)].push(value);
                }
            }
            notes.dying.iter().for_each(|&dead| live[bank_of(dead)].retain(|&value| value != dead));
            if values.treatments[inst.index()] != Treatment::Transfer {
                let optional = self.is_optional(source, inst);
                let is_involved = |bank: u8| {
                    !live[usize::from(bank)].is_empty()
                        || values.accesses(inst).iter().any(|access| access.bank == bank)
                };
                self.measure(source, Site::Inst(inst), |bank, mut pressure| {
                    if is_involved(bank) {
                        pressure.point(inst, &live[usize::from(bank)], optional);
                    }
                });
            }
            let results =
                source.defs(inst).map(|def| def.value).filter(|&value| value != ValueId::UNDEFINED);
            results.for_each(|value| live[bank_of(value)].push(value));
        }
        for edge in source.function.edge_ids(block) {
            self.measure(source, Site::Edge(edge), |_, mut pressure| pressure.edge(edge));
        }
        Ok(())
    }

    fn measure(&mut self, source: &Source, site: Site, each_bank: impl Fn(u8, Pressure)) {
        let mut limits = Vec::new();
        for bank in (0..source.target.banks.len().max(1)).map(|bank| bank as u8) {
            each_bank(bank, Pressure::new(source, bank, &mut limits));
        }
        if !limits.is_empty() {
            let item_count: usize = limits.iter().map(|limit| limit.items.capacity()).sum();
            self.byte_count += item_count * size_of::<Item>();
            self.limits.insert(site, limits);
        }
    }

    fn mark_operands(&mut self, source: &Source, inst: InstId) {
        let op = source.function.op(inst);
        for access in source.values.accesses(inst) {
            if self.is_tight(source, inst, access.bank) {
                let foldable = regcert_spec::model::positions(op, access.position)
                    .any(|at| accepts_slot(source.function, inst, at));
                for value in [access.value, access.merged] {
                    self.traits[value.index()].contested = true;
                    self.traits[value.index()].foldable |= foldable;
                }
            }
        }
    }

    /// Whether a value is in a register decides what its joins and recomputations cost.
    fn spread(&mut self, source: &Source) {
        self.traits[ValueId::UNDEFINED.index()] = Traits::default();
        let mut sets = Sets::new(self.traits.len());
        source.joins().for_each(|(join, arg)| sets.join(join.index(), arg.index()));
        for value in (0..self.traits.len()).filter(|&value| self.traits[value].recomputable) {
            let inputs =
                source.def(ValueId::new(value)).into_iter().flat_map(|def| source.reads(def));
            inputs.for_each(|(_, input)| sets.join(value, input.index()));
        }
        for value in 0..self.traits.len() {
            self.traits[sets.find(value)].contested |= self.traits[value].contested;
        }
        for value in 0..self.traits.len() {
            self.traits[value].contested = self.traits[sets.find(value)].contested;
        }
    }

    /// A value that an edge turns into several needs a slot for each that arrives in one.
    fn count_copies(&mut self, source: &Source) {
        let mut multiplies = vec![false; self.traits.len()];
        for edge in source.values.order.iter().flat_map(|&block| source.arriving(block)) {
            let mut carried: Vec<_> = source.carried(edge).map(|(before, _)| before).collect();
            carried.sort_unstable();
            carried
                .windows(2)
                .filter(|pair| pair[0] == pair[1])
                .for_each(|pair| multiplies[pair[0].index()] = true);
        }
        let mut joins: Vec<_> = source.joins().filter(|(join, arg)| join != arg).collect();
        joins.sort_unstable();
        joins.dedup();
        for (_, arg) in joins {
            self.traits[arg.index()].feeds = true;
            self.traits[arg.index()].copies += i64::from(multiplies[arg.index()]);
        }
    }
}

/// Whether the operand at `position` can only be in a slot.
pub(super) fn needs_slot(source: &Source, inst: InstId, position: usize) -> bool {
    let op = source.function.op(inst);
    let is_memory = |position: usize| op.operands[position].constraint == Constraint::Memory;
    op.kind != regcert_spec::OpKind::Copy
        && regcert_spec::model::positions(op, position)
            .all(|at| is_memory(at) || tie(op, at).is_some_and(is_memory))
}
