//! The file name of a certificate. It comes from the path of the object or input, so that a rebuild
//! replaces the stale certificate.

use super::{Certificate, EXTENSION};
use crate::run::files;
use std::path::{Path, PathBuf};

/// The file in `directory` for the certificate of the object or input at `path`.
///
/// Its name has a truncated hash of the absolute path. If that name is taken by the certificate of
/// another path with the same truncated hash, the whole hash is appended.
pub(crate) fn choose_path(directory: &Path, path: &Path) -> PathBuf {
    let (name, hash) = derive_name(path);
    let short_path = directory.join(&name);
    let long_path = short_path.with_extension(format!("{hash}.{EXTENSION}"));
    let is_taken = || {
        let owner = Certificate::from_bytes(&files::read(&short_path).ok()?).ok()?;
        let (owner_name, owner_hash) = derive_name(owner.origin.get_path());
        Some(owner_name == name && owner_hash != hash)
    };
    let is_long = long_path.is_file() || short_path.is_file() && is_taken() == Some(true);
    if is_long { long_path } else { short_path }
}

/// The short name for `path`, and the whole hash.
fn derive_name(path: &Path) -> (String, String) {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let identity = absolute.as_os_str().as_encoded_bytes();
    let label = path.file_name().unwrap_or_default().to_string_lossy();
    (files::safe_name(&label, identity, EXTENSION), files::sha256(identity))
}

/// The input `path` as the source of records and certificates. Each byte that is not UTF-8 becomes
/// U+FFFD and its value in hexadecimal, so that such inputs keep separate certificates.
pub(crate) fn format_source(path: &Path) -> String {
    let mut source = String::new();
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        source += chunk.valid();
        source.extend(chunk.invalid().iter().map(|byte| format!("\u{fffd}{byte:02X}")));
    }
    source
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::certificate::{Object, Origin, encode};

    #[test]
    fn paths_with_the_same_truncated_hash_have_separate_certificates() {
        let directory = tempfile::tempdir().unwrap();
        let write_certificate = |path: &Path| {
            let origin = Origin { object: Some(Object::new(path, b"")), ..Origin::new("a.c") };
            let file = choose_path(directory.path(), path);
            std::fs::write(&file, encode(origin, Vec::new(), Vec::new())).unwrap();
            file
        };
        let objects = ["/build/e990c44e8205/a.o", "/build/9432cf04004a/a.o"].map(Path::new);
        let files = objects.map(write_certificate);
        assert!(files[0].ends_with("a_o-f94a61f2b461.cert") && files[1] != files[0]);
        assert_eq!(derive_name(objects[1]).0, "a_o-f94a61f2b461.cert");
        assert_eq!(objects.map(write_certificate), files);
    }
}
