//! The part of a function that is placed afresh: some stretches of code, and some places.

use super::Setting;
use super::instruction::{Instruction, Kind};
use super::program::Program;
use super::storage::Place;
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// How many more slots than registers a window around one instruction has.
const EXTRA_SLOTS: usize = 3;
/// How many instructions on each side of one are searched for registers to go with its own.
const NEARBY: usize = 6;

pub(super) struct Window {
    /// By site: the instructions that are inside.
    pub stretches: BTreeMap<usize, Range<usize>>,
    /// The places whose contents may change. Operands that are elsewhere stay there.
    pub places: BTreeSet<Place>,
}

/// An instruction, by its site and its position.
pub(super) type Focus = (usize, usize);

impl Window {
    /// All the code, with those of `places` that nothing tangles.
    pub fn whole(program: &Program, places: impl IntoIterator<Item = Place>) -> Self {
        let stretches = program.sites.iter().map(|site| 0..site.instructions.len()).enumerate();
        let mut window =
            Self { stretches: stretches.collect(), places: places.into_iter().collect() };
        window.untangle(program);
        window
    }

    /// About `length` instructions around `focus` that use `width` registers of `pool`.
    pub fn around(
        program: &Program,
        focus: Focus,
        (pool, width, length): (&[Place], usize, usize),
        is_allowed: &dyn Fn(usize) -> bool,
        dice: &mut Rng,
    ) -> Self {
        let places = choose_registers(program, focus, pool, width, dice);
        let mut window = Self { stretches: BTreeMap::new(), places };
        let order = window.grow(program, focus, length, is_allowed, dice);
        let own = &program.sites[focus.0].instructions[focus.1];
        let nearest = order.iter().flat_map(|&site| window.instructions_of(program, site));
        let mut slots = Vec::new();
        for instruction in std::iter::once(own).chain(nearest.filter(|it| window.touches(it))) {
            for slot in instruction.places().filter(|&place| program.storage.is_slot(place)) {
                slots.extend((!slots.contains(&slot)).then_some(slot));
            }
        }
        window.places.extend(slots.into_iter().take(width + EXTRA_SLOTS));
        window.untangle(program);
        window
    }

    fn instructions_of<'p>(&self, program: &'p Program, site: usize) -> &'p [Instruction] {
        &program.sites[site].instructions[self.stretches[&site].clone()]
    }

    pub fn instructions<'p>(&self, program: &'p Program) -> impl Iterator<Item = &'p Instruction> {
        self.stretches.keys().flat_map(move |&site| self.instructions_of(program, site))
    }

    pub fn touches(&self, instruction: &Instruction) -> bool {
        instruction.places().any(|place| self.places.contains(&place))
    }

    /// Whether every way to the stretch of `site` is from another stretch.
    pub fn is_inner(&self, program: &Program, site: usize) -> bool {
        let reaches_end = |from: &usize| {
            let end = program.sites[*from].instructions.len();
            self.stretches.get(from).is_some_and(|stretch| stretch.end == end)
        };
        let predecessors = &program.sites[site].predecessors;
        self.stretches.get(&site).is_some_and(|stretch| stretch.start == 0)
            && !predecessors.is_empty()
            && predecessors.iter().all(reaches_end)
    }

    fn untangle(&mut self, program: &Program) {
        let tangles: Vec<_> = self.instructions(program).flat_map(|it| &it.tangles).collect();
        tangles.into_iter().for_each(|place| _ = self.places.remove(place));
    }

    /// Spreads from `focus`, hot sites first, and returns the sites in the order of their taking.
    fn grow(
        &mut self,
        program: &Program,
        focus: Focus,
        mut length: usize,
        is_allowed: &dyn Fn(usize) -> bool,
        dice: &mut Rng,
    ) -> Vec<usize> {
        let (mut order, mut frontier) = (Vec::new(), vec![(0.0, focus)]);
        while let Some((_, (index, position))) = frontier.pop().filter(|_| length > 0) {
            if self.stretches.contains_key(&index) {
                continue;
            }
            let site = &program.sites[index];
            let (mut stretch, all) = (position..position, site.instructions.len());
            while stretch.len() < all && (length > 0 || site.instructions[0].kind == Kind::Arrival)
            {
                let goes_back =
                    stretch.end == all || (stretch.start > 0 && !stretch.is_empty() && dice.bool());
                let taken = if goes_back { stretch.start - 1 } else { stretch.end };
                stretch = stretch.start.min(taken)..stretch.end.max(taken + 1);
                length -= usize::from(length > 0 && self.touches(&site.instructions[taken]));
            }
            length -= usize::from(length > 0 && site.has_room);
            let before = site.predecessors.iter().filter(|_| stretch.start == 0);
            let before = before.map(|&from| (from, program.sites[from].instructions.len()));
            let after = site.successors.iter().filter(|_| stretch.end == all).map(|&to| (to, 0));
            for next in before.chain(after).filter(|next| is_allowed(next.0)) {
                let heat = (program.sites[next.0].frequency as f64 + 1.0).sqrt();
                frontier.push((heat * dice.f64(), next));
            }
            frontier.sort_by(|a, b| a.0.total_cmp(&b.0));
            self.stretches.insert(index, stretch);
            order.push(index);
        }
        order
    }
}

/// Those of `focus`, then those of the moves beside it, and others by chance.
fn choose_registers(
    program: &Program,
    (site, position): Focus,
    pool: &[Place],
    width: usize,
    dice: &mut Rng,
) -> BTreeSet<Place> {
    let all = &program.sites[site].instructions;
    let near = position.saturating_sub(NEARBY)..all.len().min(position + NEARBY + 1);
    let pull = |cell: Place| {
        let names = |&at: &usize| all[at].accesses.iter().any(|it| it.place() == Some(cell));
        let pull = |at: usize| match all[at].kind {
            _ if at == position => 1e6,
            Kind::Move => 16.0,
            _ => 3.0,
        };
        near.clone().filter(names).map(pull).fold(1.0, f64::max)
    };
    let mut ranked: Vec<_> =
        pool.iter().map(|&cell| (-dice.f64().ln() / pull(cell), cell)).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    ranked.into_iter().take(width).map(|(_, cell)| cell).collect()
}

/// The pool of the registers that `instruction` has, or could have in place of a slot.
pub(super) fn pool_of<'s>(
    program: &Program,
    setting: &'s Setting,
    instruction: &Instruction,
) -> Option<&'s [Place]> {
    let takes = |pool: &&Vec<Place>| {
        instruction.op.operands.iter().any(|spec| {
            let locate =
                |&cell: &Place| program.storage.locate(cell, spec.constraint, spec.width, 1);
            pool.iter().any(|cell| locate(cell).is_some())
        })
    };
    setting.pools.iter().find(takes).map(Vec::as_slice)
}
