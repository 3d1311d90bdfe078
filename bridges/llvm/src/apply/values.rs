//! Finds where an allocation keeps each variable, by numbering the values on both sides.
//!
//! An allocation says nothing about that, and a debugger needs to know. Where this analysis cannot
//! tell, as for tuples and recomputed values, the variable is shown as optimised out.

use super::frame;
use regcert_spec::{
    Action, Allocation, BlockId, CellId, Function, InstId, Location, OpKind, Operand, OperandSpec,
    Piece, RegId, Rest, StepId, Target, VarId,
};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// Storage of the source function or of the allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Var(VarId),
    SourceCell(CellId),
    Slot(u32),
    Cell(CellId),
}

/// The low `bits` of a place equal those of every other place with the same `value`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Contents {
    value: u32,
    bits: u16,
}

/// What is known at one point.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct State(BTreeMap<Place, Contents>);

impl State {
    /// The value in the low `bits` of `var`.
    pub fn value_of(&self, var: VarId, bits: u16) -> Option<u32> {
        self.0.get(&Place::Var(var)).filter(|it| it.bits >= bits).map(|it| it.value)
    }

    /// A location with the low `bits` of `value`. A slot is preferred, since it lasts longer.
    pub fn find(&self, target: &Target, value: u32, bits: u16) -> Option<Location> {
        let mut places = self.0.range(Place::Slot(0)..);
        match *places.find(|(_, it)| it.value == value && it.bits >= bits)?.0 {
            Place::Slot(offset) => Some(Location::Slot(offset)),
            Place::Cell(cell) => {
                let fits = |(index, register): (usize, &regcert_spec::Register)| match register
                    .pieces[..]
                {
                    [Piece { cell: its, offset: 0, width }] if its == cell && width >= bits => {
                        Some((width, RegId::new(index)))
                    }
                    _ => None,
                };
                Some(Location::Reg(target.registers.iter().enumerate().filter_map(fits).min()?.1))
            }
            Place::Var(_) | Place::SourceCell(_) => None,
        }
    }

    /// What holds in both states. Values are renumbered, so that equal states compare equal, and
    /// those that only one program has are left out.
    fn meet(&self, other: &Self) -> Self {
        let both = || {
            self.0.iter().filter_map(|(place, mine)| Some((*place, *mine, *other.0.get(place)?)))
        };
        let mut sides = FxHashMap::<_, u8>::default();
        for (place, mine, theirs) in both() {
            *sides.entry((mine.value, theirs.value)).or_default() |=
                1 << u8::from(place < Place::Slot(0));
        }
        let mut numbers = FxHashMap::default();
        let shared = both().filter(|(_, mine, theirs)| sides[&(mine.value, theirs.value)] == 3);
        let renumbered = shared.map(|(place, mine, theirs)| {
            let next = numbers.len() as u32;
            let value = *numbers.entry((mine.value, theirs.value)).or_insert(next);
            (place, Contents { value, bits: mine.bits.min(theirs.bits) })
        });
        Self(renumbered.collect())
    }

    fn set(&mut self, place: Place, contents: Option<Contents>) {
        match contents {
            Some(contents) if contents.bits > 0 => self.0.insert(place, contents),
            _ => self.0.remove(&place),
        };
    }

    /// Forgets all but the low `bits` of `place`.
    fn shorten(&mut self, place: Place, bits: u16) {
        self.set(place, self.read(place, bits));
    }

    fn read(&self, place: Place, bits: u16) -> Option<Contents> {
        self.0.get(&place).map(|it| Contents { value: it.value, bits: it.bits.min(bits) })
    }
}

/// A point in a block, as [`Values::walk`] reports it.
#[derive(Clone, Copy)]
pub(super) enum Point {
    /// Just before an instruction of the source.
    Inst(InstId),
    /// Just before a step that is a source instruction in place, with the source just before that.
    Step(StepId),
}

pub(super) struct Values<'a> {
    pub target: &'a Target,
    pub function: &'a Function,
    pub allocation: &'a Allocation,
    pub counterparts: &'a [Option<InstId>],
    /// By variable: whether to follow it.
    pub followed: Vec<bool>,
}

