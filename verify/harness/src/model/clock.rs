//! Vector clocks.

/// The most threads for which the harness tracks which events happen before which.
pub const MOST_TRACKED_THREADS: usize = 16;

/// A counter for each thread. The counters are signed because SSE2 has a signed maximum only.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ticks(pub [i16; MOST_TRACKED_THREADS]);

impl Ticks {
    #[inline]
    pub fn join(&mut self, other: &Self) {
        self.0 = std::array::from_fn(|thread| self.0[thread].max(other.0[thread]));
    }

    /// Whether some thread has a tick here, and `other` has reached that tick.
    pub fn any_reached_by(&self, other: &Self) -> bool {
        // Unlike `any`, this has no branch, so it compiles to a few vector instructions.
        let is_reached = |(&tick, &reached): (&i16, &i16)| (tick != 0) & (tick <= reached);
        self.0.iter().zip(&other.0).fold(false, |found, pair| found | is_reached(pair))
    }

    /// Whether some thread has a tick here that `other` has not reached.
    pub fn is_ahead_of(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).any(|(tick, reached)| tick > reached)
    }
}

/// What a thread has synchronised with, in the sense of Rust's memory model.
#[derive(Clone, Copy, Default)]
pub struct Clock {
    pub ticks: Ticks,
    /// Virtual nanoseconds. Time passes from thread to thread only when they synchronise, so reading
    /// the clock does not depend on the order of independent steps.
    pub time: u64,
}

impl Clock {
    #[inline]
    pub fn join(&mut self, other: &Self) {
        self.ticks.join(&other.ticks);
        self.time = self.time.max(other.time);
    }

    pub fn time_after(&self, duration: std::time::Duration) -> u64 {
        self.time.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX))
    }
}
