//! The calls that inspect or change a pool as a whole, and its statistics.

use std::task::Context;
use std::time::Duration;

use poolproof::{Policy, RejectReason, RunState, Stats};

use crate::fixtures::{Handle, Pool, Tally, build, builder, finish, occupy, waker};
use crate::{Invariant, Size, size};
use poolproof_harness::{self as harness, Fault, Latch};

pub fn invariants() -> Vec<Invariant> {
    vec![
        Invariant::holds(
            "growing-starts-workers",
            "A `resize` that raises `core` starts a worker for a queued task or for the second half \
             of a `join`. The size's fourth number is 0 for the task and 1 for the `join`.",
            growing,
        )
        .loom(size(1, 1, 1, 0), &[])
        .loom(size(1, 1, 1, 1), &[]),
        Invariant::holds(
            "only-surplus-workers-exit",
            "`prestart` starts one worker. An idle worker exits at once when a `resize` leaves it \
             above `max`, and otherwise stays until its keep-alive has passed.",
            shrinking,
        )
        .loom(size(2, 1, 0, 0), &[])
        .shuttle(|workers| size(workers, 1, 0, 0), &[]),
        Invariant::holds(
            "idle-moment-is-not-missed",
            "`wait_idle` returns if the pool was idle at some moment, even if the pool has new work \
             by the time the waiter runs.",
            idle_moment,
        )
        .loom(size(1, 1, 1, 0), &[]),
        Invariant::holds(
            "termination-is-announced",
            "A pool terminates exactly when it has shut down and its last worker has exited, even if \
             it never had a worker. `await_termination` then returns.",
            termination,
        )
        .inject(Fault::WakeUp)
        .loom(size(1, 1, 0, 0), &[])
        .loom(size(1, 1, 1, 0), &[])
        .shuttle(|workers| size(workers, 1, workers, 0), &[]),
        Invariant::holds(
            "drop-rejects-waiting-submitters",
            "When a busy pool is dropped or detached, each outside thread or future that waits for \
             room is woken and rejected.",
            drop_rejects_submitters,
        )
        .loom(size(1, 0, 1, 0), &[]),
        Invariant::holds(
            "remove-finds-its-task",
            "`remove` takes exactly its own task out of the queue, whichever other tasks have left.",
            removes,
        )
        .loom(size(1, 6, 6, 0), &[]),
        Invariant::holds(
            "stats-count-each-event",
            "The statistics count each task that is completed, helped, run in its caller, rejected, \
             discarded, evicted or diverted. The size's fourth number chooses the policy.",
            statistics,
        )
        .loom(size(1, 1, 1, 0), &[])
        .loom(size(1, 1, 1, 1), &[])
        .loom(size(1, 1, 1, 2), &[])
        .loom(size(1, 1, 1, 3), &[])
        .loom(size(1, 1, 1, 4), &[]),
    ]
}

/// A pool whose workers are all blocked until the latch opens.
fn busy_pool(builder: poolproof::Builder, size: Size) -> (Pool, Latch) {
    let (pool, gate) = (build(builder), Latch::new(1));
    occupy(&pool, size.workers, &gate);
    harness::wait_until_idle();
    (pool, gate)
}

/// The only worker waits for a closure that only a second worker can run.
fn growing(size: Size) {
    let (pool, met) = (build(builder(size)), Latch::new(1));
    let spawner = pool.spawner();
    drop(pool.spawn(move || {
        let opener = met.clone();
        let open = move || opener.count_down();
        match size.subtasks {
            0 => (drop(spawner.spawn(open)), met.wait()).1,
            _ => assert!(spawner.join(|| met.wait(), open).is_ok()),
        }
    }));
    harness::wait_until_idle();
    pool.resize(size.workers + 1, size.workers + 1).expect("no spawn fails");
    finish(pool);
}

fn shrinking(size: Size) {
    let pool = build(builder(size).core_times_out(true).keep_alive(Duration::MAX));
    let counts_at_rest = || {
        harness::wait_until_idle();
        let Stats { core, max, workers, idle, .. } = pool.stats();
        [core, max, workers, idle]
    };
    assert!(pool.prestart().expect("no spawn fails"));
    assert_eq!(counts_at_rest(), [size.workers, size.workers, 1, 1]);
    pool.prestart_all().expect("no spawn fails");
    assert_eq!(counts_at_rest(), [size.workers; 4]);
    pool.resize(1, 1).expect("the sizes are valid");
    assert_eq!(counts_at_rest(), [1; 4]);
    finish(pool);
}

