//! From the plugin's two exports of a function to a source function and its allocation.
//!
//! `docs/llvm-model.md` gives the mapping and what it assumes of LLVM.

mod after;
mod choice;
mod code;
mod fold;
mod form;
mod frame;
mod head;
mod origin;
mod source;
mod stack_switch;
mod surroundings;
#[cfg(test)]
mod tests;
mod variables;

pub(crate) use after::is_plain_move;
pub use origin::Origin;

use crate::target::Machine;
use crate::wire::{Annotations, Fault, RawFunction, Reader, Stage};
use form::{Form, FormId};
use regcert_spec::{Allocation, Function, InstId, Target};
use std::sync::Arc;

/// Why an export gives no function or no allocation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ImportError {
    /// The bytes are not what the plugin writes.
    #[error("a message from the plugin cannot be read: {0}")]
    Protocol(String),
    /// LLVM holds something that the model cannot state, so the function is undecided.
    #[error("outside the model: {cause}")]
    Outside {
        /// The function's name.
        function: String,
        /// How many machine instructions it has.
        instructions: usize,
        /// What is outside the model.
        cause: String,
    },
}

impl ImportError {
    fn new(fault: Fault, function: Option<&RawFunction>) -> Self {
        match fault {
            Fault::Protocol(cause) => Self::Protocol(cause.into()),
            Fault::Outside(cause) => Self::Outside {
                function: function.map_or(String::new(), |raw| raw.name.to_string()),
                instructions: function.map_or(0, |raw| raw.insts.len()),
                cause,
            },
        }
    }
}

impl From<Fault> for ImportError {
    fn from(fault: Fault) -> Self {
        Self::new(fault, None)
    }
}

/// Reads the messages of one of the plugin's exporters, and keeps the targets that they describe.
#[derive(Default)]
pub struct Importer {
    machines: Vec<Result<Arc<Machine>, Fault>>,
}

/// An export from before allocation, with its target. Any thread may convert it.
pub struct Before<B> {
    machine: Result<Arc<Machine>, Fault>,
    message: B,
}

/// The number of a message's target, its description if it is new, and the rest of the message.
fn open_before(message: &[u8]) -> Result<(usize, &[u8], Reader<'_>), Fault> {
    let mut reader = Reader::message(message, Stage::Before)?;
    Ok((reader.number()?, reader.bytes()?, reader))
}

impl Importer {
    /// Finds the target of an export from before allocation. It must see each of them, in order.
    pub fn accept<B: AsRef<[u8]>>(&mut self, message: B) -> Result<Before<B>, ImportError> {
        let (number, description, _) = open_before(message.as_ref())?;
        if number == self.machines.len() {
            self.machines.push(Machine::new(description).map(Arc::new));
        }
        let machine = self.machines.get(number).ok_or(Fault::Protocol("its target is unknown"))?;
        Ok(Before { machine: machine.clone(), message })
    }

    /// Accepts and converts an export from before allocation.
    pub fn before(&mut self, message: &[u8]) -> Result<Source, ImportError> {
        self.accept(message)?.convert()
    }
}

impl<B: AsRef<[u8]>> Before<B> {
    /// The source function.
    pub fn convert(self) -> Result<Source, ImportError> {
        let raw = RawFunction::read(&mut open_before(self.message.as_ref())?.2)?;
        let source = self.machine.and_then(|machine| source::lower(&machine, &raw));
        source.map_err(|fault| ImportError::new(fault, Some(&raw)))
    }
}

/// What is needed to know the source's instructions again after allocation.
#[derive(Default)]
struct Vocabulary {
    heads: head::Heads,
    forms: Vec<Form>,
    /// By head: its pure form. Heads met only after allocation are past the end.
    pure: Vec<Option<FormId>>,
    /// The effectful instructions, in order.
    effects: Vec<(InstId, FormId)>,
    /// In order, the effects whose one input LLVM may fold in, which may make them loads that it
    /// can recompute.
    may_become_loads: Vec<InstId>,
    /// Whether the source has a `MOV32rr` as a copy.
    has_needless_extensions: bool,
    dispatch: code::Dispatch,
    surroundings: surroundings::Surroundings,
    /// LLVM's numbers for the reserved registers whose reads an allocation could move past a call.
    copied_reserved: Vec<u32>,
    /// By ordinal.
    annotations: Vec<(head::HeadId, Annotations)>,
    /// The ordinals of the instructions after which no slot can be addressed, in order.
    stack_switches: Vec<usize>,
    /// The banks in which an earlier run of the allocator marked registers `renamable`. That run's
    /// proof has checked the marks.
    allocated_banks: Vec<u8>,
}

/// A function as LLVM holds it before allocation.
pub struct Source {
    /// Its target, shared with other functions of the module.
    pub target: Arc<Target>,
    /// The function.
    pub function: Function,
    /// What its parts are in LLVM.
    pub origin: Origin,
    /// Whether the allocator may exchange the operands that an op declares commutable. LLVM's own
    /// do so only to fold one, so it starts as false.
    pub may_commute: bool,
    vocabulary: Vocabulary,
}

impl Source {
    /// The allocation in an export from after the allocator.
    ///
    /// An instruction that the source does not account for is added to the function's ops as an
    /// effect, so that the validator refutes it.
    pub fn after(&mut self, message: &[u8]) -> Result<Allocation, ImportError> {
        let raw = RawFunction::read(&mut Reader::message(message, Stage::After)?)?;
        after::lower(self, &raw).map_err(|fault| ImportError::new(fault, Some(&raw)))
    }
}
