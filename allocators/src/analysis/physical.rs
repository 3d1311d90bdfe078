//! Where the physical registers that the source names are live.
//!
//! The walk follows exact bit ranges, since a def of `ax` does not end the life of all of `eax`.
//! The result is by unit.

use super::{Access, InstrKind, Pos, Program, Range, Timelines};
use crate::machine::{ClobberId, Machine, Unit};
use regcert_spec::{BlockId, CellId, Piece, RegId, Rest};
use rustc_hash::FxHashSet;

/// Where physical registers hold something that will be read, or are being written.
#[derive(Default)]
pub struct Physical {
    /// By unit.
    pub(super) timelines: Timelines,
    /// Sorted.
    live_ins: Vec<(BlockId, Piece)>,
    /// Cells above whose read bits a copy may rely on zeros.
    zero_sources: Vec<CellId>,
    /// Reserved cells that the function writes.
    changing: Vec<CellId>,
    /// The bits that are live where the walk is, and up to where.
    live: Vec<(Piece, Pos)>,
    live_outs: FxHashSet<(BlockId, Piece)>,
}

impl Physical {
    /// Whether the source uses `unit` at `pos`.
    #[inline]
    pub fn is_live(&self, unit: Unit, pos: Pos) -> bool {
        self.timelines.contains(unit.index(), pos)
    }

    /// The points at which the source uses `unit`, one to a bit. It is empty if there are none.
    #[inline]
    pub fn points(&self, unit: Unit) -> &[u64] {
        self.timelines.row(unit.index())
    }

    /// Whether the source uses `unit` anywhere in `range`.
    #[inline]
    pub fn meets(&self, unit: Unit, range: Range) -> bool {
        self.timelines.meets(unit.index(), range)
    }

    /// Whether the source uses any of `units` at `pos`.
    #[inline]
    pub fn any_live(&self, units: &[Unit], pos: Pos) -> bool {
        !self.timelines.words().is_empty() && units.iter().any(|&unit| self.is_live(unit, pos))
    }

    /// The bits that are live on entry to `block`, with any above them that must stay zero.
    pub(crate) fn live_in(&self, machine: &Machine, block: BlockId) -> impl Iterator<Item = Piece> {
        let rest = &self.live_ins[self.live_ins.partition_point(|entry| entry.0 < block)..];
        rest.iter().take_while(move |entry| entry.0 == block).map(|&(_, piece)| {
            let has_zeros = self.zero_sources.contains(&piece.cell);
            machine.with_rest(piece, if has_zeros { Rest::Zeroes } else { Rest::Keeps })
        })
    }

    /// Whether `register` holds the same bits throughout the function.
    pub fn is_constant(&self, machine: &Machine, register: RegId) -> bool {
        let mut cells = machine.target.registers[register].pieces.iter().map(|piece| piece.cell);
        cells.all(|cell| !machine.is_general(cell) && !self.changing.contains(&cell))
    }

    pub(super) fn compute(&mut self, machine: &Machine, program: &Program) {
        self.timelines.reset(machine.unit_count(), program.insts.len());
        self.live_ins.clear();
        self.zero_sources.clear();
        self.changing.clear();
        if !self.live_outs.is_empty() {
            self.live_outs = FxHashSet::default();
        }
        if !program.insts.iter().any(|inst| inst.has_physical) {
            return;
        }
        for &set in &program.clobber_sets {
            machine.clobbers(set).pieces.iter().for_each(|piece| self.note_write(machine, piece));
        }
        for &block in &program.cfg.order {
            self.walk(machine, program, block, true);
        }
        let mut next = 0;
        while let Some(&(block, piece)) = self.live_ins.get(next) {
            next += 1;
            for incoming in program.cfg.predecessors(block) {
                self.live.push((piece, program.cfg.range(incoming.from).end));
                self.clobber(machine, program.edge_clobbers[incoming.edge.index()]);
                self.live.retain(|&(piece, _)| self.live_outs.insert((incoming.from, piece)));
                self.walk(machine, program, incoming.from, false);
            }
        }
        self.live_ins.sort_unstable();
        self.live_ins.dedup();
    }

