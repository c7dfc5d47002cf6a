//! std's locks, channels and atomics under names that a check can see, and the pool's back ends.
//!
//! Import from here instead of `std::sync`, and from [`thread`](crate::thread) instead of
//! `std::thread`. In production they are std's own types. In a test that has `poolproof-harness`,
//! they are checked inside `Check::run`.
//!
//! The pool itself is written once against [`Backend`], so the source that ships is the source
//! that the checkers explore.

use std::any::Any;
use std::io;
use std::ops::DerefMut;
use std::panic::Location;
use std::sync::atomic::Ordering;
pub use std::sync::{LockResult, PoisonError, TryLockError, TryLockResult};
use std::time::{Duration, Instant};

pub use crate::context::ThreadContext;
use crate::state::Rule;
use crate::stats::Stats;

#[cfg(any(loom, feature = "loom", feature = "shuttle"))]
mod checkers;
mod real;

#[cfg(any(loom, feature = "checked"))]
mod switch;
#[cfg(any(loom, feature = "checked"))]
pub(crate) mod facade {
    pub use poolproof_std::{sync, thread};

    pub use super::switch::Switch;
}
#[cfg(not(any(loom, feature = "checked")))]
#[path = "plain.rs"]
pub(crate) mod facade;

use facade::Switch;
#[doc(inline)]
pub use facade::sync::{
    Arc, Barrier, BarrierWaitResult, Condvar, LazyLock, Mutex, MutexGuard, Once, OnceLock,
    OnceState, RwLock, RwLockReadGuard, RwLockWriteGuard, WaitTimeoutResult, Weak, atomic, mpsc,
};

/// The back end of real threads. Inside a harness's check it is the checker's, as is `Loom`.
pub type Std = Switch<real::Std>;
/// The back end for code that runs inside `loom::model`.
#[cfg(any(loom, feature = "loom"))]
pub type Loom = Switch<checkers::Loom>;
#[cfg(feature = "shuttle")]
pub use checkers::Shuttle;

/// The back end of a pool that names none: loom under `--cfg loom`, otherwise [`Std`].
#[cfg(not(loom))]
pub type DefaultBackend = Std;
/// The back end of a pool that names none: loom under `--cfg loom`, otherwise [`Std`].
#[cfg(loom)]
pub type DefaultBackend = Loom;

/// Whether this is a `--cfg loom` build. Doctests link that build without being told, so they ask.
#[doc(hidden)]
pub const LOOM_IS_DEFAULT: bool = cfg!(loom);

/// What a panic carries.
pub type Payload = Box<dyn Any + Send>;

/// Threads, locks and a clock.
///
/// # Safety
///
/// A scope lends its caller's stack to tasks, and trusts these operations to tell it when they have
/// ended. So a guard must exclude other threads and order memory as std's does, atomics must honour
/// their ordering, `catch` must run its body once and let no panic of the user's through, and
/// `is_aborting` may be true only if no thread will run again. Safe code cannot make that promise:
///
/// ```compile_fail,E0200
/// struct Mine;
/// impl poolproof::sync::Backend for Mine {}
/// ```
#[allow(unsafe_code)]
pub unsafe trait Backend: Sized + Send + Sync + 'static {
    /// A lock that is never poisoned.
    type Mutex<T: Send>: Send + Sync;
    /// Proof that a [`Self::Mutex`] is held.
    type Guard<'a, T: Send + 'a>: DerefMut<Target = T>;
    /// A condition variable.
    type Condvar: Send + Sync;
    /// An atomic counter.
    type Atomic: Send + Sync;
    /// A thread that can be joined.
    type Thread: Send;

    /// How long a blocked submitter holds out for half the queue before it takes any place, so
    /// that it is not woken for every task. Zero for a back end whose time stands still.
    const HALF_QUEUE_WAIT: Duration = Duration::ZERO;

    /// Makes a mutex.
    fn mutex<T: Send>(value: T) -> Self::Mutex<T>;
    /// Takes a mutex.
    fn lock<T: Send>(mutex: &Self::Mutex<T>) -> Self::Guard<'_, T>;

    /// Makes a condition variable.
    fn condvar() -> Self::Condvar;
    /// Gives up `guard`, which holds `mutex`, until notified, timed out or woken for no reason.
    /// The flag says whether it timed out.
    fn wait<'a, T: Send>(
        condvar: &Self::Condvar,
        mutex: &'a Self::Mutex<T>,
        guard: Self::Guard<'a, T>,
        timeout: Option<Duration>,
    ) -> (Self::Guard<'a, T>, bool);
    /// Wakes a waiter, if there is one. The caller holds the waiters' mutex.
    fn notify_one(condvar: &Self::Condvar);
    /// Wakes every waiter. The caller holds the waiters' mutex.
    fn notify_all(condvar: &Self::Condvar);

    /// Makes an atomic counter.
    fn atomic(value: usize) -> Self::Atomic;
    /// Reads a counter.
    fn load(atomic: &Self::Atomic, order: Ordering) -> usize;
    /// Writes a counter.
    fn store(atomic: &Self::Atomic, value: usize, order: Ordering);
    /// Subtracts from a counter, and returns what it held before.
    fn fetch_sub(atomic: &Self::Atomic, value: usize, order: Ordering) -> usize;

    /// Starts a thread. The pool calls this with its mutex held.
    fn spawn(
        name: String,
        stack_size: Option<usize>,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self::Thread>;
    /// Waits for a thread to end.
    fn join(thread: Self::Thread);
    /// Lends the calling thread's own context.
    fn with_context<R>(borrow: impl FnOnce(&ThreadContext) -> R) -> R;

    /// The time. A checker's clock stands still.
    fn now() -> Instant;
    /// Whether these are real threads. Only they spin, and watch for a stuck pool, by default.
    fn is_real() -> bool {
        false
    }
    /// Pauses for a microsecond or two and then yields for a time, or until `done`. Returning at
    /// once is as correct.
    fn spin_until(_yield_for: Duration, _done: impl Fn() -> bool) {}

    /// Runs users' code and catches its panic, but lets a checker's own unwinding through.
    fn catch<R>(body: impl FnOnce() -> R) -> Result<R, Payload>;
    /// Whether a checker is tearing this execution down, so that destructors must not synchronise.
    fn is_aborting() -> bool {
        false
    }
    /// Shown each admission, with the pool's mutex held, so that a checker can watch the pool
    /// without adding a synchronising operation.
    fn observe(_rule: Rule, _stats: impl FnOnce() -> Stats) {}
    /// Shown the name of the task whose body this thread is about to run, inside [`Self::catch`].
    fn observe_task(_name: impl FnOnce() -> String) {}
    /// Shown where this thread is about to wait and for what, with the pool's mutex held.
    fn observe_wait(_at: &'static Location<'static>, _what: impl FnOnce() -> String) {}
}
