//! Running completion callbacks, in chains of any length, on a bounded stack.

use std::sync::Arc;

use super::{Core, context};
use crate::sync::Backend;

/// Callbacks that start one another nest this deep; after that each waits for the last to return.
const MAX_DEPTH: usize = 32;

/// What to do when a task has ended. If that ends another, it returns that one's callback.
pub struct Callback(Box<dyn FnOnce() -> Option<Callback> + Send>);

impl Callback {
    pub fn new(body: impl FnOnce() -> Option<Callback> + Send + 'static) -> Self {
        Self(Box::new(body))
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
        let depth = B::with_context(|context| context.depth.get());
        if depth == MAX_DEPTH {
            return self.defer(callback);
        }
        B::with_context(|context| context.depth.set(depth + 1));
        self.run_chain(callback);
        run_deferred::<B>();
        B::with_context(|context| context.depth.set(depth));
    }

    fn run_chain(&self, first: Callback) {
        let mut next = Some(first);
        while let Some(Callback(body)) = next {
            next = self.shield(body).flatten();
        }
    }

    fn defer(self: &Arc<Self>, callback: Callback) {
        // What this thread is working on may have ended by the time the callback runs (L4).
        let held = context::innermost::<B>(None).inspect(|core| core.lock().holds += 1);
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
