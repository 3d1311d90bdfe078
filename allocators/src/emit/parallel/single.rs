//! One transfer, by the shortest way that is open: a move; a move for each member of a tuple;
//! through a free register; through a slot; or through a register that is borrowed and restored.

use super::plain::plain_hop;
use super::{Mover, NO_WRITER, Occupant, Surroundings, Transfer};
use crate::emit::code::Place;
use crate::emit::slots::Hull;
use crate::machine::{Hop, Keep, Unit};
use regcert_spec::{ClassId, RegId};
use smallvec::SmallVec;

/// Moves, each with its destination and its source.
type Route = SmallVec<(Hop, Place, Place), 2>;

pub(super) fn temporary(around: &mut Surroundings, class: ClassId) -> Place {
    let size = around.machine.target.classes[class].spill;
    Place::Slot(around.code.slots.add(size, Hull::at(around.inst)), 0)
}

/// The move that does `transfer`, if there is one. It clobbers only units that `is_free` accepts.
#[inline]
fn hop(around: &Surroundings, transfer: &Transfer, is_free: impl Fn(Unit) -> bool) -> Option<Hop> {
    let (machine, Transfer { to, from, width, keep, .. }) = (around.machine, *transfer);
    let is_open = |hop: &Hop| {
        let mut clobbers = machine.target.moves[hop.rule].clobbers.iter();
        transfer.is_aligned(machine, *hop)
            && clobbers.all(|&piece| machine.units_of(piece).all(&is_free))
    };
    machine.hops(to.register(), from.register(), width, keep).into_iter().flatten().find(is_open)
}

/// `transfer` as two, which meet at `stop`.
fn legs(transfer: &Transfer, stop: Place) -> [Transfer; 2] {
    [
        Transfer { to: stop, keep: Keep::OtherUnits, ..*transfer },
        Transfer { from: stop, ..*transfer },
    ]
}

impl Mover {
    pub(super) fn emit(
        &self,
        around: &mut Surroundings,
        transfer: &Transfer,
    ) -> Result<(), Transfer> {
        if let Some(hop) = plain_hop(around.machine, transfer) {
            around.code.push_hop(around.machine, hop, transfer.to, transfer.from, transfer.cause);
            return Ok(());
        }
        let route = (self.route(around, transfer))
            .or_else(|| {
                let stop = self.free_stop(around, transfer, |_| true)?;
                self.route_through(around, transfer, Place::Reg(stop))
            })
            .or_else(|| {
                transfer.to.register().and(transfer.from.register())?;
                let stop = temporary(around, transfer.class);
                self.route_through(around, transfer, stop)
            })
            .or_else(|| {
                let order = around.machine.order(transfer.class);
                order.iter().find_map(|&stop| self.route_borrowing(around, transfer, stop))
            });
        for (hop, to, from) in route.ok_or(*transfer)? {
            around.code.push_hop(around.machine, hop, to, from, transfer.cause);
        }
        Ok(())
    }

    /// Whether `unit` may be overwritten now.
    fn is_free(&self, around: &Surroundings, unit: Unit) -> bool {
        self.readers[unit.index()] == 0 && self.result_in(around, unit) == Occupant::Nothing
    }

    /// What `unit` holds already that it must hold in the end.
    fn result_in(&self, around: &Surroundings, unit: Unit) -> Occupant {
        let (occupant, writer) = ((around.occupant)(unit), self.writers[unit.index()]);
        if writer == NO_WRITER || occupant == Occupant::Physical {
            return occupant;
        }
        let (transfer, is_done) =
            (&self.transfers[writer as usize], self.steps[writer as usize].is_some());
        match (occupant, transfer.to) {
            (Occupant::Value(register, _), to) if Place::Reg(register) != to => occupant,
            (Occupant::Value(..), _) if is_done || transfer.keep == Keep::OtherBits => occupant,
            (_, Place::Reg(to)) if is_done => Occupant::Value(to, transfer.width),
            _ => Occupant::Nothing,
        }
    }

