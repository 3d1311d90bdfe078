//! The manual's examples run, and its reference agrees with the command line.

use crate::{Folder, REGCERT, ROOT};
use clap::CommandFactory;
use std::path::Path;

/// The name and the text of each page.
fn pages() -> Vec<(String, String)> {
    let paths = [Path::new(ROOT).join("docs")];
    let paths = regcert::run::files::expand(&paths, &["md"]).unwrap().into_iter();
    paths.map(|path| (path.display().to_string(), std::fs::read_to_string(path).unwrap())).collect()
}

/// The code blocks of `page` in `language`.
fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let fenced = page.split("\n```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn whole_files_are_read_and_proved() {
    let (folder, mut count) = (Folder::new(), 0);
    for (_, page) in pages() {
        let files = blocks(&page, "ra").chain(blocks(&page, "json"));
        for file in files.filter(|it| it.starts_with("regcert") || it.starts_with("{\"regcert\"")) {
            folder.write("example", file);
            let command = if file.contains("allocation") { "validate" } else { "allocate" };
            folder.run(0, &format!("regcert {command} example"));
            count += 1;
        }
    }
    assert!(count >= 2);
}

/// In a `transcript` block, each `$ ` line is run, and each line below it must be in its output, in
/// order. `…` stands for any text.
#[test]
fn transcripts_are_true() {
    let mut count = 0;
    for (name, page) in pages() {
        let folder = Folder::new();
        for block in blocks(&page, "console transcript") {
            for exchange in format!("\n{block}").split("\n$ ").skip(1) {
                let (command, expected) = exchange.split_once('\n').unwrap_or((exchange, ""));
                let output = folder.shell(&format!("exec 2>&1; {command}")).output().unwrap();
                let output = String::from_utf8(output.stdout).unwrap();
                assert!(!expected.is_empty() || output.is_empty(), "{name}: {command}\n{output}");
                expected.split(['\n', '…']).fold(&*output, |rest, part| {
                    let found = rest.split_once(part);
                    found.unwrap_or_else(|| panic!("{name}: {command}: no {part:?} in\n{output}")).1
                });
                count += 1;
            }
        }
    }
    assert!(count >= 10);
}

#[test]
fn the_manual_has_every_command_and_option() {
    let manual: String = pages().into_iter().map(|(_, page)| page).collect();
    let mut missing = Vec::new();
    for command in regcert::commands::Cli::command().get_subcommands() {
        let options =
            command.get_arguments().filter_map(|it| Some(format!("--{}", it.get_long()?)));
        let words = options.chain([format!("regcert {}", command.get_name())]);
        missing.extend(words.filter(|word| !manual.contains(word)));
    }
    assert_eq!(missing, [""; 0]);
}

/// `cargo test` builds the examples beside the command.
#[test]
fn the_library_examples_run() {
    let (folder, examples) = (Folder::new(), Path::new(REGCERT).with_file_name("examples"));
    let run = |command: &str| format!("'{}'/{command}", examples.display());
    folder.says(0, &run("small_compiler 1 2 add 3 mul"), "= mul $");
    #[cfg(feature = "ilp")]
    folder.says(0, &run("new_allocator examples/sum.ra"), "lower bound 0");
}

#[test]
fn the_schema_accepts_all_that_is_printed() {
    let folder = Folder::new();
    folder.run(0, &format!("regcert capture '{ROOT}/spec/tests/everything.ra' -o all.json"));
    let check = format!("/usr/bin/python3 -m jsonschema '{ROOT}/docs/schema.json' -i all.json");
    folder.run(0, &check);
    folder.write("all.json", folder.read("all.json").replace("\"slot\"", "\"offset\""));
    folder.says(1, &check, "'offset' was unexpected");
}
