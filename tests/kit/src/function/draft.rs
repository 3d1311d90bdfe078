//! An instruction under construction, which takes an operand only if it stays allocatable.

use crate::machine::Machine;
use regcert_spec::{
    ClassId, Constraint, Op, OpKind, Operand, OperandSpec, Piece, RegId, Rest, Role,
};

/// A set of cells. Whole cells are counted, since a write may zero or trash the rest of one.
type Cells = u128;

/// What an operand, or a physical register that lives through the instruction, occupies.
#[derive(Clone)]
struct Demand {
    /// Each register that it might take.
    choices: Vec<Cells>,
    while_reading: bool,
    while_writing: bool,
}

pub(super) struct Draft<'a> {
    machine: &'a Machine,
    pub op: Op,
    pub operands: Vec<Operand>,
    /// One for each operand.
    demands: Vec<Demand>,
    held: Vec<Demand>,
}

fn cells(pieces: &[Piece]) -> Cells {
    pieces.iter().fold(0, |cells, piece| cells | 1 << piece.cell.0)
}

impl<'a> Draft<'a> {
    /// An instruction that must leave the registers in `held` alone.
    pub fn new(machine: &'a Machine, opcode: &str, kind: OpKind, held: &[RegId]) -> Self {
        let through = |&register| Demand {
            choices: vec![cells(machine.pieces(register))],
            while_reading: true,
            while_writing: true,
        };
        Self {
            machine,
            op: Op { opcode: opcode.into(), kind, ..Op::default() },
            operands: Vec::new(),
            demands: Vec::new(),
            held: held.iter().map(through).collect(),
        }
    }

    /// A position for a value of `class`.
    pub fn spec(&self, role: Role, constraint: Constraint, class: ClassId) -> OperandSpec {
        let rest = if role.is_def() { self.machine.traits(class).rest } else { Rest::Keeps };
        OperandSpec { rest, ..OperandSpec::new(role, constraint, self.machine.width(class)) }
    }

    /// Adds clobbers, unless they leave an operand or a held register no place.
    pub fn clobber(&mut self, pieces: &[Piece]) -> bool {
        let before = self.op.clobbers.clone();
        self.op.clobbers.extend(pieces.iter().filter(|piece| !before.contains(piece)));
        let fits = self.fits();
        if !fits {
            self.op.clobbers = before;
        }
        fits
    }

    /// Adds a physical register, whose def treats the rest of its cell as `rest` says.
    pub fn physical(&mut self, role: Role, register: RegId, rest: Rest) -> bool {
        let width = self.machine.target.registers[register].width() as u16;
        let rest = if role.is_def() { rest } else { Rest::Keeps };
        let spec =
            OperandSpec { rest, ..OperandSpec::new(role, Constraint::Fixed(register), width) };
        self.add(spec, Operand::Reg(register), &[register])
    }

    /// Adds an operand, for which an allocator needs one of `registers`, if there is room.
    pub fn add(&mut self, spec: OperandSpec, operand: Operand, registers: &[RegId]) -> bool {
        let choices: Vec<Cells> =
            registers.iter().map(|&r| cells(self.machine.pieces(r))).collect();
        // A def of a part carries the other parts through the instruction.
        let is_part = registers.iter().any(|&register| {
            self.machine.target.registers[register].width() > u32::from(spec.width)
        });
        let before = self.demands.clone();
        let mut demand = Demand {
            choices,
            while_reading: spec.role != Role::Def || is_part,
            while_writing: spec.role != Role::Use,
        };
        if let Some(tied) = spec.tied {
            let input = &mut self.demands[usize::from(tied)];
            input.choices.retain(|choice| demand.choices.contains(choice));
            input.while_writing = true;
            (demand.while_reading, demand.while_writing) = (false, false);
        }
        self.demands.push(demand);
        if !self.fits() {
            self.demands = before;
            return false;
        }
        self.op.operands.push(spec);
        self.operands.push(operand);
        true
    }

    /// Whether each demand has a choice left, wherever the others go. Those with a single choice
    /// are placed first.
    fn fits(&self) -> bool {
        let demands: Vec<&Demand> = self.demands.iter().chain(&self.held).collect();
        let clobbered = cells(&self.op.clobbers);
        demands.iter().enumerate().all(|(index, own)| {
            let rivals = demands.iter().enumerate().filter(|&(other, rival)| {
                other != index
                    && (own.while_reading && rival.while_reading
                        || own.while_writing && rival.while_writing)
            });
            let (fixed, flexible): (Vec<&Demand>, Vec<&Demand>) =
                rivals.map(|(_, rival)| *rival).partition(|rival| rival.choices.len() == 1);
            let survives = own.while_reading && own.while_writing;
            let taken = fixed.iter().fold(if survives { clobbered } else { 0 }, |taken, rival| {
                taken | rival.choices[0]
            });
            let free: Vec<Cells> = own.choices.iter().copied().filter(|c| c & taken == 0).collect();
            let most_blocked = |rival: &&Demand| {
                let blocked = |choice: &Cells| free.iter().filter(|&c| c & choice != 0).count();
                rival.choices.iter().map(blocked).max().unwrap_or(0)
            };
            let blocked =
                if own.choices.len() == 1 { 0 } else { flexible.iter().map(most_blocked).sum() };
            free.len() > blocked
        })
    }
}
