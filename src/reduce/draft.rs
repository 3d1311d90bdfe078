//! A function and its allocation in a form that is easy to cut, with a lasting identity for each
//! instruction.

use regcert_spec::{
    Action, Allocation, Binding, BlockId, Edge, Function, Labels, ListedBlock, ListedStep, Listing,
    OpId, Operand, RegId, VarId, VariantId,
};
use std::collections::HashMap;

/// Names one instruction, block or edge through all edits.
pub(super) type Id = u32;

#[derive(Clone)]
pub(super) struct Inst {
    pub id: Id,
    pub op: OpId,
    pub operands: Vec<Operand>,
    pub line: u32,
    pub file: Option<std::sync::Arc<str>>,
}

#[derive(Clone)]
pub(super) struct Way {
    pub id: Id,
    /// Its `to` is the number of a block in the original, and its `args` are not used.
    pub edge: Edge,
    pub args: Vec<VarId>,
}

/// A source block with its allocated code, or an edge block, which has no instructions or ways.
#[derive(Clone, Default)]
pub(super) struct Block {
    pub name: String,
    pub frequency: f64,
    pub params: Vec<VarId>,
    pub insts: Vec<Inst>,
    pub ways: Vec<Way>,
    /// An effect has the identity of its source instruction.
    pub steps: Vec<(Id, ListedStep)>,
    pub successors: Vec<BlockId>,
    pub live_ins: Option<Vec<RegId>>,
}

#[derive(Clone)]
pub(super) struct Draft {
    /// The name, the ops, the variables and their labels. It has no blocks.
    pub function: Function,
    /// The frame and the variants, if there is an allocation. It has no blocks.
    pub allocation: Option<Listing>,
    /// By number in the original; `None` once removed.
    pub blocks: Vec<Option<Block>>,
    next_id: Id,
}

/// A draft in the model's own form.
pub(super) struct Built {
    pub function: Function,
    pub allocation: Option<Allocation>,
    /// By source instruction.
    pub inst_ids: Vec<Id>,
    /// By allocated instruction.
    pub step_ids: Vec<Id>,
}

impl Draft {
    pub fn new(function: &Function, allocation: Option<&Allocation>) -> Self {
        let names = (0..function.vars.len()).map(|var| function.var_name(VarId::new(var)));
        let bare = Function {
            name: function.name.clone(),
            ops: function.ops.clone(),
            vars: function.vars.clone(),
            frequency_source: function.frequency_source,
            labels: Labels {
                vars: names.collect(),
                file: function.labels.file.clone(),
                ..Labels::default()
            },
            ..Function::default()
        };
        let mut draft = Self {
            function: bare,
            allocation: allocation.map(Listing::from),
            blocks: Vec::new(),
            next_id: 0,
        };
        let code = draft.allocation.as_mut().map(|listing| std::mem::take(&mut listing.blocks));
        let mut code = code.into_iter().flatten();
        for id in function.block_ids() {
            let block = draft.source_block(function, id);
            draft.add_block(block, code.next().unwrap_or_default());
        }
        code.for_each(|on_edge| draft.add_block(Block::default(), on_edge));
        draft
    }

    pub fn new_id(&mut self) -> Id {
        self.next_id += 1;
        self.next_id
    }

    fn source_block(&mut self, function: &Function, id: BlockId) -> Block {
        let insts = function.inst_ids(id).map(|inst| Inst {
            id: self.new_id(),
            op: function.insts[inst].op,
            operands: function.operands(inst).to_vec(),
            line: function.labels.lines.get(inst.index()).copied().unwrap_or(0),
            file: function.labels.get_inst_file(inst).cloned(),
        });
        let insts = insts.collect();
        let ways = function.edge_ids(id).map(|edge| Way {
            id: self.new_id(),
            edge: function.edges[edge].clone(),
            args: function.args(edge).to_vec(),
        });
        Block {
            name: function.block_name(id),
            frequency: function.blocks[id].frequency,
            params: function.params(id).to_vec(),
            insts,
            ways: ways.collect(),
            ..Block::default()
        }
    }

    /// Pairs each allocated effect with the next source effect of its op, if there is one.
    fn add_block(&mut self, mut block: Block, code: ListedBlock) {
        let mut unpaired = &block.insts[..];
        for step in code.steps {
            let effect = self.base(&step).filter(|&op| self.function.ops[op].kind.is_effect());
            let partner = effect.and_then(|op| unpaired.iter().position(|inst| inst.op == op));
            let id = partner.map_or_else(|| self.new_id(), |position| unpaired[position].id);
            unpaired = &unpaired[partner.map_or(0, |position| position + 1)..];
            block.steps.push((id, step));
        }
        self.blocks.push(Some(Block {
            successors: code.successors,
            live_ins: code.live_ins,
            ..block
        }));
    }

    fn base(&self, step: &ListedStep) -> Option<OpId> {
        match step.action {
            Action::Op(op) => Some(op),
            Action::Variant(variant) => Some(self.allocation.as_ref()?.variants[variant].base),
            Action::Move(_) | Action::Forget => None,
        }
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.blocks.iter().flatten()
    }

