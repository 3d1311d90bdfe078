//! Writes the allocation: the code of blocks and edges in source order, with slot addresses and
//! the registers that are live into each block.

use super::landing::expected;
use super::{Emitter, Segment, SlotId};
use crate::analysis::{Site, ValueId};
use crate::{Context, Counter, Statistics};
use regcert_spec::{Action, AllocatedBlock, Allocation, EdgeId, Location, RegId, Rest, Span, Step};

impl Emitter {
    /// Overwrites `allocation` with the code that [`Self::follow`] has emitted.
    pub fn finish(
        &mut self,
        cx: &Context,
        allocation: &mut Allocation,
        statistics: &mut Statistics,
    ) {
        let Context { function, program, .. } = *cx;
        self.place_stores(cx);
        allocation.clear();
        allocation.frame_size = self.code.slots.assign(&program.returns_twice);
        allocation.blocks.reserve(function.blocks.len());
        allocation.successors.reserve(function.edges.len());
        allocation
            .steps
            .reserve(self.code.steps.len() + function.insts.len() - program.insts.len());
        // Steps name their operands by position, so those need no copying.
        std::mem::swap(&mut allocation.operands, &mut self.code.operands);
        for operand in allocation.operands.iter_mut().filter(|_| allocation.frame_size > 0) {
            if let Location::Slot(slot) = &mut operand.location {
                *slot = self.code.slots.address(SlotId(*slot));
            }
        }
        let mut output = Output { emitter: self, cx, allocation };
        output.blocks();
        output.edge_blocks();
        statistics[Counter::EdgeBlocks] += (allocation.blocks.len() - function.blocks.len()) as u64;
        *statistics += &self.code.statistics;
    }
}

struct Output<'a> {
    emitter: &'a Emitter,
    cx: &'a Context<'a>,
    allocation: &'a mut Allocation,
}

impl Output<'_> {
    fn on_edge(&self, edge: EdgeId) -> Segment {
        self.emitter.segments[self.cx.function.blocks.len() + edge.index()]
    }

    /// A critical edge is split only if it has code.
    #[inline]
    fn needs_block(&self, edge: EdgeId) -> bool {
        self.cx.program.cfg.site(edge) == Site::Block && {
            let Segment { steps, insertions } = self.on_edge(edge);
            !insertions.is_empty() || steps.range().any(|at| !self.emitter.stores.is_dropped(at))
        }
    }

    fn blocks(&mut self) {
        let Context { function, program, .. } = *self.cx;
        self.allocation.successors.extend(function.edges.iter().map(|edge| edge.to));
        for (source, block) in function.blocks.iter().zip(function.block_ids()) {
            let (first, way_out) = (self.allocation.steps.len(), EdgeId(source.edges.start));
            let mut live_ins = None;
            if program.cfg.is_bypassed(block) {
                live_ins = self.live_ins(way_out, true);
                self.segment(self.on_edge(way_out));
                let action = Action::Op(function.insts[function.terminator(block)].op);
                self.allocation.steps.push(Step { action, operands: Span::default() });
            } else {
                if let Some(way_in) = program.cfg.predecessors(block).first().map(|it| it.edge) {
                    let is_on_top = program.cfg.site(way_in) == Site::Top;
                    live_ins = self.live_ins(way_in, is_on_top);
                    if is_on_top {
                        self.segment(self.on_edge(way_in));
                    }
                }
                self.segment(self.emitter.segments[block.index()]);
                if source.edges.len() == 1 && program.cfg.site(way_out) == Site::Bottom {
                    let terminator = self.allocation.steps.pop();
                    self.segment(self.on_edge(way_out));
                    self.allocation.steps.extend(terminator);
                }
            }
            let steps = Span::new(first, self.allocation.steps.len());
            self.allocation.blocks.push(AllocatedBlock {
                steps,
                successors: source.edges,
                live_ins,
            });
        }
    }

    fn edge_blocks(&mut self) {
        let edges = &self.cx.function.edges;
        for edge in (0..edges.len()).map(EdgeId::new) {
            if self.needs_block(edge) {
                let (block, first) =
                    (self.allocation.add_block([edges[edge].to]), self.allocation.steps.len());
                self.allocation.successors[edge.index()] = block;
                self.allocation.blocks[block.index()].live_ins = self.live_ins(edge, true);
                self.segment(self.on_edge(edge));
                self.allocation.blocks[block.index()].steps =
                    Span::new(first, self.allocation.steps.len());
            }
        }
    }

    #[inline(always)]
    fn segment(&mut self, segment: Segment) {
        let (stores, steps) = (&self.emitter.stores, &self.emitter.code.steps);
        let (output, mut next) = (&mut self.allocation.steps, segment.steps.start as usize);
        let mut copy_until = |output: &mut Vec<Step>, end: u32| {
            let start = std::mem::replace(&mut next, end as usize);
            for (at, &step) in (start..).zip(&steps[start..next]) {
                if !stores.is_dropped(at) {
                    output.push(step);
                }
            }
        };
        for insertion in &stores.insertions[segment.insertions.range()] {
            copy_until(output, insertion.before);
            output.push(steps[insertion.step as usize]);
        }
        copy_until(output, segment.steps.end);
    }

    /// Lists what is live into an allocated block, which starts with the code of `edge` if
    /// `has_code`, and otherwise with the successor of `edge`.
    #[inline]
    fn live_ins(&mut self, edge: EdgeId, has_code: bool) -> Option<Span> {
        if self.cx.options.live_ins { self.list_live_ins(edge, has_code) } else { None }
    }

    fn list_live_ins(&mut self, edge: EdgeId, has_code: bool) -> Option<Span> {
        let (Context { machine, function, program, .. }, emitter) = (*self.cx, self.emitter);
        let (to, code) = (function.edges[edge].to, self.on_edge(edge));
        let start = self.allocation.live_ins.len();
        let mut is_complete = true;
        let mut cover = |list: &mut Vec<RegId>, piece| match machine.cover(piece) {
            Some(register) => list.push(register),
            None => is_complete = false,
        };
        let list = &mut self.allocation.live_ins;
        let mut add = |value: ValueId, register: RegId| match program.values[value].has_zeros {
            true => machine.target.registers[register].pieces.iter().for_each(|&piece| {
                cover(list, machine.with_rest(piece, Rest::Zeroes));
            }),
            false => list.push(register),
        };
        let has_code = has_code && !(code.steps.is_empty() && code.insertions.is_empty());
        match has_code.then(|| program.cfg.origin(edge).0) {
            Some(from) => {
                let exits = emitter.boundaries.exit(from).iter().filter_map(|seat| seat.taken());
                let crossing = exits.filter(|exit| program.crosses(function, edge, exit.0));
                crossing.for_each(|(value, register)| add(value, register));
            }
            None => expected(&emitter.landings, &emitter.boundaries, to)
                .for_each(|(value, register)| add(value, register)),
        }
        program.physical.live_in(machine, to).for_each(|piece| cover(list, piece));
        // Where no register names some live bits, nothing can be claimed.
        if !is_complete {
            list.truncate(start);
        }
        is_complete.then(|| Span::new(start, list.len()))
    }
}
