//! Stable rustc takes no LLVM plugin, so the preloaded observer loads it into rustc's process.

use super::plugin::Host;
use super::{Invocation, Observation, Peer, RustcOptions, Version, locate, stdout_of};
use crate::Error;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The programs of a sysroot that run the compiler in their own process.
const DRIVERS: [&str; 2] = ["bin/rustc", "bin/clippy-driver"];

/// The line of `banner` that shows it to be rustc's.
pub(super) fn version_line(banner: &str) -> Option<&str> {
    banner.lines().find(|line| line.starts_with("rustc "))
}

/// How rustc is called, apart from its arguments.
#[derive(Clone, Copy, Debug, Default)]
pub struct RustcSetup<'a> {
    /// The `clippy-driver` that runs in place of rustc, and takes rustc's path as its first
    /// argument.
    pub clippy_driver: Option<&'a Path>,
    /// An empty directory that replaces the cache of `-C incremental`, so that no code is reused.
    pub incremental_directory: Option<&'a Path>,
}

pub(super) fn invocation(
    rustc: &Path,
    args: &[OsString],
    peer: Option<Peer>,
    setup: RustcSetup,
) -> Result<Invocation, Error> {
    // A leading `+toolchain` is for rustup's proxy, which is bypassed below.
    let is_choice = |arg: &OsString| arg.as_encoded_bytes().starts_with(b"+");
    let (choice, own_args) = args.split_at(args.first().is_some_and(is_choice).into());
    let options = RustcOptions::parse(own_args)?;
    let start_with = |rustc: &Path, version: &str| {
        let invocation = Invocation::plain(setup.clippy_driver.unwrap_or(rustc), version);
        invocation.with_args(setup.clippy_driver.map(|_| rustc.into()).as_slice())
    };
    if options.is_query() {
        return Ok(start_with(rustc, "rustc").with_args(args));
    }
    check_options(&options, setup)?;
    let ask = |question| stdout_of(Command::new(rustc).args(choice).arg(question));
    let (details, sysroot) = (ask("-vV")?, PathBuf::from(ask("--print=sysroot")?));
    let name = details.lines().next().unwrap_or_default();
    let version = Version::after("LLVM version: ", &details)
        .filter(|it| Version::IN_RUSTC.contains(&it.major()));
    let (Some(version), Some(library)) = (version, llvm_library(&sysroot)) else {
        let llvm = details.lines().find(|line| line.starts_with("LLVM")).unwrap_or("no LLVM");
        return Err(Error::Toolchain(format!(
            "regcert's plugin does not match {name} ({llvm}). It needs a rustc from rustup that is \
             built on LLVM {}, such as 1.100",
            Version::IN_RUSTC.map(|major| major.to_string()).join(" or ")
        )));
    };
    let host = Host { version, tools: None, library: Some(&library) };
    let real = sysroot.join(DRIVERS[0]);
    let mut invocation = start_with(&real, &format!("{name} (LLVM {version})"));
    let drivers = Vec::from_iter(DRIVERS.iter().filter_map(|it| locate(&sysroot.join(it))));
    invocation.observation = Some(Observation {
        library: host.observer()?,
        plugin: Some(host.plugin()?),
        plugin_hosts: drivers.clone(),
        checks_links: true,
        compilers: drivers,
        ..Observation::default()
    });
    let peer_options = peer.into_iter().flat_map(Peer::options);
    invocation.command.args(peer_options.map(|option| format!("-Cllvm-args={option}")));
    invocation.loads = 1;
    if options.emits_code() {
        invocation.images = predict_outputs(&options, &real, own_args);
        invocation.outputs.clone_from(&invocation.images);
    }
    let explicit_paths = options.get_list("emit").into_iter();
    let explicit_paths = explicit_paths.filter_map(|it| super::arguments::split_assignment(it).1);
    let named = explicit_paths.map(Path::new).chain(options.get_path("o"));
    invocation.side_outputs.extend(named.filter(|path| *path != "-").map(Path::to_owned));
    invocation.inputs =
        [options.list_extern_paths(), options.list_native_inputs(), options.inputs.clone()]
            .concat();

    // Of two `-C incremental`, the last counts. No option may follow `--`.
    let end = own_args.iter().position(|arg| arg == "--").unwrap_or(own_args.len());
    let directory = options.get_incremental_directory().and(setup.incremental_directory);
    let replacement = directory.map(|directory| super::joined("-Cincremental=", directory));
    Ok(invocation
        .with_args(&own_args[..end])
        .with_args(replacement.as_slice())
        .with_args(&own_args[end..]))
}

