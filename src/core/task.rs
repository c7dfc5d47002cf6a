//! A task: its closure, its outcome, and who is waiting for it.

use std::any::Any;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use super::callback::Callback;
use super::{Core, Shared, current};
use crate::ActiveObserver;
use crate::context::address;
use crate::error::{Outcome, TaskError};
use crate::observer::Observer;
use crate::origin::Origin;
use crate::sleepers::Sleepers;
use crate::sync::{Backend, lock_std};
use crate::work::{AnyWork, Ticket, Work};

/// Identifies a task in its pool. Tasks that were accepted later have greater ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TaskId(pub(crate) u64);

/// An entry of the queue.
pub struct Job<B: Backend> {
    pub id: TaskId,
    pub body: Body<B>,
}

impl<B: Backend> From<Body<B>> for Job<B> {
    /// Makes a job that has yet to be given its id.
    #[inline(always)]
    fn from(body: Body<B>) -> Self {
        Self { id: TaskId(0), body }
    }
}

/// The order in which workers take a task. The enum fills a word, because a smaller field would
/// make every job slower to copy.
#[derive(Clone, Copy)]
#[repr(usize)]
pub enum Order {
    OldestFirst,
    /// The pool's own work spawned the task in a scope, so the task goes first once the queue is
    /// long.
    NewestFirstIfMany,
}

pub enum Body<B: Backend> {
    /// A closure with no handle.
    Untracked(Box<dyn AnyWork>, Origin),
    /// A closure with a handle.
    Tracked {
        task: Arc<dyn AnyTask<B>>,
        /// Marks the [children](crate::context::Children) of one active task.
        family: u64,
        order: Order,
    },
    /// The slot that a cancelled task leaves behind.
    Cancelled,
}

impl<B: Backend> Body<B> {
    #[inline(always)]
    pub fn origin(&self) -> Option<&Origin> {
        match self {
            Self::Untracked(_, origin) => Some(origin),
            Self::Tracked { task, .. } => Some(&task.header().origin),
            Self::Cancelled => None,
        }
    }

    /// Returns the closure of a rejected task that has no handle.
    pub fn into_closure<F: 'static>(self) -> F {
        let Self::Untracked(work, _) = self else { unreachable!("what was submitted comes back") };
        (work as Box<dyn Any>).downcast::<Work<F>>().expect("it is the same closure").closure
    }

    /// Runs the closure, or drops it with `error`. Returns the task that must now be marked ended.
    #[inline(always)]
    pub fn end(self, core: &Core<B>, error: Option<TaskError>) -> Option<Arc<dyn AnyTask<B>>> {
        match self {
            Self::Untracked(work, origin) => {
                dispose(core, &origin, run_or_drop(core, 0, &origin, || work.run_boxed(), error));
                None
            }
            Self::Tracked { task, .. } => {
                task.end(core, error);
                Some(task)
            }
            Self::Cancelled => None,
        }
    }
}

#[inline(always)]
fn run_or_drop<B: Backend, T>(
    core: &Core<B>,
    task: usize,
    origin: &Origin,
    closure: impl FnOnce() -> T,
    error: Option<TaskError>,
) -> Outcome<T> {
    if let Some(error) = error {
        core.catch_and_report(|| drop(closure));
        return Err(error);
    }
    run_task(core, task, origin, closure)
}

/// Runs a closure between the task hooks. `task` is the address of the task that ends with the
/// closure, or 0.
#[inline(always)]
pub fn run_task<B: Backend, T>(
    core: &Core<B>,
    task: usize,
    origin: &Origin,
    closure: impl FnOnce() -> T,
) -> Outcome<T> {
    let result = current::run_as_task(
        core,
        task,
        Some(origin),
        #[inline(always)]
        || {
            core.run_hook(&core.config.hooks.before_task);
            let result = B::catch(|| {
                B::observe_task(|| format!("task {origin}"));
                closure()
            });
            // An `Outcome` is slower to copy than this result, so the panic is wrapped last.
            let result = result.map_err(|payload| core.count_panic(payload));
            core.run_hook(&core.config.hooks.after_task);
            result
        },
    );
    result.map_err(TaskError::Panicked)
}

/// Drops a result, or reports an error, that nobody will take.
#[inline(always)]
fn dispose<B: Backend, T>(core: &Core<B>, origin: &Origin, outcome: Outcome<T>) {
    match outcome {
        Ok(value) => _ = core.catch_and_report(|| drop(value)),
        Err(error) => core.report(error, Some(origin)),
    }
}

/// A reference to a task, whatever its result type.
pub struct TaskRef<B: Backend> {
    /// The pool whose mutex guards the task's [`Watchers`].
    pub core: Arc<Core<B>>,
    pub task: Arc<dyn AnyTask<B>>,
    /// A task that callbacks end is never queued, and has no id.
    pub id: Option<TaskId>,
    /// The task ended before this reference was made, so there is nothing to lock or wait for.
    pub ended_at_creation: bool,
}

