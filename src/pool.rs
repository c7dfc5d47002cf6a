//! The pool's owner.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::core::{Core, current};
use crate::spawner::Spawner;
use crate::sync::{Backend, DefaultBackend, ThreadContext};

/// A thread pool. The pool has all the methods of its [`Spawner`].
///
/// Dropping the pool lets all accepted work end. Until then, tasks and callbacks may still submit,
/// and submissions from other threads are rejected.
///
/// The drop waits for the work to end, and joins the workers. Inside a task or callback of any
/// pool, the drop does not wait, because the remaining work might be waiting for that task. A task
/// does wait for a pool that the task itself built, unless that wait turns out to be part of a
/// cycle.
pub struct Pool<B: Backend = DefaultBackend> {
    spawner: Spawner<B>,
    join_on_drop: bool,
    /// The serial number of the active task that built the pool, if a task did.
    built_in: Option<u64>,
}

impl<B: Backend> Pool<B> {
    pub(crate) fn own(core: Arc<Core<B>>) -> Self {
        let spawner = Spawner { core, name: None };
        Self { spawner, join_on_drop: true, built_in: B::with_context(ThreadContext::task_serial) }
    }

    /// Returns a spawner, through which tasks and other threads can submit without owning the pool.
    pub fn spawner(&self) -> Spawner<B> {
        self.spawner.clone()
    }

    /// Ends the pool as a drop does, but without waiting. The workers exit once all accepted work
    /// has ended.
    pub fn detach(mut self) {
        self.join_on_drop = false;
    }

    fn may_wait_here(&self) -> bool {
        let is_builder = || {
            self.built_in.is_some() && self.built_in == B::with_context(ThreadContext::task_serial)
        };
        !current::is_working::<B>() || (is_builder() && !current::is_working_for(&self.core))
    }
}

impl<B: Backend> Deref for Pool<B> {
    type Target = Spawner<B>;

    fn deref(&self) -> &Spawner<B> {
        &self.spawner
    }
}

impl<B: Backend> Drop for Pool<B> {
    fn drop(&mut self) {
        if !B::is_aborting() {
            self.spawner.core.drain(self.join_on_drop && self.may_wait_here());
        }
    }
}

impl<B: Backend> fmt::Debug for Pool<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.core.lock().stats()).finish()
    }
}
