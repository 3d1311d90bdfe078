//! Checks what later passes believe of an allocated instruction beyond its operands: its memory
//! operands and its flags, and that the slots which it names can still be addressed.

use super::Lowering;
use crate::wire::{Fault, RawRegister, Result, SlotAccess};
use regcert_spec::{Action, BlockId, Location, Op, StepId};
use regcert_validator::DIAGNOSTIC_OPCODE;
use rustc_hash::FxHashSet;
use std::ops::Range;

/// The state of the lowering before one of LLVM's instructions.
#[derive(Clone, Copy)]
pub(super) struct Checkpoint {
    first_step: StepId,
    /// In `Vocabulary::effects`.
    next_effect: usize,
}

/// What one operand of a step does to the frame.
struct FrameAccess {
    bytes: Range<u32>,
    is_write: bool,
}

impl Lowering<'_> {
    pub(super) fn make_checkpoint(&self) -> Checkpoint {
        Checkpoint { first_step: self.next_step(), next_effect: self.expected.start }
    }

    /// Checks the instructions with these `ordinals`, which have been lowered since `checkpoint`.
    pub(super) fn check_annotations(
        &mut self,
        ordinals: Range<usize>,
        checkpoint: Checkpoint,
    ) -> Result<()> {
        let effect = (self.expected.start > checkpoint.next_effect)
            .then(|| self.vocabulary.effects[checkpoint.next_effect].0);
        let source = effect.and_then(|inst| self.source_ordinals[inst.index()].range().next());
        for ordinal in ordinals.clone() {
            // Only the first of several terminators is known to have a counterpart.
            self.check_instruction(
                ordinal,
                source.filter(|_| ordinal == ordinals.start),
                checkpoint,
            )?;
        }
        if source
            .is_some_and(|source| self.vocabulary.stack_switches.binary_search(&source).is_ok())
        {
            self.switched_blocks.push(self.current_block());
        }
        Ok(())
    }

    /// `source` is the ordinal of the source effect that the instruction at `ordinal` stands for.
    fn check_instruction(
        &mut self,
        ordinal: usize,
        source: Option<usize>,
        checkpoint: Checkpoint,
    ) -> Result<()> {
        let (raw, vocabulary, id) = (self.code.raw, self.vocabulary, self.code.heads[ordinal]);
        let (head, actual) = (&vocabulary.heads.all[id], raw.insts[ordinal].annotations);
        let expected = source.map(|source| vocabulary.annotations[source]);
        let is_unchanged = match expected {
            // Without memory operands, an instruction is taken to access anything.
            Some((own, expected)) if own == id => {
                actual.flags == expected.flags
                    && [0, expected.memory_digest].contains(&actual.memory_digest)
            }
            _ if actual.get_frame_flags() == 0 => true,
            Some((_, expected)) => actual.get_frame_flags() == expected.get_frame_flags(),
            None => false,
        };
        if head.slots > 0 || !raw.insts[ordinal].slot_accesses.is_empty() {
            let slot = raw.named(ordinal).first().copied().filter(|_| head.slots > 0);
            if !self.has_true_memory_operands(ordinal, slot, checkpoint.first_step) {
                self.refute("the memory operands of the previous instruction misstate its access to spill slots");
                return Ok(());
            }
        }
        if !is_unchanged {
            return Err(Fault::Outside(format!(
                "allocation has changed the flags or the memory operands of `{}`",
                head.text()
            )));
        }
        let is_general_use = |operand: &RawRegister| {
            let register = self.machine.present(operand.number).filter(|_| !operand.is_virtual);
            !operand.is_def && register.is_some_and(|it| self.machine.holds_variables(it))
        };
        if head.may_load
            && head.slots == 0
            && !head.is_terminator
            && source.is_none()
            && !self.has_foreign
            && raw.registers(ordinal).iter().any(is_general_use)
        {
            self.pure_loads.push((self.current_block(), checkpoint.first_step));
        }
        let is_inserted = expected.is_none_or(|(own, _)| own != id);
        if !vocabulary.stack_switches.is_empty()
            && (head.slots > 0 || is_inserted && head.names_frame_object())
        {
            self.add_frame_user()?;
        }
        Ok(())
    }

    /// Notes that the last instruction accesses the frame. After a switch, that is certainly wrong
    /// in a block that jumps out of the function, and elsewhere the switch may have been undone.
    fn add_frame_user(&mut self) -> Result<()> {
        let block = self.current_block();
        self.frame_users.push(block);
        if self.switched_blocks.last() != Some(&block) {
            return Ok(());
        }
        let terminator = &self.function.op(self.function.terminator(block)).opcode;
        let is_indirect = self
            .vocabulary
            .heads
            .all
            .iter()
            .any(|head| head.is_indirect && head.opcode == *terminator);
        if !is_indirect || !self.allocation.successors(block).is_empty() {
            return Err(switched_stack_error());
        }
        self.refute("the previous instruction accesses the frame after the stack is switched");
        Ok(())
    }

    /// Fails if a block that can follow a stack switch accesses the frame.
    pub(super) fn check_blocks_after_stack_switch(&self) -> Result<()> {
        let (mut pending, mut seen): (Vec<BlockId>, _) =
            (self.switched_blocks.clone(), FxHashSet::default());
        while let Some(block) = pending.pop() {
            for &next in self.allocation.successors(block).iter().filter(|&&it| seen.insert(it)) {
                if self.frame_users.binary_search(&next).is_ok() {
                    return Err(switched_stack_error());
                }
                pending.push(next);
            }
        }
        Ok(())
    }

    fn refute(&mut self, message: &str) {
        self.foreign(Op {
            opcode: DIAGNOSTIC_OPCODE.into(),
            immediates: message.into(),
            ..Op::default()
        });
    }

    /// Whether the memory operands of the instruction at `ordinal`, if it has any, name no spill
    /// slot but `slot`, and cover what the steps from `first_step` on do to that one.
    fn has_true_memory_operands(
        &self,
        ordinal: usize,
        slot: Option<u32>,
        first_step: StepId,
    ) -> bool {
        let raw = self.code.raw;
        let stated = &raw.slot_accesses[raw.insts[ordinal].slot_accesses.range()];
        if stated.is_empty() && raw.insts[ordinal].annotations.memory_digest == 0 {
            return true;
        }
        let Some((start, object)) = slot.and_then(|slot| self.frame.get_slot(slot)) else {
            return stated.is_empty();
        };
        let is_plausible = |access: &SlotAccess| {
            Some(access.slot) == slot
                && !access.is_invariant
                && access.align_log2 <= object.align_log2
        };
        // LLVM describes an update in memory as a store alone. It gives a scalable slot its least size.
        let is_covered = |access: FrameAccess| {
            let low = i64::from(access.bytes.start) - i64::from(start);
            let end = (low + access.bytes.len() as i64).min(object.bytes.into());
            stated.iter().any(|own| {
                own.offset <= low
                    && end <= own.offset.saturating_add(own.bytes.into())
                    && (own.is_store || !access.is_write)
            })
        };
        let steps = (first_step.0..self.next_step().0).map(StepId);
        stated.iter().all(is_plausible)
            && steps.flat_map(|step| self.list_frame_accesses(step)).all(is_covered)
    }

    fn list_frame_accesses(&self, step: StepId) -> impl Iterator<Item = FrameAccess> {
        let action = self.allocation.steps[step].action;
        self.allocation.operands(step).iter().enumerate().filter_map(move |(position, operand)| {
            let Location::Slot(byte) = operand.location else { return None };
            self.frame.slot_at(byte)?;
            let describe =
                |op: &Op| (op.operands[position].width, op.operands[position].role.is_def());
            let (width, is_write) = match action {
                Action::Move(rule) => (self.machine.target.moves[rule].width, position == 0),
                Action::Op(op) => describe(&self.function.ops[op]),
                Action::Variant(id) => describe(&self.variants.all[id].op),
                Action::Forget => return None,
            };
            Some(FrameAccess { bytes: byte..byte + u32::from(width.div_ceil(8)), is_write })
        })
    }
}

fn switched_stack_error() -> Fault {
    Fault::Outside("the frame is accessed after the stack or frame pointer is assigned".into())
}
