//! Each way in which LLVM could get an allocation wrong survives the export and is noticed.
//!
//! A case is a function before allocation, a right allocation of it, and edits that make it wrong.

mod annotations;
mod calls;
mod constraints;
mod context;
mod instructions;
mod side_effects;
mod storage;
mod upper_bits;

use regcert_llvm::read_mir;
use regcert_validator::{Provers, Validator, Verdict};
use std::fmt::Write;

struct Case {
    before: &'static str,
    after: &'static str,
    /// Text of `after`, what replaces it, and the verdict then.
    edits: &'static [(&'static str, &'static str, &'static str)],
}

const PROVED: &str = "proved";
const REFUTED: &str = "refuted";
const UNDECIDED: &str = "undecided";

/// A MIR file. A body has `;` between its lines, and may start with other keys of its function and
/// `|`. It gets `header` too, unless it has its own `stack`.
fn module(triple: &str, features: &str, bodies: &[String], header: &str) -> String {
    let mut text = format!(
        "--- |\n  target triple = \"{triple}\"\n  declare void @callee()\n  declare void @setjmp() returns_twice\n"
    );
    for at in 0..bodies.len() {
        writeln!(text, "  define void @f{at}() \"target-features\"=\"{features}\" {{ ret void }}")
            .unwrap();
    }
    for (at, body) in bodies.iter().enumerate() {
        let (keys, body) = body.split_once('|').unwrap_or(("", body));
        let header = if keys.contains("stack:") { "" } else { header };
        writeln!(text, "...\n---\nname: f{at}\n{header}").unwrap();
        keys.split(';').for_each(|line| writeln!(text, "{}", line.trim()).unwrap());
        text.push_str("body: |\n");
        body.split(';').for_each(|line| writeln!(text, "  {}", line.trim()).unwrap());
    }
    text + "...\n"
}

fn check(triple: &str, features: &str, cases: &[Case]) {
    let (mut befores, mut afters, mut expected) = (Vec::new(), Vec::new(), Vec::new());
    for case in cases {
        for &(from, to, verdict) in [("", "", PROVED)].iter().chain(case.edits) {
            assert!(case.after.contains(from), "no `{from}`");
            befores.push(case.before.to_owned());
            afters.push(case.after.replacen(from, to, 1));
            expected.push(verdict);
        }
    }
    // Liveness is not tracked after allocation, or llc would refuse to read most wrong functions.
    let slots = "stack: [{ id: 0, type: spill-slot, size: 8, alignment: 8 }, \
                 { id: 1, type: spill-slot, size: 4, alignment: 4 }, \
                 { id: 2, type: spill-slot, size: 16, alignment: 16 }, \
                 { id: 3, type: spill-slot, size: 16, alignment: 8 }]";
    let folder = tempfile::tempdir().unwrap();
    let [before, after] = ["before.mir", "after.mir"].map(|name| folder.path().join(name));
    std::fs::write(&before, module(triple, features, &befores, "tracksRegLiveness: true")).unwrap();
    std::fs::write(&after, module(triple, features, &afters, slots)).unwrap();
    let functions = read_mir(&before, &after).unwrap();
    assert_eq!(functions.len(), expected.len());
    let mut surprises = String::new();
    for ((function, expected), after) in functions.into_iter().zip(expected).zip(afters) {
        let verdict = function.pair.map_err(|outside| outside.cause).map(|pair| {
            let mut validator = Validator::new(Provers::Kernel, None);
            validator.validate(&pair.target, &pair.function, &pair.allocation).unwrap().verdict
        });
        let name = match verdict {
            Ok(Verdict::Proved) => PROVED,
            Ok(Verdict::Refuted(_)) => REFUTED,
            _ => UNDECIDED,
        };
        if name != expected {
            writeln!(surprises, "{name}, not {expected}: {after}\n{verdict:?}\n").unwrap();
        }
    }
    assert!(surprises.is_empty(), "{surprises}");
}
