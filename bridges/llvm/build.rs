//! Lists the plugin's sources, so that the library can embed them.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=plugin");
    let mut entries = Vec::new();
    for file in fs::read_dir("plugin")? {
        let name = file?.file_name().to_string_lossy().into_owned();
        if name.ends_with(".cpp") || name.ends_with(".h") {
            let path = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/plugin/{name}")"#);
            entries.push(format!("({name:?}, include_str!({path}))"));
        }
    }
    entries.sort();
    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&out).join("plugin_sources.rs"), format!("&[{}]", entries.join(",")))
}
