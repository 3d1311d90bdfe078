//! Records arranged by function and by allocator.

use crate::run::record::{Record, Seconds, Verdict};
use indexmap::IndexMap;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// A geometric mean floors each ratio at this, so that one function cannot decide it.
const RATIO_FLOOR: f64 = 0.1;

/// One function, in one setting.
#[derive(Debug)]
pub struct Row {
    /// The positions of its records, at most one per allocator.
    pub records: Vec<usize>,
    /// The best lower bound on its spill cost.
    pub bound: Option<f64>,
}

/// How costs compare with reference costs.
#[derive(Clone, Debug, Default)]
pub struct Ratios {
    cost: f64,
    reference: f64,
    /// The ratio of each function whose reference is not zero.
    pub each: Vec<f64>,
    /// How many functions have a cost where the reference has none.
    pub above_zero: usize,
}

impl Ratios {
    fn add(&mut self, cost: f64, reference: f64, weight: f64) {
        self.cost += cost * weight;
        self.reference += reference * weight;
        if reference > 0.0 {
            self.each.push(cost / reference);
        } else if cost > 0.0 {
            self.above_zero += 1;
        }
    }

    /// The summed cost over the summed reference.
    pub fn of_sums(&self) -> Option<f64> {
        (self.reference > 0.0).then(|| self.cost / self.reference)
    }

    /// The geometric mean of the ratios, each floored at 0.1.
    pub fn geometric_mean(&self) -> Option<f64> {
        let logs: f64 = self.each.iter().map(|ratio| ratio.max(RATIO_FLOOR).ln()).sum();
        (!self.each.is_empty()).then(|| (logs / self.each.len() as f64).exp())
    }
}

/// One allocator, in one setting. Costs are of its proved functions, each times its entry count
/// where a profile gives one.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// How many functions are proved.
    pub proved: usize,
    /// How many are refuted.
    pub refuted: usize,
    /// How many are undecided.
    pub undecided: usize,
    /// The size of all of them.
    pub instructions: usize,
    /// Summed.
    pub spill_cost: f64,
    /// Summed.
    pub total_cost: f64,
    /// Summed.
    pub seconds: Seconds,
    /// Spill costs against the lower bounds, where there are any.
    pub to_bound: Ratios,
}

impl Summary {
    /// Counts `record`, whose function has the lower bound `bound`.
    pub fn add(&mut self, record: &Record, bound: Option<f64>) {
        *match record.verdict {
            Verdict::Proved => &mut self.proved,
            Verdict::Refuted => &mut self.refuted,
            Verdict::Undecided => &mut self.undecided,
        } += 1;
        self.instructions = self.instructions.saturating_add(record.instructions);
        self.spill_cost += record.spill_cost.unwrap_or_default() * record.weight();
        self.total_cost += record.total_cost.unwrap_or_default() * record.weight();
        self.seconds.allocate += record.seconds.allocate;
        self.seconds.kernel += record.seconds.kernel;
        self.seconds.z3 += record.seconds.z3;
        if let (Some(cost), Some(bound)) = (record.spill_cost, bound) {
            self.to_bound.add(cost, bound, record.weight());
        }
    }

    /// How many functions there are.
    pub fn functions(&self) -> usize {
        self.proved + self.refuted + self.undecided
    }

    /// Millions of instructions allocated per second, if the allocator was timed.
    pub fn speed(&self) -> Option<f64> {
        (self.seconds.allocate > 0.0)
            .then(|| self.instructions as f64 / self.seconds.allocate / 1e6)
    }
}

/// Records, with those of one function side by side.
#[derive(Debug)]
pub struct Study<'r> {
    /// The records.
    pub records: &'r [Record],
    /// The functions, in order of appearance.
    pub rows: Vec<Row>,
    /// By [`Record::label`], in order of appearance.
    pub summaries: IndexMap<String, Summary>,
}

/// A function: its setting, source, target and name, and how many namesakes come before it.
pub(super) type Identity<'r> = (Option<&'r str>, &'r str, &'r str, &'r str, usize);

/// The function of each record. No record replaces another, so a failure cannot be hidden: an
/// allocator's second record of one name belongs with the other allocators' second.
pub(super) fn identities(records: &[Record]) -> impl Iterator<Item = Identity<'_>> {
    let mut seen = HashMap::new();
    records.iter().map(move |it| {
        let name = (it.setting.as_deref(), &*it.source, &*it.target, &*it.function);
        let count = seen
            .entry((name, &it.allocator, &it.passes))
            .and_modify(|count| *count += 1)
            .or_insert(0);
        (name.0, name.1, name.2, name.3, *count)
    })
}

impl<'r> Study<'r> {
    /// Arranges `records`.
    pub fn new(records: &'r [Record]) -> Self {
        let mut rows = IndexMap::<_, Row>::new();
        for (position, identity) in identities(records).enumerate() {
            let row = rows.entry(identity).or_insert(Row { records: Vec::new(), bound: None });
            row.records.push(position);
            row.bound = row.bound.into_iter().chain(records[position].lower_bound).reduce(f64::max);
        }
        let mut summaries = IndexMap::<_, Summary>::new();
        for row in rows.values() {
            for record in row.records.iter().map(|&position| &records[position]) {
                summaries.entry(record.label()).or_default().add(record, row.bound);
            }
        }
        Self { records, rows: rows.into_values().collect(), summaries }
    }

    /// The `count` records whose weighted spill cost is furthest above its bound, with the bounds.
    pub fn worst(&self, count: usize) -> Vec<(&'r Record, f64)> {
        let gap = |(record, bound): &(&Record, f64)| {
            record.spill_cost.map_or(0.0, |cost| (cost - bound) * record.weight())
        };
        let bounded = self.rows.iter().filter_map(|row| Some((&row.records, row.bound?)));
        let all =
            bounded.flat_map(|(at, bound)| at.iter().map(move |&at| (&self.records[at], bound)));
        let mut worst: Vec<_> = all.filter(|it| gap(it) > 1e-6 * it.1.max(1.0)).collect();
        worst.sort_by(|a, b| gap(b).total_cmp(&gap(a)));
        worst.truncate(count);
        worst
    }

    /// The first hundred shards, as `K/N`, that have no record although another of the `N` has.
    pub fn missing_shards(&self) -> Vec<String> {
        let mut present = BTreeMap::<u32, BTreeSet<u32>>::new();
        let parse = |shard: &str| {
            let (index, count) = shard.split_once('/')?;
            Some((index.parse().ok()?, count.parse().ok()?))
        };
        for (index, count) in self.records.iter().filter_map(|it| parse(it.shard.as_ref()?)) {
            present.entry(count).or_default().insert(index);
        }
        let missing = present.iter().flat_map(|(&count, present)| {
            (1..=count)
                .filter(|index| !present.contains(index))
                .map(move |it| format!("{it}/{count}"))
        });
        missing.take(100).collect()
    }
}
