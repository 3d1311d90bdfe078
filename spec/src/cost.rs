//! The one cost function, for our allocators and for peers alike.

use crate::{
    Action, Allocation, BlockId, Function, Location, OpId, OpKind, Operand, Piece, RegId, StepId,
    Target,
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// The price of each kind of inserted code, per execution. The defaults are LLVM's own.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Weights {
    /// A read of a slot, folded or not.
    pub reload: f64,
    /// A write to a slot, folded or not.
    pub store: f64,
    /// A move between registers.
    pub register_move: f64,
    /// A recomputation that is as cheap as a move.
    pub cheap_recomputation: f64,
    /// Any other recomputation.
    pub recomputation: f64,
}

impl Default for Weights {
    fn default() -> Self {
        Self {
            reload: 4.0,
            store: 1.0,
            register_move: 0.2,
            cheap_recomputation: 0.2,
            recomputation: 1.0,
        }
    }
}

/// What an allocation adds to one call of its function, by cause. Each part is weighted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// Reads of slots, and moves back from another bank.
    pub reloads: f64,
    /// Writes to slots, and moves out to another bank.
    pub stores: f64,
    /// Pure instructions away from their source position.
    pub recomputations: f64,
    /// Other moves between registers.
    pub moves: f64,
    /// The save and restore of each callee-saved register written.
    pub callee_saves: f64,
}

impl Cost {
    /// Prices a legal allocation.
    pub fn of(
        target: &Target,
        function: &Function,
        allocation: &Allocation,
        weights: &Weights,
    ) -> Self {
        let mut pricer = Pricer {
            target,
            function,
            allocation,
            weights,
            cost: Self::default(),
            in_place: FxHashMap::default(),
            crossings: FxHashMap::default(),
            written: vec![false; target.registers.len()],
        };
        for block in function.block_ids() {
            pricer.source_block(block);
            for edge in function.edge_ids(block) {
                let steps = allocation
                    .edge_block(function, block, edge)
                    .into_iter()
                    .flat_map(|on| allocation.step_ids(on));
                steps.for_each(|step| pricer.step(step, function.edges[edge].frequency));
            }
        }
        Self { callee_saves: pricer.callee_saves(), ..pricer.cost }
    }

    /// Stores, reloads, recomputations and parking.
    pub fn spill_cost(&self) -> f64 {
        self.reloads + self.stores + self.recomputations
    }

    /// The spill cost, moves and callee saves.
    pub fn total_cost(&self) -> f64 {
        self.spill_cost() + self.moves + self.callee_saves
    }
}

struct Pricer<'a> {
    target: &'a Target,
    function: &'a Function,
    allocation: &'a Allocation,
    weights: &'a Weights,
    cost: Cost,
    /// Source pure instructions not yet matched, by op, between the two effects being priced.
    in_place: FxHashMap<OpId, u32>,
    /// Source copies between banks not yet matched, by destination and origin, in this block.
    crossings: FxHashMap<(u8, u8), u32>,
    /// By register.
    written: Vec<bool>,
}

/// Uses up one of the things counted under `key`, if one is left.
fn take<K: std::hash::Hash + Eq>(counts: &mut FxHashMap<K, u32>, key: K) -> bool {
    counts.get_mut(&key).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
}

