//! Rows that the model leaves out until a solution breaks them.
//!
//! A join arrives in one slot, whichever edge is taken. Follow that slot back along two paths on
//! which nothing is stored. If they meet at the end of one block and want different values there,
//! the slot would hold both. So one of the paths has a store, or the join is in no slot.

use crate::problem::Term;
use crate::source::{Phase, Site, Source};
use crate::spill::Model;
use regcert_spec::model::ValueId;
use regcert_spec::{BlockId, EdgeId};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// One edge of a path, backwards.
struct Hop {
    /// The stores that could fill the slot, on the edge and in the block that it enters.
    stores: Vec<Term>,
    /// The hop that is nearer to the join.
    next: Option<usize>,
}

fn stores(model: &Model, value: ValueId, first: Site, last: Site) -> impl Iterator<Item = Term> {
    let moments = (value, first.at(Phase::Entry))..=(value, last.at(Phase::End));
    model.stores.range(moments).map(|(_, store)| store.count)
}

/// Adds the rows for `join` that `solution` breaks, and returns how many.
pub(crate) fn separate(
    source: &Source,
    model: &mut Model,
    solution: &[i64],
    join: ValueId,
    block: BlockId,
) -> usize {
    /// More would only repeat one another.
    const MOST: usize = 8;
    let mut hops: Vec<Hop> = Vec::new();
    let mut at_ends: FxHashMap<BlockId, (ValueId, usize)> = FxHashMap::default();
    let mut pending: VecDeque<(EdgeId, ValueId, Hop)> = source
        .arriving(block)
        .map(|edge| (edge, join, Hop { stores: Vec::new(), next: None }))
        .collect();
    let mut meetings = Vec::new();
    while let Some((edge, after, mut hop)) = pending.pop_front().filter(|_| meetings.len() < MOST) {
        let (value, from) =
            (source.values.before_edge(source.function, edge, after), source.origin_of(edge));
        hop.stores.extend(
            model.join_stores.get(&(edge, after)).copied().into_iter().chain(stores(
                model,
                value,
                Site::Edge(edge),
                Site::Edge(edge),
            )),
        );
        let is_filled = hop.stores.iter().any(|store| store.value(solution) > 0);
        if is_filled || value == ValueId::UNDEFINED {
            continue;
        }
        hops.push(hop);
        let here = hops.len() - 1;
        let (other, first) = *at_ends.entry(from).or_insert((value, here));
        if other != value {
            meetings.push([first, here]);
        } else if first == here && source.values.live_in[from.index()].binary_search(&value).is_ok()
        {
            let inside: Vec<_> = stores(
                model,
                value,
                source.first(from),
                Site::Inst(source.function.terminator(from)),
            )
            .collect();
            pending.extend(
                source
                    .arriving(from)
                    .map(|edge| (edge, value, Hop { stores: inside.clone(), next: Some(here) })),
            );
        }
    }
    for ends in &meetings {
        let path =
            |&end: &usize| std::iter::successors(Some(&hops[end]), |hop| Some(&hops[hop.next?]));
        let mut fillers: Vec<_> =
            ends.iter().flat_map(path).flat_map(|hop| hop.stores.iter().copied()).collect();
        fillers.sort_unstable();
        fillers.dedup();
        model.problem.limit(model.join_slots[&join], 1, &fillers);
    }
    meetings.len()
}
