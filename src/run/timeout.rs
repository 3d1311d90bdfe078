//! Applies `--time-limit` to a step that has no deadline of its own, such as a heuristic allocator.

use cpu_time::ThreadTime;
use regcert_spec::Function;
use std::os::unix::thread::JoinHandleExt;
use std::panic::resume_unwind;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

/// A function with fewer instructions, edges and operands than this, in total, takes milliseconds.
const MONITORED_SIZE: usize = 2000;
/// The shortest wait between two reads of a thread's clock.
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// `time_limit`, if `function` is large enough to be worth a thread and a copy of its input.
pub(crate) fn select_timeout(
    function: &Function,
    time_limit: Option<Duration>,
) -> Option<Duration> {
    let size = function.insts.len() + function.edges.len() + function.operands.len();
    time_limit.filter(|_| size >= MONITORED_SIZE)
}

/// Runs `step` on a new thread, and gives up when that has used `timeout` of CPU time. A thread
/// cannot be killed, so it is then detached. `name` is for the error, and a panic passes through.
pub(crate) fn run_with_timeout<T: Send + 'static>(
    name: &str,
    timeout: Duration,
    step: impl FnOnce() -> T + Send + 'static,
) -> Result<T, String> {
    let (sender, receiver) = mpsc::channel();
    let span = tracing::Span::current();
    let thread = (std::thread::Builder::new().stack_size(super::session::STACK_BYTES))
        .spawn(move || _ = sender.send((span.in_scope(step), ThreadTime::now().as_duration())))
        .map_err(|error| format!("cannot start a thread for {name}: {error}"))?;
    let mut remaining = timeout;
    loop {
        match receiver.recv_timeout(remaining.max(POLL_INTERVAL)) {
            // A late result is dropped, so that the verdict does not depend on when this thread runs.
            Ok((_, elapsed)) if elapsed > timeout => break,
            Ok((result, _)) => return Ok(result),
            Err(RecvTimeoutError::Disconnected) => {
                resume_unwind(thread.join().expect_err("only a panic sends no result"))
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
        // A thread without a clock has exited, so the next wait returns at once.
        remaining = timeout.saturating_sub(get_cpu_time(&thread).unwrap_or_default());
        if remaining.is_zero() {
            break;
        }
    }
    Err(format!("the time limit ran out in {name}"))
}

fn get_cpu_time(thread: &JoinHandle<()>) -> Option<Duration> {
    // SAFETY: the thread is neither joined nor detached, and the pointers are to local variables.
    unsafe {
        let (mut clock, mut time) = (0, std::mem::zeroed::<libc::timespec>());
        let is_running = libc::pthread_getcpuclockid(thread.as_pthread_t() as _, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0;
        is_running.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }
}
