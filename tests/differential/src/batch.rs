//! Builds and runs one translation unit of programs.

use crate::ast::Language;
use crate::campaign::Options;
use crate::generate::generate_program;
use crate::target::Target;
use crate::{print_c, print_rust};
use std::io::{Error, Result};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io::Write};
use tempfile::TempDir;

/// The name under which LLVM's own allocator is certified.
pub const LLVM: &str = "llvm";
/// The name of the build without regcert.
pub const PLAIN: &str = "plain";

/// Seconds after which a compiler, and a program, count as hung.
const BUILD_TIMEOUT: &str = "900";
const RUN_TIMEOUT: &str = "30";

/// Programs that share a translation unit.
#[derive(Clone)]
pub struct Batch {
    pub language: Language,
    pub target: &'static Target,
    /// Selects the compiler options.
    pub variant: usize,
    pub seeds: Vec<u32>,
}

impl Batch {
    /// Ten consecutive variants have each optimisation level with and without PIC.
    pub fn get_compiler_options(&self) -> Vec<String> {
        let level = ["2", "s", "1", "3", "0"][self.variant % 5];
        let is_pic = self.variant.is_multiple_of(2);
        let mut options = match self.language {
            Language::Rust => vec![
                format!("-Copt-level={level}"),
                format!("-Crelocation-model={}", if is_pic { "pic" } else { "static" }),
            ],
            _ => vec![format!("-O{level}"), if is_pic { "-fPIC" } else { "-fno-pic" }.to_owned()],
        };
        options.extend((self.variant % 7 == 3).then(|| "-g".to_owned()));
        options
    }

    fn get_clang_command(&self) -> Vec<&'static str> {
        let driver = if self.language == Language::Cpp { "clang++-22" } else { "clang-22" };
        let environment = (!self.target.is_hosted).then_some("-ffreestanding");
        [driver, "-w"].iter().chain(self.target.clang_options).copied().chain(environment).collect()
    }

    /// Where [`Self::build_runtime`] puts its files.
    fn get_runtime_directory(&self, options: &Options) -> PathBuf {
        options.output_directory.join(format!(
            "runtime/{}-{}",
            self.language.get_name(),
            self.target.name
        ))
    }

    /// Builds the runtime for this language and target, without regcert.
    pub fn build_runtime(&self, options: &Options) -> Result<()> {
        let directory = self.get_runtime_directory(options);
        fs::create_dir_all(&directory)?;
        let compile = |name: &str, text: &str, command: &[&str]| {
            fs::write(directory.join(name), text)?;
            run_command(&directory, BUILD_TIMEOUT, &[command, &[name]].concat())?
                .map_err(Error::other)
        };
        if self.language == Language::Rust {
            let rustc = ["rustc", "--edition=2024", "--crate-type=rlib", "-Copt-level=1"];
            return compile("runtime.rs", include_str!("../runtime/runtime.rs"), &rustc).map(drop);
        }
        fs::write(directory.join("prelude.h"), print_c::print_prelude(self.target))?;
        let mut clang = self.get_clang_command();
        clang.extend(["-O1", "-c"]);
        if self.target.is_hosted {
            clang.push("-fPIC");
        } else {
            compile("freestanding.S", include_str!("../runtime/freestanding.S"), &clang)?;
        }
        compile("runtime.c", include_str!("../runtime/runtime.c"), &clang).map(drop)
    }
}

/// The output of a step, or why the programs failed it.
pub type Outcome = std::result::Result<String, String>;

/// A temporary directory in which a batch is built.
pub struct Workspace<'a> {
    batch: &'a Batch,
    options: &'a Options,
    directory: TempDir,
}

impl<'a> Workspace<'a> {
    /// Writes the source of `batch`.
    pub fn new(batch: &'a Batch, options: &'a Options) -> Result<Self> {
        let directory = TempDir::with_prefix_in("batch-", &options.output_directory)?;
        let workspace = Self { batch, options, directory };
        let programs: Vec<_> =
            batch.seeds.iter().map(|&seed| generate_program(seed, batch.target)).collect();
        let text = match batch.language {
            Language::Rust => print_rust::print_unit(&programs),
            _ => print_c::print_unit(&programs, batch.target),
        };
        fs::write(workspace.directory.path().join(workspace.get_source_name()), text)?;
        Ok(workspace)
    }

