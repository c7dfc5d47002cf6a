//! Handles, through which a task's outcome is waited for, awaited, or passed to a callback.

use std::marker::PhantomData;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, mem};

use crate::ActiveObserver;
use crate::core::callback::{Callback, run_deferred};
use crate::core::task::{TaskId, TaskRef};
use crate::error::Outcome;
use crate::observer::{Observer, WaitKind};
use crate::origin::{CallSite, Origin};
use crate::sleepers::Deadline;
use crate::slow_down::slow_down_if_owed;
use crate::sync::{Backend, DefaultBackend};

/// A handle to the outcome of a task. Every handle resolves, whatever happens to its task.
///
/// You can `.await` a handle on any runtime. If you drop the handle, the task still runs, unless
/// you have called [`cancel_on_drop`](Self::cancel_on_drop). An error of that task then goes to
/// [`on_unobserved`](crate::Builder::on_unobserved).
pub struct Handle<T, B: Backend = DefaultBackend> {
    pub(crate) task: TaskRef<B>,
    taken: bool,
    cancels_on_drop: bool,
    was_polled: bool,
    /// The task had no long queue ahead of it, so the first poll spins briefly.
    pub(crate) ends_soon: bool,
    result: PhantomData<fn() -> T>,
}

impl<T: Send + 'static, B: Backend> Handle<T, B> {
    pub(crate) fn new(task: TaskRef<B>) -> Self {
        Self {
            task,
            taken: false,
            cancels_on_drop: false,
            was_polled: false,
            ends_soon: false,
            result: PhantomData,
        }
    }

    /// Leaves the outcome in the task, for the caller to take.
    pub(crate) fn into_task(mut self) -> TaskRef<B> {
        self.taken = true;
        self.task.clone()
    }

    /// Takes the outcome of a task that is known to have ended.
    pub(crate) fn take(&mut self) -> Outcome<T> {
        self.taken = true;
        self.task.take_outcome().expect("a handle resolves once")
    }

    /// Waits for the outcome.
    ///
    /// Inside one of the pool's own tasks, this call runs the awaited task on the calling thread if
    /// the task is still queued. For a handle from [`then`](Self::then) or
    /// [`all`](crate::Spawner::all), the call runs the tasks that the handle depends on. Tasks can
    /// therefore wait for their subtasks without hanging the pool.
    ///
    /// While another thread is running the awaited task, this call runs the waiter's other queued
    /// children, except those whose handles were dropped or given a callback. The call never runs
    /// an unrelated task.
    #[track_caller]
    pub fn wait(self) -> Outcome<T> {
        self.wait_at(Location::caller(), WaitKind::HelpChildren)
    }

    /// Waits like [`wait`](Self::wait), but runs only the tasks that this outcome depends on. Use
    /// this method if another child needs a lock that the waiter holds, or needs something that the
    /// waiter does afterwards.
    #[track_caller]
    pub fn wait_only(self) -> Outcome<T> {
        self.wait_at(Location::caller(), WaitKind::HelpNeeded)
    }

    #[inline]
    pub(crate) fn wait_at(mut self, at: CallSite, help: WaitKind) -> Outcome<T> {
        if self.was_polled {
            // The task holds a waker, which the pool counts until the task is marked as ended.
            self.task.wait(at, help);
            return self.take();
        }
        self.taken = true;
        self.task.wait_alone(at, help).expect("a handle resolves once")
    }

    /// Blocks for the outcome and never helps, like the JDK's `Future.get()`.
    ///
    /// Tasks that call this method on handles of their own pool can hang the pool permanently.
    #[track_caller]
    pub fn blocking_get(mut self) -> Outcome<T> {
        self.task.block(Location::caller(), Deadline::NEVER);
        self.take()
    }

    /// Blocks for the outcome, or returns the handle when the time is up. This call never helps,
    /// because running a task could take any amount of time.
    #[track_caller]
    pub fn wait_timeout(mut self, timeout: Duration) -> Result<Outcome<T>, Self> {
        let deadline = Deadline::after::<B>(timeout);
        if self.task.block(Location::caller(), deadline) { Ok(self.take()) } else { Err(self) }
    }

    /// Whether the outcome is ready.
    pub fn is_finished(&self) -> bool {
        self.task.is_finished()
    }

    /// If the task is queued, resolves it with [`Cancelled`](crate::TaskError::Cancelled) and
    /// returns `true`. As on the JDK, the task's slot stays taken until a worker reaches the slot
    /// or the pool is [purged](crate::Spawner::purge).
    pub fn cancel(&self) -> bool {
        self.task.cancel()
    }

    /// If the task is queued, resolves it with [`Removed`](crate::TaskError::Removed), frees its
    /// slot and returns `true`. A task that was cancelled stays cancelled.
    pub fn remove(&self) -> bool {
        self.task.remove()
    }

    /// Makes a drop of this handle [`remove`](Self::remove) the task if it is still queued. A task
    /// that has started runs on. For a handle from `then`, `flatten` or `all`, the drop removes the
    /// tasks that the handle is waiting for.
    ///
    /// Use `pool.spawn(task).cancel_on_drop().await` where a time-out can drop the future.
    #[must_use]
    pub fn cancel_on_drop(mut self) -> Self {
        self.cancels_on_drop = true;
        self
    }

    /// The task's id. A rejected task has no id, and neither has a handle that was made from other
    /// handles.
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
        // The thread of an async runtime must never block. Async code keeps its handles, so its
        // memory grows with its tasks anyway.
        B::with_context(|context| context.owes_slow_down.set(0));
        run_deferred::<B>();
        if !mem::replace(&mut self.was_polled, true) && self.ends_soon {
            self.task.pause();
        }
        let is_ready = self.task.try_attach(Callback::Wake(context.waker().clone())).is_some();
        ActiveObserver::polled(self.task.ticket(), is_ready, self.origin().at);
        if is_ready { Poll::Ready(self.take()) } else { Poll::Pending }
    }
}

impl<T, B: Backend> Drop for Handle<T, B> {
    fn drop(&mut self) {
        if self.taken || B::is_aborting() {
            return;
        }
        if self.cancels_on_drop && remove_with_dependencies(&self.task) {
            // The caller asked for the removal, so its error is not reported as unobserved.
            return;
        }
        self.task.task.abandon(&self.task.core);
        if !self.was_polled {
            slow_down_if_owed(&self.task.core, self.task.task.header().origin.at);
        }
    }
}

/// Removes the task from the queue, and says whether it was queued. For a handle that was made from
/// other handles, removes their tasks instead.
fn remove_with_dependencies<B: Backend>(task: &TaskRef<B>) -> bool {
    if task.id.is_some() {
        return task.remove();
    }
    let mut tasks = vec![task.clone()];
    while let Some(task) = tasks.pop() {
        if !task.remove() {
            tasks.extend_from_slice(task.core.lock().watchers(&*task.task).dependencies());
        }
    }
    false
}

impl<T, B: Backend> fmt::Debug for Handle<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("id", &self.task.id).finish_non_exhaustive()
    }
}
