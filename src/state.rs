//! The admission rules and worker counts of a pool, with no lock, thread or clock.
//!
//! The executor keeps a [`State`] under its mutex, and the scenario checker steps the same type,
//! so the two cannot drift apart. A submission takes the first of these rules that applies:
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
    /// Workers that start on demand before anything is queued.
    pub core: usize,
    /// The most workers; at least 1 and at least `core`.
    pub max: usize,
    /// The queue's capacity: 0 is a direct hand-off, [`Limits::UNBOUNDED`] has no bound.
    pub queue: usize,
}

impl Limits {
    /// The capacity of a queue that never fills.
    pub const UNBOUNDED: usize = usize::MAX;
}

/// What a saturated pool does with one more task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Policy {
    /// Reject it.
    Abort,
    /// Run it on the submitter's thread.
    CallerRuns,
    /// Drop it.
    Discard,
    /// Drop the front of the queue, and queue this task.
    DiscardOldest,
    /// Make the submitter wait for room. Tasks that submit to their own pool can hang this way.
    Block,
}

/// Which rule a submission meets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    /// Rule 1.
    Closed,
    /// Rules 2 and 5.
    NewWorker,
    /// Rule 3.
    Queue,
    /// Rule 4.
    HandOff,
    /// Rule 6.
    Saturated,
}

/// What a submission did to the [`State`], and what its caller must now carry out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Admission<T> {
    /// The pool is closed; nothing changed.
    Closed(T),
    /// A new busy worker is counted: start it with this task.
    Started(T),
    /// The task is at the back of the queue.
    Queued {
        /// No worker was alive, so a new idle one is counted: start it.
        new_worker: bool,
    },
    /// An idle worker now counts as busy: give it this task.
    HandedOff(T),
    /// [`Policy::Abort`]; nothing changed.
    Rejected(T),
    /// [`Policy::CallerRuns`]; nothing changed.
    RunInCaller(T),
    /// [`Policy::Discard`]; nothing changed.
    Discarded(T),
    /// [`Policy::DiscardOldest`]: the new task is queued, and this one has left the front.
    Evicted(T),
    /// [`Policy::Block`]; nothing changed. Submit again once something has.
    MustWait(T),
}

/// A pool's queue of `T` and its worker counts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State<T> {
    limits: Limits,
    /// No longer than `limits.queue` unless [`Self::enqueue`] made it so, and empty unless a worker is alive.
    queue: VecDeque<T>,
    /// At most `limits.max`, except after a resize.
    alive: usize,
    /// At most `alive`.
    idle: usize,
    closed: bool,
    /// Rule 2 applies only if every idle worker already has a queued task to take.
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

    /// Puts a task at the back of the queue, whatever its length. A worker must be alive.
    #[inline(always)]
    pub fn enqueue(&mut self, task: T) {
        debug_assert!(self.alive > 0 && !self.closed);
        self.queue.push_back(task);
    }

    /// An idle worker takes the front task, if there is one of each.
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

    /// Whether an idle worker may time out: nothing is queued, and it is not needed for `core`.
    pub fn may_time_out(&self, core_times_out: bool) -> bool {
        self.idle > 0 && self.queue.is_empty() && (core_times_out || self.alive > self.limits.core)
    }

    /// Whether an idle worker has to go: there are more than `max`, or no work can ever come.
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

    /// Counts a new idle worker if none is idle and a submission would start one. Says whether it did.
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

    /// Puts `task` in the place of the one at this distance from the front, which it returns.
    pub fn replace_at(&mut self, position: usize, task: T) -> T {
        std::mem::replace(&mut self.queue[position], task)
    }

    /// Takes every task that matches out of the queue, oldest first.
    pub fn remove_all(&mut self, matches: impl FnMut(&T) -> bool) -> VecDeque<T> {
        let (removed, kept) = self.queue.drain(..).partition(matches);
        self.queue = kept;
        removed
    }

    /// Refuses new work from now on; what is queued still runs.
    pub fn close(&mut self) {
        self.closed = true;
    }

    /// Changes the worker limits. Workers above the new `max` go as they become idle.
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
