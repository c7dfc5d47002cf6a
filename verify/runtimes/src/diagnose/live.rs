//! What the agent reports of a running JVM. `agent/` writes these keys.

use poolproof_check::scenario::{Limits, Order, Policy, Pool, Runtime};
use poolproof_diagnose::{QueuedTasks, Settings};
use rustc_hash::FxHashMap;
use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct Live {
    pub threads: Vec<LiveThread>,
    pub pools: Vec<LivePool>,
    /// The sizes of the HikariCP pools.
    connections: Vec<i64>,
}

impl Live {
    /// The size of the connection pool, if exactly one was found.
    pub fn connections(&self) -> Option<u64> {
        let [size] = self.connections[..] else { return None };
        u64::try_from(size).ok().filter(|&size| size > 0)
    }

    /// Marks what has changed since an earlier report.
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
pub(super) struct LiveThread {
    pub id: u64,
    /// The identity hash of what it is parked on.
    pub blocker: i64,
    pub tasks_done: Option<u64>,
    /// The owner of its lock, or the thread that runs its future's task.
    pub waits_for: Option<u64>,
    /// The task of its future has not begun.
    pub unstarted: bool,
    #[serde(default)]
    pub needs: Vec<Need>,
    /// The stack of a virtual thread, or of the virtual thread on a carrier.
    #[serde(default)]
    pub frames: Vec<String>,
    /// The name and the state of a virtual thread that is on no carrier, and so in no thread dump.
    pub name: Option<String>,
    pub state: Option<String>,
    /// It was in another wait in the earlier report.
    #[serde(skip)]
    pub moved: bool,
}

/// A queued task that a thread waits for.
#[derive(Deserialize)]
pub(super) struct Need {
    pub pool: usize,
    pub class: String,
    /// Otherwise the task only holds the future, or is one of several ways to complete it.
    pub certain: bool,
}

#[derive(Deserialize)]
pub(super) struct LivePool {
    runtime: Family,
    core: usize,
    max: usize,
    capacity: Option<usize>,
    /// The ids of its threads.
    pub workers: Vec<u64>,
    queued: usize,
    tasks: Vec<QueuedTasks>,
    searched: bool,
    /// The classes of its queue and of its rejection handler.
    queue: String,
    handler: String,
    core_times_out: bool,
    /// The queue had another length in the earlier report.
    #[serde(skip)]
    changed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Family {
    Executor,
    Scheduled,
    Tomcat,
    Jetty,
    ForkJoin,
    Carriers,
}

impl LivePool {
    /// Its settings, given how many of its threads the dump shows.
    pub fn settings(&self, threads: usize) -> Settings {
        let (workers, policy) = (self.workers.len(), self.policy());
        // A queue of the application's own may admit tasks by rules of its own.
        let is_custom =
            self.runtime == Family::Executor && !self.queue.starts_with("java.util.concurrent.");
        let is_eager =
            matches!(self.runtime, Family::Tomcat | Family::Jetty) || self.capacity == Some(0);
        Settings {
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

    /// What it does when full; `None` for a handler of the application's own.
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

    /// Its table in a scenario.
    fn describe(&self, name: String) -> Pool {
        let limits = Limits {
            core: self.core,
            max: self.max,
            queue: self.capacity.unwrap_or(Limits::UNBOUNDED),
        };
        let policy = self.policy().unwrap_or(Policy::Abort);
        let order = if self.queue.contains("Priority") { Order::Any } else { Order::Fifo };
        match self.runtime {
            Family::Executor => Pool {
                core_times_out: self.core_times_out,
                order,
                ..Pool::new(name, limits, policy)
            },
            Family::Tomcat => Pool { limits, policy, ..Runtime::Tomcat.pool(name, self.core) },
            Family::Jetty => Pool { limits, ..Runtime::Jetty.pool(name, self.core) },
            Family::Scheduled => Runtime::Scheduled.pool(name, self.max),
            Family::ForkJoin => Runtime::ForkJoin.pool(name, self.max),
            Family::Carriers => Runtime::VirtualCarriers.pool(name, self.max),
        }
    }
}
