//! The control-flow graph of a generated function, before it has any code.

use crate::Feature;
use crate::case::Recipe;
use crate::dice::Dice;

/// Blocks are numbered so that each reachable one has a reachable predecessor before it.
pub(super) struct Graph {
    pub successors: Vec<Vec<usize>>,
    /// The number of edges into each block.
    pub entries: Vec<usize>,
    /// `None` for the entry and for unreachable blocks.
    pub dominator: Vec<Option<usize>>,
}

impl Graph {
    pub fn generate(recipe: &Recipe) -> Self {
        let count = recipe.blocks.len();
        let keyed = |block: usize| (recipe.blocks[block].seed, block);
        let mut dice: Vec<Dice> =
            recipe.blocks.iter().map(|block| Dice::new(!block.seed, recipe.features)).collect();
        let mut successors = vec![Vec::new(); count];
        let mut reachable = vec![0];
        for (block, dice) in dice.iter_mut().enumerate().skip(1) {
            let any = dice.pick_stable(reachable.iter().copied().map(keyed));
            let parent = if dice.chance(60) { reachable.last().copied() } else { any };
            if !dice.maybe(Feature::Unreachable, 4) {
                successors[parent.unwrap_or(0)].push(block);
                reachable.push(block);
            }
        }
        for (block, dice) in dice.iter_mut().enumerate() {
            for _ in 0..dice.pick(&[0, 0, 1, 1, 1, 3]).unwrap_or(0) {
                let anywhere = dice.maybe(Feature::Irreducible, 30);
                let targets = reachable[1..].iter().copied().filter(|&to| anywhere || to > block);
                successors[block].extend(dice.pick_stable(targets.map(keyed)));
            }
        }
        let dominator = dominators(&successors);
        for (block, dice) in dice.iter_mut().enumerate() {
            let chain = std::iter::successors(Some(block), |&below| dominator[below]);
            let header = dice.pick_stable(chain.filter(|&header| header != 0).map(keyed));
            successors[block].extend(header.filter(|_| dice.maybe(Feature::Loops, 35)));
            dice.shuffle(&mut successors[block]);
        }
        let mut entries = vec![0; count];
        successors.iter().flatten().for_each(|&to| entries[to] += 1);
        Self { successors, entries, dominator }
    }
}

/// Immediate dominators, by iteration. A dominator has a lower number than its block.
fn dominators(successors: &[Vec<usize>]) -> Vec<Option<usize>> {
    let mut dominator: Vec<Option<usize>> = vec![None; successors.len()];
    loop {
        let before = dominator.clone();
        for (from, targets) in successors.iter().enumerate() {
            if from != 0 && dominator[from].is_none() {
                continue;
            }
            for &to in targets {
                let (mut a, mut b) = (from, dominator[to].unwrap_or(from));
                while a != b {
                    let deeper = if a > b { &mut a } else { &mut b };
                    *deeper = dominator[*deeper].unwrap_or(0);
                }
                dominator[to] = Some(a);
            }
        }
        if dominator == before {
            return dominator;
        }
    }
}
