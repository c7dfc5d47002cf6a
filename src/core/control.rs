//! Operations on the pool as a whole: sizing, shutdown, and waiting for its work to end.

use std::io::ErrorKind;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::callback::run_deferred;
use super::sleepers::Deadline;
use super::task::TaskId;
use super::waiting::{Awaited, Waiting};
use super::{Core, Shared};
use crate::origin::Place;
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
        #[cfg(feature = "record")]
        self.record.resize(core, max);
        let mut shared = self.lock();
        shared.state.resize(core, max);
        self.hints.max_workers.store(max, Relaxed);
        shared.idle_workers.wake_all();
        shared.wake_submitters();
        let backlog = shared.state.queue().len();
        self.prestart_locked(&mut shared, backlog).map(drop)
    }

    pub fn shutdown(&self) {
        let mut shared = self.lock();
        shared.close();
        shared.announce_if_idle();
    }

    /// Waits for a moment at which the pool has no work, and says whether one came.
    pub fn wait_idle(self: &Arc<Self>, at: Place, deadline: Deadline) -> bool {
        #[cfg(feature = "record")]
        self.record.wait_for_all(at);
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
        #[cfg(feature = "record")]
        self.record.wait_for_all(at);
        run_deferred::<B>();
        let (mut waiting, mut shared) = (Waiting::new(at, deadline), self.lock());
        let sleepers = Arc::clone(&shared.awaiting_termination);
        while !shared.terminated && !waiting.timed_out {
            waiting.sleep(&mut shared, &sleepers, || Awaited::Idle(Arc::clone(self)));
        }
        shared.terminated
    }

    /// Lets the pool close once its work has ended. With `join`, waits for that and joins the
    /// workers.
    pub fn drain(self: &Arc<Self>, join: bool) {
        #[cfg(feature = "record")]
        join.then(|| self.record.wait_for_all(self.config.origin.at));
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
            threads.into_values().chain(retired).for_each(B::join);
        }
    }

    pub(super) fn stop_waiting_in_drop(&self) {
        let mut shared = self.lock();
        shared.drop_gives_way = true;
        shared.awaiting_termination.wake_all();
    }
}
