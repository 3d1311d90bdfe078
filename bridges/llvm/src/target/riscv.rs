//! RISC-V, with 32 or 64 bits.

use super::Architecture;
use super::profile::{Access, Profile};
use crate::wire::RawTarget;
use regcert_spec::Rest::{Keeps, Trashes};

const BANKS: &[(&str, &str)] = &[("integer", "GPR"), ("float", "FPR32"), ("vector", "VR")];
const FLOAT: u8 = 1;
/// The bits that LLVM gives a vector register. They stand for however many it has.
const VECTOR_WIDTH: u16 = 64;

pub(super) fn profile(target: &RawTarget) -> Profile {
    let mut profile = Profile::new(Architecture::RiscV, BANKS);
    profile.zero = &["x0"];
    profile.boxed = Some(FLOAT);
    profile.only_if(target.has("f"), &["FPR16"]);
    profile.only_if(target.has("d"), &["FPR64"]);
    profile.only_if(target.has("q"), &["FPR128"]);
    profile.only_if(target.has("zve32x"), &["VR"]);

    let offset = |width| Access::new("0", width, Trashes);
    let is_wide = target.architecture == "riscv64";
    match is_wide {
        true => profile.class("GPR", ["SD", "LD"], offset(64)),
        false => profile.class("GPR", ["SW", "LW"], offset(32)),
    }
    for (letter, width) in [('D', 64), ('W', 32), ('H', 16)] {
        let class = format!("FPR{width}");
        profile.class(&class, [&format!("FS{letter}"), &format!("FL{letter}")], offset(width));
        if width == 32 || width == 64 && is_wide {
            profile.copy(&class, "GPR", width, Trashes);
            profile.copy("GPR", &class, width, Trashes);
        }
    }
    if target.has("zfinx") {
        profile.class("GPRF32", ["SW_INX", "LW_INX"], offset(32));
        profile.class("GPRF16", ["SH_INX", "LH_INX"], offset(16));
    }
    if !is_wide {
        profile.class("GPRPair", ["PseudoRV32ZdinxSD", "PseudoRV32ZdinxLD"], offset(64));
    }
    let whole = |registers: u16| {
        Access::new("", registers * VECTOR_WIDTH, Keeps).scalable(VECTOR_WIDTH, VECTOR_WIDTH)
    };
    for (class, group) in [("VR", 1), ("VRM2", 2), ("VRM4", 4), ("VRM8", 8)] {
        profile.class(class, [&format!("VS{group}R_V"), &format!("VL{group}RE8_V")], whole(group));
        for fields in 2..=8 / group {
            let [store, load] =
                ["SPILL", "RELOAD"].map(|stem| format!("PseudoV{stem}{fields}_M{group}"));
            profile.class(&format!("VRN{fields}M{group}"), [&store, &load], whole(fields * group));
        }
    }
    profile
}
