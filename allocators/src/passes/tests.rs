//! Each function of `cases.ra` has an allocation named `before`. Its others are named for the
//! passes that must make them of that one.

use super::pipeline;
use regcert_spec::{Weights, text};

#[test]
fn each_pass_gives_the_stated_code() {
    let units = text::parse(include_str!("cases.ra")).unwrap_or_else(|error| panic!("{error}"));
    for unit in &units {
        let print =
            |allocation| text::print_function(&unit.target, &unit.function, Some(allocation));
        let (before, afters) = unit.allocations.split_first().unwrap();
        let mut results = vec![before.allocation.clone(); afters.len()];
        for (after, result) in afters.iter().zip(&mut results) {
            let names: Vec<&str> = after.allocator.split(',').collect();
            let mut manager = pipeline(&names, &Weights::default()).unwrap();
            manager.run(&unit.target, &unit.function, result, None).unwrap();
            result.frame_size = after.allocation.frame_size;
        }
        afters
            .iter()
            .zip(&results)
            .for_each(|(after, result)| assert_eq!(print(result), print(&after.allocation)));
    }
}

#[test]
fn an_unknown_name_lists_the_passes() {
    let error = pipeline(&["sink"], &Weights::default()).err().unwrap();
    assert_eq!(
        error.to_string(),
        "there is no pass `sink`; choose from redundant, dead, hoist or all"
    );
}
