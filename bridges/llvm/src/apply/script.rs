//! The script that `plugin/apply.cpp` obeys: the stack objects, then each block's new contents.

use super::debug::Shown;
use super::frame::{self, Frame};
use super::liveness::{Code, Live};
use crate::Source;
use crate::lower::is_plain_move;
use regcert_spec::{
    Action, BlockId, CellId, Constraint, InstId, Location, MoveId, OpId, Operand, RegId, Rest,
    SpillSize, StepId,
};

/// Each is followed by the words that its comment lists. A list is a count and its items.
#[derive(Clone, Copy)]
enum Command {
    /// Block number, live-ins.
    Block,
    /// Numbers of the blocks at its ends, live-ins.
    Edge,
    /// Ordinal, whether in place, (index, register or slot, flags) list, bytes of the slot if there
    /// is one, implicit defs.
    Instruction,
    /// To, from, flags, implicit defs.
    Copy,
    /// Register, flags, slot, class, implicit defs.
    Spill,
    /// The same.
    Reload,
    /// Register, implicit defs.
    Forget,
    /// Number, whether it has a place, and if so (register or slot, bits of a slot) for each value.
    Debug,
}

const UNDEF: u32 = 1;
const KILLED: u32 = 2;
const DEAD: u32 = 4;
const RENAMABLE: u32 = 8;
const SLOT: u32 = 16;

/// What liveness says about one step.
struct Claims {
    /// By operand position.
    flags: Vec<u32>,
    /// Wider registers that its defs make, where the extra bits are needed.
    implicit_defs: Vec<RegId>,
    /// Registers that it clobbers and that some path then reads, as an undefined value.
    forgotten: Vec<RegId>,
}

pub(super) fn write(
    source: &Source,
    code: Code,
    counterparts: &[Option<InstId>],
    shown: &[Shown],
) -> Result<Vec<u32>, String> {
    let Source { target, function, origin, .. } = source;
    let allocation = code.allocation;
    let mut writer = Writer {
        source,
        code,
        counterparts,
        shown,
        frame: Frame::of(target, function, allocation),
        by_cell: vec![Vec::new(); target.cells.len()],
        is_offered: vec![false; target.registers.len()],
        zero_creating_copies: None,
        scratch_slot: None,
        words: Vec::new(),
    };
    for register in target.allocatable() {
        writer.is_offered[register.index()] = true;
    }
    for (index, register) in target.registers.iter().enumerate() {
        if let [piece] = register.pieces[..]
            && piece.offset == 0
        {
            writer.by_cell[piece.cell.index()].push((piece.width, RegId::new(index)));
        }
    }

    let mut ends = vec![[0; 2]; allocation.blocks.len()];
    for from in function.block_ids() {
        for edge in function.edge_ids(from) {
            if let Some(block) = allocation.edge_block(function, from, edge) {
                ends[block.index()] = [from, function.edges[edge].to].map(|end| origin.block(end));
            }
        }
    }
    for (block, live) in allocation.block_ids().zip(writer.code.compute_liveness().live_outs) {
        writer.block(block, live, ends[block.index()])?;
    }
    let objects = writer.frame.objects.iter().chain(&writer.scratch_slot);
    let header = [objects.clone().count() as u32].into_iter();
    let sizes = objects.flat_map(|it| [it.bytes, it.align].map(u32::from));
    Ok(header.chain(sizes).chain(writer.words).collect())
}

struct Writer<'a> {
    source: &'a Source,
    code: Code<'a>,
    counterparts: &'a [Option<InstId>],
    /// The debug instructions still to be written.
    shown: &'a [Shown],
    frame: Frame,
    /// By cell: the registers that name its low bits, and how many.
    by_cell: Vec<Vec<(u16, RegId)>>,
    /// By register: whether allocators may choose it.
    is_offered: Vec<bool>,
    /// Computed once a copy's zeros are needed.
    zero_creating_copies: Option<Vec<StepId>>,
    /// The stack object, after the frame's, through which such a copy goes.
    scratch_slot: Option<SpillSize>,
    words: Vec<u32>,
}

