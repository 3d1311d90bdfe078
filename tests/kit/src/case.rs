//! A generated target and function, and how they shrink.
//!
//! A case is built from a recipe with one seed for each block and statement. Shrinking edits the
//! recipe and builds again, so a shrunk case is as allocatable as the one it came from.

use crate::dice::Dice;
use crate::machine::Machine;
use crate::{Feature, Features, function};
use quickcheck::{Arbitrary, Gen, QuickCheck, TestResult, Testable};
use regcert_spec::{Function, Target, text};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{env, fmt};

/// How large a case is.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    /// Allocatable cells in the first bank: two or more.
    pub registers: usize,
    /// Blocks: one or more.
    pub blocks: usize,
    /// The most statements in a block. A statement is one instruction or a few.
    pub statements: usize,
}

#[derive(Clone)]
pub(crate) struct BlockRecipe {
    pub seed: u64,
    pub statements: Vec<u64>,
}

#[derive(Clone)]
pub(crate) struct Recipe {
    pub seed: u64,
    pub features: Features,
    pub registers: usize,
    pub blocks: Vec<BlockRecipe>,
}

/// A target, and a well-formed function that has a correct allocation on it.
///
/// Every class can be spilled, and the operands of each instruction get registers in whatever
/// order they are assigned, once the fixed and physical ones have theirs.
#[derive(Clone)]
pub struct Case {
    /// The target.
    pub target: Target,
    /// The function.
    pub function: Function,
    recipe: Recipe,
}

impl Case {
    /// A small case, with 2 to 30 registers, that uses a random subset of `features`.
    pub fn new(seed: u64, features: Features) -> Self {
        let mut dice = Dice::new(seed, features);
        // Leaving features out lets the remaining ones meet more often.
        let share = dice.pick(&[40, 70, 90, 100]).unwrap_or(100);
        let chosen: Vec<Feature> =
            Feature::ALL.iter().copied().filter(|&feature| dice.maybe(feature, share)).collect();
        let most_registers = dice.pick(&[3, 5, 8, 30]).unwrap_or(30);
        let size = Size {
            registers: dice.between(2..=most_registers),
            blocks: dice.between(1..=9),
            statements: dice.between(1..=9),
        };
        Self::sized(dice.seed(), Features::of(&chosen), size)
    }

    /// A case of the given size that may use all of `features`.
    pub fn sized(seed: u64, features: Features, size: Size) -> Self {
        let mut dice = Dice::new(seed, features);
        let mut block = || BlockRecipe {
            seed: dice.seed(),
            statements: (0..dice.between(0..=size.statements)).map(|_| dice.seed()).collect(),
        };
        let blocks = (0..size.blocks).map(|_| block()).collect();
        Self::build(Recipe { seed: dice.seed(), features, registers: size.registers, blocks })
    }

    /// The features that it may use.
    pub fn features(&self) -> Features {
        self.recipe.features
    }

    /// A seed of its own, for paths and mutations. Shrinking keeps it.
    pub fn seed(&self) -> u64 {
        self.recipe.seed
    }

    fn build(recipe: Recipe) -> Self {
        let machine = Machine::generate(recipe.seed, recipe.features, recipe.registers);
        let function = function::generate(&machine, &recipe);
        Self { target: machine.target, function, recipe }
    }
}

impl Recipe {
    /// Recipes that are one step simpler, the boldest first.
    fn simpler(&self) -> Vec<Self> {
        let edited = |edit: &dyn Fn(&mut Self)| {
            let mut recipe = self.clone();
            edit(&mut recipe);
            recipe
        };
        let mut simpler = Vec::new();
        for block in (1..self.blocks.len()).rev() {
            simpler.push(edited(&|recipe| drop(recipe.blocks.remove(block))));
        }
        for (index, block) in self.blocks.iter().enumerate() {
            if block.statements.len() > 1 {
                simpler.push(edited(&|recipe| recipe.blocks[index].statements.clear()));
            }
            for statement in 0..block.statements.len() {
                simpler
                    .push(edited(&|recipe| _ = recipe.blocks[index].statements.remove(statement)));
            }
        }
        for feature in self.features.iter() {
            simpler.push(edited(&|recipe| recipe.features = self.features.without(feature)));
        }
        for registers in 2..self.registers {
            simpler.push(edited(&|recipe| recipe.registers = registers));
        }
        simpler
    }
}

