//! Parses rustc's command line as rustc's own parser, getopts, does.

use super::arguments::{split_assignment, strip_prefix};
use super::job::Job;
use crate::Error;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The options that take no value, by short and long name. All others take exactly one.
const FLAGS: &[&str] = &["h", "help", "g", "O", "V", "version", "v", "verbose", "test"];

/// The values of `--print` after which the compilation continues.
const PRINTS_AT_LINK: &[&str] = &["link-args", "native-static-libs"];

/// The values of `--emit` that hold machine code.
const CODE_KINDS: &[&str] = &["link", "obj", "asm"];

/// The arguments of rustc, with those in `@file` arguments.
#[derive(Debug, Default)]
pub struct RustcOptions {
    /// Each option's name without dashes, and its value.
    options: Vec<(String, OsString)>,
    /// The source and the `@file` arguments.
    pub(super) inputs: Vec<PathBuf>,
}

impl RustcOptions {
    /// Fails only if an `@file` cannot be read.
    pub fn parse(args: &[OsString]) -> Result<Self, Error> {
        let (mut parsed, mut words) = (Self::default(), Vec::new());
        for arg in args {
            let Some(file) = strip_prefix(arg, "@") else {
                words.push(arg.clone());
                continue;
            };
            let text = fs::read_to_string(file).map_err(|it| Error::io(file.display(), it))?;
            words.extend(text.lines().map(OsString::from));
            parsed.inputs.push(file.into());
        }
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            match word.as_bytes() {
                b"--" => parsed.inputs.extend(words.by_ref().map(PathBuf::from)),
                [b'-', b'-', long @ ..] => {
                    let (name, joined) = split_assignment(OsStr::from_bytes(long));
                    parsed.add_option(name.as_bytes(), joined, &mut words);
                }
                [b'-', cluster @ ..] if !cluster.is_empty() => {
                    for (index, name) in cluster.chunks(1).enumerate() {
                        let rest = OsStr::from_bytes(&cluster[index + 1..]);
                        if parsed.add_option(
                            name,
                            Some(rest).filter(|it| !it.is_empty()),
                            &mut words,
                        ) {
                            break;
                        }
                    }
                }
                _ => parsed.inputs.push(word.into()),
            }
        }
        Ok(parsed)
    }

    /// Adds the option `name`. Returns whether it takes a value: `joined`, or else the next word.
    fn add_option(
        &mut self,
        name: &[u8],
        joined: Option<&OsStr>,
        words: &mut impl Iterator<Item = OsString>,
    ) -> bool {
        let name = String::from_utf8_lossy(name).into_owned();
        let has_value = !FLAGS.contains(&&*name);
        let value = has_value.then(|| joined.map(OsString::from).or_else(|| words.next()));
        self.options.push((name, value.flatten().unwrap_or_default()));
        has_value
    }

    fn get_values(&self, names: &[&str]) -> Vec<&OsStr> {
        let matching = self.options.iter().filter(|(name, _)| names.contains(&&**name));
        matching.map(|(_, value)| &**value).collect()
    }

    /// The value of the last option `name`.
    pub(super) fn get_path(&self, name: &str) -> Option<&Path> {
        self.get_values(&[name]).pop().map(Path::new)
    }

    /// The comma-separated items of every option `name`.
    pub(super) fn get_list(&self, name: &str) -> Vec<&OsStr> {
        let values = self.get_values(&[name]).into_iter();
        values
            .flat_map(|it| it.as_bytes().split(|byte| *byte == b','))
            .map(OsStr::from_bytes)
            .collect()
    }

    /// The value of the last `-C` or `-Z` option `name`, which is empty if it has none.
    pub(super) fn get_setting(&self, name: &str) -> Option<&OsStr> {
        self.get_values(&["C", "codegen", "Z"]).into_iter().rev().find_map(|setting| {
            let (actual, value) = split_assignment(setting);
            (actual.to_string_lossy().replace('_', "-") == name).then(|| value.unwrap_or_default())
        })
    }

    /// `None` if the output `kind` of `--emit` is not asked for. Otherwise its explicit path, if
    /// any.
    pub(super) fn get_emitted(&self, kind: &str) -> Option<Option<&Path>> {
        let mut items = self.get_list("emit");
        if items.is_empty() {
            items.push("link".as_ref());
        }
        let item = items.into_iter().map(split_assignment).rfind(|(name, _)| *name == kind);
        item.map(|(_, path)| path.map(Path::new))
    }

    /// The paths in `--extern NAME=PATH`.
    pub(super) fn list_extern_paths(&self) -> Vec<PathBuf> {
        let values = self.get_values(&["extern"]).into_iter();
        values.filter_map(|value| split_assignment(value).1).map(PathBuf::from).collect()
    }

    /// The native libraries that `-l` may name, and the files among the linker's arguments.
    pub(super) fn list_native_inputs(&self) -> Vec<PathBuf> {
        let directories =
            self.get_values(&["L"]).into_iter().filter_map(|value| match split_assignment(value) {
                (kind, Some(path)) if kind == "native" || kind == "all" => Some(path),
                (kind, Some(_)) if kind == "dependency" || kind == "crate" => None,
                _ => Some(value),
            });
        let mut link_args = vec![OsString::from("cc")];
        link_args.extend(directories.flat_map(|directory| ["-L".into(), directory.into()]));
        // Each value is `[KIND[:MODIFIERS]=]NAME[:RENAME]`.
        for library in self.get_values(&["l"]).into_iter().filter_map(OsStr::to_str) {
            let (kind, names) = library.split_once('=').unwrap_or(("", library));
            let name = names.rsplit(':').next().unwrap_or(names);
            let file_name = if kind.contains("+verbatim") {
                name.to_owned()
            } else if kind.starts_with("static") {
                format!("lib{name}.a")
            } else {
                format!("lib{name}.so")
            };
            link_args.push(format!("-l:{file_name}").into());
        }
        for setting in self.get_values(&["C", "codegen"]).into_iter().filter_map(OsStr::to_str) {
            let words = match setting.split_once('=') {
                Some(("link-arg" | "link_arg", value)) => vec![value],
                Some(("link-args" | "link_args", value)) => value.split_whitespace().collect(),
                _ => continue,
            };
            for word in words.into_iter().filter(|word| *word != "-Xlinker") {
                match word.strip_prefix("-Wl,") {
                    Some(list) => link_args.extend(list.split(',').map(OsString::from)),
                    None => link_args.push(word.into()),
                }
            }
        }
        Job(link_args).list_inputs()
    }

    /// Whether rustc prints its version or its help, and exits.
    pub(super) fn is_query(&self) -> bool {
        self.options.is_empty() && self.inputs.is_empty()
            || !self.get_values(&["h", "help", "V", "version"]).is_empty()
    }

    /// Whether a `--print` ends rustc before it compiles.
    pub(super) fn only_prints(&self) -> bool {
        let mut requests = self.get_values(&["print"]).into_iter().map(|it| split_assignment(it).0);
        requests.any(|request| !PRINTS_AT_LINK.iter().any(|it| request == *it))
    }

    /// Whether the command asks for an output that holds machine code.
    pub fn emits_code(&self) -> bool {
        !self.is_query()
            && !self.only_prints()
            && CODE_KINDS.iter().any(|kind| self.get_emitted(kind).is_some())
    }

    /// The cache from which rustc may reuse code.
    pub fn get_incremental_directory(&self) -> Option<&Path> {
        self.get_setting("incremental").map(Path::new)
    }

    /// The path of the crate's root source.
    pub fn get_source(&self) -> Option<&Path> {
        self.inputs.last().map(PathBuf::as_path)
    }

    /// The dependency file that rustc writes for the options that Cargo passes.
    pub fn get_dep_info_path(&self) -> Option<PathBuf> {
        if let Some(explicit) = self.get_emitted("dep-info").filter(|_| !self.only_prints())? {
            return Some(explicit.to_owned());
        }
        let extra = self.get_setting("extra-filename").unwrap_or_default();
        let name = [self.get_path("crate-name")?.as_os_str(), extra, ".d".as_ref()];
        Some(self.get_path("out-dir")?.join(OsString::from_iter(name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> RustcOptions {
        RustcOptions::parse(&Vec::from_iter(line.split(' ').map(OsString::from))).unwrap()
    }

    #[test]
    fn finds_options_in_every_spelling() {
        for line in [
            "-C incremental=x",
            "-gOCincremental=x",
            "--codegen incremental=x",
            "--codegen=incremental=x",
        ] {
            assert!(parse(line).get_incremental_directory().is_some(), "{line}");
        }
        assert_eq!(parse("--cfg incremental=x").get_incremental_directory(), None);
        assert_eq!(
            parse("--crate-type a,b --crate-type=c").get_list("crate-type"),
            ["a", "b", "c"]
        );
        assert_eq!(parse("-Oox a.rs").get_path("o"), Some(Path::new("x")));
    }

    #[test]
    fn a_value_is_no_query() {
        assert!(parse("-vV").is_query() && parse("a.rs --help").is_query());
        assert!(parse("a.rs -o -V").emits_code() && parse("a.rs -L --help").emits_code());
        assert!(parse("a.rs --print link-args").emits_code());
        assert!(!parse("a.rs --print cfg").emits_code());
        assert!(!parse("a.rs --emit dep-info,metadata").emits_code());
    }
}
