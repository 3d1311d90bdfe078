//! Edges that can take no code: both ends must agree on where every value is.
//!
//! Blocks that rigid edges join form a *bundle*, and each value has one place in the whole bundle.
//! A terminator puts the values there before it runs. A block entered by such an edge has a
//! *landing*: all its edges deliver values to those places, and it moves them on to where the plan
//! has them. A parameter lands in a place of its own, since its old value may still be needed on
//! another edge.

use super::Emitter;
use super::boundaries::Boundaries;
use super::code::Place;
use super::moves::{Fetch, Part};
use super::slots::{Hull, Slots};
use crate::analysis::{Access, Pos, Range, Site, ValueId, reset};
use crate::machine::ClobberId;
use crate::{AllocError, Context, Counter, Plan};
use regcert_spec::{BlockId, Constraint, EdgeId, RegId, Span};
use rustc_hash::{FxHashMap, FxHashSet};

/// A value that crosses rigid edges. One that such an edge assigns is distinct for each block.
type Traveller = (Option<BlockId>, ValueId);

/// A value that is not in its own slot on arrival in a block.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub value: ValueId,
    pub place: Place,
}

/// The values that `block` expects in registers.
pub(super) fn expected<'a>(
    landings: &'a Landings,
    boundaries: &'a Boundaries,
    block: BlockId,
) -> impl Iterator<Item = (ValueId, RegId)> + 'a {
    let landing = landings.of(block);
    let row = if landing.is_some() { &[] } else { boundaries.entry(block) };
    let landed = landing.unwrap_or_default().iter();
    (landed.filter_map(|entry| Some((entry.value, entry.place.register()?))))
        .chain(row.iter().filter_map(|seat| seat.taken()))
}

#[derive(Default)]
pub(super) struct Landings {
    /// Whether values land in slots where they can, which leaves terminators the most registers.
    pub is_cautious: bool,
    /// By block, if there are rigid edges.
    spans: Vec<Option<Span>>,
    entries: Vec<Entry>,
    /// The blocks in which two values land in one register.
    shared: FxHashSet<BlockId>,
}

fn rigid_edges(cx: &Context, block: BlockId) -> impl Iterator<Item = EdgeId> {
    cx.function.edge_ids(block).filter(|&edge| cx.program.cfg.site(edge) == Site::Rigid)
}

/// The pairs of `entries` whose registers overlap.
pub(super) fn overlapping<'a>(
    cx: &'a Context,
    entries: &'a [Entry],
) -> impl Iterator<Item = (&'a Entry, &'a Entry)> {
    let seated = |from: usize| {
        entries
            .iter()
            .enumerate()
            .skip(from)
            .filter_map(|(at, entry)| Some((at, entry, entry.place.register()?)))
    };
    seated(0).flat_map(move |(at, first, register)| {
        let others = seated(at + 1).filter(move |other| cx.machine.overlap(register, other.2));
        others.map(move |other| (first, other.1))
    })
}

impl Landings {
    /// Whether two values land in one register in `block`, as those of one result must.
    #[inline]
    pub fn is_shared(&self, block: BlockId) -> bool {
        !self.spans.is_empty() && self.shared.contains(&block)
    }

    /// The values that are not in their own slots on arrival in `block`, if it has a landing.
    #[inline]
    pub fn of(&self, block: BlockId) -> Option<&[Entry]> {
        Some(&self.entries[(*self.spans.get(block.index())?)?.range()])
    }

