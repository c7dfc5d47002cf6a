//! The countdown of a join.

use std::fmt;
use std::sync::atomic::Ordering::AcqRel;

use crate::sync::Backend;

/// Tells exactly one of a known number of arrivals that it is the last.
pub struct Countdown<B: Backend>(B::Atomic);

impl<B: Backend> Countdown<B> {
    /// Expects this many arrivals.
    pub fn new(arrivals: usize) -> Self {
        Self(B::atomic(arrivals))
    }

    /// Says whether this is the last arrival, which sees all that the others wrote before theirs.
    pub fn arrive(&self) -> bool {
        B::fetch_sub(&self.0, 1, AcqRel) == 1
    }
}

impl<B: Backend> fmt::Debug for Countdown<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Countdown(..)")
    }
}
