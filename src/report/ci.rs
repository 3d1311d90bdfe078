//! What CI systems read: JUnit XML and SARIF 2.1.0.

use super::locations::SourceRoot;
use super::printable;
use crate::run::record::{Record, Verdict};
use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use std::path::Path;

/// What a path must escape to be a URI.
const NOT_IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// The name by which SARIF's relative URIs refer to the [`SourceRoot`].
const ROOT_ID: &str = "%SRCROOT%";

fn headline(record: &Record) -> &str {
    let first = record.message.as_deref().and_then(|message| message.lines().next());
    first.map_or(record.verdict.name(), |line| line.trim_start_matches("error: "))
}

fn details(record: &Record) -> String {
    let reproducer = record.reproducer.iter().map(|path| format!("note: {path} reproduces this"));
    let lines = record.message.iter().flat_map(|message| message.lines()).map(str::to_owned);
    lines.chain(reproducer).map(|line| printable(&line)).collect::<Vec<_>>().join("\n")
}

/// A suite per source, and a case per record. A refuted one fails, and an undecided one is an error.
pub(super) fn junit(records: &[Record], root: &SourceRoot) -> String {
    let count =
        |records: &[&Record], verdict| records.iter().filter(|it| it.verdict == verdict).count();
    let mut all: Vec<&Record> = records.iter().collect();
    all.sort_by_key(|record| &record.source);
    let suites = html! {
        testsuites name="regcert" tests=(all.len()) failures=(count(&all, Verdict::Refuted))
            errors=(count(&all, Verdict::Undecided)) {
            @for suite in all.chunk_by(|a, b| a.source == b.source) {
                "\n"
                testsuite name=(printable(&suite[0].source)) tests=(suite.len())
                    failures=(count(suite, Verdict::Refuted)) errors=(count(suite, Verdict::Undecided)) {
                    @for record in suite { "\n" (test_case(record, root)) }
                }
            }
        }
    };
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}\n", suites.into_string())
}

fn test_case(record: &Record, root: &SourceRoot) -> Markup {
    let file = record.file.as_ref().map(|file| root.locate_file(record, file));
    let seconds = record.seconds.allocate + record.seconds.kernel + record.seconds.z3;
    let message = printable(headline(record));
    html! {
        testcase name=(printable(&record.function)) classname=(printable(&record.label()))
            file=[file.map(|path| printable(&path.to_string_lossy()))] line=[record.line]
            time=(format!("{seconds:.6}")) {
            @match record.verdict {
                Verdict::Proved => {},
                Verdict::Refuted => failure type="refuted" message=(message) { (details(record)) },
                Verdict::Undecided => error type="undecided" message=(message) { (details(record)) },
            }
        }
    }
}

/// A result per record that is not proved.
pub(super) fn sarif(records: &[Record], root: &SourceRoot) -> String {
    let rules = [
        json!({
            "id": "refuted",
            "name": "RefutedAllocation",
            "shortDescription": {"text": "The register allocation changes what the function computes."},
            "fullDescription": {"text": "The allocation breaks a constraint of an instruction or of \
                the target, or there is a path on which an instruction reads a wrong value."},
            "help": {"text": "This is a bug in the register allocator, not in the source code. The \
                message names a .ra file that reproduces it: shrink that with `regcert reduce`, and \
                report it to the allocator's maintainers. Do not ship the object file."},
            "defaultConfiguration": {"level": "error"},
        }),
        json!({
            "id": "undecided",
            "name": "UndecidedAllocation",
            "shortDescription": {"text": "The register allocation could not be proved."},
            "fullDescription": {"text": "The allocation is neither proved nor refuted: a limit was \
                reached, the allocator failed, or the function uses a construct that regcert does \
                not model."},
            "help": {"text": "The message gives the cause. Raise --time-limit if that ran out. \
                Otherwise avoid the construct, or review the function by other means and pass \
                --allow-undecided."},
            "defaultConfiguration": {"level": "warning"},
        }),
    ];
    let failures = records.iter().filter(|record| record.verdict != Verdict::Proved);
    let log = json!({
        "version": "2.1.0",
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "runs": [{
            "tool": {"driver": {"name": "regcert", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "originalUriBaseIds": {ROOT_ID: {"uri": encode_uri(&root.path.join(""))}},
            "results": failures.map(|record| sarif_result(record, root)).collect::<Vec<_>>(),
        }],
    });
    format!("{log:#}\n")
}

/// A `file:` URI if `path` is absolute, and a relative reference otherwise.
fn encode_uri(path: &Path) -> String {
    let scheme = if path.is_absolute() { "file://" } else { "" };
    format!("{scheme}{}", percent_encode(path.as_os_str().as_encoded_bytes(), NOT_IN_URI))
}

/// In a SARIF message, square brackets would make a link, and braces a placeholder.
fn escape_message(text: &str) -> String {
    let text = text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    text.replace('{', "{{").replace('}', "}}")
}

fn sarif_result(record: &Record, root: &SourceRoot) -> Value {
    let (function, verdict) = (&record.function, record.verdict.name());
    let text = format!("`{function}` by {} is {verdict}: {}", record.label(), details(record));
    let path = root.locate_file(record, record.file.as_ref().unwrap_or(&record.source));
    // GitHub requires a line, so a result that has none is put at the top of its file.
    let line = record.line.filter(|_| record.file.is_some()).unwrap_or(1).max(1);
    let mut place =
        json!({"artifactLocation": {"uri": encode_uri(&path)}, "region": {"startLine": line}});
    if path.is_relative() {
        place["artifactLocation"]["uriBaseId"] = ROOT_ID.into();
    }
    json!({
        "ruleId": verdict,
        "level": if record.verdict == Verdict::Refuted { "error" } else { "warning" },
        "message": {"text": escape_message(&text)},
        "locations": [{
            "physicalLocation": place,
            "logicalLocations": [{"name": function, "kind": "function"}],
        }],
    })
}
