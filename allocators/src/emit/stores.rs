//! Places the stores of each value where they run least often.
//!
//! A value that leaves its register in the block of its def is stored there and then. One that
//! came into the block in a register gets a *tentative* store. Every path from a def to such a
//! store needs one store somewhere, so the best places are a minimum cut between the two, with
//! frequencies as capacities. A path through a reload needs none, and is not in the network.
//!
//! Most values have one def, and nothing rarer between it and a store. They need no network: they
//! are stored at the def, which *settles* them.

use super::Emitter;
use super::boundaries::find;
use super::code::Place;
use super::cut::{Network, SINK, SOURCE};
use super::state::Stored;
use crate::analysis::{RefKind, Site, ValueId, reset};
use crate::machine::Hop;
use crate::{Context, Counter};
use regcert_spec::{BlockId, EdgeId, RegId, Span};

/// The most augmenting paths for one value. Past that, it is stored after each def or at each
/// tentative store, whichever is cheaper, which keeps the time linear.
const PATHS: usize = 32;

/// One end of a block, at which a value is in a register.
#[derive(Clone, Copy)]
pub(super) enum Point {
    Entry(BlockId),
    Exit(BlockId),
}

/// What is known of the stores of a value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Unknown,
    /// Its only def is in this block.
    DefinedIn(BlockId),
    /// It has several defs, or one that no store can follow.
    Irregular,
    /// Its slot holds it from its def on.
    Settled,
}

/// A tentative store.
#[derive(Clone, Copy)]
pub(super) struct Sink {
    pub value: ValueId,
    /// The last boundary before it.
    pub point: Point,
    pub frequency: f64,
    pub steps: Span,
}

/// A store before a step of a segment.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Insertion {
    segment: u32,
    pub before: u32,
    register: RegId,
    value: ValueId,
    /// The store, once it is emitted.
    pub step: u32,
}

/// What cutting an arc does.
#[derive(Clone, Copy)]
enum Cut {
    Keep(Span),
    Insert(Insertion),
    Impossible,
}

#[derive(Default)]
pub(super) struct Stores {
    sinks: Vec<Sink>,
    pub insertions: Vec<Insertion>,
    /// By step, if there are tentative stores: whether it is one that is not needed.
    dropped: Vec<bool>,
    network: Network,
    /// By arc, with its capacity.
    cuts: Vec<(Cut, f64)>,
    /// By value.
    statuses: Vec<Status>,
    /// By rank, once it is needed: the first later rank that is less frequent.
    next_rarer: Vec<u32>,
    /// By block, for its entry and its exit: the last value that had a node there, and that node.
    nodes: Vec<[(ValueId, u32); 2]>,
    unvisited: Vec<(Point, u32)>,
}

/// The frequency of `edge`, and a little more if code on it needs a block of its own.
pub(super) fn edge_price(cx: &Context, edge: EdgeId) -> f64 {
    let frequency = cx.function.edges[edge].frequency;
    match cx.program.cfg.site(edge) {
        Site::Top | Site::Bottom | Site::Bypassed => frequency,
        Site::Block => frequency * 1.001,
        Site::Rigid => f64::INFINITY,
    }
}

impl Stores {
    pub fn reset(&mut self, values: usize) {
        self.sinks.clear();
        self.insertions.clear();
        self.next_rarer.clear();
        reset(&mut self.statuses, values, Status::Unknown);
    }

    /// Whether `step` is a tentative store that is not needed.
    #[inline]
    pub fn is_dropped(&self, step: usize) -> bool {
        self.dropped.get(step) == Some(&true)
    }

    /// Whether `value` needs no further store.
    #[inline]
    pub fn is_settled(&self, value: ValueId) -> bool {
        self.statuses[value.index()] == Status::Settled
    }

    /// Whether no block from rank `first` to rank `last` is rarer than the first.
    fn is_rarest(&mut self, cx: &Context, first: usize, last: usize) -> bool {
        let order = &cx.program.cfg.order;
        if self.next_rarer.is_empty() {
            let frequency = |rank: usize| cx.function.blocks[order[rank]].frequency;
            self.next_rarer.resize(order.len(), 0);
            for rank in (0..order.len()).rev() {
                let mut later = rank + 1;
                while later < order.len() && frequency(later) >= frequency(rank) {
                    later = self.next_rarer[later] as usize;
                }
                self.next_rarer[rank] = later as u32;
            }
        }
        (first..self.next_rarer[first] as usize).contains(&last)
    }

