//! Finds the instructions of an allocation that would create zeros which they can only carry.
//!
//! A later pass may delete a `COPY`, or widen it to the whole cell. `BSR32rr` of 0 writes nothing.
//! After either, the bits above the result are zero only if those above the input were. The model
//! says that they are zero whatever the input. That is harmless under two conditions:
//!
//! - The input is *intact*: the bits above it are as its def left them. If they are not zero, then
//!   the source has no zeros there either.
//! - The supposed zeros stay with their value. They would not if a narrower store replaced the
//!   value in its slot, and the whole slot was then read.

use super::classify_def;
use crate::target::{Architecture, Machine, UpperBits};
use regcert_spec::dataflow::{Lattice, State, Storage, solve_forward};
use regcert_spec::{
    Action, Allocation, CellId, Function, Location, MoveRule, Op, Piece, RegId, Rest, StepId,
    Target,
};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

const NO_BIT: u16 = u16::MAX;

/// What is known of the upper bits of a cell or a slot. Each field is a bit index, or `NO_BIT`.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Extension {
    /// From here up, the bits may not be those that the value's def left.
    lost: u16,
    /// From here up, zeros may be only supposed.
    supposed: u16,
    /// In a slot: from here up, there may be supposed zeros of an earlier value.
    stale: u16,
}

impl Lattice for Extension {
    const TOP: Self = Self { lost: NO_BIT, supposed: NO_BIT, stale: NO_BIT };

    fn meet(self, other: Self) -> Self {
        Self {
            lost: self.lost.min(other.lost),
            supposed: self.supposed.min(other.supposed),
            stale: self.stale.min(other.stale),
        }
    }
}

impl Extension {
    /// What a move of `width` bits takes along.
    fn truncate(self, width: u16) -> Self {
        let if_moved = |bit: u16| if bit < width { bit } else { NO_BIT };
        Self { lost: if_moved(self.lost), supposed: if_moved(self.supposed), stale: NO_BIT }
    }
}

pub(crate) struct Options<'a> {
    pub architecture: Architecture,
    /// The moves that are `COPY`s, in order.
    pub copies: &'a [StepId],
    /// Whether the subtarget copies a scalar by moving its whole vector register.
    pub widens_copies: bool,
    /// Whether a move that trashes may really change the bits above its result.
    pub trashing_loses_zeros: bool,
}

impl<'a> Options<'a> {
    /// For an allocation that LLVM holds, or is about to be given.
    pub fn new(machine: &Machine, copies: &'a [StepId]) -> Self {
        let Machine { architecture, widens_copies, .. } = *machine;
        Self { architecture, copies, widens_copies, trashing_loses_zeros: true }
    }
}

struct Analysis<'a> {
    target: &'a Target,
    function: &'a Function,
    allocation: &'a Allocation,
    options: &'a Options<'a>,
    /// The steps that can only carry zeros, in order.
    carrying_steps: &'a [StepId],
    /// The fewest bits that one of them writes. A narrower write separates no value from its zeros,
    /// except the spill of a mask.
    min_width: u16,
    /// By slot: the most bits that one access has of one cell.
    slot_widths: FxHashMap<u32, u16>,
    /// The clobbers of each op that preserves only the low bits of some cell.
    partial_clobbers: Vec<&'a [Piece]>,
    creating_steps: BTreeSet<StepId>,
    reads_stale_zeros: bool,
}

/// The `COPY`s, and the ops like `BSR32rr`, whose zeros an allocation may not rely on.
pub(crate) fn find_created_zeros(
    target: &Target,
    function: &Function,
    allocation: &Allocation,
    options: &Options,
) -> Vec<StepId> {
    let inherits: Vec<bool> =
        function.ops.iter().map(|op| inherits_zeros(options.architecture, target, op)).collect();
    let carried_width =
        |step: StepId| match (allocation.steps[step].action, allocation.form(function, step)) {
            (_, Some((base, op))) => {
                (inherits[base.index()] || is_mask_extension(op)).then(|| op.operands[0].width)
            }
            (Action::Move(rule), _) if options.copies.binary_search(&step).is_ok() => {
                let (rule, to) = (&target.moves[rule], allocation.operands(step)[0].location);
                let Location::Reg(register) = to else { return None };
                let piece = target.registers[register].pieces[0];
                let width = piece.width.min(rule.width);
                (rule.rest == Rest::Zeroes && width < target.cells[piece.cell].width)
                    .then_some(width)
            }
            _ => None,
        };
    let steps = (0..allocation.steps.len()).map(StepId::new);
    let (carrying_steps, widths): (Vec<StepId>, Vec<u16>) =
        steps.clone().filter_map(|step| Some((step, carried_width(step)?))).unzip();
    let Some(min_width) = widths.into_iter().min() else { return Vec::new() };
    let clobbers = function.ops.iter().map(|op| &op.clobbers[..]);
    let mut analysis = Analysis {
        target,
        function,
        allocation,
        options,
        carrying_steps: &carrying_steps,
        min_width,
        slot_widths: FxHashMap::default(),
        partial_clobbers: clobbers.filter(|all| all.iter().any(|it| it.offset > 0)).collect(),
        creating_steps: BTreeSet::new(),
        reads_stale_zeros: false,
    };
    steps.for_each(|step| analysis.measure_slots(step));
    solve_forward(function, allocation, State::default(), |step, state| {
        analysis.transfer_step(step, state);
    });
    match analysis.reads_stale_zeros {
        true => carrying_steps,
        false => analysis.creating_steps.into_iter().collect(),
    }
}

