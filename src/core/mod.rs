//! The executor's core: [`State`] under one mutex, and the threads that carry out what it decides.
//!
//! Five rules hold throughout.
//!
//! - **L1.** Every decision is made under the pool's one mutex. The checkers see that lock, and so
//!   every order of the decisions.
//! - **L2.** No user code runs, and none is dropped, under it. Wakers are woken by the unlock.
//! - **L3.** The `std` mutexes inside a task only carry values from thread to thread. None is held
//!   across an operation of the back end, and no thread waits on what one holds except under L1.
//! - **L4.** The pool's work runs on a busy worker or under a *hold*, so the pool knows when all of
//!   it has ended. A thread's context says which pools it is [working for](current).
//! - **L5.** A `std` atomic that is read without the mutex is a *hint*. It ends a spin or saves a
//!   submission, and either answer is correct.
//!
//! A task's usual path is `#[inline(always)]`, as moving a job through memory costs more than a lock.

pub mod attach;
pub mod callback;
pub mod control;
pub mod current;
pub mod cycles;
pub mod room;
pub mod sleepers;
pub mod submit;
pub mod task;
pub mod wait;
pub mod waiting;
pub mod withdraw;
pub mod work;
pub mod worker;

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Instant;

use crossbeam_utils::CachePadded;

use self::room::{Pace, Submitters};
use self::sleepers::Sleepers;
use self::task::Job;
use self::waiting::LongWait;
use crate::config::{Config, Hook};
use crate::error::{Outcome, Panic, TaskError};
use crate::log::ErrorLog;
use crate::origin::Origin;
use crate::state::{Limits, State};
use crate::stats::{RunState, Stats};
use crate::sync::Backend;

/// All that a pool's owner, spawners, handles and workers have in common.
pub struct Core<B: Backend> {
    config: Config,
    log: ErrorLog,
    #[cfg(feature = "record")]
    pub record: crate::record::Pool,
    shared: B::Mutex<Shared<B>>,
    hints: CachePadded<Hints>,
}

/// What `join` and `map` go by (L5).
struct Hints {
    /// How many supplies of work could each keep every worker busy: the queue, and large maps.
    backlogs: AtomicUsize,
    max_workers: AtomicUsize,
}

/// What the pool's mutex guards.
pub struct Shared<B: Backend> {
    /// Queued jobs are in ascending order of id.
    state: State<Job<B>>,
    /// Hand-offs on their way to a worker, which `state` already counts as busy.
    handed: VecDeque<Job<B>>,
    last_id: u64,
    /// Only a pool with the default admission has one.
    pace: Option<Pace>,
    /// Whether the queue is among the [`Hints::backlogs`].
    is_backlogged: bool,
    /// To be woken once the mutex is free (L2).
    due_wakers: Vec<Waker>,
    /// Pieces of this pool's work that are not on its workers (L4).
    holds: usize,
    /// The owner has gone: admit only what running work submits, and close when none is left.
    draining: bool,
    /// The owner's drop is part of a cycle of waits, and is to stop waiting.
    drop_gives_way: bool,
    terminated: bool,
    idle_workers: Arc<Sleepers<B>>,
    submitters: Submitters<B>,
    awaiting_idle: Arc<Sleepers<B>>,
    /// Rises whenever the pool is found to have no work.
    times_idle: u64,
    awaiting_termination: Arc<Sleepers<B>>,
    /// Those of the threads that are working for this pool.
    long_waits: Vec<Weak<LongWait<B>>>,
    /// When one of those last searched for a cycle.
    last_search: Option<Instant>,
    threads_started: u64,
    /// By worker number. Workers that leave a closed pool stay here for the owner to join.
    threads: BTreeMap<u64, B::Thread>,
    /// The last worker to leave the open pool; the next one to leave joins it.
    retired: Option<B::Thread>,
    /// Totals for [`Stats`]. No decision reads them.
    totals: Stats,
}

type Guard<'a, B> = <B as Backend>::Guard<'a, Shared<B>>;

/// The pool's mutex, held.
pub struct Locked<'a, B: Backend> {
    core: &'a Core<B>,
    /// `None` while it has let go for a time.
    guard: Option<Guard<'a, B>>,
}

impl<B: Backend> Core<B> {
    pub fn new(limits: Limits, backlog: Option<usize>, config: Config) -> Arc<Self> {
        let shared = B::mutex(Shared {
            state: State::new(limits),
            handed: VecDeque::new(),
            last_id: 0,
            pace: backlog.map(Pace::new),
            is_backlogged: false,
            due_wakers: Vec::new(),
            holds: 0,
            draining: false,
            drop_gives_way: false,
            terminated: false,
            idle_workers: Sleepers::new(),
            submitters: Submitters::new(),
            awaiting_idle: Sleepers::new(),
            times_idle: 0,
            awaiting_termination: Sleepers::new(),
            long_waits: Vec::new(),
            last_search: None,
            threads_started: 0,
            threads: BTreeMap::new(),
            retired: None,
            totals: Stats::default(),
        });
        let hints = Hints { backlogs: 0.into(), max_workers: limits.max.into() };
        Arc::new(Self {
            #[cfg(feature = "record")]
            record: crate::record::Pool::new(limits, backlog.is_some(), &config),
            config,
            log: ErrorLog::default(),
            shared,
            hints: hints.into(),
        })
    }

