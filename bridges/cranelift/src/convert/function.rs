//! A regalloc2 function as a source function.
//!
//! Blocks, instructions and operands each get one flat pass. Nested loops over lists this short
//! spend most of their time on mispredicted branches.

use super::machine::Machine;
use super::signature::{Flow, SHORT_OPERANDS, Signatures, padded};
use super::{Layout, Stop, malformed};
use regalloc2::{Block, Inst, OperandConstraint, OperandKind, PRegSet, VReg};
use regcert_spec::{
    BlockId, Constraint, Edge, Function, Malformed, Operand, Span, Variable, limits,
};

pub(super) struct Reader<'a, F: ?Sized> {
    pub(super) source: &'a F,
    pub(super) machine: &'a Machine,
    pub(super) signatures: &'a mut Signatures,
    pub(super) function: &'a mut Function,
    pub(super) layout: &'a mut Layout,
}

impl<F: regalloc2::Function + ?Sized> Reader<'_, F> {
    pub(super) fn convert(mut self) -> Result<(), Stop> {
        self.check_sizes()?;
        self.function.clear();
        self.signatures.start_function();
        self.layout.numbering.start(self.source.num_vregs());
        self.layout.merged.clear();
        self.layout.leads_back = false;
        self.entry()?;
        self.blocks()?;
        self.insts()?;
        self.operands();
        let repeats_defs = self.layout.numbering.finish()?;
        self.variables()?;
        if repeats_defs || self.signatures.states_clobber_as_def() {
            self.reshape_operands()?;
        }
        Ok(())
    }

    fn check_sizes(&self) -> Result<(), Malformed> {
        let source = self.source;
        for (what, count, limit) in [
            ("instructions", source.num_insts(), limits::INSTRUCTIONS),
            ("blocks", source.num_blocks(), limits::INSTRUCTIONS),
            ("vregs", source.num_vregs(), limits::VARIABLES),
        ] {
            if count > limit {
                return Err(malformed(format!(
                    "{count} {what} are more than the limit of {limit}"
                )));
            }
        }
        if source.entry_block().raw_u32() as usize >= source.num_blocks() {
            return Err(malformed("the entry block does not exist".to_owned()));
        }
        Ok(())
    }

    /// Finds the joins. The model's entry block is the first and has no predecessors, so one is
    /// put in front unless regalloc2's is so too.
    fn entry(&mut self) -> Result<(), Stop> {
        let Self { source, machine, signatures, function, layout } = self;
        let (entry, preds) = (source.entry_block(), |block| source.block_preds(block).len());
        layout.is_join.clear();
        layout.is_join.extend((0..source.num_blocks()).map(|block| preds(Block::new(block)) > 1));
        layout.is_join[entry.index()] = preds(entry) > 0;
        layout.shift = usize::from(entry.index() != 0 || preds(entry) > 0);
        if layout.shift == 1 {
            let op = signatures.intern(machine, function, Flow::Branch, &[], PRegSet::empty())?;
            function.add_block([], 1.0);
            function.add_inst(op, []);
            let edge = function.add_edge(BlockId::new(entry.index() + 1), [], 1.0);
            function.edges[edge].splittable = false;
        }
        Ok(())
    }

    fn blocks(&mut self) -> Result<(), Malformed> {
        let (source, shift) = (self.source, self.layout.shift);
        self.layout.flows.clear();
        self.layout.flows.resize(source.num_insts(), Flow::Next);
        let mut next = 0;
        for block in (0..source.num_blocks()).map(Block::new) {
            let (range, start) = (source.block_insns(block), next);
            next += range.len();
            if next == start || range.first().index() != start || next > source.num_insts() {
                return Err(malformed(format!(
                    "block{} is empty, or its instructions do not follow those of the block before",
                    block.index()
                )));
            }
            let params = self.var_list(source.block_params(block), true);
            let edges = self.edges(block, range.last())?;
            self.layout.flows[next - 1] =
                if edges.is_empty() { Flow::Return } else { Flow::Branch };
            let insts = Span::new(start + shift, next + shift);
            self.function.blocks.push(regcert_spec::Block { params, insts, edges, frequency: 1.0 });
        }
        if next < source.num_insts() {
            return Err(malformed(format!("inst{next} is in no block")));
        }
        Ok(())
    }

    #[inline]
    fn edges(&mut self, block: Block, branch: Inst) -> Result<Span, Malformed> {
        let (source, start) = (self.source, self.function.edges.len());
        let successors = source.block_succs(block);
        for (position, to) in successors.iter().enumerate() {
            let Some(&is_join) = self.layout.is_join.get(to.raw_u32() as usize) else {
                return Err(malformed(format!(
                    "a successor of block{} is no block",
                    block.index()
                )));
            };
            // An `Output` has no edge blocks: their moves go to one end of the edge, if they can.
            let splittable = !is_join
                || successors.len() == 1
                    && source.inst_operands(branch).is_empty()
                    && source.inst_clobbers(branch) == PRegSet::empty();
            let args = self.var_list(source.branch_blockparams(block, branch, position), false);
            self.layout.leads_back |= *to <= block;
            let to = BlockId::new(to.index() + self.layout.shift);
            self.function.edges.push(Edge { to, args, frequency: 1.0, splittable, effect: None });
        }
        Ok(Span::new(start, self.function.edges.len()))
    }

    #[inline(always)]
    fn var_list(&mut self, vregs: &[VReg], are_defs: bool) -> Span {
        let start = self.function.var_lists.len();
        for &vreg in vregs {
            self.function.var_lists.push(self.layout.numbering.number(vreg, are_defs));
        }
        Span::new(start, self.function.var_lists.len())
    }

    /// Also gathers the operands.
    fn insts(&mut self) -> Result<(), Stop> {
        let Self { source, machine, signatures, function, layout } = self;
        layout.operands.clear();
        layout.offsets.clear();
        for (index, &flow) in layout.flows.iter().enumerate() {
            let (inst, start) = (Inst::new(index), layout.operands.len());
            let operands = source.inst_operands(inst);
            if operands.len() <= SHORT_OPERANDS {
                layout.operands.extend_from_slice(&padded(operands));
                layout.operands.truncate(start + operands.len());
            } else {
                layout.operands.extend_from_slice(operands);
            }
            let op =
                signatures.intern(machine, function, flow, operands, source.inst_clobbers(inst))?;
            let operands = Span::new(start, start + operands.len());
            function.insts.push(regcert_spec::Inst { op, operands });
            layout.offsets.push(start as u32);
        }
        layout.offsets.push(layout.operands.len() as u32);
        Ok(())
    }

    fn operands(&mut self) {
        let Self { machine, function, layout, .. } = self;
        function.operands.extend(layout.operands.iter().map(|&operand| {
            let (vreg, is_def) = (operand.vreg(), operand.kind() == OperandKind::Def);
            match (vreg.vreg() == VReg::MAX).then(|| non_allocatable(machine, operand)) {
                Some(Some(register)) => register,
                _ => Operand::var(layout.numbering.number(vreg, is_def)),
            }
        }));
    }

    fn variables(&mut self) -> Result<(), Stop> {
        for vreg in self.layout.numbering.vregs() {
            let Some(family) = &self.machine.families[vreg.class() as usize] else {
                return Err(Stop::NeedsExtras);
            };
            self.function.vars.push(Variable { class: family.registers, spillable: true });
        }
        Ok(())
    }

    /// Where an op's operands are not regalloc2's one for one: drops repeated defs, and adds the
    /// clobbers that it states as defs.
    fn reshape_operands(&mut self) -> Result<(), Stop> {
        let Self { source, machine, signatures, function, layout } = self;
        let before = std::mem::take(&mut function.operands);
        for (index, &flow) in layout.flows.iter().enumerate() {
            let (inst, start) = (Inst::new(index), function.operands.len());
            let regcert_spec::Inst { mut op, operands } = function.insts[index + layout.shift];
            let converted = &before[operands.range()];
            match merge_repeated_defs(*source, inst)? {
                None => function.operands.extend(converted),
                Some(Merged { kept, positions }) => {
                    op = signatures.intern(
                        machine,
                        function,
                        flow,
                        &kept,
                        source.inst_clobbers(inst),
                    )?;
                    function.operands.resize(start + kept.len(), Operand::Undefined);
                    for (&position, &operand) in positions.iter().zip(converted) {
                        function.operands[start + position] = operand;
                    }
                    layout.merged.insert(index, positions);
                }
            }
            for spec in &function.ops[op].operands[function.operands.len() - start..] {
                if let Constraint::Fixed(register) = spec.constraint {
                    function.operands.push(Operand::Reg(register));
                }
            }
            let operands = Span::new(start, function.operands.len());
            function.insts[index + layout.shift] = regcert_spec::Inst { op, operands };
        }
        Ok(())
    }
}

