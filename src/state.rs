//! The admission rules and worker counts of a pool, with no lock, thread or clock.
//!
//! The executor keeps a [`State`] under its mutex, and the scenario checker steps the same type, so
//! the executor and the checker cannot drift apart. A submission follows the first of these rules
//! that applies:
//!
//! 1. The pool is closed.
//! 2. Fewer than `core` workers are alive: a new worker starts with the task.
//! 3. The queue has room: the task joins its back, and an idle worker starts if none is alive.
//! 4. The queue is a hand-off and a worker is idle: that worker gets the task.
//! 5. Fewer than `max` workers are alive: a new worker starts with the task.
//! 6. The pool is saturated, and the [`Policy`] decides.

use std::collections::VecDeque;

/// The sizes of a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Limits {
    /// How many workers start on demand before any task is queued.
    pub core: usize,
    /// The maximum number of workers, which is at least 1 and at least `core`.
    pub max: usize,
    /// The queue's capacity. 0 means a direct hand-off, and [`Limits::UNBOUNDED`] means no bound.
    pub queue: usize,
}

impl Limits {
    /// The capacity of a queue that never fills.
    pub const UNBOUNDED: usize = usize::MAX;
}

/// What a saturated pool does with one more task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Policy {
    /// Reject the task.
    Abort,
    /// Run the task on the submitter's thread.
    CallerRuns,
    /// Drop the task.
    Discard,
    /// Drop the task at the front of the queue, and queue the new task.
    DiscardOldest,
    /// Make the submitter wait for room. Tasks that submit to their own pool can hang this way.
    Block,
}

/// Which rule a submission meets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    /// The pool is closed (rule 1).
    Closed,
    /// A new worker starts with the task (rules 2 and 5).
    NewWorker,
    /// The task joins the queue (rule 3).
    Queue,
    /// An idle worker gets the task (rule 4).
    HandOff,
    /// The pool is saturated (rule 6).
    Saturated,
}

/// What a submission did to the [`State`], and what its caller must now carry out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Admission<T> {
    /// The pool is closed, and nothing changed.
    Closed(T),
    /// A new busy worker is counted. The caller must start that worker with this task.
    Started(T),
    /// The task is at the back of the queue.
    Queued {
        /// No worker was alive, so a new idle worker is counted. The caller must start that worker.
        new_worker: bool,
    },
    /// An idle worker now counts as busy. The caller must give this task to that worker.
    HandedOff(T),
    /// The policy is [`Policy::Abort`], and nothing changed.
    Rejected(T),
    /// The policy is [`Policy::CallerRuns`], and nothing changed.
    RunInCaller(T),
    /// The policy is [`Policy::Discard`], and nothing changed.
    Discarded(T),
    /// The policy is [`Policy::DiscardOldest`]. The new task is queued, and this older task has
    /// left the queue.
    Evicted(T),
    /// The policy is [`Policy::Block`], and nothing changed. The caller must submit again once the
    /// state has changed.
    MustWait(T),
}

/// A pool's queue of `T` and its worker counts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State<T> {
    limits: Limits,
    /// The queue is no longer than `limits.queue`, unless [`Self::enqueue`] made it longer. The
    /// queue is empty unless a worker is alive.
    queue: VecDeque<T>,
    /// At most `limits.max`, except after a resize.
    alive: usize,
    /// At most `alive`.
    idle: usize,
    closed: bool,
    /// If this flag is set, rule 2 applies only if every idle worker already has a queued task to
    /// take.
    reuses_idle_workers: bool,
}

impl<T> State<T> {
    /// An open pool with no workers.
    pub fn new(limits: Limits) -> Self {
        Self::from_parts(limits, VecDeque::new(), 0, 0, false)
    }

    /// Rebuilds a state from what its accessors returned.
    pub fn from_parts(
        limits: Limits,
        queue: VecDeque<T>,
        alive: usize,
        idle: usize,
        closed: bool,
    ) -> Self {
        debug_assert!(idle <= alive && queue.len() <= limits.queue);
        Self { limits, queue, alive, idle, closed, reuses_idle_workers: false }
    }

    /// Chooses whether a task goes to an idle worker, if there is one, before a core worker starts.
    pub fn reusing_idle_workers(self, reuses_idle_workers: bool) -> Self {
        Self { reuses_idle_workers, ..self }
    }

    /// The rule that a submission would meet now.
    #[inline(always)]
    pub fn rule(&self) -> Rule {
        if self.closed {
            Rule::Closed
        } else if self.alive < self.limits.core
            && !(self.reuses_idle_workers && self.idle > self.queue.len())
        {
            Rule::NewWorker
        } else if self.queue.len() < self.limits.queue {
            Rule::Queue
        } else if self.limits.queue == 0 && self.idle > 0 {
            Rule::HandOff
        } else if self.alive < self.limits.max {
            Rule::NewWorker
        } else {
            Rule::Saturated
        }
    }

