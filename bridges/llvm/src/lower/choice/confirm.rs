//! Makes sure that no refutation rests on a guess of the bridge.
//!
//! The bridge guesses which reading an ambiguous instruction has, and that a call which it cannot
//! identify returns twice. Neither guess can prove a wrong allocation. To keep them from refuting a
//! right one, each counterexample is replayed under the other readings.

use super::Choice;
use crate::wire::{Fault, Result};
use regcert_spec::interpreter::{self, Content, Move, Origin, Path, WrongRead};
use regcert_spec::{Action, Allocation, BlockId, Function, Operand, StepId, Target, legality};
use regcert_validator::{Provers, Refutation, Validator, Verdict};
use rustc_hash::FxHashSet;

/// The most readings to replay for one function.
const REPLAY_LIMIT: usize = 1024;

/// What the bridge has guessed about one allocation.
pub(in crate::lower) struct Guesses<'a> {
    pub target: &'a Target,
    pub function: &'a Function,
    pub choices: &'a [Choice],
    /// The blocks that end with a call which may or may not return twice.
    pub unidentified_calls: &'a [BlockId],
    /// Whether copy propagation is taken to replace an operand of inline assembly, as it may.
    pub assumes_forwarding: bool,
}

/// How far a replay came: blocks completed, then the step, then the operand.
type Progress = (usize, StepId, usize);

fn get_progress(read: &WrongRead) -> Progress {
    (read.path.moves.len(), read.step, read.operand)
}

impl Guesses<'_> {
    /// Changes readings until the allocation is not refuted, or is refuted under all of them.
    /// `selected` has the index of the present reading of each choice.
    pub fn confirm(&self, allocation: &mut Allocation, mut selected: Vec<usize>) -> Result<()> {
        let mut validator = Validator::new(Provers::Kernel, None).untimed();
        let (mut tried, mut replay_count) = (FxHashSet::default(), 0);
        'validate: loop {
            let report = validator.validate(self.target, self.function, allocation);
            let Ok(Verdict::Refuted(refutation)) = report.map(|report| report.verdict) else {
                return Ok(());
            };
            tried.insert(selected.clone());
            for index in self.list_suspects(&refutation) {
                let (choice, present) = (&self.choices[index], selected[index]);
                for reading in 0..choice.readings.len() {
                    selected[index] = reading;
                    if tried.contains(&selected) {
                        continue;
                    }
                    replay_count += 1;
                    if replay_count > REPLAY_LIMIT {
                        return Err(ambiguity_error());
                    }
                    choice.apply(reading, allocation);
                    if self.is_avoided(&refutation, allocation) {
                        continue 'validate;
                    }
                }
                selected[index] = present;
                choice.apply(present, allocation);
                if !choice.is_exhaustive {
                    return Err(ambiguity_error());
                }
            }
            return self.check_assumptions(&refutation);
        }
    }

    /// The choices that `refutation` may depend on, the likeliest first: the one that has the
    /// failing step, and those on its path that decide whether a step is a move.
    fn list_suspects(&self, refutation: &Refutation) -> Vec<usize> {
        let (step, blocks): (_, FxHashSet<BlockId>) = match refutation {
            Refutation::Illegal(violation) => (violation.step, FxHashSet::default()),
            Refutation::WrongRead(read) => {
                (Some(read.step), read.path.blocks(self.function).collect())
            }
        };
        let members = |index: usize| self.choices[index].readings.iter().flatten();
        let has_step = |index: usize| members(index).any(|member| Some(member.0) == step);
        let moves_values = |index: usize| {
            blocks.contains(&self.choices[index].block)
                && members(index).any(|member| matches!(member.1, Action::Move(_)))
        };
        let mut suspects: Vec<usize> =
            (0..self.choices.len()).rev().filter(|&it| has_step(it) || moves_values(it)).collect();
        suspects.sort_by_key(|&index| !has_step(index));
        suspects
    }

    /// Whether `allocation` gets past the failure of `refutation`.
    fn is_avoided(&self, refutation: &Refutation, allocation: &Allocation) -> bool {
        match (refutation, legality::check(self.target, self.function, allocation)) {
            (Refutation::Illegal(old), Err(new)) => (new.block, new.step) > (old.block, old.step),
            (Refutation::Illegal(_), Ok(())) => true,
            (Refutation::WrongRead(_), Err(_)) => false,
            (Refutation::WrongRead(old), Ok(())) => {
                let replay = interpreter::run(self.target, self.function, allocation, &old.path);
                replay.err().is_none_or(|new| get_progress(&new) > get_progress(old))
            }
        }
    }

    fn check_assumptions(&self, refutation: &Refutation) -> Result<()> {
        let Refutation::WrongRead(WrongRead { path: Path { moves }, expected, found, .. }) =
            refutation
        else {
            return Ok(());
        };
        if self.assumes_forwarding && *found == Content::Undefined {
            return Err(Fault::Outside(
                "the allocation may be wrong if copy propagation replaces an operand of inline assembly".into(),
            ));
        }
        // Slot colouring deletes a store of the stack pointer to the slot that it was just loaded from.
        if let Content::Value { origin: Origin::Effect { inst, .. }, .. } = *expected
            && self.function.op(inst).opcode == "COPY"
            && matches!(self.function.operands(inst), [Operand::Reg(def), ..] if self.target.is_reserved(*def))
        {
            return Err(Fault::Outside(
                "the allocation may rely on a copy into a reserved register being equal to its input".into(),
            ));
        }
        let is_guessed = |step: &Move| matches!(step, Move::ReturnAgain { block, .. } if self.unidentified_calls.contains(block));
        match moves.iter().any(is_guessed) {
            true => Err(Fault::Outside(
                "the allocation is wrong if a call whose callee is unknown returns twice".into(),
            )),
            false => Ok(()),
        }
    }
}

fn ambiguity_error() -> Fault {
    Fault::Outside("too many of its instructions may be either spill code or folded moves".into())
}
