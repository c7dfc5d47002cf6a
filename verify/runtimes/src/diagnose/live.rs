//! What the agent reports of a running JVM. `agent/` writes these keys.

use poolproof_check::scenario::{Limits, Order, Policy, Pool, Runtime};
use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct Live {
    pub threads: Vec<LiveThread>,
    pub pools: Vec<LivePool>,
    /// The sizes of the HikariCP pools.
    pub connections: Vec<i64>,
}

#[derive(Deserialize)]
pub(super) struct LiveThread {
    pub id: u64,
    /// The identity hash of what it is parked on.
    pub blocker: i64,
    /// The owner of its lock, or the thread that runs its future's task.
    pub waits_for: Option<u64>,
    /// The task of its future has not begun.
    pub unstarted: bool,
    #[serde(default)]
    pub needs: Vec<Need>,
    /// The stack of the virtual thread on it.
    #[serde(default)]
    pub mounted: Vec<String>,
    /// It was in another wait at the earlier look.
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

/// A pool's true settings and contents.
#[derive(Clone, Debug, Deserialize)]
pub struct LivePool {
    runtime: Family,
    /// The core size, or the parallelism.
    pub core: usize,
    /// The largest size.
    pub max: usize,
    /// The queue's bound.
    pub capacity: Option<usize>,
    /// The ids of its threads.
    pub workers: Vec<u64>,
    /// How many tasks are queued.
    pub queued: usize,
    /// Their classes.
    pub tasks: Vec<QueuedKind>,
    /// Whether all of them were looked at.
    pub searched: bool,
    queue: String,
    handler: String,
    core_times_out: bool,
    /// The queue had another length at the earlier look.
    #[serde(skip)]
    pub(super) changed: bool,
}

/// The queued tasks of one class.
#[derive(Clone, Debug, Deserialize)]
pub struct QueuedKind {
    /// The class of their innermost code.
    pub class: String,
    /// How many there are.
    pub count: usize,
    /// For how many a thread waits.
    pub awaited: usize,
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
    /// What it does when full; `None` for a handler of the application's own.
    pub fn policy(&self) -> Option<Policy> {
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

    /// Whether its queue is the application's own, and so may admit tasks by rules of its own.
    pub(super) fn has_custom_queue(&self) -> bool {
        self.runtime == Family::Executor && !self.queue.starts_with("java.util.concurrent.")
    }

    /// Whether it starts another worker for the next task.
    pub(super) fn grows_now(&self) -> bool {
        let eager =
            matches!(self.runtime, Family::Tomcat | Family::Jetty) || self.capacity == Some(0);
        self.workers.len() < if eager { self.max } else { self.core }
    }

    /// Whether it would start another worker if more tasks came to fill its queue.
    pub fn grows_when_full(&self) -> bool {
        self.workers.len() < self.max && (self.capacity.is_some() || self.has_custom_queue())
    }

    /// Its table in a scenario.
    pub(super) fn describe(&self, name: String) -> Pool {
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
