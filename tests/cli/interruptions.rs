//! A run that is cut short leaves nothing half-written, and nothing that passes for a success.

use crate::{Folder, ROOT};

const BUILD: &str = "regcert compile --certificates proofs";
const CLANG: &str = "clang-22 -O2 -c spills.c -o objects/spills.o";

/// A folder with the object and the certificate of an earlier build.
fn built() -> Folder {
    let folder = Folder::new();
    folder.run(0, &format!("cp '{ROOT}/tests/cli/spills.c' . && mkdir objects && {BUILD} {CLANG}"));
    assert_eq!(outputs(&folder), [1, 1]);
    folder
}

/// How many files there are among the objects, and among the certificates.
fn outputs(folder: &Folder) -> [usize; 2] {
    ["objects", "proofs"].map(|name| folder.list(name).len())
}

/// Builds with an allocator that runs `action` once the compiler is in the middle of its output.
fn interrupted_by(folder: &Folder, action: &str) -> String {
    folder.script("compiler", "echo $$ > compiler.pid; exec clang-22 \"$@\"");
    folder.script("allocator", &format!("ls objects > seen; {action}"));
    format!("{BUILD} -a exec:./allocator {}", CLANG.replace("clang-22", "./compiler"))
}

#[test]
fn a_killed_compiler_leaves_nothing() {
    let folder = built();
    folder.run(3, &interrupted_by(&folder, "kill -KILL $(cat compiler.pid)"));
    assert!(folder.read("seen").contains(".o.tmp"));
    assert_eq!(outputs(&folder), [0, 0]);

    // This one dies after its last function is proved.
    folder.script("late", "clang-22 \"$@\"; case $1 in -fplugin*) kill -KILL $$;; esac");
    folder.run(137, &format!("{BUILD} {}", CLANG.replace("clang-22", "./late")));
    assert_eq!(outputs(&folder), [0, 0]);
}

#[test]
fn a_killed_regcert_leaves_the_earlier_build_whole() {
    let folder = built();
    // `cat` waits for the compiler, which outlives regcert.
    let build = interrupted_by(&folder, "kill -KILL $(cat regcert.pid)");
    folder.run(137, &format!("(echo $BASHPID > regcert.pid; exec {build}) 2>&1 | cat"));
    assert!(folder.read("seen").contains(".o.tmp"));
    assert_eq!(outputs(&folder), [1, 1]);
    folder.run(0, "regcert recheck proofs --object objects/spills.o");
}

#[test]
fn a_regcert_that_is_killed_as_it_writes_leaves_the_earlier_certificate() {
    let folder = Folder::new();
    let certify = "regcert validate examples/sum.ra --certificates proofs";
    folder.run(0, certify);
    folder.run(128 + 25, &format!("ulimit -c 0 -f 1; {certify}; exit"));
    folder.says(0, "regcert recheck proofs", "certificates accepted: 1 of 1");
}

#[test]
fn a_solver_that_runs_out_of_time_leaves_nothing() {
    let folder = built();
    folder.says(3, &format!("{BUILD} --prover z3 --time-limit 0 {CLANG}"), "is undecided");
    assert_eq!(outputs(&folder), [0, 0]);
}

#[test]
fn a_full_disk_leaves_nothing() {
    let folder = built();
    // The object fits in 2 KB, and its certificate does not.
    folder.says(2, &format!("trap '' XFSZ; ulimit -f 2; {BUILD} {CLANG}"), ".cert: File too large");
    assert_eq!(outputs(&folder), [0, 0]);
    folder.says(2, &format!("{BUILD} --json /dev/full {CLANG}"), "No space left");
    assert_eq!(outputs(&folder), [0, 0]);
}

#[test]
fn a_full_disk_leaves_no_half_record() {
    let folder = Folder::new();
    let twice = "regcert validate --prover kernel examples/s*.ra examples/s*.ra --json r";
    folder.says(2, &format!("trap '' XFSZ; ulimit -f 1; {twice}"), "File too large");
    assert_eq!(folder.records("r").len(), 2);
}

#[test]
fn a_plugin_whose_build_is_cut_short_is_never_loaded() {
    let folder = built();
    folder.script("config", "[ $1 = --bindir ] && exec pwd; exec llvm-config-22 $1");
    let first_run =
        format!("XDG_CACHE_HOME=$PWD REGCERT_LLVM_CONFIG=./config {BUILD} {CLANG}; exit");
    for (status, ending) in [(137, "kill -KILL $PPID"), (2, "kill -KILL $$"), (2, "exit 1")] {
        folder.script("clang++", &format!("for out; do :; done; echo half > $out; {ending}"));
        folder.run(status, &first_run);
    }
    assert_eq!(folder.run(0, "find regcert/plugin -name '*.so'").stdout, "");
}
