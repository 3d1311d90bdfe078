//! Which registers of an allocation hold something that is still needed. LLVM's later passes
//! need to be told, through live-ins and flags, and the proof then checks what they were told.

use super::side_exits::{SideExit, find_side_exits};
use crate::Source;
use regcert_spec::{
    Action, Allocation, BlockId, CellId, CellKind, EdgeEffect, Function, InstId, Location, Operand,
    OperandSpec, Piece, RegId, Rest, Role, StepId, Target,
};

/// For each cell, how many of its low bits may be needed. LLVM's view is no finer.
#[derive(Clone, PartialEq)]
pub(super) struct Live(Vec<u16>);

/// How a step accesses one register.
#[derive(Clone, Copy)]
pub(super) struct Access {
    /// The operand's position.
    pub position: usize,
    pub register: RegId,
    pub role: Role,
    pub rest: Rest,
}

/// An allocation, read for the registers that it touches.
pub(super) struct Code<'a> {
    pub target: &'a Target,
    pub function: &'a Function,
    pub allocation: &'a Allocation,
    /// By operand of the allocation: whether it is a use whose contents do not matter.
    pub ignored: Vec<bool>,
    pub side_exits: Vec<SideExit>,
}

/// By block: what is needed at its two ends.
pub(super) struct Liveness {
    pub live_ins: Vec<Live>,
    pub live_outs: Vec<Live>,
}

