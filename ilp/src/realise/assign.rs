//! Assigns registers to a function that fits in them, and tries again where that costs spill code.

use super::program::Program;
use crate::source::Source;
use regcert_allocators::flow::{Assigner, Residency};
use regcert_allocators::{
    AllocError, Allocator, Context, Options, Pipeline, Plan, Planner, Statistics,
};
use regcert_spec::{Allocation, BlockId, Constraint, Function, InstId, Location, Operand, Role};
use rustc_hash::FxHashSet;

/// Keeps every value in a register for life.
#[derive(Default)]
struct Resident {
    residency: Residency,
    assigner: Assigner,
}

impl Planner for Resident {
    fn plan(
        &mut self,
        cx: &Context,
        plan: &mut Plan,
        statistics: &mut Statistics,
    ) -> Result<(), AllocError> {
        self.residency.reset(cx);
        self.assigner.assign(cx, &self.residency, plan, statistics);
        Ok(())
    }
}

pub(crate) fn assigner(options: Options) -> Box<dyn Allocator> {
    Box::new(Pipeline::new(Resident::default(), options))
}

/// Makes the places where `assigned` had to spill seem hotter, so that the next attempt spares them
/// the moves that needed a free register. `round` also shakes all the other frequencies.
pub(super) fn stress(function: &mut Function, assigned: &Allocation, round: u64) {
    const STRESS: f64 = 16.0;
    let mut dice = fastrand::Rng::with_seed(round);
    let hottest = function.blocks.iter().map(|block| block.frequency).fold(1.0, f64::max);
    let spills = |block: BlockId| has_spill_code(assigned, block);
    let mut adjust = |frequency: &mut f64, is_stressed: bool| {
        *frequency = if is_stressed {
            (*frequency * STRESS).max(hottest)
        } else {
            *frequency * (0.5 + dice.f64())
        }
        .min(1e12);
    };
    for block in function.block_ids() {
        adjust(&mut function.blocks[block].frequency, spills(block));
        for edge in function.edge_ids(block) {
            let is_stressed =
                spills(block) || assigned.edge_block(function, block, edge).is_some_and(spills);
            adjust(&mut function.edges[edge].frequency, is_stressed);
        }
    }
}

fn has_spill_code(assigned: &Allocation, block: BlockId) -> bool {
    let mut operands = assigned.step_ids(block).flat_map(|step| assigned.operands(step));
    operands.any(|placed| matches!(placed.location, Location::Slot(_)))
}

/// Fixes a few results to registers chosen at random, among the variables of a block in or after
/// which `assigned` had to spill. That makes the assigner try what its own preferences never would.
pub(super) fn pin(source: &Source, program: &mut Program, assigned: &Allocation, round: u64) {
    let (mut dice, function) = (fastrand::Rng::with_seed(round), &mut program.function);
    let spills = |&block: &BlockId| {
        let edges =
            function.edge_ids(block).filter_map(|edge| assigned.edge_block(function, block, edge));
        edges.chain([block]).any(|block| has_spill_code(assigned, block))
    };
    let Some(block) = dice.choice(function.block_ids().filter(spills).collect::<Vec<_>>()) else {
        return;
    };
    let args = function.edge_ids(block).flat_map(|edge| function.args(edge)).copied();
    let variable =
        |operand: &Operand| if let Operand::Var { var, .. } = *operand { Some(var) } else { None };
    let near: FxHashSet<_> = function
        .inst_ids(block)
        .flat_map(|inst| function.operands(inst))
        .filter_map(variable)
        .chain(args)
        .collect();
    let result = |inst: InstId| {
        let written = function.insts[inst].op.index().checked_sub(source.function.ops.len())?;
        let spec = function.op(inst).operands.first()?;
        let is_near = variable(&function.operands(inst)[0]).is_some_and(|var| near.contains(&var));
        let Constraint::Class(class) = spec.constraint else { return None };
        (is_near && spec.role == Role::Def && spec.tied.is_none()).then_some((inst, written, class))
    };
    let results: Vec<_> = (0..function.insts.len()).map(InstId::new).filter_map(result).collect();
    for _ in 0..dice.usize(1..=3) {
        let Some(&(inst, written, class)) = dice.choice(&results) else { return };
        let Some(&register) = dice.choice(&source.target.classes[class].order) else { return };
        let mut op = function.op(inst).clone();
        op.operands[0].constraint = Constraint::Fixed(register);
        // The ops that other attempts added were dropped with their functions.
        program.meanings.truncate(function.ops.len() - source.function.ops.len());
        program.meanings.push(program.meanings[written].clone());
        function.insts[inst].op = function.add_op(op);
    }
}
