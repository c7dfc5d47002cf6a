//! A blocking counter, built from a mutex and a condition variable, that implements a scenario's
//! permits and signals.

use std::time::Duration;

use poolproof::sync::Backend;

/// The duration of every timed wait. The value is irrelevant, because a model checker can end a
/// timed wait at any moment.
pub const ANY_TIMEOUT: Duration = Duration::from_secs(1);

/// A number whose value threads can wait for.
pub struct Counter<B: Backend> {
    count: B::Mutex<Count>,
    changed: B::Condvar,
}

pub struct Count {
    pub value: u64,
    /// For permits, the number that each waiting thread has asked for.
    pub wanted: Vec<u64>,
}

impl Count {
    /// Removes one waiter that asked for `amount` permits.
    pub fn remove_waiter(&mut self, amount: u64) {
        let place = self.wanted.iter().position(|&wanted| wanted == amount);
        self.wanted.swap_remove(place.expect("the waiter has registered"));
    }
}

impl<B: Backend> Counter<B> {
    pub fn new(value: u64) -> Self {
        Self { count: B::mutex(Count { value, wanted: Vec::new() }), changed: B::condvar() }
    }

    pub fn change(&self, change: impl FnOnce(&mut Count)) {
        self.when(false, |_| true, change);
    }

    /// Waits until `is_ready` returns true, and then applies `change`. Returns `false` if the wait
    /// timed out instead.
    pub fn when(
        &self,
        times_out: bool,
        is_ready: impl Fn(&Count) -> bool,
        change: impl FnOnce(&mut Count),
    ) -> bool {
        let (mut count, mut timed_out) = (B::lock(&self.count), false);
        while !is_ready(&count) {
            if timed_out {
                return false;
            }
            let timeout = times_out.then_some(ANY_TIMEOUT);
            (count, timed_out) = B::wait(&self.changed, &self.count, count, timeout);
        }
        change(&mut count);
        B::notify_all(&self.changed);
        true
    }
}
