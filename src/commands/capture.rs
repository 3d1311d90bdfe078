//! `regcert capture`

use crate::run::files::FileAccesses;
use crate::run::input::{self, Input};
use crate::run::{Record, Result, Status, Subject, note};
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
#[expect(missing_docs, reason = "clap would show it as the command's description")]
pub struct Args {
    /// .ll, .bc, .ra or .json files, folders of them, - for standard input, or BEFORE.mir AFTER.mir
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Where the functions go; as JSON if the name ends in .json
    #[arg(long, short, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    /// Keep the allocations by these peers [default: llvm-greedy for LLVM; all in a file]
    #[arg(long, short, value_name = "NAMES", value_delimiter = ',')]
    allocator: Vec<String>,
    /// Take only the function with this name; may be repeated
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,
}

/// Runs the command.
pub fn run(args: Args) -> Result<Status> {
    FileAccesses::default()
        .add_inputs(input::list_files(&args.inputs, &[])?)
        .add_outputs("--output", [&args.output])
        .check_conflicts()?;
    let (mut units, mut status) = (Vec::new(), Status::Proved);
    for input in input::read(&args.inputs, &args.function, &args.allocator)? {
        let Input { source, unit, .. } = input?;
        match unit {
            Ok(mut unit) => {
                for allocator in &args.allocator {
                    input::stored(Subject::of(&source, &unit, allocator), &unit)?;
                }
                let wanted = &args.allocator;
                unit.allocations
                    .retain(|made| wanted.is_empty() || wanted.contains(&made.allocator));
                units.push(unit);
            }
            Err(outside) => {
                let Record { function, message, .. } = outside.record;
                let cause = message.unwrap_or_default();
                note(format_args!("regcert: {source}: `{function}` is left out: {cause}"));
                status = Status::Undecided;
            }
        }
    }
    input::write_units(&args.output, &units)?;
    Ok(status)
}
