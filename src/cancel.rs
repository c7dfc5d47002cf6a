//! Taking tasks out of the queue without running them: `cancel`, `remove`, `purge` and `shutdown_now`.

use std::sync::Arc;

use crate::core::task::{Body, Job, TaskId, TaskRef};
use crate::core::{Core, Locked};
use crate::error::TaskError;
use crate::sync::Backend;

impl<B: Backend> Core<B> {
    pub fn shutdown_now(self: &Arc<Self>) -> Vec<TaskId> {
        let mut shared = self.lock();
        shared.close();
        let drained = shared.state.remove_all(|_| true);
        let ids = drained.iter().map(|job| job.id).collect();
        self.withdraw(shared, drained.into_iter().map(|job| job.body), || TaskError::Drained);
        ids
    }

    pub fn purge(&self) -> Vec<TaskId> {
        let mut shared = self.lock();
        let purged = shared.state.remove_all(|job| matches!(job.body, Body::Cancelled));
        shared.wake_submitters();
        purged.iter().map(|job| job.id).collect()
    }

    /// Ends jobs that have left the queue without running. All the jobs are resolved before any
    /// callback runs, because a callback may wait for another of the jobs.
    fn withdraw(
        self: &Arc<Self>,
        shared: Locked<'_, B>,
        bodies: impl IntoIterator<Item = Body<B>>,
        error: fn() -> TaskError,
    ) {
        self.work_here(shared, || {
            let live = bodies.into_iter().filter(|body| !matches!(body, Body::Cancelled));
            let ended: Vec<_> = live.map(|body| body.end(self, Some(error()))).collect();
            let mut shared = self.lock();
            shared.totals.withdrawn += ended.len() as u64;
            let tasks = ended.iter().flatten();
            let callbacks: Vec<_> = tasks.filter_map(|task| shared.mark_ended(&**task)).collect();
            drop(shared);
            callbacks.into_iter().for_each(|callback| self.run_callback(callback));
        });
    }
}

impl<B: Backend> TaskRef<B> {
    /// Drops the task if it is queued, and says whether it was queued. The task's slot stays taken.
    pub fn cancel(&self) -> bool {
        let mut shared = self.core.lock();
        let (Some(position), Some(id)) = (self.live_position(&shared), self.id) else {
            return false;
        };
        let job = shared.state.replace_at(position, Job { id, body: Body::Cancelled });
        self.core.withdraw(shared, [job.body], || TaskError::Cancelled);
        true
    }

    /// Drops the task if it is queued, frees its slot, and says whether the task had a slot.
    pub fn remove(&self) -> bool {
        let mut shared = self.core.lock();
        let Some(position) = self.position(&shared) else { return false };
        let body = shared.take_out(position);
        self.core.withdraw(shared, [body], || TaskError::Removed);
        true
    }
}
