//! What all allocators know of a function.
//!
//! [`Program`] is always built. [`Blocked`], [`LiveIns`], [`Dominators`] and [`Loops`] are computed
//! by those who need them. Each keeps its memory when it is computed again.

mod blocked;
mod cfg;
mod coalesce;
mod dominators;
mod live_ins;
mod liveness;
mod loops;
mod lower;
mod physical;
mod pin;
mod position;
mod program;
mod recipes;
mod switches;
#[cfg(test)]
mod tests;
mod timeline;

pub use blocked::Blocked;
pub use cfg::{Bundle, Cfg, Incoming, Site};
pub use dominators::Dominators;
pub use live_ins::LiveIns;
pub use loops::{Loop, LoopId, Loops};
pub use physical::Physical;
pub use position::{Pos, Range};
pub use program::{Access, Hint, Instr, InstrKind, Program, Ref, RefKind, Value, ValueId};
pub(crate) use switches::Switches;
pub use timeline::Timelines;
pub(crate) use timeline::masks;

use crate::AllocError;
use crate::machine::Machine;
use regcert_spec::{Function, Operand};

/// Builds a [`Program`], and keeps the scratch space of each step.
#[derive(Default)]
pub struct Analyser {
    lowering: lower::Lowering,
    liveness: liveness::Liveness,
    coalescer: coalesce::Coalescer,
    pins: pin::Pins,
}

impl Analyser {
    /// Overwrites `program` with the analysis of `function`. Calls `done` after each step.
    pub fn analyse(
        &mut self,
        machine: &mut Machine,
        function: &Function,
        program: &mut Program,
        mut done: impl FnMut(&'static str),
    ) -> Result<(), AllocError> {
        prefetch(function);
        program.cfg.compute(function);
        done("control flow");
        self.lowering.run(machine, function, program)?;
        done("lowering");
        self.liveness.run(program);
        let mut physical = std::mem::take(&mut program.physical);
        physical.compute(machine, program);
        program.physical = physical;
        done("liveness");
        self.coalescer.run(function, program);
        recipes::find(machine, function, program);
        self.pins.run(machine, function, program)?;
        done("values");
        Ok(())
    }
}

/// Reads a word from each cache line of `function`. An op is two pointers away from its
/// instruction, and lowering would wait for each in turn; here the reads do not depend on one
/// another, so they overlap.
fn prefetch(function: &Function) {
    fn touch<T>(items: &[T], read: impl Fn(&T) -> usize) -> usize {
        let lines = items.iter().step_by((64 / size_of::<T>()).max(1)).chain(items.last());
        lines.map(read).fold(0, usize::wrapping_add)
    }
    let ops = function.ops.iter();
    let flat = touch(&function.blocks, |block| block.insts.start as usize)
        ^ touch(&function.edges, |edge| edge.to.index())
        ^ touch(&function.insts, |inst| inst.op.index())
        ^ touch(&function.operands, |&operand| usize::from(operand == Operand::Undefined))
        ^ touch(&function.vars, |var| var.class.index());
    let headers = ops.clone().map(|op| op.operands.len() + op.clobbers.len() + op.kind as usize);
    std::hint::black_box(flat ^ headers.sum::<usize>());
    let lists = ops.map(|op| {
        let (first, last) = (op.operands.first(), op.operands.last());
        first.zip(last).map_or(0, |(first, last)| usize::from(first.width ^ last.width))
            + op.clobbers.first().map_or(0, |piece| piece.cell.index())
    });
    std::hint::black_box(lists.sum::<usize>());
}

/// Empties `vector` and fills it with `len` copies of `item`.
#[inline]
pub fn reset<T: Clone>(vector: &mut Vec<T>, len: usize, item: T) {
    vector.clear();
    vector.resize(len, item);
}

/// Replaces each count by the sum of those up to it, and returns the sum of all.
#[inline]
pub fn accumulate(counts: &mut [u32]) -> u32 {
    counts.iter_mut().fold(0, |total, count| {
        *count += total;
        *count
    })
}

/// The positions of the bits that are set in `word`, from the lowest.
#[inline]
pub fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        bit
    })
}
