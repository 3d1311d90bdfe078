//! Rules L1 to L8: all that can be said of an allocation without following values.

use crate::{
    Action, Allocation, Binding, BlockId, CellKind, Constraint, Endpoint, Function, InstId,
    Location, Op, OpKind, Operand, OperandSpec, Piece, Placed, Rest, Role, StepId, Target,
    VariantId, equation,
};
use std::ops::Range;

/// A broken rule of legality.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message} (rule {rule})")]
pub struct Violation {
    /// Its number in this crate's `README.md`, such as `L4`.
    pub rule: &'static str,
    /// The allocated block.
    pub block: BlockId,
    /// The allocated instruction, if one is at fault.
    pub step: Option<StepId>,
    /// What is wrong.
    pub message: String,
}

/// Boxed, so that passing a check is cheap.
type Checked = Result<(), Box<Violation>>;

macro_rules! require {
    ($at:expr, $rule:literal, $condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($at.violation($rule, move || format!($($message)+)));
        }
    };
}

/// Checks a well-formed allocation of a well-formed function.
pub fn check(
    target: &Target,
    function: &Function,
    allocation: &Allocation,
) -> Result<(), Violation> {
    let names_registers = function.names_registers();
    let mut checker =
        Checker { target, function, allocation, names_registers, block: BlockId(0), step: None };
    checker
        .equations()
        .and_then(|()| checker.control_flow())
        .and_then(|()| allocation.block_ids().try_for_each(|block| checker.block(block)))
        .map_err(|boxed| *boxed)
}

struct Checker<'a> {
    target: &'a Target,
    function: &'a Function,
    allocation: &'a Allocation,
    names_registers: bool,
    block: BlockId,
    step: Option<StepId>,
}

