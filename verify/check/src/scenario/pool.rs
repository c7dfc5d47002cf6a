//! A pool's keys.

use poolproof::{Limits, Policy};

use super::Runtime;

pub(super) const POLICIES: [Policy; 5] =
    [Policy::Abort, Policy::CallerRuns, Policy::Discard, Policy::DiscardOldest, Policy::Block];

/// How a scenario file spells a policy.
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
    /// The user's name for it.
    pub name: String,
    /// `kind`, whose defaults are already in the other fields.
    pub runtime: Option<Runtime>,
    /// Its sizes.
    pub limits: Limits,
    /// What it does when saturated.
    pub policy: Policy,
    /// When it grows past `core`.
    pub grow: Grow,
    /// Which queued task is taken next.
    pub order: Order,
    /// Whether core workers exit when idle, too.
    pub core_times_out: bool,
    /// Whether it admits and retires under one lock, and so has no races.
    pub atomic: bool,
    /// Whether each worker has a queue of its own. Then `max` is `core`.
    pub lanes: bool,
}

impl Pool {
    /// The `max` of a pool that has none.
    pub const UNLIMITED: usize = isize::MAX as usize;

    /// A `ThreadPoolExecutor`: every other key has its default.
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

    /// Where steps with `suspend = true` wait. No file has a table for it.
    pub fn suspended() -> Self {
        Runtime::Suspended.pool(poolproof_trace::SUSPENDED, 0)
    }
}

/// When a pool starts workers beyond `core`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grow {
    /// When its queue is full.
    AfterQueue,
    /// When no idle worker is left for the task.
    BeforeQueue,
}

impl Grow {
    pub(super) const ALL: [Self; 2] = [Self::AfterQueue, Self::BeforeQueue];

    /// How a scenario file spells it.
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
    /// Oldest first.
    Fifo,
    /// Any.
    Any,
}

impl Order {
    pub(super) const ALL: [Self; 2] = [Self::Fifo, Self::Any];

    /// How a scenario file spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fifo => "fifo",
            Self::Any => "any",
        }
    }
}
