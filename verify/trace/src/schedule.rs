//! A schedule that ends in a deadlock. Checker runs and scenario checks both produce this type.

use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

/// The name of the pool on which steps with `suspend = true` wait. Its workers are no real threads.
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
    /// The names behind the indices.
    pub names: Names,
    /// Every step, in order.
    pub steps: Vec<TraceStep>,
    /// The state after the last step.
    pub stuck: Stuck,
    /// The checker's means to run the schedule again.
    pub rerun: Rerun,
}

/// Lists each blocked task or request in one state, with what it needs.
pub type Blocked<'a> = &'a dyn Fn() -> Vec<(Actor, Need)>;

/// A function that runs a trace's schedule again, as [`Trace::for_each_state`] describes.
pub type RerunFn = dyn Fn(&mut dyn FnMut(usize, Blocked)) + Send + Sync + RefUnwindSafe;

/// The function that runs a trace again, if its source has one. Comparisons of traces ignore it.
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
    /// Calls `visit` after each step, with the number of steps done and a function that lists who
    /// is blocked then. That function takes time in proportion to the unfinished tasks. Only the
    /// trace of a scenario can be run again: for any other trace, `visit` is never called.
    pub fn for_each_state(&self, mut visit: impl FnMut(usize, Blocked)) {
        self.rerun.0.iter().for_each(|rerun| rerun(&mut visit));
    }

    /// The same trace with a step for every single `put` and `take`, unless it would then have
    /// more than `most` steps.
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

    /// Whether a pool races in it, rather than admitting and retiring in one step.
    pub fn has_race(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.event, Event::Race { .. }))
    }
}

/// The user's names, by index.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names {
    /// By [`KindId`].
    pub kinds: Vec<String>,
    /// By [`PoolId`].
    pub pools: Vec<String>,
    /// By [`PermitId`].
    pub permits: Vec<String>,
    /// By [`SignalId`].
    pub signals: Vec<String>,
}

/// One task or request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Actor {
    /// Its kind.
    pub kind: KindId,
    /// Its place among those of its kind, from 1.
    pub number: u64,
}

/// One thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Thread {
    /// A thread outside every pool.
    Client {
        /// The kind of request that it makes.
        kind: KindId,
        /// Its place among that kind's threads, from 1.
        number: u64,
    },
    /// A pool's worker.
    Worker {
        /// Its pool.
        pool: PoolId,
        /// Its place in the order in which that pool's workers started, from 1.
        number: u64,
    },
}

/// One event, and the thread that it happens on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceStep {
    /// Where it happens.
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
    /// One submission.
    Submit {
        /// The submitter.
        actor: Actor,
        /// The new task.
        task: Actor,
        /// Where it was submitted.
        pool: PoolId,
        /// What became of it.
        outcome: Outcome,
    },
    /// A task submits the rest of itself. It keeps its thread only if it runs in the caller or is
    /// rejected.
    Resubmit {
        /// The task.
        actor: Actor,
        /// Where it was submitted.
        pool: PoolId,
        /// What became of it.
        outcome: Outcome,
    },
    /// An idle worker takes this task from its queue.
    Take(Actor),
    /// A waiter takes its child out of the queue, to run it.
    Help {
        /// The waiter.
        actor: Actor,
        /// The child.
        task: Actor,
    },
    /// A waiter runs a queued task on top of itself, in any other way than by `help`.
    Steal {
        /// The waiter.
        actor: Actor,
        /// The task.
        task: Actor,
    },
    /// A task gives its thread back until a callback.
    Suspend(Actor),
    /// A waiter goes past its wait; a suspended one resumes on this step's thread.
    Waited(Actor),
    /// A blocking step is left undone. A suspended waiter does so on this step's thread.
    GiveUp {
        /// Whose step.
        actor: Actor,
        /// Why.
        cause: Cause,
        /// Whether it then fails, or goes on to its next step.
        fails: bool,
    },
    /// A task or request throws: at a `fail`, or at a wait whose children have all ended, one of
    /// them as failed. It then returns its permits and ends.
    Fail(Actor),
    /// This branch of an `either` is chosen, counted from 0.
    Branch(Actor, usize),
    /// The number of submissions is chosen from a range.
    Count(Actor, u64),
    /// So many permits are taken at once.
    Acquire(Actor, PermitId, u64),
    /// So many permits are returned.
    Release(Actor, PermitId, u64),
    /// So many `put`s or `take`s are made in a row, or one `await` is passed.
    Signal(Actor, SignalId, SignalAction, u64),
    /// A pool is closed.
    Shutdown(Actor, PoolId),
    /// A pool is closed, all that is queued is dropped, and its workers are interrupted.
    ShutdownNow(Actor, PoolId),
    /// A wait for a pool's termination is passed.
    Terminated(Actor, PoolId),
    /// A step that blocks on something undescribed is passed.
    Unblocked(Actor),
    /// A pool begins with so many idle workers, numbered from 1. This step's thread is the first.
    Warm(PoolId, u64),
    /// This step's thread starts, as an idle spare worker of this pool.
    Spare(PoolId),
    /// A part of a submission or an exit, on the submitter's or the worker's thread.
    Race(PoolId, Race),
    /// This step's thread, a worker of this pool, becomes idle.
    Idle(PoolId),
    /// This step's thread, an idle worker of this pool, exits.
    Exit(PoolId),
}

