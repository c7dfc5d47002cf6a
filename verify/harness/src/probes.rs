//! Ways to look at an execution. None takes a step, so none adds to the executions.

use std::panic;
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, PoisonError};

use poolproof::Stats;
use poolproof::state::Rule;

use crate::engine::Engine;
use crate::execution::{OnPurpose, with};
use crate::state::Execution;

/// Notes in the [coverage](crate::Coverage::reached) that some execution got here, so that a test
/// can refuse a pass that never reached what it is about.
pub fn reach(place: &'static str) {
    with(|Execution { setting, state }| {
        setting.seen.reached.insert(place);
        state.reached.push(place);
    });
}

/// Calls `judge` once every thread of this execution has ended.
pub fn finally(judge: impl FnOnce() + 'static) {
    with(|execution| execution.state.judges.push(Box::new(judge)));
}

/// Shows `watch` each later submission to any pool: the rule that it met, and the pool's counts
/// just after. It runs under the pool's lock, and must not use the pool.
pub fn on_admission(watch: impl Fn(Rule, &Stats) + 'static) {
    with(|execution| execution.state.watchers.push(Rc::new(watch)));
}

/// Calls `probe` as soon as this thread next holds a lock.
///
/// loom tries every order of what happens under a lock, but only one order of other events. A
/// count that changes only here is therefore seen at its true peak.
pub fn under_next_lock(probe: impl FnOnce() + 'static) {
    with(|execution| execution.state.thread().under_next_lock.push(Box::new(probe)));
}

/// The number of the running thread: 0 for the workload's own, and the others as they started.
pub fn this_thread() -> usize {
    with(|execution| execution.state.current)
}

/// How many threads have been started and not joined, the workload's own aside.
pub fn unjoined_threads() -> usize {
    with(|execution| execution.state.threads[1..].iter().filter(|thread| !thread.joined).count())
}

/// Panics without failing the check, to test what a pool does about a panic.
pub fn panic_on_purpose() -> ! {
    panic::resume_unwind(Box::new(OnPurpose))
}

/// A value that threads share with no lock of its own.
///
/// Under loom, two uses of it that the pool does not order fail the check as a data race, unless
/// both only read.
#[derive(Debug)]
pub struct Plain<T> {
    value: Mutex<T>,
    detector: Option<usize>,
}

impl<T: Clone> Plain<T> {
    /// Starts with `value`.
    pub fn new(value: T) -> Self {
        let detector = with(|Execution { setting, state }| {
            (setting.engine == Engine::Loom).then(|| {
                state.cells.push(loom::cell::UnsafeCell::new(()));
                state.cells.len() - 1
            })
        });
        Self { value: Mutex::new(value), detector }
    }

    /// Reads the value.
    pub fn get(&self) -> T {
        self.tell_loom(|cell| cell.with(|_| ()));
        self.open().clone()
    }

    /// Writes the value.
    pub fn set(&self, value: T) {
        self.tell_loom(|cell| cell.with_mut(|_| ()));
        *self.open() = value;
    }

    fn open(&self) -> MutexGuard<'_, T> {
        self.value.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn tell_loom(&self, access: impl FnOnce(&loom::cell::UnsafeCell<()>)) {
        if let Some(index) = self.detector {
            with(|execution| access(&execution.state.cells[index]));
        }
    }
}
