//! Code that a link generates is either proved, or refused with no output left.

use crate::support::Scratch;

const CC: &str = "regcert compile clang-22";
const GOLD_PLUGIN: &str = "-plugin \"$(llvm-config-22 --libdir)/LLVMgold.so\"";
const RUST_LLD: &str = "$(rustc --print target-libdir)/../bin/gcc-ld/ld.lld";

/// A directory with a native `main.o`, and with `twice` as bitcode in `twice.o` and two archives.
fn create_project() -> Scratch {
    let scratch = Scratch::new();
    scratch.run(
        "clang-22 -O2 -c main.c && clang-22 -O2 -flto=thin -c twice.c \
         && llvm-ar-22 rc libtwice.a twice.o && llvm-ar-22 rcT libthin.a twice.o",
    );
    scratch.write("script.ld", "GROUP(libtwice.a)");
    scratch.write("outer.rsp", "@inner.rsp");
    scratch.write("inner.rsp", "'twice.o'");
    scratch
}

#[track_caller]
fn assert_refused(scratch: &Scratch, command: &str, cause: &str) {
    scratch.refuses(&format!("{command} -o image"), cause);
    assert_eq!(scratch.run("find . -name 'image*' -o -name '.image*'"), "", "{command}");
}

#[test]
fn bitcode_is_proved_or_refused_however_it_reaches_the_linker() {
    let scratch = create_project();
    scratch.script("wrapper", r#"exec ld.lld-22 "$@""#);
    for input in ["twice.o", "-L. -ltwice", "libthin.a", "script.ld", "-Wl,@outer.rsp"] {
        assert_refused(&scratch, &format!("{CC} --ld-path=./wrapper main.o {input}"), "twice.o");
        scratch.run(&format!(
            "regcert compile --json records.jsonl clang-22 -fuse-ld=lld main.o {input}"
        ));
        assert_eq!(scratch.take_records()[0].function, "twice", "{input}");
    }
    assert_refused(&scratch, &format!("{CC} --ld-path={RUST_LLD} main.o twice.o"), "bitcode");
    scratch.script("adder", r#"exec ld.lld-22 "$@" twice.o"#);
    assert_refused(&scratch, &format!("{CC} --ld-path=./adder main.o"), "bitcode");
}

#[test]
fn lto_plugins_of_other_linkers_are_refused() {
    let scratch = create_project();
    scratch.run("clang-22 -O2 -flto -ffat-lto-objects -c twice.c -o fat.o");
    for linker in ["ld.bfd", "ld.gold", "ld.mold"] {
        scratch.script("wrapper", &format!(r#"exec {linker} {GOLD_PLUGIN} "$@""#));
        assert_refused(&scratch, &format!("{CC} --ld-path=./wrapper main.o libtwice.a"), "bitcode");
        // Without a plugin, a linker takes the machine code of a fat object.
        let link = format!("--ld-path={linker} main.o fat.o");
        scratch.run(&format!("{CC} {link} -o ours && clang-22 {link} -o plain && cmp ours plain"));
    }
    scratch.script("wrapper", &format!(r#"exec ld.bfd {GOLD_PLUGIN} "$@""#));
    assert_refused(&scratch, &format!("{CC} --ld-path=./wrapper main.o fat.o"), "during the link");
    for suffix in ["", "-Lbuild-fat-lto-objects", "-L --no-fat-lto-objects"] {
        scratch.script("wrapper", &format!(r#"exec ld.lld-22 --fat-lto-objects "$@" {suffix}"#));
        assert_refused(&scratch, &format!("{CC} --ld-path=./wrapper main.o fat.o"), "bitcode");
    }
}

#[test]
fn a_thinlto_cache_is_refused_wherever_it_is_named() {
    let scratch = create_project();
    scratch.write("inner.rsp", "--thinlto-cache-dir=cache");
    scratch.script("ld.lld", r#"exec ld.lld-22 "$@" --thinlto-cache-dir=cache"#);
    scratch.run("clang-22 -fuse-ld=lld -Wl,@outer.rsp main.o twice.o");
    for linker in ["-fuse-ld=lld -Wl,@outer.rsp", "--ld-path=./ld.lld"] {
        assert_refused(&scratch, &format!("{CC} {linker} main.o twice.o"), "thinlto-cache-dir");
    }
    let piped = format!("cat inner.rsp | {CC} -fuse-ld=lld -Wl,@/dev/stdin main.o twice.o");
    assert_refused(&scratch, &piped, "response file");
}

#[test]
fn a_link_that_is_not_observed_is_refused() {
    let scratch = create_project();
    scratch.script("hidden", r#"unset LD_PRELOAD; exec ld.lld-22 "$@""#);
    scratch.script("cached", "cp /bin/true image");
    for linker in ["hidden", "cached"] {
        assert_refused(
            &scratch,
            &format!("{CC} --ld-path=./{linker} main.o twice.o"),
            "did not see",
        );
    }
    // A name that suggests another tool must not exempt a linker.
    for name in ["as", "objcopy", "linker-wrapper"] {
        scratch.script(name, r#"exec ld.lld-22 "$@""#);
        assert_refused(&scratch, &format!("{CC} --ld-path=./{name} main.o twice.o"), "bitcode");
    }
    assert_refused(
        &scratch,
        &format!("cat twice.o | {CC} --ld-path=./as main.o /dev/stdin"),
        "pipe",
    );
}

#[test]
fn links_of_native_code_are_identical() {
    let scratch = Scratch::new();
    scratch.run("clang-22 -S twice.c && clang-22 -emit-llvm -c main.c");
    scratch.script("stripping", r#"ld "$@" && strip a.out"#);
    for arguments in [
        "main.c twice.s -Wl,--dependency-file=a.d",
        "-fno-integrated-as -g -gsplit-dwarf -fuse-ld=gold main.c twice.c",
        "-r -fuse-ld=mold main.c twice.c",
        "-flto -fuse-ld=lld main.bc twice.s",
        "--ld-path=./stripping main.c twice.c",
    ] {
        scratch.run(&format!("clang-22 {arguments} && mv a.out plain && {CC} {arguments}"));
        assert!(scratch.read("plain") == scratch.read("a.out"), "{arguments}");
    }
    assert!(scratch.run(&format!("{CC} -Wl,--version")).contains("GNU ld"));
}

#[test]
fn rustc_links_no_code_that_is_generated_by_its_linker() {
    let scratch = create_project();
    scratch.write(
        "p.rs",
        "unsafe extern \"C\" { safe fn twice(x: i32) -> i32; }\nfn main() { twice(1); }",
    );
    scratch.write("bundle.rs", "pub fn triple(x: u32) -> u32 { x * 3 }");
    scratch.write("user.rs", "fn main() { bundle::triple(1); }");
    scratch.run("gcc -O2 -flto -c twice.c -o gcc.o");
    scratch.run("regcert compile rustc -Clinker-plugin-lto --crate-type rlib bundle.rs");
    for (arguments, cause) in [
        ("p.rs -L. -l static=twice", "libtwice.a(twice.o)"),
        ("user.rs --edition 2024 --extern bundle=libbundle.rlib", "libbundle.rlib("),
        ("p.rs -Clink-arg=-fuse-ld=bfd -Clink-arg=gcc.o", "during the link"),
        ("p.rs -Clink-arg=twice.c", "during the link"),
    ] {
        assert_refused(&scratch, &format!("regcert compile rustc {arguments}"), cause);
    }
}

#[test]
fn offloading_is_refused() {
    let scratch = Scratch::new();
    for arguments in [
        "-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -c twice.c",
        "-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -shared -nostdlib twice.c",
        "-x cuda -nocudainc -nocudalib -c twice.c",
        "-x hip -nogpuinc -nogpulib --offload-arch=gfx900 -c twice.c",
        "-x c++ -fsycl -c twice.c",
        "--offload-link main.c twice.c",
    ] {
        assert_refused(&scratch, &format!("{CC} {arguments}"), "offloading");
    }
}
