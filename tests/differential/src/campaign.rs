//! Divides a range of seeds into batches, tests them in parallel, and counts the results.

use crate::ast::Language;
use crate::batch::{Batch, LLVM, PLAIN, Workspace};
use crate::target::TARGETS;
use clap::builder::PossibleValuesParser;
use std::collections::BTreeMap;
use std::io::{Error, Result};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Mutex;
use std::{fmt, fs, path, thread};

/// Consecutive seeds that share their compiler options. A third of them are in each language.
const SEEDS_PER_VARIANT: u32 = 150;

const ALLOCATORS: [&str; 7] =
    [LLVM, "simple", "basic", "linear-scan", "ssa-scan", "flow", "optimal"];

/// Builds generated programs plainly and under regcert, and compares what they print
#[derive(Clone, clap::Parser)]
pub struct Options {
    /// The regcert program to test
    pub regcert: PathBuf,
    /// How many programs to generate
    #[arg(long, default_value_t = 2000)]
    pub count: u32,
    /// The seed of the first program
    #[arg(long, default_value_t = 0)]
    pub first_seed: u32,
    /// Leave out the programs in other languages
    #[arg(long, value_delimiter = ',', default_values = ["c", "c++", "rust"])]
    languages: Vec<Language>,
    /// Build each program for those of these targets that run its language
    #[arg(long, value_delimiter = ',', default_values = TARGETS.each_ref().map(|it| it.name),
          value_parser = PossibleValuesParser::new(TARGETS.each_ref().map(|it| it.name)))]
    pub targets: Vec<String>,
    /// The allocators to compare with the plain build; `llvm` certifies the compiler's own
    #[arg(long, value_delimiter = ',', default_values = ALLOCATORS)]
    pub allocators: Vec<String>,
    /// Further options of `regcert compile`, separated by spaces
    #[arg(long, default_value = "--prover kernel", allow_hyphen_values = true)]
    pub regcert_options: String,
    /// The time that `optimal` has for each function
    #[arg(long, value_name = "SECONDS", default_value_t = 0.05)]
    pub optimal_time_limit: f64,
    /// Run LLVM's machine verifier after each pass, which is slow
    #[arg(long)]
    pub verify_machine_code: bool,
    /// How many batches to test at once [default: one per core]
    #[arg(long, short)]
    pub jobs: Option<NonZeroUsize>,
    /// Where programs are built, and where failing ones are kept
    #[arg(long, default_value = "target/differential")]
    pub output_directory: PathBuf,
}

/// How many programs there were, and by allocator how many passed.
type PassCounts = (usize, BTreeMap<String, usize>);

/// Programs that failed with one allocator on one target.
#[derive(Debug)]
pub struct Failure {
    /// One seed, unless the programs fail only together.
    pub seeds: Vec<u32>,
    /// The allocator, or `plain` if the build without regcert failed.
    pub allocator: String,
    /// What went wrong.
    pub cause: String,
    /// Holds the source, the builds and the commands.
    pub directory: PathBuf,
}

/// The results of a campaign.
#[derive(Default)]
pub struct Report {
    allocators: Vec<String>,
    /// By language and target.
    counts: BTreeMap<(Language, &'static str), PassCounts>,
    /// All failures.
    pub failures: Vec<Failure>,
}

impl Report {
    /// How many builds under regcert were proved and printed the expected checksum.
    pub fn count_passed_builds(&self) -> usize {
        self.counts.values().flat_map(|(_, passed)| passed.values()).sum()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:9}{:10}{:>9}", "language", "target", "programs")?;
        self.allocators.iter().try_for_each(|allocator| write!(out, "{allocator:>12}"))?;
        for ((language, target), (program_count, passed)) in &self.counts {
            write!(out, "\n{:9}{target:10}{program_count:9}", language.get_name())?;
            for allocator in &self.allocators {
                write!(out, "{:12}", passed.get(allocator).unwrap_or(&0))?;
            }
        }
        writeln!(
            out,
            "\n{} builds passed, {} failed",
            self.count_passed_builds(),
            self.failures.len()
        )?;
        self.failures
            .iter()
            .try_for_each(|failure| writeln!(out, "{}", failure.directory.display()))
    }
}

