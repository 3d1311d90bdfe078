//! Every legal link of certified objects is proved, and no changed bit of the result is.

use super::{AUDIT, CC, uncovered};
use crate::support::Scratch;
use object::{Object, ObjectSection};
use regcert::audit::{Accepted, Audit, Coverage, Evidence};
use regcert::certificate::Certificate;

const ALL_LINKERS: &[&str] = &["lld", "bfd", "mold"];
const BOTH: &str = "references.o referents.o";
const PIE: &str = "-pie references.o referents.o";
const NO_PIE: &str = "-no-pie references.o referents.o";
const SHARED: &str = "-shared references.o referents.o";
const STATIC: &str = "-nostdlib -static references.o referents.o";
const BARE_SHARED: &str = "-nostdlib -shared references.o referents.o";
/// An executable that imports its referents.
const IMPORTING: &str = "references.o library.so";

/// Certifies `references.c` and `referents.c` with `flags`, and audits each of `links` by each of
/// `linkers`. The first image then has its bits changed.
fn check_links(flags: &str, linkers: &[&str], links: &[&str]) {
    let scratch = Scratch::new();
    scratch.run(&format!("{CC} {flags} -w -O2 -c references.c referents.c"));
    scratch.run("ld.lld-22 -r referents.o references.o -o partial.o");
    scratch.run("regcert audit partial.o proofs");
    if links.iter().any(|link| link.contains("library.so")) {
        let options = "-w -fPIC -fuse-ld=lld -nostdlib -shared";
        scratch.run(&format!("clang-22 {flags} {options} referents.c -o library.so"));
    }
    for (linker, link) in linkers.iter().flat_map(|it| links.iter().map(move |link| (it, link))) {
        scratch.run(&format!(
            "clang-22 {flags} -w -fuse-ld={linker} {link} -o image
             {AUDIT} -q --accept '(thunk)' --accept .glink image proofs"
        ));
        if (linker, link) == (&linkers[0], &links[0]) {
            check_changed_bits(&scratch, &format!("{flags} {linker} {link}"));
        }
    }
}

/// Changes one bit in each halfword of each proved function of `image`. A few changes would keep the
/// target, as from a PLT entry to its function; the seed selects none of those.
fn check_changed_bits(scratch: &Scratch, description: &str) {
    let read_evidence = |entry: std::io::Result<std::fs::DirEntry>| {
        let certificate = Certificate::from_bytes(&std::fs::read(entry.unwrap().path()).unwrap());
        let certificate = certificate.unwrap();
        let replayed = certificate.replay().unwrap();
        Evidence { path: String::new(), origin: certificate.origin, replayed }
    };
    let evidence: Vec<_> = scratch.path("proofs").read_dir().unwrap().map(read_evidence).collect();
    let list_items =
        |bytes: &[u8]| Audit::of(bytes, &evidence, &Accepted::default()).unwrap().functions;
    let (original, mut random) = (scratch.read("image"), fastrand::Rng::with_seed(1));
    let file = object::File::parse(&*original).unwrap();
    let text = file.section_by_name(".text").unwrap();
    let (mut changed, mut survivors, mut change_count) = (original.clone(), Vec::new(), 0);
    for (index, item) in list_items(&original).iter().enumerate() {
        for halfword in (0..item.bytes / 2).filter(|_| item.coverage == Coverage::Proved) {
            let (offset, bit) = (2 * halfword + random.usize(0..2), random.u8(0..8));
            let position =
                (item.address - text.address() + text.file_range().unwrap().0) as usize + offset;
            changed[position] ^= 1 << bit;
            if list_items(&changed)[index].coverage == Coverage::Proved {
                survivors.push(format!("{}+{offset:#x} bit {bit}", item.name));
            }
            changed[position] = original[position];
            change_count += 1;
        }
    }
    assert!(change_count > 150 && survivors.is_empty(), "{description}: {survivors:?}");
}

