//! Runs one test under the harness or on a bare checker, for `bench/commands.py` to time, and prints
//! its number of executions.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use clap::{Parser, ValueEnum};
use poolproof::sync::{Backend, Loom, Shuttle};
use poolproof::{Policy, Pool};
use poolproof_harness::{Check, Checked, Outcome, Search};
use shuttle::scheduler::PctScheduler;

/// Runs one test under the harness or on a bare checker.
#[derive(Parser)]
struct Options {
    test: Test,
    /// How large the test is.
    size: usize,
    /// Use the checker, or std, with no harness.
    #[arg(long)]
    bare: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Test {
    /// Every schedule of the callback pipeline, with so many images in all.
    Pipeline,
    /// Every schedule of three threads that take two locks so many times in all.
    Locks,
    /// So many schedules of the pipeline on 8 workers, by PCT.
    Sampled,
    /// So many turns of a lock, outside any check.
    Unchecked,
}

fn pipeline<B: Backend>(workers: usize, documents: usize, images: usize) {
    let pool = Pool::builder().workers(workers).queue(workers).policy(Policy::CallerRuns);
    let pool = pool.build_on::<B>().expect("the settings are valid");
    let rendered = Arc::new(AtomicU64::new(0));
    for number in 0..documents {
        let (spawner, rendered) = (pool.spawner(), Arc::clone(&rendered));
        let document = move || {
            let own = (number..images).step_by(documents).map(|_| spawner.spawn(|| ()));
            spawner.when_all(own, move |all| _ = rendered.fetch_add(all.len() as u64, Relaxed));
        };
        pool.execute(document).expect("the pool is open");
    }
    drop(pool);
    assert_eq!(rendered.load(Relaxed), images as u64);
}

/// Both use std's `Arc`, which spares loom the schedules of its own.
macro_rules! locks {
    ($root:ident, $turns:expr) => {{
        let accounts = Arc::new([0; 2].map($root::sync::Mutex::new));
        let teller = |number: usize| {
            let (accounts, turns) = (Arc::clone(&accounts), (number..$turns).step_by(3));
            move || turns.for_each(|turn| *accounts[turn % 2].lock().unwrap() += 1)
        };
        let others = [1, 2].map(|number| $root::thread::spawn(teller(number)));
        teller(0)();
        others.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(accounts.iter().map(|it| *it.lock().unwrap()).sum::<usize>(), $turns);
    }};
}

macro_rules! unchecked {
    ($root:ident, $turns:expr) => {{
        let total = $root::sync::Mutex::new(0);
        (0..$turns).for_each(|_| *black_box(&total).lock().unwrap() += 1);
        total.into_inner().unwrap()
    }};
}

fn by_harness(search: Search, test: impl Fn() + Send + Sync + 'static) -> u64 {
    let report = Check::new(search).run(test);
    assert!(matches!(report.outcome, Outcome::Holds), "{report}");
    report.coverage.executions
}

fn by_loom(test: impl Fn() + Send + Sync + 'static) -> u64 {
    static EXECUTIONS: AtomicU64 = AtomicU64::new(0);
    loom::model::Builder::new().check(move || {
        EXECUTIONS.fetch_add(1, Relaxed);
        test();
    });
    EXECUTIONS.load(Relaxed)
}

fn main() {
    let Options { test, size, bare } = Options::parse();
    let executions = match (test, bare) {
        (Test::Pipeline, false) => {
            by_harness(Search::Exhaustive, move || pipeline::<Checked>(2, 2, size))
        }
        (Test::Pipeline, true) => by_loom(move || pipeline::<Loom>(2, 2, size)),
        (Test::Locks, false) => by_harness(Search::Exhaustive, move || locks!(poolproof, size)),
        (Test::Locks, true) => by_loom(move || locks!(loom, size)),
        (Test::Sampled, false) => {
            by_harness(Search::Pct { seed: 1, schedules: size }, || pipeline::<Checked>(8, 50, 100))
        }
        (Test::Sampled, true) => {
            let runner =
                shuttle::Runner::new(PctScheduler::new_from_seed(1, 3, size), Default::default());
            runner.run(|| pipeline::<Shuttle>(8, 50, 100)) as u64
        }
        (Test::Unchecked, false) => unchecked!(poolproof, size),
        (Test::Unchecked, true) => unchecked!(std, size),
    };
    println!("{executions}");
}