impl Writer<'_> {
    fn block(&mut self, block: BlockId, mut live: Live, ends: [u32; 2]) -> Result<(), String> {
        let Source { function, origin, .. } = self.source;
        let steps = || self.code.allocation.step_ids(block);
        let claims: Vec<_> = steps().rev().map(|step| self.claims(step, &mut live)).collect();
        let steps = steps();
        let is_edge = block.index() >= function.blocks.len();
        let live_ins: Vec<_> = live.cells().filter_map(|cell| self.covering(cell, &live)).collect();
        if is_edge {
            self.command(Command::Edge, ends);
            self.registers(&live_ins);
        } else if block.0 == 0 {
            self.entry(&live_ins);
        } else if origin.block(block) != origin.block(BlockId(block.0 - 1)) {
            self.command(Command::Block, [origin.block(block)]);
            self.registers(&live_ins);
        }
        let last = steps.len().saturating_sub(1);
        for (position, (step, claims)) in steps.zip(claims.iter().rev()).enumerate() {
            self.debug_instructions(block, step);
            self.step(step, claims)?;
            if is_edge || position < last {
                claims.forgotten.iter().for_each(|register| self.forget(*register));
            }
        }
        self.debug_instructions(block, StepId(u32::MAX));
        Ok(())
    }

    /// The entry keeps its live-ins, the arguments. What else seems live there is undefined.
    fn entry(&mut self, live_ins: &[RegId]) {
        let Source { target, function, origin, .. } = self.source;
        self.command(Command::Block, [origin.block(BlockId(0)), 0]);
        let cell = |register: RegId| target.registers[register].pieces[0].cell;
        let mut named = vec![false; target.cells.len()];
        let first = |block: &BlockId| origin.block(*block) == origin.block(BlockId(0));
        for inst in function.block_ids().take_while(first).flat_map(|it| function.inst_ids(it)) {
            for (operand, spec) in function.operands(inst).iter().zip(&function.op(inst).operands) {
                if let Operand::Reg(register) = operand
                    && !spec.role.is_def()
                {
                    let pieces = &target.registers[*register].pieces;
                    pieces.iter().for_each(|piece| named[piece.cell.index()] = true);
                }
            }
        }
        for register in live_ins.iter().filter(|register| !named[cell(**register).index()]) {
            if self.is_offered[register.index()] {
                self.forget(*register);
            }
        }
    }

    /// The narrowest register that holds all that is needed of `cell`.
    fn covering(&self, cell: CellId, live: &Live) -> Option<RegId> {
        let wide_enough = self.by_cell[cell.index()].iter().filter(|it| it.0 >= live.bits(cell));
        wide_enough.min().map(|(_, register)| *register)
    }

    /// Takes `live` from just after `step` to just before it.
    fn claims(&self, step: StepId, live: &mut Live) -> Claims {
        let (code, target) = (&self.code, self.code.target);
        let ignored = &code.ignored[code.allocation.steps[step].operands.range()];
        let mut flags: Vec<_> = ignored.iter().map(|it| if *it { UNDEF } else { 0 }).collect();
        let defs = code.accesses(step).filter(|access| access.role.is_def());
        let mut implicit_defs = Vec::new();
        // Without a def of the whole register, copy propagation takes AArch64's extension for a copy.
        let is_extension =
            (code.allocation.form(code.function, step)).is_some_and(|(_, op)| is_plain_move(op));
        for def in defs.clone() {
            flags[def.position] |= if live.is_free(target, def.register) { DEAD } else { 0 };
            for piece in &target.registers[def.register].pieces {
                if def.rest != Rest::Keeps && live.bits(piece.cell) > piece.offset + piece.width {
                    implicit_defs.extend(self.covering(piece.cell, live));
                } else if is_extension {
                    implicit_defs
                        .extend(self.by_cell[piece.cell.index()].iter().max().map(|it| it.1));
                }
            }
        }
        let written = defs.flat_map(|def| &target.registers[def.register].pieces);
        let forgotten = (code.clobbers(step).iter())
            .filter(|piece| piece.offset == 0 && (1..=piece.width).contains(&live.bits(piece.cell)))
            .filter(|piece| !written.clone().any(|def| def.cell == piece.cell))
            .filter_map(|piece| self.covering(piece.cell, live))
            .collect();
        live.undo_defs(code, step);
        live.undo_clobbers(code.clobbers(step));
        let reads = code.accesses(step).filter(|access| !access.role.is_def());
        for read in reads.clone() {
            // LLVM kills only the first use of a register, and x86's splitting of an LEA relies on that.
            let is_first = reads
                .clone()
                .take_while(|earlier| earlier.position < read.position)
                .all(|earlier| earlier.register != read.register);
            // LLVM may list flags as live into a block that never reads them, and a kill would contradict it.
            let is_killed = is_first
                && self.is_offered[read.register.index()]
                && live.is_free(target, read.register);
            flags[read.position] |= if is_killed { KILLED } else { 0 };
        }
        live.undo_uses(code, step);
        Claims { flags, implicit_defs, forgotten }
    }

    fn step(&mut self, step: StepId, claims: &Claims) -> Result<(), String> {
        let (function, allocation) = (self.code.function, self.code.allocation);
        match allocation.steps[step].action {
            Action::Op(op) => self.instruction(step, op, claims),
            Action::Variant(variant) => {
                let variant = &allocation.variants[variant];
                if variant.op != *function.ops[variant.base] {
                    return Err(format!("the variant `{}` cannot be applied", variant.op.opcode));
                }
                self.instruction(step, variant.base, claims)
            }
            Action::Move(rule) => self.move_(step, rule, claims),
            Action::Forget => {
                if let Location::Reg(register) = allocation.operands(step)[0].location {
                    self.forget(register);
                }
                Ok(())
            }
        }
    }

    /// One op may stand for several of LLVM's instructions, or for none.
    fn instruction(&mut self, step: StepId, op: OpId, claims: &Claims) -> Result<(), String> {
        let Source { target, function, origin, .. } = self.source;
        let allocation = self.code.allocation;
        if let [to, from] = allocation.operands(step)
            && let (Location::Reg(register), Location::Slot(_)) = (to.location, from.location)
            && function.ops[op].opcode == "COPY"
        {
            // A copy into the stack pointer. LLVM folds it only if the input's class has that register.
            let width = function.ops[op].operands[1].width;
            let rule = frame::find_spill_move(self.source, register, width, true);
            let name = &target.registers[register].name;
            return self.move_(step, rule.ok_or(format!("LLVM cannot reload `${name}`"))?, claims);
        }
        let in_place = self.counterparts[step.index()];
        let inst = in_place.or_else(|| origin.instance(op));
        let inst = inst.ok_or_else(|| format!("`{}` has no instance", function.ops[op].opcode))?;
        let ordinals = origin.instructions(inst);
        for ordinal in ordinals.clone() {
            self.command(Command::Instruction, [ordinal, in_place.is_some().into(), 0]);
            let (count, mut slot_bytes) = (self.words.len() - 1, None);
            for (position, placed) in allocation.operands(step).iter().enumerate() {
                let (owner, index) = origin.operand(&self.source.function, inst, position);
                if owner != ordinal {
                    continue;
                }
                let mut flags = claims.flags[position];
                if let Location::Slot(_) = placed.location {
                    flags = SLOT;
                    slot_bytes =
                        Some(frame::access(target, function, allocation, step, position).bytes);
                } else if !matches!(function.operands(inst)[position], Operand::Reg(_))
                    && !matches!(
                        function.ops[op].operands[position].constraint,
                        Constraint::Fixed(_)
                    )
                {
                    flags |= RENAMABLE;
                }
                self.words.extend([index, self.location(placed.location), flags]);
                self.words[count] += 1;
            }
            self.words.extend(slot_bytes.map(u32::from));
            self.registers(if ordinal == ordinals.start { &claims.implicit_defs } else { &[] });
        }
        Ok(())
    }

    /// A `COPY` creates no zeros, since a later pass may delete it, but a reload does. If `step`, a move
    /// from the first of `registers` to the second, must create some, this reserves the scratch slot and
    /// returns the LLVM classes of the store and the reload.
    fn find_zeroing_spill(
        &mut self,
        step: StepId,
        rule: MoveId,
        registers: [RegId; 2],
    ) -> Option<[u32; 2]> {
        let Source { target, function, origin, .. } = self.source;
        let copies = self.zero_creating_copies.get_or_insert_with(|| {
            origin.list_zero_creating_copies(function, self.code.allocation)
        });
        copies.binary_search(&step).ok()?;
        let width = target.moves[rule].width;
        let find_class = |register, is_reload| {
            origin.spill_class(frame::find_spill_move(self.source, register, width, is_reload)?)
        };
        let classes = [find_class(registers[0], false)?, find_class(registers[1], true)?];
        let bytes = width.div_ceil(8).max(self.scratch_slot.map_or(0, |slot| slot.bytes));
        self.scratch_slot = Some(SpillSize { bytes, align: bytes.next_power_of_two().min(16) });
        Some(classes)
    }

    fn move_(&mut self, step: StepId, rule: MoveId, claims: &Claims) -> Result<(), String> {
        let ends = [0, 1].map(|end| self.code.allocation.operands(step)[end].location);
        let ([to, from], flags) = (ends.map(|end| self.location(end)), claims.flags[1]);
        match (ends, self.source.origin.spill_class(rule)) {
            ([Location::Reg(destination), Location::Reg(source)], _) => {
                let needs_zeros = !claims.implicit_defs.is_empty();
                match needs_zeros
                    .then(|| self.find_zeroing_spill(step, rule, [source, destination]))
                    .flatten()
                {
                    Some([store_class, load_class]) => {
                        let slot = self.frame.objects.len() as u32;
                        self.command(Command::Spill, [from, flags, slot, store_class]);
                        self.registers(&[]);
                        self.command(Command::Reload, [to, 0, slot, load_class]);
                    }
                    None => self.command(Command::Copy, [to, from, flags]),
                }
            }
            ([Location::Slot(_), Location::Reg(_)], Some(class)) => {
                self.command(Command::Spill, [from, flags, to, class]);
            }
            ([Location::Reg(_), Location::Slot(_)], Some(class)) => {
                self.command(Command::Reload, [to, 0, from, class]);
            }
            _ => return Err(format!("LLVM has no move `{}`", self.code.target.moves[rule].name)),
        }
        self.registers(&claims.implicit_defs);
        Ok(())
    }

    fn forget(&mut self, register: RegId) {
        self.command(Command::Forget, [self.source.origin.register(register), 0]);
    }

    /// Writes those that come before `step`, a step of `block`.
    fn debug_instructions(&mut self, block: BlockId, step: StepId) {
        while let Some((shown, rest)) = self.shown.split_first()
            && (shown.block, shown.before) <= (block, step)
        {
            self.command(Command::Debug, [shown.number, shown.places.is_some().into()]);
            for (location, bits) in shown.places.iter().flatten() {
                let slot_bits = if let Location::Slot(_) = location { *bits } else { 0 };
                self.words.extend([self.location(*location), slot_bits.into()]);
            }
            self.shown = rest;
        }
    }

    fn location(&self, location: Location) -> u32 {
        match location {
            Location::Reg(register) => self.source.origin.register(register),
            Location::Slot(offset) => self.frame.object(offset),
            Location::Missing => unreachable!("a legal allocation places every operand"),
        }
    }

    fn command<const N: usize>(&mut self, command: Command, words: [u32; N]) {
        self.words.push(command as u32);
        self.words.extend(words);
    }

    fn registers(&mut self, registers: &[RegId]) {
        self.words.push(registers.len() as u32);
        self.words.extend(registers.iter().map(|register| self.source.origin.register(*register)));
    }
}
