//! Threads that sleep on the pool's mutex, and for how long.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::sync::Backend;

/// Threads waiting for the same thing, counted so that nobody is notified twice or in vain.
///
/// At least `woken` of the `asleep + woken` threads are on their way to the lock. Which ones does
/// not matter: each looks at the state again before it sleeps or leaves.
pub struct Sleepers<B: Backend> {
    condvar: Arc<B::Condvar>,
    asleep: usize,
    woken: usize,
}

impl<B: Backend> Sleepers<B> {
    pub fn new() -> Self {
        Self { condvar: Arc::new(B::condvar()), asleep: 0, woken: 0 }
    }

    /// Counts the caller in, and gives it the condition variable to wait on.
    pub fn arrive(&mut self) -> Arc<B::Condvar> {
        self.asleep += 1;
        Arc::clone(&self.condvar)
    }

    /// Counts the caller out, whatever woke it.
    pub fn leave(&mut self) {
        if self.woken > 0 {
            self.woken -= 1;
        } else {
            self.asleep -= 1;
        }
    }

    /// Whether there is anyone left to wake.
    pub fn any(&self) -> bool {
        self.asleep > 0
    }

    pub fn count(&self) -> usize {
        self.asleep + self.woken
    }

    pub fn wake_one(&mut self) {
        if self.any() {
            self.asleep -= 1;
            self.woken += 1;
            B::notify_one(&self.condvar);
        }
    }

    pub fn wake_all(&mut self) {
        if self.any() {
            self.woken += std::mem::take(&mut self.asleep);
            B::notify_all(&self.condvar);
        }
    }
}

/// When a wait gives up.
#[derive(Clone, Copy)]
pub struct Deadline(Option<Instant>);

impl Deadline {
    pub const NEVER: Self = Self(None);

    /// A time too far off for the clock never comes.
    pub fn after<B: Backend>(timeout: Duration) -> Self {
        Self(B::now().checked_add(timeout))
    }

    /// Waits on `condvar` once, and says whether the deadline has passed.
    pub fn wait<'a, B: Backend, T: Send>(
        self,
        condvar: &B::Condvar,
        mutex: &'a B::Mutex<T>,
        guard: B::Guard<'a, T>,
    ) -> (B::Guard<'a, T>, bool) {
        match self.0.map(|deadline| deadline.saturating_duration_since(B::now())) {
            Some(Duration::ZERO) => (guard, true),
            left => B::wait(condvar, mutex, guard, left),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Sleepers;
    use crate::sync::Std;

    #[test]
    fn a_woken_thread_counts_until_it_leaves() {
        let mut sleepers = Sleepers::<Std>::new();
        let _condvars = [sleepers.arrive(), sleepers.arrive()];
        sleepers.wake_one();
        assert_eq!((sleepers.count(), sleepers.any()), (2, true));
        sleepers.wake_one();
        assert_eq!((sleepers.count(), sleepers.any()), (2, false));
        sleepers.leave();
        assert_eq!(sleepers.count(), 1);
    }
}
