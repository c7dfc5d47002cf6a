//! Running completion callbacks, in chains of any length, on a bounded stack.

use std::sync::Arc;
use std::task::Waker;

use super::task::TaskRef;
use super::{Core, Shared, current};
use crate::sync::Backend;

/// Callbacks that start one another may nest this deep. Deeper callbacks are deferred until the
/// innermost callback returns.
const MAX_DEPTH: usize = 32;

/// What to do when a task has ended. A callback that ends another task returns that task's callback.
pub enum Callback {
    Run(Box<dyn FnOnce() -> Option<Callback> + Send>),
    Wake(Waker),
    /// Counts the task as ended in a countdown.
    Arrive(Arc<dyn Countdown>),
    /// Finishes a countdown whose last task has ended.
    Finish(Arc<dyn Countdown>),
}

/// An action that runs once a known number of tasks have ended.
pub trait Countdown: Send + Sync {
    /// Counts tasks as ended, and says whether they were the last tasks. The method runs no user
    /// code.
    fn arrive(&self, count: usize) -> bool;
    fn finish(&self) -> Option<Callback>;
}

impl Callback {
    pub fn new(body: impl FnOnce() -> Option<Callback> + Send + 'static) -> Self {
        Self::Run(Box::new(body))
    }

    pub(super) fn is_waker(&self) -> bool {
        matches!(self, Self::Wake(_))
    }

    /// Does the part of the callback that is allowed under the pool's mutex (L2), and returns the
    /// rest.
    pub(super) fn begin(self, due_wakers: &mut Vec<Waker>) -> Option<Self> {
        match self {
            Self::Wake(waker) => due_wakers.push(waker),
            Self::Arrive(_) => return self.run(),
            Self::Run(_) | Self::Finish(_) => return Some(self),
        }
        None
    }

    fn run(self) -> Option<Self> {
        match self {
            Self::Run(body) => body(),
            Self::Wake(_) => unreachable!("`begin` has taken the waker"),
            Self::Arrive(countdown) => countdown.arrive(1).then_some(Self::Finish(countdown)),
            Self::Finish(countdown) => countdown.finish(),
        }
    }

    /// A callback that ends no further task.
    pub fn last(body: impl FnOnce() + Send + 'static) -> Self {
        Self::new(|| {
            body();
            None
        })
    }
}

impl<B: Backend> TaskRef<B> {
    /// Makes `callback` the task's only callback, or returns `callback` if the task has ended.
    pub fn try_attach(&self, callback: Callback) -> Option<Callback> {
        if self.ended_at_creation {
            return Some(callback);
        }
        // A replaced waker is dropped after the unlock (L2).
        let replaced = self.attach_locked(&mut self.core.lock(), callback);
        replaced.err()
    }

    /// Attaches `callback`, and returns the waker that it replaces. If the task has ended, returns
    /// `callback` as the error.
    pub fn attach_locked(
        &self,
        shared: &mut Shared<B>,
        callback: Callback,
    ) -> Result<Option<Callback>, Callback> {
        if self.has_ended(shared) {
            return Err(callback);
        }
        shared.awaited += usize::from(callback.is_waker());
        let replaced = shared.watchers(&*self.task).callback.replace(callback);
        shared.awaited -= usize::from(replaced.as_ref().is_some_and(Callback::is_waker));
        Ok(replaced)
    }
}

impl<B: Backend> Core<B> {
    /// Runs `callback` and all the callbacks that follow from it.
    pub fn run_callback(self: &Arc<Self>, callback: Callback) {
        let depth = B::with_context(|context| context.callback_depth.get());
        if depth == MAX_DEPTH {
            return self.defer(callback);
        }
        B::with_context(|context| context.callback_depth.set(depth + 1));
        self.run_chain(callback);
        run_deferred::<B>();
        B::with_context(|context| context.callback_depth.set(depth));
    }

    fn run_chain(&self, first: Callback) {
        let mut next = Some(first);
        while let Some(callback) = next {
            next = current::run_as_task(self, 0, None, || self.catch_and_report(|| callback.run()))
                .flatten();
        }
    }

    fn defer(self: &Arc<Self>, callback: Callback) {
        // The task that this thread is running may have ended by the time the callback runs (L4).
        let held = current::innermost::<B>(None).inspect(|core| core.lock().external_work += 1);
        let core = Arc::clone(self);
        let run = move || match held {
            Some(held) => held.run_external_work(|| core.run_chain(callback)),
            None => core.run_chain(callback),
        };
        B::with_context(|context| context.deferred.borrow_mut().push_back(Box::new(run)));
    }
}

pub fn has_deferred<B: Backend>() -> bool {
    B::with_context(|context| !context.deferred.borrow().is_empty())
}

/// Runs this thread's deferred callbacks. Every wait calls this function first, because the wait
/// may depend on a deferred callback.
#[inline]
pub fn run_deferred<B: Backend>() {
    while let Some(run) = B::with_context(|context| context.deferred.borrow_mut().pop_front()) {
        run();
    }
}
