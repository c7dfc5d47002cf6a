//! The time and memory that a decision may use.

use std::time::{Duration, Instant};

/// A deadline and a memory limit, and somewhere to report progress.
#[derive(Clone, Copy)]
pub struct Budget<'a> {
    /// When to give up.
    pub deadline: Instant,
    /// The most bytes to hold at once.
    pub memory: usize,
    /// Told now and then, in a few words, what is going on.
    pub progress: &'a (dyn Fn(&str) + Sync),
}

impl Budget<'_> {
    /// Leaves room for the rest of the process within 1 GiB.
    pub const DEFAULT_MEMORY: usize = 768 << 20;

    /// This much time from now (a year at most), the default memory and no progress reports.
    pub fn new(time: Duration) -> Self {
        let year = Duration::from_secs(365 * 24 * 60 * 60);
        Self {
            deadline: Instant::now() + time.min(year),
            memory: Self::DEFAULT_MEMORY,
            progress: &|_| (),
        }
    }

    /// Whether the deadline has passed.
    pub fn is_spent(&self) -> bool {
        Instant::now() >= self.deadline
    }
}

/// A count of what was tried, rounded down to a power of ten: the clock decides the other digits,
/// and they would differ from run to run.
pub(super) fn magnitude(count: u64) -> u64 {
    count.checked_ilog10().map_or(0, |digits| 10_u64.pow(digits))
}
