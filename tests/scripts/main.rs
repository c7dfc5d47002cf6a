//! One general invariant: whatever short script of calls two or three threads run, on a pool of
//! whatever settings, the pool keeps its accounting rules (`ledger.rs` and `play.rs`).
//!
//! Models that are chosen one by one can leave gaps, so proptest generates these scripts. A sample
//! with a fixed seed runs on every commit.

mod ledger;
mod play;
mod script;
#[path = "../seeds/mod.rs"]
mod seeds;

use std::cell::Cell;

use poolproof_harness::{Check, Fault, Outcome, Search};
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestRunner};

fn run(check: &Check, threads: usize, seed: u64, cases: u32) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_iters: 200,
        // A rejected script is not counted among the cases.
        max_global_rejects: cases,
        ..Config::default()
    };
    let executions = Cell::new(0);
    let result = TestRunner::new(config).run(&script::scripts(threads), |script| {
        let report = check.run(move || play::play(&script));
        executions.set(executions.get() + report.coverage.executions);
        match &report.outcome {
            Outcome::Holds => Ok(()),
            // Workers that time out and start again can use up loom's five threads.
            Outcome::Incomplete(why) if why.contains("threads") => {
                Err(TestCaseError::reject(why.clone()))
            }
            _ => Err(TestCaseError::fail(report.to_string())),
        }
    });
    if let Err(failure) = result {
        panic!("with POOLPROOF_SEED={seed}: {failure}");
    }
    println!("{cases} scripts of {threads} threads hold in {} executions", executions.get());
}

fn under_loom(preemptions: u8, seed: u64, cases: u32) {
    run(&Check::new(Search::Bounded { preemptions }), 2, seed, cases);
}

fn under_shuttle(seed: u64, cases: u32) {
    let check = Check::new(Search::Random { seed, schedules: 20 }).inject(Fault::WakeUp);
    run(&check, 3, seed, cases);
}

fn nightly(cases: u32) -> (u64, u32) {
    let seeds = seeds::seeds(cases.into());
    (seeds.start, (seeds.end - seeds.start).try_into().unwrap())
}

#[test]
#[cfg_attr(not(loom), ignore = "runs under --cfg loom")]
fn scripts_keep_the_accounting_rules_under_loom() {
    under_loom(1, 1, 1_200);
}

#[test]
#[cfg_attr(loom, ignore = "runs without --cfg loom")]
fn scripts_keep_the_accounting_rules_under_shuttle() {
    under_shuttle(1, 1_000);
}

#[test]
#[ignore = "runs for minutes"]
fn nightly_many_scripts_keep_the_accounting_rules_under_loom() {
    let (seed, cases) = nightly(5_000);
    under_loom(2, seed, cases);
}

#[test]
#[ignore = "runs for minutes"]
fn nightly_many_scripts_keep_the_accounting_rules_under_shuttle() {
    let (seed, cases) = nightly(100_000);
    under_shuttle(seed, cases);
}
