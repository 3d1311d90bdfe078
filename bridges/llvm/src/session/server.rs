//! Runs a compiler and serves the connections that its plugin makes.

use super::channel::{Channel, Message, out_of_order};
use super::observer::Observer;
use super::socket::Listener;
use crate::file_kind::has_instructions;
use crate::toolchain::{self, ExistingOutput, Snapshot};
use crate::{Error, Invocation};
use std::process::ExitStatus;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

/// A module whose functions are about to come.
pub(crate) struct Module {
    pub channel: Channel,
    /// How many modules came before it.
    pub number: usize,
    pub pipeline: String,
    pub source: String,
}

/// How the talk about one module ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Accepted,
    Rejected,
    Interrupted,
}

/// How a run of a compiler ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The compiler succeeded, and every function of its output was seen and accepted.
    Accepted,
    /// A function was not accepted, so the compiler was stopped.
    Rejected,
    /// The compiler failed by itself.
    Failed(ExitStatus),
}

/// Runs the compiler, and calls `converse` on a new thread for each module.
pub(crate) fn serve(
    invocation: &mut Invocation,
    converse: &(impl Fn(Module) -> Result<Ending, Error> + Sync),
) -> Result<Outcome, Error> {
    let socket_failed = |error| Error::io("cannot listen for the compiler plugin", error);
    let listener = Listener::bind().map_err(socket_failed)?;
    let mut snapshot = Snapshot::take(invocation);
    let existing_outputs = invocation.open_existing_outputs();
    let overridden_output = invocation.overridden_output.as_deref().and_then(ExistingOutput::open);
    let command = invocation.command.env("REGCERT_SOCKET", &listener.name);
    let observer =
        invocation.observation.as_ref().map(|it| Observer::attach(it, &existing_outputs, command));
    let observer = observer.transpose()?;
    let mut compiler = command.spawn().map_err(|error| toolchain::cannot_run(command, error))?;
    // clang runs a job in its own process only if the command has no other job.
    let expected_pid = invocation.precedent.as_ref().map(|_| compiler.id());

    let (loads, modules) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let attend = |mut channel: Channel, pid| match channel.receive()? {
        None => Ok(None),
        Some(_) if expected_pid.is_some_and(|expected| expected != pid) => Err(wrong_precedent()),
        Some(Message::Loaded) => {
            loads.fetch_add(1, SeqCst);
            Ok(None)
        }
        Some(Message::Module { pipeline, source }) => {
            let number = modules.fetch_add(1, SeqCst);
            converse(Module { channel, number, pipeline, source }).map(Some)
        }
        Some(_) => Err(out_of_order()),
    };
    let (status, endings, observed) = thread::scope(|scope| {
        let listeners = [Some(&listener), observer.as_ref().map(|it| &it.listener)];
        let stoppers = listeners.map(|listener| listener.map(Listener::make_stopper));
        let waiter = scope.spawn(|| {
            let status = compiler.wait();
            stoppers.into_iter().flatten().for_each(|stop| stop());
            status
        });
        let observer = observer.map(|observer| scope.spawn(|| observer.serve()));
        let mut talks = Vec::new();
        let accepted = listener.accept_all(|stream, pid| {
            talks.push(super::spawn(scope, move || attend(Channel::new(stream), pid)));
        });
        let endings = accepted.map(|()| talks.into_iter().map(join).collect::<Vec<_>>());
        (join(waiter), endings, observer.map(join))
    });
    let (provenance, refusal) = observed.unzip();
    snapshot.created_files.extend(provenance.iter().flat_map(|it| it.list_created_files()));
    let snapshot = invocation.snapshot.insert(snapshot);
    let read_outputs = provenance.iter().flat_map(|it| it.read_outputs.iter().copied());
    // The two names may be of one file.
    let is_unrelated =
        |it: &&ExistingOutput| invocation.outputs.iter().all(|path| !snapshot.had_id(path, it.id));
    let overridden_output =
        overridden_output.as_ref().filter(|it| !it.path.exists()).filter(is_unrelated);
    for output in read_outputs.chain(overridden_output) {
        let restored = output.restore();
        snapshot.add_input(&output.path);
        restored?;
    }
    // A wrapper of the linker may choose another output path than the command line names.
    if let Some(provenance) = &provenance
        && !invocation.images.is_empty()
        && !invocation.images.iter().any(|it| snapshot.was_written(it))
        && let images @ [_, ..] = &provenance.list_linked_images()[..]
    {
        for output in &mut invocation.modules {
            if output.as_ref().is_some_and(|it| invocation.images.contains(it)) {
                *output = Some(images[0].clone());
            }
        }
        images.iter().for_each(|image| snapshot.add_written_output(image));
        invocation.outputs.retain(|it| !invocation.images.contains(it));
        invocation.outputs.extend_from_slice(images);
        invocation.images = images.to_vec();
    }
    let written_images =
        Vec::from_iter(invocation.images.iter().filter(|it| snapshot.was_written(it)));
    let has_all_outputs = invocation
        .outputs
        .iter()
        .all(|it| snapshot.was_written(it) || it.exists() && !it.is_file());

    // Only a module that the command line did not predict can account for this code.
    let mut unseen_code = invocation.codeless_outputs.clone();
    let has_extra_module = modules.into_inner() > invocation.modules.len();
    unseen_code.retain(|it| !has_extra_module && snapshot.was_written(it) && has_instructions(it));
    invocation.outputs.extend_from_slice(&unseen_code);

    let status = status.map_err(|error| Error::io("cannot wait for the compiler", error))?;
    let endings = endings.map_err(socket_failed)?.into_iter().filter_map(Result::transpose);
    let endings = endings.collect::<Result<Vec<_>, _>>()?;
    refusal.transpose()?;
    let outcome = conclude(invocation, status, &endings, loads.into_inner())?;
    if outcome == Outcome::Accepted {
        if let Some(path) = unseen_code.first() {
            return Err(Error::Unseen(format!(
                "{} holds machine code, but the jobs that clang prints under -### generate none \
                 there, so nothing is proved. Select the kind of output with the driver's -c or -S",
                path.display()
            )));
        }
        if expected_pid.is_some() && !has_all_outputs {
            return Err(wrong_precedent());
        }
        if let Some(provenance) = provenance {
            written_images.into_iter().try_for_each(|image| provenance.check_image(image))?;
        }
    }
    Ok(outcome)
}

fn join<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn wrong_precedent() -> Error {
    Error::Unseen(
        "clang did not do what it did for a similar command line before, so nothing is proved. \
         regcert has discarded that cached answer: run the command again"
            .into(),
    )
}

/// The compiler's success counts only if all the code that it was to generate has been seen.
fn conclude(
    invocation: &Invocation,
    status: ExitStatus,
    endings: &[Ending],
    loads: usize,
) -> Result<Outcome, Error> {
    if endings.contains(&Ending::Rejected) {
        return Ok(Outcome::Rejected);
    }
    if !status.success() {
        return Ok(Outcome::Failed(status));
    }
    let expected = invocation.modules.len();
    if endings.contains(&Ending::Interrupted)
        || endings.len() < expected
        || loads < expected + invocation.loads
    {
        return Err(Error::Unseen(
            "the compiler made its output without regcert's plugin seeing all of it, so nothing is \
             proved. Run it directly, with no cache or remote build between regcert and it, and \
             with its default pass manager"
                .into(),
        ));
    }
    Ok(Outcome::Accepted)
}
