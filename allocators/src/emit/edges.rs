//! Resolves each edge: the moves from where values are after its terminator to where its
//! successor expects them, with the assignment of block parameters.

use super::Emitter;
use super::boundaries::find;
use super::code::Place;
use super::landing::overlapping;
use super::moves::{Fetch, Part};
use super::state::{Seat, Stored};
use super::stores::{Point, edge_price};
use crate::analysis::{Pos, Site, ValueId};
use crate::{AllocError, Context, Counter};
use regcert_spec::{BlockId, EdgeId, RegId, Span};

#[derive(Default)]
pub(super) struct Edges {
    /// The parameters that the edge at hand assigns, in order, each with its argument.
    assigned: Vec<(ValueId, ValueId)>,
    /// The values that the successor expects elsewhere than they are, or with other contents.
    arrivals: Vec<(ValueId, Place)>,
    /// The values whose registers the successor does not expect them in.
    leavers: Vec<(ValueId, RegId)>,
}

impl Edges {
    /// The value whose contents `value` has beyond the edge.
    #[inline]
    fn source_of(&self, value: ValueId) -> ValueId {
        let found = self.assigned.binary_search_by_key(&value, |assignment| assignment.0);
        found.map_or(value, |at| self.assigned[at].1)
    }

    #[inline]
    fn compare(&mut self, exit: &[Seat], entry: &[Seat]) {
        let mut differ = |before: Seat, after: Seat| {
            self.leavers.extend(before.taken());
            self.arrivals.extend(after.taken().map(|(value, at)| (value, Place::Reg(at))));
        };
        for (&before, &after) in exit.iter().zip(entry) {
            if before != after {
                differ(before, after);
            }
        }
        exit.iter().skip(entry.len()).for_each(|&before| differ(before, Seat::EMPTY));
        entry.iter().skip(exit.len()).for_each(|&after| differ(Seat::EMPTY, after));
    }
}

impl Emitter {
    pub(super) fn resolve_edges(&mut self, cx: &Context) -> Result<(), AllocError> {
        for &from in &cx.program.cfg.order {
            for edge in cx.program.cfg.edges(cx.function, from) {
                let to = cx.function.edges[edge].to;
                let is_idle = self.boundaries.are_shared(from, to)
                    && !cx.program.assigns(edge)
                    && self.landings.of(to).is_none();
                if !is_idle && cx.program.cfg.site(edge) != Site::Rigid {
                    self.resolve_edge(cx, from, edge)?;
                }
            }
        }
        Ok(())
    }

    fn resolve_edge(
        &mut self,
        cx: &Context,
        from: BlockId,
        edge: EdgeId,
    ) -> Result<(), AllocError> {
        let Context { function, program, .. } = *cx;
        let to = function.edges[edge].to;
        self.list_crossings(cx, from, edge);
        if self.landings.is_shared(to) && self.has_clash(cx, to) {
            let cause = format!(
                "block `{}` takes two values from one result of an unsplittable edge, and this \
                 edge brings different ones",
                function.block_name(to)
            );
            return Err(AllocError::at_all_operands(cx, program.cfg.insts(from).end - 1, &cause));
        }
        for index in 0..self.edges.arrivals.len() {
            let (value, place) = self.edges.arrivals[index];
            self.carry(cx, from, self.edges.source_of(value), place);
        }
        for index in 0..self.edges.assigned.len() {
            let (param, arg) = self.edges.assigned[index];
            if self.entry_of(to, param).is_none() {
                let slot = self.slot(cx, param);
                self.carry(cx, from, arg, slot);
            }
        }
        self.store_leavers(cx, from, edge);
        if self.moves.is_empty() {
            return Ok(());
        }
        let (terminator, first_step) = (program.cfg.insts(from).end - 1, self.code.steps.len());
        let pos = match program.cfg.site(edge) {
            Site::Bottom => Pos::gap(terminator),
            _ => program.cfg.range(to).start,
        };
        self.run_moves(cx, pos, terminator, Some(to))?;
        self.segments[function.blocks.len() + edge.index()].steps =
            Span::new(first_step, self.code.steps.len());
        Ok(())
    }

    #[inline]
    fn list_crossings(&mut self, cx: &Context, from: BlockId, edge: EdgeId) {
        let Self { edges, boundaries, landings, .. } = self;
        let to = cx.function.edges[edge].to;
        edges.assigned.clear();
        edges.arrivals.clear();
        edges.leavers.clear();
        if cx.program.assigns(edge) {
            edges.assigned.extend(cx.program.assignments(cx.function, edge));
            edges.assigned.sort_unstable();
        }
        let (exit, entry) = (boundaries.exit(from), boundaries.entry(to));
        if let Some(landing) = landings.of(to) {
            edges.arrivals.extend(landing.iter().map(|entry| (entry.value, entry.place)));
            edges.leavers.extend(exit.iter().filter_map(|seat| seat.taken()));
            return;
        }
        edges.compare(exit, entry);
        if !edges.assigned.is_empty() {
            for (_, seat) in exit.iter().zip(entry).filter(|(before, after)| before == after) {
                if edges.source_of(seat.value()) != seat.value() {
                    edges.arrivals.push((seat.value(), Place::Reg(seat.register())));
                }
            }
        }
    }

    /// Where `value` is on arrival in `block`, unless that is its own slot.
    #[inline]
    pub(super) fn entry_of(&self, block: BlockId, value: ValueId) -> Option<Place> {
        match self.landings.of(block) {
            Some(landing) => landing.iter().find(|entry| entry.value == value).map(|e| e.place),
            None => find(self.boundaries.entry(block), value).map(Place::Reg),
        }
    }

    /// Whether values that land in one register of `block` have different contents on this edge.
    fn has_clash(&self, cx: &Context, block: BlockId) -> bool {
        overlapping(cx, self.landings.of(block).unwrap_or_default()).any(|(a, b)| {
            a.place != b.place || self.edges.source_of(a.value) != self.edges.source_of(b.value)
        })
    }

    #[inline]
    fn carry(&mut self, cx: &Context, from: BlockId, value: ValueId, to: Place) {
        let origin = find(self.boundaries.exit(from), value).map(Place::Reg);
        if origin != Some(to) {
            self.fetch(cx, Fetch::new(Part::whole(cx, value), to, Counter::EdgeMoves), origin);
        }
    }

    /// Stores the values that leave their registers on `edge` and live on.
    #[inline]
    fn store_leavers(&mut self, cx: &Context, from: BlockId, edge: EdgeId) {
        let to = cx.function.edges[edge].to;
        for index in 0..self.edges.leavers.len() {
            let (value, register) = self.edges.leavers[index];
            if !self.stores.is_settled(value)
                && cx.program.is_live_in(value, to)
                && self.edges.source_of(value) == value
                && self.edges.arrivals.iter().all(|arrival| arrival.0 != value)
                && self.boundaries.stored(from, value) != Stored::Yes
            {
                let need = (Point::Exit(from), edge_price(cx, edge));
                self.store_from(cx, value, Place::Reg(register), Some(need));
            }
        }
    }
}