impl Pricer<'_> {
    fn source_block(&mut self, block: BlockId) {
        let (function, allocation) = (self.function, self.allocation);
        for inst in function.inst_ids(block).filter(|&inst| function.op(inst).kind == OpKind::Copy)
        {
            if let [Some(to), Some(from)] =
                [0, 1].map(|position| self.bank(function.operands(inst)[position]))
            {
                *self.crossings.entry((to, from)).or_default() += 1;
            }
        }
        let mut steps = allocation.step_ids(block);
        for inst in function.inst_ids(block) {
            let kind = function.op(inst).kind;
            if kind == OpKind::Pure {
                *self.in_place.entry(function.insts[inst].op).or_default() += 1;
            } else if kind.is_effect() {
                for step in steps.by_ref() {
                    self.step(step, function.blocks[block].frequency);
                    if allocation.form(function, step).is_some_and(|(_, op)| op.kind.is_effect()) {
                        break;
                    }
                }
                // Replaced rather than cleared, so that one long run does not slow all later ones.
                if !self.in_place.is_empty() {
                    self.in_place = FxHashMap::default();
                }
            }
        }
        self.crossings.clear();
    }

    fn bank(&self, operand: Operand) -> Option<u8> {
        match operand {
            Operand::Var { var, .. } => Some(
                self.target.bank(self.target.classes[self.function.vars[var].class].members[0]),
            ),
            Operand::Reg(register) => Some(self.target.bank(register)),
            Operand::Undefined => None,
        }
    }

    fn step(&mut self, step: StepId, frequency: f64) {
        let operands = self.allocation.operands(step);
        if let Some((base, op)) = self.allocation.form(self.function, step) {
            for (spec, operand) in op.operands.iter().zip(operands) {
                self.access(operand.location, spec.role.is_def(), frequency);
            }
            if op.kind == OpKind::Pure && !take(&mut self.in_place, base) {
                self.recompute(base, frequency);
            }
            if let Action::Variant(variant) = self.allocation.steps[step].action {
                for binding in &self.allocation.variants[variant].bindings {
                    if let crate::Binding::Computed { op, .. } = *binding {
                        self.recompute(op, frequency);
                    }
                }
            }
        } else if let [to, from] = operands {
            self.access(to.location, true, frequency);
            self.access(from.location, false, frequency);
            // A move of a register to itself that trashes only says that the rest is undefined.
            let is_claim = to.location == from.location
                && matches!(self.allocation.steps[step].action,
                    Action::Move(rule) if self.target.moves[rule].rest == crate::Rest::Trashes);
            if let (Location::Reg(to), Location::Reg(from)) = (to.location, from.location)
                && !is_claim
            {
                self.register_move(to, from, frequency);
            }
        }
    }

    fn recompute(&mut self, op: OpId, frequency: f64) {
        let cheap = self.function.ops[op].cheap;
        self.cost.recomputations += frequency
            * if cheap { self.weights.cheap_recomputation } else { self.weights.recomputation };
    }

    fn access(&mut self, location: Location, is_write: bool, frequency: f64) {
        match location {
            Location::Slot(_) if is_write => self.cost.stores += frequency * self.weights.store,
            Location::Slot(_) => self.cost.reloads += frequency * self.weights.reload,
            Location::Reg(register) => self.written[register.index()] |= is_write,
            Location::Missing => {}
        }
    }

    /// A move between banks that the source does not ask for parks a value. The direction towards
    /// the later bank is priced as the store, so that a round trip costs a store and a reload.
    fn register_move(&mut self, to: RegId, from: RegId, frequency: f64) {
        let banks = (self.target.bank(to), self.target.bank(from));
        if banks.0 == banks.1 || take(&mut self.crossings, banks) {
            self.cost.moves += frequency * self.weights.register_move;
        } else if banks.0 > banks.1 {
            self.cost.stores += frequency * self.weights.store;
        } else {
            self.cost.reloads += frequency * self.weights.reload;
        }
    }

    fn callee_saves(&self) -> f64 {
        let registers = self.target.registers.iter().zip(&self.written);
        let written: Vec<Piece> = registers
            .filter(|(_, written)| **written)
            .flat_map(|(register, _)| register.pieces.iter().copied())
            .collect();
        let overlap = |a: &Piece, b: &Piece| {
            a.cell == b.cell && a.offset < b.offset + b.width && b.offset < a.offset + a.width
        };
        let is_written = |saved: &&RegId| {
            self.target.registers[**saved]
                .pieces
                .iter()
                .any(|a| written.iter().any(|b| overlap(a, b)))
        };
        let count = self.target.callee_saved.iter().filter(is_written).count();
        count as f64
            * self.function.blocks[0].frequency
            * (self.weights.store + self.weights.reload)
    }
}
