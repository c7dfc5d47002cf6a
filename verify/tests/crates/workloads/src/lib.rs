//! Each test checks a published crate, unmodified, and prints its report.
#![cfg(test)]

mod channels;
mod guide;
mod own_code;
mod pools;
mod runtimes;

use std::time::{Duration, Instant};

use poolproof_harness::{Check, Report, Search};

fn exhaustive() -> Check {
    Check::new(Search::Exhaustive)
}

fn sampled(schedules: usize) -> [Check; 2] {
    [Search::Pct { seed: 1, schedules }, Search::Random { seed: 1, schedules }].map(Check::new)
}

/// Prints a line that starts with `REPORT`, with the test's name and the time taken.
fn run(check: Check, workload: fn()) -> Report {
    let limit = std::env::var("WORKLOAD_SECONDS").map_or(600, |text| text.parse().unwrap());
    let began = Instant::now();
    let report = check.time_limit(Duration::from_secs(limit)).run(workload);
    let (thread, seconds) = (std::thread::current(), began.elapsed().as_secs_f64());
    println!("REPORT {} in {seconds:.3} s: {report}", thread.name().unwrap_or_default());
    report
}

#[track_caller]
fn prove(workload: fn()) {
    assert!(run(exhaustive(), workload).is_proof());
}

#[track_caller]
fn sample(schedules: usize, workload: fn()) {
    for check in sampled(schedules) {
        assert_eq!(run(check, workload).outcome.name(), "holds");
    }
}

#[track_caller]
fn find(outcome: &str, text: &str, workload: fn()) {
    let report = run(exhaustive(), workload);
    assert!(report.outcome.name() == outcome && report.to_string().contains(text));
}
