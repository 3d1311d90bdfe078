//! `regcert compare`

mod bound;
mod registers;
mod resume;

use crate::report::Study;
use crate::run::input::{self, Input};
use crate::run::{
    AllocatorOptions, Error, Ledger, OPTIMAL, Options, Outcome, Record, Result, Session, Status,
    Subject, Worker, allocator_name, files, is_runnable, note,
};
use indicatif::{ProgressBar, ProgressStyle};
use regcert_spec::Unit;
use registers::{Limits, Setting};
use resume::Saved;
use std::path::PathBuf;

/// The arguments of `compare`.
#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Args {
    /// .ra, .json, .ll or .bc files, folders of them, or - for standard input
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
    /// regcert's allocators, peers, exec:PROGRAM, or names of allocations in the input
    /// [default: those in the input, the best heuristic, and optimal]
    #[arg(long, short, value_name = "NAMES", value_delimiter = ',')]
    pub allocator: Vec<String>,
    /// Take every Nth function only, starting with the Kth
    #[arg(long, value_name = "K/N", value_parser = shard)]
    shard: Option<(usize, usize)>,
    /// Do again what the --json file already has
    #[arg(long)]
    no_resume: bool,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    export: bound::Export,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    allocators: AllocatorOptions,
}

fn shard(text: &str) -> std::result::Result<(usize, usize), &'static str> {
    let numbers = text
        .split_once('/')
        .and_then(|(index, count)| Some((index.trim().parse().ok()?, count.trim().parse().ok()?)));
    numbers
        .filter(|&(index, count)| (1..=count).contains(&index))
        .ok_or("expected K/N, with K from 1 to N")
}

/// The result for one function and one allocator.
enum Entry {
    New(Box<Outcome>),
    Saved(Box<Record>),
}

struct Comparison<'a> {
    args: &'a Args,
    saved: Saved,
}

/// Runs the command.
pub fn run(mut args: Args) -> Result<Status> {
    let mut seen = std::collections::HashSet::new();
    args.allocator = args
        .allocator
        .iter()
        .map(|name| name.trim().to_owned())
        .filter(|name| seen.insert(name.clone()))
        .collect();
    for name in args.allocator.iter().filter(|name| is_runnable(name)) {
        allocator_name(name).map_err(Error::input)?;
    }
    let settings = args.limits.settings()?;
    if args.limits.is_limited() {
        leave_out_peers(&mut args.allocator)?;
    }
    (args.export.add_outputs(args.options.list_file_accesses()))
        .add_inputs(input::list_files(&args.inputs, &args.allocator)?)
        .add_standard_output()
        .check_conflicts()?;
    let session = Session::new(args.options.clone(), args.allocators.clone());
    let comparison = Comparison { saved: Saved::read(&session, args.no_resume)?, args: &args };
    let (index, count) = args.shard.unwrap_or((1, 1));
    let inputs = input::read(&args.inputs, &session.options.function, &args.allocator)?.enumerate();
    let mut ledger = Ledger::new(&session)?;
    let inputs = inputs.filter(|(position, input)| input.is_err() || position % count == index - 1);
    let inputs: Vec<_> =
        inputs.map(|(position, input)| Ok((position, input?))).collect::<Result<_>>()?;
    let jobs =
        || inputs.iter().flat_map(|input| settings.iter().map(move |setting| (input, setting)));
    let size =
        |input: &Input| input.unit.as_ref().map_or(1, |unit| unit.function.insts.len() as u64);
    let bar = progress(jobs().map(|((_, input), _)| size(input)).sum(), session.options.quiet);
    let (mut records, mut resumed) = (Vec::new(), 0);
    session.each(
        jobs(),
        |worker, ((position, input), setting)| {
            comparison.function(worker, *position, input, setting).inspect(|_| bar.inc(size(input)))
        },
        |entries| {
            for entry in entries? {
                records.push(match entry {
                    Entry::New(outcome) if outcome.is_proved() => ledger.add_of_input(*outcome)?,
                    Entry::New(outcome) => bar.suspend(|| ledger.add_of_input(*outcome))?,
                    Entry::Saved(record) => {
                        resumed += 1;
                        ledger.restore(&record);
                        *record
                    }
                });
            }
            Ok(())
        },
    )?;
    bar.finish_and_clear();
    if resumed > 0 {
        note(format_args!(
            "regcert: {resumed} results were in the records already; --no-resume does them again"
        ));
    }
    let options = &session.options;
    if !options.reports.uses_standard_output()
        && !options.json.as_deref().is_some_and(files::is_standard_output)
    {
        files::print(Study::new(&records).table() + &bound::summary(&records))?;
    }
    Ok(bound::status(&records).max(ledger.finish()?))
}

