//! The integer program that gives each value of a window its places, by name.
//!
//! The instructions that remain alternate with *gaps*, in which values are stored, moved, reloaded
//! and recomputed. A state has a term for each value and place: whether the value is there.

mod gap;
mod operands;

pub(super) use gap::{Cycle, Gap};
pub(super) use operands::Choices;

use super::instruction::Kind;
use super::lives::{Live, Lives};
use super::program::Program;
use super::storage::{Place, Storage};
use super::values::{Item, Numbering, UNDEFINED, ValueId};
use super::window::Window;
use super::{Setting, Tariff};
use crate::problem::{Problem, Term};
use regcert_spec::OpId;
use std::collections::{BTreeMap, BTreeSet};

/// Stands for "some register". It adds nothing to an integer solution, but keeps the relaxation
/// from making a whole value out of copies of a fraction.
const ANY: Place = Place::MAX;

#[derive(Clone, Default)]
pub(super) struct State(BTreeMap<(ValueId, Place), Term>);

impl State {
    fn get(&self, value: ValueId, place: Place) -> Term {
        self.0.get(&(value, place)).copied().unwrap_or(Term::Zero)
    }

    fn set(&mut self, value: ValueId, place: Place, term: Term) {
        self.0.extend((term != Term::Zero).then_some(((value, place), term)));
    }

    fn of(&self, value: ValueId) -> impl Iterator<Item = (Place, Term)> {
        self.0.range((value, 0)..=(value, ANY)).map(|(&(_, place), &term)| (place, term))
    }

    /// What `solution` has in each place.
    pub fn contents(&self, solution: &[i64]) -> BTreeMap<Place, ValueId> {
        let held =
            self.0.iter().filter(|((_, place), term)| *place != ANY && term.value(solution) > 0);
        held.map(|(&(value, place), _)| (place, value)).collect()
    }
}

/// A part of a stretch's new code.
pub(super) enum Piece<'m> {
    Gap(Gap),
    Instruction(&'m Item<'m>, Choices),
}

/// Runs of one constant's op between two effects, of which the source pays for some.
#[derive(Default)]
struct Runs {
    terms: Vec<Term>,
    /// How many of them the old code had in the window.
    dropped: i64,
}

pub(super) struct Model<'m> {
    pub problem: Problem,
    /// By site.
    pub pieces: BTreeMap<usize, Vec<Piece<'m>>>,
    /// With the new slots.
    pub storage: Storage<'m>,
    pub registers: Vec<Place>,
    pub numbering: &'m Numbering<'m>,
    /// What the old code costs in the terms of the objective.
    pub old_cost: i128,
    program: &'m Program<'m>,
    setting: &'m Setting,
    window: &'m Window,
    tariff: &'m Tariff,
    /// By value.
    slots: Vec<Vec<Place>>,
    /// By site, segment and op.
    runs: BTreeMap<(usize, usize, OpId), Runs>,
    /// By callee-saved register that nothing outside the window writes: whether the window does.
    saves: BTreeMap<Place, Term>,
}

