//! The settings that never change once a pool is built.

use std::time::Duration;

use crate::custom_policy::Decision;
use crate::error::TaskError;
use crate::origin::Origin;
use crate::state::Policy;
use crate::stats::Stats;
use crate::stuck::StuckReport;

pub type Hook = Option<Box<dyn Fn() + Send + Sync>>;
pub type CustomPolicy = Box<dyn Fn(&Stats) -> Decision + Send + Sync>;
pub type StuckHook = Box<dyn Fn(&StuckReport) + Send + Sync>;

#[derive(Default)]
pub struct Hooks {
    pub on_thread_start: Hook,
    pub on_thread_stop: Hook,
    pub before_task: Hook,
    pub after_task: Hook,
    pub on_unobserved: Option<Box<dyn Fn(TaskError) + Send + Sync>>,
    pub on_stuck: Option<StuckHook>,
}

pub struct Config {
    /// Its name is the prefix of the workers' names.
    pub origin: Origin,
    pub policy: Policy,
    /// Asked first, if given.
    pub custom_policy: Option<CustomPolicy>,
    pub keep_alive: Duration,
    pub core_times_out: bool,
    pub stack_size: Option<usize>,
    /// Whether a thread looks out for some microseconds before it sleeps.
    pub spins: bool,
    /// The most idle workers that spin or are being woken at once.
    pub most_waking: usize,
    pub hooks: Hooks,
}
