//! What must stay the same while a case shrinks.

use super::draft::{Built, Id};
use regcert_spec::Location;
use regcert_spec::interpreter::{Content, Origin, Write, WrongRead};
use regcert_validator::{Refutation, Verdict};
use std::mem::{Discriminant, discriminant};

/// Why an allocation is not proved. Nearly any cut makes some read wrong, so a wrong read is the
/// same fault only if the same instruction mistakes the same values because of the same write.
#[derive(PartialEq)]
pub(super) enum Fault {
    WrongRead {
        reader: Id,
        location: Option<Location>,
        /// For the value expected and the value found: the instruction that made it, or else a
        /// description of it.
        values: [Result<Id, String>; 2],
        how_spoiled: Discriminant<Write>,
        spoiled_by: Option<Id>,
    },
    Illegal {
        step: Option<Id>,
        message: String,
    },
    Undecided(String),
}

impl Fault {
    pub fn of(built: &Built, verdict: &Verdict) -> Option<Self> {
        Some(match verdict {
            Verdict::Proved => return None,
            Verdict::Undecided(cause) => Self::Undecided(without_numbers(cause)),
            Verdict::Refuted(refutation) => match &**refutation {
                Refutation::WrongRead(read) => Self::wrong_read(built, read),
                Refutation::Illegal(violation) => Self::Illegal {
                    step: violation.step.map(|step| built.step_ids[step.index()]),
                    message: format!("{}: {}", violation.rule, without_numbers(&violation.message)),
                },
            },
        })
    }

    fn wrong_read(built: &Built, read: &WrongRead) -> Self {
        let origin = |content| match content {
            Content::Value { origin: Origin::Effect { inst, .. }, .. } => {
                Ok(built.inst_ids[inst.index()])
            }
            Content::Value { origin: Origin::Pure { op, .. }, .. } => {
                Err(built.function.ops[op].text())
            }
            Content::Value { origin: Origin::Edge { register, .. }, .. } => {
                Err(format!("{register:?}"))
            }
            other => Err(format!("{other:?}")),
        };
        let values = [read.expected, read.found].map(origin);
        let spoiled_by = match read.write {
            Write::Def(step) | Write::Clobber(step) | Write::Flag(step) => {
                Some(built.step_ids[step.index()])
            }
            Write::None | Write::Edge(_) | Write::NotLiveIn(_) => None,
        };
        let (reader, how_spoiled) = (built.inst_ids[read.inst.index()], discriminant(&read.write));
        Self::WrongRead { reader, location: read.location, values, how_spoiled, spoiled_by }
    }
}

/// `message` without its digits, since positions and counts change as a case shrinks.
pub fn without_numbers(message: &str) -> String {
    message.replace(|character: char| character.is_ascii_digit(), "")
}
