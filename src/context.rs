//! What each thread knows about itself: which pools it is working for, and which tasks it is inside.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fmt, ptr};

use crate::origin::{CallSite, Origin};

/// Identifies a pool or a task for as long as it lives.
#[inline(always)]
pub fn address<T: ?Sized>(value: &T) -> usize {
    ptr::from_ref(value).addr()
}

/// The pools' thread-local data. A [`Backend`](crate::sync::Backend) keeps one context for each thread.
#[derive(Default)]
pub struct ThreadContext {
    /// The pools whose work is on this thread's stack, outermost first.
    pub(crate) pools: RefCell<Vec<Arc<dyn Any + Send + Sync>>>,
    /// Whether the thread is a worker of the first pool in `pools`.
    pub(crate) is_worker: Cell<bool>,
    /// Under a checker, this holds the addresses of a pool and of the thread's join stack in that pool.
    pub(crate) join_stack: Cell<(usize, usize)>,
    /// The address of the pool for whose back-pressure this thread has yet to wait, or 0.
    pub(crate) owes_slow_down: Cell<usize>,
    /// The tasks and callbacks on this thread's stack, outermost first.
    pub(crate) tasks: RefCell<Vec<ActiveTask>>,
    /// The names of the named tasks, each with its index in `tasks`. Keeping the names apart makes
    /// an unnamed task cheap to push.
    pub(crate) names: RefCell<Vec<(usize, Arc<String>)>>,
    /// How many callbacks are on this thread's stack.
    pub(crate) callback_depth: Cell<usize>,
    /// The callbacks that would have nested too deeply, and that will run later.
    pub(crate) deferred: RefCell<VecDeque<Box<dyn FnOnce()>>>,
}

/// A task, a callback or a stolen half of a `join` that is running on a thread's stack.
#[derive(Clone, Copy)]
pub(crate) struct ActiveTask {
    /// The address of the task's pool.
    pub pool: usize,
    /// The address of the task, or 0 if no handle refers to the task.
    task: usize,
    /// Where the task was submitted. A plain callback has no such location.
    at: Option<CallSite>,
    pub children: Children,
    /// A number that is unique in the process once the task has built a pool, and 0 until then.
    serial: u64,
}

/// The tasks that an active task has queued in its own pool. The ids are those of tasks with handles.
#[derive(Clone, Copy, Default)]
pub(crate) struct Children {
    /// The id of the first child, or 0 while there is no child. Every child's job is marked with it.
    pub family: u64,
    /// A helping wait has already considered the children whose ids are below this id.
    pub next: u64,
    /// The id of the latest child.
    pub last: u64,
    /// How many children, with or without handles, were queued past the backlog.
    pub past_backlog: usize,
}

impl ThreadContext {
    /// The context of a thread that is doing no pool's work.
    pub const fn new() -> Self {
        Self {
            pools: RefCell::new(Vec::new()),
            is_worker: Cell::new(false),
            join_stack: Cell::new((0, 0)),
            owes_slow_down: Cell::new(0),
            tasks: RefCell::new(Vec::new()),
            names: RefCell::new(Vec::new()),
            callback_depth: Cell::new(0),
            deferred: RefCell::new(VecDeque::new()),
        }
    }

    #[inline(always)]
    pub(crate) fn enter_task(&self, pool: usize, task: usize, at: Option<CallSite>) {
        let children = Children::default();
        self.tasks.borrow_mut().push(ActiveTask { pool, task, at, children, serial: 0 });
    }

    pub(crate) fn name_next_task(&self, name: &Arc<String>) {
        self.names.borrow_mut().push((self.tasks.borrow().len(), Arc::clone(name)));
    }

    /// The address (or 0) and the origin of each task that this thread is inside, outermost first.
    pub(crate) fn task_origins(&self) -> Vec<(usize, Origin)> {
        let names = self.names.borrow();
        let describe = |(index, active): (usize, &ActiveTask)| {
            let name = names.iter().find(|it| it.0 == index).map(|it| Arc::clone(&it.1));
            Some((active.task, Origin { at: active.at?, name }))
        };
        self.tasks.borrow().iter().enumerate().filter_map(describe).collect()
    }

    /// A number that identifies the innermost active task in this process.
    pub(crate) fn task_serial(&self) -> Option<u64> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let mut tasks = self.tasks.borrow_mut();
        let task = tasks.last_mut()?;
        if task.serial == 0 {
            task.serial = NEXT.fetch_add(1, Relaxed);
        }
        Some(task.serial)
    }
}

impl fmt::Debug for ThreadContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadContext").finish_non_exhaustive()
    }
}
