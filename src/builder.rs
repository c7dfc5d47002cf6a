//! A pool's settings.

use std::num::NonZero;
use std::panic::Location;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{fmt, thread};

use crate::config::{Config, CustomPolicy, Hooks};
use crate::core::Core;
use crate::custom_policy::Decision;
use crate::error::{ConfigError, TaskError};
use crate::observer::Observer;
use crate::origin::Origin;
use crate::pool::Pool;
use crate::state::{Limits, Policy, State};
use crate::stats::Stats;
use crate::stuck::{StallReport, StuckReport};
use crate::sync::{Backend, DefaultBackend};
use crate::{ActiveObserver, monitor, os};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const DEFAULT_QUEUE: usize = 1024;
const DEFAULT_BACKLOG: usize = 32_768;

static CPUS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

/// Configures a [`Pool`]. A panic in any hook goes to [`on_unobserved`](Self::on_unobserved).
///
/// Unless a [`queue`](Self::queue) or a [`policy`](Self::policy) is named, every task is queued, and
/// a flood from outside is slowed down: see [`backlog`](Self::backlog). Naming either gives
/// `ThreadPoolExecutor`'s rules.
#[derive(Default)]
#[must_use]
pub struct Builder {
    core: Option<usize>,
    max: Option<usize>,
    backlog: Option<usize>,
    queue: Option<usize>,
    policy: Option<Policy>,
    custom_policy: Option<CustomPolicy>,
    keep_alive: Option<Duration>,
    core_times_out: bool,
    thread_name: Option<String>,
    stack_size: Option<usize>,
    spins: Option<bool>,
    most_waking: Option<usize>,
    is_elastic: bool,
    hooks: Hooks,
}

impl Pool {
    /// A pool with a worker for each CPU, which queues every task and
    /// [slows a flood down](Builder::backlog).
    #[track_caller]
    pub fn new() -> Self {
        Self::builder().build().expect("the default settings are valid")
    }

    /// Starts from the default settings.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Default for Pool {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    /// Sets both [`core`](Self::core) and [`max`](Self::max).
    pub fn workers(self, workers: usize) -> Self {
        self.core(workers).max(workers)
    }

    /// A preset for tasks that block, like tokio's `spawn_blocking`. A new worker starts whenever a
    /// task finds none idle, up to `max`. After that, tasks are queued. A worker exits when it has
    /// been idle for the [keep-alive](Self::keep_alive), which here is 10 seconds by default.
    pub fn elastic(self, max: usize) -> Self {
        let keep_alive = self.keep_alive.or(Some(Duration::from_secs(10)));
        Self { is_elastic: true, keep_alive, ..self.workers(max).core_times_out(true) }
    }

    /// How many workers start, on demand, before anything is queued. Default: one for each CPU,
    /// but no more than `max`.
    pub fn core(self, core: usize) -> Self {
        Self { core: Some(core), ..self }
    }

    /// The most workers. Those above `core` start only when the queue is full or, if none is
    /// named, holds 1,024 tasks. Default: `core`.
    pub fn max(self, max: usize) -> Self {
        Self { max: Some(max), ..self }
    }

    /// How many tasks are queued before a submitter from outside the pool waits for room. Default:
    /// 32,768. It cannot be combined with a queue or a policy.
    ///
    /// The task is always queued first. `execute` then waits at once. `spawn` and `submit` never
    /// wait: the wait comes when the thread next drops an unpolled handle or gives a handle a
    /// callback, and a poll of any handle cancels it. So `pool.spawn(task).await` never blocks an async runtime.
    ///
    /// A wait lasts 150 ms at most. If no submitter got room in that time, the workers may be waiting
    /// for the submitter, so the limit doubles and the next wait may be 150 ms longer. Both are
    /// restored once half the backlog is gone. So nothing hangs, is rejected or runs on the
    /// submitter's stack.
    pub fn backlog(self, tasks: usize) -> Self {
        Self { backlog: Some(tasks), ..self }
    }

