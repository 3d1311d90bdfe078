//! Times our allocators and provers beside regalloc2's on the same functions, on one thread,
//! conversion in and out included. Provers judge Ion's allocations. See `docs/cranelift.md`.

mod subject;

use clap::Parser;
use cpu_time::ThreadTime;
use regalloc2::serialize::SerializableFunction;
use regalloc2::{Function, Output, RegallocOptions};
use regcert_cranelift::Converter;
use regcert_spec::{Allocation, Cost, Weights};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use subject::{Result, Subject};

/// Enough that reading the clock costs nothing, and few enough to stay in the cache.
const BATCH_INSTRUCTIONS: usize = 1000;

/// Times regcert beside Ion, fastalloc and regalloc2's checker.
#[derive(Parser)]
struct Arguments {
    /// Files from `regcert-wasm snapshot`.
    #[arg(required = true)]
    snapshots: Vec<PathBuf>,
    /// What to measure; `ALLOCATOR+kernel` allocates and proves.
    #[arg(long, value_delimiter = ',', default_values_t = subject::names())]
    only: Vec<String>,
    /// Repeat each module until it has taken this much CPU time.
    #[arg(long, default_value_t = 0.3)]
    seconds: f64,
    /// Leave the functions out of the processor's cache until they are timed.
    #[arg(long)]
    cold: bool,
}

struct Case {
    name: String,
    function: SerializableFunction,
    ion: Output,
}

/// What one subject did on some functions.
#[derive(Clone, Default)]
struct Measured {
    seconds: f64,
    /// By function; empty for a prover.
    costs: Vec<Cost>,
    /// Heap bytes on the largest function.
    peak: u64,
}

/// What all subjects did on some functions.
#[derive(Default)]
struct Table {
    functions: usize,
    instructions: usize,
    largest: usize,
    rows: Vec<Measured>,
}

fn load(path: &Path) -> Result<Vec<Case>> {
    let functions: Vec<(String, SerializableFunction)> =
        postcard::from_bytes(&std::fs::read(path)?)?;
    let case = |(name, function): (String, SerializableFunction)| {
        let ion = regalloc2::run(&function, function.machine_env(), &RegallocOptions::default())?;
        Ok(Case { name, function, ion })
    };
    functions.into_iter().map(case).collect()
}

fn run<'a>(subject: &'a mut Subject, case: &'a Case) -> Result<&'a Output> {
    subject.run(&case.function, &case.ion).map_err(|error| format!("{}: {error}", case.name).into())
}

/// The CPU seconds of one pass. A compiler allocates a function that it has just built, so each
/// batch is read once, off the clock, to bring it into the cache.
fn time(subject: &mut Subject, mut cases: &[Case], cold: bool) -> Result<f64> {
    let mut seconds = 0.0;
    while !cases.is_empty() {
        let (mut count, mut instructions) = (0, 0);
        while let Some(case) = cases.get(count).filter(|_| instructions < BATCH_INSTRUCTIONS) {
            if !cold {
                std::hint::black_box(postcard::to_vec(&(&case.function, &case.ion))?);
            }
            (count, instructions) = (count + 1, instructions + case.function.num_insts());
        }
        let start = ThreadTime::now();
        cases[..count].iter().try_for_each(|case| run(subject, case).map(drop))?;
        seconds += start.elapsed().as_secs_f64();
        cases = &cases[count..];
    }
    Ok(seconds)
}

fn measure(name: &str, cases: &[Case], largest: &Case, arguments: &Arguments) -> Result<Measured> {
    let mut subject = Subject::new(name);
    let (mut seconds, mut rounds) = (0.0, 0.0);
    while rounds == 0.0 || seconds < arguments.seconds {
        seconds += time(&mut subject, cases, arguments.cold)?;
        rounds += 1.0;
    }
    let mut measured = Measured { seconds: seconds / rounds, ..Default::default() };
    if subject.allocates() {
        let (mut converter, mut allocation) = (Converter::default(), Allocation::default());
        for case in cases {
            converter.load(&case.function, case.function.machine_env())?;
            converter.estimate_frequencies(&case.function);
            converter.read(run(&mut subject, case)?, &mut allocation)?;
            let (target, function) = (converter.target(), converter.function());
            measured.costs.push(Cost::of(target, function, &allocation, &Weights::default()));
        }
        let (mut fresh, mut outcome) = (Subject::new(name), Ok(()));
        measured.peak =
            allocation_counter::measure(|| outcome = run(&mut fresh, largest).map(drop)).bytes_max;
        outcome?;
    }
    Ok(measured)
}

