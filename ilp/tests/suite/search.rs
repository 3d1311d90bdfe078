//! The cheapest allocation of a tiny function, by shortest paths over every state of the machine.
//! It knows registers by name and tries every move at every place. It shares nothing with the model.

use crate::tiny::{Block, CONSTANT, Edge, Instruction, Shape, Tiny, VARIABLES, Wants};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Prices in fifths.
const RELOAD: u32 = 20;
const STORE: u32 = 5;
const RECOMPUTE: u32 = 1;
const MOVE: u32 = 1;

/// The variable in each register, or 0, and a bit for each variable that is in its slot.
type State = ([u8; 3], u8);
type Costs = FxHashMap<State, u32>;

fn lower(costs: &mut Costs, state: State, cost: u32) -> bool {
    let best = costs.entry(state).or_insert(u32::MAX);
    std::mem::replace(best, cost.min(*best)) > cost
}

fn with(mut state: State, register: usize, variable: u8) -> State {
    state.0[register] = variable;
    state
}

fn covers(more: &State, less: &State) -> bool {
    less.1 & !more.1 == 0 && (0..3).all(|at| less.0[at] == 0 || less.0[at] == more.0[at])
}

#[derive(Clone, Copy, PartialEq)]
pub enum Machine {
    /// Moves are free, and so is an exchange of two registers.
    Exchanging,
    FreeMoves,
    PricedMoves,
}

struct Search {
    registers: usize,
    machine: Machine,
}

impl Search {
    /// Any sequence of moves, stores, reloads and recomputations.
    fn gap(&self, mut costs: Costs, frequency: u32, recompute: u32) -> Costs {
        let mut queue: BinaryHeap<_> =
            costs.iter().map(|(&state, &cost)| Reverse((cost, state))).collect();
        let mut next = Vec::new();
        while let Some(Reverse((cost, state))) = queue.pop() {
            // The source pays for one run of the constant at most.
            let recompute = if state.0.contains(&CONSTANT) { RECOMPUTE } else { recompute };
            for register in (0..self.registers).filter(|_| costs[&state] == cost) {
                next.extend([
                    (with(state, register, 0), 0),
                    (with(state, register, CONSTANT), recompute),
                ]);
                next.push(((state.0, state.1 | (1 << state.0[register]) & !1), STORE));
                let price = if self.machine == Machine::PricedMoves { MOVE } else { 0 };
                next.extend(
                    (0..self.registers).map(|from| (with(state, register, state.0[from]), price)),
                );
                let exchange = |other: usize| {
                    (with(with(state, register, state.0[other]), other, state.0[register]), 0)
                };
                next.extend(
                    (0..register).filter(|_| self.machine == Machine::Exchanging).map(exchange),
                );
                for variable in (1..=VARIABLES).filter(|variable| state.1 >> variable & 1 == 1) {
                    next.extend([
                        (with(state, register, variable), RELOAD),
                        ((state.0, state.1 & !(1 << variable)), 0),
                    ]);
                }
            }
            for (state, price) in next.drain(..) {
                if lower(&mut costs, state, cost + price * frequency) {
                    queue.push(Reverse((cost + price * frequency, state)));
                }
            }
        }
        costs
    }

    fn instruction(&self, costs: &Costs, instruction: &Instruction, frequency: u32) -> Costs {
        let mut after = Costs::default();
        for (&before, &cost) in costs {
            let price = |&(variable, wants): &(u8, Wants)| match wants {
                Wants::Fixed(register) => (before.0[register] == variable).then_some(0),
                _ if before.0.contains(&variable) => Some(0),
                _ => (wants == Wants::RegisterOrSlot && before.1 >> variable & 1 == 1)
                    .then_some(RELOAD * frequency),
            };
            let Some(price) = instruction.uses.iter().map(price).sum::<Option<u32>>() else {
                continue;
            };
            let clobbered = if instruction.is_call { self.registers - 1 } else { 0 };
            let state = (0..clobbered).fold(before, |state, register| with(state, register, 0));
            let Some((variable, wants)) = instruction.def else {
                lower(&mut after, state, cost + price);
                continue;
            };
            let state = (
                state.0.map(|held| if held == variable { 0 } else { held }),
                state.1 & !(1 << variable),
            );
            let accepts = |&register: &usize| match wants {
                Wants::Fixed(fixed) => register == fixed,
                Wants::Tied => before.0[register] == instruction.uses[0].0,
                _ => true,
            };
            for register in (0..self.registers).filter(accepts) {
                lower(&mut after, with(state, register, variable), cost + price);
            }
        }
        after
    }

    fn block(&self, costs: Costs, block: &Block) -> Costs {
        block.code.iter().fold(costs, |costs, instruction| {
            let recompute = if instruction.follows_constant { 0 } else { RECOMPUTE };
            self.instruction(
                &self.gap(costs, block.frequency, recompute),
                instruction,
                block.frequency,
            )
        })
    }

    /// An edge with no code can still forget: the gap before the terminator has done that already,
    /// but each successor may want less than the others.
    fn edge(&self, costs: Costs, edge: Edge) -> Costs {
        if edge.splittable {
            return self.gap(costs, edge.frequency, RECOMPUTE);
        }
        let mut after = Costs::default();
        for (&(registers, slots), &cost) in &costs {
            for (kept, slots) in (0..8).flat_map(|kept| {
                (0..32).filter(move |some| some & !slots == 0).map(move |some| (kept, some))
            }) {
                lower(
                    &mut after,
                    ([0, 1, 2].map(|register| registers[register] * (kept >> register & 1)), slots),
                    cost,
                );
            }
        }
        after
    }
}

pub fn optimum(tiny: &Tiny, shape: Shape, machine: Machine) -> f64 {
    let (search, blocks) = (Search { registers: tiny.registers, machine }, &tiny.blocks);
    let only = |state: State| Costs::from_iter([(state, 0)]);
    let first = search.block(only(([0; 3], 0)), &blocks[0]);
    let mut last = Costs::default();
    match shape {
        Shape::Line => last = first,
        Shape::Diamond => {
            // An edge can forget, so a state is of no use if one with more in it costs no more.
            let is_useful = |&(state, cost): &(&State, &u32)| {
                !first
                    .iter()
                    .any(|(other, price)| price <= cost && other != state && covers(other, state))
            };
            for (&fork, &cost) in first.iter().filter(is_useful) {
                let [left, right] = [0, 1].map(|side| {
                    let arm = &blocks[1 + side];
                    search.edge(
                        search.block(search.edge(only(fork), blocks[0].edges[side]), arm),
                        arm.edges[0],
                    )
                });
                for (join, other) in
                    left.iter().filter_map(|(join, left)| Some((*join, left + right.get(join)?)))
                {
                    lower(&mut last, join, cost + other);
                }
            }
        }
        Shape::Loop => {
            let (mut back, mut exits) = (FxHashMap::default(), Costs::default());
            for (&header, &cost) in &search.edge(first, blocks[0].edges[0]) {
                for (&latch, &body) in &search.block(only(header), &blocks[1]) {
                    if let Some(again) = back
                        .entry(latch)
                        .or_insert_with(|| search.edge(only(latch), blocks[1].edges[0]))
                        .get(&header)
                    {
                        lower(&mut exits, latch, cost + body + again);
                    }
                }
            }
            last = search.edge(exits, blocks[1].edges[1]);
        }
    }
    if let [_, .., exit] = &blocks[..] {
        last = search.block(last, exit);
    }
    f64::from(last.into_values().min().expect("the function can be allocated")) / 5.0
}
