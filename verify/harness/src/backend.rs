//! The back end on which a workload builds its pools.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::sync::{self, LazyLock, PoisonError, TryLockError};
use std::time::{Duration, Instant};
use std::{io, mem};

use poolproof::Stats;
use poolproof::state::Rule;
use poolproof::sync::{Backend, Payload, ThreadContext};

use crate::engine::{Atomic, Held, Joiner, Lock};
use crate::execution::{
    self, Execution, Failure, Status, engine, fault, note, park, step, wake, with,
};
use crate::faults::Fault;
use crate::timeline::{Note, Role};

/// The [`Backend`] of a workload: loom or shuttle, whichever is running it, with time-outs and
/// [faults](Fault) added. It works only inside [`Check::run`](crate::Check::run).
#[derive(Clone, Copy, Debug)]
pub struct Checked;

/// The checker's lock decides who may open `value`, so that one is never contended.
pub struct Mutex<T> {
    execution: u64,
    id: usize,
    lock: Lock,
    value: sync::Mutex<T>,
}

pub struct Guard<'a, T> {
    value: sync::MutexGuard<'a, T>,
    _held: Held<'a>,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

/// The waiting threads, oldest first. Their mutex orders every use, so this takes no step.
#[derive(Default)]
pub struct Condvar(sync::Mutex<VecDeque<usize>>);

pub struct Counter(Atomic);

pub struct Thread {
    number: usize,
    joiner: Joiner,
}

/// Opens a `std` mutex that is never held across a step.
pub(crate) fn open<T>(mutex: &sync::Mutex<T>) -> sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn acquire(lock: &Lock, id: usize, made_in: u64, is_free: bool) -> Held<'_> {
    let (running, just_scheduled) =
        with(|Execution { state, .. }| (state.id, state.thread().just_scheduled));
    assert_eq!(made_in, running, "a pool or lock was kept from an earlier execution");
    let held =
        step(|| if just_scheduled && is_free { lock.acquire_at_once() } else { lock.acquire() });
    let due = with(|execution| {
        let thread = execution.state.thread();
        (thread.last_lock, thread.admitting) = (id, false);
        mem::take(&mut thread.under_next_lock)
    });
    due.into_iter().for_each(|run| run());
    held
}

pub(crate) fn start_thread(role: Role, body: Box<dyn FnOnce() + Send>) -> Thread {
    let (engine, thread) = with(|Execution { setting, state }| {
        let thread = state.add_thread(role);
        state.note(Note::Spawned(thread));
        state.thread().just_scheduled = false;
        (setting.engine, thread)
    });
    if thread >= engine.max_threads() {
        let most = engine.max_threads();
        let reason = format!("this checker allows {most} threads, counting those that have ended");
        execution::give_up(Failure::Limit(reason));
    }
    Thread { number: thread, joiner: engine.spawn(move || execution::run_thread(thread, body)) }
}

impl Backend for Checked {
    type Mutex<T: Send> = Mutex<T>;
    type Guard<'a, T: Send + 'a> = Guard<'a, T>;
    type Condvar = Condvar;
    type Atomic = Counter;
    type Thread = Thread;

    /// As on real threads. Its length does not matter, since a timed wait can end at any moment.
    const DOZE: Duration = Duration::from_millis(1);

    fn mutex<T: Send>(value: T) -> Mutex<T> {
        let (execution, id) = with(|Execution { state, .. }| {
            state.locks_made += 1;
            (state.id, state.locks_made)
        });
        Mutex { execution, id, lock: engine().lock(), value: sync::Mutex::new(value) }
    }