impl Table {
    fn of(path: &Path, arguments: &Arguments) -> Result<Self> {
        let cases = load(path)?;
        let size = |case: &Case| case.function.num_insts();
        let largest = cases.iter().max_by_key(|case| size(case)).ok_or("it has no functions")?;
        let row = |name: &String| {
            measure(name, &cases, largest, arguments).map_err(|error| format!("{name}: {error}"))
        };
        Ok(Self {
            functions: cases.len(),
            instructions: cases.iter().map(size).sum(),
            largest: size(largest),
            rows: arguments.only.iter().map(row).collect::<std::result::Result<_, _>>()?,
        })
    }

    fn add(&mut self, other: Self) {
        self.rows.resize(other.rows.len(), Measured::default());
        for (sum, row) in self.rows.iter_mut().zip(other.rows) {
            sum.seconds += row.seconds;
            sum.costs.extend(row.costs);
            if other.largest > self.largest {
                sum.peak = row.peak;
            }
        }
        self.functions += other.functions;
        self.instructions += other.instructions;
        self.largest = self.largest.max(other.largest);
    }

    fn print(&self, title: &str, names: &[String]) {
        let Self { functions, instructions, largest, rows } = self;
        println!("{title}: {functions} functions, {instructions} instructions, largest {largest}");
        println!(
            "{:<20}{:>9}{:>10}{:>18}{:>12}{:>11}{:>13}",
            "", "seconds", "M inst/s", "speed", "total cost", "spill sum", "peak memory"
        );
        let named = |wanted| names.iter().position(|name| name == wanted).map(|row| &rows[row]);
        for (name, row) in names.iter().zip(rows) {
            print!(
                "{name:<20}{:>9.3}{:>10.2}",
                row.seconds,
                *instructions as f64 / row.seconds / 1e6
            );
            let peer_name = if row.costs.is_empty() { "checker" } else { "ion" };
            if let Some(peer) = named(peer_name) {
                print!("{:>9.2}x {peer_name:<7}", peer.seconds / row.seconds);
                if !row.costs.is_empty() {
                    let spills =
                        |row: &Measured| row.costs.iter().map(Cost::spill_cost).sum::<f64>();
                    let (mean, memory) =
                        (mean_ratio(row, peer), row.peak as f64 / peer.peak as f64);
                    print!("{mean:>12.3}{:>11.3}{memory:>13.2}", spills(row) / spills(peer));
                }
            }
            println!();
        }
        println!();
    }
}

/// The geometric mean of total costs over the functions where the peer spills, floored at 0.1.
fn mean_ratio(own: &Measured, peer: &Measured) -> f64 {
    let spilling = own.costs.iter().zip(&peer.costs).filter(|(_, peer)| peer.spill_cost() > 0.0);
    let logs: Vec<f64> =
        spilling.map(|(own, peer)| (own.total_cost() / peer.total_cost()).max(0.1).ln()).collect();
    (logs.iter().sum::<f64>() / logs.len() as f64).exp()
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let mut total = Table::default();
    for path in &arguments.snapshots {
        match Table::of(path, &arguments) {
            Ok(table) => {
                table.print(&path.display().to_string(), &arguments.only);
                total.add(table);
            }
            Err(error) => {
                eprintln!("error: {}: {error}", path.display());
                return ExitCode::FAILURE;
            }
        }
    }
    if arguments.snapshots.len() > 1 {
        total.print("all", &arguments.only);
    }
    ExitCode::SUCCESS
}
