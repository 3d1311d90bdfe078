//! Facts that release 0.1.0 took on trust, and that are now known to be false.
//!
//! `upper_bits` has those about the bits that an instruction does not name. These are about calls,
//! constraints and the frame. All are found in a stored proof, with no LLVM present.

use crate::upper_bits;
use regcert_spec::{
    Action, Allocation, BlockId, Function, InstId, Location, Op, OpKind, Operand, RegId, StepId,
    Target,
};
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;

/// The facts now known to be false on which the proof of `allocation` may rest, each as a clause.
///
/// The allocation must be well formed and legal, as one is whose certificate replays. A false fact
/// in the target that the allocation does not use is not listed.
pub fn list_false_facts(
    target: &Target,
    function: &Function,
    allocation: &Allocation,
) -> BTreeSet<String> {
    let mut facts = upper_bits::list_false_facts(target, function, allocation);
    if target.moves.iter().any(|rule| rule.name.starts_with("COPY.")) {
        let proof = Proof { target, function, allocation };
        facts.extend(proof.check_second_returns());
        facts.extend(proof.check_reserved_reads());
        for block in function.block_ids() {
            facts.extend(proof.check_side_exits(block));
            facts.extend(proof.check_constraints(block));
            facts.extend(proof.check_stack_switch(block));
        }
    }
    facts
}

struct Proof<'a> {
    target: &'a Target,
    function: &'a Function,
    allocation: &'a Allocation,
}

