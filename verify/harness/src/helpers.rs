//! Named threads, futures, latches and permits for workloads.

use std::fmt;
use std::panic::Location;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker};

use poolproof_std::hook::{Kind, Monitor, Role};

use crate::execution::{Limit, is_over, note, with};
use crate::model::threads;
use crate::report::notes::Note;

/// Starts a thread outside every pool, which timelines call "`kind` thread 1" and so on. The
/// workload's first thread is of the kind "submitter".
#[track_caller]
pub fn spawn<T: Send + 'static>(
    kind: &'static str,
    body: impl FnOnce() -> T + Send + 'static,
) -> Client<T> {
    let result = Arc::new(Mutex::new(None));
    let place = Arc::clone(&result);
    let body = move || {
        let value = body();
        *place.lock().unwrap_or_else(PoisonError::into_inner) = Some(value);
    };
    let role = Role::Client(kind.to_owned());
    Client { thread: threads::spawn(role, Box::new(body), Location::caller()), result }
}

/// Runs a future on this thread. The future is polled again only when the future's waker is called,
/// from any thread, so a lost wake-up is a deadlock.
#[track_caller]
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    struct Signal(Monitor<bool>);

    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            self.0.update(|is_woken| *is_woken = true);
        }
    }

    let signal = Arc::new(Signal(Monitor::new(Kind::Waker, false)));
    let (mut future, waker) = (pin!(future.into_future()), Waker::from(Arc::clone(&signal)));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => signal.0.wait_for(None, |it, _| std::mem::take(it).then_some(())),
        }
    }
}

/// Blocks until every other thread has ended or is blocked. One thread at a time may do this.
///
/// Call this before dropping a pool, unless the drop is under test. A drop that can come at any
/// moment multiplies the executions, and can hide a lost wake-up by waking every thread.
#[track_caller]
pub fn wait_until_idle() {
    threads::wait_until_idle(Location::caller());
}

/// Waits until idle, and then follows only one schedule to the end of the execution.
///
/// The search proves nothing about the steps after this call, so only the executor's proofs use it.
#[track_caller]
pub fn wind_down() {
    wait_until_idle();
    with(|execution| {
        execution.seen.limits.insert(Limit::WindDown);
        execution.engine.stop_branching();
    });
}

/// A thread that [`spawn`] started. An execution waits for the thread even if nothing joins it.
pub struct Client<T> {
    thread: usize,
    result: Arc<Mutex<Option<T>>>,
}

impl<T> Client<T> {
    /// Waits for the thread's result.
    #[track_caller]
    pub fn join(self) -> T {
        threads::join(self.thread, Location::caller());
        self.result.lock().ok().and_then(|mut result| result.take()).expect("the thread has ended")
    }
}

/// A latch that opens permanently when it has been counted down to zero. Clones share the count.
#[derive(Clone)]
pub struct Latch(Arc<Monitor<usize>>);

impl Latch {
    /// Makes a latch that opens after this many calls of [`count_down`](Self::count_down).
    #[track_caller]
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Monitor::new(Kind::Latch, count)))
    }

    /// Lowers the count by one, unless the latch is open.
    #[track_caller]
    pub fn count_down(&self) {
        self.0.update(|count| *count = count.saturating_sub(1));
    }

    /// Blocks until the latch is open.
    #[track_caller]
    pub fn wait(&self) {
        self.0.wait_for(None, |count, _| (*count == 0).then_some(()));
    }
}

/// A counted resource, such as connections. With a count of 1 it is a lock. Clones share the permits.
#[derive(Clone)]
pub struct Permits {
    name: &'static str,
    free: Arc<Monitor<usize>>,
}

/// One permit from [`Permits`]. Dropping the permit gives it back.
#[must_use = "dropping a permit returns it"]
pub struct Permit {
    free: Arc<Monitor<usize>>,
    acquired: usize,
}

impl Permits {
    /// Makes `count` permits, which timelines call `name`.
    #[track_caller]
    pub fn new(name: &'static str, count: usize) -> Self {
        Self { name, free: Arc::new(Monitor::new(Kind::Permits, count)) }
    }

    /// Takes a permit, blocking while there is none.
    pub fn acquire(&self) -> Permit {
        note(Note::Wants(self.name));
        self.free.wait_for(None, |free, _| free.checked_sub(1).map(|left| *free = left));
        Permit { free: Arc::clone(&self.free), acquired: note(Note::Acquired(self.name)) }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if !is_over() {
            self.free.update(|free| *free += 1);
            note(Note::Released(self.acquired));
        }
    }
}

impl fmt::Debug for Permits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Permits").field(&self.name).finish()
    }
}
