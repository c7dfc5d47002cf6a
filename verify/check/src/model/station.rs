//! The state of one station, which is a queue with its workers.

use poolproof::state::{Rule, State};

use super::task_list::TaskList;
use crate::program::PoolRules;

/// The state of a worker that is not running a task.
#[derive(Clone, Copy)]
pub(super) enum WorkerState {
    /// The worker is waiting for a task.
    Idle,
    /// The worker's task has left it, but the worker is not yet waiting for another.
    Finishing,
    /// The worker has timed out, but the pool still counts it.
    Expired,
    /// The worker was the pool's last, has exited, and will check the queue.
    Checking,
    /// The exited worker found a task in the queue, and will start a new worker.
    Replacing,
}

pub(super) const WORKER_STATES: [WorkerState; 5] = [
    WorkerState::Idle,
    WorkerState::Finishing,
    WorkerState::Expired,
    WorkerState::Checking,
    WorkerState::Replacing,
];

/// Whether a station accepts tasks. A station only ever moves to a later variant.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, strum::VariantArray)]
pub(super) enum RunState {
    /// The station is open and nothing has used it, so its number of initial workers is still
    /// undecided.
    #[default]
    Untouched,
    Open,
    /// The station has been shut down, and still runs its queued tasks.
    Closed,
    /// The station has been shut down with `now = true`, so its workers may be interrupted.
    ClosedNow,
}

/// A queue with its workers. Only the workers without a task are listed here. A busy worker is
/// found through the task that it runs.
#[derive(Clone, Default)]
pub(crate) struct Station {
    pub(super) run_state: RunState,
    pub(super) queue: TaskList,
    /// The length of `queue`.
    pub queued: usize,
    /// The number of workers that the pool counts as alive.
    pub alive: usize,
    /// The number of initial workers that are idle and have not run a task. They are only counted,
    /// so that a large pool needs no memory for them.
    pub(super) unused: usize,
    /// The number of the last initial worker that has been used.
    pub(super) used: u32,
    /// The highest number that has been given to a worker.
    pub(super) numbered: u32,
    /// For each [`WorkerState`], the numbers of the workers in that state.
    workers_in: [Vec<u32>; WORKER_STATES.len()],
}

impl Station {
    /// Opens the station with this many idle workers, numbered from `first`.
    pub(super) fn warm(&mut self, workers: usize, first: u32) {
        (self.run_state, self.alive, self.unused, self.used) =
            (RunState::Open, workers, workers, first - 1);
        self.numbered = self.used + workers.min(u32::MAX as usize / 2) as u32;
    }

    /// Overwrites this station with another, reusing the allocations.
    pub(super) fn copy_from(&mut self, other: &Self) {
        let mut workers_in = std::mem::take(&mut self.workers_in);
        for (own, other) in workers_in.iter_mut().zip(&other.workers_in) {
            own.clear();
            own.extend_from_slice(other);
        }
        *self = Self { workers_in, ..*other };
    }

    pub(super) fn count(&self, state: WorkerState) -> usize {
        self.workers_in[state as usize].len()
            + if let WorkerState::Idle = state { self.unused } else { 0 }
    }

    /// Sets the number of workers in a state. It is used to rebuild a state from a key, which does
    /// not record the numbers of workers.
    pub(super) fn set_count(&mut self, state: WorkerState, count: usize) {
        self.workers_in[state as usize].clear();
        match state {
            WorkerState::Idle => self.unused = count,
            WorkerState::Finishing
            | WorkerState::Expired
            | WorkerState::Checking
            | WorkerState::Replacing => {
                self.workers_in[state as usize].resize(count, 0);
            }
        }
    }

    pub(super) fn add_worker(&mut self, state: WorkerState, worker: u32) {
        self.workers_in[state as usize].push(worker);
    }

    /// Removes one worker from a state, and returns the worker's number. The state must have a
    /// worker.
    pub(super) fn remove_worker(&mut self, state: WorkerState) -> u32 {
        self.workers_in[state as usize].pop().unwrap_or_else(|| {
            (self.unused, self.used) = (self.unused - 1, self.used + 1);
            self.used
        })
    }

    /// Returns a number for a new worker. The caller adds the worker to `alive`.
    pub(super) fn next_number(&mut self) -> u32 {
        self.numbered += 1;
        self.numbered
    }

    pub fn idle(&self) -> usize {
        self.count(WorkerState::Idle)
    }

    /// Returns the number of workers that are running a task or are about to start with one.
    pub fn running(&self) -> usize {
        self.alive
            - self.idle()
            - self.count(WorkerState::Finishing)
            - self.count(WorkerState::Expired)
    }

    pub fn is_untouched(&self) -> bool {
        self.run_state == RunState::Untouched
    }

    pub(super) fn is_closed(&self) -> bool {
        self.run_state >= RunState::Closed
    }

    pub(super) fn has_terminated(&self) -> bool {
        self.is_closed() && self.queued + self.running() + self.count(WorkerState::Finishing) == 0
    }

    /// Returns whether a submission would start a worker before it tries the queue.
    pub(super) fn wants_worker(&self, rules: &PoolRules) -> bool {
        let seems_idle = self.idle() + self.count(WorkerState::Expired);
        self.alive < rules.limits.core
            || (rules.grows_first && self.alive < rules.limits.max && seems_idle <= self.queued)
    }

    /// Returns the rule that would decide a submission if the submission were a single step. The
    /// decision comes from the real executor's `State`, except in a pool that grows before it
    /// queues.
    pub fn rule(&self, rules: &PoolRules) -> Rule {
        if rules.grows_first && !self.is_closed() && self.wants_worker(rules) {
            return Rule::NewWorker;
        }
        let queue = vec![(); self.queued].into();
        State::from_parts(rules.limits, queue, self.alive, self.idle(), self.is_closed()).rule()
    }
}
