//! What `compare` does with the lower bound: checks every allocation against it, sums up, and
//! exports the model.

use super::registers::Setting;
use crate::report::printable;
use crate::run::files::FileAccesses;
use crate::run::timeout::{run_with_timeout, select_timeout};
use crate::run::{Allocated, OPTIMAL, Outcome, Record, Result, Session, Status, Subject, note};
use regcert_allocators::NAMES;
use regcert_spec::model::{Outside, in_model};
use regcert_spec::{Function, Target};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

const IN_MODEL: &str = "in_model";
const OUTSIDE_MODEL: &str = "outside_model";
const MODEL_SKIPPED: &str = "model_skipped";
const BELOW_BOUND: &str = "below_bound";

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Export {
    /// Write the integer program of each function that has one, in CPLEX's LP format
    #[arg(long, value_name = "DIR")]
    lp: Option<PathBuf>,
    /// The same in free MPS format
    #[arg(long, value_name = "DIR")]
    mps: Option<PathBuf>,
}

impl Export {
    /// Adds the directories that [`Self::write`] writes to.
    pub fn add_outputs(&self, accesses: FileAccesses) -> FileAccesses {
        accesses.add_output_directory("--lp", self.lp.as_ref(), "lp").add_output_directory(
            "--mps",
            self.mps.as_ref(),
            "mps",
        )
    }

    #[cfg(feature = "ilp")]
    pub fn write(&self, subject: Subject, setting: &Setting, session: &Session) -> Result<()> {
        use crate::run::files;
        use regcert_ilp::Problem;
        if self.lp.is_none() && self.mps.is_none() {
            return Ok(());
        }
        let Subject { source, target, function, .. } = subject;
        let problem = match regcert_ilp::build_problem(target, function, &session.get_ilp_options())
        {
            Ok(problem) => problem,
            Err(cause) => {
                let name = &function.name;
                note(printable(&format!("regcert: {source}: `{name}` is not exported: {cause}")));
                return Ok(());
            }
        };
        type Print = fn(&Problem) -> String;
        let formats: [(_, _, Print); 2] =
            [(&self.lp, "lp", Problem::to_lp), (&self.mps, "mps", Problem::to_mps)];
        for (folder, extension, print) in formats {
            if let Some(folder) = folder.as_ref().filter(|_| problem.columns() > 0) {
                let (name, text) = (&subject.function.name, print(&problem));
                let identity =
                    [subject.source, name, &setting.name().unwrap_or_default(), &text].join("\0");
                files::write(&folder.join(files::safe_name(name, identity, extension)), text)?;
            }
        }
        Ok(())
    }

    #[cfg(not(feature = "ilp"))]
    pub fn write(&self, _: Subject, _: &Setting, _: &Session) -> Result<()> {
        match self.lp.as_ref().or(self.mps.as_ref()) {
            Some(_) => {
                Err(crate::run::Error::input("--lp and --mps need a build with the `ilp` feature"))
            }
            None => Ok(()),
        }
    }
}

/// The time limit of `optimal`, or an error if `function` is too large to be analysed within it.
#[cfg(feature = "ilp")]
fn check_size(
    function: &Function,
    session: &Session,
) -> std::result::Result<Option<Duration>, String> {
    let time_limit = session.get_ilp_options().time_limit;
    let checked = time_limit.map_or(Ok(()), |limit| regcert_ilp::check_size(function, limit));
    checked.map(|()| time_limit).map_err(|cause| cause.to_string())
}

#[cfg(not(feature = "ilp"))]
fn check_size(_: &Function, session: &Session) -> std::result::Result<Option<Duration>, String> {
    Ok(session.options.time_limit)
}

/// Whether `made` is in the model. The outer error says which limit leaves that unknown.
fn check_membership(
    target: &Arc<Target>,
    made: &Allocated,
    session: &Session,
) -> std::result::Result<std::result::Result<(), Outside>, String> {
    let Some(timeout) = select_timeout(&made.function, check_size(&made.function, session)?) else {
        return Ok(in_model(target, &made.function, &made.allocation));
    };
    let (target, function) = (target.clone(), Function::clone(&made.function));
    let allocation = made.allocation.clone();
    run_with_timeout("the check of the model", timeout, move || {
        in_model(&target, &function, &allocation)
    })
}

