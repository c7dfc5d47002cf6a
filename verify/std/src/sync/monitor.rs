//! The monitor on which barriers, `Once`, parked threads and the harness's permits all wait.

use std::sync::PoisonError;
use std::time::Duration;

use super::mutex::{Condvar, Mutex};
use crate::hook::Kind;
use crate::time::Instant;

/// A value under a lock. Every change to the value wakes all the threads that wait on the monitor.
#[derive(Debug)]
pub struct Monitor<T> {
    value: Mutex<T>,
    changed: Condvar,
}

impl<T> Monitor<T> {
    #[track_caller]
    pub const fn new(kind: Kind, value: T) -> Self {
        Self { value: Mutex::of_kind(kind, value), changed: Condvar::of_kind(kind) }
    }

    #[track_caller]
    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut value = self.value.lock().unwrap_or_else(PoisonError::into_inner);
        let result = change(&mut value);
        self.changed.notify_all();
        result
    }

    /// Waits until `attempt` gives a result. The second argument of `attempt` says whether the
    /// time-out has passed, and `attempt` must give a result in that case.
    #[track_caller]
    pub fn wait_for<R>(
        &self,
        timeout: Option<Duration>,
        mut attempt: impl FnMut(&mut T, bool) -> Option<R>,
    ) -> R {
        let timer = timeout.map(|timeout| (Instant::now(), timeout));
        let mut value = self.value.lock().unwrap_or_else(PoisonError::into_inner);
        let mut is_late = false;
        loop {
            if let Some(result) = attempt(&mut value, is_late) {
                self.changed.notify_all();
                return result;
            }
            let left = timer.map(|(began, timeout)| timeout.saturating_sub(began.elapsed()));
            let woken = self.changed.wait_up_to(value, left);
            let (guard, result) = woken.unwrap_or_else(PoisonError::into_inner);
            (value, is_late) = (guard, result.timed_out());
        }
    }
}
