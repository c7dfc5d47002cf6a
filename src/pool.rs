//! The pool's owner.

use std::ops::Deref;
use std::time::Duration;
use std::{fmt, io};

use crate::builder::{Builder, Config, check_sizes};
use crate::core::Core;
use crate::core::sleepers::Deadline;
use crate::core::task::TaskId;
use crate::error::ConfigError;
use crate::spawner::Spawner;
use crate::state::Limits;
use crate::sync::{Backend, DefaultBackend};

/// A thread pool with `ThreadPoolExecutor`'s rules. It has all the methods of its [`Spawner`].
///
/// Dropping it waits until all accepted work has ended, and joins the workers. Until then tasks and
/// callbacks may still submit; other threads are rejected. A drop from inside the pool's own work
/// does not wait.
pub struct Pool<B: Backend = DefaultBackend> {
    spawner: Spawner<B>,
    join_on_drop: bool,
}

impl Pool {
    /// A pool with a worker for each CPU, a queue of 1,024 and
    /// [`CallerRuns`](crate::Policy::CallerRuns).
    pub fn new() -> Self {
        Self::builder().build().expect("the default settings are valid")
    }

    /// Starts from the default settings.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Default for Pool {
    fn default() -> Self {
        Self::new()
    }
}

impl<B: Backend> Pool<B> {
    pub(crate) fn start(limits: Limits, config: Config) -> Self {
        Self { spawner: Spawner { core: Core::new(limits, config) }, join_on_drop: true }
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
}

/// Managing the pool. A spawner can do this too, so that a task can shut its own pool down.
impl<B: Backend> Spawner<B> {
    /// Starts one idle worker if fewer than `core` are alive, and says whether it did.
    pub fn prestart(&self) -> io::Result<bool> {
        Ok(self.core.prestart(1)? == 1)
    }

    /// Starts idle workers until `core` are alive, and returns how many it started.
    pub fn prestart_all(&self) -> io::Result<usize> {
        Ok(self.core.prestart(usize::MAX)?)
    }

    /// Changes the worker limits. New core workers start at once for tasks that are queued. Workers
    /// above `max` exit after their current task, and those above `core` after the keep-alive.
    pub fn resize(&self, core: usize, max: usize) -> Result<(), ConfigError> {
        check_sizes(core, max)?;
        self.core.resize(core, max).map_err(ConfigError::SpawnFailed)
    }

    /// Frees the queue slots of [cancelled](crate::Handle::cancel) tasks, and lists those tasks.
    pub fn purge(&self) -> Vec<TaskId> {
        self.core.purge()
    }

    /// Rejects all new work, that of running tasks included, under every policy. Queued tasks still
    /// run. To let running tasks go on submitting, drop the pool instead.
    pub fn shutdown(&self) {
        self.core.shutdown();
    }

    /// Shuts down, and resolves every queued task with
    /// [`TaskError::Drained`](crate::TaskError::Drained). Lists what was queued, oldest first.
    /// Running tasks go on.
    pub fn shutdown_now(&self) -> Vec<TaskId> {
        self.core.shutdown_now()
    }

    /// Waits until the pool is shut down, all its work has ended and its workers have gone, and says
    /// whether that happened in time. From inside the pool's own work it cannot.
    #[must_use]
    pub fn await_termination(&self, timeout: Duration) -> bool {
        self.core.await_termination(Deadline::after::<B>(timeout))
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
            self.spawner.core.drain(self.join_on_drop);
        }
    }
}

impl<B: Backend> fmt::Debug for Pool<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.stats()).finish()
    }
}
