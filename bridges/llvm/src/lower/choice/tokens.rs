//! Runs both programs side by side on tokens, which stand for the low bits of values.

use super::Programs;
use regcert_spec::{
    Action, Allocation, Binding, BlockId, CellId, EdgeId, InstId, Location, Op, OpId, OpKind,
    Operand, StepId, VarId,
};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::{BuildHasher, Hash};

/// 0 is undefined.
type Token = u64;

fn token(of: impl Hash) -> Token {
    FxBuildHasher.hash_one(of) | 1
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Variable(VarId, u16),
    SourceCell(CellId, u16),
    Cell(CellId, u16),
    Slot(u32),
    Nothing,
}

/// An edge, after the block that it leaves.
pub(super) type Way = (BlockId, EdgeId);

pub(super) struct Run<'a> {
    programs: &'a Programs<'a>,
    allocation: &'a Allocation,
    held: FxHashMap<Holder, Token>,
    undo: Vec<(Holder, Token)>,
    /// What each operand last read: parallel to those of the function, and of the allocation.
    source_reads: Vec<Token>,
    reads: Vec<Token>,
    visits: u64,
}

impl<'a> Run<'a> {
    pub fn new(programs: &'a Programs, allocation: &'a Allocation) -> Self {
        Self {
            programs,
            allocation,
            held: FxHashMap::default(),
            undo: Vec::new(),
            source_reads: vec![0; programs.function.operands.len()],
            reads: vec![0; allocation.operands.len()],
            visits: 0,
        }
    }

    /// The present state, for [`Self::rewind`]. The entry's is 0.
    pub fn mark(&self) -> usize {
        self.undo.len()
    }

    pub fn rewind(&mut self, mark: usize) {
        self.held.extend(self.undo.drain(mark..).rev());
    }

    /// Takes an edge, or enters the function, and runs the block there.
    pub fn enter(&mut self, way: Option<Way>) -> BlockId {
        let function = self.programs.function;
        if let Some(on) =
            way.and_then(|(from, edge)| self.allocation.edge_block(function, from, edge))
        {
            self.allocated_block(on);
        }
        let block = way.map_or(BlockId(0), |(_, edge)| function.edges[edge].to);
        self.visits += 1;
        self.source_block(block);
        self.allocated_block(block);
        block
    }

    fn get(&self, holder: Holder) -> Token {
        self.held.get(&holder).copied().unwrap_or_else(|| match holder {
            Holder::SourceCell(cell, offset) | Holder::Cell(cell, offset) => token((cell, offset)),
            _ => 0,
        })
    }

    fn set(&mut self, holder: Holder, value: Token) {
        if holder != Holder::Nothing {
            self.undo.push((holder, self.get(holder)));
            self.held.insert(holder, value);
        }
    }

    /// The token for def `position` of `op`, the `effects`th effect of the block if it is one.
    fn result(&self, op: OpId, position: usize, inputs: &[Token], effects: usize) -> Token {
        match self.programs.function.ops[op].kind {
            OpKind::Undefine => 0,
            OpKind::Copy => inputs[0],
            OpKind::Pure => token((op, position, inputs)),
            _ if self.programs.move_like.contains(&op) => inputs.first().copied().unwrap_or(0),
            _ => token((self.visits, effects, position)),
        }
    }

    fn counts(&self, op: OpId) -> usize {
        usize::from(
            self.programs.function.ops[op].kind.is_effect()
                && !self.programs.move_like.contains(&op),
        )
    }

    fn source_block(&mut self, block: BlockId) {
        let Programs { target, function, .. } = *self.programs;
        let (mut effects, mut inputs) = (0, Vec::new());
        let holder = |operand: &Operand| match *operand {
            Operand::Var { var, offset, .. } => Holder::Variable(var, offset),
            Operand::Reg(id) => Holder::SourceCell(
                target.registers[id].pieces[0].cell,
                target.registers[id].pieces[0].offset,
            ),
            Operand::Undefined => Holder::Nothing,
        };
        for inst in function.inst_ids(block) {
            let (id, op, operands) =
                (function.insts[inst].op, function.op(inst), function.operands(inst));
            inputs.clear();
            for position in positions(op, false) {
                inputs.push(self.get(holder(&operands[position])));
                self.source_reads[function.insts[inst].operands.range().start + position] =
                    inputs[inputs.len() - 1];
            }
            for position in positions(op, true) {
                self.set(holder(&operands[position]), self.result(id, position, &inputs, effects));
            }
            effects += self.counts(id);
        }
    }

    fn allocated_block(&mut self, block: BlockId) {
        let (Programs { target, function, variants, .. }, allocation) =
            (*self.programs, self.allocation);
        let (mut effects, mut inputs) = (0, Vec::new());
        let holder = |at: usize| match allocation.operands[at].location {
            Location::Reg(id) => Holder::Cell(
                target.registers[id].pieces[0].cell,
                target.registers[id].pieces[0].offset,
            ),
            Location::Slot(byte) => Holder::Slot(byte),
            Location::Missing => Holder::Nothing,
        };
        for step in allocation.step_ids(block) {
            let operands = allocation.steps[step].operands.range();
            operands.clone().for_each(|at| self.reads[at] = self.get(holder(at)));
            let action = allocation.steps[step].action;
            let (base, bindings) = match action {
                Action::Op(op) => (op, None),
                Action::Variant(id) => (variants[id].base, Some(&variants[id].bindings)),
                Action::Move(_) => {
                    self.set(holder(operands.start), self.reads[operands.start + 1]);
                    continue;
                }
                Action::Forget => continue,
            };
            inputs.clear();
            inputs.extend(
                positions(&function.ops[base], false)
                    .map(|position| self.read(step, action, position)),
            );
            for position in positions(&function.ops[base], true) {
                let own = match bindings.map(|bindings| &bindings[position]) {
                    None => position,
                    Some(Binding::Operand(own)) => usize::from(*own),
                    Some(_) => continue,
                };
                self.set(
                    holder(operands.start + own),
                    self.result(base, position, &inputs, effects),
                );
            }
            effects += self.counts(base);
        }
    }

    /// What `step`, doing `action`, last read for this use of its source op.
    fn read(&self, step: StepId, action: Action, position: usize) -> Token {
        let reads = &self.reads[self.allocation.steps[step].operands.range()];
        let read = |own: usize| reads.get(own).copied().unwrap_or(0);
        let Action::Variant(id) = action else { return read(position) };
        match &self.programs.variants[id].bindings[position] {
            Binding::Operand(own) => read(usize::from(*own)),
            Binding::Computed { op, inputs } => {
                let inputs: Vec<Token> = inputs.iter().map(|&own| read(own.into())).collect();
                self.result(*op, 0, &inputs, 0)
            }
            Binding::Absent => 0,
        }
    }

    /// How many uses of `inst` differ from what `step` last read for them, doing `action`.
    pub fn misreads(&self, step: StepId, action: Action, inst: Option<InstId>) -> usize {
        let Some(inst) = inst else { return 0 };
        let function = self.programs.function;
        let expected = &self.source_reads[function.insts[inst].operands.range()];
        let differs = |&position: &usize| {
            expected[position] != 0 && expected[position] != self.read(step, action, position)
        };
        positions(function.op(inst), false).filter(differs).count()
    }
}

/// The positions of the defs of `op`, or of its uses.
fn positions(op: &Op, defs: bool) -> impl Iterator<Item = usize> {
    (0..op.operands.len()).filter(move |&position| op.operands[position].role.is_def() == defs)
}
