//! The time and memory that a decision may use.

use std::time::{Duration, Instant};

/// The deadline and the memory limit of a decision, with a callback for progress reports.
#[derive(Clone, Copy)]
pub struct Budget<'a> {
    /// The time at which to give up.
    pub deadline: Instant,
    /// The most bytes to hold at once.
    pub memory: usize,
    /// Called now and then with a few words about the work in progress.
    pub progress: &'a (dyn Fn(&str) + Sync),
}

impl Budget<'_> {
    /// The default memory limit, which keeps the whole process within 1 GiB.
    pub const DEFAULT_MEMORY: usize = 768 << 20;

    /// Creates a budget that ends after `time`, or after a year if that is sooner. It has the
    /// default memory limit and reports no progress.
    pub fn new(time: Duration) -> Self {
        let year = Duration::from_secs(365 * 24 * 60 * 60);
        Self {
            deadline: Instant::now() + time.min(year),
            memory: Self::DEFAULT_MEMORY,
            progress: &|_| (),
        }
    }

    /// Returns whether the deadline has passed.
    pub fn is_spent(&self) -> bool {
        Instant::now() >= self.deadline
    }
}

/// Rounds a count down to a power of ten. Reports use this for the amount of work done before a
/// deadline, whose other digits would differ from run to run.
pub(super) fn magnitude(count: u64) -> u64 {
    count.checked_ilog10().map_or(0, |digits| 10_u64.pow(digits))
}
