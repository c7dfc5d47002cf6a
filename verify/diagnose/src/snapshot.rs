//! A program's threads and pools at one moment.

use std::rc::Rc;

use poolproof_check::scenario::{Language, Policy, Pool, Runtime};

use crate::{Activity, Stack, Waiting};

/// The threads and pools of one process, and how much of the input was understood.
///
/// Threads and groups refer to each other by their indices in `threads` and `groups`.
#[derive(Debug, Default)]
pub struct Snapshot {
    /// The threads.
    pub threads: Vec<Thread>,
    /// The groups of threads. A group is a pool, or a set of other threads with similar names.
    pub groups: Vec<Group>,
    /// What the input leaves out.
    pub coverage: DumpCoverage,
    /// The program's language. The analysis only passes it on, to the draft and the report.
    pub language: Option<Language>,
    /// When the snapshot was taken, in seconds on the program's clock.
    pub time: Option<i64>,
    /// Identifies the dump's format. Only snapshots with the same format are compared, because each
    /// tool writes threads and frames differently.
    pub format: u8,
    /// Whether a [`Lock::id`] stays the same from one snapshot to the next.
    pub has_stable_lock_ids: bool,
    /// Whether the runtime itself has reported that no thread can run.
    pub is_stalled: bool,
    /// Whether an agent inspected the process. If so, pools have a [`PoolState`] and threads have
    /// an [`Inspection`].
    pub is_inspected: bool,
    /// The size of the connection pool, if exactly one was found.
    pub connections: Option<u64>,
    /// How many virtual threads have never run on a carrier thread.
    pub never_scheduled: usize,
}

/// What a snapshot's input leaves out.
#[derive(Clone, Debug, Default)]
pub struct DumpCoverage {
    /// The start or the end of the dump is missing.
    pub cut_short: bool,
    /// The input shows only some of the process's threads.
    pub is_excerpt: bool,
    /// The dump's format cannot show that a thread waits for a lock.
    pub hides_locks: bool,
    /// The program has virtual threads, and the dump's format omits the ones that are waiting.
    pub hides_threads: bool,
    /// Set if so much of the input was unreadable that finding no cycle means nothing.
    pub gap: Option<Unreadable>,
}

/// A way in which the input could not be fully read or analysed, so that it cannot show that
/// nothing hangs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// This many threads have no frames that could be read.
    UnreadStacks(usize),
    /// This many lines look like frames, but have an unknown format or belong to no thread.
    UnreadFrames(usize),
    /// The stacks of this many threads are mixed with other stack traces.
    MixedStacks(usize),
    /// The lines are in reverse order.
    Reversed,
    /// The frames are addresses, without function names.
    NoSymbols,
    /// The frames do not belong to any runtime in the table of libraries.
    UnknownRuntime,
    /// Threads wait for so many different resources that this many were not examined.
    TooManyResources(usize),
}

/// One thread.
#[derive(Clone, Debug)]
pub struct Thread {
    /// The thread's name. It comes from the user's program, so it must be escaped for output.
    pub name: String,
    /// The number by which the dump refers to the thread.
    pub id: Option<u64>,
    /// The operating system's id for the thread.
    pub os_id: Option<u64>,
    /// A number that helps to tell processes apart, such as the thread's address or the process id.
    pub origin: Option<u64>,
    /// The thread's stack.
    pub stack: Rc<Stack>,
    /// Whether the outer frames of the stack are missing.
    pub truncated: bool,
    /// What the thread is doing.
    pub activity: Activity,
    /// The index of the thread's group.
    pub group: usize,
    /// Whether this is the program's main thread, which usually just waits for the other threads.
    pub is_main: bool,
    /// The object that the thread waits on.
    pub waits_on: Option<Lock>,
    /// The thread that holds what this thread waits for, if the input names one, and whether that
    /// is certain.
    pub holder: Option<(usize, bool)>,
    /// The locks that the thread holds, innermost first.
    pub holds: Vec<HeldLock>,
    /// A counter that changes whenever the thread runs, such as its processor time.
    pub run_count: Option<u64>,
    /// What the agent has reported about the thread.
    pub inspection: Option<Box<Inspection>>,
}

/// An object that threads lock or wait on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lock {
    /// The object's class.
    pub class: String,
    /// The object's address or identity hash.
    pub id: u64,
}

/// A lock that a thread holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HeldLock {
    /// The lock.
    pub lock: Lock,
    /// The number of frames that come before the lock in the dump.
    pub depth: usize,
}

/// What an agent has reported about one thread.
#[derive(Clone, Debug, Default)]
pub struct Inspection {
    /// The identity hash of the object that the thread is parked on.
    pub blocker: i64,
    /// How many tasks the thread has finished, if its pool counts them.
    pub tasks_done: Option<u64>,
    /// The thread that is running the task which this thread waits for.
    pub runner: Option<usize>,
    /// Whether the awaited task has not started yet.
    pub unstarted: bool,
    /// The queued tasks that this thread waits for.
    pub needs: Vec<AwaitedTask>,
}

/// A queued task that a thread waits for.
#[derive(Clone, Debug)]
pub struct AwaitedTask {
    /// The pool whose queue has the task.
    pub group: usize,
    /// The task's class.
    pub class: String,
    /// Whether the thread certainly needs this task. If false, the task only refers to the awaited
    /// future, or is one of several ways to complete it.
    pub certain: bool,
}