/// Records, for each proved allocation of one function, whether it is in the model and whether it
/// is below the bound. It does nothing if no outcome has a bound.
pub fn check_allocations(
    outcomes: &mut [Outcome],
    allocations: &[Option<Allocated>],
    target: &Arc<Target>,
    session: &Session,
) {
    let Some(bound) = outcomes.iter().find_map(|outcome| outcome.record.lower_bound) else {
        return;
    };
    // A limit that stops the model or one check would stop the function's other checks too.
    let skipped = outcomes.iter().find(|outcome| says(&outcome.record, MODEL_SKIPPED));
    let mut skip_cause =
        skipped.and_then(|it| Some(it.record.extra.get("shortfall")?.as_str()?.to_owned()));
    for (outcome, made) in outcomes.iter_mut().zip(allocations) {
        let Some(made) = made.as_ref().filter(|_| outcome.is_proved()) else { continue };
        let record = &mut outcome.record;
        match skip_cause.take().map_or_else(|| check_membership(target, made, session), Err) {
            Ok(membership) => {
                record.extra.insert(IN_MODEL.into(), membership.is_ok().into());
                let outside = membership.err().map(|outside| outside.to_string().into());
                record.extra.extend(outside.map(|cause| (OUTSIDE_MODEL.into(), cause)));
            }
            Err(cause) => {
                record.extra.insert("in_model_unknown".into(), cause.as_str().into());
                skip_cause = Some(cause);
            }
        }
        // The allowance is for the rounding of floating-point sums.
        if record.spill_cost.is_some_and(|cost| cost < bound * (1.0 - 1e-9)) {
            record.extra.insert(BELOW_BOUND.into(), true.into());
        }
    }
}

fn says(record: &Record, field: &str) -> bool {
    record.extra.get(field).is_some_and(|value| value == true)
}

/// A false bound fails the run, as a wrong allocation does.
pub fn status(records: &[Record]) -> Status {
    let is_own =
        |record: &Record| record.allocator == OPTIMAL || NAMES.contains(&record.allocator.as_str());
    let mut status = Status::Proved;
    for record in records
        .iter()
        .filter(|record| says(record, BELOW_BOUND) && (says(record, IN_MODEL) || is_own(record)))
    {
        let Record { source, function, .. } = record;
        note(format_args!(
            "regcert: {source}: `{function}` by {} costs less than its lower bound, which is a bug in regcert",
            record.label()
        ));
        status = Status::Refuted;
    }
    status
}

/// How good the bounds are, and who is below them.
pub fn summary(records: &[Record]) -> String {
    let mut by_label = BTreeMap::<_, Vec<_>>::new();
    records
        .iter()
        .for_each(|record| by_label.entry(printable(&record.label())).or_default().push(record));
    let mut text = String::new();
    for (label, records) in by_label {
        let count = |fields: &[&str]| {
            records.iter().filter(|record| fields.iter().all(|field| says(record, field))).count()
        };
        if records[0].extra.contains_key("objective") {
            text += &format!(
                "\n{label}: {} of {} functions have the least total cost that their instructions allow.\n",
                count(&["best_placed"]),
                records.len()
            );
        } else if records[0].allocator == OPTIMAL {
            let gaps = records.iter().filter(|record| !says(record, "optimal"));
            let close = gaps.filter(|record| {
                record
                    .spill_cost
                    .zip(record.lower_bound)
                    .is_some_and(|(cost, bound)| cost <= 1.05 * bound)
            });
            let (all, optimal, solved) =
                (records.len(), count(&["optimal"]), count(&["needs_solver"]));
            text += &format!(
                "\n{label}: {optimal} of {all} functions meet their bound, and {} more are within 5%.\n",
                close.count()
            );
            let (optimal, exact) =
                (count(&["needs_solver", "optimal"]), count(&["needs_solver", "exact_bound"]));
            text += &format!(
                "Of the {solved} that need the solver, {optimal} meet it; {exact} bounds are checked exactly, and {} are the solver's word.\n",
                solved - exact
            );
        }
        if let skipped @ 1.. = count(&[MODEL_SKIPPED]) {
            text += &format!(
                "The model was too large for --time-limit in {skipped} of them, and their bound is 0.\n"
            );
        }
        let is_outside = |record: &Record| record.extra.contains_key(OUTSIDE_MODEL);
        let outside = records.iter().filter(|it| says(it, BELOW_BOUND) && is_outside(it)).count();
        if outside > 0 {
            let spilling = records
                .iter()
                .filter(|record| record.spill_cost.is_some_and(|cost| cost > 0.0))
                .count();
            text += &format!(
                "\n{label} spills in {spilling} functions, and is below the bound in {outside} by means outside the model.\n"
            );
        }
    }
    text
}
