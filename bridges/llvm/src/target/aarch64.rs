//! AArch64.

use super::Architecture;
use super::profile::{Access, Profile};
use crate::wire::RawTarget;
use regcert_spec::Rest::{Keeps, Zeroes};

const BANKS: &[(&str, &str)] =
    &[("integer", "GPR64all"), ("vector", "FPR128"), ("predicate", "PPR")];

pub(super) fn profile(target: &RawTarget) -> Profile {
    let mut profile = Profile::new(Architecture::AArch64, BANKS);
    profile.zero = &["xzr"];
    profile.widens_copies = target.has("zcm-fpr128");
    // LLVM gives a scalable register the size of its fixed low part. Here it counts double.
    profile.resized = ("ZPR", 256);
    profile.only_if(target.has("sve") || target.has("sme"), &["ZPR", "PNR"]);
    profile.only_if(target.has("sme"), &["MPR128", "ZTR"]);

    let indexed = |width| Access::new("0", width, Zeroes);
    for (class, letter, width) in [("GPR64", 'X', 64), ("GPR32", 'W', 32)] {
        let all = format!("{class}all");
        profile.copy(&all, &all, width, Zeroes);
        profile.spill(
            class,
            [&format!("STR{letter}ui"), &format!("LDR{letter}ui")],
            indexed(width),
        );
        let float = format!("FPR{width}");
        profile.copy(&float, class, width, Zeroes);
        profile.copy(class, &float, width, Zeroes);
        let pair = [format!("STP{letter}i"), format!("LDP{letter}i")];
        profile.class(&format!("{letter}SeqPairsClass"), [&pair[0], &pair[1]], indexed(2 * width));
    }
    for (letter, width) in [('Q', 128), ('D', 64), ('S', 32), ('H', 16), ('B', 8)] {
        let class = format!("FPR{width}");
        // A copy of a byte or a half moves the 32-bit register around it, which carries its zeros.
        profile.copy(&class, &class, width, Zeroes);
        profile.spill(
            &class,
            [&format!("STR{letter}ui"), &format!("LDR{letter}ui")],
            indexed(width),
        );
    }
    for (count, name) in [(2, "Two"), (3, "Three"), (4, "Four")] {
        for (letter, lanes, width) in [("D", 1, 64), ("Q", 2, 128)] {
            let [store, load] = ["ST1", "LD1"].map(|stem| format!("{stem}{name}v{lanes}d"));
            let access = Access::new("", count * width, Zeroes);
            profile.class(&letter.repeat(count.into()), [&store, &load], access);
        }
    }
    for (count, class) in [(1, "ZPR"), (2, "ZPR2"), (3, "ZPR3"), (4, "ZPR4")] {
        let [store, load] =
            ["STR", "LDR"].map(|stem| format!("{stem}_{}XI", "Z".repeat(count.into())));
        profile.class(class, [&store, &load], indexed(count * 256).scalable(128, 256));
    }
    profile.class("PPRorPNR", ["STR_PXI", "LDR_PXI"], Access::new("0", 16, Keeps).scalable(16, 16));
    profile
}
