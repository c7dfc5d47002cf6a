//! The types that describe a schedule which ends in a deadlock. The scenario checker and the
//! harness both produce them.

use std::collections::BTreeSet;
use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

/// The name of the imaginary pool on which steps with `suspend = true` wait. Its workers are not
/// real threads.
pub const SUSPENDED: &str = "(suspended)";

/// A pool's index.
pub type PoolId = usize;
/// The index of a kind of permit.
pub type PermitId = usize;
/// The index of a kind of signal.
pub type SignalId = usize;
/// The index of a kind of task or request.
pub type KindId = usize;

/// A schedule, and the stuck state that it leads to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trace {
    /// The user's name for each index.
    pub names: Names,
    /// Every step, in order.
    pub steps: Vec<TraceStep>,
    /// The state after the last step.
    pub stuck: Stuck,
    /// A function that runs the schedule again, to inspect the states on the way.
    pub rerun: Rerun,
}

/// A function that lists each blocked task or request in one state, with what it is waiting for.
pub type Blocked<'a> = &'a dyn Fn() -> Vec<(Actor, Need)>;

/// A function that runs a trace's schedule again, as [`Trace::for_each_state`] describes.
pub type RerunFn = dyn Fn(&mut dyn FnMut(usize, Blocked)) + Send + Sync + RefUnwindSafe;

/// The function that runs a trace again, if the trace's producer provides one. It is ignored when
/// traces are compared.
#[derive(Clone, Default)]
pub struct Rerun(pub Option<Arc<RerunFn>>);

impl PartialEq for Rerun {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Rerun {}

impl fmt::Debug for Rerun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Rerun")
    }
}

impl Trace {
    /// Runs the schedule again, and calls `visit` after each step.
    ///
    /// `visit` receives the number of steps done, and a function that lists the tasks which are
    /// blocked at that moment. That function takes time in proportion to the number of unfinished
    /// tasks. Only the trace of a scenario can be run again. For any other trace, `visit` is never
    /// called.
    pub fn for_each_state(&self, mut visit: impl FnMut(usize, Blocked)) {
        self.rerun.0.iter().for_each(|rerun| rerun(&mut visit));
    }

    /// Returns the same trace with a separate step for each repetition of a `put` or `take`.
    /// Returns `None` if that trace would have more than `most` steps.
    pub fn in_single_steps(&self, most: u64) -> Option<Self> {
        let split = |&step: &TraceStep| match step.event {
            Event::Signal(actor, signal, action, times) => {
                (TraceStep { event: Event::Signal(actor, signal, action, 1), ..step }, times)
            }
            _ => (step, 1),
        };
        let length = self.steps.iter().map(|step| split(step).1).fold(0, u64::saturating_add);
        let steps = self.steps.iter().map(split).flat_map(|(step, n)| (0..n).map(move |_| step));
        (length <= most).then(|| Self {
            names: self.names.clone(),
            steps: steps.collect(),
            stuck: self.stuck.clone(),
            rerun: Rerun::default(),
        })
    }

    /// Returns whether the trace includes a race inside a pool. In a trace without races, every
    /// submission and every worker exit is a single step.
    pub fn has_race(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.event, Event::Race { .. }))
    }
}

/// The user's names, by index.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names {
    /// The name of each kind of task or request, by [`KindId`].
    pub kinds: Vec<String>,
    /// The name of each pool, by [`PoolId`].
    pub pools: Vec<String>,
    /// The name of each permit, by [`PermitId`].
    pub permits: Vec<String>,
    /// The name of each signal, by [`SignalId`].
    pub signals: Vec<String>,
}

/// One task or request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Actor {
    /// The kind of task or request.
    pub kind: KindId,
    /// The number of this instance among those of its kind, counted from 1.
    pub number: u64,
}

/// One thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Thread {
    /// A thread outside every pool.
    Client {
        /// The kind of request that the thread makes.
        kind: KindId,
        /// The thread's number within its client table, counted from 1.
        number: u64,
    },
    /// A pool's worker.
    Worker {
        /// The worker's pool.
        pool: PoolId,
        /// The worker's number, counted from 1 in the order in which the pool's workers started.
        number: u64,
    },
}

/// One event, and the thread that it happens on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceStep {
    /// The thread on which the event happens.
    pub thread: Thread,
    /// What happens.
    pub event: Event,
}

