//! A handle that a callback resolves, in place of a task.

use std::sync::Arc;

use crate::core::callback::Callback;
use crate::core::task::{EmptyTask, TaskRef};
use crate::core::{Core, current};
use crate::error::Outcome;
use crate::handle::Handle;
use crate::origin::{Origin, Place};
use crate::sync::Backend;

/// The resolving end of such a handle.
pub struct Promise<T, B: Backend> {
    pub task: TaskRef<B>,
    typed: Arc<EmptyTask<B, T>>,
}

impl<T: Send + 'static, B: Backend> Promise<T, B> {
    /// A wait on the handle helps the tasks in `needs`.
    pub fn new(core: &Arc<Core<B>>, at: Place, needs: Vec<TaskRef<B>>) -> (Self, Handle<T, B>) {
        let (core, typed) = (Arc::clone(core), EmptyTask::new(None, Origin::unnamed(at), needs));
        let task = TaskRef { core, task: typed.clone(), id: None, born_ended: false };
        (Self { task: task.clone(), typed }, Handle::new(task))
    }

    /// Resolves the handle with what users' code returns, or with its panic.
    pub fn resolve_with(self, body: impl FnOnce() -> Outcome<T>) -> Option<Callback> {
        let TaskRef { core, task, .. } = &self.task;
        let origin = Some(&task.header().origin);
        let outcome =
            current::in_frame(core, current::address(&**task), origin, || core.catch(body));
        self.resolve(outcome.and_then(|outcome| outcome))
    }

    /// Resolves the handle, and returns its callback for the caller to run.
    pub fn resolve(self, outcome: Outcome<T>) -> Option<Callback> {
        self.typed.store(&self.task.core, outcome);
        self.task.mark_ended()
    }
}