impl<B: Backend> Clone for TaskRef<B> {
    fn clone(&self) -> Self {
        Self { core: Arc::clone(&self.core), task: Arc::clone(&self.task), ..*self }
    }
}

impl<B: Backend> TaskRef<B> {
    pub fn ticket(&self) -> &Ticket {
        &self.task.header().ticket
    }

    /// The outcome of a task that has ended, unless it has been taken.
    pub fn take_outcome<T: 'static>(&self) -> Option<Outcome<T>> {
        let mut outcome = None;
        self.task.take_outcome(&mut outcome);
        outcome
    }

    /// Whether the closure is gone and the outcome is stored. The caller holds the pool's mutex
    /// (L1).
    pub fn has_ended(&self, _locked: &Shared<B>) -> bool {
        self.ended_at_creation || self.task.header().ended.load(Relaxed)
    }

    /// How far from the front of the queue the task's slot is.
    #[inline(always)]
    pub fn position(&self, shared: &Shared<B>) -> Option<usize> {
        let (id, queue) = (self.id?, shared.state.queue());
        // Ids rise by at least 1 from slot to slot. Near the back of the queue they mostly rise by
        // exactly 1.
        let newer = usize::try_from(queue.back()?.id.0.checked_sub(id.0)?).unwrap_or(usize::MAX);
        let guess = (queue.len() - 1).saturating_sub(newer);
        match queue[guess].id {
            found if found == id => Some(guess),
            found if found > id => None,
            _ => queue.binary_search_by_key(&id, |job| job.id).ok(),
        }
    }

    /// The position of the task, unless it was cancelled.
    #[inline(always)]
    pub fn live_position(&self, shared: &Shared<B>) -> Option<usize> {
        let is_live = |&at: &usize| !matches!(shared.state.queue()[at].body, Body::Cancelled);
        self.position(shared).filter(is_live)
    }
}

/// The part of a task that does not depend on its types.
pub struct Header<B: Backend> {
    pub origin: Origin,
    pub ticket: Ticket,
    /// This flag is set under the pool's mutex. Read without the mutex, it is only a hint (L5).
    pub(super) ended: AtomicBool,
    /// The handle has been dropped. This flag changes only while the task's contents are locked.
    pub abandoned: AtomicBool,
    watchers: Mutex<Watchers<B>>,
}

/// The callback and the threads that wait for a task. They are accessed only under the pool's mutex
/// (L1).
pub struct Watchers<B: Backend> {
    pub callback: Option<Callback>,
    /// The threads that wait for this task. The first thread to wait creates the set.
    pub waiters: Option<Arc<Sleepers<B>>>,
    /// The tasks whose callbacks will end this task. A waiter may run them.
    #[allow(clippy::box_collection, reason = "it keeps every other task small")]
    dependencies: Option<Box<Vec<TaskRef<B>>>>,
}

impl<B: Backend> Watchers<B> {
    pub fn dependencies(&self) -> &[TaskRef<B>] {
        self.dependencies.as_deref().map_or(&[], Vec::as_slice)
    }

    pub fn add_dependency(&mut self, dependency: TaskRef<B>) {
        self.dependencies.get_or_insert_default().push(dependency);
    }

    pub fn take_dependencies(&mut self) -> Vec<TaskRef<B>> {
        self.dependencies.take().map_or(Vec::new(), |dependencies| *dependencies)
    }
}

impl<B: Backend> Shared<B> {
    pub fn watchers<'a>(&self, task: &'a dyn AnyTask<B>) -> MutexGuard<'a, Watchers<B>> {
        lock_std(&task.header().watchers)
    }

    pub fn waiters_of(&self, task: &dyn AnyTask<B>) -> Arc<Sleepers<B>> {
        Arc::clone(self.watchers(task).waiters.get_or_insert_with(Sleepers::new))
    }

    /// Makes the threads that wait for `task` check the task again.
    pub fn wake_waiters(&self, task: &dyn AnyTask<B>) {
        let waiters = self.watchers(task).waiters.take();
        waiters.inspect(|waiters| waiters.wake_all());
    }

    /// Marks `task` as ended and wakes its waiters. The caller unlocks, and then runs the callback.
    pub fn mark_ended(&mut self, task: &dyn AnyTask<B>) -> Option<Callback> {
        let mut watchers = self.watchers(task);
        let (waiters, callback) = (watchers.waiters.take(), watchers.callback.take());
        drop(watchers);
        task.header().ended.store(true, Relaxed);
        if let Some(waiters) = waiters {
            waiters.wake_all();
        }
        let callback = callback?;
        self.awaited -= usize::from(callback.is_waker());
        callback.begin(&mut self.due_wakers)
    }
}

