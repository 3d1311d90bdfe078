//! The variables of the source: virtual registers, and the slots of an earlier allocator run.

use crate::target::Machine;
use crate::wire::{Fault, RawFunction, Result};
use regcert_spec::{ClassId, Function, VarId};
use rustc_hash::FxHashMap;

pub(super) struct Variables<'a> {
    machine: &'a Machine,
    raw: &'a RawFunction<'a>,
    /// By virtual register, once it is met.
    registers: Vec<Option<VarId>>,
    /// The classes of the registers that [`Self::add`] numbers after LLVM's own.
    added: Vec<ClassId>,
    /// By frame index.
    slots: FxHashMap<u32, VarId>,
    /// By variable: its virtual register.
    pub origins: Vec<Option<u32>>,
}

/// The class of the virtual register with this index.
#[inline]
pub(super) fn class_of(machine: &Machine, raw: &RawFunction, index: u32) -> Result<ClassId> {
    let class =
        raw.classes.get(index as usize).ok_or(Fault::Protocol("a register is out of range"))?;
    let class = class.and_then(|class| machine.class(class));
    class.ok_or_else(|| Fault::Outside(format!("the class of `%{index}` is not modelled")))
}

impl<'a> Variables<'a> {
    pub fn new(machine: &'a Machine, raw: &'a RawFunction<'a>) -> Self {
        let registers = vec![None; raw.classes.len()];
        Self {
            machine,
            raw,
            registers,
            added: Vec::new(),
            slots: FxHashMap::default(),
            origins: Vec::new(),
        }
    }

    #[inline]
    pub fn class(&self, index: u32) -> Result<ClassId> {
        let added =
            (index as usize).checked_sub(self.raw.classes.len()).and_then(|at| self.added.get(at));
        added.map_or_else(|| class_of(self.machine, self.raw, index), |&class| Ok(class))
    }

    /// Numbers a virtual register that LLVM does not have.
    pub fn add(&mut self, class: ClassId) -> u32 {
        self.added.push(class);
        self.registers.push(None);
        self.registers.len() as u32 - 1
    }

    /// The variable of the virtual register with this index.
    #[inline]
    pub fn register(&mut self, function: &mut Function, index: u32) -> Result<VarId> {
        let class = self.class(index)?;
        Ok(*self.registers[index as usize].get_or_insert_with(|| {
            self.origins.push(((index as usize) < self.raw.classes.len()).then_some(index));
            function.labels.vars.push(format!("v{index}"));
            function.add_var(class)
        }))
    }

    /// The variable of a spill slot, which the colouring of slots may still merge with others.
    pub fn slot(&mut self, function: &mut Function, index: u32, class: ClassId) -> VarId {
        *self.slots.entry(index).or_insert_with(|| {
            self.origins.push(None);
            function.labels.vars.push(format!("stack{index}"));
            function.add_var(class)
        })
    }
}
