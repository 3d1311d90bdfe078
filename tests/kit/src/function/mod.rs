//! Generated functions: a graph, then the statements and the terminator of each block.

mod draft;
mod graph;
mod operands;
mod statements;
mod terminators;

use crate::Feature;
use crate::case::Recipe;
use crate::dice::Dice;
use crate::machine::{GPR, Machine};
use draft::Draft;
use graph::Graph;
use regcert_spec::{
    BlockId, ClassId, EdgeEffect, FrequencySource, Function, Op, OpId, OpKind, Operand, RegId,
    VarId,
};
use rustc_hash::FxHashMap;

/// A physical register that holds a value, and the class of that value. The flags have none.
type Held = (RegId, Option<ClassId>);

struct PlannedEdge {
    to: usize,
    args: Vec<VarId>,
    splittable: bool,
}

#[derive(Default)]
struct PlannedBlock {
    params: Vec<VarId>,
    frequency: f64,
    /// What every edge into the block does.
    landing: Option<EdgeEffect>,
    /// Physical registers that the block reads first.
    arrivals: Vec<Held>,
    /// Results of its one predecessor's terminator that it sees, though not all successors do.
    inherited: Vec<VarId>,
    /// What the blocks that it dominates may read.
    scope: Vec<VarId>,
    insts: Vec<(OpId, Vec<Operand>)>,
    edges: Vec<PlannedEdge>,
}

struct Builder<'a> {
    machine: &'a Machine,
    recipe: &'a Recipe,
    graph: Graph,
    dice: Dice,
    function: Function,
    ops: FxHashMap<Op, OpId>,
    /// By variable: a key that stays the same when other statements are removed.
    keys: Vec<u64>,
    blocks: Vec<PlannedBlock>,
    current: usize,
    /// Variables that may be read here.
    scope: Vec<VarId>,
    /// Physical registers that are live here.
    held: Vec<RegId>,
}

pub(crate) fn generate(machine: &Machine, recipe: &Recipe) -> Function {
    let mut builder = Builder {
        machine,
        recipe,
        graph: Graph::generate(recipe),
        dice: Dice::new(recipe.seed, recipe.features),
        function: Function::default(),
        ops: FxHashMap::default(),
        keys: Vec::new(),
        blocks: Vec::new(),
        current: 0,
        scope: Vec::new(),
        held: Vec::new(),
    };
    (0..recipe.blocks.len()).for_each(|block| builder.plan_entry(block));
    (0..recipe.blocks.len()).for_each(|block| builder.fill(block));
    builder.finish()
}

impl<'a> Builder<'a> {
    fn reseed(&mut self, seed: u64) {
        self.dice = Dice::new(seed, self.recipe.features);
    }

    /// Decides what predecessors must know of `block`.
    fn plan_entry(&mut self, block: usize) {
        self.reseed(self.recipe.blocks[block].seed);
        let mut planned = PlannedBlock { frequency: 1.0, ..PlannedBlock::default() };
        if block == 0 {
            planned.arrivals = self.some_registers(3);
        } else {
            planned.frequency = self.dice.pick(&[0.125, 0.5, 1.0, 8.0, 64.0]).unwrap_or(1.0);
            if self.dice.maybe(Feature::EdgeEffects, 15) && self.graph.entries[block] > 0 {
                planned.arrivals = self.some_registers(2);
                let defs = planned.arrivals.iter().map(|held| held.0).collect();
                let clobbers = self.machine.call_clobbers.clone();
                planned.landing = Some(EdgeEffect { clobbers, defs });
            }
            if self.dice.maybe(Feature::BlockParams, 60) {
                for _ in 0..self.dice.between(1..=4) {
                    let class = self.some_class();
                    planned.params.push(self.new_var(class));
                }
            }
        }
        self.blocks.push(planned);
    }

    fn fill(&mut self, block: usize) {
        let recipe = &self.recipe.blocks[block];
        self.current = block;
        self.reseed(recipe.seed.rotate_left(1));
        let above = self.graph.dominator[block].map(|above| self.blocks[above].scope.clone());
        self.scope = above.unwrap_or_default();
        self.scope.extend(self.blocks[block].params.iter().chain(&self.blocks[block].inherited));
        self.receive(self.blocks[block].arrivals.clone());
        for &seed in &recipe.statements {
            self.reseed(seed);
            self.statement();
        }
        self.reseed(recipe.seed.rotate_left(2));
        self.terminate();
        self.blocks[block].scope = std::mem::take(&mut self.scope);
    }

    fn some_class(&mut self) -> ClassId {
        let classes: Vec<ClassId> = self.machine.classes().collect();
        let any = self.dice.pick(&classes);
        any.filter(|_| self.dice.chance(55)).unwrap_or(GPR)
    }

    fn new_var(&mut self, class: ClassId) -> VarId {
        self.keys.push(self.dice.seed());
        self.function.add_var(class)
    }

    fn class_of(&self, var: VarId) -> ClassId {
        self.function.vars[var].class
    }

    /// A variable in scope whose class is `wanted`.
    fn some_var(&mut self, wanted: impl Fn(ClassId) -> bool) -> Option<VarId> {
        let matching = self.scope.iter().filter(|&&var| wanted(self.function.vars[var].class));
        self.dice.pick_stable(matching.map(|&var| (self.keys[var.index()], var)))
    }

    fn draft(&self, opcode: &str, kind: OpKind) -> Draft<'a> {
        Draft::new(self.machine, opcode, kind, &self.held)
    }

    /// Appends the instruction, and brings what it defines into scope.
    fn emit(&mut self, draft: Draft) {
        for (spec, operand) in draft.op.operands.iter().zip(&draft.operands) {
            if let Operand::Var { var, .. } = *operand
                && spec.role.is_def()
                && self.function.vars[var].spillable
                && !self.scope.contains(&var)
            {
                self.scope.push(var);
            }
        }
        let op =
            *self.ops.entry(draft.op).or_insert_with_key(|op| self.function.add_op(op.clone()));
        self.blocks[self.current].insts.push((op, draft.operands));
    }

    fn finish(mut self) -> Function {
        self.reseed(self.recipe.seed);
        let mut layout: Vec<usize> = (0..self.blocks.len()).collect();
        if self.dice.maybe(Feature::ShuffledBlocks, 50) {
            layout[1..].sort_by_key(|&block| self.recipe.blocks[block].seed);
        }
        let mut position = vec![BlockId(0); layout.len()];
        layout.iter().enumerate().for_each(|(at, &block)| position[block] = BlockId::new(at));
        let mut function = self.function;
        function.name = "generated".into();
        function.frequency_source = FrequencySource::Compiler;
        for block in layout.iter().map(|&block| &self.blocks[block]) {
            function.add_block(block.params.iter().copied(), block.frequency);
            for (op, operands) in &block.insts {
                function.add_inst(*op, operands.iter().copied());
            }
            for edge in &block.edges {
                let to = &self.blocks[edge.to];
                let frequency = block.frequency.min(to.frequency);
                let id = function.add_edge(position[edge.to], edge.args.iter().copied(), frequency);
                function.edges[id].splittable = edge.splittable;
                function.edges[id].effect = to.landing.clone().map(Box::new);
            }
        }
        function
    }
}
