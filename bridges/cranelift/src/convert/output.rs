//! An `Output` as an allocation, and back.

use super::machine::{Machine, SLOT_BYTES, register_index};
use super::{Converter, malformed};
use regalloc2::{Edit, Inst, Output, PReg, ProgPoint, SpillSlot};
use regcert_spec::{
    Action, AllocatedBlock, Allocation, BlockId, InstId, Location, Malformed, MoveId, Operand,
    Placed, Span, Step, StepId,
};

/// A register or slot of regalloc2, which calls it an `Allocation`.
type Place = regalloc2::Allocation;

impl Machine {
    /// How far the name of a value `width` bits wide is from its first slot.
    #[inline]
    fn slot_bias(&self, width: u16) -> usize {
        if self.shape.named_by_last_slot { usize::from(width) / 8 / SLOT_BYTES - 1 } else { 0 }
    }

    /// What is no register of the machine and no slot is missing, and so refuted.
    #[inline]
    fn location(&self, place: Place, width: u16) -> Location {
        if let Some(index) = register_index(place) {
            return self.registers[index].map_or(Location::Missing, Location::Reg);
        }
        let slot = place.bits().wrapping_sub(Place::stack(SpillSlot::new(0)).bits()) as usize;
        match slot.checked_sub(self.slot_bias(width)) {
            Some(first) if slot <= SpillSlot::MAX => Location::Slot((first * SLOT_BYTES) as u32),
            _ => Location::Missing,
        }
    }

    #[inline(always)]
    fn place(&self, location: Location, width: impl Fn() -> u16) -> Place {
        match location {
            Location::Reg(register) => Place::reg(self.pregs[register.index()]),
            Location::Slot(byte) => {
                let slot = byte as usize / SLOT_BYTES + self.slot_bias(width());
                if slot <= SpillSlot::MAX {
                    Place::stack(SpillSlot::new(slot))
                } else {
                    Place::none()
                }
            }
            Location::Missing => Place::none(),
        }
    }

    /// The move that Cranelift emits for an edit: the class of its register decides. An edit that
    /// is no legal move gets the nearest rule, which the validator then finds broken.
    #[inline]
    fn rule(&self, to: Place, from: Place) -> Option<MoveId> {
        let (to, from) = (register_index(to), register_index(from));
        let real = |index| Some(PReg::from_index(index)).filter(|&preg| !self.is_stack(preg));
        let (written, read) = (to.and_then(real), from.and_then(real));
        let own = read.or(written).and_then(|preg| self.families[preg.class() as usize].as_ref());
        let family = own.or_else(|| self.families.iter().flatten().next())?;
        let pair = if to.is_some() && from.is_some() { family.fixed_spill } else { family.spill };
        Some(match (written, read, pair) {
            (None, _, Some([store, _])) => store,
            (_, None, Some([_, load])) => load,
            _ => family.copy,
        })
    }

    #[inline(always)]
    fn add_move(&self, edit: &Edit, allocation: &mut Allocation) -> Result<(), Malformed> {
        let Edit::Move { from, to } = *edit;
        let Some(rule) = self.rule(to, from) else {
            return Err(malformed("a machine with no registers has no moves".into()));
        };
        let width = self.target.moves[rule].width;
        let ends = [Placed::from(self.location(to, width)), self.location(from, width).into()];
        let operands = Span::append(&mut allocation.operands, ends);
        allocation.steps.push(Step { action: Action::Move(rule), operands });
        Ok(())
    }
}

impl Converter {
    /// States `output` as an allocation. Whatever can be stated is, however wrong; the rest is an
    /// error.
    pub fn read(&self, output: &Output, allocation: &mut Allocation) -> Result<(), Malformed> {
        allocation.clear();
        let bytes = output.num_spillslots.saturating_mul(SLOT_BYTES);
        allocation.frame_size = u32::try_from(bytes).unwrap_or(u32::MAX);
        self.read_operands(output, allocation)?;
        self.read_steps(output, allocation)?;
        self.read_blocks(output, allocation);
        Ok(())
    }

