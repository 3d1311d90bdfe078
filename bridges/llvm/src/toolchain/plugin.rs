//! Builds the embedded plugin against the user's LLVM, once.

use super::headers::Headers;
use super::{Version, cache};
use crate::Error;
use sha2::{Digest, Sha256};
use std::env::consts::ARCH;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

/// The files of `plugin/`, by name.
const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/plugin_sources.rs"));

/// Without RTTI the plugin suits builds of LLVM with and without it.
const FLAGS: &[&str] =
    &["-O2", "-DNDEBUG", "-fPIC", "-shared", "-fno-rtti", "-fvisibility-inlines-hidden"];

const OBSERVER_SOURCE: &str = include_str!("../../plugin/observer/observer.cpp");

/// The observer enters every child process, so it must not depend on the C++ runtime library.
const OBSERVER_FLAGS: &[&str] =
    &["-O2", "-fPIC", "-shared", "-fno-exceptions", "-fno-threadsafe-statics", "-Wl,--as-needed"];

/// The LLVM that a plugin is loaded into.
pub(super) struct Host<'a> {
    /// Its version.
    pub version: Version,
    /// The folder of the tool, where its `llvm-config` is likely to be.
    pub tools: Option<&'a Path>,
    /// A library to link with, for a plugin that is loaded ahead of it. Such a library comes
    /// without headers, so those of any patch release of its version will do.
    pub library: Option<&'a Path>,
}

impl Host<'_> {
    /// The cached plugin.
    pub fn plugin(&self) -> Result<PathBuf, Error> {
        let headers = Headers::find(self)?;
        let witness = headers.witness();
        let key = self.key(&witness).map_err(|error| Error::io(witness.display(), error))?;
        cache::get_or_build_library(&key, |scratch, output| self.build(&headers, scratch, output))
    }

    /// The cached library that reports file accesses. It needs no headers of LLVM.
    pub fn observer(&self) -> Result<PathBuf, Error> {
        let key = Sha256::digest(format!("{OBSERVER_FLAGS:?} {ARCH} {OBSERVER_SOURCE}"));
        cache::get_or_build_library(&hex::encode(&key[..16]), |scratch, output| {
            let source = scratch.join("observer.cpp");
            fs::write(&source, OBSERVER_SOURCE).map_err(|it| Error::io(source.display(), it))?;
            let beside = self.tools.and_then(|tools| super::locate_link(&tools.join("clang++")));
            let mut command = Command::new(beside.unwrap_or("c++".into()));
            command.args(OBSERVER_FLAGS).arg(source).args(["-ldl", "-o"]).arg(output);
            super::stdout_of(&mut command).map(drop)
        })
    }

    /// Names a plugin by all that it is built from.
    fn key(&self, headers: &Path) -> io::Result<String> {
        let mut hash = Sha256::new();
        SOURCES.iter().for_each(|(_, text)| hash.update(text));
        hash.update(format!("{FLAGS:?} {}", self.version));
        for file in [headers].into_iter().chain(self.library) {
            hash.update(format!("{file:?} {:?}", file.metadata()?.modified()?));
        }
        Ok(hex::encode(&hash.finalize()[..16]))
    }

    fn build(&self, headers: &Headers, scratch: &Path, output: &Path) -> Result<(), Error> {
        let mut command = headers.compiler(self)?;
        let unit = scratch.join("unit.cc");
        write_sources(&unit).map_err(|error| Error::io(unit.display(), error))?;
        command.args(FLAGS).arg(unit).args(self.library).arg("-o").arg(output);
        if let Some(folder) = self.library.and_then(Path::parent) {
            command.arg(super::joined("-Wl,-rpath,", folder));
        }
        super::stdout_of(&mut command).map(drop)
    }
}

/// Writes the sources beside `unit`, which includes them all: LLVM's headers are then read once.
fn write_sources(unit: &Path) -> io::Result<()> {
    let mut includes = String::new();
    for (name, text) in SOURCES {
        fs::write(unit.with_file_name(name), text)?;
        if name.ends_with(".cpp") {
            includes += &format!("#include \"{name}\"\n");
        }
    }
    fs::write(unit, includes)
}
