//! Keeps `docs/qualification.md` complete and true.

use regcert_testkit::Mutation;
use std::collections::BTreeSet;
use std::fs;

const PAGE: &str = include_str!("../../../../docs/qualification.md");

fn quoted() -> impl Iterator<Item = &'static str> {
    PAGE.lines().flat_map(|line| line.split('`').skip(1).step_by(2))
}

#[test]
fn the_page_has_every_rule_fault_file_and_mutation() {
    let definition = include_str!("../../../../spec/README.md");
    let rules = definition.lines().filter_map(|line| line.strip_prefix("- **")?.split_once(','));
    // The M rules bound the optimum, and play no part in a proof.
    let rules: Vec<&str> =
        rules.map(|(number, _)| number).filter(|rule| !rule.starts_with('M')).collect();
    assert!(rules.len() >= 15);
    rules.iter().for_each(|rule| assert!(PAGE.contains(&format!("| {rule}, ")), "{rule}"));

    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../faults")).unwrap();
    let files: BTreeSet<String> =
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    assert_eq!(files, quoted().filter(|word| word.ends_with(".ra")).map(String::from).collect());

    for mutation in Mutation::ALL {
        assert!(quoted().any(|word| word == format!("{mutation:?}")), "{mutation:?}");
    }
}

#[test]
fn the_tests_that_the_page_names_exist() {
    let sources = [include_str!("faults.rs"), include_str!("properties.rs")].concat();
    for name in quoted().filter(|word| word.matches('_').count() > 2 && !word.contains(' ')) {
        assert!(sources.contains(&format!("fn {name}()")), "{name}");
    }
}
