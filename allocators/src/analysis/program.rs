//! A function as allocators see it: instructions in layout order, and values with live ranges.
//!
//! A *value* is a variable, or several that flow into one another through block parameters and are
//! never live together. It may have many defs, so SSA and LLVM's form need no different treatment.
//! A def of a part reads the value as well as writing it, unless it leaves no other bit defined.

use super::{Cfg, Physical, Pos, Range};
use crate::machine::ClobberId;
use crate::plan::Stay;
use regcert_spec::{
    BlockId, ClassId, Constraint, EdgeId, Function, InstId, OpId, RegId, Rest, Role, Span, VarId,
    index_type,
};

index_type!(
    /// A value. It has the number of one of its variables.
    ValueId(u32) => Value
);

impl ValueId {
    /// Stands for no value.
    pub const NONE: Self = Self(u32::MAX);
}

/// What allocators give a place.
#[derive(Clone, Copy, Debug)]
pub struct Value {
    /// The registers in which it is kept.
    pub class: ClassId,
    /// If not, it is in [`Program::pinned`], and allocators leave it alone.
    pub spillable: bool,
    /// Whether a copy may pass on the zeros above it.
    pub has_zeros: bool,
    /// The instruction that is its only def, if that can run again anywhere.
    pub recipe: Option<u32>,
    pub(super) ranges: Span,
    pub(super) refs: Span,
}

/// How the back half treats an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstrKind {
    /// An effectful or pure op. It has one access per operand.
    Op,
    /// Access 0 takes the bits of access 1.
    Copy,
    /// Its accesses, if any, become undefined.
    Undefine,
}

/// An instruction.
#[derive(Clone, Copy, Debug)]
pub struct Instr {
    /// The instruction of the source function.
    pub source: InstId,
    /// Its op.
    pub op: OpId,
    /// Its block.
    pub block: BlockId,
    /// The position of that in layout order.
    pub rank: u32,
    /// What it clobbers.
    pub clobbers: ClobberId,
    /// What it is.
    pub kind: InstrKind,
    /// Whether it names a physical register.
    pub has_physical: bool,
    /// Whether it needs a value in a fixed register.
    pub has_fixed: bool,
    /// Whether it has tied operands.
    pub has_ties: bool,
    /// Whether it is the recipe of the value of its first operand.
    pub is_recipe: bool,
    pub(super) accesses: Span,
}

/// An operand.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// [`ValueId::NONE`] for a physical register or an undefined use.
    pub value: ValueId,
    /// For a physical register, `Fixed`.
    pub constraint: Constraint,
    /// The lowest bit of the value that it accesses.
    pub offset: u16,
    /// Bits accessed.
    pub width: u16,
    /// For either operand of a tie, the position of the other.
    pub tied: Option<u16>,
    /// Read or written, and when.
    pub role: Role,
    /// For a def, what becomes of the rest of its cell.
    pub rest: Rest,
    /// Whether the source names the register.
    pub is_physical: bool,
    /// Whether it takes the whole value, in any register of the value's class.
    pub is_easy: bool,
    /// For a def of a part: whether the value's other bits live on.
    pub updates: bool,
    /// For a use: nothing later reads these contents. For a def: nothing reads it.
    pub last: bool,
}

impl Access {
    /// Whether it accesses a value.
    #[inline]
    pub fn has_value(&self) -> bool {
        self.value != ValueId::NONE
    }

    /// Whether the contents that its value had before the instruction end there.
    #[inline]
    pub fn consumes(&self) -> bool {
        self.has_value() && (self.updates || self.last && !self.role.is_def())
    }

    /// The physical register that the source names.
    #[inline]
    pub fn physical(&self) -> Option<RegId> {
        self.fixed().filter(|_| self.is_physical)
    }

    /// The one register that it accepts.
    #[inline]
    pub fn fixed(&self) -> Option<RegId> {
        if let Constraint::Fixed(register) = self.constraint { Some(register) } else { None }
    }

    /// Whether its constraint accepts a slot.
    #[inline]
    pub fn accepts_memory(&self) -> bool {
        !matches!(self.constraint, Constraint::Class(_) | Constraint::Fixed(_))
    }

    /// The points of instruction `inst` at which it occupies its location.
    #[inline]
    pub fn range(&self, inst: usize) -> Range {
        match self.role {
            Role::Use => Range::new(Pos::gap(inst), Pos::clobber(inst)),
            Role::LateUse => Range::new(Pos::gap(inst), Pos::gap(inst + 1)),
            _ if self.updates => Range::new(Pos::gap(inst), Pos::gap(inst + 1)),
            Role::EarlyDef => Range::new(Pos::early(inst), Pos::gap(inst + 1)),
            Role::Def => Range::point(Pos::def(inst)),
        }
    }
}

