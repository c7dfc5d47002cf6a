//! The catalogue under shuttle at 8 to 64 workers: a sample with a fixed seed. `ci/nightly` runs the
//! long suite.
#![cfg(not(loom))]

use poolproof_harness::{Outcome, Search};
use poolproof_proofs::{Case, Invariant, SHUTTLE_WORKERS, Sampling, catalogue, find};

fn slice(is_wanted: impl Fn(&Case) -> bool) {
    let cases = catalogue().flat_map(|invariant| invariant.shuttle_cases(Sampling::SLICE));
    let findings: Vec<_> = cases.filter(is_wanted).map(|case| case.run()).collect();
    assert!(!findings.is_empty());
    let failed = findings.iter().filter(|finding| !finding.is_expected());
    let failures: String = failed.map(|finding| format!("{finding}\n")).collect();
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn every_invariant_has_its_outcome_under_pct() {
    slice(|case| matches!(case.search, Search::Pct { .. }));
}

#[test]
fn every_invariant_holds_under_random_scheduling() {
    slice(|case| matches!(case.search, Search::Random { .. }));
}

#[test]
fn the_blocking_deadlock_is_found_at_every_size_and_replays() {
    let cases = find("blocking-get-deadlocks").unwrap().shuttle_cases(Sampling::SLICE);
    assert_eq!(cases.iter().map(|case| case.size.workers).collect::<Vec<_>>(), SHUTTLE_WORKERS);
    for case in cases {
        let Outcome::Deadlock(found) = case.run().report.outcome else { panic!("{case:?}") };
        assert!(found.message.starts_with("deadlock! blocked tasks:"));
        let replay = Case { search: Search::Replay(found.replay.clone()), ..case };
        let Outcome::Deadlock(again) = replay.run().report.outcome else { panic!("{replay:?}") };
        assert_eq!(again.trace, found.trace);
    }
}

/// The first claim needs a queue longer than the pool. The last claim assumes no spurious wake-up, and
/// every sample injects those. Each other claim is about one small size.
#[test]
fn only_these_invariants_are_not_sampled() {
    let is_unsampled = |it: &&'static Invariant| it.shuttle_cases(Sampling::SLICE).is_empty();
    let unsampled: Vec<_> = catalogue().filter(is_unsampled).map(|it| it.id).collect();
    assert_eq!(
        unsampled,
        [
            "submitter-gets-stuck",
            "wait-across-pools-runs-children",
            "wait-follows-nested-needs",
            "remedy-callbacks",
            "remedy-helping",
            "remedy-one-document",
            "failed-spawn-passes-its-place-on",
            "woken-submitter-is-not-stuck",
            "timed-wait-is-not-stuck",
            "hang-through-join-is-reported",
            "growing-starts-workers",
            "idle-moment-is-not-missed",
            "drop-rejects-waiting-submitters",
            "remove-finds-its-task",
            "stats-count-each-event",
            "wakers-may-use-the-pool",
            "diverting-may-use-the-pool",
            "thread-locals-may-use-the-pool",
            "unreceived-panics-are-reported",
            "deep-callbacks-are-deferred",
            "waits-run-deferred-callbacks",
            "helping-runs-deferred-callbacks",
            "room-wakes-timed-submitter",
            "shutdown-wakes-timed-submitter",
            "default-limit-doubles-once-at-a-time",
            "default-slows-a-flooding-task-again",
            "unlock-wakes-sleepers",
        ]
    );
}
