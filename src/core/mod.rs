//! The executor's core: [`State`] under one mutex, and the threads that carry out what it decides.
//!
//! Four rules hold throughout.
//!
//! - **L1.** Every decision is made under the pool's one mutex. The checkers see that lock, and so
//!   every order of the decisions.
//! - **L2.** No user code runs, and none is dropped, under it.
//! - **L3.** The `std` mutexes inside a task only carry values from thread to thread. None is held
//!   across an operation of the back end, and no thread waits on what one holds except under L1.
//! - **L4.** The pool's work runs on a busy worker or under a *hold*, so the pool knows when all of
//!   it has ended. A thread's [`context`] says which pools it is working for.

pub mod callback;
pub mod context;
pub mod control;
pub mod link;
pub mod sleepers;
pub mod submit;
pub mod task;
pub mod worker;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use self::sleepers::{Deadline, Sleepers};
use self::task::Job;
use crate::builder::{Config, Hook};
use crate::error::{Outcome, Panic, TaskError};
use crate::state::{Limits, Rule, State};
use crate::stats::{RunState, Stats};
use crate::sync::Backend;

/// All that a pool's owner, spawners, handles and workers have in common.
pub struct Core<B: Backend> {
    config: Config,
    shared: B::Mutex<Shared<B>>,
}

/// What the pool's mutex guards.
pub struct Shared<B: Backend> {
    /// Queued jobs are in ascending order of id.
    state: State<Job<B>>,
    /// Hand-offs on their way to a worker, which `state` already counts as busy.
    handed: VecDeque<Job<B>>,
    next_id: u64,
    /// Pieces of this pool's work that are not on its workers (L4).
    holds: usize,
    /// The owner has gone: admit only what running work submits, and close when none is left.
    draining: bool,
    terminated: bool,
    idle_workers: Sleepers<B>,
    /// Blocked submitters in their first [`Backend::DOZE`], which ends by itself.
    dozing_submitters: Sleepers<B>,
    blocked_submitters: Sleepers<B>,
    awaiting_termination: Sleepers<B>,
    threads_started: u64,
    /// By worker number. Workers that leave a closed pool stay here for the owner to join.
    threads: BTreeMap<u64, B::Thread>,
    /// The last worker to leave the open pool; the next one to leave joins it.
    retired: Option<B::Thread>,
    /// Totals for [`Stats`]. No decision reads them.
    totals: Stats,
}

type Guard<'a, B> = <B as Backend>::Guard<'a, Shared<B>>;

impl<B: Backend> Core<B> {
    pub fn new(limits: Limits, config: Config) -> Arc<Self> {
        let shared = Shared {
            state: State::new(limits),
            handed: VecDeque::new(),
            next_id: 0,
            holds: 0,
            draining: false,
            terminated: false,
            idle_workers: Sleepers::new(),
            dozing_submitters: Sleepers::new(),
            blocked_submitters: Sleepers::new(),
            awaiting_termination: Sleepers::new(),
            threads_started: 0,
            threads: BTreeMap::new(),
            retired: None,
            totals: Stats::default(),
        };
        Arc::new(Self { config, shared: B::mutex(shared) })
    }

    fn lock(&self) -> Guard<'_, B> {
        B::lock(&self.shared)
    }

    /// Joins one group of sleepers until woken, and says whether `deadline` passed instead.
    fn sleep<'a>(
        &'a self,
        mut shared: Guard<'a, B>,
        group: fn(&mut Shared<B>) -> &mut Sleepers<B>,
        deadline: Deadline,
    ) -> (Guard<'a, B>, bool) {
        let condvar = group(&mut shared).arrive();
        let (mut shared, timed_out) = deadline.wait::<B, _>(&condvar, &self.shared, shared);
        group(&mut shared).leave();
        (shared, timed_out)
    }

    /// Unlocks, and runs `work` on this thread as part of the pool's work (L4).
    fn work_here(self: &Arc<Self>, mut shared: Guard<'_, B>, work: impl FnOnce()) {
        if context::is_working_for(self) {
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
        context::work_for(self, work);
        let mut shared = self.lock();
        shared.holds -= 1;
        shared.settle();
    }

    /// Runs users' code, turning a panic into an error.
    pub fn catch<R>(&self, body: impl FnOnce() -> R) -> Outcome<R> {
        B::catch(body).map_err(|payload| {
            self.lock().totals.panics += 1;
            TaskError::Panicked(Panic::new(payload))
        })
    }

    /// Runs users' code whose panic has no handle to go to.
    pub fn shield<R>(&self, body: impl FnOnce() -> R) -> Option<R> {
        self.catch(body).map_err(|error| self.report(error)).ok()
    }

    fn run_hook(&self, hook: &Hook) {
        if let Some(hook) = hook {
            self.shield(hook);
        }
    }

    /// Passes on an error that nobody else will see.
    pub fn report(&self, error: TaskError) {
        // The panic hook has printed a panic from here. Its payload's destructor can panic too.
        let mut result = B::catch(|| (self.config.on_unobserved)(error));
        while let Err(payload) = result {
            result = B::catch(|| drop(payload));
        }
    }
}

impl<B: Backend> Shared<B> {
    /// Wakes a blocked submitter if it would now be admitted. Called once for each place freed.
    fn offer_room(&mut self) {
        if self.blocked_submitters.any() && self.state.rule() != Rule::Saturated {
            self.blocked_submitters.wake_one();
        } else if self.dozing_submitters.any()
            && self.state.queue().len() <= self.state.limits().queue / 2
            && self.state.rule() != Rule::Saturated
        {
            self.dozing_submitters.wake_one();
        }
    }

    fn wake_submitters(&mut self) {
        self.dozing_submitters.wake_all();
        self.blocked_submitters.wake_all();
    }

    fn close(&mut self) {
        self.state.close();
        self.idle_workers.wake_all();
        self.wake_submitters();
    }

    /// Closes a drained pool and terminates an empty closed one. Called whenever work runs out.
    fn settle(&mut self) {
        if self.holds > 0 {
            return;
        }
        let no_work = self.state.queue().is_empty() && self.state.idle() == self.state.alive();
        if self.draining && no_work {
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
            blocked: self.dozing_submitters.count() + self.blocked_submitters.count(),
            ..self.totals
        }
    }
}
