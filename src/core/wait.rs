//! Waiting for a task, and running queued ones meanwhile.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::callback::run_deferred;
use super::task::{Body, Job, TaskRef};
use super::waiting::{Awaited, Waiting};
use super::{Core, Locked, Shared, current};
use crate::ActiveObserver;
use crate::error::Outcome;
use crate::observer::{Observer, WaitKind};
use crate::origin::Place;
use crate::sleepers::{Deadline, Sleepers};
use crate::sync::Backend;

/// How long a waiter yields before it sleeps.
const SPIN: Duration = Duration::from_micros(10);

/// One blocking call on one task.
struct TaskWait<'a, B: Backend> {
    task: &'a TaskRef<B>,
    waiting: Waiting<B>,
    may_spin: bool,
}

impl<'a, B: Backend> TaskWait<'a, B> {
    fn new(task: &'a TaskRef<B>, at: Place, deadline: Deadline) -> Self {
        Self { task, waiting: Waiting::new(at, deadline), may_spin: task.core.config.spins }
    }

    fn spin(&mut self) {
        self.may_spin = false;
        self.task.spin(SPIN);
    }

    /// Spins the first time, and sleeps after that.
    fn sleep(&mut self, shared: &mut Locked<'_, B>) {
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

    /// Spins briefly, without yielding. For a short task that costs less than being woken.
    pub fn pause(&self) {
        if self.core.config.spins {
            self.spin(Duration::ZERO);
        }
    }

    pub fn is_finished(&self) -> bool {
        run_deferred::<B>();
        self.born_ended || self.has_ended(&self.core.lock())
    }

    /// Blocks until the task has ended, and says whether it has.
    pub fn block(&self, at: Place, deadline: Deadline) -> bool {
        ActiveObserver::waits(self.ticket(), deadline.wait_kind(), at);
        if self.born_ended {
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

    /// Blocks until the task has ended or `has_other_work` is true, and says whether it has ended.
    /// `has_other_work` is called under the mutex before each sleep, with the sleepers to wake when
    /// its answer changes.
    pub fn block_unless(
        &self,
        at: Place,
        has_other_work: impl Fn(Arc<Sleepers<B>>) -> bool,
    ) -> bool {
        run_deferred::<B>();
        let (mut wait, mut shared) = (TaskWait::new(self, at, Deadline::NEVER), self.core.lock());
        while !self.has_ended(&shared) {
            if !wait.may_spin && has_other_work(shared.waiters_of(&*self.task)) {
                return false;
            }
            wait.sleep(&mut shared);
        }
        true
    }

    /// Waits until the task has ended, helping if this thread is inside some pool's work.
    pub fn wait(&self, at: Place, help: WaitKind) {
        self.wait_or(at, help, |body| self.core.end(body, None));
    }

    /// Waits for the outcome of a task to which this is the only reference. If this thread runs the
    /// task, no other thread has to be told, which saves a critical section.
    #[inline]
    pub fn wait_alone<T: 'static>(&self, at: Place, help: WaitKind) -> Option<Outcome<T>> {
        let mut outcome = None;
        self.wait_or(at, help, |_| self.task.run_into(&self.core, &mut outcome));
        outcome.or_else(|| self.take_outcome())
    }

    #[inline(always)]
    fn wait_or(&self, at: Place, help: WaitKind, run_here: impl FnOnce(Body<B>)) {
        ActiveObserver::waits(self.ticket(), help, at);
        if self.born_ended || !current::is_working::<B>() {
            self.block(at, Deadline::NEVER);
            return;
        }
        run_deferred::<B>();
        match self.claim_or_lock() {
            Ok(body) => run_here(body),
            Err(shared) => self.wait_for_needs(at, help, self.sleep_or_needs(shared, at, help)),
        }
    }

    /// Runs every queued task among `needs` and their own needs, before it sleeps on any of them.
    fn wait_for_needs(&self, at: Place, help: WaitKind, mut needs: Vec<Self>) {
        if needs.is_empty() {
            return;
        }
        // Each task in this list comes after the task that needs it.
        let mut unfinished = vec![self.clone()];
        loop {
            needs.reverse();
            while let Some(need) = needs.pop() {
                if let Some(further) = need.help_or_needs() {
                    needs.extend(further.into_iter().rev());
                    unfinished.push(need);
                }
            }
            let Some(task) = unfinished.last() else { return };
            run_deferred::<B>();
            needs = task.sleep_or_needs(task.core.lock(), at, help);
            if needs.is_empty() {
                unfinished.pop();
            }
        }
    }

    /// Returns the tasks to wait for before this one, or none once it has ended.
    fn sleep_or_needs(&self, mut shared: Locked<'_, B>, at: Place, help: WaitKind) -> Vec<Self> {
        let mut wait = TaskWait::new(self, at, Deadline::NEVER);
        while !self.has_ended(&shared) {
            let needs = shared.progress(&*self.task).take_needs();
            if !needs.is_empty() {
                return needs;
            }
            match (help == WaitKind::HelpChildren).then(current::pool_with_children::<B>).flatten()
            {
                Some(home) if Arc::ptr_eq(&home, &self.core) => home.help_child(&mut shared),
                Some(home) => shared.unlocked(|| home.help_child(&mut home.lock())),
                None => wait.sleep(&mut shared),
            }
        }
        Vec::new()
    }

    /// Runs the task here if it is queued in a pool that this thread is working for. Says whether
    /// it is now known to have ended.
    pub fn help(&self) -> bool {
        self.born_ended || (current::is_working_for(&self.core) && self.help_or_needs().is_none())
    }

    /// Runs the task here if it can. Unless it has then ended, returns its needs.
    fn help_or_needs(&self) -> Option<Vec<Self>> {
        if self.born_ended {
            return None;
        }
        match self.claim_or_lock() {
            Ok(body) => self.core.end(body, None),
            Err(shared) if self.has_ended(&shared) => {}
            Err(shared) => return Some(shared.progress(&*self.task).take_needs()),
        }
        None
    }

    /// Takes the task out of the queue for this thread to run, or else keeps the pool locked.
    #[inline(always)]
    fn claim_or_lock(&self) -> Result<Body<B>, Locked<'_, B>> {
        let may_help = current::is_working_for(&self.core);
        let mut shared = self.core.lock();
        match self.live_position(&shared).filter(|_| may_help) {
            Some(position) => Ok(shared.claim(position)),
            None => Err(shared),
        }
    }
}

impl<B: Backend> Core<B> {
    /// Runs the oldest queued child of the innermost frame that the frame may still wait for, and
    /// that no idle worker is about to take.
    fn help_child(self: &Arc<Self>, shared: &mut Locked<'_, B>) {
        let position = current::with_children(self, |children| {
            let queue = shared.state.queue();
            let first = queue.partition_point(|job| job.id.0 < children.next);
            let found = (first.max(shared.state.idle())..queue.len())
                .take_while(|&at| queue[at].id.0 <= children.last)
                .find(|&at| shared.is_held_child(&queue[at], children.family));
            children.next = found.map_or(children.last, |at| queue[at].id.0) + 1;
            found
        });
        if let Some(position) = position.flatten() {
            let body = shared.claim(position);
            shared.unlocked(|| {
                self.end(body, None);
                run_deferred::<B>();
            });
        }
    }
}

impl<B: Backend> Shared<B> {
    #[inline(always)]
    fn claim(&mut self, position: usize) -> Body<B> {
        self.totals.helped += 1;
        self.take_out(position)
    }

    /// Whether `job` is of this family, with a handle that is neither dropped nor given a callback.
    fn is_held_child(&self, job: &Job<B>, of: u64) -> bool {
        let Body::Tracked { task, family, .. } = &job.body else { return false };
        *family == of
            && !task.header().abandoned.load(Relaxed)
            && self.progress(&**task).callback.is_none()
    }
}
