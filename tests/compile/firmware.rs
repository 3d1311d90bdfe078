//! Images for small cores, as a linker script lays them out.

use crate::audit::uncovered;
use crate::support::Scratch;

const M4: &str = "--target=thumbv7em-none-eabihf -mcpu=cortex-m4";
const RV32: &str = "--target=riscv32-none-elf -march=rv32imac";
const CORES: [&str; 7] = [
    M4,
    RV32,
    "--target=thumbv6m-none-eabi -mcpu=cortex-m0",
    "--target=thumbv6m-none-eabi -mcpu=cortex-m0 -mexecute-only",
    "--target=armv7r-none-eabihf -mcpu=cortex-r5",
    "--target=riscv32-none-elf -march=rv32im -mcmodel=medany",
    "--target=powerpc-none-eabi",
];
const CC: &str = "regcert compile --certificates proofs clang-22";
const FLAGS: &str = "-w -Os -ffreestanding -ffunction-sections";
const LINK: &str = "-nostdlib -fuse-ld=lld -T board.ld -Wl,--gc-sections -o image";
const AUDIT: &str = "regcert audit image proofs --accept '(data)'";

#[test]
fn an_image_is_covered_on_each_core() {
    for core in CORES {
        let scratch = Scratch::new();
        scratch.run(&format!("{CC} {core} {FLAGS} -c board.c && ar rc board.a board.o"));
        scratch.run("ld.lld-22 -T board.ld --gc-sections --icf=all board.a -o image");
        let report = scratch.run(AUDIT);
        assert!(report.contains("image: 5 proved, 2 accepted"), "{core}\n{report}");
        assert!(report.contains(" first = twin "), "{core}\n{report}");
        assert_eq!(
            uncovered(&scratch.exits(1, "regcert audit image proofs")),
            ["vectors", "level"]
        );
        scratch.run("ld.lld-22 -r board.o -o partial.o && regcert audit partial.o proofs");
    }
}

#[test]
fn link_time_optimisation_is_covered_and_changes_nothing() {
    for core in [M4, RV32] {
        for lto in ["-flto", "-flto=thin"] {
            let (scratch, build) = (Scratch::new(), format!("{core} {FLAGS} {lto} {LINK} board.c"));
            scratch.run(&format!("clang-22 {build} && mv image plain && {CC} {build} && {AUDIT}"));
            assert!(scratch.read("plain") == scratch.read("image"), "{build}");
        }
    }
}

#[test]
fn riscv_addresses_may_be_relative_to_the_global_pointer() {
    let scratch = Scratch::new();
    for model in ["medlow", "medany"] {
        scratch.run(&format!("{CC} {RV32} {FLAGS} -mcmodel={model} -c board.c"));
        for linker in ["ld.lld-22 --relax-gp", "riscv64-linux-gnu-ld -melf32lriscv"] {
            scratch.run(&format!("{linker} -T board.ld board.o -o image && {AUDIT}"));
        }
    }
}

/// In each pair the difference is in an instruction with a relocation.
#[test]
fn other_code_of_the_same_size_is_not_taken_for_the_proved() {
    let pairs = [
        (RV32, "int f(int x) { return level; }", "void f(int x) { level = x; }"),
        (RV32, "int f(int *p) { return level; }", "int f(int *p) { return p[99]; }"),
        (
            RV32,
            "void f(int x) { while (x < 0) x = g(); }",
            "void f(int x) { while (x >= 0) x = g(); }",
        ),
        (RV32, "void f() { a: g(); b: g(); goto a; }", "void f() { a: g(); b: g(); goto b; }"),
        (M4, "int *f() { return &level; }", "void f() { asm(\"movw r1, #1; movt r1, #1\"); }"),
        ("--target=aarch64-none-elf", "int f() { return level; }", "void f(int x) { level = x; }"),
    ];
    for (core, proved, other) in pairs {
        let scratch = Scratch::new();
        let build = |compiler: &str, function: &str| {
            scratch.write("f.c", &format!("int level, g(); {function}"));
            scratch.run(&format!("{compiler} {core} -O1 -w -c f.c"));
            scratch.run("ld.lld-22 -e f -Ttext=0x300000 --defsym=g=0x300400 f.o -o image");
        };
        build(CC, proved);
        scratch.run(&format!("{AUDIT} && regcert audit f.o proofs"));
        build("clang-22", other);
        for file in ["image", "f.o"] {
            let report = scratch.exits(1, &format!("regcert audit {file} proofs"));
            assert_eq!(uncovered(&report), ["f"], "{other}");
        }
    }
}

#[test]
fn code_is_listed_wherever_it_is() {
    let scratch = Scratch::new();
    // The section is not executable, and the bytes of the last instruction are all found in `nop`s.
    scratch.write("boot.s", ".section .boot, \"a\"\nboot: bx lr\n.text\nshort: movs r0, #0x46\n");
    scratch.run(&format!("{CC} {M4} {FLAGS} -c board.c boot.s"));
    scratch.run("ld.lld-22 -T board.ld board.o boot.o -o image");
    let report = scratch.exits(1, AUDIT);
    assert_eq!(uncovered(&report), ["board.c:short", "board.c:boot"]);

    // This file has the symbols of the image, and none of its code.
    scratch.run("llvm-objcopy-22 --only-keep-debug image");
    assert!(scratch.exits(1, AUDIT).contains("image: 0 proved"));
}
