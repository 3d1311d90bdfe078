//! Protects an input that the command line names only as an output, such as an included header.
//!
//! The observer refuses a compiler's read of an existing output. clang's driver then deletes the
//! output of the failed job, so regcert keeps the file open in order to restore it.

use super::Invocation;
use crate::Error;
use crate::file_kind::FileKind;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// An output that exists before the run, and that may be an input too.
pub(crate) struct ExistingOutput {
    pub path: PathBuf,
    /// The device and inode numbers.
    pub id: (u64, u64),
    file: File,
}

impl ExistingOutput {
    /// Returns `None` unless `path` is a regular file with content.
    pub fn open(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok().filter(|it| it.is_file() && it.len() > 0)?;
        let id = (metadata.dev(), metadata.ino());
        Some(Self { path: path.to_owned(), id, file: File::open(path).ok()? })
    }

    /// Writes the file again, with its mode and modification time, if it has been deleted.
    pub fn restore(&self) -> Result<(), Error> {
        if self.path.exists() {
            return Ok(());
        }
        let copy_file = || {
            let (metadata, mut copy) = (self.file.metadata()?, File::create(&self.path)?);
            io::copy(&mut &self.file, &mut copy)?;
            copy.set_permissions(metadata.permissions())?;
            copy.set_modified(metadata.modified()?)
        };
        copy_file().map_err(|it| Error::io(format!("cannot restore {}", self.path.display()), it))
    }
}

impl Invocation {
    /// Opens the outputs that may be sources or static libraries.
    pub(crate) fn open_existing_outputs(&self) -> Vec<ExistingOutput> {
        let may_be_input = |path: &&PathBuf| {
            // rustc opens earlier crates, its own among them, while it searches for a dependency.
            let is_crate = path.extension().is_some_and(|it| it == "rlib" || it == "rmeta");
            !is_crate && matches!(FileKind::read(path), FileKind::Other | FileKind::Archive)
        };
        let outputs = self.outputs.iter().chain(&self.side_outputs).filter(may_be_input);
        outputs.filter_map(|path| ExistingOutput::open(path)).collect()
    }
}
