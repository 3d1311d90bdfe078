//! 32-bit PowerPC, without vectors.

use super::Architecture;
use super::profile::{Access, Profile};

use regcert_spec::Rest::Trashes;

const BANKS: &[(&str, &str)] = &[("integer", "GPRC"), ("float", "F8RC"), ("condition", "CRRC")];
const CONDITION: u8 = 2;

pub(super) fn profile() -> Profile {
    let mut profile = Profile::new(Architecture::PowerPc, BANKS);
    profile.absent = vec!["SPERC", "G8RC", "G8RC_NOX0", "VSRC", "VFRC"];
    // So that the four bits of a condition register fit its slot.
    profile.resized = ("CRBITRC", 8);
    let offset = |width| Access::new("0", width, Trashes);
    profile.class("GPRC", ["STW", "LWZ"], offset(32));
    profile.class("F8RC", ["STFD", "LFD"], offset(64));
    profile.spill("F4RC", ["STFS", "LFS"], offset(32));
    profile.class("CRRC", ["SPILL_CR", "RESTORE_CR"], offset(32));
    // The spill of one bit stores a word.
    profile.class(
        "CRBITRC",
        ["SPILL_CRBIT", "RESTORE_CRBIT"],
        Access { slot_width: 32, ..offset(8) },
    );
    profile.converts(&["F8RC", "F4RC", "CRRC", "CRBITRC"]);
    profile.converting_bank = Some(CONDITION);
    profile
}