    pub fn add(&mut self, sink: Sink) {
        self.sinks.push(sink);
    }

    fn add_arc(&mut self, from: u32, to: u32, cut: Cut, frequency: f64) {
        let capacity = if matches!(cut, Cut::Impossible) { f64::INFINITY } else { frequency };
        self.network.add_arc(from, to, capacity);
        self.cuts.push((cut, capacity));
    }

    fn apply_best_cut(&mut self) {
        let (network, arcs) = (&mut self.network, 0..self.cuts.len());
        let is_exact = network.cut(PATHS);
        let price = |is_at_end: fn((u32, u32)) -> bool| -> f64 {
            arcs.clone()
                .filter(|&arc| is_at_end(network.ends(arc)))
                .map(|arc| self.cuts[arc].1)
                .sum()
        };
        let at_defs = !is_exact && price(|ends| ends.0 == SOURCE) <= price(|ends| ends.1 == SINK);
        for arc in arcs.clone() {
            let is_cut = match network.ends(arc) {
                _ if is_exact => network.is_cut(arc),
                (from, _) if at_defs => from == SOURCE,
                (_, to) => to == SINK,
            };
            match self.cuts[arc].0 {
                Cut::Keep(steps) if !is_cut => self.dropped[steps.range()].fill(true),
                Cut::Insert(insertion) if is_cut => self.insertions.push(insertion),
                _ => {}
            }
        }
    }
}

impl Emitter {
    /// Settles `value`, if a store at its def is no worse than one that runs `frequency` times,
    /// after `point`.
    pub(super) fn store_at_def(
        &mut self,
        cx: &Context,
        value: ValueId,
        point: Point,
        frequency: f64,
    ) -> bool {
        let status = &mut self.stores.statuses[value.index()];
        if *status == Status::Unknown {
            *status = only_def(cx, value).map_or(Status::Irregular, Status::DefinedIn);
        }
        let Status::DefinedIn(home) = *status else { return false };
        let (Point::Entry(block) | Point::Exit(block)) = point;
        let [first, last] = [home, block].map(|block| cx.program.cfg.rank(block));
        if first >= last + usize::from(matches!(point, Point::Exit(_))) {
            return false;
        }
        let stored = find(self.boundaries.exit(home), value)
            .map_or(Stored::Yes, |_| self.boundaries.stored(home, value));
        match stored {
            Stored::Yes => {}
            Stored::No { after, register }
                if cx.function.blocks[home].frequency <= frequency
                    && self.stores.is_rarest(cx, first, last)
                    && let Cut::Insert(store) =
                        insertion(cx, value, Some(register), home.index(), after) =>
            {
                self.stores.insertions.push(store);
            }
            _ => return false,
        }
        self.stores.statuses[value.index()] = Status::Settled;
        true
    }

    pub(super) fn place_stores(&mut self, cx: &Context) {
        self.stores.dropped.clear();
        let mut sinks = std::mem::take(&mut self.stores.sinks);
        if !sinks.is_empty() {
            self.stores.dropped.resize(self.code.steps.len(), false);
            reset(&mut self.stores.nodes, cx.function.blocks.len(), [(ValueId::NONE, SOURCE); 2]);
            sinks.sort_by_key(|sink| sink.value);
        }
        for sinks in sinks.chunk_by(|a, b| a.value == b.value) {
            self.place_stores_of(cx, sinks[0].value, sinks);
        }
        for step in sinks.iter().flat_map(|sink| sink.steps.range()) {
            if self.stores.dropped[step] {
                self.code.discount(step);
            }
        }
        self.stores.sinks = sinks;
        self.emit_insertions(cx);
    }

    fn place_stores_of(&mut self, cx: &Context, value: ValueId, sinks: &[Sink]) {
        if self.stores.is_settled(value) {
            return sinks
                .iter()
                .for_each(|sink| self.stores.dropped[sink.steps.range()].fill(true));
        }
        self.stores.network.clear();
        self.stores.cuts.clear();
        for sink in sinks {
            let node = self.node(value, sink.point);
            self.stores.add_arc(node, SINK, Cut::Keep(sink.steps), sink.frequency);
        }
        while let Some((point, node)) = self.stores.unvisited.pop() {
            match point {
                Point::Entry(block) => self.add_arcs_to_entry(cx, value, block, node),
                Point::Exit(block) => self.add_arc_to_exit(cx, value, block, node),
            }
        }
        self.stores.apply_best_cut();
    }

