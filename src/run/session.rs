//! Parallel work whose results do not depend on the number of threads.

use super::{AllocatorOptions, Options, Result, Worker};
use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::sync::{Mutex, mpsc};

/// As much as the main thread has.
pub(super) const STACK_BYTES: usize = 8 << 20;

/// The settings of one command, which all its threads share.
#[derive(Clone, Debug)]
pub struct Session {
    /// How to prove, and where the results go.
    pub options: Options,
    /// How regcert's own allocators run.
    pub allocators: AllocatorOptions,
    /// Whether messages are in colour.
    pub color: bool,
}

impl Session {
    /// Starts tracing and prints the passes, if that is asked for.
    pub fn new(options: Options, allocators: AllocatorOptions) -> Self {
        if allocators.trace {
            let format = tracing_subscriber::fmt().without_time().with_level(false);
            let subscriber = format.with_max_level(tracing::Level::TRACE).with_target(false);
            // A program that embeds regcert keeps its own subscriber.
            _ = subscriber.with_writer(std::io::stderr).try_init();
        }
        if allocators.print_passes
            && let Ok(manager) =
                regcert_allocators::passes::pipeline(&allocators.passes, &Default::default())
        {
            super::note(manager);
        }
        let color = std::io::stderr().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self { options, allocators, color }
    }

    /// How many threads may work at once.
    pub fn jobs(&self) -> usize {
        let jobs = self.options.jobs.or_else(|| std::thread::available_parallelism().ok());
        jobs.filter(|_| !self.allocators.trace).map_or(1, usize::from)
    }

    /// Runs `work` on each item, on up to `--jobs` threads, and gives the results to `sink` on this
    /// thread, in the order of the items. The first error of `sink` stops it all.
    pub fn each<T, R: Send>(
        &self,
        items: impl IntoIterator<Item = T, IntoIter: Send>,
        work: impl Fn(&mut Worker, T) -> R + Sync,
        mut sink: impl FnMut(R) -> Result<()>,
    ) -> Result<()> {
        let mut items = items.into_iter();
        let threads = self.jobs().min(items.size_hint().1.unwrap_or(usize::MAX));
        if threads <= 1 {
            let mut worker = Worker::new(self);
            return items.try_for_each(|item| sink(work(&mut worker, item)));
        }
        let items = Mutex::new(items.fuse().enumerate());
        let next = || items.lock().ok().and_then(|mut items| items.next());
        std::thread::scope(|scope| {
            let (sender, receiver) = mpsc::channel();
            for sender in std::iter::repeat_n(sender, threads) {
                let (next, work) = (&next, &work);
                let run = move || {
                    let mut worker = Worker::new(self);
                    while let Some((index, item)) = next()
                        && sender.send((index, work(&mut worker, item))).is_ok()
                    {
                    }
                };
                let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
                thread.spawn_scoped(scope, run).map_err(|error| {
                    super::Error::input(format_args!("cannot start {threads} threads: {error}"))
                })?;
            }
            let (mut early, mut due) = (BTreeMap::new(), 0);
            for (index, result) in receiver {
                early.insert(index, result);
                while let Some(result) = early.remove(&due) {
                    sink(result)?;
                    due += 1;
                }
            }
            Ok(())
        })
    }
}
