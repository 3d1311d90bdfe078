//! Rules E2 to E5 and E7: runs both programs through a block or an edge, symbolically.

use crate::bits::{Bits, Run};
use crate::invariants::{Base, ClaimId};
use crate::layout::{Extent, Layout, Place, Side};
use crate::matching::Matcher;
use crate::state::State;
use regcert_spec::{
    Action, Allocation, Binding, BlockId, CellKind, EdgeId, Function, InstId, Location, Op, OpId,
    OpKind, Operand, Piece, Placed, RegId, Rest, Target, Variant,
};
use std::ops::Range;

/// The results of one execution of an op, by the position of each def.
#[derive(Clone, Copy)]
enum Results {
    /// New values, numbered from this one.
    New(u32),
    /// The op applied to [`Executor::inputs`].
    Pure(OpId),
    Undefined,
}

/// An allocated op or variant.
#[derive(Clone, Copy)]
struct Form<'a> {
    op: &'a Op,
    /// `None` unless it is a variant.
    bindings: Option<&'a [Binding]>,
    operands: &'a [Placed],
}

impl<'a> Form<'a> {
    #[inline(always)]
    fn of(op: &'a Op, operands: &'a [Placed]) -> Self {
        Self { op, bindings: None, operands }
    }
}

pub struct Executor<'a> {
    pub target: &'a Target,
    pub function: &'a Function,
    pub allocation: &'a Allocation,
    pub layout: &'a Layout,
    pub state: State,
    pub matcher: &'a mut Matcher,
    /// The claims that the reads so far come down to.
    pub needs: &'a mut Vec<ClaimId>,
    /// The length of the log at each effect so far, if `has_second_returns`.
    pub effects: &'a mut Vec<u32>,
    pub has_second_returns: bool,
    /// False once a read is wrong whatever held at the start.
    pub reads_can_match: bool,
    /// False if no source operand is a register, so that nothing can see the source's clobbers.
    pub source_has_registers: bool,
    /// False if no operand is marked `killed` or `dead`.
    pub has_ending_flags: bool,
    pub results: u32,
    /// What the pure op or the edge being run has read.
    pub inputs: Vec<Run>,
}

impl<'a> Executor<'a> {
    /// Runs a block of a legal allocation, whose effects therefore pair off with the source's. If it
    /// lists live-ins, the point has been started with the general cells undefined.
    pub fn block(&mut self, block: BlockId) {
        let (function, allocation) = (self.function, self.allocation);
        for extent in self.extents(allocation.live_ins(block).unwrap_or_default()) {
            self.state.write(extent, Bits::of(Base::Cell(extent.cell), extent.offset), Rest::Keeps);
        }
        self.steps(block, function.blocks[block].insts.range());
    }

    /// Rule E4. An edge ends its point, so no result is numbered after its own.
    pub fn edge(&mut self, from: BlockId, edge: EdgeId) {
        let (target, function) = (self.target, self.function);
        if let Some(effect) = &function.edges[edge].effect {
            for side in [Side::Source, Side::Allocated] {
                self.clobber(side, &effect.clobbers);
                for (&register, number) in effect.defs.iter().zip(self.results..) {
                    let width = target.registers[register].width() as u16;
                    self.write(
                        Place::Register(side, register),
                        width,
                        Bits::of(Base::Result(number), 0),
                        Rest::Trashes,
                    );
                }
            }
        }
        self.inputs.clear();
        function
            .args(edge)
            .iter()
            .for_each(|&arg| self.input(Place::Variable(arg, 0), self.layout.width(arg)));
        for (position, &param) in function.params(function.edges[edge].to).iter().enumerate() {
            self.write(
                Place::Variable(param, 0),
                self.layout.width(param),
                self.inputs[position].0,
                Rest::Trashes,
            );
        }
        let Some(block) = self.allocation.edge_block(function, from, edge) else { return };
        if let Some(live_ins) = self.allocation.live_ins(block) {
            let kept: Vec<(Extent, Bits)> =
                self.extents(live_ins).map(|extent| (extent, self.state.read(extent))).collect();
            let general =
                target.cells.iter().zip(0..).filter(|(cell, _)| cell.kind == CellKind::General);
            general.for_each(|(_, cell)| self.state.change(cell, Bits::UNDEFINED));
            kept.into_iter()
                .for_each(|(extent, value)| self.state.write(extent, value, Rest::Keeps));
        }
        self.steps(block, 0..0);
    }