/// How a value is referred to. At one point, references are in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum RefKind {
    /// Some edge assigns another value to it, at the gap that starts a block.
    Parameter,
    /// An instruction reads it, at its early point.
    #[default]
    Use,
    /// An instruction writes a part of it, and the other bits live on.
    Update,
    /// An instruction writes it, at its early or def point.
    Def,
    /// An edge assigns it to another value. It is at the def point of the terminator.
    Argument,
}

/// A reference to a value.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ref {
    /// Where.
    pub pos: Pos,
    /// Of its block or edge.
    pub frequency: f32,
    /// In `Program::accesses`; for a parameter or an argument, of the parameter in `var_lists`.
    pub(super) index: u32,
    /// What happens to the value.
    pub kind: RefKind,
    /// Whether a slot will not do. It will for a whole copy, an edge, and a memory operand.
    pub needs_register: bool,
}

impl Ref {
    /// Whether the value is live before it.
    #[inline]
    pub fn reads(&self) -> bool {
        matches!(self.kind, RefKind::Use | RefKind::Update | RefKind::Argument)
    }

    /// Whether it changes the value.
    #[inline]
    pub fn writes(&self) -> bool {
        matches!(self.kind, RefKind::Parameter | RefKind::Update | RefKind::Def)
    }

    /// Whether it is a parameter or an argument, not an operand.
    #[inline]
    pub fn is_on_edge(&self) -> bool {
        matches!(self.kind, RefKind::Parameter | RefKind::Argument)
    }
}

/// Where a value should be, for a move to vanish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    /// In this register, or one that starts where it does.
    Register(RegId),
    /// Where this value is at this point.
    Value(ValueId, Pos),
}

/// A function, analysed.
#[derive(Default)]
pub struct Program {
    /// Its control flow.
    pub cfg: Cfg,
    /// Its instructions, in layout order.
    pub insts: Vec<Instr>,
    /// One per variable. Those that are unused, or merged into another, have no ranges.
    pub values: Vec<Value>,
    /// Where physical registers are live.
    pub physical: Physical,
    /// Where the unspillable values are.
    pub pinned: Vec<Stay>,
    /// Whether any value is unspillable.
    pub has_unspillable: bool,
    /// By edge: what taking it destroys or overwrites.
    pub edge_clobbers: Vec<ClobberId>,
    /// Whether any edge is rigid, or destroys something.
    pub has_hard_edges: bool,
    /// The distinct clobber sets of its instructions and edges, but the empty one.
    pub clobber_sets: Vec<ClobberId>,
    /// The distinct classes of its values.
    pub classes: Vec<ClassId>,
    /// The numbers of its returns-twice calls, in order.
    pub returns_twice: Vec<u32>,
    pub(super) accesses: Vec<Access>,
    pub(super) ranges: Vec<Range>,
    pub(super) refs: Vec<Ref>,
    /// Whether any instruction is pure or a copy.
    pub(super) has_pure: bool,
    /// By variable.
    pub(super) value_of: Vec<ValueId>,
    /// By position in `var_lists`: whether it is a parameter that something reads.
    pub(super) live_params: Vec<bool>,
    /// By edge: whether it has any [`Self::assignments`].
    pub(super) assigning: Vec<bool>,
}

impl Program {
    /// The operands of instruction `inst`.
    #[inline]
    pub fn accesses(&self, inst: usize) -> &[Access] {
        &self.accesses[self.insts[inst].accesses.range()]
    }

    /// The operand that `reference`, which is not on an edge, stands for.
    #[inline]
    pub fn access(&self, reference: &Ref) -> &Access {
        &self.accesses[reference.index as usize]
    }

    /// The value that `var` belongs to.
    #[inline]
    pub fn value_of(&self, var: VarId) -> ValueId {
        self.value_of[var.index()]
    }

    /// The values that allocators place: those that are live somewhere and not pinned.
    pub fn allocatable(&self) -> impl Iterator<Item = ValueId> {
        let values = self.values.iter().enumerate();
        values.filter(|(_, v)| v.spillable && !v.ranges.is_empty()).map(|(id, _)| ValueId::new(id))
    }

    /// Where `value` is live: sorted, and with holes between.
    #[inline]
    pub fn ranges(&self, value: ValueId) -> &[Range] {
        &self.ranges[self.values[value].ranges.range()]
    }

