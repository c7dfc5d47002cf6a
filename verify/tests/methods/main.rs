//! Tests the step function and the three methods, against known answers and against each other.

#![cfg(not(loom))]

mod agreement;
mod audit;
mod format;
mod known;
mod lowering;
#[path = "../random/mod.rs"]
mod random;
mod reductions;
mod reference;
mod runtimes;
mod scale;
#[path = "../../../tests/seeds/mod.rs"]
mod seeds;
mod services;

use std::time::Duration;

use poolproof_check::decide::guided::Guide;
use poolproof_check::decide::search::{Reductions, search};
use poolproof_check::decide::{Budget, Verdict};
use poolproof_check::scenario::Scenario;
use poolproof_trace::Trace;

/// Returns a budget whose deadline no test should reach. Tests are limited by work instead.
fn ample() -> Budget<'static> {
    Budget::new(Duration::from_secs(3600))
}

/// Returns whether a verdict is a deadlock, or `None` if the verdict is unknown.
fn deadlocks(verdict: &Verdict) -> Option<bool> {
    match verdict {
        Verdict::Safe(_) => Some(false),
        Verdict::Deadlock { .. } => Some(true),
        Verdict::Unknown(_) => None,
    }
}

/// Returns whether the exhaustive search finds a deadlock, or `None` if it does not finish. Any
/// trace is checked against the reference interpreter.
fn searched(scenario: &Scenario, reductions: Reductions, work: u64) -> Option<bool> {
    let verdict = search(scenario, reductions, work, &ample());
    if let Verdict::Deadlock { trace, .. } = &verdict {
        audit::audit(scenario, trace);
    }
    deadlocks(&verdict)
}

/// Returns the trace that guided search finds, if any, after checking it against the reference
/// interpreter.
fn guided(scenario: &Scenario, work: u64) -> Option<Trace> {
    let trace = Guide::default().find(scenario, work, &ample()).ok();
    trace.inspect(|trace| audit::audit(scenario, trace))
}
