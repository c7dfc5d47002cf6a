//! Attaching a callback to a task, and ending a task from a callback.

use std::sync::Arc;

use crate::core::callback::{Callback, Countdown};
use crate::core::task::TaskRef;
use crate::core::{Core, Locked, current};
use crate::sync::Backend;

impl<B: Backend> TaskRef<B> {
    /// Runs `callback` on behalf of `owner` when the task has ended: here and now, if it has.
    pub fn attach(&self, owner: &Arc<Core<B>>, callback: Callback) {
        if let Some(callback) = self.try_attach(self.prepare(owner, callback)) {
            self.core.run_callback(callback);
        }
    }

    /// Makes a callback on another pool's task count as work of `owner`, and of the pool whose work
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
        shared.progress(&*self.task).add_need(dependency);
        shared.wake_waiters(&*self.task);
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
    /// Attaches one countdown to all of `tasks`. `make` builds the countdown from its count, and
    /// `keep` stores the tasks in it before it can finish. All the tasks of this pool are attached in
    /// one critical section.
    pub fn count_down<H, G: Countdown + 'static>(
        self: &Arc<Self>,
        tasks: Vec<H>,
        task_of: impl Fn(&H) -> &TaskRef<B>,
        make: impl FnOnce(usize) -> G,
        keep: impl FnOnce(&G, Vec<H>),
    ) {
        let is_from_here = current::innermost(Some(self)).is_none();
        let is_own = |task: &&TaskRef<B>| is_from_here && Arc::ptr_eq(&task.core, self);
        // The mutex holds this pool's tasks back until `keep` has run. If there are none, this
        // thread counts as one more task instead.
        let mut arrivals = usize::from(!tasks.iter().map(&task_of).any(|task| is_own(&task)));
        let countdown = Arc::new(make(tasks.len() + arrivals));
        let arrival = || Callback::Arrive(countdown.clone());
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
        keep(&countdown, tasks);
        let is_last = arrivals > 0 && countdown.arrive(arrivals);
        drop(shared);
        if is_last {
            self.run_callback(Callback::Finish(countdown));
        }
    }
}
