//! A program's threads and pools at one moment.

use std::rc::Rc;

use poolproof_check::scenario::{Language, Policy, Pool, Runtime};

use crate::{Activity, Stack, Waiting};

/// The threads and pools of one process, and how much of the input was understood.
///
/// Threads and groups refer to each other by their indices here.
#[derive(Debug, Default)]
pub struct Snapshot {
    /// The threads.
    pub threads: Vec<Thread>,
    /// The pools, and the sets of other threads that are alike.
    pub groups: Vec<Group>,
    /// What the input leaves out.
    pub coverage: Coverage,
    /// The program's language. The analysis only passes it on, to the draft and the report.
    pub language: Option<Language>,
    /// When the snapshot was taken, in seconds on the program's clock.
    pub time: Option<i64>,
    /// Snapshots are compared only if this is equal, since each tool spells threads and frames in its own way.
    pub format: u8,
    /// A [`Lock::id`] stays the same from one snapshot to the next.
    pub has_stable_lock_ids: bool,
    /// The runtime itself has reported that no thread can run.
    pub is_stalled: bool,
    /// The process was inspected, so pools have [`Settings`] and threads have [`Facts`].
    pub is_inspected: bool,
    /// The size of the connection pool, if exactly one was found.
    pub connections: Option<u64>,
    /// How many lightweight threads have never had a carrier.
    pub never_scheduled: usize,
}

/// What a snapshot's input leaves out.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// The start or the end of the dump is missing.
    pub cut_short: bool,
    /// The input shows only some of the process's threads.
    pub is_excerpt: bool,
    /// This form of dump cannot show that a thread waits for a lock.
    pub hides_locks: bool,
    /// The program has lightweight threads, and this form of dump leaves out those that wait.
    pub hides_threads: bool,
    /// So much was not understood that the absence of a cycle means nothing.
    pub gap: Option<Gap>,
}

/// A reason why an input cannot show that nothing hangs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gap {
    /// This many threads have no frames that could be read.
    UnreadStacks(usize),
    /// This many lines look like frames, but are in no known form or belong to no thread.
    UnreadFrames(usize),
    /// The stacks of this many threads are mixed with other stack traces.
    MixedStacks(usize),
    /// The lines are in reverse order.
    Reversed,
    /// The frames are addresses, without function names.
    NoSymbols,
    /// The frames are those of no runtime in the table of libraries.
    UnknownRuntime,
}

/// One thread.
#[derive(Clone, Debug)]
pub struct Thread {
    /// Its name, which is the user's text.
    pub name: String,
    /// The number by which the dump refers to it.
    pub id: Option<u64>,
    /// The operating system's id for it.
    pub os_id: Option<u64>,
    /// A number that a thread of another process is unlikely to share: an address, or the process id.
    pub origin: Option<u64>,
    /// Its frames.
    pub stack: Rc<Stack>,
    /// Its outer frames are missing.
    pub truncated: bool,
    /// What it is doing.
    pub activity: Activity,
    /// Its group.
    pub group: usize,
    /// It is the program's main thread, which usually just waits for the others.
    pub is_main: bool,
    /// The object that it waits on.
    pub waits_on: Option<Lock>,
    /// The thread that holds what it waits for, if the input names one, and whether that is certain.
    pub holder: Option<(usize, bool)>,
    /// The locks that it holds, innermost first.
    pub holds: Vec<Held>,
    /// A counter that changes whenever the thread runs, such as its processor time.
    pub run_count: Option<u64>,
    /// What inspecting the process has shown.
    pub facts: Option<Box<Facts>>,
}

/// An object that threads lock or wait on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lock {
    /// Its class.
    pub class: String,
    /// Its address or its identity hash.
    pub id: u64,
}

/// A lock that a thread holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Held {
    /// The lock.
    pub lock: Lock,
    /// The dump lists it after this many frames.
    pub depth: usize,
}

/// What inspecting a process shows about one thread.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// The identity of the object that it waits on.
    pub blocker: i64,
    /// How many tasks it has finished, if its pool counts them.
    pub tasks_done: Option<u64>,
    /// The thread that runs the task of its future.
    pub runner: Option<usize>,
    /// The task of its future has not begun.
    pub unstarted: bool,
    /// The queued tasks that it waits for.
    pub needs: Vec<Need>,
}

/// A queued task that a thread waits for.
#[derive(Clone, Debug)]
pub struct Need {
    /// The pool whose queue has the task.
    pub group: usize,
    /// The task's class.
    pub class: String,
    /// If false, the task only refers to the future, or is one of several ways to complete it.
    pub certain: bool,
}

