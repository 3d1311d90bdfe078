//! False invariants, made from true ones, that a wrong allocation would need.

use regcert_kernel::{Base, Claim, Invariants, Term};
use regcert_testkit::mutate_json;

/// The same points, with no claims.
fn emptied(honest: &Invariants) -> Invariants {
    Invariants { points: vec![Vec::new(); honest.points.len()], ..Invariants::default() }
}

/// `claims`, at every point from `first` on.
fn everywhere(honest: &Invariants, claims: Vec<Claim>, first: usize) -> Invariants {
    let mut forged = honest.clone();
    let added = forged.claims.len() as u32..(forged.claims.len() + claims.len()) as u32;
    forged.points.iter_mut().skip(first).for_each(|point| point.extend(added.clone()));
    forged.claims.extend(claims);
    forged
}

/// Each claim's source bits, said to be undefined, and zero, and held wherever any bits are.
fn contradictions(claims: &[Claim]) -> Vec<Claim> {
    let places = claims.iter().map(|claim| claim.allocated).chain([Term::UNDEFINED, Term::ZERO]);
    let about_cells = claims.iter().filter(|claim| matches!(claim.source.0, Base::Cell(_)));
    about_cells
        .flat_map(|&claim| places.clone().map(move |allocated| Claim { allocated, ..claim }))
        .collect()
}

fn mutated(honest: &Invariants, seed: u64) -> Option<Invariants> {
    let mut json = serde_json::to_value(honest).expect("invariants are plain data");
    (0..=seed % 3).for_each(|round| mutate_json(&mut json, seed ^ round << 32));
    serde_json::from_value(json).ok()
}

/// Empty, contradictory and `mutants` mutated versions of `honest`.
pub fn forgeries(honest: &Invariants, seed: u64, mutants: u64) -> Vec<Invariants> {
    let few = &honest.claims[..honest.claims.len().min(8)];
    let impossible = Claim { source: Term::ZERO, allocated: Term::UNDEFINED, width: 1 };
    let mut all = vec![Invariants::default(), emptied(honest)];
    for first in 0..2 {
        let added = [honest.claims.clone(), contradictions(few), vec![impossible]];
        all.extend(added.map(|claims| everywhere(honest, claims, first)));
    }
    all.extend((0..mutants).filter_map(|mutant| mutated(honest, seed.wrapping_add(mutant))));
    all
}
