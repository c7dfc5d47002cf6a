//! Threads outside the pool, and what a workload's threads can block on besides the pool.

use std::sync::{Arc, Mutex};
use std::{fmt, mem};

use poolproof::sync::Backend;

use crate::backend::{self, Checked, open, start_thread};
use crate::engine::Engine;
use crate::execution::{Execution, engine, is_over, note, park, with};
use crate::timeline::{Note, Role};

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
        *open(&place) = Some(value);
    };
    Client { thread: start_thread(Role::Client(kind), Box::new(body)), result }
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
    thread: backend::Thread,
    result: Arc<Mutex<Option<T>>>,
}

impl<T> Client<T> {
    /// Waits for the thread's result.
    pub fn join(self) -> T {
        Checked::join(self.thread);
        open(&self.result).take().expect("the thread has ended")
    }
}

/// A number under a lock, whose every change wakes those who wait for it.
struct Count {
    value: backend::Mutex<usize>,
    changed: backend::Condvar,
}

impl Count {
    fn new(value: usize) -> Arc<Self> {
        Arc::new(Self { value: Checked::mutex(value), changed: Checked::condvar() })
    }

    /// Waits until `change` accepts the number, and stores what it returns.
    fn update(&self, change: impl Fn(usize) -> Option<usize>) {
        let mut value = Checked::lock(&self.value);
        loop {
            match change(*value) {
                Some(same) if same == *value => return,
                Some(new) => break *value = new,
                None => value = Checked::wait(&self.changed, &self.value, value, None).0,
            }
        }
        Checked::notify_all(&self.changed);
    }
}

/// Opens for good once it has been counted down to zero. Clones are the same latch.
#[derive(Clone)]
pub struct Latch(Arc<Count>);

impl Latch {
    /// Opens after this many calls of [`count_down`](Self::count_down).
    pub fn new(count: usize) -> Self {
        Self(Count::new(count))
    }

    /// Counts one down, unless the latch is open.
    pub fn count_down(&self) {
        self.0.update(|count| Some(count.saturating_sub(1)));
    }

    /// Blocks until the latch is open.
    pub fn wait(&self) {
        self.0.update(|count| (count == 0).then_some(0));
    }
}

/// A counted resource, such as connections; with a count of 1, a lock. Clones share the permits.
#[derive(Clone)]
pub struct Permits {
    name: &'static str,
    free: Arc<Count>,
}

/// One of some [`Permits`], returned when dropped.
#[must_use = "dropping a permit returns it"]
pub struct Permit {
    free: Arc<Count>,
    acquired: usize,
}

impl Permits {
    /// `count` permits, which timelines call `name`.
    pub fn new(name: &'static str, count: usize) -> Self {
        Self { name, free: Count::new(count) }
    }

    /// Takes a permit, blocking while there is none.
    pub fn acquire(&self) -> Permit {
        note(Note::Wants(self.name));
        self.free.update(|free| free.checked_sub(1));
        Permit { free: Arc::clone(&self.free), acquired: note(Note::Acquired(self.name)) }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if !is_over() {
            self.free.update(|free| Some(free + 1));
            note(Note::Released(self.acquired));
        }
    }
}

impl fmt::Debug for Permits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Permits").field(&self.name).finish()
    }
}