/// An allocation that was made elsewhere has used whatever registers its maker had.
fn leave_out_peers(allocators: &mut Vec<String>) -> Result<()> {
    for name in allocators.iter().filter(|name| !is_runnable(name)) {
        note(format_args!(
            "regcert: {name} is left out: it cannot be limited to the same registers"
        ));
    }
    if !allocators.is_empty() && !allocators.iter().any(|name| is_runnable(name)) {
        return Err(Error::input("none of the allocators can obey --registers or --reserve"));
    }
    allocators.retain(|name| is_runnable(name));
    Ok(())
}

/// It counts instructions, and shows only on a terminal.
fn progress(instructions: u64, is_quiet: bool) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {percent}% in {elapsed}")
        .expect("the template is valid");
    if is_quiet { ProgressBar::hidden() } else { ProgressBar::new(instructions).with_style(style) }
}

impl Comparison<'_> {
    fn allocators(&self, input: &Input) -> Vec<String> {
        if !self.args.allocator.is_empty() {
            return self.args.allocator.clone();
        }
        let stored = input
            .unit
            .iter()
            .flat_map(|unit| &unit.allocations)
            .map(|made| made.allocator.as_str());
        let others = stored.filter(|name| !self.args.limits.is_limited() && !is_runnable(name));
        let own = [crate::default_allocator(), OPTIMAL]
            .into_iter()
            .take(1 + usize::from(cfg!(feature = "ilp")));
        others.chain(own).map(str::to_owned).collect()
    }

    fn function(
        &self,
        worker: &mut Worker,
        position: usize,
        input: &Input,
        setting: &Setting,
    ) -> Result<Vec<Entry>> {
        let names = self.allocators(input);
        let key = self.saved.key(position, input, setting);
        if let Some(records) =
            names.iter().map(|name| self.saved.get(&key, name)).collect::<Option<Vec<_>>>()
        {
            return Ok(records.into_iter().map(Entry::Saved).collect());
        }
        let outcomes = match &input.unit {
            Ok(unit) => self.allocate(worker, input, unit, setting, &names)?,
            Err(outside) => names.iter().map(|name| outside.by(name)).collect(),
        };
        let entry = |(mut outcome, name): (Outcome, &String)| {
            outcome.record.setting = setting.name();
            outcome.record.shard = self.args.shard.map(|(index, count)| format!("{index}/{count}"));
            resume::mark(&mut outcome.record, &key);
            self.saved.get(&key, name).map_or_else(|| Entry::New(Box::new(outcome)), Entry::Saved)
        };
        Ok(outcomes.into_iter().zip(&names).map(entry).collect())
    }

    fn allocate(
        &self,
        worker: &mut Worker,
        input: &Input,
        unit: &Unit,
        setting: &Setting,
        names: &[String],
    ) -> Result<Vec<Outcome>> {
        let source = &input.source;
        let target =
            setting.apply(unit).map_err(|cause| Subject::of(source, unit, "").error(cause))?;
        let subject = |name| Subject { target: &target, ..Subject::of(source, unit, name) };
        self.args.export.write(subject(OPTIMAL), setting, worker.session)?;
        let (mut outcomes, mut made) = (Vec::new(), Vec::new());
        for name in names {
            let (outcome, allocated) = if is_runnable(name) {
                worker.allocate_and_prove(subject(name))?
            } else {
                let position = input::stored(subject(name), unit)?;
                let passes = input.passes.get(position).map(AsRef::as_ref);
                worker.improve_and_prove(
                    Subject { passes, ..subject(name) },
                    &unit.allocations[position],
                )?
            };
            outcomes.push(outcome);
            made.push(allocated);
        }
        bound::check_allocations(&mut outcomes, &made, &target, worker.session);
        Ok(outcomes)
    }
}
