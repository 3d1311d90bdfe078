//! The reader of `.ra` files.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| {
    if let Ok(units) = regcert::spec::text::parse(input) {
        regcert_fuzz::exercise(&units);
    }
});
