//! A condition variable that counts its waiters, and the deadline of a wait.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

use crate::observer::WaitKind;
use crate::sync::Backend;

/// The threads that wait for one condition. They are counted, so that no thread is notified twice
/// and no notification is sent when nobody sleeps.
///
/// The caller of every method but [`epoch`](Self::epoch) must hold the waiters' mutex. Of the
/// `asleep + woken` threads on the condition variable, at least `woken` threads are returning to
/// the mutex. It does not matter which threads those are, because each thread checks the condition
/// before it sleeps again or leaves.
pub struct Sleepers<B: Backend> {
    condvar: B::Condvar,
    asleep: Count,
    woken: Count,
    /// The threads that have released the mutex, and will take it again without a notification.
    awake: Count,
    /// This count is 1 if the search for deadlocks lists one of these threads as a long wait, and
    /// otherwise 0.
    has_long_wait: Count,
    /// This count rises when the condition may have changed. Spinning threads and long waits watch
    /// it.
    epoch: Count,
}

/// A number that changes only under the mutex.
#[derive(Default)]
struct Count(AtomicUsize);

impl Count {
    #[inline]
    fn get(&self) -> usize {
        self.0.load(Acquire)
    }

    #[inline]
    fn set(&self, value: usize) {
        self.0.store(value, Release);
    }

    #[inline]
    fn add(&self, change: isize) {
        self.set(self.get().wrapping_add_signed(change));
    }
}

impl<B: Backend> Sleepers<B> {
    pub fn new() -> Arc<Self> {
        let [asleep, woken, awake, has_long_wait, epoch] = Default::default();
        Arc::new(Self { condvar: B::condvar(), asleep, woken, awake, has_long_wait, epoch })
    }

    /// Sleeps once, and says whether the deadline has passed.
    pub fn sleep<'a, T: Send>(
        &self,
        mutex: &'a B::Mutex<T>,
        guard: B::Guard<'a, T>,
        deadline: Deadline,
    ) -> (B::Guard<'a, T>, bool) {
        let timeout = deadline.0.map(|deadline| deadline.saturating_duration_since(B::now()));
        if timeout == Some(Duration::ZERO) {
            return (guard, true);
        }
        self.asleep.add(1);
        let woken = B::wait(&self.condvar, mutex, guard, timeout);
        if self.woken.get() > 0 { &self.woken } else { &self.asleep }.add(-1);
        woken
    }

    /// Releases the mutex while `work` runs. The thread still counts as one of these waiters.
    pub fn stay_awake<'a, T: Send>(
        &self,
        mutex: &'a B::Mutex<T>,
        guard: B::Guard<'a, T>,
        work: impl FnOnce(),
    ) -> B::Guard<'a, T> {
        self.awake.add(1);
        drop(guard);
        work();
        let guard = B::lock(mutex);
        self.awake.add(-1);
        guard
    }

    /// While this number stays the same, the condition has not been signalled.
    pub fn epoch(&self) -> usize {
        self.epoch.get()
    }

    /// Makes the next [`wake_one`](Self::wake_one) wake every thread and raise the epoch. The search
    /// for deadlocks would otherwise count a thread as stuck although it has been woken.
    pub fn note_long_wait(&self) {
        self.has_long_wait.set(1);
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.asleep.get() + self.returning()
    }

    /// How many threads will check the condition again without a further notification.
    #[inline]
    pub fn returning(&self) -> usize {
        self.woken.get() + self.awake.get()
    }

    /// Whether there is a thread that has not been notified yet.
    #[inline]
    pub fn any(&self) -> bool {
        self.asleep.get() + self.awake.get() > 0
    }

    pub fn wake_one(&self) {
        if self.has_long_wait.get() > 0 {
            self.wake_all();
        } else {
            self.wake_up_to(usize::MAX);
        }
    }

    /// Wakes one more thread, unless `wanted` threads are already [returning](Self::returning).
    #[inline(always)]
    pub fn wake_up_to(&self, wanted: usize) {
        if self.awake.get() > 0 {
            self.epoch.add(1);
        }
        if self.asleep.get() > 0 && self.returning() < wanted {
            self.asleep.add(-1);
            self.woken.add(1);
            B::notify_one(&self.condvar);
        }
    }

    pub fn wake_all(&self) {
        if self.any() {
            self.epoch.add(1);
            self.has_long_wait.set(0);
        }
        if self.asleep.get() > 0 {
            self.woken.set(self.woken.get() + self.asleep.get());
            self.asleep.set(0);
            B::notify_all(&self.condvar);
        }
    }
}

/// The time at which a wait gives up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Deadline(Option<Instant>);

impl Deadline {
    pub const NEVER: Self = Self(None);

    /// A time that is too far off for the clock counts as never.
    pub fn after<B: Backend>(timeout: Duration) -> Self {
        Self(B::now().checked_add(timeout))
    }

    /// The kind of a wait that blocks until this deadline.
    pub fn wait_kind(self) -> WaitKind {
        if self == Self::NEVER { WaitKind::Blocking } else { WaitKind::Timed }
    }
}
