//! What a recording saw, in terms that name no runtime.
//!
//! The steps of each kind of task form a tree by [`Event::after`]. A path in the tree lists each
//! step once, where the step first came with the same things [`open`](Event::open), and counts its
//! repeats. So a recording grows with the program's variety, not with its running time.

use std::ops::Index;

use poolproof_check::scenario::{Limits, Policy, Pool, Runtime, Wait};

/// An index into [`Events`].
pub type Id = usize;

/// From here on a size is as good as unbounded.
const NO_BOUND: u64 = 1 << 30;

/// Whether a size is small enough to be reached.
pub fn is_bounded(size: u64) -> bool {
    size < NO_BOUND
}

/// What an [`Event`] describes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EventKind {
    /// Something that only the reader of the log needs.
    #[default]
    Other,
    /// The threads of one name outside every pool, with the `most` at once.
    Client,
    /// The parent of periodic tasks.
    Timer,
    /// The parent of tasks whose submission was not seen.
    Outside,
    /// What one `parent` submits to one `pool`, or a stage that `follows` such tasks.
    Task,
    /// A pool, which has `settings`.
    Pool,
    /// The locks, semaphores, latches, queues or unfollowed waits of one place in the code.
    Resource,
    /// A step of a task or client.
    Step,
    /// A lock that was taken at some time between the step that it is `after` and the next.
    Lock,
    /// A wait of `parent` on the resource `object` was ended `by` a task or client.
    Wakeup,
    /// Something that the recording missed, which its `name` describes.
    Gap,
}

/// What a step does to its `object`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verb {
    /// Submits tasks. The count is how many of them had not been waited for at that time.
    Submit,
    /// Adds a stage to a future.
    Stage,
    /// Waits for children of one kind.
    Wait {
        /// What the thread does meanwhile.
        how: Wait,
        /// Whether it waits for only some of them.
        some: bool,
    },
    /// Holds permits from here on, for as long as later steps have them `open`.
    Acquire,
    /// The same for a lock.
    Lock,
    /// Adds to a queue, a latch or a semaphore.
    Put,
    /// A put that never blocks.
    Offer,
    /// Takes from a queue or a semaphore.
    Take,
    /// Waits for a latch, a barrier, a promise, or an ancestor's child.
    Await,
    /// Waits for something that no hook follows.
    Block,
    /// The task ends.
    #[default]
    End,
}

/// A fact about an [`Event`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Flag {
    /// A task that something waited for.
    Awaited,
    /// A task that began at least once.
    Began,
    /// A task that ended at least once.
    Ended,
    /// What an event loop does between its tasks.
    EventLoop,
    /// A task that its parent leaves for an ancestor to wait for.
    Followed,
    /// A resource used outside its maker and the maker's descendants, or a stage of an unknown future.
    Foreign,
    /// A resource that was given by a task that had not taken it.
    Handed,
    /// A resource whose count depends on timing, or a stage that an unrelated task has run.
    Inexact,
    /// A step whose repeats had other steps between them.
    Interleaved,
    /// A client that stands for what a thread does inside tests.
    InTest,
    /// Two of these locks were taken in both orders.
    Inverted,
    /// The thread that starts the program or runs its tests.
    Main,
    /// A pool of which each request makes its own.
    Private,
    /// A queue that was given back what was taken from it.
    Recycled,
    /// A client's step that was taken more than once.
    Repeated,
    /// A stage of a promise that a descendant of the stage's maker completed.
    Resolved,
    /// Permits that come back by themselves when their holder ends.
    ReturnedAtEnd,
    /// A resource with several objects, or a stage of several futures.
    Several,
    /// One of these locks was taken by two tasks.
    Shared,
    /// A client that stands for the program's start-up.
    StartUp,
    /// A lock of which the program has only one.
    Static,
    /// Threads that turned out to be workers, in the middle of a task when recording began.
    Worker,
    /// A lock that was taken for more than reading.
    Written,
}

