//! Threads that start only when those already running fall behind, since each needs a solver.

use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::sync::{Arc, Mutex, Weak};
use std::thread::Scope;

/// Tasks that may wait. A full queue holds the compiler up, which bounds memory.
const QUEUE: usize = 16;

pub(super) struct Workers<'scope, 'env, T, F> {
    scope: &'scope Scope<'scope, 'env>,
    sender: SyncSender<T>,
    /// Weak once a worker holds it, so that sending fails, and does not hang, if all have panicked.
    receiver: Weak<Mutex<Receiver<T>>>,
    unclaimed: Option<Arc<Mutex<Receiver<T>>>>,
    more: usize,
    make: Arc<F>,
}

impl<'scope, 'env, T, F, W> Workers<'scope, 'env, T, F>
where
    T: Send + 'scope,
    F: Fn() -> W + Send + Sync + 'scope,
    W: FnMut(T),
{
    /// At most `limit` threads, each of which calls `make` once and its result on each task.
    pub fn new(scope: &'scope Scope<'scope, 'env>, limit: usize, make: F) -> Self {
        let (sender, receiver) = mpsc::sync_channel(QUEUE);
        let unclaimed = Arc::new(Mutex::new(receiver));
        let receiver = Arc::downgrade(&unclaimed);
        let (more, make) = (limit.saturating_sub(1), Arc::new(make));
        Self { scope, sender, receiver, unclaimed: Some(unclaimed), more, make }
    }

    /// Queues a task. A worker's panic is raised when the scope ends.
    pub fn give(&mut self, task: T) {
        if let Some(receiver) = self.unclaimed.take() {
            self.spawn(receiver);
        }
        if let Err(TrySendError::Full(task)) = self.sender.try_send(task) {
            if let Some(receiver) = self.receiver.upgrade().filter(|_| self.more > 0) {
                self.more -= 1;
                self.spawn(receiver);
            }
            self.sender.send(task).ok();
        }
    }

    fn spawn(&self, receiver: Arc<Mutex<Receiver<T>>>) {
        let make = self.make.clone();
        super::spawn(self.scope, move || {
            std::iter::from_fn(|| receiver.lock().ok()?.recv().ok()).for_each(make());
        });
    }
}
