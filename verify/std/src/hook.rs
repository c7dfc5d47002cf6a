//! The interface between the checked types and the harness.
//!
//! Every checked type is built from the few operations of [`Checker`]. The harness installs a
//! checker on each real thread that runs a workload's code. On any other thread, the checked types
//! use std's own.

use std::any::Any;
use std::cell::Cell;
use std::panic::Location;
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{io, thread};

pub use crate::sync::monitor::Monitor;
pub use crate::thread::local::Locals;
pub use crate::thread::spawn::{Either, its_checker, start_checked};

/// A place in the source.
pub type Site = &'static Location<'static>;
/// What a panic carries.
pub type Payload = Box<dyn Any + Send>;

/// The path of this file, by which the harness recognises places in this crate.
pub const FILE: &str = file!();
/// Whether `Arc` is the checked one, as it is under `poolproof test`.
pub const CHECKS_ARC: bool = cfg!(poolproof_test);

/// Schedules a workload's threads.
///
/// # Safety
///
/// Only one of the workload's threads may run at a time. `join` must not return before the thread
/// has ended, because scopes lend their stacks until then. Locks must exclude as std's do.
/// While the checker is installed, the running thread's [`Locals`] must be current.
/// `static_copy` must return a pointer that `copy` returned for the same address and size.
#[allow(unsafe_code)]
pub unsafe trait Checker {
    fn acquire(&self, lock: &Object, access: Access, at: Site);
    fn try_acquire(&self, lock: &Object, access: Access, at: Site) -> bool;
    fn release(&self, lock: &Object, at: Site);
    /// Turns this thread's exclusive hold on a lock into a shared one.
    fn downgrade(&self, lock: &Object, at: Site);
    /// Releases `lock`, waits, and takes `lock` again.
    fn wait(&self, condvar: &Object, lock: &Object, timeout: Option<Duration>, at: Site) -> Woken;
    fn notify(&self, condvar: &Object, all: bool, at: Site);
    /// Performs an operation on an atomic whose memory holds `stored`.
    fn atomic(&self, atomic: &Object, stored: u64, operation: Operation, at: Site) -> Values;
    fn fence(&self, order: Ordering, at: Site);
    /// Whether an operation that std allows to end for no reason does so here.
    fn spurious(&self) -> bool;

    fn use_channel(&self, channel: &Object, how: ChannelUse, at: Site);
    fn record_event(&self, channel: &Object, end: End, event: EndEvent);
    /// Waits until `end` has handled `number` messages or is gone, and synchronises with that event.
    /// Returns whether the thread could have had to block.
    fn await_event(&self, channel: &Object, end: End, number: u64, at: Site) -> bool;
    /// Polls for the message with this number, after a wait that may time out.
    fn poll_within(&self, channel: &Object, number: u64, timeout: Duration, at: Site);

    /// Precedes an operation on the counts of the `Arc` whose value is at this address.
    fn before_count(&self, address: usize, operation: Count, at: Site);
    /// Gives the strong count after such an operation.
    fn after_count(&self, address: usize, strong: usize);
    /// Reports that the thread took a pointer to the contents of an `UnsafeCell`.
    ///
    /// # Safety
    ///
    /// `contents` must be valid for reads of `size` bytes.
    unsafe fn cell(&self, contents: *const u8, size: usize, at: Site);
    /// This execution's copy of a static. `copy` makes the copy when the static is first used.
    fn static_copy(&self, address: usize, size: usize, copy: &dyn Fn() -> Copied) -> Copied;

    /// Starts a thread, and returns its number.
    fn spawn(&self, role: Role, body: Box<dyn FnOnce() + Send>, at: Site) -> io::Result<usize>;
    fn join(&self, thread: usize, at: Site);
    fn has_ended(&self, thread: usize, at: Site) -> bool;
    /// Sleeps, or yields if `duration` is zero.
    fn sleep(&self, duration: Duration, at: Site);
    fn spin(&self);
    fn now(&self) -> Instant;
    fn is_panicking(&self) -> bool;
    /// Runs the workload's code, and returns a panic only if the check allows that panic.
    fn catch(&self, body: &mut dyn FnMut()) -> Result<(), Payload>;
    /// Whether this execution has failed.
    fn is_over(&self) -> bool;
    /// Ends the check as violated.
    fn violate(&self, message: String) -> !;
    /// Ends the check as incomplete.
    fn refuse(&self, reason: String) -> !;

    /// Reports that a pool admitted a task. `admission` is a pair of the rule and the pool's
    /// statistics.
    fn observe(&self, admission: &dyn Any);
    /// Whether the harness wants the two descriptions below, which are slow to build.
    fn wants_descriptions(&self) -> bool;
    fn observe_task(&self, name: String);
    fn observe_wait(&self, at: Site, what: String);
}

