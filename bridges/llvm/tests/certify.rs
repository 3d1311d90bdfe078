//! LLVM's own allocations of programs that use every construct of the model are proved.

use regcert_llvm::{Callbacks, Captured, Invocation, Outcome};
use regcert_validator::{Provers, Validator, Verdict};
use std::assert_matches;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Mutex;

const PROGRAMS: [&str; 5] =
    ["control.c", "exceptions.cpp", "extensions.c", "scalars.c", "vectors.c"];

/// Proves one function, and returns the equations and the moves that its allocation uses.
fn prove(flags: &str, captured: Captured) -> Vec<String> {
    let place = format!("`{}` with {flags}", captured.name);
    let pair = captured.pair.unwrap_or_else(|outside| panic!("{place}: {}", outside.cause));
    let (target, function, allocation) = (&pair.target, &pair.function, &pair.allocation);
    let report =
        Validator::new(Provers::Kernel, None).validate(target, function, allocation).unwrap();
    match report.verdict {
        Verdict::Proved => {}
        Verdict::Refuted(why) => {
            panic!("{place}: {}", why.render(target, function, allocation, false))
        }
        Verdict::Undecided(why) => panic!("{place}: {why}"),
    }
    let moves = allocation.steps.iter().filter_map(|step| match step.action {
        regcert_spec::Action::Move(rule) => Some(format!("`{}`", target.moves[rule].name)),
        _ => None,
    });
    moves.chain(report.assumptions).collect()
}

/// Compiles all programs with `flags`. Each of `expected` must be a move or a variant used, so that
/// the programs are known to reach it.
fn certify(flags: &str, expected: &[&str]) {
    let functions = Mutex::new(Vec::new());
    for program in PROGRAMS {
        let path = format!("{}/tests/programs/{program}", env!("CARGO_MANIFEST_DIR"));
        let rest = ["-ffreestanding", "-w", "-S", "-o", "/dev/null", &path];
        let args: Vec<OsString> = flags.split(' ').chain(rest).map(OsString::from).collect();
        let outcome =
            Invocation::new(Path::new("clang-22"), &args, None).unwrap().run(&Callbacks {
                allocator: None,
                judge: &|| {
                    Box::new(|function| functions.lock().map(|mut all| all.push(function)).is_ok())
                },
                object: None,
                jobs: 1,
            });
        assert_matches!(outcome, Ok(Outcome::Accepted), "{program} with {flags}");
    }
    let functions = functions.into_inner().unwrap();
    assert!(functions.len() >= 25, "only {} functions with {flags}", functions.len());
    let used: BTreeSet<String> =
        functions.into_iter().flat_map(|function| prove(flags, function)).collect();
    for name in expected {
        assert!(used.iter().any(|text| text.contains(name)), "no {name} with {flags}: {used:#?}");
    }
}

#[test]
fn x86_64() {
    let folds = ["`ST_FpP80m`", "`MOV8mr`", "`MOVAPSmr`", "updating", "with `MOVSDrm_alt`"];
    certify("--target=x86_64-linux-gnu -O2 -mcx16 -g", &folds);
    certify("--target=x86_64-linux-gnu -O0", &["`MOV64mr`"]);
    certify("--target=x86_64-linux-gnu -O2 -march=haswell -fPIC", &["`VMOVUPSYmr`", "exchanged"]);
    certify(
        "--target=x86_64-linux-gnu -Os -march=x86-64-v4 -mllvm -regalloc=basic",
        &["`VMOVSDZmr`"],
    );
}

#[test]
fn aarch64() {
    certify(
        "--target=aarch64-linux-gnu -O2 -march=armv9-a",
        &["`ST1Threev1d`", "`ST1Threev2d`", "`STR_ZZXI`"],
    );
    certify("--target=aarch64-linux-gnu -O0", &["`STRWui`"]);
    certify("--target=aarch64-linux-gnu -Os -mllvm -regalloc=pbqp", &["`STRQui`"]);
}

#[test]
fn riscv() {
    let vectors = "--target=riscv64-linux-gnu -march=rv64gcv_zba_zbb";
    certify(
        &format!("{vectors} -O2"),
        &["`VS2R_V`", "`PseudoVSPILL3_M1`", "`FSD`", "`LBU` is `ANDI`"],
    );
    certify(&format!("{vectors} -O0"), &["`SD`"]);
    certify("--target=riscv32-none-elf -march=rv32imafc -Oz", &["`SW`", "`FSW`"]);
}

#[test]
fn arm() {
    certify("--target=thumbv7em-none-eabihf -mcpu=cortex-m4 -O2", &["`t2STRi12`", "`VSTRS`"]);
    certify("--target=thumbv6m-none-eabi -mcpu=cortex-m0 -Oz", &["`tSTRspi`"]);
    certify("--target=armv7r-none-eabihf -mcpu=cortex-r5 -Os", &["`STRi12`", "`VSTRD`"]);
}

#[test]
fn powerpc() {
    certify("--target=powerpc-none-eabi -O2", &["`STW`", "`STFD`"]);
}
