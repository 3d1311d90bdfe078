//! Both programs' cells within one point.
//!
//! A cell of the allocation is a bit-vector, read by `extract` and written by `concat`: the solver
//! works out all aliasing. A cell of the source is a list of runs that says what is expected. The
//! allocation's cells have such a list too, but only as a hint of how to word an obligation: were
//! it wrong, the obligation would fail.
//!
//! Undefined bits of the allocation are ones. That loses nothing, since a defined source bit is zero
//! under some interpretation and so cannot always equal a one.

use super::Problem;
use super::terms::{Id, Node, Symbol, Terms};
use regcert_kernel::{Base, Segment, Term};
use regcert_spec::{CellKind, Location, Operand, Piece, Rest, VarId};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Runs of bits, lowest first.
pub type Runs = SmallVec<Segment, 3>;

/// Appends runs, joining each to the one before if it continues it.
pub fn join(runs: &mut Runs, more: impl IntoIterator<Item = Segment>) {
    for run in more.into_iter().filter(|run| run.1 > 0) {
        match runs.last_mut() {
            Some(last) if last.1 < 1 << 15 && last.0.skip(last.1) == run.0 => last.1 += run.1,
            _ => runs.push(run),
        }
    }
}

/// Bits `low..low + width` of `runs`, as far as there are any.
pub fn cut(runs: &[Segment], low: u32, width: u32) -> impl Iterator<Item = Segment> {
    let mut start = 0;
    runs.iter().filter_map(move |run| {
        let (from, to) = (low.max(start), (low + width).min(start + u32::from(run.1)));
        let part =
            (from < to).then(|| Segment(run.0.skip((from - start) as u16), (to - from) as u16));
        start += u32::from(run.1);
        part
    })
}

/// Some bits. Only those of the allocation have a term.
#[derive(Clone, Default)]
pub struct Value {
    pub runs: Runs,
    pub term: Option<Id>,
}

impl Value {
    pub fn append(&mut self, high: Value, terms: &mut Terms) {
        join(&mut self.runs, high.runs);
        self.term = high.term.map(|high| terms.stack(self.term, high)).or(self.term);
    }

    pub fn part(&self, low: u16, width: u16, terms: &mut Terms) -> Value {
        Value {
            runs: cut(&self.runs, low.into(), width.into()).collect(),
            term: self.term.map(|term| terms.extract(term, low, width)),
        }
    }

    /// Undefined bits or zeros.
    pub fn filled(with: Term, width: u16, in_allocation: bool, terms: &mut Terms) -> Value {
        let node = if with == Term::ZERO { Node::Number(0) } else { Node::Ones };
        Value {
            runs: SmallVec::from([Segment(with, width)]),
            term: (in_allocation && width > 0).then(|| terms.add(node, width)),
        }
    }
}

/// A range of bits in a numbered cell.
#[derive(Clone, Copy)]
pub struct Field {
    pub cell: u32,
    pub low: u16,
    pub width: u16,
}

pub type Fields = SmallVec<Field, 2>;

pub struct Storage<'a> {
    problem: Problem<'a>,
    /// The width of every cell but the frame's.
    widths: Vec<u16>,
    first_private: Vec<u32>,
    written: FxHashMap<u32, Value>,
    /// If the point lists live-ins: the cells that they cover whole.
    whole_live_ins: Option<SmallVec<u32, 32>>,
}

impl<'a> Storage<'a> {
    pub fn new(problem: Problem<'a>) -> Self {
        let Problem { target, function, .. } = problem;
        let mut widths: Vec<u16> =
            target.cells.iter().chain(&target.cells).map(|cell| cell.width).collect();
        let mut first_private = Vec::new();
        for var in &function.vars {
            first_private.push(widths.len() as u32);
            widths.extend(
                target.shape(var.class).pieces.iter().map(|piece| target.cells[piece.cell].width),
            );
        }
        Self { problem, widths, first_private, written: FxHashMap::default(), whole_live_ins: None }
    }

    pub fn registers(&self) -> u32 {
        self.problem.target.cells.len() as u32
    }

    pub fn is_frame(&self, cell: u32) -> bool {
        cell as usize >= self.widths.len()
    }

    pub fn in_allocation(&self, cell: u32) -> bool {
        cell < self.registers() || self.is_frame(cell)
    }

    pub fn exists(&self, cell: u32) -> bool {
        u64::from(cell)
            < self.widths.len() as u64 + u64::from(self.problem.allocation.frame_size).div_ceil(8)
    }

    pub fn width(&self, cell: u32) -> u16 {
        self.widths.get(cell as usize).copied().unwrap_or(64)
    }

    pub fn kind(&self, cell: u32) -> CellKind {
        let is_register = cell < 2 * self.registers();
        if is_register {
            self.problem.target.cells[(cell % self.registers()) as usize].kind
        } else {
            CellKind::General
        }
    }

    pub fn whole(&self, cell: u32) -> Field {
        Field { cell, low: 0, width: self.width(cell) }
    }

    pub fn piece(&self, piece: Piece, in_allocation: bool) -> Field {
        Field {
            cell: u32::from(piece.cell.0) + if in_allocation { 0 } else { self.registers() },
            low: piece.offset,
            width: piece.width,
        }
    }