    pub fn choose(&mut self, cx: &Context, plan: &Plan, slots: &mut Slots) {
        let Context { function, program, .. } = *cx;
        self.spans.clear();
        self.entries.clear();
        if !program.cfg.has_rigid_edges {
            return;
        }
        self.shared.clear();
        reset(&mut self.spans, function.blocks.len(), None);
        let bundles = program.cfg.bundles(function);
        let mut wishes: FxHashMap<BlockId, Vec<(ValueId, RegId)>> = bundles
            .iter()
            .flat_map(|bundle| &bundle.entered)
            .map(|&block| (block, Vec::new()))
            .collect();
        for stay in &plan.stays {
            for start in program.block_starts(stay.range) {
                if let Some(wishes) = wishes.get_mut(&program.insts[start.inst()].block) {
                    wishes.push((stay.value, stay.register));
                }
            }
        }
        for bundle in &bundles {
            let mut seating = Seating::new(cx, &bundle.left);
            let wishes = seating.rank_wishes(&bundle.entered, &wishes);
            bundle.left.iter().for_each(|&block| seating.seat_results(block));
            seating.seat(wishes.iter().filter(|wish| !program.values[wish.0.1].spillable));
            if !self.is_cautious {
                bundle.left.iter().for_each(|&block| seating.reserve_operands(block, &wishes));
                seating.seat(wishes.iter());
            }
            for &block in &bundle.entered {
                let landing = seating.landing(block, slots);
                self.shared.extend(overlapping(cx, &landing).next().map(|_| block));
                self.spans[block.index()] = Some(Span::append(&mut self.entries, landing));
            }
        }
    }
}

/// Chooses the registers of one bundle.
struct Seating<'a> {
    cx: &'a Context<'a>,
    terminators: Vec<usize>,
    clobbers: Vec<ClobberId>,
    assigned: FxHashSet<(BlockId, ValueId)>,
    seats: FxHashMap<Traveller, RegId>,
    /// The seated values that no edge assigns.
    common: Vec<(ValueId, RegId)>,
    taken: Vec<RegId>,
    /// For the operands of terminators.
    reserved: Vec<RegId>,
    /// By register: whether it survives every terminator and edge.
    safe: FxHashMap<RegId, bool>,
}

impl<'a> Seating<'a> {
    fn new(cx: &'a Context<'a>, left: &[BlockId]) -> Self {
        let Context { function, program, .. } = *cx;
        let terminators: Vec<usize> =
            left.iter().map(|&block| program.cfg.insts(block).end - 1).collect();
        let edges = || left.iter().flat_map(|&block| rigid_edges(cx, block));
        let mut clobbers: Vec<ClobberId> =
            (terminators.iter().map(|&inst| program.insts[inst].clobbers))
                .chain(edges().map(|edge| program.edge_clobbers[edge.index()]))
                .collect();
        clobbers.sort_unstable();
        clobbers.dedup();
        let assigned = edges()
            .flat_map(|edge| {
                program
                    .assignments(function, edge)
                    .map(move |(param, _)| (function.edges[edge].to, param))
            })
            .collect();
        let (seats, common, taken, reserved, safe) = Default::default();
        Self { cx, terminators, clobbers, assigned, seats, common, taken, reserved, safe }
    }

    fn traveller(&self, block: BlockId, value: ValueId) -> Traveller {
        (self.assigned.contains(&(block, value)).then_some(block), value)
    }

    /// Each traveller with a register that the plan has for it, the most frequent first.
    fn rank_wishes(
        &self,
        entered: &[BlockId],
        wishes: &FxHashMap<BlockId, Vec<(ValueId, RegId)>>,
    ) -> Vec<(Traveller, RegId)> {
        let mut weights: FxHashMap<(Traveller, RegId), f64> = FxHashMap::default();
        for &block in entered {
            for &(value, register) in &wishes[&block] {
                *weights.entry((self.traveller(block, value), register)).or_default() +=
                    self.cx.function.blocks[block].frequency;
            }
        }
        let mut ranked: Vec<_> = weights.into_iter().collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        ranked.into_iter().map(|(wish, _)| wish).collect()
    }

    fn overlaps(&self, register: RegId, others: &[RegId]) -> bool {
        others.iter().any(|&other| self.cx.machine.overlap(register, other))
    }

    fn is_open(&mut self, register: RegId) -> bool {
        let Context { machine, program, .. } = *self.cx;
        let is_used_by = |&inst: &usize| {
            let points = Range::new(Pos::gap(inst), Pos::gap(inst + 1));
            let mut fixed = program.accesses(inst).iter().filter_map(Access::fixed);
            fixed.any(|fixed| machine.overlap(fixed, register))
                || machine.units(register).iter().any(|&unit| program.physical.meets(unit, points))
        };
        !self.overlaps(register, &self.taken)
            && !self.overlaps(register, &self.reserved)
            && *self.safe.entry(register).or_insert_with(|| {
                !self.clobbers.iter().any(|&set| machine.clobbers(set).hits(register))
                    && !self.terminators.iter().any(is_used_by)
            })
    }