/// When in a program's life a step is taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// At any time.
    #[default]
    Service,
    /// Once, as a class or a container is initialised.
    StartUp,
    /// Beneath a test runner.
    Test,
}

/// What the stack of an [`Event`] says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    /// The function nearest to the event that is the application's, or else a library's.
    pub function: String,
    /// That function with its source line, or nothing.
    pub place: String,
    /// The function's full name, with its package.
    pub qualified: String,
    /// The line of each of the application's frames, the outermost first.
    pub lines: Vec<u32>,
    /// Whether any frame is the application's or an ordinary library's.
    pub is_watched: bool,
    /// Whether the call is a server's or a tool's own.
    pub is_infrastructure: bool,
    /// Whether the place is in a test's own code.
    pub is_test_code: bool,
    /// Whether it puts a task on the worker's own deque.
    pub forks: bool,
    /// Whether a pool that compensates for blocked workers is told of this wait.
    pub gets_spare: bool,
    /// A lock that is held here and that the recording does not watch.
    pub unwatched_lock: Option<String>,
    /// When it happens.
    pub phase: Phase,
}

impl Location {
    /// Whether the application's code is on the stack.
    pub fn has_application(&self) -> bool {
        !self.lines.is_empty()
    }
}

/// How a pool's size follows from the number of processors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scaling {
    /// The workers for every two processors.
    pub per_two: u64,
    /// How many more workers than that.
    pub plus: i64,
    /// The fewest processors for which the formula holds.
    pub least_processors: u64,
}

impl Scaling {
    /// The size on a machine with this many processors.
    pub fn size(self, processors: u64) -> usize {
        (processors * self.per_two / 2).saturating_add_signed(self.plus).max(1) as usize
    }

    /// Gives a pool that size. A maximum that is larger than the core stays larger.
    pub fn apply(self, pool: &mut Pool, processors: u64) {
        let (size, limits) = (self.size(processors), &mut pool.limits);
        limits.max = if limits.max == limits.core { size } else { limits.max.max(size) };
        limits.core = size;
    }
}

/// How a pool behaves.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The scenario's pool, without a name.
    pub pool: Pool,
    /// The pool of carrier threads, if this pool's tasks keep theirs while they hold a monitor.
    pub carriers: Option<Pool>,
    /// The threads that a server keeps for itself, which `pool` leaves out.
    pub reserved: u64,
    /// Code of the application's own that decides what a submission does.
    pub custom_admission: Option<String>,
    /// If its size depends on the processors.
    pub scaling: Option<Scaling>,
}

impl Settings {
    /// A pool that is just as a scenario describes it.
    pub fn new(pool: Pool) -> Self {
        Self { pool, carriers: None, reserved: 0, custom_admission: None, scaling: None }
    }

    /// The most tasks that it runs at once, if there is a most.
    pub fn workers(&self) -> Option<u64> {
        let Pool { limits, runtime, .. } = self.pool;
        let grows = limits.queue != Limits::UNBOUNDED
            || matches!(runtime, Some(Runtime::Tomcat | Runtime::Jetty));
        let workers = if grows && !self.pool.lanes { limits.max } else { limits.core.max(1) };
        Some(workers as u64).filter(|&it| is_bounded(it)).map(|it| it + self.reserved)
    }

    /// Whether its policy can ever apply.
    pub fn can_saturate(&self) -> bool {
        is_bounded(self.pool.limits.max as u64) && is_bounded(self.pool.limits.queue as u64)
    }

    /// Whether a submission can keep its submitter waiting.
    pub fn can_hold_submitter(&self) -> bool {
        self.can_saturate() && matches!(self.pool.policy, Policy::CallerRuns | Policy::Block)
    }
}