    /// The function's instructions, with the edits between them.
    fn read_steps(&self, output: &Output, allocation: &mut Allocation) -> Result<(), Malformed> {
        let (insts, machine, shift) = (&self.function.insts, self.machine(), self.layout.shift);
        let step = |inst: &regcert_spec::Inst| Step {
            action: Action::Op(inst.op),
            operands: inst.operands,
        };
        // Cranelift's first instruction defines the arguments but emits nothing: they are there already.
        if shift == 0 && output.edits.first().is_some_and(|(at, _)| at.to_index() == 0) {
            return Err(malformed("an edit comes before the function's first instruction".into()));
        }
        let (mut done, mut previous) = (0, 0);
        for (at, edit) in &output.edits {
            let point = at.to_index() as usize;
            if point < previous || point / 2 + shift >= insts.len() {
                return Err(malformed(format!(
                    "the edit at instruction {} is out of order, or past the end of the function",
                    point / 2
                )));
            }
            let next = point.div_ceil(2) + shift;
            allocation.steps.extend(insts[done..next].iter().map(step));
            machine.add_move(edit, allocation)?;
            (done, previous) = (next, point);
        }
        allocation.steps.extend(insts[done..].iter().map(step));
        Ok(())
    }

    /// An edit after a terminator stays in its block. Cranelift drops it; the validator refutes it.
    fn read_blocks(&self, output: &Output, allocation: &mut Allocation) {
        let function = &self.function;
        allocation.successors.extend(function.edges.iter().map(|edge| edge.to));
        let (mut start, mut edits) = (0, 0);
        allocation.blocks.extend(function.blocks.iter().map(|block| {
            let end = block.insts.end as usize;
            let inside = |(at, _): &&(ProgPoint, Edit)| at.inst().index() + self.layout.shift < end;
            edits += output.edits[edits..].iter().take_while(inside).count();
            let steps = Span::new(std::mem::replace(&mut start, end + edits), end + edits);
            AllocatedBlock { steps, successors: block.edges, live_ins: None }
        }));
    }

    /// Cranelift indexes `allocs` by its own operand numbers too, so no instruction may have more
    /// allocations than operands. One with fewer has an operand with no location.
    fn check_offsets(&self, output: &Output) -> Result<(), Malformed> {
        let (given, expected) = (&output.inst_alloc_offsets, &self.layout.offsets);
        if given.len() + 1 != expected.len() || given[0] != 0 {
            return Err(malformed(
                "`inst_alloc_offsets` must start at 0 and have one entry for each instruction"
                    .into(),
            ));
        }
        let ends = given[1..].iter().map(|&end| end as usize).chain([output.allocs.len()]);
        for (inst, (&start, end)) in given.iter().zip(ends).enumerate() {
            let operands = (expected[inst + 1] - expected[inst]) as usize;
            if end.checked_sub(start as usize).is_none_or(|count| count > operands) {
                return Err(malformed(format!(
                    "`inst_alloc_offsets` gives inst{inst}, which has {operands} operands, the \
                     allocations {start}..{end}"
                )));
            }
        }
        Ok(())
    }

    /// Gives the allocation a location for each of the function's operands, at the same index.
    fn read_operands(&self, output: &Output, allocation: &mut Allocation) -> Result<(), Malformed> {
        let (function, machine, layout) = (&self.function, self.machine(), &self.layout);
        let is_dense = layout.offsets.split_last()
            == Some((&(function.operands.len() as u32), &output.inst_alloc_offsets[..]))
            && output.allocs.len() == function.operands.len();
        if is_dense && layout.merged.is_empty() && !machine.shape.named_by_last_slot {
            let locations = output.allocs.iter().map(|&place| machine.location(place, 0));
            allocation.operands.extend(locations.map(Placed::from));
            return Ok(());
        }
        self.check_offsets(output)?;
        for inst in 0..output.inst_alloc_offsets.len() {
            let given = output.inst_allocs(Inst::new(inst));
            let merged = layout.merged.get(&inst).map(|positions| merge(given, positions));
            let (places, id) =
                (merged.as_deref().unwrap_or(given), InstId::new(inst + layout.shift));
            let operands = function.op(id).operands.iter().zip(function.operands(id)).enumerate();
            allocation.operands.extend(operands.map(|(position, (spec, &operand))| {
                Placed::from(match (places.get(position), operand) {
                    (Some(&place), _) => machine.location(place, spec.width),
                    // A clobber that the op states as a def.
                    (None, Operand::Reg(register)) if spec.role.is_def() => Location::Reg(register),
                    (None, _) => Location::Missing,
                })
            }));
        }
        Ok(())
    }

