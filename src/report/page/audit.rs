//! The audit of a linked image, as a page to print or file. It has no script.

use super::{frame, table};
use crate::audit::{Audit, Coverage, Item};
use maud::{Markup, html};
use std::collections::BTreeSet;

const SECTIONS: [(Coverage, &str); 3] = [
    (Coverage::Uncovered, "Uncovered"),
    (Coverage::Accepted, "Uncovered, and accepted as such"),
    (Coverage::Proved, "Proved"),
];

/// The page for the audit of the file `name`. `rejected` counts the certificates that did not replay.
pub fn audit(audit: &Audit, name: &str, sha256: &str, rejected: usize) -> String {
    let passes = audit.count(Coverage::Uncovered) == 0 && rejected == 0;
    let [uncovered, accepted, proved] = SECTIONS.map(|(coverage, _)| audit.count(coverage));
    let content = html! {
        h1 { "Audit of " (name) }
        p.verdict.bad[!passes] {
            @if passes { "Passed: " } @else { "Failed: " }
            (proved) " proved, " (accepted) " accepted, " (uncovered) " uncovered"
            @if rejected > 0 { ", " (rejected) " certificates rejected" }
        }
        p { "SHA-256 of the file: " code { (sha256) } }
        p {
            "A proved function has a certificate that the kernel has just replayed: its register \
             allocation is right, given the assumptions below and the compiler's description of the \
             target. Earlier and later compiler passes, the assembler and the linker are not covered."
        }
        (list("Tools", &audit.tools))
        (list("Assumptions", &audit.assumptions))
        (list("Certificates that cover nothing here", &audit.unused.iter().cloned().collect()))
        @for (coverage, heading) in SECTIONS {
            @if audit.count(coverage) > 0 {
                h2 { (heading) " (" (audit.count(coverage)) ")" }
                (functions(audit, coverage))
            }
        }
    };
    frame(&format!("Audit of {name}"), content)
}

fn list(heading: &str, items: &BTreeSet<String>) -> Markup {
    html! {
        h2 { (heading) }
        @if items.is_empty() { p { "None." } } @else { ul { @for item in items { li { (item) } } } }
    }
}

fn functions(audit: &Audit, coverage: Coverage) -> Markup {
    let certificate = if coverage == Coverage::Proved { "certificate" } else { "reason" };
    let headings = ["function", "file", certificate, "address", "bytes"].map(str::to_owned).into();
    let line = |item: &Item| {
        let (address, bytes) = (format!("{:#x}", item.address), item.bytes.to_string());
        let certificate = [&item.certificate, &item.reason].into_iter().flatten().cloned();
        let certificate = certificate.collect::<Vec<_>>().join(": ");
        let names = [std::slice::from_ref(&item.name), &item.aliases].concat().join(" = ");
        vec![names, item.file.clone(), certificate, address, bytes]
    };
    let items = audit.functions.iter().filter(|item| item.coverage == coverage);
    table(&[headings].into_iter().chain(items.map(line)).collect::<Vec<_>>(), 3)
}