/// What one step does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A request begins.
    Request(Actor),
    /// A task or request ends.
    End(Actor),
    /// A task or request submits one task.
    Submit {
        /// The submitter.
        actor: Actor,
        /// The new task.
        task: Actor,
        /// The pool that the task was submitted to.
        pool: PoolId,
        /// What the pool did with the task.
        outcome: Outcome,
    },
    /// A task submits the rest of itself. It keeps its thread only if the pool rejects it or makes
    /// the caller run it.
    Resubmit {
        /// The task.
        actor: Actor,
        /// The pool that the task was submitted to.
        pool: PoolId,
        /// What the pool did with the task.
        outcome: Outcome,
    },
    /// An idle worker takes this task from its queue.
    Take(Actor),
    /// A waiter takes its own child out of the queue and runs it, in a `help` or `help-any` wait.
    Help {
        /// The waiter.
        actor: Actor,
        /// The child.
        task: Actor,
    },
    /// A waiter takes a queued task and runs it on its own thread, in any other kind of wait.
    Steal {
        /// The waiter.
        actor: Actor,
        /// The task.
        task: Actor,
    },
    /// A task gives its thread back, and will continue in a callback.
    Suspend(Actor),
    /// A task or request finishes waiting for its children. If it had given its thread back, it
    /// resumes on this step's thread.
    Waited(Actor),
    /// A task or request abandons a blocking step. If it had given its thread back, it resumes on
    /// this step's thread.
    GiveUp {
        /// The task or request that gives up.
        actor: Actor,
        /// The reason why it gives up.
        cause: Cause,
        /// Whether it then fails. Otherwise it continues with its next step.
        fails: bool,
    },
    /// A task or request throws, and will then return its permits and end. This happens at a
    /// `fail`, or at a wait whose children have all ended and one of them has failed.
    Fail(Actor),
    /// A task or request takes this branch of an `either`, counted from 0.
    Branch(Actor, usize),
    /// A task or request chooses how many tasks to submit, from a range.
    Count(Actor, u64),
    /// A task or request takes this many permits at once.
    Acquire(Actor, PermitId, u64),
    /// A task or request returns this many permits.
    Release(Actor, PermitId, u64),
    /// A task or request performs this many `put`s or `take`s in a row, or passes one `await`.
    Signal(Actor, SignalId, SignalAction, u64),
    /// A task or request closes a pool.
    Shutdown(Actor, PoolId),
    /// A task or request closes a pool, drops its queued tasks and interrupts its workers.
    ShutdownNow(Actor, PoolId),
    /// A task or request finishes waiting for a pool to terminate.
    Terminated(Actor, PoolId),
    /// A task or request passes a `blocks_on` step.
    Unblocked(Actor),
    /// A pool begins with this many idle workers, numbered from 1. This step's thread is the first
    /// of them.
    Warm(PoolId, u64),
    /// This step's thread starts, as an idle spare worker of this pool.
    Spare(PoolId),
    /// One part of a submission or of a worker's exit, in a pool that has races. It happens on the
    /// submitter's or the worker's thread.
    Race(PoolId, Race),
    /// This step's thread, a worker of this pool, becomes idle.
    Idle(PoolId),
    /// This step's thread, an idle worker of this pool, exits.
    Exit(PoolId),
}

/// An operation on a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SignalAction {
    /// Waits until the signal is below its capacity, and adds 1.
    Put,
    /// Waits until the signal is above 0, and subtracts 1.
    Take,
    /// Waits until the signal has reached a value.
    Await,
}

impl SignalAction {
    /// Returns the operation's key in a scenario file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Put => "put",
            Self::Take => "take",
            Self::Await => "await",
        }
    }
}

/// The reason why a blocking step is abandoned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The step timed out.
    TimeOut,
    /// The step ran on a worker whose pool was shut down with `now = true`.
    Interrupt,
    /// A child that the step waits for has failed.
    FailedChild,
}

