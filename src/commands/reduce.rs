//! `regcert reduce`

use crate::default_allocator;
use crate::reduce::{self, without_numbers};
use crate::run::files::FileAccesses;
use crate::run::input::{self, Input};
use crate::run::record::Verdict;
use crate::run::{
    AllocatorOptions, Error, Options, Result, Session, Status, Subject, Worker, allocator_name,
    is_peer, note,
};
use regcert_spec::{NamedAllocation, Unit};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

/// Of the options that commands share, these have a meaning here: it writes no records or proofs.
const OPTIONS: [&str; 10] = [
    "input",
    "output",
    "allocator",
    "prover",
    "time_limit",
    "function",
    "quiet",
    "passes",
    "verify_each",
    "no_hints",
];

fn only_if_meaningful(option: clap::Arg) -> clap::Arg {
    let is_meaningful = OPTIONS.contains(&option.get_id().as_str());
    // A variable that is set for other commands is no reason to refuse this one.
    if is_meaningful { option } else { option.env(None).hide(true).conflicts_with("input") }
}

#[derive(Debug, clap::Args)]
#[command(mut_args = only_if_meaningful)]
pub struct Args {
    /// A .ra, .json, .ll or .bc file, a folder of them, or - for standard input
    #[arg(value_name = "INPUT")]
    input: PathBuf,
    /// Where the small case goes; as JSON if the name ends in .json
    #[arg(long, short, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    /// The allocator that fails [default: the allocations in INPUT, or else the best heuristic]
    #[arg(long, short, value_name = "NAME", value_parser = allocator_name)]
    allocator: Option<String>,
    #[command(flatten)]
    allocators: AllocatorOptions,
    #[command(flatten)]
    options: Options,
}

/// Where the last panic was, which tells one crash of an allocator from another. Under a time
/// limit, the allocator may run on another thread.
static CRASH_SITE: Mutex<Option<String>> = Mutex::new(None);

/// Stores `site` in [`CRASH_SITE`], and returns the previous value.
fn replace_crash_site(site: Option<String>) -> Option<String> {
    std::mem::replace(&mut CRASH_SITE.lock().unwrap_or_else(PoisonError::into_inner), site)
}

pub fn run(args: Args) -> Result<Status> {
    let session = Session::new(args.options, args.allocators);
    let (mut worker, named) = (Worker::new(&session), Vec::from_iter(args.allocator));
    let inputs = [args.input];
    FileAccesses::default()
        .add_inputs(input::list_files(&inputs, &named)?)
        .add_outputs("--output", [&args.output])
        .check_conflicts()?;
    for input in input::read(&inputs, &session.options.function, &named)? {
        let Input { source, unit: Ok(unit), .. } = input? else { continue };
        let runs = named.first().map_or(unit.allocations.is_empty(), |name| !is_peer(name));
        let subject =
            Subject::of(&source, &unit, named.first().map_or(default_allocator(), String::as_str));
        let reduced = if runs {
            of_allocator(&mut worker, subject)
        } else {
            of_allocations(&mut worker, &source, &unit, &named)?
        };
        if let Some((small, fault)) = reduced {
            input::write_units(&args.output, std::slice::from_ref(&small))?;
            if !session.options.quiet {
                let [before, after] = [&unit, &small].map(|unit| unit.function.insts.len());
                note(format_args!(
                    "{fault}\nregcert: reduced `{}` from {before} to {after} instructions",
                    unit.function.name
                ));
            }
            return Ok(Status::Proved);
        }
    }
    Err(Error::input(
        "nothing in the input fails, so there is nothing to reduce; `--allocator` runs an allocator on it",
    ))
}

/// The first stored allocation that is not proved, shrunk, and its fault in words.
fn of_allocations(
    worker: &mut Worker,
    source: &str,
    unit: &Unit,
    named: &[String],
) -> Result<Option<(Unit, String)>> {
    for made in
        unit.allocations.iter().filter(|made| named.iter().all(|name| *name == made.allocator))
    {
        let reduced =
            reduce::allocation(worker.validator(), &unit.target, &unit.function, &made.allocation);
        if let Some((function, allocation)) = reduced {
            let made =
                NamedAllocation { allocator: made.allocator.clone(), seconds: None, allocation };
            let small = Unit { target: unit.target.clone(), function, allocations: vec![made] };
            let fault = worker.prove_stored(source, &small, &[], 0)?.record.message;
            return Ok(Some((small, fault.unwrap_or_default())));
        }
    }
    Ok(None)
}

/// The function, shrunk for as long as the allocator fails in the same way, and that way in words.
fn of_allocator(worker: &mut Worker, subject: Subject) -> Option<(Unit, String)> {
    let loud = std::panic::take_hook();
    std::panic::set_hook(Box::new(|panic| {
        replace_crash_site(panic.location().map(ToString::to_string));
    }));
    let function = reduce::function(subject.target, subject.function, |function| {
        failure(worker, Subject { function, ..subject })
            .map(|(kind, _)| (kind, replace_crash_site(None)))
    });
    std::panic::set_hook(loud);
    let function = function?;
    let fault = failure(worker, Subject { function: &function, ..subject }).map(|(_, words)| words);
    Some((
        Unit { target: subject.target.clone(), function, allocations: Vec::new() },
        fault.unwrap_or_default(),
    ))
}

/// How the allocator fails, if it does: as a kind that shrinking must keep, and in words.
fn failure(worker: &mut Worker, subject: Subject) -> Option<(String, String)> {
    let (verdict, words) = match worker.allocate_and_prove(subject) {
        Ok((outcome, _)) => (outcome.record.verdict, outcome.record.message.unwrap_or_default()),
        Err(error) => (Verdict::Undecided, error.to_string()),
    };
    match verdict {
        Verdict::Proved => None,
        // A smaller function gets other registers, so nothing else of a refutation can be kept.
        Verdict::Refuted => Some(("refuted".to_owned(), words)),
        Verdict::Undecided => Some((without_numbers(&words), words)),
    }
}
