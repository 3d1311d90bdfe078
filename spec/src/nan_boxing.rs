//! The built-in `riscv64` target's NaN boxes, which its moves cannot state.
//!
//! A single-precision value in a register is valid only with ones in the upper half. A 32-bit write
//! puts them there, and a 64-bit move carries them along. The model knows only the low half, so it
//! would let `fld` reload what `fsw` stored.

use crate::dataflow::{Lattice, State, Storage, solve_forward};
use crate::{
    Action, Allocation, CellId, Constraint, Function, Location, Op, Operand, RegId, StepId, Target,
};
use std::collections::BTreeSet;

const REGISTER_WIDTH: u16 = 64;

/// What the upper half of 64 bits of storage holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum UpperHalf {
    /// Bits that a narrower store left of another value.
    Stale,
    /// The rest of an integer.
    Integer,
    /// What the def of a whole floating-point register left there.
    Original,
    Boxed,
}

impl Lattice for UpperHalf {
    const TOP: Self = Self::Boxed;

    fn meet(self, other: Self) -> Self {
        self.min(other)
    }
}

struct Analysis<'a> {
    target: &'a Target,
    float_bank: u8,
    /// The slots from which 64 bits are loaded.
    wide_slots: BTreeSet<u32>,
    /// The registers of which the source defines only the low half, as for an argument.
    narrow_registers: BTreeSet<RegId>,
}

/// A step that may read a single-precision value without its NaN box, in a legal allocation for a
/// target with the name and the `float` bank of the built-in `riscv64`.
pub fn find_unboxed_read(
    target: &Target,
    function: &Function,
    allocation: &Allocation,
) -> Option<StepId> {
    let banks = (target.name == "riscv64").then_some(&target.banks)?;
    let float_bank = banks.iter().position(|name| name == "float")? as u8;
    let mut analysis = Analysis {
        target,
        float_bank,
        wide_slots: BTreeSet::new(),
        narrow_registers: BTreeSet::new(),
    };
    let mut imports_upper_half = false;
    for step in &allocation.steps {
        if let (Action::Move(rule), [to, from]) =
            (step.action, &allocation.operands[step.operands.range()])
            && target.moves[rule].width == REGISTER_WIDTH
        {
            imports_upper_half |=
                analysis.is_float(to.location) && !analysis.is_float(from.location);
            if let Location::Slot(byte) = from.location {
                analysis.wide_slots.insert(byte);
            }
        }
    }
    if let Some(step) = analysis.find_narrow_move_of_double(function, allocation) {
        return Some(step);
    }
    if !imports_upper_half {
        return None;
    }
    for inst in function.block_ids().flat_map(|block| function.inst_ids(block)) {
        for (operand, spec) in function.operands(inst).iter().zip(&function.op(inst).operands) {
            if let Operand::Reg(register) = *operand
                && spec.role.is_def()
                && spec.width < REGISTER_WIDTH
            {
                analysis.narrow_registers.insert(register);
            }
        }
    }
    let mut entry = State::default();
    analysis
        .wide_slots
        .iter()
        .for_each(|&byte| entry.set(Storage::Slot(byte), UpperHalf::Original));
    for (index, cell) in target.cells.iter().enumerate() {
        let half = if cell.bank == float_bank { UpperHalf::Original } else { UpperHalf::Integer };
        entry.set(Storage::Cell(CellId::new(index)), half);
    }
    let mut unboxed_read = None;
    solve_forward(function, allocation, entry, |step, state| {
        let locations = allocation.operands(step).iter().map(|placed| placed.location);
        let locations: Vec<Location> = locations.collect();
        let is_valid = match (allocation.steps[step].action, allocation.form(function, step)) {
            (_, Some((_, op))) => analysis.transfer_operation(op, &locations, state),
            (Action::Move(rule), _) => analysis.transfer_move(
                target.moves[rule].width,
                [locations[0], locations[1]],
                state,
            ),
            _ => true,
        };
        unboxed_read = unboxed_read.or((!is_valid).then_some(step));
    });
    unboxed_read
}

