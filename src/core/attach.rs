//! Attaching a callback to a task, and ending a task from a callback.

use std::sync::Arc;

use super::callback::{Callback, Gathering};
use super::task::TaskRef;
use super::{Core, Locked, Shared, current};
use crate::sync::Backend;

impl<B: Backend> TaskRef<B> {
    /// Makes `callback` the task's one callback, or hands it back if the task has ended.
    pub fn try_attach(&self, callback: Callback) -> Option<Callback> {
        if self.born_ended {
            return Some(callback);
        }
        // A waker that this replaces is dropped after unlocking (L2).
        let replaced = self.attach_locked(&self.core.lock(), callback);
        replaced.err()
    }

    /// Returns the waker that `callback` replaces, or as an error `callback` if it comes too late.
    fn attach_locked(
        &self,
        shared: &Shared<B>,
        callback: Callback,
    ) -> Result<Option<Callback>, Callback> {
        if self.has_ended(shared) {
            return Err(callback);
        }
        Ok(shared.progress(&*self.task).callback.replace(callback))
    }

    /// Runs `callback` on behalf of `owner` when the task has ended: here and now, if it has.
    pub fn attach(&self, owner: &Arc<Core<B>>, callback: Callback) {
        if let Some(callback) = self.try_attach(self.prepare(owner, callback)) {
            self.core.run_callback(callback);
        }
    }

    /// A callback on another pool's task is still the work of `owner`, and of the pool whose work
    /// attaches it (L4).
    pub fn prepare(&self, owner: &Arc<Core<B>>, mut callback: Callback) -> Callback {
        if !Arc::ptr_eq(owner, &self.core) {
            callback = owner.adopt(callback);
        }
        match current::innermost(Some(&self.core)) {
            Some(attacher) if !Arc::ptr_eq(&attacher, owner) => attacher.adopt(callback),
            _ => callback,
        }
    }

    /// Tells a waiter that this task now depends on `dependency`.
    pub fn depend_on(&self, dependency: Self) {
        let shared = self.core.lock();
        let mut progress = shared.progress(&*self.task);
        progress.add_need(dependency);
        let waiters = progress.waiters.take();
        drop(progress);
        if let Some(waiters) = waiters {
            waiters.wake_all();
        }
    }

    /// Marks a task that callbacks end as ended, and returns its own callback.
    pub fn mark_ended(&self) -> Option<Callback> {
        let mut shared = self.core.lock();
        // Letting go of these now keeps a long chain from being dropped recursively.
        let needs = shared.progress(&*self.task).take_needs();
        let callback = shared.mark_ended(&*self.task);
        drop(shared);
        drop(needs);
        callback
    }
}

impl<B: Backend> Core<B> {
    /// Has each of `tasks` arrive, when it ends, at a gathering that `make` is told the size of. The
    /// last cannot arrive before `keep` has them. This pool's own take one critical section at most.
    pub fn gather<H, G: Gathering + 'static>(
        self: &Arc<Self>,
        tasks: Vec<H>,
        task_of: impl Fn(&H) -> &TaskRef<B>,
        make: impl FnOnce(usize) -> G,
        keep: impl FnOnce(&G, Vec<H>),
    ) {
        let is_from_here = current::innermost(Some(self)).is_none();
        let is_own = |task: &&TaskRef<B>| is_from_here && Arc::ptr_eq(&task.core, self);
        // With no task of its own to hold back, this thread arrives in the place of one.
        let mut arrivals = usize::from(!tasks.iter().map(&task_of).any(|task| is_own(&task)));
        let gathering = Arc::new(make(tasks.len() + arrivals));
        let arrival = || Callback::Arrive(gathering.clone());
        for task in tasks.iter().map(&task_of).filter(|task| !is_own(task)) {
            task.attach(self, arrival());
        }
        let mut replaced = Vec::new();
        let mut shared: Option<Locked<'_, B>> = None;
        for task in tasks.iter().map(&task_of).filter(is_own) {
            let attach =
                || task.attach_locked(shared.get_or_insert_with(|| self.lock()), arrival());
            match (!task.born_ended).then(attach) {
                Some(Ok(waker)) => replaced.extend(waker),
                Some(Err(_)) | None => arrivals += 1,
            }
        }
        keep(&gathering, tasks);
        let is_last = arrivals > 0 && gathering.arrive(arrivals);
        drop(shared);
        if is_last {
            self.run_callback(Callback::Gathered(gathering));
        }
    }
}
