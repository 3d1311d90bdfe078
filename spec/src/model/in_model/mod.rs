//! Rules M3 to M6: follows each value back from its uses, through the allocation, to its origin.

mod demand;
mod instruction;

use super::{Origin, Treatment, ValueId, Values};
use crate::{
    Action, Allocation, BlockId, CellKind, EdgeId, Function, InstId, Location, OpKind, Span,
    StepId, Target,
};
use demand::{Demand, Place};
use std::collections::BTreeSet;

/// Why the lower bound says nothing about an allocation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("in block `{block}`, {cause}")]
pub struct Outside {
    /// The name of the source block.
    pub block: String,
    /// What the allocation does there.
    pub cause: &'static str,
}

type Traced<T = ()> = Result<T, &'static str>;

const LOST: &str = "a value is read from a place that was filled as another value (rule M3)";

/// Whether a correct allocation is one of those that lower bounds range over.
pub fn in_model(
    target: &Target,
    function: &Function,
    allocation: &Allocation,
) -> Result<(), Outside> {
    Values::new(target, function).admit(target, function, allocation)
}

impl Values {
    /// [`in_model`], for the function that these are the values of.
    pub fn admit(
        &self,
        target: &Target,
        function: &Function,
        allocation: &Allocation,
    ) -> Result<(), Outside> {
        let mut ranks = vec![0; function.blocks.len()];
        self.order.iter().enumerate().for_each(|(rank, block)| ranks[block.index()] = rank);
        let mut tracer = Tracer {
            target,
            function,
            allocation,
            values: self,
            on_entry: vec![Vec::new(); function.blocks.len()],
            demands: Vec::new(),
            unpassed: Span::default(),
        };
        let mut pending: BTreeSet<_> = (0..self.order.len()).collect();
        while let Some(block) = pending.pop_last().map(|rank| self.order[rank]) {
            tracer
                .block(block)
                .map_err(|cause| Outside { block: function.block_name(block), cause })?;
            if tracer.on_entry[block.index()] != tracer.demands {
                tracer.on_entry[block.index()] = std::mem::take(&mut tracer.demands);
                pending.extend(
                    self.predecessors[block.index()].iter().map(|(from, _)| ranks[from.index()]),
                );
            }
        }
        Ok(())
    }
}

struct Tracer<'a> {
    target: &'a Target,
    function: &'a Function,
    allocation: &'a Allocation,
    values: &'a Values,
    /// By block.
    on_entry: Vec<Vec<Demand>>,
    /// What must be where, at the step that the walk has come back to.
    demands: Vec<Demand>,
    /// The source instructions of the block that the walk has not come back to yet.
    unpassed: Span,
}

