//! The cost gate: fails when an allocator has become worse than saved records show.

use super::study::identities;
use super::table::{aligned, cost};
use crate::run::{Error, Record, Result, Status, note, record};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

/// Functions in the list of those that rose most.
const SHOWN: usize = 5;
/// Sums in another order may differ by this much.
const ROUNDING: f64 = 1e-9;

type Measure = fn(&Record) -> Option<f64>;

const MEASURES: [(&str, Measure); 2] =
    [("spill cost", |record| record.spill_cost), ("total cost", |record| record.total_cost)];

pub(super) fn percent(text: &str) -> std::result::Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number
        .filter(|it| (0.0..f64::INFINITY).contains(it))
        .ok_or("expected a percentage, such as 2.5")
}

/// Compares each allocator's summed costs over the functions that are proved both now and in the
/// records at `baseline`.
pub(super) fn check(records: &[Record], baseline: &Path, tolerance: f64) -> Result<Status> {
    let saved = record::read(baseline)?;
    let saved: HashMap<_, _> =
        identities(&saved).zip(&saved).map(|(id, old)| ((id, old.pipeline()), old)).collect();
    let mut pairs = BTreeMap::<_, Vec<_>>::new();
    for (identity, new) in identities(records).zip(records) {
        let old = saved.get(&(identity, new.pipeline()));
        let pair =
            old.filter(|old| old.spill_cost.and(new.spill_cost).is_some()).map(|old| (*old, new));
        pairs.entry(new.label()).or_default().extend(pair);
    }
    let mut status = Status::Proved;
    for (label, pairs) in &pairs {
        if pairs.is_empty() {
            let cause =
                format!("no function by {label} is proved both here and now, from one source");
            return Err(Error::file(baseline, cause));
        }
        for measure in MEASURES {
            status = status.max(compare(label, pairs, measure, tolerance));
        }
    }
    Ok(status)
}

fn compare(
    label: &str,
    pairs: &[(&Record, &Record)],
    (name, measure): (&str, Measure),
    tolerance: f64,
) -> Status {
    let weighted = |record: &Record| measure(record).unwrap_or_default() * record.weight();
    let mut costs: Vec<_> =
        pairs.iter().map(|(old, new)| (&new.function, weighted(old), weighted(new))).collect();
    let (old, new) = costs.iter().fold((0.0, 0.0), |sums, it| (sums.0 + it.1, sums.1 + it.2));
    let count = pairs.len();
    let change =
        format!("{name}: {} before, {} now (functions matched: {count})", cost(old), cost(new));
    if new <= old * (1.0 + tolerance / 100.0 + ROUNDING) {
        note(format_args!("regcert: {label}: {change}"));
        return Status::Proved;
    }
    costs.sort_by(|a, b| (b.2 - b.1).total_cmp(&(a.2 - a.1)));
    let risen = costs.iter().take(SHOWN).filter(|(_, old, new)| new > old);
    let lines: Vec<_> = risen
        .map(|(function, old, new)| vec![format!("  {function}"), cost(*old), cost(*new)])
        .collect();
    let table = aligned(&lines, 1);
    note(format_args!("regcert: {label}: {change}, over {tolerance}% more\n{}", table.trim_end()));
    Status::Refuted
}
