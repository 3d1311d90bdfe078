//! The source function: what an allocator is given.

use crate::{ClassId, Op, OpId, Piece, RegId, Span, index_type};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

index_type!(
    /// A variable of a function.
    #[derive(Serialize, Deserialize)]
    VarId(u32) => Variable
);
index_type!(
    /// A block. An allocation numbers the source's blocks alike, then its edge blocks.
    #[derive(Serialize, Deserialize)]
    BlockId(u32) => Block
);
index_type!(
    /// An instruction of a source function.
    #[derive(Serialize, Deserialize)]
    InstId(u32) => Inst
);
index_type!(
    /// An edge of a source function.
    #[derive(Serialize, Deserialize)]
    EdgeId(u32) => Edge
);

/// Storage private to the source function. It may have many definitions, whole or partial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Variable {
    /// Gives its width and shape, and the registers in which allocators keep it between uses.
    pub class: ClassId,
    /// Whether allocators may keep it in a slot.
    pub spillable: bool,
}

/// What a source instruction reads or writes at one operand position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operand {
    /// Bits of a variable, as many as the position is wide.
    Var {
        /// The variable.
        var: VarId,
        /// The lowest bit.
        offset: u16,
        /// For a def of a part: the whole variable becomes undefined first, as it always does for
        /// a def of the whole.
        fresh: bool,
    },
    /// A physical register. An effectful instruction keeps it in every allocation.
    Reg(RegId),
    /// A use whose contents do not matter. It still needs a location.
    Undefined,
}

impl Operand {
    /// The low bits of `var`.
    #[inline]
    pub fn var(var: VarId) -> Self {
        Self::Var { var, offset: 0, fresh: false }
    }
}

/// A source instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Inst {
    /// What it does.
    pub op: OpId,
    /// In [`Function::operands`], one per position of the op.
    pub operands: Span,
}

/// A basic block. Its last instruction, an effect, is its terminator.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    /// In [`Function::var_lists`]: variables that each incoming edge assigns, all at once.
    pub params: Span,
    /// In [`Function::insts`]. Blocks tile that array in order.
    pub insts: Span,
    /// In [`Function::edges`]. Blocks tile that array in order.
    pub edges: Span,
    /// Runs per call of the function.
    pub frequency: f64,
}

/// What taking an edge does to registers, as an unwinder does, before any code on the edge runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EdgeEffect {
    /// Bits that become undefined.
    pub clobbers: Vec<Piece>,
    /// Registers that then receive new values, trashing the rest of their cells.
    pub defs: Vec<RegId>,
}

/// A way from a terminator to a block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    /// Where it leads.
    pub to: BlockId,
    /// In [`Function::var_lists`], one per parameter of that block.
    pub args: Span,
    /// Times taken per call of the function.
    pub frequency: f64,
    /// Whether an allocation may put an edge block on it.
    pub splittable: bool,
    /// What taking it does to registers.
    pub effect: Option<Box<EdgeEffect>>,
}

/// Where a function's frequencies came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FrequencySource {
    /// Estimated from the loop structure.
    #[default]
    Estimated,
    /// The compiler's own estimate, or the numbers that a file states.
    Compiler,
    /// Measured on a run.
    Profile {
        /// How often the function was called.
        entry_count: u64,
    },
}

/// Names and source positions, for people. Nothing here has a meaning, and any list may be empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Labels {
    /// By variable.
    pub vars: Vec<String>,
    /// By block.
    pub blocks: Vec<String>,
    /// The file that `lines` refers to, unless `inst_files` names another.
    pub file: String,
    /// By instruction; 0 where unknown.
    pub lines: Vec<u32>,
    /// By instruction: the file of its line if that is not `file`, as for code from a header.
    /// Version 1 of certificates has no room for it.
    #[serde(skip)]
    pub inst_files: Vec<Option<Arc<str>>>,
}

impl Labels {
    /// The file of `inst`, if it is not [`Self::file`].
    pub fn get_inst_file(&self, inst: InstId) -> Option<&Arc<str>> {
        self.inst_files.get(inst.index())?.as_ref()
    }

    /// Sets the file of `inst`. An empty `file` stands for [`Self::file`], and changes nothing.
    pub fn set_inst_file(&mut self, inst: InstId, file: &str) {
        if !file.is_empty() {
            let previous = self.inst_files.last().cloned().flatten().filter(|it| **it == *file);
            self.inst_files.resize(self.inst_files.len().max(inst.index() + 1), None);
            self.inst_files[inst.index()] = previous.or_else(|| Some(file.into()));
        }
    }

    /// The source file and line of `inst`, if its line is known.
    pub fn get_source_line(&self, inst: InstId) -> Option<(&str, u32)> {
        let line = *self.lines.get(inst.index()).filter(|&&line| line != 0)?;
        Some((self.get_inst_file(inst).map_or(&*self.file, |file| &**file), line))
    }
}

/// A function before allocation. Block 0 is the entry; it has no parameters and no predecessors.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// Its name.
    pub name: String,
    /// The ops that it and its allocations use.
    pub ops: Vec<Arc<Op>>,
    /// Its variables.
    pub vars: Vec<Variable>,
    /// Its blocks.
    pub blocks: Vec<Block>,
    /// The instructions of all blocks.
    pub insts: Vec<Inst>,
    /// The operands of all instructions.
    pub operands: Vec<Operand>,
    /// The edges of all blocks.
    pub edges: Vec<Edge>,
    /// All block parameters and edge arguments.
    pub var_lists: Vec<VarId>,
    /// Where the frequencies came from.
    pub frequency_source: FrequencySource,
    /// Names and source positions.
    pub labels: Labels,
}