    /// From the first point at which `value`, which is live somewhere, is live to the last.
    #[inline]
    pub fn hull(&self, value: ValueId) -> Range {
        let ranges = self.ranges(value);
        Range::new(ranges[0].start, ranges[ranges.len() - 1].end)
    }

    /// The references to `value`, in order.
    #[inline]
    pub fn refs(&self, value: ValueId) -> &[Ref] {
        &self.refs[self.values[value].refs.range()]
    }

    /// Whether `value` is live at `pos`.
    #[inline]
    pub fn is_live(&self, value: ValueId, pos: Pos) -> bool {
        Range::after(self.ranges(value), pos).first().is_some_and(|range| range.start <= pos)
    }

    /// Whether `value` is live on entry to `block`, as a parameter or otherwise.
    #[inline]
    pub fn is_live_in(&self, value: ValueId, block: BlockId) -> bool {
        self.is_live(value, self.cfg.range(block).start)
    }

    /// The starts of blocks that lie in `range`.
    #[inline]
    pub fn block_starts(&self, range: Range) -> impl Iterator<Item = Pos> {
        let ranks = self.insts[range.start.inst()].rank as usize..self.cfg.order.len() + 1;
        let starts = ranks.map(|rank| self.cfg.start_of_rank(rank));
        starts.skip_while(move |&start| start < range.start).take_while(move |&s| s < range.end)
    }

    /// Whether `edge` has any [`Self::assignments`].
    #[inline]
    pub fn assigns(&self, edge: EdgeId) -> bool {
        self.assigning[edge.index()]
    }

    /// Whether `edge` gives `value` the contents of another value.
    #[inline]
    pub fn assigns_to(&self, function: &Function, edge: EdgeId, value: ValueId) -> bool {
        self.assigns(edge) && self.assignments(function, edge).any(|(param, _)| param == value)
    }

    /// Each live parameter to which `edge` assigns another value, and that value.
    pub fn assignments<'a>(
        &'a self,
        function: &'a Function,
        edge: EdgeId,
    ) -> impl Iterator<Item = (ValueId, ValueId)> + 'a {
        let params = function.blocks[function.edges[edge].to].params.range();
        params
            .zip(if self.assigns(edge) { function.args(edge) } else { &[] })
            .filter(|&(param, _)| self.live_params[param])
            .map(|(param, &arg)| (self.value_of(function.var_lists[param]), self.value_of(arg)))
            .filter(|&(param, arg)| param != arg)
    }

    /// Whether `edge` carries what `value` holds: as an argument, or in the value itself.
    pub fn crosses(&self, function: &Function, edge: EdgeId, value: ValueId) -> bool {
        let mut is_assigned = false;
        let is_argument = self.assignments(function, edge).any(|(param, arg)| {
            is_assigned |= param == value;
            arg == value
        });
        is_argument || !is_assigned && self.is_live_in(value, function.edges[edge].to)
    }

    /// Where the value should be at `reference`: a copy's other end, a tie's, or a fixed register.
    /// For a parameter, it is the argument of the first edge.
    #[inline]
    pub fn hint(&self, function: &Function, reference: &Ref) -> Option<Hint> {
        let inst = reference.pos.inst();
        if reference.is_on_edge() {
            return self.edge_hint(function, reference);
        }
        let access = self.access(reference);
        let other = match (self.insts[inst].kind, access.tied) {
            (InstrKind::Copy, _) => &self.accesses(inst)[usize::from(access.role.is_def())],
            (_, Some(tied)) if access.fixed().is_none() => &self.accesses(inst)[usize::from(tied)],
            _ => return access.fixed().filter(|_| access.offset == 0).map(Hint::Register),
        };
        let pos = if other.role.is_def() { Pos::def(inst) } else { Pos::early(inst) };
        match other.fixed() {
            _ if access.offset != 0 || other.offset != 0 || other.value == access.value => None,
            Some(register) => Some(Hint::Register(register)),
            None => other.has_value().then_some(Hint::Value(other.value, pos)),
        }
    }

    fn edge_hint(&self, function: &Function, reference: &Ref) -> Option<Hint> {
        let param = self.value_of(function.var_lists[reference.index as usize]);
        if reference.kind == RefKind::Argument {
            return Some(Hint::Value(param, self.ranges(param).first()?.start));
        }
        let block = self.insts[reference.pos.inst()].block;
        let first = self.cfg.predecessors(block).first()?;
        let position = reference.index - function.blocks[block].params.start;
        let arg = self.value_of(function.args(first.edge)[position as usize]);
        (arg != param).then(|| Hint::Value(arg, Pos::def(self.cfg.insts(first.from).end - 1)))
    }
}
