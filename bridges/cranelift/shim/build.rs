//! Announces the shim to the build scripts of the crates that depend on it.

fn main() {
    println!("cargo::metadata=present=1");
    println!("cargo::rerun-if-changed=build.rs");
}
