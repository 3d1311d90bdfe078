//! One op for each distinct list of operand constraints and clobbers, kept between functions.
//!
//! regalloc2 shows no opcodes, so every instruction is an effect. Effects keep their order, so
//! two that share an op are still told apart.

use super::Stop;
use super::machine::{Machine, limit_index};
use regalloc2::{Operand, OperandConstraint, OperandKind, OperandPos, PRegSet, VReg};
use regcert_spec::{Constraint, Function, Op, OpId, OperandSpec, Role};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Past this many ops the cache starts afresh, so that a long-running JIT does not grow.
const CACHED_OPS: usize = 1 << 16;
/// Bits of [`shape`].
const SHAPE_BITS: u32 = 12;
/// So many shapes, their count and the [`Flow`] fit one word.
pub(super) const SHORT_OPERANDS: usize = 4;

/// Where an instruction passes control to.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) enum Flow {
    #[default]
    Next,
    Branch,
    Return,
}

/// All of an operand but its vreg's index, which is the low half of its bits.
#[inline]
fn shape(operand: Operand) -> u16 {
    let has_no_vreg = operand.bits() as u32 as usize == VReg::MAX;
    ((operand.bits() >> 32) as u16) << 1 | u16::from(has_no_vreg)
}

/// A short list at a fixed length, with no branch on its own: the last operand is repeated.
#[inline(always)]
pub(super) fn padded(operands: &[Operand]) -> [Operand; SHORT_OPERANDS] {
    let filler = [Operand::from_bits(0)];
    let operands = std::hint::select_unpredictable(operands.is_empty(), &filler[..], operands);
    std::array::from_fn(|index| operands[index.min(operands.len() - 1)])
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct LongKey {
    flow: Flow,
    shapes: Vec<u16>,
    clobbers: PRegSet,
}

struct Entry {
    op: Arc<Op>,
    /// Its index in the function numbered `function`.
    id: OpId,
    function: u64,
}

#[derive(Default)]
pub(super) struct Signatures {
    short: FxHashMap<u64, Entry>,
    long: FxHashMap<LongKey, Entry>,
    key: LongKey,
    /// Counts functions from 1.
    function: u64,
    states_clobber_as_def: bool,
}

impl Signatures {
    pub(super) fn start_function(&mut self) {
        if self.short.len() + self.long.len() > CACHED_OPS {
            *self = Self::default();
        }
        self.function += 1;
        self.states_clobber_as_def = false;
    }

    /// Whether an op of the current function has more operands than its instructions.
    pub(super) fn states_clobber_as_def(&self) -> bool {
        self.states_clobber_as_def
    }

    /// The op of such an instruction, added to `function` if it is new there.
    #[inline(always)]
    pub(super) fn intern(
        &mut self,
        machine: &Machine,
        function: &mut Function,
        flow: Flow,
        operands: &[Operand],
        clobbers: PRegSet,
    ) -> Result<OpId, Stop> {
        let create = || -> Result<Entry, Stop> {
            let op = Arc::new(describe(machine, flow, operands, clobbers)?);
            Ok(Entry { op, id: OpId(0), function: 0 })
        };
        let entry = if operands.len() <= SHORT_OPERANDS && clobbers == PRegSet::empty() {
            let shapes =
                padded(operands).iter().fold(0, |key, &o| key << SHAPE_BITS | u64::from(shape(o)));
            let key = (shapes << 3 | operands.len() as u64) << 2 | flow as u64;
            match self.short.get_mut(&key) {
                Some(entry) => entry,
                None => self.short.entry(key).or_insert(create()?),
            }
        } else {
            (self.key.flow, self.key.clobbers) = (flow, clobbers);
            self.key.shapes.clear();
            self.key.shapes.extend(operands.iter().map(|&operand| shape(operand)));
            match self.long.get_mut(&self.key) {
                Some(entry) => entry,
                None => self.long.entry(self.key.clone()).or_insert(create()?),
            }
        };
        if entry.function != self.function {
            (entry.id, entry.function) = (function.add_op(entry.op.clone()), self.function);
            self.states_clobber_as_def |= entry.op.operands.len() > operands.len();
        }
        Ok(entry.id)
    }
}

#[cold]
fn describe(
    machine: &Machine,
    flow: Flow,
    operands: &[Operand],
    clobbers: PRegSet,
) -> Result<Op, Stop> {
    let opcode = match flow {
        Flow::Next => "op",
        Flow::Branch => "branch",
        Flow::Return => "ret",
    };
    let mut op = Op { opcode: opcode.to_owned(), ..Op::default() };
    for &operand in operands {
        op.operands.push(describe_operand(machine, operand).ok_or(Stop::NeedsExtras)?);
    }
    for (preg, register) in machine.clobbered(clobbers) {
        // regalloc2's clobber is a late def, while the model's comes before the defs and may be
        // overwritten by one. Where a def could take the register, the clobber is stated as a def.
        let could_take = |operand: &Operand| {
            let elsewhere =
                matches!(operand.constraint(), OperandConstraint::FixedReg(other) if other != preg);
            role(*operand) == Role::Def && operand.class() == preg.class() && !elsewhere
        };
        if clobbers.contains(preg) && operands.iter().any(could_take) {
            let width = machine.shape.width(preg.class());
            op.operands.push(OperandSpec::new(Role::Def, Constraint::Fixed(register), width));
        } else {
            op.clobbers.extend(&machine.target.registers[register].pieces);
        }
    }
    Ok(op)
}

fn role(operand: Operand) -> Role {
    match (operand.kind(), operand.pos()) {
        (OperandKind::Use, OperandPos::Early) => Role::Use,
        (OperandKind::Use, OperandPos::Late) => Role::LateUse,
        (OperandKind::Def, OperandPos::Early) => Role::EarlyDef,
        (OperandKind::Def, OperandPos::Late) => Role::Def,
    }
}

/// `None` if the machine lacks a register or a class for it.
fn describe_operand(machine: &Machine, operand: Operand) -> Option<OperandSpec> {
    let family = machine.families[operand.class() as usize].as_ref();
    let constraint = match operand.constraint() {
        OperandConstraint::Reg | OperandConstraint::Reuse(_) => {
            Constraint::Class(family?.registers)
        }
        OperandConstraint::Any => Constraint::ClassOrMemory(family?.anywhere),
        OperandConstraint::Stack => {
            family?.stack.map_or(Constraint::Memory, Constraint::ClassOrMemory)
        }
        OperandConstraint::Limit(limit) => Constraint::Class(family?.limited[limit_index(limit)]?),
        OperandConstraint::FixedReg(preg) => Constraint::Fixed(machine.registers[preg.index()]?),
    };
    let width = machine.shape.width(operand.class());
    let mut spec = OperandSpec::new(role(operand), constraint, width);
    if let OperandConstraint::Reuse(input) = operand.constraint() {
        spec.tied = Some(input as u16);
    }
    if matches!(constraint, Constraint::ClassOrMemory(_) | Constraint::Memory) {
        spec.align = width / 8;
    }
    Some(spec)
}

#[cfg(test)]
mod tests {
    use super::*;
    use regalloc2::{PReg, RegClass};

    /// The layout of an operand's bits is not part of regalloc2's interface.
    #[test]
    fn shapes_tell_all_constraints_apart_and_ignore_the_vreg() {
        let mut seen = std::collections::HashSet::new();
        for class in [RegClass::Int, RegClass::Float, RegClass::Vector] {
            let pregs = || (0..=PReg::MAX).map(|number| PReg::new(number, class));
            let constraints =
                [OperandConstraint::Any, OperandConstraint::Reg, OperandConstraint::Stack]
                    .into_iter()
                    .chain(pregs().map(OperandConstraint::FixedReg))
                    .chain((0..32).map(OperandConstraint::Reuse))
                    .chain((0..=6).map(|log| OperandConstraint::Limit(1 << log)));
            for constraint in constraints {
                for kind in [OperandKind::Use, OperandKind::Def] {
                    for pos in [OperandPos::Early, OperandPos::Late] {
                        let [low, high] = [0, VReg::MAX - 1].map(|vreg| {
                            shape(Operand::new(VReg::new(vreg, class), constraint, kind, pos))
                        });
                        assert!(low == high && low < 1 << SHAPE_BITS && seen.insert(low));
                    }
                }
            }
            assert!(pregs().all(|preg| seen.insert(shape(Operand::fixed_nonallocatable(preg)))));
        }
    }
}
