//! `join`: two closures, of which an idle worker may take the second.
//!
//! The caller runs the second closure itself unless a worker has begun it, so a `join` needs no room
//! in the queue and cannot starve. [`halves`](crate::core::halves) has the mechanism.

use std::panic::Location;

use crate::ActiveObserver;
use crate::core::current;
use crate::core::halves::JoinStack;
use crate::error::Outcome;
use crate::observer::{Observer, WaitKind};
use crate::origin::Place;
use crate::spawner::Spawner;
use crate::sync::Backend;

impl<B: Backend> Spawner<B> {
    /// Runs two closures on the pool, in parallel if a worker is or becomes idle, and returns both
    /// results. The closures may borrow. They may also run one after the other, so neither may wait
    /// for the other.
    ///
    /// If one closure panics, the other still runs, and the first one's error is returned if both do.
    /// From outside the pool, the call is one task, which the pool can reject like any other.
    ///
    /// ```
    /// # if poolproof::sync::LOOM_IS_DEFAULT { return Ok(()); }
    /// let (pool, text) = (poolproof::Pool::new(), "one two three");
    /// assert_eq!(pool.join(|| text.len(), || text.split(' ').count())?, (13, 3));
    /// # Ok::<(), poolproof::TaskError>(())
    /// ```
    #[track_caller]
    #[inline(always)]
    pub fn join<T: Send, U: Send>(
        &self,
        first: impl FnOnce() -> T + Send,
        second: impl FnOnce() -> U + Send,
    ) -> Outcome<(T, U)> {
        self.join_at(as_part(first), as_part(second), Location::caller())
    }

    #[inline(always)]
    pub(super) fn join_at<T: Send, U: Send>(
        &self,
        first: impl FnOnce() -> T + Send,
        second: impl FnOnce() -> U + Send,
        at: Place,
    ) -> Outcome<(T, U)> {
        if !JoinStack::is_entered(&self.core) {
            return self.join_without_stack(first, second, at);
        }
        // SAFETY: it was checked just above.
        #[allow(unsafe_code)]
        unsafe {
            JoinStack::<B>::join(first, second, at)
        }
    }

    #[cold]
    #[inline(never)]
    fn join_without_stack<T: Send, U: Send>(
        &self,
        first: impl FnOnce() -> T + Send,
        second: impl FnOnce() -> U + Send,
        at: Place,
    ) -> Outcome<(T, U)> {
        if !current::is_working_for(&self.core) {
            return self.in_task(at, || self.join_at(first, second, at));
        }
        // This thread is running the pool's work, but not as one of its workers.
        let stack = JoinStack::new(&self.core, None);
        let result = stack.enter(|| B::catch(|| self.join_at(first, second, at)));
        stack.unlist(&mut self.core.lock());
        result.unwrap_or_else(|payload| std::panic::resume_unwind(payload))
    }

    /// Runs `work` as one task of the pool, and waits for it.
    pub(super) fn in_task<T: Send>(
        &self,
        at: Place,
        work: impl FnOnce() -> Outcome<T> + Send,
    ) -> Outcome<T> {
        self.scope_at(at, |scope| scope.spawn_at(work, at).wait_at(at, WaitKind::HelpNeeded))??
    }
}

/// Tells the observer that the closure could run on any thread.
#[inline(always)]
pub(super) fn as_part<T>(closure: impl FnOnce() -> T) -> impl FnOnce() -> T {
    #[inline(always)]
    move || {
        let _part = ActiveObserver::parallel_part();
        closure()
    }
}
