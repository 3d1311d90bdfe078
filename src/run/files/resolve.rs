//! Path resolution for files that may not exist yet.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};

/// The number of symbolic links that Linux follows in one path.
const SYMLINK_LIMIT: usize = 40;

/// The absolute path, free of symbolic links, `.` and `..`, that a write to `path` reaches once the
/// missing directories are created. A dangling link resolves to its target. Resolution stops at a
/// file descriptor of this process, which [`get_descriptor`] recognises.
pub(super) fn resolve_path(path: &Path) -> io::Result<PathBuf> {
    let reverse_components = |path: &Path| Vec::from_iter(path.iter().rev().map(OsStr::to_owned));
    let mut pending: Vec<OsString> = reverse_components(&std::path::absolute(path)?);
    let (mut resolved, mut symlink_count) = (PathBuf::new(), 0);
    while let Some(component) = pending.pop() {
        if component == ".." {
            resolved.pop();
        } else if component != "." {
            resolved.push(component);
            let is_descriptor = pending.is_empty() && get_descriptor(&resolved).is_some();
            if !is_descriptor && let Ok(link_target) = resolved.read_link() {
                symlink_count += 1;
                if symlink_count > SYMLINK_LIMIT {
                    return Err(io::Error::from_raw_os_error(libc::ELOOP));
                }
                resolved.pop();
                pending.extend(reverse_components(&link_target));
            }
        }
    }
    Ok(resolved)
}

/// The open file descriptor of this process that the `resolved` path names, as `/dev/stdout` names 1.
pub(super) fn get_descriptor(resolved: &Path) -> Option<RawFd> {
    let descriptor = resolved.file_name()?.to_str()?.parse().ok()?;
    let directory = Path::new("/proc/self/fd").canonicalize().ok()?;
    (resolved.parent() == Some(&directory) && resolved.is_symlink()).then_some(descriptor)
}
