//! `--passes`: region passes between an allocator and the proof.

use super::timeout::{run_with_timeout, select_timeout};
use super::{Allocated, Error, Result, Subject, Worker};
use cpu_time::ThreadTime;
use regcert_allocators::passes::pipeline;
use regcert_spec::{Allocation, Function, Target, legality};
use regcert_validator::{Validator, Verdict};

impl Worker<'_> {
    /// Runs the passes on `made`, whoever made it. The inner error is a fault of a pass.
    pub(super) fn run_passes(
        &mut self,
        subject: Subject,
        made: &mut Allocated,
    ) -> Result<std::result::Result<(), String>> {
        let (session, target, function) = (self.session, subject.target, &*made.function);
        let flags = &session.allocators;
        // Passes need legal input. Anything else goes to the validator as it is, to be refuted.
        if flags.passes.is_empty() || legality::check(target, function, &made.allocation).is_err() {
            return Ok(Ok(()));
        }
        let weights = session.options.weights.unwrap_or_default();
        let mut manager = pipeline(&flags.passes, &weights).map_err(Error::input)?;
        let mut allocation = std::mem::take(&mut made.allocation);
        let (options, verifies_each) = (&session.options, flags.verify_each);
        let (provers, time_limit) =
            (options.prover.unwrap_or(crate::DEFAULT_PROVERS), options.time_limit);
        let run = move |target: &Target, function: &Function| {
            let start = ThreadTime::now();
            let result = if verifies_each {
                let mut validator = Validator::new(provers, time_limit);
                let mut prove =
                    |it: &Allocation| prove_allocation(&mut validator, target, function, it);
                manager.run(target, function, &mut allocation, Some(&mut prove))
            } else {
                manager.run(target, function, &mut allocation, None)
            };
            result.map_err(|error| error.to_string())?;
            Ok((allocation, start.elapsed(), manager))
        };
        // Each proof of `--verify-each` has its own time limit, and their number has none.
        let result = match select_timeout(function, time_limit).filter(|_| !verifies_each) {
            None => run(target, function),
            Some(timeout) => {
                let (target, function) = (target.clone(), function.clone());
                run_with_timeout("the passes", timeout, move || run(&target, &function)).flatten()
            }
        };
        Ok(result.map(|(allocation, elapsed, manager)| {
            made.allocation = allocation;
            made.seconds += elapsed.as_secs_f64();
            for &(name, time) in manager.times().iter().filter(|_| flags.time_passes) {
                made.statistics.get_or_insert_default().add_phase(name, time);
            }
        }))
    }
}

fn prove_allocation(
    validator: &mut Validator,
    target: &Target,
    function: &Function,
    allocation: &Allocation,
) -> std::result::Result<(), String> {
    match validator.validate(target, function, allocation).map_err(|error| error.message)?.verdict {
        Verdict::Proved => Ok(()),
        Verdict::Refuted(why) => Err(why.render(target, function, allocation, false)),
        Verdict::Undecided(cause) => Err(cause),
    }
}
