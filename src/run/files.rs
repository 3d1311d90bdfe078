//! Reading files, and writing them whole or not at all.

mod conflicts;
mod resolve;

pub use conflicts::FileAccesses;

use super::{Error, Result};
use resolve::{get_descriptor, resolve_path};
use sha2::{Digest, Sha256};
use std::fs::{File, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

/// A file of text, or the content of a certificate, has fewer bytes.
pub const BYTE_LIMIT: u64 = 4 << 30;
/// The number of hexadecimal digits in a name from [`safe_name`].
const HASH_DIGIT_COUNT: usize = 12;

/// Whether `path` is `-`, which stands for a standard stream.
pub fn is_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Whether the output `path` is standard output, as `-` and `/dev/stdout` are.
pub fn is_standard_output(path: &Path) -> bool {
    let descriptor = resolve_path(path).ok().and_then(|resolved| get_descriptor(&resolved));
    is_stream(path) || descriptor == Some(libc::STDOUT_FILENO)
}

/// The bytes of a file.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| Error::file(path, error))
}

/// The text of a file, or of standard input.
pub fn read_text(path: &Path) -> Result<String> {
    let text = if is_stream(path) {
        text_of(io::stdin(), 0)
    } else {
        File::open(path).and_then(|file| text_of(&file, file.metadata()?.len()))
    };
    text.map_err(|error| Error::file(path, error))
}

/// `size` is 0 for a pipe or a device, which may have no end.
fn text_of(reader: impl Read, size: u64) -> io::Result<String> {
    let (mut reader, mut text) = (reader.take(BYTE_LIMIT), String::new());
    if size < BYTE_LIMIT {
        text.reserve(size as usize);
        if reader.read_to_string(&mut text).map(|_| reader.limit())? > 0 {
            return Ok(text);
        }
    }
    Err(io::Error::other(format!("this is past the limit of {} GiB", BYTE_LIMIT >> 30)))
}

/// The extension of `path`, in lower case.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// `paths`, with each folder replaced by the files below it that have one of `extensions`, sorted.
pub fn expand(paths: &[PathBuf], extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let before = files.len();
        for entry in walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name() {
            let entry = entry.map_err(Error::input)?;
            if entry.file_type().is_file() && extensions.contains(&&*extension(entry.path())) {
                files.push(entry.into_path());
            }
        }
        if files.len() == before {
            let wanted = extensions.join(", .");
            return Err(Error::file(path, format_args!("this folder has no .{wanted} file")));
        }
    }
    Ok(files)
}

/// Writes to standard output.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush());
    written.map_err(|error| Error::writing(Path::new("standard output"), error))
}

/// Replaces the file `path` atomically, and keeps its mode. It creates missing directories, and
/// writes through a symbolic link. `-` is standard output.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    if is_stream(path) {
        return print(bytes);
    }
    replace(path, bytes.as_ref()).map_err(|error| Error::writing(path, error))
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = resolve_path(path)?;
    let old_metadata = path.metadata().ok();
    // A device, a pipe or a file descriptor must be written to, not replaced.
    if old_metadata.as_ref().is_some_and(|it| !it.is_file()) || get_descriptor(&path).is_some() {
        return open_for_append(&path)?.write_all(bytes);
    }
    let directory = path.parent().unwrap_or(&path);
    std::fs::create_dir_all(directory)?;
    let mode = if old_metadata.is_some() { 0o600 } else { 0o666 };
    let mut temp_file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(directory)?;
    temp_file.write_all(bytes)?;
    if let Some(metadata) = &old_metadata {
        copy_permissions(metadata, temp_file.as_file())?;
    }
    temp_file.persist(path)?;
    Ok(())
}

/// Gives `file` the mode in `metadata` and, where this process may, the owner and the group.
fn copy_permissions(metadata: &Metadata, file: &File) -> io::Result<()> {
    let (owner, group, mode) = (Some(metadata.uid()), Some(metadata.gid()), metadata.mode());
    let mask = match fchown(file, owner, group) {
        Ok(()) => 0o7777,
        Err(_) if fchown(file, None, group).is_ok() => 0o777,
        // The members of the new group must not gain access.
        Err(_) => 0o707 | ((mode & 0o007) << 3),
    };
    file.set_permissions(Permissions::from_mode(mode & mask))
}

/// Opens `path` for writes at its end, and creates it and its directory if they are missing.
pub(super) fn open_for_append(path: &Path) -> io::Result<File> {
    let path = resolve_path(path)?;
    // Opening a redirected stream again would give it a second file offset, and writes at the two
    // offsets would overwrite each other.
    if let Some(descriptor) = get_descriptor(&path).filter(|_| path.is_file()) {
        // SAFETY: `get_descriptor` has found the descriptor open, and it is only duplicated.
        return Ok(unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()?.into());
    }
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    File::options().append(true).create(true).open(path)
}

/// The SHA-256 of `bytes`, in hexadecimal.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// A short, harmless file name that recalls `label`, and differs whenever `identity` does.
pub fn safe_name(label: &str, identity: impl AsRef<[u8]>, extension: &str) -> String {
    let harmless = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
    let stem: String = label.chars().take(64).map(harmless).collect();
    format!("{stem}-{}.{extension}", &sha256(identity)[..HASH_DIGIT_COUNT])
}

/// Whether [`safe_name`] can return the file name of `path` for `extension`.
fn is_safe_name(path: &Path, extension: &str) -> bool {
    let hash = path.file_stem().and_then(|stem| Some(stem.to_str()?.rsplit_once('-')?.1));
    path.extension().is_some_and(|actual| actual == extension)
        && hash.is_some_and(|hash| hash.len() == HASH_DIGIT_COUNT && hex::decode(hash).is_ok())
}
