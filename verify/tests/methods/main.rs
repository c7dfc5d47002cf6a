//! The step function, and the three methods against known answers and against each other.

#![cfg(not(loom))]

mod agreement;

use std::time::Duration;

use poolproof_verify::decide::search::{Reductions, search};
use poolproof_verify::decide::{Budget, Verdict};
use poolproof_verify::scenario::Scenario;

/// A budget whose deadline no test should meet: they are bounded by work.
fn ample() -> Budget<'static> {
    Budget::new(Duration::from_secs(3600))
}

/// Whether a verdict is a deadlock, if it is known.
fn deadlocks(verdict: &Verdict) -> Option<bool> {
    match verdict {
        Verdict::Safe(_) => Some(false),
        Verdict::Deadlock { .. } => Some(true),
        Verdict::Unknown(_) => None,
    }
}

fn searched(scenario: &Scenario, reductions: Reductions, work: u64) -> Option<bool> {
    deadlocks(&search(scenario, reductions, work, &ample()))
}
