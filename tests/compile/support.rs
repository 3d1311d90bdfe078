//! A scratch folder in which to run commands as a user would.

use regcert::run::Record;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::{env, fs};

pub const REGCERT: &str = env!("CARGO_BIN_EXE_regcert");

/// clang's option for each target, and what runs its programs.
pub const TARGETS: [(&str, &str); 3] = [
    ("--target=x86_64-linux-gnu", ""),
    ("--target=aarch64-linux-gnu", "qemu-aarch64 -L /usr/aarch64-linux-gnu"),
    ("--target=riscv64-linux-gnu", "qemu-riscv64 -L /usr/riscv64-linux-gnu"),
];

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    /// It starts with the test programs, and two small sources that link: `main.c` and `twice.c`.
    pub fn new() -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        let programs = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/compile/programs");
        for file in fs::read_dir(programs).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), scratch.0.path().join(file.file_name())).unwrap();
        }
        scratch.write("twice.c", "int twice(int x) { return 2 * x; }\n");
        scratch.write("main.c", "int twice(int);\nint main(void) { return twice(3) - 6; }\n");
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// Writes a shell script.
    pub fn script(&self, name: &str, body: &str) {
        self.write(name, &format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    /// The records of `records.jsonl`, which is then removed.
    pub fn take_records(&self) -> Vec<Record> {
        let records = regcert::run::record::read(&self.path("records.jsonl")).unwrap();
        fs::remove_file(self.path("records.jsonl")).unwrap();
        records
    }

    fn shell(&self, line: &str) -> Output {
        let mut folders = vec![PathBuf::from(REGCERT).parent().unwrap().to_owned()];
        folders.extend(env::split_paths(&env::var_os("PATH").unwrap()));
        let mut shell = Command::new("sh");
        shell.env("PATH", env::join_paths(folders).unwrap()).current_dir(self.0.path());
        shell.args(["-c", line]).output().unwrap()
    }

    /// Runs a shell line that must exit with `status`. Returns its output, and then its messages.
    #[track_caller]
    pub fn exits(&self, status: i32, line: &str) -> String {
        let output = self.shell(line);
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(status), "{line}\n{text}");
        text
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.exits(0, line)
    }

    /// Runs a line that must be refused as bad usage, with `advice` in the message.
    #[track_caller]
    pub fn refuses(&self, line: &str, advice: &str) {
        let message = self.exits(2, line);
        assert!(message.contains(advice), "{line}\n{message}");
    }
}
