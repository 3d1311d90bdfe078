//! How many values the registers can hold at a point. Each limit is one of Hall's conditions: a set
//! of cells, and the values that can be nowhere else.

use crate::source::Source;
use regcert_spec::model::{Access, Origin, ValueId, accepts_slot, fixed_register, positions, tie};
use regcert_spec::{CellId, CellKind, Constraint, EdgeId, InstId, Piece, RegId, Role};
use smallvec::SmallVec;

/// Something that takes a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Item {
    /// The value stays in a register throughout.
    Kept(ValueId),
    /// The value is in a register when the uses are read.
    Read(ValueId),
    /// The def at this position goes to a register.
    Written(usize),
}

/// More items than cells.
pub(super) struct Limit {
    pub bank: u8,
    pub cells: usize,
    pub items: Vec<Item>,
}

type Cells = SmallVec<CellId, 8>;

/// The over-full sets of one bank at one place.
pub(super) struct Pressure<'a> {
    source: &'a Source<'a>,
    bank: u8,
    limits: &'a mut Vec<Limit>,
}

impl<'a> Pressure<'a> {
    pub fn new(source: &'a Source<'a>, bank: u8, limits: &'a mut Vec<Limit>) -> Self {
        Self { source, bank, limits }
    }

    fn pool(&self) -> &'a [CellId] {
        self.source.values.pools.cells(self.bank)
    }

    fn cell(&self, register: RegId) -> CellId {
        self.source.target.registers[register].pieces[0].cell
    }

    fn add(&mut self, cells: usize, items: impl Iterator<Item = Item> + Clone) {
        if items.clone().count() > cells {
            self.limits.push(Limit { bank: self.bank, cells, items: items.collect() });
        }
    }

    /// The cells whose bits up to `bit` survive `clobbers`, other than `blocked`.
    fn surviving(&self, clobbers: &[Piece], blocked: &[CellId], bit: u16) -> Cells {
        let hit: Vec<_> =
            clobbers.iter().filter(|piece| piece.offset <= bit).map(|piece| piece.cell).collect();
        self.pool()
            .iter()
            .copied()
            .filter(|cell| !blocked.contains(cell) && !hit.contains(cell))
            .collect()
    }

    /// A cell that loses only its high bits still holds narrow values.
    fn wide_survivors(&mut self, clobbers: &[Piece], blocked: &[CellId], through: &[ValueId]) {
        let mut bits: Vec<_> =
            clobbers.iter().map(|piece| piece.offset).filter(|&bit| bit > 0).collect();
        bits.sort_unstable();
        bits.dedup();
        let values = &self.source.values.values;
        for bit in bits {
            let wide = through.iter().filter(move |&&value| values[value].width > bit);
            self.add(
                self.surviving(clobbers, blocked, bit).len(),
                wide.map(|&value| Item::Kept(value)),
            );
        }
    }

    pub fn edge(&mut self, edge: EdgeId) {
        let source = self.source;
        let Some(effect) = &source.function.edges[edge].effect else { return };
        let crosses = |&value: &ValueId| {
            let value = &source.values.values[value];
            value.bank == self.bank && !matches!(value.origin, Origin::Undefined | Origin::Edge(..))
        };
        let mut through: Vec<_> =
            source.carried(edge).map(|(before, _)| before).filter(crosses).collect();
        through.sort_unstable();
        through.dedup();
        let blocked: Cells = effect.defs.iter().map(|&register| self.cell(register)).collect();
        self.add(
            self.surviving(&effect.clobbers, &blocked, 0).len(),
            through.iter().map(|&value| Item::Kept(value)),
        );
        self.wide_survivors(&effect.clobbers, &blocked, &through);
    }

    /// `through` are the values of the bank that are live before and after. An `optional`
    /// instruction may not run, so none of its clobbers and fixed registers are certain.
    pub fn point(&mut self, inst: InstId, through: &[ValueId], optional: bool) {
        let (source, function, bank) = (self.source, self.source.function, self.bank);
        let op = function.op(inst);
        let fixed = |position| fixed_cell(source, inst, position).filter(|_| !optional);
        let defs: SmallVec<&Access, 4> = source
            .defs(inst)
            .filter(|def| def.bank == bank && self.takes_a_cell(inst, def))
            .collect();
        let reads: SmallVec<_, 8> = source
            .reads(inst)
            .filter(|&(_, value)| source.values.values[value].bank == bank)
            .collect();
        let blocked: Cells = defs.iter().filter_map(|def| fixed(def.position)).collect();
        let clobbers = if optional { &[][..] } else { &op.clobbers };
        let safe = self.surviving(clobbers, &blocked, 0);
        let is_late = |value| {
            let is_certain = |position: usize| {
                op.operands[position].role == Role::LateUse
                    && !accepts_slot(function, inst, position)
            };
            reads
                .iter()
                .any(|&(position, read)| read == value && positions(op, position).all(is_certain))
        };
        let mut read: SmallVec<_, 8> = reads.iter().map(|&(_, value)| value).collect();
        read.sort_unstable();
        read.dedup();
        let lasting = (through
            .iter()
            .filter(|&&value| !is_late(value))
            .map(|&value| Item::Kept(value)))
        .chain(read.iter().filter(|&&value| is_late(value)).map(|&value| Item::Read(value)));
        let free_defs =
            defs.iter().map(|def| def.position).filter(|&position| fixed(position).is_none());
        let is_early = |&position: &usize| op.operands[position].role == Role::EarlyDef;
        self.add(
            self.pool().len().saturating_sub(blocked.len()),
            lasting.clone().chain(free_defs.clone().map(Item::Written)),
        );
        if safe.len() + blocked.len() < self.pool().len() {
            self.add(safe.len(), lasting.chain(free_defs.filter(is_early).map(Item::Written)));
        }
        self.wide_survivors(clobbers, &blocked, through);
        let early = defs.iter().filter(|def| {
            op.operands[def.position].tied.is_none() && def.merged == ValueId::UNDEFINED
        });
        let early = early.map(|def| def.position).filter(is_early).map(Item::Written);
        self.reading((inst, optional), (&reads, &read), through, &safe, early);
    }

    /// The limits while the uses of `inst` are read. The cells that are `safe` outlast it.
    fn reading(
        &mut self,
        (inst, optional): (InstId, bool),
        (reads, read): (&[(usize, ValueId)], &[ValueId]),
        through: &[ValueId],
        safe: &[CellId],
        early_defs: impl Iterator<Item = Item>,
    ) {
        let (source, function, op) =
            (self.source, self.source.function, self.source.function.op(inst));
        let mut before: Vec<_> = through
            .iter()
            .filter(|value| !read.contains(value))
            .map(|&value| Item::Kept(value))
            .collect();
        let (mut claimed, mut claimants) = (Cells::new(), SmallVec::<_, 8>::new());
        for &value in read {
            let own = reads.iter().filter(|read| read.1 == value).map(|read| read.0);
            let mut rigid = own.filter(|&position| {
                !optional
                    && positions(op, position).count() == 1
                    && !accepts_slot(function, inst, position)
            });
            let tied = rigid
                .clone()
                .filter(|&position| {
                    tie(op, position).is_some() || op.operands[position].role.is_def()
                })
                .count();
            let mut cells: Cells =
                rigid.by_ref().filter_map(|position| fixed_cell(source, inst, position)).collect();
            cells.sort_unstable();
            cells.dedup();
            let spared = cells.iter().filter(|cell| safe.contains(cell));
            let is_destroyed =
                tied >= cells.len().max(1) || (!cells.is_empty() && spared.clone().count() == 0);
            before.extend(std::iter::repeat_n(Item::Read(value), tied.max(cells.len()).max(1)));
            before.extend((is_destroyed && through.contains(&value)).then_some(Item::Kept(value)));
            claimants.extend(spared.clone().map(|_| value));
            claimed.extend(spared.copied());
        }
        before.extend(early_defs);
        self.add(self.pool().len(), before.into_iter());
        if !claimed.is_empty() {
            let others = through
                .iter()
                .filter(|value| !claimants.contains(value))
                .map(|&value| Item::Kept(value));
            self.add(safe.iter().filter(|cell| !claimed.contains(cell)).count(), others);
        }
    }

    /// A result that nothing reads may go to a register that ignores writes.
    fn takes_a_cell(&self, inst: InstId, def: &Access) -> bool {
        let target = self.source.target;
        let is_zero = |&register: &RegId| target.cells[self.cell(register)].kind == CellKind::Zero;
        def.value != ValueId::UNDEFINED
            || match self.source.function.op(inst).operands[def.position].constraint {
                Constraint::Class(class) | Constraint::ClassOrMemory(class) => {
                    !target.classes[class].members.iter().any(is_zero)
                }
                Constraint::Fixed(_) => true,
                Constraint::Memory | Constraint::Any => false,
            }
    }
}

fn fixed_cell(source: &Source, inst: InstId, position: usize) -> Option<CellId> {
    let register = fixed_register(source.function, inst, position)?;
    Some(source.target.registers[register].pieces[0].cell)
}
