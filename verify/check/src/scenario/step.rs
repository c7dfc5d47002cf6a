//! The steps of a task or request, as the file writes them.

use poolproof_trace::{KindId, PermitId, PoolId, SignalAction, SignalId};

/// One step of a task or request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Submits tasks, one after another.
    Submit {
        /// The kind of task to submit.
        task: KindId,
        /// The number of tasks.
        count: Count,
        /// Whether the submitter continues after a rejection.
        catch: bool,
    },
    /// Waits for the children that no earlier wait has finished with or given up on.
    Wait {
        /// What the thread does during the wait.
        how: Wait,
        /// The `for` key. If it is set, the wait covers only the children of this kind.
        only: Option<KindId>,
        /// The options of the wait. Only `get` can time out, a callback cannot be interrupted, and
        /// no wait can suspend.
        blocking: Blocking,
    },
    /// Submits the rest of this task to a pool.
    Resubmit(PoolId),
    /// Takes permits, all at once.
    Acquire {
        /// The permit to take.
        permit: PermitId,
        /// The number of permits.
        count: Amount,
        /// Whether the permits are returned if the task fails.
        finally: bool,
        /// The options that apply while the step is blocked.
        blocking: Blocking,
    },
    /// Returns what the latest unreleased `acquire` of this permit took.
    Release(PermitId),
    /// Uses a signal, by `put`, `take` or `await`.
    Signal {
        /// Which of the three the step does.
        action: SignalAction,
        /// The signal.
        signal: SignalId,
        /// The number of times to put or take, or the value to await. It is at least 1.
        count: u64,
        /// The options that apply while the step is blocked.
        blocking: Blocking,
    },
    /// Performs any one of these lists of steps. There is at least one list.
    Either(Vec<Vec<Step>>),
    /// Throws, which skips the remaining steps.
    Fail,
    /// Closes a pool to new tasks.
    Shutdown {
        /// The pool.
        pool: PoolId,
        /// Whether the step also drops the queued tasks and interrupts the workers.
        now: bool,
    },
    /// Waits until a pool is closed and has no work left.
    AwaitTermination {
        /// The pool.
        pool: PoolId,
        /// The options that apply while the step is blocked. This step cannot suspend.
        blocking: Blocking,
    },
    /// Blocks on something that the file does not describe, so the verdict cannot be "safe". The
    /// string is the user's label for that wait.
    BlocksOn(String),
}

impl Step {
    /// Creates the step `{ submit = TASK, count = COUNT }`.
    pub const fn submit(task: KindId, count: u64) -> Self {
        Self::Submit { task, count: Count { least: count, most: count }, catch: false }
    }

    /// Creates the step `{ wait = HOW }`.
    pub const fn wait(how: Wait) -> Self {
        Self::Wait { how, only: None, blocking: Blocking::PLAIN }
    }

    /// Creates the step `{ acquire = PERMIT }`.
    pub const fn acquire(permit: PermitId) -> Self {
        Self::Acquire {
            permit,
            count: Amount::Exactly(1),
            finally: true,
            blocking: Blocking::PLAIN,
        }
    }

    /// Creates the step `{ shutdown = POOL }`.
    pub const fn shutdown(pool: PoolId) -> Self {
        Self::Shutdown { pool, now: false }
    }

    /// Returns the step's blocking options, or `None` for a step that has no such options.
    pub fn blocking(&self) -> Option<Blocking> {
        match *self {
            Self::Wait { blocking, .. }
            | Self::Acquire { blocking, .. }
            | Self::Signal { blocking, .. }
            | Self::AwaitTermination { blocking, .. } => Some(blocking),
            Self::Submit { .. }
            | Self::Resubmit(_)
            | Self::Release(_)
            | Self::Either(_)
            | Self::Fail
            | Self::Shutdown { .. }
            | Self::BlocksOn(_) => None,
        }
    }
}

/// The number of tasks that a step submits, which may be any number in this inclusive range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    /// The lowest number, which may be 0.
    pub least: u64,
    /// The highest number, which is at least 1 and at least `least`.
    pub most: u64,
}

/// The number of permits that an `acquire` takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    /// This many permits. The number is between 1 and the number that exist.
    Exactly(u64),
    /// All the permits that exist.
    All,
}

impl Amount {
    /// Returns the number of permits that are taken if `total` permits exist.
    pub fn of(self, total: u64) -> u64 {
        match self {
            Self::Exactly(count) => count,
            Self::All => total,
        }
    }
}

/// The options of a step that can block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Blocking {
    /// Whether the step may time out while it is blocked.
    pub timeout: bool,
    /// Whether the interrupt from a `shutdown` with `now = true` is guaranteed to end the step.
    pub interruptible: bool,
    /// For `suspend = true`, the index of the scenario's
    /// [`Pool::suspended`](super::Pool::suspended). The task may move to that pool, and must move
    /// there if the step is blocked. It performs the step there, and then moves back to its own
    /// pool.
    pub suspends_to: Option<PoolId>,
    /// Whether a `ForkJoinPool` is told that its worker blocks here, so that the pool starts a
    /// spare worker. This is `spare = true`.
    pub spare: bool,
    /// Whether this `get` never runs another task on its thread, whatever the runtime. This is
    /// `steals = false`.
    pub steals_nothing: bool,
}

impl Blocking {
    /// The options of a step that sets none.
    pub const PLAIN: Self = Self {
        timeout: false,
        interruptible: false,
        suspends_to: None,
        spare: false,
        steals_nothing: false,
    };
}

/// How a task or request waits for its children.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Blocks the thread.
    Get,
    /// Blocks the thread, but runs the oldest unfinished child if that child is queued in the
    /// waiter's own pool.
    Help,
    /// Blocks the thread, but runs any child that is queued in the waiter's own pool.
    HelpAny,
    /// Blocks the thread. On a worker, it also runs any task that is queued in that worker's pool.
    Steal,
    /// Gives the thread back. The task continues on the thread that ends its last child.
    Callback,
}

impl Wait {
    pub(super) const ALL: [Self; 5] =
        [Self::Get, Self::Help, Self::HelpAny, Self::Steal, Self::Callback];

    /// Returns the value's name in a scenario file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::Help => "help",
            Self::HelpAny => "help-any",
            Self::Steal => "steal",
            Self::Callback => "callback",
        }
    }
}
