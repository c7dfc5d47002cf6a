//! Helping waits, which run queued tasks on the waiting thread instead of blocking it.
//!
//! A wait first tries to take the awaited task out of the queue. If callbacks will end that task, the
//! wait tries the tasks that it depends on. If another thread is running the task, the wait may run the
//! waiter's own other children. The wait sleeps only when nothing of that kind is left.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::ActiveObserver;
use crate::core::callback::run_deferred;
use crate::core::task::{Body, Job, TaskRef};
use crate::core::wait::TaskWait;
use crate::core::{Core, Locked, Shared, current};
use crate::error::Outcome;
use crate::observer::{Observer, WaitKind};
use crate::origin::CallSite;
use crate::sleepers::{Deadline, Sleepers};
use crate::sync::Backend;

impl<B: Backend> TaskRef<B> {
    /// Blocks until the task has ended or `has_other_work` returns true, and says whether the task
    /// has ended. `has_other_work` is called under the mutex before each sleep. Its argument is the
    /// set of sleepers to wake when its answer changes.
    pub fn block_unless(
        &self,
        at: CallSite,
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
    pub fn wait(&self, at: CallSite, help: WaitKind) {
        self.wait_or(at, help, |body| self.core.end(body, None));
    }

    /// Waits for the outcome of a task that has no other waiter and no callback. If this thread
    /// runs the task, no other thread has to be told, which saves a critical section.
    #[inline]
    pub fn wait_alone<T: 'static>(&self, at: CallSite, help: WaitKind) -> Option<Outcome<T>> {
        let mut outcome = None;
        self.wait_or(at, help, |_| self.task.run_into(&self.core, &mut outcome));
        outcome.or_else(|| self.take_outcome())
    }

    #[inline(always)]
    fn wait_or(&self, at: CallSite, help: WaitKind, run_here: impl FnOnce(Body<B>)) {
        ActiveObserver::waits(self.ticket(), help, at);
        if self.ended_at_creation || !current::is_working::<B>() {
            self.block(at, Deadline::NEVER);
            return;
        }
        run_deferred::<B>();
        match self.claim_or_lock() {
            Ok(body) => run_here(body),
            Err(shared) => self.wait_for_dependencies(
                at,
                help,
                self.sleep_or_list_dependencies(shared, at, help),
            ),
        }
    }

    /// Runs every queued task among `dependencies` and their own dependencies, before it sleeps on
    /// any of those tasks.
    fn wait_for_dependencies(&self, at: CallSite, help: WaitKind, mut dependencies: Vec<Self>) {
        if dependencies.is_empty() {
            return;
        }
        // Each task in this list comes after the task that depends on it.
        let mut unfinished = vec![self.clone()];
        loop {
            dependencies.reverse();
            while let Some(dependency) = dependencies.pop() {
                if let Some(further) = dependency.help_or_list_dependencies() {
                    dependencies.extend(further.into_iter().rev());
                    unfinished.push(dependency);
                }
            }
            let Some(task) = unfinished.last() else { return };
            run_deferred::<B>();
            dependencies = task.sleep_or_list_dependencies(task.core.lock(), at, help);
            if dependencies.is_empty() {
                unfinished.pop();
            }
        }
    }

    /// Returns the tasks to wait for before this task, or an empty list once this task has ended.
    fn sleep_or_list_dependencies(
        &self,
        mut shared: Locked<'_, B>,
        at: CallSite,
        help: WaitKind,
    ) -> Vec<Self> {
        let mut wait = TaskWait::new(self, at, Deadline::NEVER);
        while !self.has_ended(&shared) {
            let dependencies = shared.watchers(&*self.task).take_dependencies();
            if !dependencies.is_empty() {
                return dependencies;
            }
            match (help == WaitKind::HelpChildren).then(pool_with_children::<B>).flatten() {
                Some(home) if Arc::ptr_eq(&home, &self.core) => home.help_child(&mut shared),
                Some(home) => shared.unlocked(|| home.help_child(&mut home.lock())),
                None => wait.sleep(&mut shared),
            }
        }
        Vec::new()
    }

    /// Runs the task on this thread if the task is queued in a pool that this thread is working
    /// for. Says whether the task is now known to have ended.
    pub fn help(&self) -> bool {
        self.ended_at_creation
            || (current::is_working_for(&self.core) && self.help_or_list_dependencies().is_none())
    }

    /// Runs the task on this thread if that is allowed. If the task has still not ended, returns
    /// its dependencies.
    fn help_or_list_dependencies(&self) -> Option<Vec<Self>> {
        if self.ended_at_creation {
            return None;
        }
        match self.claim_or_lock() {
            Ok(body) => self.core.end(body, None),
            Err(shared) if self.has_ended(&shared) => {}
            Err(shared) => return Some(shared.watchers(&*self.task).take_dependencies()),
        }
        None
    }

    /// Takes the task out of the queue for this thread to run. If that is not possible, returns the
    /// guard of the pool's mutex.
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
    /// Runs the oldest queued child that the innermost active task may still wait for, and that no
    /// idle worker is about to take.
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

    /// Whether `job` belongs to this family, and has a handle that has been neither dropped nor
    /// given a callback.
    fn is_held_child(&self, job: &Job<B>, of: u64) -> bool {
        let Body::Tracked { task, family, .. } = &job.body else { return false };
        *family == of
            && !task.header().abandoned.load(Relaxed)
            && self.watchers(&**task).callback.is_none()
    }
}

/// The pool in which the innermost active task may still have queued children for this thread to run.
fn pool_with_children<B: Backend>() -> Option<Arc<Core<B>>> {
    current::innermost(None).filter(|core| {
        current::with_children(core, |it| it.family != 0 && it.next <= it.last) == Some(true)
    })
}
