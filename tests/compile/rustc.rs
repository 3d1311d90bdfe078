//! rustc, alone and under cargo.

use crate::support::Scratch;

const PROGRAM: &str = r#"
fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    let squares: Vec<usize> = (0..9).map(|n| n * n).collect();
    let caught = std::panic::catch_unwind(|| squares[std::env::args().count() + 8]);
    println!("{squares:?} {}", caught.is_err());
}
"#;

#[test]
fn a_cargo_build_is_certified_and_identical() {
    let scratch = Scratch::new();
    scratch.write("src/main.rs", PROGRAM);
    scratch.write("Cargo.toml", "[package]\nname = 'p'\nedition = '2024'\n[workspace]\n");
    let build = "cargo build -q --offline --release --target-dir target";
    scratch.run(&format!("{build} && mv target/release/p plain && rm -r target"));
    let options = r#"REGCERT_OPTIONS="--json $PWD/records.jsonl --certificates $PWD/proofs""#;
    scratch.run(&format!("RUSTC_WRAPPER=regcert {options} {build}"));
    assert!(scratch.read("plain") == scratch.read("target/release/p"));
    assert!(scratch.take_records().iter().any(|record| record.function == "main"));
    scratch.run("regcert recheck proofs --object target/release/p");
}

#[test]
fn unwinding_works_on_our_allocation_in_several_units() {
    let scratch = Scratch::new();
    scratch.write("p.rs", PROGRAM);
    scratch.run("regcert compile -a basic rustc -O -C codegen-units=4 p.rs");
    assert_eq!(scratch.run("./p"), "[0, 1, 4, 9, 16, 25, 36, 49, 64] true\n");
    scratch.exits(3, "regcert compile --time-limit 0 --reproducers . rustc -O p.rs");
    assert_eq!(scratch.run("find . -name p -o -name '*.o'"), "");
}

#[test]
fn what_the_plugin_cannot_see_or_match_is_refused() {
    let scratch = Scratch::new();
    scratch.refuses("regcert compile rustc -C incremental=cache p.rs", "CARGO_INCREMENTAL=0");
    scratch.refuses("regcert compile rustc -Clinker-plugin-lto p.rs", "-C lto");
    scratch.script("rustc", "echo 'rustc 1.80.0'; echo 'LLVM version: 18.1.7'");
    scratch.refuses("regcert compile ./rustc p.rs", "18.1.7");
}

#[test]
fn each_crate_type_is_checked_and_certified() {
    let scratch = Scratch::new();
    scratch
        .write("f.rs", "#[unsafe(no_mangle)]\npub extern \"C\" fn triple(x: u32) -> u32 { x * 3 }");
    for types in ["--crate-type cdylib --crate-type rlib", "--crate-type rlib,cdylib"] {
        scratch
            .refuses(&format!("regcert compile rustc -OClinker-plugin-lto {types} f.rs"), "-C lto");
    }
    let command = "rustc -O --crate-type cdylib --crate-type rlib --emit link,obj f.rs";
    scratch.run(&format!("regcert compile --certificates proofs {command}"));
    scratch.run("regcert recheck proofs --object libf.so --object libf.rlib --object f.o");
    scratch.exits(3, &format!("regcert compile --time-limit 0 --reproducers . {command}"));
    assert_eq!(scratch.run("find . -name 'libf.[rs][lo]*' -o -name '*.o'"), "");
}

#[test]
fn the_cache_directory_may_have_any_name() {
    let scratch = Scratch::new();
    scratch.write("p.rs", "fn main() {}");
    for name in ["my cache", "my:cache"] {
        scratch.run(&format!(
            "ln -s \"${{XDG_CACHE_HOME:-$HOME/.cache}}\" '{name}' \
             && XDG_CACHE_HOME=\"$PWD/{name}\" regcert compile --json records.jsonl rustc -O p.rs"
        ));
        assert!(scratch.take_records().iter().any(|record| record.function == "main"));
    }
}

#[test]
fn the_object_that_rustc_wrote_is_certified() {
    let scratch = Scratch::new();
    let command = "regcert compile --certificates proofs rustc --crate-type lib --emit obj a-b.rs";
    for (attribute, output, unrelated) in
        [("", "a-b.o", "a_b.o"), ("#![crate_name = \"a_b\"]", "a_b.o", "a-b.o")]
    {
        scratch.write("a-b.rs", &format!("{attribute} pub fn f() {{}} #[cfg(broken)] oops!();"));
        scratch.write(unrelated, "content");
        scratch.run(&format!("{command} && regcert recheck proofs --object {output}"));
        scratch.exits(1, &format!("{command} --cfg broken"));
        assert!(!scratch.has(output) && scratch.read(unrelated) == b"content");
    }
}
