//! Functions that outlive the compiler's own.

use regalloc2::serialize::SerializableFunction;
use regalloc2::{Block, Function, Inst, InstRange, MachineEnv, Operand, PRegSet, RegClass, VReg};

/// A copy of `function` and `env` in regalloc2's own serialisable form.
pub fn snapshot(function: &dyn Function, env: &MachineEnv) -> SerializableFunction {
    SerializableFunction::new(&Guarded { function, registers: env.into() }, env.clone())
}

/// Answers for a class with no registers, whose size Cranelift panics when asked.
struct Guarded<'a> {
    function: &'a dyn Function,
    registers: PRegSet,
}

macro_rules! forward {
    ($($method:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        $(fn $method(&self, $($argument: $type),*) -> $result {
            self.function.$method($($argument),*)
        })*
    };
}

impl Function for Guarded<'_> {
    forward! {
        num_insts() -> usize;
        num_blocks() -> usize;
        entry_block() -> Block;
        block_insns(block: Block) -> InstRange;
        block_succs(block: Block) -> &[Block];
        block_preds(block: Block) -> &[Block];
        block_params(block: Block) -> &[VReg];
        is_ret(inst: Inst) -> bool;
        is_branch(inst: Inst) -> bool;
        branch_blockparams(block: Block, inst: Inst, successor: usize) -> &[VReg];
        inst_operands(inst: Inst) -> &[Operand];
        inst_clobbers(inst: Inst) -> PRegSet;
        num_vregs() -> usize;
        debug_value_labels() -> &[(VReg, Inst, Inst, u32)];
        multi_spillslot_named_by_last_slot() -> bool;
        allow_multiple_vreg_defs() -> bool;
        is_block_cold(block: Block) -> bool;
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        if self.registers.is_empty(class) { 1 } else { self.function.spillslot_size(class) }
    }
}
