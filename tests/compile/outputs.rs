//! `compile` deletes and overwrites no file but the compiler's products.

use crate::support::Scratch;

const UNDECIDED: &str = "regcert compile --time-limit 0 --reproducers reproducers";

#[test]
fn an_output_that_is_an_input_is_refused() {
    let scratch = Scratch::new();
    scratch.write("p.rs", "fn main() {}");
    scratch.write("flags", "-c twice.c");
    scratch.run(
        "ln -s twice.c symbolic && ln twice.c hard && clang-22 -c main.c twice.c \
         && ar rc libtwice.a twice.o && clang-22 -S -emit-llvm twice.c",
    );
    let list_hashes = || scratch.run("find . -type f | sort | xargs sha256sum");
    let expected = list_hashes();
    for arguments in [
        "clang-22 twice.c -o twice.c",
        "clang-22 -c twice.c -o symbolic",
        "clang-22 -c twice.c -o hard",
        "clang-22 -E twice.c -o ./twice.c",
        "clang-22 -c -x c - -o twice.c < twice.c",
        "clang-22 -c twice.c -MD -MF twice.c",
        "clang-22 -c twice.c -include main.c -o main.c",
        "clang-22 @flags -o flags",
        "clang-22 main.o twice.o -o main.o",
        "clang-22 main.o -L. -ltwice -o libtwice.a",
        "llc-22 twice.ll -o twice.ll",
        "rustc p.rs --emit=obj=p.rs",
        "--json twice.c clang-22 -c twice.c",
        "--csv symbolic clang-22 -c twice.c",
        "--json twice.o clang-22 -c twice.c",
    ] {
        scratch.refuses(&format!("regcert compile {arguments}"), "would overwrite");
    }
    assert_eq!(list_hashes(), expected);
}

#[test]
fn a_name_that_is_no_input_may_be_the_output() {
    let scratch = Scratch::new();
    for _ in 0..2 {
        scratch.run("regcert compile clang-22 -MD -MT twice.o -gsplit-dwarf=single -c twice.c");
        scratch.run("regcert compile clang-22 -shared -Wl,-soname,libt.so twice.o -o libt.so");
    }
    scratch.run("regcert compile clang-22 -c -x c /dev/null -o /dev/null");
}

#[test]
fn a_failed_run_keeps_the_files_that_it_did_not_write() {
    let scratch = Scratch::new();
    scratch.write("broken.c", "int f(void) { oops }");
    scratch.write("p.rs", "fn main() { oops }");
    let names = ["notes.ll", "notes.o", "p", "p.old.rcgu.o", "cycle-0123abcd.o.tmp"];
    names.iter().for_each(|name| scratch.write(name, "content"));
    scratch.run("cp /bin/true tool");
    for arguments in [
        "llc-22 missing.ll -o notes.ll",
        "llc-22 missing.ll -o notes.o",
        "clang-22 broken.c -o notes.ll",
        "clang-22 broken.c -o tool",
        "rustc p.rs",
    ] {
        scratch.exits(1, &format!("regcert compile {arguments}"));
    }
    for output in ["cycle.o", "notes.ll", "tool"] {
        scratch.exits(3, &format!("{UNDECIDED} clang-22 -O2 -c cycle.c -o {output}"));
    }
    assert!(names.iter().all(|name| scratch.read(name) == b"content") && scratch.has("tool"));
}

#[test]
fn a_failed_run_removes_the_certified_product_of_an_earlier_one() {
    let scratch = Scratch::new();
    let link = "regcert compile --certificates proofs clang-22 main.c twice.c";
    scratch.run(link);
    scratch.write("twice.c", "broken");
    scratch.exits(1, link);
    assert_eq!(scratch.run("find . -name a.out -o -name '*.cert'"), "");
}

