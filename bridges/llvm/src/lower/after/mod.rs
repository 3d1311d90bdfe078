//! The export after allocation, as an allocation of the source function.
//!
//! Effects are paired with the source's in order, and pure instructions are known by their heads.
//! Nothing is taken from LLVM about which value is where.

mod annotations;
mod copies;
mod folded_moves;
mod formats;
mod live_ins;
mod operands;
mod recognise;
mod side_effects;

pub(crate) use copies::is_plain_move;

use super::choice::{Choice, Guesses, Programs};
use super::code::{Code, Exit, Segment};
use super::fold::{Context, Variants};
use super::frame::Frame;
use super::{Source, Vocabulary};
use crate::target::Machine;
use crate::wire::{Fault, RawBlock, RawFunction, Result};
use regcert_spec::{Action, Allocation, BlockId, Function, Op, Placed, Span, StepId};
use rustc_hash::FxHashMap;
use std::ops::Range;

struct Lowering<'a> {
    machine: &'a Machine,
    code: &'a Code<'a>,
    vocabulary: &'a Vocabulary,
    function: &'a mut Function,
    may_commute: bool,
    frame: Frame,
    allocation: Allocation,
    /// In [`Vocabulary::effects`]: those of the current block that are still to come.
    expected: Range<usize>,
    has_foreign: bool,
    variants: Variants,
    choices: Vec<Choice>,
    /// The steps that copy propagation takes for copies.
    copies: Vec<StepId>,
    folded_moves: folded_moves::FoldedMoves,
    /// By source instruction.
    source_ordinals: &'a [Span],
    lost_bits: live_ins::LostBits,
    /// The blocks so far that switch the stack.
    switched_blocks: Vec<BlockId>,
    /// The blocks so far that access the frame where the source does not, in order.
    frame_users: Vec<BlockId>,
    /// The pure loads so far whose address is in a general register.
    pure_loads: Vec<(BlockId, StepId)>,
    /// The blocks so far that end with a call which may or may not return twice.
    unidentified_calls: Vec<BlockId>,
    /// Whether some bits are undefined only because copy propagation might replace an operand.
    assumes_forwarding: bool,
    /// Whether a copy into a reserved register has become a reload.
    reloads_reserved: bool,
    /// Scratch space for one step's operands.
    placed: Vec<Placed>,
}

pub(super) fn lower(source: &mut Source, raw: &RawFunction) -> Result<Allocation> {
    let Source { function, origin, vocabulary, may_commute, .. } = source;
    if raw.name != function.name {
        return Err(Fault::Protocol("it is of another function than the one before it"));
    }
    let mut code = Code::new(raw, &mut vocabulary.heads, &origin.machine)?;
    vocabulary.surroundings.check(&code, &vocabulary.heads, &origin.machine)?;
    code.let_calls_define(&vocabulary.copied_reserved, &vocabulary.heads);
    let blocks: Vec<Vec<Segment>> = (0..raw.blocks.len())
        .map(|at| code.segments(at, &mut vocabulary.heads, &vocabulary.dispatch))
        .collect::<Result<_>>()?;
    let frame = Frame::new(&origin.machine, raw)?;
    let mut lowering = Lowering {
        lost_bits: live_ins::find_lost_bits(
            &code,
            &vocabulary.heads,
            &origin.machine,
            function,
            &blocks,
        ),
        source_ordinals: &origin.insts,
        switched_blocks: Vec::new(),
        frame_users: Vec::new(),
        pure_loads: Vec::new(),
        assumes_forwarding: false,
        reloads_reserved: false,
        unidentified_calls: Vec::new(),
        machine: &origin.machine,
        code: &code,
        vocabulary,
        function,
        may_commute: *may_commute,
        allocation: Allocation { frame_size: frame.size, ..Allocation::default() },
        frame,
        expected: 0..0,
        has_foreign: false,
        variants: Variants::default(),
        choices: Vec::new(),
        copies: Vec::new(),
        folded_moves: Default::default(),
        placed: Vec::new(),
    };
    lowering.blocks(&origin.blocks, &blocks)?;
    lowering.check_blocks_after_stack_switch()?;
    lowering.check_banks()?;
    lowering.check_far_branches()?;

    let Lowering {
        mut allocation,
        variants,
        choices,
        copies,
        folded_moves,
        frame,
        unidentified_calls,
        pure_loads,
        assumes_forwarding,
        reloads_reserved,
        ..
    } = lowering;
    if !choices.is_empty()
        || !unidentified_calls.is_empty()
        || assumes_forwarding
        || reloads_reserved
    {
        let (target, move_like) = (&origin.machine.target, &folded_moves.ops);
        let selected = Programs { target, function, variants: &variants.all, move_like }
            .settle(&choices, &mut allocation);
        allocation.variants.clone_from(&variants.all);
        Guesses {
            target,
            function,
            choices: &choices,
            unidentified_calls: &unidentified_calls,
            assumes_forwarding,
        }
        .confirm(&mut allocation, selected)?;
        allocation.variants.clear();
    }
    variants.finish(&mut allocation);
    side_effects::check_loads(&origin.machine, function, &allocation, &pure_loads)?;
    copies::discard_created_zeros(
        &origin.machine,
        function,
        &copies,
        &mut allocation,
        raw.may_be_aggressive,
    )?;
    formats::check(&origin.machine, &frame, function, &allocation)?;
    Ok(allocation)
}

