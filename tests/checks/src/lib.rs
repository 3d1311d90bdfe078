//! Holds the provers against the reference interpreter, and the allocators against both.

mod judge;
mod paths;
#[cfg(test)]
mod tests;

pub use judge::{Judge, Outcome};

use regcert_spec::{Unit, text};
use std::path::PathBuf;

/// The functions of some `.ra` files.
pub fn read_units(files: &[PathBuf]) -> Result<Vec<Unit>, String> {
    let mut units = Vec::new();
    for file in files {
        let read = std::fs::read_to_string(file).map_err(|error| error.to_string());
        let parsed = read.and_then(|text| text::parse(&text).map_err(|error| error.to_string()));
        units.extend(parsed.map_err(|error| format!("{}: {error}", file.display()))?);
    }
    Ok(units)
}
