//! Watching, sizing and shutting down a pool.

use std::io;
use std::panic::Location;
use std::time::Duration;

use crate::core::current;
use crate::core::task::TaskId;
use crate::error::ConfigError;
use crate::monitor::cycles;
use crate::sleepers::Deadline;
use crate::spawner::Spawner;
use crate::stats::Stats;
use crate::stuck::StuckReport;
use crate::sync::Backend;

/// Managing the pool. A spawner can do this too, so that a task can shut its own pool down.
impl<B: Backend> Spawner<B> {
    /// A snapshot of the pool's counts.
    pub fn stats(&self) -> Stats {
        self.core.lock().stats()
    }

    /// The queued tasks, oldest first, cancelled ones included.
    pub fn queued(&self) -> Vec<TaskId> {
        self.core.lock().state.queue().iter().map(|job| job.id).collect()
    }

    /// The cycle of waits that this pool's work is in or is waiting for, if there is one: what
    /// [`on_stuck`](crate::Builder::on_stuck) is told, for a health endpoint. It does not block, and
    /// knows only of waits that have lasted 0.4 seconds.
    pub fn stuck(&self) -> Option<StuckReport> {
        cycles::find(&self.core)
    }

    /// Waits for a moment at which no task or callback is queued or running. The pool stays open.
    ///
    /// # Panics
    ///
    /// Inside the pool's own work, where that moment cannot come.
    #[track_caller]
    pub fn wait_idle(&self) {
        assert!(!current::is_working_for(&self.core), "wait_idle inside the pool's own work");
        self.core.wait_idle(Location::caller(), Deadline::NEVER);
    }

    /// Like [`wait_idle`](Self::wait_idle), but says whether the moment came in time.
    #[must_use]
    #[track_caller]
    pub fn wait_idle_timeout(&self, timeout: Duration) -> bool {
        self.core.wait_idle(Location::caller(), Deadline::after::<B>(timeout))
    }

    /// Starts one idle worker if fewer than `core` are alive, and says whether it did.
    pub fn prestart(&self) -> io::Result<bool> {
        Ok(self.core.prestart(&mut self.core.lock(), 1)? == 1)
    }

    /// Starts idle workers until `core` are alive, and returns how many it started.
    pub fn prestart_all(&self) -> io::Result<usize> {
        Ok(self.core.prestart(&mut self.core.lock(), usize::MAX)?)
    }

    /// Changes the worker limits. New core workers start at once for tasks that are queued. Workers
    /// above `max` exit after their current task, and those above `core` after the keep-alive.
    pub fn resize(&self, core: usize, max: usize) -> Result<(), ConfigError> {
        ConfigError::check_sizes(core, max)?;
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
    #[track_caller]
    pub fn await_termination(&self, timeout: Duration) -> bool {
        self.core.await_termination(Location::caller(), Deadline::after::<B>(timeout))
    }
}
