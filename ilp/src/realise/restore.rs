//! Translates an allocation of the rewritten function into one of the source.

use super::Refusal;
use super::program::{Meaning, Program};
use crate::source::commuted;
use regcert_spec::{
    Action, Allocation, BlockId, Function, ListedBlock, ListedStep, Listing, Location,
};

pub(super) fn translate(
    source: &Function,
    program: &Program,
    assigned: &Allocation,
) -> Result<Allocation, Refusal> {
    if assigned.variants.iter().any(|variant| variant.base.index() >= source.ops.len()) {
        return Err("the assigner changed an instruction".into());
    }
    let mut listing = Listing::from(assigned);
    let base = listing.frame_size.next_multiple_of(program.frame_align);
    listing.frame_size = base + program.frame_size;
    let mut blocks = std::mem::take(&mut listing.blocks);
    for block in &mut blocks {
        block.steps.retain_mut(|step| match step.action {
            Action::Op(op) if op.index() >= source.ops.len() => restore(
                source,
                &program.meanings[op.index() - source.ops.len()],
                base,
                step,
                &mut listing,
            ),
            _ => true,
        });
    }
    let mut inner = blocks.split_off(source.blocks.len());
    let mut edge_blocks = Vec::new();
    for successor in blocks.iter_mut().flat_map(|block| &mut block.successors) {
        // An edge may have gained a block for the spill code, and one on each side of that.
        let mut merged: Option<ListedBlock> = None;
        while let Some(index) = successor.index().checked_sub(source.blocks.len()) {
            let mut next = std::mem::take(&mut inner[index]);
            *successor = next.successors[0];
            match &mut merged {
                Some(merged) => merged.steps.append(&mut next.steps),
                None => merged = Some(next),
            }
        }
        if let Some(merged) = merged.filter(|merged| !merged.steps.is_empty()) {
            edge_blocks.push(ListedBlock { successors: vec![*successor], ..merged });
            *successor = BlockId::new(source.blocks.len() + edge_blocks.len() - 1);
        }
    }
    blocks.append(&mut edge_blocks);
    Ok(Allocation::from(&Listing { blocks, ..listing }))
}

/// Rewrites `step` in terms of the source. False if it stands for nothing.
fn restore(
    source: &Function,
    meaning: &Meaning,
    base: u32,
    step: &mut ListedStep,
    listing: &mut Listing,
) -> bool {
    let mut add_slot = |position: usize, offset: u32| {
        step.operands.insert(position, Location::Slot(base + offset).into())
    };
    step.action = match *meaning {
        Meaning::Jump | Meaning::Copy(_) | Meaning::Undefine(_) => return false,
        Meaning::Reload(rule, offset) => {
            add_slot(1, offset);
            Action::Move(rule)
        }
        Meaning::Store(rule, offset) => {
            add_slot(0, offset);
            Action::Move(rule)
        }
        Meaning::Op { op, swapped, ref slots, .. } => {
            slots.iter().for_each(|&(position, offset)| add_slot(position, offset));
            match swapped {
                true => Action::Variant(listing.add_variant(commuted(&source.ops[op], op))),
                false => Action::Op(op),
            }
        }
    };
    true
}
