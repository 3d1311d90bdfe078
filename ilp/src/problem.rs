//! An integer program with integer data: minimise `offset + costs·x` subject to rows `a·x ≤ bound`
//! and `0 ≤ x ≤ upper`.

use crate::sets::Sets;
use regcert_spec::Span;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

/// A column, or a value that is known without one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Term {
    Zero,
    One,
    Column(u32),
}

impl Term {
    pub fn value(self, solution: &[i64]) -> i64 {
        match self {
            Self::Zero => 0,
            Self::One => 1,
            Self::Column(column) => solution[column as usize],
        }
    }
}

/// Terms to be added up.
pub(crate) type Sum = SmallVec<Term, 3>;

/// An integer program. [`Problem::to_lp`] and [`Problem::to_mps`] write it for other solvers.
#[derive(Clone, Debug, Default)]
pub struct Problem {
    /// The cost that 1 in the objective stands for.
    pub(crate) unit: f64,
    pub(crate) offset: i128,
    pub(crate) costs: Vec<i64>,
    pub(crate) upper: Vec<i64>,
    pub(crate) bounds: Vec<i64>,
    rows: Vec<Span>,
    entries: Vec<(u32, i64)>,
    /// The long rows so far, since neighbouring points often give the same.
    seen: FxHashSet<(Vec<(u32, i64)>, i64)>,
}

/// A part of a problem that shares no row with the rest.
pub(crate) struct Part {
    pub problem: Problem,
    /// By column of the part: the column of the whole.
    pub columns: Vec<usize>,
}

/// A row about one value has at most this many entries.
const SHORT_ROW: usize = 4;

/// For [`Problem::estimate_bytes`].
const BYTES_PER_COLUMN: usize = 500;
const BYTES_PER_ROW: usize = 500;
const BYTES_PER_ENTRY: usize = 120;

/// Multipliers are rounded to this many binary places.
const DUAL_PLACES: u32 = 20;

impl Problem {
    /// The number of variables.
    pub fn columns(&self) -> usize {
        self.costs.len()
    }

    /// The number of constraints.
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// The memory that solving it takes, with the copies that the solver and its interface make.
    pub(crate) fn estimate_bytes(&self) -> usize {
        self.columns() * BYTES_PER_COLUMN
            + self.rows() * BYTES_PER_ROW
            + self.entries.len() * BYTES_PER_ENTRY
    }

    pub(crate) fn row(&self, row: usize) -> &[(u32, i64)] {
        &self.entries[self.rows[row].range()]
    }

    pub(crate) fn integer(&mut self, cost: i64, upper: i64) -> Term {
        self.costs.push(cost);
        self.upper.push(upper);
        Term::Column(self.costs.len() as u32 - 1)
    }

    pub(crate) fn binary(&mut self, cost: i64) -> Term {
        self.integer(cost, 1)
    }

    /// Adds `cost` times `term` to the objective.
    pub(crate) fn charge(&mut self, term: Term, cost: i64) {
        match term {
            Term::Zero => {}
            Term::One => self.offset += i128::from(cost),
            Term::Column(column) => self.costs[column as usize] += cost,
        }
    }

    /// Requires the weighted sum of `terms` to be at most `bound`.
    pub(crate) fn at_most(&mut self, terms: impl IntoIterator<Item = (Term, i64)>, mut bound: i64) {
        let mut row: Vec<(u32, i64)> = Vec::new();
        for (term, factor) in terms {
            match term {
                Term::Zero => {}
                Term::One => bound -= factor,
                Term::Column(column) => row.push((column, factor)),
            }
        }
        row.sort_unstable();
        row.dedup_by(|next, kept| {
            kept.1 += if next.0 == kept.0 { next.1 } else { 0 };
            next.0 == kept.0
        });
        row.retain(|&(_, factor)| factor != 0);
        let most: i64 =
            row.iter().map(|&(column, factor)| factor.max(0) * self.upper[column as usize]).sum();
        if most > bound && (row.len() <= SHORT_ROW || self.seen.insert((row.clone(), bound))) {
            self.rows.push(Span::append(&mut self.entries, row));
            self.bounds.push(bound);
        }
    }

    /// Requires `term ≤ factor · Σ sum`.
    pub(crate) fn limit(&mut self, term: Term, factor: i64, sum: &[Term]) {
        self.at_most(sum.iter().map(|&term| (term, -factor)).chain([(term, 1)]), 0);
    }

    pub(crate) fn objective(&self, solution: &[i64]) -> i128 {
        let products = self
            .costs
            .iter()
            .zip(solution)
            .map(|(&cost, &value)| i128::from(cost) * i128::from(value));
        self.offset + products.sum::<i128>()
    }

    pub(crate) fn is_feasible(&self, solution: &[i64]) -> bool {
        let holds = |row: usize| {
            let products =
                self.row(row).iter().map(|&(column, factor)| factor * solution[column as usize]);
            products.sum::<i64>() <= self.bounds[row]
        };
        solution.iter().zip(&self.upper).all(|(value, &upper)| (0..=upper).contains(value))
            && (0..self.rows()).all(holds)
    }

