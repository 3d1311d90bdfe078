//! `regcert-wasm snapshot`: lets the benchmark run without Wasmtime.

use crate::module::{self, Isa};
use regcert::run::{Error, Result, Status, files};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// A .wasm or .wat file
    module: PathBuf,
    /// Where the functions go. The format is regalloc2's own, and changes with its version
    #[arg(long, short, value_name = "OUT")]
    output: PathBuf,
}

pub fn run(args: Args, target: Option<Isa>) -> Result<Status> {
    files::FileAccesses::default()
        .add_inputs([&args.module])
        .add_outputs("--output", [&args.output])
        .check_conflicts()?;
    let functions = module::Source::read(&args.module, target)?.functions()?;
    files::write(&args.output, postcard::to_vec(&functions).map_err(Error::input)?)?;
    Ok(Status::Proved)
}