    fn lock<T: Send>(mutex: &Mutex<T>) -> Guard<'_, T> {
        let is_free = !matches!(mutex.value.try_lock(), Err(TryLockError::WouldBlock));
        let held = acquire(&mutex.lock, mutex.id, mutex.execution, is_free);
        Guard { value: open(&mutex.value), _held: held }
    }

    fn condvar() -> Condvar {
        Condvar::default()
    }

    /// A timed wait does not park. The checker tries every moment for it to take the lock again,
    /// and it has timed out if no notification came first.
    fn wait<'a, T: Send>(
        condvar: &Condvar,
        mutex: &'a Mutex<T>,
        guard: Guard<'a, T>,
        timeout: Option<Duration>,
    ) -> (Guard<'a, T>, bool) {
        let (me, admitting) =
            with(|Execution { state, .. }| (state.current, state.thread().admitting));
        if admitting {
            note(Note::WaitsForRoom);
        }
        if fault(Fault::WakeUp) {
            drop(guard);
            return (Self::lock(mutex), false);
        }
        open(&condvar.0).push_back(me);
        drop(guard);
        if timeout.is_none() {
            park();
            return (Self::lock(mutex), false);
        }
        let guard = Self::lock(mutex);
        let mut waiters = open(&condvar.0);
        let place = waiters.iter().position(|&waiter| waiter == me);
        let unnotified = place.and_then(|place| waiters.remove(place)).is_some();
        (guard, unnotified || fault(Fault::WakeUp))
    }

    fn notify_one(condvar: &Condvar) {
        let mut waiters = open(&condvar.0);
        let newest = waiters.len() > 1 && fault(Fault::WakeUp);
        let waiter = if newest { waiters.pop_back() } else { waiters.pop_front() };
        drop(waiters);
        waiter.into_iter().for_each(wake);
    }

    fn notify_all(condvar: &Condvar) {
        let waiters = mem::take(&mut *open(&condvar.0));
        waiters.into_iter().for_each(wake);
    }

    fn atomic(value: usize) -> Counter {
        Counter(engine().atomic(value))
    }

    fn load(atomic: &Counter, order: Ordering) -> usize {
        let read = step(|| atomic.0.load(order));
        with(|Execution { setting, state }| {
            let read = setting.loads.pop_front().unwrap_or(read);
            state.replay.loads.push(read);
            read
        })
    }

    fn store(atomic: &Counter, value: usize, order: Ordering) {
        step(|| atomic.0.store(value, order));
    }

    fn fetch_sub(atomic: &Counter, value: usize, order: Ordering) -> usize {
        step(|| atomic.0.fetch_sub(value, order))
    }

    fn spawn(
        name: String,
        _stack_size: Option<usize>,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<Thread> {
        if fault(Fault::Spawn) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let pool = with(|execution| execution.state.thread().last_lock);
        Ok(start_thread(Role::Worker { pool, name }, Box::new(body)))
    }

    fn join(thread: Thread) {
        execution::stop_running(Status::Joining(thread.number));
        step(|| thread.joiner.join());
        with(|Execution { state, .. }| {
            state.thread().status = Status::Active;
            state.threads[thread.number].joined = true;
        });
    }

    fn with_context<R>(borrow: impl FnOnce(&ThreadContext) -> R) -> R {
        borrow(&with(|execution| Rc::clone(&execution.state.thread().context)))
    }

    fn now() -> Instant {
        static STOPPED_CLOCK: LazyLock<Instant> = LazyLock::new(Instant::now);
        *STOPPED_CLOCK
    }

    fn catch<R>(body: impl FnOnce() -> R) -> Result<R, Payload> {
        let nest = |by| with(|Execution { state, .. }| state.record.threads[state.current].1 += by);
        nest(1);
        let result = execution::catch(body);
        nest(-1);
        result
    }

    fn is_aborting() -> bool {
        execution::is_over()
    }

    fn observe(rule: Rule, stats: impl FnOnce() -> Stats) {
        let watchers = with(|Execution { state, .. }| {
            let pool = state.thread().last_lock;
            state.thread().admitting = true;
            state.note(Note::Admitted { pool, rule });
            state.watchers.clone()
        });
        let stats = stats();
        watchers.iter().for_each(|watch| watch(rule, &stats));
    }
}