impl Lowering<'_> {
    /// `numbers` has the LLVM block of each source block, and `blocks` the segments in layout order.
    fn blocks(&mut self, numbers: &[u32], blocks: &[Vec<Segment>]) -> Result<()> {
        let raw = self.code.raw;
        let mut ids: FxHashMap<u32, BlockId> = numbers
            .iter()
            .enumerate()
            .rev()
            .map(|(id, &number)| (number, BlockId::new(id)))
            .collect();
        let added: Vec<usize> =
            (0..blocks.len()).filter(|&at| !ids.contains_key(&raw.blocks[at].number)).collect();
        ids.extend(
            added
                .iter()
                .zip(numbers.len()..)
                .map(|(&at, id)| (raw.blocks[at].number, BlockId::new(id))),
        );

        for same in numbers.chunk_by(|a, b| a == b) {
            let at = self.code.position(same[0]).filter(|&at| blocks[at].len() == same.len());
            let is_moved_entry = self.allocation.blocks.is_empty() && at != Some(0);
            let found = at.filter(|_| !is_moved_entry).map(|at| (&raw.blocks[at], &blocks[at]));
            for index in 0..same.len() {
                let id = BlockId::new(self.allocation.blocks.len());
                let (start, last) = (self.expected.end, self.function.terminator(id));
                self.expected = start
                    ..start
                        + self.vocabulary.effects[start..]
                            .partition_point(|effect| effect.0 <= last);
                match found {
                    Some((block, segments)) => {
                        self.segment(block, &segments[index], index == 0, &ids)?
                    }
                    None => self.changed_block(),
                }
            }
        }
        for at in added {
            self.expected = 0..0;
            match &blocks[at][..] {
                [only] if !raw.blocks[at].is_pad => {
                    self.segment(&raw.blocks[at], only, true, &ids)?
                }
                _ => self.changed_block(),
            }
        }
        Ok(())
    }

    fn segment(
        &mut self,
        block: &RawBlock,
        segment: &Segment,
        is_first: bool,
        ids: &FxHashMap<u32, BlockId>,
    ) -> Result<()> {
        let id = BlockId::new(self.allocation.blocks.len());
        self.allocation.add_block(segment.exits.iter().map(|exit| match exit {
            Exit::Next => BlockId(id.0 + 1),
            Exit::Successor(position) => ids[&block.successors[*position].block],
        }));
        if is_first {
            self.set_live_ins(id, block);
        }
        for ordinal in segment.body.clone() {
            let checkpoint = self.make_checkpoint();
            self.instruction(ordinal, segment.body.end)?;
            self.check_annotations(ordinal..ordinal + 1, checkpoint)?;
        }
        self.close_folded_moves();
        let is_edge_block = id.index() >= self.function.blocks.len();
        let head = &self.vocabulary.heads.all[segment.terminator.head];
        let only_jumps =
            head.opcode == "jump" && head.words == "edge.0" && segment.strays.is_empty();
        self.unidentified_calls.extend(head.is_unidentified.then_some(id));
        if !(is_edge_block && only_jumps) {
            let checkpoint = self.make_checkpoint();
            self.operation(&segment.terminator, true)?;
            self.check_annotations(segment.terminator.insts.clone(), checkpoint)?;
        }
        segment.strays.iter().try_for_each(|&ordinal| self.instruction(ordinal, ordinal + 1))
    }

    /// Stands for a block that is gone, or is left at other points than the source's.
    fn changed_block(&mut self) {
        self.allocation.add_block([]);
        self.foreign(Op { opcode: "changed_block".into(), ..Op::default() });
    }

    /// Adds an effect that the source does not have.
    fn foreign(&mut self, op: Op) {
        self.has_foreign = true;
        let op = self.function.add_op(op);
        self.allocation.add_step(Action::Op(op), [] as [Placed; 0]);
    }

    fn context(&mut self) -> (Context<'_>, &mut Variants) {
        (
            Context {
                target: &self.machine.target,
                function: self.function,
                vocabulary: self.vocabulary,
            },
            &mut self.variants,
        )
    }

    fn current_block(&self) -> BlockId {
        BlockId::new(self.allocation.blocks.len() - 1)
    }
}
