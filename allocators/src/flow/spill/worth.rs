//! What it is worth to have each candidate in a register: next-use distance, made a probability.
//!
//! The *chance* of a value is 1 at a use. Going backwards, it is shared out among branches by their
//! frequency and fades at each over-full point, where the value may lose its register anyway.
//! A block has a row of chances, one for each lane, in fixed point, so eight take one instruction.

use super::candidates::Candidates;
use super::graph::{Graph, Link};
use super::lanes::{LANES, Lanes, each};
use super::pressure::Pressure;
use crate::Context;
use crate::analysis::{Pos, RefKind, reset};

/// A chance that holds at one time of the clock, and is less at earlier ones, more at later ones.
#[derive(Clone, Copy, Default)]
pub(super) struct Chance {
    pub odds: f32,
    pub due: u32,
}

/// The clock ticks this often while a chance is halved.
const TICKS: f32 = 256.0;

/// The halvings of a chance at a call, and at another point, where no value at all would fit.
const CALL_FADING: f32 = 0.5;
const OTHER_FADING: f32 = 0.01;

/// The levels of loops through whose bodies chances are carried.
const LOOP_PASSES: u32 = 1;

/// How much more a chance fades in a loop that does not touch the value. A value that is evicted
/// there is reloaded only once, after the loop.
const LOOP_FADING: f32 = 8.0;

impl Chance {
    /// The chance at the time `now`.
    #[inline]
    pub fn at(self, now: u32) -> f32 {
        let faded = fading(self.due.abs_diff(now));
        if now <= self.due { self.odds * faded } else { (self.odds / faded).min(1.0) }
    }
}

/// Two to the power of minus `ticks / TICKS`, to within half a percent.
#[inline]
pub(super) fn fading(ticks: u32) -> f32 {
    let ticks = ticks.min(100 * TICKS as u32);
    let part = (ticks % TICKS as u32) as f32 / TICKS;
    let whole = f32::from_bits((127 - ticks / TICKS as u32) << 23);
    whole * (1.0 - part * (0.6716 - 0.1716 * part))
}

/// A number from 0 to 1.
type Fixed = u16;

/// The chances of neighbouring lanes.
type Chunk = [Fixed; CHUNK];
const CHUNK: usize = 16;

#[inline]
fn fixed(share: f32) -> Fixed {
    (share * f32::from(Fixed::MAX)) as Fixed
}

#[inline]
fn float(share: Fixed) -> f32 {
    f32::from(share) * (1.0 / f32::from(Fixed::MAX))
}

#[inline(always)]
fn scaled(chunk: &Chunk, share: Fixed) -> Chunk {
    chunk.map(|chance| ((u32::from(chance) * u32::from(share)) >> Fixed::BITS) as Fixed)
}

/// What the chances are computed from.
#[derive(Clone, Copy)]
pub(super) struct Survey<'a> {
    pub cx: &'a Context<'a>,
    pub graph: &'a Graph,
    pub pressure: &'a Pressure,
    pub candidates: &'a Candidates,
}

#[derive(Default)]
pub(super) struct Worth {
    /// By over-full point, and one more: the ticks of those before it.
    pub clock: Vec<u32>,
    /// By rank, and one more: how often the earlier blocks would cost a value its register.
    exposure: Vec<f64>,
    /// By touch: the chance just after it.
    pub after: Vec<Chance>,
    /// By rank, `width` chunks each: the chances on entry.
    rows: Vec<Chunk>,
    width: usize,
    /// By lane, if the block at hand has touched it: its chance where the walk is.
    current: Vec<Chance>,
}

impl Worth {
    pub fn compute(&mut self, survey: &Survey) {
        let Survey { graph, pressure, candidates, .. } = *survey;
        self.set_clock(graph, pressure);
        self.after.resize(candidates.touches.len(), Chance::default());
        self.current.resize(LANES, Chance::default());
        self.width = candidates.lanes.div_ceil(CHUNK);
        reset(&mut self.rows, graph.nodes.len() * self.width, Chunk::default());
        // Each pass settles the headers of one more level of loops, and the bodies of the last.
        let mut row = [Chunk::default(); LANES / CHUNK];
        for depth in 0..=graph.depth.min(LOOP_PASSES) {
            for rank in (0..graph.nodes.len()).rev() {
                if graph.nodes[rank].depth >= depth {
                    self.block(survey, rank, &mut row[..self.width]);
                }
            }
        }
    }

    fn set_clock(&mut self, graph: &Graph, pressure: &Pressure) {
        reset(&mut self.clock, 1, 0);
        let mut now = 0u32;
        self.clock.extend(pressure.points.iter().map(|point| {
            let excess = point.load.saturating_sub(point.capacity) as f32 / point.load as f32;
            let halvings = match point.capacity {
                0 => 16.0,
                _ if point.is_call => excess * CALL_FADING,
                _ => excess * OTHER_FADING,
            };
            now = now.saturating_add(1 + (halvings * TICKS) as u32);
            now
        }));
        reset(&mut self.exposure, 1, 0.0);
        for (rank, node) in graph.nodes.iter().enumerate().filter(|_| graph.depth > 0) {
            let ticks = self.time(pressure, node.range.end) - self.time(pressure, node.range.start);
            let loss = (ticks as f32 / TICKS * LOOP_FADING).min(1.0);
            self.exposure.push(self.exposure[rank] + f64::from(loss * node.frequency));
        }
    }

