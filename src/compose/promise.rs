//! A handle that a callback resolves, in place of a task.

use std::sync::Arc;

use crate::core::Core;
use crate::core::callback::Callback;
use crate::core::link::Link;
use crate::core::task::EmptyTask;
use crate::error::Outcome;
use crate::handle::Handle;
use crate::sync::Backend;

/// The resolving end of such a handle.
pub struct Promise<T, B: Backend> {
    pub link: Link<B>,
    task: Arc<EmptyTask<B, T>>,
}

impl<T: Send + 'static, B: Backend> Promise<T, B> {
    /// A wait on the handle helps the tasks in `needs`.
    pub fn new(core: &Arc<Core<B>>, needs: Vec<Link<B>>) -> (Self, Handle<T, B>) {
        let task = EmptyTask::new(None, needs);
        let link = Link { core: Arc::clone(core), task: task.clone(), id: None, born_ended: false };
        (Self { link: link.clone(), task }, Handle::new(link))
    }

    /// Resolves the handle, and returns its callback for the caller to run.
    pub fn resolve(self, outcome: Outcome<T>) -> Option<Callback> {
        self.task.store(&self.link.core, outcome);
        self.link.mark_ended()
    }
}
