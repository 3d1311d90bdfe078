//! Measures how time and memory grow when a function is ten times as large.

use clap::Parser;
use cpu_time::ThreadTime;
use peak_alloc::PeakAlloc;
use regcert_allocators::{NAMES, by_name, passes};
use regcert_spec::{Allocation, Function, Target, Weights};
use regcert_testkit::Family;
use regcert_validator::{Provers, Validator, Verdict};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// The most that time or memory may grow.
const LIMIT: f64 = 15.0;
/// Each measurement is summed over these multiples of the size. They span an octave, since at any
/// one size a vector that has just doubled may hold twice what it needs.
const SPREAD: [f64; 3] = [1.0, 1.26, 1.59];

#[derive(Parser)]
struct Arguments {
    /// Only these allocators, `passes`, `kernel` or `z3`
    only: Vec<String>,
    /// Instructions in the smallest function
    #[arg(long, default_value_t = 5000)]
    instructions: usize,
    /// Runs of each measurement, of which the fastest counts
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// The allocator whose results the provers and the passes are given
    #[arg(long, default_value = "basic")]
    allocator: String,
}

/// What is measured. It starts with no memory from earlier runs.
type Job<'a> = &'a dyn Fn(&Input) -> Result<(), String>;

struct Input {
    target: Target,
    function: Function,
    allocation: Allocation,
}

fn allocate(name: &str, target: &Target, function: &Function) -> Result<Allocation, String> {
    let mut allocator = by_name(name).ok_or_else(|| format!("there is no allocator `{name}`"))?;
    allocator.allocate(target, function).map_err(|error| error.to_string())
}

fn prove(provers: Provers, input: &Input) -> Result<(), String> {
    match Validator::new(provers, None).validate(&input.target, &input.function, &input.allocation)
    {
        Ok(report) if report.verdict == Verdict::Proved => Ok(()),
        other => Err(format!("{other:?}")),
    }
}

fn improve(input: &Input) -> Result<(), String> {
    let mut manager =
        passes::pipeline(&["all"], &Weights::default()).map_err(|error| error.to_string())?;
    let result = manager.run(&input.target, &input.function, &mut input.allocation.clone(), None);
    result.map_err(|error| error.to_string())
}

/// CPU seconds, and the peak of the heap in bytes.
fn measure(job: Job, inputs: &[Input], runs: usize) -> Result<[f64; 2], String> {
    let mut sum = [0.0; 2];
    for input in inputs {
        let mut best = [f64::INFINITY; 2];
        for _ in 0..runs {
            HEAP.reset_peak_usage();
            let (before, clock) = (HEAP.current_usage(), ThreadTime::now());
            job(input)?;
            best =
                [best[0].min(clock.elapsed().as_secs_f64()), (HEAP.peak_usage() - before) as f64];
        }
        sum = [sum[0] + best[0], sum[1] + best[1]];
    }
    Ok(sum)
}

fn members(family: Family, instructions: usize, allocator: &str) -> Result<Vec<Input>, String> {
    let member = |multiple: &f64| {
        let (target, function) = family.build((instructions as f64 * multiple) as usize);
        let allocation = allocate(allocator, &target, &function)?;
        Ok(Input { target, function, allocation })
    };
    SPREAD.iter().map(member).collect()
}

fn main() -> Result<(), String> {
    let arguments = Arguments::parse();
    let mut inputs = Vec::new();
    for &family in Family::ALL {
        let [small, large] = [1, 10]
            .map(|factor| members(family, factor * arguments.instructions, &arguments.allocator));
        inputs.push([small?, large?]);
    }
    println!("Growth of time / memory, and microseconds per instruction at the larger size.\n");
    println!(
        "| |{}",
        Family::ALL.iter().map(|family| format!(" {family:?} |")).collect::<String>()
    );
    println!("|---|{}", "--:|".repeat(inputs.len()));
    let mut misses = Vec::new();
    let mut row = |name: &str, job: Job| -> Result<(), String> {
        if !arguments.only.is_empty() && !arguments.only.iter().any(|only| only == name) {
            return Ok(());
        }
        let mut line = format!("| `{name}` |");
        for [small, large] in &inputs {
            let (before, after) =
                (measure(job, small, arguments.runs)?, measure(job, large, arguments.runs)?);
            let [time, memory] = [0, 1].map(|which| after[which] / before[which]);
            let pace = after[0] * 1e6
                / large.iter().map(|input| input.function.insts.len() as f64).sum::<f64>();
            line += &format!(" {time:.1} / {memory:.1} ({pace:.2}) |");
            misses.extend(
                (time.max(memory) > LIMIT).then(|| format!("{name} on {}", large[0].function.name)),
            );
        }
        println!("{line}");
        Ok(())
    };
    for name in NAMES {
        row(name, &|input| allocate(name, &input.target, &input.function).map(drop))?;
    }
    row("passes", &improve)?;
    row("kernel", &|input| prove(Provers::Kernel, input))?;
    row("z3", &|input| prove(Provers::Z3, input))?;
    if misses.is_empty() {
        Ok(())
    } else {
        Err(format!("more than {LIMIT}-fold: {}", misses.join(", ")))
    }
}
