//! The values that are live on entry to each block, for allocators that walk block by block.

use super::{Program, ValueId, accumulate, reset};
use regcert_spec::BlockId;

/// The allocatable values live on entry to each block, parameters included. Its size is the sum
/// of those sets, so prefer [`Program::is_live_in`] where few are asked for.
#[derive(Default)]
pub struct LiveIns {
    /// By block, and one more: where its set starts.
    starts: Vec<u32>,
    values: Vec<ValueId>,
}

impl LiveIns {
    /// Analyses `program`.
    pub fn compute(&mut self, program: &Program) {
        let entries = || {
            program.allocatable().flat_map(|value| {
                let starts = program.ranges(value).iter().flat_map(|&r| program.block_starts(r));
                starts.map(move |start| (program.insts[start.inst()].block.index(), value))
            })
        };
        let last = program.cfg.order.iter().max().map_or(0, |block| block.index());
        reset(&mut self.starts, last + 2, 0);
        entries().for_each(|(block, _)| self.starts[block] += 1);
        let total = accumulate(&mut self.starts);
        self.values.resize(total as usize, ValueId::NONE);
        entries().for_each(|(block, value)| {
            self.starts[block] -= 1;
            self.values[self.starts[block] as usize] = value;
        });
    }

    /// The values live on entry to `block`, from the highest number down.
    #[inline]
    pub fn of(&self, block: BlockId) -> &[ValueId] {
        &self.values[self.starts[block.index()] as usize..self.starts[block.index() + 1] as usize]
    }
}