    fn give(&mut self, traveller: Traveller, register: RegId) {
        if self.seats.insert(traveller, register).is_none() && traveller.0.is_none() {
            self.common.push((traveller.1, register));
        }
        if !self.taken.contains(&register) {
            self.taken.push(register);
        }
    }

    /// Seats travellers in the registers wished for, and then those left over in any.
    fn seat<'w>(&mut self, wishes: impl Iterator<Item = &'w (Traveller, RegId)> + Clone) {
        for &(traveller, register) in wishes.clone() {
            if !self.seats.contains_key(&traveller) && self.is_open(register) {
                self.give(traveller, register);
            }
        }
        for &(traveller, _) in wishes {
            let order = self.cx.machine.order(self.cx.program.values[traveller.1].class);
            if !self.seats.contains_key(&traveller)
                && let Some(&register) = order.iter().find(|&&register| self.is_open(register))
            {
                self.give(traveller, register);
            }
        }
    }

    /// The registers in which the value of `access` could be, for the sake of that operand.
    fn homes(&self, access: &Access) -> Vec<RegId> {
        let machine = self.cx.machine;
        let order = match access.constraint {
            _ if access.has_value() => machine.order(self.cx.program.values[access.value].class),
            Constraint::Class(class) => machine.order(class),
            _ => &[],
        };
        let is_named = |&whole: &RegId| {
            machine.name(whole, access.offset, access.width, access.constraint).is_some()
        };
        let mut homes: Vec<RegId> = order.iter().copied().filter(is_named).collect();
        homes.extend(access.fixed().filter(|_| homes.is_empty()));
        homes
    }

    /// No code can follow a terminator, so all who travel with a result land in its register.
    fn seat_results(&mut self, block: BlockId) {
        let Context { function, program, .. } = *self.cx;
        let accesses = program.accesses(program.cfg.insts(block).end - 1).iter();
        for def in accesses.filter(|access| access.role.is_def() && access.has_value()) {
            let mut party = Vec::new();
            for edge in rigid_edges(self.cx, block) {
                let (to, mut is_assigned) = (function.edges[edge].to, false);
                for (param, arg) in program.assignments(function, edge) {
                    is_assigned |= param == def.value;
                    party.extend((arg == def.value).then(|| self.traveller(to, param)));
                }
                if !is_assigned && program.is_live_in(def.value, to) {
                    party.push(self.traveller(to, def.value));
                }
            }
            let homes = self.homes(def);
            let register = (party.iter().find_map(|traveller| self.seats.get(traveller).copied()))
                .or_else(|| homes.iter().copied().find(|&register| self.is_open(register)))
                .or_else(|| {
                    homes.iter().copied().find(|&register| !self.overlaps(register, &self.taken))
                })
                .or(def.fixed());
            if let Some(register) = register {
                party.into_iter().for_each(|traveller| self.give(traveller, register));
            }
        }
    }

    /// Keeps enough registers free for the operands of the terminator of `block`.
    fn reserve_operands(&mut self, block: BlockId, wishes: &[(Traveller, RegId)]) {
        let program = self.cx.program;
        let wished: Vec<RegId> = wishes.iter().take(64).map(|wish| wish.1).collect();
        let mut own = Vec::new();
        for access in program.accesses(program.cfg.insts(block).end - 1) {
            if matches!(access.constraint, Constraint::Class(_)) {
                let homes = self.homes(access).into_iter();
                let free = homes.filter(|&home| {
                    !self.overlaps(home, &own) && !self.overlaps(home, &self.taken)
                });
                own.extend(free.min_by_key(|&home| {
                    (!self.overlaps(home, &self.reserved), self.overlaps(home, &wished))
                }));
            }
        }
        own.retain(|register| !self.reserved.contains(register));
        self.reserved.extend(own);
    }

    fn landing(&self, block: BlockId, slots: &mut Slots) -> Vec<Entry> {
        let Context { machine, function, program, .. } = *self.cx;
        let common = self.common.iter().filter(|&&(value, _)| {
            program.is_live_in(value, block) && !self.assigned.contains(&(block, value))
        });
        let mut entries: Vec<Entry> =
            common.map(|&(value, register)| Entry { value, place: Place::Reg(register) }).collect();
        let mut params: Vec<ValueId> =
            function.params(block).iter().map(|&param| program.value_of(param)).collect();
        params.sort_unstable();
        params.dedup();
        for value in params.into_iter().filter(|&value| self.assigned.contains(&(block, value))) {
            let place = self.seats.get(&(Some(block), value)).map(|&register| Place::Reg(register));
            let place = place.unwrap_or_else(|| {
                let hull =
                    Hull::at(program.cfg.insts(block).start).with_predecessors(self.cx, block);
                Place::Slot(
                    slots.add(machine.target.classes[program.values[value].class].spill, hull),
                    0,
                )
            });
            entries.push(Entry { value, place });
        }
        entries
    }
}

