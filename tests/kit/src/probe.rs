//! Tiny functions with careless allocations, for holding a prover against the interpreter exactly.
//!
//! No allocator makes these, so they reach states that no allocator would: any operand may be in
//! any place that fits, and the allocation only roughly remembers where each variable is. One
//! instruction, the probe, reads anything, so the allocation is right if that one read is.

use fastrand::Rng;
use regcert_spec::interpreter::{self, Move, Path};
use regcert_spec::{
    Action, Allocation, BlockId, CellKind, ClassId, Constraint, EdgeEffect, Endpoint, Flags,
    Function, Location, MoveId, Op, OpId, OpKind, Operand, OperandSpec, Piece, Placed, RegId, Rest,
    Role, Target, VarId, legality, text,
};
use std::sync::{Arc, LazyLock};

const FRAME: u32 = 20;
/// Every path with this many moves is tried.
const MOVES: usize = 6;
/// The most second returns on one path.
const SECOND_RETURNS: usize = 2;

static TARGET: LazyLock<Arc<Target>> = LazyLock::new(|| {
    let mut target = String::from(
        "regcert 1\ntarget probe {
        register $r0..$r2 32\n register $sp 32 reserved\n register $r3 32\n register $zero 32 zero
        register $low0..$low2 $lowz = $r0..$r2[0..16] $zero[0..16]\n register $top0..$top2 = $r0..$r2[16..32]
        register $byte0..$byte2 = $r0..$r2[0..8]\n register $second0..$second2 = $r0..$r2[8..16]
        register $pair0 $pair1 = $r0 $r1 $r2 $r3\n register $halves0 $halves1 = $low0 $low1 $low2 $top0
        class c32 = $r0..$r3 $halves0 $halves1 $sp $zero\n class c16 = $low0..$low2 $top0..$top2 $lowz
        class c8 = $second0..$second2 $byte0..$byte2\n class c64 = $pair0 $pair1\n class split = $halves0 $halves1\n",
    );
    for (class, rest) in ["c32", "c16", "c8", "c64"]
        .into_iter()
        .flat_map(|class| [(class, ""), (class, "zeroes"), (class, "trashes")])
    {
        let clobbers = if rest == "trashes" { ", clobbers $r3" } else { "" };
        for (to, from) in [(class, class), (class, "mem"), ("mem", class)] {
            target +=
                &format!("move {to}.{from}.{rest}: {to} = {from} {{{rest} align 1{clobbers}}}\n");
        }
    }
    text::parse_target(&(target + "}")).expect("the probe target is well-formed")
});

/// A function and a legal allocation of it, which is right about half of the time.
pub struct Probe {
    /// Always the same.
    pub target: Arc<Target>,
    /// The source.
    pub function: Function,
    /// Its allocation.
    pub allocation: Allocation,
}

impl Probe {
    /// The same seed gives the same probe.
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        loop {
            let Builder { function, allocation, .. } = Builder::build(random.fork());
            if legality::check(&TARGET, &function, &allocation).is_ok() {
                return Self { target: TARGET.clone(), function, allocation };
            }
        }
    }

    /// Whether the interpreter finds a wrong read on any short path.
    pub fn is_wrong(&self) -> bool {
        self.is_wrong_after(&mut Path::default(), BlockId(0))
    }

    fn is_wrong_after(&self, path: &mut Path, block: BlockId) -> bool {
        let function = &self.function;
        let mut moves: Vec<Move> = function.edge_ids(block).map(Move::Edge).collect();
        if (moves.is_empty() || path.moves.len() == MOVES)
            && interpreter::run(&self.target, function, &self.allocation, path).is_err()
        {
            return true;
        }
        if path.moves.iter().filter(|step| !matches!(step, Move::Edge(_))).count() < SECOND_RETURNS
        {
            moves.extend(self.list_second_returns(path, block));
        }
        if path.moves.len() == MOVES {
            return false;
        }
        moves.into_iter().any(|next| {
            path.moves.push(next);
            let is_wrong = self.is_wrong_after(path, function.edges[next.edge(function)].to);
            path.moves.pop();
            is_wrong
        })
    }

    /// The second returns from the start of `block`, and from each step before which the frame may have
    /// changed. A later one sees the same frame and a source that is no more defined.
    fn list_second_returns(&self, path: &Path, block: BlockId) -> Vec<Move> {
        let (function, allocation) = (&self.function, &self.allocation);
        let mut calls: Vec<BlockId> = (path.blocks(function).take(path.moves.len()))
            .filter(|&call| function.op(function.terminator(call)).kind == OpKind::ReturnsTwice)
            .collect();
        calls.sort_unstable();
        calls.dedup();
        let steps = interpreter::list_steps(function, allocation, block);
        let after_stores = steps.array_windows().filter(|[step, _]| {
            allocation.operands(*step).iter().any(|it| matches!(it.location, Location::Slot(_)))
        });
        let candidates = [steps[0]].into_iter().chain(after_stores.map(|[_, next]| *next));
        candidates
            .flat_map(|before| calls.iter().map(move |&block| Move::ReturnAgain { before, block }))
            .collect()
    }
}

