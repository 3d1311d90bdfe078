//! `regcert validate`

use crate::run::input::{self, Input};
use crate::run::{Ledger, Options, Outcome, Result, Session, Status, Subject, Worker};
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
#[expect(missing_docs, reason = "clap would show it as the command's description")]
pub struct Args {
    /// .ra, .json, .ll or .bc files, folders of them, - for standard input, or BEFORE.mir AFTER.mir
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Prove only the allocations by these allocators [default: all in a file; llvm-greedy for LLVM]
    #[arg(long, short, value_name = "NAMES", value_delimiter = ',')]
    allocator: Vec<String>,
    #[command(flatten)]
    options: Options,
}

/// Runs the command.
pub fn run(args: Args) -> Result<Status> {
    (args.options.list_file_accesses())
        .add_inputs(input::list_files(&args.inputs, &[])?)
        .check_conflicts()?;
    let session = Session::new(args.options, Default::default());
    let inputs = input::read(&args.inputs, &session.options.function, &args.allocator)?;
    let mut ledger = Ledger::new(&session)?;
    session.each(
        inputs,
        |worker, input| validate(worker, input?, &args.allocator),
        |outcomes| outcomes?.into_iter().try_for_each(|it| ledger.add_of_input(it).map(drop)),
    )?;
    ledger.finish()
}

fn validate(worker: &mut Worker, input: Input, allocators: &[String]) -> Result<Vec<Outcome>> {
    let unit = match input.unit {
        Ok(unit) => unit,
        Err(outside) if allocators.is_empty() => return Ok(vec![*outside]),
        Err(outside) => return Ok(allocators.iter().map(|name| outside.by(name)).collect()),
    };
    let subject = |allocator| Subject::of(&input.source, &unit, allocator);
    if unit.allocations.is_empty() {
        return Err(
            subject("").error("it has no allocation to prove; `regcert allocate` makes one")
        );
    }
    for allocator in allocators {
        input::stored(subject(allocator), &unit)?;
    }
    let is_wanted =
        |&at: &usize| allocators.is_empty() || allocators.contains(&unit.allocations[at].allocator);
    let positions = (0..unit.allocations.len()).filter(is_wanted);
    positions.map(|at| worker.prove_stored(&input.source, &unit, &input.passes, at)).collect()
}
