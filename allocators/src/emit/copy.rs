//! Emits a source copy: as nothing, a move, a store, a reload or a recomputation.

use super::code::Place;
use super::moves::{Fetch, Part};
use super::parallel::Transfer;
use super::state::Stored;
use super::{Emitter, Style};
use crate::analysis::{Access, InstrKind, Pos, ValueId};
use crate::machine::Keep;
use crate::{AllocError, Context, Counter};
use regcert_spec::{ClassId, RegId, Rest};

impl Emitter {
    pub(super) fn copy(&mut self, cx: &Context, inst: usize) -> Result<(), AllocError> {
        let [to, from] = cx.program.accesses(inst) else { unreachable!("a copy has two operands") };
        self.operands.results.clear();
        self.state.doom_all(cx.program.accesses(inst), inst);
        if to.has_value() && to.last {
            self.flush(cx, inst)?;
        } else if let Some(place) = self.easy_destination(cx, inst, to, from) {
            self.copy_in_gap(cx, inst, place, to, from)?;
        } else {
            self.place_by_solver(cx, inst, false)?;
            self.copy_between_operands(cx, inst, to, from)?;
        }
        let after = self.code.steps.len() as u32;
        self.commit(cx, inst, |register| Stored::No { after, register });
        Ok(())
    }

    /// Where the result goes, if the copy can simply join the parallel move of its gap.
    fn easy_destination(
        &mut self,
        cx: &Context,
        inst: usize,
        to: &Access,
        from: &Access,
    ) -> Option<Place> {
        let Context { machine, program, .. } = *cx;
        if to.updates || to.offset != 0 || from.offset != 0 {
            return None;
        }
        if let Some(register) =
            to.physical().or_else(|| self.state.wanted(to.value, Pos::def(inst)))
        {
            let mut owners =
                machine.units(register).iter().filter_map(|&unit| self.state.owner(unit));
            let can_leave =
                |owner: ValueId| program.values[owner].spillable || self.state.dies(owner, inst);
            return owners.all(can_leave).then_some(Place::Reg(register));
        }
        let source = from.physical().or_else(|| self.state.origin(from.value)?.register())?;
        let value = &program.values[to.value];
        let inherited = machine.alias_in(value.class, source).filter(|&register| {
            let units = machine.units(register);
            let mut owners = units.iter().filter_map(|&unit| self.state.owner(unit));
            owners.all(|owner| self.state.dies(owner, inst))
                && !program.physical.any_live(units, Pos::def(inst))
        });
        let may_store = value.spillable
            && to.width == machine.width(value.class)
            && self.style == Style::Thrifty;
        inherited.map(Place::Reg).or_else(|| may_store.then(|| self.slot(cx, to.value)))
    }

    fn copy_in_gap(
        &mut self,
        cx: &Context,
        inst: usize,
        place: Place,
        to: &Access,
        from: &Access,
    ) -> Result<(), AllocError> {
        let machine = cx.machine;
        if from.has_value() && !from.last && self.state.origin(from.value).is_none() {
            // The plan may be reloading the source, and one reload is enough.
            self.flush(cx, inst)?;
        }
        let origin = from.physical().map(Place::Reg).or_else(|| self.state.origin(from.value));
        let transfer = copy_transfer(cx, inst, place, origin.unwrap_or(place));
        let units = place.register().map_or(&[][..], |register| machine.units(register));
        let is_source = |owner| owner == from.value && from.last;
        let vanishes = origin.is_some()
            && self.state.moved.is_empty()
            && units.iter().all(|&unit| self.state.owner(unit).is_none_or(is_source))
            && transfer.is_idle(machine);
        if !vanishes {
            self.move_in_gap(cx, inst, from, origin, transfer)?;
        }
        if origin.is_some() {
            self.restore_zeros(cx, inst, &transfer);
        }
        if to.has_value() {
            self.operands.results.push((to.value, place.register()));
        }
        Ok(())
    }

    /// Empties the destination of `transfer`, and fills it from the source, which is at `origin`.
    fn move_in_gap(
        &mut self,
        cx: &Context,
        inst: usize,
        from: &Access,
        origin: Option<Place>,
        transfer: Transfer,
    ) -> Result<(), AllocError> {
        let (machine, Transfer { to, keep, cause, .. }) = (cx.machine, transfer);
        if from.has_value() && from.last {
            self.state.relocate(machine, from.value, None);
        }
        for &unit in to.register().map_or(&[][..], |register| machine.units(register)) {
            if let Some(owner) = self.state.owner(unit) {
                self.state.relocate(machine, owner, None);
                self.strays.push(owner);
            }
        }
        if from.has_value() {
            self.fetch(cx, Fetch { part: Part::of(from), to, keep, cause }, origin);
        } else {
            self.moves.mover.transfers.push(transfer);
        }
        self.flush(cx, inst)
    }

