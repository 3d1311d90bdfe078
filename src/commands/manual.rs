//! `regcert completions` and `regcert man`

use super::Cli;
use crate::run::{Error, Result, Status, files};
use clap::CommandFactory;
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub struct CompletionsArgs {
    /// The shell that is to read the script
    shell: clap_complete::Shell,
}

#[derive(Debug, clap::Args)]
pub struct ManArgs {
    /// Write a page for each command here, instead of printing the main page
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub fn completions(args: CompletionsArgs) -> Result<Status> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "regcert", &mut script);
    files::print(script).map(|()| Status::Proved)
}

pub fn man(args: ManArgs) -> Result<Status> {
    if let Some(folder) = &args.output {
        let written = std::fs::create_dir_all(folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
        written.map_err(|error| Error::file(folder, error))?;
    } else {
        let mut page = Vec::new();
        clap_mangen::Man::new(Cli::command()).render(&mut page).map_err(Error::input)?;
        files::print(page)?;
    }
    Ok(Status::Proved)
}
