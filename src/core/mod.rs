//! The executor's core: [`State`] under one mutex, and the threads that carry out its decisions.
//!
//! `README.md` in this folder explains the states, the locking rules L1 to L5 that the comments
//! cite, and why no wake-up is lost. A submission enters at [`submit`], where it may have to wait
//! for [`room`]. A [`worker`] takes the job from the queue and stores the outcome in a [`task`].
//! From there the outcome goes to a thread in [`wait`] or to a [`callback`]. The [`halves`] of a
//! `join` bypass the queue. [`shutdown`] decides when the pool has ended.
//!
//! The functions on a task's usual path are `#[inline(always)]`, because copying a job through
//! memory from call to call costs more than the lock does.

pub mod callback;
pub mod current;
pub mod halves;
pub mod room;
mod shutdown;
pub mod submit;
pub mod task;
pub mod wait;
pub mod waiting;
pub mod worker;

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};

use self::halves::JoinStack;
use self::room::Submitters;
use self::task::Job;
use self::waiting::LongWait;
use self::worker::Activity;
use crate::ActiveObserver;
use crate::back_pressure::BackPressure;
use crate::config::{Config, Hook};
use crate::error::{Outcome, Panic, TaskError};
use crate::log::ErrorLog;
use crate::origin::Origin;
use crate::sleepers::Sleepers;
use crate::state::State;
use crate::stats::{RunState, Stats};
use crate::sync::{Backend, Payload};

/// Everything that a pool's owner, spawners, handles and workers share.
pub struct Core<B: Backend> {
    pub config: Config,
    pub observer: ActiveObserver,
    pub log: ErrorLog,
    /// A copy of the current `max`, which `map` uses to divide its work (L5).
    pub max_workers: AtomicUsize,
    monitor: Monitor<B>,
    shared: B::Mutex<Shared<B>>,
}

/// The functions that the core calls to have itself checked for hangs. They are in
/// [`crate::monitor`].
pub struct Monitor<B: Backend> {
    /// A thread that has long been waiting inside a pool's work calls this without the mutex. The
    /// argument is the thread's wait, unless the wait has already been listed.
    pub long_wait: fn(Option<Arc<LongWait<B>>>),
    /// The core calls this under the mutex when it queues a task that no idle worker will take.
    pub backlog: fn(&Arc<Core<B>>),
}

/// The data that the pool's mutex guards.
pub struct Shared<B: Backend> {
    /// The queue, whose jobs are in ascending order of id, and the counts of workers.
    pub state: State<Job<B>>,
    /// Jobs that were handed off to a worker. `state` already counts that worker as busy.
    handed: VecDeque<Job<B>>,
    /// The join stacks that may hold a half for an idle worker.
    pub join_stacks: Vec<Arc<JoinStack<B>>>,
    last_id: u64,
    /// The back-pressure of a pool that names no queue and no policy.
    pub back_pressure: Option<BackPressure>,
    /// How many unfinished tasks hold a waker, because async code has polled their handles.
    awaited: usize,
    /// Wakers to call once the mutex is free (L2).
    due_wakers: Vec<Waker>,
    /// How many of this pool's tasks, callbacks and hooks are unfinished outside its workers (L4).
    pub external_work: usize,
    /// The pool has been dropped. It admits only what running work submits, and closes when idle.
    draining: bool,
    /// The drop of the pool is part of a cycle of waits, so the drop must stop waiting.
    drop_is_in_cycle: bool,
    terminated: bool,
    pub idle_workers: Arc<Sleepers<B>>,
    pub submitters: Submitters<B>,
    awaiting_idle: Arc<Sleepers<B>>,
    /// This count rises whenever the pool is found to have no work.
    times_idle: u64,
    awaiting_termination: Arc<Sleepers<B>>,
    /// The long waits of the threads that are working for this pool.
    pub long_waits: Vec<Weak<LongWait<B>>>,
    /// When one of the threads in `long_waits` last searched for a cycle.
    pub last_search: Option<Instant>,
    /// [`Monitor::backlog`] has been called, and the monitor is still watching.
    pub is_watched: bool,
    threads_started: u64,
    /// The workers by number. A worker that leaves a closed pool stays here, for the pool's owner
    /// to join.
    pub threads: BTreeMap<u64, (B::Thread, Arc<Activity>)>,
    /// The last worker to leave the open pool. The next worker to leave joins this thread.
    retired: Option<B::Thread>,
    /// Totals for [`Stats`]. No decision reads them.
    pub totals: Stats,
}

type Guard<'a, B> = <B as Backend>::Guard<'a, Shared<B>>;

/// The guard of the pool's mutex. It calls the due wakers whenever it unlocks.
pub struct Locked<'a, B: Backend> {
    core: &'a Core<B>,
    /// `None` while the mutex is released for a time.
    guard: Option<Guard<'a, B>>,
}

impl<B: Backend> Core<B> {
    pub fn new(
        state: State<Job<B>>,
        backlog: Option<usize>,
        config: Config,
        observer: ActiveObserver,
        monitor: Monitor<B>,
    ) -> Arc<Self> {
        let max_workers = state.limits().max.into();
        let shared = B::mutex(Shared {
            state,
            handed: VecDeque::new(),
            join_stacks: Vec::new(),
            last_id: 0,
            back_pressure: backlog.map(BackPressure::new),
            awaited: 0,
            due_wakers: Vec::new(),
            external_work: 0,
            draining: false,
            drop_is_in_cycle: false,
            terminated: false,
            idle_workers: Sleepers::new(),
            submitters: Submitters::new(),
            awaiting_idle: Sleepers::new(),
            times_idle: 0,
            awaiting_termination: Sleepers::new(),
            long_waits: Vec::new(),
            last_search: None,
            is_watched: false,
            threads_started: 0,
            threads: BTreeMap::new(),
            retired: None,
            totals: Stats::default(),
        });
        Arc::new(Self { config, observer, log: ErrorLog::default(), max_workers, monitor, shared })
    }

