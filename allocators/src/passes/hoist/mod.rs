//! Moves a slot's reloads and stores out of a region, to its edges, where those are colder.
//!
//! Inside the region a register stands in for the slot: one that the region leaves free, or one
//! that already follows the slot, being written only by its reloads or just before its stores.
//! The slot is loaded on the entry edge and stored on the exit edge, if it is live there. The
//! parent region then finds that code inside itself, and may move it further out.

mod survey;

use super::Liveness;
use super::storage::{Access, Bits, MoveFinder, cell_of, cells_of, is_general, of_slot};
use crate::region::{AnalysisId, Code, Context, Node, Outcome, RegionPass};
use regcert_spec::{BlockId, Endpoint, ListedStep, Location, OpKind, RegId, Rest, Target, Weights};
use std::collections::BTreeMap;
use std::sync::Arc;
use survey::{CellUse, Slot, Survey, Traffic};

pub(super) const NAME: &str = "hoist";

/// Regions with more levels below them are left alone, so that no instruction is scanned more often.
const MOST_LEVELS: u32 = 16;

pub(super) struct Hoist {
    weights: Weights,
    function: Option<FunctionState>,
}

struct FunctionState {
    /// From before the first change. Work on a region makes nothing live outside it and its edges'
    /// new code, so this stays true at the boundaries of the regions that are still to come.
    liveness: Arc<Liveness>,
    access: Access,
    moves: MoveFinder,
    /// By cell: whether a first write would cost a save and a restore.
    unsaved: Vec<bool>,
    /// The edges along which calls may return a second time.
    second_returns: Vec<Node>,
}

/// A register that stands in for a slot, and the code for the region's edges.
struct Promotion {
    register: RegId,
    load: Option<ListedStep>,
    store: Option<ListedStep>,
    gain: f64,
}

impl Hoist {
    pub fn new(weights: Weights) -> Self {
        Self { weights, function: None }
    }
}

impl RegionPass for Hoist {
    fn name(&self) -> &'static str {
        NAME
    }

    fn needs(&self) -> Vec<AnalysisId> {
        vec![AnalysisId::of::<Liveness>()]
    }

    fn initialize(&mut self, context: &mut Context) {
        self.function.get_or_insert_with(|| {
            let mut access = Access::default();
            let unsaved = unsaved_cells(context.code, &mut access);
            FunctionState {
                liveness: context.analysis(),
                access,
                moves: MoveFinder::default(),
                unsaved,
                second_returns: find_second_returns(context.code),
            }
        });
    }

    fn run(&mut self, context: &mut Context) -> Outcome {
        let region = &context.tree[context.region];
        // The entry block runs once, so a region that starts with it has no colder boundary.
        let (Some(state), Some(entry), 0..=MOST_LEVELS) =
            (&mut self.function, region.entry, region.height)
        else {
            return Outcome::Done;
        };
        let (first, exit) =
            (Node::Block(context.code.function.edges[entry].to), region.exit.map(Node::Edge));
        let nodes: Vec<Node> = context.all_nodes().collect();
        let survey = Survey::new(context.code, &mut state.access, &nodes, exit);
        let (code, weights, entry) = (&*context.code, &self.weights, Node::Edge(entry));
        let promotions = Planner { code, state, weights, survey, entry, first, exit }.plan();
        if promotions.is_empty() {
            return Outcome::Done;
        }
        nodes
            .into_iter()
            .for_each(|node| rewrite(context.code, &mut state.moves, node, &promotions));
        for Promotion { load, store, .. } in promotions.into_values() {
            if let Some(load) = load {
                context.code.steps_mut(entry).push(load);
            }
            if let Some((exit, store)) = exit.zip(store) {
                context.code.steps_mut(exit).insert(0, store);
            }
        }
        Outcome::Done
    }

    fn finalize(&mut self) {
        self.function = None;
    }
}

fn find_second_returns(code: &Code) -> Vec<Node> {
    let function = code.function;
    let returns_twice =
        |&block: &BlockId| function.op(function.terminator(block)).kind == OpKind::ReturnsTwice;
    let calls = function.block_ids().filter(returns_twice);
    calls.filter_map(|block| function.edge_ids(block).next().map(Node::Edge)).collect()
}

fn unsaved_cells(code: &Code, access: &mut Access) -> Vec<bool> {
    let target = code.target;
    let mut unsaved = vec![false; target.cells.len()];
    let saved = target.callee_saved.iter().flat_map(|&register| &target.registers[register].pieces);
    saved.for_each(|piece| unsaved[piece.cell.index()] = true);
    for step in code.nodes().flat_map(|node| code.steps(node)) {
        let is_call = code.form(step).is_some_and(|op| op.kind.is_call());
        let written = access.of_step(code, step).writes.iter().filter(|_| !is_call);
        written.filter_map(cell_of).for_each(|cell| unsaved[cell.index()] = false);
    }
    unsaved
}

struct Planner<'a> {
    code: &'a Code<'a>,
    state: &'a mut FunctionState,
    weights: &'a Weights,
    survey: Survey,
    entry: Node,
    first: Node,
    exit: Option<Node>,
}