/// Whether the model has `op` zero the bits above its result, and it does so only if its tied input has.
pub(super) fn inherits_zeros(architecture: Architecture, target: &Target, op: &Op) -> bool {
    op.operands.first().is_some_and(|spec| {
        spec.rest == Rest::Zeroes
            && classify_def(architecture, target, (op, spec), (0, spec.width))
                == UpperBits::Inherited
    })
}

/// Whether `op` is the effect that a `COPY` from a mask to a 32-bit register is.
fn is_mask_extension(op: &Op) -> bool {
    op.opcode == "COPY"
        && matches!(op.operands[..], [def, _] if def.rest == Rest::Zeroes && def.width == 32)
}

impl<'a> Analysis<'a> {
    /// For each cell that `step`, a move by `rule`, reads or writes: both ends and the bits moved.
    fn split_move(
        &self,
        step: StepId,
        rule: &'a MoveRule,
    ) -> impl Iterator<Item = ([Storage; 2], u16)> + use<'a> {
        let target = self.target;
        let ends = [0, 1].map(|end| self.allocation.operands(step)[end].location);
        let pieces = ends.iter().find_map(|end| match end {
            Location::Reg(register) => Some(&target.registers[*register].pieces[..]),
            _ => None,
        });
        let mut next_offset = 0;
        pieces.unwrap_or_default().iter().enumerate().filter_map(move |(index, piece)| {
            let offset = next_offset;
            next_offset += piece.width;
            let [to, from] = ends.map(|end| match end {
                Location::Reg(id) => {
                    target.registers[id].pieces.get(index).map(|it| Storage::Cell(it.cell))
                }
                Location::Slot(byte) => {
                    Some(Storage::Slot(byte.saturating_add(u32::from(offset / 8))))
                }
                Location::Missing => None,
            });
            Some(([to?, from?], piece.width.min(rule.width.checked_sub(offset)?)))
        })
    }

    fn measure_slots(&mut self, step: StepId) {
        let (allocation, mut accesses) = (self.allocation, Vec::new());
        if let Some((_, op)) = allocation.form(self.function, step) {
            for (placed, spec) in allocation.operands(step).iter().zip(&op.operands) {
                if let Location::Slot(byte) = placed.location {
                    accesses.push((byte, spec.width));
                }
            }
        } else if let Action::Move(rule) = allocation.steps[step].action {
            for (ends, width) in self.split_move(step, &self.target.moves[rule]) {
                if let [Storage::Slot(byte), _] | [_, Storage::Slot(byte)] = ends {
                    accesses.push((byte, width));
                }
            }
        }
        for (byte, width) in accesses {
            let widest = self.slot_widths.entry(byte).or_default();
            *widest = width.max(*widest);
        }
    }

    fn transfer_step(&mut self, step: StepId, state: &mut State<Extension>) {
        match (self.allocation.steps[step].action, self.allocation.form(self.function, step)) {
            (_, Some((_, op))) => self.transfer_operation(step, op, state),
            (Action::Move(rule), _) => self.transfer_move(step, &self.target.moves[rule], state),
            _ => self.define_register(
                self.allocation.operands(step)[0].location,
                Extension::TOP,
                state,
            ),
        }
    }

    fn define_register(&self, location: Location, value: Extension, state: &mut State<Extension>) {
        if let Location::Reg(register) = location {
            let pieces = self.target.registers[register].pieces.iter();
            pieces
                .filter(|piece| piece.width >= self.min_width)
                .for_each(|piece| state.set(Storage::Cell(piece.cell), value));
        }
    }

    fn store_value(&self, byte: u32, width: u16, value: Extension, state: &mut State<Extension>) {
        let (old, mut new) = (state.get(Storage::Slot(byte)), value);
        if width < self.slot_widths[&byte] {
            new.lost = new.lost.min(width);
            new.stale = if old.supposed.min(old.stale) == NO_BIT { NO_BIT } else { width };
        }
        state.set(Storage::Slot(byte), new);
    }

    fn transfer_operation(&mut self, step: StepId, op: &Op, state: &mut State<Extension>) {
        let operands = self.allocation.operands(step);
        let mut result = Extension::TOP;
        if self.carrying_steps.binary_search(&step).is_ok() {
            result.supposed = op.operands[0].width;
            let position = if is_mask_extension(op) { Some(1) } else { op.operands[0].tied };
            if let Some(input) = position.map(|position| operands[usize::from(position)])
                && let Location::Reg(register) = input.location
                && !input.flags.undef
            {
                let input =
                    state.get(Storage::Cell(self.target.registers[register].pieces[0].cell));
                // `kmovd` reads 32 bits of a narrower mask, and a pass may delete one that undoes
                // a `COPY` from a general register.
                let creates_zeros = match is_mask_extension(op) {
                    true => input.lost < op.operands[0].width || input.supposed != NO_BIT,
                    false => input.lost != NO_BIT,
                };
                self.creating_steps.extend(creates_zeros.then_some(step));
            }
        }
        for (placed, spec) in operands.iter().zip(&op.operands).filter(|it| !it.1.role.is_def()) {
            if let Location::Slot(byte) = placed.location {
                self.reads_stale_zeros |= state.get(Storage::Slot(byte)).stale < spec.width;
            }
        }
        for piece in &op.clobbers {
            let cell = Storage::Cell(piece.cell);
            let lost = Extension { lost: piece.offset, ..Extension::TOP };
            state.set(
                cell,
                if piece.offset == 0 { Extension::TOP } else { state.get(cell).meet(lost) },
            );
        }
        for (placed, spec) in operands.iter().zip(&op.operands).filter(|it| it.1.role.is_def()) {
            match placed.location {
                Location::Slot(_) if spec.width < self.min_width => {}
                Location::Slot(byte) => self.store_value(byte, spec.width, Extension::TOP, state),
                Location::Reg(register)
                    if spec.rest == Rest::Keeps && !self.fills_cell(register) => {}
                location => self.define_register(location, result, state),
            }
        }
    }

    fn is_mask(&self, storage: Storage) -> bool {
        let Storage::Cell(cell) = storage else { return false };
        self.target.banks[usize::from(self.target.cells[cell].bank)] == "mask"
    }

    fn fills_cell(&self, register: RegId) -> bool {
        let piece = self.target.registers[register].pieces[0];
        piece.width == self.target.cells[piece.cell].width
    }

    fn transfer_move(&mut self, step: StepId, rule: &'a MoveRule, state: &mut State<Extension>) {
        let parts: Vec<_> = (self.split_move(step, rule))
            .map(|([to, from], width)| (to, from, width, state.get(from)))
            .collect();
        for &(to, from, width, input) in &parts {
            if let Storage::Slot(byte) = from {
                // A member of a tuple would get the upper bits of another value as its low bits.
                let is_shifted = parts.len() > 1 && width < self.slot_widths[&byte];
                self.reads_stale_zeros |=
                    input.stale < width || is_shifted && input.supposed != NO_BIT;
            }
            let mut value = input.truncate(width);
            let cell = match to {
                Storage::Cell(cell) => cell,
                Storage::Slot(_) if width < self.min_width && !self.is_mask(from) => continue,
                Storage::Slot(byte) => {
                    self.store_value(byte, width, value, state);
                    continue;
                }
            };
            let cell_width = self.target.cells[cell].width;
            match rule.rest {
                _ if width == cell_width => {}
                _ if width < self.min_width && rule.rest != Rest::Zeroes => continue,
                Rest::Keeps => value = value.meet(state.get(to)),
                Rest::Trashes if self.options.trashing_loses_zeros => {
                    value.lost = value.lost.min(width)
                }
                Rest::Zeroes if self.carrying_steps.binary_search(&step).is_ok() => {
                    value.supposed = value.supposed.min(width);
                    let is_executed =
                        || state.get(to).lost == NO_BIT && self.must_execute(cell, from);
                    if input.lost < cell_width && !(input.lost >= width && is_executed()) {
                        self.creating_steps.insert(step);
                        value.lost = value.lost.min(width);
                    }
                }
                Rest::Trashes | Rest::Zeroes => {}
            }
            state.set(to, value);
        }
    }

    /// Whether a `COPY` into an intact `cell` gives zeros, though a call has clobbered those above its
    /// input. The call clobbered `cell`, so no pass moves the def there from before the call. If an
    /// earlier `COPY` makes this one redundant, then that one has left the zeros.
    fn must_execute(&self, cell: CellId, from: Storage) -> bool {
        let halves_input = |clobbers: &&&[Piece]| {
            clobbers.iter().any(|piece| Storage::Cell(piece.cell) == from && piece.offset > 0)
        };
        let mut calls = self.partial_clobbers.iter().filter(halves_input).peekable();
        !self.options.widens_copies
            && calls.peek().is_some()
            && calls.all(|clobbers| clobbers.iter().any(|it| it.cell == cell && it.offset == 0))
    }
}
