//! The source file of a record, relative to the root of the checkout, as CI systems need it.

use crate::run::{Error, Record, Result};
use std::path::{Component, Path, PathBuf};

/// The directory that the paths in a JUnit or SARIF report are relative to.
pub(super) struct SourceRoot {
    /// It is absolute.
    pub path: PathBuf,
    working_directory: PathBuf,
}

impl SourceRoot {
    /// The root for the report at `report_path`: `explicit_root` if there is one. Otherwise it is the
    /// first of these that contains the working directory: `$GITHUB_WORKSPACE`, a git work tree, the
    /// report's directory, and the working directory itself.
    pub fn find(explicit_root: Option<&Path>, report_path: &Path) -> Result<Self> {
        let working_directory =
            std::env::current_dir().map_err(|error| Error::file(Path::new("."), error))?;
        let keep_if_ancestor = |path: &Path| {
            let path = path.canonicalize().ok()?;
            (working_directory.starts_with(&path) && path.parent().is_some()).then_some(path)
        };
        let find_workspace = || keep_if_ancestor(Path::new(&std::env::var_os("GITHUB_WORKSPACE")?));
        let find_work_tree = || {
            working_directory.ancestors().find(|it| it.join(".git").exists()).map(Path::to_owned)
        };
        let path = (explicit_root.map(|root| normalize_path(&working_directory.join(root))))
            .or_else(find_workspace)
            .or_else(find_work_tree)
            .or_else(|| keep_if_ancestor(report_path.parent()?))
            .unwrap_or_else(|| working_directory.clone());
        Ok(Self { path, working_directory })
    }

    /// The path of `file`, which `record` names. It is relative to the root if it is below it, and
    /// absolute otherwise.
    pub fn locate_file(&self, record: &Record, file: &str) -> PathBuf {
        let directory = record.directory.as_ref().map_or(&*self.working_directory, Path::new);
        // `-ffile-prefix-map` leaves paths that are relative to the root.
        let [path, mapped_path] = [directory, &self.path].map(|base| base.join(file));
        let path = if !path.exists() && mapped_path.exists() { mapped_path } else { path };
        // Either spelling may go through a symbolic link that the other does not.
        let list_spellings = |path: &Path| {
            Vec::from_iter(path.canonicalize().into_iter().chain([normalize_path(path)]))
        };
        let (paths, roots) = (list_spellings(&path), list_spellings(&self.path));
        let relative =
            paths.iter().find_map(|path| roots.iter().find_map(|it| path.strip_prefix(it).ok()));
        relative.unwrap_or(&paths[0]).to_owned()
    }
}

/// The absolute `path` without `.` and `..`. The file need not exist on this machine.
fn normalize_path(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = normalized.pop(),
            component => normalized.push(component),
        }
    }
    normalized
}
