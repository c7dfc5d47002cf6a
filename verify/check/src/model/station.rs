//! A queue and its workers.

use poolproof::state::{Rule, State};

use super::chain::Chain;
use crate::program::PoolRules;

/// What a worker that runs no task is doing.
#[derive(Clone, Copy)]
pub(super) enum WorkerState {
    Idle,
    /// It has nothing left to run, but is not yet idle.
    Finishing,
    /// It has timed out, but is still counted.
    Expired,
    /// It has exited as the last, and will look at the queue.
    Checking,
    /// It found the queue not empty, and will start a worker.
    Replacing,
}

pub(super) const WORKER_STATES: [WorkerState; 5] = [
    WorkerState::Idle,
    WorkerState::Finishing,
    WorkerState::Expired,
    WorkerState::Checking,
    WorkerState::Replacing,
];

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, strum::VariantArray)]
pub(super) enum RunState {
    /// Open, and nothing has used it, so that it may yet turn out to have begun warm.
    #[default]
    Untouched,
    Open,
    Closed,
    ClosedNow,
}

#[derive(Clone, Default)]
pub(crate) struct Station {
    pub(super) run_state: RunState,
    pub(super) queue: Chain,
    pub queued: usize,
    /// The workers that the pool counts.
    pub alive: usize,
    /// Idle workers that have done nothing yet, and so are on no list.
    pub(super) unused: usize,
    /// The number of the last of those that has been used.
    pub(super) used: u32,
    /// The highest number that a worker has.
    pub(super) numbered: u32,
    /// By [`WorkerState`]: the workers' numbers.
    workers_in: [Vec<u32>; WORKER_STATES.len()],
}

impl Station {
    /// Begins with so many idle workers, numbered from `first`.
    pub(super) fn warm(&mut self, workers: usize, first: u32) {
        (self.run_state, self.alive, self.unused, self.used) =
            (RunState::Open, workers, workers, first - 1);
        self.numbered = self.used + workers.min(u32::MAX as usize / 2) as u32;
    }

    /// Becomes a copy of another, keeping its allocations.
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

    /// Sets the number of workers in a state. These workers have no numbers.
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

    pub(super) fn assign(&mut self, state: WorkerState, worker: u32) {
        self.workers_in[state as usize].push(worker);
    }

    /// Removes one worker from a state that has any, and returns the worker's number.
    pub(super) fn relieve(&mut self, state: WorkerState) -> u32 {
        self.workers_in[state as usize].pop().unwrap_or_else(|| {
            (self.unused, self.used) = (self.unused - 1, self.used + 1);
            self.used
        })
    }

    /// The number of a new worker, which has been counted.
    pub(super) fn next_number(&mut self) -> u32 {
        self.numbered += 1;
        self.numbered
    }

    pub fn idle(&self) -> usize {
        self.count(WorkerState::Idle)
    }

    /// The workers that are inside a task, or about to start with one.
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

    /// Whether a submission would start a worker before it tries the queue.
    pub(super) fn wants_worker(&self, rules: &PoolRules) -> bool {
        let seems_idle = self.idle() + self.count(WorkerState::Expired);
        self.alive < rules.limits.core
            || (rules.grows_first && self.alive < rules.limits.max && seems_idle <= self.queued)
    }

    /// The rule that a submission would meet in one step: the executor's own, but for growing first.
    pub fn rule(&self, rules: &PoolRules) -> Rule {
        if rules.grows_first && !self.is_closed() && self.wants_worker(rules) {
            return Rule::NewWorker;
        }
        let queue = vec![(); self.queued].into();
        State::from_parts(rules.limits, queue, self.alive, self.idle(), self.is_closed()).rule()
    }
}