struct Builder {
    random: Rng,
    function: Function,
    allocation: Allocation,
    /// Where each variable was last put.
    homes: Vec<Location>,
    /// The pure instructions so far, to be recomputed.
    recipes: Vec<(OpId, Vec<Operand>)>,
}

impl Builder {
    fn build(mut random: Rng) -> Self {
        let (mut function, blocks) = (Function::default(), random.u32(1..=4));
        let classes = [0, 1, random.usize(..2), random.usize(..TARGET.classes.len())];
        classes.into_iter().for_each(|class| _ = function.add_var(ClassId::new(class)));
        let allocation = Allocation { frame_size: FRAME, ..Allocation::default() };
        let mut builder = Self {
            random,
            function,
            allocation,
            homes: vec![Location::Slot(0); classes.len()],
            recipes: Vec::new(),
        };
        let (probed, mut edge_blocks) = (builder.random.u32(blocks / 2..blocks), Vec::new());
        let params: Vec<Option<VarId>> = (0..blocks)
            .map(|block| (block > 0 && builder.one_in(4)).then(|| builder.var()))
            .collect();
        for block in 0..blocks {
            builder.function.add_block(params[block as usize], 1.0);
            let mut targets: Vec<u32> = (block + 1..blocks).take(1).collect();
            targets
                .extend((blocks > 1 && builder.one_in(3)).then(|| builder.random.u32(1..blocks)));
            let successors: Vec<BlockId> = targets
                .iter()
                .map(|&to| builder.edge(to, params[to as usize], blocks, &mut edge_blocks))
                .collect();
            builder.start_allocated_block(successors);
            (0..builder.random.u8(1..5)).for_each(|_| builder.statement(block == 0));
            if block == probed {
                let (operand, width) = builder.operand(Role::Use);
                builder.instruction(OpKind::Effect, vec![(Role::Use, operand, width)]);
            }
            let returns_twice = !targets.is_empty() && builder.one_in(5);
            builder.instruction(
                if returns_twice { OpKind::ReturnsTwice } else { OpKind::Effect },
                Vec::new(),
            );
        }
        for to in edge_blocks {
            builder.start_allocated_block(vec![to]);
            builder.shuffle();
        }
        builder
    }

    fn one_in(&mut self, times: u8) -> bool {
        self.random.u8(..times) == 0
    }

    fn var(&mut self) -> VarId {
        VarId::new(self.random.usize(..self.homes.len()))
    }

    fn width(&self, var: VarId) -> u16 {
        TARGET.classes[self.function.vars[var].class].width
    }

    fn register(&mut self) -> RegId {
        RegId::new(self.random.usize(..TARGET.registers.len()))
    }

    fn clobbers(&mut self) -> Vec<Piece> {
        let piece = TARGET.registers[self.register()].pieces[0];
        Vec::from_iter(
            (TARGET.cells[piece.cell].kind == CellKind::General && self.one_in(4)).then_some(piece),
        )
    }

