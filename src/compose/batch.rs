//! Submitting many tasks with few acquisitions of the pool's mutex.

use std::collections::VecDeque;
use std::panic::Location;
use std::sync::Arc;

use crate::core::Core;
use crate::core::task::Body;
use crate::error::{RejectReason, Rejected};
use crate::origin::CallSite;
use crate::spawner::Spawner;
use crate::sync::Backend;

/// The most tasks that are queued in one critical section.
const BATCH: usize = 256;

impl<B: Backend> Spawner<B> {
    /// Submits each task in order, as [`execute`](Self::execute) does, but takes the pool's lock
    /// once for many tasks. The call stops at a rejection, and returns the rejected task and all
    /// the tasks after it.
    ///
    /// The call reads ahead only as far as the iterator's `size_hint` promises. So if the iterator
    /// waits for its items, as a channel's iterator does, each task is submitted as soon as it
    /// arrives.
    #[track_caller]
    pub fn execute_all<F, I>(
        &self,
        tasks: I,
    ) -> Result<(), Rejected<impl Iterator<Item = F> + use<F, I, B>>>
    where
        F: FnOnce() + Send + 'static,
        I: IntoIterator<Item = F>,
    {
        let (mut tasks, at) = (tasks.into_iter().fuse(), Location::caller());
        let mut batch = VecDeque::new();
        loop {
            let size = tasks.size_hint().0.clamp(1, BATCH);
            batch.extend(tasks.by_ref().take(size).map(|task| self.untracked(task, at)));
            if batch.is_empty() {
                return Ok(());
            }
            if let Err(reason) = self.core.submit_all(&mut batch, at) {
                let task = batch.into_iter().map(Body::into_closure).chain(tasks);
                return Err(Rejected { reason, task });
            }
        }
    }
}

impl<B: Backend> Core<B> {
    /// Submits jobs without handles from the front of `jobs`. Consecutive jobs that only join the
    /// queue are submitted in one critical section. After a rejection, `jobs` holds the jobs that
    /// were not accepted.
    fn submit_all(
        self: &Arc<Self>,
        jobs: &mut VecDeque<Body<B>>,
        at: CallSite,
    ) -> Result<(), RejectReason> {
        while let Some(body) = jobs.pop_front() {
            let mut shared = self.lock();
            if shared.only_queues() {
                let mut accepted = self.enqueue(&mut shared, body.into());
                while !accepted.must_slow_down
                    && shared.only_queues()
                    && let Some(body) = jobs.pop_front()
                {
                    accepted = self.enqueue(&mut shared, body.into());
                }
                drop(shared);
                accepted.must_slow_down.then(|| self.slow_down(at));
            } else if let Err((reason, body)) = self.admit(shared, body, at) {
                jobs.push_front(body);
                return Err(reason);
            }
        }
        Ok(())
    }
}