    #[inline(always)]
    pub fn lock(&self) -> Locked<'_, B> {
        Locked { core: self, guard: Some(B::lock(&self.shared)) }
    }

    /// Unlocks, and runs `work` on this thread as part of the pool's work (L4).
    pub fn work_here(self: &Arc<Self>, mut shared: Locked<'_, B>, work: impl FnOnce()) {
        if current::is_working_for(self) {
            drop(shared);
            work();
        } else {
            shared.external_work += 1;
            drop(shared);
            self.run_external_work(work);
        }
    }

    /// Runs `work`, which the caller has already counted in `external_work`, and then lowers that
    /// count.
    pub fn run_external_work(self: &Arc<Self>, work: impl FnOnce()) {
        current::work_for(self, work);
        let mut shared = self.lock();
        shared.external_work -= 1;
        shared.announce_if_idle();
    }

    /// Runs the user's code, and turns a panic into an error.
    #[inline(always)]
    pub fn catch<R>(&self, body: impl FnOnce() -> R) -> Outcome<R> {
        B::catch(body).map_err(|payload| self.panicked(payload))
    }

    /// This wrapper is inlined, so that the compiler can see that the outcome is an error.
    #[inline(always)]
    pub fn panicked(&self, payload: Payload) -> TaskError {
        TaskError::Panicked(self.count_panic(payload))
    }

    #[cold]
    #[inline(never)]
    fn count_panic(&self, payload: Payload) -> Panic {
        self.lock().totals.panics += 1;
        Panic::new(payload)
    }

    /// Runs user code that has no handle, and reports its panic.
    #[inline(always)]
    pub fn catch_and_report<R>(&self, body: impl FnOnce() -> R) -> Option<R> {
        self.catch(body).map_err(|error| self.report(error, None)).ok()
    }

    #[inline(always)]
    fn run_hook(&self, hook: &Hook) {
        if let Some(hook) = hook {
            self.catch_and_report(hook);
        }
    }

    /// Passes an error that no handle will receive to `on_unobserved`, or else to the log.
    #[cold]
    pub fn report(&self, error: TaskError, origin: Option<&Origin>) {
        let mut result = B::catch(move || match &self.config.hooks.on_unobserved {
            Some(hook) => hook(error),
            // A checker would print the error again in every execution.
            None if B::is_real() => self.log.add(&error, origin),
            None => {}
        });
        // Rust's panic hook has already printed any panic of the user's hook. The payload's
        // destructor can panic too.
        while let Err(payload) = result {
            result = B::catch(|| drop(payload));
        }
    }
}

impl<'a, B: Backend> Locked<'a, B> {
    /// Lends the guard to `sleep`, which releases the mutex for a time. If wakers are due, this
    /// method unlocks and calls the wakers instead, which the caller sees as a spurious wake-up.
    fn sleep(&mut self, sleep: impl FnOnce(&'a B::Mutex<Shared<B>>, Guard<'a, B>) -> Guard<'a, B>) {
        if self.due_wakers.is_empty() {
            self.guard = self.guard.take().map(|guard| sleep(&self.core.shared, guard));
        } else {
            self.unlocked(|| ());
        }
    }

    /// Spins without the mutex, as one of `sleepers`, and says whether the sleepers were signalled.
    pub fn spin(&mut self, sleepers: &Sleepers<B>, time: Duration) -> bool {
        let epoch = sleepers.epoch();
        let spin = || B::spin_until(time, || sleepers.epoch() != epoch);
        self.sleep(|mutex, guard| sleepers.stay_awake(mutex, guard, spin));
        sleepers.epoch() != epoch
    }

    #[inline(always)]
    pub fn unlocked<R>(&mut self, work: impl FnOnce() -> R) -> R {
        self.unlock();
        let result = work();
        self.relock();
        result
    }

    #[inline(always)]
    fn relock(&mut self) {
        self.guard = Some(B::lock(&self.core.shared));
    }

    #[inline(always)]
    fn unlock(&mut self) {
        if let Some(shared) = self.guard.take()
            && !shared.due_wakers.is_empty()
        {
            self.unlock_and_wake(shared);
        }
    }

    #[inline(never)]
    fn unlock_and_wake(&self, mut shared: Guard<'a, B>) {
        let due = mem::take(&mut shared.due_wakers);
        drop(shared);
        due.into_iter().for_each(|waker| _ = self.core.catch_and_report(|| waker.wake()));
    }
}

impl<B: Backend> Drop for Locked<'_, B> {
    #[inline(always)]
    fn drop(&mut self) {
        self.unlock();
    }
}

impl<B: Backend> Deref for Locked<'_, B> {
    type Target = Shared<B>;

    #[inline(always)]
    fn deref(&self) -> &Shared<B> {
        self.guard.as_ref().expect("the mutex is held")
    }
}

impl<B: Backend> DerefMut for Locked<'_, B> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Shared<B> {
        self.guard.as_mut().expect("the mutex is held")
    }
}

impl<B: Backend> Shared<B> {
    pub fn stats(&self) -> Stats {
        let state = if self.terminated {
            RunState::Terminated
        } else if self.draining || self.state.is_closed() {
            RunState::ShuttingDown
        } else {
            RunState::Running
        };
        Stats {
            state,
            core: self.state.limits().core,
            max: self.state.limits().max,
            workers: self.state.alive(),
            idle: self.state.idle(),
            queued: self.state.queue().len(),
            blocked: self.submitters.count(),
            ..self.totals
        }
    }
}
