//! What each thread knows about itself: whose work it is doing, and how deep in callbacks it is.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;
use std::{fmt, ptr};

use super::Core;
use crate::sync::Backend;

/// The pool's thread-local data. A [`Backend`] keeps one for each thread.
#[derive(Default)]
pub struct ThreadContext {
    /// The pools whose work is on this thread's stack, outermost first.
    pools: RefCell<Vec<Arc<dyn Any + Send + Sync>>>,
    /// How many callbacks are on this thread's stack.
    pub(super) depth: Cell<usize>,
    /// Callbacks that would have nested too deeply.
    pub(super) deferred: RefCell<VecDeque<Box<dyn FnOnce()>>>,
}

impl ThreadContext {
    /// The context of a thread that is doing no pool's work.
    pub const fn new() -> Self {
        Self {
            pools: RefCell::new(Vec::new()),
            depth: Cell::new(0),
            deferred: RefCell::new(VecDeque::new()),
        }
    }
}

impl fmt::Debug for ThreadContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadContext").field("depth", &self.depth).finish_non_exhaustive()
    }
}

/// Runs `work` with this thread marked as working for `core`. `work` catches users' panics.
pub fn work_for<B: Backend>(core: &Arc<Core<B>>, work: impl FnOnce()) {
    B::with_context(|context| context.pools.borrow_mut().push(Arc::clone(core) as _));
    work();
    B::with_context(|context| context.pools.borrow_mut().pop());
}

/// Whether this thread is inside a task, callback or hook of `core`.
pub fn is_working_for<B: Backend>(core: &Core<B>) -> bool {
    B::with_context(|context| context.pools.borrow().iter().any(|pool| is_same(pool, core)))
}

/// Whether this thread is inside a task, callback or hook of any pool.
pub fn is_working<B: Backend>() -> bool {
    B::with_context(|context| !context.pools.borrow().is_empty())
}

/// The pool that this thread most recently began to work for, unless that is `except`.
pub fn innermost<B: Backend>(except: Option<&Core<B>>) -> Option<Arc<Core<B>>> {
    B::with_context(|context| {
        let pools = context.pools.borrow();
        let pool = pools.last().filter(|pool| !except.is_some_and(|core| is_same(pool, core)))?;
        Arc::clone(pool).downcast().ok()
    })
}

fn is_same<B: Backend>(pool: &Arc<dyn Any + Send + Sync>, core: &Core<B>) -> bool {
    ptr::addr_eq(Arc::as_ptr(pool), core)
}
