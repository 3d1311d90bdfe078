//! Source functions.

use super::ops::{self, Ops};
use super::target::Indexed;
use super::{Distinct, Made, Style};
use crate::text::name::Name;
use crate::text::tree;
use crate::{
    BlockId, EdgeId, FrequencySource, Function, InstId, Op, Operand, Piece, Target, VarId,
    frequency,
};
use rustc_hash::FxHashMap;

/// A longer list of clobbers becomes a named set.
const CLOBBERS_IN_LINE: usize = 4;

/// One instruction, with no tags.
pub fn lone_inst<'a>(target: &'a Target, function: &'a Function, id: InstId) -> tree::Inst<'a> {
    let (ops, op) = (Ops { style: Style::Brief, target, function }, function.op(id));
    ops.inst(Name::from(&op.opcode), op, function.operands(id), |var| function.var_name(var).into())
}

/// The names of everything in one function.
pub(super) struct Namer<'t, 'a> {
    pub style: Style,
    pub indexed: &'t Indexed<'a>,
    pub function: &'a Function,
    pub opcodes: Vec<Name<'a>>,
    pub blocks: Vec<Name<'a>>,
    /// The labels of the source's blocks, which edge blocks must avoid.
    pub block_labels: Distinct,
    vars: Vec<Name<'a>>,
    sets: Vec<tree::Set<'a>>,
    set_positions: FxHashMap<&'a [Piece], usize>,
}

impl<'t, 'a> Namer<'t, 'a> {
    pub fn new(
        style: Style,
        indexed: &'t Indexed<'a>,
        function: &'a Function,
        made: &[Made],
    ) -> Self {
        let (mut var_labels, mut block_labels) = (Distinct::default(), Distinct::default());
        let vars = (0..function.vars.len()).map(|var| function.var_name(VarId::new(var)));
        let blocks = function.block_ids().map(|block| function.block_name(block));
        Self {
            style,
            indexed,
            function,
            opcodes: ops::opcodes(style, function, made),
            vars: vars.map(|label| var_labels.name(label).into()).collect(),
            blocks: blocks.map(|label| block_labels.name(label).into()).collect(),
            block_labels,
            sets: Vec::new(),
            set_positions: FxHashMap::default(),
        }
    }

    pub fn tree(mut self, made: &[Made<'a>]) -> tree::Function<'a> {
        let function = self.function;
        let is_stated = self.style == Style::Explicit || !is_as_estimated(function);
        let implied =
            if is_stated { FrequencySource::Compiler } else { FrequencySource::Estimated };
        let vars = function.vars.iter().zip(&self.vars).map(|(var, name)| tree::Var {
            name: name.clone(),
            class: Name::from(&self.indexed.target.classes[var.class].name),
            unspillable: !var.spillable,
        });
        let mut tree = tree::Function {
            name: Name::from(&function.name),
            file: Name::from(&function.labels.file),
            frequencies: self.style.unless(function.frequency_source, Some(implied)),
            vars: vars.collect(),
            blocks: function.block_ids().map(|block| self.block(block, is_stated)).collect(),
            allocations: made.iter().map(|made| self.allocation(made)).collect(),
            ..tree::Function::default()
        };
        let (declared, first) = match ops_met_in_order(function) {
            Some(count) => (&mut tree.extra_ops, count),
            None => (&mut tree.ops, 0),
        };
        for (index, op) in function.ops.iter().enumerate().skip(first) {
            declared.push(self.inst(self.opcodes[index].clone(), op, &[]));
        }
        tree::Function { sets: self.sets, ..tree }
    }

    pub fn inst(&mut self, opcode: Name<'a>, op: &'a Op, operands: &[Operand]) -> tree::Inst<'a> {
        let ops = Ops { style: self.style, target: self.indexed.target, function: self.function };
        let inst = ops.inst(opcode, op, operands, |var| self.vars[var.index()].clone());
        tree::Inst { clobbers: self.clobbers(&op.clobbers), ..inst }
    }

    fn clobbers(&mut self, pieces: &'a [Piece]) -> Vec<tree::Storage<'a>> {
        if pieces.len() <= CLOBBERS_IN_LINE {
            return self.indexed.storage(pieces);
        }
        let position = *self.set_positions.entry(pieces).or_insert_with(|| {
            let name = format!("clobbers{}", self.sets.len()).into();
            self.sets.push(tree::Set { name, members: self.indexed.storage(pieces) });
            self.sets.len() - 1
        });
        vec![tree::Storage { set: Some(self.sets[position].name.clone()), ..<_>::default() }]
    }

    fn var_list(&self, vars: &[VarId]) -> Vec<Name<'a>> {
        vars.iter().map(|var| self.vars[var.index()].clone()).collect()
    }

    fn block(&mut self, block: BlockId, states_frequency: bool) -> tree::Block<'a> {
        let function = self.function;
        let insts = function.inst_ids(block).map(|id| {
            let opcode = self.opcodes[function.insts[id].op.index()].clone();
            let line = function.labels.lines.get(id.index()).copied().unwrap_or_default();
            let file = Name::from(function.labels.get_inst_file(id).map_or("", |file| &**file));
            tree::Inst { line, file, ..self.inst(opcode, function.op(id), function.operands(id)) }
        });
        tree::Block {
            insts: insts.collect(),
            name: self.blocks[block.index()].clone(),
            params: self.var_list(function.params(block)),
            frequency: states_frequency.then_some(function.blocks[block].frequency),
            edges: function.edge_ids(block).map(|edge| self.edge(block, edge)).collect(),
        }
    }

    fn edge(&mut self, from: BlockId, id: EdgeId) -> tree::Edge<'a> {
        let (function, edge) = (self.function, &self.function.edges[id]);
        let effect = edge.effect.as_deref();
        let defs = effect.map(|effect| &effect.defs).filter(|defs| !defs.is_empty());
        tree::Edge {
            to: self.blocks[edge.to.index()].clone(),
            args: self.var_list(function.args(id)),
            frequency: self
                .style
                .unless(edge.frequency, Some(implied_frequency(function, from, id))),
            unsplittable: !edge.splittable,
            clobbers: effect.map(|effect| self.clobbers(&effect.clobbers)),
            defs: defs.map(|defs| self.indexed.register_list(defs)),
        }
    }
}

fn implied_frequency(function: &Function, from: BlockId, edge: EdgeId) -> f64 {
    let to = function.edges[edge].to;
    frequency::of_edge(function.blocks[from].frequency, function.blocks[to].frequency)
}

fn is_as_estimated(function: &Function) -> bool {
    let mut estimator = frequency::Estimator::default();
    let edges_agree = |block| {
        let agrees = |id| implied_frequency(function, block, id) == function.edges[id].frequency;
        function.edge_ids(block).all(agrees)
    };
    function.frequency_source == FrequencySource::Estimated
        && estimator.of_blocks(function).eq(function.blocks.iter().map(|block| block.frequency))
        && function.block_ids().all(edges_agree)
}

/// How many ops the instructions use, if they meet them in the order of their numbers.
fn ops_met_in_order(function: &Function) -> Option<usize> {
    let mut ops = function.insts.iter().map(|inst| inst.op.index());
    ops.try_fold(0, |count, op| (op <= count).then_some(count.max(op + 1)))
}
