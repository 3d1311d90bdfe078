//! Random choices that change little when a case shrinks.

use crate::{Feature, Features};
use std::ops::RangeInclusive;

/// A seeded source of choices that knows which features are on.
pub(crate) struct Dice {
    rng: fastrand::Rng,
    features: Features,
}

impl Dice {
    pub fn new(seed: u64, features: Features) -> Self {
        Self { rng: fastrand::Rng::with_seed(seed), features }
    }

    pub fn seed(&mut self) -> u64 {
        self.rng.u64(..)
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.features.has(feature)
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    /// Rolls even when the feature is off, so that switching it off leaves later rolls alone.
    pub fn maybe(&mut self, feature: Feature, percent: u8) -> bool {
        self.chance(percent) && self.has(feature)
    }

    pub fn between(&mut self, range: RangeInclusive<usize>) -> usize {
        self.rng.usize(range)
    }

    /// One of `items`, or `None` if there are none.
    pub fn pick<T: Copy>(&mut self, items: &[T]) -> Option<T> {
        let roll = self.seed() as usize;
        roll.checked_rem(items.len()).map(|index| items[index])
    }

    /// One of `items`, by rendezvous hashing: removing any other item leaves the choice the same.
    pub fn pick_stable<T>(&mut self, items: impl Iterator<Item = (u64, T)>) -> Option<T> {
        let roll = self.seed();
        items.min_by_key(|(key, _)| fastrand::Rng::with_seed(key ^ roll).u64(..)).map(|pair| pair.1)
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        fastrand::Rng::with_seed(self.seed()).shuffle(items);
    }
}
