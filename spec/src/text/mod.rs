//! The `.ra` text format. `docs/format.md` describes its syntax.
//!
//! ```text
//! text --parse--> syntax tree --lower--> model --raise--> syntax tree --write--> text
//! ```
//!
//! The tree names everything and may leave out defaults. [`crate::json`] is the same tree in JSON.

mod builtin;
mod defaults;
pub(crate) mod error;
pub(crate) mod lower;
mod name;
mod parse;
pub(crate) mod raise;
pub(crate) mod tree;
mod write;

pub use builtin::{BUILTIN_TARGETS, builtin_target};
pub use error::ParseError;

use crate::{Allocation, Function, InstId, Location, StepId, Target, Unit};
use error::Fault;
use lower::Lowering;
use parse::{Item, Parser};
use raise::{Raising, Style};
use std::sync::Arc;
use write::Writer;

/// The version of the text and JSON formats that this release writes.
pub const VERSION: u32 = 1;

/// Reads the functions of a file. They and their allocations are well-formed.
pub fn parse(text: &str) -> Result<Vec<Unit>, ParseError> {
    read(text).map(|(_, units)| units)
}

/// Reads the last target that a file defines or names.
pub fn parse_target(text: &str) -> Result<Arc<Target>, ParseError> {
    let (lowering, _) = read(text)?;
    let scope = lowering.current().map_err(|fault| fault.locate(text))?;
    Ok(scope.target.clone())
}

fn read(text: &str) -> Result<(Lowering, Vec<Unit>), ParseError> {
    let text = without_byte_order_mark(text);
    lower_items(text).map_err(|fault| fault.locate(text))
}

/// Lowers each function as soon as it is parsed, so that only one syntax tree exists at a time.
fn lower_items(text: &str) -> Result<(Lowering, Vec<Unit>), Fault> {
    let mut parser = Parser::new(text);
    lower::check_version(parser.version()?)?;
    let (mut lowering, mut units) = (Lowering::default(), Vec::new());
    while let Some(item) = parser.item()? {
        match item {
            Item::Target(target) => lowering.target(&target)?,
            Item::TargetName(name) => lowering.select(&name)?,
            Item::Function(function) => units.push(lowering.function(&function)?),
        }
    }
    Ok((lowering, units))
}

pub(crate) fn without_byte_order_mark(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// Writes well-formed functions as a file.
pub fn print<'a>(units: impl IntoIterator<Item = &'a Unit>) -> String {
    let (mut raising, mut writer) = (Raising::new(Style::Brief), Writer::file());
    for unit in units {
        let (target, function) = raising.unit(unit);
        writer.unit(target.as_ref(), &function);
    }
    writer.finish()
}

/// Writes a well-formed function as a file, with one allocation of it if that is given.
pub fn print_function(
    target: &Target,
    function: &Function,
    allocation: Option<&Allocation>,
) -> String {
    let allocations = allocation.map(|allocation| ("unnamed", None, allocation));
    let (target, function) =
        Raising::new(Style::Brief).function(target, function, Vec::from_iter(allocations));
    let mut writer = Writer::file();
    writer.unit(target.as_ref(), &function);
    writer.finish()
}

/// A source instruction on one line, without its clobbers and other attributes.
pub fn inst(target: &Target, function: &Function, inst: InstId) -> String {
    Writer::line(|writer| writer.operation(&raise::lone_inst(target, function, inst)))
}

/// An allocated instruction on one line.
pub fn step(target: &Target, function: &Function, allocation: &Allocation, step: StepId) -> String {
    Writer::line(|writer| writer.step(&raise::lone_step(target, function, allocation, step)))
}

/// A location as an operand: `$rax`, `[16]` or `?`.
pub fn location(target: &Target, location: Location) -> String {
    Writer::line(|writer| writer.place(&raise::place(target, location.into(), false), true))
}
