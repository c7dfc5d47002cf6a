//! Handles that a callback resolves, and that have no task in the queue.

use std::sync::Arc;

use crate::context::address;
use crate::core::callback::Callback;
use crate::core::task::{EmptyTask, TaskRef};
use crate::core::{Core, current};
use crate::error::Outcome;
use crate::handle::Handle;
use crate::origin::{CallSite, Origin};
use crate::sync::Backend;

/// The side of such a handle through which the callback resolves it.
pub struct Promise<T, B: Backend> {
    pub task: TaskRef<B>,
    typed: Arc<EmptyTask<B, T>>,
}

impl<T: Send + 'static, B: Backend> Promise<T, B> {
    /// Makes a promise and its handle. A wait on the handle runs the queued tasks among
    /// `dependencies`.
    pub fn new(
        core: &Arc<Core<B>>,
        at: CallSite,
        dependencies: Vec<TaskRef<B>>,
    ) -> (Self, Handle<T, B>) {
        let (core, typed) =
            (Arc::clone(core), EmptyTask::new(None, Origin::unnamed(at), dependencies));
        let task = TaskRef { core, task: typed.clone(), id: None, ended_at_creation: false };
        (Self { task: task.clone(), typed }, Handle::new(task))
    }

    /// Resolves the handle with the result of the user's code, or with that code's panic.
    pub fn resolve_with(self, body: impl FnOnce() -> Outcome<T>) -> Option<Callback> {
        let TaskRef { core, task, .. } = &self.task;
        let origin = Some(&task.header().origin);
        let outcome = current::run_as_task(core, address(&**task), origin, || core.catch(body));
        self.resolve(outcome.and_then(|outcome| outcome))
    }

    /// Resolves the handle, and returns its callback for the caller to run.
    pub fn resolve(self, outcome: Outcome<T>) -> Option<Callback> {
        self.typed.store(&self.task.core, outcome);
        self.task.mark_ended()
    }
}
