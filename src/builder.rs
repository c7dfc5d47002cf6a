//! A pool's settings.

use std::io::{self, Write};
use std::num::NonZero;
use std::time::Duration;
use std::{fmt, thread};

use crate::custom_policy::Decision;
use crate::error::{ConfigError, TaskError};
use crate::pool::Pool;
use crate::state::{Limits, Policy};
use crate::stats::Stats;
use crate::sync::{Backend, DefaultBackend};

pub(crate) type Hook = Option<Box<dyn Fn() + Send + Sync>>;
pub(crate) type CustomPolicy = Box<dyn Fn(&Stats) -> Decision + Send + Sync>;

/// The settings that never change once a pool is built.
pub(crate) struct Config {
    pub policy: Policy,
    /// Asked first, if given.
    pub custom_policy: Option<CustomPolicy>,
    pub keep_alive: Duration,
    pub core_times_out: bool,
    pub thread_name: String,
    pub stack_size: Option<usize>,
    pub on_thread_start: Hook,
    pub on_thread_stop: Hook,
    pub before_task: Hook,
    pub after_task: Hook,
    pub on_unobserved: Box<dyn Fn(TaskError) + Send + Sync>,
}

/// Configures a [`Pool`]. A panic in any hook goes to [`on_unobserved`](Self::on_unobserved).
#[must_use]
pub struct Builder {
    core: Option<usize>,
    max: Option<usize>,
    queue: usize,
    config: Config,
}

impl Default for Builder {
    /// A worker for each CPU, a queue of 1,024 and [`Policy::CallerRuns`].
    fn default() -> Self {
        let config = Config {
            policy: Policy::CallerRuns,
            custom_policy: None,
            keep_alive: Duration::from_secs(60),
            core_times_out: false,
            thread_name: "poolproof".to_owned(),
            stack_size: None,
            on_thread_start: None,
            on_thread_stop: None,
            before_task: None,
            after_task: None,
            on_unobserved: Box::new(print_panic),
        };
        Self { core: None, max: None, queue: 1024, config }
    }
}

/// The other errors only arise from a policy or a call that asks for them.
fn print_panic(error: TaskError) {
    if let TaskError::Panicked(panic) = error {
        let _ = writeln!(io::stderr(), "poolproof: nobody saw this panic: {}", panic.message());
    }
}

impl Builder {
    /// Sets both [`core`](Self::core) and [`max`](Self::max).
    pub fn workers(self, workers: usize) -> Self {
        self.core(workers).max(workers)
    }

    /// How many workers start, on demand, before anything is queued. Default: one for each CPU,
    /// but no more than `max`.
    pub fn core(self, core: usize) -> Self {
        Self { core: Some(core), ..self }
    }

    /// The most workers. Those above `core` start only when the queue is full. Default: `core`.
    pub fn max(self, max: usize) -> Self {
        Self { max: Some(max), ..self }
    }

    /// The queue's capacity; 0 hands tasks straight to idle workers. Default: 1,024.
    pub fn queue(self, queue: usize) -> Self {
        Self { queue, ..self }
    }

    /// A queue that never fills, so that the pool never grows past `core` and no policy applies.
    pub fn unbounded_queue(self) -> Self {
        self.queue(Limits::UNBOUNDED)
    }

    /// What happens to a task when the pool is saturated. Default: [`Policy::CallerRuns`].
    pub fn policy(mut self, policy: Policy) -> Self {
        self.config.policy = policy;
        self.config.custom_policy = None;
        self
    }

    /// Decides, on the submitter's thread, each time the pool is saturated. If `decide` panics,
    /// the task is rejected.
    pub fn custom_policy(
        mut self,
        decide: impl Fn(&Stats) -> Decision + Send + Sync + 'static,
    ) -> Self {
        self.config.policy = Policy::Abort;
        self.config.custom_policy = Some(Box::new(decide));
        self
    }

    /// How long a worker above `core` stays idle before it exits. Default: 60 seconds.
    pub fn keep_alive(mut self, keep_alive: Duration) -> Self {
        self.config.keep_alive = keep_alive;
        self
    }

    /// Whether core workers also exit after the keep-alive. Default: they do not.
    pub fn core_times_out(mut self, times_out: bool) -> Self {
        self.config.core_times_out = times_out;
        self
    }

    /// Workers are named `{prefix}-1`, `{prefix}-2` and so on. Default: `poolproof`.
    pub fn thread_name(mut self, prefix: impl Into<String>) -> Self {
        self.config.thread_name = prefix.into();
        self
    }

    /// The size of each worker's stack, in bytes. Default: that of [`std::thread`].
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.config.stack_size = Some(bytes);
        self
    }

    /// Runs on each worker before its first task.
    pub fn on_thread_start(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.config.on_thread_start = Some(Box::new(hook));
        self
    }

    /// Runs on each worker as it exits, before the pool counts as terminated.
    pub fn on_thread_stop(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.config.on_thread_stop = Some(Box::new(hook));
        self
    }

    /// Runs before each task, on the thread that runs it, worker or not.
    pub fn before_task(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.config.before_task = Some(Box::new(hook));
        self
    }

    /// Runs after each task, also one that panicked, before its handle resolves.
    pub fn after_task(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.config.after_task = Some(Box::new(hook));
        self
    }

    /// Receives every error that no handle or callback will: that of a task with no handle, and
    /// panics in callbacks and hooks. Default: panics are printed to standard error.
    pub fn on_unobserved(mut self, hook: impl Fn(TaskError) + Send + Sync + 'static) -> Self {
        self.config.on_unobserved = Box::new(hook);
        self
    }

    /// Builds the pool. No thread starts until there is work for it.
    pub fn build(self) -> Result<Pool, ConfigError> {
        self.build_on::<DefaultBackend>()
    }

    /// Builds the pool on the named back end.
    pub fn build_on<B: Backend>(self) -> Result<Pool<B>, ConfigError> {
        let Self { core, max, queue, config } = self;
        let core = core.unwrap_or_else(|| {
            let cpus = thread::available_parallelism().map_or(1, NonZero::get);
            max.map_or(cpus, |max| max.min(cpus))
        });
        let max = max.unwrap_or(core);
        check_sizes(core, max)?;
        if queue == 0 && config.policy == Policy::DiscardOldest {
            Err(ConfigError::NothingToEvict)
        } else if config.core_times_out && config.keep_alive.is_zero() {
            Err(ConfigError::ZeroKeepAlive)
        } else if config.thread_name.contains('\0') {
            Err(ConfigError::NulInThreadName)
        } else if config.stack_size == Some(0) {
            Err(ConfigError::ZeroStack)
        } else {
            Ok(Pool::start(Limits { core, max, queue }, config))
        }
    }
}

pub(crate) fn check_sizes(core: usize, max: usize) -> Result<(), ConfigError> {
    if max == 0 {
        Err(ConfigError::NoWorkers)
    } else if max < core {
        Err(ConfigError::MaxBelowCore { core, max })
    } else {
        Ok(())
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("core", &self.core)
            .field("max", &self.max)
            .field("queue", &self.queue)
            .field("policy", &self.config.policy)
            .finish_non_exhaustive()
    }
}