impl Proof<'_> {
    fn get_op(&self, step: StepId) -> Option<&Op> {
        self.allocation.form(self.function, step).map(|(_, op)| op)
    }

    fn get_name(&self, register: RegId) -> &str {
        &self.target.registers[register].name
    }

    /// The locations that `step` writes.
    fn list_defs(&self, step: StepId) -> impl Iterator<Item = Location> {
        let is_def = move |position: usize| {
            self.get_op(step).map_or(position == 0, |op| op.operands[position].role.is_def())
        };
        let operands = self.allocation.operands(step).iter().enumerate();
        operands.filter(move |(position, _)| is_def(*position)).map(|(_, it)| it.location)
    }

    fn overlap(&self, first: RegId, second: RegId) -> bool {
        let pieces = |register: RegId| &self.target.registers[register].pieces;
        pieces(first).iter().any(|a| pieces(second).iter().any(|b| crate::target::overlap(a, b)))
    }

    /// A call that was taken to return once matters only if some slot has more than one store.
    fn check_second_returns(&self) -> Option<String> {
        let ops = &self.function.ops;
        let has_marked_call = ops.iter().any(|op| op.kind == OpKind::ReturnsTwice);
        let unmarked = ops.iter().find(|op| match op.kind {
            OpKind::Effect => op.opcode.contains("eh_sjlj_setjmp"),
            OpKind::Call => has_marked_call && !op.immediates.contains(['@', '&']),
            _ => false,
        })?;
        let (steps, mut written) = (0..self.allocation.steps.len(), FxHashSet::default());
        let mut defs = steps.flat_map(|step| self.list_defs(StepId::new(step)));
        defs.any(|def| matches!(def, Location::Slot(byte) if !written.insert(byte)))
            .then(|| format!("`{}` returns only once", unmarked.opcode))
    }

    /// Looks for a move from a reserved register after other calls than the source's copy is.
    fn check_reserved_reads(&self) -> Option<String> {
        let (function, allocation) = (self.function, self.allocation);
        // Each has its block, the number of calls before it there, and its register.
        let mut source_reads = FxHashSet::default();
        for block in function.block_ids() {
            let mut call_count = 0;
            for inst in function.inst_ids(block) {
                call_count += usize::from(function.op(inst).kind.is_call());
                if let (OpKind::Copy, [_, Operand::Reg(register)]) =
                    (function.op(inst).kind, function.operands(inst))
                {
                    source_reads.insert((block, call_count, *register));
                }
            }
        }
        // The stack pointer, for one, is a def of each call.
        let is_unmodelled = |register: RegId| {
            let mut calls = (0..function.insts.len()).map(InstId::new);
            self.target.is_reserved(register)
                && calls.any(|inst| {
                    function.op(inst).kind.is_call()
                        && !function.operands(inst).contains(&Operand::Reg(register))
                })
        };
        for block in allocation.block_ids() {
            let mut call_count = 0;
            for step in allocation.step_ids(block) {
                call_count += usize::from(self.get_op(step).is_some_and(|op| op.kind.is_call()));
                if let Action::Move(_) = allocation.steps[step].action
                    && let Location::Reg(register) = allocation.operands(step)[1].location
                    && !source_reads.contains(&(block, call_count, register))
                    && is_unmodelled(register)
                {
                    return Some(format!("no call changes `${}`", self.get_name(register)));
                }
            }
        }
        None
    }

    /// Looks for a write, in the rest of LLVM's block, to a live-in of a block that `block` leaves for.
    fn check_side_exits(&self, block: BlockId) -> Option<String> {
        let (function, allocation) = (self.function, self.allocation);
        // Only the first part of LLVM's block lists live-ins.
        let continues = |next: &BlockId| {
            next.index() < function.blocks.len()
                && allocation.live_ins(BlockId(0)).is_some()
                && allocation.live_ins(*next).is_none()
        };
        let rest = (block.0 + 1..).map(BlockId).take_while(continues);
        let outputs: Vec<Location> = (allocation.step_ids(block).last().into_iter())
            .filter(|&exit| self.get_op(exit).is_some_and(|op| !op.kind.is_call()))
            .flat_map(|exit| self.list_defs(exit))
            .collect();
        for edge in function.edge_ids(block).skip(1).map(|edge| &function.edges[edge]) {
            let unwinder_defs = edge.effect.iter().flat_map(|effect| &effect.defs);
            let exempt = outputs.iter().copied().chain(unwinder_defs.map(|&it| Location::Reg(it)));
            let overlaps = |location: Location, live: RegId| matches!(location, Location::Reg(register) if self.overlap(register, live));
            for &live in allocation.live_ins(edge.to).unwrap_or_default() {
                let steps = rest.clone().flat_map(|next| allocation.step_ids(next));
                if !exempt.clone().any(|location| overlaps(location, live))
                    && steps.flat_map(|step| self.list_defs(step)).any(|def| overlaps(def, live))
                {
                    return Some(format!(
                        "`${}` reaches `{}` although it is written again before the end of the block",
                        self.get_name(live),
                        function.block_name(edge.to)
                    ));
                }
            }
        }
        None
    }

    /// Looks for a high byte or PowerPC's `r0` in inline assembly, and a high register in `MEMCPY`.
    fn check_constraints(&self, block: BlockId) -> Option<String> {
        let (target, function, allocation) = (self.target, self.function, self.allocation);
        let effects = function.inst_ids(block).filter(|&inst| function.op(inst).kind.is_effect());
        let is_effect = |&step: &StepId| self.get_op(step).is_some_and(|op| op.kind.is_effect());
        let is_high = |register: RegId| target.registers[register].pieces[0].offset > 0;
        for (inst, step) in effects.zip(allocation.step_ids(block).filter(is_effect)) {
            let opcode = &function.op(inst).opcode;
            if opcode != "MEMCPY" && !opcode.starts_with("INLINEASM") {
                continue;
            }
            for (operand, allocated) in
                function.operands(inst).iter().zip(allocation.operands(step))
            {
                let (&Operand::Var { var, offset: 0, .. }, Location::Reg(register)) =
                    (operand, allocated.location)
                else {
                    continue;
                };
                let class = function.vars[var].class;
                let is_wrong = match target.name.starts_with("x86_64") {
                    true => is_high(register) && !is_high(target.classes[class].members[0]),
                    false => {
                        !target.in_class(class, register)
                            && (opcode == "MEMCPY"
                                || self.get_name(register) == "r0"
                                    && target.name.starts_with("powerpc"))
                    }
                };
                if is_wrong {
                    return Some(format!("`{opcode}` accepts `${}`", self.get_name(register)));
                }
            }
        }
        None
    }

    /// Looks for an access to a slot inside `__builtin_longjmp`.
    fn check_stack_switch(&self, block: BlockId) -> Option<String> {
        let (function, allocation) = (self.function, self.allocation);
        let terminator = &function.op(function.terminator(block)).opcode;
        let leaves_by_jump = allocation.successors(block).is_empty()
            && ["JMP64r", "JMP64m", "BCTR"].contains(&terminator.as_str());
        let loads_reserved = |&step: &StepId| {
            self.get_op(step).is_some_and(|op| ["MOV64rm", "LWZ"].contains(&op.opcode.as_str()))
                && (self.list_defs(step))
                    .any(|def| matches!(def, Location::Reg(it) if self.target.is_reserved(it)))
        };
        let later = allocation.step_ids(block).skip_while(|step| !loads_reserved(step)).skip(1);
        let mut operands = later.flat_map(|step| allocation.operands(step));
        (leaves_by_jump && operands.any(|operand| matches!(operand.location, Location::Slot(_))))
            .then(|| "a slot can be addressed after the stack is switched".into())
    }
}
