//! Refuses a command whose outputs would overwrite its inputs or one another.

use super::resolve::{get_descriptor, resolve_path};
use super::{is_safe_name, is_stream};
use crate::run::{Error, Result};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The files that one command reads and writes. A command lists them all, and calls
/// [`Self::check_conflicts`] before its first write.
///
/// `-` is standard input as an input, and standard output as an output. Each `option` is the name
/// by which messages refer to an output, such as `--csv`.
#[derive(Default)]
#[must_use = "nothing is checked before `check_conflicts` is called"]
pub struct FileAccesses(Vec<Access>);

struct Access {
    path: PathBuf,
    option: &'static str,
    mode: Mode,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Read,
    /// Records are read from the file, so appending more of them is harmless.
    ReadRecords,
    Replace,
    AppendRecords,
    /// The path is a directory, which gets files with this extension, named by `safe_name`.
    Generate(&'static str),
}

impl FileAccesses {
    /// Adds files that the command reads. An input directory must be expanded first.
    pub fn add_inputs(self, paths: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        self.add(paths, "the input", Mode::Read)
    }

    /// Adds a file of records that the command reads, and may also append to.
    pub fn add_baseline(self, path: Option<impl AsRef<Path>>) -> Self {
        self.add(path, "--baseline", Mode::ReadRecords)
    }

    /// Adds files that the command creates or replaces.
    pub fn add_outputs(
        self,
        option: &'static str,
        paths: impl IntoIterator<Item: AsRef<Path>>,
    ) -> Self {
        self.add(paths, option, Mode::Replace)
    }

    /// Adds standard output, which the shell may have redirected to one of the other files.
    pub fn add_standard_output(self) -> Self {
        self.add_outputs("", ["-"])
    }

    /// Adds a file that the command appends records to.
    pub fn add_record_output(self, option: &'static str, path: Option<impl AsRef<Path>>) -> Self {
        self.add(path, option, Mode::AppendRecords)
    }

    /// Adds a directory that gets files with `extension`, named by [`safe_name`](super::safe_name).
    /// An empty `extension` says that no file in the directory is replaced.
    pub fn add_output_directory(
        self,
        option: &'static str,
        path: Option<impl AsRef<Path>>,
        extension: &'static str,
    ) -> Self {
        self.add(path, option, Mode::Generate(extension))
    }

    fn add(
        mut self,
        paths: impl IntoIterator<Item: AsRef<Path>>,
        option: &'static str,
        mode: Mode,
    ) -> Self {
        let to_access = |path: &Path| Access { path: path.to_owned(), option, mode };
        self.0.extend(paths.into_iter().map(|path| to_access(path.as_ref())));
        self
    }

    /// Fails if an output is the same file as an input or as another output, under any name.
    /// Devices and pipes have no content to lose, so they never conflict.
    pub fn check_conflicts(self) -> Result<()> {
        let mut files = Vec::new();
        for access in &self.0 {
            match ResolvedFile::new(access) {
                Ok(file) => files.extend(file),
                Err(error) if access.is_output() => return Err(Error::file(&access.path, error)),
                // Reading the input reports this error.
                Err(_) => {}
            }
        }
        for (index, output) in files.iter().enumerate().filter(|(_, it)| it.access.is_output()) {
            let link_targets = output.find_generated_link_targets();
            let conflicts = |other: &&ResolvedFile| {
                output.overwrites(other) || link_targets.contains(&other.path)
            };
            if let Some(other) = files[..index].iter().chain(&files[index + 1..]).find(conflicts) {
                return Err(Error::input(format_args!(
                    "{} would overwrite {}; choose another output path",
                    output.access.describe(),
                    other.access.describe()
                )));
            }
        }
        Ok(())
    }
}

impl Access {
    fn is_output(&self) -> bool {
        !matches!(self.mode, Mode::Read | Mode::ReadRecords)
    }

    fn is_directory(&self) -> bool {
        matches!(self.mode, Mode::Generate(_))
    }

    fn is_stream(&self) -> bool {
        is_stream(&self.path) && !self.is_directory()
    }

    fn describe(&self) -> String {
        match (self.is_stream(), self.is_output()) {
            (true, true) => "standard output".to_owned(),
            (true, false) => "the file on standard input".to_owned(),
            (false, _) => format!("{} `{}`", self.option, self.path.display()),
        }
    }
}

/// A regular file or a directory, which may not exist yet.
struct ResolvedFile<'a> {
    access: &'a Access,
    path: PathBuf,
    /// The device and inode numbers, if the file exists.
    inode: Option<(u64, u64)>,
}

impl<'a> ResolvedFile<'a> {
    /// Returns `None` for a device or a pipe.
    fn new(access: &'a Access) -> std::io::Result<Option<Self>> {
        let path = resolve_path(match (access.is_stream(), access.is_output()) {
            (true, true) => Path::new("/dev/stdout"),
            (true, false) => Path::new("/dev/stdin"),
            (false, _) => &access.path,
        })?;
        let metadata = path.metadata().ok();
        let is_directory = metadata.as_ref().is_some_and(|metadata| metadata.is_dir())
            || access.path.as_os_str().as_encoded_bytes().ends_with(b"/");
        if is_directory && access.is_output() && !access.is_directory() {
            return Err(std::io::Error::from_raw_os_error(libc::EISDIR));
        }
        let is_special = metadata.as_ref().is_some_and(|it| !it.is_file() && !it.is_dir());
        let inode = metadata.map(|metadata| (metadata.dev(), metadata.ino()));
        Ok((!is_special).then_some(Self { access, path, inode }))
    }

    /// Whether writing this output damages `other`.
    fn overwrites(&self, other: &Self) -> bool {
        let is_same = self.path == other.path || self.inode.is_some() && self.inode == other.inode;
        match (self.access.mode, other.access.mode) {
            (Mode::Generate(_), Mode::Generate(_)) => false,
            (Mode::Generate(_), _) => is_same || self.may_generate(&other.path),
            (Mode::AppendRecords, Mode::ReadRecords) => false,
            // Writes to one file descriptor follow one another, as they do in a pipe.
            _ if other.access.is_output() && get_descriptor(&self.path).is_some() => {
                is_same && get_descriptor(&other.path).is_none()
            }
            _ => is_same || other.path.starts_with(&self.path),
        }
    }

    /// Whether this is an output directory in which the command may write the file `path`.
    fn may_generate(&self, path: &Path) -> bool {
        matches!(self.access.mode, Mode::Generate(extension)
            if path.parent() == Some(&self.path) && is_safe_name(path, extension))
    }

    /// The targets of the symbolic links in this output directory that a write may go through.
    fn find_generated_link_targets(&self) -> Vec<PathBuf> {
        if !matches!(self.access.mode, Mode::Generate(extension) if !extension.is_empty()) {
            return Vec::new();
        }
        let entries = self.path.read_dir().into_iter().flatten().flatten();
        let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        let links = links.map(|entry| entry.path()).filter(|path| self.may_generate(path));
        links.filter_map(|path| resolve_path(&path).ok()).collect()
    }
}