fn llvm_library(sysroot: &Path) -> Option<PathBuf> {
    let mut files = fs::read_dir(sysroot.join("lib")).ok()?.flatten();
    let is_llvm =
        |file: &fs::DirEntry| file.file_name().to_string_lossy().starts_with("libLLVM.so");
    files.find(is_llvm).map(|file| file.path())
}

/// Refuses the options under which rustc's own process makes code that the plugin does not see.
/// `-C linker-plugin-lto` is refused here only to save the compilation: the observer checks links.
fn check_options(options: &RustcOptions, setup: RustcSetup) -> Result<(), Error> {
    let crate_types = options.get_list("crate-type");
    let links =
        crate_types.is_empty() || crate_types.iter().any(|it| *it != "lib" && *it != "rlib");
    let defers_lto = (options.get_setting("linker-plugin-lto"))
        .is_some_and(|value| !["n", "no", "off", "false"].iter().any(|it| value == *it));
    let cause = if !options.emits_code() {
        return Ok(());
    } else if options.get_incremental_directory().is_some() && setup.incremental_directory.is_none()
    {
        "-C incremental reuses code that regcert does not see: drop it, set CARGO_INCREMENTAL=0, \
         or use `regcert compile cargo`"
    } else if defers_lto && links {
        "-C linker-plugin-lto leaves code generation to the linker: use -C lto"
    } else if options.get_setting("codegen-backend").is_some() {
        "-Z codegen-backend generates code without LLVM: drop it"
    } else {
        return Ok(());
    };
    Err(Error::Unseen(cause.into()))
}

/// The files that will hold the machine code: one for each crate type, then the object and the
/// assembly. Those of several codegen units have names that only the observer learns.
fn predict_outputs(options: &RustcOptions, rustc: &Path, args: &[OsString]) -> Vec<PathBuf> {
    let named = options.get_path("o");
    let directory = named.and_then(Path::parent).or(options.get_path("out-dir"));
    let directory = directory.unwrap_or(Path::new(""));
    // If rustc cannot answer, the compilation fails with the same error.
    let query_file_names = |args: &[OsString]| {
        let answer = stdout_of(Command::new(rustc).arg("--print=file-names").args(args));
        answer.unwrap_or_default().lines().map(OsString::from).collect::<Vec<_>>()
    };
    let emitted = options.get_list("emit");
    let unnamed_count = emitted.iter().filter(|it| !it.as_encoded_bytes().contains(&b'=')).count();
    let mut outputs = Vec::new();
    for (kind, extension) in [("link", ""), ("obj", "o"), ("asm", "s")] {
        let Some(explicit) = options.get_emitted(kind) else { continue };
        if let Some(path) = explicit.or(named.filter(|_| unnamed_count <= 1)) {
            outputs.extend((path != "-").then(|| path.to_owned()));
        } else if kind == "link" {
            outputs.extend(query_file_names(args).iter().map(|name| directory.join(name)));
        } else {
            let crate_name = options.get_path("crate-name").map(Path::as_os_str);
            let stems = match named.and_then(Path::file_stem).or(crate_name) {
                Some(stem) => vec![stem.to_owned()],
                // The stem is the crate's attribute, or else the source's stem with its hyphens.
                // An executable for the host has the same name.
                None => {
                    let edition = options.get_path("edition");
                    let mut args =
                        Vec::from_iter(edition.map(|it| super::joined("--edition=", it)));
                    args.extend(["--crate-type=bin".into(), "--".into()]);
                    args.extend(options.get_source().map(OsString::from));
                    query_file_names(&args)
                }
            };
            let extra = options.get_setting("extra-filename").unwrap_or_default();
            let to_name = |stem: &OsString| OsString::from_iter([stem, extra]);
            let paths = stems.iter().map(|stem| directory.join(to_name(stem)));
            outputs.extend(paths.map(|path| path.with_added_extension(extension)));
        }
    }
    outputs
}
