//! Watching, sizing and shutting down a pool.

use std::io;
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::core::task::TaskId;
use crate::core::{Shared, current};
use crate::error::ConfigError;
use crate::monitor::cycles;
use crate::observer::Observer;
use crate::sleepers::Deadline;
use crate::spawner::Spawner;
use crate::stats::Stats;
use crate::stuck::StuckReport;
use crate::sync::Backend;

/// These methods manage the pool. They belong to the spawner, so that a task can shut its own pool
/// down.
impl<B: Backend> Spawner<B> {
    /// A snapshot of the pool's counts.
    pub fn stats(&self) -> Stats {
        self.core.lock().stats()
    }

    /// The queued tasks, oldest first, cancelled ones included.
    pub fn queued(&self) -> Vec<TaskId> {
        self.core.lock().state.queue().iter().map(|job| job.id).collect()
    }

    /// Returns the cycle of waits that this pool's work is in or is waiting for, if there is such a
    /// cycle. This is the report that [`on_stuck`](crate::Builder::on_stuck) receives, and it suits
    /// a health endpoint. The call does not block, and knows only of waits that have lasted 0.4
    /// seconds.
    pub fn stuck(&self) -> Option<StuckReport> {
        cycles::find(&self.core)
    }

    /// Waits for a moment at which no task or callback is queued or running. The pool stays open.
    ///
    /// # Panics
    ///
    /// Panics if it is called inside the pool's own work, because the pool cannot become idle then.
    #[track_caller]
    pub fn wait_idle(&self) {
        assert!(!current::is_working_for(&self.core), "wait_idle inside the pool's own work");
        self.core.wait_idle(Location::caller(), Deadline::NEVER);
    }

    /// Waits like [`wait_idle`](Self::wait_idle), and says whether the pool became idle in time.
    #[must_use]
    #[track_caller]
    pub fn wait_idle_timeout(&self, timeout: Duration) -> bool {
        self.core.wait_idle(Location::caller(), Deadline::after::<B>(timeout))
    }

    /// Starts one idle worker if fewer than `core` are alive, and says whether it did.
    pub fn prestart(&self) -> io::Result<bool> {
        Ok(self.start_core_workers(&mut self.core.lock(), 1)? == 1)
    }

    /// Starts idle workers until `core` workers are alive, and returns how many it started.
    pub fn prestart_all(&self) -> io::Result<usize> {
        Ok(self.start_core_workers(&mut self.core.lock(), usize::MAX)?)
    }

    /// Changes the worker limits. New core workers start at once for tasks that are queued. Workers
    /// above `max` exit after their current task. Workers above `core` exit after the keep-alive.
    pub fn resize(&self, core: usize, max: usize) -> Result<(), ConfigError> {
        ConfigError::check_sizes(core, max)?;
        let (core, max) = self.core.observer.sized(core, max);
        let mut shared = self.core.lock();
        shared.state.resize(core, max);
        self.core.max_workers.store(max, Relaxed);
        shared.idle_workers.wake_all();
        shared.wake_submitters();
        let wanted = shared.state.queue().len() + shared.join_stacks.len();
        self.start_core_workers(&mut shared, wanted).map(drop).map_err(ConfigError::SpawnFailed)
    }

    /// Starts up to `wanted` idle core workers, and returns how many it started.
    fn start_core_workers(
        &self,
        shared: &mut Shared<B>,
        wanted: usize,
    ) -> Result<usize, io::ErrorKind> {
        let mut started = 0;
        while started < wanted && shared.state.prestart() {
            self.core.start_idle_worker(shared)?;
            started += 1;
        }
        Ok(started)
    }

    /// Frees the queue slots of [cancelled](crate::Handle::cancel) tasks, and lists those tasks.
    pub fn purge(&self) -> Vec<TaskId> {
        self.core.purge()
    }

    /// Rejects all new tasks under every policy, including the tasks that running tasks submit.
    /// Queued tasks still run. To let running tasks continue to submit, drop the pool instead.
    pub fn shutdown(&self) {
        self.core.shutdown();
    }

    /// Shuts the pool down, and resolves every queued task with
    /// [`TaskError::Drained`](crate::TaskError::Drained). Returns the ids of those tasks, oldest
    /// first. Running tasks continue.
    pub fn shutdown_now(&self) -> Vec<TaskId> {
        self.core.shutdown_now()
    }

    /// Waits until the pool is shut down, all its work has ended and its workers have exited. Says
    /// whether that happened in time. Inside the pool's own work, the call always times out.
    #[must_use]
    #[track_caller]
    pub fn await_termination(&self, timeout: Duration) -> bool {
        self.core.await_termination(Location::caller(), Deadline::after::<B>(timeout))
    }
}
