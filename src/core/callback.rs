//! Running completion callbacks, in chains of any length, on a bounded stack.

use std::sync::Arc;
use std::task::Waker;

use super::task::TaskRef;
use super::{Core, Shared, current};
use crate::sync::Backend;

/// Callbacks that start one another nest this deep. Further ones are deferred until one returns.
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

/// Something that happens once a known number of tasks have ended.
pub trait Countdown: Send + Sync {
    /// Counts tasks as ended, and says whether they were the last. It runs no user code.
    fn arrive(&self, count: usize) -> bool;
    fn finish(&self) -> Option<Callback>;
}

impl Callback {
    pub fn new(body: impl FnOnce() -> Option<Callback> + Send + 'static) -> Self {
        Self::Run(Box::new(body))
    }

    /// Does the part that is allowed under the pool's lock (L2), and returns what is left.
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
            Self::Wake(waker) => {
                waker.wake();
                None
            }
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
    /// Makes `callback` the task's one callback, or hands it back if the task has ended.
    pub fn try_attach(&self, callback: Callback) -> Option<Callback> {
        if self.born_ended {
            return Some(callback);
        }
        // A waker that this replaces is dropped after unlocking (L2).
        let replaced = self.attach_locked(&self.core.lock(), callback);
        replaced.err()
    }

    /// Returns the waker that `callback` replaces, or as an error `callback` if it comes too late.
    pub fn attach_locked(
        &self,
        shared: &Shared<B>,
        callback: Callback,
    ) -> Result<Option<Callback>, Callback> {
        if self.has_ended(shared) {
            return Err(callback);
        }
        Ok(shared.progress(&*self.task).callback.replace(callback))
    }
}

impl<B: Backend> Core<B> {
    /// Runs `callback` and all that follow from it.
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
            next = current::in_frame(self, 0, None, || self.catch_and_report(|| callback.run()))
                .flatten();
        }
    }

    fn defer(self: &Arc<Self>, callback: Callback) {
        // What this thread is working on may have ended by the time the callback runs (L4).
        let held = current::innermost::<B>(None).inspect(|core| core.lock().holds += 1);
        let core = Arc::clone(self);
        let run = move || match held {
            Some(held) => held.work_under_hold(|| core.run_chain(callback)),
            None => core.run_chain(callback),
        };
        B::with_context(|context| context.deferred.borrow_mut().push_back(Box::new(run)));
    }

    /// Makes `callback` part of this pool's work, whichever pool's thread comes to run it (L4).
    pub fn adopt(self: &Arc<Self>, callback: Callback) -> Callback {
        self.lock().holds += 1;
        let core = Arc::clone(self);
        Callback::last(move || core.work_under_hold(|| core.run_callback(callback)))
    }
}

pub fn has_deferred<B: Backend>() -> bool {
    B::with_context(|context| !context.deferred.borrow().is_empty())
}

/// Runs this thread's deferred callbacks. Every wait calls this first, since it may depend on one.
#[inline]
pub fn run_deferred<B: Backend>() {
    while let Some(run) = B::with_context(|context| context.deferred.borrow_mut().pop_front()) {
        run();
    }
}
