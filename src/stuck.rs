//! What a stuck pool says about itself.

use std::fmt;
use std::panic::Location;

use crate::origin::Origin;

/// Waits that form a cycle which no worker can break. Printing it gives the whole picture.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StuckReport {
    /// One for each thread in the cycle. Threads that merely wait for these are left out.
    pub waits: Vec<StuckWait>,
}

/// A thread that cannot go on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StuckWait {
    /// The thread's name.
    pub thread: String,
    /// The tasks that it is inside, outermost first; none in a hook or a plain callback.
    pub tasks: Vec<Origin>,
    /// The call that waits.
    pub location: &'static Location<'static>,
    /// What that waits for.
    pub blocker: Blocker,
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
    /// The end of all the work of this pool, of which some is stuck.
    Idle(Origin),
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const STARVED: &str = "whose workers are all stuck";
        match self {
            Self::Queued { task, pool } => {
                write!(f, "task {task},\n    which is queued in pool {pool}, {STARVED}")
            }
            Self::Running(task) => write!(f, "task {task}, which has begun and is stuck"),
            Self::Room(pool) => write!(f, "room in pool {pool}, {STARVED}"),
            Self::Idle(pool) => write!(f, "all the work of pool {pool} to end"),
        }
    }
}

/// Threads that are stuck in the same way share an entry.
impl fmt::Display for StuckReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut groups: Vec<(&StuckWait, usize)> = Vec::new();
        for wait in &self.waits {
            let is_alike = |other: &StuckWait| {
                (&other.tasks, other.location, &other.blocker)
                    == (&wait.tasks, wait.location, &wait.blocker)
            };
            match groups.iter_mut().find(|(first, _)| is_alike(first)) {
                Some((_, others)) => *others += 1,
                None => groups.push((wait, 0)),
            }
        }
        f.write_str("deadlock: these waits form a cycle that no worker can break")?;
        for (wait, others) in groups {
            write!(f, "\n  thread {:?}", wait.thread)?;
            if others > 0 {
                write!(f, " (and {others} more like it)")?;
            }
            match wait.tasks.split_last() {
                Some((innermost, outer)) => {
                    write!(f, ", in task {innermost},")?;
                    outer
                        .iter()
                        .rev()
                        .try_for_each(|task| write!(f, "\n    inside task {task},"))?;
                }
                None => f.write_str(", in a callback or hook,")?,
            }
            write!(f, "\n    waits at {} for {}", wait.location, wait.blocker)?;
        }
        Ok(())
    }
}