/// Tests every program of `options`. An error means that the test itself could not run.
pub fn run_campaign(options: &Options) -> Result<Report> {
    let describe = |path: &PathBuf, error| Error::other(format!("{}: {error}", path.display()));
    let failure_directory = options.output_directory.join("failures");
    fs::create_dir_all(&failure_directory).map_err(|it| describe(&failure_directory, it))?;
    let options = &Options {
        regcert: fs::canonicalize(&options.regcert).map_err(|it| describe(&options.regcert, it))?,
        output_directory: path::absolute(&options.output_directory)?,
        ..options.clone()
    };
    let batches = list_batches(options)?;
    let mut report = Report { allocators: options.allocators.clone(), ..Report::default() };
    for batch in &batches {
        let (program_count, _) =
            report.counts.entry((batch.language, batch.target.name)).or_default();
        if *program_count == 0 {
            batch.build_runtime(options)?;
        }
        *program_count += batch.seeds.len();
    }
    let (report, pending) = (Mutex::new(report), Mutex::new(batches.iter().enumerate()));
    let take_batch = || pending.lock().unwrap().next();
    let test_batches = || -> Result<()> {
        while let Some((index, batch)) = take_batch() {
            eprintln!(
                "batch {} of {}: {} for {} with {}, from seed {}",
                index + 1,
                batches.len(),
                batch.language.get_name(),
                batch.target.name,
                batch.get_compiler_options().join(" "),
                batch.seeds[0]
            );
            test_batch(batch, &options.allocators, options, &report)?;
        }
        Ok(())
    };
    let job_count = options.jobs.map_or_else(thread::available_parallelism, Ok)?.get();
    thread::scope(|scope| {
        let workers: Vec<_> = (0..job_count).map(|_| scope.spawn(test_batches)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().unwrap())
    })?;
    Ok(report.into_inner().unwrap())
}

/// A program and its compiler options depend only on its seed and its target.
fn list_batches(options: &Options) -> Result<Vec<Batch>> {
    let end = (options.first_seed.checked_add(options.count))
        .ok_or_else(|| Error::other("--first-seed plus --count exceeds 32 bits"))?;
    let mut batches = BTreeMap::new();
    for seed in options.first_seed..end {
        let (language, group) = (Language::from_seed(seed), (seed / SEEDS_PER_VARIANT) as usize);
        for (index, target) in TARGETS.iter().enumerate() {
            if options.languages.contains(&language)
                && target.languages.contains(&language)
                && options.targets.iter().any(|name| name == target.name)
            {
                let empty = Batch { language, target, variant: group + index, seeds: Vec::new() };
                batches.entry((group, language, index)).or_insert(empty).seeds.push(seed);
            }
        }
    }
    if batches.is_empty() {
        return Err(Error::other("--count, --languages and --targets select no program"));
    }
    Ok(batches.into_values().collect())
}

/// Tests `batch` with `allocators`, and bisects it to find the programs that fail. Returns the
/// allocators for which it has reported a failure.
fn test_batch(
    batch: &Batch,
    allocators: &[String],
    options: &Options,
    report: &Mutex<Report>,
) -> Result<Vec<String>> {
    let workspace = Workspace::new(batch, options)?;
    let (mut passed, mut causes) = (Vec::new(), Vec::new());
    match workspace.run_plain_build()? {
        Err(cause) => causes.push((PLAIN.to_owned(), cause)),
        Ok(expected) => {
            for allocator in allocators.iter().cloned() {
                match workspace.run_certified_build(&allocator)? {
                    Ok(actual) if actual == expected => passed.push(allocator),
                    Ok(actual) => causes.push((
                        allocator,
                        format!("expected output:\n{expected}actual output:\n{actual}"),
                    )),
                    Err(cause) => causes.push((allocator, cause)),
                }
            }
        }
    }
    let key = (batch.language, batch.target.name);
    for allocator in &passed {
        let counts = &mut report.lock().unwrap().counts;
        *counts.entry(key).or_default().1.entry(allocator.clone()).or_default() +=
            batch.seeds.len();
    }
    let failed: Vec<String> = causes.iter().map(|(allocator, _)| allocator.clone()).collect();
    if !failed.is_empty() && batch.seeds.len() > 1 {
        let remaining: Vec<_> =
            allocators.iter().filter(|it| !passed.contains(it)).cloned().collect();
        for seeds in batch.seeds.chunks(batch.seeds.len().div_ceil(2)) {
            let half = Batch { seeds: seeds.to_vec(), ..*batch };
            let reported = test_batch(&half, &remaining, options, report)?;
            causes.retain(|(allocator, _)| !reported.contains(allocator));
        }
    }
    if !causes.is_empty() {
        let (first, last) = (batch.seeds[0], batch.seeds[batch.seeds.len() - 1]);
        let seeds = if first == last { first.to_string() } else { format!("{first}-{last}") };
        let directory =
            options.output_directory.join(format!("failures/{}-{seeds}", batch.target.name));
        workspace.keep_files(&directory)?;
        for (allocator, cause) in causes {
            fs::write(directory.join(format!("{allocator}.failure")), &cause)?;
            eprintln!("FAILED with {allocator}: {}\n{cause}", directory.display());
            let (seeds, directory) = (batch.seeds.clone(), directory.clone());
            report.lock().unwrap().failures.push(Failure { seeds, allocator, cause, directory });
        }
    }
    Ok(failed)
}