#[test]
fn x86_64_links_are_proved() {
    check_links("-fPIC", ALL_LINKERS, &[PIE, SHARED, IMPORTING]);
    check_links("-fPIC -fno-plt", ALL_LINKERS, &[SHARED, NO_PIE]);
    check_links("-fPIC -mtls-dialect=gnu2 -fcf-protection", ALL_LINKERS, &[IMPORTING, SHARED, PIE]);
    check_links("-fno-pic -fdata-sections -no-pie", ALL_LINKERS, &[BOTH, IMPORTING]);
    check_links("-fPIC -ffreestanding -Wa,-mrelax-relocations=no", ALL_LINKERS, &[STATIC]);
}

#[test]
fn aarch64_links_are_proved() {
    let target = "--target=aarch64-linux-gnu";
    check_links(&format!("{target} -fPIC"), ALL_LINKERS, &[PIE, SHARED, IMPORTING]);
    check_links(&format!("{target} -fPIE -mcmodel=tiny"), &["bfd"], &[PIE, IMPORTING]);
    check_links(
        &format!("{target} -fno-pic -mcmodel=large -ftls-model=local-exec"),
        &["lld", "bfd"],
        &[NO_PIE],
    );
}

#[test]
fn riscv_links_are_proved() {
    let target = "--target=riscv64-linux-gnu";
    check_links(&format!("{target} -fPIC"), ALL_LINKERS, &[PIE, IMPORTING]);
    // In a shared image, mold 1.10 makes the call of an imported weak function an endless loop.
    check_links(&format!("{target} -fPIC"), &["bfd", "lld"], &[SHARED]);
    check_links(&format!("{target} -fno-pic -falign-loops=16"), &["bfd", "lld", "mold"], &[NO_PIE]);
    check_links(&format!("{target} -fPIC -mtls-dialect=desc"), &["lld"], &[IMPORTING, SHARED, PIE]);
    check_links("--target=riscv32-none-elf -march=rv32imac -ffreestanding", &["lld"], &[STATIC]);
}

#[test]
fn arm_and_powerpc_links_are_proved() {
    for flags in [
        "--target=armv7a-linux-gnueabihf -fPIC",
        "--target=thumbv7em-none-eabi -fno-pic",
        "--target=powerpc-linux-gnu -msecure-plt -fPIC",
        "--target=powerpc-linux-gnu -fno-pic",
    ] {
        let links = if flags.ends_with("-fPIC") { &[BARE_SHARED, STATIC][..] } else { &[STATIC] };
        check_links(&format!("{flags} -ffreestanding"), &["lld"], links);
    }
}

