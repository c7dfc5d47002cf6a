//! Operations on the pool as a whole: sizing, purging, shutdown and termination.

use std::io::ErrorKind;
use std::mem;
use std::sync::Arc;

use super::callback::run_deferred;
use super::sleepers::Deadline;
use super::task::{Body, TaskId};
use super::{Core, Guard, context};
use crate::error::TaskError;
use crate::stats::Stats;
use crate::sync::Backend;

impl<B: Backend> Core<B> {
    pub fn stats(&self) -> Stats {
        self.lock().stats()
    }

    pub fn queued(&self) -> Vec<TaskId> {
        self.lock().state.queue().iter().map(|job| job.id).collect()
    }

    /// Starts up to `wanted` idle core workers, and returns how many.
    pub fn prestart(self: &Arc<Self>, wanted: usize) -> Result<usize, ErrorKind> {
        self.prestart_locked(&mut self.lock(), wanted)
    }

    fn prestart_locked(
        self: &Arc<Self>,
        shared: &mut Guard<'_, B>,
        wanted: usize,
    ) -> Result<usize, ErrorKind> {
        let mut started = 0;
        while started < wanted && shared.state.prestart() {
            self.start_idle_worker(shared)?;
            started += 1;
        }
        Ok(started)
    }

    pub fn resize(self: &Arc<Self>, core: usize, max: usize) -> Result<(), ErrorKind> {
        let mut shared = self.lock();
        shared.state.resize(core, max);
        shared.idle_workers.wake_all();
        shared.wake_submitters();
        let backlog = shared.state.queue().len();
        self.prestart_locked(&mut shared, backlog).map(drop)
    }

    pub fn purge(&self) -> Vec<TaskId> {
        let mut shared = self.lock();
        let purged = shared.state.remove_all(|job| matches!(job.body, Body::Cancelled));
        shared.wake_submitters();
        purged.iter().map(|job| job.id).collect()
    }

    pub fn shutdown(&self) {
        let mut shared = self.lock();
        shared.close();
        shared.settle();
    }

    pub fn shutdown_now(self: &Arc<Self>) -> Vec<TaskId> {
        let mut shared = self.lock();
        shared.close();
        let drained = shared.state.remove_all(|_| true);
        let ids = drained.iter().map(|job| job.id).collect();
        self.withdraw(shared, drained.into_iter().map(|job| job.body), || TaskError::Drained);
        ids
    }

    /// Ends jobs that have left the queue unrun. All are resolved before any callback runs, as a
    /// callback may wait for one of the others.
    pub(super) fn withdraw(
        self: &Arc<Self>,
        shared: Guard<'_, B>,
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

    pub fn await_termination(&self, deadline: Deadline) -> bool {
        run_deferred::<B>();
        self.terminated_by(self.lock(), deadline).terminated
    }

    fn terminated_by<'a>(&'a self, mut shared: Guard<'a, B>, deadline: Deadline) -> Guard<'a, B> {
        let mut timed_out = false;
        while !shared.terminated && !timed_out {
            (shared, timed_out) =
                self.sleep(shared, |shared| &mut shared.awaiting_termination, deadline);
        }
        shared
    }

    /// Lets the pool close once its work has ended. With `join`, waits for that and joins the
    /// workers, unless this thread is part of that work.
    pub fn drain(&self, join: bool) {
        run_deferred::<B>();
        let mut shared = self.lock();
        shared.draining = true;
        shared.wake_submitters();
        shared.settle();
        if join && !context::is_working_for(self) {
            let mut shared = self.terminated_by(shared, Deadline::NEVER);
            let (threads, retired) = (mem::take(&mut shared.threads), shared.retired.take());
            drop(shared);
            threads.into_values().chain(retired).for_each(B::join);
        }
    }
}
