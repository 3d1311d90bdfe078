//! `regcert audit`

use super::recheck;
use crate::audit::{Accepted, Audit, Coverage, Evidence, Item};
use crate::certificate::EXTENSION;
use crate::run::{Error, Options, Result, Session, Status, files, note};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An ELF image, object or archive, with its symbol table
    binary: PathBuf,
    /// Certificates, or folders of them
    #[arg(required = true)]
    certificates: Vec<PathBuf>,
    /// Accept this uncovered function: NAME or FILE:NAME, with an optional * at the end
    #[arg(long, value_name = "PATTERN")]
    accept: Vec<String>,
    /// Accept the patterns in this file, one on each line
    #[arg(long, value_name = "FILE")]
    accept_file: Vec<PathBuf>,
    /// Write the audit as one JSON document
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the audit as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// List only what is uncovered
    #[arg(long, short)]
    quiet: bool,
    /// Replay this many certificates at once [default: one per core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

pub fn run(args: Args) -> Result<Status> {
    files::FileAccesses::default()
        .add_inputs([&args.binary])
        .add_inputs(files::expand(&args.certificates, &[EXTENSION])?)
        .add_inputs(&args.accept_file)
        .add_outputs("--json", &args.json)
        .add_outputs("--html", &args.html)
        .add_standard_output()
        .check_conflicts()?;
    let binary = std::fs::read(&args.binary).map_err(|error| Error::file(&args.binary, error))?;
    let mut accepted = Accepted(args.accept.clone());
    for path in &args.accept_file {
        accepted.add_lines(&files::read_text(path)?);
    }
    let (evidence, rejected) = replay(&args)?;
    let audit = Audit::of(&binary, &evidence, &accepted)
        .map_err(|error| Error::file(&args.binary, error))?;
    if let Some(path) = &args.json {
        files::write(path, serde_json::to_string_pretty(&audit).map_err(Error::input)? + "\n")?;
    }
    if let Some(path) = &args.html {
        let (name, hash) = (args.binary.display().to_string(), files::sha256(&binary));
        files::write(path, crate::report::page::audit(&audit, &name, &hash, rejected))?;
    }
    let listed =
        audit.functions.iter().filter(|it| !args.quiet || it.coverage == Coverage::Uncovered);
    let mut lines: Vec<_> = listed.map(describe).collect();
    lines.extend(audit.unused.iter().map(|path| format!("stale      {path} covers nothing here")));
    let [proved, accepted, uncovered] =
        [Coverage::Proved, Coverage::Accepted, Coverage::Uncovered].map(|it| audit.count(it));
    let name = args.binary.display();
    lines.push(format!("{name}: {proved} proved, {accepted} accepted, {uncovered} uncovered"));
    files::print(recheck::text(lines))?;
    if uncovered > 0 {
        note("regcert: build the uncovered functions with `regcert compile`, or --accept them");
    }
    Ok(if uncovered == 0 && rejected == 0 { Status::Proved } else { Status::Refuted })
}

/// The certificates that the kernel accepts, and how many it rejects.
fn replay(args: &Args) -> Result<(Vec<Evidence>, usize)> {
    let session =
        Session::new(Options { jobs: args.jobs, ..Options::default() }, Default::default());
    let (paths, mut evidence) = (files::expand(&args.certificates, &[EXTENSION])?, Vec::new());
    let sink = |(path, result): (&Path, Result<_>)| {
        let path = path.display().to_string();
        match result? {
            Ok(recheck::Accepted { origin, replayed, .. }) => {
                evidence.push(Evidence { path, origin, replayed })
            }
            Err(rejection) => note(format_args!("regcert: {path}: rejected: {rejection}")),
        }
        Ok(())
    };
    session.each(&paths, |_, path| (path.as_path(), recheck::replay(path)), sink)?;
    let rejected = paths.len() - evidence.len();
    Ok((evidence, rejected))
}

fn describe(item: &Item) -> String {
    let Item { name, aliases, file, address, coverage, certificate, reason, .. } = item;
    let name = if file.is_empty() { name } else { &format!("{file}:{name}") };
    let why = match (certificate, reason) {
        (None, None) => "no certificate".to_owned(),
        (Some(path), Some(reason)) => format!("{path}: {reason}"),
        (Some(text), None) | (None, Some(text)) => text.clone(),
    };
    let also: String = aliases.iter().map(|alias| format!(" = {alias}")).collect();
    format!("{:<10} {address:08x} {name}{also}  ({why})", format!("{coverage:?}").to_lowercase())
}
