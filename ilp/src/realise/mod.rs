//! Turns a solution of the spill model into an allocation.
//!
//! 1. [`decisions`] reads off where values are reloaded, recomputed, stored and folded.
//! 2. [`trace`] follows each use back to those places, and so keeps only the code that is needed.
//! 3. [`slots`] gives the stored values slots. Where two clash, a store is added and 2 runs again.
//! 4. [`program`] writes all that into a new function, which fits in the registers as it stands.
//! 5. A heuristic allocator assigns its registers, and [`restore`] translates the result back.
//!
//! Each step keeps the meaning of the function whatever the solution says. A solution that the
//! target's finer constraints rule out only costs more than the model thought.

mod assign;
mod carriers;
mod decisions;
mod hazards;
mod program;
mod restore;
mod slots;
mod trace;

use crate::deadline::Deadline;
use crate::source::Source;
use crate::spill::Model;
pub(crate) use assign::assigner;
use carriers::Carriers;
use decisions::Decisions;
use regcert_allocators::Allocator;
use regcert_spec::{Allocation, Function, OpKind};
pub(crate) use trace::Cause;

/// After this many attempts at assigning registers, most are small changes to the best so far.
const OPENING: u64 = 8;

/// Why a solution gave no allocation.
pub(crate) type Refusal = String;

/// The spill code of a solution, with slots but no registers yet.
pub(crate) struct Draft {
    program: program::Program,
    /// The decisions that were given up, since a slot would have held two values.
    pub clashes: Vec<Cause>,
    attempts: u64,
    /// The least spill cost so far, with the form of the program and the assignment that gave it.
    best: Option<(f64, Function, Allocation)>,
}

impl Draft {
    pub fn new(
        source: &Source,
        model: &Model,
        solution: &[i64],
        deadline: &Deadline,
    ) -> Result<Self, Refusal> {
        let function = source.function;
        if function.insts.iter().any(|inst| function.ops[inst.op].kind == OpKind::ReturnsTwice) {
            return Err("a call returns twice".into());
        }
        let carriers = Carriers::new(source)?;
        let mut decisions = Decisions::new(source, &carriers, model, solution);
        let mut clashes = Vec::new();
        let mut has_folded = false;
        loop {
            if deadline.has_passed() {
                return Err("the time limit passed".into());
            }
            let script = trace::run(source, &decisions)?;
            if !std::mem::replace(&mut has_folded, true) && decisions.fold_single_reloads(&script) {
                continue;
            }
            match slots::assign(source, &carriers, &script) {
                Ok(frame) => {
                    clashes.extend(decisions.extra_stores(&script, &frame));
                    return Ok(Self {
                        program: program::write(source, &carriers, &decisions, &script, &frame)?,
                        clashes,
                        attempts: 0,
                        best: None,
                    });
                }
                Err(found) => {
                    if found.iter().all(|clash| clashes.contains(clash)) {
                        return Err("the slots cannot be told apart".into());
                    }
                    found.iter().try_for_each(|&clash| decisions.resolve(clash))?;
                    clashes.extend(found);
                }
            }
        }
    }

    /// Assigns registers with `assigner`, and says how many bytes at the start of the frame are for
    /// spill code of its own. Each call learns from the one before.
    pub fn allocate(
        &mut self,
        source: &Source,
        assigner: &mut dyn Allocator,
    ) -> Result<(Allocation, u32), Refusal> {
        if self.attempts == 0 {
            self.program.function.check(source.target).map_err(|error| error.to_string())?;
        }
        let assigned = assigner
            .allocate(source.target, &self.program.function)
            .map_err(|error| error.to_string())?;
        self.attempts += 1;
        let allocation = restore::translate(source.function, &self.program, &assigned)?;
        let cost = source.prices.cost(source.target, source.function, &allocation).spill_cost();
        if self.best.as_ref().is_none_or(|best| cost <= best.0) {
            self.best = Some((cost, self.program.function.clone(), assigned.clone()));
        }
        if self.attempts < OPENING || self.attempts.is_multiple_of(4) {
            // The widest classes give most freedom, but hide which few registers an operand accepts.
            for (variable, class) in &mut self.program.alternatives {
                std::mem::swap(&mut self.program.function.vars[*variable].class, class);
            }
            assign::stress(&mut self.program.function, &assigned, self.attempts);
        } else if let Some((_, function, assigned)) = &self.best {
            self.program.function.clone_from(function);
            assign::pin(source, &mut self.program, assigned, self.attempts);
        }
        Ok((allocation, assigned.frame_size))
    }
}