/// The copy of a static, or `None` if the static cannot be copied.
pub type Copied = Option<NonNull<u8>>;

thread_local!(static CHECKER: Cell<Option<&'static dyn Checker>> = const { Cell::new(None) });

/// Sets the checker of this real thread, and returns the previous one.
#[inline]
pub fn install(checker: Option<&'static dyn Checker>) -> Option<&'static dyn Checker> {
    CHECKER.replace(checker)
}

/// The checker of this real thread, if the thread is in a check.
#[inline]
pub fn installed() -> Option<&'static dyn Checker> {
    CHECKER.get()
}

/// The same as [`installed`], but it refuses a use that `loom::model` would not see.
#[inline]
pub(crate) fn checker() -> Option<&'static dyn Checker> {
    let checker = installed();
    let is_unseen = cfg!(loom) && checker.is_none() && !thread::panicking();
    assert!(!is_unseen, "under `--cfg loom`, poolproof's std types work only inside `Check::run`");
    checker
}

/// The harness sets this function. It is called when an object is used on a thread with no checker,
/// before the object's serial number becomes [`Object::UNCHECKED`].
pub static ON_UNCHECKED_USE: OnceLock<fn(&Object)> = OnceLock::new();

/// The kind of primitive that a checked object belongs to, as its user would name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Pool,
    Mutex,
    RwLock,
    Condvar,
    /// A back end's condition variable, which wakes for no reason only if the check asks for that.
    BackendCondvar,
    Channel,
    Barrier,
    Once,
    Atomic,
    Arc,
    Cell,
    Thread,
    /// The token that `park` takes and `unpark` gives.
    Parker,
    Permits,
    Latch,
    Waker,
}

/// The identity of a lock, condition variable or atomic, which does not change when the object moves.
#[derive(Debug)]
pub struct Object {
    pub kind: Kind,
    pub made: Site,
    /// The harness assigns this number when the object is first used, so that constructors can be
    /// `const`. Until then the number is zero.
    pub serial: AtomicU64,
}

impl Object {
    /// The serial number of an object that has been used outside a check.
    pub const UNCHECKED: u64 = u64::MAX;

    #[track_caller]
    pub const fn new(kind: Kind) -> Self {
        Self { kind, made: Location::caller(), serial: AtomicU64::new(0) }
    }

    /// The checker for a use of this object. If there is none, the use is reported to the harness.
    #[inline]
    pub(crate) fn checker(&self) -> Option<&'static dyn Checker> {
        let checker = checker();
        if checker.is_none() && self.serial.load(Relaxed) != Self::UNCHECKED {
            self.mark_unchecked();
        }
        checker
    }

    #[cold]
    fn mark_unchecked(&self) {
        ON_UNCHECKED_USE.get().inspect(|report| report(self));
        self.serial.store(Self::UNCHECKED, Relaxed);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Shared,
    Exclusive,
}

/// Why a wait on a condition variable ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Woken {
    /// A notification came, or the wait ended for no reason.
    Notified,
    TimedOut,
    /// A long wait timed out while no other thread could move.
    Forgotten,
}

/// An operation on an atomic, whose values are zero-extended.
#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Load(Ordering),
    Store(u64, Ordering),
    /// Replaces the value with `apply(value, operand)`.
    Update {
        apply: fn(u64, u64) -> u64,
        operand: u64,
        order: Ordering,
    },
    CompareExchange {
        current: u64,
        new: u64,
        success: Ordering,
        failure: Ordering,
    },
}

/// The result of an [`Operation`].
pub struct Values {
    pub read: u64,
    /// The last value in the atomic's modification order, which its memory must now hold.
    pub latest: u64,
}

/// An operation on a channel that does not block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChannelUse {
    Send,
    TrySend,
    /// The receiver asks whether there is a message.
    Poll,
    /// The receiver of a channel with a bound of 0 begins to wait.
    Announce,
    DropSender,
    DropReceiver,
}

/// An end of a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Sending,
    Receiving,
}

/// What an end of a channel has just done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndEvent {
    Message,
    Drop,
    LastDrop,
}

/// An operation on the counts of an `Arc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// The allocation is new.
    Allocate,
    /// A count changes, and the thread does not depend on its value.
    Change,
    /// A strong reference is dropped, and the last such drop runs a destructor.
    Drop,
    /// The thread depends on a count.
    Inspect,
}

/// What a thread is for, with its name.
#[derive(Clone, Debug)]
pub enum Role {
    Client(String),
    Worker(String),
}

/// Calls [`Checker::catch`], and returns the result of `body`.
pub fn catch<R>(checker: &dyn Checker, body: impl FnOnce() -> R) -> Result<R, Payload> {
    let (mut body, mut result) = (Some(body), None);
    checker.catch(&mut || result = body.take().map(|body| body()))?;
    Ok(result.expect("the checker ran it"))
}