    /// Moves the bits between the locations that the solver has chosen.
    fn copy_between_operands(
        &mut self,
        cx: &Context,
        inst: usize,
        to: &Access,
        from: &Access,
    ) -> Result<(), AllocError> {
        let machine = cx.machine;
        let [target, source] = [0, 1].map(|position| {
            let place = self.operands.places[position];
            place.part(machine, 0, from.width).unwrap_or(place)
        });
        let mut transfer = copy_transfer(cx, inst, target, source);
        if let (true, Some(&(_, Some(whole)))) = (to.updates, self.operands.results.first()) {
            let mut others = machine.bits(whole, 0, Part::whole(cx, to.value).width);
            let shares_cell = others.any(|piece| {
                machine
                    .bits(whole, to.offset, to.width)
                    .any(|own| own.cell == piece.cell && own != piece)
            });
            if shares_cell && to.rest == Rest::Keeps {
                transfer.keep = Keep::OtherBits;
            }
            self.fetch(
                cx,
                Fetch::new(Part::whole(cx, to.value), Place::Reg(whole), transfer.cause),
                Some(Place::Reg(whole)),
            );
        }
        self.moves.mover.transfers.push(transfer);
        self.flush(cx, inst)?;
        self.restore_zeros(cx, inst, &transfer);
        Ok(())
    }

    /// A copy that vanishes zeroes nothing. If its result is wider than its source, it needs the
    /// zeros above that source, and on some targets a reload or a call does not keep them.
    fn restore_zeros(&mut self, cx: &Context, inst: usize, copy: &Transfer) {
        let Context { machine, program, .. } = *cx;
        let [to, from] = program.accesses(inst) else { return };
        let Some(register) = copy.to.register() else { return };
        if to.rest != Rest::Zeroes || !from.has_value() || !copy.is_idle(machine) {
            return;
        }
        let is_widened = || match to.has_value() {
            true => to.width < Part::whole(cx, to.value).width,
            false => !is_only_read_narrowly(cx, inst, register, to.width),
        };
        let zeroing = |from| {
            machine.hop(Some(register), from, to.width).filter(|&hop| machine.zeroes(hop, to.width))
        };
        let is_halved =
            |&set| machine.clobbers(set).halved_banks.contains(&machine.target.bank(register));
        if (program.clobber_sets.iter().any(is_halved) || zeroing(None).is_none())
            && let Some(hop) = zeroing(Some(register))
            && is_widened()
        {
            self.code.push_hop(machine, hop, copy.to, copy.to, Counter::CopyMoves);
        }
    }
}

fn copy_transfer(cx: &Context, inst: usize, to: Place, from: Place) -> Transfer {
    let Context { machine, program, .. } = *cx;
    let accesses = program.accesses(inst);
    let def = &accesses[0];
    let has_live_neighbours = def.physical().is_some_and(|register| {
        def.rest == Rest::Keeps
            && program.physical.any_live(machine.units(register), Pos::clobber(inst))
    });
    let class = match accesses.iter().find(|access| access.has_value()) {
        Some(access) => program.values[access.value].class,
        None => class_of_width(cx, def.width),
    };
    let keep = if has_live_neighbours { Keep::OtherBits } else { Keep::OtherUnits };
    Transfer { to, from, width: def.width, class, keep, cause: Counter::CopyMoves }
}

/// A class through which a copy between two physical registers may go.
fn class_of_width(cx: &Context, width: u16) -> ClassId {
    let mut classes = cx.machine.target.classes.iter();
    ClassId::new(
        classes.position(|class| class.width == width && !class.order.is_empty()).unwrap_or(0),
    )
}

/// Whether an op soon after `inst` is the only reader of `register`, and reads at most `width` bits.
fn is_only_read_narrowly(cx: &Context, inst: usize, register: RegId, width: u16) -> bool {
    let Context { machine, program, .. } = *cx;
    let end = program.cfg.insts(program.insts[inst].block).end.min(inst + 64);
    for later in inst + 1..end {
        let mut uses = program.accesses(later).iter().filter(|access| {
            !access.role.is_def()
                && access.physical().is_some_and(|read| machine.overlap(read, register))
        });
        if uses.any(|access| access.width > width || program.insts[later].kind == InstrKind::Copy) {
            return false;
        }
        if !program.physical.any_live(machine.units(register), Pos::clobber(later)) {
            return true;
        }
    }
    false
}
