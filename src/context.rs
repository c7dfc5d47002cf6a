//! What each thread knows about itself: whose work it is doing, and which tasks it is inside.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use crate::origin::Place;

/// The pool's thread-local data. A [`Backend`](crate::sync::Backend) keeps one for each thread.
#[derive(Default)]
pub struct ThreadContext {
    /// The pools whose work is on this thread's stack, outermost first.
    pub(crate) pools: RefCell<Vec<Arc<dyn Any + Send + Sync>>>,
    /// Whether the thread is a worker of the first of those.
    pub(crate) is_worker: Cell<bool>,
    /// Outermost first.
    pub(crate) frames: RefCell<Vec<Frame>>,
    /// The names of those that have one, by place. Without them a frame is cheap to push.
    pub(crate) names: RefCell<Vec<(usize, Arc<String>)>>,
    /// How many callbacks are on this thread's stack.
    pub(crate) callback_depth: Cell<usize>,
    /// Callbacks that would have nested too deeply.
    pub(crate) deferred: RefCell<VecDeque<Box<dyn FnOnce()>>>,
}

/// A task, a callback, or a part of a `join` or `map`, that is on a thread's stack.
#[derive(Clone, Copy)]
pub(crate) struct Frame {
    /// The address of its pool.
    pub pool: usize,
    /// The address of the task that ends with it, or 0 if no handle leads here.
    pub task: usize,
    /// Where that task was submitted, if it is one.
    pub at: Option<Place>,
    pub children: Children,
    /// Unique in the process once the frame has built a pool, and 0 until then.
    pub serial: u64,
}

/// The tasks with handles that a frame has queued in its own pool, by id.
#[derive(Clone, Copy, Default)]
pub(crate) struct Children {
    /// The first, with which all of them are marked; 0 while there is none.
    pub family: u64,
    /// A helping wait has finished with those before this.
    pub next: u64,
    pub last: u64,
}

impl ThreadContext {
    /// The context of a thread that is doing no pool's work.
    pub const fn new() -> Self {
        Self {
            pools: RefCell::new(Vec::new()),
            is_worker: Cell::new(false),
            frames: RefCell::new(Vec::new()),
            names: RefCell::new(Vec::new()),
            callback_depth: Cell::new(0),
            deferred: RefCell::new(VecDeque::new()),
        }
    }
}

impl fmt::Debug for ThreadContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadContext").finish_non_exhaustive()
    }
}
