//! Source functions: variables, blocks, edges and frequencies.

use super::Names;
use super::ops::OpTable;
use super::target::{Scope, Sets};
use crate::text::error::{Fault, Result};
use crate::text::name::{Name, label};
use crate::text::tree;
use crate::{
    BlockId, ClassId, EdgeEffect, FrequencySource, Function, Malformed, Piece, Role, VarId,
    Variable, frequency, limits,
};

/// A source function and its names, to which its allocations refer.
pub(super) struct Source<'a> {
    pub scope: &'a Scope,
    pub function: Function,
    pub blocks: Names<&'a str, BlockId>,
    pub vars: Names<&'a str, VarId>,
    pub ops: OpTable<'a>,
    sets: Sets,
    /// Clobbered pieces stored so far. A set is short to name, so a short file could fill memory.
    stored_pieces: usize,
}

impl<'a> Source<'a> {
    pub fn new(scope: &'a Scope, tree: &'a tree::Function) -> Result<Self> {
        let count: usize = tree.blocks.iter().map(|block| block.insts.len()).sum();
        if count > limits::INSTRUCTIONS {
            let limit = limits::INSTRUCTIONS;
            let message = format!("{count} instructions are more than the limit of {limit}");
            return Err(Fault::on(&tree.name, message));
        }
        let mut source = Self {
            scope,
            function: Function { name: String::from(&*tree.name), ..Function::default() },
            blocks: Names::new("block"),
            vars: Names::new("variable"),
            ops: OpTable::default(),
            sets: scope.names.sets(&tree.sets, &scope.target)?,
            stored_pieces: 0,
        };
        source.declare_vars(tree)?;
        for (index, block) in tree.blocks.iter().enumerate() {
            source.blocks.define(&block.name, BlockId::new(index))?;
            source.function.labels.blocks.push(label(&block.name).to_owned());
        }
        tree.ops.iter().try_for_each(|op| source.declare_op(op))?;
        tree.blocks.iter().try_for_each(|block| source.add_block(block))?;
        tree.extra_ops.iter().try_for_each(|op| source.declare_op(op))?;
        set_frequencies(&mut source.function, tree);
        finish_labels(&mut source.function, tree);
        source.function.check(&scope.target).map_err(|error| place(error, tree))?;
        Ok(source)
    }

    /// A variable that is written but not declared has the target's first class. One that is only
    /// read must be declared: a misspelt name would read undefined bits, which anything matches.
    fn declare_vars(&mut self, tree: &'a tree::Function) -> Result<()> {
        for var in &tree.vars {
            let class = *self.scope.names.classes.get(&var.class)?;
            let stated = Variable { class, spillable: !var.unspillable };
            let id = self.declare(&var.name, stated);
            if self.function.vars[id] != stated {
                return Err(Fault::on(&var.name, format!("{} has another class above", var.name)));
            }
        }
        for block in &tree.blocks {
            let operands = block.insts.iter().flat_map(|inst| &inst.operands);
            let defs = operands.filter(|operand| operand.role.is_some_and(Role::is_def));
            for name in block.params.iter().chain(defs.filter_map(|def| def.var.as_ref())) {
                if self.scope.target.classes.is_empty() {
                    return Err(Fault::on(name, "the target has no class for this variable"));
                }
                self.declare(name, Variable { class: ClassId(0), spillable: true });
            }
        }
        Ok(())
    }

    fn declare(&mut self, name: &'a Name, variable: Variable) -> VarId {
        *self.vars.map.entry(name).or_insert_with(|| {
            self.function.labels.vars.push(label(name).to_owned());
            self.function.vars.push(variable);
            VarId::new(self.function.vars.len() - 1)
        })
    }

    fn var_list(&self, names: &[Name]) -> Result<Vec<VarId>> {
        names.iter().map(|name| self.vars.get(name).copied()).collect()
    }

    pub fn clobbers(&self, list: &[tree::Storage]) -> Result<Vec<Piece>> {
        self.scope.names.pieces(list, &self.scope.target, Some(&self.sets))
    }

    /// Counts `pieces`, which are about to be kept, against the limit.
    pub fn store_pieces(&mut self, pieces: &[Piece], place: &Name) -> Result<()> {
        self.stored_pieces += pieces.len();
        if self.stored_pieces > limits::OPERANDS {
            let message = format!("a function has at most {} clobbers", limits::OPERANDS);
            return Err(Fault::on(place, message));
        }
        Ok(())
    }

    fn add_block(&mut self, block: &'a tree::Block) -> Result<()> {
        self.function.add_block(self.var_list(&block.params)?, 0.0);
        block.insts.iter().try_for_each(|inst| self.add_inst(inst))?;
        for tree in &block.edges {
            let (to, args) = (*self.blocks.get(&tree.to)?, self.var_list(&tree.args)?);
            let edge = self.function.add_edge(to, args, 0.0);
            self.function.edges[edge].splittable = !tree.unsplittable;
            if tree.clobbers.is_some() || tree.defs.is_some() {
                let clobbers = self.clobbers(tree.clobbers.as_deref().unwrap_or_default())?;
                self.store_pieces(&clobbers, &tree.to)?;
                let defs =
                    self.scope.names.register_list(tree.defs.as_deref().unwrap_or_default())?;
                self.function.edges[edge].effect = Some(Box::new(EdgeEffect { clobbers, defs }));
            }
        }
        Ok(())
    }
}

fn set_frequencies(function: &mut Function, tree: &tree::Function) {
    frequency::estimate(function);
    for (block, tree) in function.blocks.iter_mut().zip(&tree.blocks) {
        block.frequency = tree.frequency.unwrap_or(block.frequency);
    }
    let mut any_stated = false;
    for (block, tree) in function.blocks.iter().zip(&tree.blocks) {
        any_stated |= tree.frequency.is_some();
        for (edge, tree) in function.edges[block.edges.range()].iter_mut().zip(&tree.edges) {
            let implied = frequency::of_edge(block.frequency, function.blocks[edge.to].frequency);
            edge.frequency = tree.frequency.unwrap_or(implied);
            any_stated |= tree.frequency.is_some();
        }
    }
    let implied = if any_stated { FrequencySource::Compiler } else { FrequencySource::Estimated };
    function.frequency_source = tree.frequencies.unwrap_or(implied);
}

/// Adds the source positions, and drops the labels that say no more than the numbers do.
fn finish_labels(function: &mut Function, tree: &tree::Function) {
    let labels = &mut function.labels;
    for (names, prefix) in [(&mut labels.vars, 'v'), (&mut labels.blocks, 'b')] {
        while names.last().is_some_and(|last| *last == format!("{prefix}{}", names.len() - 1)) {
            names.pop();
        }
        names.shrink_to_fit();
    }
    labels.file = String::from(&*tree.file);
    let lines = tree.blocks.iter().flat_map(|block| &block.insts).map(|inst| inst.line);
    if lines.clone().any(|line| line != 0) {
        labels.lines = lines.collect();
    }
    for (index, inst) in tree.blocks.iter().flat_map(|block| &block.insts).enumerate() {
        labels.set_inst_file(crate::InstId::new(index), &inst.file);
    }
}

/// Points at the instruction or the block that `error` is about, or else at the function.
fn place(error: Malformed, tree: &tree::Function) -> Fault {
    let mut insts = tree.blocks.iter().flat_map(|block| &block.insts);
    let inst = error.inst.and_then(|id| insts.nth(id.index())).map(|inst| &inst.opcode);
    let block = tree.blocks.iter().find(|block| block.insts.is_empty()).map(|block| &block.name);
    Fault::on(inst.or(block).unwrap_or(&tree.name), error.message)
}
