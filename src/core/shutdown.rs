//! How a pool becomes idle, closes and terminates, and how threads wait for those moments.

use std::mem;
use std::sync::Arc;

use super::callback::run_deferred;
use super::waiting::{Awaited, BlockingCall};
use super::{Core, Shared};
use crate::observer::Observer;
use crate::origin::CallSite;
use crate::sleepers::Deadline;
use crate::sync::Backend;

impl<B: Backend> Core<B> {
    pub fn shutdown(&self) {
        let mut shared = self.lock();
        shared.close();
        shared.announce_if_idle();
    }

    /// Waits for a moment at which the pool has no work, and says whether such a moment came in
    /// time.
    pub fn wait_idle(self: &Arc<Self>, at: CallSite, deadline: Deadline) -> bool {
        self.observer.waits_for_pool(at);
        run_deferred::<B>();
        let (mut waiting, mut shared) = (BlockingCall::new(at, deadline), self.lock());
        let (before, sleepers) = (shared.times_idle, Arc::clone(&shared.awaiting_idle));
        let has_been_idle = |shared: &Shared<B>| shared.is_idle() || shared.times_idle != before;
        while !has_been_idle(&shared) && !waiting.timed_out {
            waiting.sleep(&mut shared, &sleepers, || Awaited::Idle(Arc::clone(self)));
        }
        has_been_idle(&shared)
    }

    pub fn await_termination(self: &Arc<Self>, at: CallSite, deadline: Deadline) -> bool {
        self.observer.waits_for_pool(at);
        run_deferred::<B>();
        let (mut waiting, mut shared) = (BlockingCall::new(at, deadline), self.lock());
        let sleepers = Arc::clone(&shared.awaiting_termination);
        while !shared.terminated && !waiting.timed_out {
            waiting.sleep(&mut shared, &sleepers, || Awaited::Idle(Arc::clone(self)));
        }
        shared.terminated
    }

    /// Lets the pool close once its work has ended. With `join`, the call also waits for the pool
    /// to terminate, and joins the workers.
    pub fn drain(self: &Arc<Self>, join: bool) {
        join.then(|| self.observer.waits_for_pool(self.config.origin.at));
        run_deferred::<B>();
        let mut shared = self.lock();
        shared.draining = true;
        shared.wake_submitters();
        shared.announce_if_idle();
        let mut waiting = BlockingCall::new(self.config.origin.at, Deadline::NEVER);
        let sleepers = Arc::clone(&shared.awaiting_termination);
        while join && !shared.terminated && !shared.drop_is_in_cycle {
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
        shared.drop_is_in_cycle = true;
        shared.awaiting_termination.wake_all();
    }
}

impl<B: Backend> Shared<B> {
    pub fn close(&mut self) {
        self.state.close();
        self.idle_workers.wake_all();
        self.wake_submitters();
    }

    fn is_idle(&self) -> bool {
        self.external_work == 0
            && self.state.queue().is_empty()
            && self.state.idle() == self.state.alive()
    }

    /// Every change that may leave the pool without work calls this method. If the pool has no
    /// work, the method wakes the threads that wait for an idle pool, closes a dropped pool, and
    /// terminates a closed pool that has no workers.
    pub(super) fn announce_if_idle(&mut self) {
        if !self.is_idle() {
            return;
        }
        self.times_idle += 1;
        self.awaiting_idle.wake_all();
        if self.draining {
            self.close();
        }
        if self.state.is_closed() && self.state.alive() == 0 {
            self.terminated = true;
            self.awaiting_termination.wake_all();
        }
    }
}
