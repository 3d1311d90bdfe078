//! Small changes to a correct allocation, each after a kind of fault that real compilers have had.
//!
//! A mutant is well formed but need not be wrong: the interpreter and the legality rules judge it.

mod json;
mod locations;
mod steps;

pub use json::mutate_json;

use crate::Features;
use crate::dice::Dice;
use regcert_spec::{
    Action, Allocation, Function, ListedStep, Listing, Location, Op, RegId, Target,
};

macro_rules! mutations {
    ($($(#[$doc:meta])* $name:ident => $method:ident,)*) => {
        /// A kind of change.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Mutation {
            $($(#[$doc])* $name,)*
        }

        impl Mutation {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            fn edit(self, mutator: &mut Mutator) -> Option<()> {
                match self {
                    $(Self::$name => mutator.$method(),)*
                }
            }
        }
    };
}

mutations! {
    /// One operand takes another register that its constraint allows.
    OtherRegister => other_register,
    /// A def and the reads that follow it take another register, which may be live or clobbered.
    RenameValue => rename_value,
    /// One operand takes a register that overlaps its own.
    AliasRegister => alias_register,
    /// A def takes the location of another operand: an input, a late use or a second def.
    ShareOperand => share_operand,
    /// A tied def leaves its input's register.
    Untie => untie,
    /// An operand takes a register of another bank.
    OtherBank => other_bank,
    /// An operand takes a reserved or zero register.
    SpecialRegister => special_register,
    /// An operand has no location.
    MissingLocation => missing_location,
    /// A register operand becomes a slot: a fold, or a move from memory to memory.
    FoldOperand => fold_operand,
    /// One access takes another slot.
    OtherSlot => other_slot,
    /// Every access to one slot takes another, so that two values share it.
    ShareSlot => share_slot,
    /// A slot shifts by a few bytes: onto its neighbour, or off its alignment.
    ShiftSlot => shift_slot,
    /// The frame ends inside or before a slot.
    ShrinkFrame => shrink_frame,
    /// A use is marked `undef`.
    FalseUndef => false_undef,
    /// A use is marked `killed`, or a def `dead`.
    FalseEnd => false_end,
    /// An operand is marked `renamable`.
    FalseRenamable => false_renamable,
    /// A block claims one live-in too few.
    MissingLiveIn => missing_live_in,
    /// A move, spill or reload takes another rule: narrower, wider, or extending otherwise.
    OtherMoveRule => other_move_rule,
    /// A move or pure instruction is lost.
    DropStep => drop_step,
    /// A move changes places with the next one, as a careless parallel move does.
    SwapMoves => swap_moves,
    /// A move or pure instruction slides over a few others, such as a call or a store.
    SlideStep => slide_step,
    /// A move, spill or reload that nothing asked for.
    StrayMove => stray_move,
    /// A pure instruction runs again elsewhere, over live flags or on changed inputs.
    StrayRecomputation => stray_recomputation,
    /// A reload becomes a pure instruction.
    RecomputeReload => recompute_reload,
    /// A register is declared undefined.
    StrayForget => stray_forget,
    /// The code of an edge runs before the terminator.
    HoistEdgeCode => hoist_edge_code,
    /// The code of an edge runs in its target, on every way in.
    SinkEdgeCode => sink_edge_code,
    /// The code of an edge is lost.
    DropEdgeCode => drop_edge_code,
    /// A move follows the terminator.
    MoveAfterTerminator => move_after_terminator,
    /// An effect is lost.
    DropEffect => drop_effect,
    /// An effect runs twice.
    RepeatEffect => repeat_effect,
    /// Two effects change places.
    ReorderEffects => reorder_effects,
    /// An instruction becomes another op with as many operands.
    OtherOp => other_op,
    /// Two uses change places.
    SwapUses => swap_uses,
    /// An edge leads elsewhere.
    OtherSuccessor => other_successor,
    /// Two uses change places, by an equation that says that they may.
    InventEquation => invent_equation,
    /// A folded or commuted form loses its clobbers or ties, or binds its operands otherwise.
    AlterVariant => alter_variant,
}

impl Mutation {
    /// The mutant of `seed`, or `None` if `allocation` has no place for this kind of change.
    pub fn apply(
        self,
        target: &Target,
        function: &Function,
        allocation: &Allocation,
        seed: u64,
    ) -> Option<Allocation> {
        let original = Listing::from(allocation);
        let dice = Dice::new(seed, Features::ALL);
        let mut mutator = Mutator { target, function, code: original.clone(), dice };
        self.edit(&mut mutator)?;
        let mutant = Allocation::from(&mutator.code);
        (mutator.code != original && mutant.check(target, function).is_ok()).then_some(mutant)
    }
}

/// A block, and the position of a step in it.
type Site = (usize, usize);

struct Mutator<'a> {
    target: &'a Target,
    function: &'a Function,
    code: Listing,
    dice: Dice,
}

impl Mutator<'_> {
    fn step(&self, (block, position): Site) -> &ListedStep {
        &self.code.blocks[block].steps[position]
    }

    fn step_mut(&mut self, (block, position): Site) -> &mut ListedStep {
        &mut self.code.blocks[block].steps[position]
    }

    fn form(&self, site: Site) -> Option<&Op> {
        self.code.form(self.function, self.step(site))
    }

    fn is_move(&self, site: Site) -> bool {
        matches!(self.step(site).action, Action::Move(_))
    }

    fn is_effect(&self, site: Site) -> bool {
        self.form(site).is_some_and(|op| op.kind.is_effect())
    }

    fn is_def(&self, site: Site, position: usize) -> bool {
        self.form(site).map_or(position == 0, |op| op.operands[position].role.is_def())
    }

    fn location(&self, site: Site, position: usize) -> Location {
        self.step(site).operands[position].location
    }

    fn register(&self, site: Site, position: usize) -> Option<RegId> {
        match self.location(site, position) {
            Location::Reg(register) => Some(register),
            Location::Slot(_) | Location::Missing => None,
        }
    }

    fn sites(&self) -> impl Iterator<Item = Site> {
        let blocks = self.code.blocks.iter().enumerate();
        blocks.flat_map(|(index, block)| (0..block.steps.len()).map(move |step| (index, step)))
    }

    fn some_site(&mut self, wanted: impl Fn(&Self, Site) -> bool) -> Option<Site> {
        let sites: Vec<Site> = self.sites().filter(|&site| wanted(self, site)).collect();
        self.dice.pick(&sites)
    }

    fn operands(&self) -> impl Iterator<Item = (Site, usize)> {
        self.sites().flat_map(|site| (0..self.step(site).operands.len()).map(move |at| (site, at)))
    }

    fn some_operand(
        &mut self,
        wanted: impl Fn(&Self, Site, usize) -> bool,
    ) -> Option<(Site, usize)> {
        let found: Vec<_> = self.operands().filter(|&(site, at)| wanted(self, site, at)).collect();
        self.dice.pick(&found)
    }

    fn some_register(&mut self, wanted: impl Fn(&Self, RegId) -> bool) -> Option<RegId> {
        let all = (0..self.target.registers.len()).map(RegId::new);
        let registers: Vec<RegId> = all.filter(|&register| wanted(self, register)).collect();
        self.dice.pick(&registers)
    }

    /// A slot that the allocation uses.
    fn some_slot(&mut self) -> Option<u32> {
        let slots: Vec<u32> =
            self.operands().filter_map(|(site, at)| self.slot(site, at)).collect();
        self.dice.pick(&slots)
    }

    fn slot(&self, site: Site, position: usize) -> Option<u32> {
        match self.location(site, position) {
            Location::Slot(offset) => Some(offset),
            Location::Reg(_) | Location::Missing => None,
        }
    }

    fn share_a_cell(&self, a: RegId, b: RegId) -> bool {
        let [a, b] = [a, b].map(|register| &self.target.registers[register].pieces);
        a.iter().any(|a| b.iter().any(|b| a.cell == b.cell))
    }
}
