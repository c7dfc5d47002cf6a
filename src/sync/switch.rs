//! The back end that puts any pool that is built inside a check under that check's model checker.

use std::io;
use std::marker::PhantomData;
use std::panic::Location;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{LazyLock, PoisonError};
use std::time::{Duration, Instant};

use poolproof_std::hook::Either::{self, Checked, Plain};
use poolproof_std::hook::{self, Kind, Role, Site, installed, its_checker, start_checked};
use poolproof_std::sync::atomic::AtomicUsize;
use poolproof_std::sync::{Condvar, Mutex, MutexGuard};

use crate::state::Rule;
use crate::stats::Stats;
use crate::sync::{Backend, Payload, ThreadContext};

/// Uses the harness's model checker inside a check, and the back end `B` outside a check.
#[derive(Clone, Copy, Debug)]
pub struct Switch<B>(PhantomData<B>);

/// Returns a pool's lock, condition variable or atomic. Fails the check if the pool was built
/// outside the check.
#[track_caller]
fn used<P, C>(part: &Either<P, C>) -> &Either<P, C> {
    match (part, installed()) {
        (Plain(_), Some(checker)) => checker.refuse(
            "a pool that was built outside the check is used inside it, where no checker sees it"
                .to_owned(),
        ),
        _ => part,
    }
}

/// The kind of the object that the caller creates. The object is part of a pool if the caller is in
/// this crate, and is of `kind` otherwise.
#[track_caller]
fn made_as(kind: Kind) -> Kind {
    let source = &file!()[..file!().len() - "sync/switch.rs".len()];
    // In generic code that another crate instantiates, Rust 1.89 makes a relative path absolute.
    let folders = [source, concat!(env!("CARGO_MANIFEST_DIR"), "/src")];
    let file = Path::new(Location::caller().file());
    if folders.iter().any(|folder| file.starts_with(folder)) { Kind::Pool } else { kind }
}

/// This function is not generic, so it is compiled once and not for every caller's closure.
fn with_checked_context(borrow: &mut dyn FnMut(&ThreadContext)) {
    poolproof_std::thread_local!(static CONTEXT: ThreadContext = ThreadContext::new());
    // A pool that is kept in another thread-local can be dropped after `CONTEXT` is gone.
    CONTEXT.try_with(&mut *borrow).unwrap_or_else(|_| borrow(&ThreadContext::new()));
}

// SAFETY: each operation is that of `B` or of the checker, which both make the same promise.
#[allow(unsafe_code)]
unsafe impl<B: Backend> Backend for Switch<B> {
    type Mutex<T: Send> = Either<B::Mutex<T>, Mutex<T>>;
    type Guard<'a, T: Send + 'a> = Either<B::Guard<'a, T>, MutexGuard<'a, T>>;
    type Condvar = Either<B::Condvar, Condvar>;
    type Atomic = Either<B::Atomic, AtomicUsize>;
    type Thread = Either<B::Thread, usize>;

    const HALF_QUEUE_WAIT: Duration = B::HALF_QUEUE_WAIT;

    #[track_caller]
    fn mutex<T: Send>(value: T) -> Self::Mutex<T> {
        match installed() {
            None => Plain(B::mutex(value)),
            Some(_) => Checked(Mutex::of_kind(made_as(Kind::Mutex), value)),
        }
    }

