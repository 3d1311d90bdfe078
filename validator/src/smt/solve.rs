//! Has Z3 decide obligations.
//!
//! Obligations name only cells and positions within a point, so the same formula recurs across
//! blocks and functions. Z3 decides each distinct formula, and its "valid" is remembered.

use super::terms::{Id, Node, Terms};
use super::{Obligation, Problem, constraints, points};
use regcert_kernel::Invariants;
use rustc_hash::FxHashMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use z3::ast::{Ast, BV, Bool, Dynamic};
use z3::{FuncDecl, Params, SatResult, Sort, Tactic};

/// The number of terms above which all are forgotten, between two functions.
const REMEMBERED_TERMS: usize = 1 << 20;
/// Formulas given to Z3 at once. It bounds Z3's memory and the time between looks at the clock.
const BATCH: usize = 2048;
/// The number of terms that is translated between two looks at the clock.
const CLOCK_INTERVAL: usize = 1024;
/// Under a time limit, more terms than this reach the rewriter only through the solver, which has a
/// timeout.
const UNINTERRUPTED_TERM_COUNT: usize = 1 << 16;
/// Under a time limit, the megabytes that Z3 may hold: 1,024 for each core, since it counts all
/// threads together.
static MEMORY_LIMIT: LazyLock<u32> =
    LazyLock::new(|| 1024 * std::thread::available_parallelism().map_or(1, usize::from) as u32);

/// Why Z3 does not accept a proof.
pub(crate) enum Unproved {
    /// It has a counterexample to this obligation.
    Failed(Obligation),
    /// It gave no answer, for this reason.
    Unknown(String),
}

/// It holds nothing of Z3's, whose context belongs to the calling thread.
#[derive(Default)]
pub(crate) struct Prover {
    terms: Terms,
    /// By term: whether Z3 has found it valid.
    valid: Vec<bool>,
}

impl Prover {
    pub fn prove(
        &mut self,
        problem: Problem<'_>,
        invariants: &Invariants,
        deadline: Option<Instant>,
    ) -> Result<(), Unproved> {
        if self.terms.len() > REMEMBERED_TERMS {
            *self = Self::default();
        }
        // Values can be followed only through an allocation whose constraints hold.
        let obligations = constraints::encode(problem, &mut self.terms);
        self.decide(obligations, deadline)?;
        let obligations = points::encode(problem, invariants, &mut self.terms, deadline)
            .ok_or_else(|| Unproved::Unknown("the time limit ran out".to_owned()))?;
        self.decide(obligations, deadline)
    }

    fn decide(
        &mut self,
        mut obligations: Vec<Obligation>,
        deadline: Option<Instant>,
    ) -> Result<(), Unproved> {
        self.valid.resize(self.terms.len(), false);
        let mut queued = rustc_hash::FxHashSet::default();
        obligations.retain(|obligation| {
            !self.valid[obligation.formula.0 as usize] && queued.insert(obligation.formula)
        });
        for batch in obligations.chunks(BATCH) {
            self.ask(batch, deadline)?;
            batch.iter().for_each(|obligation| self.valid[obligation.formula.0 as usize] = true);
        }
        Ok(())
    }

    fn ask(&self, batch: &[Obligation], deadline: Option<Instant>) -> Result<(), Unproved> {
        get_time_left(deadline)?;
        let terms = self.terms.closure(batch.iter().map(|obligation| obligation.formula));
        let formulas = self.translate(batch, &terms, deadline)?;
        let mut open = Bool::and(&formulas);
        // Z3's rewriter settles nearly everything, and costs far less to start than its solver.
        if deadline.is_none() || terms.len() <= UNINTERRUPTED_TERM_COUNT {
            open = open.simplify();
            if open.as_bool() == Some(true) {
                return Ok(());
            }
        }
        let (solver, mut params) =
            (Tactic::new("simplify").and_then(&Tactic::new("smt")).solver(), Params::new());
        // Otherwise `check` replaces the process's SIGINT handler, and threads race to restore it.
        params.set_bool("ctrl_c", false);
        if let Some(left) = get_time_left(deadline)? {
            params.set_u32("timeout", u32::try_from(left.as_millis()).unwrap_or(u32::MAX).max(1));
            params.set_u32("max_memory", *MEMORY_LIMIT);
        }
        solver.set_params(&params);
        solver.assert(open.not());
        match solver.check() {
            SatResult::Unsat => Ok(()),
            SatResult::Unknown => {
                get_time_left(deadline)?;
                Err(Unproved::Unknown(solver.get_reason_unknown().unwrap_or_default()))
            }
            SatResult::Sat => {
                let model = solver.get_model();
                let is_false = |formula: &Bool| {
                    model.as_ref().and_then(|model| model.eval(formula, true)?.as_bool())
                        == Some(false)
                };
                Err(Unproved::Failed(batch[formulas.iter().position(is_false).unwrap_or(0)]))
            }
        }
    }

    fn translate(
        &self,
        batch: &[Obligation],
        terms: &[Id],
        deadline: Option<Instant>,
    ) -> Result<Vec<Bool>, Unproved> {
        let (mut vectors, mut truths) =
            (FxHashMap::<Id, BV>::default(), FxHashMap::<Id, Bool>::default());
        for (index, &id) in terms.iter().enumerate() {
            if (index + 1).is_multiple_of(CLOCK_INTERVAL) {
                get_time_left(deadline)?;
            }
            let (node, width) = (self.terms.node(id), self.terms.width(id));
            let name = || self.terms.declared_name(id).unwrap_or_default();
            let term: Dynamic = match node {
                Node::Symbol(_) | Node::Apply { inputs: None, .. } => {
                    BV::new_const(name(), width).into()
                }
                Node::Apply { inputs: Some(inputs), .. } => FuncDecl::new(
                    name(),
                    &[&Sort::bitvector(self.terms.width(inputs))],
                    &Sort::bitvector(width),
                )
                .apply(&[&vectors[&inputs]]),
                Node::Number(value) => BV::from_u64(value, width).into(),
                Node::Ones => BV::from_u64(0, width).bvnot().into(),
                Node::Extract(whole, low) => vectors[&whole].extract(low + width - 1, low).into(),
                Node::Concat(high, low) => vectors[&high].concat(&vectors[&low]).into(),
                Node::BitOr(a, b) => vectors[&a].bvor(&vectors[&b]).into(),
                Node::Equal(a, b) => vectors[&a].eq(&vectors[&b]).into(),
                Node::AtMost(a, b) => vectors[&a].bvule(&vectors[&b]).into(),
                Node::Not(a) => truths[&a].not().into(),
                Node::Either(a, b) => Bool::or(&[&truths[&a], &truths[&b]]).into(),
                Node::Both(a, b) => Bool::and(&[&truths[&a], &truths[&b]]).into(),
            };
            if width == 0 {
                truths.extend(term.as_bool().map(|truth| (id, truth)));
            } else {
                vectors.extend(term.as_bv().map(|vector| (id, vector)));
            }
        }
        Ok(batch.iter().map(|obligation| truths[&obligation.formula].clone()).collect())
    }
}

/// The time until `deadline`, or an error if it has passed.
fn get_time_left(deadline: Option<Instant>) -> Result<Option<Duration>, Unproved> {
    match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
        Some(Duration::ZERO) => Err(Unproved::Unknown("the time limit ran out".to_owned())),
        time_left => Ok(time_left),
    }
}
