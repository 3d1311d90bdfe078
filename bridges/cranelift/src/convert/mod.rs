//! Between regalloc2's types and the model. `docs/cranelift.md` tabulates the correspondence.

mod function;
mod machine;
mod numbering;
mod output;
mod signature;

use function::Reader;
use machine::{Extras, Machine, Shape};
use numbering::Numbering;
use regalloc2::{MachineEnv, Output};
use regcert_spec::frequency::{self, Estimator};
use regcert_spec::{Function, Malformed, Target};
use rustc_hash::FxHashMap;
use signature::{Flow, Signatures};
use std::sync::Arc;

/// Machines kept between functions. A compiler has one or two; a fuzzer has many.
const CACHED_MACHINES: usize = 32;

/// Holds one regalloc2 function in the model's form, and converts its allocations both ways.
/// It keeps its memory, its targets and its ops from one function to the next.
#[derive(Default)]
pub struct Converter {
    /// The current one is last.
    machines: Vec<(Machine, Signatures)>,
    function: Function,
    layout: Layout,
    estimator: Estimator,
    /// Scratch space, by block.
    edge_blocks: Vec<Option<regcert_spec::BlockId>>,
}

/// Where regalloc2's numbering differs from the model's.
#[derive(Default)]
struct Layout {
    /// 1 if a block of one instruction was put in front, because regalloc2's entry block is not
    /// the first or has predecessors; otherwise 0.
    shift: usize,
    /// Where each instruction's operands start in `Output::allocs`, and where the last one's end.
    offsets: Vec<u32>,
    /// For each instruction that defines a vreg twice: the op's position for each operand.
    merged: FxHashMap<usize, Vec<usize>>,
    /// The operands of all instructions.
    operands: Vec<regalloc2::Operand>,
    /// By instruction.
    flows: Vec<Flow>,
    numbering: Numbering,
    /// By block: whether it has more than one predecessor.
    is_join: Vec<bool>,
    /// Whether some edge leads to its own block or an earlier one. If none does, there is no loop.
    leads_back: bool,
}

/// Why a function could not be converted for a machine.
enum Stop {
    /// It names a register or a limit that the machine lacks.
    NeedsExtras,
    Malformed(Malformed),
}

impl From<Malformed> for Stop {
    fn from(error: Malformed) -> Self {
        Self::Malformed(error)
    }
}

#[cold]
fn malformed(message: String) -> Malformed {
    Malformed { message, inst: None }
}

impl Converter {
    /// Converts `source`, with every frequency 1. The other methods speak of the function that
    /// was loaded last, and need this one to have succeeded.
    pub fn load<F>(&mut self, source: &F, env: &MachineEnv) -> Result<(), Malformed>
    where
        F: regalloc2::Function + ?Sized,
    {
        // Cranelift never needs extras, so they are only looked for once they are missed.
        match self.load_with(source, Shape::new(source, env, Extras::default())) {
            Ok(()) => Ok(()),
            Err(Stop::Malformed(error)) => Err(error),
            Err(Stop::NeedsExtras) => self.load_naming(source, env, &Output::default()),
        }
    }

    /// Like [`load`](Self::load), but registers that only `output` names exist too, as reserved
    /// ones, so that a refutation can name them.
    pub(crate) fn load_naming<F>(
        &mut self,
        source: &F,
        env: &MachineEnv,
        output: &Output,
    ) -> Result<(), Malformed>
    where
        F: regalloc2::Function + ?Sized,
    {
        let shape = Shape::new(source, env, Extras::of(source, output));
        self.load_with(source, shape).map_err(|stop| match stop {
            Stop::Malformed(error) => error,
            Stop::NeedsExtras => malformed("no register of the machine meets a constraint".into()),
        })
    }

    fn load_with<F>(&mut self, source: &F, shape: Shape) -> Result<(), Stop>
    where
        F: regalloc2::Function + ?Sized,
    {
        match self.machines.iter().rposition(|(machine, _)| machine.shape == shape) {
            Some(found) => self.machines[found..].rotate_left(1),
            None => {
                let machine = Machine::new(shape)?;
                if self.machines.len() == CACHED_MACHINES {
                    self.machines.remove(0);
                }
                self.machines.push((machine, Signatures::default()));
            }
        }
        let (machine, signatures) = self.machines.last_mut().expect("one was just put last");
        let (function, layout) = (&mut self.function, &mut self.layout);
        Reader { source, machine, signatures, function, layout }.convert()
    }

    fn machine(&self) -> &Machine {
        &self.machines.last().expect("a function was loaded").0
    }

    /// The machine.
    pub fn target(&self) -> &Arc<Target> {
        &self.machine().target
    }

    /// The function.
    pub fn function(&self) -> &Function {
        &self.function
    }

    /// Estimates frequencies, which allocators and costs need and proofs do not. As in Ion, a cold
    /// block counts as outside of all loops.
    pub fn estimate_frequencies<F: regalloc2::Function + ?Sized>(&mut self, source: &F) {
        if self.layout.leads_back {
            self.estimator.estimate(&mut self.function);
        }
        let Function { blocks, edges, .. } = &mut self.function;
        let mut any_cold = false;
        for (index, block) in blocks[self.layout.shift..].iter_mut().enumerate() {
            if source.is_block_cold(regalloc2::Block::new(index)) {
                (block.frequency, any_cold) = (1.0, true);
            }
        }
        if any_cold {
            for block in blocks.iter() {
                for edge in &mut edges[block.edges.range()] {
                    edge.frequency = frequency::of_edge(block.frequency, blocks[edge.to].frequency);
                }
            }
        }
    }

    /// Names the function, and its variables and blocks as regalloc2 prints them.
    pub fn label(&mut self, name: &str) {
        let Self { function, layout, .. } = self;
        name.clone_into(&mut function.name);
        function.labels.vars = layout.numbering.vregs().map(|vreg| vreg.to_string()).collect();
        let block_name = |index: usize| match index.checked_sub(layout.shift) {
            Some(block) => format!("block{block}"),
            None => "entry".to_owned(),
        };
        function.labels.blocks = (0..function.blocks.len()).map(block_name).collect();
    }
}
