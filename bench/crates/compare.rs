//! Times the same workloads under the harness and on bare loom and shuttle. `run` builds this file.
#![cfg(test)]

use std::real::sync::Arc;
use std::real::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::real::time::Instant;

use poolproof_harness::{Check, Search};
use shuttle::scheduler::PctScheduler;

const SCHEDULES: usize = 10_000;

macro_rules! two_jobs {
    ($threadpool:ident) => {
        || {
            let pool = $threadpool::ThreadPool::new(2);
            (0..2).for_each(|_| pool.execute(|| ()));
            pool.join();
        }
    };
}

macro_rules! messages {
    ($count:literal, $flume:ident on $root:ident) => {
        || {
            let (sender, receiver) = $flume::bounded(1);
            $root::thread::spawn(move || {
                (0..$count).for_each(|number| sender.send(number).unwrap())
            });
            assert!(receiver.iter().eq(0..$count));
        }
    };
}

fn by_harness(check: Check, workload: fn()) -> u64 {
    let report = check.run(workload);
    assert_eq!(report.outcome.name(), "holds", "{report}");
    report.coverage.executions
}

fn by_shuttle(workload: fn()) -> u64 {
    let scheduler = PctScheduler::new_from_seed(1, 3, SCHEDULES);
    shuttle::Runner::new(scheduler, Default::default()).run(workload) as u64
}

fn by_loom(workload: fn()) -> u64 {
    let executions = Arc::new(AtomicU64::new(0));
    let counter = Arc::clone(&executions);
    loom::model::Builder::new().check(move || {
        counter.fetch_add(1, Relaxed);
        workload();
    });
    executions.load(Relaxed)
}

fn row(name: &str, harness: impl Fn() -> u64, bare: impl Fn() -> u64) {
    let time = |search: &dyn Fn() -> u64| {
        let began = Instant::now();
        (search(), began.elapsed().as_secs_f64())
    };
    let ((our_count, our_time), (bare_count, bare_time)) = (time(&harness), time(&bare));
    let ratio = bare_time / our_time;
    println!("| {name} | {our_count}, {our_time:.3} | {bare_count}, {bare_time:.3} | {ratio:.1} |");
}

#[test]
fn compare() {
    let pct = || Check::new(Search::Pct { seed: 1, schedules: SCHEDULES });
    println!("\n| workload | harness: executions, s | bare: executions, s | times as fast |");
    println!("| --- | --: | --: | --: |");
    row(
        "threadpool by PCT, beside shuttle",
        || by_harness(pct(), two_jobs!(threadpool)),
        || by_shuttle(two_jobs!(threadpool_on_shuttle)),
    );
    row(
        "flume by PCT, beside shuttle",
        || by_harness(pct(), messages!(2, flume on std)),
        || by_shuttle(messages!(2, flume_on_shuttle on shuttle)),
    );
    // Bare loom has no spurious wake-ups.
    let exhaustive = || Check::new(Search::Exhaustive).spurious_events(0);
    row(
        "flume, every schedule of 2 messages, beside loom",
        || by_harness(exhaustive(), messages!(2, flume on std)),
        || by_loom(messages!(2, flume_on_loom on loom)),
    );
    row(
        "flume, every schedule of 3 messages, beside loom",
        || by_harness(exhaustive(), messages!(3, flume on std)),
        || by_loom(messages!(3, flume_on_loom on loom)),
    );
}