/// What is done with a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SignalAction {
    /// Add 1, once it is below its capacity.
    Put,
    /// Subtract 1, once it is above 0.
    Take,
    /// Wait until it is high enough.
    Await,
}

impl SignalAction {
    /// How a scenario file spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Put => "put",
            Self::Take => "take",
            Self::Await => "await",
        }
    }
}

/// Why a blocking step is given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// It timed out.
    TimeOut,
    /// Its worker's pool was shut down `now`.
    Interrupt,
    /// A child that it waits for has failed.
    FailedChild,
}

/// The parts of `ThreadPoolExecutor`'s submissions and exits. Among those of a submission stands
/// its one [`Event::Submit`] or [`Event::Resubmit`], where the task is queued, started or refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Race {
    /// The submitter finds the pool open and in need of no new worker. It will offer the task.
    WillOffer,
    /// It finds no room in the queue. It will start a worker, or else apply the policy.
    FindsFull,
    /// A new worker is counted. It will start with the task, unless the pool closes first.
    CountsWorker,
    /// Under `block` or `discard-oldest`, it finds that the pool cannot grow either.
    FindsSaturated,
    /// `discard-oldest` drops this task, if any is queued. The submitter will begin again.
    Evicts(Option<Actor>),
    /// Having queued its task, it looks at the pool again.
    Rechecks {
        /// It will take the task back out.
        closed: bool,
        /// It will start a worker.
        no_workers: bool,
    },
    /// It takes its task back out of the closed pool's queue, if it is still there.
    Withdraws(Option<(Actor, Outcome)>),
    /// It, or a worker that has exited, starts this idle worker; none if the pool takes no more.
    Replenishes(Option<Thread>),
    /// The submitter takes a busy worker for idle, so it will queue its task and start none.
    Miscounts,
    /// A hand-off finds no worker waiting, as the idle ones have only just been started.
    MissesWorker,
    /// This idle or stealing worker, and every such worker of its pool, sleeps on although a task is queued. Only
    /// the last steps of a trace are of this sort.
    MissesWakeUp,
    /// An idle worker times out. It is still counted, but takes nothing.
    TimesOut,
    /// That worker is needed after all, and is idle again. Otherwise there is an [`Event::Exit`].
    Stays,
    /// The last worker, having exited, looks at the queue. If it is not empty it will start one.
    ChecksQueue {
        /// Whether nothing is queued.
        empty: bool,
    },
}

/// What became of a submitted task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It runs on this worker: a new one, or an idle one by hand-off.
    Started(Thread),
    /// It joined the queue.
    Queued {
        /// The task that it pushed out of the front.
        evicted: Option<Actor>,
        /// The idle worker that started for it.
        new_worker: Option<Thread>,
        /// In a pool with lanes, the number of the worker whose queue it joined.
        lane: Option<u64>,
    },
    /// It runs on the submitter's thread.
    RanInCaller,
    /// It will never run, and the submitter is not told.
    Dropped,
    /// It will never run, and the submitter fails.
    Rejected,
    /// It will never run, and the submitter catches the rejection.
    Caught,
}

/// A state in which something is unfinished and nothing can move.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stuck {
    /// Every thread that is inside a task or request.
    pub threads: Vec<StuckThread>,
    /// Tasks that gave their thread back, each with its unfinished children, oldest first.
    pub suspended: Vec<(Actor, Vec<Actor>)>,
    /// Each pool's queue, oldest first, by [`PoolId`].
    pub queues: Vec<Vec<Actor>>,
    /// Dropped tasks that someone waits for, each with the pool that dropped it.
    pub dropped: Vec<(Actor, PoolId)>,
    /// Who holds how many of each permit, by [`PermitId`].
    pub holders: Vec<Vec<(Actor, u64)>>,
    /// Permits that failed or dropped tasks will never return, and how many.
    pub lost: Vec<(PermitId, u64)>,
    /// The unfinished tasks and requests that have yet to do what a stuck one needs of a signal.
    pub signallers: Vec<(SignalId, Actor)>,
    /// Queued tasks that the schedule leaves out because a fan-out is too wide to show, by kind.
    /// A trace with any cannot be replayed as it stands.
    pub unshown: Vec<(KindId, u64)>,
    /// Whether a stuck step has a time-out, so that the deadlock looks like a wave of time-outs.
    pub times_out: bool,
}

/// A blocked thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StuckThread {
    /// The thread.
    pub thread: Thread,
    /// What it is inside of, outermost first; never empty.
    pub stack: Vec<Actor>,
    /// What the innermost one needs.
    pub needs: Need,
}

/// What a blocked task or request needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    /// The end of these unfinished children, oldest first.
    Children(Vec<Actor>),
    /// So many permits at once.
    Permit(PermitId, u64),
    /// To do this with a signal.
    Signal(SignalId, SignalAction),
    /// The termination of a pool.
    Termination(PoolId),
    /// Room in a pool whose policy blocks.
    Room {
        /// The pool.
        pool: PoolId,
        /// The kind of task that it is submitting.
        task: KindId,
    },
}
