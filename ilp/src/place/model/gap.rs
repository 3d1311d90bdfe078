//! The rows of a gap: first its stores, then its moves all at once, then its reloads and
//! recomputations.

use super::{ANY, Model, State};
use crate::place::instruction::Kind;
use crate::place::lives::Live;
use crate::place::storage::Place;
use crate::place::values::{Item, ValueId};
use crate::problem::{Sum, Term};
use regcert_spec::OpId;
use std::collections::{BTreeMap, BTreeSet};

/// A point between instructions.
pub(super) struct Opening<'o> {
    pub site: usize,
    pub position: usize,
    pub live: &'o Live,
    pub next: Option<&'o Item<'o>>,
    /// The moves and constants that were here.
    pub old_code: &'o [Item<'o>],
    pub is_last: bool,
}

pub(in crate::place) struct Gap {
    pub before: State,
    pub after: State,
    /// By value.
    pub reloads: BTreeMap<ValueId, Term>,
    pub recomputations: BTreeMap<ValueId, Term>,
    /// Whether a register is written.
    writes: State,
    move_price: i64,
}

/// Moves that wait for one another: each value with the register that it leaves and the one that it takes.
pub(in crate::place) type Cycle = Vec<(ValueId, Place, Place)>;

impl Model<'_> {
    /// As many gaps as are of use at `opening`. `unstored` has had no chance of a store.
    pub(super) fn gaps(
        &mut self,
        opening: &Opening,
        state: &mut State,
        unstored: &mut BTreeSet<ValueId>,
    ) -> Vec<Gap> {
        let is_free_here = |&value: &ValueId| {
            self.run_key(opening, value).is_some_and(|key| self.free_runs(&key) > 0)
        };
        let ends_segment = opening.next.is_some_and(|it| it.instruction.op.kind.is_effect());
        let is_open = opening.is_last
            || !opening.old_code.is_empty()
            || (ends_segment && opening.live.iter().any(is_free_here));
        if !is_open && !opening.next.is_some_and(|it| self.window.touches(it.instruction)) {
            return Vec::new();
        }
        let unstored = std::mem::take(unstored);
        let rounds = rounds(self.storage.slots().start, opening.old_code);
        let gap = |_| {
            let gap = self.gap(opening, std::mem::take(state), is_open, &unstored);
            state.clone_from(&gap.after);
            gap
        };
        (0..rounds).map(gap).collect()
    }

    fn run_key(&self, opening: &Opening, value: ValueId) -> Option<(usize, usize, OpId)> {
        let (recipe, _) = self.numbering.values[value].recipe?;
        let next = self.program.sites[opening.site].instructions.get(opening.position);
        Some((opening.site, next.map_or(0, |next| next.segment), recipe.base()?))
    }

    /// Code that is not tied to a use or a def waits for a gap that `is_open`.
    fn gap(
        &mut self,
        opening: &Opening,
        before: State,
        is_open: bool,
        unstored: &BTreeSet<ValueId>,
    ) -> Gap {
        let mut gap = Gap {
            before,
            after: State::default(),
            reloads: BTreeMap::new(),
            recomputations: BTreeMap::new(),
            writes: State::default(),
            move_price: self.move_price(opening.site),
        };
        let mut carried = Vec::new();
        for &value in opening.live {
            let is_read = opening.next.is_some_and(|next| next.reads.contains(&value));
            let held = self.held(&gap.before, value);
            self.stores(opening.site, &mut gap, value, is_open || unstored.contains(&value));
            let gains =
                if is_open || is_read { self.gains(opening, &mut gap, value) } else { Sum::new() };
            if !held.is_empty() || !gains.is_empty() {
                carried.push(self.moves(&mut gap, value, &held, &gains));
            }
            if self.numbering.values[value].recipe.is_none() {
                let somewhere =
                    gap.after.of(value).filter(|&(place, _)| self.storage.is_slot(place));
                self.problem.limit(Term::One, 1, &somewhere.map(|it| it.1).collect::<Sum>());
            }
        }
        self.share_out(&gap.after, &[]);
        for cell in self.registers.clone() {
            self.note_writes(cell, opening.live.iter().map(|&value| gap.writes.get(value, cell)));
        }
        self.keep_room_for_cycles(&gap, &carried);
        gap
    }

    fn held(&self, state: &State, value: ValueId) -> Vec<Term> {
        state.of(value).filter(|&(place, _)| !self.storage.is_slot(place)).map(|it| it.1).collect()
    }

    fn stores(&mut self, site: usize, gap: &mut Gap, value: ValueId, may_store: bool) {
        let (width, in_register) = (self.numbering.values[value].width, gap.before.get(value, ANY));
        for &slot in &self.slots[value] {
            let mut sources = Sum::from_iter([gap.before.get(value, slot)]);
            if may_store
                && in_register != Term::Zero
                && self.storage.store(slot, self.registers[0], width).is_some()
            {
                let store = self.problem.binary(self.access_price(site, true));
                self.problem.limit(store, 1, &[in_register]);
                let held = self.held(&gap.before, value);
                self.problem.limit(store, 1, &held);
                sources.push(store);
            }
            if sources[..] != [Term::Zero] {
                let there = self.problem.binary(0);
                self.problem.limit(there, 1, &sources);
                gap.after.set(value, slot, there);
            }
        }
    }

    /// The reload and the recomputation, where there can be one. Each stands in for one move.
    fn gains(&mut self, opening: &Opening, gap: &mut Gap, value: ValueId) -> Sum {
        let (site, facts) = (opening.site, &self.numbering.values[value]);
        let is_whole = |&(slot, _): &(Place, Term)| {
            slot != ANY && self.storage.transfer(self.registers[0], slot, facts.width).is_some()
        };
        let slots: Sum = gap.after.of(value).filter(is_whole).map(|it| it.1).collect();
        let mut gains = Sum::new();
        if !slots.is_empty() {
            let reload = self.problem.binary(self.access_price(site, false) - gap.move_price);
            self.problem.limit(reload, 1, &slots);
            gap.reloads.insert(value, reload);
            gains.push(reload);
        }
        let is_harmless = |clobbers: &[regcert_spec::Piece]| {
            clobbers.is_empty() || {
                let needs = self.program.needs_at(site, opening.position);
                clobbers.iter().all(|piece| !needs.contains_key(&piece.cell.index()))
            }
        };
        if facts.recipe.is_some_and(|(recipe, _)| is_harmless(&recipe.op.clobbers)) {
            let key = self.run_key(opening, value);
            let price = key.map_or(0, |(.., op)| self.run_price(site, op));
            let run = self.problem.binary(price - gap.move_price);
            key.into_iter().for_each(|key| self.runs.entry(key).or_default().terms.push(run));
            gap.recomputations.insert(value, run);
            gains.push(run);
        }
        gains
    }

    /// Returns whether the value is carried through the gap in registers.
    fn moves(&mut self, gap: &mut Gap, value: ValueId, held: &[Term], gains: &[Term]) -> Term {
        let facts = &self.numbering.values[value];
        let carried = if held.is_empty() { Term::Zero } else { self.problem.binary(0) };
        self.problem.limit(carried, 1, held);
        self.problem.limit(carried, 1, &[gap.before.get(value, ANY)]);
        let ways: Sum = gains.iter().copied().chain([carried]).collect();
        let any = if gains.is_empty() { carried } else { self.problem.binary(0) };
        self.problem.limit(any, 1, &ways);
        gap.after.set(value, ANY, any);

        let can_move = |&cell: &Place| {
            let mut others = self.registers.iter().filter(|&&other| other != cell);
            others
                .next()
                .is_none_or(|&from| self.storage.transfer(cell, from, facts.width).is_some())
        };
        let (mut writes, mut holders) = (Vec::new(), Vec::new());
        for &cell in &self.registers {
            let (stays, there) = (gap.before.get(value, cell), self.problem.binary(0));
            let write = match stays {
                _ if !can_move(&cell) => Term::Zero,
                Term::Zero => there,
                _ => self.problem.binary(0),
            };
            self.problem.charge(write, gap.move_price);
            self.problem.limit(there, 1, &[stays, write]);
            self.problem.limit(there, 1, &[any]);
            let others =
                gap.before.of(value).filter(|it| it.0 != cell && !self.storage.is_slot(it.0));
            self.problem.limit(
                write,
                1,
                &others.map(|it| it.1).chain(gains.iter().copied()).collect::<Vec<_>>(),
            );
            gap.after.set(value, cell, there);
            gap.writes.set(value, cell, write);
            writes.push(write);
            holders.push(there);
        }
        self.problem.limit(any, 1, &holders);
        let ones = |terms: &[Term], factor| {
            terms.iter().map(move |&term| (term, factor)).collect::<Vec<_>>()
        };
        self.problem.at_most([ones(gains, 1), ones(&writes, -1)].concat(), 0);
        self.problem.at_most(ones(&ways, 1), 1);
        if let (Some(&run), Some((recipe, def))) = (gap.recomputations.get(&value), facts.recipe) {
            let spec = &recipe.op.operands[def];
            let accepts = |it: &(Place, Term)| {
                !self.storage.is_slot(it.0)
                    && self.storage.locate(it.0, spec.constraint, spec.width, 1).is_some()
            };
            let targets: Vec<_> = gap.after.of(value).filter(accepts).map(|it| it.1).collect();
            self.problem.limit(run, 1, &targets);
        }
        carried
    }

    /// If every register carries a value of its own through the gap, none of them can move.
    fn keep_room_for_cycles(&mut self, gap: &Gap, carried: &[Term]) {
        let count = self.registers.len();
        if carried.iter().filter(|&&term| term != Term::Zero).count() < count {
            return;
        }
        for &cell in &self.registers {
            let writes =
                gap.writes.0.iter().filter(|((_, place), _)| *place == cell).map(|(_, &term)| term);
            self.problem
                .at_most(carried.iter().copied().chain(writes).map(|term| (term, 1)), count as i64);
        }
    }

    /// Charges the extra move that `cycle` needs in the gap that is this piece of this site.
    pub(in crate::place) fn charge_cycle(&mut self, (site, piece): (usize, usize), cycle: &Cycle) {
        let super::Piece::Gap(gap) = &self.pieces[&site][piece] else { return };
        let mut row = vec![(self.problem.binary(gap.move_price), -1)];
        for &(value, from, to) in cycle {
            row.extend([(gap.before.get(value, from), 1), (gap.writes.get(value, to), 1)]);
            // Another copy of the value, or a new one, opens the cycle for nothing.
            let others = self.registers.iter().filter(|&&cell| cell != from && cell != to);
            row.extend(
                others.flat_map(|&cell| {
                    [&gap.before, &gap.writes].map(|it| (it.get(value, cell), -1))
                }),
            );
            let gains =
                [&gap.reloads, &gap.recomputations].into_iter().filter_map(|it| it.get(&value));
            row.extend(gains.map(|&gain| (gain, -1)));
        }
        self.problem.at_most(row, 2 * cycle.len() as i64 - 1);
    }
}

/// How many gaps in a row it takes to do what `code` does: a store must wait for the next one if it
/// is of a value that has just been fetched, or to a slot that has just been read.
fn rounds(first_slot: Place, code: &[Item]) -> usize {
    let (mut rounds, mut fetched, mut read) = (1, Vec::new(), Vec::new());
    for item in code {
        let slot = |position: usize| {
            item.instruction.accesses[position].place().filter(|&it| it >= first_slot)
        };
        if item.instruction.kind != Kind::Move {
            fetched.extend(&item.writes);
            continue;
        }
        if slot(0).is_some_and(|slot| fetched.contains(&item.reads[1]) || read.contains(&slot)) {
            (rounds, fetched, read) = (rounds + 1, Vec::new(), Vec::new());
        }
        if let Some(slot) = slot(1) {
            fetched.push(item.reads[1]);
            read.push(slot);
        }
    }
    rounds
}
