//! x86-64.

use super::Architecture;
use super::profile::{Access, Profile};
use crate::wire::RawTarget;
use regcert_spec::Rest::{self, Keeps, Trashes, Zeroes};

const BANKS: &[(&str, &str)] = &[
    ("integer", "GR64"),
    ("vector", "VR128X"),
    ("mask", "VK16"),
    ("x87", "RFP80"),
    ("mmx", "VR64"),
];

fn access(width: u16, rest: Rest) -> Access {
    Access::new("1 noreg 0 noreg", width, rest)
}

pub(super) fn profile(target: &RawTarget) -> Profile {
    let mut profile = Profile::new(Architecture::X86, BANKS);
    // Every x87 instruction writes the status word, spill code too, and compiled code never reads it.
    profile.absent = vec!["CONTROL_REG", "DEBUG_REG", "TILE", "FPCCR"];
    profile.only_if(target.has("egpr"), &["GR8-GR8_NOREX2"]);
    profile.only_if(target.has("avx"), &["VR256"]);
    profile.only_if(target.has("avx512f"), &["VR512", "VR128X-VR128", "VK16"]);

    profile.class("GR64", ["MOV64mr", "MOV64rm"], access(64, Keeps));
    profile.class("GR32", ["MOV32mr", "MOV32rm"], access(32, Zeroes));
    profile.class("GR16", ["MOV16mr", "MOV16rm"], access(16, Keeps));
    // No instruction can name both a high byte and a register that needs a REX prefix.
    profile.class("GR8-GR8_ABCD_H", ["MOV8mr", "MOV8rm"], access(8, Keeps));
    profile.class("GR8_NOREX", ["MOV8mr_NOREX", "MOV8rm_NOREX"], access(8, Keeps));
    vectors(&mut profile, target);
    masks(&mut profile, target);
    profile.class("RFP80", ["ST_FpP80m", "LD_Fp80m"], access(80, Keeps));
    profile.spill("RFP64", ["ST_Fp64m", "LD_Fp64m"], access(64, Trashes));
    profile.spill("RFP32", ["ST_Fp32m", "LD_Fp32m"], access(32, Trashes));
    profile.converts(&["RFP80", "RFP64", "RFP32"]);
    profile.class("VR64", ["MMX_MOVQ64mr", "MMX_MOVQ64rm"], access(64, Keeps));
    for (other, integer, width) in
        [("VR128X", "GR64", 64), ("VR128X", "GR32", 32), ("VR64", "GR64", 64)]
    {
        profile.copy(other, integer, width, Zeroes);
        profile.copy(integer, other, width, Zeroes);
    }
    profile
}

fn vectors(profile: &mut Profile, target: &RawTarget) {
    let (vex, evex) = (target.has("avx"), target.has("avx512f"));
    let prefix = if vex { "V" } else { "" };
    // Without VL, a reload of `xmm16` to `ymm31` is a broadcast, which loses the zeros above it.
    let lacks_vl = evex && !target.has("avx512vl");
    profile.avoided = if lacks_vl { "VR128X-VR128" } else { "" };
    let plain = if lacks_vl { "_NOVLX" } else { "" };
    let forms = match evex {
        true => vec![
            ("VR128X", 128, "Z128", plain),
            ("VR256X", 256, "Z256", plain),
            ("VR512", 512, "Z", ""),
        ],
        false => vec![("VR128", 128, "", ""), ("VR256", 256, "Y", "")],
    };
    for (class, width, size, suffix) in forms {
        let rest = if vex { Zeroes } else { Keeps };
        profile.copy(class, class, width, rest);
        for (stem, align) in [("MOVAPS", width / 8), ("MOVUPS", 1)] {
            let [store, load] =
                ["mr", "rm"].map(|form| format!("{prefix}{stem}{size}{form}{suffix}"));
            let rest_class = class.strip_suffix('X').filter(|_| lacks_vl);
            profile.spill(
                class,
                [&store, &load],
                Access { align, rest_class, ..access(width, rest) },
            );
        }
    }
    let size = if evex { "Z" } else { "" };
    for (class, stem, width) in [("FR32X", "MOVSS", 32), ("FR64X", "MOVSD", 64)] {
        let [store, load] = ["mr", "rm_alt"].map(|form| format!("{prefix}{stem}{size}{form}"));
        profile.spill(class, [&store, &load], access(width, Zeroes));
    }
    profile.spill("FR16X", ["MOVSHPmr", "MOVSHPrm"], access(32, Zeroes));
}

fn masks(profile: &mut Profile, target: &RawTarget) {
    let has_wide_masks = target.has("avx512bw");
    let widest = if has_wide_masks { 64 } else { 16 };
    profile.copy("VK16", "VK16", widest, Zeroes);
    profile.copy("VK16", "GR32", widest.min(32), Zeroes);
    profile.copy("GR32", "VK16", widest.min(32), Zeroes);
    if has_wide_masks {
        profile.copy("VK64", "GR64", 64, Keeps);
        profile.copy("GR64", "VK64", 64, Keeps);
    }
    let suffix = if target.has("egpr") { "_EVEX" } else { "" };
    let sizes = [('W', 16, Zeroes), ('D', 32, Zeroes), ('Q', 64, Keeps)];
    for (letter, width, rest) in sizes.into_iter().filter(|size| size.1 <= widest) {
        let [store, load] = ["mk", "km"].map(|form| format!("KMOV{letter}{form}{suffix}"));
        profile.spill(&format!("VK{width}"), [&store, &load], access(width, rest));
    }
}
