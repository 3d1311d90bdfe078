//! Which releases of LLVM regcert works with.

use crate::Error;
use std::fmt;

/// A release of LLVM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Version([u32; 3]);

impl Version {
    /// The major version of clang, llc and lld.
    pub const SUPPORTED: u32 = 22;
    /// The major versions of the LLVM in rustc.
    pub const IN_RUSTC: [u32; 2] = [22, 23];

    /// Reads the version that follows `label` in `text`.
    pub fn after(label: &str, text: &str) -> Option<Self> {
        let mut numbers = text.split_once(label)?.1.split(|c: char| !c.is_ascii_digit());
        let mut next = || numbers.next()?.parse().ok();
        Some(Self([next()?, next()?, next()?]))
    }

    /// The same, but refuses a version that the plugin is not written for.
    pub fn supported(label: &str, line: &str) -> Result<Self, Error> {
        Self::after(label, line)
            .filter(|version| version.major() == Self::SUPPORTED)
            .ok_or_else(|| unsupported(&format!("this compiler is {}", line.trim())))
    }

    pub fn major(self) -> u32 {
        self.0[0]
    }

    pub fn same_release(self, other: Self) -> bool {
        self.0[..2] == other.0[..2]
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0[0], self.0[1], self.0[2])
    }
}

pub(super) fn unsupported(cause: &str) -> Error {
    let major = Version::SUPPORTED;
    Error::Toolchain(format!(
        "{cause}. regcert runs the compilers of LLVM {major}: name clang-{major}, clang++-{major} \
         or llc-{major} (Debian: apt install clang-{major} llvm-{major}-dev)"
    ))
}