    /// The lower bound that `multipliers`, one for each row, prove for solutions that keep to `limits`:
    /// columns, each with its least and greatest value.
    ///
    /// For any `y ≥ 0` and feasible `x`, `c·x ≥ (c + yA)·x − y·b`, and the right side is least
    /// with each `x` at one of its bounds. All of it is done in integers, so the result holds
    /// whatever the multipliers are. Poor ones only make it weak.
    pub(crate) fn proved_bound(&self, multipliers: &[f64], limits: &[(usize, i64, i64)]) -> i128 {
        let mut reduced: Vec<_> =
            self.costs.iter().map(|&cost| i128::from(cost) << DUAL_PLACES).collect();
        let mut total = 0;
        for (row, multiplier) in multipliers.iter().enumerate().filter(|(_, it)| **it > 0.0) {
            let multiplier =
                ((multiplier * f64::from(1 << DUAL_PLACES)).round() as i128).clamp(0, 1 << 80);
            total -= multiplier * i128::from(self.bounds[row]);
            for &(column, factor) in self.row(row) {
                reduced[column as usize] += multiplier * i128::from(factor);
            }
        }
        total += reduced
            .iter()
            .zip(&self.upper)
            .map(|(&cost, &upper)| cost.min(0) * i128::from(upper))
            .sum::<i128>();
        for &(column, low, high) in limits {
            let moved = if reduced[column] < 0 { high - self.upper[column] } else { low };
            total += reduced[column] * i128::from(moved);
        }
        // The objective is an integer, so the bound may be rounded up.
        self.offset - (-total >> DUAL_PLACES)
    }

    /// A row with no entries is kept only if it is broken.
    pub(crate) fn has_empty_row(&self) -> bool {
        self.rows.iter().any(|row| row.range().is_empty())
    }

    /// Whether `row` shares out registers. The others each say what becomes of one value.
    pub(crate) fn is_shared(&self, row: usize) -> bool {
        self.bounds[row] > 0
    }

    /// The `chosen` columns, and those within two short rows of them. Short rows are those of one
    /// value at one place, and not those that count registers.
    pub(crate) fn neighbourhood(&self, chosen: &[usize]) -> Vec<bool> {
        let mut is_near = vec![false; self.columns()];
        chosen.iter().for_each(|&column| is_near[column] = true);
        for _ in 0..2 {
            let rows =
                (0..self.rows()).map(|row| self.row(row)).filter(|row| row.len() <= SHORT_ROW);
            let touched: Vec<_> =
                rows.filter(|row| row.iter().any(|entry| is_near[entry.0 as usize])).collect();
            touched.into_iter().flatten().for_each(|entry| is_near[entry.0 as usize] = true);
        }
        is_near
    }

    /// What is left when the columns that are not `free` take their `values`.
    pub(crate) fn restrict(&self, free: &[bool], values: &[i64]) -> Part {
        let mut part = Part {
            problem: Self::default(),
            columns: (0..self.columns()).filter(|&column| free[column]).collect(),
        };
        let mut terms = vec![Term::One; self.columns()];
        for &column in &part.columns {
            terms[column] = part.problem.integer(self.costs[column], self.upper[column]);
        }
        let fixed: Vec<_> =
            values.iter().zip(free).map(|(&value, &free)| value * i64::from(!free)).collect();
        part.problem.offset = self.objective(&fixed);
        for (row, &bound) in self.bounds.iter().enumerate() {
            let entries = self.row(row).iter().map(|&(column, factor)| (column as usize, factor));
            part.problem.at_most(
                entries.map(|(column, factor)| {
                    (terms[column], if free[column] { factor } else { factor * values[column] })
                }),
                bound,
            );
        }
        part
    }

    /// The independent parts, smallest first. Their optima and `offset` add up to the optimum.
    pub(crate) fn parts(&self) -> Vec<Part> {
        let mut sets = Sets::new(self.columns());
        for pair in (0..self.rows()).flat_map(|row| self.row(row).windows(2)) {
            sets.join(pair[0].0 as usize, pair[1].0 as usize);
        }
        let mut parts: Vec<Part> = Vec::new();
        let mut part_of = vec![usize::MAX; self.columns()];
        let mut renamed = Vec::with_capacity(self.columns());
        for column in 0..self.columns() {
            let part = &mut part_of[sets.find(column)];
            if *part == usize::MAX {
                *part = parts.len();
                parts.push(Part { problem: Self::default(), columns: Vec::new() });
            }
            renamed.push(parts[*part].columns.len() as u32);
            parts[*part].columns.push(column);
            parts[*part].problem.integer(self.costs[column], self.upper[column]);
        }
        for row in (0..self.rows()).filter(|&row| !self.row(row).is_empty()) {
            let part = &mut parts[part_of[sets.find(self.row(row)[0].0 as usize)]].problem;
            let entries =
                self.row(row).iter().map(|&(column, factor)| (renamed[column as usize], factor));
            part.rows.push(Span::append(&mut part.entries, entries));
            part.bounds.push(self.bounds[row]);
        }
        parts.sort_by_key(|part| part.columns.len());
        parts
    }
}