    /// A free register, accepted by `accept`, through which `transfer` can go.
    pub(super) fn free_stop(
        &self,
        around: &Surroundings,
        transfer: &Transfer,
        accept: impl Fn(RegId) -> bool,
    ) -> Option<RegId> {
        around.machine.order(transfer.class).iter().copied().find(|&stop| {
            around.machine.units(stop).iter().all(|&unit| self.is_free(around, unit))
                && accept(stop)
                && self.route_through(around, transfer, Place::Reg(stop)).is_some()
        })
    }

    fn route(&self, around: &Surroundings, transfer: &Transfer) -> Option<Route> {
        match hop(around, transfer, |unit| self.is_free(around, unit)) {
            Some(hop) => Some(SmallVec::from([(hop, transfer.to, transfer.from)])),
            None => self.route_by_members(around, transfer),
        }
    }

    fn route_by_members(&self, around: &Surroundings, transfer: &Transfer) -> Option<Route> {
        let machine = around.machine;
        let tuple = transfer.to.register().or(transfer.from.register())?;
        let (mut route, mut offset) = (Route::new(), 0);
        for piece in machine.bits(tuple, 0, transfer.width) {
            let [to, from] =
                [transfer.to, transfer.from].map(|end| end.part(machine, offset, piece.width));
            let keep = if to?.register().is_some() { transfer.keep } else { Keep::OtherBits };
            let member = Transfer { to: to?, from: from?, width: piece.width, keep, ..*transfer };
            route.push((hop(around, &member, |unit| self.is_free(around, unit))?, to?, from?));
            offset += piece.width;
        }
        // Tuples that overlap can be moved from one end only.
        let destroys_later_source = |route: &Route| {
            route.iter().enumerate().any(|(index, (earlier, ..))| {
                let mut pairs = route[index + 1..].iter().filter_map(|l| earlier.to.zip(l.0.from));
                pairs.any(|(written, read)| machine.overlap(written, read))
            })
        };
        if destroys_later_source(&route) {
            route.reverse();
        }
        (!destroys_later_source(&route)).then_some(route)
    }

    fn route_through(
        &self,
        around: &Surroundings,
        transfer: &Transfer,
        stop: Place,
    ) -> Option<Route> {
        let [first, second] = legs(transfer, stop);
        let mut route = self.route(around, &first)?;
        route.extend(self.route(around, &second)?);
        Some(route)
    }

    /// Saves all that is in `stop`, goes through it, and restores it.
    fn route_borrowing(
        &self,
        around: &mut Surroundings,
        transfer: &Transfer,
        stop: RegId,
    ) -> Option<Route> {
        let machine = around.machine;
        let mut lodgers: SmallVec<(u16, RegId), 4> = SmallVec::new();
        for &unit in machine.units(stop) {
            match self.result_in(around, unit) {
                Occupant::Nothing => {}
                Occupant::Value(register, width) => lodgers.push((width, register)),
                Occupant::Physical => return None,
            }
        }
        if machine.units(stop).iter().any(|unit| self.readers[unit.index()] > 0) {
            let waiting = self.transfers.iter().zip(&self.steps).filter(|(_, done)| done.is_none());
            let sources =
                waiting.filter_map(|(other, _)| Some((other.width, other.from.register()?)));
            lodgers.extend(sources.filter(|&(_, source)| machine.overlap(source, stop)));
        }
        let is_in_the_way = |register| {
            let mut ends = [transfer.to, transfer.from].into_iter().filter_map(Place::register);
            ends.any(|end| machine.overlap(end, register))
        };
        if is_in_the_way(stop) || lodgers.iter().any(|lodger| is_in_the_way(lodger.1)) {
            return None;
        }
        // The widest is restored last, since a narrow reload may destroy the bits above it.
        lodgers.sort_unstable();
        lodgers.dedup();
        let (mut route, mut restores) = (Route::new(), Route::new());
        for (width, register) in lodgers {
            let home = Place::Reg(register);
            let lodger =
                Transfer { to: home, from: home, width, keep: Keep::OtherUnits, ..*transfer };
            let [save, restore] = legs(&lodger, temporary(around, transfer.class));
            route.extend(self.route(around, &save)?);
            restores.extend(self.route(around, &restore)?);
        }
        route.extend(self.route_through(around, transfer, Place::Reg(stop))?);
        route.extend(restores);
        Some(route)
    }
}
