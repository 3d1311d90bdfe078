//! Merges the owners' slots where the solution counts on it, and lays out the frame.

use super::carriers::Carriers;
use super::trace::{Cause, Script};
use crate::sets::Sets;
use crate::source::{Moment, Site, Source};
use regcert_spec::model::ValueId;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

pub(super) struct Frame {
    /// By owner.
    pub offsets: FxHashMap<ValueId, u32>,
    pub size: u32,
    pub align: u32,
}

/// What a slot holds when: by start, the stretches that do not overlap, with their ends.
#[derive(Default)]
struct Timeline(BTreeMap<Moment, (Moment, usize)>);

struct Layout<'a> {
    script: &'a Script,
    sets: Sets,
    /// By the name of a set of owners.
    timelines: BTreeMap<usize, Timeline>,
}

impl Timeline {
    /// A stretch of another value that overlaps `from..=to`.
    fn obstacle(&self, script: &Script, from: Moment, to: Moment, value: ValueId) -> Option<usize> {
        let overlapping = self.0.range(..=to).rev().take_while(|(_, (end, _))| *end >= from);
        overlapping
            .map(|(_, &(_, other))| other)
            .find(|&other| script.stretches[other].value != value)
    }

    /// Adds a stretch that has no obstacle.
    fn insert(&mut self, mut from: Moment, mut to: Moment, stretch: usize) {
        while let Some((&start, &(end, _))) =
            self.0.range(..=to).next_back().filter(|(_, (end, _))| *end >= from)
        {
            self.0.remove(&start);
            (from, to) = (from.min(start), to.max(end));
        }
        self.0.insert(from, (to, stretch));
    }
}

impl Layout<'_> {
    /// Makes two owners share a slot, unless it would hold two values at once.
    fn merge(&mut self, a: ValueId, b: ValueId) -> bool {
        let mut pair = [self.sets.find(a.index()), self.sets.find(b.index())];
        pair.sort_by_key(|set| self.timelines[set].0.len());
        let [small, large] = pair;
        let fits = |(&from, &(to, stretch)): (&Moment, &(Moment, usize))| {
            self.timelines[&large]
                .obstacle(self.script, from, to, self.script.stretches[stretch].value)
                .is_none()
        };
        if small == large || !self.timelines[&small].0.iter().all(fits) {
            return small == large;
        }
        let moved = self.timelines.remove(&small).unwrap_or_default();
        let timeline = self.timelines.entry(large).or_default();
        moved.0.into_iter().for_each(|(from, (to, stretch))| timeline.insert(from, to, stretch));
        self.sets.join(large, small);
        true
    }
}

/// Lays out the frame, or says which decisions cannot stand.
pub(super) fn assign(
    source: &Source,
    carriers: &Carriers,
    script: &Script,
) -> Result<Frame, Vec<Cause>> {
    let price = |cause: &Cause| match *cause {
        Cause::Own => i64::MAX,
        Cause::Join(edge, _) => source.frequency(Site::Edge(edge)),
        Cause::Fold(_) => 0,
    };
    let mut layout =
        Layout { script, sets: Sets::new(source.values.values.len()), timelines: BTreeMap::new() };
    let mut clashes: BTreeMap<ValueId, Cause> = BTreeMap::new();
    for (index, stretch) in script.stretches.iter().enumerate() {
        let timeline = layout.timelines.entry(stretch.owner.index()).or_default();
        match timeline.obstacle(script, stretch.from, stretch.to, stretch.value) {
            None => timeline.insert(stretch.from, stretch.to, index),
            Some(other) => {
                let cause =
                    std::cmp::min_by_key(stretch.cause, script.stretches[other].cause, price);
                clashes.entry(stretch.owner).or_insert(cause);
            }
        }
    }
    if !clashes.is_empty() {
        return Err(clashes.into_values().collect());
    }
    let mut links = script.links.clone();
    links.sort_by_key(|(_, _, cause)| std::cmp::Reverse(price(cause)));
    links.retain(|&(a, b, _)| !layout.merge(a, b));
    if !links.is_empty() {
        return Err(links.into_iter().map(|(_, _, cause)| cause).collect());
    }
    let mut shared: Vec<_> = script.stores.iter().filter(|(_, owners)| owners.len() > 1).collect();
    shared.sort_by_key(|((moment, _), _)| std::cmp::Reverse(source.frequency(moment.site)));
    for (_, owners) in shared {
        for (index, &owner) in owners.iter().enumerate() {
            owners.iter().take(index).any(|&other| layout.merge(owner, other));
        }
    }
    Ok(pack(&mut layout, carriers))
}

/// Shares slots of one size first fit, then gives them offsets.
fn pack(layout: &mut Layout, carriers: &Carriers) -> Frame {
    /// Bounds the search, so that time stays linear in the number of slots.
    const TRIES: usize = 64;
    let mut slots: Vec<ValueId> = Vec::new();
    for owner in layout.timelines.keys().map(|&set| ValueId::new(set)).collect::<Vec<_>>() {
        let alike = slots.iter().rev().filter(|&&other| carriers.of(other) == carriers.of(owner));
        if !alike.take(TRIES).any(|&other| layout.merge(owner, other)) {
            slots.push(owner);
        }
    }
    slots.sort_by_key(|&owner| std::cmp::Reverse(carriers.of(owner).align));
    let mut frame = Frame { offsets: FxHashMap::default(), size: 0, align: 1 };
    let mut starts = FxHashMap::default();
    for owner in slots {
        let carrier = carriers.of(owner);
        let start = frame.size.next_multiple_of(carrier.align.into());
        starts.insert(layout.sets.find(owner.index()), start);
        (frame.size, frame.align) =
            (start + u32::from(carrier.width / 8), frame.align.max(carrier.align.into()));
    }
    let owners = layout.script.stretches.iter().map(|stretch| stretch.owner);
    frame.offsets = owners.map(|owner| (owner, starts[&layout.sets.find(owner.index())])).collect();
    frame
}
