//! Finds the proofs of version 1 that may rest on a fact which is now known to be false.

use regcert_kernel::Failure;
use regcert_spec::{Allocation, Function, Target};
use regcert_validator::{Provers, Validator};
use std::collections::BTreeSet;

/// No release that writes this version of the format, or a later one, assumed those facts.
pub(super) const FIRST_CORRECTED_VERSION: u32 = 2;

const NARROW_SECOND_RETURN: &str =
    "a second return comes only from a call, and never goes to a later returns-twice call";

/// The false facts of one proof. `checked` is the kernel's answer for the stored invariants.
///
/// Those invariants were inferred for a narrower rule E6. If that rule alone fails, `checked` becomes
/// the answer for new invariants, and the narrower rule is a false fact unless they pass.
pub(super) fn list_false_facts(
    target: &Target,
    function: &Function,
    allocation: &Allocation,
    checked: &mut Result<Vec<String>, Failure>,
) -> BTreeSet<String> {
    let mut facts = BTreeSet::new();
    if let Err(Failure::SecondReturn(_)) = checked {
        let mut validator = Validator::new(Provers::Kernel, None).untimed();
        let is_proved = validator.validate(target, function, allocation).is_ok()
            && regcert_kernel::check(target, function, allocation, &validator.invariants()).is_ok();
        facts.extend((!is_proved).then(|| NARROW_SECOND_RETURN.to_owned()));
        *checked = Ok(regcert_kernel::assumptions(target, function, allocation));
    }
    if checked.is_ok() {
        facts.extend(regcert_llvm::list_false_facts(target, function, allocation));
    }
    facts
}
