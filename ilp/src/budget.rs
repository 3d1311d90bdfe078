//! The time and the memory that one function may take.
//!
//! The memory limit grows with the time limit, because a model that takes seconds to load into the
//! solver cannot be solved in less. Memory is estimated from sizes, so the result does not depend
//! on the machine or on other threads.

use crate::deadline::Deadline;
use regcert_spec::{BlockId, Function, Operand};
use std::fmt;
use std::time::Duration;

const MIB: usize = 1 << 20;
/// The memory limit is the first, plus the second for each second of the time limit, up to the third.
const BASE_BYTES: usize = 64 * MIB;
const BYTES_PER_SECOND: usize = 96 * MIB;
const MAX_BYTES: usize = 4096 * MIB;
/// What the analyses need for each variable that is live across an edge, and at an instruction.
const BYTES_PER_LIVE_EDGE: usize = 400;
const BYTES_PER_LIVE_INST: usize = 8;

/// The limit that kept a model from being built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitExceeded {
    /// The time limit passed.
    Time,
    /// The model would need more than this many bytes.
    Memory(usize),
}

impl fmt::Display for LimitExceeded {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Time => write!(formatter, "the time limit passed before the model was built"),
            Self::Memory(bytes) => write!(
                formatter,
                "the model is too large: it needs more than the {} MiB that {} time limit allows",
                bytes / MIB,
                if bytes == MAX_BYTES { "any" } else { "this" }
            ),
        }
    }
}

impl std::error::Error for LimitExceeded {}

#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub deadline: Deadline,
    byte_limit: usize,
}

impl Budget {
    /// A budget of which `elapsed` is spent already. Without a `time_limit`, memory has no limit.
    pub fn new(time_limit: Option<Duration>, elapsed: Duration) -> Self {
        let to_bytes = |limit: Duration| {
            let bytes = BASE_BYTES as f64 + BYTES_PER_SECOND as f64 * limit.as_secs_f64();
            MAX_BYTES.min(bytes as usize)
        };
        Self {
            deadline: Deadline::after(time_limit.map(|limit| limit.saturating_sub(elapsed))),
            byte_limit: time_limit.map_or(usize::MAX, to_bytes),
        }
    }

    /// Fails if the deadline has passed, or if `byte_count` is over the limit.
    pub fn check(&self, byte_count: usize) -> Result<(), LimitExceeded> {
        self.check_memory(byte_count)?;
        if self.deadline.has_passed() { Err(LimitExceeded::Time) } else { Ok(()) }
    }

    fn check_memory(&self, byte_count: usize) -> Result<(), LimitExceeded> {
        if byte_count > self.byte_limit {
            Err(LimitExceeded::Memory(self.byte_limit))
        } else {
            Ok(())
        }
    }

    /// Fails if the live ranges of `function` are too long in total for the analyses that cannot be
    /// interrupted. It stops as soon as that is known, and its own memory is linear.
    pub fn check_live_ranges(&self, function: &Function) -> Result<(), LimitExceeded> {
        let mut predecessors = vec![Vec::new(); function.blocks.len()];
        for block in function.block_ids() {
            for edge in function.edge_ids(block) {
                predecessors[function.edges[edge].to.index()].push(block);
            }
        }
        // By block: the last variable that is live into it, and the last that it defines.
        let mut live_in = vec![usize::MAX; function.blocks.len()];
        let mut defined = vec![usize::MAX; function.blocks.len()];
        let (mut byte_count, mut pending) = (0, Vec::new());
        for (var, references) in list_references(function).iter().enumerate() {
            for in_block in references.chunk_by(|a, b| a.block == b.block) {
                let (first, last) = (&in_block[0], &in_block[in_block.len() - 1]);
                if first.is_def {
                    defined[first.block.index()] = var;
                    byte_count += (last.position - first.position) as usize * BYTES_PER_LIVE_INST;
                } else {
                    pending.push(first.block);
                }
            }
            while let Some(block) = pending.pop() {
                if std::mem::replace(&mut live_in[block.index()], var) == var {
                    continue;
                }
                byte_count += function.inst_ids(block).len() * BYTES_PER_LIVE_INST;
                for &from in &predecessors[block.index()] {
                    byte_count += BYTES_PER_LIVE_EDGE;
                    if defined[from.index()] == var {
                        byte_count += function.inst_ids(from).len() * BYTES_PER_LIVE_INST / 2;
                    } else {
                        pending.push(from);
                    }
                }
            }
            self.check_memory(byte_count)?;
        }
        Ok(())
    }
}

/// A use or a def of a variable.
#[derive(Clone)]
struct Reference {
    block: BlockId,
    /// The index of the instruction.
    position: u32,
    /// Whether it ends the live range of the variable's previous value.
    is_def: bool,
}

/// By variable: its references, in program order.
fn list_references(function: &Function) -> Vec<Vec<Reference>> {
    let mut references = vec![Vec::new(); function.vars.len()];
    for block in function.block_ids() {
        let mut add = |var: regcert_spec::VarId, position, is_def| {
            references[var.index()].push(Reference { block, position, is_def })
        };
        let insts = function.blocks[block].insts;
        function.params(block).iter().for_each(|&param| add(param, insts.start, true));
        for inst in function.inst_ids(block) {
            for is_def in [false, true] {
                for (spec, &operand) in
                    function.op(inst).operands.iter().zip(function.operands(inst))
                {
                    if let Operand::Var { var, .. } = operand
                        && spec.role.is_def() == is_def
                    {
                        add(var, inst.0, is_def);
                    }
                }
            }
        }
        let args = function.edge_ids(block).flat_map(|edge| function.args(edge));
        args.for_each(|&arg| add(arg, insts.end, false));
    }
    references
}