/// A task with a handle, in one allocation.
///
/// The thread that ends the task and the thread that drops its handle both lock `contents`. The
/// second thread to do so takes the outcome out. The last reference to the task therefore drops no
/// value of the user's, and may be dropped under the pool's mutex (L2).
pub struct Task<B: Backend, F, T> {
    header: Header<B>,
    contents: Mutex<Contents<F, T>>,
}

/// A task with no closure, whose outcome comes from elsewhere.
pub type EmptyTask<B, T> = Task<B, fn() -> T, T>;

enum Contents<F, T> {
    Work(Work<F>),
    Outcome(Outcome<T>),
    Nothing,
}

impl<F, T> Contents<F, T> {
    fn take_outcome(&mut self) -> Option<Outcome<T>> {
        match mem::replace(self, Self::Nothing) {
            Self::Outcome(outcome) => Some(outcome),
            other => {
                *self = other;
                None
            }
        }
    }
}

impl<B: Backend, F, T> Task<B, F, T> {
    #[inline(always)]
    pub fn new(work: Option<Work<F>>, origin: Origin, dependencies: Vec<TaskRef<B>>) -> Arc<Self> {
        let ticket = ActiveObserver::merge(
            work.iter().map(|it| &it.ticket).chain(dependencies.iter().map(TaskRef::ticket)),
        );
        let dependencies = (!dependencies.is_empty()).then(|| Box::new(dependencies));
        let watchers = Mutex::new(Watchers { callback: None, waiters: None, dependencies });
        Arc::new(Self {
            header: Header {
                origin,
                ticket,
                ended: AtomicBool::new(false),
                abandoned: AtomicBool::new(false),
                watchers,
            },
            contents: Mutex::new(work.map_or(Contents::Nothing, Contents::Work)),
        })
    }

    #[inline(always)]
    pub fn take_work(&self) -> Work<F> {
        match mem::replace(&mut *lock_std(&self.contents), Contents::Nothing) {
            Contents::Work(work) => work,
            Contents::Outcome(_) | Contents::Nothing => unreachable!("a closure is taken once"),
        }
    }

    pub fn store(&self, core: &Core<B>, outcome: Outcome<T>) {
        let mut contents = lock_std(&self.contents);
        if self.header.abandoned.load(Relaxed) {
            drop(contents);
            dispose(core, &self.header.origin, outcome);
        } else {
            *contents = Contents::Outcome(outcome);
        }
    }

    #[inline(always)]
    fn run_or_drop(&self, core: &Core<B>, error: Option<TaskError>) -> Outcome<T>
    where
        F: FnOnce() -> T,
    {
        let work = self.take_work();
        run_or_drop(core, address(self), &self.header.origin, || work.run(), error)
    }
}

/// A [`Task`] with its types erased.
pub trait AnyTask<B: Backend>: Send + Sync {
    fn header(&self) -> &Header<B>;
    /// Runs the closure, or drops it with `error`, and stores the outcome.
    fn end(&self, core: &Core<B>, error: Option<TaskError>);
    /// Runs the closure, and puts the outcome straight into `place`, which is an
    /// `Option<Outcome<T>>`.
    fn run_into(&self, core: &Core<B>, place: &mut dyn Any);
    /// Moves the stored outcome into `place`, which is an `Option<Outcome<T>>`.
    fn take_outcome(&self, place: &mut dyn Any);
    /// Records that nobody will take the outcome.
    fn abandon(&self, core: &Core<B>);
}

impl<B, F, T> AnyTask<B> for Task<B, F, T>
where
    B: Backend,
    F: FnOnce() -> T + Send,
    T: Send + 'static,
{
    fn header(&self) -> &Header<B> {
        &self.header
    }

    fn end(&self, core: &Core<B>, error: Option<TaskError>) {
        self.store(core, self.run_or_drop(core, error));
    }

    fn run_into(&self, core: &Core<B>, place: &mut dyn Any) {
        *typed(place) = Some(self.run_or_drop(core, None));
    }

    fn take_outcome(&self, place: &mut dyn Any) {
        *typed(place) = lock_std(&self.contents).take_outcome();
    }

    fn abandon(&self, core: &Core<B>) {
        let mut contents = lock_std(&self.contents);
        self.header.abandoned.store(true, Relaxed);
        if let Some(outcome) = contents.take_outcome() {
            drop(contents);
            dispose(core, &self.header.origin, outcome);
        }
    }
}

fn typed<T: 'static>(place: &mut dyn Any) -> &mut Option<Outcome<T>> {
    place.downcast_mut().expect("a handle has its task's type")
}