    fn edge(
        &mut self,
        to: u32,
        param: Option<VarId>,
        blocks: u32,
        edge_blocks: &mut Vec<BlockId>,
    ) -> BlockId {
        let other = self.var();
        let arg =
            param.map(|param| if self.width(other) == self.width(param) { other } else { param });
        if let Some((param, arg)) = param.zip(arg) {
            self.homes[param.index()] = self.homes[arg.index()];
        }
        let edge = self.function.add_edge(BlockId(to), arg, 1.0);
        if self.one_in(6) {
            let defs = (0..self.random.u8(..3)).map(|_| self.register()).collect();
            self.function.edges[edge].effect =
                Some(Box::new(EdgeEffect { clobbers: self.clobbers(), defs }));
        }
        if !self.one_in(4) {
            return BlockId(to);
        }
        edge_blocks.push(BlockId(to));
        BlockId(blocks + edge_blocks.len() as u32 - 1)
    }

    fn start_allocated_block(&mut self, successors: Vec<BlockId>) {
        let block = self.allocation.add_block(successors);
        if self.one_in(4) {
            let live_ins: Vec<RegId> = (0..6).map(|_| self.register()).collect();
            self.allocation.set_live_ins(block, live_ins);
        }
    }

    fn operand(&mut self, role: Role) -> (Operand, u16) {
        let (var, register) = (self.var(), self.register());
        if self.one_in(6) && !(role.is_def() && TARGET.is_reserved(register)) {
            return (Operand::Reg(register), TARGET.registers[register].width() as u16);
        }
        let width = if self.one_in(3) {
            self.width(var).min(8 << self.random.u8(..3))
        } else {
            self.width(var)
        };
        let offset =
            if self.one_in(2) { 0 } else { 8 * self.random.u16(..=(self.width(var) - width) / 8) };
        (Operand::Var { var, offset, fresh: role.is_def() && self.one_in(2) }, width)
    }

    fn anywhere(&mut self, width: u16) -> Location {
        let fits =
            |register: &RegId| TARGET.fits(*register, width) && !TARGET.is_reserved(*register);
        let register = (0..4).map(|_| self.register()).find(fits);
        register
            .map_or(Location::Slot(self.random.u32(..=FRAME - u32::from(width / 8))), Location::Reg)
    }

    /// Where an operand should be, going by its variable's home.
    fn likely(&mut self, operand: Operand, width: u16) -> Location {
        let found = match operand {
            Operand::Reg(register) => Some(Location::Reg(register)),
            Operand::Var { var, offset, .. } => match self.homes[var.index()] {
                Location::Slot(byte) => Some(byte + u32::from(offset / 8))
                    .filter(|byte| byte + u32::from(width / 8) <= FRAME)
                    .map(Location::Slot),
                Location::Reg(home) => {
                    let bytes = |register: RegId| {
                        TARGET.registers[register].pieces.iter().flat_map(|piece| {
                            (0..piece.width / 8).map(|byte| (piece.cell, piece.offset / 8 + byte))
                        })
                    };
                    let first = bytes(home).nth(usize::from(offset / 8));
                    let mut starting_there = (0..TARGET.registers.len())
                        .map(RegId::new)
                        .filter(|&register| bytes(register).next() == first);
                    let fits = |&register: &RegId| {
                        TARGET.fits(register, width)
                            && (offset > 0 || register == home || !TARGET.fits(home, width))
                    };
                    starting_there.find(fits).map(Location::Reg)
                }
                Location::Missing => None,
            },
            Operand::Undefined => None,
        };
        found.unwrap_or_else(|| self.anywhere(width))
    }

    fn flagged(&mut self, location: Location) -> Placed {
        Placed {
            location,
            flags: Flags {
                undef: self.one_in(16),
                killed: self.one_in(8),
                dead: self.one_in(16),
                renamable: false,
            },
        }
    }

