//! The steps of a task or request, as the file writes them.

use poolproof_trace::{KindId, PermitId, PoolId, SignalAction, SignalId};

/// One step of a task or request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Submit tasks, one after another.
    Submit {
        /// Their kind.
        task: KindId,
        /// How many.
        count: Count,
        /// Whether it goes on after a rejection.
        catch: bool,
    },
    /// Wait for the children that no earlier wait finished with or gave up.
    Wait {
        /// What its thread does meanwhile.
        how: Wait,
        /// `for`: only the children of this kind.
        only: Option<KindId>,
        /// Only `get` has a time-out, a callback is not interrupted, and none suspends.
        blocking: Blocking,
    },
    /// Submit the rest of this task to a pool.
    Resubmit(PoolId),
    /// Take permits, all at once.
    Acquire {
        /// Their kind.
        permit: PermitId,
        /// How many.
        count: Amount,
        /// Whether they come back if the task fails.
        finally: bool,
        /// How it waits.
        blocking: Blocking,
    },
    /// Return what the latest unreleased `acquire` of this permit took.
    Release(PermitId),
    /// `put`, `take` or `await`.
    Signal {
        /// Which of them.
        action: SignalAction,
        /// The signal.
        signal: SignalId,
        /// How many times to put or take, or the value to await; at least 1.
        count: u64,
        /// How it waits.
        blocking: Blocking,
    },
    /// Do one of these lists of steps, of which there is at least one.
    Either(Vec<Vec<Step>>),
    /// Throw.
    Fail,
    /// Close a pool to new work.
    Shutdown {
        /// The pool.
        pool: PoolId,
        /// Whether to drop its queue and interrupt its workers too.
        now: bool,
    },
    /// Wait until a pool is closed and has no work left.
    AwaitTermination {
        /// The pool.
        pool: PoolId,
        /// How it waits; it does not suspend.
        blocking: Blocking,
    },
    /// `blocks_on`: block on this, which the file does not describe. No verdict is then "safe".
    BlocksOn(String),
}

impl Step {
    /// `{ submit = TASK, count = COUNT }`.
    pub const fn submit(task: KindId, count: u64) -> Self {
        Self::Submit { task, count: Count { least: count, most: count }, catch: false }
    }

    /// `{ wait = HOW }`.
    pub const fn wait(how: Wait) -> Self {
        Self::Wait { how, only: None, blocking: Blocking::PLAIN }
    }

    /// `{ acquire = PERMIT }`.
    pub const fn acquire(permit: PermitId) -> Self {
        Self::Acquire {
            permit,
            count: Amount::Exactly(1),
            finally: true,
            blocking: Blocking::PLAIN,
        }
    }

    /// `{ shutdown = POOL }`.
    pub const fn shutdown(pool: PoolId) -> Self {
        Self::Shutdown { pool, now: false }
    }

    /// How it waits, if it is a step that does.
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

/// How many tasks a step submits: any number in a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    /// The fewest, which may be 0.
    pub least: u64,
    /// The most: at least 1, and at least `least`.
    pub most: u64,
}

/// How many permits a step takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    /// This many: at least 1, and no more than there are.
    Exactly(u64),
    /// As many as there are.
    All,
}

impl Amount {
    /// The number, if `total` permits exist.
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
    /// It may time out.
    pub timeout: bool,
    /// The interrupt of `shutdown now` is a way out of it.
    pub interruptible: bool,
    /// `suspend = true`: the task may move to this pool, and has to if it is blocked. The pool is the
    /// scenario's [`Pool::suspended`](super::Pool::suspended). The task does the step there, and
    /// then moves back to its own pool.
    pub suspends_to: Option<PoolId>,
    /// `spare = true`: a `ForkJoinPool` is told that its worker blocks here, and makes up for it.
    pub spare: bool,
    /// `steals = false`: this `get` runs no other task on its thread, whatever the runtime.
    pub steals_nothing: bool,
}

impl Blocking {
    /// No options.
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
    /// Block the thread.
    Get,
    /// Block the thread, but run the oldest unfinished child if it is queued in the waiter's pool.
    Help,
    /// Block the thread, but run any of the children that is queued in the waiter's pool.
    HelpAny,
    /// Block the thread, but on a worker run any task that is queued in that worker's pool.
    Steal,
    /// Give the thread back, and go on where the last child ends.
    Callback,
}

impl Wait {
    pub(super) const ALL: [Self; 5] =
        [Self::Get, Self::Help, Self::HelpAny, Self::Steal, Self::Callback];

    /// How a scenario file spells it.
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
