//! The ways to choose schedules.

use std::fmt;

use crate::replay::Replay;

/// How schedules are chosen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Search {
    /// Every schedule, up to the order of independent steps. This is the harness's own search, with
    /// partial-order reduction.
    Exhaustive,
    /// Every schedule, by loom's search. It repeats many equivalent schedules and allows 5 threads.
    Loom,
    /// loom's search, limited to the schedules that preempt a thread at most this often.
    Bounded {
        /// The most preemptions in one schedule.
        preemptions: u8,
    },
    /// A sample under shuttle by probabilistic concurrency testing (PCT) at depth 3. Each thread has a
    /// random priority, and priorities change twice in a schedule. This search finds deadlocks that
    /// need many threads to be at particular places at once.
    Pct {
        /// The same seed gives the same schedules.
        seed: u64,
        /// How many schedules to try.
        schedules: usize,
    },
    /// A sample by shuttle, which chooses uniformly among the enabled threads at each step.
    Random {
        /// The same seed gives the same schedules.
        seed: u64,
        /// How many schedules to try.
        schedules: usize,
    },
    /// One recorded execution from any search, run on real threads.
    Replay(Replay),
}

impl Search {
    /// What chooses the schedules: `loom`, `shuttle`, or `poolproof` for the harness itself.
    pub fn checker(&self) -> &'static str {
        match self {
            Self::Exhaustive | Self::Replay(_) => "poolproof",
            Self::Loom | Self::Bounded { .. } => "loom",
            Self::Pct { .. } | Self::Random { .. } => "shuttle",
        }
    }
}

impl fmt::Display for Search {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exhaustive | Self::Loom => f.write_str("exhaustive"),
            Self::Bounded { preemptions } => write!(f, "bounded to {preemptions} preemptions"),
            Self::Pct { seed, .. } => write!(f, "sampled by PCT from seed {seed}"),
            Self::Random { seed, .. } => write!(f, "sampled at random from seed {seed}"),
            Self::Replay(_) => f.write_str("replayed"),
        }
    }
}
