//! The reference interpreter: rules E1 to E7, one bit at a time, written to be read.
//!
//! It runs a function and a legal allocation of it side by side along one path, and stops at the
//! first effect that reads the wrong bits.

mod allocated;
mod history;
mod path;
mod source;
mod storage;
mod value;

pub use history::{History, Holder, Overwrite};
pub use path::{Move, Path, list_steps, random_path};
pub use storage::Write;
pub use value::Origin;

use crate::{
    Allocation, Binding, BlockId, CellId, EdgeId, Function, InstId, Location, Op, OpId, Operand,
    Rest, StepId, Target, VarId,
};
use std::ops::Range;
use storage::{Storage, Stored, of_location, of_operand};
use value::{Bit, Values};

/// What a run of bits is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// Undefined.
    Undefined,
    /// Zero.
    Zero,
    /// Bits of a value.
    Value {
        /// Where the value came from.
        origin: Origin,
        /// Which bit of it the run starts with.
        bit: u16,
    },
}

/// An effect that reads other bits than it does in the source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WrongRead {
    /// The path up to the block of the read.
    pub path: Path,
    /// The source instruction.
    pub inst: InstId,
    /// Its allocated counterpart.
    pub step: StepId,
    /// The use's position in the source instruction.
    pub operand: usize,
    /// Where the allocation reads it; `None` where a variant computes it.
    pub location: Option<Location>,
    /// The first run of wrong bits in the operand.
    pub bits: Range<u16>,
    /// What the source reads there.
    pub expected: Content,
    /// What the allocation reads.
    pub found: Content,
    /// What put that there.
    pub write: Write,
    /// What made those bits, if moves have carried them since; otherwise the same as `write`.
    pub first_write: Write,
}

/// Runs `path` on a legal allocation. It stops early at a move that cannot be made.
pub fn run(
    target: &Target,
    function: &Function,
    allocation: &Allocation,
    path: &Path,
) -> Result<(), Box<WrongRead>> {
    Machine::new(target, function, allocation).run_path(path)
}

/// The state at the first return of the returns-twice call that ends `block`.
struct FirstReturn<'a> {
    block: BlockId,
    source: Storage<'a>,
    allocated: Storage<'a>,
}

struct Machine<'a> {
    target: &'a Target,
    function: &'a Function,
    allocation: &'a Allocation,
    values: Values,
    source: Storage<'a>,
    allocated: Storage<'a>,
    /// The latest of each call.
    returned: Vec<FirstReturn<'a>>,
}

/// For each position of an op: the bits that a use reads or that a def writes, or none.
type OperandBits = Vec<Vec<Bit>>;

fn bits(stored: &[Stored]) -> Vec<Bit> {
    stored.iter().map(|stored| stored.bit).collect()
}

impl<'a> Machine<'a> {
    fn new(target: &'a Target, function: &'a Function, allocation: &'a Allocation) -> Self {
        let mut values = Values::default();
        (0..target.cells.len())
            .for_each(|cell| _ = values.make(Origin::Entry(CellId::new(cell)), &[], 0));
        let (source, allocated) = (Storage::new(target), Storage::new(target));
        Self { target, function, allocation, values, source, allocated, returned: Vec::new() }
    }

    fn run_path(&mut self, path: &Path) -> Result<(), Box<WrongRead>> {
        for (taken, block) in path.blocks(self.function).enumerate() {
            let next = path.moves.get(taken).copied();
            let goes_on = self.block(block, next).map_err(|mut wrong| {
                wrong.path.moves = path.moves[..taken].to_vec();
                wrong
            })?;
            if !goes_on {
                break;
            }
        }
        Ok(())
    }

    /// Runs a block and the move that leaves it, if that move can be made.
    fn block(&mut self, block: BlockId, next: Option<Move>) -> Result<bool, Box<WrongRead>> {
        let (function, allocation) = (self.function, self.allocation);
        self.enter(block);
        let second_return = match next {
            Some(Move::ReturnAgain { before, block }) => Some((before, block)),
            _ => None,
        };
        let is_interrupted = |step: StepId| second_return.is_some_and(|(before, _)| before == step);
        let mut steps = allocation.step_ids(block);
        for inst in function.inst_ids(block) {
            let op = function.op(inst);
            if !op.kind.is_effect() {
                self.source_inst(inst);
                continue;
            }
            let Some(step) =
                steps.find(|&step| is_interrupted(step) || !self.run_unless_effect(step))
            else {
                return Ok(false);
            };
            if let Some((_, call)) = second_return.filter(|_| is_interrupted(step)) {
                if inst == function.terminator(block) && function.ends_with_jump(block) {
                    self.skip_jump(block);
                }
                return Ok(self.return_again(call));
            }
            self.compare_reads(inst, step)?;
            self.define_effect(inst, step);
        }
        let is_taken = |&edge: &EdgeId| {
            let edge_block = allocation.edge_block(function, block, edge);
            next == Some(Move::Edge(edge))
                || edge_block.is_some_and(|own| allocation.step_ids(own).any(is_interrupted))
        };
        let Some(edge) = function.edge_ids(block).find(is_taken) else { return Ok(false) };
        if path::is_first_return(function, block, edge) {
            self.returned.retain(|earlier| earlier.block != block);
            self.returned.push(FirstReturn {
                block,
                source: self.source.clone(),
                allocated: self.allocated.clone(),
            });
            self.source.time += 1;
        }
        self.take_edge(edge);
        self.run_edge_block(block, edge, second_return.map(|(before, _)| before));
        Ok(second_return.is_none_or(|(_, call)| self.return_again(call)))
    }