    #[inline(always)]
    pub fn lock(&self) -> Locked<'_, B> {
        Locked { core: self, guard: Some(B::lock(&self.shared)) }
    }

    /// Whether no other worker is likely to have time for more work soon (L5).
    #[inline]
    pub fn has_backlog(&self) -> bool {
        self.hints.backlogs.load(Relaxed) > 0 || self.max_workers() == 1
    }

    /// Adds a supply of work to those that [`Self::has_backlog`] knows of, or takes it away again.
    pub fn count_backlog(&self, exists: bool) {
        self.hints.backlogs.fetch_add(if exists { 1 } else { usize::MAX }, Relaxed);
    }

    pub fn max_workers(&self) -> usize {
        self.hints.max_workers.load(Relaxed)
    }

    /// Unlocks, and runs `work` on this thread as part of the pool's work (L4).
    fn work_here(self: &Arc<Self>, mut shared: Locked<'_, B>, work: impl FnOnce()) {
        if current::is_working_for(self) {
            drop(shared);
            work();
        } else {
            shared.holds += 1;
            drop(shared);
            self.work_under_hold(work);
        }
    }

    /// Runs `work` under a hold that has already been taken, and releases it.
    fn work_under_hold(self: &Arc<Self>, work: impl FnOnce()) {
        current::work_for(self, work);
        let mut shared = self.lock();
        shared.holds -= 1;
        shared.announce_if_idle();
    }

    /// Runs users' code, turning a panic into an error.
    #[inline(always)]
    pub fn catch<R>(&self, body: impl FnOnce() -> R) -> Outcome<R> {
        B::catch(body).map_err(|payload| {
            self.lock().totals.panics += 1;
            TaskError::Panicked(Panic::new(payload))
        })
    }

    /// Runs users' code whose panic has no handle to go to.
    #[inline(always)]
    pub fn shield<R>(&self, body: impl FnOnce() -> R) -> Option<R> {
        self.catch(body).map_err(|error| self.report(error, None)).ok()
    }

    #[inline(always)]
    fn run_hook(&self, hook: &Hook) {
        if let Some(hook) = hook {
            self.shield(hook);
        }
    }

    /// Passes on an error that nobody else will see.
    #[cold]
    pub fn report(&self, error: TaskError, origin: Option<&Origin>) {
        let mut result = B::catch(move || match &self.config.hooks.on_unobserved {
            Some(hook) => hook(error),
            // A checker would print it again in every execution.
            None if B::is_real() => self.log.add(&error, origin),
            None => {}
        });
        // The panic hook has printed a panic from here. Its payload's destructor can panic too.
        while let Err(payload) = result {
            result = B::catch(|| drop(payload));
        }
    }
}

impl<'a, B: Backend> Locked<'a, B> {
    /// Lends the mutex to `sleep`, which gives it up for a while. If wakers are due, this unlocks
    /// for them instead, which to the caller is a wake-up for no reason.
    fn sleep(&mut self, sleep: impl FnOnce(&'a B::Mutex<Shared<B>>, Guard<'a, B>) -> Guard<'a, B>) {
        if self.due_wakers.is_empty() {
            self.guard = self.guard.take().map(|guard| sleep(&self.core.shared, guard));
        } else {
            self.unlocked(|| ());
        }
    }

    fn unlocked<R>(&mut self, work: impl FnOnce() -> R) -> R {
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
        let Some(mut shared) = self.guard.take() else { return };
        let workers = shared.state.alive().max(shared.state.limits().core);
        let is_backlogged = shared.state.queue().len() >= workers.max(1);
        if is_backlogged != shared.is_backlogged {
            shared.is_backlogged = is_backlogged;
            self.core.count_backlog(is_backlogged);
        }
        if !shared.due_wakers.is_empty() {
            self.unlock_and_wake(shared);
        }
    }

    #[inline(never)]
    fn unlock_and_wake(&self, mut shared: Guard<'a, B>) {
        let due = mem::take(&mut shared.due_wakers);
        drop(shared);
        due.into_iter().for_each(|waker| _ = self.core.shield(|| waker.wake()));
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
    fn close(&mut self) {
        self.state.close();
        self.idle_workers.wake_all();
        self.wake_submitters();
    }

    fn is_idle(&self) -> bool {
        self.holds == 0 && self.state.queue().is_empty() && self.state.idle() == self.state.alive()
    }

    /// Called whenever work may have run out. If it has, this tells those who wait for that, closes
    /// a dropped pool, and terminates a closed one that has no workers.
    fn announce_if_idle(&mut self) {
        if !self.is_idle() {
            return;
        }
        self.times_idle += 1;
        self.awaiting_idle.wake_all();
        if self.draining {
            self.close();
        }
        if self.state.is_closed() && self.state.alive() == 0 {
            self.terminated = true;
            self.awaiting_termination.wake_all();
        }
    }

    fn stats(&self) -> Stats {
        let Limits { core, max, .. } = self.state.limits();
        let state = if self.terminated {
            RunState::Terminated
        } else if self.draining || self.state.is_closed() {
            RunState::ShuttingDown
        } else {
            RunState::Running
        };
        Stats {
            state,
            core,
            max,
            workers: self.state.alive(),
            idle: self.state.idle(),
            queued: self.state.queue().len(),
            blocked: self.submitters.count(),
            ..self.totals
        }
    }
}
