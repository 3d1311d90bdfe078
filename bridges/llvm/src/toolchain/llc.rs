//! llc generates the code of one module.

use super::arguments::{Arguments, get_values, strip_dashes};
use super::plugin::Host;
use super::{Invocation, Peer, Version, joined, locate};
use crate::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const VERSION_LABEL: &str = "LLVM version ";

/// Options that make llc print a text and exit.
const QUERIES: &[&str] = &["version", "h", "help", "help-hidden"];

/// The extensions that llc replaces to name its output. It appends to any other.
const INPUT_EXTENSIONS: &[&str] = &["ll", "bc", "mir"];

/// The line of `banner` that shows it to be llc's.
pub(super) fn version_line(banner: &str) -> Option<&str> {
    let line = banner.lines().find(|line| line.contains(VERSION_LABEL));
    line.filter(|_| banner.contains("Registered Targets"))
}

pub(super) fn invocation(
    llc: &Path,
    version_line: &str,
    args: &[OsString],
    peer: Option<Peer>,
) -> Result<Invocation, Error> {
    let version = Version::supported(VERSION_LABEL, version_line)?;
    let mut invocation = Invocation::plain(llc, version_line);
    let is_query =
        |arg: &OsString| strip_dashes(arg).is_some_and(|name| QUERIES.iter().any(|it| name == *it));
    // A later one may be another option's value, so the plugin is still loaded.
    if args.first().is_some_and(is_query) {
        return Ok(invocation.with_args(args));
    }
    let real = locate(llc);
    let host = Host { version, tools: real.as_deref().and_then(Path::parent), library: None };
    invocation.command.arg(joined("-load=", &host.plugin()?));
    invocation.command.args(peer.into_iter().flat_map(Peer::options));
    let Arguments { words, response_files, .. } = Arguments::expand(args, Path::new(""));
    let operands = list_operands(&words);
    let output = predict_output(&words, &operands);
    if words.iter().any(is_query) {
        invocation.images.extend(output.clone());
    } else {
        invocation.modules.push(output.clone());
    }
    invocation.outputs.extend(output);
    let standard_input = operands.is_empty().then(|| "-".into());
    invocation.inputs.extend(operands.into_iter().chain(standard_input).chain(response_files));
    Ok(invocation.with_args(args))
}

/// The arguments that name an existing file, apart from the output.
fn list_operands(args: &[OsString]) -> Vec<PathBuf> {
    let is_output =
        |index: usize| index > 0 && strip_dashes(&args[index - 1]).is_some_and(|it| it == "o");
    let operands = (0..args.len()).filter(|index| !is_output(*index));
    operands.map(|index| PathBuf::from(&args[index])).filter(|path| path.is_file()).collect()
}

fn predict_output(args: &[OsString], operands: &[PathBuf]) -> Option<PathBuf> {
    if let Some(named) = get_values("o", args).pop() {
        return (named != "-").then(|| named.to_owned());
    }
    let extension = match get_values("filetype", args).pop().and_then(Path::to_str) {
        Some("obj") => "o",
        Some("asm") | None => "s",
        Some(_) => return None,
    };
    let has_input_extension =
        |path: &&PathBuf| INPUT_EXTENSIONS.iter().any(|it| path.extension() == Some(it.as_ref()));
    match (operands.iter().find(has_input_extension), operands) {
        (Some(input), _) => Some(input.with_extension(extension)),
        (None, [input]) => Some(input.with_added_extension(extension)),
        (None, _) => None,
    }
}
