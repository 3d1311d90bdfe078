//! `regcert report`

use crate::report::{Reports, Study, View};
use crate::run::record::{self, Record, Verdict};
use crate::run::{Error, Result, Status, files, input, note};
use regcert_validator::{Provers, Validator};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// For finding a reproducer's refutation again.
const TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Files that --json wrote, folders of .jsonl files, or - for standard input
    #[arg(required = true, value_name = "RECORDS")]
    paths: Vec<PathBuf>,
    /// Exit with 0 although functions are undecided
    #[arg(long)]
    allow_undecided: bool,
    #[command(flatten)]
    reports: Reports,
}

pub fn run(args: Args) -> Result<Status> {
    let (paths, mut records) = (files::expand(&args.paths, &["jsonl"])?, Vec::new());
    for path in &paths {
        records.extend(record::read(path)?);
    }
    (args.reports.list_file_accesses())
        .add_inputs(&paths)
        .add_inputs(records.iter().filter_map(|record| record.reproducer.as_ref()))
        .add_standard_output()
        .check_conflicts()?;
    if records.is_empty() {
        return Err(Error::input("there are no records; `--json FILE` writes them"));
    }
    let drawn = records.iter().enumerate().filter(|_| args.reports.html.is_some());
    let views: Vec<_> = drawn.filter_map(|(at, record)| Some((at, view(record)?))).collect();
    let gate = args.reports.write(&records, &views)?;
    let study = Study::new(&records);
    if !args.reports.uses_standard_output() {
        files::print(study.table())?;
    }
    let verdicts = records.iter().map(|record| record.verdict.status(args.allow_undecided));
    let (status, missing) = (verdicts.fold(gate, Status::max), study.missing_shards());
    if missing.is_empty() {
        return Ok(status);
    }
    note(format_args!("regcert: these shards have no records: {}", missing.join(", ")));
    Ok(status.max(Status::Undecided))
}

/// Records hold no code, but that of a failure is in its reproducer, if that is on this machine.
fn view(record: &Record) -> Option<View> {
    let path = Path::new(record.reproducer.as_ref()?);
    let unit = path.is_file().then(|| input::read_units(path).ok())??.remove(0);
    let (target, function) = (&unit.target, &unit.function);
    let allocation = &unit.allocations.first()?.allocation;
    let refutation = (record.verdict == Verdict::Refuted).then(|| {
        let mut validator = Validator::new(Provers::Kernel, Some(TIME_LIMIT));
        match validator.validate(target, function, allocation).ok()?.verdict {
            regcert_validator::Verdict::Refuted(refutation) => Some(refutation),
            _ => None,
        }
    });
    Some(View::new(target, function, allocation, refutation.flatten().as_deref()))
}