    /// States a legal allocation as an `Output`, without debug locations. Nothing here is trusted:
    /// what is proved is the `Output`, read back.
    pub fn write(&mut self, allocation: &Allocation, output: &mut Output) {
        output.num_spillslots = (allocation.frame_size as usize).div_ceil(SLOT_BYTES);
        output.edits.clear();
        output.allocs.clear();
        output.inst_alloc_offsets.clear();
        output.debug_locations.clear();
        output.stats = Default::default();
        self.find_leading_edge_blocks(allocation);
        let (function, machine) = (&self.function, self.machine());
        output.allocs.reserve(self.layout.operands.len());
        output.inst_alloc_offsets.reserve(function.insts.len());
        let mut write = |steps: Span| {
            (steps.start..steps.end)
                .for_each(|at| self.write_step(machine, allocation, StepId(at), output));
        };
        let has_edge_blocks = allocation.blocks.len() > function.blocks.len();
        for block in function.block_ids().skip(self.layout.shift) {
            let mut steps = allocation.blocks[block.index()].steps;
            if has_edge_blocks {
                if let Some(leading) = self.edge_blocks[block.index()] {
                    write(allocation.blocks[leading.index()].steps);
                }
                let terminator = steps.end.saturating_sub(1).max(steps.start);
                write(Span { end: terminator, ..steps });
                for (edge, &on) in function.edge_ids(block).zip(allocation.successors(block)) {
                    if on.index() >= function.blocks.len() && self.is_join(function.edges[edge].to)
                    {
                        write(allocation.blocks[on.index()].steps);
                    }
                }
                steps.start = terminator;
            }
            write(steps);
        }
    }

    fn is_join(&self, block: BlockId) -> bool {
        self.layout.is_join[block.index() - self.layout.shift]
    }

    /// An edge block leads its successor if that is no join, and otherwise precedes the branch.
    fn find_leading_edge_blocks(&mut self, allocation: &Allocation) {
        let blocks = self.function.blocks.len();
        self.edge_blocks.clear();
        self.edge_blocks.resize(blocks, None);
        for on in allocation.block_ids().skip(blocks) {
            if let &[to] = allocation.successors(on)
                && !self.is_join(to)
            {
                self.edge_blocks[to.index()] = Some(on);
            }
        }
    }

    #[inline(always)]
    fn write_step(
        &self,
        machine: &Machine,
        allocation: &Allocation,
        step: StepId,
        output: &mut Output,
    ) {
        let (operands, inst) = (allocation.operands(step), output.inst_alloc_offsets.len());
        if let Action::Move(rule) = allocation.steps[step].action {
            let width = machine.target.moves[rule].width;
            let [to, from] = [0, 1].map(|end| machine.place(operands[end].location, || width));
            output.edits.push((ProgPoint::before(Inst::new(inst)), Edit::Move { from, to }));
        } else if let Some((_, op)) = allocation.form(&self.function, step) {
            output.inst_alloc_offsets.push(output.allocs.len() as u32);
            let place = |at: usize| machine.place(operands[at].location, || op.operands[at].width);
            match (self.layout.merged.get(&inst), self.layout.offsets.get(inst..inst + 2)) {
                (Some(positions), _) => output.allocs.extend(positions.iter().copied().map(place)),
                (None, Some(&[start, end])) => {
                    for at in 0..operands.len().min((end - start) as usize) {
                        output.allocs.push(place(at));
                    }
                }
                (None, _) => {}
            }
        }
    }
}

/// The place of each position of the op, or none where repeated defs disagree on it.
#[cold]
fn merge(places: &[Place], positions: &[usize]) -> Vec<Place> {
    let mut merged = Vec::new();
    for (operand, &position) in positions.iter().enumerate() {
        let place = places.get(operand).copied().unwrap_or(Place::none());
        match merged.get_mut(position) {
            None => merged.push(place),
            Some(first) if *first != place => *first = Place::none(),
            Some(_) => {}
        }
    }
    merged
}