impl Checker<'_> {
    #[cold]
    #[inline(never)]
    fn violation(&self, rule: &'static str, message: impl FnOnce() -> String) -> Box<Violation> {
        Box::new(Violation { rule, block: self.block, step: self.step, message: message() })
    }

    fn equations(&mut self) -> Checked {
        let allocation = self.allocation;
        for (index, variant) in allocation.variants.iter().enumerate() {
            if equation::admit(self.target, self.function, variant).is_none() {
                let mut steps = allocation
                    .block_ids()
                    .flat_map(|block| allocation.step_ids(block).map(move |step| (block, step)));
                if let Some((block, step)) = steps.find(|&(_, step)| {
                    allocation.steps[step].action == Action::Variant(VariantId::new(index))
                }) {
                    (self.block, self.step) = (block, Some(step));
                }
                require!(self, "L3", false, "no listed equation gives `{}`", variant.op.text());
            }
        }
        Ok(())
    }

    fn control_flow(&mut self) -> Checked {
        let (function, allocation) = (self.function, self.allocation);
        let mut on_an_edge = vec![false; allocation.blocks.len() - function.blocks.len()];
        for block in function.block_ids() {
            self.block = block;
            let (edges, successors) = (function.edge_ids(block), allocation.successors(block));
            require!(
                self,
                "L1",
                edges.len() == successors.len(),
                "the source has {} successors here",
                edges.len()
            );
            for (edge, successor) in edges.zip(successors) {
                let edge = &function.edges[edge];
                let to = || function.block_name(edge.to);
                let mut reached = std::slice::from_ref(successor);
                if let Some(extra) = successor.index().checked_sub(function.blocks.len()) {
                    require!(self, "L1", edge.splittable, "the edge to `{}` cannot be split", to());
                    require!(self, "L1", !on_an_edge[extra], "an edge block is on two edges");
                    on_an_edge[extra] = true;
                    reached = allocation.successors(*successor);
                }
                require!(
                    self,
                    "L1",
                    reached == [edge.to],
                    "the edge to `{}` leads elsewhere",
                    to()
                );
            }
        }
        if let Some(stray) = on_an_edge.iter().position(|on| !on) {
            self.block = BlockId::new(function.blocks.len() + stray);
            require!(self, "L1", false, "the block is on no edge of the source");
        }
        Ok(())
    }

    fn block(&mut self, block: BlockId) -> Checked {
        let (function, allocation) = (self.function, self.allocation);
        let source = function
            .blocks
            .get(block.index())
            .map_or(0..0, |source| source.insts.start..source.insts.end);
        let (has_terminator, end) = (!source.is_empty(), source.end);
        let mut effects = source.map(InstId).filter(|&inst| function.op(inst).kind.is_effect());
        let mut ended = false;
        self.block = block;
        for step in allocation.step_ids(block) {
            self.step = Some(step);
            require!(self, "L2", !ended, "an instruction follows the terminator");
            let Some((base, op)) = allocation.form(function, step) else {
                self.move_or_forget(step)?;
                continue;
            };
            if op.kind.is_effect() {
                let Some(inst) = effects.next() else {
                    require!(self, "L2", false, "an edge block has the effect `{}`", op.text());
                    continue;
                };
                require!(
                    self,
                    "L2",
                    function.insts[inst].op == base,
                    "the source's next effect is `{}`",
                    function.op(inst).text()
                );
                ended = inst.0 + 1 == end;
                self.instruction(step, op, Some(inst))?;
            } else {
                require!(
                    self,
                    "L2",
                    op.kind == OpKind::Pure,
                    "a copy or an undefine cannot appear in an allocation"
                );
                self.instruction(step, op, None)?;
            }
        }
        self.step = None;
        let next = effects.next().map(|inst| function.op(inst).text());
        require!(
            self,
            "L2",
            ended == has_terminator,
            "the block lacks `{}`",
            next.unwrap_or_default()
        );
        Ok(())
    }

    fn move_or_forget(&self, step: StepId) -> Checked {
        let operands = self.allocation.operands(step);
        if let Action::Move(rule) = self.allocation.steps[step].action {
            let rule = &self.target.moves[rule];
            for (position, end) in [rule.to, rule.from].into_iter().enumerate() {
                let constraint = match end {
                    Endpoint::Class(class) => Constraint::Class(class),
                    Endpoint::Memory => Constraint::Memory,
                };
                self.location(position, operands[position], constraint, rule.width, rule.align)?;
            }
        } else {
            require!(
                self,
                "L4",
                matches!(operands[0].location, Location::Reg(_)),
                "only a register can be forgotten"
            );
        }
        require!(
            self,
            "L7",
            !self.is_reserved(operands[0].location),
            "it writes the reserved {}",
            self.name(operands[0].location)
        );
        Ok(())
    }

    /// Checks an op or a variant. `source` is the effect that it stands for; a pure op has none.
    #[inline(always)]
    fn instruction(&self, step: StepId, op: &Op, source: Option<InstId>) -> Checked {
        let operands = self.allocation.operands(step);
        let source = || source.map_or(&[][..], |inst| self.function.operands(inst));
        let mut physical = self.names_registers
            && source().iter().any(|operand| matches!(operand, Operand::Reg(_)));
        let (mut in_memory, mut defs, mut timed) = (0, 0, false);
        for (position, (spec, &placed)) in op.operands.iter().zip(operands).enumerate() {
            self.location(position, placed, spec.constraint, spec.width, spec.align)?;
            if let Some(tied) = spec.tied {
                let input = operands[usize::from(tied)].location;
                require!(
                    self,
                    "L5",
                    placed.location == input,
                    "operand {position} is tied to operand {tied}, in {}",
                    self.name(input)
                );
            }
            physical |= self.is_reserved(placed.location);
            in_memory +=
                usize::from(matches!(placed.location, Location::Slot(_)) && spec.tied.is_none());
            defs += usize::from(spec.role.is_def());
            timed |= matches!(spec.role, Role::EarlyDef | Role::LateUse);
        }
        let limit = op.memory_limit.map_or(usize::MAX, usize::from);
        require!(
            self,
            "L4",
            in_memory <= limit,
            "{in_memory} operands are in slots, and at most {limit} may be"
        );
        if physical {
            self.physical_registers(step, op, source())?;
        }
        if defs > 1 || timed { self.overlaps(op, operands) } else { Ok(()) }
    }

    #[inline(never)]
    fn physical_registers(&self, step: StepId, op: &Op, source: &[Operand]) -> Checked {
        let operands = self.allocation.operands(step);
        let position_of = |base: usize| match self.allocation.steps[step].action {
            Action::Variant(variant) => match self.allocation.variants[variant].bindings[base] {
                Binding::Operand(position) => Some(usize::from(position)),
                _ => None,
            },
            _ => Some(base),
        };
        for (base, operand) in source.iter().enumerate() {
            if let Operand::Reg(register) = *operand {
                let wanted = Location::Reg(register);
                let kept = position_of(base)
                    .map(|position| operands[position])
                    .filter(|placed| placed.location == wanted);
                require!(
                    self,
                    "L7",
                    kept.is_some(),
                    "operand {base} must stay in {}",
                    self.name(wanted)
                );
                require!(
                    self,
                    "L8",
                    kept.is_some_and(|placed| !placed.flags.renamable),
                    "operand {base} cannot be renamed"
                );
            }
        }
        for (position, placed) in
            operands.iter().enumerate().filter(|(_, placed)| self.is_reserved(placed.location))
        {
            // An operand that no source operand is bound to is the input of a folded pure op.
            let mut bound = (0..source.len()).filter(|&base| position_of(base) == Some(position));
            let may_access = op.kind.is_effect() || !op.operands[position].role.is_def();
            let allowed = may_access && bound.all(|base| matches!(source[base], Operand::Reg(_)));
            require!(
                self,
                "L7",
                allowed,
                "operand {position} is in the reserved {}",
                self.name(placed.location)
            );
        }
        Ok(())
    }

    #[inline(always)]
    fn location(
        &self,
        position: usize,
        placed: Placed,
        constraint: Constraint,
        width: u16,
        align: u16,
    ) -> Checked {
        let location = placed.location;
        let accepted = match (location, constraint) {
            (Location::Missing, _) | (Location::Reg(_), Constraint::Memory) => false,
            (
                Location::Reg(register),
                Constraint::Class(class) | Constraint::ClassOrMemory(class),
            ) => self.target.in_class(class, register),
            (Location::Reg(register), Constraint::Fixed(fixed)) => register == fixed,
            (Location::Slot(_), Constraint::Class(_) | Constraint::Fixed(_)) => false,
            _ => true,
        };
        require!(
            self,
            "L4",
            accepted,
            "operand {position} needs {}, and has {}",
            self.describe(constraint),
            self.name(location)
        );
        if let Location::Slot(offset) = location {
            require!(
                self,
                "L4",
                offset & (u32::from(align) - 1) == 0,
                "{} is not aligned to {align} bytes",
                self.name(location)
            );
            let inside =
                u64::from(offset) + u64::from(width / 8) <= self.allocation.frame_size.into();
            require!(
                self,
                "L4",
                inside && width.is_multiple_of(8),
                "{width} bits at {} are not whole bytes of the frame",
                self.name(location)
            );
        } else if let Location::Reg(id) = location {
            require!(
                self,
                "L4",
                self.target.fits(id, width),
                "{} does not fit {width} bits",
                self.name(location)
            );
        }
        let pinned = || matches!(constraint, Constraint::Fixed(_)) || self.is_reserved(location);
        require!(
            self,
            "L8",
            !(placed.flags.renamable && pinned()),
            "operand {position} cannot be renamed"
        );
        Ok(())
    }

    #[inline(never)]
    fn overlaps(&self, op: &Op, operands: &[Placed]) -> Checked {
        let footprint =
            |position: usize| self.footprint(&op.operands[position], operands[position].location);
        let name = |position: usize| self.name(operands[position].location);
        for (position, spec) in op.operands.iter().enumerate() {
            if matches!(spec.role, Role::EarlyDef | Role::LateUse) {
                let clobbered = op
                    .clobbers
                    .iter()
                    .any(|&piece| footprint(position).any(|bits| meet(&bits, &address(piece))));
                require!(
                    self,
                    "L6",
                    !clobbered,
                    "operand {position} is in {}, which the instruction clobbers",
                    name(position)
                );
            }
            for (other, other_spec) in op
                .operands
                .iter()
                .enumerate()
                .filter(|(other, _)| spec.role.is_def() && *other != position)
            {
                let may_share = other_spec.role == Role::Use
                    && (spec.role == Role::Def || spec.tied == Some(other as u16));
                let apart = may_share
                    || !footprint(position).any(|a| footprint(other).any(|b| meet(&a, &b)));
                let what = if spec.role == Role::EarlyDef { "early def" } else { "def" };
                require!(
                    self,
                    "L6",
                    apart,
                    "the {what} in {} overlaps operand {other}, in {}",
                    name(position),
                    name(other)
                );
            }
        }
        Ok(())
    }

    /// The bits that an operand reads or changes, in one address space for cells and the frame.
    fn footprint(
        &self,
        spec: &OperandSpec,
        location: Location,
    ) -> impl Iterator<Item = Range<u64>> {
        const FRAME: u64 = 1 << 48;
        let (pieces, slot) = match location {
            Location::Reg(register) => (&self.target.registers[register].pieces[..], None),
            Location::Slot(offset) => (&[][..], Some(FRAME + u64::from(offset) * 8)),
            Location::Missing => (&[][..], None),
        };
        let mut left = spec.width;
        let in_cells = pieces.iter().filter_map(move |&piece| {
            let (cell, width) = (&self.target.cells[piece.cell], piece.width.min(left));
            left -= width;
            let reached = match (spec.role.is_def(), spec.rest) {
                (true, Rest::Trashes) => Piece { offset: 0, width: cell.width, ..piece },
                (true, Rest::Zeroes) => Piece { width: cell.width - piece.offset, ..piece },
                _ => Piece { width, ..piece },
            };
            (cell.kind != CellKind::Zero).then(|| address(reached))
        });
        in_cells.chain(slot.map(|start| start..start + u64::from(spec.width)))
    }

    #[inline]
    fn is_reserved(&self, location: Location) -> bool {
        matches!(location, Location::Reg(register) if self.target.is_reserved(register))
    }

    fn name(&self, location: Location) -> String {
        match location {
            Location::Reg(register) => format!("`{}`", self.target.registers[register].name),
            Location::Slot(offset) => format!("slot {offset}"),
            Location::Missing => "no location".to_owned(),
        }
    }

    fn describe(&self, constraint: Constraint) -> String {
        match constraint {
            Constraint::Class(class) => {
                format!("a register of class `{}`", self.target.classes[class].name)
            }
            Constraint::ClassOrMemory(class) => {
                format!("{} or a slot", self.describe(Constraint::Class(class)))
            }
            Constraint::Fixed(register) => self.name(Location::Reg(register)),
            Constraint::Memory => "a slot".to_owned(),
            Constraint::Any => "a location".to_owned(),
        }
    }
}

fn address(piece: Piece) -> Range<u64> {
    let start = (u64::from(piece.cell.0) << 16) + u64::from(piece.offset);
    start..start + u64::from(piece.width)
}

fn meet(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}
