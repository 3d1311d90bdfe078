//! `regcert recheck`

use crate::certificate::{
    Certificate, Damage, EXTENSION, Facts, Object, Origin, Rejection, Replayed, Unproved,
};
use crate::report::printable;
use crate::run::record::Verdict;
use crate::run::{Error, Options, Result, Session, Status, files, note};
use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Certificates, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Fail unless a certificate belongs to this object file; may be repeated
    #[arg(long, value_name = "FILE")]
    object: Vec<PathBuf>,
    /// Fail unless the target and purity facts have this digest
    #[arg(long, value_name = "SHA256")]
    digest: Option<String>,
    /// Also list the tools, passes, functions, assumptions and facts
    #[arg(long, short)]
    verbose: bool,
    /// Accept certificates that list undecided functions
    #[arg(long)]
    allow_undecided: bool,
    /// Replay this many certificates at once [default: one per core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

/// A certificate that the kernel accepted.
pub(super) struct Accepted {
    /// Of its format.
    version: u32,
    pub origin: Origin,
    unproved: Vec<Unproved>,
    pub replayed: Replayed,
}

/// What all the accepted certificates come to.
#[derive(Default)]
struct Totals {
    certificates: usize,
    functions: usize,
    objects: Vec<Object>,
    assumptions: BTreeSet<String>,
    facts: Facts,
}

pub fn run(args: Args) -> Result<Status> {
    let session =
        Session::new(Options { jobs: args.jobs, ..Options::default() }, Default::default());
    let paths = files::expand(&args.paths, &[EXTENSION])?;
    let (mut totals, mut status) = (Totals::default(), Status::Proved);
    let sink = |(path, result): (&Path, Result<_>)| {
        match result? {
            Ok(accepted) => {
                files::print(describe(path, &accepted, args.verbose))?;
                status = status.max(accepted.status(args.allow_undecided));
                totals.add(accepted);
            }
            Err(rejection) => {
                note(format_args!("regcert: {}: rejected: {rejection}", path.display()));
                status = Status::Refuted;
            }
        }
        Ok(())
    };
    session.each(&paths, |_, path| (path.as_path(), replay(path)), sink)?;
    files::print(totals.summary(paths.len(), args.verbose))?;
    for path in &args.object {
        status = status.max(totals.check_object(path)?);
    }
    if args.digest.is_some_and(|pinned| !pinned.eq_ignore_ascii_case(&totals.facts.digest())) {
        note("regcert: the facts do not have the pinned digest; --verbose lists them");
        status = Status::Refuted;
    }
    Ok(status)
}

/// A file that is no certificate of a known version is bad input; a damaged one is rejected.
pub(super) fn replay(path: &Path) -> Result<std::result::Result<Accepted, Rejection>> {
    Ok(match Certificate::from_bytes(&files::read(path)?) {
        Err(damage @ (Damage::NotACertificate | Damage::Version(_))) => {
            return Err(Error::file(path, damage));
        }
        Err(damage) => Err(damage.into()),
        Ok(certificate) => certificate.replay().map(|replayed| Accepted {
            version: certificate.version,
            origin: certificate.origin,
            unproved: certificate.unproved,
            replayed,
        }),
    })
}

fn describe(path: &Path, accepted: &Accepted, is_verbose: bool) -> String {
    let Accepted { version, origin, unproved, replayed } = accepted;
    let (count, source) = (replayed.functions.len(), &origin.source);
    let mut lines = vec![format!("{}: {count} proved, from {source}", path.display())];
    lines.push(match &origin.object {
        Some(Object { path, sha256, .. }) => format!("  object {path}, SHA-256 {sha256}"),
        None => "  these proofs are not of a shipped object".to_owned(),
    });
    lines.extend(unproved.iter().map(|it| format!("  {}: {}", it.verdict.name(), it.function)));
    for (function, facts) in &replayed.false_facts {
        let prefix =
            format!("  undecided: {function}, whose proof may rest on the false fact that");
        lines.extend(facts.iter().map(|fact| format!("{prefix} {fact}")));
    }
    if is_verbose {
        lines.push(format!("  format version: {version}"));
        lines.push(format!("  tools: {}", origin.tools.join("; ")));
        lines.push(format!("  options: {}", origin.options.join(" ")));
        for (allocator, passes) in &replayed.passes {
            lines.push(format!("  allocator: {allocator}"));
            for (heading, list) in [("covered", &passes.covered), ("not covered", &passes.between)]
            {
                lines.extend(list.iter().map(|pass| format!("    {heading}: {pass}")));
            }
        }
        lines.extend(replayed.functions.iter().map(|name| format!("  proved: {name}")));
    }
    text(lines)
}

/// Joins lines. Names in them cannot start lines of their own, or steer the terminal.
pub(super) fn text(lines: Vec<String>) -> String {
    lines.iter().map(|line| printable(line) + "\n").collect()
}

impl Accepted {
    fn status(&self, allows_undecided: bool) -> Status {
        let withdrawn = self.replayed.false_facts.keys().map(|_| Verdict::Undecided);
        let verdicts = self.unproved.iter().map(|it| it.verdict).chain(withdrawn);
        verdicts.map(|verdict| verdict.status(allows_undecided)).max().unwrap_or(Status::Proved)
    }
}

impl Totals {
    fn add(&mut self, Accepted { origin, replayed, .. }: Accepted) {
        self.certificates += 1;
        self.functions += replayed.functions.len();
        self.objects.extend(origin.object);
        self.assumptions.extend(replayed.assumptions);
        self.facts.0.extend(replayed.facts.0);
    }

    fn summary(&self, given: usize, is_verbose: bool) -> String {
        let mut lines = Vec::new();
        if is_verbose {
            lines.extend(self.assumptions.iter().map(|it| format!("assumption: {it}")));
            lines.extend(self.facts.0.iter().map(|it| format!("fact: {it}")));
        }
        let Self { certificates, functions, .. } = self;
        lines.push(format!("certificates accepted: {certificates} of {given}"));
        lines.push(format!("functions proved: {functions}"));
        lines.push(format!("assumptions: {}", self.assumptions.len()));
        lines.push(format!("digest of target and purity facts: {}", self.facts.digest()));
        text(lines)
    }

    fn check_object(&self, path: &Path) -> Result<Status> {
        let given = Object::new(path, &files::read(path)?);
        if self.objects.iter().any(|object| object.sha256 == given.sha256) {
            files::print(format!("object {}: matches its certificate\n", given.path))?;
            return Ok(Status::Proved);
        }
        let Object { path, sha256, .. } = given;
        note(format_args!(
            "regcert: {path}: no accepted certificate is of this file, SHA-256 {sha256}"
        ));
        Ok(Status::Refuted)
    }
}
