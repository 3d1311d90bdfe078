//! Measures what the region passes save, after each of our allocators and each stored allocation.

use clap::Parser;
use cpu_time::ThreadTime;
use regcert_allocators::{NAMES, by_name, passes};
use regcert_checks::read_units;
use regcert_spec::{Cost, Unit, Weights};
use regcert_validator::{Provers, Validator, Verdict};
use std::collections::BTreeMap;
use std::error::Error;
use std::path::PathBuf;

/// The least ratio that one function contributes to a geometric mean.
const FLOOR: f64 = 0.1;

#[derive(Parser)]
struct Arguments {
    /// `.ra` files
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The passes to run
    #[arg(long, value_delimiter = ',', default_value = "all")]
    passes: Vec<String>,
}

/// Over the functions that have spill code.
#[derive(Default)]
struct Totals {
    functions: u32,
    improved: u32,
    /// Of the ratios of spill cost and of total cost.
    logarithms: [f64; 2],
    instructions: usize,
    seconds: f64,
}

fn main() -> Result<(), Box<dyn Error>> {
    let (arguments, weights) = (Arguments::parse(), Weights::default());
    let mut manager = passes::pipeline(&arguments.passes, &weights)?;
    let mut validator = Validator::new(Provers::Kernel, None);
    let mut allocators =
        Vec::from_iter(NAMES.iter().filter_map(|&name| Some((name, by_name(name)?))));
    let mut totals: BTreeMap<String, Totals> = BTreeMap::new();
    for Unit { target, function, allocations } in read_units(&arguments.files)? {
        let mut all = Vec::from_iter(
            allocations.into_iter().map(|named| (named.allocator, named.allocation)),
        );
        for (name, allocator) in &mut allocators {
            all.push((name.to_string(), allocator.allocate(&target, &function)?));
        }
        for (name, mut allocation) in all {
            let (before, clock) =
                (Cost::of(&target, &function, &allocation, &weights), ThreadTime::now());
            manager.run(&target, &function, &mut allocation, None)?;
            let seconds = clock.elapsed().as_secs_f64();
            if validator.validate(&target, &function, &allocation)?.verdict != Verdict::Proved {
                return Err(format!(
                    "`{}` is not proved after {name} and the passes",
                    function.name
                )
                .into());
            }
            let after = Cost::of(&target, &function, &allocation, &weights);
            if before.spill_cost() > 0.0 {
                let sum = totals.entry(name).or_default();
                sum.functions += 1;
                sum.improved += u32::from(after.spill_cost() < before.spill_cost() * 0.9999);
                for (logarithm, cost) in
                    sum.logarithms.iter_mut().zip([Cost::spill_cost, Cost::total_cost])
                {
                    *logarithm += (cost(&after) / cost(&before)).max(FLOOR).ln();
                }
                sum.instructions += function.insts.len();
                sum.seconds += seconds;
            }
        }
    }
    println!(
        "| After | Functions that spill | Improved | Spill cost | Total cost | µs per instruction |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for (name, Totals { functions, improved, logarithms, instructions, seconds }) in totals {
        let [spill, total] = logarithms.map(|sum| (sum / f64::from(functions)).exp());
        let pace = seconds * 1e6 / instructions as f64;
        println!("| `{name}` | {functions} | {improved} | {spill:.3} | {total:.3} | {pace:.1} |");
    }
    Ok(())
}