impl Planner<'_> {
    /// Gives registers to slots, the busiest first.
    fn plan(mut self) -> BTreeMap<Slot, Promotion> {
        let target = self.code.target;
        let mut slots = Vec::from_iter(std::mem::take(&mut self.survey.slots));
        let cost = |traffic: &[(Traffic, f64)]| -> f64 {
            traffic.iter().map(|&(traffic, frequency)| frequency * self.price(traffic)).sum()
        };
        // Costs are not negative, so their bits sort as they do.
        slots.sort_by_cached_key(|(_, traffic)| std::cmp::Reverse(cost(traffic).to_bits()));
        let mut promotions = BTreeMap::new();
        for (slot, traffic) in slots {
            // A store at the exit might write an outdated value where a second return reads it.
            let bits = of_slot(slot.0, slot.1);
            if traffic.iter().any(|(traffic, _)| traffic.is_store)
                && self.state.second_returns.iter().any(|&edge| self.is_live(edge, &bits))
            {
                continue;
            }
            let model = traffic[0].0.register;
            let candidates =
                std::iter::once(model).chain(peers(target, model, slot.1).iter().copied());
            let choices = candidates.filter_map(|register| self.promote(slot, &traffic, register));
            if let Some(best) =
                choices.reduce(|best, next| if next.gain > best.gain { next } else { best })
            {
                self.survey.take(target, best.register);
                let pieces = &target.registers[best.register].pieces;
                pieces.iter().for_each(|piece| self.state.unsaved[piece.cell.index()] = false);
                promotions.insert(slot, best);
            }
        }
        promotions
    }

    fn price(&self, traffic: Traffic) -> f64 {
        if traffic.is_store { self.weights.store } else { self.weights.reload }
    }

    fn is_live(&self, node: Node, bits: &Bits) -> bool {
        self.state.liveness.is_live(self.code, node, bits)
    }

    /// Lets `register` stand in for `slot`, if it can and if that pays.
    fn promote(
        &mut self,
        slot: Slot,
        traffic: &[(Traffic, f64)],
        register: RegId,
    ) -> Option<Promotion> {
        let (code, target, bits) = (self.code, self.code.target, of_slot(slot.0, slot.1));
        let follows = [CellUse::Untouched, CellUse::OnlyRead, CellUse::Follows(slot, register)];
        if !self.survey.uses_only(target, register, &follows) || !is_general(target, register) {
            return None;
        }
        let mut stores =
            traffic.iter().map(|pair| pair.0).filter(|traffic| traffic.is_store).peekable();
        let must_store =
            stores.peek().is_some() && self.exit.is_some_and(|exit| self.is_live(exit, &bits));
        let overwritten = stores.any(|store| store.register != register);
        let must_load = self.is_live(self.first, &bits);
        let occupied = cells_of(target, register).iter().any(|cell| self.is_live(self.first, cell));
        if overwritten && !self.survey.uses_only(target, register, &[CellUse::Untouched])
            || occupied && (overwritten || must_load)
        {
            return None;
        }
        let pieces = target.registers[register].pieces.iter();
        let unsaved = pieces.filter(|piece| self.state.unsaved[piece.cell.index()]).count();
        let save =
            (self.weights.store + self.weights.reload) * code.frequency(Node::Block(BlockId(0)));
        let mut gain = -save * unsaved as f64;
        for &(traffic, frequency) in traffic {
            let left = replacement(target, &mut self.state.moves, traffic, register)?;
            gain += frequency
                * (self.price(traffic) - left.map_or(0.0, |_| self.weights.register_move));
        }
        let (in_register, in_slot) = (Location::Reg(register), Location::Slot(slot.0));
        let mut on_edge = |edge: Option<Node>, ends, weight: f64| match edge {
            Some(edge) if code.can_hold_code(edge) => {
                gain -= weight * code.frequency(edge);
                self.state.moves.find(target, ends, slot.1, Rest::Trashes).map(Some)
            }
            Some(_) => None,
            None => Some(None),
        };
        let load =
            on_edge(must_load.then_some(self.entry), (in_register, in_slot), self.weights.reload)?;
        let store =
            on_edge(self.exit.filter(|_| must_store), (in_slot, in_register), self.weights.store)?;
        (gain > 0.0).then_some(Promotion { register, load, store, gain })
    }
}

/// The registers that allocators may choose, of a class into which `model` is reloaded.
fn peers(target: &Target, model: RegId, width: u16) -> &[RegId] {
    let reloads =
        target.moves.iter().filter(|rule| rule.from == Endpoint::Memory && rule.width == width);
    let orders = reloads.filter_map(|rule| match rule.to {
        Endpoint::Class(class) if target.in_class(class, model) => {
            Some(&target.classes[class].order[..])
        }
        _ => None,
    });
    orders.max_by_key(|order| order.len()).unwrap_or_default()
}

/// What `traffic` becomes when `register` stands in for its slot: a move or nothing. `None` if the
/// target lacks the move.
fn replacement(
    target: &Target,
    moves: &mut MoveFinder,
    traffic: Traffic,
    register: RegId,
) -> Option<Option<ListedStep>> {
    if traffic.register == register && (traffic.is_store || traffic.rest != Rest::Zeroes) {
        return Some(None);
    }
    if target.bank(traffic.register) != target.bank(register) {
        return None;
    }
    let (own, stand_in) = (Location::Reg(traffic.register), Location::Reg(register));
    let (ends, rest) = if traffic.is_store {
        ((stand_in, own), Rest::Trashes)
    } else {
        ((own, stand_in), traffic.rest)
    };
    moves.find(target, ends, traffic.slot.1, rest).map(Some)
}

fn rewrite(
    code: &mut Code,
    moves: &mut MoveFinder,
    node: Node,
    promotions: &BTreeMap<Slot, Promotion>,
) {
    let target = code.target;
    let mut replace = |step: &ListedStep| {
        let traffic = Traffic::of(target, step)?;
        replacement(target, moves, traffic, promotions.get(&traffic.slot)?.register)
    };
    if code.steps(node).iter().any(|step| replace(step).is_some()) {
        let steps = code.steps_mut(node);
        *steps = steps.drain(..).filter_map(|step| replace(&step).unwrap_or(Some(step))).collect();
    }
}
