//! Recognises a compiler, and turns a command line for it into one that loads the plugin.

pub(crate) mod arguments;
mod cache;
mod clang;
mod existing_output;
mod headers;
mod job;
mod llc;
mod outputs;
mod peer;
mod plugin;
mod precedent;
mod rustc;
mod rustc_options;
mod version;

pub(crate) use existing_output::ExistingOutput;
pub(crate) use outputs::Snapshot;
pub use peer::Peer;
pub use rustc::RustcSetup;
pub use rustc_options::RustcOptions;

use crate::Error;
use clang::Answer;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use version::{Version, unsupported};

/// A compiler's command line with the plugin added, and what running it must produce.
#[derive(Debug)]
pub struct Invocation {
    pub(crate) command: Command,
    /// The compiler's own line about its version.
    pub compiler_version: String,
    /// For each module that must be seen, in order: the file where its code ends up, if known.
    pub(crate) modules: Vec<Option<PathBuf>>,
    /// By the module's number, the object that an assembler makes of what the compiler writes.
    pub(crate) assembled: Vec<(usize, PathBuf)>,
    /// The files that each hold the code of any further modules: a link's, or a crate's.
    pub(crate) images: Vec<PathBuf>,
    /// How many processes must report that they have loaded the plugin, apart from `modules`.
    pub(crate) loads: usize,
    /// Every file that will hold machine code.
    pub(crate) outputs: Vec<PathBuf>,
    /// The other files that the command line names as outputs.
    side_outputs: Vec<PathBuf>,
    /// The outputs of the compiler jobs that are expected to generate no machine code.
    pub(crate) codeless_outputs: Vec<PathBuf>,
    /// The driver's output, if an option of the linker overrides it. The link does not write it,
    /// but the driver deletes it when the link fails.
    pub(crate) overridden_output: Option<PathBuf>,
    /// The files that the command line names as inputs.
    inputs: Vec<PathBuf>,
    /// The file in the cache on which these expectations rest, if clang was not asked.
    pub(crate) precedent: Option<PathBuf>,
    /// `None` if the command runs no linker, every compiler loads the plugin by an option, and no
    /// existing output may be an input.
    pub(crate) observation: Option<Observation>,
    /// `None` until the compiler is started.
    pub(crate) snapshot: Option<Snapshot>,
}

/// How a command runs under the observer, the preloaded library that reports file accesses.
#[derive(Debug, Default)]
pub(crate) struct Observation {
    pub library: PathBuf,
    /// The plugin that the observer loads into each program in `plugin_hosts`.
    pub plugin: Option<PathBuf>,
    pub plugin_hosts: Vec<PathBuf>,
    /// Whether the rules for links apply to the command.
    pub checks_links: bool,
    /// The programs that compile or assemble, with symbolic links followed.
    pub compilers: Vec<PathBuf>,
    /// The programs that the driver runs to link, with symbolic links followed.
    pub linkers: Vec<PathBuf>,
    /// The objects that the driver has an assembler write. Temporary ones have a random suffix.
    pub assembler_outputs: Vec<PathBuf>,
}

impl Invocation {
    /// Checks `compiler`, and builds the plugin for it if this is the first use. `peer` replaces
    /// the allocator that the arguments would select.
    pub fn new(compiler: &Path, args: &[OsString], peer: Option<Peer>) -> Result<Self, Error> {
        Self::identify_compiler(compiler, args, peer).map(Self::normalize_files)
    }

    /// Does what [`Self::new`] does, for a compiler that is known to be rustc.
    pub fn for_rustc(
        rustc: &Path,
        args: &[OsString],
        peer: Option<Peer>,
        setup: RustcSetup,
    ) -> Result<Self, Error> {
        rustc::invocation(rustc, args, peer, setup).map(Self::normalize_files)
    }

    fn identify_compiler(
        compiler: &Path,
        args: &[OsString],
        peer: Option<Peer>,
    ) -> Result<Self, Error> {
        let path = compiler.display();
        if locate(compiler).is_none() {
            return Err(unsupported(&format!("there is no program `{path}`")));
        }
        // Starting clang is slow, and its dry run also says what it is.
        let name = compiler.file_name().unwrap_or_default().to_string_lossy();
        if name.contains("clang")
            && let Answer::Jobs(dry_run) = clang::query_driver(compiler, args)?
        {
            return dry_run.invocation(compiler, args, peer);
        }
        let banner = output_of(Command::new(compiler).arg("--version"))?.stdout;
        let banner = String::from_utf8_lossy(&banner);
        if let Some(line) = clang::version_line(&banner) {
            match clang::query_driver(compiler, args)? {
                Answer::Jobs(dry_run) => dry_run.invocation(compiler, args, peer),
                Answer::EarlyExit => Ok(clang::build_query(compiler, line, args)),
                Answer::Other => Err(Error::Unseen(format!(
                    "`{path} -###` prints no jobs on standard error, so regcert cannot tell what \
                     code it generates: name clang itself"
                ))),
            }
        } else if let Some(line) = llc::version_line(&banner) {
            llc::invocation(compiler, line, args, peer)
        } else if rustc::version_line(&banner).is_some() {
            rustc::invocation(compiler, args, peer, RustcSetup::default())
        } else {
            let says = banner.lines().next().unwrap_or("nothing");
            Err(unsupported(&format!(
                "`{path}` is not clang, llc, rustc or cargo (its --version says: {says})"
            )))
        }
    }