    fn note_write(&mut self, machine: &Machine, piece: &Piece) {
        let is_reserved = machine.target.cells[piece.cell].kind == regcert_spec::CellKind::Reserved;
        if is_reserved && !self.changing.contains(&piece.cell) {
            self.changing.push(piece.cell);
        }
    }

    /// Walks `block` backwards. Only its first walk looks at its uses.
    fn walk(&mut self, machine: &Machine, program: &Program, block: BlockId, is_first: bool) {
        for inst in program.cfg.insts(block).rev() {
            if !is_first && self.live.is_empty() {
                return;
            }
            let instr = &program.insts[inst];
            if !instr.has_physical {
                self.clobber(machine, instr.clobbers);
                continue;
            }
            let accesses = program.accesses(inst);
            for access in accesses.iter().filter(|it| it.is_physical && it.role.is_def()) {
                self.write(machine, access, inst);
            }
            self.clobber(machine, instr.clobbers);
            for access in
                accesses.iter().filter(|it| it.is_physical && !it.role.is_def() && is_first)
            {
                let zeros = instr.kind == InstrKind::Copy && accesses[0].rest == Rest::Zeroes;
                for piece in machine.bits(access.fixed().unwrap_or_default(), 0, access.width) {
                    self.read(machine, piece, access.range(inst).end, zeros);
                }
            }
        }
        let start = program.cfg.range(block).start;
        while let Some((piece, end)) = self.live.pop() {
            self.mark(machine, piece, Range::new(start, end));
            self.live_ins.push((block, piece));
        }
    }

    fn read(&mut self, machine: &Machine, piece: Piece, end: Pos, with_zeros: bool) {
        if !machine.is_general(piece.cell) {
            return;
        }
        if with_zeros && !self.zero_sources.contains(&piece.cell) {
            self.zero_sources.push(piece.cell);
        }
        match self.live.iter_mut().find(|live| live.0 == piece) {
            Some(live) => live.1 = live.1.max(end),
            None => self.live.push((piece, end)),
        }
    }

    fn write(&mut self, machine: &Machine, access: &Access, inst: usize) {
        let (range, register) = (access.range(inst), access.fixed().unwrap_or_default());
        for unit in machine.damage(register, access.rest) {
            self.timelines.mark(unit.index(), range);
        }
        for piece in machine.bits(register, 0, access.width) {
            self.note_write(machine, &piece);
            self.kill(machine, machine.with_rest(piece, access.rest), Some(range.start));
        }
    }

    #[inline]
    fn clobber(&mut self, machine: &Machine, set: ClobberId) {
        if !self.live.is_empty() && set != ClobberId::NONE {
            machine.clobbers(set).pieces.iter().for_each(|&piece| self.kill(machine, piece, None));
        }
    }

    /// Ends the life of `dead`. If it is defined at a point, it is live from there.
    fn kill(&mut self, machine: &Machine, dead: Piece, defined: Option<Pos>) {
        let part = |low: u16, high: u16| {
            (low < high).then(|| Piece { cell: dead.cell, offset: low, width: high - low })
        };
        for index in (0..self.live.len()).rev() {
            let (piece, end) = self.live[index];
            if piece.cell != dead.cell {
                continue;
            }
            let (low, high) = (piece.offset, piece.offset + piece.width);
            let (from, to) = (low.max(dead.offset), high.min(dead.offset + dead.width));
            let Some(shared) = part(from, to) else { continue };
            if let Some(start) = defined {
                self.mark(machine, shared, Range::new(start, end));
            }
            self.live.swap_remove(index);
            for rest in [part(low, from), part(to, high)].into_iter().flatten() {
                self.live.push((rest, end));
            }
        }
    }

    fn mark(&mut self, machine: &Machine, piece: Piece, range: Range) {
        machine.units_of(piece).for_each(|unit| self.timelines.mark(unit.index(), range));
    }
}
