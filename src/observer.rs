//! The one interface through which a recorder sees what pools do.
//!
//! The executor calls [`Observer`] at each submission, wait and callback. Every method does nothing
//! by default, so a build that uses [`Unobserved`] compiles the calls away. The crate root chooses
//! the implementation.

use std::fmt::Display;

use crate::config::Config;
use crate::origin::{CallSite, Origin};
use crate::state::Limits;

/// How a thread waits for a task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WaitKind {
    /// The thread blocks until the task has ended.
    Blocking,
    /// The thread blocks until the task has ended or the time is up.
    Timed,
    /// The thread runs the awaited task, and the tasks that it depends on, if they are queued.
    HelpNeeded,
    /// The thread helps as for `HelpNeeded`. Before the thread sleeps, it also runs its own other
    /// queued children.
    HelpChildren,
}

/// Watches one pool. The functions without `self` concern the calling thread.
pub trait Observer: Default {
    /// Identifies the submitted tasks that a handle stands for.
    type Ticket: Default;
    /// Ends a period of the calling thread's work when it is dropped.
    type Guard: Default;

    /// Whether anything is being observed in this process.
    fn is_active() -> bool {
        false
    }

    /// Whether this process is expected to hang, so that a stall should be reported early.
    fn expects_hang() -> bool {
        false
    }

    /// A pool is being built.
    fn built(_limits: Limits, _is_paced: bool, _config: &Config) -> Self {
        Self::default()
    }

    /// The pool is given this core size and maximum. Returns the sizes that it is to use.
    fn sized(&self, core: usize, max: usize) -> (usize, usize) {
        (core, max)
    }

    /// A closure of the named type is being submitted to the pool.
    fn submits(&self, _origin: &Origin, _closure: &'static str) -> Self::Ticket {
        Self::Ticket::default()
    }

    /// The thread waits until the pool has no work.
    fn waits_for_pool(&self, _at: CallSite) {}

    /// Returns the ticket of a handle that resolves when the handles of all these tickets have
    /// resolved.
    fn merge<'a>(_tickets: impl Iterator<Item = &'a Self::Ticket>) -> Self::Ticket
    where
        Self::Ticket: 'a,
    {
        Self::Ticket::default()
    }

    /// The thread runs the ticket's task or callback.
    fn runs(_ticket: &Self::Ticket) -> Self::Guard {
        Self::Guard::default()
    }

    /// The thread waits for the ticket's tasks, whether or not they have already ended.
    fn waits(_ticket: &Self::Ticket, _kind: WaitKind, _at: CallSite) {}

    /// The thread waits for whichever of these tasks ends next.
    fn waits_for_any<'a>(
        _tickets: impl ExactSizeIterator<Item = &'a Self::Ticket>,
        _kind: WaitKind,
        _at: CallSite,
    ) -> Self::Guard
    where
        Self::Ticket: 'a,
    {
        Self::Guard::default()
    }

    /// The thread has polled the ticket's handle.
    fn polled(_ticket: &Self::Ticket, _is_ready: bool, _at: CallSite) {}

    /// A callback of the named type is attached to the ticket's tasks. Returns the callback's own
    /// ticket.
    fn attaches(_ticket: &Self::Ticket, _closure: &'static str, _at: CallSite) -> Self::Ticket {
        Self::Ticket::default()
    }

    /// The task of `outer` has returned the handle of `inner`. The inner outcome becomes the outer
    /// outcome.
    fn flattens(_outer: &Self::Ticket, _inner: &Self::Ticket, _at: CallSite) {}

    /// The thread's next waits are made by the pool's code, and not by the user's code.
    fn internal() -> Self::Guard {
        Self::Guard::default()
    }

    /// The thread runs a closure of `join` or `map`, which could have run on another thread.
    fn parallel_part() -> Self::Guard {
        Self::Guard::default()
    }

    /// A deadlock has been found. If `is_certain` is false, the deadlock is only suspected.
    fn hangs(_report: &dyn Display, _is_certain: bool) {}

    /// A pool that was suspected of a hang has made progress again.
    fn stall_ended() {}
}

/// The observer of a build without the feature `record`.
#[derive(Default)]
#[allow(dead_code, reason = "a build with the feature `record` does not use it")]
pub struct Unobserved;

impl Observer for Unobserved {
    type Ticket = Self;
    type Guard = Self;
}
