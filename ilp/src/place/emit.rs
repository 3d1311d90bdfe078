//! Writes a solution of the placement model into the code.

use super::instruction::Kind;
use super::model::{Choices, Cycle, Gap, Model, Piece};
use super::program::Program;
use super::storage::Place;
use super::values::{Contents, Item, ValueId};
use super::window::Window;
use crate::problem::Term;
use crate::source::commuted;
use regcert_allocators::region::Code;
use regcert_spec::{Action, ListedStep};
use std::collections::BTreeMap;

/// The cycles of moves in a solution, each with the site and the number of its gap.
pub(super) type Cycles = Vec<((usize, usize), Cycle)>;

/// Gives `None`, with `code` partly changed, if the target lacks a move that the model counted on.
pub(super) fn write(
    code: &mut Code,
    program: &Program,
    window: &Window,
    model: &Model,
    solution: &[i64],
) -> Option<Cycles> {
    let mut cycles = Cycles::new();
    for (&index, pieces) in &model.pieces {
        let mut steps = Vec::new();
        for (number, piece) in pieces.iter().enumerate() {
            match piece {
                Piece::Instruction(item, _) if item.instruction.kind == Kind::Arrival => {}
                Piece::Instruction(item, choices) => {
                    steps.push(instruction(code, item, choices, solution)?)
                }
                Piece::Gap(gap) => {
                    let mut writer = Writer::new(model, gap, solution, &mut steps);
                    cycles
                        .extend(writer.write()?.into_iter().map(|cycle| ((index, number), cycle)));
                }
            }
        }
        let (site, range) = (&program.sites[index], &window.stretches[&index]);
        let unwritten = site.instructions.len() - code.steps(site.node).len();
        let old = range.start.saturating_sub(unwritten)..range.end.saturating_sub(unwritten);
        if code.steps(site.node)[old.clone()] != steps {
            code.steps_mut(site.node).splice(old, steps);
        }
    }
    let end = model.storage.slots().last().map_or(0, |slot| model.storage.bytes(slot).end);
    code.set_frame_size(end.max(code.frame_size()));
    Some(cycles)
}

fn instruction(
    code: &mut Code,
    item: &Item,
    choices: &Choices,
    solution: &[i64],
) -> Option<ListedStep> {
    let (old, mut step) = (item.instruction, item.instruction.step.clone());
    let Some(form) = choices.iter().find(|form| form.chosen.value(solution) > 0) else {
        return Some(step);
    };
    if let (true, Kind::Op { base, is_swapped }, Some((a, b))) =
        (form.is_exchanged, old.kind, old.op.commutes)
    {
        step.operands.swap(a.into(), b.into());
        step.action = match is_swapped {
            true => Action::Op(base),
            false => Action::Variant(code.add_variant(commuted(&old.op, base))),
        };
    }
    for operand in &form.operands {
        let choice = operand.options.iter().find(|it| it.term.value(solution) > 0)?;
        operand.positions.iter().for_each(|&at| step.operands[at].location = choice.location);
    }
    Some(step)
}

/// Writes the code of one gap.
struct Writer<'w> {
    model: &'w Model<'w>,
    gap: &'w Gap,
    solution: &'w [i64],
    steps: &'w mut Vec<ListedStep>,
    held: Contents,
    wanted: Contents,
}

impl<'w> Writer<'w> {
    fn new(
        model: &'w Model,
        gap: &'w Gap,
        solution: &'w [i64],
        steps: &'w mut Vec<ListedStep>,
    ) -> Self {
        let (held, wanted) = (gap.before.contents(solution), gap.after.contents(solution));
        Self { model, gap, solution, steps, held, wanted }
    }

    fn write(&mut self) -> Option<Vec<Cycle>> {
        let storage = &self.model.storage;
        for (slot, value) in self.unmet().into_iter().filter(|it| storage.is_slot(it.0)) {
            let from = self.holders(value).next()?;
            self.steps.push(storage.store(slot, from, self.width(value))?);
            self.held.insert(slot, value);
        }
        let cycles = self.shuffle()?;
        while let Some(&(cell, value)) = self.unmet().first() {
            let holder = self.holders(value).next();
            match holder {
                Some(from) => self.copy(cell, from)?,
                None => self.fetch(value)?,
            }
        }
        Some(cycles)
    }