    fn node(&mut self, value: ValueId, point: Point) -> u32 {
        let stores = &mut self.stores;
        let known = match point {
            Point::Entry(block) => &mut stores.nodes[block.index()][0],
            Point::Exit(block) => &mut stores.nodes[block.index()][1],
        };
        if known.0 != value {
            *known = (value, stores.network.add_node());
            stores.unvisited.push((point, known.1));
        }
        known.1
    }

    fn add_arc_to_exit(&mut self, cx: &Context, value: ValueId, block: BlockId, node: u32) {
        let segment = block.index();
        let (from, before, register) = match self.boundaries.stored(block, value) {
            Stored::Yes => return,
            Stored::No { after, register } => (SOURCE, after, Some(register)),
            Stored::AsOnEntry => match self.entry_of(block, value).and_then(Place::register) {
                Some(register) => (
                    self.node(value, Point::Entry(block)),
                    self.segments[segment].steps.start,
                    Some(register),
                ),
                None => (SOURCE, Stored::NOWHERE, None),
            },
        };
        let register = register.filter(|_| before != Stored::NOWHERE);
        let cut = insertion(cx, value, register, segment, before);
        self.stores.add_arc(from, node, cut, cx.function.blocks[block].frequency);
    }

    fn add_arcs_to_entry(&mut self, cx: &Context, value: ValueId, block: BlockId, node: u32) {
        let Context { function, program, .. } = *cx;
        for incoming in program.cfg.predecessors(block) {
            let segment = function.blocks.len() + incoming.edge.index();
            let (steps, price) = (self.segments[segment].steps, edge_price(cx, incoming.edge));
            let (from, register, before) = if program.assigns_to(function, incoming.edge, value) {
                (SOURCE, self.entry_of(block, value).and_then(Place::register), steps.end)
            } else if let Some(register) = find(self.boundaries.exit(incoming.from), value) {
                (self.node(value, Point::Exit(incoming.from)), Some(register), steps.start)
            } else {
                continue;
            };
            let cut = insertion(cx, value, register.filter(|_| price.is_finite()), segment, before);
            self.stores.add_arc(from, node, cut, price);
        }
    }

    fn emit_insertions(&mut self, cx: &Context) {
        self.stores.insertions.sort_unstable();
        for (index, insertion) in self.stores.insertions.iter_mut().enumerate() {
            let (value, register) = (insertion.value, insertion.register);
            let Some(hop) = store_hop(cx, value, register) else { continue };
            let slot = Place::Slot(self.code.slots.own(cx, value), 0);
            insertion.step = self.code.steps.len() as u32;
            self.code.push_hop(cx.machine, hop, slot, Place::Reg(register), Counter::Stores);
            let span = &mut self.segments[insertion.segment as usize].insertions;
            *span = Span::new(if span.is_empty() { index } else { span.start as usize }, index + 1);
        }
    }
}

/// The block of the only def of `value`, unless that is a terminator.
fn only_def(cx: &Context, value: ValueId) -> Option<BlockId> {
    let mut writes = cx.program.refs(value).iter().filter(|reference| reference.writes());
    let inst = writes.next().filter(|def| def.kind == RefKind::Def)?.pos.inst();
    let block = cx.program.insts[inst].block;
    (writes.next().is_none() && inst + 1 < cx.program.cfg.insts(block).end).then_some(block)
}

fn store_hop(cx: &Context, value: ValueId, register: RegId) -> Option<Hop> {
    cx.machine.hop(None, Some(register), cx.machine.width(cx.program.values[value].class))
}

/// A store of `value` from `register`, if one move does that and clobbers nothing.
fn insertion(
    cx: &Context,
    value: ValueId,
    register: Option<RegId>,
    segment: usize,
    before: u32,
) -> Cut {
    match register.filter(|&register| store_hop(cx, value, register).is_some()) {
        Some(register) => {
            Cut::Insert(Insertion { segment: segment as u32, before, register, value, step: 0 })
        }
        None => Cut::Impossible,
    }
}