    /// Rule E6: takes the source past the plain jump that ends `block`, before a second return.
    fn skip_jump(&mut self, block: BlockId) {
        self.source_writes(self.function.terminator(block), &Vec::new());
        self.take_edge(EdgeId(self.function.blocks[block].edges.start));
    }

    /// Rule E6. The call gives new results, as a second `setjmp` return does.
    fn return_again(&mut self, block: BlockId) -> bool {
        let Some(first) = self.returned.iter().find(|first| first.block == block) else {
            return false;
        };
        self.source.restore_unwritten(&first.source);
        self.allocated.restore_registers(&first.allocated);
        let step = StepId(self.allocation.blocks[block.index()].steps.end - 1);
        self.define_effect(self.function.terminator(block), step);
        let edge = EdgeId(self.function.blocks[block].edges.start);
        self.take_edge(edge);
        self.run_edge_block(block, edge, None);
        true
    }

    /// Rule E5, for live-ins.
    fn enter(&mut self, block: BlockId) {
        if let Some(live_ins) = self.allocation.live_ins(block) {
            let pieces =
                live_ins.iter().flat_map(|&register| &self.target.registers[register].pieces);
            self.allocated.keep_only(
                &pieces.map(|&piece| piece.into()).collect::<Vec<_>>(),
                Write::NotLiveIn(block),
            );
        }
    }

    /// Rule E4, up to the edge block.
    fn take_edge(&mut self, edge: EdgeId) {
        let (target, function) = (self.target, self.function);
        if let Some(effect) = &function.edges[edge].effect {
            for storage in [&mut self.source, &mut self.allocated] {
                effect
                    .clobbers
                    .iter()
                    .for_each(|&piece| storage.undefine(&piece.into(), Write::Edge(edge)));
            }
            for &register in &effect.defs {
                let width = target.registers[register].width() as u16;
                let value = self.values.make(Origin::Edge { edge, register }, &[], width);
                for storage in [&mut self.source, &mut self.allocated] {
                    storage.write(
                        &of_location(target, Location::Reg(register), width),
                        &value,
                        Rest::Trashes,
                        Write::Edge(edge),
                    );
                }
            }
        }
        let whole = |var: VarId| {
            of_operand(
                target,
                function,
                Operand::var(var),
                target.classes[function.vars[var].class].width,
            )
        };
        let args: OperandBits =
            function.args(edge).iter().map(|&arg| bits(&self.source.read(&whole(arg)))).collect();
        for (&param, value) in function.params(function.edges[edge].to).iter().zip(args) {
            self.source.undefine_variable(function, param);
            self.source.write(&whole(param), &value, Rest::Trashes, Write::None);
        }
    }

    /// Runs the edge block of `edge`, if it has one, up to the step `end`.
    fn run_edge_block(&mut self, from: BlockId, edge: EdgeId, end: Option<StepId>) {
        if let Some(block) = self.allocation.edge_block(self.function, from, edge) {
            self.enter(block);
            let steps = self.allocation.step_ids(block).take_while(|&step| Some(step) != end);
            steps.for_each(|step| _ = self.run_unless_effect(step));
        }
    }

    fn results(
        &mut self,
        op: &Op,
        inputs: &[Bit],
        origin: impl Fn(usize) -> Origin,
    ) -> OperandBits {
        let specs = op.operands.iter().enumerate();
        specs
            .map(|(operand, spec)| {
                if spec.role.is_def() {
                    self.values.make(origin(operand), inputs, spec.width)
                } else {
                    Vec::new()
                }
            })
            .collect()
    }

    fn apply(&mut self, op: OpId, inputs: &[Bit]) -> OperandBits {
        self.results(&self.function.ops[op], inputs, |operand| Origin::Pure { op, operand })
    }

    fn define_effect(&mut self, inst: InstId, step: StepId) {
        let results =
            self.results(self.function.op(inst), &[], |operand| Origin::Effect { inst, operand });
        self.source_writes(inst, &results);
        self.allocated_writes(step, &results);
    }

    fn compare_reads(&mut self, inst: InstId, step: StepId) -> Result<(), Box<WrongRead>> {
        let Some((base, form)) = self.allocation.form(self.function, step) else { return Ok(()) };
        let reads = self.source_reads(inst).into_iter().zip(self.allocated_reads(step, base, form));
        for (operand, (expected, found)) in reads.enumerate() {
            let mut is_wrong = |bit: &usize| !self.values.matches(expected[*bit], found[*bit]);
            let Some(start) = (0..found.len()).find(&mut is_wrong) else { continue };
            let end = start + (start..found.len()).take_while(is_wrong).count();
            let (mut location, mut write, mut first_write) =
                (None, Write::Def(step), Write::Def(step));
            if let Binding::Operand(at) = self.bindings(step)[operand] {
                let placed = self.allocation.operands(step)[usize::from(at)];
                let stored = self.read_placed(step, placed, found.len() as u16)[start];
                (location, write, first_write) =
                    (Some(placed.location), stored.write, stored.first_write);
            }
            let (expected, found) = (self.content(expected[start]), self.content(found[start]));
            let bits = start as u16..end as u16;
            return Err(Box::new(WrongRead {
                path: Path::default(),
                inst,
                step,
                operand,
                location,
                bits,
                expected,
                found,
                write,
                first_write,
            }));
        }
        Ok(())
    }

    fn content(&self, bit: Bit) -> Content {
        match bit {
            Bit::Undefined => Content::Undefined,
            Bit::Zero => Content::Zero,
            Bit::Of { value, index } => {
                Content::Value { origin: self.values.origin(value), bit: index }
            }
        }
    }
}
