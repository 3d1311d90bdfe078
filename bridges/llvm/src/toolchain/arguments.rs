//! Reads the command lines of LLVM's and GNU's tools, with their response files.

use crate::Error;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// More response files than this in one command line indicate a cycle.
const RESPONSE_FILE_LIMIT: usize = 2000;

/// A command line in which each `@file` is replaced by the arguments in that file, recursively.
#[derive(Debug, Default)]
pub(crate) struct Arguments {
    pub words: Vec<OsString>,
    /// The files that were read.
    pub response_files: Vec<PathBuf>,
    /// The first response file that could not be read, such as a pipe. Its `@file` stays in
    /// `words`.
    pub unreadable: Option<(PathBuf, io::Error)>,
}

impl Arguments {
    /// Expands `args`. Relative paths start at `directory`.
    pub fn expand(args: &[OsString], directory: &Path) -> Self {
        let (mut expanded, mut pending) =
            (Self::default(), Vec::from_iter(args.iter().rev().cloned()));
        while let Some(word) = pending.pop() {
            let Some(name) = strip_prefix(&word, "@") else {
                expanded.words.push(word);
                continue;
            };
            let path = directory.join(name);
            match expanded.read_response_file(&path) {
                Ok(text) => pending.extend(split_words(&text).into_iter().rev()),
                Err(error) => {
                    // The tools take the name of a missing file as an ordinary argument.
                    if error.kind() != io::ErrorKind::NotFound {
                        expanded.unreadable.get_or_insert((name.into(), error));
                    }
                    expanded.words.push(word);
                }
            }
        }
        expanded
    }

    /// Fails if a response file could not be read, since it may hold any option.
    pub fn check_readable(&self) -> Result<(), Error> {
        let Some((file, error)) = &self.unreadable else { return Ok(()) };
        Err(Error::Unseen(format!("cannot check the response file {}: {error}", file.display())))
    }

    fn read_response_file(&mut self, path: &Path) -> io::Result<Vec<u8>> {
        // Reading a pipe would take its content away from the tool, or block.
        if !path.metadata()?.is_file()
            || path.starts_with("/dev/fd")
            || path.starts_with("/proc/self")
        {
            return Err(io::Error::other("it is not a regular file"));
        }
        if self.response_files.len() == RESPONSE_FILE_LIMIT {
            return Err(io::Error::other("the response files include one another"));
        }
        self.response_files.push(path.to_owned());
        let bytes = fs::read(path)?;
        // LLVM also reads UTF-16 that starts with a byte order mark.
        let decode = |units: &[u8], from_bytes: fn([u8; 2]) -> u16| {
            let units = Vec::from_iter(units.as_chunks().0.iter().copied().map(from_bytes));
            String::from_utf16_lossy(&units).into_bytes()
        };
        Ok(match &bytes[..] {
            [0xff, 0xfe, units @ ..] => decode(units, u16::from_le_bytes),
            [0xfe, 0xff, units @ ..] => decode(units, u16::from_be_bytes),
            [0xef, 0xbb, 0xbf, text @ ..] | text => text.to_vec(),
        })
    }
}

/// Splits `text` at white space outside quotes. A backslash escapes the next byte.
fn split_words(text: &[u8]) -> Vec<OsString> {
    let (mut words, mut word, mut quote) = (Vec::new(), Vec::new(), None);
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.extend(bytes.next()),
            (b'"' | b'\'', None) => quote = Some(byte),
            (_, Some(opening)) if byte == opening => quote = None,
            (_, None) if byte.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(byte),
        }
    }
    words.into_iter().chain([word]).filter(|it| !it.is_empty()).map(OsString::from_vec).collect()
}

pub(super) fn strip_prefix<'a>(word: &'a OsStr, prefix: &str) -> Option<&'a OsStr> {
    word.as_bytes().strip_prefix(prefix.as_bytes()).map(OsStr::from_bytes)
}

/// Splits `name=value` at its first `=`.
pub(super) fn split_assignment(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut parts = word.as_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or_default(), parts.next())
}

/// The option in `word` without its one or two dashes, or `None` if `word` is no option.
pub(crate) fn strip_dashes(word: &OsStr) -> Option<&OsStr> {
    strip_prefix(word, "--").or_else(|| strip_prefix(word, "-"))
}

/// The values of an option written as `-name value` or `-name=value`, with one dash or two.
pub(super) fn get_values<'a>(name: &str, args: &'a [OsString]) -> Vec<&'a Path> {
    let get_value = |(index, arg): (usize, &'a OsString)| {
        let (actual, joined) = split_assignment(strip_dashes(arg)?);
        let value = joined.or_else(|| Some(args.get(index + 1)?));
        value.filter(|_| actual == name).map(Path::new)
    };
    args.iter().enumerate().filter_map(get_value).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expands_nested_response_files() {
        let directory = tempfile::tempdir().unwrap();
        let write = |name, bytes: &[u8]| fs::write(directory.path().join(name), bytes).unwrap();
        write("outer", b"a\\ b 'c \"d'\n@inner @missing");
        write("inner", b"\xff\xfe-\0x\0");
        write("cycle", b"@cycle");
        let expanded = Arguments::expand(&["@outer".into(), "z".into()], directory.path());
        assert_eq!(expanded.words, ["a b", "c \"d", "-x", "@missing", "z"]);
        assert!(expanded.unreadable.is_none());
        for unreadable in ["@cycle", "@/dev/null"] {
            assert!(Arguments::expand(&[unreadable.into()], directory.path()).unreadable.is_some());
        }
    }
}