fn idle_moment(size: Size) {
    let ((pool, gate), returned) = (busy_pool(builder(size), size), Latch::new(1));
    let (spawner, its_return) = (pool.spawner(), returned.clone());
    harness::spawn("waiter", move || (spawner.wait_idle(), its_return.count_down()));
    harness::wait_until_idle();
    gate.count_down();
    pool.wait_idle();
    occupy(&pool, 1, &returned);
    finish(pool);
}

fn termination(size: Size) {
    let (pool, gate) = (build(builder(size)), Latch::new(1));
    occupy(&pool, size.tasks, &gate);
    assert_eq!(pool.wait_idle_timeout(Duration::ZERO), size.tasks == 0);
    pool.shutdown();
    let state = if size.tasks == 0 { RunState::Terminated } else { RunState::ShuttingDown };
    assert_eq!(pool.stats().state, state);
    gate.count_down();
    assert!(pool.await_termination(Duration::MAX));
    let Stats { state, workers, .. } = pool.stats();
    assert_eq!((state, workers), (RunState::Terminated, 0));
    finish(pool);
}

fn drop_rejects_submitters(size: Size) {
    let (pool, gate) = busy_pool(builder(size).policy(Policy::Block), size);
    let (spawner, for_thread, woken) = (pool.spawner(), pool.spawner(), Latch::new(1));
    let thread = harness::spawn("submitter", move || for_thread.submit(|| ()).err());
    let mut future = Box::pin(spawner.submit_async(|| ()));
    let mut poll = || future.as_mut().poll(&mut Context::from_waker(&waker(&woken)));
    assert!(poll().is_pending());
    harness::wait_until_idle();
    assert_eq!(pool.stats().blocked, 2);

    pool.detach();
    assert_eq!(thread.join().map(|rejected| rejected.reason), Some(RejectReason::ShutDown));
    woken.wait();
    assert!(matches!(poll(), std::task::Poll::Ready(Err(_))));
    assert_eq!(spawner.stats().state, RunState::ShuttingDown);
    gate.count_down();
}

fn removes(size: Size) {
    let ((pool, gate), runs) = (busy_pool(builder(size), size), Tally::new(size.tasks));
    let handles = Vec::from_iter((0..size.tasks).map(|task| pool.spawn(runs.task(task))));
    let mut queued = Vec::from_iter(handles.iter().filter_map(Handle::id));
    for handle in [4, 3, 1, 2, 0, 5].map(|task| &handles[task]) {
        assert!(!handle.is_finished() && handle.remove() && handle.is_finished());
        assert!(!handle.remove());
        queued.retain(|&id| Some(id) != handle.id());
        assert_eq!(pool.queued(), queued);
    }
    assert!(handles.into_iter().all(|handle| handle.wait().is_err()));
    gate.count_down();
    finish(pool);
}

/// A task fills the queue, submits one more task to the full pool, and waits for both.
fn statistics(size: Size) {
    use Policy::{Abort, CallerRuns, Discard, DiscardOldest};
    let pool = build(match [CallerRuns, Abort, Discard, DiscardOldest].get(size.subtasks) {
        Some(&policy) => builder(size).policy(policy),
        None => builder(size).custom_policy(|_| poolproof::Decision::divert(|task| task.run())),
    });
    let spawner = pool.spawner();
    drop(pool.spawn(move || {
        let children = [(); 2].map(|()| spawner.spawn(|| ()));
        children.into_iter().for_each(|child| drop(child.wait_only()));
    }));
    harness::wait_until_idle();
    let stats = pool.stats();
    let of_policies =
        [stats.ran_in_caller, stats.rejected, stats.discarded, stats.evicted, stats.diverted];
    assert_eq!(of_policies, std::array::from_fn(|policy| u64::from(policy == size.subtasks)));
    assert_eq!((stats.completed, stats.helped), (1, 1));
    finish(pool);
}