    fn get_source_name(&self) -> &'static str {
        ["programs.c", "programs.cpp", "programs.rs"][self.batch.language as usize]
    }

    /// Builds the programs without regcert, and runs them. For C and C++ it leaves the optimised
    /// bitcode, from which every build starts.
    pub fn run_plain_build(&self) -> Result<Outcome> {
        if self.batch.language != Language::Rust {
            let compiler_options = self.batch.get_compiler_options();
            let mut clang: Vec<&str> = self.batch.get_clang_command();
            clang.extend(compiler_options.iter().map(String::as_str));
            clang.extend(["-c", "-emit-llvm", self.get_source_name()]);
            if let Err(cause) = self.run_build_step(&clang)? {
                return Ok(Err(cause));
            }
        }
        let outcome = self.build_and_run(PLAIN, &[])?;
        Ok(outcome.and_then(|output| match output.lines().count() == self.batch.seeds.len() {
            true => Ok(output),
            false => {
                Err(format!("expected one checksum for each program, but the output is:\n{output}"))
            }
        }))
    }

    /// Builds the programs under regcert, checks that all is proved, and runs them.
    pub fn run_certified_build(&self, allocator: &str) -> Result<Outcome> {
        let (regcert, records) =
            (self.options.regcert.to_string_lossy(), format!("{allocator}.jsonl"));
        let mut time_limit = self.options.optimal_time_limit;
        loop {
            fs::write(self.directory.path().join(&records), "")?;
            let seconds = time_limit.to_string();
            let mut prefix =
                vec![&*regcert, "compile", "--jobs=1", "--reproducers=.", "--json", &records];
            prefix.extend(self.options.regcert_options.split_whitespace());
            prefix.extend(
                (allocator != LLVM).then_some(["--allocator", allocator]).into_iter().flatten(),
            );
            prefix.extend(
                (allocator == "optimal")
                    .then_some(["--time-limit", &seconds])
                    .into_iter()
                    .flatten(),
            );
            let outcome = self.build_and_run(allocator, &prefix)?;
            let mut proved_count = 0;
            let mut unproved = Vec::new();
            for line in fs::read_to_string(self.directory.path().join(&records))?.lines() {
                let record: serde_json::Value = serde_json::from_str(line)?;
                match record["verdict"] == "proved" {
                    true => proved_count += 1,
                    false => unproved.push(record["message"].to_string()),
                }
            }
            // The option that keeps `optimal` short also limits each proof.
            let is_timeout =
                !unproved.is_empty() && unproved.iter().all(|it| it.contains("time limit"));
            if allocator == "optimal" && is_timeout && time_limit < 10.0 {
                time_limit = 4.0 * time_limit + 0.01;
            } else if outcome.is_ok()
                && (proved_count < self.batch.seeds.len() || !unproved.is_empty())
            {
                return Ok(Err(format!(
                    "the build succeeded with only {proved_count} functions proved"
                )));
            } else {
                return Ok(outcome);
            }
        }
    }

    /// Builds the executable `name`, with `prefix` before the command that generates code.
    fn build_and_run(&self, name: &str, prefix: &[&str]) -> Result<Outcome> {
        let Self { batch, options, .. } = *self;
        let runtime_directory = batch.get_runtime_directory(options);
        let get_runtime_path =
            |file: &str| runtime_directory.join(file).to_string_lossy().into_owned();
        let (compiler_options, object) = (batch.get_compiler_options(), format!("{name}.o"));
        let compiler_options: Vec<&str> = compiler_options.iter().map(String::as_str).collect();
        let built = if batch.language == Language::Rust {
            let library = format!("--extern=runtime={}", get_runtime_path("libruntime.rlib"));
            let mut rustc =
                vec!["rustc", "--edition=2024", "-Ccodegen-units=1", "-Cdebug-assertions=off"];
            rustc
                .extend(options.verify_machine_code.then_some("-Cllvm-args=-verify-machineinstrs"));
            self.run_build_step(
                &[prefix, &rustc, &compiler_options, &[&library, "programs.rs", "-o", name]]
                    .concat(),
            )?
        } else {
            let clang = batch.get_clang_command();
            let mut compile =
                vec!["-Xclang", "-disable-llvm-passes", "-c", "programs.bc", "-o", &object];
            compile.extend(
                ["-mllvm", "-verify-machineinstrs"].iter().filter(|_| options.verify_machine_code),
            );
            let [runtime, startup] = ["runtime.o", "freestanding.o"].map(get_runtime_path);
            let link = match batch.target.is_hosted {
                true => {
                    let kind = if compiler_options.contains(&"-fPIC") { "-pie" } else { "-no-pie" };
                    [&clang[..], &["-fuse-ld=lld", kind]].concat()
                }
                false => vec!["ld.lld-22", &startup],
            };
            match self.run_build_step(&[prefix, &clang, &compiler_options, &compile].concat())? {
                Ok(_) => {
                    self.run_build_step(&[&link[..], &[&object, &runtime, "-o", name]].concat())?
                }
                failure => failure,
            }
        };
        match built {
            Ok(_) => {
                let executable = format!("./{name}");
                run_command(
                    self.directory.path(),
                    RUN_TIMEOUT,
                    &[batch.target.runner, &[&executable]].concat(),
                )
            }
            failure => Ok(failure),
        }
    }

    fn run_build_step(&self, command: &[&str]) -> Result<Outcome> {
        run_command(self.directory.path(), BUILD_TIMEOUT, command)
    }

    /// Moves the files to `destination`, which they replace.
    pub fn keep_files(self, destination: &Path) -> Result<()> {
        if destination.exists() {
            fs::remove_dir_all(destination)?;
        }
        fs::rename(self.directory.keep(), destination)
    }
}

/// Runs `command` in `directory`, and appends it to `commands.log` there.
fn run_command(directory: &Path, timeout_seconds: &str, command: &[&str]) -> Result<Outcome> {
    let line = command.join(" ");
    writeln!(
        fs::File::options().create(true).append(true).open(directory.join("commands.log"))?,
        "{line}"
    )?;
    let output = Command::new("timeout")
        .arg(timeout_seconds)
        .args(command)
        .current_dir(directory)
        .output()?;
    Ok(match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(format!(
            "`{line}` ended with {}\n{}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        )),
    })
}
