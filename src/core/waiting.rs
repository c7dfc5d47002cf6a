//! The sleeps of one blocking call. A call that holds up a pool's work for a long time adds itself
//! to that pool's list of long waits, and starts the search for a cycle.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use std::{fmt, mem, thread};

use super::task::TaskRef;
use super::{Core, Locked, current};
use crate::context::{ThreadContext, address};
use crate::origin::{CallSite, Origin};
use crate::sleepers::{Deadline, Sleepers};
use crate::sync::Backend;

/// A wait is listed after this long, and then searches for a cycle this often.
pub const LONG: Duration = Duration::from_millis(400);

/// What a thread waits for.
pub enum Awaited<B: Backend> {
    /// The end of any one of these tasks.
    Tasks(Vec<TaskRef<B>>),
    Room(Arc<Core<B>>),
    /// The end of all the pool's work.
    Idle(Arc<Core<B>>),
    /// The end of all the pool's work, in a drop. A drop stops waiting if it is part of a cycle.
    Drop(Arc<Core<B>>),
}

/// A wait that has lasted [`LONG`], by a thread that is inside some pool's work.
pub struct LongWait<B: Backend> {
    pub awaited: Awaited<B>,
    pub at: CallSite,
    pub thread: String,
    /// The tasks that the thread is inside, as [`ThreadContext::task_origins`] gives them.
    pub tasks: Vec<(usize, Origin)>,
    /// The address of the pool whose worker the thread is.
    pub worker_of: Option<usize>,
    pub is_reported: AtomicBool,
    sleepers: Arc<Sleepers<B>>,
    epoch: usize,
}

impl<B: Backend> LongWait<B> {
    /// Whether the thread has been waiting ever since the wait was listed.
    pub fn is_unbroken(&self) -> bool {
        self.sleepers.epoch() == self.epoch
    }
}

/// The state of one blocking call, from one sleep to the next.
pub struct BlockingCall<B: Backend> {
    at: CallSite,
    deadline: Deadline,
    pub timed_out: bool,
    /// The last sleep lasted [`LONG`].
    slept_long: bool,
    listed: Option<Arc<LongWait<B>>>,
}

impl<B: Backend> BlockingCall<B> {
    pub fn new(at: CallSite, deadline: Deadline) -> Self {
        Self { at, deadline, timed_out: false, slept_long: false, listed: None }
    }

    /// Calls [`Self::sleep_on`] with the pool's mutex.
    pub fn sleep(
        &mut self,
        shared: &mut Locked<'_, B>,
        sleepers: &Arc<Sleepers<B>>,
        awaited: impl Fn() -> Awaited<B>,
    ) {
        shared.sleep(|mutex, guard| self.sleep_on(mutex, guard, sleepers, awaited));
    }

    /// Sleeps once among `sleepers`. The caller checks its condition before and after.
    pub fn sleep_on<'a, T: Send>(
        &mut self,
        mutex: &'a B::Mutex<T>,
        mut guard: B::Guard<'a, T>,
        sleepers: &Arc<Sleepers<B>>,
        awaited: impl Fn() -> Awaited<B>,
    ) -> B::Guard<'a, T> {
        B::observe_wait(self.at, || awaited().to_string());
        if self.deadline != Deadline::NEVER || !is_watched::<B>() {
            (guard, self.timed_out) = sleepers.sleep(mutex, guard, self.deadline);
            return guard;
        }
        self.listed.take_if(|wait| !wait.is_unbroken());
        if mem::take(&mut self.slept_long) {
            let new = self.listed.is_none().then(|| self.describe(sleepers, awaited()));
            self.listed = self.listed.take().or(new.clone());
            let search = || _ = current::innermost::<B>(None).map(|it| (it.monitor.long_wait)(new));
            return sleepers.stay_awake(mutex, guard, search);
        }
        // Under a checker the thread searches only once. Otherwise the thread would always have a
        // time-out to wake it, and no execution would ever be stuck.
        let is_done = self.listed.is_some() && !B::is_real();
        let deadline = if is_done { Deadline::NEVER } else { Deadline::after::<B>(LONG) };
        (guard, self.slept_long) = sleepers.sleep(mutex, guard, deadline);
        guard
    }

    fn describe(&self, sleepers: &Arc<Sleepers<B>>, awaited: Awaited<B>) -> Arc<LongWait<B>> {
        sleepers.note_long_wait();
        let worker_of = B::with_context(|context| {
            let home = context.pools.borrow().first().map(|pool| address(&**pool));
            home.filter(|_| context.is_worker.get())
        });
        Arc::new(LongWait {
            awaited,
            at: self.at,
            thread: thread::current().name().unwrap_or("unnamed").to_owned(),
            tasks: B::with_context(ThreadContext::task_origins),
            worker_of,
            is_reported: AtomicBool::new(false),
            sleepers: Arc::clone(sleepers),
            epoch: sleepers.epoch(),
        })
    }
}

/// Whether the calling thread's waits are searched for cycles. The pool knows of nothing that waits
/// for a thread outside every pool, so such a thread is in no cycle. A checker finds deadlocks by
/// itself, and explores the search only for a pool that has an `on_stuck` hook.
fn is_watched<B: Backend>() -> bool {
    if B::is_real() {
        current::is_working::<B>()
    } else {
        current::innermost::<B>(None).is_some_and(|core| core.config.hooks.on_stuck.is_some())
    }
}

impl<B: Backend> fmt::Display for Awaited<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tasks(tasks) => match &tasks[..] {
                [one] => write!(f, "the task {}", one.task.header().origin),
                _ => write!(f, "one of {} tasks", tasks.len()),
            },
            Self::Room(_) => f.write_str("room in the pool"),
            Self::Idle(_) | Self::Drop(_) => f.write_str("the pool's work to end"),
        }
    }
}
