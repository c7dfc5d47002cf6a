//! Blocking until a task has ended. The waits that run queued tasks are in [`crate::help`].

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Locked;
use super::callback::run_deferred;
use super::task::TaskRef;
use super::waiting::{Awaited, BlockingCall};
use super::worker::SPIN;
use crate::ActiveObserver;
use crate::observer::Observer;
use crate::origin::CallSite;
use crate::sleepers::Deadline;
use crate::sync::Backend;

/// One blocking call on one task.
pub struct TaskWait<'a, B: Backend> {
    task: &'a TaskRef<B>,
    waiting: BlockingCall<B>,
    pub may_spin: bool,
}

impl<'a, B: Backend> TaskWait<'a, B> {
    pub fn new(task: &'a TaskRef<B>, at: CallSite, deadline: Deadline) -> Self {
        Self { task, waiting: BlockingCall::new(at, deadline), may_spin: task.core.config.spins }
    }

    fn spin(&mut self) {
        self.may_spin = false;
        self.task.spin(SPIN);
    }

    /// Spins the first time, and sleeps after that.
    pub fn sleep(&mut self, shared: &mut Locked<'_, B>) {
        if self.may_spin {
            return shared.unlocked(|| self.spin());
        }
        let (task, sleepers) = (self.task, shared.waiters_of(&*self.task.task));
        self.waiting.sleep(shared, &sleepers, || Awaited::Tasks(vec![task.clone()]));
    }
}

impl<B: Backend> TaskRef<B> {
    fn spin(&self, yield_for: Duration) {
        let ended = &self.task.header().ended;
        B::spin_until(yield_for, || ended.load(Relaxed));
    }

    /// Spins briefly, without yielding. For a short task, the spin costs less than being woken.
    pub fn pause(&self) {
        if self.core.config.spins {
            self.spin(Duration::ZERO);
        }
    }

    pub fn is_finished(&self) -> bool {
        run_deferred::<B>();
        self.ended_at_creation || self.has_ended(&self.core.lock())
    }

    /// Blocks until the task has ended or the deadline has passed, and says whether the task has
    /// ended.
    pub fn block(&self, at: CallSite, deadline: Deadline) -> bool {
        ActiveObserver::waits(self.ticket(), deadline.wait_kind(), at);
        if self.ended_at_creation {
            return true;
        }
        run_deferred::<B>();
        let mut wait = TaskWait::new(self, at, deadline);
        if wait.may_spin && deadline == Deadline::NEVER {
            wait.spin();
        }
        wait.may_spin = false;
        let mut shared = self.core.lock();
        while !self.has_ended(&shared) && !wait.waiting.timed_out {
            wait.sleep(&mut shared);
        }
        self.has_ended(&shared)
    }
}