#[test]
fn folded_indirect_and_aliased_functions_are_followed() {
    let scratch = Scratch::new();
    scratch.write(
        "f.c",
        "#define KEPT __attribute__((noinline))
         volatile int level;
         KEPT int first(void) { return level; } KEPT int second(void) { return level; }
         KEPT static int third(void) { return -level; } KEPT static int fourth(void) { return -level; }
         static void *resolve(void) { return first; }
         int chosen(void) __attribute__((ifunc(\"resolve\")));
         int alias(void) __attribute__((alias(\"second\")));
         int main(void) { return first() + second() + third() + fourth() + chosen() + alias(); }",
    );
    scratch.run(&format!("{CC} -O1 -ffunction-sections -c f.c"));
    for link in ["bfd", "lld -Wl,--icf=all", "mold -Wl,--icf=all"] {
        scratch.run(&format!(
            "clang-22 -fuse-ld={link} f.o && {AUDIT} -q --accept .iplt a.out proofs"
        ));
    }
}

#[test]
fn a_thunk_is_followed_and_belongs_to_no_file() {
    let cores = [
        ("--target=thumbv7em-none-eabi", "ld.lld-22"),
        ("--target=thumbv7em-none-eabi", "ld.lld-22 --pic-veneer"),
        ("--target=thumbv6m-none-eabi", "ld.lld-22"),
        ("--target=thumbv6m-none-eabi -mexecute-only", "ld.lld-22"),
        ("--target=armv7r-none-eabi", "ld.lld-22"),
        ("--target=powerpc-none-eabi", "ld.lld-22"),
        ("--target=aarch64-none-elf", "ld.lld-22"),
        ("--target=aarch64-none-elf", "aarch64-linux-gnu-ld"),
    ];
    for (core, linker) in cores {
        let scratch = Scratch::new();
        let attributes = "__attribute__((section(\".ram\"), noinline))";
        let write_source = |callee: &str| {
            scratch.write(
                "a.c",
                &format!(
                    "{attributes} void set(volatile int *p) {{ *p = 1; }}
                 {attributes} void clear(volatile int *p) {{ *p = 0; }}
                 void _start(void) {{ {callee}((int *)4); for (;;); }}"
                ),
            );
        };
        scratch.write("b.c", "__attribute__((used)) static void foreign(void) {}");
        scratch.write(
            "far.ld",
            "SECTIONS { .text 0x8000000 : { *(.text*) } .ram 0x20000000 : AT(0x8010000) { *(.ram) }
                        /DISCARD/ : { *(.ARM.exidx* .eh_frame) } }",
        );
        let link = format!("{linker} -T far.ld a.o b.o -o image");
        let audit = "regcert audit image proofs --accept 'b.c:*'";
        write_source("set");
        scratch.run(&format!("{CC} {core} -Os -c a.c && clang-22 {core} -Os -c b.c && {link}"));
        let report = scratch.exits(1, audit);
        assert!(report.contains("3 proved, 1 accepted"), "{core} {linker}\n{report}");
        assert!(report.contains("the linker generated this thunk"), "{report}");
        scratch.run(&format!("{audit} --accept '(thunk)' --accept .text # {core} {linker}"));

        // The caller has the same bytes, and only its thunk differs.
        write_source("clear");
        scratch.run(&format!("clang-22 {core} -Os -c a.c && {link}"));
        let report = scratch.exits(1, &format!("{audit} --accept '(thunk)' --accept .text"));
        assert_eq!(uncovered(&report), ["_start"], "{core} {linker}");
    }
}

#[test]
fn gnu_ld_may_use_absolute_addresses_on_riscv() {
    let scratch = Scratch::new();
    scratch.write(
        "f.c",
        "extern char low[]; void hook(void) __attribute__((weak));
         char *_start(void) { if (hook) hook(); return low; }",
    );
    for (flags, link) in [
        ("--target=riscv32-none-elf", "-melf32lriscv"),
        ("--target=riscv32-none-elf", "-melf32lriscv --no-relax"),
        ("--target=riscv64-none-elf -mcmodel=medany", "-Ttext=0x100000000"),
    ] {
        scratch.run(&format!("{CC} {flags} -O2 -c f.c"));
        scratch.run(&format!("riscv64-linux-gnu-ld {link} --defsym=low=0x1000 f.o"));
        scratch.run("regcert audit a.out proofs");
    }
}

#[test]
fn a_trustzone_entry_is_proved_and_its_gateway_is_a_veneer() {
    let (scratch, core) = (Scratch::new(), "--target=arm-none-eabi -mcpu=cortex-m33 -mcmse -Os");
    scratch.write(
        "f.c",
        "typedef int __attribute__((cmse_nonsecure_call)) callback(int);
         __attribute__((cmse_nonsecure_entry, noinline)) int gate(int a, callback *f) { return f(a) + a; }
         int _start(callback *f) { return gate(1, f) + 1; }",
    );
    for flags in ["", "-ffunction-sections"] {
        scratch.run(&format!("{CC} {core} {flags} -c f.c && regcert audit f.o proofs"));
        scratch.run("ld.lld-22 f.o --section-start=.gnu.sgstubs=0x30000 --cmse-implib");
        let report = scratch.exits(1, "regcert audit a.out proofs");
        assert_eq!(uncovered(&report), ["gate"], "{report}");
        assert!(scratch.run("regcert audit a.out proofs --accept '(thunk)'").contains("2 proved"));
    }
}
