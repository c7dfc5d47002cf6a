//! A pool's settings.

use std::num::NonZero;
use std::panic::Location;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{fmt, thread};

use crate::config::{CheapClaim, Config, CustomPolicy, Hooks};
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
/// Unless you name a [`queue`](Self::queue) or a [`policy`](Self::policy), the pool queues every
/// task and slows a flood of submissions down, as [`backlog`](Self::backlog) describes. If you name
/// either setting, the pool follows `ThreadPoolExecutor`'s rules.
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
    cheap_claim: CheapClaim,
    is_elastic: bool,
    hooks: Hooks,
}

impl Pool {
    /// Makes a pool with a worker for each CPU. The pool queues every task, and [slows a flood
    /// down](Builder::backlog).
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

    /// Configures the pool for tasks that block, like tokio's `spawn_blocking`. A new worker starts
    /// whenever a task finds no idle worker, up to `max`. After that, tasks are queued. A worker
    /// exits when it has been idle for the [keep-alive](Self::keep_alive), which is 10 seconds by
    /// default with this preset.
    pub fn elastic(self, max: usize) -> Self {
        let keep_alive = self.keep_alive.or(Some(Duration::from_secs(10)));
        Self { is_elastic: true, keep_alive, ..self.workers(max).core_times_out(true) }
    }

    /// Sets how many workers start, on demand, before any task is queued. The default is one worker
    /// for each CPU, but no more than `max`.
    pub fn core(self, core: usize) -> Self {
        Self { core: Some(core), ..self }
    }

    /// Sets the maximum number of workers, which is `core` by default. Workers above `core` start
    /// only when the queue is full. If you name no queue, they start when 1,024 tasks are queued.
    pub fn max(self, max: usize) -> Self {
        Self { max: Some(max), ..self }
    }

    /// Sets how many tasks may be queued before a submitter waits for room. The default is 32,768.
    /// Tasks that async code is awaiting count only for
    /// [`submit_async`](crate::Spawner::submit_async). This setting cannot be combined with a queue
    /// or a policy.
    ///
    /// The task is always queued first. `execute` then waits at once. `spawn` and `submit` never
    /// wait. Instead, the thread waits when it next drops an unpolled handle or gives a handle a
    /// callback, unless it polls a handle before that. So `pool.spawn(task).await` never blocks an
    /// async runtime.
    ///
    /// One of the pool's own tasks waits only if the queue holds twice the backlog, the task has
    /// added more than 1,024 tasks while the queue was over the backlog, and another worker is left
    /// to make room.
    ///
    /// A wait lasts 150 ms at most. If no submitter got room in that time, the workers may be
    /// waiting for the submitter, so the limit doubles and the next wait may be 150 ms longer. The
    /// limit and the time are restored once at most half the backlog is queued. Back-pressure
    /// therefore never causes a hang, never rejects a task, and never runs a task on its
    /// submitter's stack.
    pub fn backlog(self, tasks: usize) -> Self {
        Self { backlog: Some(tasks), ..self }
    }

    /// Sets the queue's capacity. With 0, tasks are handed straight to idle workers. If you name
    /// only a policy, the capacity is 1,024.
    pub fn queue(self, queue: usize) -> Self {
        Self { queue: Some(queue), ..self }
    }

    /// Gives the pool a queue that never fills, so that the pool never grows past `core` and no
    /// policy applies.
    pub fn unbounded_queue(self) -> Self {
        self.queue(Limits::UNBOUNDED)
    }

