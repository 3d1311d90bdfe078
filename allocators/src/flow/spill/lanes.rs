//! Gives each candidate a *lane*: a bit of one word, and a column of a short row.
//!
//! Candidates whose lives do not overlap in layout order share a lane. So the passes that follow
//! treat all of a block's candidates at once, however many the function has.

use super::candidates::Candidates;
use crate::Context;
use crate::analysis::{Pos, ones};

/// A set of lanes.
pub(super) type Lanes = u64;

/// How many there are. Where more candidates overlap, the lightest get none and start out spilled.
pub(super) const LANES: usize = Lanes::BITS as usize;

/// The lanes of `set`, from the lowest.
#[inline]
pub(super) fn each(set: Lanes) -> impl Iterator<Item = usize> {
    ones(set)
}

#[derive(Default)]
pub(super) struct Laning {
    /// By lane: where the life of its latest candidate ends.
    ends: Vec<Pos>,
    /// By lane: that candidate, and its weight if that was needed.
    owners: Vec<(usize, Option<f32>)>,
}

impl Laning {
    /// Sets the lane of each candidate, and returns how many are in use.
    pub fn run(&mut self, cx: &Context, candidates: &mut Candidates) -> usize {
        self.ends.clear();
        self.owners.clear();
        for index in 0..candidates.all.len() {
            let hull = cx.program.hull(candidates.all[index].value);
            let lane = match self.ends.iter().position(|&end| end <= hull.start) {
                Some(free) => free,
                None if self.ends.len() < LANES => {
                    self.ends.push(hull.end);
                    self.owners.push((index, None));
                    self.ends.len() - 1
                }
                None => {
                    let Some(lane) = self.lighter_than(cx, candidates, index) else { continue };
                    candidates.all[self.owners[lane].0].lane = None;
                    lane
                }
            };
            (self.ends[lane], self.owners[lane]) = (hull.end, (index, None));
            candidates.all[index].lane = Some(lane as u8);
        }
        self.ends.len()
    }

    /// The lane of the lightest owner, if that is lighter than the candidate at `index`.
    fn lighter_than(&mut self, cx: &Context, all: &Candidates, index: usize) -> Option<usize> {
        let density = |index: usize| {
            let hull = cx.program.hull(all.all[index].value);
            all.all[index].weight / (hull.end.0 - hull.start.0) as f32
        };
        let (mut lightest, mut least) = (None, density(index));
        for (lane, (owner, known)) in self.owners.iter_mut().enumerate() {
            let own = *known.get_or_insert_with(|| density(*owner));
            if own < least {
                (lightest, least) = (Some(lane), own);
            }
        }
        lightest
    }
}
