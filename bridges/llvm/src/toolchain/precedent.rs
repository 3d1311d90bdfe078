//! Remembers which kinds of command line make clang compile one source to one file. Asking it takes
//! a second start of clang, which is a fifth of the time for a typical source.
//!
//! A precedent only says what to expect, and the run must confirm it. The plugin must report the
//! module from the driver's own process, which clang uses only for a command with exactly one job,
//! and the expected output must be written. A wrong precedent fails the run, which forgets it.

use super::cache;
use sha2::{Digest, Sha256};
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, io};

/// Options whose value, joined or separate, varies from file to file and decides no job.
const VARYING: &[&str] =
    &["-D", "-U", "-I", "-MF", "-MQ", "-MT", "-Wp,-MD,", "-Wp,-MMD,", "-frandom-seed="];

/// Variables that change which clang runs, or what it makes of its arguments.
const ENVIRONMENT: &[&str] =
    &["CCC_OVERRIDE_OPTIONS", "CLANG_NO_DEFAULT_CONFIG", "LD_LIBRARY_PATH", "CL", "_CL_"];

/// A command line that may compile one source to one file.
#[derive(Debug, PartialEq)]
pub(super) struct Guess<'a> {
    pub source: &'a OsStr,
    pub output: PathBuf,
    /// The arguments without what varies from file to file. Of the source, its extension stays.
    shape: Vec<&'a OsStr>,
}

impl<'a> Guess<'a> {
    /// `None` if the arguments are not all in sight, or name the output in an unusual way.
    fn of(args: &'a [OsString], is_source: impl Fn(&Path) -> bool) -> Option<Self> {
        let (mut shape, mut output, mut source) = (Vec::new(), None, None);
        let mut rest = args.iter().map(OsString::as_os_str);
        while let Some(arg) = rest.next() {
            let mut value = || rest.next().filter(|value| !starts_with(value, &["-", "@"]));
            if arg == "-o" && output.is_none() {
                output = Some(PathBuf::from(value()?));
                shape.push(arg);
            } else if arg == "--" || starts_with(arg, &["@", "-o", "--output"]) {
                return None;
            } else if starts_with(arg, &["-X"]) {
                shape.extend([arg, rest.next()?]);
            } else if VARYING.iter().any(|option| arg == *option) {
                value()?;
            } else if !starts_with(arg, VARYING) {
                if !starts_with(arg, &["-"]) && is_source(Path::new(arg)) {
                    source = Some(shape.len());
                }
                shape.push(arg);
            }
        }
        let extension = Path::new(shape[source?]).extension().unwrap_or_default();
        let source = std::mem::replace(&mut shape[source?], extension);
        let implied = || Some(Path::new(Path::new(source).file_name()?).with_extension("o"));
        Some(Self { source, output: output.or_else(implied)?, shape })
    }
}

fn starts_with(arg: &OsStr, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| arg.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

/// The place in the cache for one compiler and one shape of command line.
pub(super) struct Precedent<'a> {
    pub guess: Guess<'a>,
    /// The compiler's file, with links followed.
    pub program: PathBuf,
    pub file: PathBuf,
    key: String,
}

impl<'a> Precedent<'a> {
    pub fn of(compiler: &Path, args: &'a [OsString]) -> Option<Self> {
        let is_source = |path: &Path| path.metadata().is_ok_and(|it| !it.is_dir());
        let (guess, program) = (Guess::of(args, is_source)?, super::locate(compiler)?);
        // A configuration file that appears beside clang changes the folder.
        let [file, folder] = [&program, program.parent()?].map(|path| {
            path.metadata().ok().map(|it| (it.ino(), it.size(), it.ctime(), it.ctime_nsec()))
        });
        let settings = Vec::from_iter(ENVIRONMENT.iter().map(env::var_os));
        let all = (compiler.file_name(), &program, file?, folder?, settings, &guess.shape);
        let key = hex::encode(Sha256::digest(format!("{all:?}")));
        // Keys share files, which bounds the cache.
        let file = cache::get_directory("commands").ok()?.join(&key[..3]);
        Some(Self { guess, program, file, key })
    }

    /// What clang said of itself when it last did as guessed.
    pub fn recall(&self) -> Option<String> {
        String::from_utf8(cache::load_entry(&self.file, &self.key)?).ok()
    }

    pub fn remember(&self, banner: &str) -> io::Result<()> {
        cache::store_entry(&self.file, &self.key, banner.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The output and the shape, where every name with a dot is that of a file.
    fn guess(line: &str) -> Option<(String, String)> {
        let args = Vec::from_iter(line.split(' ').map(OsString::from));
        let Guess { output, shape, .. } = Guess::of(&args, |path| path.extension().is_some())?;
        Some((output.display().to_string(), shape.join(" ".as_ref()).display().to_string()))
    }

    #[test]
    fn files_of_one_build_have_one_shape() {
        for (line, output, shape) in [
            ("-O2 -c src/a.b.c", "a.b.o", "-O2 -c c"),
            ("-DA=1 -I x.y -MD -MT a.o -MFa.d -o a.o -c a.cc", "a.o", "-MD -o -c cc"),
            ("-Xclang -DA -c a.c", "a.o", "-Xclang -DA -c c"),
            ("-c a.c b.c -flto", "b.o", "-c a.c c -flto"),
        ] {
            assert_eq!(guess(line), Some((output.into(), shape.into())));
        }
    }

    #[test]
    fn an_output_that_may_be_elsewhere_is_not_guessed() {
        for more in
            ["@flags", "-oa.o", "--output=a.o", "-o a.o -o b.o", "-o -", "-o", "-D -S", "--"]
        {
            assert_eq!(guess(&format!("-c a.c {more}")), None, "{more}");
        }
        assert_eq!(guess("-c -x c -"), None);
    }
}
