//! Reads the plugin's messages into raw facts, in LLVM's own numbering.
//!
//! Nothing here knows the model. Numbers that index another table are checked where they are used.

mod function;
mod target;

pub(crate) use function::{Annotations, RawBlock, RawFunction, RawRegister, RawSlot, SlotAccess};
pub(crate) use target::{RawTarget, TargetRegister};

use std::borrow::Cow;

/// The version in `plugin/wire.h`.
const VERSION: u64 = 1;

/// Why a message gives no function or allocation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// The bytes are not what the plugin writes.
    Protocol(&'static str),
    /// LLVM holds something that the model cannot state.
    Outside(String),
}

pub(crate) type Result<T> = std::result::Result<T, Fault>;

/// Which side of the allocator a message is from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Before,
    After,
}

/// The unread part of a message.
pub(crate) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Starts on a message that must be from `stage`.
    pub fn message(bytes: &'a [u8], stage: Stage) -> Result<Self> {
        let mut reader = Self(bytes);
        if reader.wide()? != VERSION {
            return Err(Fault::Protocol("it is from another version of the plugin"));
        }
        if reader.wide()? != stage as u64 {
            return Err(Fault::Protocol("it is from the wrong side of the allocator"));
        }
        Ok(reader)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn wide(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let (&byte, rest) = self.0.split_first().ok_or(Fault::Protocol("it ends early"))?;
            self.0 = rest;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Fault::Protocol("a number has more than 64 bits"))
    }

    #[inline]
    pub fn number<T: TryFrom<u64>>(&mut self) -> Result<T> {
        T::try_from(self.wide()?).map_err(|_| Fault::Protocol("a number is too large"))
    }

    /// A number that is 0 for none, and otherwise one more than its value.
    #[inline]
    pub fn optional(&mut self) -> Result<Option<u16>> {
        Ok(self.number::<u16>()?.checked_sub(1))
    }

    #[inline]
    pub fn bits<const N: usize>(&mut self) -> Result<[bool; N]> {
        let value = self.wide()?;
        Ok(std::array::from_fn(|position| value >> position & 1 == 1))
    }

    /// The length of a list. Each item takes a byte at least, which bounds memory by the message.
    #[inline]
    pub fn count(&mut self) -> Result<usize> {
        let count = self.number()?;
        if count > self.0.len() { Err(Fault::Protocol("it ends early")) } else { Ok(count) }
    }

    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let count = self.count()?;
        let (bytes, rest) = self.0.split_at(count);
        self.0 = rest;
        Ok(bytes)
    }

    pub fn text(&mut self) -> Result<Cow<'a, str>> {
        Ok(String::from_utf8_lossy(self.bytes()?))
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.count()?).map(|_| item(self)).collect()
    }
}
