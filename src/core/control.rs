//! Operations that change or wait for the pool as a whole, and that take tasks out of it unrun.

use std::io::ErrorKind;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::callback::run_deferred;
use super::task::{Body, Job, TaskId, TaskRef};
use super::waiting::{Awaited, Waiting};
use super::{Core, Locked, Shared};
use crate::error::TaskError;
use crate::observer::Observer;
use crate::origin::Place;
use crate::sleepers::Deadline;
use crate::sync::Backend;

impl<B: Backend> Core<B> {
    /// Starts up to `wanted` idle core workers, and returns how many it started.
    pub fn prestart(
        self: &Arc<Self>,
        shared: &mut Shared<B>,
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
        let (core, max) = self.observer.sized(core, max);
        let mut shared = self.lock();
        shared.state.resize(core, max);
        self.max_workers.store(max, Relaxed);
        shared.idle_workers.wake_all();
        shared.wake_submitters();
        let wanted = shared.state.queue().len() + shared.join_stacks.len();
        self.prestart(&mut shared, wanted).map(drop)
    }

    pub fn shutdown(&self) {
        let mut shared = self.lock();
        shared.close();
        shared.announce_if_idle();
    }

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

    /// Ends jobs that have left the queue unrun. All of them are resolved before any callback runs,
    /// because a callback may wait for one of the others.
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

    /// Waits for a moment at which the pool has no work, and says whether one came.
    pub fn wait_idle(self: &Arc<Self>, at: Place, deadline: Deadline) -> bool {
        self.observer.waits_for_pool(at);
        run_deferred::<B>();
        let (mut waiting, mut shared) = (Waiting::new(at, deadline), self.lock());
        let (before, sleepers) = (shared.times_idle, Arc::clone(&shared.awaiting_idle));
        let has_come = |shared: &Shared<B>| shared.is_idle() || shared.times_idle != before;
        while !has_come(&shared) && !waiting.timed_out {
            waiting.sleep(&mut shared, &sleepers, || Awaited::Idle(Arc::clone(self)));
        }
        has_come(&shared)
    }

    pub fn await_termination(self: &Arc<Self>, at: Place, deadline: Deadline) -> bool {
        self.observer.waits_for_pool(at);
        run_deferred::<B>();
        let (mut waiting, mut shared) = (Waiting::new(at, deadline), self.lock());
        let sleepers = Arc::clone(&shared.awaiting_termination);
        while !shared.terminated && !waiting.timed_out {
            waiting.sleep(&mut shared, &sleepers, || Awaited::Idle(Arc::clone(self)));
        }
        shared.terminated
    }

    /// Lets the pool close once its work has ended. With `join`, also waits for that and joins the
    /// workers.
    pub fn drain(self: &Arc<Self>, join: bool) {
        join.then(|| self.observer.waits_for_pool(self.config.origin.at));
        run_deferred::<B>();
        let mut shared = self.lock();
        shared.draining = true;
        shared.wake_submitters();
        shared.announce_if_idle();
        let mut waiting = Waiting::new(self.config.origin.at, Deadline::NEVER);
        let sleepers = Arc::clone(&shared.awaiting_termination);
        while join && !shared.terminated && !shared.drop_gives_way {
            waiting.sleep(&mut shared, &sleepers, || Awaited::Drop(Arc::clone(self)));
        }
        if join && shared.terminated {
            let (threads, retired) = (mem::take(&mut shared.threads), shared.retired.take());
            drop(shared);
            threads.into_values().map(|(thread, _)| thread).chain(retired).for_each(B::join);
        }
    }

    pub fn stop_waiting_in_drop(&self) {
        let mut shared = self.lock();
        shared.drop_gives_way = true;
        shared.awaiting_termination.wake_all();
    }
}

impl<B: Backend> TaskRef<B> {
    /// Drops the task if it is queued, leaves its slot taken, and says whether it did.
    pub fn cancel(&self) -> bool {
        let mut shared = self.core.lock();
        let (Some(position), Some(id)) = (self.live_position(&shared), self.id) else {
            return false;
        };
        let job = shared.state.replace_at(position, Job { id, body: Body::Cancelled });
        self.core.withdraw(shared, [job.body], || TaskError::Cancelled);
        true
    }

    /// Drops the task if it is queued, frees its slot, and says whether it had a slot.
    pub fn remove(&self) -> bool {
        let mut shared = self.core.lock();
        let Some(position) = self.position(&shared) else { return false };
        let body = shared.take_out(position);
        self.core.withdraw(shared, [body], || TaskError::Removed);
        true
    }
}

impl<B: Backend> Shared<B> {
    /// Takes the job at `position` out of the queue, and offers its slot to a waiting submitter.
    #[inline(always)]
    pub(super) fn take_out(&mut self, position: usize) -> Body<B> {
        let job = self.state.remove_at(position).expect("the position is in the queue");
        self.offer_room();
        job.body
    }
}
