//! Cuts LLVM's blocks into the model's, in the same way before and after allocation.
//!
//! A block of the model has one terminator, and is left only there. LLVM's may have several, and
//! may be left in the middle: from the call of an invoke, or from an `asm goto`.

use super::head::{Destination, Head, HeadId, Heads, Meaning};
use crate::target::Machine;
use crate::wire::{Fault, RawBlock, RawFunction, RawRegister, Result};
use regcert_spec::RegId;
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
use std::cell::OnceCell;
use std::iter::once;
use std::ops::Range;

/// One instruction of the model: one of LLVM's, or a run of its terminators.
pub(super) struct Item<'a> {
    pub head: HeadId,
    /// The ordinals of LLVM's instructions. There are none for a fallthrough.
    pub insts: Range<usize>,
    /// One per gap of the head, then the trailing implicit ones.
    pub registers: Cow<'a, [RawRegister]>,
    /// The first frame index that it names.
    pub slot: Option<u32>,
}

/// Where an edge of a segment leads.
#[derive(Clone, Copy)]
pub(super) enum Exit {
    /// To the next segment of the same block.
    Next,
    /// To the block's successor at this position.
    Successor(usize),
}

/// One block of the model.
pub(super) struct Segment<'a> {
    /// The ordinals of the instructions before the terminator.
    pub body: Range<usize>,
    pub terminator: Item<'a>,
    /// Instructions that are no terminators but come after one.
    pub strays: Vec<usize>,
    pub exits: Vec<Exit>,
}

/// By block number: the jump tables through which the block may branch.
pub(super) type Dispatch = FxHashMap<u32, Vec<usize>>;

/// A machine function and the head of each of its instructions.
pub(super) struct Code<'a> {
    pub raw: &'a RawFunction<'a>,
    /// By ordinal.
    pub heads: Vec<HeadId>,
    /// By block number: its position in the layout.
    positions: FxHashMap<u32, usize>,
    /// By block number: the positions of its predecessors in the layout.
    predecessors: OnceCell<FxHashMap<u32, Vec<usize>>>,
    /// By the head of a call: defs that LLVM does not list.
    unlisted: FxHashMap<HeadId, Vec<RawRegister>>,
}

impl<'a> Code<'a> {
    pub fn new(raw: &'a RawFunction<'a>, heads: &mut Heads, machine: &Machine) -> Result<Self> {
        let mut ids = Vec::with_capacity(raw.insts.len());
        for inst in &raw.insts {
            let id = heads.intern(inst.head, machine)?;
            let head = &heads.all[id];
            if inst.registers.len() < head.gaps.len() || inst.named.len() < head.slots {
                return Err(Fault::Protocol("an instruction lacks an operand"));
            }
            ids.push(id);
        }
        let positions: FxHashMap<u32, usize> =
            raw.blocks.iter().map(|block| block.number).zip(0..).collect();
        let mut successors = raw.blocks.iter().flat_map(|block| &block.successors);
        if positions.len() != raw.blocks.len()
            || !successors.all(|to| positions.contains_key(&to.block))
        {
            return Err(Fault::Protocol("a block is missing or repeated"));
        }
        Ok(Self {
            raw,
            heads: ids,
            positions,
            predecessors: OnceCell::new(),
            unlisted: FxHashMap::default(),
        })
    }

    /// Makes calls and inline assembly define the `reserved` registers. A mask says nothing of
    /// those: a callee may assign a global register variable that is in a callee-saved register.
    /// A clobber would leave them undefined in the source too, and so let any value pass for them.
    pub fn let_calls_define(&mut self, reserved: &[u32], heads: &Heads) {
        let defs = reserved.iter().map(|&number| RawRegister {
            number,
            is_def: true,
            inst: u32::MAX,
            ..Default::default()
        });
        for (id, head) in heads.all.iter().enumerate().filter(|_| !reserved.is_empty()) {
            if head.is_call || head.mask.is_some() || head.is_inline_asm() {
                self.unlisted.insert(HeadId::new(id), defs.clone().collect());
            }
        }
    }

    /// The position in the layout of the block with this number.
    pub fn position(&self, number: u32) -> Option<usize> {
        self.positions.get(&number).copied()
    }

