//! The result of a task: waited for, awaited, or passed to a callback.

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::core::callback::{Callback, run_deferred};
use crate::core::link::Link;
use crate::core::sleepers::Deadline;
use crate::core::task::TaskId;
use crate::error::Outcome;
use crate::sync::{Backend, DefaultBackend};

/// The outcome of a task, once it has one. Every handle resolves, whatever becomes of its task.
///
/// It can be `.await`ed on any runtime. Dropping it leaves the task to run; an error then goes to
/// [`on_unobserved`](crate::Builder::on_unobserved).
pub struct Handle<T, B: Backend = DefaultBackend> {
    pub(crate) link: Link<B>,
    taken: bool,
    result: PhantomData<fn() -> T>,
}

impl<T: Send + 'static, B: Backend> Handle<T, B> {
    pub(crate) fn new(link: Link<B>) -> Self {
        Self { link, taken: false, result: PhantomData }
    }

    /// Takes the outcome of a task that is known to have ended.
    pub(crate) fn take(&mut self) -> Outcome<T> {
        self.taken = true;
        self.link.take_outcome().expect("a handle resolves once")
    }

    /// Waits for the outcome.
    ///
    /// Inside one of the pool's own tasks, this runs the awaited task on the spot if it is still
    /// queued, and so on through [`then`](Self::then) and [`all`](crate::Spawner::all). It never
    /// runs an unrelated task. Tasks can therefore wait for their subtasks without hanging the pool.
    pub fn wait(mut self) -> Outcome<T> {
        self.taken = true;
        self.link.wait_alone().expect("a handle resolves once")
    }

    /// Blocks for the outcome and never helps, like the JDK's `Future.get()`.
    ///
    /// Tasks that call this on their own pool's handles can hang it for good.
    pub fn blocking_get(mut self) -> Outcome<T> {
        self.link.block(Deadline::NEVER);
        self.take()
    }

    /// Blocks for the outcome, or returns the handle when the time is up. It never helps, as that
    /// could take any time.
    pub fn wait_timeout(mut self, timeout: Duration) -> Result<Outcome<T>, Self> {
        if self.link.block(Deadline::after::<B>(timeout)) { Ok(self.take()) } else { Err(self) }
    }

    /// Calls `callback` with the outcome, holding no thread meanwhile. It runs on the thread that
    /// ends the task or, if the task has already ended, on this one.
    pub fn on_complete(mut self, callback: impl FnOnce(Outcome<T>) + Send + 'static) {
        self.link.clone().attach(Callback::last(move || callback(self.take())));
    }

    /// Whether the outcome is there.
    pub fn is_finished(&self) -> bool {
        self.link.block(Deadline::after::<B>(Duration::ZERO))
    }

    /// If the task is queued, resolves it with [`Cancelled`](crate::TaskError::Cancelled) and
    /// returns `true`. As on the JDK, its slot stays taken until a worker reaches it or the pool is
    /// [purged](crate::Spawner::purge).
    pub fn cancel(&self) -> bool {
        self.link.cancel()
    }

    /// If the task is queued, resolves it with [`Removed`](crate::TaskError::Removed), frees its
    /// slot and returns `true`. A task that was cancelled stays cancelled.
    pub fn remove(&self) -> bool {
        self.link.remove()
    }

    /// The task's id. A rejected task has none, nor has a handle made from other handles.
    pub fn id(&self) -> Option<TaskId> {
        self.link.id
    }
}

impl<T: Send + 'static, B: Backend> Future for Handle<T, B> {
    type Output = Outcome<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Outcome<T>> {
        run_deferred::<B>();
        let waker = context.waker().clone();
        match self.link.try_attach(Callback::last(|| waker.wake())) {
            Some(_) => Poll::Ready(self.take()),
            None => Poll::Pending,
        }
    }
}

impl<T, B: Backend> Drop for Handle<T, B> {
    fn drop(&mut self) {
        if !self.taken && !B::is_aborting() {
            self.link.task.abandon(&self.link.core);
        }
    }
}

impl<T, B: Backend> fmt::Debug for Handle<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("id", &self.link.id).finish_non_exhaustive()
    }
}
