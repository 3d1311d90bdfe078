//! Lays LLVM's spill slots out as byte ranges of one frame.

use super::variables::class_of;
use crate::target::{Format, Machine, Part};
use crate::wire::{Fault, RawFunction, RawRegister, RawSlot, Result};
use regcert_spec::{Location, limits};

/// The room for one register that stays virtual.
const VIRTUAL_BYTES: u64 = 16;

pub(super) struct Frame {
    /// By frame index, each after its first byte.
    slots: Vec<(u32, RawSlot)>,
    /// Where the registers that stay virtual are, by index.
    virtuals: u32,
    pub size: u32,
}

impl Frame {
    pub fn new(machine: &Machine, raw: &RawFunction) -> Result<Self> {
        let too_large = || Fault::Outside("its spill slots are larger than the limit".into());
        let within_limit = |end: u64| {
            (end <= limits::FRAME_BYTES as u64).then_some(end as u32).ok_or_else(too_large)
        };
        let (mut slots, mut end) = (Vec::with_capacity(raw.slots.len()), 0u64);
        for slot in &raw.slots {
            // A scalable register may count double, and so must its slot.
            let bytes = u64::from(slot.bytes) << u8::from(slot.scalable);
            let align = 1u64 << slot.align_log2.min(31);
            // An odd multiple of its alignment, so that no access can count on more.
            let start = if bytes == 0 { end } else { end.next_multiple_of(align) | align };
            end = start + bytes;
            within_limit(end)?;
            slots.push((start as u32, *slot));
        }
        let virtuals = end.next_multiple_of(VIRTUAL_BYTES);
        if machine.postpones() {
            end = virtuals + VIRTUAL_BYTES * raw.classes.len() as u64;
        }
        Ok(Self { slots, virtuals: virtuals as u32, size: within_limit(end)? })
    }

    /// The location of `width` bits, `offset` bytes into a slot. Bits that are past the end of the
    /// slot at some vector length are put past the end of the frame, where the validator rejects them.
    pub fn slot(&self, index: Option<u32>, offset: u32, width: u16, format: Format) -> Location {
        let Some((start, slot)) = index.and_then(|index| self.get_slot(index)) else {
            return Location::Missing;
        };
        let (least_width, has_kind) = match format {
            Format::Scalable { least, nominal } => (width / (nominal / least), slot.scalable),
            _ => (width, true),
        };
        let fits = has_kind && offset + u32::from(least_width).div_ceil(8) <= slot.bytes;
        Location::Slot(if fits { start + offset } else { self.size })
    }

    /// The first byte and the description of the slot with this frame index.
    pub fn get_slot(&self, index: u32) -> Option<(u32, RawSlot)> {
        self.slots.get(index as usize).copied()
    }

    /// A number for the slot that has this byte.
    pub fn slot_at(&self, byte: u32) -> Option<usize> {
        (byte < self.virtuals.min(self.size))
            .then(|| self.slots.partition_point(|slot| slot.0 <= byte))
    }

    /// The bits and the place of an operand that is still virtual. Each such register has a slot of
    /// its own if a later run will allocate it, and otherwise no location.
    pub fn of_virtual(
        &self,
        machine: &Machine,
        raw: &RawFunction,
        operand: &RawRegister,
    ) -> Result<(Part, Location)> {
        let part = machine.variable_part(class_of(machine, raw, operand.number)?, operand.part)?;
        let location = match machine.is_postponed(part.register) {
            true => Location::Slot(
                self.virtuals + VIRTUAL_BYTES as u32 * operand.number + u32::from(part.offset / 8),
            ),
            false => Location::Missing,
        };
        Ok((part, location))
    }
}
