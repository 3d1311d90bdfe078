//! What the fuzz targets ask of whatever a reader accepts.

use regcert::spec::{Unit, json, text};
use regcert::validator::{Provers, Validator, Verdict};
use std::time::Duration;

/// Checks that `units` round-trip in both formats, and that each allocation gets a verdict.
pub fn exercise(units: &[Unit]) {
    assert_eq!(text::parse(&text::print(units)).as_deref(), Ok(units));
    assert_eq!(json::parse(&json::print(units)).as_deref(), Ok(units));
    let mut validator = Validator::new(Provers::Kernel, Some(Duration::from_secs(1)));
    for Unit { target, function, allocations } in units {
        for made in allocations {
            let report = validator.validate(target, function, &made.allocation);
            if let Verdict::Refuted(why) = report.expect("the reader checked it").verdict {
                why.render(target, function, &made.allocation, false);
            }
        }
    }
}