    /// How many times the loop with the header `rank` goes round before a value that it does not
    /// touch is out of the loop, or out of its register.
    fn rounds(&self, graph: &Graph, rank: usize) -> f32 {
        let node = &graph.nodes[rank];
        let exposure = (self.exposure[node.latch as usize + 1] - self.exposure[rank]) as f32;
        1.0 / (1.0 - node.cyclic + exposure / node.frequency).clamp(1e-4, 1.0)
    }

    /// The time at `pos`.
    #[inline]
    fn time(&self, pressure: &Pressure, pos: Pos) -> u32 {
        self.clock[pressure.before(pos)]
    }

    #[inline]
    fn row(&self, rank: usize) -> &[Chunk] {
        &self.rows[rank * self.width..][..self.width]
    }

    /// By lane, the chance on entry to the block of `rank`.
    #[inline]
    pub fn on_entry(&self, rank: usize) -> impl Fn(usize) -> f32 {
        let row = self.row(rank).as_flattened();
        move |lane| float(row[lane])
    }

    #[inline]
    fn block(&mut self, survey: &Survey, rank: usize, row: &mut [Chunk]) {
        let Survey { graph, pressure, .. } = *survey;
        let node = &graph.nodes[rank];
        let points = pressure.within(node.range);
        let (start, end) = (self.clock[points.start], self.clock[points.end]);
        row.iter_mut().for_each(|chunk| *chunk = Chunk::default());
        graph.outgoing(rank).for_each(|link| self.add_successor(survey, link, row));
        let touched = self.pass_touches(survey, rank, row.as_flattened(), end);
        if start != end {
            let faded = fixed(fading(end - start));
            row.iter_mut().for_each(|chunk| *chunk = scaled(chunk, faded));
        }
        for lane in each(touched) {
            row.as_flattened_mut()[lane] = fixed(self.current[lane].at(start));
        }
        if node.cyclic > 0.0 {
            // What one pass has added to the chances at a loop's header, each round adds again.
            let rounds = self.rounds(graph, rank);
            for (new, &old) in row.as_flattened_mut().iter_mut().zip(self.row(rank).as_flattened())
            {
                *new = old.saturating_add((f32::from(new.saturating_sub(old)) * rounds) as Fixed);
            }
        }
        let own = &mut self.rows[rank * self.width..][..self.width];
        own.iter_mut().zip(row).for_each(|(own, chunk)| *own = *chunk);
    }

    #[inline(always)]
    fn add_successor(&self, survey: &Survey, link: &Link, row: &mut [Chunk]) {
        let Survey { cx, candidates, .. } = *survey;
        let (share, later) = (fixed(link.departures), self.row(link.to as usize));
        for (chunk, later) in row.iter_mut().zip(later) {
            let added = scaled(later, share);
            *chunk = std::array::from_fn(|lane| chunk[lane].saturating_add(added[lane]));
        }
        // Before the edge, the lane of a parameter may be another value's.
        for (param, _) in cx.program.assignments(cx.function, link.edge) {
            if let Some(lane) = candidates.lane_of(param) {
                let added = scaled(&later[lane / CHUNK], share)[lane % CHUNK];
                let own = &mut row.as_flattened_mut()[lane];
                *own = own.saturating_sub(added);
            }
        }
    }

    /// Goes back through the touches of a block, which `exit` is the row after, at the time `end`.
    #[inline(always)]
    fn pass_touches(&mut self, survey: &Survey, rank: usize, exit: &[Fixed], end: u32) -> Lanes {
        let Survey { graph, pressure, candidates, .. } = *survey;
        let (node, mut touched) = (&graph.nodes[rank], 0);
        let points = pressure.within(node.range);
        for &index in candidates.between(rank, points.start, points.end).iter().rev() {
            let touch = &candidates.touches[index as usize];
            let (lane, current) = (touch.lane, &mut self.current[usize::from(touch.lane)]);
            if touched >> lane & 1 == 0 {
                *current = Chance { odds: float(exit[usize::from(lane)]), due: end };
                touched |= 1 << lane;
            }
            self.after[index as usize] = *current;
            *current = match touch.kind {
                RefKind::Parameter => continue,
                RefKind::Def => Chance::default(),
                RefKind::Argument => Chance {
                    odds: (current.odds + touch.frequency / node.frequency).min(1.0),
                    due: end,
                },
                _ => Chance { odds: 1.0, due: self.clock[pressure.before(touch.range.start)] },
            };
        }
        touched
    }
}
