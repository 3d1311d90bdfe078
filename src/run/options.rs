//! The options that commands share.

use super::files::FileAccesses;
use crate::certificate::EXTENSION;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use regcert_allocators::passes::{UnknownPass, pipeline};
use regcert_spec::Weights;
use regcert_validator::Provers;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

/// How to prove, and where the results go.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Proofs and results", about = None, long_about = None)]
pub struct Options {
    /// Who proves [default: both, or kernel in a build without Z3]
    #[arg(long, value_parser = PossibleValuesParser::new(["kernel", "z3", "both"]).try_map(provers))]
    pub prover: Option<Provers>,
    /// Give up on each step for a function (allocator, passes, proof) after this long
    #[arg(long, value_name = "SECONDS", value_parser = duration)]
    pub time_limit: Option<Duration>,
    /// Work on this many functions at once [default: one per core]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Take only the function with this name; may be repeated
    #[arg(long, value_name = "NAME")]
    pub function: Vec<String>,
    /// Append one JSON record per function and allocator
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Write certificates for `regcert recheck`
    #[arg(long, value_name = "DIR")]
    pub certificates: Option<PathBuf>,
    /// Write each function's proof obligations as SMT-LIB 2
    #[arg(long, value_name = "DIR")]
    pub smtlib: Option<PathBuf>,
    /// Where each function that is not proved is saved [default: ~/.cache/regcert/reproducers]
    #[arg(long, value_name = "DIR", env = "REGCERT_REPRODUCERS")]
    pub reproducers: Option<PathBuf>,
    /// List undecided functions, but exit with 0
    #[arg(long)]
    pub allow_undecided: bool,
    /// Change prices of the cost function, as in reload=4,store=1,move=0.2,cheap=0.2,recompute=1
    #[arg(long, value_name = "PRICES", value_parser = weights)]
    pub weights: Option<Weights>,
    /// Print no summary
    #[arg(long, short)]
    pub quiet: bool,
    /// The reports to write at the end.
    #[command(flatten)]
    pub reports: crate::report::Reports,
}

impl Options {
    /// The files that these options read and write. A command adds its own, and checks them.
    pub fn list_file_accesses(&self) -> FileAccesses {
        (self.reports.list_file_accesses())
            .add_record_output("--json", self.json.as_ref())
            .add_output_directory("--certificates", self.certificates.as_ref(), EXTENSION)
            .add_output_directory("--smtlib", self.smtlib.as_ref(), "smt2")
            .add_output_directory("--reproducers", self.reproducers.as_ref(), "")
    }
}

/// How regcert's own allocators run.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Allocators", about = None, long_about = None)]
pub struct AllocatorOptions {
    /// What `optimal` minimises
    #[arg(long, value_enum, default_value_t)]
    pub objective: Objective,
    /// Run these region passes after the allocator: redundant, dead, hoist, or all
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = pass_name)]
    pub passes: Vec<String>,
    /// Print how those passes are scheduled
    #[arg(long, requires = "passes")]
    pub print_passes: bool,
    /// Print each function's region tree
    #[arg(long)]
    pub print_regions: bool,
    /// Print what each allocator did: loads, stores, moves, hints, evictions and splits
    #[arg(long)]
    pub stats: bool,
    /// Print the time of each phase
    #[arg(long)]
    pub time_passes: bool,
    /// Check the allocator's data structures as it goes, and prove after each pass, which is slow
    #[arg(long)]
    pub verify_each: bool,
    /// Ignore register hints
    #[arg(long)]
    pub no_hints: bool,
    /// Print each decision, working on one function at a time
    #[arg(long)]
    pub trace: bool,
}

/// The cost that `optimal` minimises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Objective {
    /// Stores, reloads and recomputations
    #[default]
    #[value(alias = "spill_cost")]
    SpillCost,
    /// Those, moves and callee saves
    #[value(alias = "total_cost")]
    TotalCost,
}

fn provers(name: String) -> Result<Provers, &'static str> {
    match name.as_str() {
        "kernel" => Ok(Provers::Kernel),
        #[cfg(feature = "z3")]
        "z3" => Ok(Provers::Z3),
        #[cfg(feature = "z3")]
        "both" => Ok(Provers::Both),
        _ => Err("this regcert was built without Z3; use `--prover kernel`"),
    }
}

fn pass_name(name: &str) -> Result<String, UnknownPass> {
    pipeline(&[name], &Weights::default()).map(|_| name.to_owned())
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number of seconds from 0 to 1e9")
}

fn weights(text: &str) -> Result<Weights, String> {
    let mut weights = Weights::default();
    for setting in text.split(',') {
        let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
        let price = match name.trim() {
            "reload" => &mut weights.reload,
            "store" => &mut weights.store,
            "move" => &mut weights.register_move,
            "cheap" => &mut weights.cheap_recomputation,
            "recompute" => &mut weights.recomputation,
            _ => return Err(format!("`{name}` is none of reload, store, move, cheap, recompute")),
        };
        *price = (value.trim().parse().ok().filter(|value| (0.0..=1e6).contains(value)))
            .ok_or_else(|| format!("`{name}` needs a price from 0 to 1e6, as in `{name}=2`"))?;
    }
    Ok(weights)
}
