//! Replacements for std's locks, channels and atomics that a model checker can see, and the pool's
//! back ends.
//!
//! Import from this module instead of `std::sync`, and from [`thread`](crate::thread) instead of
//! `std::thread`. In production the types are std's own types. In a test that depends on
//! `poolproof-harness`, the types are checked inside `Check::run`.
//!
//! The pool itself is written once against [`Backend`], so the source that ships is the source
//! that the checkers explore.

use std::any::Any;
use std::cell::Cell;
use std::io;
use std::ops::DerefMut;
use std::panic::Location;
use std::sync::atomic::Ordering;
pub use std::sync::{LockResult, PoisonError, TryLockError, TryLockResult};
use std::time::{Duration, Instant};

pub use crate::context::ThreadContext;
use crate::state::Rule;
use crate::stats::Stats;

#[cfg(any(loom, feature = "checked"))]
#[doc(hidden)]
pub mod checked_lock;
#[cfg(any(loom, feature = "loom", feature = "shuttle"))]
mod checkers;
mod lock;
mod real;

/// What [`lock`] is built from. `checked_lock` builds the same source from checked parts.
mod parts {
    pub use std::sync::atomic::AtomicBool;
    pub use std::sync::{Condvar, Mutex, MutexGuard};

    pub use spin::mutex::{SpinMutex, SpinMutexGuard};
}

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

/// The back end of real threads. Inside a check of the harness, both this back end and `Loom`
/// switch to that check's model checker.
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

/// Whether this is a `--cfg loom` build. Doctests link to such a build but are not compiled with
/// the flag, so they read this constant.
#[doc(hidden)]
pub const LOOM_IS_DEFAULT: bool = cfg!(loom);

/// The payload of a panic.
pub type Payload = Box<dyn Any + Send>;

/// Locks a `std` mutex that no checker sees, and ignores poisoning. Rule L3 in `core/README.md` says
/// where the pool may use such a mutex.
#[inline]
pub(crate) fn lock_std<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lends the addresses of a pool and of this thread's join stack in that pool. Every `join` reads the
/// pair, so a real thread keeps it in a thread-local that needs no check for a destructor.
#[inline(always)]
pub(crate) fn with_join_stack<B: Backend, R>(borrow: impl FnOnce(&Cell<(usize, usize)>) -> R) -> R {
    thread_local!(static JOIN_STACK: Cell<(usize, usize)> = const { Cell::new((0, 0)) });
    if B::is_real() {
        JOIN_STACK.with(borrow)
    } else {
        B::with_context(|context| borrow(&context.join_stack))
    }
}

/// Threads, locks and a clock.
///
/// # Safety
///
/// A scope lends its caller's stack to tasks, and trusts these operations to say when the tasks
/// have ended. A guard must therefore exclude other threads and order memory as std's guard does,
/// and atomics must honour their ordering. `catch` must run its body once and let no panic of the
/// user's through. `is_aborting` may be true only if no thread will run again. Safe code cannot
/// make these promises:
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

    /// How long a blocked submitter waits for half the queue to be free, before it accepts a single
    /// free slot. The delay saves a wake-up for every task. It is zero for a back end whose clock
    /// stands still.
    const HALF_QUEUE_WAIT: Duration = Duration::ZERO;

    /// Makes a mutex.
    fn mutex<T: Send>(value: T) -> Self::Mutex<T>;
    /// Takes a mutex.
    fn lock<T: Send>(mutex: &Self::Mutex<T>) -> Self::Guard<'_, T>;

    /// Makes a condition variable.
    fn condvar() -> Self::Condvar;
    /// Releases `guard`, which holds `mutex`, until the thread is notified, times out or wakes
    /// spuriously. The flag says whether the wait timed out.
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
    /// Whether these are real threads. By default, only real threads spin and watch for a stuck
    /// pool.
    fn is_real() -> bool {
        false
    }
    /// Pauses for a microsecond or two and then yields for a time, or until `done` returns true. An
    /// implementation may also return at once.
    fn spin_until(_yield_for: Duration, _done: impl Fn() -> bool) {}

    /// Runs the user's code and catches its panic, but lets a checker's own unwinding through.
    fn catch<R>(body: impl FnOnce() -> R) -> Result<R, Payload>;
    /// Whether a checker is tearing this execution down, so that destructors must not synchronise.
    fn is_aborting() -> bool {
        false
    }
    /// The pool calls this at each admission, with its mutex held, so that a checker can watch the
    /// pool without adding a synchronising operation.
    fn observe(_rule: Rule, _stats: impl FnOnce() -> Stats) {}
    /// The pool calls this inside [`Self::catch`], with the name of the task that this thread is
    /// about to run.
    fn observe_task(_name: impl FnOnce() -> String) {}
    /// The pool calls this with its mutex held, to say where this thread is about to wait and for
    /// what.
    fn observe_wait(_at: &'static Location<'static>, _what: impl FnOnce() -> String) {}
}
