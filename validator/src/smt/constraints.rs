//! Rules L1 to L8 as arithmetic on register numbers, op numbers and bit addresses.

use super::terms::{Id, Node, Terms};
use super::{Kind, Obligation, Problem};
use regcert_spec::{
    Action, Binding, BlockId, CellKind, Constraint, Endpoint, InstId, Location, Op, OpKind,
    Operand, OperandSpec, Piece, Placed, RegId, Rest, Role, StepId, equation,
};
use rustc_hash::FxHashSet;

/// Locations are numbered with registers first, then slots, then the missing location.
const FIRST_SLOT: u64 = 1 << 32;
const MISSING: u64 = 1 << 33;
/// Bits are addressed with the frame first, then the cells.
const FIRST_CELL: u64 = 1 << 40;

pub(super) fn encode(problem: Problem<'_>, terms: &mut Terms) -> Vec<Obligation> {
    let mut encoder = Encoder {
        problem,
        terms,
        obligations: Vec::new(),
        block: BlockId(0),
        placed: FxHashSet::default(),
    };
    encoder.control_flow();
    for variant in &problem.allocation.variants {
        encoder.is(equation::admit(problem.target, problem.function, variant).is_some(), true);
    }
    problem.allocation.block_ids().for_each(|block| encoder.block(block));
    encoder.obligations
}

fn number(location: Location) -> u64 {
    match location {
        Location::Reg(register) => register.0.into(),
        Location::Slot(offset) => FIRST_SLOT + u64::from(offset),
        Location::Missing => MISSING,
    }
}

fn bits_of(piece: Piece) -> (u64, u64) {
    let low = FIRST_CELL + (u64::from(piece.cell.0) << 20) + u64::from(piece.offset);
    (low, low + u64::from(piece.width))
}

struct Encoder<'a> {
    problem: Problem<'a>,
    terms: &'a mut Terms,
    obligations: Vec<Obligation>,
    block: BlockId,
    /// The placements already encoded, whose obligations would only be repeated.
    placed: FxHashSet<(Location, Constraint, u16, u16)>,
}

