//! The step function, and the three methods against known answers and against each other.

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

/// Whether a search finds a deadlock, if it finishes. Its trace is audited.
fn searched(scenario: &Scenario, reductions: Reductions, work: u64) -> Option<bool> {
    let verdict = search(scenario, reductions, work, &ample());
    if let Verdict::Deadlock { trace, .. } = &verdict {
        audit::audit(scenario, trace);
    }
    deadlocks(&verdict)
}

/// The audited trace that guided search finds, if any.
fn guided(scenario: &Scenario, work: u64) -> Option<Trace> {
    let trace = Guide::default().find(scenario, work, &ample()).ok();
    trace.inspect(|trace| audit::audit(scenario, trace))
}
