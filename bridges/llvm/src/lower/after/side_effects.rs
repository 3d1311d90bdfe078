//! Checks for what an inserted instruction can do besides writing its result: fault, or use a
//! register that the function's environment does not let it use.

use super::Lowering;
use crate::lower::head::Meaning;
use crate::target::Machine;
use crate::wire::{Fault, Result};
use regcert_spec::{Action, Allocation, BlockId, Function, Location, Operand, StepId};
use rustc_hash::FxHashSet;

impl Lowering<'_> {
    /// Fails if a move writes to a bank that the source does not use, unless that is always safe.
    pub(super) fn check_banks(&self) -> Result<()> {
        let (target, function) = (&self.machine.target, &*self.function);
        let mut is_checked = vec![false; target.banks.len()];
        for step in
            self.allocation.steps.iter().filter(|step| matches!(step.action, Action::Move(_)))
        {
            let destination = self.allocation.operands[step.operands.range().start].location;
            let Location::Reg(register) = destination else { continue };
            let bank = target.bank(register);
            let is_in_bank = |operand: &Operand| match *operand {
                Operand::Var { var, .. } => {
                    target.bank(target.classes[function.vars[var].class].members[0]) == bank
                }
                Operand::Reg(own) => target.bank(own) == bank,
                Operand::Undefined => false,
            };
            if !std::mem::replace(&mut is_checked[usize::from(bank)], true)
                && !self.machine.is_always_usable(bank)
                && !function.operands.iter().any(is_in_bank)
            {
                let name = &target.registers[register].name;
                return Err(Fault::Outside(format!(
                    "a move writes `${name}`, and the source uses no register of its kind"
                )));
            }
        }
        Ok(())
    }

    /// Fails if a value may cross a branch in a register that a far branch clobbers.
    pub(super) fn check_far_branches(&self) -> Result<()> {
        let (raw, machine) = (self.code.raw, self.machine);
        let Some(register) = machine.find_far_branch_clobber() else { return Ok(()) };
        let number = machine.llvm_register(register);
        let crosses_branch = match raw.tracks_liveness {
            true => raw.blocks.iter().skip(1).any(|block| raw.live_ins(block).contains(&number)),
            false => raw.registers.iter().any(|operand| {
                let head = &self.vocabulary.heads.all[self.code.heads[operand.inst as usize]];
                let is_copy = matches!(head.meaning, Meaning::Copy(_));
                is_copy && !operand.is_virtual && operand.is_def && operand.number == number
            }),
        };
        match crosses_branch {
            true => Err(Fault::Outside("a value may be in `$lr` across a far branch".into())),
            false => Ok(()),
        }
    }
}

/// Fails unless an effect may read the result of each of `loads`, the pure loads from a variable
/// address. The provers match a pure op's inputs only then, and a wrong address can fault.
pub(super) fn check_loads(
    machine: &Machine,
    function: &Function,
    allocation: &Allocation,
    loads: &[(BlockId, StepId)],
) -> Result<()> {
    let search = UseSearch { machine, function, allocation };
    match loads.iter().all(|&(block, step)| search.reaches_effect(block, step)) {
        true => Ok(()),
        false => Err(Fault::Outside(
            "nothing reads the result of a load, so its address is unchecked".into(),
        )),
    }
}

struct UseSearch<'a> {
    machine: &'a Machine,
    function: &'a Function,
    allocation: &'a Allocation,
}

impl UseSearch<'_> {
    /// The locations that `step` defines, or those that it reads.
    fn list_locations(&self, step: StepId, is_def: bool) -> impl Iterator<Item = Location> {
        let op = self.allocation.form(self.function, step).map(|(_, op)| op);
        let operands = self.allocation.operands(step).iter().enumerate();
        operands
            .filter(move |(position, operand)| {
                op.map_or(*position == 0, |op| op.operands[*position].role.is_def()) == is_def
                    && !operand.flags.undef
            })
            .map(|(_, operand)| operand.location)
    }

    fn overlap(&self, first: Location, second: Location) -> bool {
        match (first, second) {
            (Location::Reg(first), Location::Reg(second)) => self.machine.overlap(first, second),
            _ => first == second,
        }
    }

    /// Whether some path takes a result of `load` to an effect, through moves and pure ops.
    fn reaches_effect(&self, block: BlockId, load: StepId) -> bool {
        let results = self.list_locations(load, true);
        let mut pending: Vec<_> = results.map(|location| (block, load.0 + 1, location)).collect();
        let mut seen = FxHashSet::default();
        'search: while let Some((block, start, location)) = pending.pop() {
            if !seen.insert((block, start, location)) {
                continue;
            }
            for step in (start..self.allocation.blocks[block.index()].steps.end).map(StepId) {
                let op = self.allocation.form(self.function, step).map(|(_, op)| op);
                if self.list_locations(step, false).any(|it| self.overlap(it, location)) {
                    if op.is_some_and(|op| op.kind.is_effect()) {
                        return true;
                    }
                    pending
                        .extend(self.list_locations(step, true).map(|it| (block, step.0 + 1, it)));
                }
                let is_clobbered = matches!((location, op), (Location::Reg(register), Some(op)) if self.machine.touches(register, &op.clobbers));
                if is_clobbered
                    || self.list_locations(step, true).any(|it| self.overlap(it, location))
                {
                    continue 'search;
                }
            }
            let get_start = |next: BlockId| self.allocation.blocks[next.index()].steps.start;
            let successors = self.allocation.successors(block).iter();
            pending.extend(successors.map(|&next| (next, get_start(next), location)));
        }
        false
    }
}
