//! Settles what an allocated instruction stands for where its looks do not.
//!
//! `VADDPSrm` may have either operand of `VADDPSrr` in its slot, and `MOV32rm` may be a reload or a
//! folded `MOV32rr`. Every reading is true to the machine instruction, so this only guesses which
//! one the validator can prove: it runs both programs on tokens and takes the reading that fits.
//! [`Guesses`] then corrects a guess that the validator refutes.

mod confirm;
#[cfg(test)]
mod tests;
mod tokens;

pub(super) use confirm::Guesses;

use regcert_spec::{Action, Allocation, BlockId, Function, InstId, OpId, StepId, Target, Variant};
use rustc_hash::FxHashMap;
use tokens::{Run, Way};

/// How many further paths are tried to a choice whose readings fit equally.
const TRIES: usize = 64;

/// What some steps do, each with the source instruction that it then stands for.
pub(super) type Reading = Vec<(StepId, Action, Option<InstId>)>;

/// Readings of the same steps of one block, the likeliest first.
pub(super) struct Choice {
    pub block: BlockId,
    pub readings: Vec<Reading>,
    /// False if there were too many readings to list.
    pub is_exhaustive: bool,
}

impl Choice {
    /// Gives the steps the actions of the reading with this index.
    fn apply(&self, index: usize, allocation: &mut Allocation) {
        for &(step, action, _) in self.readings.get(index).into_iter().flatten() {
            allocation.steps[step].action = action;
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Programs<'a> {
    pub target: &'a Target,
    pub function: &'a Function,
    pub variants: &'a [Variant],
    /// Effects that may look like moves. Here they are moves, under every reading.
    pub move_like: &'a [OpId],
}

struct Search<'a> {
    function: &'a Function,
    run: Run<'a>,
    choices: &'a [Choice],
    by_block: FxHashMap<BlockId, Vec<usize>>,
    /// By choice and reading.
    misreads: Vec<Vec<usize>>,
}

impl Programs<'_> {
    /// Gives each step the action of the reading that misreads least, and returns the index of that
    /// reading for each choice.
    pub fn settle(&self, choices: &[Choice], allocation: &mut Allocation) -> Vec<usize> {
        let mut search = Search {
            function: self.function,
            run: Run::new(self, allocation),
            choices,
            by_block: FxHashMap::default(),
            misreads: choices.iter().map(|choice| vec![0; choice.readings.len()]).collect(),
        };
        for (index, choice) in choices.iter().enumerate() {
            search.by_block.entry(choice.block).or_default().push(index);
        }
        let ways_in = search.every_block();
        search.break_ties(&ways_in);
        let find_best = |misreads: &Vec<usize>| (0..misreads.len()).min_by_key(|&it| misreads[it]);
        let selected: Vec<usize> =
            search.misreads.iter().map(|misreads| find_best(misreads).unwrap_or(0)).collect();
        choices.iter().zip(&selected).for_each(|(choice, &index)| choice.apply(index, allocation));
        selected
    }
}

impl Search<'_> {
    fn enter(&mut self, way: Option<Way>) {
        let block = self.run.enter(way);
        for &index in self.by_block.get(&block).into_iter().flatten() {
            for (count, reading) in
                self.misreads[index].iter_mut().zip(&self.choices[index].readings)
            {
                let misreads = |&(step, action, inst): &_| self.run.misreads(step, action, inst);
                *count += reading.iter().map(misreads).sum::<usize>();
            }
        }
    }

    /// Runs each block once, depth first. Returns, by block, the ways in from those that run.
    fn every_block(&mut self) -> Vec<Vec<Way>> {
        let function = self.function;
        let mut ways_in = vec![Vec::new(); function.blocks.len()];
        let mut stack = vec![(None, BlockId(0), 0)];
        while let Some((way, block, mark)) = stack.pop() {
            ways_in[block.index()].extend(way);
            if ways_in[block.index()].len() <= 1 {
                self.run.rewind(mark);
                self.enter(way);
                let mark = self.run.mark();
                stack.extend(
                    function
                        .edge_ids(block)
                        .map(|edge| (Some((block, edge)), function.edges[edge].to, mark)),
                );
            }
        }
        ways_in
    }

    fn is_tied(&self, index: usize) -> bool {
        let least = self.misreads[index].iter().min();
        self.misreads[index].iter().filter(|&count| Some(count) == least).count() > 1
    }

    /// Two values may be equal along one path, as two counters that start at 0 are.
    fn break_ties(&mut self, ways_in: &[Vec<Way>]) {
        let mut budget = TRIES * ways_in.len();
        let mut dice = fastrand::Rng::with_seed(0);
        for index in (0..TRIES).flat_map(|_| 0..self.choices.len()) {
            if budget == 0 || !self.is_tied(index) {
                continue;
            }
            let (mut block, mut path) = (self.choices[index].block, Vec::new());
            // Backwards to the entry. Taking the ways in turn would keep two branches in step.
            while let Some(&way) = dice.choice(&ways_in[block.index()]).filter(|_| budget > 0) {
                path.push(Some(way));
                (block, budget) = (way.0, budget - 1);
            }
            if block == BlockId(0) && !path.is_empty() {
                self.run.rewind(0);
                path.into_iter().chain([None]).rev().for_each(|way| self.enter(way));
            }
        }
    }
}