/// The workers of one pool, or a set of other threads with similar names.
#[derive(Debug, Default)]
pub struct Group {
    /// The group's name, which is usually the common prefix of its threads' names.
    pub name: String,
    /// The threads that could run a task which is submitted to this group. This excludes, for
    /// example, a server's acceptor threads.
    pub members: Vec<usize>,
    /// How many threads the group has, including idle threads that are not in `members`.
    pub size: usize,
    /// The kind of group.
    pub kind: GroupKind,
    /// Whether the pool belongs to a server, so that its tasks come from the network rather than
    /// from its own workers.
    pub serves_requests: bool,
    /// The pool's kind in a draft scenario, if known.
    pub runtime: Option<Runtime>,
    /// The pool's settings and contents, if the process was inspected.
    pub settings: Option<PoolState>,
}

/// The kinds of group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GroupKind {
    /// Threads that are not a pool's workers.
    #[default]
    Threads,
    /// Threads that may be the workers of a hand-written pool.
    PossiblePool,
    /// Workers that share a queue.
    Pool,
    /// Workers that each have a queue of their own, and must never block.
    EventLoops,
    /// The carrier threads on which virtual threads run.
    Carriers,
}

impl GroupKind {
    /// Whether the threads are known to be a pool's workers.
    pub fn is_pool(self) -> bool {
        !matches!(self, Self::Threads | Self::PossiblePool)
    }
}

/// A pool's settings and contents, as read from the running process.
#[derive(Clone, Debug)]
pub struct PoolState {
    /// The pool as a scenario describes it.
    pub pool: Pool,
    /// The keys of `pool` whose values are guesses, because the application uses a custom queue or
    /// policy.
    pub guesses: &'static [&'static str],
    /// The core size, or the parallelism.
    pub core: usize,
    /// The maximum number of workers.
    pub max: usize,
    /// The queue's capacity, or `None` if the queue is unbounded.
    pub capacity: Option<usize>,
    /// What the pool does when it is full, or `None` for a custom handler.
    pub policy: Option<Policy>,
    /// How many workers the pool has now.
    pub workers: usize,
    /// How many tasks are queued.
    pub queued: usize,
    /// The queued tasks, by class.
    pub tasks: Vec<QueuedTasks>,
    /// Whether the agent examined every queued task.
    pub searched: bool,
    /// Whether the pool will start another worker for the next task, or has just started one.
    pub grows_now: bool,
    /// Whether the pool would start another worker if its queue filled up.
    pub grows_when_full: bool,
    /// Whether the length of the queue changed during the inspection.
    pub is_changing: bool,
}

/// The queued tasks of one class.
#[derive(Clone, Debug, serde::Deserialize)]
pub struct QueuedTasks {
    /// The class of the tasks, after unwrapping wrappers such as `FutureTask`.
    pub class: String,
    /// How many tasks of this class are queued.
    pub count: usize,
    /// How many of these tasks some thread is waiting for.
    pub awaited: usize,
}

impl Snapshot {
    pub(crate) fn stack(&self, thread: usize) -> &Stack {
        &self.threads[thread].stack
    }

    pub(crate) fn inspection(&self, thread: usize) -> Option<&Inspection> {
        self.threads[thread].inspection.as_deref()
    }

    pub(crate) fn group_of(&self, thread: usize) -> usize {
        self.threads[thread].group
    }

    pub(crate) fn kind_of(&self, thread: usize) -> GroupKind {
        self.groups[self.group_of(thread)].kind
    }

    pub(crate) fn is_worker(&self, thread: usize) -> bool {
        self.kind_of(thread).is_pool()
    }

    pub(crate) fn settings(&self, group: usize) -> Option<&PoolState> {
        self.groups[group].settings.as_ref()
    }

    pub(crate) fn waiting(&self, thread: usize) -> Option<Waiting> {
        self.threads[thread].activity.waiting()
    }

    /// Returns whether a thread may be in the application's code: its stack has an application
    /// frame, or is truncated.
    pub(crate) fn is_in_application(&self, thread: usize) -> bool {
        !self.stack(thread).app_frames.is_empty() || self.threads[thread].truncated
    }

    /// Returns the waiting threads, each with its wait.
    pub(crate) fn waiters(&self) -> impl Iterator<Item = (usize, Waiting)> {
        (0..self.threads.len()).filter_map(|thread| Some((thread, self.waiting(thread)?)))
    }

    /// Returns the working threads, which can continue without help from another thread.
    pub(crate) fn working(&self) -> impl Iterator<Item = usize> {
        (0..self.threads.len()).filter(|&thread| self.threads[thread].activity == Activity::Working)
    }

    /// Returns whether all of a group's members are waiting, and the group is not known to be
    /// starting another thread.
    pub(crate) fn is_exhausted(&self, group: usize) -> bool {
        let members = &self.groups[group].members;
        let gets_spare = |&thread: &usize| self.waiting(thread).is_some_and(|it| it.compensated);
        let grows = |pool: &PoolState| {
            pool.grows_now || (pool.queued == 0 && members.iter().any(gets_spare))
        };
        !members.is_empty()
            && members.iter().all(|&it| self.waiting(it).is_some())
            && !self.settings(group).is_some_and(grows)
    }
}
