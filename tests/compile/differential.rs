//! A small part of `make differential`.

use crate::support::{REGCERT, Scratch};
use clap::Parser;
use regcert_differential::{Options, Report, run_campaign};
use std::ffi::OsString;
use std::path::Path;

fn run_differential(scratch: &Scratch, regcert: &Path, options: &str) -> Report {
    let mut arguments: Vec<OsString> = vec!["differential".into(), regcert.into()];
    arguments.extend(["--output-directory".into(), scratch.path("output").into()]);
    arguments.extend(options.split(' ').map(OsString::from));
    run_campaign(&Options::parse_from(arguments)).unwrap()
}

#[test]
fn generated_programs_pass_with_every_allocator_on_x86_64() {
    let report = run_differential(&Scratch::new(), REGCERT.as_ref(), "--count 6 --targets x86_64");
    assert!(report.failures.is_empty(), "{:#?}", report.failures);
    assert_eq!(report.count_passed_builds(), 6 * 7);
}

#[test]
fn generated_programs_pass_with_flow_on_every_other_target() {
    let options = "--first-seed 6 --count 9 --allocators flow \
                   --targets aarch64,riscv64,cortex-m4,cortex-m0,riscv32,powerpc";
    let report = run_differential(&Scratch::new(), REGCERT.as_ref(), options);
    assert!(report.failures.is_empty(), "{:#?}", report.failures);
    assert_eq!(report.count_passed_builds(), 3 * 6 + 3 * 2);
}

#[test]
fn a_wrong_checksum_is_traced_to_its_program() {
    let scratch = Scratch::new();
    // This wrapper changes the seed from which one program computes its checksum.
    let edit = r#"sed 's/{"program_3", 3,/{"program_3", 4,/' programs.c >edited.c"#;
    let compile = "clang-22 -w -O2 -fPIC -c -emit-llvm edited.c -o programs.bc";
    scratch.script("faulty", &format!("{edit} && {compile} && exec {REGCERT} \"$@\""));
    let options = "--count 6 --languages c --targets x86_64 --allocators basic";
    let report = run_differential(&scratch, &scratch.path("faulty"), options);
    let [failure] = &report.failures[..] else { panic!("{:#?}", report.failures) };
    assert_eq!((&failure.seeds[..], report.count_passed_builds()), (&[3][..], 1));
    assert!(
        failure.cause.contains("actual output") && failure.directory.join("programs.c").exists()
    );
}

/// A copy that must create zeros, a far branch in Thumb-1, a double in PowerPC's inline assembly,
/// a register that passes both a float and a double, and a repeated `ORRW` at -O2 and -O3.
#[test]
fn programs_that_need_rare_code_pass() {
    for (seed, target, allocator) in [
        (192, "aarch64", "linear-scan"),
        (165, "cortex-m0", "optimal"),
        (210, "powerpc", "simple"),
        (630, "riscv64", "flow"),
        (624, "aarch64", "llvm"),
        (1149, "aarch64", "basic"),
    ] {
        let options =
            format!("--first-seed {seed} --count 1 --targets {target} --allocators {allocator}");
        let report = run_differential(&Scratch::new(), REGCERT.as_ref(), &options);
        assert!(report.failures.is_empty(), "{:#?}", report.failures);
        assert_eq!(report.count_passed_builds(), 1);
    }
}

/// LLVM's first allocation is right unless copy propagation forwards a copy into an operand of inline
/// assembly. The second relies on the stack pointer being equal to the slot that it was loaded from.
#[test]
fn allocations_that_may_be_right_are_not_refuted() {
    for (seed, target) in [(1120, "x86_64"), (1986, "cortex-m4")] {
        let options = format!("--first-seed {seed} --count 1 --targets {target} --allocators llvm");
        let report = run_differential(&Scratch::new(), REGCERT.as_ref(), &options);
        let [failure] = &report.failures[..] else { panic!("{:#?}", report.failures) };
        assert!(failure.cause.contains("undecided: the allocation may"), "{failure:?}");
    }
}
