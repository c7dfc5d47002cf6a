//! A schedule that ends in a deadlock. Checker runs and scenario checks both produce this type.

/// A pool's index.
pub type PoolId = usize;
/// The index of a kind of permit.
pub type PermitId = usize;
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
    /// An idle worker takes this task from the front of its queue.
    Take(Actor),
    /// A waiter takes its child out of the queue, to run it.
    Help {
        /// The waiter.
        actor: Actor,
        /// The child.
        task: Actor,
    },
    /// A task gives its thread back.
    Suspend(Actor),
    /// A waiter goes past its wait; a suspended one resumes on this step's thread.
    Waited(Actor),
    /// A permit is taken.
    Acquire(Actor, PermitId),
    /// A permit is returned.
    Release(Actor, PermitId),
    /// A pool is closed.
    Shutdown(Actor, PoolId),
    /// This step's thread, a worker of this pool, becomes idle.
    Idle(PoolId),
    /// This step's thread, an idle worker of this pool, exits.
    Exit(PoolId),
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
        /// The idle worker that started because none was alive.
        new_worker: Option<Thread>,
    },
    /// It runs on the submitter's thread.
    RanInCaller,
    /// It will never run, and the submitter is not told.
    Dropped,
    /// It will never run, and the submitter fails.
    Rejected,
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
    /// A permit.
    Permit(PermitId),
    /// Room in a pool whose policy blocks.
    Room {
        /// The pool.
        pool: PoolId,
        /// The kind of task that it is submitting.
        task: KindId,
    },
}