/// The workers of a pool, or other threads that are alike.
#[derive(Debug, Default)]
pub struct Group {
    /// What to call it; usually what its threads' names begin with.
    pub name: String,
    /// Its threads that could run a task which one of them waits for.
    pub members: Vec<usize>,
    /// How many threads it has, counting those that are not members.
    pub size: usize,
    /// What sort of group it is.
    pub kind: GroupKind,
    /// It belongs to a server, so its tasks come from the network and not from its own workers.
    pub serves_requests: bool,
    /// The pool's kind in a draft scenario, if known.
    pub runtime: Option<Runtime>,
    /// The pool's true settings, if the process was inspected.
    pub settings: Option<Settings>,
}

/// What sort of threads a group has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GroupKind {
    /// Threads that are not a pool's workers.
    #[default]
    Threads,
    /// Threads that may be the workers of a home-made pool.
    PossiblePool,
    /// Workers that share a queue.
    Pool,
    /// Workers that each have a queue of their own, and must never block.
    EventLoops,
    /// The threads that carry lightweight threads.
    Carriers,
}

impl GroupKind {
    /// Whether the threads are known to be a pool's workers.
    pub fn is_pool(self) -> bool {
        !matches!(self, Self::Threads | Self::PossiblePool)
    }
}

/// A pool's true settings and contents.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The pool as a scenario describes it.
    pub pool: Pool,
    /// The keys of `pool` that are guesses, because the application has a queue or a policy of its own.
    pub guesses: &'static [&'static str],
    /// The core size, or the parallelism.
    pub core: usize,
    /// The largest size.
    pub max: usize,
    /// The queue's bound.
    pub capacity: Option<usize>,
    /// What the pool does when full; `None` for a handler of the application's own.
    pub policy: Option<Policy>,
    /// How many workers it has.
    pub workers: usize,
    /// How many tasks are queued.
    pub queued: usize,
    /// The queued tasks, by class.
    pub tasks: Vec<QueuedTasks>,
    /// All queued tasks were looked at.
    pub searched: bool,
    /// The pool starts another worker for the next task, or has just started one.
    pub grows_now: bool,
    /// The pool would start another worker if more tasks came to fill its queue.
    pub grows_when_full: bool,
    /// The length of the queue changed while the process was inspected.
    pub is_changing: bool,
}

/// The queued tasks of one class.
#[derive(Clone, Debug, serde::Deserialize)]
pub struct QueuedTasks {
    /// The class of their innermost code.
    pub class: String,
    /// How many there are.
    pub count: usize,
    /// For how many of them a thread waits.
    pub awaited: usize,
}

impl Snapshot {
    pub(crate) fn stack(&self, thread: usize) -> &Stack {
        &self.threads[thread].stack
    }

    pub(crate) fn facts(&self, thread: usize) -> Option<&Facts> {
        self.threads[thread].facts.as_deref()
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

    pub(crate) fn settings(&self, group: usize) -> Option<&Settings> {
        self.groups[group].settings.as_ref()
    }

    pub(crate) fn waiting(&self, thread: usize) -> Option<Waiting> {
        self.threads[thread].activity.waiting()
    }

    /// Whether a thread may be in the application's code: its stack shows that, or is cut off.
    pub(crate) fn is_in_application(&self, thread: usize) -> bool {
        !self.stack(thread).own.is_empty() || self.threads[thread].truncated
    }

    /// The threads that wait, and how.
    pub(crate) fn waiters(&self) -> impl Iterator<Item = (usize, Waiting)> {
        (0..self.threads.len()).filter_map(|thread| Some((thread, self.waiting(thread)?)))
    }

    /// The threads that need no other thread.
    pub(crate) fn working(&self) -> impl Iterator<Item = usize> {
        (0..self.threads.len()).filter(|&thread| self.threads[thread].activity == Activity::Working)
    }

    /// Whether a group's members all wait, and as far as is known no other thread will join them.
    pub(crate) fn is_exhausted(&self, group: usize) -> bool {
        let members = &self.groups[group].members;
        let gets_spare = |&thread: &usize| self.waiting(thread).is_some_and(|it| it.compensated);
        let grows = |pool: &Settings| {
            pool.grows_now || (pool.queued == 0 && members.iter().any(gets_spare))
        };
        !members.is_empty()
            && members.iter().all(|&it| self.waiting(it).is_some())
            && !self.settings(group).is_some_and(grows)
    }
}
