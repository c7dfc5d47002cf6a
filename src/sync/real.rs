//! Real threads. All that this adds to `std` is pauses, which no decision depends on.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{hint, io, thread};

use crossbeam_utils::{Backoff, CachePadded};

use super::{Backend, Payload, ThreadContext};

/// The back end of real threads.
#[derive(Clone, Copy, Debug)]
pub struct Std;

/// Tries `attempt` for some microseconds, with growing pauses.
fn spin<R>(mut attempt: impl FnMut() -> Option<R>) -> Option<R> {
    let backoff = Backoff::new();
    loop {
        let result = attempt();
        if result.is_some() || backoff.is_completed() {
            return result;
        }
        backoff.snooze();
    }
}

/// A collision counts as much as this many clean acquisitions, and doubles the next pause.
const COLLISION_WEIGHT: u32 = 16;
/// The longest pause is 2 to this power spins: some tens of microseconds.
const MOST_DOUBLINGS: u32 = 10;

thread_local! {
    /// Rises each time this thread finds a lock taken, and falls each time it does not.
    static COLLISIONS: Cell<u32> = const { Cell::new(0) };
}

/// Threads that keep colliding mostly pass cache lines back and forth. So the more often this one
/// has collided, the longer it stands back, and the holder gets a run of turns with a warm cache.
#[cold]
fn lock_contended<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    let collisions = COLLISIONS.get();
    COLLISIONS.set((collisions + COLLISION_WEIGHT).min(COLLISION_WEIGHT * MOST_DOUBLINGS));
    for _ in 0..1 << (collisions / COLLISION_WEIGHT) {
        hint::spin_loop();
    }
    spin(|| mutex.try_lock().ok())
        .unwrap_or_else(|| mutex.lock().unwrap_or_else(PoisonError::into_inner))
}

// SAFETY: these are std's own locks, atomics and `catch_unwind`.
#[allow(unsafe_code)]
unsafe impl Backend for Std {
    type Mutex<T: Send> = CachePadded<Mutex<T>>;
    type Guard<'a, T: Send + 'a> = MutexGuard<'a, T>;
    type Condvar = Condvar;
    type Atomic = AtomicUsize;
    type Thread = thread::JoinHandle<()>;

    const HALF_QUEUE_WAIT: Duration = Duration::from_millis(1);

    fn mutex<T: Send>(value: T) -> Self::Mutex<T> {
        CachePadded::new(Mutex::new(value))
    }

    #[inline]
    fn lock<T: Send>(mutex: &Self::Mutex<T>) -> Self::Guard<'_, T> {
        let Ok(guard) = mutex.try_lock() else { return lock_contended(mutex) };
        COLLISIONS.set(COLLISIONS.get().saturating_sub(1));
        guard
    }

    fn condvar() -> Self::Condvar {
        Condvar::new()
    }

    fn wait<'a, T: Send>(
        condvar: &Self::Condvar,
        _mutex: &'a Self::Mutex<T>,
        guard: Self::Guard<'a, T>,
        timeout: Option<Duration>,
    ) -> (Self::Guard<'a, T>, bool) {
        COLLISIONS.set(0);
        let Some(timeout) = timeout else {
            return (condvar.wait(guard).unwrap_or_else(PoisonError::into_inner), false);
        };
        let woken = condvar.wait_timeout(guard, timeout);
        let (guard, result) = woken.unwrap_or_else(PoisonError::into_inner);
        (guard, result.timed_out())
    }

    fn notify_one(condvar: &Self::Condvar) {
        condvar.notify_one();
    }

    fn notify_all(condvar: &Self::Condvar) {
        condvar.notify_all();
    }

    fn atomic(value: usize) -> Self::Atomic {
        AtomicUsize::new(value)
    }

    fn load(atomic: &Self::Atomic, order: Ordering) -> usize {
        atomic.load(order)
    }

    fn store(atomic: &Self::Atomic, value: usize, order: Ordering) {
        atomic.store(value, order);
    }

    fn fetch_sub(atomic: &Self::Atomic, value: usize, order: Ordering) -> usize {
        atomic.fetch_sub(value, order)
    }

    fn spawn(
        name: String,
        stack_size: Option<usize>,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self::Thread> {
        let builder = thread::Builder::new().name(name);
        match stack_size {
            Some(size) => builder.stack_size(size).spawn(body),
            None => builder.spawn(body),
        }
    }

    fn join(thread: Self::Thread) {
        // Users' panics are all caught on the worker, so this one is a bug in the pool.
        if let Err(payload) = thread.join() {
            panic::resume_unwind(payload);
        }
    }

    #[inline]
    fn with_context<R>(borrow: impl FnOnce(&ThreadContext) -> R) -> R {
        thread_local!(static CONTEXT: ThreadContext = const { ThreadContext::new() });
        // A pool kept in another thread-local can be dropped after this one is gone.
        match CONTEXT.try_with(|_| ()) {
            Ok(()) => CONTEXT.with(borrow),
            Err(_) => borrow(&ThreadContext::new()),
        }
    }

    fn now() -> Instant {
        Instant::now()
    }

    #[inline]
    fn is_real() -> bool {
        true
    }

    fn spin_until(done: impl Fn() -> bool) {
        COLLISIONS.set(0);
        spin(|| done().then_some(()));
    }

    #[inline]
    fn catch<R>(body: impl FnOnce() -> R) -> Result<R, Payload> {
        panic::catch_unwind(AssertUnwindSafe(body))
    }
}
