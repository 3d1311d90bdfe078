//! Detects a compiler cache among the programs that started this process.

use crate::run::{Error, Options, Result};
use std::fs;

/// Programs that replay a stored result in place of running their command.
const COMPILER_CACHES: [&str; 4] = ["ccache", "sccache", "buildcache", "cachepot"];

/// The file name of the executable of each ancestor, from the parent up. It is empty if unreadable.
fn list_ancestor_names() -> impl Iterator<Item = String> {
    let get_parent = |pid: &u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        // The name in parentheses, which may contain spaces, precedes the state and the parent.
        status.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()
    };
    std::iter::successors(Some(std::os::unix::process::parent_id()), get_parent).map(|pid| {
        let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
        program.file_name().unwrap_or_default().to_string_lossy().into_owned()
    })
}

/// Fails if a compiler cache could store this run, whose `options` ask for files that a cache hit
/// would not restore. When its preprocessor run fails, ccache executes the command uncached.
pub(super) fn check_no_compiler_cache(options: &Options) -> Result<()> {
    let writes_results =
        [&options.json, &options.certificates, &options.smtlib].iter().any(|path| path.is_some());
    if !writes_results && !options.reports.any() {
        return Ok(());
    }
    match list_ancestor_names().find(|name| COMPILER_CACHES.contains(&name.as_str())) {
        Some(cache) => Err(Error::input(format_args!(
            "{cache} runs regcert, and a cache hit would restore the object without its \
             certificate, records or reports: remove {cache} from this command"
        ))),
        None => Ok(()),
    }
}
