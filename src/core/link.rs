//! Waiting for a task, helping it, withdrawing it, and attaching a callback to it.

use std::sync::Arc;

use super::callback::{Callback, run_deferred};
use super::sleepers::Deadline;
use super::task::{AnyTask, Body, Job, TaskId};
use super::{Core, Guard, Shared, context};
use crate::error::{Outcome, TaskError};
use crate::sync::Backend;

/// A reference to a task, whatever its result type.
pub struct Link<B: Backend> {
    /// The pool whose lock guards the task's progress.
    pub core: Arc<Core<B>>,
    pub task: Arc<dyn AnyTask<B>>,
    /// `None` for a task that is never queued, because callbacks end it.
    pub id: Option<TaskId>,
    /// It ended before this link was made, so there is nothing to lock or wait for.
    pub born_ended: bool,
}

impl<B: Backend> Clone for Link<B> {
    fn clone(&self) -> Self {
        Self { core: Arc::clone(&self.core), task: Arc::clone(&self.task), ..*self }
    }
}

impl<B: Backend> Link<B> {
    /// The outcome of a task that has ended, unless it has been taken.
    pub fn take_outcome<T: 'static>(&self) -> Option<Outcome<T>> {
        let mut outcome = None;
        self.task.take_outcome(&mut outcome);
        outcome
    }

    /// Blocks until the task has ended, and says whether it has.
    pub fn block(&self, deadline: Deadline) -> bool {
        if self.born_ended {
            return true;
        }
        run_deferred::<B>();
        let mut shared = self.core.lock();
        let mut timed_out = false;
        while !shared.progress(&*self.task).ended {
            if timed_out {
                return false;
            }
            (shared, timed_out) = self.sleep(shared, deadline);
        }
        true
    }

    /// Waits until the task has ended, going through what it depends on, oldest first, and
    /// running whatever is still queued in a pool that this thread is working for.
    pub fn wait(&self) {
        self.wait_or(|body| self.core.end(body, None));
    }

    /// Waits for the outcome of a task to which this is the only link. If this thread runs the
    /// task there is then nobody to tell, which saves a critical section.
    pub fn wait_alone<T: 'static>(&self) -> Option<Outcome<T>> {
        let mut outcome = None;
        self.wait_or(|_| self.task.run_into(&self.core, &mut outcome));
        outcome.or_else(|| self.take_outcome())
    }

    fn wait_or(&self, run_here: impl FnOnce(Body<B>)) {
        if !context::is_working::<B>() {
            self.block(Deadline::NEVER);
            return;
        }
        let mut needs = self.advance(run_here);
        if needs.is_empty() {
            return;
        }
        let mut unfinished = vec![self.clone()];
        loop {
            unfinished.extend(needs.into_iter().rev());
            let Some(link) = unfinished.last() else { return };
            needs = link.advance(|body| link.core.end(body, None));
            if needs.is_empty() {
                unfinished.pop();
            }
        }
    }

    /// Returns the tasks to wait for before this one, or none once it has ended.
    fn advance(&self, run_here: impl FnOnce(Body<B>)) -> Vec<Self> {
        if self.born_ended {
            return Vec::new();
        }
        run_deferred::<B>();
        let may_help = context::is_working_for(&self.core);
        let mut shared = self.core.lock();
        if may_help && let Some(body) = self.claim(&mut shared) {
            drop(shared);
            run_here(body);
            return Vec::new();
        }
        loop {
            let mut progress = shared.progress(&*self.task);
            if progress.ended || !progress.needs.is_empty() {
                return std::mem::take(&mut progress.needs);
            }
            drop(progress);
            shared = self.sleep(shared, Deadline::NEVER).0;
        }
    }

    /// Runs the task here if it is queued in a pool that this thread is working for.
    pub fn help(&self) {
        if !self.born_ended && context::is_working_for(&self.core) {
            let claimed = self.claim(&mut self.core.lock());
            if let Some(body) = claimed {
                self.core.end(body, None);
            }
        }
    }

    /// Takes the task out of the queue for this thread to run.
    fn claim(&self, shared: &mut Shared<B>) -> Option<Body<B>> {
        let position = self.position(shared).filter(|&position| shared.is_live(position))?;
        shared.totals.helped += 1;
        Some(shared.take_out(position))
    }

    fn sleep<'a>(&'a self, shared: Guard<'a, B>, deadline: Deadline) -> (Guard<'a, B>, bool) {
        let mut progress = shared.progress(&*self.task);
        let waiters = Arc::clone(progress.waiters.get_or_insert_with(|| Arc::new(B::condvar())));
        drop(progress);
        deadline.wait::<B, _>(&waiters, &self.core.shared, shared)
    }

    fn position(&self, shared: &Shared<B>) -> Option<usize> {
        let (id, queue) = (self.id?, shared.state.queue());
        // A waiter's children are nearly always among the newest tasks.
        let newest = queue.iter().rev().take(16).position(|job| job.id == id);
        match newest {
            Some(from_back) => Some(queue.len() - 1 - from_back),
            None => queue.binary_search_by_key(&id, |job| job.id).ok(),
        }
    }

    /// Drops the task if it is queued, leaving its slot taken, and says whether it did.
    pub fn cancel(&self) -> bool {
        let mut shared = self.core.lock();
        let position = self.position(&shared).filter(|&position| shared.is_live(position));
        let (Some(position), Some(id)) = (position, self.id) else { return false };
        let job = shared.state.replace_at(position, Job { id, body: Body::Cancelled });
        self.core.withdraw(shared, [job.body], || TaskError::Cancelled);
        true
    }

    /// Drops the task if it is queued, freeing its slot, and says whether it had one.
    pub fn remove(&self) -> bool {
        let mut shared = self.core.lock();
        let Some(position) = self.position(&shared) else { return false };
        let body = shared.take_out(position);
        self.core.withdraw(shared, [body], || TaskError::Removed);
        true
    }

    /// Makes `callback` the task's one callback, or hands it back if the task has ended.
    pub fn try_attach(&self, callback: Callback) -> Option<Callback> {
        if self.born_ended {
            return Some(callback);
        }
        let (ended, spare) = self.core.lock().attach(&*self.task, callback);
        spare.filter(|_| ended)
    }

    /// Runs `callback` when the task has ended: here and now, if it already has.
    pub fn attach(&self, callback: Callback) {
        if let Some(callback) = self.try_attach(self.prepare(&self.core, callback)) {
            self.core.run_callback(callback);
        }
    }

    /// Attaches a callback to each link on behalf of `owner`, locking once for each run of links
    /// into one pool. Returns the callbacks of those that have already ended.
    pub fn attach_each(
        links: &[Self],
        owner: &Arc<Core<B>>,
        make: impl Fn() -> Callback,
    ) -> Vec<Callback> {
        let (mut due, mut replaced) = (Vec::new(), Vec::new());
        for run in links.chunk_by(|a, b| Arc::ptr_eq(&a.core, &b.core)) {
            let callbacks: Vec<_> = run.iter().map(|link| link.prepare(owner, make())).collect();
            let mut shared = None;
            for (link, callback) in run.iter().zip(callbacks) {
                let (ended, spare) = if link.born_ended {
                    (true, Some(callback))
                } else {
                    shared.get_or_insert_with(|| link.core.lock()).attach(&*link.task, callback)
                };
                if ended { &mut due } else { &mut replaced }.extend(spare);
            }
        }
        due
    }

    /// A callback on another pool's task is still the work of `owner`, and of the pool whose work
    /// attaches it (L4).
    pub fn prepare(&self, owner: &Arc<Core<B>>, mut callback: Callback) -> Callback {
        if !Arc::ptr_eq(owner, &self.core) {
            callback = owner.adopt(callback);
        }
        match context::innermost(Some(&self.core)) {
            Some(attacher) if !Arc::ptr_eq(&attacher, owner) => attacher.adopt(callback),
            _ => callback,
        }
    }

    /// Tells a waiter that this task now depends on `dependency`.
    pub fn depend_on(&self, dependency: Self) {
        let shared = self.core.lock();
        let mut progress = shared.progress(&*self.task);
        progress.needs.push(dependency);
        let waiters = progress.waiters.take();
        drop(progress);
        if let Some(waiters) = waiters {
            B::notify_all(&waiters);
        }
    }

    /// Marks a task that callbacks end as ended, and returns its own callback.
    pub fn mark_ended(&self) -> Option<Callback> {
        let shared = self.core.lock();
        // Letting go of these now keeps a long chain from being dropped recursively.
        let needs = std::mem::take(&mut shared.progress(&*self.task).needs);
        let callback = shared.mark_ended(&*self.task);
        drop(shared);
        drop(needs);
        callback
    }
}

impl<B: Backend> Shared<B> {
    fn is_live(&self, position: usize) -> bool {
        !matches!(self.state.queue()[position].body, Body::Cancelled)
    }

    fn take_out(&mut self, position: usize) -> Body<B> {
        let job = self.state.remove_at(position).expect("the position is in the queue");
        self.offer_room();
        job.body
    }

    /// Says whether `task` has ended. If so `callback` comes back; if not, the waker that it
    /// replaces does, to be dropped after unlocking (L2).
    fn attach(&self, task: &dyn AnyTask<B>, callback: Callback) -> (bool, Option<Callback>) {
        let mut progress = self.progress(task);
        if progress.ended {
            (true, Some(callback))
        } else {
            (false, progress.callback.replace(callback))
        }
    }
}
