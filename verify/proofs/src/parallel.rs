//! How workers share the halves of a `join` and the items of a `map`.
//!
//! Users' halves must not wait for each other. In several of these models they do, so that a half
//! which no worker steals shows up as a deadlock.

use std::sync::Arc;

use poolproof::{Builder, RejectReason, TaskError};

use crate::fixtures::{Pool, Spawner, Tally, build, builder, finish, keep_within, occupy};
use crate::{Invariant, Size, size};
use poolproof_harness::{self as harness, Fault, Latch, Permits, Plain, named, reach, this_thread};

const SHARED: &str = "an item on another worker";
const ALONE: &str = "every item on one worker";
const BY_OWNER: &str = "an inner half run by the waiting owner";

pub fn invariants() -> Vec<Invariant> {
    vec![
        Invariant::holds(
            "join-does-both-once",
            "Nested `join`s run each closure once and return its result, and its writes are visible, \
             however workers steal the halves and although `shutdown_now` races with the call.",
            |size| shares(size, builder(size), halves),
        )
        .loom(size(2, 1, 1, 2), &[SHARED, ALONE])
        .loom_bounded(size(2, 1, 1, 3), 2, &[SHARED, ALONE])
        .loom_bounded(size(2, 2, 1, 2), 2, &[SHARED, ALONE])
        .shuttle(|workers| size(workers, workers, 1, 2), &[]),
        Invariant::holds(
            "spinning-thieves-do-both-once",
            "Nested `join`s also run each closure once when a thief spins for the owner's answer, as \
             on real threads.",
            |size| shares(size, builder(size).spin(true), halves),
        )
        .loom_bounded(size(2, 1, 1, 3), 2, &[SHARED, ALONE])
        .shuttle(|workers| size(workers, 1, 1, 4 * workers), &[SHARED]),
        Invariant::holds(
            "map-does-each-item-once",
            "`map` returns every item's result in order, and its writes are visible, however \
             workers share the items and although `shutdown_now` races with the call.",
            |size| shares(size, builder(size), |pool, items, each| pool.map(0..items, each)),
        )
        .loom(size(2, 1, 1, 2), &[SHARED, ALONE])
        .loom_bounded(size(2, 1, 1, 3), 3, &[SHARED, ALONE])
        .loom_bounded(size(2, 2, 1, 3), 2, &[SHARED, ALONE])
        .shuttle(|workers| size(workers, workers, 1, 8 * workers), &[]),
        Invariant::holds(
            "idle-worker-gets-the-half",
            "When the first closure of a `join` blocks, an idle worker gets the second, under any \
             number of other `join`s. This holds whether that worker is asleep, is about to sleep, \
             or has yet to start.",
            |size| {
                let pool = build(builder(size));
                let spawner = pool.spawner();
                drop(pool.spawn(move || meet_under(&spawner, size.subtasks, &Latch::new(1))));
                finish(pool);
            },
        )
        .loom(size(2, 1, 1, 0), &[])
        .loom(size(2, 1, 1, 1), &[])
        .shuttle(|workers| size(workers, workers, 1, workers), &[]),
        Invariant::holds(
            "freed-worker-gets-the-half",
            "A worker that was busy when a `join` began gets the second closure once it is free, \
             although the first closure is blocked.",
            freed_worker,
        )
        .loom(size(2, 1, 1, 1), &[])
        .shuttle(|workers| size(workers, workers, 1, workers), &[]),
        Invariant::holds(
            "every-worker-gets-a-half",
            "As many closures of nested `join`s as there are workers all run at once: each thief \
             passes the wake-up on.",
            every_worker,
        )
        .loom_bounded(size(3, 1, 1, 0), 2, &[])
        .shuttle(|workers| size(workers, workers, 1, 0), &[]),
        Invariant::holds(
            "caller-shares-its-half",
            "A thread that CallerRuns has given a task shares its halves as a worker does.",
            caller_shares,
        )
        .loom(size(1, 0, 1, 0), &[])
        .shuttle(|workers| size(workers, 0, 1, 2), &[]),
        Invariant::holds(
            "join-waiter-helps",
            "An owner that waits for a stolen half runs the halves of the `join`s inside that half.",
            waiter_helps,
        )
        .loom(size(2, 1, 1, 0), &[BY_OWNER])
        .shuttle(|workers| size(workers, workers, 1, 3), &[BY_OWNER]),
        Invariant::holds(
            "join-waiter-runs-nothing-unrelated",
            "An owner that holds a lock while it waits for a stolen half never runs a half of \
             another `join`, although one that needs the lock is on offer.",
            waiter_holds_a_lock,
        )
        .loom_bounded(size(3, 1, 1, 0), 2, &[])
        .shuttle(|workers| size(workers, workers, 1, 0), &[]),
        Invariant::holds(
            "join-survives-failed-spawn",
            "If the worker that a `join` starts for its second half fails to start, the owner runs \
             that half, and the pool still terminates.",
            |size| {
                keep_within(size.workers, size.queue);
                let pool = build(builder(size));
                match pool.join(this_thread, this_thread) {
                    Ok((first, second)) => reach(if first == second { ALONE } else { SHARED }),
                    Err(error) => assert!(matches!(error, TaskError::Rejected(_))),
                }
            },
        )
        .inject(Fault::Spawn)
        .loom(size(2, 1, 1, 0), &[ALONE, SHARED])
        .shuttle(|workers| size(workers, workers, 1, 0), &[]),
    ]
}

