//! `regcert allocate`

use crate::run::input::{self, Input};
use crate::run::{
    AllocatorOptions, Ledger, Options, Outcome, Result, Session, Status, Subject, Worker,
    allocator_name, is_peer,
};
use regcert_spec::{NamedAllocation, Unit};
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// .ra, .json, .ll or .bc files, folders of them, or - for standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Where the proved allocations go; as JSON if the name ends in .json
    #[arg(long, short, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    /// One of regcert's allocators, a peer, or exec:PROGRAM
    #[arg(long, short, value_name = "NAME", value_parser = allocator_name)]
    #[arg(default_value = crate::default_allocator())]
    allocator: String,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    allocators: AllocatorOptions,
}

pub fn run(args: Args) -> Result<Status> {
    let allocators = std::slice::from_ref(&args.allocator);
    (args.options.list_file_accesses())
        .add_inputs(input::list_files(&args.inputs, allocators)?)
        .add_outputs("--output", [&args.output])
        .check_conflicts()?;
    let session = Session::new(args.options, args.allocators);
    let inputs = input::read(&args.inputs, &session.options.function, allocators)?;
    let (mut ledger, mut units) = (Ledger::new(&session)?, Vec::new());
    session.each(
        inputs,
        |worker, input| allocate(worker, input?, &args.allocator),
        |result| {
            let (outcome, unit) = result?;
            units.extend(unit);
            ledger.add_of_input(outcome).map(drop)
        },
    )?;
    if ledger.status() == Status::Proved {
        input::write_units(&args.output, &units)?;
    }
    ledger.finish()
}

/// The outcome, and the function with its one allocation if that is proved.
fn allocate(worker: &mut Worker, input: Input, allocator: &str) -> Result<(Outcome, Option<Unit>)> {
    let unit = match input.unit {
        Ok(unit) => unit,
        Err(outside) => return Ok((outside.by(allocator), None)),
    };
    let subject = Subject::of(&input.source, &unit, allocator);
    let (outcome, made) = if is_peer(allocator) {
        let position = input::stored(subject, &unit)?;
        let subject = Subject { passes: input.passes.get(position).map(|it| &**it), ..subject };
        worker.improve_and_prove(subject, &unit.allocations[position])?
    } else {
        worker.allocate_and_prove(subject)?
    };
    let allocation = made.map(|made| made.allocation);
    // Times stay in the records, so that the output is the same on every run.
    let named =
        |allocation| NamedAllocation { allocator: allocator.into(), seconds: None, allocation };
    let allocations = Vec::from_iter(allocation.filter(|_| outcome.is_proved()).map(named));
    Ok((outcome, Some(Unit { allocations, ..unit })))
}
