//! The parallel-move resolver: orders transfers that are meant to happen all at once.
//!
//! A transfer may run when no other still has to read what it overwrites. Reads are counted by
//! unit, so aliasing needs no special case. When all that remain wait for one another, one source
//! is set aside, in a free register or else a slot, which breaks its cycle.

mod plain;
mod single;
#[cfg(test)]
mod tests;

use super::code::{Code, Place};
use crate::Counter;
use crate::analysis::reset;
use crate::machine::{Hop, Keep, Machine, Unit};
use regcert_spec::{ClassId, RegId, Span};

/// Bits that must get from one place to another. If the two are the same, it holds them there.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transfer {
    pub to: Place,
    pub from: Place,
    pub width: u16,
    /// Whose registers can hold the bits on the way.
    pub class: ClassId,
    pub keep: Keep,
    /// What a move between registers counts as.
    pub cause: Counter,
}

impl Transfer {
    #[inline]
    pub fn is_idle(&self, machine: &Machine) -> bool {
        match (self.to, self.from) {
            (Place::Reg(to), Place::Reg(from)) => machine.same_bits(to, from, self.width),
            (to, from) => to == from,
        }
    }

    /// Whether its slots, if it has any, are aligned for `hop`.
    #[inline]
    fn is_aligned(&self, machine: &Machine, hop: Hop) -> bool {
        [self.to, self.from].iter().all(|&end| match end {
            Place::Slot(_, at @ 1..) => at.is_multiple_of(machine.target.moves[hop.rule].align),
            _ => true,
        })
    }
}

/// What a unit must hold once the transfers are done.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occupant {
    /// Nothing, unless a transfer writes it.
    Nothing,
    /// A value of this width in this register.
    Value(RegId, u16),
    /// What the source keeps there.
    Physical,
}

/// Where a parallel move happens.
pub(crate) struct Surroundings<'a> {
    pub machine: &'a Machine,
    pub code: &'a mut Code,
    /// The instruction during which temporary slots are in use.
    pub inst: usize,
    pub occupant: &'a dyn Fn(Unit) -> Occupant,
}

const NO_WRITER: u32 = u32::MAX;

/// Resolves one parallel move after another. A *resource* is a unit, or after those, a slot.
#[derive(Default)]
pub(crate) struct Mover {
    pub transfers: Vec<Transfer>,
    /// By transfer, once it is done: its steps.
    pub steps: Vec<Option<Span>>,
    /// By resource: how many waiting transfers read it.
    readers: Vec<u32>,
    /// By resource: a transfer that writes it; one that is done, if any is.
    writers: Vec<u32>,
    /// Transfers that may have become ready.
    work: Vec<u32>,
    plain: Vec<plain::Plain>,
}

#[inline]
fn resources(machine: &Machine, place: Place) -> impl Iterator<Item = usize> + Clone {
    let (units, slot) = match place {
        Place::Reg(register) => (machine.units(register), None),
        Place::Slot(slot, _) => (&[][..], Some(machine.unit_count() + slot.index())),
    };
    units.iter().map(|unit| unit.index()).chain(slot)
}

impl Mover {
    /// Emits the transfers, and leaves them listed. Fails with one for which the target has no way.
    #[inline]
    pub fn resolve(&mut self, around: &mut Surroundings) -> Result<(), Transfer> {
        reset(&mut self.steps, self.transfers.len(), None);
        self.resolve_plainly(around).map_or_else(|| self.resolve_any(around), Ok)
    }

    fn resolve_any(&mut self, around: &mut Surroundings) -> Result<(), Transfer> {
        let machine = around.machine;
        self.prepare(around);
        let result = self.order(around);
        for transfer in &self.transfers {
            resources(machine, transfer.to).for_each(|at| self.writers[at] = NO_WRITER);
            resources(machine, transfer.from).for_each(|at| self.readers[at] = 0);
        }
        result
    }