    /// Lists each output once, and keeps only the inputs that exist.
    fn normalize_files(mut self) -> Self {
        self.inputs.retain(|path| path == "-" || path.is_file());
        self.side_outputs.retain(|path| !self.outputs.contains(path));
        for files in [&mut self.inputs, &mut self.outputs, &mut self.side_outputs] {
            files.sort();
            files.dedup();
        }
        self
    }

    /// Every file that would hold the command's machine code.
    pub fn outputs(&self) -> &[PathBuf] {
        &self.outputs
    }

    /// The other files that the command would write, such as bitcode and dependency files.
    pub fn side_outputs(&self) -> &[PathBuf] {
        &self.side_outputs
    }

    /// The existing files that the command line names as inputs. `-` is standard input.
    pub fn inputs(&self) -> &[PathBuf] {
        &self.inputs
    }

    /// How many modules the command line names. A linker or rustc may make more.
    pub fn named_modules(&self) -> usize {
        self.modules.len()
    }

    /// The file where the code of the module numbered `module` ends up, if it is known.
    pub fn output_of(&self, module: usize) -> Option<&Path> {
        self.list_outputs_of(module).first().copied()
    }

    /// All such files that this run wrote. A crate of several types has one for each.
    pub fn list_outputs_of(&self, module: usize) -> Vec<&Path> {
        let paths = self.modules.get(module).map_or(&self.images[..], Option::as_slice);
        let was_written =
            |path: &&Path| self.snapshot.as_ref().is_some_and(|it| it.was_written(path));
        paths.iter().map(PathBuf::as_path).filter(was_written).collect()
    }

    fn plain(compiler: &Path, version: &str) -> Self {
        Self {
            command: Command::new(compiler),
            compiler_version: version.trim().to_owned(),
            modules: Vec::new(),
            assembled: Vec::new(),
            images: Vec::new(),
            loads: 0,
            outputs: Vec::new(),
            side_outputs: Vec::new(),
            codeless_outputs: Vec::new(),
            overridden_output: None,
            inputs: Vec::new(),
            precedent: None,
            observation: None,
            snapshot: None,
        }
    }

    fn with_args(mut self, args: &[OsString]) -> Self {
        self.command.args(args);
        self
    }
}

/// The llc that reads files for commands that name no compiler.
pub(crate) fn default_llc() -> PathBuf {
    let versioned = PathBuf::from(format!("llc-{}", Version::SUPPORTED));
    let found = || locate_link(&versioned).or_else(|| locate_link(Path::new("llc")));
    env::var_os("REGCERT_LLC").map(PathBuf::from).or_else(found).unwrap_or(versioned)
}

/// The file that running `program` would start.
fn locate_link(program: &Path) -> Option<PathBuf> {
    if program.components().count() > 1 {
        return program.is_file().then(|| program.to_owned());
    }
    let folders = env::var_os("PATH")?;
    env::split_paths(&folders).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// The same, with symbolic links followed.
fn locate(program: &Path) -> Option<PathBuf> {
    locate_link(program)?.canonicalize().ok()
}

fn output_of(command: &mut Command) -> Result<Output, Error> {
    command.stdin(Stdio::null()).output().map_err(|error| cannot_run(command, error))
}

pub(crate) fn cannot_run(command: &Command, error: std::io::Error) -> Error {
    Error::io(format!("cannot run `{}`", command.get_program().display()), error)
}

/// What a command that must succeed prints.
fn stdout_of(command: &mut Command) -> Result<String, Error> {
    let output = output_of(command)?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        let program = command.get_program().display();
        return Err(Error::Toolchain(format!("`{program}` failed:\n{}", complaint.trim_end())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// An option whose value is a path.
fn joined(option: &str, path: &Path) -> OsString {
    OsString::from_iter([option.as_ref(), path.as_os_str()])
}
