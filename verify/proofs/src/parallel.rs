//! How workers share the halves of a `join` and the items of a `map`.
//!
//! In a real program, the closures of a `join` must not wait for each other. In several of these models
//! the closures do wait for each other, so that a half that no worker steals shows up as a deadlock.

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
            "Nested `join`s run each closure once and return its result, and the caller sees the \
             closure's writes. This holds however workers steal the halves, and even if `shutdown_now` \
             races with the call.",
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
            "`map` returns every item's result in order, and the caller sees the closure's writes. This \
             holds however workers share the items, and even if `shutdown_now` races with the call.",
            |size| shares(size, builder(size), |pool, items, each| pool.map(0..items, each)),
        )
        .loom(size(2, 1, 1, 2), &[SHARED, ALONE])
        .loom_bounded(size(2, 1, 1, 3), 3, &[SHARED, ALONE])
        .loom_bounded(size(2, 2, 1, 3), 2, &[SHARED, ALONE])
        .shuttle(|workers| size(workers, workers, 1, 8 * workers), &[]),
        Invariant::holds(
            "map-returns-to-sharing",
            "When one worker has mapped some cheap items alone, `map` shares the remaining items \
             among the workers again, and returns every item's result in order.",
            maps_alone_and_then_shares,
        )
        .loom_bounded(size(2, 1, 1, 6), 2, &[])
        .shuttle(|workers| size(workers, workers, 1, workers + 4), &[]),
        Invariant::holds(
            "idle-worker-gets-the-half",
            "When the first closure of a `join` blocks, an idle worker gets the second, under any \
             number of other `join`s. This holds whether that worker is asleep, is about to sleep, \
             or has yet to start, and also after an earlier `join` on the same pool.",
            |size| {
                let pool = build(builder(size));
                if size.tasks == 2 {
                    assert!(pool.join(|| (), || ()).is_ok());
                    harness::wait_until_idle();
                }
                let spawner = pool.spawner();
                drop(pool.spawn(move || meet_under(&spawner, size.subtasks, &Latch::new(1))));
                finish(pool);
            },
        )
        .loom(size(2, 1, 1, 0), &[])
        .loom(size(2, 1, 1, 1), &[])
        .loom_bounded(size(2, 1, 2, 0), 2, &[])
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
            "thief-takes-the-oldest-half",
            "Of several halves on offer, a thief steals the oldest, and the owner takes back the others \
             and runs each of them once.",
            oldest_half,
        )
        .loom_bounded(size(2, 1, 1, 0), 2, &[])
        .shuttle(|workers| size(workers, workers, 1, 0), &[]),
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
             another `join`, even if a half that needs the lock is on offer.",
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

/// Each worker claims at most one item before some worker maps two items alone. The last two items come
/// after all of those, and wait for each other.
fn maps_alone_and_then_shares(size: Size) {
    let (pool, both_running) = (build(builder(size).map_alone_after(1)), Latch::new(2));
    let each = |item: usize| {
        if item + 2 >= size.subtasks {
            both_running.count_down();
            both_running.wait();
        }
        item
    };
    assert_eq!(pool.map(0..size.subtasks, each), Ok(Vec::from_iter(0..size.subtasks)));
    finish(pool);
}

/// Nests `depth` `join`s in each other's first halves. Inside them, makes a `join` whose first half
/// opens `begun` and then waits for its second half. Returns the thread that ran that second half.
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

/// One worker becomes free while the owner is inside nested `join`s. The half that this thief
/// steals lasts until the owner has run the two newer halves.
fn oldest_half(size: Size) {
    let (begun, ended) = (Latch::new(1), Latch::new(1));
    let pool = with_free_workers(size, 2, &ended);
    occupy(&pool, 1, &begun);
    let (spawner, runs) = (pool.spawner(), Tally::once_each("half", 2));
    drop(pool.spawn(move || {
        let (owner, stolen) = (this_thread(), Latch::new(1));
        let on_owner = |half| (assert_eq!(this_thread(), owner), runs.add(half));
        let inner = || spawner.join(|| (begun.count_down(), stolen.wait()), || on_owner(0));
        let taken_back = Latch::new(1);
        let middle = || spawner.join(inner, || (on_owner(1), taken_back.count_down()));
        let outer = || spawner.join(middle, || (stolen.count_down(), taken_back.wait()));
        // A stack's first half is offered at once. The other three halves are offered together.
        assert!(matches!(spawner.join(outer, || ()), Ok((Ok((Ok((Ok(_), _)), _)), ()))));
        ended.count_down();
    }));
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

/// Two workers are free. The thief steals the outer half, so only the owner can run the inner half.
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
