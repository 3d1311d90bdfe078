//! The reader of certificates, and the kernel behind it.
#![no_main]

use regcert::certificate::{Certificate, VERSION};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // As a file's content, with a matching hash, the input gets past the door as a forgery would.
    let content = miniz_oxide::deflate::compress_to_vec(input, 0);
    let hash = regcert::run::files::sha256(&content);
    let add_header = |version| {
        [format!("regcert certificate {version}\nsha256 {hash}\n").as_bytes(), &content].concat()
    };
    for file in (1..=VERSION).map(add_header).chain([input.to_vec()]) {
        _ = Certificate::from_bytes(&file).map(|certificate| certificate.replay());
    }
});
