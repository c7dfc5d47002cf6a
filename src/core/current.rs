//! Questions about the calling thread, which its [`ThreadContext`](crate::context) answers.

use std::cell::Cell;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Core;
use crate::context::{Children, Frame};
use crate::origin::Origin;
use crate::sync::Backend;

/// Identifies a pool or a task for as long as it lives.
#[inline(always)]
pub fn address<T: ?Sized>(value: &T) -> usize {
    ptr::from_ref(value).addr()
}

/// Lends the address of a pool, and of this thread's join stack in that pool. Every `join` reads the
/// pair, so a real thread keeps it in a thread-local that needs no check for a destructor.
#[inline(always)]
pub fn with_join_stack<B: Backend, R>(borrow: impl FnOnce(&Cell<(usize, usize)>) -> R) -> R {
    thread_local!(static JOIN_STACK: Cell<(usize, usize)> = const { Cell::new((0, 0)) });
    if B::is_real() {
        JOIN_STACK.with(borrow)
    } else {
        B::with_context(|it| borrow(&it.join_stack))
    }
}

/// Runs `work` with this thread marked as working for `core`. `work` catches users' panics.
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

/// The pools that this thread is working for, each once, outermost first.
pub fn pools<B: Backend>() -> Vec<Arc<Core<B>>> {
    let mut pools: Vec<Arc<Core<B>>> = Vec::new();
    for pool in B::with_context(|context| context.pools.borrow().clone()) {
        let is_new = |core: &Arc<_>| !pools.iter().any(|known| Arc::ptr_eq(known, core));
        pools.extend(pool.downcast().ok().filter(is_new));
    }
    pools
}

/// The pool that this thread most recently began to work for, unless that is `except`.
pub fn innermost<B: Backend>(except: Option<&Core<B>>) -> Option<Arc<Core<B>>> {
    B::with_context(|context| {
        let pools = context.pools.borrow();
        let pool = pools.last().filter(|&pool| except.map(address) != Some(address(&**pool)))?;
        Arc::clone(pool).downcast().ok()
    })
}

/// Runs `work` in a frame of its own, whose children no other wait runs. `work` catches users'
/// panics. `task` is the address of the task that ends with it, or 0.
#[inline(always)]
pub fn in_frame<B: Backend, R>(
    core: &Core<B>,
    task: usize,
    origin: Option<&Origin>,
    work: impl FnOnce() -> R,
) -> R {
    let (at, name) = (origin.map(|it| it.at), origin.and_then(|it| it.name.as_ref()));
    if let Some(name) = name {
        name_next_frame::<B>(name);
    }
    let frame = Frame { pool: address(core), task, at, children: Children::default(), serial: 0 };
    B::with_context(move |context| context.frames.borrow_mut().push(frame));
    let result = work();
    B::with_context(|context| context.frames.borrow_mut().pop());
    if name.is_some() {
        B::with_context(|context| context.names.borrow_mut().pop());
    }
    result
}

fn name_next_frame<B: Backend>(name: &Arc<String>) {
    B::with_context(|context| {
        context.names.borrow_mut().push((context.frames.borrow().len(), Arc::clone(name)));
    });
}

/// The tasks that this thread is inside, outermost first, each with its address or 0.
pub fn tasks<B: Backend>() -> Vec<(usize, Origin)> {
    B::with_context(|context| {
        let names = context.names.borrow();
        let task = |(place, frame): (usize, &Frame)| {
            let name = names.iter().find(|it| it.0 == place).map(|it| Arc::clone(&it.1));
            Some((frame.task, Origin { at: frame.at?, name }))
        };
        context.frames.borrow().iter().enumerate().filter_map(task).collect()
    })
}

/// Lends the innermost frame, if there is one.
#[inline(always)]
fn with_frame<B: Backend, R>(borrow: impl FnOnce(&mut Frame) -> Option<R>) -> Option<R> {
    B::with_context(|context| context.frames.borrow_mut().last_mut().and_then(borrow))
}

/// Lends the children of the innermost frame, if that is one of `core`'s.
#[inline(always)]
pub fn with_children<B: Backend, R>(
    core: &Core<B>,
    borrow: impl FnOnce(&mut Children) -> R,
) -> Option<R> {
    with_frame::<B, _>(|frame| (frame.pool == address(core)).then(|| borrow(&mut frame.children)))
}

/// The pool in which the innermost frame may still have queued children for this thread to run.
pub fn pool_with_children<B: Backend>() -> Option<Arc<Core<B>>> {
    let has_children = |it: Children| it.family != 0 && it.next <= it.last;
    let pool = with_frame::<B, _>(|frame| has_children(frame.children).then_some(frame.pool))?;
    innermost(None).filter(|core| address(&**core) == pool)
}

/// A number that identifies the innermost frame in this process.
pub fn frame_serial<B: Backend>() -> Option<u64> {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    with_frame::<B, _>(|frame| {
        if frame.serial == 0 {
            frame.serial = NEXT.fetch_add(1, Relaxed);
        }
        Some(frame.serial)
    })
}
