//! The model of control flow: what crosses each edge, and where values are on entry to each block.
//! A place for code is left out wherever other places do the same for no more.

use super::{Builder, State, States, without_zeros};
use crate::budget::LimitExceeded;
use crate::problem::{Sum, Term};
use crate::source::{Phase, Site};
use regcert_spec::model::{Origin, ValueId};
use regcert_spec::{BlockId, EdgeId};
use std::collections::BTreeMap;

/// What an edge can deliver of one value.
struct Arrival {
    register: Sum,
    slots: Sum,
}

/// What is known of each block, once it has been modelled.
struct Layout {
    ranks: Vec<usize>,
    /// Whether each edge back to it comes from a block that it dominates.
    is_natural: Vec<bool>,
    entries: Vec<States>,
    exits: Vec<States>,
}

impl Builder<'_> {
    pub(super) fn function(&mut self) -> Result<(), LimitExceeded> {
        let (source, count) = (self.source, self.source.function.blocks.len());
        let mut ranks = vec![0; count];
        source
            .values
            .order
            .iter()
            .enumerate()
            .for_each(|(rank, block)| ranks[block.index()] = rank);
        let is_natural = self.natural_headers(&ranks)?;
        let mut layout = Layout {
            ranks,
            is_natural,
            entries: vec![States::default(); count],
            exits: vec![States::default(); count],
        };
        for &block in &source.values.order {
            self.enter(block, &mut layout);
            for inst in source.points(block) {
                self.check_budget()?;
                self.point(inst);
            }
            layout.exits[block.index()] = std::mem::take(&mut self.states);
            for edge in source.function.edge_ids(block) {
                if self.retreats(edge, &layout) {
                    self.check_budget()?;
                    self.close_loop(edge, &layout);
                }
            }
        }
        Ok(())
    }

    /// Whether code on all of `edges` can do what code in `block` does, for no more.
    pub(super) fn edges_stand_in(
        &self,
        edges: impl Iterator<Item = EdgeId>,
        block: BlockId,
    ) -> bool {
        let (edges, prices): (Vec<_>, _) = (edges.collect(), &self.source.prices);
        edges.iter().all(|&edge| self.source.function.edges[edge].splittable)
            && prices.sum(edges) <= prices.block(block)
    }

    fn retreats(&self, edge: EdgeId, layout: &Layout) -> bool {
        layout.ranks[self.source.origin_of(edge).index()]
            >= layout.ranks[self.source.function.edges[edge].to.index()]
    }

    /// By the iterative algorithm of Cooper, Harvey and Kennedy, on ranks in reverse postorder.
    fn natural_headers(&self, ranks: &[usize]) -> Result<Vec<bool>, LimitExceeded> {
        let values = &self.source.values;
        let before = |block: BlockId| {
            values.predecessors[block.index()].iter().map(|(from, _)| ranks[from.index()])
        };
        let mut dominators = vec![usize::MAX; values.order.len()];
        dominators[0] = 0;
        let common = |dominators: &[usize], mut a: usize, mut b: usize| {
            while a != b {
                (a, b) = (a.min(b), dominators[a.max(b)]);
            }
            a
        };
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (rank, &block) in values.order.iter().enumerate().skip(1) {
                self.check_budget()?;
                let known = before(block).filter(|&from| dominators[from] != usize::MAX);
                let dominator = known.reduce(|a, b| common(&dominators, a, b)).unwrap_or(0);
                changed |= std::mem::replace(&mut dominators[rank], dominator) != dominator;
            }
        }
        let is_natural = |block: BlockId| {
            let rank = ranks[block.index()];
            before(block).all(|from| from < rank || common(&dominators, from, rank) == rank)
        };
        Ok(self.source.function.block_ids().map(is_natural).collect())
    }

    /// The frequency at which `value` can be stored as soon as it exists, if it can.
    fn birth_frequency(&self, value: ValueId) -> Option<i64> {
        match self.source.birth(value)? {
            birth @ crate::source::Moment { site: Site::Inst(inst), .. } => {
                (birth.phase == Phase::Entry || !self.source.is_terminator(inst))
                    .then(|| self.source.frequency(birth.site))
            }
            _ => None,
        }
    }

    /// A plain value is stored later than its birth only where that is cheaper.
    fn may_store_late(&self, value: ValueId, frequency: i64) -> bool {
        !self.is_plain(value) || self.birth_frequency(value).is_none_or(|first| frequency < first)
    }

    /// A plain value stays in its slot, so a loop brings back whatever slot it was entered with.
    fn keeps_slot(&self, value: ValueId, block: BlockId, layout: &Layout) -> bool {
        self.is_plain(value)
            && layout.is_natural[block.index()]
            && !self.source.is_joined_at(value, block)
    }

    fn enter(&mut self, block: BlockId, layout: &mut Layout) {
        let source = self.source;
        let forward: Vec<_> =
            source.arriving(block).filter(|&edge| !self.retreats(edge, layout)).collect();
        let is_header = forward.len() < source.arriving(block).count();
        let live: Vec<_> = source.values.live_in[block.index()]
            .iter()
            .copied()
            .filter(|&value| self.traits(value).contested)
            .collect();
        let waiting =
            if is_header { Vec::new() } else { self.waiting(block, &forward, &live, layout) };
        let mut arrivals: BTreeMap<ValueId, (Vec<Sum>, Vec<Sum>)> = BTreeMap::new();
        for &edge in &forward {
            for (value, arrival) in self.cross(edge, &waiting, layout) {
                let (registers, slots) = arrivals.entry(value).or_default();
                registers.push(arrival.register);
                slots.push(arrival.slots);
            }
        }
        self.states.clear();
        for &value in &live {
            let is_join = source.is_joined_at(value, block);
            let (registers, slots) = arrivals.remove(&value).unwrap_or_default();
            let mut state = State::new(Term::One, Term::Zero);
            if block != BlockId(0) {
                let may_alias = !is_header && !is_join;
                state.register = self.at_most_all(&registers, 1, may_alias);
                if self.is_worth_storing(value) {
                    let most = if is_join { 1 } else { self.traits(value).copies };
                    state.slots = self.at_most_all(
                        &slots,
                        most,
                        may_alias || self.keeps_slot(value, block, layout),
                    );
                }
            }
            if is_join {
                self.model.join_slots.insert(value, state.slots);
            }
            let is_unchanged =
                |sums: &[Sum], term: Term| sums.first().is_some_and(|sum| sum[..] == [term]);
            if is_unchanged(&registers, state.register) && is_unchanged(&slots, state.slots) {
                self.states.insert(value, state);
            } else {
                self.set(value, state);
            }
        }
        if is_header {
            layout.entries[block.index()] = self.states.clone();
        }
        let edges_stand_in = self.edges_stand_in(source.arriving(block), block);
        for value in live {
            let is_born = block == BlockId(0) || source.is_joined_at(value, block);
            if is_born
                || (!edges_stand_in && self.may_store_late(value, source.prices.block(block)))
            {
                self.store_here(
                    value,
                    source.first(block).at(Phase::EntryStore),
                    &[self.state(value).register],
                );
            }
        }
    }

    /// Those of the `live` values whose reload all the `forward` edges into `block` would do alike. It can
    /// wait until the block.
    fn waiting(
        &self,
        block: BlockId,
        forward: &[EdgeId],
        live: &[ValueId],
        layout: &Layout,
    ) -> Vec<ValueId> {
        let source = self.source;
        let may_wait = source.prices.block(block) <= source.prices.sum(forward.iter().copied());
        let register = |edge: EdgeId, value: ValueId| {
            let state = layout.exits[source.origin_of(edge).index()].get(&value);
            (source.function.edges[edge].effect.is_none())
                .then(|| state.map_or(Term::Zero, |state| state.register))
        };
        let waits = |&value: &ValueId| {
            let is_alike = |&edge: &EdgeId| {
                register(edge, value).is_some()
                    && register(edge, value) == register(forward[0], value)
            };
            may_wait
                && (forward.len() == 1 || (self.is_plain(value) && forward.iter().all(is_alike)))
                && !source.is_joined_at(value, block)
        };
        live.iter().copied().filter(waits).collect()
    }

    fn close_loop(&mut self, edge: EdgeId, layout: &Layout) {
        let header = self.source.function.edges[edge].to;
        for (value, arrival) in self.cross(edge, &[], layout) {
            let state = layout.entries[header.index()][&value];
            self.model.problem.limit(state.register, 1, &arrival.register);
            if !self.keeps_slot(value, header, layout) {
                self.model.problem.limit(state.slots, 1, &arrival.slots);
            }
        }
    }

    /// What `edge` can deliver of each value, but those that it leaves undefined.
    fn cross(
        &mut self,
        edge: EdgeId,
        waiting: &[ValueId],
        layout: &Layout,
    ) -> Vec<(ValueId, Arrival)> {
        let (source, site) = (self.source, Site::Edge(edge));
        let mut carried: Vec<_> =
            source.carried(edge).filter(|&(before, _)| self.traits(before).contested).collect();
        carried.sort_unstable();
        self.states.clone_from(&layout.exits[source.origin_of(edge).index()]);
        if source.function.edges[edge].effect.is_some() {
            self.states.values_mut().for_each(|state| state.is_kept = false);
            self.limits(site, |_| (Term::Zero, Sum::new()));
        }
        let mut arrivals = Vec::with_capacity(carried.len());
        for group in carried.chunk_by(|a, b| a.0 == b.0) {
            let before = group[0].0;
            if matches!(source.values.values[before].origin, Origin::Edge(..)) {
                self.states.insert(before, State::new(Term::One, Term::Zero));
            }
            let state = self.state(before);
            let register = match source.function.edges[edge].splittable
                && waiting.binary_search(&before).is_err()
            {
                true => self.supply(before, site, self.recipe_weight(before), false),
                false => Sum::from([state.register]),
            };
            // Each value that it becomes takes a slot of its own.
            let mut shares = vec![state.slots; group.len()];
            if group.len() > 1 && state.slots != Term::Zero {
                shares.fill_with(|| {
                    self.model.problem.integer(0, self.survey.traits[before.index()].copies)
                });
                self.model
                    .problem
                    .at_most(shares.iter().map(|&share| (share, 1)).chain([(state.slots, -1)]), 0);
            }
            for (&(_, after), share) in group.iter().zip(shares) {
                let stores = self.edge_stores(edge, (before, after), &register, share, layout);
                arrivals.push((
                    after,
                    Arrival { register: register.clone(), slots: without_zeros([share, stores]) },
                ));
            }
        }
        arrivals
    }

    fn edge_stores(
        &mut self,
        edge: EdgeId,
        (before, after): (ValueId, ValueId),
        held: &[Term],
        share: Term,
        layout: &Layout,
    ) -> Term {
        let (source, site) = (self.source, Site::Edge(edge));
        let (to, frequency) = (source.function.edges[edge].to, source.prices.edge(edge));
        if !source.function.edges[edge].splittable {
            return Term::Zero;
        }
        if source.is_joined_at(after, to) {
            let count = self.stores(before, site, held, 1);
            self.model.join_stores.insert((edge, after), count);
            return count;
        }
        let is_dearer_than_block = frequency >= source.prices.block(source.origin_of(edge))
            && self.birth_frequency(before).is_some();
        let is_useless = self.is_plain(before)
            && (is_dearer_than_block
                || self.state(before).register == Term::Zero
                || (self.retreats(edge, layout) && self.keeps_slot(before, to, layout)));
        match !is_useless && self.may_store_late(before, frequency) {
            true => self.offer_store(before, site.at(Phase::Store), held, share),
            false => Term::Zero,
        }
    }
}
