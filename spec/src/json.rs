//! The JSON twin of the text format: the same syntax tree, with every default written out.

use crate::Unit;
use crate::text::error::{Fault, ParseError};
use crate::text::lower::{Lowering, check_version};
use crate::text::raise::{Raising, Style};
use crate::text::{VERSION, tree, without_byte_order_mark};
use serde::Deserialize;

/// Reads the functions of a JSON document. They and their allocations are well-formed.
pub fn parse(json: &str) -> Result<Vec<Unit>, ParseError> {
    let json = without_byte_order_mark(json);
    lower(&document(json)?).map_err(|fault| fault.locate(json))
}

/// Reads `allocation`, one allocation object, as if it were in the last function of `json`.
pub fn parse_with_allocation(json: &str, allocation: &str) -> Result<Vec<Unit>, ParseError> {
    let mut document = document(json)?;
    let added = serde_json::from_str(allocation).map_err(|error| located(allocation, &error))?;
    if let Some(function) = document.functions.last_mut() {
        function.allocations.push(added);
    }
    lower(&document).map_err(|fault| fault.locate(allocation))
}

/// Writes well-formed functions as a JSON document on one line.
pub fn print<'a>(units: impl IntoIterator<Item = &'a Unit>) -> String {
    let mut raising = Raising::new(Style::Explicit);
    let mut document = tree::Document { regcert: VERSION, targets: vec![], functions: vec![] };
    for unit in units {
        let (target, function) = raising.unit(unit);
        document.targets.extend(target);
        document.functions.push(function);
    }
    serde_json::to_string(&document).expect("the syntax tree has only string keys") + "\n"
}

fn document(json: &str) -> Result<tree::Document<'_>, ParseError> {
    #[derive(Deserialize)]
    struct Versioned {
        regcert: u32,
    }
    serde_json::from_str(json).map_err(|error| {
        // A later version explains an unknown field better than the field's name does.
        match serde_json::from_str(json).map(|Versioned { regcert }| check_version(regcert)) {
            Ok(Err(fault)) => fault.locate(json),
            _ => located(json, &error),
        }
    })
}

fn located(json: &str, error: &serde_json::Error) -> ParseError {
    let message = error.to_string();
    let suffix = format!(" at line {} column {}", error.line(), error.column());
    let lines = json.split_inclusive('\n').take(error.line().saturating_sub(1));
    let offset = lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
    let place = &json[json.floor_char_boundary(offset)..];
    Fault::at(place, message.trim_end_matches(&suffix)).locate(json)
}

fn lower(document: &tree::Document) -> Result<Vec<Unit>, Fault> {
    check_version(document.regcert)?;
    let mut lowering = Lowering::default();
    for target in &document.targets {
        lowering.target(target)?;
    }
    document.functions.iter().map(|function| lowering.function(function)).collect()
}
