//! The `regcert` command, as a user runs it.

mod allocate;
mod certificates;
#[cfg(feature = "ilp")]
mod compare;
mod docs;
mod interruptions;
mod limits;
mod llvm;
mod names;
mod outputs;
mod page;
mod precedents;
mod processes;
mod reports;
mod validate;

use serde_json::Value;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const REGCERT: &str = env!("CARGO_BIN_EXE_regcert");

/// A name that is markup, a formula, a path and too long for one, all at once.
fn hostile_name() -> String {
    format!("=1|\"'</script><img src=x>&/../\u{1}{}", "n".repeat(10_000))
}

/// A folder to run in, with a copy of `examples`.
struct Folder(tempfile::TempDir);

/// What a command printed.
struct Printed {
    stdout: String,
    stderr: String,
}

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(folder.path("examples")).unwrap();
        for entry in Path::new(ROOT).join("examples").read_dir().unwrap().map(Result::unwrap) {
            std::fs::copy(entry.path(), folder.path("examples").join(entry.file_name())).unwrap();
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    /// Writes a shell script.
    fn script(&self, name: &str, body: &str) {
        self.write(name, format!("#!/bin/sh\n{body}\n"));
        std::fs::set_permissions(self.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// The files of a folder, sorted.
    fn list(&self, name: &str) -> Vec<PathBuf> {
        let mut paths: Vec<_> =
            self.path(name).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths
    }

    fn records(&self, name: &str) -> Vec<Value> {
        self.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Writes `hostile.ra`: the wrong example under a hostile name, with a source position.
    fn write_hostile(&self) {
        let header = format!("{} {{\nfile \"my dir/a.c\"", Value::from(hostile_name()));
        let text = self.read("examples/clobbered.ra").replacen("keep_vector {", &header, 1);
        self.write("hostile.ra", text.replacen("ret $q0", "ret $q0 {line 42}", 1));
    }

    /// A shell that runs `script` here, with `regcert` on its path.
    fn shell(&self, script: &str) -> Command {
        let programs = Path::new(REGCERT).parent().unwrap().display();
        let mut command = Command::new("bash");
        command.args(["-o", "pipefail", "-c", script]).current_dir(&self.0);
        command.env("PATH", format!("{programs}:{}", std::env::var("PATH").unwrap()));
        command.env("REGCERT_REPRODUCERS", "reproducers");
        command
    }

    /// Runs `script`, which must exit with `status`.
    #[track_caller]
    fn run(&self, status: i32, script: &str) -> Printed {
        let output = self.shell(script).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{script}\n{stdout}\n{stderr}");
        Printed { stdout, stderr }
    }

    /// Runs `script`, which must exit with `status` and print `expected` on either stream.
    #[track_caller]
    fn says(&self, status: i32, script: &str, expected: &str) {
        let Printed { stdout, stderr } = self.run(status, script);
        let both = stdout + &stderr;
        assert!(both.contains(expected), "{script}\n{both}");
    }
}
