//! Submitting tasks.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use crate::core::Core;
use crate::core::link::Link;
use crate::core::task::{Body, EmptyTask, Task, TaskId};
use crate::error::Rejected;
use crate::handle::Handle;
use crate::stats::Stats;
use crate::sync::{Backend, DefaultBackend};

/// Submits to a [`Pool`](crate::Pool) without owning it. Cloning is cheap.
pub struct Spawner<B: Backend = DefaultBackend> {
    pub(crate) core: Arc<Core<B>>,
}

impl<B: Backend> Spawner<B> {
    /// Submits a task whose result nobody needs. If it panics or is dropped unrun, the error goes
    /// to [`on_unobserved`](crate::Builder::on_unobserved).
    pub fn execute<F>(&self, task: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        match self.core.submit(Body::Bare(Box::new(task))) {
            Ok(_) => Ok(()),
            Err((reason, Body::Bare(closure))) => {
                let task = (closure as Box<dyn Any>).downcast().expect("it is the same closure");
                Err(Rejected { reason, task: *task })
            }
            Err(_) => unreachable!("a rejection returns what was submitted"),
        }
    }

    /// Submits a task, and returns a handle to its result or, if it is rejected, the task itself.
    pub fn submit<F, T>(&self, task: F) -> Result<Handle<T, B>, Rejected<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let task = Task::new(Some(task), Vec::new());
        match self.core.submit(Body::Tracked(task.clone())) {
            Ok(accepted) => Ok(Handle::new(Link {
                core: Arc::clone(&self.core),
                task,
                id: Some(accepted.id),
                born_ended: accepted.ended,
            })),
            Err((reason, _)) => Err(Rejected { reason, task: task.take_closure() }),
        }
    }

    /// Submits a task. If it is rejected, its handle resolves with
    /// [`TaskError::Rejected`](crate::TaskError::Rejected).
    pub fn spawn<F, T>(&self, task: F) -> Handle<T, B>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.submit(task).unwrap_or_else(|rejected| self.failed(rejected))
    }

    /// The handle of a rejected task.
    pub(crate) fn failed<F, T: Send + 'static>(&self, rejected: Rejected<F>) -> Handle<T, B> {
        let task = EmptyTask::<B, T>::new(None, Vec::new());
        task.store(&self.core, Err(rejected.into()));
        Handle::new(Link { core: Arc::clone(&self.core), task, id: None, born_ended: true })
    }

    /// A snapshot of the pool's counts.
    pub fn stats(&self) -> Stats {
        self.core.stats()
    }

    /// The queued tasks, oldest first, cancelled ones included.
    pub fn queued(&self) -> Vec<TaskId> {
        self.core.queued()
    }
}

impl<B: Backend> Clone for Spawner<B> {
    fn clone(&self) -> Self {
        Self { core: Arc::clone(&self.core) }
    }
}

impl<B: Backend> fmt::Debug for Spawner<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Spawner").field(&self.stats()).finish()
    }
}
