//! Permits and signals, as a service would build them from a lock.

use std::time::Duration;

use poolproof::sync::Backend;

/// Any length will do: a checker's timed wait can end at any moment.
pub const A_WHILE: Duration = Duration::from_secs(1);

/// A number that threads wait on.
pub struct Counter<B: Backend> {
    count: B::Mutex<Count>,
    changed: B::Condvar,
}

pub struct Count {
    pub value: u64,
    /// For permits: how many each waiter wants.
    pub wanted: Vec<u64>,
}

impl Count {
    pub fn leave_line(&mut self, amount: u64) {
        let place = self.wanted.iter().position(|&wanted| wanted == amount);
        self.wanted.swap_remove(place.expect("it is in line"));
    }
}

impl<B: Backend> Counter<B> {
    pub fn new(value: u64) -> Self {
        Self { count: B::mutex(Count { value, wanted: Vec::new() }), changed: B::condvar() }
    }

    pub fn change(&self, change: impl FnOnce(&mut Count)) {
        self.when(false, |_| true, change);
    }

    /// Waits until `is_ready`, and makes the change. Says whether it did, and did not time out.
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
            let timeout = times_out.then_some(A_WHILE);
            (count, timed_out) = B::wait(&self.changed, &self.count, count, timeout);
        }
        change(&mut count);
        B::notify_all(&self.changed);
        true
    }
}
