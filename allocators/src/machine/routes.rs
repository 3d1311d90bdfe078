//! Which of the target's moves takes some bits from one place to another.

use super::Machine;
use regcert_spec::{Constraint, Endpoint, MoveId, MoveRule, RegId, Rest};
use rustc_hash::FxHashMap;
use std::cell::RefCell;

/// What a move must leave alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Keep {
    /// Whatever is outside the destination's units or slot.
    OtherUnits,
    /// Every bit but those moved.
    OtherBits,
}

/// One move. An end without a register is in memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hop {
    pub rule: MoveId,
    pub to: Option<RegId>,
    pub from: Option<RegId>,
}

#[derive(Clone, Copy)]
struct Query {
    to: Option<RegId>,
    from: Option<RegId>,
    width: u16,
    keep: Keep,
}

#[derive(Default)]
pub(super) struct Cache {
    /// The best hop that clobbers nothing, and the best that does.
    known: RefCell<FxHashMap<u64, [Option<Hop>; 2]>>,
}

impl Machine {
    /// The best move of `width` bits that clobbers nothing, and the best that does. The narrowest
    /// is best, then one that zeroes the rest, since the source may rely on zeros there.
    #[inline]
    pub(crate) fn hops(
        &self,
        to: Option<RegId>,
        from: Option<RegId>,
        width: u16,
        keep: Keep,
    ) -> [Option<Hop>; 2] {
        let end = |end: Option<RegId>| end.map_or(0, |register| u64::from(register.0) + 1);
        let key = end(to) << 34 | end(from) << 17 | u64::from(width) << 1 | keep as u64;
        let known = self.routes.known.borrow().get(&key).copied();
        known.unwrap_or_else(|| self.find_hops(key, Query { to, from, width, keep }))
    }

    #[cold]
    fn find_hops(&self, key: u64, query: Query) -> [Option<Hop>; 2] {
        let Query { to, from, width, .. } = query;
        *self.routes.known.borrow_mut().entry(key).or_insert_with(|| {
            [false, true].map(|clobbers| {
                let rules = self.target.moves.iter().enumerate();
                rules
                    .filter(|(_, rule)| rule.width >= width && rule.clobbers.is_empty() != clobbers)
                    .filter_map(|(id, rule)| {
                        Some((self.apply(MoveId::new(id), rule, query)?, rule))
                    })
                    .min_by_key(|(hop, rule)| {
                        (rule.width, rule.rest != Rest::Zeroes, hop.to != to, hop.from != from)
                    })
                    .map(|(hop, _)| hop)
            })
        })
    }

    /// The best move of `width` bits that clobbers nothing.
    pub(crate) fn hop(&self, to: Option<RegId>, from: Option<RegId>, width: u16) -> Option<Hop> {
        self.hops(to, from, width, Keep::OtherUnits)[0]
    }

    /// Whether `hop` moves just `width` bits, and zeroes those above.
    pub(crate) fn zeroes(&self, hop: Hop, width: u16) -> bool {
        let rule = &self.target.moves[hop.rule];
        rule.width == width && rule.rest == Rest::Zeroes
    }

    fn apply(&self, id: MoveId, rule: &MoveRule, query: Query) -> Option<Hop> {
        let to = self.end(rule.to, rule, query.to, query.width)?;
        let from = self.end(rule.from, rule, query.from, query.width)?;
        let contained = to.zip(query.to).is_none_or(|(name, wanted)| {
            self.damage(name, rule.rest).iter().all(|unit| self.units(wanted).contains(unit))
        });
        let exact = rule.width == query.width
            && to.is_none_or(|name| {
                self.bits(name, 0, rule.width)
                    .all(|piece| self.with_rest(piece, rule.rest) == piece)
            });
        (contained && (exact || query.keep == Keep::OtherUnits)).then_some(Hop {
            rule: id,
            to,
            from,
        })
    }

    /// How one end of `rule` names `place`, if it can.
    fn end(
        &self,
        end: Endpoint,
        rule: &MoveRule,
        place: Option<RegId>,
        width: u16,
    ) -> Option<Option<RegId>> {
        match (end, place) {
            (Endpoint::Memory, None) => rule.width.is_multiple_of(8).then_some(None),
            (Endpoint::Class(class), Some(register)) => {
                let names = std::iter::once(&register).chain(self.starting_at(register, 0));
                let mut names = names.copied().filter(|&name| {
                    self.accepts(Constraint::Class(class), name) && self.fits(name, rule.width)
                });
                names.find(|&name| self.same_bits(name, register, width)).map(Some)
            }
            _ => None,
        }
    }
}
