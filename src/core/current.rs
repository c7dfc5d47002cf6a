//! Which pools and tasks the calling thread is working for.
//!
//! The thread's [`ThreadContext`](crate::context::ThreadContext) stores pools with their types
//! erased. These functions restore the types.

use std::sync::Arc;

use super::Core;
use crate::context::{Children, address};
use crate::origin::Origin;
use crate::sync::Backend;

/// Runs `work` with this thread marked as working for `core`. `work` must catch the user's panics.
pub fn work_for<B: Backend>(core: &Arc<Core<B>>, work: impl FnOnce()) {
    B::with_context(|context| context.pools.borrow_mut().push(Arc::clone(core) as _));
    work();
    B::with_context(|context| context.pools.borrow_mut().pop());
}

/// Whether this thread is inside a task, callback or hook of `core`.
#[inline]
pub fn is_working_for<B: Backend>(core: &Core<B>) -> bool {
    B::with_context(|context| {
        context.pools.borrow().iter().any(|pool| address(&**pool) == address(core))
    })
}

/// Whether this thread is inside a task, callback or hook of any pool.
#[inline]
pub fn is_working<B: Backend>() -> bool {
    B::with_context(|context| !context.pools.borrow().is_empty())
}

/// The pool that this thread most recently began to work for, unless that pool is `except`.
pub fn innermost<B: Backend>(except: Option<&Core<B>>) -> Option<Arc<Core<B>>> {
    B::with_context(|context| {
        let pools = context.pools.borrow();
        let pool = pools.last().filter(|&pool| except.map(address) != Some(address(&**pool)))?;
        Arc::clone(pool).downcast().ok()
    })
}

/// Runs `work` as this thread's innermost [active task](crate::context::ActiveTask). `work` must
/// catch the user's panics. `task` is the address of the task that ends with `work`, or 0.
#[inline(always)]
pub fn run_as_task<B: Backend, R>(
    core: &Core<B>,
    task: usize,
    origin: Option<&Origin>,
    work: impl FnOnce() -> R,
) -> R {
    let (pool, at) = (address(core), origin.map(|origin| origin.at));
    let name = origin.and_then(|origin| origin.name.as_ref());
    // Each use of the context is kept small, so that the compiler inlines the thread-local's access.
    if let Some(name) = name {
        B::with_context(|context| context.name_next_task(name));
    }
    B::with_context(move |context| context.enter_task(pool, task, at));
    let result = work();
    B::with_context(|context| context.tasks.borrow_mut().pop());
    if name.is_some() {
        B::with_context(|context| context.names.borrow_mut().pop());
    }
    result
}

/// Lends the children of the innermost active task, if that task belongs to `core`.
#[inline(always)]
pub fn with_children<B: Backend, R>(
    core: &Core<B>,
    borrow: impl FnOnce(&mut Children) -> R,
) -> Option<R> {
    B::with_context(|context| {
        let mut tasks = context.tasks.borrow_mut();
        let task = tasks.last_mut().filter(|task| task.pool == address(core))?;
        Some(borrow(&mut task.children))
    })
}