impl Encoder<'_> {
    fn oblige(&mut self, formula: Id) {
        self.obligations.push(Obligation { kind: Kind::Constraint, block: self.block, formula });
    }

    fn compare(&mut self, relation: fn(Id, Id) -> Node, a: u64, b: u64) -> Id {
        let [a, b] = [a, b].map(|value| self.terms.add(Node::Number(value), 64u32));
        self.terms.truth(relation(a, b))
    }

    fn is<T: Into<u64>>(&mut self, found: T, wanted: T) {
        let formula = self.compare(Node::Equal, found.into(), wanted.into());
        self.oblige(formula);
    }

    fn at_most(&mut self, found: u64, limit: u64) {
        let formula = self.compare(Node::AtMost, found, limit);
        self.oblige(formula);
    }

    /// Rule L1.
    fn control_flow(&mut self) {
        let Problem { function, allocation, .. } = self.problem;
        let mut edges_through = vec![0u64; allocation.blocks.len()];
        for block in function.block_ids() {
            self.block = block;
            self.is(
                allocation.successors(block).len() as u64,
                function.edge_ids(block).len() as u64,
            );
            for (edge, &first) in function.edges[function.blocks[block].edges.range()]
                .iter()
                .zip(allocation.successors(block))
            {
                if first.index() < function.blocks.len() {
                    self.is(first.0, edge.to.0);
                    continue;
                }
                edges_through[first.index()] += 1;
                self.is(edge.splittable, true);
                self.is(allocation.successors(first).len() as u64, 1);
                allocation.successors(first).iter().for_each(|second| self.is(second.0, edge.to.0));
            }
        }
        edges_through[function.blocks.len()..].iter().for_each(|&count| self.is(count, 1));
    }

    /// Rule L2, and the rules for each instruction.
    fn block(&mut self, block: BlockId) {
        let Problem { target, function, allocation } = self.problem;
        self.block = block;
        let is_source = block.index() < function.blocks.len();
        let source = is_source.then(|| function.inst_ids(block)).into_iter().flatten();
        let effects: Vec<InstId> =
            source.filter(|&inst| function.op(inst).kind.is_effect()).collect();
        let (mut seen, mut since_effect) = (0, 0u64);
        for step in allocation.step_ids(block) {
            let operands = allocation.operands(step);
            since_effect += 1;
            match (allocation.steps[step].action, allocation.form(function, step)) {
                (_, Some((base, op))) if op.kind.is_effect() => {
                    if let Some(&inst) = effects.get(seen) {
                        self.is(base.0, function.insts[inst].op.0);
                        self.physical_registers(step, inst);
                    }
                    self.instruction(op, operands);
                    (seen, since_effect) = (seen + 1, 0);
                }
                (_, Some((_, op))) => {
                    self.is(op.kind as u64, OpKind::Pure as u64);
                    self.instruction(op, operands);
                    let defs =
                        op.operands.iter().zip(operands).filter(|(spec, _)| spec.role.is_def());
                    defs.for_each(|(_, placed)| self.not_reserved(placed.location));
                }
                (Action::Move(rule), _) => {
                    let rule = &target.moves[rule];
                    for (end, &placed) in [rule.to, rule.from].into_iter().zip(operands) {
                        let constraint = if let Endpoint::Class(class) = end {
                            Constraint::Class(class)
                        } else {
                            Constraint::Memory
                        };
                        self.placement(placed, constraint, rule.width, rule.align);
                    }
                    self.not_reserved(operands[0].location);
                }
                _ => {
                    self.at_most(number(operands[0].location), FIRST_SLOT - 1);
                    self.not_reserved(operands[0].location);
                }
            }
        }
        self.is(seen as u64, effects.len() as u64);
        if is_source {
            self.is(since_effect, 0);
        }
    }

    fn not_reserved(&mut self, location: Location) {
        let target = self.problem.target;
        if let Location::Reg(register) = location {
            let reserved = target.registers[register]
                .pieces
                .iter()
                .filter(|piece| target.cells[piece.cell].kind == CellKind::Reserved);
            self.is(reserved.count() as u64, 0);
        }
    }

    /// Rules L7 and L8, for an effect.
    fn physical_registers(&mut self, step: StepId, inst: InstId) {
        let Problem { function, allocation, .. } = self.problem;
        for (position, operand) in function.operands(inst).iter().enumerate() {
            let own = match allocation.steps[step].action {
                Action::Variant(variant) => {
                    match allocation.variants[variant].bindings.get(position) {
                        Some(&Binding::Operand(own)) => Some(own.into()),
                        _ => None,
                    }
                }
                _ => Some(position),
            };
            let placed = own
                .and_then(|own| allocation.operands(step).get(own).copied())
                .unwrap_or(Location::Missing.into());
            if let Operand::Reg(register) = *operand {
                self.is(number(placed.location), register.0.into());
                self.is(placed.flags.renamable, false);
            } else {
                self.not_reserved(placed.location);
            }
        }
    }

    /// Rules L4 to L6, for an op or a variant.
    fn instruction(&mut self, op: &Op, operands: &[Placed]) {
        for (spec, &placed) in op.operands.iter().zip(operands) {
            self.placement(placed, spec.constraint, spec.width, spec.align);
            if let Some(tied) = spec.tied {
                self.is(number(placed.location), number(operands[usize::from(tied)].location));
            }
        }
        if let Some(limit) = op.memory_limit {
            let untied = op.operands.iter().zip(operands).filter(|(spec, _)| spec.tied.is_none());
            self.at_most(
                untied.filter(|(_, placed)| matches!(placed.location, Location::Slot(_))).count()
                    as u64,
                limit.into(),
            );
        }
        for (position, spec) in
            op.operands.iter().enumerate().filter(|(_, spec)| spec.role != Role::Use)
        {
            let mut others: Vec<(u64, u64)> = Vec::new();
            if spec.role != Role::Def {
                others.extend(op.clobbers.iter().map(|&piece| bits_of(piece)));
            }
            for (other, other_spec) in
                op.operands.iter().enumerate().filter(|(other, _)| *other != position)
            {
                let conflicts = match (spec.role, other_spec.role) {
                    (Role::LateUse, _) | (Role::Def, Role::Use) => false,
                    (_, Role::Use) => spec.tied.map(usize::from) != Some(other),
                    _ => true,
                };
                if conflicts {
                    self.reach(other_spec, operands[other].location, &mut others);
                }
            }
            self.apart(spec, operands[position].location, &others);
        }
    }

    fn apart(&mut self, spec: &OperandSpec, location: Location, others: &[(u64, u64)]) {
        let mut own = Vec::new();
        if !others.is_empty() {
            self.reach(spec, location, &mut own);
        }
        for (a, b) in own.iter().flat_map(|a| others.iter().map(move |b| (a, b))) {
            let (below, above) =
                (self.compare(Node::AtMost, a.1, b.0), self.compare(Node::AtMost, b.1, a.0));
            let formula = self.terms.truth(Node::Either(below, above));
            self.oblige(formula);
        }
    }

    /// Appends the addresses of the bits that an operand reads or changes.
    fn reach(&self, spec: &OperandSpec, location: Location, ranges: &mut Vec<(u64, u64)>) {
        let target = self.problem.target;
        match location {
            Location::Slot(offset) => {
                ranges.push((8 * u64::from(offset), 8 * u64::from(offset) + u64::from(spec.width)))
            }
            Location::Reg(register) => {
                let mut below = 0;
                for piece in &target.registers[register].pieces {
                    let (cell, rest) = (
                        &target.cells[piece.cell],
                        if spec.role.is_def() { spec.rest } else { Rest::Keeps },
                    );
                    let offset = if rest == Rest::Trashes { 0 } else { piece.offset };
                    let end = if rest == Rest::Keeps {
                        piece.offset + piece.width.min(spec.width.saturating_sub(below))
                    } else {
                        cell.width
                    };
                    below += piece.width;
                    if cell.kind != CellKind::Zero {
                        ranges.push(bits_of(Piece {
                            cell: piece.cell,
                            offset,
                            width: end - offset,
                        }));
                    }
                }
            }
            Location::Missing => {}
        }
    }

    /// Rules L4 and L8, for one operand.
    fn placement(&mut self, placed: Placed, constraint: Constraint, width: u16, align: u16) {
        let (target, location) = (self.problem.target, placed.location);
        if placed.flags.renamable {
            self.is(matches!(constraint, Constraint::Fixed(_)), false);
            self.not_reserved(location);
        }
        if !self.placed.insert((location, constraint, width, align)) {
            return;
        }
        let (registers, lowest): (&[RegId], u64) = match &constraint {
            Constraint::Class(class) => (&target.classes[*class].members, MISSING),
            Constraint::Fixed(register) => (std::slice::from_ref(register), MISSING),
            Constraint::ClassOrMemory(class) => (&target.classes[*class].members, FIRST_SLOT),
            Constraint::Memory => (&[], FIRST_SLOT),
            Constraint::Any => (&[], 0),
        };
        let (high_enough, present) = (
            self.compare(Node::AtMost, lowest, number(location)),
            self.compare(Node::AtMost, number(location), MISSING - 1),
        );
        let mut accepted = self.terms.truth(Node::Both(high_enough, present));
        for register in registers {
            let is_it = self.compare(Node::Equal, number(location), register.0.into());
            accepted = self.terms.truth(Node::Either(accepted, is_it));
        }
        self.oblige(accepted);
        match location {
            Location::Slot(offset) => {
                self.is(offset & (u32::from(align) - 1), 0);
                self.is(width & 7, 0);
                self.at_most(
                    8 * u64::from(offset) + u64::from(width),
                    8 * u64::from(self.problem.allocation.frame_size),
                );
            }
            Location::Reg(register) => {
                let widths =
                    || target.registers[register].pieces.iter().map(|piece| u64::from(piece.width));
                self.at_most(width.into(), widths().sum());
                self.at_most(widths().rev().skip(1).sum::<u64>() + 1, width.into());
            }
            Location::Missing => {}
        }
    }
}
