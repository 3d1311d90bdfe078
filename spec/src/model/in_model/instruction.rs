//! What one allocated op does to the demands, and whether it keeps to its source op's constraints.

use super::demand::{Demand, Place};
use super::{LOST, Traced, Tracer};
use crate::model::{Access, Origin, ValueId, accepts_slot, fixed_register, positions, tie};
use crate::{Action, Binding, CellKind, InstId, Location, Piece, Role, StepId};

impl Tracer<'_> {
    /// Rule M4: each value in a register is in its pool, and has the cell to itself.
    pub(super) fn check_cells(&self) -> Traced {
        let mut cells: Vec<_> =
            self.demands.iter().filter_map(|demand| Some((demand.cell()?, demand.value))).collect();
        cells.sort_unstable();
        cells.dedup();
        let is_pooled = |&(cell, value): &(_, ValueId)| {
            self.values.pools.contains(self.target, self.values.values[value].bank, cell)
        };
        if !cells.iter().all(is_pooled) {
            return Err("a value is parked in a register outside its pool (rule M4)");
        }
        match cells.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            true => Err("two values share a cell (rule M4)"),
            false => Ok(()),
        }
    }

    /// Checks that no value needs `pieces`, or with `whole` any other bit of their cells.
    pub(super) fn clobber(&self, pieces: &[Piece], whole: bool) -> Traced {
        let destroys = |demand: &Demand, piece: &Piece| {
            demand.cell() == Some(piece.cell)
                && (whole || piece.offset < self.values.values[demand.value].width)
        };
        let mut in_cells = self.demands.iter().filter(|demand| demand.cell().is_some());
        match in_cells.any(|demand| pieces.iter().any(|piece| destroys(demand, piece))) {
            true => Err("a value is kept in a register that the source op overwrites (rule M6)"),
            false => Ok(()),
        }
    }

    /// Whether a def of `step` writes the demanded bit.
    pub(super) fn writes(&self, step: StepId, demand: &Demand) -> bool {
        let specs =
            self.allocation.form(self.function, step).map_or(&[][..], |(_, op)| &op.operands);
        specs.iter().zip(self.allocation.operands(step)).any(|(spec, placed)| {
            spec.role.is_def()
                && demand.place.within(self.target, placed.location, spec.width).is_some()
        })
    }

    /// Meets the demands that `step` writes, all of which must be for a value that it `makes`.
    pub(super) fn produce(&mut self, step: StepId, makes: impl Fn(ValueId) -> bool) -> Traced {
        let mut demands = std::mem::take(&mut self.demands);
        demands.retain(|demand| !(makes(demand.value) && self.writes(step, demand)));
        self.demands = demands;
        if self.demands.iter().any(|demand| self.writes(step, demand)) { Err(LOST) } else { Ok(()) }
    }

    /// Where `step` has the operand that its source op has at `position`.
    fn location(&self, step: StepId, position: usize) -> Option<Location> {
        let position = match self.allocation.steps[step].action {
            Action::Variant(variant) => {
                match self.allocation.variants[variant].bindings[position] {
                    Binding::Operand(position) => usize::from(position),
                    Binding::Computed { .. } | Binding::Absent => return None,
                }
            }
            _ => position,
        };
        Some(self.allocation.operands(step)[position].location)
    }

    pub(super) fn demand(&mut self, location: Location, value: ValueId, offset: u16) {
        if let Some(place) =
            Place::of(self.target, location, 0).filter(|_| value != ValueId::UNDEFINED)
        {
            let demand = Demand { place, value, offset, is_new: true };
            if !self.demands.iter().any(|other| Demand { is_new: true, ..*other } == demand) {
                self.demands.push(demand);
            }
        }
    }

    /// Goes back past `step`, which runs `def` again to give `value`.
    pub(super) fn recompute(&mut self, step: StepId, def: InstId, value: ValueId) -> Traced {
        self.produce(step, |made| made == value)?;
        for access in self.values.accesses(def).iter().filter(|access| access.value != value) {
            if !self.function.op(def).operands[access.position].role.is_def() {
                self.demand(
                    self.location(step, access.position).ok_or(LOST)?,
                    access.value,
                    access.offset,
                );
            }
        }
        Ok(())
    }

    /// Goes back past `step`, which is the source's `inst` in its place.
    pub(super) fn point(&mut self, step: StepId, inst: InstId) -> Traced {
        let (values, op) = (self.values, self.function.op(inst));
        self.check_cells()?;
        self.check_constraints(step, inst)?;
        let is_def = |access: &&Access| op.operands[access.position].role.is_def();
        for access in values.accesses(inst).iter().filter(is_def) {
            let Some(location) = self.location(step, access.position) else { continue };
            let Some(place) = Place::of(self.target, location, 0) else { continue };
            let is_there = |demand: &Demand| {
                demand.cell() == place.cell && demand.slot().is_none_or(|slot| slot == place.bit)
            };
            self.demands.retain(|demand| !(demand.value == access.value && is_there(demand)));
            self.clobber(
                place.cell.map(|cell| Piece { cell, offset: 0, width: 1 }).as_slice(),
                true,
            )?;
        }
        if self
            .demands
            .iter()
            .any(|demand| values.values[demand.value].origin == Origin::Result(inst))
        {
            return Err(LOST);
        }
        self.produce(step, |_| false)?;
        self.clobber(&op.clobbers, false)?;
        self.demands.iter_mut().for_each(|demand| demand.is_new = false);
        for access in values.accesses(inst) {
            let value = if is_def(&access) { access.merged } else { access.value };
            match self.location(step, access.position) {
                Some(location) => self.demand(location, value, access.offset),
                None if value == ValueId::UNDEFINED || values.values[value].recipe.is_some() => {}
                None => return Err("an instruction with inputs is folded into another (rule M5)"),
            }
        }
        self.demands.iter_mut().for_each(|demand| demand.is_new = false);
        self.unpassed.end = inst.0;
        self.check_cells()
    }

    /// Rule M6: a form that the source op does not offer needs a free cell for each liberty.
    fn check_constraints(&self, step: StepId, inst: InstId) -> Traced {
        let (function, target, op) = (self.function, self.target, self.function.op(inst));
        let mut liberties = Vec::new();
        let mut in_slots = 0;
        for access in self.values.accesses(inst) {
            let (position, spec) = (access.position, &op.operands[access.position]);
            let location = self.location(step, position);
            let mut fixed =
                positions(op, position).map(|position| fixed_register(function, inst, position));
            if fixed.all(|fixed| {
                fixed.is_some_and(|register| location != Some(Location::Reg(register)))
            }) {
                return Err("an operand leaves the register that the source op fixes (rule M6)");
            }
            let keeps_tie = spec.tied.is_none_or(|tied| {
                positions(op, tied.into()).any(|tied| self.location(step, tied) == location)
            });
            let is_offered = match location {
                Some(Location::Reg(register)) => {
                    let cell = target.registers[register].pieces[0].cell;
                    let is_unused = access.value == ValueId::UNDEFINED
                        && (!spec.role.is_def() || target.cells[cell].kind == CellKind::Zero);
                    if !is_unused && !self.values.pools.contains(target, access.bank, cell) {
                        return Err("an operand is in a register outside its pool (rule M4)");
                    }
                    true
                }
                Some(_) => {
                    in_slots += u8::from(spec.tied.is_none()).min(u8::MAX - in_slots);
                    let shares = |def: usize| self.location(step, def) == location;
                    let fits = |at: usize| {
                        accepts_slot(function, inst, at)
                            && (spec.role.is_def() || tie(op, at).is_none_or(shares))
                    };
                    positions(op, position).any(fits)
                        && op.memory_limit.is_none_or(|limit| in_slots <= limit)
                }
                None => false,
            };
            if !is_offered || !keeps_tie {
                if matches!(spec.role, Role::LateUse | Role::EarlyDef) && !op.clobbers.is_empty() {
                    return Err(
                        "an early or late operand takes a form that the source op does not offer (rule M6)",
                    );
                }
                liberties.push(access.bank);
            }
        }
        let lacks_room = |bank: &u8| {
            self.free_cells(step, *bank) < liberties.iter().filter(|other| *other == bank).count()
        };
        match liberties.iter().any(lacks_room) {
            true => Err(
                "an instruction takes a form that the source op does not offer, with no register free (rule M6)",
            ),
            false => Ok(()),
        }
    }

    /// The cells of a pool that hold no value after `step` and are none of its operands.
    fn free_cells(&self, step: StepId, bank: u8) -> usize {
        let operands = self
            .allocation
            .operands(step)
            .iter()
            .filter_map(|placed| Place::of(self.target, placed.location, 0)?.cell);
        let taken: Vec<_> = self.demands.iter().filter_map(Demand::cell).chain(operands).collect();
        self.values.pools.cells(bank).iter().filter(|cell| !taken.contains(cell)).count()
    }
}