/// If the register can hold values after all, then its contents do not matter to the operand.
#[cold]
fn non_allocatable(machine: &Machine, operand: regalloc2::Operand) -> Option<Operand> {
    let preg = operand.as_fixed_nonallocatable().filter(|_| operand.kind() == OperandKind::Use)?;
    let register = machine.registers[preg.index()]?;
    Some(if machine.target.is_reserved(register) {
        Operand::Reg(register)
    } else {
        Operand::Undefined
    })
}

struct Merged {
    kept: Vec<regalloc2::Operand>,
    /// By original operand: its position in `kept`.
    positions: Vec<usize>,
}

/// `allow_multiple_vreg_defs`: the defs of one vreg by one instruction are one def.
fn merge_repeated_defs<F>(source: &F, inst: Inst) -> Result<Option<Merged>, Malformed>
where
    F: regalloc2::Function + ?Sized,
{
    let operands = source.inst_operands(inst);
    let earlier_def = |index: usize| {
        let defines = |other: &regalloc2::Operand| {
            other.kind() == OperandKind::Def && other.vreg() == operands[index].vreg()
        };
        defines(&operands[index]).then(|| operands[..index].iter().position(defines))?
    };
    if operands.len() > limits::OPERANDS_PER_INST
        || (0..operands.len()).all(|i| earlier_def(i).is_none())
    {
        return Ok(None);
    }
    let (mut kept, mut positions) = (Vec::new(), Vec::new());
    for (index, &operand) in operands.iter().enumerate() {
        match earlier_def(index) {
            None => {
                positions.push(kept.len());
                kept.push(operand);
            }
            Some(first) if source.allow_multiple_vreg_defs() && operands[first] == operand => {
                positions.push(positions[first]);
            }
            Some(_) => {
                return Err(malformed(format!(
                    "inst{} defines {} twice, which needs `allow_multiple_vreg_defs` and equal \
                     constraints",
                    inst.index(),
                    operand.vreg()
                )));
            }
        }
    }
    for operand in &mut kept {
        if let OperandConstraint::Reuse(input) = operand.constraint() {
            let moved = OperandConstraint::Reuse(positions.get(input).copied().unwrap_or(input));
            *operand =
                regalloc2::Operand::new(operand.vreg(), moved, operand.kind(), operand.pos());
        }
    }
    Ok(Some(Merged { kept, positions }))
}