    pub fn private(&self, var: VarId) -> Fields {
        let pieces = &self.problem.target.shape(self.problem.function.vars[var].class).pieces;
        let field =
            |(piece, cell): (&Piece, u32)| Field { cell, low: piece.offset, width: piece.width };
        pieces.iter().zip(self.first_private[var.index()]..).map(field).collect()
    }

    pub fn location(&self, location: Location, width: u16, in_allocation: bool) -> Fields {
        match location {
            Location::Reg(register) => {
                let pieces = self.problem.target.registers[register].pieces.iter();
                narrow(pieces.map(|&piece| self.piece(piece, in_allocation)), 0, width)
            }
            Location::Slot(byte) => {
                let (first, skip) = (self.widths.len() as u32 + byte / 8, 8 * (byte % 8) as u16);
                narrow(
                    (0..(skip + width).div_ceil(64))
                        .map(|word| self.whole(first + u32::from(word))),
                    skip,
                    width,
                )
            }
            Location::Missing => Fields::new(),
        }
    }

    pub fn operand(&self, operand: Operand, width: u16) -> Fields {
        match operand {
            Operand::Var { var, offset, .. } => {
                narrow(self.private(var).into_iter(), offset, width)
            }
            Operand::Reg(register) => self.location(Location::Reg(register), width, false),
            Operand::Undefined => Fields::new(),
        }
    }

    /// Starts a point. Its live-ins, if it lists any, are all that is left of the general cells.
    pub fn start(&mut self, live_ins: Option<Fields>, terms: &mut Terms) {
        self.written.clear();
        self.written.shrink_to(256);
        self.whole_live_ins = live_ins.as_ref().map(|fields| {
            fields
                .iter()
                .filter(|field| field.width == self.width(field.cell))
                .map(|field| field.cell)
                .collect()
        });
        for field in live_ins.into_iter().flatten() {
            if self.is_touched(field.cell) {
                let value = self.at_start(field.cell, terms).part(field.low, field.width, terms);
                self.write(field, value, Rest::Keeps, terms);
            }
        }
    }

    fn is_left_out(&self, cell: u32) -> bool {
        let is_general = cell < self.registers() && self.kind(cell) == CellKind::General;
        is_general && self.whole_live_ins.as_ref().is_some_and(|cells| !cells.contains(&cell))
    }

    /// Whether the point has written the cell so far.
    pub fn is_touched(&self, cell: u32) -> bool {
        self.written.contains_key(&cell) || self.is_left_out(cell)
    }

    pub fn at_start(&self, cell: u32, terms: &mut Terms) -> Value {
        let term = self
            .in_allocation(cell)
            .then(|| terms.add(Node::Symbol(Symbol::Cell(cell)), self.width(cell)));
        Value { runs: SmallVec::from([Segment(Term(Base::Cell(cell), 0), self.width(cell))]), term }
    }

    /// What a cell holds now, whatever its kind.
    pub fn contents(&self, field: Field, terms: &mut Terms) -> Value {
        match self.written.get(&field.cell) {
            Some(value) => value.part(field.low, field.width, terms),
            None if self.is_left_out(field.cell) => {
                Value::filled(Term::UNDEFINED, field.width, true, terms)
            }
            None => self.at_start(field.cell, terms).part(field.low, field.width, terms),
        }
    }

    pub fn read(&self, field: Field, terms: &mut Terms) -> Value {
        match self.kind(field.cell) {
            CellKind::Zero => {
                Value::filled(Term::ZERO, field.width, self.in_allocation(field.cell), terms)
            }
            _ => self.contents(field, terms),
        }
    }

    pub fn write(&mut self, field: Field, value: Value, rest: Rest, terms: &mut Terms) {
        if self.kind(field.cell) == CellKind::Zero {
            return;
        }
        let (cell, end, in_allocation) =
            (field.cell, field.low + field.width, self.in_allocation(field.cell));
        let around = |low: u16, width: u16, rest: Rest, terms: &mut Terms| match rest {
            _ if width == 0 => Value::default(),
            Rest::Keeps => self.contents(Field { cell, low, width }, terms),
            Rest::Zeroes => Value::filled(Term::ZERO, width, in_allocation, terms),
            Rest::Trashes => Value::filled(Term::UNDEFINED, width, in_allocation, terms),
        };
        let mut whole =
            around(0, field.low, if rest == Rest::Zeroes { Rest::Keeps } else { rest }, terms);
        let above = around(end, self.width(cell) - end, rest, terms);
        whole.append(value, terms);
        whole.append(above, terms);
        self.written.insert(cell, whole);
    }

    pub fn undefine(&mut self, field: Field, terms: &mut Terms) {
        let value =
            Value::filled(Term::UNDEFINED, field.width, self.in_allocation(field.cell), terms);
        self.write(field, value, Rest::Keeps, terms);
    }
}

/// Bits `low..low + width` of the fields laid end to end.
fn narrow(fields: impl Iterator<Item = Field>, low: u16, width: u16) -> Fields {
    let mut start = 0;
    let narrowed = fields.filter_map(|field| {
        let (from, to) = (low.max(start), (low + width).min(start + field.width));
        let part = (from < to).then(|| Field {
            cell: field.cell,
            low: field.low + (from - start),
            width: to - from,
        });
        start += field.width;
        part
    });
    narrowed.collect()
}
