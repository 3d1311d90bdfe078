//! The numbers that a linker writes into instructions and data, and how they are put together.

/// What a field encodes about its symbol. Fields are checked in this order, since a `DtpOffset`
/// is relative to the result of an earlier field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Meaning {
    /// Its address.
    Address,
    /// Its offset in its writable segment.
    SegmentOffset,
    /// The address of a GOT entry that holds its address.
    GotEntry,
    /// The address of a pointer to `addend` bytes after it.
    Pointer { addend: u64 },
    /// Its offset from the thread pointer.
    TpOffset,
    /// The address of a GOT entry that holds its `TpOffset`.
    GotTpOffset,
    /// The address of its argument for `__tls_get_addr`.
    GotTlsIndex,
    /// The address of its TLS descriptor.
    GotDescriptor,
    /// The address of the argument for which `__tls_get_addr` returns the module base.
    GotModuleIndex,
    /// The offset of the module base from the thread pointer.
    ModuleTpOffset,
    /// Its offset from the module base.
    DtpOffset,
    /// The destination of the branch at `source`: `addend` bytes after it, or a thunk or PLT entry
    /// that leads there. Both addresses have the Thumb bit.
    Branch { addend: u64, source: u64 },
    /// Nothing: a call was removed because its weak symbol is undefined.
    RemovedCall,
}

/// States that an unknown number plus `bias` equals `value` in the contiguous bits of `mask`.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub value: u64,
    pub mask: u64,
    pub bias: u64,
}

/// A part of a number that a linker derived from a symbol.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// Of its relocation, in the fragment.
    pub offset: usize,
    /// An index into the module's symbols.
    pub symbol: usize,
    pub meaning: Meaning,
    pub part: Part,
    /// A label whose linked address must still be subtracted from the bias.
    pub subtrahend: Option<usize>,
}

impl Meaning {
    pub fn is_got_entry(self) -> bool {
        use Meaning::{GotDescriptor, GotEntry, GotModuleIndex, GotTlsIndex, GotTpOffset};
        matches!(self, GotEntry | GotTpOffset | GotTlsIndex | GotDescriptor | GotModuleIndex)
    }
}

impl Part {
    pub fn from_whole(value: u64, bias: u64) -> Self {
        Self { value, mask: u64::MAX, bias }
    }

    /// All bits from `shift` up. `value` is already shifted and extended.
    pub fn from_high_bits(value: u64, shift: u32, bias: u64) -> Self {
        Self { value, mask: u64::MAX << shift, bias }
    }

    /// The `width` bits from `shift` up. `bits` is not yet shifted.
    pub fn from_bits(bits: u64, shift: u32, width: u32, bias: u64) -> Self {
        Self { value: bits << shift, mask: get_low_mask(width) << shift, bias }
    }

    pub fn is_satisfied_by(&self, number: u64, address_mask: u64) -> bool {
        (number.wrapping_add(self.bias) ^ self.value) & self.mask & address_mask == 0
    }
}

fn get_low_mask(width: u32) -> u64 {
    u64::MAX.unbounded_shr(64 - width)
}

/// Extends `number`, whose low `known_count` bits are known, by each of `parts` that adjoins the
/// known bits. Returns the number and how many of its bits are known. It checks no part.
pub fn solve_parts(parts: &[Part], mut number: u64, mut known_count: u32) -> (u64, u32) {
    let get_end = |part: &Part| 64 - part.mask.leading_zeros();
    while let Some(part) = (parts.iter())
        .find(|part| part.mask.trailing_zeros() <= known_count && get_end(part) > known_count)
    {
        let low_bits = number.wrapping_add(part.bias) & get_low_mask(part.mask.trailing_zeros());
        known_count = get_end(part);
        number =
            (part.value & part.mask | low_bits).wrapping_sub(part.bias) & get_low_mask(known_count);
    }
    (number, known_count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_with_different_biases_determine_the_number() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let [number, low_bias, high_bias] = std::array::from_fn(|_| random.u64(..));
            let high = Part::from_high_bits(number.wrapping_add(high_bias), 12, high_bias);
            let low = Part::from_bits(number.wrapping_add(low_bias), 0, 12, low_bias);
            assert_eq!(solve_parts(&[high, low], 0, 0), (number, 64));
            assert_eq!(solve_parts(&[low], 0, 0), (number & 0xfff, 12));
            assert_eq!(solve_parts(&[high], 0, 0), (0, 0));
            assert!(!high.is_satisfied_by(number.wrapping_add(0x1000), u64::MAX));
        }
    }
}
