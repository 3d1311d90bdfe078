//! Which allocations a lower bound ranges over. `README.md` has the rules, M1 to M6.
//!
//! [`Values`] names what the source computes, so that copies are one value and joins make new
//! ones. [`in_model`] follows those values through an allocation. No prover reads this module.

mod graph;
mod in_model;
mod naming;
mod scope;

pub use in_model::{Outside, in_model};
pub use scope::Pools;

use crate::{
    BlockId, CellId, Constraint, EdgeId, Function, InstId, Op, Operand, RegId, Span, Target,
    index_type,
};
use rustc_hash::FxHashMap;

index_type!(
    /// A value of a source function.
    ValueId(u32) => Value
);

impl ValueId {
    /// What a variable holds where nothing has defined it. It needs no place.
    pub const UNDEFINED: Self = Self(0);
}

/// Where a value comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Nowhere.
    Undefined,
    /// This cell's contents on entry to the function.
    Entry(CellId),
    /// What this edge puts in this register.
    Edge(EdgeId, RegId),
    /// A result of this instruction.
    Result(InstId),
    /// Its recipe, wherever that runs.
    Constant,
    /// On entry to the block, one value for each of its [`Values::predecessors`].
    Join(BlockId, Vec<ValueId>),
}

/// Something that fits in one cell and that the source computes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Value {
    /// Where it comes from.
    pub origin: Origin,
    /// The bank whose pool it lives in.
    pub bank: u8,
    /// The fewest low bits of a cell that it needs.
    pub width: u16,
    /// An instruction with no varying inputs that gives it anywhere.
    pub recipe: Option<InstId>,
}

/// What an instruction is to the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// Nothing: it is dead or unreachable, gives a constant, or only renames a value.
    Absorbed,
    /// No effect, and on nothing that the model tracks.
    Untracked,
    /// An effect.
    Effect,
    /// A pure instruction with inputs or several results.
    Pure,
    /// A copy that makes a new value, from another bank, a high part or something untracked, or
    /// into the low bits of a value.
    Transfer,
}

impl Treatment {
    /// Whether the model looks at the registers here.
    pub fn is_point(self) -> bool {
        matches!(self, Self::Effect | Self::Pure | Self::Transfer)
    }
}

/// An operand that the model tracks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// The operand's position.
    pub position: usize,
    /// The value read or made. It is undefined for a def that nothing reads.
    pub value: ValueId,
    /// For a def of a part, the value whose other bits it keeps.
    pub merged: ValueId,
    /// The value's lowest bit that is accessed.
    pub offset: u16,
    /// The bank of the variable or register.
    pub bank: u8,
}

/// What is special about a point, beyond its operands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Notes {
    /// Live values with a recipe that the source runs in this gap, so that it is free here.
    pub offered: Vec<ValueId>,
    /// Values that may be recomputed from their inputs just before: those read or just copied.
    pub recomputable: Vec<ValueId>,
    /// Values read here for the last time.
    pub dying: Vec<ValueId>,
}

/// The values of a function, and where they are live.
#[derive(Clone, Debug)]
pub struct Values {
    /// The cells in which values live.
    pub pools: Pools,
    /// All values.
    pub values: Vec<Value>,
    /// The reachable blocks, in reverse postorder.
    pub order: Vec<BlockId>,
    /// By block: the edges from reachable blocks.
    pub predecessors: Vec<Vec<(BlockId, EdgeId)>>,
    /// By block: the values live on entry, its own joins included, in order.
    pub live_in: Vec<Vec<ValueId>>,
    /// By instruction.
    pub treatments: Vec<Treatment>,
    /// By variable: whether the model tracks it.
    pub tracked: Vec<bool>,
    /// By edge: its position among the predecessors of its destination.
    arrivals: Vec<usize>,
    accesses: Vec<Access>,
    /// By instruction, in `accesses`.
    spans: Vec<Span>,
    notes: FxHashMap<InstId, Notes>,
}

impl Values {
    /// Names the values of a well-formed function.
    pub fn new(target: &Target, function: &Function) -> Self {
        naming::name(target, function)
    }

    /// The tracked operands of `inst`, in order.
    pub fn accesses(&self, inst: InstId) -> &[Access] {
        &self.accesses[self.spans[inst.index()].range()]
    }

    /// What is special about the point `inst`.
    pub fn notes(&self, inst: InstId) -> &Notes {
        static NONE: Notes =
            Notes { offered: Vec::new(), recomputable: Vec::new(), dying: Vec::new() };
        self.notes.get(&inst).unwrap_or(&NONE)
    }

    /// The defined values that `inst` reads, those that it merges into included.
    pub fn inputs<'a>(
        &'a self,
        function: &'a Function,
        inst: InstId,
    ) -> impl Iterator<Item = ValueId> + 'a {
        let specs = &function.op(inst).operands;
        let read = |access: &Access| match specs[access.position].role.is_def() {
            true => access.merged,
            false => access.value,
        };
        self.accesses(inst).iter().map(read).filter(|&value| value != ValueId::UNDEFINED)
    }

    /// The value that becomes `value` when `edge` is taken.
    pub fn before_edge(&self, function: &Function, edge: EdgeId, value: ValueId) -> ValueId {
        match &self.values[value].origin {
            Origin::Join(block, args) if *block == function.edges[edge].to => {
                args[self.arrivals[edge.index()]]
            }
            _ => value,
        }
    }
}

/// The register in which every allocation has an operand of `inst`, if there is one.
pub fn fixed_register(function: &Function, inst: InstId, position: usize) -> Option<RegId> {
    let op = function.op(inst);
    let own = |position: usize| match (
        op.operands[position].constraint,
        function.operands(inst)[position],
    ) {
        (Constraint::Fixed(register), _) => Some(register),
        (_, Operand::Reg(register)) if op.kind.is_effect() => Some(register),
        _ => None,
    };
    own(position).or_else(|| own(tie(op, position)?))
}

/// The other end of the tie that the operand at `position` is in.
pub fn tie(op: &Op, position: usize) -> Option<usize> {
    let def = || op.operands.iter().position(|spec| spec.tied == Some(position as u16));
    op.operands[position].tied.map(usize::from).or_else(def)
}

/// The positions at which the source's operand at `position` may end up: its own, and the one that
/// it commutes with.
pub fn positions(op: &Op, position: usize) -> impl Iterator<Item = usize> + use<> {
    let pair = op.commutes.map(|(first, second)| (usize::from(first), usize::from(second)));
    let other = pair.and_then(|(first, second)| {
        (position == first).then_some(second).or((position == second).then_some(first))
    });
    [position].into_iter().chain(other)
}

/// Whether the operand at `position` of `inst`, with the one that it is tied to, may be in a slot.
pub fn accepts_slot(function: &Function, inst: InstId, position: usize) -> bool {
    let op = function.op(inst);
    let accepts =
        |position: usize| !matches!(op.operands[position].constraint, Constraint::Class(_));
    op.memory_limit != Some(0)
        && fixed_register(function, inst, position).is_none()
        && accepts(position)
        && tie(op, position).is_none_or(accepts)
}
