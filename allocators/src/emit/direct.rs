//! Places the operands of an op as the plan has them, with no search.
//!
//! Each use is read where it is, and each def is written where the plan wants it. A fixed or tied
//! use is copied to its register, and values whose stays are over make way. Registers are compared
//! by their signatures, so a doubtful case goes to the solver like any that needs a choice.

use super::Emitter;
use super::code::Place;
use super::moves::{Fetch, Part};
use crate::analysis::{Access, Pos, ValueId};
use crate::machine::{ClobberId, Signature, Unit};
use crate::{Context, Counter};
use regcert_spec::{Location, RegId, Role};

/// What the operands placed so far do to the registers.
#[derive(Default)]
struct Usage {
    /// Read where they are.
    read: Signature,
    /// Read after a copy to them.
    filled: Signature,
    /// Read while the defs are written.
    late: Signature,
    written: Signature,
    /// Written while the uses are read.
    early: Signature,
}

#[derive(Default)]
pub(super) struct Direct {
    fills: Vec<(Part, RegId)>,
    /// Values that must leave their registers.
    leavers: Vec<ValueId>,
}

impl Emitter {
    /// Appends a location for each operand of `inst` to the code's, and gathers the moves that they
    /// need. If it fails, it has gathered none.
    #[inline]
    pub(super) fn place_directly(&mut self, cx: &Context, inst: usize) -> Option<()> {
        let (accesses, first) = (cx.program.accesses(inst), self.code.operands.len());
        let mut usage = Usage::default();
        self.operands.results.clear();
        self.direct.fills.clear();
        self.direct.leavers.clear();
        // The defs come second, when it is known which values die.
        let (mut first_def, mut last_def) = (usize::MAX, 0);
        for (position, access) in accesses.iter().enumerate() {
            if access.consumes() {
                self.state.doom(access.value, inst);
            }
            let mut name = RegId(0);
            if access.role.is_def() {
                (first_def, last_def) = (first_def.min(position), position);
            } else if access.tied.is_none() {
                name = self.place_use(cx, inst, access, &mut usage)?;
            }
            self.code.operands.push(Location::Reg(name).into());
        }
        for position in first_def..last_def + 1 {
            let def = &accesses[position];
            if def.role.is_def() {
                let name = self.place_def(cx, inst, def, &mut usage)?;
                self.code.operands[first + position].location = Location::Reg(name);
                if let Some(tied) = def.tied.map(usize::from) {
                    self.place_tied(cx, inst, [def, &accesses[tied]], name, &mut usage)?;
                    self.code.operands[first + tied].location = Location::Reg(name);
                }
            }
        }
        let Usage { read, filled, late, written, early } = usage;
        if read & filled | late & written | early & (read | filled) != 0
            || cx.program.has_unspillable && !self.state.moved.is_empty()
        {
            return None;
        }
        let clobbers = cx.program.insts[inst].clobbers;
        if clobbers != ClobberId::NONE {
            self.avoid_clobbers(cx, inst, clobbers)?;
        }
        if !self.direct.fills.is_empty() || !self.direct.leavers.is_empty() {
            self.clear_for_fills(cx, inst)?;
            self.gather_moves(cx, inst, &usage);
        }
        Some(())
    }

    #[inline(always)]
    fn place_use(
        &mut self,
        cx: &Context,
        inst: usize,
        access: &Access,
        usage: &mut Usage,
    ) -> Option<RegId> {
        if !access.has_value() {
            return access.physical();
        }
        let Some((whole, name)) = self.in_place(cx, access) else {
            let fixed = access.fixed().filter(|_| access.role == Role::Use)?;
            return self.copy_to(cx, inst, access, fixed, usage).map(|()| fixed);
        };
        usage.read |= cx.machine.signature(whole);
        if access.role == Role::LateUse {
            usage.late |= cx.machine.signature(whole);
            return (!is_clobbered(cx, inst, whole)).then_some(name);
        }
        Some(name)
    }

    /// The register of the value of `access` and the operand's name for it, if that will do.
    #[inline(always)]
    fn in_place(&self, cx: &Context, access: &Access) -> Option<(RegId, RegId)> {
        if let Some(register) = self.state.planned_register(access.value)
            && access.is_easy
        {
            return Some((register, register));
        }
        let whole = self.state.register(access.value)?;
        Some((whole, cx.machine.name(whole, access.offset, access.width, access.constraint)?))
    }

    #[inline(always)]
    fn place_tied(
        &mut self,
        cx: &Context,
        inst: usize,
        [def, input]: [&Access; 2],
        name: RegId,
        usage: &mut Usage,
    ) -> Option<()> {
        if !input.has_value() {
            return (input.physical() == Some(name)).then_some(());
        }
        match self.in_place(cx, input) {
            Some((whole, own)) if own == name => usage.read |= cx.machine.signature(whole),
            _ if def.updates => return None,
            _ => self.copy_to(cx, inst, input, name, usage)?,
        }
        Some(())
    }

    /// Has the use `access` copied to `register`.
    #[inline]
    fn copy_to(
        &mut self,
        cx: &Context,
        inst: usize,
        access: &Access,
        register: RegId,
        usage: &mut Usage,
    ) -> Option<()> {
        let (machine, part) = (cx.machine, Part::of(access));
        let (units, signature) = (machine.units(register), machine.signature(register));
        // The solver loads a value once, and copies it from there.
        let is_loaded_twice = self.state.origin(part.value).is_none()
            && (self.state.register(part.value).is_some()
                || self.direct.fills.iter().any(|fill| fill.0.value == part.value));
        if is_loaded_twice
            || usage.filled & signature != 0
            || part != Part::whole(cx, part.value)
            || machine.name(register, 0, part.width, access.constraint) != Some(register)
            || cx.program.physical.any_live(units, Pos::early(inst))
        {
            return None;
        }
        usage.filled |= signature;
        self.direct.fills.push((part, register));
        Some(())
    }