impl Emitter {
    /// Tells the solver what the edges of the terminator `inst` need, and stores what they need stored.
    pub(super) fn prepare_departure(
        &mut self,
        cx: &Context,
        inst: usize,
    ) -> Result<(), AllocError> {
        let Context { function, program, .. } = *cx;
        let block = program.insts[inst].block;
        for &set in &program.edge_clobbers[function.blocks[block].edges.range()] {
            if set != ClobberId::NONE && !self.solver.edge_clobbers.contains(&set) {
                self.solver.edge_clobbers.push(set);
            }
        }
        let defs = program
            .accesses(inst)
            .iter()
            .filter(|access| access.role.is_def() && access.has_value());
        let results: Vec<ValueId> = defs.map(|def| def.value).collect();
        // A value that has just been evicted may yet get a register from the solver.
        let evicted = self
            .state
            .moved
            .iter()
            .map(|moved| moved.0)
            .filter(|&value| self.state.register(value).is_none());
        let residents = self.state.residents().map(|resident| resident.0).chain(evicted);
        let mut unstored: Vec<ValueId> =
            residents.filter(|value| !results.contains(value)).chain(results.clone()).collect();
        let mut carried: FxHashMap<Place, ValueId> = FxHashMap::default();
        let refuse = |cause| Err(AllocError::at_all_operands(cx, inst, cause));
        for edge in rigid_edges(cx, block) {
            let to = function.edges[edge].to;
            let args: FxHashMap<ValueId, ValueId> = program.assignments(function, edge).collect();
            let landing = self.landings.spans[to.index()].unwrap_or_default().range();
            for index in landing.clone() {
                let Entry { value, place } = self.landings.entries[index];
                let source = args.get(&value).copied().unwrap_or(value);
                match carried.insert(place, source) {
                    Some(other) if other == source => {}
                    Some(_) => {
                        return refuse("its unsplittable edges need different values in one place");
                    }
                    None if place.register().is_some() => self.solver.demands.push((source, place)),
                    None if results.contains(&source) => {
                        return refuse("a result in memory is an argument of an unsplittable edge");
                    }
                    None => {
                        let fetch = Fetch::new(Part::whole(cx, source), place, Counter::EdgeMoves);
                        self.fetch(cx, fetch, self.state.origin(source));
                    }
                }
            }
            let landing = &self.landings.entries[landing];
            let in_slots = unstored.extract_if(.., |&mut value| {
                landing.iter().all(|entry| entry.value != value) && program.is_live_in(value, to)
            });
            for value in in_slots.collect::<Vec<_>>() {
                if results.contains(&value) {
                    let slot = self.slot(cx, value);
                    self.solver.demands.push((value, slot));
                } else if program.values[value].spillable {
                    self.store(cx, value);
                } else {
                    return refuse(
                        "no register keeps an unspillable value across its unsplittable edges",
                    );
                }
            }
        }
        Ok(())
    }
}
