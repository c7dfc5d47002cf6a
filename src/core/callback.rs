//! Running completion callbacks, in chains of any length, on a bounded stack.

use std::sync::Arc;
use std::task::Waker;

use super::{Core, current};
use crate::sync::Backend;

/// Callbacks that start one another nest this deep; after that each waits for the last to return.
const MAX_DEPTH: usize = 32;

/// What to do when a task has ended. If that ends another, it returns that one's callback.
pub enum Callback {
    Run(Box<dyn FnOnce() -> Option<Callback> + Send>),
    Wake(Waker),
    Arrive(Arc<dyn Gathering>),
    /// The last has arrived.
    Gathered(Arc<dyn Gathering>),
}

/// Something that happens once a known number of tasks have ended.
pub trait Gathering: Send + Sync {
    /// Counts arrivals, and says whether they are the last. It runs no code of the user's.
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
            Self::Run(_) | Self::Gathered(_) => return Some(self),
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
            Self::Arrive(gathering) => gathering.arrive(1).then_some(Self::Gathered(gathering)),
            Self::Gathered(gathering) => gathering.finish(),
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
            next = current::in_frame(self, 0, None, || self.shield(|| callback.run())).flatten();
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

/// Runs this thread's deferred callbacks. Every wait starts here, as it may depend on one.
#[inline]
pub fn run_deferred<B: Backend>() {
    while let Some(run) = B::with_context(|context| context.deferred.borrow_mut().pop_front()) {
        run();
    }
}
