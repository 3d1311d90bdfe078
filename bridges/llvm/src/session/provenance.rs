//! Decides from the files that a command's processes read and write whether a link contains machine
//! code that was generated without the plugin.
//!
//! A link passes if all of these hold:
//!
//! 1. Only a process with the plugin reads bitcode, be it a file or a member of an archive.
//! 2. Each object that this run creates and a linker reads comes from a process with the plugin,
//!    from an assembler that the driver planned, or from a tool that transforms other objects.
//! 3. No linker takes code from a ThinLTO cache or from a distributor.
//! 4. The image was written by a linker that the observer saw, and that read no pipe.

use crate::Error;
use crate::file_kind::{FileKind, find_bitcode};
use crate::toolchain::arguments::{Arguments, strip_dashes};
use crate::toolchain::{ExistingOutput, Observation};
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Linker options under which ThinLTO may take code from elsewhere.
const REUSING_OPTIONS: [&str; 2] = ["thinlto-cache-dir", "thinlto-distributor"];

/// The start of the name of each entry in a ThinLTO cache.
const CACHE_ENTRY_PREFIX: &str = "llvmcache-";

const LTO_ADVICE: &str = "regcert proves link-time code generation only when clang runs the lld of \
                          its own LLVM: link with `clang -fuse-ld=lld`, or compile without -flto";

/// A file's device, inode and creation time. The time distinguishes files that reuse an inode.
type FileId = (u64, u64, Option<SystemTime>);

fn get_file_id(metadata: &Metadata) -> FileId {
    (metadata.dev(), metadata.ino(), metadata.created().ok())
}

/// How a process opened a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    /// A write to a path that existed. It may change nothing, as that of `touch` does.
    Write,
    /// A write to a path that did not exist.
    Create,
}

/// A program that the command runs.
pub(super) struct Process {
    program: PathBuf,
    /// The first of [`REUSING_OPTIONS`] in the command line that it actually got.
    reusing_option: Option<&'static str>,
    /// A response file of that command line that cannot be read, and why.
    unreadable: Option<(PathBuf, io::Error)>,
    /// Whether it may be an lld that generates code from the bitcode in fat LTO objects. A later
    /// `--no-fat-lto-objects` does not count, since it may be the value of another option.
    uses_fat_objects: bool,
    has_plugin: bool,
    /// Whether it has read an object, an archive or bitcode.
    has_read_link_input: bool,
    /// Whether it has opened a pipe, whose content cannot be checked.
    has_read_pipe: bool,
}

impl Process {
    /// Its response files are relative to `directory`.
    pub fn new(program: PathBuf, args: &[OsString], directory: &Path) -> Self {
        let Arguments { words, unreadable, .. } = Arguments::expand(args, directory);
        let options = words.iter().filter_map(|word| strip_dashes(word)?.to_str());
        let reusing =
            REUSING_OPTIONS.iter().find(|it| options.clone().any(|name| name.starts_with(*it)));
        Self {
            program,
            reusing_option: reusing.copied(),
            unreadable,
            uses_fat_objects: words
                .iter()
                .any(|it| it.to_string_lossy().contains("--fat-lto-objects")),
            has_plugin: false,
            has_read_link_input: false,
            has_read_pipe: false,
        }
    }
}

/// What the processes of one command have read and written so far.
pub(super) struct Provenance<'a> {
    observation: &'a Observation,
    existing_outputs: &'a [ExistingOutput],
    /// The members of `existing_outputs` that a compiler has tried to read.
    pub read_outputs: Vec<&'a ExistingOutput>,
    processes: Vec<Process>,
    /// The paths that did not exist before the command wrote them, or that a compiler replaced.
    created_paths: HashSet<PathBuf>,
    /// Each write in order: the index of the process, the path and the file.
    writes: Vec<(usize, PathBuf, FileId)>,
    /// The index of the process that wrote each file last.
    last_writers: HashMap<FileId, usize>,
}

impl<'a> Provenance<'a> {
    pub fn new(observation: &'a Observation, existing_outputs: &'a [ExistingOutput]) -> Self {
        Self {
            observation,
            existing_outputs,
            read_outputs: Vec::new(),
            created_paths: HashSet::new(),
            processes: Vec::new(),
            writes: Vec::new(),
            last_writers: HashMap::new(),
        }
    }

    /// Returns the index of `process`.
    pub fn add_process(&mut self, process: Process) -> usize {
        self.processes.push(process);
        self.processes.len() - 1
    }

    /// A process may load the plugin at any time.
    pub fn set_has_plugin(&mut self, process: usize, has_plugin: bool) {
        self.processes[process].has_plugin = has_plugin;
    }

    pub fn record_pipe_read(&mut self, reader: usize) {
        self.processes[reader].has_read_pipe = true;
    }

    pub fn record_write(
        &mut self,
        writer: usize,
        path: PathBuf,
        metadata: &Metadata,
        access: Access,
    ) {
        if access == Access::Create || self.processes[writer].has_plugin || self.is_compiler(writer)
        {
            self.created_paths.insert(path.clone());
        }
        self.last_writers.insert(get_file_id(metadata), writer);
        self.writes.push((writer, path, get_file_id(metadata)));
    }

    fn is_compiler(&self, process: usize) -> bool {
        self.observation.compilers.contains(&self.processes[process].program)
    }

    /// Fails if `reader` is a compiler, and the file is one that the command is to overwrite. A
    /// linker is exempt, because lld opens its earlier output in order to delete it.
    pub fn check_not_output(&mut self, reader: usize, metadata: &Metadata) -> Result<(), Error> {
        let is_input =
            self.is_compiler(reader) && !self.last_writers.contains_key(&get_file_id(metadata));
        let id = (metadata.dev(), metadata.ino());
        let Some(output) = self.existing_outputs.iter().find(|it| is_input && it.id == id) else {
            return Ok(());
        };
        self.read_outputs.push(output);
        Err(Error::Toolchain(format!(
            "the compiler's output `{}` would overwrite a file that the compiler reads; choose \
             another output path",
            output.path.display()
        )))
    }

