//! Spill slots. They are numbered during emission and get addresses afterwards, when those that
//! are never in use together come to share one.

use crate::Context;
use crate::analysis::{RefKind, ValueId, reset};
use regcert_spec::{BlockId, SpillSize, index_type};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

index_type!(
    /// A slot that has no address yet.
    SlotId(u32) => Slot
);

/// The instructions from `first` to `last`, in layout order.
#[derive(Clone, Copy)]
pub(crate) struct Hull {
    first: u32,
    last: u32,
}

impl Hull {
    pub fn at(inst: usize) -> Self {
        Self { first: inst as u32, last: inst as u32 }
    }

    fn with(self, inst: usize) -> Self {
        Self { first: self.first.min(inst as u32), last: self.last.max(inst as u32) }
    }

    /// A parameter of `block` is written while all that leaves a predecessor is still live.
    pub fn with_predecessors(self, cx: &Context, block: BlockId) -> Self {
        let cfg = &cx.program.cfg;
        let incoming = cfg.predecessors(block);
        let ends = incoming.first().into_iter().chain(incoming.last());
        ends.fold(self, |hull, edge| hull.with(cfg.insts(edge.from).end - 1))
    }
}

/// A slot, or a byte offset in one.
pub struct Slot {
    bytes: u32,
    align: u16,
    hull: Hull,
    /// For an offset in another slot: that slot. `address` is then the offset.
    parent: Option<SlotId>,
    is_accessed: bool,
    address: u32,
}

/// Addresses of one size and alignment, each with the last instruction that uses it.
type Pool = ((u32, u16), BinaryHeap<Reverse<(u32, u32)>>);

#[derive(Default)]
pub(crate) struct Slots {
    slots: Vec<Slot>,
    /// By value.
    own: Vec<Option<SlotId>>,
    order: Vec<SlotId>,
    pools: Vec<Pool>,
}

impl Slots {
    pub fn reset(&mut self, values: usize) {
        self.slots.clear();
        reset(&mut self.own, values, None);
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// A new slot, of at least `size`, in use during `hull`.
    pub fn add(&mut self, size: Option<SpillSize>, hull: Hull) -> SlotId {
        let (bytes, align) = size.map_or((1, 1), |size| (size.bytes.into(), size.align));
        self.slots.push(Slot { bytes, align, hull, parent: None, is_accessed: false, address: 0 });
        SlotId::new(self.slots.len() - 1)
    }

    /// The slot of `value`.
    #[inline]
    pub fn own(&mut self, cx: &Context, value: ValueId) -> SlotId {
        self.own[value.index()].unwrap_or_else(|| self.add_own(cx, value))
    }

    fn add_own(&mut self, cx: &Context, value: ValueId) -> SlotId {
        let program = cx.program;
        let ranges = program.ranges(value);
        let end = ranges[ranges.len() - 1].end;
        let mut hull =
            Hull::at(ranges[0].start.inst()).with(end.inst() - usize::from(end.is_gap()));
        for reference in program.refs(value).iter().filter(|r| r.kind == RefKind::Parameter) {
            hull = hull.with_predecessors(cx, program.insts[reference.pos.inst()].block);
        }
        let slot = self.add(cx.machine.target.classes[program.values[value].class].spill, hull);
        *self.own[value.index()].insert(slot)
    }

    /// Makes room for an access at byte `offset` of `id`, and returns a name for that byte.
    #[inline]
    pub fn access(&mut self, id: SlotId, offset: u16, bytes: u16, align: u16) -> SlotId {
        let slot = &mut self.slots[id];
        slot.bytes = slot.bytes.max(u32::from(offset) + u32::from(bytes));
        slot.align = slot.align.max(align);
        slot.is_accessed = true;
        if offset == 0 {
            return id;
        }
        let part = Slot { parent: Some(id), is_accessed: false, address: offset.into(), ..*slot };
        self.slots.push(part);
        SlotId::new(self.slots.len() - 1)
    }

    /// Gives every slot an address, by a linear scan of the hulls, and returns the frame's size.
    ///
    /// A slot that is in use across one of the calls `returns_twice` is shared with none, since
    /// that call may return again at any later point and read it.
    pub fn assign(&mut self, returns_twice: &[u32]) -> u32 {
        self.order.clear();
        let ids = (0..self.slots.len()).map(SlotId::new);
        self.order.extend(ids.filter(|&id| self.slots[id].is_accessed));
        self.order.sort_unstable_by_key(|&id| (self.slots[id].hull.first, id));
        self.pools.iter_mut().for_each(|pool| pool.1.clear());
        let mut frame = 0u32;
        for &id in &self.order {
            let slot = &mut self.slots[id];
            let (size, Hull { first, last }) = ((slot.bytes, slot.align), slot.hull);
            let index = self.pools.iter().position(|pool| pool.0 == size).unwrap_or_else(|| {
                self.pools.push((size, BinaryHeap::new()));
                self.pools.len() - 1
            });
            let pool = &mut self.pools[index].1;
            let next_call = returns_twice.get(returns_twice.partition_point(|&call| call < first));
            let may_share = next_call.is_none_or(|&call| call > last);
            let is_free = may_share && pool.peek().is_some_and(|used| used.0.0 < first);
            slot.address = match is_free.then(|| pool.pop()).flatten() {
                Some(Reverse((_, address))) => address,
                None => {
                    let address = frame.next_multiple_of(slot.align.into());
                    frame = address + slot.bytes;
                    address
                }
            };
            pool.extend(may_share.then_some(Reverse((last, slot.address))));
        }
        frame
    }

    /// The address that [`Self::assign`] gave.
    #[inline]
    pub fn address(&self, id: SlotId) -> u32 {
        let slot = &self.slots[id];
        slot.address + slot.parent.map_or(0, |parent| self.slots[parent].address)
    }
}
