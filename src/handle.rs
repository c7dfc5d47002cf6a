//! The result of a task: waited for, awaited, or passed to a callback.

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::core::callback::{Callback, run_deferred};
use crate::core::sleepers::Deadline;
use crate::core::task::{TaskId, TaskRef};
use crate::core::wait::Help;
use crate::error::Outcome;
use crate::origin::{Origin, Place};
use crate::sync::{Backend, DefaultBackend};

/// The outcome of a task, once it has one. Every handle resolves, whatever becomes of its task.
///
/// It can be `.await`ed on any runtime. Dropping it leaves the task to run; an error then goes to
/// [`on_unobserved`](crate::Builder::on_unobserved).
pub struct Handle<T, B: Backend = DefaultBackend> {
    pub(crate) task: TaskRef<B>,
    taken: bool,
    result: PhantomData<fn() -> T>,
}

impl<T: Send + 'static, B: Backend> Handle<T, B> {
    pub(crate) fn new(task: TaskRef<B>) -> Self {
        Self { task, taken: false, result: PhantomData }
    }

    /// Takes the outcome of a task that is known to have ended.
    pub(crate) fn take(&mut self) -> Outcome<T> {
        self.taken = true;
        self.task.take_outcome().expect("a handle resolves once")
    }

    /// Waits for the outcome.
    ///
    /// Inside one of the pool's own tasks, this runs the awaited task on the spot if it is still
    /// queued, and so on through [`then`](Self::then) and [`all`](crate::Spawner::all). Tasks can
    /// therefore wait for their subtasks without hanging the pool.
    ///
    /// While another thread has the awaited task, it runs the waiter's other queued children whose
    /// handles have been neither dropped nor given a callback. It never runs an unrelated task.
    #[track_caller]
    pub fn wait(self) -> Outcome<T> {
        self.wait_at(Location::caller(), Help::Children)
    }

    /// Like [`wait`](Self::wait), but runs only what this outcome depends on. Use it where another
    /// child needs a lock that the waiter holds, or something that the waiter does afterwards.
    #[track_caller]
    pub fn wait_only(self) -> Outcome<T> {
        self.wait_at(Location::caller(), Help::Needed)
    }

    #[inline]
    pub(crate) fn wait_at(mut self, at: Place, help: Help) -> Outcome<T> {
        self.taken = true;
        self.task.wait_alone(at, help).expect("a handle resolves once")
    }

    /// Blocks for the outcome and never helps, like the JDK's `Future.get()`.
    ///
    /// Tasks that call this on their own pool's handles can hang it for good.
    #[track_caller]
    pub fn blocking_get(mut self) -> Outcome<T> {
        self.task.block(Location::caller(), Deadline::NEVER);
        self.take()
    }

    /// Blocks for the outcome, or returns the handle when the time is up. It never helps, as that
    /// could take any time.
    #[track_caller]
    pub fn wait_timeout(mut self, timeout: Duration) -> Result<Outcome<T>, Self> {
        let deadline = Deadline::after::<B>(timeout);
        if self.task.block(Location::caller(), deadline) { Ok(self.take()) } else { Err(self) }
    }

    /// Calls `callback` with the outcome, holding no thread meanwhile. It runs on the thread that
    /// ends the task or, if the task has already ended, on this one.
    #[cfg_attr(feature = "record", track_caller)]
    pub fn on_complete(mut self, callback: impl FnOnce(Outcome<T>) + Send + 'static) {
        #[cfg(feature = "record")]
        let callback = self.task.ticket().then(callback);
        let task = self.task.clone();
        task.attach(&task.core, Callback::last(move || callback(self.take())));
    }

    /// Whether the outcome is there.
    pub fn is_finished(&self) -> bool {
        self.task.is_finished()
    }

    /// If the task is queued, resolves it with [`Cancelled`](crate::TaskError::Cancelled) and
    /// returns `true`. As on the JDK, its slot stays taken until a worker reaches it or the pool is
    /// [purged](crate::Spawner::purge).
    pub fn cancel(&self) -> bool {
        self.task.cancel()
    }

    /// If the task is queued, resolves it with [`Removed`](crate::TaskError::Removed), frees its
    /// slot and returns `true`. A task that was cancelled stays cancelled.
    pub fn remove(&self) -> bool {
        self.task.remove()
    }

    /// The task's id. A rejected task has none, nor has a handle made from other handles.
    pub fn id(&self) -> Option<TaskId> {
        self.task.id
    }

    /// The task's name, and where it was submitted.
    pub fn origin(&self) -> &Origin {
        &self.task.task.header().origin
    }
}

impl<T: Send + 'static, B: Backend> Future for Handle<T, B> {
    type Output = Outcome<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Outcome<T>> {
        #[cfg(feature = "record")]
        self.task.ticket().poll(self.origin().at);
        run_deferred::<B>();
        self.task.pause();
        match self.task.try_attach(Callback::Wake(context.waker().clone())) {
            Some(_) => Poll::Ready(self.take()),
            None => Poll::Pending,
        }
    }
}

impl<T, B: Backend> Drop for Handle<T, B> {
    fn drop(&mut self) {
        if !self.taken && !B::is_aborting() {
            self.task.task.abandon(&self.task.core);
        }
    }
}

impl<T, B: Backend> fmt::Debug for Handle<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("id", &self.task.id).finish_non_exhaustive()
    }
}