    /// Makes one submission.
    pub fn submit(&mut self, task: T, policy: Policy) -> Admission<T> {
        match (self.rule(), policy) {
            (Rule::Closed, _) => Admission::Closed(task),
            (Rule::NewWorker, _) => {
                self.alive += 1;
                Admission::Started(task)
            }
            (Rule::Queue, _) => {
                self.queue.push_back(task);
                let new_worker = self.alive == 0;
                if new_worker {
                    self.add_idle_worker();
                }
                Admission::Queued { new_worker }
            }
            (Rule::HandOff, _) => {
                self.idle -= 1;
                Admission::HandedOff(task)
            }
            (Rule::Saturated, Policy::Abort) => Admission::Rejected(task),
            (Rule::Saturated, Policy::CallerRuns) => Admission::RunInCaller(task),
            (Rule::Saturated, Policy::Discard) => Admission::Discarded(task),
            (Rule::Saturated, Policy::Block) => Admission::MustWait(task),
            (Rule::Saturated, Policy::DiscardOldest) => match self.queue.pop_front() {
                Some(oldest) => {
                    self.queue.push_back(task);
                    Admission::Evicted(oldest)
                }
                None => Admission::Discarded(task),
            },
        }
    }

    /// Puts a task at the back of the queue, whatever its length, and lends the task. A worker must be
    /// alive.
    #[inline(always)]
    pub fn enqueue(&mut self, task: T) -> &mut T {
        debug_assert!(self.alive > 0 && !self.closed);
        self.queue.push_back(task);
        self.queue.back_mut().expect("the task has just been queued")
    }

    /// An idle worker takes the task at the front of the queue, if there is both an idle worker and
    /// a task.
    #[inline(always)]
    pub fn take(&mut self) -> Option<T> {
        if self.idle == 0 {
            return None;
        }
        let task = self.queue.pop_front()?;
        self.idle -= 1;
        Some(task)
    }

    /// An idle worker takes the task at the back of the queue, if there is one.
    pub fn take_newest(&mut self) -> Option<T> {
        let task = self.queue.pop_back()?;
        self.occupy();
        Some(task)
    }

    /// An idle worker becomes busy with work that was not in the queue.
    pub fn occupy(&mut self) {
        self.idle -= 1;
    }

    /// A busy worker becomes idle.
    pub fn rest(&mut self) {
        debug_assert!(self.idle < self.alive);
        self.idle += 1;
    }

    /// Whether an idle worker may time out, because nothing is queued and the worker is not needed
    /// for `core`.
    pub fn may_time_out(&self, core_times_out: bool) -> bool {
        self.idle > 0 && self.queue.is_empty() && (core_times_out || self.alive > self.limits.core)
    }

    /// Whether an idle worker must exit, because there are more than `max` workers or no work can
    /// ever come.
    pub fn must_exit(&self) -> bool {
        self.idle > 0 && (self.alive > self.limits.max || (self.closed && self.queue.is_empty()))
    }

    /// An idle worker exits.
    pub fn exit(&mut self) {
        self.idle -= 1;
        self.alive -= 1;
    }

    /// Counts a new idle worker if the pool is open and below `core`, and says whether it did.
    pub fn prestart(&mut self) -> bool {
        let wanted = !self.closed && self.alive < self.limits.core;
        if wanted {
            self.add_idle_worker();
        }
        wanted
    }

    /// Counts a new idle worker if no worker is idle and a submission would start a worker. Says
    /// whether it did.
    pub fn add_worker_if_none_is_idle(&mut self) -> bool {
        let wanted = self.idle == 0 && self.rule() == Rule::NewWorker;
        if wanted {
            self.add_idle_worker();
        }
        wanted
    }

    fn add_idle_worker(&mut self) {
        self.alive += 1;
        self.idle += 1;
    }

    /// Takes the newest queued task that matches out of the queue.
    pub fn remove(&mut self, matches: impl FnMut(&T) -> bool) -> Option<T> {
        let position = self.queue.iter().rposition(matches)?;
        self.remove_at(position)
    }

    /// Takes the task at this distance from the front out of the queue.
    pub fn remove_at(&mut self, position: usize) -> Option<T> {
        self.queue.remove(position)
    }

    /// Puts `task` at this distance from the front of the queue, and returns the task that was
    /// there.
    pub fn replace_at(&mut self, position: usize, task: T) -> T {
        std::mem::replace(&mut self.queue[position], task)
    }

    /// Takes every task that matches out of the queue, oldest first.
    pub fn remove_all(&mut self, matches: impl FnMut(&T) -> bool) -> VecDeque<T> {
        let (removed, kept) = self.queue.drain(..).partition(matches);
        self.queue = kept;
        removed
    }

    /// Refuses new work from now on. Queued tasks still run.
    pub fn close(&mut self) {
        self.closed = true;
    }

    /// Changes the worker limits. Workers above the new `max` exit as they become idle.
    pub fn resize(&mut self, core: usize, max: usize) {
        debug_assert!(max >= core.max(1));
        self.limits = Limits { core, max, ..self.limits };
    }

    /// The pool's sizes.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The queued tasks, oldest first.
    pub fn queue(&self) -> &VecDeque<T> {
        &self.queue
    }

    /// How many workers are alive, busy or idle.
    pub fn alive(&self) -> usize {
        self.alive
    }

    /// How many workers are idle.
    pub fn idle(&self) -> usize {
        self.idle
    }

    /// Whether the pool refuses new work.
    pub fn is_closed(&self) -> bool {
        self.closed
    }
}
