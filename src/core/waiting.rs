//! One blocking call. If it holds up a pool's work for long, it adds itself to that pool's list of
//! long waits, and starts the search for a cycle.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use std::{fmt, mem, thread};

use super::task::TaskRef;
use super::{Core, Locked, current};
use crate::origin::{Origin, Place};
use crate::sleepers::{Deadline, Sleepers};
use crate::sync::Backend;

/// A wait is listed after this long, and then searches for a cycle this often.
pub const LONG: Duration = Duration::from_millis(400);

/// What a thread waits for.
pub enum Awaited<B: Backend> {
    /// The end of any one of these.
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
    pub at: Place,
    pub thread: String,
    /// The tasks that the thread is inside, as [`current::tasks`] gives them.
    pub tasks: Vec<(usize, Origin)>,
    /// The address of the pool whose worker the thread is.
    pub worker_of: Option<usize>,
    pub is_reported: AtomicBool,
    sleepers: Arc<Sleepers<B>>,
    epoch: usize,
}

impl<B: Backend> LongWait<B> {
    /// Whether the thread has been waiting ever since it was listed.
    pub fn is_unbroken(&self) -> bool {
        self.sleepers.epoch() == self.epoch
    }
}

/// The state of one blocking call, from one sleep to the next.
pub struct Waiting<B: Backend> {
    at: Place,
    deadline: Deadline,
    pub timed_out: bool,
    /// The last sleep lasted [`LONG`].
    slept_long: bool,
    listed: Option<Arc<LongWait<B>>>,
}

impl<B: Backend> Waiting<B> {
    pub fn new(at: Place, deadline: Deadline) -> Self {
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

    /// Sleeps once among `sleepers`. The caller looks at the state before and after.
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
            return sleepers.stay_awake(mutex, guard, || list_and_search(new));
        }
        // Under a checker the thread searches only once, or no execution would ever be stuck.
        let is_done = self.listed.is_some() && !B::is_real();
        let deadline = if is_done { Deadline::NEVER } else { Deadline::after::<B>(LONG) };
        (guard, self.slept_long) = sleepers.sleep(mutex, guard, deadline);
        guard
    }

    fn describe(&self, sleepers: &Arc<Sleepers<B>>, awaited: Awaited<B>) -> Arc<LongWait<B>> {
        sleepers.note_long_wait();
        let worker_of = B::with_context(|context| {
            let home = context.pools.borrow().first().map(|pool| current::address(&**pool));
            home.filter(|_| context.is_worker.get())
        });
        Arc::new(LongWait {
            awaited,
            at: self.at,
            thread: thread::current().name().unwrap_or("unnamed").to_owned(),
            tasks: current::tasks::<B>(),
            worker_of,
            is_reported: AtomicBool::new(false),
            sleepers: Arc::clone(sleepers),
            epoch: sleepers.epoch(),
        })
    }
}

/// Nothing waits for a thread that is outside every pool, so it is in no cycle. A checker finds
/// deadlocks by itself, and explores the search only for a pool that asks for reports.
fn is_watched<B: Backend>() -> bool {
    if B::is_real() {
        current::is_working::<B>()
    } else {
        current::innermost::<B>(None).is_some_and(|core| core.config.hooks.on_stuck.is_some())
    }
}

fn list_and_search<B: Backend>(new: Option<Arc<LongWait<B>>>) {
    let mut pools = current::pools::<B>();
    pools.retain(|core| {
        let mut shared = core.lock();
        shared.long_waits.retain(|wait| wait.strong_count() > 0);
        shared.long_waits.extend(new.as_ref().map(Arc::downgrade));
        // One search covers all of a pool's waits, however many there are.
        let is_recent = shared.last_search.is_some_and(|last| B::now() < last + LONG / 4);
        if !is_recent {
            shared.last_search = Some(B::now());
        }
        !(is_recent && B::is_real())
    });
    pools.iter().for_each(|core| (core.monitor.long_wait)(core));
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