impl<'m> Model<'m> {
    pub fn new(
        (program, setting): (&'m Program<'m>, &'m Setting),
        window: &'m Window,
        numbering: &'m Numbering<'m>,
        tariff: &'m Tariff,
    ) -> Self {
        let (lives, mut storage) =
            (Lives::new(program, window, numbering), program.storage.clone());
        let mut model = Self {
            problem: Problem::default(),
            pieces: BTreeMap::new(),
            slots: lives.slots(program, window, numbering, &mut storage),
            registers: window.places.iter().copied().filter(|&it| !storage.is_slot(it)).collect(),
            storage,
            numbering,
            old_cost: 0,
            program,
            setting,
            window,
            tariff,
            runs: BTreeMap::new(),
            saves: BTreeMap::new(),
        };
        model.price_old_code();
        let (mut entries, mut exits) = (BTreeMap::new(), BTreeMap::new());
        for (&site, live) in &lives.live {
            let entry = model.entry(site, &live[0], &exits);
            let exit = model.stretch(site, entry.clone(), live);
            for (&place, &value) in &lives.demands[&site] {
                model.problem.limit(Term::One, 1, &[exit.get(value, place)]);
            }
            entries.insert(site, entry);
            exits.insert(site, exit);
        }
        entries.iter().for_each(|(&site, entry)| model.join(site, entry, &exits));
        model.refund_runs();
        model
    }

    fn price_old_code(&mut self) {
        let mut writes = vec![0; self.storage.target.cells.len()];
        for (&site, stretch) in &self.numbering.stretches {
            for item @ Item { instruction, .. } in &stretch.items {
                for (position, access) in instruction.accesses.iter().enumerate() {
                    let Some(place) = access.place().filter(|it| self.window.places.contains(it))
                    else {
                        continue;
                    };
                    match (self.storage.is_slot(place), instruction.is_def(position)) {
                        (true, is_def) => {
                            self.old_cost += i128::from(self.access_price(site, is_def))
                        }
                        (false, is_def) => writes[place] += usize::from(is_def),
                    }
                }
                let price = match instruction.base() {
                    _ if !item.is_dropped => 0,
                    Some(op) => {
                        self.runs.entry((site, instruction.segment, op)).or_default().dropped += 1;
                        self.run_price(site, op)
                    }
                    None if instruction.kind == Kind::Forget => 0,
                    None if instruction.places().any(|place| self.storage.is_slot(place)) => 0,
                    None => self.move_price(site),
                };
                self.old_cost += i128::from(price);
            }
        }
        for &cell in
            self.registers.iter().filter(|&&cell| writes[cell] == self.program.writes[cell])
        {
            let price = self.tariff.save * self.setting.saves(self.storage.target, cell);
            if price > 0 {
                self.saves.insert(cell, self.problem.binary(price));
                self.old_cost += i128::from(if writes[cell] > 0 { price } else { 0 });
            }
        }
    }

    fn frequency(&self, site: usize) -> i64 {
        self.program.sites[site].frequency
    }

    fn access_price(&self, site: usize, is_write: bool) -> i64 {
        let prices = &self.setting.prices;
        self.frequency(site) * if is_write { prices.store } else { prices.reload }
    }

    fn run_price(&self, site: usize, op: OpId) -> i64 {
        self.frequency(site) * self.setting.recomputations[op.index()]
    }

    fn move_price(&self, site: usize) -> i64 {
        let price = self.frequency(site) * self.setting.prices.register_move;
        (price as f64 * self.tariff.move_share) as i64
    }

    /// How many runs of `op` in a segment cost nothing.
    fn free_runs(&self, key: &(usize, usize, OpId)) -> i64 {
        let dropped = self.runs.get(key).map_or(0, |runs| runs.dropped);
        self.program.spare_runs.get(key).map_or(0, |spare| (spare + dropped).max(0))
    }

    fn refund_runs(&mut self) {
        for (key @ &(site, _, op), runs) in &self.runs {
            let (free, price) = (self.free_runs(key), self.run_price(site, op));
            self.old_cost -= i128::from(free.min(runs.dropped) * price);
            if free > 0 && !runs.terms.is_empty() {
                let refunds = self.problem.integer(-price, free);
                self.problem.limit(refunds, 1, &runs.terms);
            }
        }
    }

    pub fn costs_a_save(&self, cell: Place) -> bool {
        self.saves.contains_key(&cell)
    }

    /// Requires that a register which `writes` may write is saved, if it has to be.
    fn note_writes(&mut self, cell: Place, writes: impl IntoIterator<Item = Term>) {
        if let Some(&saved) = self.saves.get(&cell) {
            self.problem.at_most(writes.into_iter().map(|term| (term, 1)).chain([(saved, -1)]), 0);
        }
    }

    /// No place holds two values, or a value and one of the `others`.
    fn share_out(&mut self, state: &State, others: &[(Place, Term)]) {
        let held = state.0.iter().map(|(&(_, place), &term)| (place, term));
        let mut all: Vec<_> = held.chain(others.iter().copied()).filter(|it| it.0 != ANY).collect();
        all.sort_unstable();
        for sharers in all.chunk_by(|a, b| a.0 == b.0) {
            self.problem.at_most(sharers.iter().map(|&(_, term)| (term, 1)), 1);
        }
    }

    fn entry(&mut self, site: usize, live: &Live, exits: &BTreeMap<usize, State>) -> State {
        let mut state = State::default();
        match self.program.sites[site].predecessors[..] {
            _ if !self.window.is_inner(self.program, site) => {
                for (&place, &value) in &self.numbering.stretches[&site].entry {
                    state.set(value, place, Term::One);
                    state.set(
                        value,
                        ANY,
                        if self.storage.is_slot(place) { Term::Zero } else { Term::One },
                    );
                }
            }
            [from] => state.clone_from(&exits[&from]),
            _ => {
                for &value in live {
                    for &place in self.registers.iter().chain(&self.slots[value]).chain([&ANY]) {
                        state.set(value, place, self.problem.binary(0));
                    }
                }
                self.share_out(&state, &[]);
            }
        }
        state.0.retain(|(value, _), _| live.contains(value));
        state
    }

    fn join(&mut self, site: usize, entry: &State, exits: &BTreeMap<usize, State>) {
        let ways = &self.program.sites[site].predecessors;
        if ways.len() == 1 || !self.window.is_inner(self.program, site) {
            return;
        }
        for (way, from) in ways.iter().enumerate() {
            for (&(value, place), &term) in &entry.0 {
                let arg = self.numbering.arriving(value, site, way);
                if arg != UNDEFINED {
                    self.problem.limit(term, 1, &[exits[from].get(arg, place)]);
                }
            }
        }
    }

    fn stretch(&mut self, site: usize, mut state: State, live: &[Live]) -> State {
        let (items, whole) = (&self.numbering.stretches[&site].items, &self.program.sites[site]);
        let range = &self.window.stretches[&site];
        let (mut pieces, mut dropped_from) = (Vec::new(), 0);
        let mut unstored: BTreeSet<_> = live[0].clone();
        let ends_with_effect = range.end == whole.instructions.len() && whole.is_block();
        let kept = (0..items.len()).filter(|&index| !items[index].is_dropped);
        for index in kept.chain((!ends_with_effect).then_some(items.len())) {
            let next = items.get(index);
            let opening = gap::Opening {
                site,
                position: range.start + index,
                live: &live[index],
                next,
                old_code: &items[dropped_from..index],
                is_last: index + usize::from(ends_with_effect) == items.len(),
            };
            let has_room =
                whole.has_room && next.is_none_or(|it| it.instruction.kind != Kind::Arrival);
            let gaps =
                if has_room { self.gaps(&opening, &mut state, &mut unstored) } else { Vec::new() };
            let follows_gap = !gaps.is_empty();
            pieces.extend(gaps.into_iter().map(Piece::Gap));
            if let Some(item) = next {
                let choices =
                    self.instruction(site, item, &mut state, &live[index + 1], follows_gap);
                pieces.push(Piece::Instruction(item, choices));
                unstored.extend(&item.writes);
            }
            dropped_from = index + 1;
        }
        self.pieces.insert(site, pieces);
        state
    }
}
