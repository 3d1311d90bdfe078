//! The reader of JSON files.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| {
    if let Ok(units) = regcert::spec::json::parse(input) {
        regcert_fuzz::exercise(&units);
    }
});
