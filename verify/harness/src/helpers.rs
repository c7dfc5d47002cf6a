//! Threads outside the pool, and what a workload's threads can block on besides the pool.

use std::panic::Location;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, mem};

use poolproof::sync::checked::Monitor;
use poolproof::sync::checked::hook::{Kind, Role};

use crate::engine::Engine;
use crate::execution::{engine, is_over, note, park, with};
use crate::notes::Note;
use crate::state::Execution;
use crate::threads;

/// Starts a thread outside every pool, which timelines call "`kind` thread 1" and so on. The
/// workload's first thread is of the kind "submitter".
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
    Client { thread: threads::spawn(Role::Client(kind.to_owned()), Box::new(body)), result }
}

/// Blocks until every other thread has ended or is blocked. One thread at a time may do this.
///
/// Call it before dropping a pool, unless the drop is under test: a drop that can come at any
/// moment multiplies the executions, and can hide a lost wake-up by waking everyone.
pub fn wait_until_idle() {
    let (is_idle, other) = with(|Execution { state, .. }| {
        let is_idle = state.is_idle(state.current);
        (is_idle, mem::replace(&mut state.awaiting_idle, (!is_idle).then_some(state.current)))
    });
    assert_eq!(other, None, "two threads wait until the rest are idle");
    if !is_idle {
        park();
    }
}

/// Waits until idle, and has loom follow only one schedule from there to the execution's end.
///
/// Nothing after this is proved, which is why it is not public.
pub fn wind_down() {
    wait_until_idle();
    if engine() == Engine::Loom {
        loom::skip_branch();
    }
}

/// A thread that [`spawn`] started. An execution waits for it whether or not it is joined.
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

/// Opens for good once it has been counted down to zero. Clones are the same latch.
#[derive(Clone)]
pub struct Latch(Arc<Monitor<usize>>);

impl Latch {
    /// Opens after this many calls of [`count_down`](Self::count_down).
    #[track_caller]
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Monitor::new(Kind::Latch, count)))
    }

    /// Counts one down, unless the latch is open.
    pub fn count_down(&self) {
        self.0.update(|count| *count = count.saturating_sub(1));
    }

    /// Blocks until the latch is open.
    #[track_caller]
    pub fn wait(&self) {
        self.0.wait_for(None, |count, _| (*count == 0).then_some(()));
    }
}

/// A counted resource, such as connections; with a count of 1, a lock. Clones share the permits.
#[derive(Clone)]
pub struct Permits {
    name: &'static str,
    free: Arc<Monitor<usize>>,
}

/// One of some [`Permits`], returned when dropped.
#[must_use = "dropping a permit returns it"]
pub struct Permit {
    free: Arc<Monitor<usize>>,
    acquired: usize,
}

impl Permits {
    /// `count` permits, which timelines call `name`.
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
