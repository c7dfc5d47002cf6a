//! The settings that never change once a pool is built.

use std::time::Duration;

use crate::custom_policy::Decision;
use crate::error::TaskError;
use crate::origin::Origin;
use crate::state::Policy;
use crate::stats::Stats;
use crate::stuck::{PoolLabel, StallReport, StuckReport};

pub type Hook = Option<Box<dyn Fn() + Send + Sync>>;
pub type CustomPolicy = Box<dyn Fn(&Stats) -> Decision + Send + Sync>;
pub type ReportHook<R> = dyn Fn(&R) + Send + Sync;

#[derive(Default)]
pub struct Hooks {
    pub on_thread_start: Hook,
    pub on_thread_stop: Hook,
    pub before_task: Hook,
    pub after_task: Hook,
    pub on_unobserved: Option<Box<dyn Fn(TaskError) + Send + Sync>>,
    pub on_stuck: Option<Box<ReportHook<StuckReport>>>,
    pub on_stall: Option<Box<ReportHook<StallReport>>>,
}

/// Describes a claim of `map` whose items are too cheap to be worth sharing.
#[derive(Clone, Copy)]
pub struct CheapClaim {
    /// The fewest items from whose total time the cost of one item can be estimated.
    pub items: usize,
    /// The time below which one item counts as cheap.
    pub item_time: Duration,
}

impl Default for CheapClaim {
    fn default() -> Self {
        Self { items: 256, item_time: Duration::from_nanos(4) }
    }
}

pub struct Config {
    /// Where the pool was built. The name is the prefix of the workers' names.
    pub origin: Origin,
    /// The pool's number in this process, which tells unnamed pools apart in reports.
    pub number: u64,
    pub policy: Policy,
    /// A custom policy is consulted before `policy` applies.
    pub custom_policy: Option<CustomPolicy>,
    pub keep_alive: Duration,
    pub core_times_out: bool,
    pub stack_size: Option<usize>,
    /// Whether a thread spins for some microseconds before it sleeps.
    pub spins: bool,
    /// How many idle workers may be waking at once. This also limits the spinning workers.
    pub most_waking: usize,
    /// The kind of claim after which a thread of `map` tries to map alone.
    pub cheap_claim: CheapClaim,
    /// Whether a thief fences the owners of join stacks with a system call.
    pub uses_membarrier: bool,
    pub hooks: Hooks,
}

impl Config {
    pub fn worker_name(&self, number: u64) -> String {
        format!("{}-{number}", self.origin.name().unwrap_or("poolproof"))
    }

    pub fn label(&self) -> PoolLabel {
        PoolLabel { origin: self.origin.clone(), number: self.number }
    }
}
