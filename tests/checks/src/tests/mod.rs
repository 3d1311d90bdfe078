mod faults;
mod forgery;
mod inputs;
mod properties;
mod qualification;

use crate::Judge;
use std::cell::RefCell;

/// Runs `test` with this thread's judge, which remembers what Z3 has already decided.
fn with_judge<T>(test: impl FnOnce(&mut Judge) -> T) -> T {
    thread_local!(static JUDGE: RefCell<Judge> = RefCell::default());
    JUDGE.with_borrow_mut(test)
}
