//! Finds the headers that the plugin is built with.

use super::plugin::Host;
use super::{Version, locate, locate_link, stdout_of};
use crate::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Says which version a folder of headers is of.
const CONFIGURATION: &str = "llvm/Config/llvm-config.h";

/// Where the headers are.
pub(super) enum Headers {
    /// Where this `llvm-config` says.
    Configured(PathBuf),
    /// In this folder, with no tools. rustc's LLVM may be newer than any that the system can run.
    Bare(PathBuf),
}

impl Headers {
    pub fn find(host: &Host) -> Result<Self, Error> {
        let major = host.version.major();
        let config = |name: &Path| locate(name).map(Self::Configured);
        let bare = || {
            let folder = PathBuf::from(format!("/usr/local/include/llvm-{major}"));
            (host.library.is_some() && folder.is_dir()).then_some(Self::Bare(folder))
        };
        let found = match env::var_os("REGCERT_LLVM_CONFIG") {
            Some(chosen) => config(Path::new(&chosen)),
            None => (host.tools.and_then(|tools| config(&tools.join("llvm-config"))))
                .or_else(|| config(Path::new(&format!("llvm-config-{major}"))))
                .or_else(bare)
                .or_else(|| config(Path::new("llvm-config"))),
        };
        found.ok_or_else(|| missing(host, "no llvm-config"))
    }

    /// A file that changes when the headers do.
    pub fn witness(&self) -> PathBuf {
        match self {
            Self::Configured(config) => config.clone(),
            Self::Bare(folder) => folder.join(CONFIGURATION),
        }
    }

    /// A C++ compiler with the options for these headers, if they suit `host`.
    pub fn compiler(&self, host: &Host) -> Result<Command, Error> {
        match self {
            Self::Configured(config) => {
                let ask = |question| stdout_of(Command::new(config).arg(question));
                check_version(host, config, Version::after("", &ask("--version")?))?;
                if !Path::new(&ask("--includedir")?).join("llvm/CodeGen/Passes.h").exists() {
                    return Err(missing(host, &format!("{} has no headers", config.display())));
                }
                let beside = Path::new(&ask("--bindir")?).join("clang++");
                let mut command = Command::new(locate_link(&beside).unwrap_or("c++".into()));
                command.args(ask("--cxxflags")?.split_whitespace());
                Ok(command)
            }
            Self::Bare(folder) => {
                let file = self.witness();
                let text =
                    fs::read_to_string(&file).map_err(|error| Error::io(file.display(), error))?;
                check_version(host, &file, Version::after("LLVM_VERSION_STRING \"", &text))?;
                let mut command = Command::new("c++");
                command.args(["-std=c++17", "-fno-exceptions", "-isystem"]).arg(folder);
                Ok(command)
            }
        }
    }
}

/// Refuses headers whose `version`, as `witness` gives it, does not suit `host`.
fn check_version(host: &Host, witness: &Path, version: Option<Version>) -> Result<(), Error> {
    let suits = |headers: Version| match host.library {
        Some(_) => headers.same_release(host.version),
        None => headers == host.version,
    };
    if version.is_some_and(suits) {
        return Ok(());
    }
    let version = version.map_or("of no known version".into(), |it| it.to_string());
    Err(missing(host, &format!("{} is of LLVM {version}", witness.display())))
}

fn missing(host: &Host, cause: &str) -> Error {
    let (version, major) = (host.version, host.version.major());
    let otherwise = host.library.map(|_| ", or regcert's `scripts/setup rustc` if there is none");
    Error::Toolchain(format!(
        "regcert needs the headers of LLVM {version} to build its plugin, but found: {cause}. Install \
         them (Debian: apt install llvm-{major}-dev{}), or set REGCERT_LLVM_CONFIG to their llvm-config",
        otherwise.unwrap_or_default()
    ))
}
