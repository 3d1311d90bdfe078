//! The reader of the LLVM plugin's messages, and the conversion to the model.
#![no_main]

use regcert::validator::{Provers, Validator};
use std::time::Duration;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for pair in regcert_llvm::read_transcript(input).unwrap_or_default() {
        let mut validator = Validator::new(Provers::Kernel, Some(Duration::from_secs(1)));
        _ = validator.validate(&pair.target, &pair.function, &pair.allocation);
    }
});
