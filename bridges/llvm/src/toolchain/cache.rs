//! regcert's files in the user's cache directory.
//!
//! Each entry ends with a SHA-256 of its key and its content, so a damaged entry is a cache miss.
//! The dynamic loader ignores bytes after the end of a shared library.

use crate::Error;
use sha2::{Digest, Sha256};
use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use tempfile::{NamedTempFile, tempdir_in};

/// The subdirectory `name` of regcert's cache.
pub(super) fn get_directory(name: &str) -> Result<PathBuf, Error> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = chosen.or_else(|| Some(env::home_dir()?.join(".cache")));
    cache.map(|cache| cache.join("regcert").join(name)).ok_or_else(|| {
        Error::Toolchain("there is no directory to keep the plugin in: set XDG_CACHE_HOME".into())
    })
}

fn compute_checksum(key: &str, content: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(key).chain_update(content).finalize().into()
}

/// The content of the entry at `path`, if it is intact and was stored under `key`.
pub(super) fn load_entry(path: &Path, key: &str) -> Option<Vec<u8>> {
    let bytes = fs::read(path).ok()?;
    let (content, checksum) = bytes.split_last_chunk()?;
    (*checksum == compute_checksum(key, content)).then(|| content.to_vec())
}

/// Replaces the entry at `path` atomically.
pub(super) fn store_entry(path: &Path, key: &str, content: &[u8]) -> io::Result<()> {
    let directory = path.with_file_name("");
    fs::create_dir_all(&directory)?;
    let mut temp_file = NamedTempFile::new_in(directory)?;
    temp_file.write_all(&[content, &compute_checksum(key, content)].concat())?;
    Ok(temp_file.persist(path).map(drop)?)
}

/// The path of the shared library with `key`. If it is missing or damaged, `build` is given an
/// empty directory and the path to write it to. Of several processes, one builds and the rest wait.
pub(super) fn get_or_build_library(
    key: &str,
    build: impl FnOnce(&Path, &Path) -> Result<(), Error>,
) -> Result<PathBuf, Error> {
    let directory = get_directory("plugin")?;
    let in_cache = |error| Error::io(format!("cannot write to {}", directory.display()), error);
    let library = directory.join(format!("{key}.so"));
    if load_entry(&library, key).is_some() {
        return Ok(library);
    }
    fs::create_dir_all(&directory).map_err(in_cache)?;
    let lock = File::create(library.with_extension("lock")).map_err(in_cache)?;
    lock.lock().map_err(in_cache)?;
    if load_entry(&library, key).is_none() {
        // This removes a killed run's directory. Its compiler may still run, so the name is new.
        let builds = library.with_extension("drafts");
        fs::remove_dir_all(&builds).ok();
        let scratch = fs::create_dir_all(&builds).and_then(|()| tempdir_in(&builds));
        let scratch = scratch.map_err(in_cache)?;
        let built = scratch.path().join("library.so");
        build(scratch.path(), &built)?;
        append_checksum(&built, key)
            .and_then(|()| fs::rename(built, &library))
            .map_err(in_cache)?;
    }
    Ok(library)
}

fn append_checksum(path: &Path, key: &str) -> io::Result<()> {
    let checksum = compute_checksum(key, &fs::read(path)?);
    File::options().append(true).open(path)?.write_all(&checksum)
}