#[test]
fn unproved_code_does_not_stay_behind_a_symbolic_link() {
    let scratch = Scratch::new();
    scratch.run("clang-22 -O2 -emit-llvm -c cycle.c && touch target.s && ln -s target.s link.s");
    scratch.exits(3, &format!("{UNDECIDED} llc-22 cycle.bc -o link.s"));
    assert!(!scratch.has("target.s") || scratch.read("target.s").is_empty());
}

#[test]
fn an_included_file_that_is_the_output_is_kept() {
    let scratch = Scratch::new();
    scratch.write("header.h", "int f(void);\n");
    scratch.write("user.c", "#include \"header.h\"\nint main(void) { return 0; }\n");
    scratch.write("module.rs", "pub fn f() {}");
    scratch.write("p.rs", "mod module;\nfn main() { module::f() }");
    scratch.write("native.rs", "#[link(name = \"native\", kind = \"static\")] extern \"C\" {}");
    scratch.run("clang-22 -c twice.c && ar rc libnative.a twice.o");
    let list_hashes = || scratch.run("find . -type f | sort | xargs sha256sum");
    let expected = list_hashes();
    for arguments in [
        // The second command has a precedent.
        "clang-22 -c user.c -o header.h",
        "clang-22 -c user.c -o header.h",
        "clang-22 -fno-integrated-cc1 -c user.c -o header.h",
        "clang-22 -E user.c -o header.h",
        "clang-22 -c user.c -MD -MF header.h",
        "clang-22 user.c -o header.h",
        "rustc p.rs -o module.rs",
        "rustc --crate-type staticlib -L . native.rs",
        "rustc --crate-type staticlib --crate-name native -L . -l static=native p.rs",
        "rustc p.rs -Clink-arg=twice.o -o twice.o",
    ] {
        scratch.refuses(&format!("regcert compile {arguments}"), "would overwrite");
        assert_eq!(list_hashes(), expected, "{arguments}");
    }
    for arguments in ["-c -MD", "-S", "-E", "-fuse-ld=lld"] {
        scratch.write("output", "an earlier text");
        scratch.run(&format!("regcert compile clang-22 {arguments} user.c -o output"));
    }
}

#[test]
fn a_file_that_differs_from_its_certificate_is_kept() {
    let scratch = Scratch::new();
    let command = "regcert compile --certificates proofs clang-22 main.c twice.c";
    scratch.run(&format!("{command} && cp /bin/true a.out"));
    scratch.write("twice.c", "broken");
    scratch.exits(1, command);
    scratch.run("cmp /bin/true a.out");
}

#[test]
fn only_the_image_that_the_linker_wrote_is_certified() {
    let scratch = Scratch::new();
    scratch.script("wrapper", r#"exec ld "$@" -o other"#);
    scratch.run("cp /bin/true a.out && clang-22 -flto -c main.c");
    scratch.refuses("regcert compile clang-22 main.o twice.c -Wl,-oother", "bitcode");
    for option in ["-Wl,-oother", "--ld-path=./wrapper"] {
        scratch.run(&format!(
            "regcert compile --certificates proofs clang-22 main.c twice.c {option} \
             && regcert recheck proofs --object other && cmp /bin/true a.out"
        ));
        assert_eq!(scratch.run("ls proofs && rm -r proofs").lines().count(), 1, "{option}");
    }
}

#[test]
fn a_failed_link_keeps_the_existing_files_that_a_wrapper_updated() {
    let scratch = Scratch::new();
    scratch.run("clang-22 -S twice.c && clang-22 -c twice.c && cp twice.s edited.s");
    scratch.script(
        "wrapper",
        r#"cp twice.o copy.o; touch twice.s twice.o; sed -i 1d edited.s; exec ld "$@""#,
    );
    scratch.exits(1, "regcert compile clang-22 --ld-path=./wrapper main.c");
    assert!(["twice.s", "twice.o", "edited.s"].iter().all(|name| scratch.has(name)));
    assert!(!scratch.has("copy.o"));
}