    /// The queue's capacity; 0 hands tasks straight to idle workers. With only a policy named, 1,024.
    pub fn queue(self, queue: usize) -> Self {
        Self { queue: Some(queue), ..self }
    }

    /// A queue that never fills, so that the pool never grows past `core` and no policy applies.
    pub fn unbounded_queue(self) -> Self {
        self.queue(Limits::UNBOUNDED)
    }

    /// What happens to a task when the pool is saturated. With only a queue named,
    /// [`Policy::CallerRuns`].
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy: Some(policy), custom_policy: None, ..self }
    }

    /// Decides, on the submitter's thread, each time the pool is saturated. If `decide` panics,
    /// the task is rejected.
    pub fn custom_policy(
        mut self,
        decide: impl Fn(&Stats) -> Decision + Send + Sync + 'static,
    ) -> Self {
        self.policy = Some(Policy::Abort);
        self.custom_policy = Some(Box::new(decide));
        self
    }

    /// How long a worker above `core` stays idle before it exits. Default: 60 seconds.
    pub fn keep_alive(mut self, keep_alive: Duration) -> Self {
        self.keep_alive = Some(keep_alive);
        self
    }

    /// Whether core workers also exit after the keep-alive. Default: they do not.
    pub fn core_times_out(mut self, times_out: bool) -> Self {
        self.core_times_out = times_out;
        self
    }

    /// Workers are named `{prefix}-1`, `{prefix}-2` and so on. Default: `poolproof`.
    pub fn thread_name(mut self, prefix: impl Into<String>) -> Self {
        self.thread_name = Some(prefix.into());
        self
    }

    /// The size of each worker's stack, in bytes. Default: that of [`std::thread`].
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.stack_size = Some(bytes);
        self
    }

    /// Whether an idle worker or a waiter spins for some microseconds before it sleeps, which
    /// trades CPU time for latency. Default: it does, except under a checker.
    pub fn spin(self, spins: bool) -> Self {
        Self { spins: Some(spins), ..self }
    }

    /// Sets the most idle workers that spin or are being woken at once, which is otherwise half the
    /// CPUs. With it, the proofs and tests cover the wake-ups of larger machines.
    #[doc(hidden)]
    pub fn most_waking(self, workers: usize) -> Self {
        Self { most_waking: Some(workers.max(1)), ..self }
    }

    /// Runs on each worker before its first task.
    pub fn on_thread_start(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.hooks.on_thread_start = Some(Box::new(hook));
        self
    }

    /// Runs on each worker as it exits, before the pool counts as terminated.
    pub fn on_thread_stop(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.hooks.on_thread_stop = Some(Box::new(hook));
        self
    }

    /// Runs before each task, on the thread that runs it, worker or not.
    pub fn before_task(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.hooks.before_task = Some(Box::new(hook));
        self
    }

    /// Runs after each task, also one that panicked, before its handle resolves.
    pub fn after_task(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.hooks.after_task = Some(Box::new(hook));
        self
    }

    /// Receives every error that no handle or callback will: that of a task with no handle, and
    /// panics in callbacks and hooks. Default: the 1st, 10th, 100th and so on of each kind are
    /// printed to standard error, and the totals when the pool is gone.
    pub fn on_unobserved(mut self, hook: impl Fn(TaskError) + Send + Sync + 'static) -> Self {
        self.hooks.on_unobserved = Some(Box::new(hook));
        self
    }

    /// Is told, once and within about a second, when this pool's work is in a cycle of waits that no
    /// worker can break. It runs on a thread that is waiting. Default: the report is printed to
    /// standard error, unless another pool in the cycle has a hook.
    pub fn on_stuck(mut self, hook: impl Fn(&StuckReport) + Send + Sync + 'static) -> Self {
        self.hooks.on_stuck = Some(Box::new(hook));
        self
    }

    /// Is told of a suspected hang: for 5 seconds, tasks have been queued, none has ended, and every
    /// worker has been blocked in something that the pool cannot see, such as your own channel or
    /// lock. It is told once for each stall, on a monitor thread, and must not block. Default: the
    /// 1st, 10th, 100th and so on of the pool's stalls are printed to standard error.
    pub fn on_stall(mut self, hook: impl Fn(&StallReport) + Send + Sync + 'static) -> Self {
        self.hooks.on_stall = Some(Box::new(hook));
        self
    }

    /// Builds the pool. No thread starts until there is work for it.
    #[track_caller]
    pub fn build(self) -> Result<Pool, ConfigError> {
        self.build_on::<DefaultBackend>()
    }

    /// Builds the pool on the named back end.
    #[track_caller]
    pub fn build_on<B: Backend>(self) -> Result<Pool<B>, ConfigError> {
        let core = self.core.unwrap_or_else(|| self.max.map_or(*CPUS, |max| max.min(*CPUS)));
        let max = self.max.unwrap_or(core);
        ConfigError::check_sizes(core, max)?;
        self.check()?;
        // A paced pool never meets its policy: its queue can be filled past its capacity.
        let backlog = self.is_paced().then(|| self.backlog.unwrap_or(DEFAULT_BACKLOG));
        let (queue, policy) = match backlog {
            Some(backlog) => (backlog.min(DEFAULT_QUEUE), Policy::Block),
            None => {
                (self.queue.unwrap_or(DEFAULT_QUEUE), self.policy.unwrap_or(Policy::CallerRuns))
            }
        };
        // A checker runs as if each worker had a CPU, so that a model is the same on every machine.
        let cpus = if B::is_real() { *CPUS } else { max };
        static BUILT: AtomicU64 = AtomicU64::new(0);
        let config = Config {
            number: BUILT.fetch_add(1, Relaxed) + 1,
            origin: Origin { at: Location::caller(), name: self.thread_name.map(Arc::new) },
            policy,
            custom_policy: self.custom_policy,
            keep_alive: self.keep_alive.unwrap_or(Duration::from_secs(60)),
            core_times_out: self.core_times_out,
            stack_size: self.stack_size,
            spins: self.spins.unwrap_or_else(B::is_real),
            most_waking: self.most_waking.unwrap_or((cpus / 2).max(1)),
            uses_membarrier: B::is_real() && os::has_membarrier(),
            hooks: self.hooks,
        };
        let observer =
            ActiveObserver::built(Limits { core, max, queue }, backlog.is_some(), &config);
        let (core, max) = observer.sized(core, max);
        let state = State::new(Limits { core, max, queue }).reusing_idle_workers(self.is_elastic);
        Ok(Pool::own(Core::new(state, backlog, config, observer, monitor::new())))
    }

    fn is_paced(&self) -> bool {
        self.queue.is_none() && self.policy.is_none()
    }

    fn check(&self) -> Result<(), ConfigError> {
        if self.backlog == Some(0) {
            Err(ConfigError::ZeroBacklog)
        } else if self.backlog.is_some() && !self.is_paced() {
            Err(ConfigError::BacklogIsUnused)
        } else if self.queue == Some(0) && self.policy == Some(Policy::DiscardOldest) {
            Err(ConfigError::NothingToEvict)
        } else if self.core_times_out && self.keep_alive == Some(Duration::ZERO) {
            Err(ConfigError::ZeroKeepAlive)
        } else if self.thread_name.as_ref().is_some_and(|name| name.contains('\0')) {
            Err(ConfigError::NulInThreadName)
        } else if self.stack_size == Some(0) {
            Err(ConfigError::ZeroStack)
        } else {
            Ok(())
        }
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("core", &self.core)
            .field("max", &self.max)
            .field("queue", &self.queue)
            .field("policy", &self.policy)
            .finish_non_exhaustive()
    }
}
