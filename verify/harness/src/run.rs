//! The state that lasts for a whole check, across its searches and replays.

use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::Instant;

use poolproof_std::hook::Site;

use crate::check::Check;

pub const OUT_OF_TIME: &str = "the time limit was reached";

/// One check of one workload. Its clones share the progress.
#[derive(Clone)]
pub struct Run {
    pub check: Check,
    pub workload: Arc<dyn Fn() + Send + Sync>,
    pub refinements: Refinements,
    pub deadline: Option<Instant>,
    pub progress: Arc<Progress>,
}

/// Settings that cost time or coverage, and so stay off until the workload shows that it needs them.
/// The search then starts again.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Refinements {
    /// A thread asks whether a lock is free, whether a thread has ended, or what an `Arc`'s count
    /// is. So every event that changes such an answer must be a step.
    pub fine_steps: bool,
    /// The places of the steps in loops that wait for another thread.
    pub waiting_loops: Vec<Site>,
    /// The workload depends on std's own thread-locals, so each of its threads must be a real one.
    pub real_threads: bool,
    /// Places where a race on a cell was only the reuse of freed memory.
    pub reused_cells: Vec<Site>,
    /// How many loom atomics the first thread makes in advance. loom requires an atomic's creation to
    /// happen before all its uses.
    pub loom_atomics: usize,
}

/// What the search shares with the thread that watches it, and with threads that it cannot see.
#[derive(Default)]
pub struct Progress {
    /// Identifies the check among all running checks. The id is neither 0 nor `u16::MAX`.
    pub id: u16,
    pub executions: AtomicU64,
    /// How many steps all executions have taken.
    pub steps_taken: AtomicU64,
    /// How many searches and replays have begun, so that each can have its own serial numbers.
    pub searches: AtomicU64,
    /// Nobody waits for the result any more.
    pub is_abandoned: AtomicBool,
    /// Describes the first use of a checked object by a thread that the checker did not start.
    pub unseen_use: OnceLock<String>,
}

static RUNNING: Mutex<Vec<Weak<Progress>>> = Mutex::new(Vec::new());

impl Progress {
    pub fn register() -> Arc<Self> {
        static CHECKS: AtomicU16 = AtomicU16::new(0);
        let id = CHECKS.fetch_add(1, Relaxed) % (u16::MAX - 1) + 1;
        let progress = Arc::new(Self { id, ..Self::default() });
        let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        running.retain(|other| other.strong_count() > 0);
        running.push(Arc::downgrade(&progress));
        progress
    }

    pub fn of_running_check(id: u16) -> Option<Arc<Self>> {
        let running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        running.iter().filter_map(Weak::upgrade).find(|progress| progress.id == id)
    }
}

impl Run {
    /// Whether the search may start no further execution.
    pub fn must_stop(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
            || self.progress.is_abandoned.load(Relaxed)
            || self.progress.unseen_use.get().is_some()
    }
}
