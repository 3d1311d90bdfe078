//! `regcert compile cargo …` runs Cargo with regcert as its `RUSTC_WRAPPER`, and sums up the
//! crates.

use super::convert_exit_status;
use super::rustc_wrapper::OPTIONS_VARIABLE;
use crate::run::{Error, Ledger, Options, Record, Result, Session, Status, files, record};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

/// The oldest minor version of Rust whose rustc has a supported LLVM.
const MINIMUM_MINOR_VERSION: u32 = 95;

/// Names the temporary directory of a [`CargoRun`] in the environment of its wrappers.
const RUN_VARIABLE: &str = "REGCERT_CARGO_RUN";

/// Files in that directory: a link to the working directory, an error, and each crate's records.
const WORKING_DIRECTORY_LINK: &str = "working-directory";
const ERROR_FILE: &str = "error";
const RECORDS_EXTENSION: &str = "jsonl";

/// Every crate depends on this variable, so a new value rebuilds them all.
pub(super) const STAMP_VARIABLE: &str = "REGCERT_CARGO_STAMP";

/// What one `regcert compile cargo` shares with the wrappers that Cargo starts.
pub(super) struct CargoRun(PathBuf);

impl CargoRun {
    /// The run that this wrapper belongs to, if any.
    pub fn find() -> Option<Self> {
        env::var_os(RUN_VARIABLE).map(|directory| Self(directory.into()))
    }

    /// Makes the paths in `options` absolute, since Cargo runs rustc in each package's directory.
    pub fn resolve_paths(&self, options: &mut Options) -> Result<()> {
        let link = self.0.join(WORKING_DIRECTORY_LINK);
        let directory = link.read_link().map_err(|error| Error::file(&link, error))?;
        let Options { json, certificates, smtlib, reproducers, reports, .. } = options;
        let crate::report::Reports { html, svg, csv, junit, sarif, baseline, .. } = reports;
        let paths =
            [json, certificates, smtlib, reproducers, html, svg, csv, junit, sarif, baseline];
        for path in paths.into_iter().flatten().filter(|path| !files::is_stream(path)) {
            *path = directory.join(&path);
        }
        Ok(())
    }

    /// Hands one crate's records to the run.
    pub fn add_records(&self, records: &[Record]) -> Result<()> {
        let lines = records.iter().map(|record| Ok(serde_json::to_string(record)? + "\n"));
        let text = lines.collect::<serde_json::Result<String>>().map_err(Error::input)?;
        files::write(&self.0.join(files::safe_name("crate", &text, RECORDS_EXTENSION)), text)
    }

    /// Hands an error to the run, which Cargo would report only as its own failure.
    pub fn add_error(&self, error: &Error) -> Result<()> {
        files::write(&self.0.join(ERROR_FILE), error.to_string())
    }

    /// The records of all crates, in an order that does not depend on Cargo's scheduling.
    fn read_records(&self) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for entry in fs::read_dir(&self.0).map_err(|error| Error::file(&self.0, error))? {
            let path = entry.map_err(|error| Error::file(&self.0, error))?.path();
            if files::extension(&path) == RECORDS_EXTENSION {
                records.extend(record::read(&path)?);
            }
        }
        records.sort_by(|a, b| (&a.source, &a.function).cmp(&(&b.source, &b.function)));
        Ok(records)
    }
}

