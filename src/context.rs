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
    /// Under a checker: the address of a pool, and of the thread's join stack in that pool.
    pub(crate) join_stack: Cell<(usize, usize)>,
    /// The address of the pool for whose back-pressure this thread has yet to wait, or 0.
    pub(crate) owes_slow_down: Cell<usize>,
    /// The tasks and callbacks on this thread's stack, outermost first.
    pub(crate) frames: RefCell<Vec<Frame>>,
    /// The names of the frames that have one, by index. Without a name, a frame is cheap to push.
    pub(crate) names: RefCell<Vec<(usize, Arc<String>)>>,
    /// How many callbacks are on this thread's stack.
    pub(crate) callback_depth: Cell<usize>,
    /// Callbacks that would have nested too deeply.
    pub(crate) deferred: RefCell<VecDeque<Box<dyn FnOnce()>>>,
}

/// A task, a callback, or a stolen half of a `join`, that is on a thread's stack.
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
    /// The id of the first child, which also marks all the others. It is 0 while there is none.
    pub family: u64,
    /// A helping wait has already considered the children whose ids are below this one.
    pub next: u64,
    pub last: u64,
}

impl ThreadContext {
    /// The context of a thread that is doing no pool's work.
    pub const fn new() -> Self {
        Self {
            pools: RefCell::new(Vec::new()),
            is_worker: Cell::new(false),
            join_stack: Cell::new((0, 0)),
            owes_slow_down: Cell::new(0),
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
