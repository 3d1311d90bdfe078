//! Chooses for each value the class that holds it and the moves that store and reload it.

use super::Refusal;
use crate::sets::Sets;
use crate::source::Source;
use regcert_spec::model::ValueId;
use regcert_spec::{ClassId, Endpoint, InstId, MoveId, MoveRule, Piece, RegId, Target};

/// A class with a store and a reload of the same width.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Carrier {
    pub class: ClassId,
    pub store: MoveId,
    pub reload: MoveId,
    pub width: u16,
    /// Of its slots, in bytes.
    pub align: u16,
}

pub(super) struct Carriers {
    /// By value.
    carriers: Vec<Option<Carrier>>,
    /// By value: how many low bits are accessed, of it or of a value that shares its place.
    extents: Vec<u16>,
}

impl Carriers {
    pub fn new(source: &Source) -> Result<Self, Refusal> {
        let (values, count) = (&source.values, source.values.values.len());
        let mut sets = Sets::new(count);
        source.joins().for_each(|(join, arg)| sets.join(join.index(), arg.index()));
        let insts = || (0..source.function.insts.len()).map(InstId::new);
        for def in insts()
            .flat_map(|inst| source.defs(inst))
            .filter(|def| def.merged != ValueId::UNDEFINED)
        {
            sets.join(def.value.index(), def.merged.index());
        }
        let mut extents = vec![0; count];
        for inst in insts() {
            let is_run = values.treatments[inst.index()].is_point();
            for access in
                values.accesses(inst).iter().filter(|access| is_run || source.is_def(inst, access))
            {
                let extent = &mut extents[sets.find(access.value.index())];
                *extent = (access.offset
                    + source.function.op(inst).operands[access.position].width)
                    .max(*extent);
            }
        }
        let extents: Vec<_> = (0..count).map(|value| extents[sets.find(value)]).collect();
        let offered = offered(source.target);
        let choose = |value: usize| {
            let fits = |carrier: &&(u8, Carrier)| {
                carrier.0 == values.values[value].bank && carrier.1.width >= extents[value]
            };
            offered.iter().find(fits).map(|&(_, carrier)| carrier)
        };
        let carriers: Vec<_> = (0..count).map(choose).collect();
        match (1..count).find(|&value| carriers[value].is_none()) {
            Some(value) => Err(format!("no move stores {} bits", extents[value])),
            None => Ok(Self { carriers, extents }),
        }
    }

    pub fn of(&self, value: ValueId) -> Carrier {
        self.carriers[value.index()].expect("every defined value has a carrier")
    }

    pub fn extent(&self, value: ValueId) -> u16 {
        self.extents[value.index()]
    }
}

/// The target's carriers with their banks: those with most registers first, then the narrowest.
fn offered(target: &Target) -> Vec<(u8, Carrier)> {
    let rules = || {
        target
            .moves
            .iter()
            .enumerate()
            .filter(|(_, rule)| rule.clobbers.is_empty() && rule.width % 8 == 0)
    };
    let carrier = |(reload, rule): (usize, &MoveRule)| {
        let (Endpoint::Class(class), Endpoint::Memory) = (rule.to, rule.from) else { return None };
        let (order, bank) =
            (&target.classes[class].order, target.bank(target.classes[class].members[0]));
        let is_plain = |&register: &RegId| {
            matches!(target.registers[register].pieces[..], [Piece { offset: 0, .. }])
                && target.bank(register) == bank
        };
        let (store, back) = rules().find(|(_, back)| {
            (back.to, back.from, back.width) == (rule.from, rule.to, rule.width)
        })?;
        let natural = (rule.width / 8).next_power_of_two().min(16);
        let carrier = Carrier {
            class,
            store: MoveId::new(store),
            reload: MoveId::new(reload),
            width: rule.width,
            align: natural.max(rule.align).max(back.align),
        };
        (!order.is_empty()
            && order.iter().all(is_plain)
            && target.classes[class].width >= rule.width)
            .then_some((bank, carrier))
    };
    let mut offered: Vec<_> = rules().filter_map(carrier).collect();
    offered.sort_by_key(|(_, carrier)| {
        let class = &target.classes[carrier.class];
        (std::cmp::Reverse(class.order.len()), carrier.width, class.width)
    });
    offered
}