    /// Sets what happens to a task when the pool is saturated. If you name only a queue, the policy
    /// is [`Policy::CallerRuns`].
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy: Some(policy), custom_policy: None, ..self }
    }

    /// Calls `decide` on the submitter's thread each time the pool is saturated. If `decide`
    /// panics, the task is rejected.
    pub fn custom_policy(
        mut self,
        decide: impl Fn(&Stats) -> Decision + Send + Sync + 'static,
    ) -> Self {
        self.policy = Some(Policy::Abort);
        self.custom_policy = Some(Box::new(decide));
        self
    }

    /// Sets how long a worker above `core` stays idle before it exits. The default is 60 seconds.
    pub fn keep_alive(mut self, keep_alive: Duration) -> Self {
        self.keep_alive = Some(keep_alive);
        self
    }

    /// Sets whether core workers also exit after the keep-alive. By default they do not.
    pub fn core_times_out(mut self, times_out: bool) -> Self {
        self.core_times_out = times_out;
        self
    }

    /// Names the workers `{prefix}-1`, `{prefix}-2` and so on. The default prefix is `poolproof`.
    pub fn thread_name(mut self, prefix: impl Into<String>) -> Self {
        self.thread_name = Some(prefix.into());
        self
    }

    /// Sets the size of each worker's stack, in bytes. The default is the same as for
    /// [`std::thread`].
    pub fn stack_size(mut self, bytes: usize) -> Self {
        self.stack_size = Some(bytes);
        self
    }

    /// Sets whether an idle worker or a waiter spins for up to 50 microseconds before it sleeps.
    /// Spinning costs CPU time and lowers latency. It is on by default, except under a checker.
    pub fn spin(self, spins: bool) -> Self {
        Self { spins: Some(spins), ..self }
    }

    /// Sets how many idle workers may be waking at once, which is otherwise half the
    /// number of CPUs. With this setting, the proofs and tests cover the wake-ups of larger
    /// machines.
    #[doc(hidden)]
    pub fn most_waking(self, workers: usize) -> Self {
        Self { most_waking: Some(workers.max(1)), ..self }
    }

    /// Makes `map` treat any claim of this many items as cheap, however long the claim took. With this
    /// setting, the proofs and tests cover the way in which `map` treats large, cheap inputs.
    #[doc(hidden)]
    pub fn map_alone_after(self, items: usize) -> Self {
        Self { cheap_claim: CheapClaim { items: items.max(1), item_time: Duration::MAX }, ..self }
    }

    /// Runs `hook` on each worker before the worker's first task.
    pub fn on_thread_start(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.hooks.on_thread_start = Some(Box::new(hook));
        self
    }

    /// Runs `hook` on each worker as the worker exits, before the pool counts as terminated.
    pub fn on_thread_stop(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.hooks.on_thread_stop = Some(Box::new(hook));
        self
    }

    /// Runs `hook` before each task, on the thread that runs the task. That thread need not be a
    /// worker.
    pub fn before_task(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.hooks.before_task = Some(Box::new(hook));
        self
    }

    /// Runs `hook` after each task and before the task's handle resolves, even if the task
    /// panicked.
    pub fn after_task(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.hooks.after_task = Some(Box::new(hook));
        self
    }

    /// Passes to `hook` every error that no handle or callback will receive. These are the errors
    /// of tasks that have no handle, and panics in callbacks and hooks. By default, the 1st, 10th,
    /// 100th and so on of each kind of error are printed to standard error, and the totals are
    /// printed when the pool is gone.
    pub fn on_unobserved(mut self, hook: impl Fn(TaskError) + Send + Sync + 'static) -> Self {
        self.hooks.on_unobserved = Some(Box::new(hook));
        self
    }

    /// Calls `hook` when this pool's work is in a cycle of waits that no worker can break. The call
    /// comes once for each cycle, within about a second, on one of the waiting threads. By default
    /// the report is printed to standard error, unless another pool in the cycle has a hook.
    pub fn on_stuck(mut self, hook: impl Fn(&StuckReport) + Send + Sync + 'static) -> Self {
        self.hooks.on_stuck = Some(Box::new(hook));
        self
    }

    /// Calls `hook` when the pool suspects a hang. A pool suspects a hang if, for 5 seconds, tasks
    /// have been queued, no task has ended, and every worker has been blocked in something that the
    /// pool cannot see, such as your own channel or lock. The call comes once for each stall, on a
    /// monitor thread, and must not block. By default, the 1st, 10th, 100th and so on of the pool's
    /// stalls are printed to standard error.
    pub fn on_stall(mut self, hook: impl Fn(&StallReport) + Send + Sync + 'static) -> Self {
        self.hooks.on_stall = Some(Box::new(hook));
        self
    }

    /// Builds the pool. No thread starts until the pool has work.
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
        // With back-pressure the policy never applies, because the queue can be filled past its
        // capacity.
        let backlog = self.has_back_pressure().then(|| self.backlog.unwrap_or(DEFAULT_BACKLOG));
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
            cheap_claim: self.cheap_claim,
            uses_membarrier: B::is_real() && os::has_membarrier(),
            hooks: self.hooks,
        };
        let observer =
            ActiveObserver::built(Limits { core, max, queue }, backlog.is_some(), &config);
        let (core, max) = observer.sized(core, max);
        let state = State::new(Limits { core, max, queue }).reusing_idle_workers(self.is_elastic);
        Ok(Pool::own(Core::new(state, backlog, config, observer, monitor::new())))
    }

    fn has_back_pressure(&self) -> bool {
        self.queue.is_none() && self.policy.is_none()
    }

    fn check(&self) -> Result<(), ConfigError> {
        if self.backlog == Some(0) {
            Err(ConfigError::ZeroBacklog)
        } else if self.backlog.is_some() && !self.has_back_pressure() {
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
