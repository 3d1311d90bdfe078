//! Which registers hold the same bits as a slot, on every path.

use super::storage::{
    Access, Bits, Transfer, cell_of, is_general, meet, of_register, of_slot, written_on_entry,
};
use crate::region::{Analysis, Code, Node};
use regcert_spec::{BlockId, ListedStep, Location, OpKind, RegId, Rest, Target};
use std::collections::VecDeque;

/// Something known of the low `width` bits of `register`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Fact {
    pub register: RegId,
    pub width: u16,
    /// A slot that they equal. `None` says that all bits above them are zero.
    pub slot: Option<u32>,
}

/// What is known at one point.
#[derive(Clone, Default)]
pub(super) struct Facts(Vec<Fact>);

/// What is known at the start of each block and of each edge's code.
pub struct Available {
    /// By node; `None` where no path leads.
    on_entry: Vec<Option<Facts>>,
}

impl Analysis for Available {
    const NAME: &'static str = "available";

    fn compute(code: &Code) -> Self {
        let mut on_entry = vec![None; code.node_count()];
        on_entry[0] = Some(Facts::default());
        let (mut pending, mut queued) =
            (VecDeque::from([Node::Block(BlockId(0))]), vec![false; on_entry.len()]);
        let mut access = Access::default();
        while let Some(node) = pending.pop_front() {
            queued[code.number(node)] = false;
            let mut facts = on_entry[code.number(node)].clone().unwrap_or_default();
            code.steps(node).iter().for_each(|step| facts.advance(code, &mut access, step));
            for next in code.successors(node) {
                let mut arriving = facts.clone();
                written_on_entry(code, next)
                    .for_each(|bits| arriving.overwrite(code.target, &bits));
                let number = code.number(next);
                if arriving.merge_into(&mut on_entry[number])
                    && !std::mem::replace(&mut queued[number], true)
                {
                    pending.push_back(next);
                }
            }
        }
        Self { on_entry }
    }

    fn still_holds(&self, fresh: &Self) -> bool {
        let mut nodes = self.on_entry.iter().flatten().zip(fresh.on_entry.iter().flatten());
        nodes.all(|(old, new)| old.0.iter().all(|&fact| new.has(fact)))
    }
}

impl Available {
    pub(super) fn on_entry(&self, code: &Code, node: Node) -> Option<&Facts> {
        self.on_entry[code.number(node)].as_ref()
    }
}

impl Facts {
    pub fn has(&self, fact: Fact) -> bool {
        self.0.contains(&fact)
    }

    /// The registers that hold the `width` bits at `slot`.
    pub fn holders(&self, slot: u32, width: u16) -> impl Iterator<Item = RegId> {
        let facts =
            self.0.iter().filter(move |fact| fact.slot == Some(slot) && fact.width == width);
        facts.map(|fact| fact.register)
    }

    /// Keeps in `known` only what is known here too. Returns whether that changed it.
    fn merge_into(self, known: &mut Option<Self>) -> bool {
        let Some(known) = known else {
            *known = Some(self);
            return true;
        };
        let before = known.0.len();
        known.0.retain(|&fact| self.has(fact));
        known.0.len() < before
    }

    fn overwrite(&mut self, target: &Target, bits: &Bits) {
        self.0.retain(|fact| match (fact.slot, cell_of(bits)) {
            (Some(slot), None) => !meet(&of_slot(slot, fact.width), bits),
            (None, None) => true,
            (slot, Some(cell)) => {
                let rest = if slot.is_some() { Rest::Keeps } else { Rest::Zeroes };
                target.registers[fact.register].pieces.iter().all(|piece| piece.cell != cell)
                    || !of_register(target, fact.register, fact.width, rest)
                        .iter()
                        .any(|own| meet(own, bits))
            }
        });
    }

    /// Whether `transfer` leaves every defined bit as it is.
    pub fn makes_idle(&self, transfer: Transfer) -> bool {
        let width = transfer.rule.width;
        let rest_stays = |register| {
            transfer.rule.rest != Rest::Zeroes || self.has(Fact { register, width, slot: None })
        };
        match (transfer.to, transfer.from) {
            (Location::Slot(slot), Location::Reg(register)) => {
                self.has(Fact { register, width, slot: Some(slot) })
            }
            (Location::Reg(register), Location::Slot(slot)) => {
                self.has(Fact { register, width, slot: Some(slot) }) && rest_stays(register)
            }
            (Location::Reg(to), Location::Reg(from)) => to == from && rest_stays(to),
            (to, from) => to == from,
        }
    }

    /// Moves the point past `step`.
    pub fn advance(&mut self, code: &Code, access: &mut Access, step: &ListedStep) {
        let gained = self.gained(code, step);
        access.of_step(code, step).writes.iter().for_each(|bits| self.overwrite(code.target, bits));
        // A second return brings a later frame.
        if code.form(step).is_some_and(|op| op.kind == OpKind::ReturnsTwice) {
            self.0.clear();
        }
        for fact in gained {
            if is_general(code.target, fact.register) && !self.has(fact) {
                self.0.push(fact);
            }
        }
    }

    fn gained(&self, code: &Code, step: &ListedStep) -> Vec<Fact> {
        let zeroed = |location, width, rest| match (location, rest) {
            (Location::Reg(register), Rest::Zeroes) => Some(Fact { register, width, slot: None }),
            _ => None,
        };
        if let Some(op) = code.form(step) {
            let defs =
                op.operands.iter().zip(&step.operands).filter(|(spec, _)| spec.role.is_def());
            return defs
                .filter_map(|(spec, def)| zeroed(def.location, spec.width, spec.rest))
                .collect();
        }
        let Some(Transfer { rule, to, from }) = Transfer::of(code.target, step) else {
            return Vec::new();
        };
        let width = rule.width;
        let mut gained = Vec::from_iter(zeroed(to, width, rule.rest));
        match (to, from) {
            (Location::Slot(_), _) if !rule.clobbers.is_empty() => {}
            (Location::Reg(register), Location::Slot(slot))
            | (Location::Slot(slot), Location::Reg(register)) => {
                gained.push(Fact { register, width, slot: Some(slot) });
            }
            (Location::Reg(register), Location::Reg(from)) => {
                let copied = self
                    .0
                    .iter()
                    .filter(|f| f.register == from && f.width <= width && f.slot.is_some());
                gained.extend(copied.map(|&fact| Fact { register, ..fact }));
            }
            _ => {}
        }
        gained
    }
}
