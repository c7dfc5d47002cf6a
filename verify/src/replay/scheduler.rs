//! A shuttle back end whose scheduler runs only the thread that the driver selects.
//!
//! A *gate* is the point before each step of a scenario. During steering, a thread that reaches a
//! gate or a condition variable is *held*: shuttle still considers it runnable, but the scheduler
//! never picks it. Releasing a thread from a condition variable is a spurious wake-up, which every
//! back end is allowed to make. After the steering ends, waits are shuttle's real waits again, so
//! shuttle can detect the deadlock.

use std::cell::RefCell;
use std::io;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use poolproof::sync::{Backend, Payload, Shuttle, ThreadContext};
use shuttle::scheduler::{Schedule, Scheduler, Task, TaskId};

use super::execution_log::{ExecutionLog, ThreadId};
use super::service::{Observation, ObservedBackend};
use poolproof_trace::{Event, Need};

/// The thread that steers the others. It is scheduled only when no other thread can run.
const DRIVER: ThreadId = 0;

thread_local! {
    /// shuttle runs all its threads as coroutines on one real thread, so they all see this value.
    static STEERING: RefCell<Steering> = RefCell::default();
}

/// The state that the driver, the scheduler and the service's threads share.
#[derive(Default)]
pub struct Steering {
    pub log: ExecutionLog,
    /// Whether the steering has ended, so that all threads run freely.
    pub open: bool,
    /// Whether the steering has failed. The execution must then stop, because the remaining work
    /// may be unbounded.
    pub abandoned: bool,
    /// The thread whose next timed wait must time out.
    pub expiring: Option<ThreadId>,
    /// The event that the released thread should produce.
    pub intent: Option<Event>,
    held: Vec<Option<Hold>>,
}

/// Where a thread is held.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    Gate,
    Wait,
}

/// Calls `borrow` with the shared state. `borrow` must not call shuttle, which could switch to
/// another thread that borrows the state too.
pub fn with<R>(borrow: impl FnOnce(&mut Steering) -> R) -> R {
    STEERING.with_borrow_mut(borrow)
}

/// Runs a thread, and any threads that it starts, until each is held or has ended. Returns where
/// the thread is now held, or `None` if it has ended.
pub fn release(thread: ThreadId) -> Option<Hold> {
    with(|steering| steering.held[thread] = None);
    shuttle::thread::yield_now();
    with(|steering| steering.held[thread])
}

/// Starts a thread, and lets it run until it is held.
pub fn start(body: impl FnOnce() + Send + 'static) -> ThreadId {
    let thread = Steered::spawn("client".to_owned(), None, body).expect("shuttle has threads");
    shuttle::thread::yield_now();
    thread.thread().id().into()
}

fn me() -> ThreadId {
    shuttle::current::me().into()
}

fn hold(at: Hold) {
    let me = me();
    with(|steering| {
        steering.held.resize(steering.held.len().max(me + 1), None);
        steering.held[me] = Some(at);
    });
    shuttle::thread::yield_now();
}

/// A scheduler for one execution, which skips held threads.
#[derive(Default)]
pub struct OneAtATime {
    started: bool,
}

impl Scheduler for OneAtATime {
    fn new_execution(&mut self) -> Option<Schedule> {
        (!std::mem::replace(&mut self.started, true)).then(Schedule::default)
    }

    fn next_task(&mut self, tasks: &[&Task], current: Option<TaskId>, _: bool) -> Option<TaskId> {
        with(|Steering { open, abandoned, held, .. }| {
            let may_run = |task: &TaskId| {
                let thread = usize::from(*task);
                *open || thread != DRIVER && held.get(thread).is_none_or(Option::is_none)
            };
            let mut free = tasks.iter().map(|task| task.id()).filter(may_run);
            let next = free.clone().find(|&task| Some(task) == current).or_else(|| free.next());
            (!*abandoned).then(|| next.unwrap_or(DRIVER.into()))
        })
    }

    fn next_u64(&mut self) -> u64 {
        unreachable!("a service draws no random numbers")
    }
}

/// The [`Shuttle`] back end, extended to hold threads at gates and waits.
pub struct Steered;

impl ObservedBackend for Steered {
    fn gate(need: Option<Need>) {
        let me = me();
        with(|steering| steering.log.at_gate(me, need));
        if !with(|steering| steering.open) {
            hold(Hold::Gate);
        }
    }

    fn intent() -> Option<Event> {
        with(|steering| steering.intent)
    }

    fn note(note: Observation) {
        let me = me();
        with(|steering| steering.log.record(me, note));
    }
}

// SAFETY: these are shuttle's own locks and atomics; steering only delays threads.
#[allow(unsafe_code)]
unsafe impl Backend for Steered {
    type Mutex<T: Send> = <Shuttle as Backend>::Mutex<T>;
    type Guard<'a, T: Send + 'a> = <Shuttle as Backend>::Guard<'a, T>;
    type Condvar = <Shuttle as Backend>::Condvar;
    type Atomic = <Shuttle as Backend>::Atomic;
    type Thread = <Shuttle as Backend>::Thread;

    fn wait<'a, T: Send>(
        condvar: &Self::Condvar,
        mutex: &'a Self::Mutex<T>,
        guard: Self::Guard<'a, T>,
        timeout: Option<Duration>,
    ) -> (Self::Guard<'a, T>, bool) {
        if with(|steering| steering.open) {
            return Shuttle::wait(condvar, mutex, guard, timeout);
        }
        let me = me();
        if timeout.is_some() && with(|steering| steering.expiring == Some(me)) {
            return (guard, true);
        }
        drop(guard);
        with(|steering| steering.log.sleeps(me));
        hold(Hold::Wait);
        (Self::lock(mutex), false)
    }

    fn mutex<T: Send>(value: T) -> Self::Mutex<T> {
        Shuttle::mutex(value)
    }

    fn lock<T: Send>(mutex: &Self::Mutex<T>) -> Self::Guard<'_, T> {
        Shuttle::lock(mutex)
    }

    fn condvar() -> Self::Condvar {
        Shuttle::condvar()
    }

    fn notify_one(condvar: &Self::Condvar) {
        Shuttle::notify_one(condvar);
    }

    fn notify_all(condvar: &Self::Condvar) {
        Shuttle::notify_all(condvar);
    }

    fn atomic(value: usize) -> Self::Atomic {
        Shuttle::atomic(value)
    }

    fn load(atomic: &Self::Atomic, order: Ordering) -> usize {
        Shuttle::load(atomic, order)
    }

    fn store(atomic: &Self::Atomic, value: usize, order: Ordering) {
        Shuttle::store(atomic, value, order);
    }

    fn fetch_sub(atomic: &Self::Atomic, value: usize, order: Ordering) -> usize {
        Shuttle::fetch_sub(atomic, value, order)
    }

    fn spawn(
        name: String,
        stack_size: Option<usize>,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self::Thread> {
        Shuttle::spawn(name, stack_size, body)
    }

    fn join(thread: Self::Thread) {
        Shuttle::join(thread);
    }

    fn with_context<R>(borrow: impl FnOnce(&ThreadContext) -> R) -> R {
        Shuttle::with_context(borrow)
    }

    fn now() -> Instant {
        Shuttle::now()
    }

    fn catch<R>(body: impl FnOnce() -> R) -> Result<R, Payload> {
        Shuttle::catch(body)
    }

    fn is_aborting() -> bool {
        Shuttle::is_aborting()
    }
}
