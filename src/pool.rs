//! The pool's owner.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::core::{Core, current};
use crate::spawner::Spawner;
use crate::sync::{Backend, DefaultBackend};

/// A thread pool. It has all the methods of its [`Spawner`].
///
/// Dropping it lets all accepted work end. Until then tasks and callbacks may still submit; other
/// threads are rejected. The drop waits for that and joins the workers, except inside a task or
/// callback of any pool, which that work might be waiting for. A task does wait for a pool that it
/// built itself, unless that wait turns out to be part of a cycle.
pub struct Pool<B: Backend = DefaultBackend> {
    spawner: Spawner<B>,
    join_on_drop: bool,
    /// The serial of the frame that built it, if one did.
    built_in: Option<u64>,
}

impl<B: Backend> Pool<B> {
    pub(crate) fn own(core: Arc<Core<B>>) -> Self {
        let spawner = Spawner { core, name: None };
        Self { spawner, join_on_drop: true, built_in: current::frame_serial::<B>() }
    }

    /// A way to submit that does not own the pool, for tasks and other threads.
    pub fn spawner(&self) -> Spawner<B> {
        self.spawner.clone()
    }

    /// Gives the pool up as a drop does, but without waiting: the workers exit once all accepted
    /// work has ended.
    pub fn detach(mut self) {
        self.join_on_drop = false;
    }

    fn may_wait_here(&self) -> bool {
        let is_builder =
            || self.built_in.is_some() && self.built_in == current::frame_serial::<B>();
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
