//! The events of a recording, in terms that name no runtime.
//!
//! The steps of each kind of task form a tree, in which [`Event::after`] points to the previous
//! step. A path through the tree lists a step only the first time that the task took the step with
//! the same resources [`open`](Event::open). Repeats are only counted. A recording therefore grows
//! with the variety of the program's behaviour, and not with its running time.

use std::ops::Index;

use poolproof_check::scenario::{Limits, Policy, Pool, Runtime, Wait};

/// An index into [`Events`].
pub type Id = usize;

/// A size of at least this is treated as unbounded.
const NO_BOUND: u64 = 1 << 30;

/// Whether a size is small enough to be reached.
pub fn is_bounded(size: u64) -> bool {
    size < NO_BOUND
}

/// What an [`Event`] describes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EventKind {
    /// An entry that only the reader of the log needs.
    #[default]
    Other,
    /// The threads of one name that belong to no pool. `most` is how many of them ran at once.
    Client,
    /// The parent of periodic tasks.
    Timer,
    /// The parent of tasks whose submission was not seen.
    Outside,
    /// The tasks with one body that one `parent` submits to one `pool`, or a stage that `follows`
    /// such tasks. A stage is a function that runs when a future completes.
    Task,
    /// A pool, which has `settings`.
    Pool,
    /// The locks, semaphores, latches or queues that one place in the code makes, or a wait that no
    /// hook follows.
    Resource,
    /// A step of a task or client.
    Step,
    /// The taking of a lock, at some time between the step `after` and the next step.
    Lock,
    /// A wake-up: the task or client `by` ended a wait of `parent` on the resource `object`.
    Wakeup,
    /// Something that the recording missed, which its `name` describes.
    Gap,
}

/// What a step does to its `object`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verb {
    /// Submits tasks. The step's count is how many of those tasks were not yet waited for at that
    /// time.
    Submit,
    /// Adds a stage to a future.
    Stage,
    /// Waits for children of one kind.
    Wait {
        /// What the thread does meanwhile.
        how: Wait,
        /// Whether the step waits for only some of the children.
        some: bool,
    },
    /// Takes permits. The task holds them for as long as its later steps list the resource as
    /// `open`.
    Acquire,
    /// Takes a lock, which is held in the same way as permits.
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
    /// Some task or client waited for this task.
    Awaited,
    /// The task began at least once.
    Began,
    /// The task ended at least once.
    Ended,
    /// The task stands for what an event loop does between its real tasks.
    EventLoop,
    /// The task's parent does not wait for the task, but an earlier ancestor does.
    Followed,
    /// The resource was used by a task that is neither its maker nor a descendant of its maker. For
    /// a stage: the stage follows an unknown future.
    Foreign,
    /// A task added to the resource without having taken from it.
    Handed,
    /// The resource's count depends on timing. For a stage: an unrelated task has run the stage.
    Inexact,
    /// The repeats of the step had other steps between them.
    Interleaved,
    /// The client stands for what a thread does inside tests.
    InTest,
    /// Two instances of the lock were taken in both orders.
    Inverted,
    /// The client is the thread that starts the program or runs its tests.
    Main,
    /// Each request makes its own instance of the pool.
    Private,
    /// What was taken from the queue was later put back.
    Recycled,
    /// A client took the step more than once.
    Repeated,
    /// The stage follows a promise that a descendant of the stage's maker completed.
    Resolved,
    /// The permits come back by themselves when their holder ends.
    ReturnedAtEnd,
    /// The resource or pool has several instances. For a stage: the stage follows several futures.
    Several,
    /// Two tasks took the same instance of the lock.
    Shared,
    /// The client stands for the program's start-up.
    StartUp,
    /// The lock is in a static field, or is a class.
    Static,
    /// The client's threads turned out to be workers that were in the middle of a task when the
    /// recording began.
    Worker,
    /// The lock was taken exclusively, and not only for reading.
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
    /// The application's function that is nearest to the event on the stack, or else a library's
    /// function.
    pub function: String,
    /// The function with its source line. It is empty if there is no such function.
    pub place: String,
    /// The function's full name, with its package.
    pub qualified: String,
    /// The line of each of the application's frames, the outermost first.
    pub lines: Vec<u32>,
    /// Whether any frame belongs to the application or to a library that is watched in full.
    pub is_watched: bool,
    /// Whether a server or a tool made the call for its own purposes.
    pub is_infrastructure: bool,
    /// Whether the place is in a test's own code.
    pub is_test_code: bool,
    /// Whether the call puts a task on the worker's own deque.
    pub forks: bool,
    /// Whether a pool that compensates for blocked workers is told of this wait.
    pub gets_spare: bool,
    /// A lock that is held here and that the recording does not watch.
    pub unwatched_lock: Option<String>,
    /// The phase of the program in which the event happens.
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
    /// The number of workers for every two processors.
    pub per_two: u64,
    /// A constant that is added to the number of workers.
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
    /// The pool of carrier threads, if this pool's tasks are virtual threads that keep their
    /// carrier while they hold a monitor.
    pub carriers: Option<Pool>,
    /// The threads that a server keeps for itself, which `pool` leaves out.
    pub reserved: u64,
    /// A description of code that decides what a submission does, and that `pool` does not model.
    pub custom_admission: Option<String>,
    /// The formula for the pool's size, if the size depends on the number of processors.
    pub scaling: Option<Scaling>,
}

