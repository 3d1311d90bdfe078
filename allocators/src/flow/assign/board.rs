//! Which seats are taken at each point, and the choice of a register among the others.

use crate::Context;
use crate::analysis::{Range, ones};
use crate::flow::files::{Choice, Choices, File, HALVED, Seats, points};

/// The state of one file. It stands in for an interference graph: a web's rivals are the union of
/// the words that it covers.
#[derive(Default)]
pub(super) struct Board {
    /// By point.
    taken: Vec<Seats>,
    /// The callee-saved seats that nothing has written yet.
    pub unopened: Seats,
    /// What writing one of them costs.
    pub opening_cost: f32,
}

impl Board {
    pub fn reset(&mut self, cx: &Context, file: &File) {
        let weights = &cx.options.weights;
        self.taken.clone_from(&file.reserved);
        self.unopened = file.callee_saved;
        self.opening_cost =
            (cx.function.blocks[0].frequency * (weights.store + weights.reload)) as f32;
    }

    /// The seats that are taken somewhere in `range`.
    #[inline]
    pub fn busy(&self, range: Range) -> Seats {
        self.taken[points(range)].iter().fold(0, |all, seats| all | seats)
    }

    /// The seats that are taken somewhere in `ranges`.
    #[inline]
    pub fn busy_in(&self, ranges: &[Range]) -> Seats {
        ranges.iter().fold(0, |all, &range| all | self.busy(range))
    }

    /// Takes `seats` throughout `range` if they are free, or gives them back if they are taken.
    #[inline]
    pub fn toggle(&mut self, range: Range, seats: Seats) {
        self.unopened &= !seats;
        self.taken[points(range)].iter_mut().for_each(|taken| *taken ^= seats);
    }

    /// The first of the most gainful `choices` that avoids `busy`. Each wish is seats and a gain.
    #[inline]
    pub fn choose(
        &self,
        choices: Choices,
        busy: Seats,
        wishes: impl Iterator<Item = (Seats, f32)>,
    ) -> Option<Choice> {
        let (mut wished, mut gains) = (0, [0.0; Seats::BITS as usize]);
        for (seats, gain) in wishes {
            wished |= seats;
            ones(seats & !busy & !HALVED).for_each(|seat| gains[seat] += gain);
        }
        wished &= !busy;
        if wished == 0 {
            return self.first_free(choices, busy);
        }
        let (mut best, mut most) = (None, f32::NEG_INFINITY);
        for choice in choices.list.iter().filter(|choice| choice.needs & busy == 0) {
            let opens = choice.seats & self.unopened != 0;
            let gain = gains[choice.seats.trailing_zeros() as usize % gains.len()]
                - if opens { self.opening_cost } else { 0.0 };
            if gain > most || best.is_none() {
                (best, most) = (Some(choice), gain);
            }
            wished &= !choice.seats;
            if wished == 0 && most >= 0.0 {
                break;
            }
        }
        best.copied()
    }

    /// The first of `choices` that avoids `busy`, and if possible needs no saving.
    #[inline]
    pub fn first_free(&self, choices: Choices, busy: Seats) -> Option<Choice> {
        let first = |busy: Seats| choices.list.iter().find(|choice| choice.needs & busy == 0);
        first(busy | self.unopened).or_else(|| first(busy)).copied()
    }
}
