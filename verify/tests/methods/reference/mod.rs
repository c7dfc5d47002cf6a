//! A reference interpreter for the scenario format, written for simplicity and not for speed.
//!
//! It shares no code with the lowering or the step function. It works on the steps as the file
//! writes them, and leaves out no part of any race. `options` lists the events that each thread can
//! perform next, and `apply` performs one of them.

mod apply;
mod options;

use std::collections::{BTreeMap, BTreeSet};

use poolproof_check::scenario::{Role, Scenario, Step};
use poolproof_trace::{Actor, Thread};

#[derive(Default)]
pub struct Task {
    /// The remaining steps in reverse order, so the next step is last.
    todo: Vec<Step>,
    /// The remaining repetitions of the next step, once that number is known.
    left: Option<u64>,
    parent: Option<Actor>,
    /// The unfinished children that no wait has given up on.
    children: Vec<Actor>,
    failed_children: BTreeSet<usize>,
    /// For each unreleased `acquire`: the permit, the count, and whether a failure returns the
    /// permits.
    pub holds: Vec<(usize, u64, bool)>,
    /// For each signal that the task can use, the index of its instance in `Service::signals`.
    signals: BTreeMap<usize, usize>,
    has_failed: bool,
    is_resubmitted: bool,
    must_give_up: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Worker {
    Idle,
    Busy,
    TimedOut,
    LeftAsLast,
    Replacing,
}

/// The next part of a submission.
#[derive(Clone, Copy, PartialEq, Eq)]
enum NextPart {
    InLane(u64),
    Offer,
    Grow,
    Start,
    Evict,
    Sleep,
    Recheck(Actor),
    Withdraw(Actor, bool),
    Replenish,
}

#[derive(Default)]
pub struct Pool {
    /// The queued tasks, each with its lane. The lane is 0 in a pool without lanes.
    queue: Vec<(Actor, u64)>,
    workers: BTreeMap<u64, Worker>,
    /// The number of workers that the pool has counted but that have not started.
    starting: usize,
    numbered: u64,
    is_closed: bool,
    interrupts: bool,
}

/// The state of the whole scenario.
pub struct Service<'a> {
    scenario: &'a Scenario,
    pub tasks: BTreeMap<Actor, Task>,
    pub stacks: BTreeMap<Thread, Vec<Actor>>,
    /// For each thread that is in the middle of a submission, the pool and the next part of the
    /// submission.
    next_part: BTreeMap<Thread, (usize, NextPart)>,
    /// For each thread that has queued a child and not yet completed the submission, the submitting
    /// task.
    submitters: BTreeMap<Thread, Actor>,
    pub suspended: BTreeSet<Actor>,
    pub pools: Vec<Pool>,
    pub free: Vec<u64>,
    signals: Vec<u64>,
    created: Vec<u64>,
    rounds: BTreeMap<Thread, u64>,
}

impl<'a> Service<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let mut service = Self {
            scenario,
            tasks: BTreeMap::new(),
            stacks: BTreeMap::new(),
            next_part: BTreeMap::new(),
            submitters: BTreeMap::new(),
            suspended: BTreeSet::new(),
            pools: scenario.pools.iter().map(|_| Pool::default()).collect(),
            free: scenario.permits.iter().map(|permit| permit.count).collect(),
            signals: scenario.signals.iter().map(|signal| signal.initial).collect(),
            created: vec![0; scenario.kinds.len()],
            rounds: BTreeMap::new(),
        };
        for (id, pool) in scenario.pools.iter().enumerate().filter(|it| it.1.lanes) {
            service.warm(id, pool.limits.core as u64);
        }
        service
    }

    /// Gives a pool its initial idle workers. It must be called before any request begins.
    pub fn warm(&mut self, pool: usize, workers: u64) {
        assert!(self.rounds.is_empty() && workers <= self.scenario.pools[pool].limits.core as u64);
        self.pools[pool].workers = (1..=workers).map(|number| (number, Worker::Idle)).collect();
        self.pools[pool].numbered = workers;
    }

    /// Returns every thread that exists or could start next.
    pub fn threads(&self) -> Vec<Thread> {
        let mut threads = Vec::new();
        for (kind, definition) in self.scenario.kinds.iter().enumerate() {
            if let Role::Client { count, .. } = definition.role {
                threads.extend((1..=count).map(|number| Thread::Client { kind, number }));
            }
        }
        for (pool, state) in self.pools.iter().enumerate() {
            let numbers = state.workers.keys().copied().chain([state.numbered + 1]);
            threads.extend(numbers.map(|number| Thread::Worker { pool, number }));
        }
        threads
    }

    pub fn is_deadlocked(&self) -> bool {
        let is_unfinished = self.stacks.values().any(|stack| !stack.is_empty())
            || !self.suspended.is_empty()
            || self.pools.iter().any(|pool| !pool.queue.is_empty());
        is_unfinished && self.threads().into_iter().all(|thread| !self.has_guaranteed_move(thread))
    }

    fn has_guaranteed_move(&self, thread: Thread) -> bool {
        self.options(thread).iter().any(|&(_, is_guaranteed)| is_guaranteed)
    }

    fn top(&self, thread: Thread) -> Option<Actor> {
        self.stacks.get(&thread)?.last().copied()
    }

    /// Returns the unfinished children that a task's current wait covers.
    pub fn awaited(&self, actor: Actor) -> Vec<Actor> {
        let children = self.tasks[&actor].children.iter().copied();
        children.filter(|child| self.covers(actor, child.kind)).collect()
    }

    fn covers(&self, actor: Actor, kind: usize) -> bool {
        let step = self.tasks[&actor].todo.last();
        matches!(step, Some(Step::Wait { only, .. }) if only.is_none_or(|only| only == kind))
    }
}

impl Pool {
    fn with(&self, state: Worker) -> impl Iterator<Item = u64> {
        self.workers.iter().filter(move |it| *it.1 == state).map(|it| *it.0)
    }

    fn alive(&self) -> usize {
        let has_left = |state: &&Worker| matches!(state, Worker::LeftAsLast | Worker::Replacing);
        self.starting + self.workers.len() - self.workers.values().filter(has_left).count()
    }

    /// Returns the queued tasks of one lane after another.
    pub fn queued_tasks(&self) -> Vec<Actor> {
        let mut queue = self.queue.clone();
        queue.sort_by_key(|it| it.1);
        queue.into_iter().map(|it| it.0).collect()
    }

    fn queued(&self, lane: u64) -> Vec<Actor> {
        self.queue.iter().filter(|it| it.1 == lane).map(|it| it.0).collect()
    }
}
