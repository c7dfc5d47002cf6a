//! A task: its closure, its outcome, and who is waiting for it.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::callback::Callback;
use super::link::Link;
use super::{Core, Shared};
use crate::error::{Outcome, TaskError};
use crate::sync::Backend;

/// Tells a pool's tasks apart. Tasks accepted later have greater ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TaskId(pub(super) u64);

/// Opens a mutex that only carries a value between threads (L3).
pub fn open<T>(carrier: &Mutex<T>) -> MutexGuard<'_, T> {
    carrier.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What is queued.
pub struct Job<B: Backend> {
    pub id: TaskId,
    pub body: Body<B>,
}

pub enum Body<B: Backend> {
    /// A closure with no handle.
    Bare(Box<dyn Closure>),
    /// A closure with a handle.
    Tracked(Arc<dyn AnyTask<B>>),
    /// The slot that a cancelled task leaves behind.
    Cancelled,
}

/// A closure that can be given back under its own type.
pub trait Closure: FnOnce() + Any + Send {}

impl<F: FnOnce() + Any + Send> Closure for F {}

impl<B: Backend> Body<B> {
    /// Runs the closure, or drops it with `error`. Returns the task that must now be marked ended.
    pub fn end(self, core: &Core<B>, error: Option<TaskError>) -> Option<Arc<dyn AnyTask<B>>> {
        match self {
            Self::Bare(closure) => {
                dispose(core, run_or_drop(core, closure, error));
                None
            }
            Self::Tracked(task) => {
                task.end(core, error);
                Some(task)
            }
            Self::Cancelled => None,
        }
    }
}

fn run_or_drop<B: Backend, T>(
    core: &Core<B>,
    closure: impl FnOnce() -> T,
    error: Option<TaskError>,
) -> Outcome<T> {
    if let Some(error) = error {
        core.shield(|| drop(closure));
        return Err(error);
    }
    core.run_hook(&core.config.before_task);
    let outcome = core.catch(closure);
    core.run_hook(&core.config.after_task);
    outcome
}

/// Gets rid of an outcome that nobody will take.
fn dispose<B: Backend, T>(core: &Core<B>, outcome: Outcome<T>) {
    match outcome {
        Ok(value) => _ = core.shield(|| drop(value)),
        Err(error) => core.report(error),
    }
}

/// Whether a task has ended, and who wants to know. Opened only under the pool's lock (L1).
pub struct Progress<B: Backend> {
    /// Set once the closure is gone and the outcome is stored.
    pub ended: bool,
    pub callback: Option<Callback>,
    /// Where threads wait for this task; made by the first.
    pub waiters: Option<Arc<B::Condvar>>,
    /// For a task that others' callbacks end: those others, for a waiter to help.
    pub needs: Vec<Link<B>>,
}

impl<B: Backend> Shared<B> {
    pub(super) fn progress<'a>(&self, task: &'a dyn AnyTask<B>) -> MutexGuard<'a, Progress<B>> {
        open(task.progress())
    }

    /// Marks `task` as ended and wakes its waiters. The caller unlocks, and then runs the callback.
    pub(super) fn mark_ended(&self, task: &dyn AnyTask<B>) -> Option<Callback> {
        let mut progress = self.progress(task);
        progress.ended = true;
        let (waiters, callback) = (progress.waiters.take(), progress.callback.take());
        drop(progress);
        if let Some(waiters) = waiters {
            B::notify_all(&waiters);
        }
        callback
    }
}

/// A task with a handle, in one allocation.
///
/// Whichever of the runner and the handle comes second takes the outcome out, so the last
/// reference drops nothing of the user's and may go under the pool's lock (L2).
pub struct Task<B: Backend, F, T> {
    progress: Mutex<Progress<B>>,
    contents: Mutex<Contents<F, T>>,
}

/// A task with no closure, whose outcome comes from elsewhere.
pub type EmptyTask<B, T> = Task<B, fn() -> T, T>;

struct Contents<F, T> {
    closure: Option<F>,
    outcome: Option<Outcome<T>>,
    /// The handle has gone.
    abandoned: bool,
}

impl<B: Backend, F, T> Task<B, F, T> {
    pub fn new(closure: Option<F>, needs: Vec<Link<B>>) -> Arc<Self> {
        Arc::new(Self {
            progress: Mutex::new(Progress { ended: false, callback: None, waiters: None, needs }),
            contents: Mutex::new(Contents { closure, outcome: None, abandoned: false }),
        })
    }

    pub fn take_closure(&self) -> F {
        open(&self.contents).closure.take().expect("a closure is taken once")
    }

    pub fn store(&self, core: &Core<B>, outcome: Outcome<T>) {
        let mut contents = open(&self.contents);
        if contents.abandoned {
            drop(contents);
            dispose(core, outcome);
        } else {
            contents.outcome = Some(outcome);
        }
    }
}

/// A [`Task`] with its types erased.
pub trait AnyTask<B: Backend>: Send + Sync {
    fn progress(&self) -> &Mutex<Progress<B>>;
    /// Runs the closure, or drops it with `error`, and stores the outcome.
    fn end(&self, core: &Core<B>, error: Option<TaskError>);
    /// Runs the closure, and puts the outcome straight into `place`, an `Option<Outcome<T>>`.
    fn run_into(&self, core: &Core<B>, place: &mut dyn Any);
    /// Moves the stored outcome into such a `place`.
    fn take_outcome(&self, place: &mut dyn Any);
    /// Says that nobody will take the outcome.
    fn abandon(&self, core: &Core<B>);
}

impl<B, F, T> AnyTask<B> for Task<B, F, T>
where
    B: Backend,
    F: FnOnce() -> T + Send,
    T: Send + 'static,
{
    fn progress(&self) -> &Mutex<Progress<B>> {
        &self.progress
    }

    fn end(&self, core: &Core<B>, error: Option<TaskError>) {
        self.store(core, run_or_drop(core, self.take_closure(), error));
    }

    fn run_into(&self, core: &Core<B>, place: &mut dyn Any) {
        *typed(place) = Some(run_or_drop(core, self.take_closure(), None));
    }

    fn take_outcome(&self, place: &mut dyn Any) {
        *typed(place) = open(&self.contents).outcome.take();
    }

    fn abandon(&self, core: &Core<B>) {
        let mut contents = open(&self.contents);
        contents.abandoned = true;
        if let Some(outcome) = contents.outcome.take() {
            drop(contents);
            dispose(core, outcome);
        }
    }
}

fn typed<T: 'static>(place: &mut dyn Any) -> &mut Option<Outcome<T>> {
    place.downcast_mut().expect("a handle has its task's type")
}
