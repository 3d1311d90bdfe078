//! regcert as Cargo's `RUSTC_WRAPPER`.
//!
//! Cargo runs no wrapper for a crate that it considers fresh, so the wrapper takes part in Cargo's
//! fingerprints. It marks its answer to `rustc -vV`, which makes every crate of a plain build
//! stale. It adds its options, its certificates and itself to each crate's dependency file, which
//! makes that crate stale when the options change, a certificate is deleted or regcert is upgraded.

use super::cargo::{CargoRun, STAMP_VARIABLE};
use super::{Args, Compilation, convert_exit_status};
use crate::run::{Error, Result, Status, files};
use regcert_llvm::{Invocation, RustcOptions, RustcSetup};
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

pub(super) const OPTIONS_VARIABLE: &str = "REGCERT_OPTIONS";

fn has_file_name(word: Option<&OsString>, name: &str) -> bool {
    word.is_some_and(|word| Path::new(word).ends_with(name))
}

/// Whether `args`, which start with no command of regcert's, are those that Cargo gives a wrapper:
/// rustc and its arguments, after the workspace's wrapper if there is one.
pub fn is_wrapper_call(args: &[OsString]) -> bool {
    let program = args.first().map(Path::new).and_then(Path::file_name).unwrap_or_default();
    let program = program.to_string_lossy();
    !program.is_empty()
        && !program.starts_with('-')
        && (program.contains("rustc")
            || has_file_name(args.get(1), "rustc")
            || CargoRun::find().is_some())
}

/// The options of `compile` for a wrapper, which Cargo cannot pass as arguments.
pub fn read_wrapper_options() -> Result<Vec<OsString>> {
    let options = env::var_os(OPTIONS_VARIABLE).unwrap_or_default();
    let words = shlex::bytes::split(options.as_encoded_bytes())
        .ok_or_else(|| Error::input(format_args!("{OPTIONS_VARIABLE} has an unclosed quote")))?;
    Ok(words.into_iter().map(OsString::from_vec).collect())
}

pub(super) fn run_wrapper(args: Args) -> Result<Status> {
    let cargo_run = CargoRun::find();
    let status = wrap_rustc(args, cargo_run.as_ref());
    if let (Err(error), Some(run)) = (&status, cargo_run) {
        run.add_error(error)?;
    }
    status
}

fn wrap_rustc(mut args: Args, cargo_run: Option<&CargoRun>) -> Result<Status> {
    let command = args.command.clone();
    let is_clippy = has_file_name(command.first(), "clippy-driver") && command.len() > 1;
    if !is_clippy && has_file_name(command.get(1), "rustc") {
        return Err(Error::input(format_args!(
            "RUSTC_WORKSPACE_WRAPPER is `{}`, which could make code that regcert does not see: \
             unset it. Only clippy-driver may stand between regcert and rustc",
            command[0].display()
        )));
    }
    let (rustc, rustc_args) =
        (&command[usize::from(is_clippy)], &command[usize::from(is_clippy) + 1..]);
    if rustc_args == ["-vV"] {
        return print_marked_version(&command);
    }
    let options = RustcOptions::parse(rustc_args).map_err(Error::input)?;
    // With an empty cache rustc generates every codegen unit, and divides the crate as usual.
    let cache = options.get_incremental_directory().filter(|_| options.emits_code());
    let empty_cache = cache.map(|cache| {
        let created = fs::create_dir_all(cache).and_then(|()| tempfile::tempdir_in(cache));
        created.map_err(|error| Error::file(cache, error))
    });
    let empty_cache = empty_cache.transpose()?;
    let setup = RustcSetup {
        clippy_driver: is_clippy.then(|| Path::new(&command[0])),
        incremental_directory: empty_cache.as_ref().map(tempfile::TempDir::path),
    };
    let invocation = Invocation::for_rustc(Path::new(rustc), rustc_args, args.get_peer(), setup);
    let invocation = invocation.map_err(Error::input)?;
    cargo_run.map(|run| run.resolve_paths(&mut args.options)).transpose()?;
    super::check_files(&invocation, &args.options)?;
    if cargo_run.is_some() {
        // The run prints one summary and writes the reports, for all crates.
        (args.options.quiet, args.options.reports) = (true, Default::default());
    }
    let Compilation { status, records, certificates } = super::compile(args, invocation)?;
    cargo_run.map(|run| run.add_records(&records)).transpose()?;
    if let Some(path) =
        options.get_dep_info_path().filter(|it| status == Status::Proved && it.is_file())
    {
        extend_dep_info(&path, options.get_source(), &certificates)
            .map_err(|error| Error::file(&path, error))?;
    }
    Ok(status)
}

/// Answers `rustc -vV` with CR LF after the first line. Cargo's fingerprints hash the whole answer.
/// The hash in symbol and file names is of its lines, so the output equals a plain build's.
fn print_marked_version(command: &[OsString]) -> Result<Status> {
    let output = Command::new(&command[0]).args(&command[1..]).stderr(Stdio::inherit()).output();
    let output = output.map_err(|error| Error::file(Path::new(&command[0]), error))?;
    files::print(String::from_utf8_lossy(&output.stdout).replacen('\n', "\r\n", 1))?;
    Ok(if output.status.success() { Status::Proved } else { convert_exit_status(output.status) })
}

/// Adds `certificates`, regcert and its variables to the dependency file `path`.
fn extend_dep_info(path: &Path, source: Option<&Path>, certificates: &[PathBuf]) -> io::Result<()> {
    // Cargo rebuilds a crate if a prerequisite is newer than the start of its last build.
    if let Some(time) = source.and_then(|source| source.metadata().ok()?.modified().ok()) {
        certificates.iter().try_for_each(|it| File::open(it)?.set_modified(time))?;
    }
    let text = fs::read_to_string(path)?;
    // Cargo reads only the first rule.
    let (first_rule, rest) = text.split_once('\n').unwrap_or((&text, ""));
    let mut text = first_rule.to_owned();
    for prerequisite in certificates.iter().chain([&env::current_exe()?]) {
        let name = std::path::absolute(prerequisite)?.to_string_lossy().replace(' ', "\\ ");
        text += &format!(" {}", name.replace('\n', "\\n"));
    }
    text += &format!("\n{rest}\n");
    for name in [OPTIONS_VARIABLE, STAMP_VARIABLE] {
        let value = env::var_os(name).map(|value| format!("={}", value.display()));
        let value = value.unwrap_or_default().replace('\\', "\\\\");
        text += &format!("# env-dep:{name}{}\n", value.replace('\n', "\\n").replace('\r', "\\r"));
    }
    fs::write(path, text)
}