    /// Has all values leave the registers that uses are copied to.
    fn clear_for_fills(&mut self, cx: &Context, inst: usize) -> Option<()> {
        for &(_, register) in &self.direct.fills {
            for owner in cx.machine.units(register).iter().filter_map(|&u| self.state.owner(u)) {
                if !self.state.dies(owner, inst) && !self.is_unwanted(cx, inst, owner) {
                    return None;
                }
                self.direct.leavers.push(owner);
            }
        }
        Some(())
    }

    #[inline(always)]
    fn place_def(
        &mut self,
        cx: &Context,
        inst: usize,
        def: &Access,
        usage: &mut Usage,
    ) -> Option<RegId> {
        let Context { machine, program, .. } = *cx;
        let (whole, name) = match def.physical() {
            Some(register) => (register, register),
            None => self.destination(cx, inst, def)?,
        };
        let (damage, signature) = machine.damage_and_signature(whole, def.rest);
        if usage.written & signature != 0 {
            return None;
        }
        if def.role == Role::EarlyDef || def.updates {
            let is_physical = || program.physical.any_live(damage, Pos::early(inst));
            if !def.is_physical && (is_clobbered(cx, inst, whole) || is_physical()) {
                return None;
            }
            usage.early |= if def.role == Role::EarlyDef { signature } else { 0 };
            usage.read |= if def.updates { signature } else { 0 };
        }
        if !def.is_physical {
            let is_repeated = || self.operands.results.iter().any(|result| result.0 == def.value);
            if usage.written != 0 && is_repeated()
                || program.physical.any_live(damage, Pos::def(inst))
            {
                return None;
            }
            if !def.last {
                self.operands.results.push((def.value, Some(whole)));
            }
        }
        usage.written |= signature;
        self.make_way(cx, inst, damage).map(|()| name)
    }

    /// The register that the value of `def` is written to, and the operand's name for it.
    #[inline(always)]
    fn destination(&self, cx: &Context, inst: usize, def: &Access) -> Option<(RegId, RegId)> {
        let named =
            |whole| Some((whole, cx.machine.name(whole, def.offset, def.width, def.constraint)?));
        let wanted = self.state.wanted(def.value, Pos::def(inst));
        if def.updates || wanted.is_none() && def.tied.is_some() {
            let current = self.state.register(def.value);
            return named(current.filter(|&own| wanted.is_none_or(|wanted| wanted == own))?);
        }
        if let Some(found) = wanted.and_then(|r| if def.is_easy { Some((r, r)) } else { named(r) })
        {
            return Some(found);
        }
        named(def.fixed().filter(|_| Part::of(def) == Part::whole(cx, def.value))?)
    }

    /// Whether the plan lets `value` go to its slot for `inst`.
    #[inline]
    fn is_unwanted(&self, cx: &Context, inst: usize, value: ValueId) -> bool {
        self.state.wanted(value, Pos::def(inst)).is_none() && cx.program.values[value].spillable
    }

    /// Has `value` leave its register if it outlives `inst`, unless the plan wants it in one.
    #[inline(always)]
    fn dismiss(&mut self, cx: &Context, inst: usize, value: ValueId) -> Option<()> {
        if !self.state.dies(value, inst) {
            self.is_unwanted(cx, inst, value).then(|| self.direct.leavers.push(value))?;
        }
        Some(())
    }

    #[inline(always)]
    fn make_way(&mut self, cx: &Context, inst: usize, units: &[Unit]) -> Option<()> {
        for &unit in units {
            if let Some(owner) = self.state.owner(unit) {
                self.dismiss(cx, inst, owner)?;
            }
        }
        Some(())
    }

    #[inline]
    fn avoid_clobbers(&mut self, cx: &Context, inst: usize, clobbers: ClobberId) -> Option<()> {
        let set = cx.machine.clobbers(clobbers);
        if set.units.len() <= 4 {
            return self.make_way(cx, inst, &set.units);
        }
        for column in 0..self.state.row().len() {
            if let Some((value, register)) = self.state.row()[column].taken()
                && set.hits(register)
            {
                self.dismiss(cx, inst, value)?;
            }
        }
        Some(())
    }

    fn gather_moves(&mut self, cx: &Context, inst: usize, usage: &Usage) {
        let machine = cx.machine;
        let bring = |emitter: &mut Self, part: Part, register| {
            let fetch = Fetch::new(part, Place::Reg(register), Counter::ConstraintMoves);
            emitter.fetch(cx, fetch, emitter.state.origin(part.value));
        };
        for index in 0..self.direct.leavers.len() {
            let value = self.direct.leavers[index];
            let Some(register) = self.state.register(value) else { continue };
            self.state.relocate(machine, value, None);
            // An operand that is read where it was must still be there after the moves.
            let signature = machine.signature(register);
            if signature & usage.read == signature
                && cx.program.accesses(inst).iter().any(|access| access.value == value)
            {
                bring(self, Part::whole(cx, value), register);
            }
        }
        for index in 0..self.direct.fills.len() {
            let (part, register) = self.direct.fills[index];
            // A move that the plan has in this gap is needless if only the copy is read.
            if let Some(own) = self.state.register(part.value)
                && self.state.origin(part.value) != Some(Place::Reg(own))
                && self.state.dies(part.value, inst)
                && machine.signature(own) & usage.read == 0
            {
                self.state.relocate(machine, part.value, None);
            }
            bring(self, part, register);
        }
    }
}

#[inline]
fn is_clobbered(cx: &Context, inst: usize, register: RegId) -> bool {
    cx.machine.clobbers(cx.program.insts[inst].clobbers).hits(register)
}
