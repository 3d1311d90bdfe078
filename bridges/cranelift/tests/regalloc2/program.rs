//! A regalloc2 function that tests can write and change.

use regalloc2::checker::Checker;
use regalloc2::{
    Allocation, Block, Edit, Function, Inst, InstRange, MachineEnv, Operand, Output, PReg, PRegSet,
    ProgPoint, RegClass, SpillSlot, VReg,
};

#[derive(Clone, Debug, Default)]
pub struct BlockData {
    pub insts: std::ops::Range<usize>,
    pub params: Vec<VReg>,
    pub successors: Vec<Block>,
    pub args: Vec<Vec<VReg>>,
    pub predecessors: Vec<Block>,
}

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub operands: Vec<Vec<Operand>>,
    pub clobbers: Vec<PRegSet>,
    pub blocks: Vec<BlockData>,
    pub entry: usize,
    pub vregs: usize,
    pub labels: Vec<(VReg, Inst, Inst, u32)>,
    pub named_by_last_slot: bool,
    pub multiple_defs: bool,
}

impl Program {
    /// One block, whose last instruction returns.
    pub fn straight(insts: &[&[Operand]]) -> Self {
        Self::default().block(&[], insts, &[]).linked()
    }

    pub fn block(
        mut self,
        params: &[VReg],
        insts: &[&[Operand]],
        edges: &[(usize, &[VReg])],
    ) -> Self {
        let start = self.operands.len();
        self.operands.extend(insts.iter().map(|operands| operands.to_vec()));
        self.clobbers.resize(self.operands.len(), PRegSet::empty());
        self.vregs = 64;
        self.blocks.push(BlockData {
            insts: start..self.operands.len(),
            params: params.to_vec(),
            successors: edges.iter().map(|&(to, _)| Block::new(to)).collect(),
            args: edges.iter().map(|(_, args)| args.to_vec()).collect(),
            predecessors: Vec::new(),
        });
        self
    }

    /// Fills in the predecessors.
    pub fn linked(mut self) -> Self {
        for from in 0..self.blocks.len() {
            for to in self.blocks[from].successors.clone() {
                self.blocks[to.index()].predecessors.push(Block::new(from));
            }
        }
        self
    }

    pub fn clobbering(mut self, inst: usize, register: PReg) -> Self {
        self.clobbers[inst].add(register);
        self
    }

    pub fn copy_of(function: &impl Function) -> Self {
        let mut copy = Self::default();
        for block in (0..function.num_blocks()).map(Block::new) {
            let insts = function.block_insns(block);
            let operands: Vec<_> = insts.iter().map(|inst| function.inst_operands(inst)).collect();
            let edges: Vec<_> = (function.block_succs(block).iter().enumerate())
                .map(|(edge, to)| {
                    (to.index(), function.branch_blockparams(block, insts.last(), edge))
                })
                .collect();
            copy = copy.block(function.block_params(block), &operands, &edges);
        }
        copy.clobbers =
            (0..function.num_insts()).map(|i| function.inst_clobbers(Inst::new(i))).collect();
        copy.vregs = function.num_vregs();
        copy.linked()
    }

    fn ends(&self, inst: Inst) -> Option<&BlockData> {
        self.blocks.iter().find(|block| block.insts.end == inst.index() + 1)
    }
}

impl Function for Program {
    fn num_insts(&self) -> usize {
        self.operands.len()
    }
    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }
    fn entry_block(&self) -> Block {
        Block::new(self.entry)
    }
    fn block_insns(&self, block: Block) -> InstRange {
        let insts = &self.blocks[block.index()].insts;
        InstRange::new(Inst::new(insts.start), Inst::new(insts.end))
    }
    fn block_succs(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].successors
    }
    fn block_preds(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].predecessors
    }
    fn block_params(&self, block: Block) -> &[VReg] {
        &self.blocks[block.index()].params
    }
    fn is_ret(&self, inst: Inst) -> bool {
        self.ends(inst).is_some_and(|block| block.successors.is_empty())
    }
    fn is_branch(&self, inst: Inst) -> bool {
        self.ends(inst).is_some_and(|block| !block.successors.is_empty())
    }
    fn branch_blockparams(&self, block: Block, _: Inst, successor: usize) -> &[VReg] {
        &self.blocks[block.index()].args[successor]
    }
    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        &self.operands[inst.index()]
    }
    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        self.clobbers[inst.index()]
    }
    fn num_vregs(&self) -> usize {
        self.vregs
    }
    fn debug_value_labels(&self) -> &[(VReg, Inst, Inst, u32)] {
        &self.labels
    }
    fn spillslot_size(&self, class: RegClass) -> usize {
        [1, 2, 4][class as usize]
    }
    fn multi_spillslot_named_by_last_slot(&self) -> bool {
        self.named_by_last_slot
    }
    fn allow_multiple_vreg_defs(&self) -> bool {
        self.multiple_defs
    }
}

pub fn int(index: usize) -> VReg {
    VReg::new(index, RegClass::Int)
}

pub fn float(index: usize) -> VReg {
    VReg::new(index, RegClass::Float)
}

pub fn preg(number: usize) -> PReg {
    PReg::new(number, RegClass::Int)
}

/// An integer register.
pub fn r(number: usize) -> Allocation {
    Allocation::reg(preg(number))
}

/// A float register.
pub fn f(number: usize) -> Allocation {
    Allocation::reg(PReg::new(number, RegClass::Float))
}

/// A spill slot.
pub fn s(number: usize) -> Allocation {
    Allocation::stack(SpillSlot::new(number))
}

/// Registers 0 to 3 of the integer and float classes. Integer register 4 is the stack pointer.
pub fn small_env() -> MachineEnv {
    let registers = |class| (0..4).map(|number| PReg::new(number, class)).collect();
    MachineEnv {
        preferred_regs_by_class: [
            registers(RegClass::Int),
            registers(RegClass::Float),
            PRegSet::empty(),
        ],
        non_preferred_regs_by_class: [PRegSet::empty(); 3],
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    }
}

/// An output with four slots. Each move is the instruction that it precedes, from and to.
pub fn output(allocs: &[&[Allocation]], moves: &[(usize, Allocation, Allocation)]) -> Output {
    let mut output = Output { num_spillslots: 4, ..Output::default() };
    for places in allocs {
        output.inst_alloc_offsets.push(output.allocs.len() as u32);
        output.allocs.extend(*places);
    }
    let edit = |&(inst, from, to)| (ProgPoint::before(Inst::new(inst)), Edit::Move { from, to });
    output.edits = moves.iter().map(edit).collect();
    output
}

/// What regalloc2's own checker says.
pub fn check(function: &impl Function, env: &MachineEnv, output: &Output) -> Result<(), String> {
    let mut checker = Checker::new(function, env);
    checker.prepare(output);
    checker.run().map_err(|errors| format!("{errors:?}"))
}
