//! Random submits, panics, cancels, resizes and shutdowns on real threads. Every task must be
//! accounted for: the task runs at most once, and exactly one party learns how the task ended.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use poolproof::{Builder, Outcome, Policy, RunState, TaskError};

use crate::support::*;

#[derive(Default)]
struct Ledger {
    made: AtomicU64,
    dropped: AtomicU64,
    ran: AtomicU64,
    told_ran: AtomicU64,
    told_unrun: AtomicU64,
}

impl Ledger {
    fn tell(&self, outcome: Outcome<()>) {
        match outcome {
            Ok(()) => self.told_ran.fetch_add(1, Relaxed),
            Err(TaskError::Panicked(panic)) if panic.message() == "planned" => {
                self.told_ran.fetch_add(1, Relaxed)
            }
            // A failed assertion in a task raises neither count, so the totals do not match.
            Err(TaskError::Panicked(_)) => 0,
            Err(_) => self.told_unrun.fetch_add(1, Relaxed),
        };
    }
}

/// Submits one task, which may submit `depth` more levels, and deals with it in a random way.
fn submit(pool: &Spawner, ledger: &Arc<Ledger>, rng: &mut Rng, depth: u8) {
    ledger.made.fetch_add(1, Relaxed);
    let (inner, books, mut own_rng) = (pool.clone(), Arc::clone(ledger), rng.fork());
    let counted = Arc::clone(ledger);
    let token = OnDrop(move || _ = counted.dropped.fetch_add(1, Relaxed));
    let task = move || {
        let _token = token;
        books.ran.fetch_add(1, Relaxed);
        for _ in 0..own_rng.u8(0..=depth) {
            submit(&inner, &books, &mut own_rng, depth - 1);
        }
        if own_rng.u8(0..10) == 0 {
            fail::<()>("planned");
        }
    };
    let handle = pool.spawn(task);
    match rng.u8(0..8) {
        0 => _ = handle.cancel(),
        1 => _ = handle.remove(),
        _ => {}
    }
    let books = Arc::clone(ledger);
    match rng.u8(0..5) {
        0 => ledger.tell(handle.wait()),
        1 => ledger.tell(pool.all([handle]).then(drop).wait()),
        2 => match handle.wait_timeout(Duration::from_micros(rng.u64(0..20))) {
            Ok(outcome) => ledger.tell(outcome),
            Err(handle) => handle.on_complete(move |outcome| books.tell(outcome)),
        },
        // The hook counts the error of a dropped handle.
        3 => drop(handle.then(move |()| books.tell(Ok(())))),
        _ => handle.on_complete(move |outcome| books.tell(outcome)),
    }
}

/// Builds, uses and drops one pool. Returns how many tasks were submitted to the pool.
fn round(seed: u64) -> u64 {
    let mut rng = Rng::with_seed(seed);
    let (policy, ledger) = (rng.choice(POLICIES).unwrap(), Arc::<Ledger>::default());
    let books = Arc::clone(&ledger);
    let pool: Pool = Builder::default()
        .core(rng.usize(0..=2))
        .max(rng.usize(2..=4))
        .queue(rng.usize(usize::from(policy == Policy::DiscardOldest)..6))
        .policy(policy)
        .keep_alive(Duration::from_micros(rng.u64(1..100)))
        .core_times_out(rng.bool())
        .most_waking(rng.usize(1..=4))
        .on_unobserved(move |error| books.tell(Err(error)))
        .build_on()
        .unwrap();
    // Tasks that submit under `Block` can really hang.
    let depth = if policy == Policy::Block { 0 } else { 2 };

    let spawner = pool.spawner();
    thread::scope(|threads| {
        for mut rng in [rng.fork(), rng.fork()] {
            let (spawner, ledger) = (&spawner, &ledger);
            threads.spawn(move || (0..60).for_each(|_| submit(spawner, ledger, &mut rng, depth)));
        }
        for _ in 0..rng.u8(0..60) {
            submit(&pool, &ledger, &mut rng, depth);
            match rng.u8(0..100) {
                0 => pool.shutdown(),
                1 => _ = pool.shutdown_now(),
                2..8 => _ = pool.purge(),
                8..14 => pool.resize(rng.usize(0..=1), rng.usize(1..=4)).unwrap(),
                _ => {}
            }
        }
        drop(pool);
    });

    let stats = spawner.stats();
    assert_eq!((stats.state, stats.workers, stats.queued), (RunState::Terminated, 0, 0));
    assert!(stats.largest <= 4);
    let Ledger { made, dropped, ran, told_ran, told_unrun } = &*ledger;
    let [made, dropped, ran, told_ran, told_unrun] =
        [made, dropped, ran, told_ran, told_unrun].map(|count| count.load(Relaxed));
    assert_eq!((dropped, told_ran, told_unrun), (made, ran, made - ran), "round {seed}");
    let unrun = stats.rejected + stats.discarded + stats.evicted + stats.withdrawn;
    assert_eq!(unrun, made - ran, "round {seed}");
    made
}

#[test]
fn every_task_is_accounted_for() {
    assert!((0..100).map(round).sum::<u64>() > 10_000);
}

#[test]
#[ignore = "nightly"]
fn nightly_every_task_is_accounted_for() {
    let seeds = crate::seeds::seeds(20_000);
    let (rounds, tasks) = (seeds.end - seeds.start, seeds.map(round).sum::<u64>());
    println!("{tasks} tasks accounted for, in {rounds} pools");
    assert!(tasks >= rounds * 120);
}
