//! A thread pool, with one field for each key of its table.

use poolproof::{Limits, Policy};

use super::Runtime;

pub(super) const POLICIES: [Policy; 5] =
    [Policy::Abort, Policy::CallerRuns, Policy::Discard, Policy::DiscardOldest, Policy::Block];

/// Returns a policy's name in a scenario file.
pub fn policy_name(policy: Policy) -> &'static str {
    match policy {
        Policy::Abort => "abort",
        Policy::CallerRuns => "caller-runs",
        Policy::Discard => "discard",
        Policy::DiscardOldest => "discard-oldest",
        Policy::Block => "block",
    }
}

/// A thread pool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pool {
    /// The name in the file.
    pub name: String,
    /// The `kind` key. The runtime's defaults have already been applied to the other fields.
    pub runtime: Option<Runtime>,
    /// The `core`, `max` and `queue` keys.
    pub limits: Limits,
    /// What the pool does with a task that does not fit.
    pub policy: Policy,
    /// When the pool starts workers beyond `core`.
    pub grow: Grow,
    /// Which queued task is taken next.
    pub order: Order,
    /// Whether idle core workers exit too.
    pub core_times_out: bool,
    /// Whether the pool admits tasks and retires workers under one lock, and so has no races.
    pub atomic: bool,
    /// Whether each worker has a queue of its own. If so, `max` equals `core`.
    pub lanes: bool,
}

impl Pool {
    /// The value of `max` for a pool that has no limit on workers.
    pub const UNLIMITED: usize = isize::MAX as usize;

    /// Creates a pool that behaves as a `ThreadPoolExecutor`. Every other key has its default.
    pub fn new(name: impl Into<String>, limits: Limits, policy: Policy) -> Self {
        Self {
            name: name.into(),
            runtime: None,
            limits,
            policy,
            grow: Grow::AfterQueue,
            order: Order::Fifo,
            core_times_out: false,
            atomic: false,
            lanes: false,
        }
    }

    /// Creates the imaginary pool on which steps with `suspend = true` wait. It has a worker for
    /// every task, so a task that blocks there occupies no real thread. No file has a table for
    /// this pool.
    pub fn suspended() -> Self {
        Runtime::Suspended.pool(poolproof_trace::SUSPENDED, 0)
    }
}

/// When a pool starts workers beyond `core`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grow {
    /// The pool grows only when its queue is full, as a `ThreadPoolExecutor` does.
    AfterQueue,
    /// The pool grows whenever no idle worker is left for a new task, as Tomcat's pool does.
    BeforeQueue,
}

impl Grow {
    pub(super) const ALL: [Self; 2] = [Self::AfterQueue, Self::BeforeQueue];

    /// Returns the value's name in a scenario file.
    pub fn name(self) -> &'static str {
        match self {
            Self::AfterQueue => "after-queue",
            Self::BeforeQueue => "before-queue",
        }
    }
}

/// The order in which tasks leave a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The oldest task leaves first.
    Fifo,
    /// Any task may leave next.
    Any,
}

impl Order {
    pub(super) const ALL: [Self; 2] = [Self::Fifo, Self::Any];

    /// Returns the value's name in a scenario file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fifo => "fifo",
            Self::Any => "any",
        }
    }
}
