//! Attaching a callback to a task, and ending a task from a callback.

use std::sync::Arc;

use crate::core::callback::{Callback, Countdown};
use crate::core::task::TaskRef;
use crate::core::{Core, Locked, current};
use crate::sync::Backend;

impl<B: Backend> TaskRef<B> {
    /// Runs `callback` as work of `owner` when the task has ended. If the task has already ended,
    /// the callback runs at once on this thread.
    pub fn attach(&self, owner: &Arc<Core<B>>, callback: Callback) {
        if let Some(callback) = self.try_attach(self.prepare(owner, callback)) {
            self.core.run_callback(callback);
        }
    }

    /// Makes a callback on another pool's task count as work of `owner`, and as work of the pool
    /// whose task attaches the callback (L4).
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
        shared.watchers(&*self.task).add_dependency(dependency);
        shared.wake_waiters(&*self.task);
    }

    /// Marks a task that callbacks end as ended, and returns its own callback.
    pub fn mark_ended(&self) -> Option<Callback> {
        let mut shared = self.core.lock();
        // Dropping the dependencies now keeps a long chain from being dropped recursively.
        let dependencies = shared.watchers(&*self.task).take_dependencies();
        let callback = shared.mark_ended(&*self.task);
        drop(shared);
        drop(dependencies);
        callback
    }
}

impl<B: Backend> Core<B> {
    /// Makes `callback` part of this pool's work, whichever pool's thread comes to run it (L4).
    fn adopt(self: &Arc<Self>, callback: Callback) -> Callback {
        self.lock().external_work += 1;
        let core = Arc::clone(self);
        Callback::last(move || core.run_external_work(|| core.run_callback(callback)))
    }

    /// Attaches one countdown to all of `tasks`. `make` builds the countdown from its count, and
    /// `keep` stores the tasks in the countdown before the countdown can finish. All the tasks of
    /// this pool are attached in one critical section.
    pub fn count_down<H, G: Countdown + 'static>(
        self: &Arc<Self>,
        tasks: Vec<H>,
        task_of: impl Fn(&H) -> &TaskRef<B>,
        make: impl FnOnce(usize) -> G,
        keep: impl FnOnce(&G, Vec<H>),
    ) {
        let is_from_here = current::innermost(Some(self)).is_none();
        let is_own = |task: &&TaskRef<B>| is_from_here && Arc::ptr_eq(&task.core, self);
        // The mutex keeps this pool's tasks from ending until `keep` has run. If no task belongs to
        // this pool, this thread counts as one more task instead.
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
            match (!task.ended_at_creation).then(attach) {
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
