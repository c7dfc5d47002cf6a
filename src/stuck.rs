//! The two reports of a hung pool: a certain deadlock, and a suspected hang.

use std::fmt;
use std::panic::Location;
use std::time::Duration;

use crate::origin::Origin;

/// Waits that form a cycle that no worker can break. Printing the report describes every wait and
/// suggests a fix.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StuckReport {
    /// The wait of each thread in the cycle. Threads that only wait for the cycle to end are left
    /// out.
    pub waits: Vec<StuckWait>,
}

/// A thread that cannot continue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StuckWait {
    /// The thread's name.
    pub thread: String,
    /// The tasks that the thread is inside, outermost first. The list is empty in a hook or a plain
    /// callback.
    pub tasks: Vec<Origin>,
    /// The call that waits.
    pub location: &'static Location<'static>,
    /// What the call waits for.
    pub blocker: Blocker,
    /// The pool whose worker the thread is.
    pub(crate) worker_of: Option<PoolLabel>,
    /// The number of the pool that `blocker` names, or 0.
    pub(crate) blocking_pool: u64,
}

/// How reports name a pool. A pool with no name is identified by its number in the process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PoolLabel {
    pub origin: Origin,
    pub number: u64,
}

impl fmt::Display for PoolLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.origin.name().is_none() && self.number > 0 {
            write!(f, "#{} ", self.number)?;
        }
        self.origin.fmt(f)
    }
}

/// What a stuck thread waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Blocker {
    /// A task in the queue of a pool whose workers are all stuck.
    Queued {
        /// The task.
        task: Origin,
        /// The pool.
        pool: Origin,
    },
    /// A task that a stuck thread is inside.
    Running(Origin),
    /// Room in this pool, whose workers are all stuck.
    Room(Origin),
    /// The end of all the work of this pool. Some of that work is stuck.
    Idle(Origin),
}

impl Blocker {
    fn describe(&self, f: &mut fmt::Formatter<'_>, number: u64) -> fmt::Result {
        const STARVED: &str = "whose workers are all stuck";
        let label = |pool: &Origin| PoolLabel { origin: pool.clone(), number };
        match self {
            Self::Queued { task, pool } => {
                write!(f, "task {task},\n    which is queued in pool {}, {STARVED}", label(pool))
            }
            Self::Running(task) => write!(f, "task {task}, which has begun and is stuck"),
            Self::Room(pool) => write!(f, "room in pool {}, {STARVED}", label(pool)),
            Self::Idle(pool) => write!(f, "all the work of pool {} to end", label(pool)),
        }
    }
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe(f, 0)
    }
}

impl StuckWait {
    /// The change that takes this call out of the cycle.
    fn fix(&self) -> &'static str {
        let is_own_pool = self.worker_of.as_ref().is_none_or(|it| it.number == self.blocking_pool);
        match self.blocker {
            Blocker::Queued { .. } if is_own_pool => {
                "call `wait` or `take_next`, which run the queued task, or continue with `then`"
            }
            Blocker::Queued { .. } | Blocker::Running(_) => {
                "continue with `then` or `when_all`, which hold no worker while they wait"
            }
            Blocker::Room(_) => "use the default settings or `Policy::CallerRuns` for that pool",
            Blocker::Idle(_) => "wait for the handles that you need, and not for the whole pool",
        }
    }
}

/// Each distinct item, by `key`, with the number of items that share its key.
fn grouped<'a, T, K: PartialEq>(items: &'a [T], key: impl Fn(&'a T) -> K) -> Vec<(&'a T, usize)> {
    let mut groups: Vec<(&T, usize)> = Vec::new();
    for item in items {
        match groups.iter_mut().find(|(first, _)| key(first) == key(item)) {
            Some((_, count)) => *count += 1,
            None => groups.push((item, 1)),
        }
    }
    groups
}

fn write_thread(f: &mut fmt::Formatter<'_>, name: &str, count: usize) -> fmt::Result {
    write!(f, "\n  thread {name:?}")?;
    if count > 1 { write!(f, " (and {} more like it)", count - 1) } else { Ok(()) }
}

/// Threads that are stuck in the same way share an entry.
impl fmt::Display for StuckReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("deadlock: these waits form a cycle that no worker can break")?;
        let groups = grouped(&self.waits, |it| {
            (&it.tasks, it.location, &it.blocker, &it.worker_of, it.blocking_pool)
        });
        for (wait, count) in groups {
            write_thread(f, &wait.thread, count)?;
            if let Some(pool) = wait.worker_of.as_ref().filter(|it| it.origin.name().is_none()) {
                write!(f, " of pool {pool}")?;
            }
            match wait.tasks.split_last() {
                Some((innermost, outer)) => {
                    write!(f, ", in task {innermost},")?;
                    for task in outer.iter().rev() {
                        write!(f, "\n    inside task {task},")?;
                    }
                }
                None => f.write_str(", in a callback or hook,")?,
            }
            write!(f, "\n    waits at {} for ", wait.location)?;
            wait.blocker.describe(f, wait.blocking_pool)?;
        }
        // A wait for a running task only continues the cycle, whereas a wait for a pool causes the
        // cycle.
        let is_cause = |wait: &&StuckWait| !matches!(wait.blocker, Blocker::Running(_));
        let causes: Vec<_> = match self.waits.iter().any(|wait| is_cause(&wait)) {
            true => self.waits.iter().filter(is_cause).collect(),
            false => self.waits.iter().collect(),
        };
        for (wait, _) in grouped(&causes, |wait| (wait.location, wait.fix())) {
            write!(f, "\n  fix: at {}, {}", wait.location, wait.fix())?;
        }
        Ok(())
    }
}

/// A suspected hang. Tasks are queued, and every worker has long been blocked in something that the
/// pool cannot see. The workers may only be waiting for slow input. Printing the report lists the
/// running and queued tasks.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StallReport {
    /// The time since a task last ended.
    pub duration: Duration,
    /// Each worker's thread name, and the task that it is running.
    pub running: Vec<(String, Origin)>,
    /// The tasks at the front of the queue, oldest first. At most 100 are listed.
    pub queued: Vec<Origin>,
    /// The length of the whole queue.
    pub queue_length: usize,
    pub(crate) pool: PoolLabel,
}

impl StallReport {
    /// The pool's name, and where it was built.
    pub fn pool(&self) -> &Origin {
        &self.pool.origin
    }
}

impl fmt::Display for StallReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pool, queue_length, .. } = self;
        let seconds = self.duration.as_secs();
        write!(f, "possible hang: no task of pool {pool} has ended for {seconds} s")?;
        for ((thread, task), count) in grouped(&self.running, |(_, task)| task) {
            write_thread(f, thread, count)?;
            write!(f, " is still in task {task}")?;
        }
        write!(f, "\n  the queue holds {queue_length} more, and no worker is free for them:")?;
        for (task, _) in grouped(&self.queued, |task| task) {
            write!(f, "\n    task {task}")?;
        }
        f.write_str(
            "\n  fix: if the running tasks wait for queued ones through a channel or a lock, give each \
             a worker with `elastic`",
        )
    }
}