impl Function {
    /// Empties the function and keeps its memory.
    pub fn clear(&mut self) {
        self.name.clear();
        self.ops.clear();
        self.vars.clear();
        self.blocks.clear();
        self.insts.clear();
        self.operands.clear();
        self.edges.clear();
        self.var_lists.clear();
        self.frequency_source = FrequencySource::default();
        self.labels = Labels::default();
    }

    /// Adds an op.
    #[inline]
    pub fn add_op(&mut self, op: impl Into<Arc<Op>>) -> OpId {
        self.ops.push(op.into());
        OpId::new(self.ops.len() - 1)
    }

    /// Adds a spillable variable.
    #[inline]
    pub fn add_var(&mut self, class: ClassId) -> VarId {
        self.vars.push(Variable { class, spillable: true });
        VarId::new(self.vars.len() - 1)
    }

    /// Starts the next block.
    #[inline]
    pub fn add_block(
        &mut self,
        params: impl IntoIterator<Item = VarId>,
        frequency: f64,
    ) -> BlockId {
        self.blocks.push(Block {
            params: Span::append(&mut self.var_lists, params),
            insts: Span::new(self.insts.len(), self.insts.len()),
            edges: Span::new(self.edges.len(), self.edges.len()),
            frequency,
        });
        BlockId::new(self.blocks.len() - 1)
    }

    /// Appends an instruction to the last block.
    #[inline]
    pub fn add_inst(&mut self, op: OpId, operands: impl IntoIterator<Item = Operand>) -> InstId {
        self.insts.push(Inst { op, operands: Span::append(&mut self.operands, operands) });
        if let Some(block) = self.blocks.last_mut() {
            block.insts.end += 1;
        }
        InstId::new(self.insts.len() - 1)
    }

    /// Appends a splittable edge with no effect to the last block.
    #[inline]
    pub fn add_edge(
        &mut self,
        to: BlockId,
        args: impl IntoIterator<Item = VarId>,
        frequency: f64,
    ) -> EdgeId {
        let args = Span::append(&mut self.var_lists, args);
        self.edges.push(Edge { to, args, frequency, splittable: true, effect: None });
        if let Some(block) = self.blocks.last_mut() {
            block.edges.end += 1;
        }
        EdgeId::new(self.edges.len() - 1)
    }

    /// All blocks, in order.
    #[inline]
    pub fn block_ids(
        &self,
    ) -> impl DoubleEndedIterator<Item = BlockId> + ExactSizeIterator + use<> {
        (0..self.blocks.len() as u32).map(BlockId)
    }

    /// The instructions of `block`, in order.
    #[inline]
    pub fn inst_ids(
        &self,
        block: BlockId,
    ) -> impl DoubleEndedIterator<Item = InstId> + ExactSizeIterator + use<> {
        let insts = self.blocks[block].insts;
        (insts.start..insts.end).map(InstId)
    }

    /// The edges that leave `block`, in order.
    #[inline]
    pub fn edge_ids(
        &self,
        block: BlockId,
    ) -> impl DoubleEndedIterator<Item = EdgeId> + ExactSizeIterator + use<> {
        let edges = self.blocks[block].edges;
        (edges.start..edges.end).map(EdgeId)
    }

    /// The last instruction of `block`.
    #[inline]
    pub fn terminator(&self, block: BlockId) -> InstId {
        InstId(self.blocks[block].insts.end - 1)
    }

    /// Whether `block` ends with a plain jump: a terminator with one edge that is no call and has no
    /// operands, so that it cannot trap.
    pub fn ends_with_jump(&self, block: BlockId) -> bool {
        let op = self.op(self.terminator(block));
        self.edge_ids(block).len() == 1 && !op.kind.is_call() && op.operands.is_empty()
    }

    /// The op of `inst`.
    #[inline]
    pub fn op(&self, inst: InstId) -> &Op {
        &self.ops[self.insts[inst].op]
    }

    /// The operands of `inst`.
    #[inline]
    pub fn operands(&self, inst: InstId) -> &[Operand] {
        &self.operands[self.insts[inst].operands.range()]
    }

    /// The parameters of `block`.
    #[inline]
    pub fn params(&self, block: BlockId) -> &[VarId] {
        &self.var_lists[self.blocks[block].params.range()]
    }

    /// The arguments of `edge`.
    #[inline]
    pub fn args(&self, edge: EdgeId) -> &[VarId] {
        &self.var_lists[self.edges[edge].args.range()]
    }

    /// Whether any operand is a physical register.
    pub fn names_registers(&self) -> bool {
        self.operands.iter().any(|operand| matches!(operand, Operand::Reg(_)))
    }

    /// The name of `var`: its label, or `v` and its number.
    pub fn var_name(&self, var: VarId) -> String {
        self.labels.vars.get(var.index()).cloned().unwrap_or_else(|| format!("v{}", var.0))
    }

    /// The name of `block`: its label, or `b` and its number.
    pub fn block_name(&self, block: BlockId) -> String {
        self.labels.blocks.get(block.index()).cloned().unwrap_or_else(|| format!("b{}", block.0))
    }
}
