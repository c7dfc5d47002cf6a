//! The mutex and the condition variable of real threads.
//!
//! std's mutex unlocks with an atomic read-modify-write, which takes about a fifth of the time of an empty
//! task's submission. This mutex unlocks with a plain store, and then reads a flag that says whether a
//! thread is asleep. No fence separates the store from the read, so an unlock can miss a thread that
//! is falling asleep at that moment. Every sleep on the mutex therefore has a time-out, and the flag
//! is only a hint (L5). The proofs are in `verify/proofs/src/lock.rs`.

use std::ops::{Deref, DerefMut};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::parts::{self, AtomicBool, SpinMutex, SpinMutexGuard};

/// How long a thread sleeps before it checks whether an unlock has missed it. Each further sleep is
/// twice as long, so a thread that stays blocked uses almost no CPU time.
const FIRST_SLEEP: Duration = Duration::from_micros(200);

/// A mutex that is never poisoned. The alignment keeps other data out of the mutex's cache lines.
#[repr(align(128))]
pub struct Mutex<T> {
    /// The mutex calls only `try_lock` on this lock, so the lock never spins.
    value: SpinMutex<T>,
    blocked: Blocked,
}

/// The threads that sleep until a mutex is free.
struct Blocked {
    /// An unlock clears this flag and wakes one thread. That thread sets the flag again, because
    /// other threads may still be asleep.
    wants_wake_up: AtomicBool,
    condvar: Condvar,
}

/// Holds a [`Mutex`]. The fields are dropped in order, so the wake-up follows the unlock.
pub struct Guard<'a, T> {
    value: SpinMutexGuard<'a, T>,
    _wake: WakeOnDrop<'a>,
}

struct WakeOnDrop<'a>(&'a Blocked);

impl<T> Mutex<T> {
    /// Makes a free mutex.
    pub fn new(value: T) -> Self {
        let blocked =
            Blocked { wants_wake_up: AtomicBool::new(false), condvar: Condvar::default() };
        Self { value: SpinMutex::new(value), blocked }
    }

    /// Takes the mutex if it is free.
    #[inline(always)]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        // The real lock returns an `Option`, and the checked lock returns a `Result`.
        let value = self.value.try_lock().into_iter().next()?;
        Some(Guard { value, _wake: WakeOnDrop(&self.blocked) })
    }

    /// Sleeps until it can take the mutex. This method is slow even if the mutex is free, so call
    /// [`try_lock`](Self::try_lock) first.
    pub fn lock(&self) -> Guard<'_, T> {
        let (Blocked { wants_wake_up, condvar }, mut timeout) = (&self.blocked, FIRST_SLEEP);
        loop {
            let gate = condvar.lock_gate();
            wants_wake_up.store(true, Relaxed);
            if let Some(guard) = self.try_lock() {
                return guard;
            }
            let timed_out = condvar.sleep(gate, Some(timeout));
            timeout = if timed_out { timeout.saturating_mul(2) } else { FIRST_SLEEP };
        }
    }
}

impl Drop for WakeOnDrop<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.0.wants_wake_up.load(Relaxed) {
            self.0.wake_one();
        }
    }
}

impl Blocked {
    #[cold]
    #[inline(never)]
    fn wake_one(&self) {
        self.wants_wake_up.store(false, Relaxed);
        self.condvar.notify_one();
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

/// A condition variable for a [`Mutex`]. It loses no notification, so its waits need no time-out.
#[derive(Default)]
pub struct Condvar {
    /// A waiter holds this lock from before it releases its mutex until it is asleep. A notifier
    /// takes this lock first, so a notification cannot come between those two steps.
    gate: parts::Mutex<()>,
    sleepers: parts::Condvar,
}

impl Condvar {
    /// Releases the mutex and sleeps, and says whether the sleep timed out. The caller takes the
    /// mutex again.
    pub fn unlock_and_wait<T>(&self, guard: Guard<'_, T>, timeout: Option<Duration>) -> bool {
        let gate = self.lock_gate();
        drop(guard);
        self.sleep(gate, timeout)
    }

    /// Wakes one waiter, if there is one.
    pub fn notify_one(&self) {
        drop(self.lock_gate());
        self.sleepers.notify_one();
    }

    /// Wakes every waiter.
    pub fn notify_all(&self) {
        drop(self.lock_gate());
        self.sleepers.notify_all();
    }

    fn lock_gate(&self) -> parts::MutexGuard<'_, ()> {
        self.gate.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn sleep(&self, gate: parts::MutexGuard<'_, ()>, timeout: Option<Duration>) -> bool {
        let Some(timeout) = timeout else {
            drop(self.sleepers.wait(gate));
            return false;
        };
        let woken = self.sleepers.wait_timeout(gate, timeout);
        woken.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }
}
