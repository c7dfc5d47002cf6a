//! Threads that sleep on a mutex, and for how long.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

use crate::sync::Backend;

/// Threads waiting for the same thing, counted so that nobody is notified twice or in vain.
///
/// Every method but [`rings`](Self::rings) needs their mutex held. At least `woken` of the
/// `asleep + woken` threads are on their way to it. Which ones does not matter: each looks at the
/// state again before it sleeps or leaves.
pub struct Sleepers<B: Backend> {
    condvar: B::Condvar,
    asleep: Count,
    woken: Count,
    /// Those that have let go of the mutex, and will come back without being notified.
    awake: Count,
    /// 1 if one of them is listed as stuck, and so has to learn of every ring.
    listed: Count,
    /// How often they have been told that something has changed.
    rings: Count,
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
        let [asleep, woken, awake, listed, rings] = Default::default();
        Arc::new(Self { condvar: B::condvar(), asleep, woken, awake, listed, rings })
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

    /// Lets go of the mutex for the time of `errand`, while still counting as one of these.
    pub fn step_out<'a, T: Send>(
        &self,
        mutex: &'a B::Mutex<T>,
        guard: B::Guard<'a, T>,
        errand: impl FnOnce(),
    ) -> B::Guard<'a, T> {
        self.awake.add(1);
        drop(guard);
        errand();
        let guard = B::lock(mutex);
        self.awake.add(-1);
        guard
    }

    /// While this stays the same, what they wait for has not come.
    pub fn rings(&self) -> usize {
        self.rings.get()
    }

    /// Has the next ring wake them all.
    pub fn note_listed(&self) {
        self.listed.set(1);
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.asleep.get() + self.coming()
    }

    /// How many will look at the state again without a further notification.
    #[inline]
    pub fn coming(&self) -> usize {
        self.woken.get() + self.awake.get()
    }

    /// Whether a ring would tell anyone anything new.
    #[inline]
    pub fn any(&self) -> bool {
        self.asleep.get() + self.awake.get() > 0
    }

    pub fn wake_one(&self) {
        if self.listed.get() > 0 {
            self.wake_all();
        } else {
            self.summon(usize::MAX);
        }
    }

    /// Wakes one more, unless `wanted` are coming.
    #[inline(always)]
    pub fn summon(&self, wanted: usize) {
        if self.awake.get() > 0 {
            self.rings.add(1);
        }
        if self.asleep.get() > 0 && self.coming() < wanted {
            self.asleep.add(-1);
            self.woken.add(1);
            B::notify_one(&self.condvar);
        }
    }

    pub fn wake_all(&self) {
        if self.any() {
            self.rings.add(1);
            self.listed.set(0);
        }
        if self.asleep.get() > 0 {
            self.woken.set(self.woken.get() + self.asleep.get());
            self.asleep.set(0);
            B::notify_all(&self.condvar);
        }
    }
}

/// When a wait gives up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Deadline(Option<Instant>);

impl Deadline {
    pub const NEVER: Self = Self(None);

    /// A time too far off for the clock never comes.
    pub fn after<B: Backend>(timeout: Duration) -> Self {
        Self(B::now().checked_add(timeout))
    }
}