    #[track_caller]
    fn lock<T: Send>(mutex: &Self::Mutex<T>) -> Self::Guard<'_, T> {
        match used(mutex) {
            Plain(mutex) => Plain(B::lock(mutex)),
            Checked(mutex) => Checked(mutex.lock().unwrap_or_else(PoisonError::into_inner)),
        }
    }

    #[track_caller]
    fn condvar() -> Self::Condvar {
        match installed() {
            None => Plain(B::condvar()),
            Some(_) => Checked(Condvar::of_kind(made_as(Kind::BackendCondvar))),
        }
    }

    #[track_caller]
    fn wait<'a, T: Send>(
        condvar: &Self::Condvar,
        mutex: &'a Self::Mutex<T>,
        guard: Self::Guard<'a, T>,
        timeout: Option<Duration>,
    ) -> (Self::Guard<'a, T>, bool) {
        match (used(condvar), mutex, guard) {
            (Plain(condvar), Plain(mutex), Plain(guard)) => {
                let (guard, timed_out) = B::wait(condvar, mutex, guard, timeout);
                (Plain(guard), timed_out)
            }
            (Checked(condvar), _, Checked(guard)) => {
                let woken = condvar.wait_up_to(guard, timeout);
                let (guard, result) = woken.unwrap_or_else(PoisonError::into_inner);
                (Checked(guard), result.timed_out())
            }
            _ => unreachable!("the mutex was locked on this side of the check"),
        }
    }

    #[track_caller]
    fn notify_one(condvar: &Self::Condvar) {
        match used(condvar) {
            Plain(condvar) => B::notify_one(condvar),
            Checked(condvar) => condvar.notify_one(),
        }
    }

    #[track_caller]
    fn notify_all(condvar: &Self::Condvar) {
        match used(condvar) {
            Plain(condvar) => B::notify_all(condvar),
            Checked(condvar) => condvar.notify_all(),
        }
    }

    #[track_caller]
    fn atomic(value: usize) -> Self::Atomic {
        match installed() {
            None => Plain(B::atomic(value)),
            Some(_) => Checked(AtomicUsize::of_kind(made_as(Kind::Atomic), value)),
        }
    }

    #[track_caller]
    fn load(atomic: &Self::Atomic, order: Ordering) -> usize {
        match used(atomic) {
            Plain(atomic) => B::load(atomic, order),
            Checked(atomic) => atomic.load(order),
        }
    }

    #[track_caller]
    fn store(atomic: &Self::Atomic, value: usize, order: Ordering) {
        match used(atomic) {
            Plain(atomic) => B::store(atomic, value, order),
            Checked(atomic) => atomic.store(value, order),
        }
    }

    #[track_caller]
    fn fetch_sub(atomic: &Self::Atomic, value: usize, order: Ordering) -> usize {
        match used(atomic) {
            Plain(atomic) => B::fetch_sub(atomic, value, order),
            Checked(atomic) => atomic.fetch_sub(value, order),
        }
    }

    #[track_caller]
    fn spawn(
        name: String,
        stack_size: Option<usize>,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self::Thread> {
        let Some(checker) = installed() else { return B::spawn(name, stack_size, body).map(Plain) };
        let started = start_checked(checker, Role::Worker(name.clone()), Some(name), body);
        started.map(|(number, _)| Checked(number))
    }

    #[track_caller]
    fn join(thread: Self::Thread) {
        match thread {
            Plain(thread) => B::join(thread),
            Checked(thread) => its_checker().join(thread, Location::caller()),
        }
    }

    fn with_context<R>(borrow: impl FnOnce(&ThreadContext) -> R) -> R {
        if installed().is_none() {
            return B::with_context(borrow);
        }
        let (mut borrow, mut result) = (Some(borrow), None);
        with_checked_context(&mut |context| result = borrow.take().map(|borrow| borrow(context)));
        result.expect("the context is lent once")
    }

    fn now() -> Instant {
        static STOPPED_CLOCK: LazyLock<Instant> = LazyLock::new(Instant::now);
        installed().map_or_else(B::now, |_| *STOPPED_CLOCK)
    }

    fn is_real() -> bool {
        installed().is_none() && B::is_real()
    }

    fn spin_until(yield_for: Duration, done: impl Fn() -> bool) {
        if installed().is_none() {
            B::spin_until(yield_for, done);
        }
    }

    fn catch<R>(body: impl FnOnce() -> R) -> Result<R, Payload> {
        match installed() {
            None => B::catch(body),
            Some(checker) => hook::catch(checker, body),
        }
    }

    fn is_aborting() -> bool {
        installed().map_or_else(B::is_aborting, |checker| checker.is_over())
    }

    fn observe(rule: Rule, stats: impl FnOnce() -> Stats) {
        if let Some(checker) = installed() {
            checker.observe(&(rule, stats()));
        }
    }

    fn observe_task(name: impl FnOnce() -> String) {
        if let Some(checker) = installed().filter(|checker| checker.wants_descriptions()) {
            checker.observe_task(name());
        }
    }

    fn observe_wait(at: Site, what: impl FnOnce() -> String) {
        if let Some(checker) = installed().filter(|checker| checker.wants_descriptions()) {
            checker.observe_wait(at, what());
        }
    }
}