    /// Applies rules 1 to 3 to an object, archive or bitcode file that the process `reader` opened.
    pub fn check_read(&mut self, reader: usize, path: &Path, file: &File) -> Result<(), Error> {
        // An existing output is reported whatever its content is.
        if !self.observation.checks_links
            || FileKind::read_file(file).is_ok_and(|it| it == FileKind::Other)
        {
            return Ok(());
        }
        self.processes[reader].has_read_link_input = true;
        let process = &self.processes[reader];
        let (program, shown_path) = (process.program.display(), path.display());
        let refuse = |cause| Err(Error::Unseen(cause));
        if let Some((file, error)) = &process.unreadable {
            return refuse(format!(
                "cannot check the response file {} of `{program}`: {error}",
                file.display()
            ));
        }
        // Without the plugin, rule 1 leaves these options no bitcode to act on.
        if let Some(option) = process.reusing_option.filter(|_| process.has_plugin) {
            return refuse(format!(
                "--{option} lets the linker use code that regcert does not see: drop it"
            ));
        }
        if path.file_name().is_some_and(|it| it.to_string_lossy().starts_with(CACHE_ENTRY_PREFIX)) {
            return refuse(format!(
                "`{program}` takes code that regcert does not see from {shown_path}: turn the \
                 ThinLTO cache off"
            ));
        }
        if !process.has_plugin {
            match find_bitcode(file, process.uses_fat_objects) {
                Ok(None) => {}
                Ok(Some(member)) => {
                    return refuse(format!(
                        "`{program}` reads the LLVM bitcode in {shown_path}{member}. {LTO_ADVICE}"
                    ));
                }
                Err(error) => {
                    return refuse(format!("cannot check {shown_path} for bitcode: {error}"));
                }
            }
        }
        let metadata = file.metadata().map_err(|error| Error::io(path.display(), error))?;
        match self.last_writers.get(&get_file_id(&metadata)) {
            Some(&writer) if !self.is_accounted_for(path, file, writer, reader) => refuse(format!(
                "`{}` generated {shown_path} during the link, without regcert's plugin. \
                 {LTO_ADVICE}",
                self.processes[writer].program.display()
            )),
            _ => Ok(()),
        }
    }

    /// Rule 2. A linker that reads an object which it wrote itself has run an LTO plugin.
    fn is_accounted_for(&self, path: &Path, file: &File, writer: usize, reader: usize) -> bool {
        let Process { has_plugin, has_read_link_input, .. } = self.processes[writer];
        let mut planned = self.observation.assembler_outputs.iter();
        has_plugin
            || has_read_link_input && writer != reader
            || planned.any(|expected| is_same_name(expected, path))
            // Bitcode has no machine code yet, and rule 1 applies to its reader.
            || find_bitcode(file, false).is_ok_and(|member| member.is_some_and(|it| it.is_empty()))
    }

    /// Rule 4, for an `image` that this run has written.
    pub fn check_image(&self, image: &Path) -> Result<(), Error> {
        let (real_path, id) = (image.canonicalize().ok(), image.metadata().ok());
        let id = id.as_ref().map(get_file_id);
        let writes = self
            .writes
            .iter()
            .filter(|(_, path, file)| Some(*file) == id || Some(path) == real_path.as_ref());
        let is_observed = writes.map(|(writer, ..)| &self.processes[*writer]).any(|process| {
            let is_linker =
                process.has_read_link_input || self.observation.linkers.contains(&process.program);
            process.has_plugin || is_linker && !process.has_read_pipe
        });
        if is_observed || !self.observation.checks_links {
            return Ok(());
        }
        Err(Error::Unseen(format!(
            "regcert did not see which files were linked into {}, so it may hold code that is not \
             proved. Use a dynamically linked linker, with no cache in front of it and no pipe \
             among its inputs, and keep LD_PRELOAD and the REGCERT_ variables in its environment",
            image.display()
        )))
    }

    /// The executables and shared libraries that a linker of the command wrote.
    pub fn list_linked_images(&self) -> Vec<PathBuf> {
        let mut files = self.list_written_files();
        files.retain(|it| FileKind::read(it) == FileKind::Image && self.check_image(it).is_ok());
        files.sort();
        files.dedup();
        files
    }

    /// The paths that still name a file which a process of the command created.
    pub fn list_created_files(&self) -> Vec<PathBuf> {
        self.list_written_files().into_iter().filter(|it| self.created_paths.contains(it)).collect()
    }

    fn list_written_files(&self) -> Vec<PathBuf> {
        let is_current = |path: &Path, id| path.metadata().is_ok_and(|it| get_file_id(&it) == id);
        let current = self.writes.iter().filter(|(_, path, id)| is_current(path, *id));
        current.map(|(_, path, _)| path.clone()).collect()
    }
}

/// Whether the file names are equal, but for the six random digits of a temporary `name-1f2e3d.o`.
fn is_same_name(expected: &Path, actual: &Path) -> bool {
    let get_pattern = |path: &Path| {
        let stem = path.file_stem()?.to_string_lossy().into_owned();
        let is_random = |it: &str| it.len() == 6 && it.bytes().all(|byte| byte.is_ascii_hexdigit());
        Some(match stem.rsplit_once('-') {
            Some((prefix, suffix)) if is_random(suffix) => (prefix.to_owned(), true),
            _ => (stem, false),
        })
    };
    expected.extension() == actual.extension() && get_pattern(expected) == get_pattern(actual)
}
