//! One program that clang's driver would run, as `-###` prints it.

use super::arguments::{Arguments, get_values, strip_dashes, strip_prefix};
use super::{Version, locate, output_of};
use crate::Error;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Actions of `clang -cc1` that generate machine code.
const GENERATING: &[&str] = &["-emit-obj", "-S"];

/// Actions that `-Xclang` commonly puts after one of those, and that override it.
const OVERRIDING: &[&str] =
    &["-E", "-ast-dump", "-ast-print", "-emit-llvm", "-emit-llvm-bc", "-emit-pch", "-fsyntax-only"];

/// Options of `clang -cc1` that compile for an offloading device, or embed its code.
const OFFLOADING_OPTIONS: &[&str] = &[
    "-fcuda-is-device",
    "-fopenmp-is-target-device",
    "-fsycl-is-device",
    "-fcuda-include-gpubinary",
    "-fembed-offload-object",
];

/// The starts of the names of the programs that package and link device code.
const OFFLOADING_PROGRAMS: &[&str] = &[
    "clang-linker-wrapper",
    "clang-nvlink",
    "clang-offload-",
    "clang-sycl-linker",
    "llvm-offload-",
];

/// Options of `clang -cc1` whose value is an input file, apart from the source.
const COMPILER_INPUT_OPTIONS: &[&str] =
    &["include", "imacros", "include-pch", "mlink-bitcode-file", "mlink-builtin-bitcode"];

/// Linker options whose separate value may be the name of the output, and is no input file.
const LINKER_NAME_OPTIONS: &[&str] = &[
    "o",
    "output",
    "h",
    "soname",
    "install_name",
    "e",
    "entry",
    "u",
    "undefined",
    "y",
    "wrap",
    "init",
    "fini",
    "z",
    "m",
    "l",
    "L",
    "rpath",
    "exclude-libs",
    "require-defined",
];

/// The starts of long options that some linker accepts with one dash, and that are no `-oFILE`.
const LINKER_LONG_O_OPTIONS: &[&str] = &["-optimize", "-orphan-handling", "-out-implib"];

/// Linker options whose value is another output file.
const LINKER_OUTPUT_OPTIONS: &[&str] = &["Map", "dependency-file", "out-implib"];

/// Linker options whose value, which may follow `=`, is an input file.
const LINKER_INPUT_OPTIONS: &[&str] = &["script", "version-script", "dynamic-list", "just-symbols"];

/// What a job's program does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// `clang -cc1`.
    Compiler,
    /// `clang -cc1as`, an external assembler, or the objcopy that splits debug information off.
    Assembler,
    /// Any other program. It runs under the observer, since it may generate code.
    Linker,
}

/// A program and its arguments.
#[derive(Debug, PartialEq)]
pub(super) struct Job(pub Vec<OsString>);

impl Job {
    /// A job is a line of arguments, each after a space, in double quotes, with backslash escapes.
    pub fn parse_all(mut text: &[u8]) -> Vec<Self> {
        let mut jobs = Vec::new();
        while !text.is_empty() {
            let mut args = Vec::new();
            while let Some(quoted) = text.strip_prefix(b" \"") {
                let (mut bytes, mut arg) = (quoted.iter(), Vec::new());
                while let Some(byte) = bytes.next().filter(|byte| **byte != b'"') {
                    arg.extend(if *byte == b'\\' { bytes.next() } else { Some(byte) });
                }
                args.push(OsString::from_vec(arg));
                text = bytes.as_slice();
            }
            jobs.extend((!args.is_empty()).then_some(Self(args)));
            text = text.iter().position(|byte| *byte == b'\n').map_or(&[], |end| &text[end + 1..]);
        }
        jobs
    }

    pub fn program(&self) -> &Path {
        Path::new(&self.0[0])
    }

