//! The back end of real threads. It adds only pauses to `std` and to the [`lock`](super::lock), and
//! no decision depends on a pause.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{hint, io, thread};

use super::lock::{Condvar, Guard, Mutex};
use super::{Backend, Payload, ThreadContext};

/// The back end of real threads.
#[derive(Clone, Copy, Debug)]
pub struct Std;

/// How often a spin pauses. Each pause is twice as long as the previous pause, and together they
/// take about two microseconds.
const PAUSES: u32 = 7;
/// How often a thread yields after those pauses, before it sleeps on a lock.
const YIELDS: u32 = 4;
/// Limits how many consecutive spins skip their pauses.
const MOST_SKIPS: u32 = 63;

/// A thread whose acquisitions of a lock are closer together than this does little other work.
const CLOSE_ACQUISITIONS: Duration = Duration::from_nanos(400);
/// Collisions that are fewer acquisitions apart than this make the next pause longer.
const FEW_ACQUISITIONS: u32 = 16;
const SHORTEST_PAUSE: Duration = Duration::from_nanos(50);
/// Workers may pause for longer than other threads, because another worker does a pausing worker's
/// work.
const LONGEST_FOR_WORKER: Duration = Duration::from_micros(60);
const LONGEST_FOR_OTHERS: Duration = Duration::from_nanos(400);

thread_local! {
    /// How many more spins skip their pauses, and a measure of how often pausing has lately failed.
    static SKIPS: Cell<(u32, u32)> = const { Cell::new((0, 0)) };
    static LONGEST_PAUSE: Cell<Duration> = const { Cell::new(LONGEST_FOR_OTHERS) };
    /// How many locks this thread has taken since it last collided.
    static ACQUISITIONS: Cell<u32> = const { Cell::new(0) };
    /// How long this thread paused at its last collision, and until when. Any wait clears the
    /// value.
    static LAST_PAUSE: Cell<Option<(Duration, Instant)>> = const { Cell::new(None) };
}

/// Threads that do little but take one lock mostly pass cache lines back and forth. Such a thread
/// therefore backs off exponentially when it finds the lock taken, so that the holder can take the
/// lock many more times with a warm cache.
#[cold]
fn lock_contended<T>(mutex: &Mutex<T>) -> Guard<'_, T> {
    let (turns, now) = (ACQUISITIONS.replace(0), Instant::now());
    let pause = LAST_PAUSE.get().map_or(SHORTEST_PAUSE, |(pause, until)| {
        let is_crowded = turns < FEW_ACQUISITIONS || now - until < CLOSE_ACQUISITIONS * turns;
        (if is_crowded { pause * 2 } else { pause / 4 }).clamp(SHORTEST_PAUSE, LONGEST_PAUSE.get())
    });
    LAST_PAUSE.set(Some((pause, now + pause)));
    while now.elapsed() < pause {
        // In a long pause, the lock's other users may need this core.
        if pause > LONGEST_FOR_OTHERS * 10 { thread::yield_now() } else { hint::spin_loop() }
    }
    for attempt in 0..PAUSES + YIELDS {
        if let Some(guard) = mutex.try_lock() {
            return guard;
        }
        if attempt < PAUSES { pause_briefly(attempt) } else { thread::yield_now() }
    }
    mutex.lock()
}

fn pause_briefly(attempt: u32) {
    (0..1 << attempt).for_each(|_| hint::spin_loop());
}

/// Pauses until `done` returns true, for about two microseconds at most, and says whether it did.
/// Pausing is useless if the awaited thread needs this core, so after each failure more spins skip
/// their pauses.
fn pause_until(done: impl Fn() -> bool) -> bool {
    let (skips_left, skips) = SKIPS.get();
    if skips_left > 0 {
        SKIPS.set((skips_left - 1, skips));
        return false;
    }
    let is_done = (0..PAUSES).any(|attempt| done() || (pause_briefly(attempt), false).1) || done();
    let skips = if is_done { 0 } else { (2 * skips + 1).min(MOST_SKIPS) };
    SKIPS.set((skips / 2, skips));
    is_done
}

#[cold]
#[inline(never)]
fn with_new_context<R>(borrow: impl FnOnce(&ThreadContext) -> R) -> R {
    borrow(&ThreadContext::new())
}

// SAFETY: a guard holds the `spin` crate's lock, which orders memory as std's does. The atomics and
// `catch_unwind` are std's own.
#[allow(unsafe_code)]
unsafe impl Backend for Std {
    type Mutex<T: Send> = Mutex<T>;
    type Guard<'a, T: Send + 'a> = Guard<'a, T>;
    type Condvar = Condvar;
    type Atomic = AtomicUsize;
    type Thread = thread::JoinHandle<()>;

    const HALF_QUEUE_WAIT: Duration = Duration::from_millis(1);

    fn mutex<T: Send>(value: T) -> Self::Mutex<T> {
        Mutex::new(value)
    }

    #[inline(always)]
    fn lock<T: Send>(mutex: &Self::Mutex<T>) -> Self::Guard<'_, T> {
        let Some(guard) = mutex.try_lock() else { return lock_contended(mutex) };
        ACQUISITIONS.set(ACQUISITIONS.get().wrapping_add(1));
        guard
    }

    fn condvar() -> Self::Condvar {
        Condvar::default()
    }

    fn wait<'a, T: Send>(
        condvar: &Self::Condvar,
        mutex: &'a Self::Mutex<T>,
        guard: Self::Guard<'a, T>,
        timeout: Option<Duration>,
    ) -> (Self::Guard<'a, T>, bool) {
        LAST_PAUSE.set(None);
        let timed_out = condvar.unlock_and_wait(guard, timeout);
        (Self::lock(mutex), timed_out)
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

    #[inline(always)]
    fn load(atomic: &Self::Atomic, order: Ordering) -> usize {
        atomic.load(order)
    }

    #[inline(always)]
    fn store(atomic: &Self::Atomic, value: usize, order: Ordering) {
        atomic.store(value, order);
    }

    #[inline(always)]
    fn fetch_sub(atomic: &Self::Atomic, value: usize, order: Ordering) -> usize {
        atomic.fetch_sub(value, order)
    }

    fn spawn(
        name: String,
        stack_size: Option<usize>,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self::Thread> {
        let body = || {
            LONGEST_PAUSE.set(LONGEST_FOR_WORKER);
            body();
        };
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

    #[inline(always)]
    fn with_context<R>(borrow: impl FnOnce(&ThreadContext) -> R) -> R {
        thread_local!(static CONTEXT: ThreadContext = const { ThreadContext::new() });
        // A pool that is kept in another thread-local can be dropped after `CONTEXT` is gone.
        let mut borrow = Some(borrow);
        let mut take = || borrow.take().expect("it is lent once");
        CONTEXT.try_with(|context| take()(context)).unwrap_or_else(|_| with_new_context(take()))
    }

    fn now() -> Instant {
        Instant::now()
    }

    #[inline]
    fn is_real() -> bool {
        true
    }

    fn spin_until(yield_for: Duration, done: impl Fn() -> bool) {
        LAST_PAUSE.set(None);
        if pause_until(&done) {
            return;
        }
        let began = Instant::now();
        while !done() && began.elapsed() < yield_for {
            thread::yield_now();
        }
    }

    #[inline(always)]
    fn catch<R>(body: impl FnOnce() -> R) -> Result<R, Payload> {
        panic::catch_unwind(AssertUnwindSafe(body))
    }
}