impl Values<'_> {
    /// What is known on entry to each block that can be reached.
    pub fn solve(&self) -> Vec<Option<State>> {
        let mut entries = vec![None; self.allocation.blocks.len()];
        let same_cells = self.target.cells.iter().enumerate().flat_map(|(index, cell)| {
            let contents = Contents { value: index as u32, bits: cell.width };
            [Place::SourceCell, Place::Cell].map(|place| (place(CellId::new(index)), contents))
        });
        entries[0] = Some(State(same_cells.collect()));
        let mut pending = BTreeSet::from([BlockId(0)]);
        while let Some(block) = pending.pop_first() {
            let mut exit = entries[block.index()].clone().unwrap_or_default();
            self.walk(block, &mut exit, |_, _| {});
            for edge in self.function.edge_ids(block) {
                let mut state = exit.clone();
                if let Some(effect) = &self.function.edges[edge].effect {
                    let defs =
                        effect.defs.iter().flat_map(|def| &self.target.registers[*def].pieces);
                    for piece in effect.clobbers.iter().chain(defs) {
                        state.shorten(Place::SourceCell(piece.cell), piece.offset);
                        state.shorten(Place::Cell(piece.cell), piece.offset);
                    }
                }
                if let Some(on) = self.allocation.edge_block(self.function, block, edge) {
                    self.walk(on, &mut state, |_, _| {});
                }
                let to = self.function.edges[edge].to;
                let met = Some(entries[to.index()].as_ref().unwrap_or(&state).meet(&state));
                if met != entries[to.index()] {
                    entries[to.index()] = met;
                    pending.insert(to);
                }
            }
        }
        entries
    }

    /// Takes `state` through `block`, in both programs.
    pub fn walk(&self, block: BlockId, state: &mut State, mut visit: impl FnMut(Point, &State)) {
        let mut next = self.function.blocks.get(block.index()).map_or(0, |it| it.insts.start);
        // Numbers from here on are new: each def takes that of its place among the source's operands.
        let first_new = state.0.values().map(|it| it.value + 1).max().unwrap_or(0);
        let base = self.function.insts.get(next as usize).map_or(0, |inst| inst.operands.start);
        let new_values = |inst: InstId| {
            first_new.wrapping_add(self.function.insts[inst].operands.start.wrapping_sub(base))
        };
        for step in self.allocation.step_ids(block) {
            let counterpart = self.counterparts[step.index()];
            while let Some(inst) = counterpart.filter(|inst| inst.0 >= next) {
                visit(Point::Inst(InstId(next)), state);
                if inst.0 == next {
                    visit(Point::Step(step), state);
                }
                self.run_inst(InstId(next), new_values(InstId(next)), state);
                next += 1;
            }
            self.run_step(step, counterpart.map(new_values), state);
        }
    }

    fn run_inst(&self, inst: InstId, new_values: u32, state: &mut State) {
        let (op, operands) = (self.function.op(inst), self.function.operands(inst));
        let copied = match (op.kind, operands) {
            (OpKind::Copy, [_, Operand::Var { var, offset: 0, .. }]) => {
                state.read(Place::Var(*var), op.operands[1].width)
            }
            (OpKind::Copy, [_, Operand::Reg(register)]) => self
                .low_cell(*register)
                .and_then(|cell| state.read(Place::SourceCell(cell), op.operands[1].width)),
            _ => None,
        };
        op.clobbers.iter().for_each(|it| state.shorten(Place::SourceCell(it.cell), it.offset));
        for (position, spec) in op.operands.iter().enumerate().filter(|it| it.1.role.is_def()) {
            let contents = match op.kind {
                OpKind::Copy | OpKind::Undefine => copied,
                _ => Some(result(new_values, position, spec)),
            };
            match operands[position] {
                Operand::Var { var, offset: 0, .. } if self.followed[var.index()] => {
                    state.set(Place::Var(var), contents);
                }
                Operand::Var { var, offset, fresh } => {
                    state.shorten(Place::Var(var), if fresh { 0 } else { offset });
                }
                Operand::Reg(register) => self.write(register, Place::SourceCell, contents, state),
                Operand::Undefined => {}
            }
        }
    }

    fn run_step(&self, step: StepId, new_values: Option<u32>, state: &mut State) {
        let operands = self.allocation.operands(step);
        let write = |position: usize, contents: Option<Contents>, state: &mut State| {
            match operands[position].location {
                Location::Reg(register) => self.write(register, Place::Cell, contents, state),
                Location::Slot(offset) => {
                    // Each offset is a stack object of its own.
                    let size =
                        frame::access(self.target, self.function, self.allocation, step, position);
                    state.set(Place::Slot(offset), contents);
                    state.shorten(Place::Slot(offset), size.bytes * 8);
                }
                Location::Missing => {}
            }
        };
        let clobber = |pieces: &[Piece], state: &mut State| {
            pieces.iter().for_each(|it| state.shorten(Place::Cell(it.cell), it.offset));
        };
        if let Some((_, op)) = self.allocation.form(self.function, step) {
            clobber(&op.clobbers, state);
            for (position, spec) in op.operands.iter().enumerate().filter(|it| it.1.role.is_def()) {
                write(position, new_values.map(|first| result(first, position, spec)), state);
            }
        } else if let Action::Move(rule) = self.allocation.steps[step].action {
            let from = match operands[1].location {
                Location::Reg(register) => self.low_cell(register).map(Place::Cell),
                Location::Slot(offset) => Some(Place::Slot(offset)),
                Location::Missing => None,
            };
            let moved = from.and_then(|from| state.read(from, self.target.moves[rule].width));
            clobber(&self.target.moves[rule].clobbers, state);
            write(0, moved, state);
        } else {
            write(0, None, state);
        }
    }

    fn write(
        &self,
        register: RegId,
        place: fn(CellId) -> Place,
        contents: Option<Contents>,
        state: &mut State,
    ) {
        match self.low_cell(register) {
            Some(cell) => state.set(place(cell), contents),
            None => {
                let pieces = &self.target.registers[register].pieces;
                pieces.iter().for_each(|piece| state.set(place(piece.cell), None));
            }
        }
    }

    /// The cell whose low bits are all of `register`.
    fn low_cell(&self, register: RegId) -> Option<CellId> {
        match self.target.registers[register].pieces[..] {
            [Piece { cell, offset: 0, .. }] => Some(cell),
            _ => None,
        }
    }
}

/// What the def at `position` writes. A def that zeroes decides its whole cell.
fn result(new_values: u32, position: usize, spec: &OperandSpec) -> Contents {
    let bits = if spec.rest == Rest::Zeroes { u16::MAX } else { spec.width };
    Contents { value: new_values + position as u32, bits }
}
