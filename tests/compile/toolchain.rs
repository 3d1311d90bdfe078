//! Finding the compiler and its LLVM, and building the plugin.

use crate::support::Scratch;

#[test]
fn a_wrong_compiler_is_refused_with_advice() {
    let scratch = Scratch::new();
    scratch.script(
        "clang-19",
        "echo 'Debian clang version 19.1.7' >&2; echo 'Debian clang version 19.1.7'",
    );
    scratch.script("llc-14", "echo 'LLVM version 14.0.6'; echo 'Registered Targets:'");
    for (compiler, cause) in [
        ("gcc", "is not clang"),
        ("no-such-compiler", "there is no program"),
        ("./clang-19", "19.1.7"),
        ("./llc-14", "14.0.6"),
    ] {
        let line = format!("regcert compile {compiler} -c twice.c");
        scratch.refuses(&line, cause);
        scratch.refuses(&line, "apt install clang-22");
    }
    assert!(!scratch.has("twice.o"));
}

#[test]
fn missing_headers_are_refused_with_advice() {
    let scratch = Scratch::new();
    scratch.script("old", "echo 19.1.7");
    scratch
        .script("bare", r#"[ "$1" = --version ] && exec llvm-config-22 --version; echo /nowhere"#);
    for config in ["./absent", "./old", "./bare"] {
        let settings = format!("XDG_CACHE_HOME=$PWD REGCERT_LLVM_CONFIG={config}");
        scratch.refuses(&format!("{settings} regcert compile clang-22 -c twice.c"), "llvm-22-dev");
    }
}

#[test]
fn sixteen_runs_build_a_missing_or_damaged_plugin_once() {
    let scratch = Scratch::new();
    // A real build is slow, so the C++ compiler here writes out the plugin that is already cached.
    scratch.script(
        "clang",
        r#"printf '%s\n' "$@" | sed -n 's/^-fplugin=//p' > plugin; exec clang-22 "$@""#,
    );
    scratch.run("regcert compile ./clang -c twice.c");
    scratch.script("config", r#"[ "$1" = --bindir ] && exec pwd; exec llvm-config-22 "$1""#);
    scratch.script(
        "clang++",
        r#"for out; do :; done; echo built >> builds; echo half > "$out"; sleep 1; cp "$(cat plugin)" "$out""#,
    );
    let compile_all = "seq 16 | XDG_CACHE_HOME=$PWD/cache REGCERT_LLVM_CONFIG=./config \
                       xargs -P16 -I{} regcert compile --prover kernel clang-22 -c twice.c -o {}.o";
    scratch.run(compile_all);
    assert_eq!(scratch.read("builds"), b"built\n");
    assert!((1..=16).all(|run| scratch.read(&format!("{run}.o")) == scratch.read("twice.o")));

    let overwrite = "printf damage | dd of=$(ls cache/*/plugin/*.so) bs=1 seek=9999 conv=notrunc";
    for damage in ["truncate -s 60000 cache/*/plugin/*.so cache/*/commands/*", overwrite] {
        scratch
            .run(&format!("rm builds && {damage} && {}", compile_all.replace("seq 16", "seq 2")));
        assert_eq!(scratch.read("builds"), b"built\n", "{damage}");
    }
}
