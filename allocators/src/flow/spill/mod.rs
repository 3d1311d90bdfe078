//! Which values are in registers when, one register file at a time.
//!
//! 1. `pressure` finds the over-full points. A file that has none is left alone.
//! 2. `worth` says, backwards, how likely each value that crosses one is to be used soon.
//! 3. `sweep` goes forwards, and evicts at each of those points the values that are worth least.
//! 4. `cut` takes each evicted value in turn, and gives it the cheapest reloads that the room
//!    left by the others allows.

mod candidates;
mod cut;
mod graph;
mod lanes;
mod pressure;
mod sweep;
mod worth;

use super::Residency;
use crate::analysis::{Range, ValueId};
use crate::{Context, Counter, Statistics};
use candidates::{Candidate, Candidates};
use cut::{Cut, Problem};
use graph::Graph;
use pressure::Pressure;
use sweep::Sweep;
use worth::{Survey, Worth};

/// Makes the values fit into the registers. It keeps its memory between functions.
#[derive(Default)]
pub struct Spiller {
    /// Those of the file at hand.
    values: Vec<ValueId>,
    graph: Graph,
    pressure: Pressure,
    candidates: Candidates,
    worth: Worth,
    sweep: Sweep,
    cut: Cut,
    holds: Vec<Range>,
    /// The candidates that are not in a register for life, each below its weight.
    spilled: Vec<u64>,
}

impl Spiller {
    /// Overwrites `residency` with one in which the values fit at every point.
    pub fn spill(&mut self, cx: &Context, residency: &mut Residency, statistics: &mut Statistics) {
        residency.reset(cx);
        self.graph.nodes.clear();
        for file in 0..residency.files.all().len() {
            let files = &residency.files;
            let is_in_file = |&value: &_| files.demand(cx, value).file == Some(file as u8);
            self.values.clear();
            self.values.extend(cx.program.allocatable().filter(is_in_file));
            let opened = self.pressure.compute(cx, files, file, &self.values);
            residency.opened.push(opened);
            if self.pressure.points.is_empty() {
                continue;
            }
            if self.graph.nodes.is_empty() {
                self.graph.compute(cx);
                self.cut.reset(&self.graph);
            }
            self.candidates.compute(cx, files, &self.values, &self.pressure);
            self.evict(cx);
            self.place_reloads(cx, residency);
            statistics[Counter::Evictions] += self.spilled.len() as u64;
        }
    }

    /// Runs the sweep, and leaves in `pressure` the room that remains.
    fn evict(&mut self, cx: &Context) {
        let Self { graph, pressure, candidates, worth, sweep, spilled, .. } = self;
        pressure.add_room_in_bulk(candidates.all.iter().flat_map(|candidate| {
            let ranges = cx.program.ranges(candidate.value).iter();
            ranges.map(|&range| (range, candidate.demand.size.into()))
        }));
        let key = |index: u32| {
            u64::from(candidates.all[index as usize].weight.to_bits()) << 32 | u64::from(index)
        };
        spilled.clear();
        for (candidate, index) in candidates.all.iter().zip(0..).filter(|c| c.0.lane.is_none()) {
            add_room_at_touches(pressure, candidates, candidate, -1);
            spilled.push(key(index));
        }
        let mut room = std::mem::take(&mut pressure.room);
        let survey = Survey { cx, graph, pressure, candidates };
        worth.compute(&survey);
        sweep.run(&survey, worth, &mut room);
        pressure.room = room;
        spilled.extend(sweep.spilled.iter().map(|&index| key(index)));
        spilled.sort_unstable();
    }

    /// The light values go first: they mostly give up room, which the heavy ones can then take.
    fn place_reloads(&mut self, cx: &Context, residency: &mut Residency) {
        let Self { graph, pressure, candidates, sweep, cut, holds, .. } = self;
        for &key in &self.spilled {
            let candidate = &candidates.all[key as u32 as usize];
            let size = i32::from(candidate.demand.size);
            match candidate.lane {
                Some(lane) => {
                    let changes = &sweep.changes[usize::from(lane)];
                    pressure.give_back(cx.program.hull(candidate.value), changes, size);
                }
                None => add_room_at_touches(pressure, candidates, candidate, 1),
            }
            holds.clear();
            let touches = candidates.of(candidate);
            cut.solve(&Problem { cx, graph, pressure, candidate, touches }, holds);
            holds.iter().for_each(|&hold| pressure.add_room(hold, -size));
            tracing::trace!(value = candidate.value.0, ?holds, "spill");
            residency.restrict(candidate.value, holds.iter().copied());
        }
    }
}

/// Adds `sign` times the size of `candidate` to the room wherever it cannot do without a register.
fn add_room_at_touches(
    pressure: &mut Pressure,
    all: &Candidates,
    candidate: &Candidate,
    sign: i32,
) {
    for touch in all.of(candidate).iter().filter(|touch| !touch.is_optional) {
        pressure.add_room(touch.range, sign * i32::from(candidate.demand.size));
    }
}
