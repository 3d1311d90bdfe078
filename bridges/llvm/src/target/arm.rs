//! 32-bit Arm, in its three instruction sets.

use super::Architecture;
use super::profile::{Access, Profile};
use crate::wire::RawTarget;
use regcert_spec::Rest::Trashes;

const BANKS: &[(&str, &str)] = &[("integer", "GPR"), ("float", "DPR")];

pub(super) fn profile(target: &RawTarget) -> Profile {
    let mut profile = Profile::new(Architecture::Arm, BANKS);
    profile.only_if(target.has("fpregs"), &["SPR"]);
    profile.only_if(target.has("d32"), &["DPR-DPR_VFP2"]);

    // A far branch in Thumb-1 clobbers `lr`.
    profile.avoided = if target.has("thumb-mode") && !target.has("thumb2") { "GPRlr" } else { "" };

    // `14 noreg` is the predicate "always".
    let word = |address, width| Access { align: 4, ..Access::new(address, width, Trashes) };
    let offset = |width| word("0 14 noreg", width);
    profile.copy("GPR", "GPR", 32, Trashes);
    match (target.has("thumb-mode"), target.has("thumb2")) {
        (true, false) => profile.spill("tGPR", ["tSTRspi", "tLDRspi"], offset(32)),
        (true, true) => {
            profile.spill("GPR", ["t2STRi12", "t2LDRi12"], offset(32));
            profile.class("GPRPair", ["t2STRDi8", "t2LDRDi8"], offset(64));
        }
        (false, _) => {
            profile.spill("GPR", ["STRi12", "LDRi12"], offset(32));
            profile.class("GPRPair", ["STRD", "LDRD"], word("noreg 0 14 noreg", 64));
        }
    }
    profile.class("SPR", ["VSTRS", "VLDRS"], offset(32));
    profile.class("DPR", ["VSTRD", "VLDRD"], offset(64));
    profile.copy("SPR", "GPR", 32, Trashes);
    profile.copy("GPR", "SPR", 32, Trashes);
    if target.has("neon") {
        profile.class("DPair", ["VSTMQIA", "VLDMQIA"], word("14 noreg", 128));
        profile.spill(
            "DPair",
            ["VST1q64", "VLD1q64"],
            Access { align: 16, ..word("16 14 noreg", 128) },
        );
        profile.class("QQPR", ["VSTMDIA", "VLDMDIA"], word("14 noreg", 256));
        profile.spill(
            "QQPR",
            ["VST1d64QPseudo", "VLD1d64QPseudo"],
            Access { align: 16, ..word("16 14 noreg", 256) },
        );
        profile.copy("DTriple", "DTriple", 192, Trashes);
        profile.copy("QQQQPR", "QQQQPR", 512, Trashes);
    }
    profile
}