    fn make_room(&mut self, around: &Surroundings) {
        let count = around.machine.unit_count() + around.code.slots.len();
        if self.readers.len() < count {
            self.readers.resize(count, 0);
            self.writers.resize(count, NO_WRITER);
        }
    }

    fn prepare(&mut self, around: &Surroundings) {
        let machine = around.machine;
        self.make_room(around);
        self.work.clear();
        for (index, transfer) in self.transfers.iter().enumerate().rev() {
            let is_idle = transfer.is_idle(machine);
            for at in resources(machine, transfer.to) {
                if is_idle || self.writers[at] == NO_WRITER {
                    self.writers[at] = index as u32;
                }
            }
            if is_idle {
                self.steps[index] = Some(Span::default());
            } else {
                resources(machine, transfer.from).for_each(|at| self.readers[at] += 1);
                self.work.push(index as u32);
            }
        }
        // Last in the list is first to run: stores free registers, which moves between slots need.
        let ends = |&index: &u32| {
            let transfer = &self.transfers[index as usize];
            (transfer.to.register().is_none(), transfer.from.register().is_some())
        };
        self.work.sort_by_key(ends);
    }

    fn order(&mut self, around: &mut Surroundings) -> Result<(), Transfer> {
        let mut waiting = 0;
        loop {
            while let Some(index) = self.work.pop() {
                if self.is_ready(around.machine, index as usize) {
                    self.run(around, index as usize)?;
                }
            }
            // Each waiting transfer has its source set aside at most once, and in order.
            let Some(skipped) = self.steps[waiting..].iter().position(Option::is_none) else {
                let rest = (0..waiting).filter(|&index| self.steps[index].is_none());
                self.work.extend(rest.map(|index| index as u32));
                if self.work.is_empty() {
                    return Ok(());
                }
                continue;
            };
            waiting += skipped;
            if self.is_ready(around.machine, waiting) {
                self.run(around, waiting)?;
            } else {
                self.set_aside(around, waiting)?;
            }
            waiting += 1;
        }
    }

    fn is_ready(&self, machine: &Machine, index: usize) -> bool {
        let transfer = &self.transfers[index];
        let own = resources(machine, transfer.from);
        let is_unread = |at: usize| match self.readers[at] {
            0 => true,
            1 => own.clone().any(|read| read == at),
            _ => false,
        };
        self.steps[index].is_none() && resources(machine, transfer.to).all(is_unread)
    }

    fn run(&mut self, around: &mut Surroundings, index: usize) -> Result<(), Transfer> {
        let (transfer, start) = (self.transfers[index], around.code.steps.len());
        self.emit(around, &transfer)?;
        self.steps[index] = Some(Span::new(start, around.code.steps.len()));
        resources(around.machine, transfer.to).for_each(|at| self.writers[at] = index as u32);
        self.stop_reading(around.machine, transfer.from);
        Ok(())
    }

    fn stop_reading(&mut self, machine: &Machine, place: Place) {
        for at in resources(machine, place) {
            self.readers[at] -= 1;
            if self.readers[at] <= 1 && self.writers[at] != NO_WRITER {
                self.work.push(self.writers[at]);
            }
        }
    }

    /// Moves the source of a waiting transfer to a place that no transfer writes.
    fn set_aside(&mut self, around: &mut Surroundings, index: usize) -> Result<(), Transfer> {
        let (machine, transfer) = (around.machine, self.transfers[index]);
        let is_unwritten = |register| {
            machine.units(register).iter().all(|unit| self.writers[unit.index()] == NO_WRITER)
        };
        let aside = match self.free_stop(around, &transfer, is_unwritten) {
            Some(register) => Place::Reg(register),
            None => single::temporary(around, transfer.class),
        };
        self.make_room(around);
        self.emit(around, &Transfer { to: aside, keep: Keep::OtherUnits, ..transfer })?;
        self.transfers[index].from = aside;
        resources(machine, aside).for_each(|at| self.readers[at] += 1);
        self.stop_reading(machine, transfer.from);
        Ok(())
    }
}
