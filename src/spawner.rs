//! Submitting tasks.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use crate::core::Core;
use crate::core::submit::{Accepted, Submitted};
use crate::core::task::{Body, EmptyTask, Order, Task, TaskRef};
use crate::error::Rejected;
use crate::handle::Handle;
use crate::observer::Observer;
use crate::origin::{CallSite, Origin};
use crate::slow_down::owe_slow_down;
use crate::sync::{Backend, DefaultBackend};
use crate::work::Work;

/// Submits tasks to a [`Pool`](crate::Pool) without owning the pool. Cloning a spawner is cheap.
pub struct Spawner<B: Backend = DefaultBackend> {
    pub(crate) core: Arc<Core<B>>,
    pub(crate) name: Option<Arc<String>>,
}

impl<B: Backend> Spawner<B> {
    /// Returns a spawner whose tasks have this name in reports, as in
    /// `pool.named("image").spawn(..)`.
    #[must_use]
    pub fn named(&self, name: impl Into<String>) -> Self {
        Self { core: Arc::clone(&self.core), name: Some(Arc::new(name.into())) }
    }

    /// Submits a task whose result nobody needs. If the task panics, or is dropped without running,
    /// the error goes to [`on_unobserved`](crate::Builder::on_unobserved).
    ///
    /// Past the [backlog](crate::Builder::backlog), this call waits for room. Async code that may
    /// queue that many tasks without awaiting them should use [`submit_async`](Self::submit_async).
    #[track_caller]
    pub fn execute<F>(&self, task: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce() + Send + 'static,
    {
        let at = Location::caller();
        match self.core.submit(self.untracked(task, at), at) {
            Ok(accepted) => {
                accepted.must_slow_down.then(|| self.core.slow_down(at));
                Ok(())
            }
            Err((reason, body)) => Err(Rejected { reason, task: body.into_closure() }),
        }
    }

    /// Submits a task, and returns a handle to its result. If the pool rejects the task, the error
    /// contains the task.
    #[track_caller]
    pub fn submit<F, T>(&self, task: F) -> Result<Handle<T, B>, Rejected<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.submit_at(task, Order::OldestFirst, Location::caller())
    }

    /// Submits a task. If the pool rejects the task, the handle resolves with
    /// [`TaskError::Rejected`](crate::TaskError::Rejected).
    ///
    /// Under the default settings this call never blocks, so `pool.spawn(task).await` suits async
    /// code. Past the [backlog](crate::Builder::backlog), dropping the handle without polling it
    /// waits for room.
    #[track_caller]
    pub fn spawn<F, T>(&self, task: F) -> Handle<T, B>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.spawn_at(task, Location::caller())
    }

    #[inline]
    pub(crate) fn spawn_at<F, T>(&self, task: F, at: CallSite) -> Handle<T, B>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        self.submit_at(task, Order::OldestFirst, at)
            .unwrap_or_else(|rejected| self.failed(rejected, at))
    }

    #[inline(always)]
    pub(crate) fn submit_at<F, T>(
        &self,
        task: F,
        order: Order,
        at: CallSite,
    ) -> Result<Handle<T, B>, Rejected<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        let task = self.tracked(task, at);
        let submitted =
            self.core.submit(Body::Tracked { task: task.clone(), family: 0, order }, at);
        self.handle(task, submitted)
    }

    #[inline]
    pub(crate) fn origin(&self, at: CallSite) -> Origin {
        Origin { at, name: self.name.clone() }
    }

    #[inline(always)]
    pub(crate) fn untracked(&self, task: impl FnOnce() + Send + 'static, at: CallSite) -> Body<B> {
        Body::Untracked(Box::new(self.work(task, at)), self.origin(at))
    }

    #[inline(always)]
    pub(crate) fn tracked<F, T>(&self, task: F, at: CallSite) -> Arc<Task<B, F, T>> {
        Task::new(Some(self.work(task, at)), self.origin(at), Vec::new())
    }

    #[inline]
    fn work<F>(&self, task: F, at: CallSite) -> Work<F> {
        Work::new(task, self.core.observer.submits(&self.origin(at), std::any::type_name::<F>()))
    }

    #[inline(always)]
    pub(crate) fn handle<F, T>(
        &self,
        task: Arc<Task<B, F, T>>,
        submitted: Submitted<B>,
    ) -> Result<Handle<T, B>, Rejected<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        match submitted {
            Ok(Accepted { id, ended, is_next, must_slow_down }) => {
                must_slow_down.then(|| owe_slow_down(&self.core));
                let core = Arc::clone(&self.core);
                let mut handle =
                    Handle::new(TaskRef { core, task, id: Some(id), ended_at_creation: ended });
                handle.ends_soon = is_next;
                Ok(handle)
            }
            Err((reason, _)) => Err(Rejected { reason, task: task.take_work().closure }),
        }
    }

    /// The handle of a rejected task.
    #[cold]
    pub(crate) fn failed<F, T>(&self, rejected: Rejected<F>, at: CallSite) -> Handle<T, B>
    where
        T: Send + 'static,
    {
        let task = EmptyTask::<B, T>::new(None, self.origin(at), Vec::new());
        task.store(&self.core, Err(rejected.into()));
        Handle::new(TaskRef {
            core: Arc::clone(&self.core),
            task,
            id: None,
            ended_at_creation: true,
        })
    }
}

impl<B: Backend> Clone for Spawner<B> {
    fn clone(&self) -> Self {
        Self { core: Arc::clone(&self.core), name: self.name.clone() }
    }
}

impl<B: Backend> fmt::Debug for Spawner<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Spawner").field(&self.core.lock().stats()).finish()
    }
}
