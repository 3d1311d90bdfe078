//! Facts that release 0.1.0 took on trust, and that are now known to be false.

use super::allocation::{Options, find_created_zeros, inherits_zeros};
use super::classify_def;
use super::source::find_unchecked_read;
use crate::target::{Architecture, UpperBits};
use regcert_spec::{
    Action, Allocation, Function, Location, MoveRule, OpKind, Rest, StepId, Target, nan_boxing,
};
use std::collections::{BTreeMap, BTreeSet};

/// The facts now known to be false on which the proof of `allocation` may rest, each as a clause.
///
/// The allocation must be well formed and legal, as one is whose certificate replays. A false fact
/// in the target that the allocation does not use is not listed.
pub fn list_false_facts(
    target: &Target,
    function: &Function,
    allocation: &Allocation,
) -> BTreeSet<String> {
    let mut facts = BTreeSet::new();
    if nan_boxing::find_unboxed_read(target, function, allocation).is_some() {
        facts.insert("a single-precision value needs no NaN box".into());
    }
    // A target of the LLVM bridge has a triple as its name, and `COPY`s among its moves.
    let is_from_llvm = target.moves.iter().any(|rule| rule.name.starts_with("COPY."));
    let Some(architecture) = Architecture::from_triple(&target.name).filter(|_| is_from_llvm)
    else {
        return facts;
    };
    let proof = Proof { architecture, target, function, allocation };
    facts.extend(proof.list_moves().filter_map(|(step, rule)| proof.check_move(step, rule)));
    proof.check_defs(&mut facts);
    proof.check_created_zeros(&mut facts);
    facts.extend(proof.check_narrow_copies());
    facts
}

struct Proof<'a> {
    architecture: Architecture,
    target: &'a Target,
    function: &'a Function,
    allocation: &'a Allocation,
}

impl Proof<'_> {
    fn list_moves(&self) -> impl Iterator<Item = (StepId, &MoveRule)> {
        self.allocation.steps.iter().enumerate().filter_map(|(index, step)| match step.action {
            Action::Move(rule) => Some((StepId::new(index), &self.target.moves[rule])),
            _ => None,
        })
    }

    fn get_bank_name(&self, location: Location) -> Option<&str> {
        let Location::Reg(register) = location else { return None };
        Some(&self.target.banks[usize::from(self.target.bank(register))])
    }

    /// Whether LLVM expands a load by `opcode` into `location` to a broadcast.
    fn is_broadcast(&self, opcode: &str, location: Location) -> bool {
        let Location::Reg(register) = location else { return false };
        let number = self.target.registers[register].name.trim_start_matches(char::is_alphabetic);
        opcode.ends_with("rm_NOVLX") && number.parse().is_ok_and(|number: u8| number >= 16)
    }

    fn check_move(&self, step: StepId, rule: &MoveRule) -> Option<String> {
        let name = &rule.name;
        let ends = [0, 1].map(|end| self.allocation.operands(step)[end].location);
        match (ends, ends.map(|end| self.get_bank_name(end))) {
            ([to, _], _) if rule.rest == Rest::Zeroes && self.is_broadcast(name, to) => {
                Some(format!("`{name}` zeroes the bits above its result"))
            }
            // The bridge aligns each slot no more than LLVM does.
            ([Location::Slot(byte), _], _) if name == "SPILL_CRBIT" && byte % 4 != 0 => {
                Some("`SPILL_CRBIT` writes one byte".into())
            }
            (_, [Some("integer"), Some("condition")]) => Some(format!("`{name}` only moves bits")),
            _ => None,
        }
    }

    fn check_defs(&self, facts: &mut BTreeSet<String>) {
        let (architecture, target) = (self.architecture, self.target);
        let steps = (0..self.allocation.steps.len()).map(StepId::new);
        for step in steps {
            let Some((_, op)) = self.allocation.form(self.function, step) else { continue };
            for (spec, placed) in op.operands.iter().zip(self.allocation.operands(step)) {
                let Location::Reg(register) = placed.location else { continue };
                let piece = target.registers[register].pieces[0];
                let width = piece.width.min(spec.width);
                if !spec.role.is_def() || width == target.cells[piece.cell].width {
                    continue;
                }
                let verb = match (
                    spec.rest,
                    classify_def(architecture, target, (op, spec), (target.bank(register), width)),
                ) {
                    (Rest::Keeps, UpperBits::Zeroed | UpperBits::Unreliable) => "keeps",
                    (Rest::Zeroes, UpperBits::Unreliable) => "zeroes",
                    (Rest::Zeroes, _) if self.is_broadcast(&op.opcode, placed.location) => "zeroes",
                    _ => continue,
                };
                facts.insert(format!("`{}` {verb} the bits above its result", op.opcode));
            }
        }
    }

    fn check_created_zeros(&self, facts: &mut BTreeSet<String>) {
        let Self { architecture, target, function, allocation } = *self;
        let is_copy =
            |(step, rule): (StepId, &MoveRule)| rule.name.starts_with("COPY.").then_some(step);
        let copies: Vec<StepId> = self.list_moves().filter_map(is_copy).collect();
        // The moves that were said to trash really zero.
        let options = Options {
            architecture,
            copies: &copies,
            widens_copies: false,
            trashing_loses_zeros: false,
        };
        let creators = find_created_zeros(target, function, allocation, &options);
        let opcodes = creators.into_iter().map(|step| {
            allocation.form(function, step).map_or("COPY", |(_, op)| op.opcode.as_str())
        });
        let writer = find_unchecked_read(architecture, target, function, |_| false)
            .map(|[writer, _]| function.op(writer))
            .filter(|op| inherits_zeros(architecture, target, op));
        for opcode in opcodes.chain(writer.map(|op| op.opcode.as_str())) {
            facts
                .insert(format!("`{opcode}` zeroes the bits above its result, whatever its input"));
        }
    }

    /// The zeros above a mask, a `b` or an `h` register were undefined after a source copy. Only a
    /// reload that is wider than a store to its slot could put other bits in their place.
    fn check_narrow_copies(&self) -> Option<String> {
        let (bank, limit, registers) = match self.architecture {
            Architecture::X86 => ("mask", 64, "a mask"),
            Architecture::AArch64 => ("vector", 32, "a `b` or `h` register"),
            _ => return None,
        };
        let is_narrow = |op: &regcert_spec::Op| {
            op.kind == OpKind::Copy
                && op.operands[0].width < limit
                && op.operands[0].rest != Rest::Zeroes
        };
        // Slot colouring shares slots, so only the last store before a reload counts.
        let (mut last_stores, mut reads_past_store) = (BTreeMap::new(), false);
        for (step, rule) in self.list_moves() {
            match [0, 1].map(|end| self.allocation.operands(step)[end].location) {
                [Location::Slot(byte), from] => {
                    let is_partial = self.get_bank_name(from) == Some(bank) && rule.width < limit;
                    last_stores.insert(byte, is_partial.then_some(rule.width));
                }
                [_, Location::Slot(byte)] => {
                    let stored = last_stores.get(&byte).copied().flatten();
                    reads_past_store |= stored.is_some_and(|width| width < rule.width);
                }
                _ => {}
            }
        }
        (reads_past_store && self.function.ops.iter().any(|op| is_narrow(op)))
            .then(|| format!("the source does not rely on the zeros above {registers}"))
    }
}