/// How what a block needs on entry is needed at the end of another.
#[derive(Clone, Copy)]
enum Predecessor<'a> {
    Edge(BlockId, Option<&'a EdgeEffect>),
    /// LLVM assumes that the edge leaves at the end of its own block, so nothing before that may
    /// kill a live-in.
    EndOfSideExit(&'a SideExit),
}

/// By operand of the allocation: whether it is a use of nothing in particular.
fn ignored_uses(
    function: &Function,
    allocation: &Allocation,
    counterparts: &[Option<InstId>],
) -> Vec<bool> {
    let mut ignored: Vec<_> = allocation.operands.iter().map(|placed| placed.flags.undef).collect();
    for (step, inst) in allocation.steps.iter().zip(counterparts) {
        if let (Action::Op(_), Some(inst)) = (step.action, inst) {
            for (ignored, operand) in
                ignored[step.operands.range()].iter_mut().zip(function.operands(*inst))
            {
                *ignored |= *operand == Operand::Undefined;
            }
        }
    }
    ignored
}

impl<'a> Code<'a> {
    pub fn new(
        source: &'a Source,
        allocation: &'a Allocation,
        counterparts: &[Option<InstId>],
    ) -> Self {
        let Source { target, function, origin, .. } = source;
        let ignored = ignored_uses(function, allocation, counterparts);
        Self {
            target,
            function,
            allocation,
            ignored,
            side_exits: find_side_exits(function, origin),
        }
    }

    /// The register operands of `step`, but for ignored uses.
    pub fn accesses(&self, step: StepId) -> impl Iterator<Item = Access> + Clone {
        let first = self.allocation.steps[step].operands.start as usize;
        self.allocation.operands(step).iter().enumerate().filter_map(move |(position, placed)| {
            let Location::Reg(register) = placed.location else { return None };
            let (role, rest) = self.role(step, position);
            (!self.ignored[first + position]).then_some(Access { position, register, role, rest })
        })
    }

    pub fn role(&self, step: StepId, position: usize) -> (Role, Rest) {
        match (self.allocation.form(self.function, step), self.allocation.steps[step].action) {
            (Some((_, op)), _) => {
                let OperandSpec { role, rest, .. } = op.operands[position];
                (role, rest)
            }
            (None, _) if position == 1 => (Role::Use, Rest::Keeps),
            (None, Action::Move(rule)) => (Role::Def, self.target.moves[rule].rest),
            (None, _) => (Role::Def, Rest::Trashes),
        }
    }

    /// The bits that `step` makes undefined.
    pub fn clobbers(&self, step: StepId) -> &[Piece] {
        match (self.allocation.form(self.function, step), self.allocation.steps[step].action) {
            (Some((_, op)), _) => &op.clobbers,
            (None, Action::Move(rule)) => &self.target.moves[rule].clobbers,
            (None, _) => &[],
        }
    }

    /// What is needed on entering and on leaving each block.
    pub fn compute_liveness(&self) -> Liveness {
        let nothing = Live(vec![0; self.target.cells.len()]);
        let count = self.allocation.blocks.len();
        let (mut ins, mut outs) = (vec![nothing.clone(); count], vec![nothing; count]);
        let mut predecessors = vec![Vec::new(); count];
        for block in self.allocation.block_ids() {
            for (position, to) in self.allocation.successors(block).iter().enumerate() {
                predecessors[to.index()]
                    .push(Predecessor::Edge(block, self.edge_effect(block, position)));
            }
        }
        for exit in &self.side_exits {
            predecessors[exit.to.index()].push(Predecessor::EndOfSideExit(exit));
        }
        let (mut pending, mut queued) =
            (Vec::from_iter(self.allocation.block_ids()), vec![true; count]);
        while let Some(block) = pending.pop() {
            queued[block.index()] = false;
            let mut live = outs[block.index()].clone();
            for step in self.allocation.step_ids(block).rev() {
                live.undo_defs(self, step);
                live.undo_clobbers(self.clobbers(step));
                live.undo_uses(self, step);
            }
            if live == ins[block.index()] {
                continue;
            }
            for &predecessor in &predecessors[block.index()] {
                let (from, changed) = match predecessor {
                    Predecessor::Edge(from, effect) => {
                        (from, effect.map(|effect| live.before_edge(self.target, effect)))
                    }
                    Predecessor::EndOfSideExit(exit) => {
                        (exit.last, Some(self.get_live_across(exit, &live)))
                    }
                };
                let grew = outs[from.index()].merge(changed.as_ref().unwrap_or(&live));
                if grew && !std::mem::replace(&mut queued[from.index()], true) {
                    pending.push(from);
                }
            }
            ins[block.index()] = live;
        }
        Liveness { live_ins: ins, live_outs: outs }
    }

    /// The part of `live_in`, which the successor of `exit` needs, that neither the unwinder nor the
    /// terminator's clobbers overwrite.
    pub fn get_live_across(&self, exit: &SideExit, live_in: &Live) -> Live {
        let mut live = match self.edge_effect(exit.from, exit.index) {
            Some(effect) => live_in.before_edge(self.target, effect),
            None => live_in.clone(),
        };
        if let Some(terminator) = self.allocation.step_ids(exit.from).next_back() {
            live.undo_clobbers(self.clobbers(terminator));
        }
        live
    }

    fn edge_effect(&self, block: BlockId, position: usize) -> Option<&EdgeEffect> {
        let edges = self.function.blocks.get(block.index())?.edges;
        self.function.edges[edges.start as usize + position].effect.as_deref()
    }
}

impl Live {
    /// How many low bits of `cell` are needed.
    pub fn bits(&self, cell: CellId) -> u16 {
        self.0[cell.index()]
    }

    /// The cells that are needed.
    pub fn cells(&self) -> impl Iterator<Item = CellId> {
        (0..self.0.len()).map(CellId::new).filter(|cell| self.bits(*cell) > 0)
    }

    /// Whether later passes may be told that nothing in `register` is needed.
    pub fn is_free(&self, target: &Target, register: RegId) -> bool {
        let free =
            |cell: CellId| target.cells[cell].kind == CellKind::General && self.bits(cell) == 0;
        target.registers[register].pieces.iter().all(|piece| free(piece.cell))
    }

    pub fn undo_defs(&mut self, code: &Code, step: StepId) {
        for def in code.accesses(step).filter(|access| access.role.is_def()) {
            for piece in &code.target.registers[def.register].pieces {
                match def.rest {
                    Rest::Keeps => self.undo_clobbers(&[*piece]),
                    Rest::Zeroes => self.lower(piece.cell, piece.offset),
                    Rest::Trashes => self.lower(piece.cell, 0),
                }
            }
        }
    }

    pub fn undo_clobbers(&mut self, pieces: &[Piece]) {
        for piece in pieces {
            if self.bits(piece.cell) <= piece.offset + piece.width {
                self.lower(piece.cell, piece.offset);
            }
        }
    }

    pub fn undo_uses(&mut self, code: &Code, step: StepId) {
        for read in code.accesses(step).filter(|access| !access.role.is_def()) {
            for piece in &code.target.registers[read.register].pieces {
                if code.target.cells[piece.cell].kind == CellKind::General {
                    let bits = &mut self.0[piece.cell.index()];
                    *bits = (*bits).max(piece.offset + piece.width);
                }
            }
        }
    }

    fn lower(&mut self, cell: CellId, bits: u16) {
        self.0[cell.index()] = self.bits(cell).min(bits);
    }

    fn before_edge(&self, target: &Target, effect: &EdgeEffect) -> Self {
        let mut live = self.clone();
        for piece in effect.defs.iter().flat_map(|def| &target.registers[*def].pieces) {
            live.lower(piece.cell, 0);
        }
        live.undo_clobbers(&effect.clobbers);
        live
    }

    /// Adds what `other` needs, and says whether that was anything new.
    fn merge(&mut self, other: &Self) -> bool {
        let mut grew = false;
        for (mine, theirs) in self.0.iter_mut().zip(&other.0) {
            grew |= *theirs > *mine;
            *mine = (*mine).max(*theirs);
        }
        grew
    }
}