    fn statement(&mut self, is_entry: bool) {
        let (def, width) = self.operand(Role::Def);
        let (input, input_width) =
            if self.one_in(12) { (Operand::Undefined, 16) } else { self.operand(Role::Use) };
        let (other, other_width) = self.operand(Role::Def);
        match self.random.u8(..if is_entry { 7 } else { 14 }) {
            0 | 1 => self.instruction(OpKind::Effect, vec![(Role::Def, def, width)]),
            2 => self.instruction(
                OpKind::Call,
                vec![(Role::Def, def, width), (Role::Def, other, other_width)],
            ),
            3 => self.instruction(OpKind::Pure, vec![(Role::Def, def, width)]),
            4 => self.instruction(
                OpKind::Pure,
                vec![(Role::Def, def, width), (Role::Use, input, input_width)],
            ),
            5 | 6 => self.instruction(
                OpKind::Copy,
                vec![
                    (Role::Def, def, width.min(input_width)),
                    (Role::Use, input, width.min(input_width)),
                ],
            ),
            7 => self.instruction(OpKind::Undefine, vec![(Role::Def, def, width)]),
            8 => self.instruction(OpKind::Call, Vec::new()),
            _ => {}
        }
        self.shuffle();
    }

    fn instruction(&mut self, kind: OpKind, operands: Vec<(Role, Operand, u16)>) {
        let mut op = Op { opcode: format!("op{}", self.function.ops.len()), kind, ..Op::default() };
        for &(role, _, width) in &operands {
            let rest =
                [Rest::Keeps, Rest::Zeroes, Rest::Zeroes, Rest::Trashes][self.random.usize(..4)];
            op.operands.push(OperandSpec {
                rest: if role.is_def() { rest } else { Rest::Keeps },
                ..OperandSpec::new(role, Constraint::Any, width)
            });
        }
        op.clobbers = if kind == OpKind::Copy { Vec::new() } else { self.clobbers() };
        let (op, operands): (OpId, Vec<Operand>) =
            (self.function.add_op(op), operands.into_iter().map(|operand| operand.1).collect());
        self.function.add_inst(op, operands.clone());
        match (kind, &operands[..]) {
            (OpKind::Copy, &[Operand::Var { var, offset: 0, .. }, input]) => {
                self.homes[var.index()] =
                    self.likely(input, self.function.ops[op].operands[0].width)
            }
            (OpKind::Copy | OpKind::Undefine, _) => {}
            _ => self.step(op, &operands),
        }
        self.recipes.extend((kind == OpKind::Pure).then_some((op, operands)));
    }

    fn step(&mut self, op: OpId, operands: &[Operand]) {
        let (specs, mut placed) = (self.function.ops[op].operands.clone(), Vec::new());
        // Uses come last among the operands, and are placed before the defs move any home.
        for (spec, &operand) in specs.iter().zip(operands).rev() {
            let mut location = self.likely(operand, spec.width);
            if let (Role::Def, Operand::Var { var, offset: 0, .. }) = (spec.role, operand) {
                location = self.anywhere(spec.width);
                self.homes[var.index()] = location;
            }
            placed.insert(0, self.flagged(location));
        }
        self.allocation.add_step(Action::Op(op), placed);
    }

    /// Perhaps moves a variable, recomputes one, or forgets a register.
    fn shuffle(&mut self) {
        let var = self.var();
        let width = if self.one_in(4) { 8 << self.random.u8(..4) } else { self.width(var) };
        let (to, from) = (self.anywhere(width), self.likely(Operand::var(var), width));
        let accepts = |end: Endpoint, location: Location| match (end, location) {
            (Endpoint::Class(class), Location::Reg(register)) => TARGET.in_class(class, register),
            (end, location) => end == Endpoint::Memory && matches!(location, Location::Slot(_)),
        };
        let rules = (0..TARGET.moves.len()).map(MoveId::new);
        let rules: Vec<MoveId> = rules
            .filter(|&id| {
                TARGET.moves[id].width == width
                    && accepts(TARGET.moves[id].to, to)
                    && accepts(TARGET.moves[id].from, from)
            })
            .collect();
        match (
            self.random.u8(..10),
            self.random.choice(rules),
            self.random.choice(self.recipes.clone()),
        ) {
            (0..5, Some(rule), _) => {
                let operands = [self.flagged(to), self.flagged(from)];
                self.allocation.add_step(Action::Move(rule), operands);
                self.homes[var.index()] = if self.one_in(4) { from } else { to };
            }
            (5..8, _, Some((op, operands))) => self.step(op, &operands),
            (8, ..) if matches!(to, Location::Reg(_)) => {
                _ = self.allocation.add_step(Action::Forget, [to])
            }
            _ => {}
        }
    }
}