/// One part of a submission or of a worker's exit. Most follow the code of `ThreadPoolExecutor`.
///
/// A submission that is split into parts still has one [`Event::Submit`] or [`Event::Resubmit`], at
/// the moment when the task is queued, started or refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Race {
    /// The submitter finds that the pool is open and needs no new worker. It will offer the task to
    /// the queue next.
    WillOffer,
    /// The submitter finds no room in the queue. It will start a worker if it can, and otherwise
    /// apply the policy.
    FindsFull,
    /// The submitter adds a new worker to the pool's count. The worker will start with the task,
    /// unless the pool closes first.
    CountsWorker,
    /// Under `block` or `discard-oldest`, the submitter finds that the queue is full and the pool
    /// cannot grow.
    FindsSaturated,
    /// `discard-oldest` drops this task, or finds the queue empty. The submitter will then start
    /// its submission again.
    Evicts(Option<Actor>),
    /// The submitter has queued its task, and checks the pool's state again.
    Rechecks {
        /// The pool has closed, so the submitter will take the task back out of the queue.
        closed: bool,
        /// The pool has no workers, so the submitter will start one.
        no_workers: bool,
    },
    /// The submitter takes its task back out of the closed pool's queue. The value is `None` if the
    /// task has already left the queue.
    Withdraws(Option<(Actor, Outcome)>),
    /// The submitter, or a worker that has just exited, starts this idle worker. The value is
    /// `None` if the pool accepts no more workers.
    Replenishes(Option<Thread>),
    /// The submitter takes a busy worker for idle, so it will queue its task and start no worker.
    Miscounts,
    /// A hand-off finds no worker waiting, because the idle workers have only just been started.
    MissesWorker,
    /// This idle or stealing worker stays asleep although a task is queued, and so does every other
    /// such worker of its pool. These steps appear only at the end of a trace.
    MissesWakeUp,
    /// An idle worker times out. The pool still counts the worker, but the worker takes no more
    /// tasks.
    TimesOut,
    /// A worker that timed out finds that the pool needs it, and becomes idle again. A worker that
    /// is not needed has an [`Event::Exit`] instead.
    Stays,
    /// The pool's last worker has exited, and checks the queue. If a task is queued, it will start
    /// a new worker.
    ChecksQueue {
        /// Whether the queue is empty.
        empty: bool,
    },
}

/// What a pool did with a submitted task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The task runs on this worker, which is either new or received the task by hand-off.
    Started(Thread),
    /// The task joined the queue.
    Queued {
        /// The task that `discard-oldest` dropped to make room.
        evicted: Option<Actor>,
        /// The idle worker that the submission started.
        new_worker: Option<Thread>,
        /// In a pool with lanes, the number of the worker whose queue the task joined.
        lane: Option<u64>,
    },
    /// The task runs on the submitter's thread.
    RanInCaller,
    /// The task will never run, and the submitter is not told.
    Dropped,
    /// The task will never run, and the submitter fails.
    Rejected,
    /// The task will never run, and the submitter catches the rejection.
    Caught,
}

/// A deadlocked state: some task or request is unfinished, and none is guaranteed to move.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stuck {
    /// Every thread that is inside a task or request.
    pub threads: Vec<StuckThread>,
    /// The tasks that gave their thread back, each with the unfinished children that it waits for,
    /// oldest first.
    pub suspended: Vec<(Actor, Vec<Actor>)>,
    /// Each pool's queue, oldest first, by [`PoolId`].
    pub queues: Vec<Vec<Actor>>,
    /// The dropped tasks that a parent waits for, each with the pool that dropped it.
    pub dropped: Vec<(Actor, PoolId)>,
    /// The holders of each permit, by [`PermitId`], each with the number of permits that it holds.
    pub holders: Vec<Vec<(Actor, u64)>>,
    /// The permits that failed or dropped tasks will never return, each with the number that are
    /// lost.
    pub lost: Vec<(PermitId, u64)>,
    /// The unfinished tasks and requests that could unblock a waiter on a signal, if they could
    /// move.
    pub signallers: Vec<(SignalId, Actor)>,
    /// The number of queued tasks of each kind that the schedule leaves out, because a fan-out is
    /// too wide to show. A trace that leaves out any task cannot be replayed.
    pub unshown: Vec<(KindId, u64)>,
    /// The kinds of task and request that are stuck at a step with a time-out. If there are any,
    /// the deadlock looks like a wave of time-outs.
    pub timed: BTreeSet<KindId>,
}

/// A blocked thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StuckThread {
    /// The thread.
    pub thread: Thread,
    /// The request and tasks on the thread's stack, outermost first. The list is never empty.
    pub stack: Vec<Actor>,
    /// What the innermost entry of `stack` is waiting for.
    pub needs: Need,
}

/// What a blocked task or request is waiting for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    /// The end of these unfinished children, oldest first.
    Children(Vec<Actor>),
    /// This many permits at once.
    Permit(PermitId, u64),
    /// A value of the signal that allows this operation.
    Signal(SignalId, SignalAction),
    /// The termination of a pool.
    Termination(PoolId),
    /// Room in a pool whose policy is `block`.
    Room {
        /// The pool.
        pool: PoolId,
        /// The kind of task that is being submitted.
        task: KindId,
    },
}
