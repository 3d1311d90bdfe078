//! Turns the byte offsets of an allocation's frame into LLVM's stack objects.

use crate::Source;
use regcert_spec::{
    Action, Allocation, Endpoint, Function, Location, MoveId, RegId, SpillSize, StepId, Target,
};
use std::collections::BTreeMap;

/// One stack object for each offset that is accessed. Objects do not overlap in LLVM's frame, so a
/// value must be read at the offset at which it was written, or the proof fails.
pub(super) struct Frame {
    offsets: Vec<u32>,
    pub objects: Vec<SpillSize>,
}

impl Frame {
    pub fn of(target: &Target, function: &Function, allocation: &Allocation) -> Self {
        let mut objects = BTreeMap::new();
        for step in (0..allocation.steps.len()).map(StepId::new) {
            for (position, placed) in allocation.operands(step).iter().enumerate() {
                if let Location::Slot(offset) = placed.location {
                    let needed = access(target, function, allocation, step, position);
                    let object = objects.entry(offset).or_insert(needed);
                    object.bytes = object.bytes.max(needed.bytes);
                    object.align = object.align.max(needed.align);
                }
            }
        }
        let (offsets, objects) = objects.into_iter().unzip();
        Self { offsets, objects }
    }

    /// The number of the object at an offset that the allocation accesses.
    pub fn object(&self, offset: u32) -> u32 {
        self.offsets.partition_point(|start| *start < offset) as u32
    }
}

/// The size and alignment that one operand needs of its slot.
pub(super) fn access(
    target: &Target,
    function: &Function,
    allocation: &Allocation,
    step: StepId,
    position: usize,
) -> SpillSize {
    if let Action::Move(rule) = allocation.steps[step].action {
        let rule = &target.moves[rule];
        // LLVM picks a spill opcode for a slot that is aligned as the class asks.
        let of_class = [rule.to, rule.from].into_iter().find_map(|end| match end {
            Endpoint::Class(class) => target.classes[class].spill,
            Endpoint::Memory => None,
        });
        let align = rule.align.max(of_class.map_or(1, |spill| spill.align));
        // PowerPC spills a condition bit as a word.
        let bytes = rule.width.div_ceil(8).max(of_class.map_or(0, |spill| spill.bytes));
        return SpillSize { bytes, align };
    }
    let operand = allocation.form(function, step).map(|(_, op)| op.operands[position]);
    let (width, align) = operand.map_or((8, 1), |operand| (operand.width, operand.align));
    let bytes = width.div_ceil(8);
    SpillSize { bytes, align: align.max(bytes.next_power_of_two().min(8)) }
}

/// The move that stores or reloads `width` bits of `register` and clobbers nothing.
pub(super) fn find_spill_move(
    source: &Source,
    register: RegId,
    width: u16,
    is_reload: bool,
) -> Option<MoveId> {
    let target = &source.target;
    let index = target.moves.iter().position(|rule| {
        let ends = if is_reload { (rule.to, rule.from) } else { (rule.from, rule.to) };
        matches!(ends, (Endpoint::Class(class), Endpoint::Memory) if target.in_class(class, register))
            && rule.width == width
            && rule.clobbers.is_empty()
    });
    index.map(MoveId::new)
}