    pub fn successor(&self, block: &RawBlock, position: usize) -> &'a RawBlock {
        &self.raw.blocks[self.positions[&block.successors[position].block]]
    }

    #[inline]
    pub fn item(&self, ordinal: usize) -> Item<'a> {
        let (head, listed) = (self.heads[ordinal], self.raw.registers(ordinal));
        Item {
            head,
            insts: ordinal..ordinal + 1,
            registers: match self.unlisted.get(&head) {
                Some(defs) => [listed, defs].concat().into(),
                None => listed.into(),
            },
            slot: self.raw.named(ordinal).first().copied(),
        }
    }

    /// Whether anything may read what the instruction at `ordinal` in `block` leaves in `register`.
    pub fn is_read_after(
        &self,
        machine: &Machine,
        block: &RawBlock,
        ordinal: usize,
        register: RegId,
    ) -> bool {
        let overlaps = |number: u32| {
            machine.present(number).is_some_and(|other| machine.overlap(other, register))
        };
        for later in ordinal + 1..block.insts.range().end {
            let physical =
                || self.raw.registers(later).iter().filter(|operand| !operand.is_virtual);
            if physical().any(|operand| !operand.is_def && overlaps(operand.number)) {
                return true;
            }
            if physical()
                .any(|operand| operand.is_def && operand.number == machine.llvm_register(register))
            {
                return false;
            }
        }
        let mut live_outs =
            (0..block.successors.len()).flat_map(|to| self.raw.live_ins(self.successor(block, to)));
        !self.raw.tracks_liveness || live_outs.any(|&number| overlaps(number))
    }

    /// Whether, on some path to the instruction at `ordinal`, the last def of `register` is a copy.
    pub fn is_reached_by_copy(
        &self,
        machine: &Machine,
        heads: &Heads,
        ordinal: usize,
        register: RegId,
    ) -> bool {
        let blocks = &self.raw.blocks;
        let defines = |&at: &usize| {
            let defs = self.raw.registers(at).iter().filter(|it| it.is_def && !it.is_virtual);
            defs.filter_map(|def| machine.destroyed(def.number))
                .any(|def| machine.overlap(def, register))
        };
        let own = blocks.partition_point(|block| block.insts.range().end <= ordinal);
        let (mut pending, mut seen) =
            (Vec::from_iter(blocks.get(own).map(|it| (it, ordinal))), FxHashSet::default());
        while let Some((block, end)) = pending.pop() {
            match (block.insts.range().start..end).rfind(defines) {
                Some(at) if matches!(heads.all[self.heads[at]].meaning, Meaning::Copy(_)) => {
                    return true;
                }
                Some(_) => {}
                None => {
                    let predecessors = self.predecessors.get_or_init(|| self.list_predecessors());
                    let new = predecessors
                        .get(&block.number)
                        .into_iter()
                        .flatten()
                        .filter(|&&it| seen.insert(it));
                    pending.extend(new.map(|&it| (&blocks[it], blocks[it].insts.range().end)));
                }
            }
        }
        false
    }

    fn list_predecessors(&self) -> FxHashMap<u32, Vec<usize>> {
        let mut predecessors = FxHashMap::<_, Vec<_>>::default();
        for (position, block) in self.raw.blocks.iter().enumerate() {
            block
                .successors
                .iter()
                .for_each(|to| predecessors.entry(to.block).or_default().push(position));
        }
        predecessors
    }

    /// Pairs each indirect branch with the tables all of whose entries are its successors.
    pub fn dispatch(&self, heads: &Heads) -> Dispatch {
        let mut by_first_entry: FxHashMap<u32, Vec<usize>> = FxHashMap::default();
        for (index, table) in self.raw.tables.iter().enumerate() {
            table
                .first()
                .into_iter()
                .for_each(|&to| by_first_entry.entry(to).or_default().push(index));
        }
        let is_indirect =
            |block: &&RawBlock| block.insts.range().any(|at| heads.all[self.heads[at]].is_indirect);
        let tables_of = |block: &RawBlock| {
            let successors: FxHashSet<u32> = block.successors.iter().map(|to| to.block).collect();
            let candidates = block.successors.iter().filter_map(|to| by_first_entry.get(&to.block));
            let fits =
                |&table: &usize| self.raw.tables[table].iter().all(|to| successors.contains(to));
            (block.number, candidates.flatten().copied().filter(fits).collect())
        };
        self.raw.blocks.iter().filter(is_indirect).map(tables_of).collect()
    }

    /// The ordinal from which a block runs. The unwinder enters a landing pad at its label.
    pub fn start(&self, block: &RawBlock, heads: &Heads) -> usize {
        let is_label = |&at: &usize| heads.all[self.heads[at]].opcode == "EH_LABEL";
        let label = block.is_pad.then(|| block.insts.range().find(is_label)).flatten();
        label.map_or(block.insts.range().start, |label| label + 1)
    }

    /// The segments of the block at `position` in the layout.
    pub fn segments(
        &self,
        position: usize,
        heads: &mut Heads,
        dispatch: &Dispatch,
    ) -> Result<Vec<Segment<'a>>> {
        let block = &self.raw.blocks[position];
        let (mut start, end) = (self.start(block, heads), block.insts.range().end);
        let tail = (start..end).find(|&at| heads.all[self.heads[at]].is_terminator).unwrap_or(end);
        let successors = 0..block.successors.len();
        let pads: Vec<usize> =
            successors.clone().filter(|&to| self.successor(block, to).is_pad).collect();
        let invokes = if pads.is_empty() {
            Vec::new()
        } else {
            self.find_unwinding_calls(start..tail, heads)?
        };
        let builtin_setjmp = self.find_builtin_setjmp(start..end, heads)?;
        let mark_builtin_setjmp = |body: Range<usize>, heads: &mut Heads| {
            let (head, insts) = (heads.intern_builtin_setjmp(), body.end..body.end);
            let terminator = Item { head, insts, registers: Cow::Borrowed(&[]), slot: None };
            Segment { body, terminator, strays: Vec::new(), exits: vec![Exit::Next] }
        };

        let (mut segments, mut left_early) = (Vec::new(), Vec::new());
        let body = start..tail;
        for at in body {
            if builtin_setjmp == Some(at) {
                segments.push(mark_builtin_setjmp(start..at, heads));
                start = at;
            }
            let head = &heads.all[self.heads[at]];
            let named = if head.slots == 0 { self.raw.named(at) } else { &[] };
            if named.is_empty() && !head.returns_twice && !invokes.contains(&at) {
                continue;
            }
            let mut sides = if invokes.contains(&at) { pads.clone() } else { Vec::new() };
            let mut terminator = self.item(at);
            if head.is_inline_asm() || builtin_setjmp == Some(at) {
                sides.extend(
                    successors.clone().filter(|&to| named.contains(&block.successors[to].block)),
                );
            } else if !named.is_empty() {
                return Err(Fault::Outside(format!("`{}` names a block", head.opcode)));
            }
            let exits: Vec<Exit> = [Exit::Next]
                .into_iter()
                .chain(sides.iter().map(|&to| Exit::Successor(to)))
                .collect();
            if !named.is_empty() {
                terminator.head =
                    heads.merge(vec![terminator.head], destinations(block, &exits, named));
            }
            segments.push(Segment { body: start..at, terminator, strays: Vec::new(), exits });
            left_early.extend(sides);
            start = at + 1;
        }
        if builtin_setjmp == Some(tail) {
            segments.push(mark_builtin_setjmp(start..tail, heads));
            start = tail;
        }
        segments.push(self.last_segment(position, start..tail, &left_early, heads, dispatch)?);
        Ok(segments)
    }

    /// The calls from which a block may unwind.
    ///
    /// An invoke's call is between two labels. Library calls may be there too: to copy an argument
    /// before it, or to convert its result afterwards. These name an external symbol, but so does
    /// a call through a retpoline thunk, so each one after the last other call counts.
    fn find_unwinding_calls(&self, body: Range<usize>, heads: &Heads) -> Result<Vec<usize>> {
        let head = |at: usize| -> &Head { &heads.all[self.heads[at]] };
        let labels: Vec<usize> = body.clone().filter(|&at| head(at).opcode == "EH_LABEL").collect();
        let ranges: Vec<Range<usize>> = match labels[..] {
            [] => once(body).collect(),
            [end] => once(body.start..end).collect(),
            _ => labels.as_rchunks().1.iter().map(|&[begin, end]| begin..end).collect(),
        };
        let mut calls = Vec::new();
        for range in ranges {
            for at in range.rev().filter(|&at| head(at).is_call || head(at).is_inline_asm()) {
                if !head(at).is_call {
                    return Err(Fault::Outside("inline assembly may unwind".into()));
                }
                calls.push(at);
                if !head(at).words.split(' ').any(|word| word.starts_with('&')) {
                    break;
                }
            }
        }
        if calls.is_empty() && labels.len() == 1 {
            return Err(Fault::Outside("an invoke's call is not in the block that unwinds".into()));
        }
        Ok(calls)
    }

    /// On x86-64 and PowerPC, `__builtin_setjmp` is a branch to two blocks, and `EH_SjLj_Setup` marks
    /// it. Returns the ordinal of the instruction at which the jump back arrives: that terminator
    /// itself, or PowerPC's branch that takes the address to jump to.
    fn find_builtin_setjmp(&self, block: Range<usize>, heads: &Heads) -> Result<Option<usize>> {
        let head = |at: usize| -> &Head { &heads.all[self.heads[at]] };
        let mut terminators = block.clone().rev().take_while(|&at| head(at).is_terminator);
        let Some(setup) = terminators.find(|&at| head(at).opcode == "EH_SjLj_Setup") else {
            return Ok(None);
        };
        let is_arrival = |&at: &usize| {
            head(at).mask.is_some()
                && self.raw.named(at) == self.raw.named(setup)
                && (at == block.start || !head(at - 1).is_terminator)
        };
        let error = || Fault::Outside("the form of `__builtin_setjmp` is unknown".into());
        block.clone().find(is_arrival).map(Some).ok_or_else(error)
    }

    fn last_segment(
        &self,
        position: usize,
        body: Range<usize>,
        left_early: &[usize],
        heads: &mut Heads,
        dispatch: &Dispatch,
    ) -> Result<Segment<'a>> {
        let block = &self.raw.blocks[position];
        let run = body.end..block.insts.range().end;
        let head = |at: usize| -> &Head { &heads.all[self.heads[at]] };
        let (mut parts, strays): (Vec<usize>, _) =
            run.clone().partition(|&at| head(at).is_terminator);
        let with_slot = parts.iter().find(|&&at| head(at).slots > 0);
        let slot = with_slot.and_then(|&at| self.raw.named(at).first().copied());

        let branches = parts.iter().filter(|&&at| head(at).slots == 0);
        let mut named: Vec<u32> = branches.flat_map(|&at| self.raw.named(at)).copied().collect();
        let tables = dispatch.get(&block.number).into_iter().flatten();
        named.extend(tables.filter_map(|&table| self.raw.tables.get(table)).flatten());
        let falls_through = parts.last().is_none_or(|&last| !head(last).is_barrier);
        named.extend(
            falls_through
                .then(|| self.raw.blocks.get(position + 1).map_or(u32::MAX, |next| next.number)),
        );
        // A plain jump and a fallthrough are one op, so that a block may move.
        parts.pop_if(|last| head(*last).is_jump);

        let stays = |to: &usize| {
            !left_early.contains(to)
                || named.contains(&block.successors[*to].block)
                    && !self.successor(block, *to).is_pad
        };
        let exits: Vec<Exit> =
            (0..block.successors.len()).filter(stays).map(Exit::Successor).collect();
        let registers = self.merged_registers(&parts, heads)?;
        let parts = parts.iter().map(|&at| self.heads[at]).collect();
        let head = heads.merge(parts, destinations(block, &exits, &named));
        Ok(Segment { body, terminator: Item { head, insts: run, registers, slot }, strays, exits })
    }

    fn merged_registers(&self, parts: &[usize], heads: &Heads) -> Result<Cow<'a, [RawRegister]>> {
        let earlier = match parts {
            [] => return Ok(Cow::Borrowed(&[])),
            [only] => return Ok(self.raw.registers(*only).into()),
            [earlier @ .., _] => earlier,
        };
        // The merged op reads before it writes, and writes on every edge.
        if parts.iter().any(|&at| self.raw.registers(at).iter().any(|operand| operand.is_def)) {
            return Err(Fault::Outside("one of several terminators defines a register".into()));
        }
        let split =
            |&at: &usize| self.raw.registers(at).split_at(heads.all[self.heads[at]].gaps.len());
        let (explicit, implicit): (Vec<_>, Vec<_>) = parts.iter().map(split).unzip();
        let mut merged = [explicit.concat(), implicit.concat()].concat();
        // A register that an earlier terminator kills is not there for a later one.
        for killed in
            earlier.iter().flat_map(|&at| self.raw.registers(at)).filter(|operand| operand.ends)
        {
            let is_later = |operand: &&mut RawRegister| operand.inst > killed.inst;
            for operand in merged.iter_mut().filter(is_later) {
                operand.undef |= !killed.is_virtual && operand.number == killed.number;
            }
        }
        Ok(merged.into())
    }
}

fn destinations(block: &RawBlock, exits: &[Exit], named: &[u32]) -> Vec<Destination> {
    let number = |exit: &Exit| match exit {
        Exit::Next => None,
        Exit::Successor(to) => Some(block.successors[*to].block),
    };
    let mut edges: Vec<(Option<u32>, u32)> = exits.iter().map(number).zip(0..).collect();
    edges.sort_unstable();
    let edge =
        |&to: &u32| edges.binary_search_by_key(&Some(to), |edge| edge.0).ok().map(|at| edges[at].1);
    named.iter().map(edge).collect()
}
