//! Ways to look at an execution. No probe takes a step, so probes do not add executions.

use std::panic::{self, Location};
use std::rc::Rc;
use std::sync::{Mutex, MutexGuard, PoisonError};

use poolproof::Stats;
use poolproof::state::Rule;
use poolproof_std::hook;

use crate::execution::{Execution, Failure, OnPurpose, give_up, with};
use crate::model::clock::Ticks;

/// Notes in the [coverage](crate::Coverage::reached) that some execution got here, so that a test
/// can refuse a pass that never reached the code under test.
pub fn reach(place: &'static str) {
    with(|Execution { seen, state, .. }| {
        seen.reached.insert(place);
        state.reached.push(place);
    });
}

/// Calls `judge` once every thread of this execution has ended.
pub fn finally(judge: impl FnOnce() + 'static) {
    with(|execution| execution.state.final_checks.push(Box::new(judge)));
}

/// Calls `watch` for each later submission to any pool, with the rule that applied and the pool's
/// counts just afterwards. `watch` runs under the pool's lock, and must not use the pool.
pub fn on_admission(watch: impl Fn(Rule, &Stats) + 'static) {
    with(|execution| execution.state.watchers.push(Rc::new(watch)));
}

/// Calls `probe` as soon as this thread next holds a lock.
///
/// A search tries every order of what happens under a lock, but only one order of other events. A
/// count that changes only here is therefore seen at its true peak.
pub fn under_next_lock(probe: impl FnOnce() + 'static) {
    with(|execution| execution.state.thread().under_next_lock.push(Box::new(probe)));
}

/// The number of the running thread. The workload's first thread is 0, and the other threads are
/// numbered in the order in which they started.
pub fn this_thread() -> usize {
    with(|execution| execution.state.current)
}

/// How many threads have been started and not joined, not counting the workload's first thread.
pub fn unjoined_threads() -> usize {
    with(|execution| execution.state.threads[1..].iter().filter(|thread| !thread.joined).count())
}

/// Panics without failing the check, to test what a pool does about a panic.
pub fn panic_on_purpose() -> ! {
    if hook::installed().is_some() {
        with(|execution| execution.state.thread().is_unwinding = true);
    }
    panic::resume_unwind(Box::new(OnPurpose))
}

/// A value that threads share with no lock of its own.
///
/// Two uses that no synchronisation orders fail the check as a data race, unless both only read.
/// Races are found in executions of up to 16 threads.
#[derive(Debug)]
pub struct Plain<T>(Mutex<Uses<T>>);

#[derive(Debug)]
struct Uses<T> {
    value: T,
    /// When each thread last read the value, and last wrote it.
    reads: Ticks,
    writes: Ticks,
}

impl<T: Clone> Plain<T> {
    /// Makes a shared value.
    pub fn new(value: T) -> Self {
        Self(Mutex::new(Uses { value, reads: Ticks::default(), writes: Ticks::default() }))
    }

    /// Reads the value.
    #[track_caller]
    pub fn get(&self) -> T {
        self.access(false).value.clone()
    }

    /// Writes the value.
    #[track_caller]
    pub fn set(&self, value: T) {
        self.access(true).value = value;
    }

    #[track_caller]
    fn access(&self, writes: bool) -> MutexGuard<'_, Uses<T>> {
        let mut uses = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let clock = with(|Execution { state, seen, .. }| {
            seen.sharing |= state.current > 0;
            state.tracks_memory.then(|| (state.current, state.thread().clock.ticks))
        });
        let Some((me, known)) = clock else { return uses };
        if uses.writes.is_ahead_of(&known) || (writes && uses.reads.is_ahead_of(&known)) {
            give_up(Failure::Violation(format!(
                "data race: nothing orders the use of a `Plain` at {} after another thread's",
                Location::caller()
            )));
        }
        (if writes { &mut uses.writes } else { &mut uses.reads }).0[me] = known.0[me];
        uses
    }
}