    fn program_name(&self) -> String {
        self.program().file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn has(&self, test: impl Fn(&str) -> bool) -> bool {
        self.0[1..].iter().filter_map(|arg| arg.to_str()).any(test)
    }

    pub fn role(&self) -> Role {
        // A name alone does not decide, since a linker's wrapper may have any name.
        let name = self.program_name();
        let reads_assembly = self.0.array_windows().any(|[option, _, input]| {
            option == "-o" && Path::new(input).extension().is_some_and(|it| it == "s")
        });
        let is_assembler = (name == "as" || name.ends_with("-as")) && reads_assembly
            || name.contains("objcopy")
                && self.has(|arg| matches!(arg, "--extract-dwo" | "--strip-dwo"))
            || self.has(|arg| arg == "-c") && get_values("x", &self.0) == ["assembler"];
        match self.0.get(1).and_then(|mode| mode.to_str()) {
            Some("-cc1") => Role::Compiler,
            Some("-cc1as") => Role::Assembler,
            _ if is_assembler => Role::Assembler,
            _ => Role::Linker,
        }
    }

    /// Whether the job must report a module.
    pub fn generates_code(&self) -> bool {
        let mut args = self.0.iter().rev().filter_map(|arg| arg.to_str());
        let action = args.find(|arg| GENERATING.contains(arg) || OVERRIDING.contains(arg));
        self.role() == Role::Compiler && action.is_some_and(|action| GENERATING.contains(&action))
    }

    /// Whether the job needs the plugin. An overriding action may be another option's value.
    pub fn may_generate_code(&self) -> bool {
        self.role() == Role::Compiler && self.has(|arg| GENERATING.contains(&arg))
    }

    /// Fails if the job generates code in a way that the plugin cannot report.
    pub fn check_supported(&self) -> Result<(), Error> {
        let (name, role) = (self.program_name(), self.role());
        let is_offloading = |arg: &str| OFFLOADING_OPTIONS.iter().any(|it| arg.starts_with(it));
        let compiles = self.has(|arg| arg == "-fc1")
            || self.has(|arg| matches!(arg, "-c" | "-S"))
                && name.ends_with("gcc")
                && self.has(|arg| arg == "-x");
        let cause = if role == Role::Compiler && self.has(is_offloading)
            || role == Role::Linker && OFFLOADING_PROGRAMS.iter().any(|it| name.starts_with(it))
        {
            "offloading (OpenMP targets, CUDA, HIP or SYCL) generates device code and its \
             registration code where regcert cannot prove them: compile for the host only"
                .to_owned()
        } else if role == Role::Linker && compiles {
            format!("clang hands a source to `{name}`, whose code regcert cannot prove")
        } else {
            return Ok(());
        };
        Err(Error::Unseen(cause))
    }

    /// Whether this is a linker that can generate code with the plugin loaded. lld does so for any
    /// bitcode among its inputs, asked or not.
    pub fn is_usable_lld(&self, version: Version) -> Result<bool, Error> {
        let real = locate(self.program()).unwrap_or_default();
        if !real.file_name().is_some_and(|name| name.to_string_lossy().contains("lld")) {
            return Ok(false);
        }
        let banner = output_of(Command::new(self.program()).arg("--version"))?.stdout;
        Ok(Version::after("LLD ", &String::from_utf8_lossy(&banner)) == Some(version))
    }

    pub fn asks_for_lto(&self) -> bool {
        let plugin = |arg: &str| arg.contains("LLVMgold") || arg.starts_with("-plugin-opt=");
        self.has(|arg| {
            plugin(arg) || matches!(arg, "-lto_library" | "-flto") || arg.starts_with("-flto=")
        })
    }

    /// Replaces the response files that the driver passes on by their arguments, and returns their
    /// paths.
    pub fn expand_response_files(&mut self) -> Result<Vec<PathBuf>, Error> {
        let arguments = Arguments::expand(&self.0[1..], Path::new(""));
        // The observer checks the response files of a linker.
        if self.role() != Role::Linker {
            arguments.check_readable()?;
        }
        self.0.splice(1.., arguments.words);
        Ok(arguments.response_files)
    }

    pub fn output(&self) -> Option<&OsStr> {
        let is_linker = self.role() == Role::Linker;
        let (mut args, mut output) = (self.0[1..].iter().map(OsString::as_os_str), None);
        while let Some(arg) = args.next() {
            if arg == "-o" || is_linker && arg == "--output" {
                output = args.next();
            } else if is_linker && takes_name(arg) {
                args.next();
            } else if is_linker
                && LINKER_LONG_O_OPTIONS.iter().all(|it| strip_prefix(arg, it).is_none())
            {
                output = strip_prefix(arg, "--output=").or(strip_prefix(arg, "-o")).or(output);
            }
        }
        output.filter(|output| *output != "-")
    }

    /// The files other than [`Self::output`] that the job writes.
    pub fn list_side_outputs(&self) -> Vec<&Path> {
        let options = match self.role() {
            Role::Compiler => &["dependency-file"],
            Role::Assembler => &[][..],
            Role::Linker => LINKER_OUTPUT_OPTIONS,
        };
        let values = options.iter().filter_map(|option| get_values(option, &self.0).pop());
        values.filter(|path| *path != "-" && !path.is_dir()).collect()
    }

    /// The paths that the job may read. `-` is standard input.
    pub fn list_inputs(&self) -> Vec<PathBuf> {
        let args = &self.0[1..];
        let get_files = |options: &[&str]| {
            let values = options.iter().flat_map(|option| get_values(option, args));
            values.map(Path::to_owned).collect::<Vec<_>>()
        };
        if args.first().is_some_and(|mode| mode == "-cc1" || mode == "-cc1as") {
            return [
                get_files(COMPILER_INPUT_OPTIONS),
                Vec::from_iter(args.last().map(PathBuf::from)),
            ]
            .concat();
        }
        let operands = self.0.array_windows().filter(|[previous, _]| !takes_name(previous));
        let operands = operands.map(|[_, arg]| strip_prefix(arg, "-T").unwrap_or(arg));
        let mut inputs = get_files(LINKER_INPUT_OPTIONS);
        inputs.extend(operands.filter(|arg| strip_dashes(arg).is_none()).map(PathBuf::from));
        inputs.extend(self.find_libraries());
        inputs
    }

    /// The files that each `-l` may name, in the first directory of `-L` that has one.
    fn find_libraries(&self) -> Vec<PathBuf> {
        let get_short_values = |option: &str| {
            let values = self.0.iter().enumerate().filter_map(|(index, arg)| {
                let joined = strip_prefix(arg, option)?;
                if joined.is_empty() { Some(&**self.0.get(index + 1)?) } else { Some(joined) }
            });
            values.collect::<Vec<_>>()
        };
        let directories = get_short_values("-L");
        let find_library = |name: &OsStr| {
            let join = |suffix: &str| OsString::from_iter(["lib".as_ref(), name, suffix.as_ref()]);
            let names = strip_prefix(name, ":")
                .map_or_else(|| vec![join(".so"), join(".a")], |exact| vec![exact.into()]);
            directories.iter().find_map(|directory| {
                let paths = names.iter().map(|name| Path::new(directory).join(name));
                Some(Vec::from_iter(paths.filter(|it| it.is_file()))).filter(|it| !it.is_empty())
            })
        };
        get_short_values("-l").into_iter().filter_map(find_library).flatten().collect()
    }
}

/// Whether the argument after the linker's `option` is its value, and is no input file.
fn takes_name(option: &OsStr) -> bool {
    let mut options = LINKER_NAME_OPTIONS.iter().chain(LINKER_OUTPUT_OPTIONS);
    strip_dashes(option).is_some_and(|name| options.any(|it| name == *it))
}

/// The output of the first job, then that of each later job which reads the one before.
pub(super) fn downstream(jobs: &[Job]) -> Vec<PathBuf> {
    let mut files = Vec::from_iter(jobs[0].output());
    for job in &jobs[1..] {
        let reads = |file: &&OsStr| job.output() != Some(file) && job.0.iter().any(|a| a == file);
        if files.last().is_some_and(reads) {
            files.extend(job.output());
        }
    }
    files.into_iter().map(PathBuf::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_code_from_the_compiler_to_the_last_file() {
        let jobs = Job::parse_all(
            br#"clang version 22.1.8
 (in-process)
 "clang" "-cc1" "-S" "-o" "a \$\"
.s" "a.c"
 "as" "-o" "a.o" "a \$\"
.s"
 "clang" "-cc1" "-emit-obj" "-ast-dump" "-o" "b.o" "b.c"
 "ld" "-o" "out" "a.o" "b.o"
"#,
        );
        let generating: Vec<_> = jobs.iter().map(Job::generates_code).collect();
        assert_eq!(generating, [true, false, false, false]);
        assert_eq!(downstream(&jobs), ["a $\"\n.s", "a.o", "out"].map(PathBuf::from));
    }
}
