//! What the checked types ask of the harness, which runs a workload on one real thread.

use std::any::Any;
use std::cell::{Cell, OnceCell};
use std::panic::Location;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering, Ordering::Relaxed};
use std::{io, thread};

use crate::state::Rule;
use crate::stats::Stats;
use crate::sync::{Payload, ThreadContext};

/// A place in the source.
pub type Site = &'static Location<'static>;

/// Schedules a workload's threads.
///
/// # Safety
///
/// Scopes lend their stack on the word of `join`, which must not return before the thread has
/// ended, and of the locks, which must exclude as std's do.
#[allow(unsafe_code)]
pub unsafe trait Checker {
    fn acquire(&self, lock: &Object, access: Access, at: Site);
    fn try_acquire(&self, lock: &Object, access: Access, at: Site) -> bool;
    fn release(&self, lock: &Object);
    /// Releases `lock` and takes it again. Says whether the wait timed out.
    fn wait(&self, condvar: &Object, lock: &Object, timed: bool, at: Site) -> bool;
    fn notify(&self, condvar: &Object, all: bool);
    /// Returns what the operation read. `initial` matters only on the first use.
    fn atomic(&self, atomic: &Object, initial: u64, operation: Operation) -> u64;
    fn fence(&self, order: Ordering);
    /// Whether an operation that std allows to end for no reason does so here.
    fn spurious(&self) -> bool;

    /// Starts a thread, and returns its number.
    fn spawn(&self, role: Role, body: Box<dyn FnOnce() + Send>) -> io::Result<usize>;
    fn join(&self, thread: usize, at: Site);
    fn has_ended(&self, thread: usize) -> bool;
    fn local(&self) -> Rc<Local>;
    /// Runs the workload's code, and returns a panic only if the check allows it.
    fn catch(&self, body: &mut dyn FnMut()) -> Result<(), Payload>;
    /// Whether this execution has failed.
    fn is_over(&self) -> bool;

    fn observe(&self, rule: Rule, stats: &Stats);
    fn observe_task(&self, name: String);
    fn observe_wait(&self, at: Site, what: String);
}

thread_local!(static CHECKER: Cell<Option<&'static dyn Checker>> = const { Cell::new(None) });

/// Runs `search`, which must not panic, as a check on this real thread.
pub fn under<R>(checker: &'static dyn Checker, search: impl FnOnce() -> R) -> R {
    let outer = CHECKER.replace(Some(checker));
    let result = search();
    CHECKER.set(outer);
    result
}

/// The checker of this real thread, if it is in a check.
pub(super) fn installed() -> Option<&'static dyn Checker> {
    CHECKER.get()
}

/// The same, for a type that is std's outside a check, where `loom::model` would not see it.
pub(super) fn checker() -> Option<&'static dyn Checker> {
    let checker = installed();
    let is_unseen = cfg!(loom) && checker.is_none() && !thread::panicking();
    assert!(!is_unseen, "under `--cfg loom`, poolproof's std types work only inside `Check::run`");
    checker
}

/// What a checked object is to its user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Pool,
    Mutex,
    RwLock,
    Condvar,
    /// A back end's condition variable, which is notified only under its mutex.
    BackendCondvar,
    Channel,
    Barrier,
    Atomic,
    Thread,
    Permits,
    Latch,
}

/// The identity of a lock, condition variable or atomic, which it keeps when it is moved.
#[derive(Debug)]
pub struct Object {
    pub kind: Kind,
    pub made: Site,
    /// Zero until first used, so that constructors can be `const`.
    serial: AtomicU64,
}

impl Object {
    #[track_caller]
    pub const fn new(kind: Kind) -> Self {
        Self { kind, made: Location::caller(), serial: AtomicU64::new(0) }
    }

    /// Unique in the process, and greater for an object that was first used later.
    pub fn serial(&self) -> u64 {
        if self.serial.load(Relaxed) == 0 {
            _ = self.serial.compare_exchange(0, next_serial(), Relaxed, Relaxed);
        }
        self.serial.load(Relaxed)
    }

    /// Makes it a new object.
    pub(super) fn renew(&mut self) {
        *self.serial.get_mut() = 0;
    }
}

/// Greater than every serial number so far.
pub fn next_serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Shared,
    Exclusive,
}

/// An atomic operation. Values fill the high bits, so that every width wraps as it should.
#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Load(Ordering),
    Store(u64, Ordering),
    Swap(u64, Ordering),
    Add(u64, Ordering),
    CompareExchange { current: u64, new: u64, success: Ordering, failure: Ordering },
}

impl Operation {
    /// What it writes, having read this.
    pub fn written(self, read: u64) -> Option<u64> {
        match self {
            Self::Load(_) => None,
            Self::Store(value, _) | Self::Swap(value, _) => Some(value),
            Self::Add(value, _) => Some(read.wrapping_add(value)),
            Self::CompareExchange { current, new, .. } => (read == current).then_some(new),
        }
    }
}

/// What a thread is for, with its name.
#[derive(Clone, Debug)]
pub enum Role {
    Client(String),
    Worker(String),
}

/// What a real thread would keep in thread-locals.
#[derive(Default)]
pub struct Local {
    pub(super) context: ThreadContext,
    /// Its [`Thread`](super::thread::Thread).
    pub(super) thread: OnceCell<Box<dyn Any>>,
}

/// [`Checker::catch`], with the result.
pub(super) fn catch<R>(checker: &dyn Checker, body: impl FnOnce() -> R) -> Result<R, Payload> {
    let (mut body, mut result) = (Some(body), None);
    checker.catch(&mut || result = body.take().map(|body| body()))?;
    Ok(result.expect("the checker ran it"))
}

/// The checker's side of a guard. It comes after std's in a struct, so that it is dropped later
/// and std's lock is never contended.
pub(super) struct Held<'a>(&'a Object);

impl<'a> Held<'a> {
    /// `None` outside a check.
    #[track_caller]
    pub(super) fn acquire(lock: &'a Object, access: Access) -> Option<Self> {
        checker()?.acquire(lock, access, Location::caller());
        Some(Self(lock))
    }

    #[track_caller]
    pub(super) fn try_acquire(lock: &'a Object, access: Access) -> Result<Option<Self>, Busy> {
        let Some(checker) = checker() else { return Ok(None) };
        let is_taken = checker.try_acquire(lock, access, Location::caller());
        if is_taken { Ok(Some(Self(lock))) } else { Err(Busy) }
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        if let Some(checker) = installed() {
            checker.release(self.0);
        }
    }
}

/// A lock was taken.
pub(super) struct Busy;
