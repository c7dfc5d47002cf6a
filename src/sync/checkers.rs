//! The back ends of loom and shuttle, which both mirror `std`.
//!
//! Neither checker has a clock, so a timed wait never times out here. `poolproof-harness` adds
//! time-outs, spurious wake-ups and failed spawns.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering;
use std::sync::{LazyLock, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use super::{Backend, Payload, ThreadContext};

/// The size of a worker's stack if the pool names no size.
const STACK_BYTES: usize = 256 << 10;

static STOPPED_CLOCK: LazyLock<Instant> = LazyLock::new(Instant::now);

fn starts_with_any(payload: &Payload, prefixes: &[&str]) -> bool {
    let text = payload.downcast_ref::<&str>().copied();
    let text = text.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    text.is_some_and(|text| prefixes.iter().any(|prefix| text.starts_with(prefix)))
}

/// Implements [`Backend`] on the crate `$checker`, for a type with `STACK_UNIT` and `raised`.
macro_rules! backend_on {
    ($checker:ident, $backend:ty) => {
        // SAFETY: a checker runs one thread at a time. It aborts an execution by a panic, after which
        // threads only unwind.
        #[allow(unsafe_code)]
        unsafe impl Backend for $backend {
            type Mutex<T: Send> = $checker::sync::Mutex<T>;
            type Guard<'a, T: Send + 'a> = $checker::sync::MutexGuard<'a, T>;
            type Condvar = $checker::sync::Condvar;
            type Atomic = $checker::sync::atomic::AtomicUsize;
            type Thread = $checker::thread::JoinHandle<()>;

            fn mutex<T: Send>(value: T) -> Self::Mutex<T> {
                $checker::sync::Mutex::new(value)
            }

            fn lock<T: Send>(mutex: &Self::Mutex<T>) -> Self::Guard<'_, T> {
                mutex.lock().unwrap_or_else(PoisonError::into_inner)
            }

            fn condvar() -> Self::Condvar {
                Self::Condvar::new()
            }

            fn wait<'a, T: Send>(
                condvar: &Self::Condvar,
                _mutex: &'a Self::Mutex<T>,
                guard: Self::Guard<'a, T>,
                _timeout: Option<Duration>,
            ) -> (Self::Guard<'a, T>, bool) {
                (condvar.wait(guard).unwrap_or_else(PoisonError::into_inner), false)
            }

            fn notify_one(condvar: &Self::Condvar) {
                condvar.notify_one();
            }

            fn notify_all(condvar: &Self::Condvar) {
                condvar.notify_all();
            }

            fn atomic(value: usize) -> Self::Atomic {
                Self::Atomic::new(value)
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
                // The size must be even, because an odd size makes loom's coroutines fill the whole
                // stack.
                let units = stack_size.unwrap_or(STACK_BYTES).div_ceil(Self::STACK_UNIT);
                let builder = $checker::thread::Builder::new().name(name);
                builder.stack_size(units.next_multiple_of(2)).spawn(body)
            }

            fn join(thread: Self::Thread) {
                thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
            }

            fn with_context<R>(borrow: impl FnOnce(&ThreadContext) -> R) -> R {
                // A `std` thread-local would be shared by all the checker's threads.
                $checker::thread_local!(static CONTEXT: ThreadContext = ThreadContext::new());
                CONTEXT.with(borrow)
            }

            fn now() -> Instant {
                *STOPPED_CLOCK
            }

            fn catch<R>(body: impl FnOnce() -> R) -> Result<R, Payload> {
                match panic::catch_unwind(AssertUnwindSafe(body)) {
                    Err(payload) if Self::raised(&payload) => panic::resume_unwind(payload),
                    result => result,
                }
            }

            fn is_aborting() -> bool {
                thread::panicking()
            }
        }
    };
}

/// The back end for code that runs inside `loom::model`.
#[cfg(any(loom, feature = "loom"))]
#[derive(Clone, Copy, Debug)]
pub struct Loom;

#[cfg(any(loom, feature = "loom"))]
impl Loom {
    /// loom counts a stack in words.
    const STACK_UNIT: usize = size_of::<usize>();

    /// Whether this panic is loom's way to end the execution.
    fn raised(payload: &Payload) -> bool {
        let reports = ["deadlock; threads =", "Model exceeded maximum", "Causality violation"];
        payload.is::<generator::Error>() || starts_with_any(payload, &reports)
    }
}

#[cfg(any(loom, feature = "loom"))]
backend_on!(loom, Loom);

/// The back end for code that runs inside a `shuttle::Runner`.
#[cfg(feature = "shuttle")]
#[derive(Clone, Copy, Debug)]
pub struct Shuttle;

#[cfg(feature = "shuttle")]
impl Shuttle {
    const STACK_UNIT: usize = 1;

    /// Whether this panic is shuttle's report of a thread that locks a mutex that it already holds.
    fn raised(payload: &Payload) -> bool {
        starts_with_any(payload, &["deadlock!"])
    }
}

#[cfg(feature = "shuttle")]
backend_on!(shuttle, Shuttle);
