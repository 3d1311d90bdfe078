//! An allocation in a form that is easy to edit. No prover reads it.

use crate::{
    Action, Allocation, BlockId, Function, Location, Op, Placed, RegId, StepId, Variant, VariantId,
};

/// An allocated instruction that owns its operands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedStep {
    /// What it does.
    pub action: Action,
    /// Its operands.
    pub operands: Vec<Placed>,
}

impl ListedStep {
    /// An instruction whose operands make no claims.
    pub fn new(action: Action, locations: impl IntoIterator<Item = Location>) -> Self {
        Self { action, operands: locations.into_iter().map(Placed::from).collect() }
    }
}

/// An allocated block that owns its lists.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ListedBlock {
    /// Its instructions.
    pub steps: Vec<ListedStep>,
    /// One per source edge, or one for an edge block.
    pub successors: Vec<BlockId>,
    /// Its live-in registers, if it claims any.
    pub live_ins: Option<Vec<RegId>>,
}

/// An [`Allocation`] with a list for each block in place of the pooled arrays.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listing {
    /// Bytes of spill space.
    pub frame_size: u32,
    /// The source's blocks, then the edge blocks.
    pub blocks: Vec<ListedBlock>,
    /// The folded and commuted forms that it uses.
    pub variants: Vec<Variant>,
}

impl Listing {
    /// The number of `variant`, which is added unless it is there.
    pub fn add_variant(&mut self, variant: Variant) -> VariantId {
        let known = self.variants.iter().position(|other| *other == variant);
        VariantId::new(known.unwrap_or_else(|| {
            self.variants.push(variant);
            self.variants.len() - 1
        }))
    }

    /// For an op or a variant, the form that `step` has.
    pub fn form<'a>(&'a self, function: &'a Function, step: &ListedStep) -> Option<&'a Op> {
        match step.action {
            Action::Op(op) => Some(&function.ops[op]),
            Action::Variant(variant) => Some(&self.variants[variant].op),
            Action::Move(_) | Action::Forget => None,
        }
    }
}

impl From<&Allocation> for Listing {
    fn from(allocation: &Allocation) -> Self {
        let step = |id: StepId| ListedStep {
            action: allocation.steps[id].action,
            operands: allocation.operands(id).to_vec(),
        };
        let block = |id| ListedBlock {
            steps: allocation.step_ids(id).map(step).collect(),
            successors: allocation.successors(id).to_vec(),
            live_ins: allocation.live_ins(id).map(<[_]>::to_vec),
        };
        Self {
            frame_size: allocation.frame_size,
            blocks: allocation.block_ids().map(block).collect(),
            variants: allocation.variants.clone(),
        }
    }
}

impl From<&Listing> for Allocation {
    fn from(listing: &Listing) -> Self {
        let (frame_size, variants) = (listing.frame_size, listing.variants.clone());
        let mut allocation = Self { frame_size, variants, ..Self::default() };
        for block in &listing.blocks {
            let id = allocation.add_block(block.successors.iter().copied());
            if let Some(live_ins) = &block.live_ins {
                allocation.set_live_ins(id, live_ins.iter().copied());
            }
            for step in &block.steps {
                allocation.add_step(step.action, step.operands.iter().copied());
            }
        }
        allocation
    }
}