impl Arbitrary for Case {
    fn arbitrary(source: &mut Gen) -> Self {
        Self::new(u64::arbitrary(source), Features::ALL)
    }

    fn shrink(&self) -> Box<dyn Iterator<Item = Self>> {
        Box::new(self.recipe.simpler().into_iter().map(Self::build))
    }
}

impl fmt::Debug for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = text::print_function(&self.target, &self.function, None);
        write!(formatter, "; Features: {:?}\n{text}", self.features())
    }
}

struct Property<F> {
    features: Features,
    holds: F,
    next_seed: std::cell::Cell<u64>,
}

impl<F: Fn(&Case) -> Result<(), String>> Property<F> {
    fn failure(&self, case: &Case) -> Option<String> {
        let outcome = catch_unwind(AssertUnwindSafe(|| (self.holds)(case)));
        outcome.unwrap_or_else(|_| Err("it panicked; see the last panic above".into())).err()
    }
}

impl<F: Fn(&Case) -> Result<(), String> + 'static> Testable for Property<F> {
    fn result(&self, _: &mut Gen) -> TestResult {
        let seed = self.next_seed.replace(self.next_seed.get() + 1);
        let mut case = Case::new(seed, self.features);
        if self.failure(&case).is_none() {
            return TestResult::passed();
        }
        while let Some(smaller) = case.shrink().find(|smaller| self.failure(smaller).is_some()) {
            case = smaller;
        }
        let failure = self.failure(&case).unwrap_or_default();
        if !failure.starts_with("regcert ") {
            eprintln!("{case:?}");
        }
        eprintln!("{failure}\nThe case has the features {:?}.", case.features());
        TestResult::error(format!("rerun with REGCERT_SEED={seed} REGCERT_CASES=1"))
    }
}

/// Checks `property` on `cases` seeded cases. On an error or a panic, it shrinks the case, prints
/// it and panics. `REGCERT_CASES` overrides the number and `REGCERT_SEED` the first seed, 0.
pub fn for_all(
    cases: u64,
    features: Features,
    property: impl Fn(&Case) -> Result<(), String> + 'static,
) {
    let setting = |name| env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let cases = setting("REGCERT_CASES").unwrap_or(cases);
    let next_seed = setting("REGCERT_SEED").unwrap_or(0).into();
    let property = Property { features, holds: property, next_seed };
    QuickCheck::new().tests(cases).max_tests(cases).quickcheck(property);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_functions_are_well_formed() {
        for_all(2000, Features::ALL, |case| {
            case.function.check(&case.target).map_err(|error| error.to_string())
        });
    }

    #[test]
    fn every_feature_changes_some_case() {
        let size = Size { registers: 6, blocks: 8, statements: 8 };
        for &feature in Feature::ALL {
            let differs = |seed| {
                let [with, without] = [Features::ALL, Features::ALL.without(feature)]
                    .map(|features| Case::sized(seed, features, size));
                with.target != without.target || with.function != without.function
            };
            assert!((0..50).any(differs), "{feature:?} has no effect");
        }
    }

    #[test]
    fn shrinking_isolates_a_construct() {
        let is_tied = |op: &std::sync::Arc<regcert_spec::Op>| {
            op.operands.iter().any(|spec| spec.tied.is_some())
        };
        let has_tie = |case: &Case| case.function.ops.iter().any(is_tied);
        let mut case =
            Case::sized(1, Features::ALL, Size { registers: 8, blocks: 9, statements: 9 });
        assert!(has_tie(&case) && case.function.insts.len() > 40);
        while let Some(smaller) = case.shrink().find(has_tie) {
            case = smaller;
        }
        assert!(case.function.insts.len() <= 6, "{case:?}");
    }
}