/// What tells a pool, task or resource from others of its name, in any recording.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    /// Where it is made and where it is kept, with source lines.
    pub exact: String,
    /// The same without lines, which most edits of the code leave as it is.
    pub loose: String,
    /// Its name in a recording that has no identities, if that name differs.
    pub former_name: String,
}

/// A pool, task, step or resource that a recording saw, or a gap in what it could see.
#[derive(Clone, Debug, Default)]
pub struct Event {
    /// Which of those it is.
    pub kind: EventKind,
    /// The same for all events of one process.
    pub process: usize,
    /// For a resource: `lock`, `monitor`, `semaphore`, `connections`, `queue`, `latch`, `barrier`,
    /// `promise`, or `block` for a wait that no hook follows.
    pub family: String,
    /// What a person would call it. It need not be unique.
    pub name: String,
    /// For a task: the same for all tasks that run the same code.
    pub body: String,
    /// For a pool, task or resource.
    pub identity: Identity,
    /// Where it happened, or was made.
    pub location: Location,
    /// Who submitted a task, made a resource, or was woken.
    pub parent: Option<Id>,
    /// The pool on which a task runs. For a pool with no threads of its own, the pool beneath it.
    pub pool: Option<Id>,
    /// For a task: the resources of the family `limiter` of which it holds one permit while it runs.
    pub limiters: Vec<Id>,
    /// For a stage: the tasks whose end starts it.
    pub follows: Vec<Id>,
    /// For a step: the step before it, or else its task or client.
    pub after: Option<Id>,
    /// What a step does.
    pub verb: Verb,
    /// Whether a step or a woken wait has a time-out.
    pub timed: bool,
    /// What a step or a wake-up concerns.
    pub object: Option<Id>,
    /// Before a step: what the task held, and the children that it had yet to wait for, oldest
    /// first. For a wake-up: the lock that the wait gave up.
    pub open: Vec<Id>,
    /// For a wake-up: the tasks from the waiter's child down to the waker, if the waker is a descendant.
    pub chain: Vec<Id>,
    /// For a wake-up: the waker.
    pub by: Option<Id>,
    /// The least count of a step, in a task that has ended.
    pub least: Option<u64>,
    /// The greatest count of a step, or the most threads or timers at once.
    pub most: u64,
    /// The number of permits, or the capacity of a queue.
    pub size: u64,
    /// The elements that a queue had before its first use.
    pub stock: u64,
    /// For a pool.
    pub settings: Option<Settings>,
    /// What must be true of the program for a pool or resource to be as described, if anything.
    pub assumption: String,
    /// More sentences about a pool or resource, for the scenario's comment.
    pub note: String,
    /// The facts that hold.
    pub flags: Vec<Flag>,
}

impl Event {
    /// Whether a fact holds.
    pub fn is(&self, flag: Flag) -> bool {
        self.flags.contains(&flag)
    }

    /// Whether it is a lock or a monitor.
    pub fn is_lock(&self) -> bool {
        matches!(&*self.family, "lock" | "monitor")
    }

    /// The settings of an event that is known to be a pool.
    pub fn settings(&self) -> &Settings {
        self.settings.as_ref().expect("a pool has settings")
    }
}

/// The events of all processes.
#[derive(Debug, Default)]
pub struct Events {
    /// Each comes after those that it refers to.
    pub list: Vec<Event>,
    /// What every verdict on the recording must say that it rests on.
    pub guesses: Vec<String>,
    /// The processors that the sizes are for, unless the user gave that number.
    pub guessed_processors: Option<u64>,
    /// The scenario's `language`.
    pub language: Option<&'static str>,
}

impl Index<Id> for Events {
    type Output = Event;

    fn index(&self, id: Id) -> &Event {
        &self.list[id]
    }
}

impl Events {
    /// Those of one kind.
    pub fn all(&self, kind: EventKind) -> impl Iterator<Item = (Id, &Event)> {
        self.list.iter().enumerate().filter(move |(_, event)| event.kind == kind)
    }
}
