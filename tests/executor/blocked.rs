//! When a blocked submitter is woken. The back ends differ in how long a submitter waits for half
//! the queue to be free.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{io, thread};

use poolproof::sync::{Backend, Payload, Std, ThreadContext};
use poolproof::{Handle, Policy, Pool, RejectReason};

use crate::support::{FOR_EVER, Gate, builder, occupy, until};

const NONE: u64 = 0;
const BRIEF: u64 = 1;
const ENDLESS: u64 = u64::MAX;

#[test]
fn a_submitter_is_first_woken_once_half_the_queue_is_free() {
    let blocked = Blocked::<ENDLESS>::behind(8);
    assert_eq!(blocked.removals_until_woken(), 4);
    assert_eq!(blocked.submitted.recv_timeout(FOR_EVER), Ok(Ok(())));
}

#[test]
fn after_its_first_wait_a_submitter_is_woken_for_any_slot() {
    let blocked = Blocked::<NONE>::behind(8);
    assert_eq!(blocked.removals_until_woken(), 1);
    assert_eq!(blocked.submitted.recv_timeout(FOR_EVER), Ok(Ok(())));
}

#[test]
fn a_submitter_waits_for_half_the_queue_only_once_and_then_sleeps() {
    let _blocked = Blocked::<BRIEF>::behind(8);
    until(|| SLEPT_AFTER_BRIEF_WAIT.load(Ordering::Relaxed));
}

#[test]
fn shutdown_wakes_a_submitter_during_its_first_wait_and_after() {
    fn shut_down<const MILLIS: u64>() {
        let blocked = Blocked::<MILLIS>::behind(8);
        assert_eq!(wake_ups(|| blocked.pool.shutdown()), 1);
        assert_eq!(blocked.submitted.recv_timeout(FOR_EVER), Ok(Err(RejectReason::ShutDown)));
    }
    shut_down::<ENDLESS>();
    shut_down::<NONE>();
}

/// A busy worker, a full queue, and a thread that is waiting to submit.
struct Blocked<const MILLIS: u64> {
    _gate: Gate,
    queued: Vec<Handle<(), Watched<MILLIS>>>,
    submitted: mpsc::Receiver<Result<(), RejectReason>>,
    pool: Pool<Watched<MILLIS>>,
}

impl<const MILLIS: u64> Blocked<MILLIS> {
    fn behind(queue: usize) -> Self {
        let pool: Pool<_> = builder(1, queue).policy(Policy::Block).build_on().unwrap();
        let (_gate, (report, submitted)) = (occupy(&pool), mpsc::channel());
        let queued = (0..queue).map(|_| pool.spawn(|| ())).collect();
        let spawner = pool.spawner();
        thread::spawn(move || report.send(spawner.execute(|| ()).map_err(|error| error.reason)));
        until(|| pool.stats().blocked == 1);
        Self { _gate, queued, submitted, pool }
    }

    fn removals_until_woken(&self) -> usize {
        let wakes = |task: &Handle<_, _>| wake_ups(|| assert!(task.remove())) > 0;
        1 + self.queued.iter().position(wakes).expect("never woken")
    }
}

static SLEPT_AFTER_BRIEF_WAIT: AtomicBool = AtomicBool::new(false);

thread_local!(static WAKE_UPS: Cell<usize> = const { Cell::new(0) });

/// How many notifications this thread sends during `action`.
fn wake_ups(action: impl FnOnce()) -> usize {
    WAKE_UPS.set(0);
    action();
    WAKE_UPS.get()
}

/// Real threads that count their notifications, and that wait `MILLIS` milliseconds for half the
/// queue.
struct Watched<const MILLIS: u64>;

// SAFETY: every operation is that of `Std`.
#[allow(unsafe_code)]
unsafe impl<const MILLIS: u64> Backend for Watched<MILLIS> {
    type Mutex<T: Send> = <Std as Backend>::Mutex<T>;
    type Guard<'a, T: Send + 'a> = <Std as Backend>::Guard<'a, T>;
    type Condvar = <Std as Backend>::Condvar;
    type Atomic = <Std as Backend>::Atomic;
    type Thread = <Std as Backend>::Thread;

    const HALF_QUEUE_WAIT: Duration = Duration::from_millis(MILLIS);

    fn notify_one(condvar: &Self::Condvar) {
        WAKE_UPS.set(WAKE_UPS.get() + 1);
        Std::notify_one(condvar);
    }
    fn notify_all(condvar: &Self::Condvar) {
        WAKE_UPS.set(WAKE_UPS.get() + 1);
        Std::notify_all(condvar);
    }
    fn mutex<T: Send>(value: T) -> Self::Mutex<T> {
        Std::mutex(value)
    }
    fn lock<T: Send>(mutex: &Self::Mutex<T>) -> Self::Guard<'_, T> {
        Std::lock(mutex)
    }
    fn condvar() -> Self::Condvar {
        Std::condvar()
    }
    fn wait<'a, T: Send>(
        condvar: &Self::Condvar,
        mutex: &'a Self::Mutex<T>,
        guard: Self::Guard<'a, T>,
        timeout: Option<Duration>,
    ) -> (Self::Guard<'a, T>, bool) {
        SLEPT_AFTER_BRIEF_WAIT.fetch_or(MILLIS == BRIEF && timeout.is_none(), Ordering::Relaxed);
        Std::wait(condvar, mutex, guard, timeout)
    }
    fn atomic(value: usize) -> Self::Atomic {
        Std::atomic(value)
    }
    fn load(atomic: &Self::Atomic, order: Ordering) -> usize {
        Std::load(atomic, order)
    }
    fn store(atomic: &Self::Atomic, value: usize, order: Ordering) {
        Std::store(atomic, value, order);
    }
    fn fetch_sub(atomic: &Self::Atomic, value: usize, order: Ordering) -> usize {
        Std::fetch_sub(atomic, value, order)
    }
    fn spawn(
        name: String,
        stack_size: Option<usize>,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self::Thread> {
        Std::spawn(name, stack_size, body)
    }
    fn join(thread: Self::Thread) {
        Std::join(thread);
    }
    fn with_context<R>(borrow: impl FnOnce(&ThreadContext) -> R) -> R {
        Std::with_context(borrow)
    }
    fn now() -> Instant {
        Std::now()
    }
    fn catch<R>(body: impl FnOnce() -> R) -> Result<R, Payload> {
        Std::catch(body)
    }
}