impl Settings {
    /// The settings of a pool that behaves exactly as a scenario describes it.
    pub fn new(pool: Pool) -> Self {
        Self { pool, carriers: None, reserved: 0, custom_admission: None, scaling: None }
    }

    /// The most tasks that the pool runs at once, or `None` if the pool has no bound.
    pub fn workers(&self) -> Option<u64> {
        let Pool { limits, runtime, .. } = self.pool;
        let grows = limits.queue != Limits::UNBOUNDED
            || matches!(runtime, Some(Runtime::Tomcat | Runtime::Jetty));
        let workers = if grows && !self.pool.lanes { limits.max } else { limits.core.max(1) };
        Some(workers as u64).filter(|&it| is_bounded(it)).map(|it| it + self.reserved)
    }

    /// Whether the pool can fill up, so that its rejection policy applies.
    pub fn can_saturate(&self) -> bool {
        is_bounded(self.pool.limits.max as u64) && is_bounded(self.pool.limits.queue as u64)
    }

    /// Whether a submission can keep its submitter waiting.
    pub fn can_hold_submitter(&self) -> bool {
        self.can_saturate() && matches!(self.pool.policy, Policy::CallerRuns | Policy::Block)
    }
}

/// What distinguishes a pool, task or resource from others of the same name, in any recording.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    /// The places at which the item is made and stored, with source lines.
    pub exact: String,
    /// The same places without source lines, so that most edits of the code do not change them.
    pub loose: String,
    /// The item's name in a recording that has no identities, if that name is different.
    pub former_name: String,
}

/// A pool, task, step or resource that a recording saw, or a gap in what it could see.
#[derive(Clone, Debug, Default)]
pub struct Event {
    /// What the event describes.
    pub kind: EventKind,
    /// A number that is the same for all the events of one process.
    pub process: usize,
    /// For a resource: `lock`, `monitor`, `semaphore`, `connections`, `limiter`, `queue`, `latch`,
    /// `barrier`, `promise`, or `block` for a wait that no hook follows.
    pub family: String,
    /// A name for people to read, which need not be unique.
    pub name: String,
    /// For a task: a text that is the same for all tasks that run the same code.
    pub body: String,
    /// The identity of a pool, task or resource.
    pub identity: Identity,
    /// Where the event happened, or where the item was made.
    pub location: Location,
    /// The task or client that submitted a task, made a resource, or was woken.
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
    /// For a step: the resources that the task held before the step, and the children that it had
    /// not yet waited for, oldest first. For a wake-up: the lock that the wait released.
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
    /// The settings of a pool.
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

    /// Whether the event is a lock or a monitor.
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
    /// The events. Each event's [`Id`] is its index in this list.
    pub list: Vec<Event>,
    /// The assumptions that every verdict on the recording has to state.
    pub guesses: Vec<String>,
    /// The number of processors that the sizes are for, unless the user gave that number.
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
    /// The events of one kind, with their ids.
    pub fn all(&self, kind: EventKind) -> impl Iterator<Item = (Id, &Event)> {
        self.list.iter().enumerate().filter(move |(_, event)| event.kind == kind)
    }
}
