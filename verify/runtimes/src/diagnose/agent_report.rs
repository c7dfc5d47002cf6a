//! The agent's report on a running JVM. The Java code in `agent/` writes this JSON.

use poolproof_check::scenario::{Limits, Order, Policy, Pool, Runtime};
use poolproof_diagnose::{PoolState, QueuedTasks};
use rustc_hash::FxHashMap;
use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct AgentReport {
    pub threads: Vec<ReportedThread>,
    pub pools: Vec<ReportedPool>,
    /// The sizes of the HikariCP pools.
    connections: Vec<i64>,
}

impl AgentReport {
    /// Parses the agent's output, which is either a report or the exception that the agent caught.
    pub fn parse(output: &str) -> Result<Self, String> {
        serde_json::from_str(output).map_err(|error| {
            if output.is_empty() || output.starts_with('{') {
                format!("the agent's report could not be parsed: {error}")
            } else {
                format!("the agent failed with {}", String::from_iter(output.chars().take(200)))
            }
        })
    }

    /// The size of the connection pool, if exactly one was found.
    pub fn connections(&self) -> Option<u64> {
        let [size] = self.connections[..] else { return None };
        u64::try_from(size).ok().filter(|&size| size > 0)
    }

    /// Marks the threads and the queues that have changed since an earlier report.
    pub fn compare_with(&mut self, earlier: &Self) {
        let before: FxHashMap<_, _> =
            earlier.threads.iter().map(|it| (it.id, (it.blocker, it.waits_for))).collect();
        for thread in &mut self.threads {
            thread.moved = before.get(&thread.id) != Some(&(thread.blocker, thread.waits_for));
        }
        let before: FxHashMap<_, _> =
            earlier.pools.iter().map(|it| (it.workers.iter().min(), it.queued)).collect();
        for pool in &mut self.pools {
            pool.changed = before.get(&pool.workers.iter().min()) != Some(&pool.queued);
        }
    }
}

#[derive(Deserialize)]
pub(super) struct ReportedThread {
    pub id: u64,
    /// The identity hash of the object that the thread is parked on.
    pub blocker: i64,
    pub tasks_done: Option<u64>,
    /// The id of the thread that owns the awaited lock, or that is running the awaited task.
    pub waits_for: Option<u64>,
    /// Whether the awaited task has not started yet.
    pub unstarted: bool,
    #[serde(default)]
    pub needs: Vec<AwaitedTask>,
    /// The stack of a virtual thread, or of the virtual thread on a carrier.
    #[serde(default)]
    pub frames: Vec<String>,
    /// The name and the state of an unmounted virtual thread, which a thread dump does not list.
    pub name: Option<String>,
    pub state: Option<String>,
    /// Whether the thread was in a different wait in the earlier report.
    #[serde(skip)]
    pub moved: bool,
}

/// A queued task that a thread waits for.
#[derive(Deserialize)]
pub(super) struct AwaitedTask {
    pub pool: usize,
    pub class: String,
    /// Whether the thread certainly needs this task. If false, the task only refers to the future,
    /// or is one of several ways to complete it.
    pub certain: bool,
}

#[derive(Deserialize)]
pub(super) struct ReportedPool {
    runtime: PoolClass,
    core: usize,
    max: usize,
    capacity: Option<usize>,
    /// The ids of the pool's threads.
    pub workers: Vec<u64>,
    queued: usize,
    tasks: Vec<QueuedTasks>,
    searched: bool,
    /// The class of the pool's queue. `handler` is the class of its rejection handler.
    queue: String,
    handler: String,
    core_times_out: bool,
    /// Whether the queue had a different length in the earlier report.
    #[serde(skip)]
    changed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum PoolClass {
    Executor,
    Scheduled,
    Tomcat,
    Jetty,
    ForkJoin,
    Carriers,
}

impl ReportedPool {
    /// Returns the pool's state. `threads` is the number of the pool's threads in the dump; if the
    /// agent saw more, the pool has just grown.
    pub fn settings(&self, threads: usize) -> PoolState {
        let (workers, policy) = (self.workers.len(), self.policy());
        // A custom queue may have its own rules for accepting tasks.
        let is_custom =
            self.runtime == PoolClass::Executor && !self.queue.starts_with("java.util.concurrent.");
        let is_eager = matches!(self.runtime, PoolClass::Tomcat | PoolClass::Jetty)
            || self.capacity == Some(0);
        PoolState {
            pool: self.describe(String::new()),
            guesses: match policy {
                _ if is_custom => &["queue", "grow", "policy"],
                None => &["policy"],
                Some(_) => &[],
            },
            core: self.core,
            max: self.max,
            capacity: self.capacity,
            policy,
            workers,
            queued: self.queued,
            tasks: self.tasks.clone(),
            searched: self.searched,
            grows_now: workers > threads || workers < if is_eager { self.max } else { self.core },
            grows_when_full: workers < self.max && (self.capacity.is_some() || is_custom),
            is_changing: self.changed,
        }
    }

    /// Returns the rejection policy, or `None` for a custom handler. A pool without a handler
    /// behaves like `AbortPolicy`.
    fn policy(&self) -> Option<Policy> {
        let known = ["java.util.concurrent.", "org.apache.tomcat."]
            .iter()
            .any(|it| self.handler.starts_with(it));
        match self.handler.rsplit('$').next() {
            Some("") => Some(Policy::Abort),
            _ if !known => None,
            Some("CallerRunsPolicy") => Some(Policy::CallerRuns),
            Some("DiscardPolicy") => Some(Policy::Discard),
            Some("DiscardOldestPolicy") => Some(Policy::DiscardOldest),
            _ => Some(Policy::Abort),
        }
    }

    /// Returns the pool as a scenario describes it.
    fn describe(&self, name: String) -> Pool {
        let limits = Limits {
            core: self.core,
            max: self.max,
            queue: self.capacity.unwrap_or(Limits::UNBOUNDED),
        };
        let policy = self.policy().unwrap_or(Policy::Abort);
        let order = if self.queue.contains("Priority") { Order::Any } else { Order::Fifo };
        match self.runtime {
            PoolClass::Executor => Pool {
                core_times_out: self.core_times_out,
                order,
                ..Pool::new(name, limits, policy)
            },
            PoolClass::Tomcat => Pool { limits, policy, ..Runtime::Tomcat.pool(name, self.core) },
            PoolClass::Jetty => Pool { limits, ..Runtime::Jetty.pool(name, self.core) },
            PoolClass::Scheduled => Runtime::Scheduled.pool(name, self.max),
            PoolClass::ForkJoin => Runtime::ForkJoin.pool(name, self.max),
            PoolClass::Carriers => Runtime::VirtualCarriers.pool(name, self.max),
        }
    }
}