    /// Runs the steps of `block`. Each effect takes the source through `insts` to its own next one.
    fn steps(&mut self, block: BlockId, mut insts: Range<usize>) {
        let allocation = self.allocation;
        for step in &allocation.steps[allocation.blocks[block.index()].steps.range()] {
            self.step(step.action, &allocation.operands[step.operands.range()], &mut insts);
        }
    }

    #[inline(always)]
    fn step(&mut self, action: Action, operands: &[Placed], insts: &mut Range<usize>) {
        match action {
            Action::Op(id) => match &*self.function.ops[id] {
                op if op.kind.is_effect() => self.effect(id, op, Form::of(op, operands), insts),
                op => self.pure_step(id, Form::of(op, operands)),
            },
            Action::Variant(id) => self.variant(&self.allocation.variants[id], operands, insts),
            Action::Move(rule) => {
                let (rule, to, from) = (&self.target.moves[rule], operands[0], operands[1]);
                let value = self.read(from.location.into(), rule.width, from.flags.undef);
                self.forget_if(from.flags.killed, from);
                self.clobber(Side::Allocated, &rule.clobbers);
                self.write(to.location.into(), rule.width, value, rule.rest);
                self.forget_if(to.flags.dead, to);
            }
            Action::Forget => self.forget_if(true, operands[0]),
        }
    }

    #[inline(never)]
    fn variant(&mut self, variant: &Variant, operands: &[Placed], insts: &mut Range<usize>) {
        let Variant { op, base, bindings } = variant;
        let form = Form { op, bindings: Some(bindings), operands };
        match &*self.function.ops[*base] {
            op if op.kind.is_effect() => self.effect(*base, op, form, insts),
            _ => self.pure_step(*base, form),
        }
    }

    #[inline(always)]
    fn effect(&mut self, id: OpId, op: &Op, form: Form, insts: &mut Range<usize>) {
        let function = self.function;
        let operands = loop {
            let inst = InstId::new(insts.next().expect("rule L2 pairs the effects"));
            if function.insts[inst].op == id {
                break function.operands(inst);
            }
            self.source_inst(inst);
        };
        // From the first def to the last.
        let mut defs = op.operands.len()..0;
        for (position, (spec, &operand)) in op.operands.iter().zip(operands).enumerate() {
            if spec.role.is_def() {
                defs = defs.start.min(position)..position + 1;
            } else {
                let Run(held, width) = self.read_for_base(form, position, spec.width);
                let wanted = self.read(operand.into(), width, false);
                self.reads_can_match &=
                    self.matcher.require(&self.state, wanted, held, width, self.needs);
            }
        }
        if self.has_second_returns {
            self.effects.push(self.state.log.len() as u32);
        }
        let results = Results::New(self.results);
        self.results += op.operands.len() as u32;
        self.source_writes(op, operands, defs.clone(), results);
        self.allocated_writes(op, form, defs, results);
    }

    /// Runs a source instruction that is no effect.
    #[inline(never)]
    fn source_inst(&mut self, inst: InstId) {
        let (op, operands) = (self.function.op(inst), self.function.operands(inst));
        self.inputs.clear();
        let uses = op.operands.iter().zip(operands).filter(|(spec, _)| !spec.role.is_def());
        uses.for_each(|(spec, &operand)| self.input(operand.into(), spec.width));
        let results = match op.kind {
            OpKind::Copy => {
                return self.copy(operands[0], operands[1], self.inputs[0], op.operands[0].rest);
            }
            OpKind::Pure => Results::Pure(self.function.insts[inst].op),
            _ => Results::Undefined,
        };
        self.source_writes(op, operands, 0..operands.len(), results);
    }