impl Analysis<'_> {
    fn is_float(&self, location: Location) -> bool {
        matches!(location, Location::Reg(register) if self.target.bank(register) == self.float_bank)
    }

    /// `fmv.s` turns the low half of a double into a NaN. If the source reads such a half, any
    /// 32-bit move between floating-point registers may be of it.
    fn find_narrow_move_of_double(
        &self,
        function: &Function,
        allocation: &Allocation,
    ) -> Option<StepId> {
        let is_narrow_move = |&step: &StepId| {
            matches!(allocation.steps[step].action, Action::Move(rule) if self.target.moves[rule].width < REGISTER_WIDTH)
                && allocation.operands(step).iter().all(|operand| self.is_float(operand.location))
        };
        let step = (0..allocation.steps.len()).map(StepId::new).find(is_narrow_move)?;
        let is_double = |operand: &Operand| {
            let Operand::Var { var, .. } = *operand else { return false };
            let class = &self.target.classes[function.vars[var].class];
            class.width >= REGISTER_WIDTH && self.target.bank(class.members[0]) == self.float_bank
        };
        let insts = function.block_ids().flat_map(|block| function.inst_ids(block));
        let mut operands =
            insts.flat_map(|inst| function.operands(inst).iter().zip(&function.op(inst).operands));
        operands
            .any(|(operand, spec)| {
                !spec.role.is_def() && spec.width < REGISTER_WIDTH && is_double(operand)
            })
            .then_some(step)
    }

    fn read_half(&self, location: Location, state: &State<UpperHalf>) -> UpperHalf {
        match location {
            Location::Reg(id) => state.get(Storage::Cell(self.target.registers[id].pieces[0].cell)),
            Location::Slot(byte) => state.get(Storage::Slot(byte)),
            Location::Missing => UpperHalf::TOP,
        }
    }

    /// Writes `width` bits. `half` is their upper half if there are 64.
    fn write_value(
        &self,
        location: Location,
        width: u16,
        half: UpperHalf,
        state: &mut State<UpperHalf>,
    ) {
        let is_wide = width >= REGISTER_WIDTH;
        match location {
            Location::Reg(id) => {
                let narrow =
                    if self.is_float(location) { UpperHalf::Boxed } else { UpperHalf::Integer };
                let cell = Storage::Cell(self.target.registers[id].pieces[0].cell);
                state.set(cell, if is_wide { half } else { narrow });
            }
            Location::Slot(byte) => {
                let end = byte.saturating_add(width.div_ceil(8).into());
                for &start in self.wide_slots.range(byte.saturating_sub(7)..end) {
                    let keeps_box =
                        state.get(Storage::Slot(start)) == UpperHalf::Boxed && end <= start + 4;
                    if is_wide && start == byte {
                        state.set(Storage::Slot(start), half);
                    } else if !keeps_box {
                        state.set(Storage::Slot(start), UpperHalf::Stale);
                    }
                }
            }
            Location::Missing => {}
        }
    }

    /// Returns whether the move is valid. `fmv.s` checks the box of its input, and `fsw` does not.
    fn transfer_move(
        &self,
        width: u16,
        [to, from]: [Location; 2],
        state: &mut State<UpperHalf>,
    ) -> bool {
        let half = self.read_half(from, state);
        self.write_value(to, width, half, state);
        width >= REGISTER_WIDTH
            || !self.is_float(to)
            || !self.is_float(from)
            || half >= UpperHalf::Original
    }

    /// Returns whether each use is valid.
    fn transfer_operation(
        &self,
        op: &Op,
        locations: &[Location],
        state: &mut State<UpperHalf>,
    ) -> bool {
        let operands = || op.operands.iter().zip(locations.iter().copied());
        let mut uses = operands().filter(|(spec, at)| !spec.role.is_def() && self.is_float(*at));
        let is_valid = uses.all(|(spec, location)| {
            let required = match spec.constraint {
                // It reads a double, or raw bits of one.
                Constraint::Class(class) | Constraint::ClassOrMemory(class)
                    if self.target.classes[class].width >= REGISTER_WIDTH =>
                {
                    UpperHalf::Stale
                }
                // A whole register that is passed or returned may hold a value of either size.
                Constraint::Fixed(register) if self.narrow_registers.contains(&register) => {
                    UpperHalf::Original
                }
                _ if spec.width >= REGISTER_WIDTH => UpperHalf::Integer,
                _ => UpperHalf::Original,
            };
            self.read_half(location, state) >= required
        });
        op.clobbers
            .iter()
            .for_each(|piece| state.set(Storage::Cell(piece.cell), UpperHalf::Original));
        for (spec, location) in operands().filter(|(spec, _)| spec.role.is_def()) {
            let half =
                if self.is_float(location) { UpperHalf::Original } else { UpperHalf::Integer };
            self.write_value(location, spec.width, half, state);
        }
        is_valid
    }
}
