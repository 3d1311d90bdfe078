//! The INPUT of a command: files of any kind that regcert reads, folders of them, or `-`.

use super::{Error, Outcome, Result, Subject, Worker, exec, files, llvm};
use crate::certificate::Passes;
use regcert_spec::{Unit, json, text};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// What a folder is searched for.
const EXTENSIONS: [&str; 4] = ["ra", "json", "ll", "bc"];

/// Reads the functions of a file, with the allocations by these allocators.
type Read = dyn Fn(&Path, &[String]) -> Result<Vec<Input>> + Send + Sync;

/// A kind of input that only another program, such as `regcert-wasm`, can read.
pub struct Format {
    /// The extensions of its files.
    pub extensions: &'static [&'static str],
    /// Reads one.
    pub read: Box<Read>,
}

static FORMAT: OnceLock<Format> = OnceLock::new();

/// Makes all commands of this process read `format` in place of regcert's own kinds of input.
pub fn set_format(format: Format) {
    assert!(FORMAT.set(format).is_ok(), "a process has one format");
}

/// One function of an input file.
pub struct Input {
    /// The file, as the user named it.
    pub source: Arc<str>,
    /// The function with the allocations that came with it or, if it is outside the model, the
    /// outcome that says so.
    pub unit: std::result::Result<Unit, Box<Outcome>>,
    /// By allocation: the compiler passes that made it. Empty if no compiler ran.
    pub passes: Vec<Arc<Passes>>,
}

impl Input {
    fn name(&self) -> &str {
        self.unit
            .as_ref()
            .map_or_else(|outcome| &outcome.record.function, |unit| &unit.function.name)
    }
}

impl<'a> Subject<'a> {
    /// The function of `unit`, with no compiler passes.
    pub fn of(source: &'a str, unit: &'a Unit, allocator: &'a str) -> Self {
        Self { source, target: &unit.target, function: &unit.function, allocator, passes: None }
    }
}

impl Worker<'_> {
    /// Proves the allocation at `position` among those that came with `unit`.
    pub fn prove_stored(
        &mut self,
        source: &str,
        unit: &Unit,
        passes: &[Arc<Passes>],
        position: usize,
    ) -> Result<Outcome> {
        let (made, passes) = (&unit.allocations[position], passes.get(position).map(Arc::as_ref));
        let allocator = if made.allocator.is_empty() { "unnamed" } else { &made.allocator };
        let subject = Subject { passes, ..Subject::of(source, unit, allocator) };
        self.prove(subject, &made.allocation, made.seconds.unwrap_or_default())
    }
}

/// The position in `unit` of the allocation by the subject's allocator.
pub fn stored(subject: Subject, unit: &Unit) -> Result<usize> {
    let name = subject.allocator;
    unit.allocations.iter().position(|made| made.allocator == name).ok_or_else(|| {
        subject.error(format_args!("it has no allocation by `{name}`; `capture` saves a peer's"))
    })
}

/// The files that [`read`] opens for `paths`, and those that `exec:` programs in `allocators` name.
pub fn list_files(paths: &[PathBuf], allocators: &[String]) -> Result<Vec<PathBuf>> {
    let mut files = files::expand(paths, get_extensions())?;
    files.extend(allocators.iter().flat_map(|allocator| exec::list_files(allocator)));
    Ok(files)
}

fn get_extensions() -> &'static [&'static str] {
    FORMAT.get().map_or(&EXTENSIONS, |format| format.extensions)
}

/// The functions of `paths` that are in `names`, or all if that is empty. Each file is read when
/// its turn comes. LLVM modules come with the allocations of the LLVM allocators in `allocators`,
/// or else with greedy's. A name that no function has is an error at the end.
pub fn read<'a>(
    paths: &[PathBuf],
    names: &'a [String],
    allocators: &'a [String],
) -> Result<impl Iterator<Item = Result<Input>> + Send + use<'a>> {
    let read_file: &Read = FORMAT.get().map_or(&read_file, |format| &format.read);
    let (files, pair) = match paths {
        [before, after] if paths.iter().all(|path| files::extension(path) == "mir") => {
            (Vec::new(), Some(llvm::read_mir(before, after)))
        }
        _ => (files::expand(paths, get_extensions())?, None),
    };
    let each_file = files.into_iter().map(move |path| read_file(&path, allocators));
    let mut inputs = pair.into_iter().chain(each_file).flat_map(|file| match file {
        Ok(inputs) => inputs.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    });
    let mut missing: BTreeSet<&str> = names.iter().map(String::as_str).collect();
    let is_wanted = move |name: &str| names.is_empty() || names.iter().any(|it| it == name);
    Ok(std::iter::from_fn(move || {
        let Some(input) = inputs.find(|it| it.as_ref().map_or(true, |it| is_wanted(it.name())))
        else {
            let name = missing.pop_first()?;
            return Some(Err(Error::input(format_args!("the input has no function `{name}`"))));
        };
        Some(input.inspect(|input| _ = missing.remove(input.name())))
    }))
}

fn read_file(path: &Path, allocators: &[String]) -> Result<Vec<Input>> {
    let source: Arc<str> = crate::certificate::format_source(path).into();
    let input = |unit| Input { source: source.clone(), unit: Ok(unit), passes: Vec::new() };
    let advice = match files::extension(path).as_str() {
        "ll" | "bc" => return llvm::read_module(path, allocators),
        "mir" => "MIR files come as a pair, with no other input: BEFORE.mir AFTER.mir",
        "c" | "cc" | "cpp" | "rs" => {
            "source code needs its compiler: `regcert compile COMPILER ARGS`"
        }
        "wasm" => "WebAssembly is for `regcert-wasm`",
        "cert" => "certificates are for `regcert recheck`",
        "jsonl" => "records are for `regcert report`",
        _ => return Ok(read_units(path)?.into_iter().map(input).collect()),
    };
    Err(Error::file(path, advice))
}

/// The functions of a `.ra` or `.json` file. There is at least one.
pub fn read_units(path: &Path) -> Result<Vec<Unit>> {
    let content = files::read_text(path)?;
    // Standard input has no extension to tell by, and no `.ra` file starts so.
    let is_json = files::extension(path) == "json" || content.trim_start().starts_with('{');
    let units = if is_json { json::parse(&content) } else { text::parse(&content) };
    match units {
        Ok(units) if units.is_empty() => Err(Error::file(path, "this file has no function")),
        Ok(units) => Ok(units),
        Err(error) if error.line == 0 => Err(Error::file(path, error)),
        Err(text::ParseError { message, line, column }) => {
            Err(Error::input(format_args!("{}:{line}:{column}: {message}", path.display())))
        }
    }
}

/// Writes `units` to `path`: as JSON if its name ends in `.json`, else as text.
pub fn write_units(path: &Path, units: &[Unit]) -> Result<()> {
    let is_json = files::extension(path) == "json";
    files::write(path, if is_json { json::print(units) } else { text::print(units) })
}
