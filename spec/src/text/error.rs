//! Errors in a file, and where they are.

use super::name::Name;

/// Why a file could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ParseError {
    /// The cause.
    pub message: String,
    /// The line, from 1; 0 if the cause has no one place.
    pub line: usize,
    /// The character in that line, from 1.
    pub column: usize,
}

impl std::fmt::Display for ParseError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.line > 0 {
            write!(formatter, "line {}, column {}: ", self.line, self.column)?;
        }
        formatter.write_str(&self.message)
    }
}

/// An error whose place is an address in the input. Names borrow from the input, in text and in
/// JSON alike, so the syntax tree needs no positions.
#[derive(Debug)]
pub struct Fault {
    message: String,
    address: usize,
}

pub type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    /// An error with no one place.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), address: 0 }
    }

    /// An error where `place`, a part of the input, starts.
    pub fn at(place: &str, message: impl Into<String>) -> Self {
        Self { message: message.into(), address: place.as_ptr().addr() }
    }

    /// An error where `name` is written.
    pub fn on(name: &Name, message: impl Into<String>) -> Self {
        Self { message: message.into(), address: name.address() }
    }

    /// Turns the address into a line and a column of `input`.
    pub fn locate(self, input: &str) -> ParseError {
        let offset = self.address.checked_sub(input.as_ptr().addr());
        let (line, column) = offset.and_then(|end| input.get(..end)).map_or((0, 0), |before| {
            let last_line = before.rsplit('\n').next().unwrap_or_default();
            (before.matches('\n').count() + 1, last_line.chars().count() + 1)
        });
        ParseError { message: self.message, line, column }
    }
}
