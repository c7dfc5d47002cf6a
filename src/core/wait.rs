//! Waiting for a task, and running queued ones meanwhile.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::callback::run_deferred;
use super::sleepers::{Deadline, Sleepers};
use super::task::{Body, Job, TaskRef};
use super::waiting::{Awaited, Waiting};
use super::{Core, Locked, Shared, current};
use crate::error::Outcome;
use crate::origin::Place;
use crate::sync::Backend;

/// How long a waiter yields before it sleeps.
const SPIN: Duration = Duration::from_micros(10);

/// Which queued tasks a wait runs, in the pools that its thread is working for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Help {
    /// The awaited task, and those whose ends it waits for.
    Needed,
    /// Those, and then, rather than sleep, the waiter's other children.
    Children,
}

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

    fn sleepers(&self, shared: &Shared<B>) -> Arc<Sleepers<B>> {
        Arc::clone(shared.progress(&*self.task.task).waiters.get_or_insert_with(Sleepers::new))
    }

    /// Spins the first time, and sleeps after that.
    fn sleep(&mut self, shared: &mut Locked<'_, B>) {
        if self.may_spin {
            return shared.unlocked(|| self.spin());
        }
        let (task, sleepers) = (self.task, self.sleepers(shared));
        self.waiting.sleep(shared, &sleepers, || Awaited::Tasks(vec![task.clone()]));
    }
}

impl<B: Backend> TaskRef<B> {
    fn spin(&self, yield_for: Duration) {
        let ended = &self.task.header().ended;
        B::spin_until(yield_for, || ended.load(Relaxed));
    }

    /// Gives a short task the chance to end, which costs less than to be woken. It never yields.
    pub fn pause(&self) {
        if self.core.config.spins && !self.born_ended && self.core.hints.backlogs.load(Relaxed) == 0
        {
            self.spin(Duration::ZERO);
        }
    }

    pub fn is_finished(&self) -> bool {
        run_deferred::<B>();
        self.born_ended || self.has_ended(&self.core.lock())
    }

    /// Blocks until the task has ended, and says whether it has.
    pub fn block(&self, at: Place, deadline: Deadline) -> bool {
        #[cfg(feature = "record")]
        self.ticket().wait(deadline.into(), at);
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

    /// Blocks until the task has ended or `is_called_away`, and says whether it has ended. That is
    /// asked under the pool's lock before each sleep, and shown whom to wake if its answer changes.
    pub fn block_unless(
        &self,
        at: Place,
        is_called_away: impl Fn(Arc<Sleepers<B>>) -> bool,
    ) -> bool {
        run_deferred::<B>();
        let (mut wait, mut shared) = (TaskWait::new(self, at, Deadline::NEVER), self.core.lock());
        while !self.has_ended(&shared) {
            if !wait.may_spin && is_called_away(wait.sleepers(&shared)) {
                return false;
            }
            wait.sleep(&mut shared);
        }
        true
    }

    /// Waits until the task has ended, helping if this thread is inside some pool's work.
    pub fn wait(&self, at: Place, help: Help) {
        self.wait_or(at, help, |body| self.core.end(body, None));
    }

    /// Waits for the outcome of a task to which this is the only reference. If this thread runs the
    /// task there is then nobody to tell, which saves a critical section.
    #[inline]
    pub fn wait_alone<T: 'static>(&self, at: Place, help: Help) -> Option<Outcome<T>> {
        let mut outcome = None;
        self.wait_or(at, help, |_| self.task.run_into(&self.core, &mut outcome));
        outcome.or_else(|| self.take_outcome())
    }

    #[inline(always)]
    fn wait_or(&self, at: Place, help: Help, run_here: impl FnOnce(Body<B>)) {
        #[cfg(feature = "record")]
        self.ticket().wait(help.into(), at);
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

    /// Runs all that is queued among `needs` and their own needs before it sleeps on any.
    fn wait_for_needs(&self, at: Place, help: Help, mut needs: Vec<Self>) {
        if needs.is_empty() {
            return;
        }
        // Each comes after the one that needs it.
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
    fn sleep_or_needs(&self, mut shared: Locked<'_, B>, at: Place, help: Help) -> Vec<Self> {
        let mut wait = TaskWait::new(self, at, Deadline::NEVER);
        while !self.has_ended(&shared) {
            let needs = shared.progress(&*self.task).take_needs();
            if !needs.is_empty() {
                return needs;
            }
            match (help == Help::Children).then(current::pool_with_children::<B>).flatten() {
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
    /// Runs the innermost frame's oldest queued child, if it has one that it may yet wait for and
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
        matches!(&job.body, Body::Tracked { task, family }
            if *family == of && !task.header().abandoned.load(Relaxed) && self.progress(&**task).callback.is_none())
    }
}
