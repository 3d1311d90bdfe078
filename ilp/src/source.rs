//! A function with all that the model knows of it, and a numbering of the places where code can go.

use crate::budget::{Budget, LimitExceeded};
use crate::prices::Prices;
use regcert_spec::model::{Access, Origin, ValueId, Values, positions};
use regcert_spec::{
    Binding, BlockId, EdgeId, Function, InstId, Op, OpId, Target, Variant, Weights,
};

/// What happens at an instruction or on an edge, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Phase {
    /// The block or edge is entered.
    Entry,
    /// Stores of what arrived.
    EntryStore,
    /// Reloads and recomputations.
    Gain,
    /// Stores of what is in a register by now.
    Store,
    Read,
    Write,
    /// Stores of results.
    ResultStore,
    End,
}

/// A moment in the function. Those of one block, or of one edge, are consecutive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Moment {
    pub site: Site,
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Site {
    Inst(InstId),
    Edge(EdgeId),
}

impl Site {
    pub fn at(self, phase: Phase) -> Moment {
        Moment { site: self, phase }
    }
}

pub(crate) struct Source<'a> {
    pub target: &'a Target,
    pub function: &'a Function,
    pub values: Values,
    pub prices: Prices,
    /// By instruction.
    blocks: Vec<BlockId>,
    /// By edge.
    origins: Vec<BlockId>,
}

/// `op` with its commuting operands exchanged.
pub(crate) fn commuted(op: &Op, base: OpId) -> Variant {
    let exchanged =
        |position| Binding::Operand(positions(op, position).last().unwrap_or(position) as u16);
    Variant { op: op.clone(), base, bindings: (0..op.operands.len()).map(exchanged).collect() }
}

impl<'a> Source<'a> {
    pub fn new(
        target: &'a Target,
        function: &'a Function,
        weights: &Weights,
        budget: &Budget,
    ) -> Result<Self, LimitExceeded> {
        budget.check_live_ranges(function)?;
        budget.check(0)?;
        let values = Values::new(target, function);
        Ok(Self {
            target,
            function,
            prices: Prices::new(function, &values, weights),
            values,
            blocks: function
                .block_ids()
                .flat_map(|block| function.inst_ids(block).map(move |_| block))
                .collect(),
            origins: function
                .block_ids()
                .flat_map(|block| function.edge_ids(block).map(move |_| block))
                .collect(),
        })
    }

    pub fn block_of(&self, inst: InstId) -> BlockId {
        self.blocks[inst.index()]
    }

    /// The block that `edge` leaves.
    pub fn origin_of(&self, edge: EdgeId) -> BlockId {
        self.origins[edge.index()]
    }

    pub fn first(&self, block: BlockId) -> Site {
        Site::Inst(InstId(self.function.blocks[block].insts.start))
    }

    pub fn frequency(&self, site: Site) -> i64 {
        match site {
            Site::Inst(inst) => self.prices.block(self.block_of(inst)),
            Site::Edge(edge) => self.prices.edge(edge),
        }
    }

    pub fn arriving(&self, block: BlockId) -> impl Iterator<Item = EdgeId> + Clone {
        self.values.predecessors[block.index()].iter().map(|&(_, edge)| edge)
    }

    pub fn points(&self, block: BlockId) -> impl Iterator<Item = InstId> {
        self.function.inst_ids(block).filter(|inst| self.values.treatments[inst.index()].is_point())
    }

    pub fn is_terminator(&self, inst: InstId) -> bool {
        self.function.terminator(self.block_of(inst)) == inst
    }

    pub fn is_def(&self, inst: InstId, access: &Access) -> bool {
        self.function.op(inst).operands[access.position].role.is_def()
    }

    pub fn defs(&self, inst: InstId) -> impl Iterator<Item = &Access> {
        self.values.accesses(inst).iter().filter(move |access| self.is_def(inst, access))
    }

    /// The operands through which `inst` reads a defined value, with that value. A def that keeps
    /// part of a value reads it, unless a tied use does.
    pub fn reads(&self, inst: InstId) -> impl Iterator<Item = (usize, ValueId)> {
        let specs = &self.function.op(inst).operands;
        let read = |access: &Access| match specs[access.position] {
            spec if !spec.role.is_def() => Some((access.position, access.value)),
            spec => spec.tied.is_none().then_some((access.position, access.merged)),
        };
        self.values
            .accesses(inst)
            .iter()
            .filter_map(read)
            .filter(|&(_, value)| value != ValueId::UNDEFINED)
    }

    /// The instruction that makes `value`, unless it is a constant or no result.
    pub fn def(&self, value: ValueId) -> Option<InstId> {
        match self.values.values[value].origin {
            Origin::Result(inst) => Some(inst),
            _ => None,
        }
    }

    /// The instruction that recomputing `value` runs.
    pub fn recipe(&self, value: ValueId) -> Option<InstId> {
        self.values.values[value].recipe.or(self.def(value))
    }

    /// When `value` comes to be, unless it is a constant.
    pub fn birth(&self, value: ValueId) -> Option<Moment> {
        match self.values.values[value].origin {
            Origin::Undefined | Origin::Constant => None,
            Origin::Entry(_) => Some(self.first(BlockId(0)).at(Phase::Entry)),
            Origin::Join(block, _) => Some(self.first(block).at(Phase::Entry)),
            Origin::Edge(edge, _) => Some(Site::Edge(edge).at(Phase::Entry)),
            Origin::Result(inst) => Some(Site::Inst(inst).at(Phase::Write)),
        }
    }

    pub fn is_joined_at(&self, value: ValueId, block: BlockId) -> bool {
        matches!(self.values.values[value].origin, Origin::Join(at, _) if at == block)
    }

    /// For each value live after `edge`: the value that becomes it, and itself.
    pub fn carried(&self, edge: EdgeId) -> impl Iterator<Item = (ValueId, ValueId)> {
        let live = &self.values.live_in[self.function.edges[edge].to.index()];
        live.iter().map(move |&value| (self.values.before_edge(self.function, edge, value), value))
    }

    /// Each join with each of its defined arguments.
    pub fn joins(&self) -> impl Iterator<Item = (ValueId, ValueId)> {
        self.values.values.iter().enumerate().flat_map(|(join, value)| {
            let args = if let Origin::Join(_, args) = &value.origin { &args[..] } else { &[] };
            args.iter()
                .filter(|&&arg| arg != ValueId::UNDEFINED)
                .map(move |&arg| (ValueId::new(join), arg))
        })
    }
}
