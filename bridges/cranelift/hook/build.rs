//! Cargo only warns when it ignores a patch. This makes that an error.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var_os("DEP_REGCERT_SHIM_PRESENT").is_none() {
        println!(
            "cargo::error=regalloc2 is not regcert's shim, so no allocation would be proved. Put \
             `regalloc2 = {{ path = \"REGCERT/bridges/cranelift/shim\" }}` under \
             `[patch.crates-io]` in the workspace's root Cargo.toml, and run `cargo update \
             regalloc2`. See docs/cranelift.md."
        );
    }
}
