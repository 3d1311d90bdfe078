//! Wrong allocations that the interpreter cannot show, or that the search for a witness may miss.

use regcert_spec::text;
use regcert_validator::{Provers, Validator, Verdict};
use std::fs;

#[test]
fn no_prover_accepts_one() {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/unproved")).unwrap();
    let paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    assert!(paths.len() >= 4);
    for path in paths {
        let unit = text::parse(&fs::read_to_string(&path).unwrap()).unwrap().remove(0);
        for provers in [Provers::Kernel, Provers::Z3] {
            let allocation = &unit.allocations[0].allocation;
            let report =
                Validator::new(provers, None).validate(&unit.target, &unit.function, allocation);
            assert_ne!(report.unwrap().verdict, Verdict::Proved, "{provers:?}: {}", path.display());
        }
    }
}