type Each<'a> = &'a (dyn Fn(usize) -> usize + Sync);
type Call = fn(&Spawner, usize, Each<'_>) -> Result<Vec<usize>, TaskError>;

/// Applies `each` to `0..items` by a tree of `join`s, whose first halves are the larger.
fn halves(pool: &Spawner, items: usize, each: Each<'_>) -> Result<Vec<usize>, TaskError> {
    if items == 1 {
        return Ok(vec![each(0)]);
    }
    let middle = items.div_ceil(2);
    let later = |item| each(middle + item);
    let (first, second) =
        pool.join(|| halves(pool, middle, each), || halves(pool, items - middle, &later))?;
    Ok([first?, second?].concat())
}

/// With a queue of more than one, `shutdown_now` races with the call.
fn shares(size: Size, builder: Builder, call: Call) {
    let pool = build(builder);
    pool.prestart_all().expect("no spawn fails");
    harness::wait_until_idle();
    if size.queue > 1 {
        let spawner = pool.spawner();
        harness::spawn("closer", move || spawner.shutdown_now());
    }
    let threads: Arc<[_]> = (0..size.subtasks).map(|_| Plain::new(None)).collect();
    let each = |item: usize| {
        assert_eq!(threads[item].get(), None, "an item ran twice");
        threads[item].set(Some(this_thread()));
        item
    };
    let result = call(&pool, size.subtasks, &each);
    let threads: Vec<_> = threads.iter().filter_map(Plain::get).collect();
    match result {
        Ok(results) => {
            assert!(results.into_iter().eq(0..size.subtasks) && !threads.contains(&0));
            reach(if threads.iter().all(|&it| it == threads[0]) { ALONE } else { SHARED });
        }
        Err(error) => {
            let is_refusal = [TaskError::Drained, TaskError::Rejected(RejectReason::ShutDown)];
            assert!(is_refusal.contains(&error) && threads.is_empty());
        }
    }
    finish(pool);
}

/// Inside the first halves of `depth` other `join`s, makes one whose first half opens `begun` and
/// then waits for its second half. Returns the thread that ran that second half.
fn meet_under(pool: &Spawner, depth: usize, begun: &Latch) -> usize {
    if depth > 0 {
        return pool.join(|| meet_under(pool, depth - 1, begun), || ()).expect("none fails").0;
    }
    let met = Latch::new(1);
    let first = || (begun.count_down(), met.wait());
    pool.join(first, || (met.count_down(), this_thread()).1).expect("neither fails").1
}

/// A pool in which all workers but `free` are busy until `until` opens.
fn with_free_workers(size: Size, free: usize, until: &Latch) -> Pool {
    let pool = build(builder(size));
    occupy(&pool, size.workers - free, until);
    pool
}

fn freed_worker(size: Size) {
    let begun = Latch::new(1);
    let pool = with_free_workers(size, 1, &begun);
    let spawner = pool.spawner();
    drop(pool.spawn(move || meet_under(&spawner, size.subtasks, &begun)));
    finish(pool);
}

fn every_worker(size: Size) {
    fn meet(pool: &Spawner, count: usize, running: &Latch) {
        let arrive = || (running.count_down(), running.wait()).1;
        match count {
            1 => arrive(),
            _ => _ = pool.join(|| meet(pool, count - 1, running), arrive).expect("neither fails"),
        }
    }
    let pool = build(builder(size));
    pool.prestart_all().expect("no spawn fails");
    harness::wait_until_idle();
    let spawner = pool.spawner();
    drop(pool.spawn(move || meet(&spawner, size.workers, &Latch::new(size.workers))));
    finish(pool);
}

fn caller_shares(size: Size) {
    let begun = Latch::new(1);
    let pool = with_free_workers(size, 0, &begun);
    let spawner = pool.spawner();
    let task = move || (this_thread(), meet_under(&spawner, size.subtasks, &begun));
    assert!(matches!(pool.spawn(task).blocking_get(), Ok((0, thief)) if thief != 0));
    finish(pool);
}

/// Two workers are free. One steals the outer half, so only the owner can run the inner one.
fn waiter_helps(size: Size) {
    let ended = Latch::new(1);
    let pool = with_free_workers(size, 2, &ended);
    let spawner = pool.spawner();
    drop(pool.spawn(move || {
        let stolen = Latch::new(1);
        let outer = || (stolen.count_down(), meet_under(&spawner, size.subtasks, &Latch::new(1))).1;
        assert_eq!(spawner.join(|| stolen.wait(), outer), Ok(((), this_thread())));
        reach(BY_OWNER);
        ended.count_down();
    }));
    finish(pool);
}

/// Three workers are free: the owner, its thief, and the owner of the unrelated `join`.
fn waiter_holds_a_lock(size: Size) {
    let (offered, ended, lock) = (Latch::new(1), Latch::new(1), Permits::new("lock", 1));
    let (pool, runs) = (with_free_workers(size, 3, &ended), Tally::once_each("half", 1));
    let (spawner, its_lock, until, done) =
        (pool.spawner(), lock.clone(), offered.clone(), ended.clone());
    drop(pool.spawn(named("holder", move || {
        let (held, stolen) = (its_lock.acquire(), Latch::new(1));
        let first = || (stolen.wait(), until.wait());
        assert!(spawner.join(first, || (stolen.count_down(), until.wait())).is_ok());
        drop(held);
        done.count_down();
    })));
    harness::wait_until_idle();
    let spawner = pool.spawner();
    drop(pool.spawn(named("other", move || {
        let first = || (offered.count_down(), ended.wait());
        assert!(spawner.join(first, || (drop(lock.acquire()), runs.add(0))).is_ok());
    })));
    finish(pool);
}