/// Runs `command`, which is Cargo and its arguments. `option_words` are the options of `session`.
pub(super) fn run_cargo(
    session: &Session,
    option_words: &[OsString],
    command: &[OsString],
) -> Result<Status> {
    let (cargo, args) = (&command[0], &command[1..]);
    let accesses = session.options.list_file_accesses();
    accesses.add_inputs(["Cargo.toml", "Cargo.lock"]).check_conflicts()?;
    let regcert = env::current_exe().map_err(|error| {
        Error::input(format_args!("cannot find regcert's own executable: {error}"))
    })?;
    check_version(cargo, args)?;
    check_no_other_wrapper(cargo, args, &regcert)?;

    let directory = tempfile::Builder::new().prefix("regcert-cargo-").tempdir();
    let directory = directory.map_err(|error| Error::file(&env::temp_dir(), error))?;
    let run = CargoRun(directory.path().to_owned());
    let link = run.0.join(WORKING_DIRECTORY_LINK);
    let working_directory =
        env::current_dir().map_err(|error| Error::file(Path::new("."), error))?;
    std::os::unix::fs::symlink(&working_directory, &link)
        .map_err(|error| Error::file(&link, error))?;
    // Records and reports must cover every crate, so their stamp is new each time. Otherwise it
    // is the directory on which the meaning of relative paths in the options depends.
    let Options { json, smtlib, reports, .. } = &session.options;
    let rebuilds_all = json.is_some() || smtlib.is_some() || reports.any();
    let stamp = if rebuilds_all { &run.0 } else { &working_directory };

    // This opens the file of records, so that a bad path fails before the build.
    let mut ledger = Ledger::new(session)?;
    let words = option_words.iter().map(|word| word.as_encoded_bytes());
    let options = shlex::bytes::try_join(words).map_err(Error::input)?;
    let exit_status = Command::new(cargo)
        .args(args)
        .env("RUSTC_WRAPPER", &regcert)
        .env(OPTIONS_VARIABLE, OsString::from_vec(options))
        .env(RUN_VARIABLE, &run.0)
        .env(STAMP_VARIABLE, stamp)
        .status()
        .map_err(|error| Error::file(Path::new(cargo), error))?;

    if let Ok(message) = fs::read_to_string(run.0.join(ERROR_FILE)) {
        return Err(Error::input(message));
    }
    run.read_records()?.iter().for_each(|record| ledger.restore(record));
    match ledger.finish()? {
        Status::Proved if !exit_status.success() => Ok(convert_exit_status(exit_status)),
        status => Ok(status),
    }
}

/// Cargo with the leading `+toolchain` of `args`, if there is one.
fn build_query(cargo: &OsStr, args: &[OsString]) -> Command {
    let mut command = Command::new(cargo);
    command.args(args.first().filter(|arg| arg.as_encoded_bytes().starts_with(b"+")));
    command.stdin(Stdio::null());
    command
}

/// An old Cargo does not ask the wrapper for rustc's version, and would reuse a plain build.
fn check_version(cargo: &OsStr, args: &[OsString]) -> Result<()> {
    let output = build_query(cargo, args).arg("--version").output();
    let output = output.map_err(|error| Error::file(Path::new(cargo), error))?;
    let banner = [output.stdout, output.stderr].concat();
    let banner = String::from_utf8_lossy(&banner);
    let minor = banner.strip_prefix("cargo 1.").and_then(|it| it.split('.').next()?.parse().ok());
    if minor >= Some(MINIMUM_MINOR_VERSION) {
        return Ok(());
    }
    Err(Error::input(format_args!(
        "regcert needs Cargo 1.{MINIMUM_MINOR_VERSION} or later, but `{} --version` says: {}",
        cargo.display(),
        banner.lines().next().unwrap_or("nothing")
    )))
}

/// Cargo has room for one wrapper, and replacing the user's could silently change the build.
fn check_no_other_wrapper(cargo: &OsStr, args: &[OsString], regcert: &Path) -> Result<()> {
    let (setting, wrapper) = match env::var_os("RUSTC_WRAPPER") {
        Some(wrapper) => ("RUSTC_WRAPPER", PathBuf::from(wrapper)),
        None => ("build.rustc-wrapper", query_configured_wrapper(cargo, args).unwrap_or_default()),
    };
    if wrapper.as_os_str().is_empty() || wrapper.file_name() == regcert.file_name() {
        return Ok(());
    }
    Err(Error::input(format_args!(
        "{setting} is `{}`, but regcert must be Cargo's wrapper to see every crate: remove that \
         setting, or run with an empty RUSTC_WRAPPER= to build without it",
        wrapper.display()
    )))
}

/// The value of `build.rustc-wrapper` in Cargo's configuration, with any `--config` in `args`.
fn query_configured_wrapper(cargo: &OsStr, args: &[OsString]) -> Option<PathBuf> {
    let mut query = build_query(cargo, args);
    let mut args = args.iter().take_while(|arg| *arg != "--");
    while let Some(arg) = args.next() {
        if arg == "--config" {
            query.arg(arg).args(args.next());
        } else if arg.as_encoded_bytes().starts_with(b"--config=") {
            query.arg(arg);
        }
    }
    // `cargo config` is unstable. The variable enables it for this query alone.
    query.env("RUSTC_BOOTSTRAP", "1").args(["-Zunstable-options", "config", "get"]);
    let output = query.args(["--format=json-value", "build.rustc-wrapper"]).output().ok()?;
    serde_json::from_slice(&output.stdout).ok()
}