    pub fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        self.blocks.iter_mut().flatten()
    }

    /// The model's form, with only the ops, variables and variants still in use. `None` if something
    /// leads to a block that has been removed.
    pub fn build(&self) -> Option<Built> {
        let mut kept = 0..;
        let numbers: Vec<Option<u32>> =
            self.blocks.iter().map(|block| block.as_ref().and_then(|_| kept.next())).collect();
        let renumber = |block: BlockId| numbers[block.index()].map(BlockId);
        let mut packer = Packer::new(self);
        let (mut inst_ids, mut step_ids, mut blocks) = (Vec::new(), Vec::new(), Vec::new());
        for block in self.blocks().filter(|block| !block.insts.is_empty()) {
            packer.source_block(block, renumber)?;
            inst_ids.extend(block.insts.iter().map(|inst| inst.id));
        }
        for block in self.blocks() {
            step_ids.extend(block.steps.iter().map(|(id, _)| id));
            blocks.push(ListedBlock {
                steps: block.steps.iter().map(|(_, step)| packer.step(step)).collect(),
                successors: block
                    .successors
                    .iter()
                    .map(|&to| renumber(to))
                    .collect::<Option<_>>()?,
                live_ins: block.live_ins.clone(),
            });
        }
        let Packer { function, listing, .. } = packer;
        let allocation =
            self.allocation.as_ref().map(|_| Allocation::from(&Listing { blocks, ..listing }));
        Some(Built { function, allocation, inst_ids, step_ids })
    }
}

/// Numbers ops, variables and variants as they are first used.
struct Packer<'a> {
    draft: &'a Draft,
    function: Function,
    listing: Listing,
    ops: HashMap<OpId, OpId>,
    vars: HashMap<VarId, VarId>,
    variants: HashMap<VariantId, VariantId>,
}

impl<'a> Packer<'a> {
    fn new(draft: &'a Draft) -> Self {
        let Function { name, frequency_source, labels, .. } = &draft.function;
        let labels = Labels { file: labels.file.clone(), ..Labels::default() };
        let frame_size = draft.allocation.as_ref().map_or(0, |listing| listing.frame_size);
        Self {
            draft,
            function: Function {
                name: name.clone(),
                frequency_source: *frequency_source,
                labels,
                ..Function::default()
            },
            listing: Listing { frame_size, ..Listing::default() },
            ops: HashMap::new(),
            vars: HashMap::new(),
            variants: HashMap::new(),
        }
    }

    fn op(&mut self, old: OpId) -> OpId {
        *self
            .ops
            .entry(old)
            .or_insert_with(|| self.function.add_op(self.draft.function.ops[old].clone()))
    }

    fn var(&mut self, old: VarId) -> VarId {
        *self.vars.entry(old).or_insert_with(|| {
            self.function.vars.push(self.draft.function.vars[old]);
            self.function.labels.vars.push(self.draft.function.var_name(old));
            VarId::new(self.function.vars.len() - 1)
        })
    }

    fn vars(&mut self, old: &[VarId]) -> Vec<VarId> {
        old.iter().map(|&var| self.var(var)).collect()
    }

    fn source_block(
        &mut self,
        block: &Block,
        renumber: impl Fn(BlockId) -> Option<BlockId>,
    ) -> Option<()> {
        let params = self.vars(&block.params);
        self.function.add_block(params, block.frequency);
        self.function.labels.blocks.push(block.name.clone());
        for inst in &block.insts {
            let (op, mut operands) = (self.op(inst.op), inst.operands.clone());
            for operand in &mut operands {
                if let Operand::Var { var, .. } = operand {
                    *var = self.var(*var);
                }
            }
            let id = self.function.add_inst(op, operands);
            self.function.labels.set_inst_file(id, inst.file.as_deref().unwrap_or_default());
            self.function.labels.lines.push(inst.line);
        }
        for way in &block.ways {
            let (to, args) = (renumber(way.edge.to)?, self.vars(&way.args));
            let id = self.function.add_edge(to, args, way.edge.frequency);
            self.function.edges[id] =
                Edge { to, args: self.function.edges[id].args, ..way.edge.clone() };
        }
        Some(())
    }

    fn step(&mut self, step: &ListedStep) -> ListedStep {
        let action = match (step.action, &self.draft.allocation) {
            (Action::Op(op), _) => Action::Op(self.op(op)),
            (Action::Variant(variant), Some(listing)) => {
                Action::Variant(self.variant(listing, variant))
            }
            (other, _) => other,
        };
        ListedStep { action, operands: step.operands.clone() }
    }

    fn variant(&mut self, listing: &Listing, old: VariantId) -> VariantId {
        if !self.variants.contains_key(&old) {
            let mut variant = listing.variants[old].clone();
            variant.base = self.op(variant.base);
            for binding in &mut variant.bindings {
                if let Binding::Computed { op, .. } = binding {
                    *op = self.op(*op);
                }
            }
            self.variants.insert(old, VariantId::new(self.listing.variants.len()));
            self.listing.variants.push(variant);
        }
        self.variants[&old]
    }
}