    /// Rule E3.
    fn copy(&mut self, to: Operand, from: Operand, Run(value, width): Run, rest: Rest) {
        let above_input = self
            .extent(from.into(), width - 1..width)
            .filter(|_| rest == Rest::Zeroes)
            .map(Extent::above);
        let zeros = above_input.map_or(Bits::UNDEFINED, |extent| {
            self.state.zeros_of(self.state.read(extent), extent.width)
        });
        self.undefine_if_fresh(to, width);
        self.write(to.into(), width, value, rest);
        let mut done = if rest == Rest::Zeroes { 0 } else { width };
        while done < width
            && let Some(extent) = self.extent(to.into(), done..width)
        {
            done += extent.width;
            self.state.write(
                extent.above(),
                if done == width { zeros } else { Bits::UNDEFINED },
                Rest::Keeps,
            );
        }
    }

    /// Rule E2, after the reads, in the source. All defs are at the positions `defs`.
    #[inline(always)]
    fn source_writes(
        &mut self,
        op: &Op,
        operands: &[Operand],
        defs: Range<usize>,
        results: Results,
    ) {
        let defs = defs.filter(|&position| op.operands[position].role.is_def());
        self.clobber(Side::Source, &op.clobbers);
        for position in defs.clone() {
            self.undefine_if_fresh(operands[position], op.operands[position].width);
        }
        for position in defs {
            let (spec, value) = (&op.operands[position], self.result(results, position));
            let zeroes_nothing = matches!(results, Results::Undefined) && spec.rest == Rest::Zeroes;
            let rest = if zeroes_nothing { Rest::Trashes } else { spec.rest };
            self.write(operands[position].into(), spec.width, value, rest);
        }
    }

    #[inline(always)]
    fn undefine_if_fresh(&mut self, operand: Operand, width: u16) {
        if let Operand::Var { var, fresh, .. } = operand {
            let cells = self.layout.freshened(var, width, fresh);
            cells.for_each(|cell| self.state.change(cell, Bits::UNDEFINED));
        }
    }

    #[inline(never)]
    fn pure_step(&mut self, id: OpId, form: Form) {
        let base = &self.function.ops[id];
        let uses = base.operands.iter().enumerate().filter(|(_, spec)| !spec.role.is_def());
        self.inputs =
            uses.map(|(position, spec)| self.read_for_base(form, position, spec.width)).collect();
        self.allocated_writes(base, form, 0..base.operands.len(), Results::Pure(id));
    }

    /// Rule E7: what `form` reads for a use of its base op.
    #[inline(always)]
    fn read_for_base(&mut self, form: Form, position: usize, width: u16) -> Run {
        match form.bindings.map(|bindings| &bindings[position]) {
            Some(Binding::Computed { op, inputs }) => {
                self.inputs.clear();
                for &own in inputs {
                    let input = self.read_own(form, own.into());
                    self.inputs.push(input);
                }
                Run(self.result(Results::Pure(*op), 0), width)
            }
            // Only defs are absent.
            binding => {
                let own =
                    if let Some(&Binding::Operand(own)) = binding { own.into() } else { position };
                self.read_own(form, own)
            }
        }
    }

    #[inline(always)]
    fn read_own(&mut self, form: Form, position: usize) -> Run {
        let (placed, width) = (form.operands[position], form.op.operands[position].width);
        Run(self.read(placed.location.into(), width, placed.flags.undef), width)
    }

    /// Rules E2 and E5, after the reads, for an op or a variant.
    #[inline(always)]
    fn allocated_writes(&mut self, base: &Op, form: Form, defs: Range<usize>, results: Results) {
        if self.has_ending_flags {
            self.forget_ended(form.op, form.operands, false);
        }
        self.clobber(Side::Allocated, &form.op.clobbers);
        // Defs do not overlap (rule L6), so their order does not matter.
        for position in defs {
            let spec = &base.operands[position];
            let own = match form.bindings.map(|bindings| &bindings[position]) {
                _ if !spec.role.is_def() => continue,
                None => position,
                Some(&Binding::Operand(own)) => own.into(),
                Some(_) => continue,
            };
            let (mut value, own_spec) = (self.result(results, position), &form.op.operands[own]);
            if own_spec.width > spec.width {
                value = self.state.join(value, spec.width, Bits::ZERO);
            }
            self.write(form.operands[own].location.into(), own_spec.width, value, own_spec.rest);
        }
        if self.has_ending_flags {
            self.forget_ended(form.op, form.operands, true);
        }
    }