impl Tracer<'_> {
    fn block(&mut self, block: BlockId) -> Traced {
        let mut on_exit = Vec::new();
        for edge in self.function.edge_ids(block) {
            self.edge(block, edge)?;
            on_exit.append(&mut self.demands);
        }
        self.demands = on_exit;
        self.tidy();
        self.unpassed = self.function.blocks[block].insts;
        self.allocation.step_ids(block).rev().try_for_each(|step| self.step(step))?;
        self.pass_down_to(self.unpassed.start)?;
        self.demands.extend_from_slice(&self.on_entry[block.index()]);
        self.tidy();
        self.entry(block)
    }

    fn tidy(&mut self) {
        self.demands.iter_mut().for_each(|demand| demand.is_new = false);
        self.demands.sort_unstable();
        self.demands.dedup();
    }

    fn entry(&self, block: BlockId) -> Traced {
        self.check_cells()?;
        let mut slots = Vec::new();
        for demand in &self.demands {
            let origin = &self.values.values[demand.value].origin;
            let is_there = block != BlockId(0)
                || demand.cell().is_some_and(|cell| *origin == Origin::Entry(cell));
            if !is_there || self.values.live_in[block.index()].binary_search(&demand.value).is_err()
            {
                return Err("a value is kept where the source has none (rule M3)");
            }
            slots.extend(demand.slot().map(|slot| (slot, demand.value)));
        }
        slots.sort_unstable();
        slots.dedup();
        if slots.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return Err("two values share a slot (rule M4)");
        }
        let is_joined_here = |value: &ValueId| matches!(self.values.values[*value].origin, Origin::Join(at, _) if at == block);
        let mut joined: Vec<_> =
            slots.into_iter().map(|(_, value)| value).filter(is_joined_here).collect();
        joined.sort_unstable();
        match joined.windows(2).any(|pair| pair[0] == pair[1]) {
            true => Err("a join arrives in two slots (rule M4)"),
            false => Ok(()),
        }
    }

    fn edge(&mut self, from: BlockId, edge: EdgeId) -> Traced {
        let (function, values) = (self.function, self.values);
        self.demands.clone_from(&self.on_entry[function.edges[edge].to.index()]);
        self.demands.retain_mut(|demand| {
            demand.value = values.before_edge(function, edge, demand.value);
            demand.value != ValueId::UNDEFINED
        });
        self.unpassed = Span::default();
        if let Some(block) = self.allocation.edge_block(function, from, edge) {
            self.allocation.step_ids(block).rev().try_for_each(|step| self.step(step))?;
        }
        let Some(effect) = &function.edges[edge].effect else { return Ok(()) };
        self.check_cells()?;
        for &register in &effect.defs {
            let cell = self.target.registers[register].pieces[0].cell;
            let is_met = |demand: &Demand| {
                demand.cell() == Some(cell)
                    && values.values[demand.value].origin == Origin::Edge(edge, register)
            };
            self.demands.retain(|demand| !is_met(demand));
        }
        effect.defs.iter().try_for_each(|&register| {
            self.clobber(&self.target.registers[register].pieces, true)
        })?;
        self.clobber(&effect.clobbers, false)
    }

    fn step(&mut self, step: StepId) -> Traced {
        match (self.allocation.steps[step].action, self.allocation.form(self.function, step)) {
            (Action::Move(rule), _) => self.follow_move(step, self.target.moves[rule].width),
            (_, Some((_, op))) if op.kind.is_effect() => {
                let mut insts = self.unpassed.range().rev().map(InstId::new);
                let inst =
                    insts.find(|&inst| self.function.op(inst).kind.is_effect()).ok_or(LOST)?;
                self.pass_down_to(inst.0 + 1)?;
                self.point(step, inst)
            }
            (_, Some(_)) => self.pure(step),
            (_, None) => Ok(()),
        }
    }

    /// The instruction that makes `value`, if it is in this gap and not yet passed.
    fn pending_def(&self, value: ValueId) -> Option<InstId> {
        let Origin::Result(inst) = self.values.values[value].origin else { return None };
        let is_floating = |inst: u32| !self.function.op(InstId(inst)).kind.is_effect();
        (self.unpassed.range().contains(&inst.index())
            && (inst.0..self.unpassed.end).all(is_floating))
        .then_some(inst)
    }

    fn is_transfer(&self, inst: &InstId) -> bool {
        self.values.treatments[inst.index()] == Treatment::Transfer
    }

    /// Goes back past the source instructions from `end` on, for which the allocation has no step.
    fn pass_down_to(&mut self, end: u32) -> Traced {
        for inst in (end..self.unpassed.end).rev().map(InstId) {
            let values = self.values;
            let is_result =
                |demand: &Demand| values.values[demand.value].origin == Origin::Result(inst);
            match values.treatments[inst.index()] {
                Treatment::Transfer
                    if values.accesses(inst)[0].merged != ValueId::UNDEFINED
                        && self.demands.iter().any(is_result) =>
                {
                    return Err("a copy into part of a value is no move to a register (rule M4)");
                }
                Treatment::Transfer => {
                    if self.demands.iter().any(|demand| {
                        is_result(demand) && demand.slot().is_some() && !demand.is_new
                    }) {
                        return Err(
                            "a copy between banks or from an untracked place shares its slot (rule M4)",
                        );
                    }
                    self.demands
                        .retain_mut(|demand| !is_result(demand) || demand.transfer(values, inst));
                }
                Treatment::Pure if self.demands.iter().any(is_result) => {
                    return Err(
                        "a pure instruction runs ahead of its place in the source (rule M5)",
                    );
                }
                Treatment::Pure => self.check_cells()?,
                _ => {}
            }
        }
        self.unpassed.end = end.min(self.unpassed.end);
        Ok(())
    }

    fn follow_move(&mut self, step: StepId, width: u16) -> Traced {
        let [to, from] = [0, 1].map(|position| self.allocation.operands(step)[position].location);
        let (target, values) = (self.target, self.values);
        let is_foreign = |place: Place, value: ValueId| {
            let bank = values.values[value].bank;
            place.cell.is_some_and(|cell| !values.pools.contains(target, bank, cell))
        };
        let source_of =
            |demand: &Demand| Place::of(target, from, demand.place.within(target, to, width)?);
        // A move from outside a value's pool, or one too narrow for the whole of a merged value, is
        // the source's own copy.
        let copy_of = |tracer: &Self, demand: &Demand| {
            let inst = tracer.pending_def(demand.value).filter(|inst| tracer.is_transfer(inst))?;
            let merges = values.accesses(inst)[0].merged != ValueId::UNDEFINED
                && matches!(to, Location::Reg(_))
                && width <= tracer.function.op(inst).operands[0].width;
            (is_foreign(source_of(demand)?, demand.value) || merges).then_some(inst)
        };
        let copy = self.demands.iter().filter_map(|demand| copy_of(self, demand)).max();
        if let Some(inst) = copy {
            self.pass_down_to(inst.0 + 1)?;
        }
        let mut demands = std::mem::take(&mut self.demands);
        demands.retain_mut(|demand| {
            let (Some(source), copy) = (source_of(demand), copy_of(self, demand)) else {
                return true;
            };
            (demand.place, demand.is_new) = (source, true);
            let is_copied = |recipe: InstId| self.function.op(recipe).kind == OpKind::Copy;
            let is_constant =
                source.cell.is_some_and(|cell| target.cells[cell].kind != CellKind::General)
                    && values.values[demand.value].recipe.is_some_and(is_copied);
            copy.map_or(!is_constant, |inst| demand.transfer(values, inst))
        });
        self.demands = demands;
        copy.into_iter().for_each(|inst| self.demand(to, values.accesses(inst)[0].merged, 0));
        Ok(())
    }

    fn pure(&mut self, step: StepId) -> Traced {
        let Some(value) =
            self.demands.iter().find(|demand| self.writes(step, demand)).map(|demand| demand.value)
        else {
            return Ok(());
        };
        let (function, values) = (self.function, self.values);
        let base = self.allocation.form(function, step).map(|(base, _)| base);
        let runs = |inst: InstId| Some(function.insts[inst].op) == base;
        let next = InstId(self.unpassed.end);
        match (self.pending_def(value), &values.values[value]) {
            (Some(inst), _) if self.is_transfer(&inst) => {
                self.pass_down_to(inst.0)?;
                self.pure(step)
            }
            (Some(inst), _) if runs(inst) => {
                self.pass_down_to(inst.0 + 1)?;
                self.point(step, inst)
            }
            (_, super::Value { recipe: Some(recipe), .. }) if runs(*recipe) => {
                self.produce(step, |made| values.values[made].recipe.is_some_and(runs))
            }
            (_, super::Value { origin: Origin::Result(def), .. }) if runs(*def) => {
                if self.unpassed.end == 0 || !values.notes(next).recomputable.contains(&value) {
                    return Err(
                        "a value is recomputed away from a use, or from inputs that are dead there (rule M5)",
                    );
                }
                self.recompute(step, *def, value)
            }
            _ => Err(LOST),
        }
    }
}