    fn width(&self, value: ValueId) -> u32 {
        self.model.numbering.values[value].width
    }

    fn unmet(&self) -> Vec<(Place, ValueId)> {
        let unmet = self.wanted.iter().filter(|(place, value)| self.held.get(place) != Some(value));
        unmet.map(|(&place, &value)| (place, value)).collect()
    }

    fn holders(&self, value: ValueId) -> impl Iterator<Item = Place> {
        self.model.registers.iter().copied().filter(move |cell| self.held.get(cell) == Some(&value))
    }

    fn is_chosen(&self, terms: &BTreeMap<ValueId, Term>, value: ValueId) -> bool {
        terms.get(&value).is_some_and(|term| term.value(self.solution) > 0)
    }

    /// Whether `value` is wanted in a register, and must get there from another.
    fn is_carried(&self, value: ValueId) -> bool {
        self.model.registers.iter().any(|cell| self.wanted.get(cell) == Some(&value))
            && !self.is_chosen(&self.gap.reloads, value)
            && !self.is_chosen(&self.gap.recomputations, value)
    }

    fn may_overwrite(&self, cell: Place) -> bool {
        self.held
            .get(&cell)
            .is_none_or(|&value| !self.is_carried(value) || self.holders(value).count() > 1)
    }

    fn copy(&mut self, to: Place, from: Place) -> Option<()> {
        let value = self.held[&from];
        self.steps.push(self.model.storage.transfer(to, from, self.width(value))?);
        self.held.insert(to, value);
        Some(())
    }

    fn shuffle(&mut self) -> Option<Vec<Cycle>> {
        let mut cycles = Vec::new();
        loop {
            let mut pending = self.unmet();
            pending.retain(|&(_, value)| self.is_carried(value));
            let Some(&first) = pending.first() else { return Some(cycles) };
            let (cell, value) = match pending.iter().find(|it| self.may_overwrite(it.0)) {
                Some(&ready) => ready,
                None => {
                    let (cycle, at) = self.cycle(&pending, first.0)?;
                    let spares =
                        self.model.registers.iter().copied().filter(|&it| self.may_overwrite(it));
                    let is_filled = |cell: &Place| {
                        self.wanted.get(cell).is_some_and(|it| self.held.get(cell) == Some(it))
                    };
                    self.copy(
                        spares.min_by_key(|&it| (is_filled(&it), self.model.costs_a_save(it)))?,
                        at,
                    )?;
                    cycles.push(cycle);
                    (at, self.wanted[&at])
                }
            };
            let from = self.holders(value).next()?;
            self.copy(cell, from)?;
        }
    }

    /// The cycle that the move to `cell` waits for, and one of its registers.
    fn cycle(&self, pending: &[(Place, ValueId)], mut cell: Place) -> Option<(Cycle, Place)> {
        let mut path = Cycle::new();
        while path.iter().all(|&(_, from, _)| from != cell) {
            let value = self.held[&cell];
            let to = pending.iter().find(|it| it.1 == value)?.0;
            path.push((value, cell, to));
            cell = to;
        }
        Some((path.into_iter().skip_while(|&(_, from, _)| from != cell).collect(), cell))
    }

    /// Reloads or recomputes `value` into one of the registers that want it.
    fn fetch(&mut self, value: ValueId) -> Option<()> {
        let storage = &self.model.storage;
        let recipe = self.model.numbering.values[value].recipe;
        let recipe = recipe.filter(|_| self.is_chosen(&self.gap.recomputations, value));
        let step = |cell: Place| match recipe {
            Some((recipe, def)) => {
                let (spec, mut step) = (&recipe.op.operands[def], recipe.step.clone());
                step.operands[def].location =
                    storage.locate(cell, spec.constraint, spec.width, 1)?;
                Some(step)
            }
            None => {
                let slots = self
                    .held
                    .iter()
                    .filter(|(place, held)| storage.is_slot(**place) && **held == value);
                slots
                    .into_iter()
                    .find_map(|(&slot, _)| storage.transfer(cell, slot, self.width(value)))
            }
        };
        let mut cells = self.unmet().into_iter().filter(|it| it.1 == value);
        let (cell, step) = cells.find_map(|(cell, _)| Some((cell, step(cell)?)))?;
        self.steps.push(step);
        self.held.insert(cell, value);
        Some(())
    }
}
