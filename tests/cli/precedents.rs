//! `compile` asks clang what a command line does only until it has seen the like.

use crate::Folder;

/// A folder with two sources, and a cache of its own that has only the plugin.
fn project() -> Folder {
    let folder = Folder::new();
    folder.write("a.c", "int a(int x) { return x + 1; }");
    folder.write("b.c", "int b(int x) { return x + 2; }");
    folder.run(0, "regcert compile clang-22 -c a.c && mkdir regcert");
    folder.run(0, "ln -s \"${XDG_CACHE_HOME:-$HOME/.cache}/regcert/plugin\" regcert/plugin");
    folder
}

/// How often clang starts for `arguments`, and how many functions are proved.
fn compile(folder: &Folder, status: i32, arguments: &str) -> (usize, usize) {
    let command = format!("regcert compile --json r --certificates proofs clang-22 {arguments}");
    // The dynamic loader writes a file for each process.
    let traced = "XDG_CACHE_HOME=$PWD LD_DEBUG=files LD_DEBUG_OUTPUT=loads";
    folder.run(status, &format!("rm -f r loads.*; {traced} {command}"));
    let starts = folder.run(0, "grep -l 'needed by clang-22' loads.* | wc -l").stdout;
    (starts.trim().parse().unwrap(), folder.records("r").len())
}

#[test]
fn a_second_file_starts_clang_once() {
    let folder = project();
    assert_eq!(compile(&folder, 0, "-O2 -DA -c a.c -o x.o"), (2, 1));
    assert_eq!(compile(&folder, 0, "-O2 -DB -c b.c -o y.o"), (1, 1));
    folder.run(0, "regcert recheck proofs --object x.o --object y.o");
    folder.run(0, "clang-22 -O2 -c b.c && cmp b.o y.o");

    folder.write("b.c", "broken");
    assert_eq!(compile(&folder, 1, "-O2 -c b.c -o y.o"), (1, 0));
    assert!(!folder.path("y.o").exists());
}

#[test]
fn other_kinds_of_command_line_are_always_asked_about() {
    let folder = project();
    assert_eq!(compile(&folder, 0, "-c a.c"), (2, 1));
    folder.write("flags.cfg", "-O1");
    for (arguments, proofs) in [
        ("-c a.c -flto", 0),
        ("-c a.c -fsyntax-only", 0),
        ("-S a.c", 1),
        ("-c a.c -oelsewhere.o", 1),
        ("-c a.c @flags.cfg", 1),
        ("-c a.c --config=./flags.cfg", 1),
    ] {
        for _ in 0..2 {
            assert_eq!(compile(&folder, 0, arguments), (2, proofs), "{arguments}");
        }
    }
}

#[test]
fn a_script_in_front_of_clang_sets_no_precedent() {
    let folder = project();
    folder.script("clang", "exec clang-22 \"$@\"");
    folder.run(0, "XDG_CACHE_HOME=$PWD regcert compile ./clang -c a.c");
    assert!(!folder.path("regcert/commands").exists());
}

#[test]
fn a_wrong_precedent_fails_the_run_and_is_forgotten() {
    let folder = project();
    // These have one shape, but only in the first is `-flto` the name of a folder.
    assert_eq!(compile(&folder, 0, "-c a.c -L -flto"), (2, 1));
    assert_eq!(compile(&folder, 2, "-c a.c -L -DA -flto"), (1, 0));
    assert!(!folder.path("a.o").exists());
    assert_eq!(compile(&folder, 0, "-c a.c -L -DA -flto"), (2, 0));
}

#[test]
fn a_precedent_does_not_hide_a_second_job() {
    let folder = project();
    // `-L` takes `-DA` as its value in the first command, and `-c` in the second, which links.
    assert_eq!(compile(&folder, 0, "-shared -L -DA -c a.c -o x"), (2, 1));
    let linking = "rm x; XDG_CACHE_HOME=$PWD regcert compile clang-22 -shared -L -c a.c -o x";
    folder.says(2, linking, "run the command again");
    assert!(!folder.path("x").exists());
    folder.run(0, linking);
}
