//! Mutates real allocations, and requires that neither prover accepts a wrong mutant.

use clap::Parser;
use regcert_checks::{Judge, Outcome, read_units};
use regcert_spec::{Allocation, Unit};
use regcert_testkit::Mutation;
use std::collections::BTreeMap;
use std::path::PathBuf;

const OUTCOMES: [Outcome; 4] =
    [Outcome::Illegal, Outcome::WrongRead, Outcome::Proved, Outcome::Undecided];

#[derive(Parser)]
struct Arguments {
    /// `.ra` files with correct allocations
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// How many mutants to judge, at least
    #[arg(long, default_value_t = 100_000)]
    mutants: u64,
    /// Leave out functions with more instructions than this
    #[arg(long, default_value_t = 200)]
    largest: usize,
    /// Take only allocations that spill, which few small ones do
    #[arg(long)]
    spilling: bool,
    /// The seed of all choices
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

#[derive(Default)]
struct Campaign {
    judge: Judge,
    counts: BTreeMap<(Mutation, Outcome), u64>,
    failures: u64,
}

impl Campaign {
    fn judged(&self) -> u64 {
        self.counts.values().sum::<u64>() + self.failures
    }

    /// Tries each kind of mutation once.
    fn mutate(
        &mut self,
        unit: &Unit,
        original: &Allocation,
        random: &mut fastrand::Rng,
    ) -> Result<(), String> {
        let Unit { target, function, .. } = unit;
        let invariants = self.judge.prove(target, function, original, random.u64(..))?;
        for &mutation in Mutation::ALL {
            let seed = random.u64(..);
            let Some(mutant) = mutation.apply(target, function, original, seed) else { continue };
            match self.judge.try_mutant(target, function, (original, &invariants), &mutant, seed) {
                Ok(outcome) => *self.counts.entry((mutation, outcome)).or_default() += 1,
                Err(why) => {
                    eprintln!("{why}\nThe mutation is {mutation:?}.\n");
                    self.failures += 1;
                }
            }
        }
        Ok(())
    }

    fn print(&self) {
        println!("| Mutation | Illegal | Wrong read | Proved | Undecided |\n|---|--:|--:|--:|--:|");
        let row = |name: &str, kinds: &[Mutation]| {
            let count = |outcome| {
                kinds.iter().filter_map(|&kind| self.counts.get(&(kind, outcome))).sum::<u64>()
            };
            println!(
                "| {name} | {} |",
                OUTCOMES.map(|outcome| count(outcome).to_string()).join(" | ")
            );
        };
        Mutation::ALL.iter().for_each(|&kind| row(&format!("{kind:?}"), &[kind]));
        row("All", Mutation::ALL);
    }
}

fn main() -> Result<(), String> {
    let arguments = Arguments::parse();
    let units = read_units(&arguments.files)?;
    let small = units.iter().filter(|unit| unit.function.insts.len() <= arguments.largest);
    let mut originals: Vec<(&Unit, &Allocation)> = small
        .flat_map(|unit| unit.allocations.iter().map(move |named| (unit, &named.allocation)))
        .collect();
    let (mut campaign, mut random) =
        (Campaign::default(), fastrand::Rng::with_seed(arguments.seed));
    originals.retain(|(_, allocation)| allocation.frame_size > 0 || !arguments.spilling);
    random.shuffle(&mut originals);
    let (clock, mut visited) = (cpu_time::ProcessTime::now(), 0);
    while campaign.judged() < arguments.mutants {
        let &(unit, original) = originals
            .get(visited % originals.len().max(1))
            .ok_or("no allocation is small enough")?;
        campaign
            .mutate(unit, original, &mut random)
            .inspect_err(|why| eprintln!("{why}"))
            .or(Err("an original is not proved"))?;
        visited += 1;
    }
    campaign.print();
    println!(
        "\n{} mutants of {} allocations in {:.0} CPU seconds; {} failures",
        campaign.judged(),
        visited.min(originals.len()),
        clock.elapsed().as_secs_f64(),
        campaign.failures
    );
    if campaign.failures == 0 { Ok(()) } else { Err("a prover is at fault; see above".into()) }
}
