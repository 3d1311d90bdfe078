//! Shrinks a failing case to a few instructions with the same fault, by delta debugging.

mod cuts;
mod draft;
mod fault;
#[cfg(test)]
mod tests;

pub use fault::without_numbers;

use cuts::Cut;
use draft::{Built, Draft};
use fault::Fault;
use regcert_spec::{Allocation, Function, Target};
use regcert_validator::Validator;

/// Cheap and sweeping cuts come first. All but the first also apply to a function alone.
const CUTS: [Cut; 6] =
    [Cut::Blind, Cut::Edge, Cut::Instruction, Cut::Parameter, Cut::Join, Cut::Operand];

/// Shrinks a function and an allocation of it that `validator` does not prove, for as long as the
/// fault stays the same. `None` if the allocation is proved or malformed.
pub fn allocation(
    validator: &mut Validator,
    target: &Target,
    function: &Function,
    allocation: &Allocation,
) -> Option<(Function, Allocation)> {
    let built = shrink(target, Draft::new(function, Some(allocation)), &CUTS, |built| {
        let report =
            validator.validate(target, &built.function, built.allocation.as_ref()?).ok()?;
        Fault::of(built, &report.verdict)
    })?;
    Some((built.function, built.allocation?))
}

/// Shrinks a function for as long as `fault` says the same of it. `fault` is given only
/// well-formed functions. `None` if it finds no fault to begin with.
pub fn function<F: PartialEq>(
    target: &Target,
    function: &Function,
    mut fault: impl FnMut(&Function) -> Option<F>,
) -> Option<Function> {
    let built = shrink(target, Draft::new(function, None), &CUTS[1..], |built| {
        built.function.check(target).ok().and_then(|()| fault(&built.function))
    });
    built.map(|built| built.function)
}

fn shrink<F: PartialEq>(
    target: &Target,
    mut draft: Draft,
    cuts: &[Cut],
    mut fault: impl FnMut(&Built) -> Option<F>,
) -> Option<Built> {
    let original = fault(&draft.build()?)?;
    let mut still_fails = |draft: &Draft| {
        draft.build().and_then(|built| fault(&built)).is_some_and(|it| it == original)
    };
    let mut tidied = draft.clone();
    cuts::remove_unreachable(&mut tidied);
    if still_fails(&tidied) {
        draft = tidied;
    }
    while cuts.iter().filter(|&&cut| sweep(target, &mut draft, cut, &mut still_fails)).count() > 0 {
    }
    draft.build()
}

/// Tries `cut` on runs of places, from all at once down to each alone. Returns whether any held.
fn sweep(
    target: &Target,
    draft: &mut Draft,
    cut: Cut,
    still_fails: &mut impl FnMut(&Draft) -> bool,
) -> bool {
    let mut places = cut.places(target, draft);
    let (mut length, mut progressed) = (places.len().next_power_of_two(), false);
    while length > 0 {
        // From the end, so that what reads a value goes before what makes it.
        let mut end = places.len();
        while end > 0 {
            let (start, mut smaller) = (end.saturating_sub(length), draft.clone());
            if cut.apply(target, &mut smaller, &places[start..end]) && still_fails(&smaller) {
                (places, progressed) = (cut.places(target, &smaller), true);
                *draft = smaller;
            }
            end = start.min(places.len());
        }
        length = (length / 2).min(places.len());
    }
    progressed
}
