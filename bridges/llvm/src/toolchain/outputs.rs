//! Decides which files a failed run may delete.
//!
//! A file is deleted only if this run wrote it, or if it is an earlier build's machine code that
//! this run was about to replace. An input is never deleted.

use super::Invocation;
use crate::Error;
use crate::file_kind::FileKind;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// File times come from a clock that lags by up to one tick of the kernel's timer.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// What changes when a file is written or replaced: its device, inode, size and modification time.
type FileState = (u64, u64, u64, Option<SystemTime>);

/// `None` unless `path` leads to a regular file.
fn get_state(path: &Path) -> Option<FileState> {
    let metadata = path.metadata().ok().filter(fs::Metadata::is_file)?;
    Some((metadata.dev(), metadata.ino(), metadata.size(), metadata.modified().ok()))
}

/// The file system just before the compiler starts, and what the observer has seen since.
#[derive(Debug)]
pub(crate) struct Snapshot {
    start_time: SystemTime,
    output_states: Vec<(PathBuf, Option<FileState>)>,
    /// The device and inode numbers of the inputs.
    input_ids: Vec<(u64, u64)>,
    /// The files that the compiler and its child processes have created.
    pub created_files: Vec<PathBuf>,
}

impl Snapshot {
    pub fn take(invocation: &Invocation) -> Self {
        let inputs = invocation.inputs.iter().filter_map(|path| get_state(path));
        Self {
            start_time: SystemTime::now() - CLOCK_TICK,
            output_states: invocation
                .outputs
                .iter()
                .chain(&invocation.side_outputs)
                .map(|it| (it.clone(), get_state(it)))
                .collect(),
            input_ids: inputs.map(|(device, inode, ..)| (device, inode)).collect(),
            created_files: Vec::new(),
        }
    }

    /// Whether the expected output `path` had the device and inode numbers `id` before the run.
    pub fn had_id(&self, path: &Path, id: (u64, u64)) -> bool {
        let mut states = self.output_states.iter().filter(|(it, _)| it == path);
        states.any(|(_, state)| state.is_some_and(|(device, inode, ..)| (device, inode) == id))
    }

    /// Keeps `path` from being deleted.
    pub fn add_input(&mut self, path: &Path) {
        self.input_ids.extend(get_state(path).map(|(device, inode, ..)| (device, inode)));
    }

    /// Adds an output that was not expected, and that the observer saw this run write.
    pub fn add_written_output(&mut self, path: &Path) {
        self.output_states.push((path.to_owned(), None));
    }

    /// Whether the expected output `path` is a file that this run wrote.
    pub fn was_written(&self, path: &Path) -> bool {
        let state = get_state(path);
        state.is_some() && self.output_states.iter().any(|(it, old)| it == path && *old != state)
    }

    fn is_recent(&self, path: &Path) -> bool {
        get_state(path).is_some_and(|(.., time)| time >= Some(self.start_time))
    }

    fn remove_file(&self, path: &Path) -> Result<(), Error> {
        match get_state(path) {
            Some((device, inode, ..)) if !self.input_ids.contains(&(device, inode)) => {
                let context = || format!("cannot remove {}", path.display());
                fs::remove_file(path).map_err(|error| Error::io(context(), error))
            }
            _ => Ok(()),
        }
    }
}

impl Invocation {
    /// Deletes the machine code that this run wrote, be it whole or half-written, and the precedent
    /// that led regcert to expect it.
    pub fn remove_outputs(&self) -> Result<(), Error> {
        // Others may be removing or replacing it too.
        self.precedent.iter().for_each(|file| _ = fs::remove_file(file));
        let Some(snapshot) = &self.snapshot else { return Ok(()) };
        let is_code = |path: &&PathBuf| {
            path.extension().is_some_and(|it| it == "o" || it == "s") || has_machine_code(path)
        };
        let temp_files = self
            .outputs
            .iter()
            .chain(&self.codeless_outputs)
            .flat_map(|output| list_temp_files(output));
        let mut files = Vec::from_iter(temp_files);
        files.extend(snapshot.created_files.iter().filter(is_code).cloned());
        files.retain(|path| snapshot.is_recent(path));
        for output in self.outputs.iter().filter(|output| snapshot.was_written(output)) {
            // A compiler may write through a symbolic link. A link into /dev or /proc, such as
            // /dev/stdout, leads to a file that the caller opened.
            let is_stream = |path: &Path| path.starts_with("/dev/fd") || path.starts_with("/proc");
            if !is_stream(output) && !output.read_link().is_ok_and(|target| is_stream(&target)) {
                files.extend(output.canonicalize());
            }
        }
        files.iter().try_for_each(|path| snapshot.remove_file(path))
    }

    /// Deletes the earlier build's file at `output`, one of [`Self::outputs`], if it is what this
    /// command makes there: an object by content or by name, or machine code in place of an image.
    pub fn remove_stale_output(&self, output: &Path) -> Result<(), Error> {
        let is_product = output.extension().is_some_and(|it| it == "o")
            || FileKind::read(output) == FileKind::Object
            || self.images.iter().any(|image| image == output) && has_machine_code(output);
        match &self.snapshot {
            Some(snapshot) if is_product && !output.is_symlink() => snapshot.remove_file(output),
            _ => Ok(()),
        }
    }
}

fn has_machine_code(path: &Path) -> bool {
    matches!(FileKind::read(path), FileKind::Object | FileKind::Image | FileKind::Archive)
}

/// The files that clang and lld write first and then rename to `output`, such as `a-1f2e3d4c.o.tmp`
/// and `a.out.tmp1f2e3d4`.
fn list_temp_files(output: &Path) -> impl Iterator<Item = PathBuf> {
    let stem = output.file_stem().unwrap_or_default().display();
    let extension = output.extension().map(|it| format!(".{}", it.display())).unwrap_or_default();
    let patterns = [
        (format!("{stem}-"), 8, format!("{extension}.tmp")),
        (format!("{stem}{extension}.tmp"), 7, String::new()),
    ];
    let is_temp_file = move |file: &fs::DirEntry| {
        let name = file.file_name().to_string_lossy().into_owned();
        patterns.iter().any(|(prefix, digit_count, suffix)| {
            let random = name.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
            random.is_some_and(|it| {
                it.len() == *digit_count && it.bytes().all(|byte| byte.is_ascii_hexdigit())
            })
        })
    };
    let files = fs::read_dir(output.with_file_name(".")).into_iter().flatten().flatten();
    files.filter(is_temp_file).map(|file| file.path())
}