    /// Rule E5, for the `dead` defs or for the `killed` uses.
    #[inline(never)]
    fn forget_ended(&mut self, op: &Op, operands: &[Placed], defs: bool) {
        for (spec, &placed) in op.operands.iter().zip(operands) {
            let ends = if defs { placed.flags.dead } else { placed.flags.killed };
            self.forget_if(ends && spec.role.is_def() == defs, placed);
        }
    }

    /// Rule E5: undefines the general cells of a register, if `flagged`.
    #[inline(always)]
    fn forget_if(&mut self, flagged: bool, placed: Placed) {
        if flagged && let Location::Reg(register) = placed.location {
            for extent in
                self.extents(&[register]).filter(|extent| extent.kind == CellKind::General)
            {
                self.state.undefine(extent);
            }
        }
    }

    #[inline(always)]
    fn clobber(&mut self, side: Side, pieces: &[Piece]) {
        if side == Side::Allocated || self.source_has_registers {
            for &piece in pieces {
                self.state.undefine(self.layout.piece(self.target, side, piece));
            }
        }
    }

    #[inline(always)]
    fn result(&mut self, results: Results, position: usize) -> Bits {
        match results {
            Results::New(first) => Bits::of(Base::Result(first + position as u32), 0),
            Results::Pure(op) => {
                self.matcher.apply(&self.state, op.0, position as u16, &self.inputs)
            }
            Results::Undefined => Bits::UNDEFINED,
        }
    }

    fn extent(&self, place: Place, bits: Range<u16>) -> Option<Extent> {
        self.layout.extent(self.target, self.function, place, bits)
    }

    /// All bits of some registers of the allocation.
    #[inline]
    fn extents<'r>(&self, registers: &'r [RegId]) -> impl Iterator<Item = Extent> + use<'a, 'r> {
        let target = self.target;
        let pieces = registers.iter().flat_map(move |&register| &target.registers[register].pieces);
        pieces.map(move |&piece| Extent::of(target, piece))
    }

    fn input(&mut self, place: Place, width: u16) {
        let value = self.read(place, width, false);
        self.inputs.push(Run(value, width));
    }

    #[inline(always)]
    fn read(&mut self, place: Place, width: u16, undef: bool) -> Bits {
        match self.layout.low(place, width) {
            Some(extent) if !undef => self.state.read(extent),
            _ => self.read_pieces(place, 0..width, undef),
        }
    }

    /// With `undef` (rule E5), the general cells of a register read as undefined.
    fn read_pieces(&mut self, place: Place, bits: Range<u16>, undef: bool) -> Bits {
        let Some(extent) = self.extent(place, bits.clone()) else { return Bits::UNDEFINED };
        let ignored =
            undef && extent.kind == CellKind::General && matches!(place, Place::Register(..));
        let low = if ignored { Bits::UNDEFINED } else { self.state.read(extent) };
        let above = bits.start + extent.width..bits.end;
        if above.is_empty() {
            return low;
        }
        let high = self.read_pieces(place, above, undef);
        self.state.join(low, extent.width, high)
    }

    #[inline(always)]
    fn write(&mut self, place: Place, width: u16, value: Bits, rest: Rest) {
        let rest = if matches!(place, Place::Slot(_)) { Rest::Keeps } else { rest };
        match self.layout.low(place, width) {
            Some(extent) => self.state.write(extent, value, rest),
            None => self.write_pieces(place, width, value, rest),
        }
    }

    #[inline(never)]
    fn write_pieces(&mut self, place: Place, width: u16, value: Bits, rest: Rest) {
        let mut done = 0;
        while done < width
            && let Some(extent) = self.extent(place, done..width)
        {
            self.state.write(extent, value.skip(done), rest);
            done += extent.width;
        }
    }
}
